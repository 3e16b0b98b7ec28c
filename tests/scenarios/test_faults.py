"""Peers that die or misbehave, and hardware that goes away. Each harms only its own connections."""

import contextlib
import mmap
import os
import random
import signal
import socket
import struct
import subprocess
from types import SimpleNamespace

import pytest
from support.env import PATIENCE, RELEASE, ROOT, SHARED_LINKS, client_env, eventually, run, run_client

pytestmark = pytest.mark.plain


@contextlib.contextmanager
def download(proxy, origin, *options):
    """A curl in the middle of a body whose end only the close can tell."""
    curl = subprocess.Popen(["curl", "-sSN0", *options, "-x", proxy.url, origin.url()], env=client_env(), stdout=subprocess.PIPE)
    wire = origin.expect()[1].send("HTTP/1.0 200 OK\r\n\r\npart")
    assert curl.stdout.read(4) == b"part"
    try:
        yield SimpleNamespace(curl=curl, wire=wire)
    finally:
        curl.kill()
        curl.wait()


def assert_recovers(proxy, nginx, *options):
    proxy.await_metric("connections", 0)
    proxy.await_metric("sdp_memory_bytes", 0, state="held")
    eventually(lambda: run_client("curl", "-sfm10", *options, "-x", proxy.url, nginx.url("/10"), status=None).returncode == 0)


@pytest.mark.sdp
@pytest.mark.iwarp
def test_a_killed_client(start_proxy, origin, nginx):
    proxy = start_proxy()
    with download(proxy, origin) as transfer:
        transfer.curl.kill()
        assert transfer.wire.is_closed()
    assert_recovers(proxy, nginx)
    assert proxy.metric("sdp_link_failures_total") == 1


@pytest.mark.iwarp
def test_a_killed_proxy_is_an_error_and_its_successor_serves(start_proxy, origin, nginx):
    proxy = start_proxy()
    proxy.get(nginx.url("/10")).message()
    with download(proxy, origin) as transfer:
        proxy.kill()
        assert transfer.curl.wait(PATIENCE) == 56
    assert proxy.clients[0].is_closed()
    assert start_proxy(port=proxy.port).get(nginx.url("/10")).message().status == 200


@pytest.mark.sdp
@pytest.mark.iwarp
def test_replies_that_arrive_after_a_close(start_proxy, nginx):
    proxy = start_proxy()
    for _ in range(100):
        proxy.get(nginx.url("/1m")).close()
    assert_recovers(proxy, nginx)
    assert proxy.metric("sdp_protocol_errors_total") == 0


def local_link(proxy, version=0x22, address="::ffff:127.0.0.1"):
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.settimeout(PATIENCE)
    link.connect(f"\0sdp/{proxy.endpoint}")
    hello = struct.pack(">BBHIIIBBBBIIHH", 0, 0, 8, 32, 0, 0, version, 0x40, 0, 1, 16384, 16384, 1, 0)
    link.send(hello + struct.pack(">2sB13x", b"SL", SHARED_LINKS) + socket.inet_pton(socket.AF_INET6, address) * 2)
    return link, socket.recv_fds(link, 100, 1)[1]


@pytest.mark.local
def test_a_local_client_cannot_claim_the_other_address_family(start_proxy):
    proxy = start_proxy(host="0.0.0.0")
    assert [len(local_link(proxy, address=address)[1]) for address in ["::1", "::ffff:127.0.0.1"]] == [0, 1]


@pytest.mark.local
def test_a_local_client_that_abuses_its_memory(start_proxy, nginx):
    proxy = start_proxy()
    bystander = proxy.connect()
    assert local_link(proxy, version=0x77)[1] == []
    proxy.await_metric("connections_refused_total", 1, reason="bad_hello")
    for seed in range(20):
        link, (memfd,) = local_link(proxy)
        with pytest.raises(PermissionError):
            os.ftruncate(memfd, 0)
        with mmap.mmap(memfd, 0) as memory:
            memory[:] = random.Random(seed).randbytes(len(memory))
            if seed % 2:
                memory[:4] = struct.pack("I", 4096)  # A believable position, so that the garbage is read.
        with contextlib.suppress(ConnectionError):
            link.send(b"!")
            assert link.recv(1) == b""
        link.close()
        os.close(memfd)
    assert proxy.metric("sdp_protocol_errors_total") == 20
    assert bystander.get(nginx.url("/10")).message().status == 200


@pytest.mark.verbs
def test_a_verbs_client_that_breaks_the_protocol_or_cuts_the_handshake(start_proxy, nginx):
    proxy = start_proxy("sdp.handshake_timeout_ms = 4000")
    bystander = proxy.get(nginx.url("/10"))
    bystander.message()

    def rogue(mode):
        return run(RELEASE / "bin/rogue", proxy.endpoint, mode).stdout.strip().removeprefix("RDMA_CM_EVENT_")

    assert rogue("bad-hello") == "REJECTED" and proxy.metric("connections_refused_total", reason="bad_hello") == 1
    assert [rogue(mode) for mode in ["garbage", "overrun"]] == ["DISCONNECTED"] * 2
    assert proxy.metric("sdp_protocol_errors_total") == 2
    assert rogue("oversize") == "DISCONNECTED"
    assert [rogue(mode) for mode in ["quit-after-request", "quit-after-reply"]] == ["", "CONNECT_RESPONSE"]
    assert rogue("stall-after-reply") in ("REJECTED", "DISCONNECTED")
    proxy.await_metric("sdp_links", 1)
    assert bystander.get(nginx.url("/10")).message().status == 200
    bystander.close()
    assert_recovers(proxy, nginx)


ACROSS = ("--interface", "198.51.100.2")


