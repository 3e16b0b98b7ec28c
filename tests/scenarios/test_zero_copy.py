"""Bulk by RDMA read: cached bodies to clients, and clients' blocking writes."""

import json
import subprocess
import sys

import pytest
from support.env import PATIENCE, PINS_FREELY, RELEASE, client_env, run, run_client, sized
from support.files import fetch
from support.nginx import PATTERN

pytestmark = [pytest.mark.verbs, pytest.mark.plain, pytest.mark.skipif(not PINS_FREELY, reason="zero copy needs ulimit -l unlimited")]
ON = 'sdp.zero_copy_bytes_min = "8KiB"\naccess.connect_ports = ["1-65535"]'
CLIENT_ON = {"LIBSDP_ZERO_COPY_BYTES_MIN": "65536"}
MIB = PATTERN[: 1 << 20]


def assert_all_returned(proxy):
    proxy.close_clients()
    for name, labels in [("connections", {}), ("sdp_memory_bytes", {"state": "held"}), ("budget_reserved_bytes", {})]:
        proxy.await_metric(name, 0, **labels)
    assert proxy.metric("sdp_protocol_errors_total") == 0


def test_a_cached_body_is_read_in_place_once_the_key_says_so(start_proxy, nginx):
    proxy = start_proxy()
    client = proxy.connect()
    assert client.get(nginx.url("/cached/1m")).message().body == MIB
    assert proxy.metric("sdp_zero_copy_bytes_total") == 0
    proxy.reload(ON)
    assert client.get(nginx.url("/cached/1m")).message().body == MIB
    assert proxy.metric("sdp_zero_copy_bytes_total", direction="sent") > 0
    assert client.get(nginx.url("/cached/1m"), {"Range": "bytes=5-100004"}).message().body == MIB[5:100005]
    assert_all_returned(proxy)


def test_a_client_that_does_not_read_gets_the_rest_as_messages(start_proxy, nginx):
    proxy = start_proxy(ON)
    proxy.get(nginx.url("/cached/1m")).message()
    before = proxy.metric("sdp_adverts_declined_total")
    slow = proxy.get(nginx.url("/cached/1m"))
    proxy.await_metric("sdp_adverts_declined_total", before + 1)
    assert slow.message().body == MIB
    assert_all_returned(proxy)


def test_closing_during_reads_spares_the_other_streams(start_proxy, nginx):
    proxy = start_proxy(ON)
    bystander = proxy.get(nginx.url("/cached/1m"))
    bystander.message()
    for count in range(0, 1 << 20, 90000):
        quitter = proxy.get(nginx.url("/cached/1m"))
        quitter.read(count)
        quitter.close()
    assert bystander.get(nginx.url("/cached/1m")).message().body == MIB
    assert_all_returned(proxy)


def test_mixed_sizes_with_random_aborts(start_proxy, nginx):
    proxy = start_proxy(ON)
    counts = json.loads(run_client(RELEASE / "bin/mixer", proxy.endpoint, f"{nginx.endpoint}/cached", sized(5, 8), 4, 2, 30).stdout)
    assert counts["failed"] == 0 and min(counts["bulk"], counts["small"], counts["aborted"]) > 0
    assert proxy.metric("sdp_zero_copy_bytes_total") > 0
    assert_all_returned(proxy)


def test_a_peer_can_read_only_what_was_advertised_to_it(start_proxy, nginx):
    proxy = start_proxy(ON, workers=1)
    url = nginx.url("/cached/1m")
    proxy.get(url).message()

    def rogue(*words):
        return run(RELEASE / "bin/rogue", proxy.endpoint, *words, text=False).stdout.removesuffix(b"\n")

    assert (rogue("read-start", url), rogue("read-end", url)) == (MIB[100:104], MIB[8288:8292])
    for mode in ["read-before", "read-past", "read-late", "read-as-stranger"]:
        assert rogue(mode, url) == b"remote access error", mode
    assert rogue("bad-advert") == b"RDMA_CM_EVENT_DISCONNECTED"
    assert proxy.clients[0].get(url).message().body == MIB
    assert_all_returned(proxy)
    assert rogue("unasked-answer") == b"RDMA_CM_EVENT_DISCONNECTED" and proxy.metric("sdp_protocol_errors_total") == 1