@pytest.fixture
def far_proxy(start_proxy):
    """Listens by interface on two devices; clients bound to ACROSS reach it over the veth pair."""
    run(ROOT / "scripts/guest/two-devices")
    return start_proxy("sdp.keepalive_ms = 2000\nsdp.ack_timeout = 17", host="198.51.100.1", listen=["v0", "d0"])


@pytest.mark.guest
def test_two_devices_at_once(far_proxy, nginx):
    for endpoint, options in [(far_proxy.endpoint, ACROSS), (f"{os.environ['RDMA_ADDRESS']}:{far_proxy.port}", ())]:
        run_client("curl", "-sSf", *options, "-x", endpoint, nginx.url("/10"))
    assert far_proxy.metric("connections_accepted_total", transport="verbs") == 2


@pytest.mark.guest
@pytest.mark.iwarp
def test_keep_alive_finds_a_dead_link_and_service_returns_with_it(far_proxy, origin, nginx):
    with download(far_proxy, origin, *ACROSS) as transfer:
        # The cut is a wrong MAC address, so frames vanish as they do past a dead switch. Taking the interface down
        # instead makes sends fail, after which this kernel's Soft-RoCE device completes no handshake again.
        neighbours = [("198.51.100.2", "dev", "v0"), ("198.51.100.1", "dev", "v1")]
        for neighbour in neighbours:
            run("ip", "neighbour", "replace", *neighbour, "lladdr", "02:00:00:00:00:01", "nud", "permanent")
        try:
            far_proxy.await_metric("connections", 0)
        finally:
            for neighbour in neighbours:
                run("ip", "neighbour", "delete", *neighbour)
        assert transfer.curl.wait(PATIENCE) == 56
    assert_recovers(far_proxy, nginx, *ACROSS)


@pytest.mark.guest
def test_a_port_that_goes_down_and_returns(far_proxy, nginx):
    run("ip", "link", "set", "v0", "down")
    assert "state DOWN" in run("rdma", "link", "show", "rxe1/1").stdout
    run("sh", "-c", "ip link set v0 up && ip route replace 198.51.100.2 dev v0 table 100")
    assert_recovers(far_proxy, nginx, *ACROSS)


@pytest.mark.guest
def test_a_device_removed_and_added_again(start_proxy, origin, nginx):
    # A device of its own, because Soft-RoCE cannot be removed from under a process that has it open, as pytest has the others.
    n = 5 + SHARED_LINKS  # Both runs share one guest.
    add_device = ["rdma", "link", "add", f"rxe{n}", "type", "rxe", "netdev", f"d{n}"]
    run("sh", "-c", f"ip link add d{n} type dummy && ip address add 198.18.{n}.1/24 dev d{n} && ip link set d{n} up")
    run(*add_device)
    proxy = start_proxy(host=f"198.18.{n}.1")
    with download(proxy, origin) as transfer:
        run("rdma", "link", "delete", f"rxe{n}")
        assert transfer.curl.wait(PATIENCE) == 56
    proxy.await_metric("listening", 0, transport="verbs")
    run(*add_device)
    assert_recovers(proxy, nginx)


@pytest.mark.guest
def test_a_reload_finds_the_first_device(start_proxy, nginx):
    hidden = "/dev/infiniband /sys/class/infiniband /sys/class/infiniband_verbs"
    proxy = start_proxy(prefix=["unshare", "--mount", "sh", "-ec", f'for one in {hidden}; do mount -t tmpfs none $one; done; exec "$@"', "-"])
    assert proxy.metric("listening", transport="verbs") == 0
    run("nsenter", "--mount", "--root", "--target", proxy.process.pid, "umount", *hidden.split())
    proxy.reload()
    assert_recovers(proxy, nginx)
    assert proxy.metric("connections_accepted_total", transport="verbs") == 1


@pytest.mark.guest
def test_wireshark_reads_our_plain_sdp(far_proxy, nginx, tmp):
    capture = tmp / "sdp.pcap"
    tcpdump = subprocess.Popen(["tcpdump", "-Zroot", "-i", "v0", "-U", "--immediate-mode", "-w", capture, "udp port 4791"], stderr=subprocess.PIPE)
    tcpdump.stderr.readline()
    run_client("curl", "-sSf", *ACROSS, "-x", far_proxy.url, nginx.url("/10"), env={"LIBSDP_SHARE_LINKS": "0"})
    far_proxy.await_metric("sdp_links", 0)
    tcpdump.send_signal(signal.SIGINT)
    tcpdump.wait()
    # The dissector claims only the old service IDs, which have this bit.
    service = struct.pack(">IHH", 0, 0x0106, far_proxy.port)
    capture.write_bytes(capture.read_bytes().replace(service, struct.pack(">IHH", 0, 0x0107, far_proxy.port)))
    fields = [f"-einfiniband_sdp.bsdh.{name}" for name in ["mid", "bufs", "len", "mseq", "mseqack"]]
    out = run("tshark", "-n", "-r", capture, "-Yinfiniband_sdp && infiniband.bth.destqp > 1", "-Tfields", "-eip.src", *fields).stdout
    rows = [(line.split()[0], *(int(word, 0) for word in line.split()[1:])) for line in out.splitlines()]
    from_client, from_proxy = ([row[1:] for row in rows if row[0].endswith(end)] for end in (".2", ".1"))
    for messages, ring, first_ack in [(from_client, 16, 0), (from_proxy, 4, 1)]:
        assert [(mid, sequence) for mid, _, _, sequence, _ in messages] == [(0xFF, 1), (0x02, 2)], out
        assert (messages[0][1], messages[0][4], messages[1][2]) == (ring, first_ack, 16) and messages[0][2] > 16