WRITER = """
import ctypes, json, signal, socket, sys
tunnel = socket.create_connection((sys.argv[1], int(sys.argv[2])))
tunnel.sendall(f"CONNECT {sys.argv[3]} HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n".encode())
print(tunnel.recv(100).split()[1].decode(), flush=True)
signal.signal(signal.SIGALRM, lambda *_: None)
libc = ctypes.CDLL(None, use_errno=True)
for line in sys.stdin:
    data = ctypes.create_string_buffer(bytes(range(251)) * 8400)
    signal.setitimer(signal.ITIMER_REAL, float(line))
    sent = libc.send(tunnel.fileno(), data, 2 << 20, socket.MSG_NOSIGNAL)
    ctypes.memset(data, 0xFF, 2 << 20)  # The memory is ours again.
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(json.dumps([sent, ctypes.get_errno()]), flush=True)
"""


@pytest.fixture
def writer(start_proxy, origin):
    """A program that makes a blocking 2 MiB write into a tunnel when told, with a signal after so many seconds."""
    proxy = start_proxy(ON)
    with subprocess.Popen([sys.executable, "-Sc", WRITER, proxy.host, str(proxy.port), origin.endpoint], env=client_env(**CLIENT_ON),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as program:
        assert program.stdout.readline() == "200\n"
        yield proxy, program, origin.accept()
        program.kill()


def test_a_blocking_write_is_read_in_place_and_a_signal_cuts_it_cleanly(writer):
    proxy, program, far_end = writer
    whole = bytes(range(251)) * 8400
    print(0, file=program.stdin)
    assert far_end.read(2 << 20) == whole[: 2 << 20] and json.loads(program.stdout.readline())[0] == 2 << 20
    assert proxy.metric("sdp_zero_copy_bytes_total", direction="received") > 0
    for seconds in [0.02, 0.001, 0.05]:
        print(seconds, file=program.stdin)
        sent = max(json.loads(program.stdout.readline())[0], 0)
        assert far_end.read(sent) == whole[:sent]
    program.stdin.close()
    assert far_end.read() == b"" and program.wait(PATIENCE) == 0
    far_end.close()
    assert_all_returned(proxy)


def test_a_stopped_peer_cannot_keep_the_writers_memory(writer):
    proxy, program, far_end = writer
    proxy.freeze()
    try:
        print(0.5, file=program.stdin)
        assert json.loads(program.stdout.readline()) == [-1, 4]
    finally:
        proxy.thaw()
    assert far_end.is_closed()
    assert_all_returned(proxy)


def test_without_unlimited_locked_memory_writes_are_copied(start_proxy, nginx):
    limited = ["prlimit", f"--memlock={8 << 20}", "setpriv", "--bounding-set=-ipc_lock"]
    proxy = start_proxy(ON, prefix=limited)
    for _ in range(2):
        assert run_client("curl", "-sf", "-x", proxy.url, nginx.url("/cached/1m"), text=False).stdout == MIB
    assert proxy.metric("sdp_zero_copy_bytes_total") == 0


@pytest.mark.parametrize("disk", [True, False])
def test_a_stripe_on_a_trusted_fabric_is_copied_once(start_cluster, files, disk):
    owner, reader = start_cluster(2, "cluster.trust_fabric = true\ncache.object_bytes_max = '64MiB'", disk=disk)

    def counts():
        return (
            owner.metric("sdp_copied_in_bytes_total"),
            reader.metric("sdp_copied_out_bytes_total"),
            reader.metric("cluster_set_aside_bytes_total"),
            reader.metric("cluster_bytes_total", direction="received"),
            reader.metric("sdp_zero_copy_bytes_total", direction="received"),
            owner.metric("sdp_adverts_declined_total"),
        )

    # A reader that the emulator holds up for 100 ms hands its offers back, to be copied. Only that earns another try.
    for name in "abcdefghij":
        files.add(name, 24 << 20)
        fetch(owner, files, name)
        before = counts()
        fetch(reader, files, name)
        *extra, crossed, in_place, declined = (now - then for now, then in zip(counts(), before))
        print(f"of {crossed} bytes, {in_place} were read in place; further copies: {extra}; offers handed back: {declined}")
        is_copied_once = in_place >= 0.9 * crossed and sum(extra) < 0.15 * crossed
        if is_copied_once or not declined:
            break
    assert crossed >= 4 << 20 and is_copied_once
