"""What someone sees, and can do, who has the wire between members."""

import contextlib
import secrets
import signal
import socket
import subprocess
import threading

import pytest
from support.cluster import Cluster, members_seen_by
from support.env import ROOT, eventually, free_port, run
from support.files import MIB, FileOrigin, fetch
from support.lan import Lan
from support.proxy import Proxy
from support.web import Server, reach_config, send_file

TOKEN, DATA = secrets.token_hex(16), b"a private file. " * (3 * MIB // 16)
SITE = "[[sites]]\nhosts = ['files.test']"


@contextlib.contextmanager
def capturing(file, interface, choice):
    with subprocess.Popen(["tcpdump", "-Z", "root", "-B", "65536", "--immediate-mode", "-Ui", interface, "-w", file, choice], stderr=subprocess.PIPE, text=True) as tcpdump:
        assert any("listening on" in line for line in tcpdump.stderr)
        try:
            yield
        finally:
            tcpdump.send_signal(signal.SIGINT)


def check_capture(cluster, web, file, doors, transport, trusted=False):
    web.answer = lambda request: send_file(request, DATA) if request["Authorization"] == f"Bearer {TOKEN}" else (401, {}, b"")
    for door in doors:
        assert run("curl", "-sSf", "--oauth2-bearer", TOKEN, f"http://{door}/mirror/files.test:{web.port}/model").stdout.encode() == DATA
    assert {one["transport"] for one in members_seen_by(cluster[0])} == {transport}
    assert cluster.total("cluster_bytes_total", direction="sent") >= 2 * len(DATA) - 2
    eventually(lambda: file.stat().st_size > 2 * len(DATA))
    seen = file.read_bytes()
    assert b"sdproxy-member/2" in seen and TOKEN.encode() not in seen and (DATA[:32] in seen) == trusted


def start_three(cluster, hosts, transports):
    """Returns the address at which each takes its clients, which is not the one that the members call."""
    ports = [free_port(sdp=True) for _ in hosts]
    names = [f"{host}:{port}" for host, port in zip(hosts, ports)]
    for index, (host, port) in enumerate(zip(hosts, ports)):
        settings = f"server.transports = {transports}\ncluster.timeout_ms = 30000"
        cluster.append(Proxy(cluster.config(index, names, settings), host=host, port=port, listen=[host, "127.0.0.1"]))
    return [f"127.0.0.1:{port}" for port in ports]


@pytest.mark.lan
@pytest.mark.parametrize("trusted", [False, True])
def test_a_capture_on_tcp_never_holds_the_token_and_only_a_trusted_one_the_file(web, tmp, trusted):
    with Cluster(f"cluster.trust_fabric = {str(trusted).lower()}\n" + reach_config() + SITE) as cluster:
        doors = start_three(cluster, ["127.0.0.2"] * 3, ["tcp"])
        with capturing(tmp / "capture", "lo", f"host 127.0.0.2 and ({' or '.join(f'port {member.port}' for member in cluster)})"):
            check_capture(cluster, web, tmp / "capture", doors, "tcp", trusted)


@pytest.mark.guest
def test_a_capture_on_verbs_holds_neither(web, tmp):
    run(ROOT / "scripts/guest/two-devices")
    across = "pref 30 from 0.0.0.0/32 to 198.51.100.1 lookup 101".split()  # So that a dial leaves by the other device.
    run("ip", "rule", "add", *across)
    try:
        with Cluster(reach_config() + SITE) as cluster:
            doors = start_three(cluster, ["198.51.100.1"] * 3, ["tcp", "verbs"])
            with capturing(tmp / "capture", "v0", "udp port 4791"):
                check_capture(cluster, web, tmp / "capture", doors, "verbs")
    finally:
        run("ip", "rule", "del", *across)


class Garbler(Server):
    """Passes bytes on, and changes one of those that come back on each connection."""

    def __init__(self, behind, **place):
        self.behind = behind
        super().__init__(**place)

    def serve(self, connected):
        with socket.create_connection(self.behind) as member:
            threading.Thread(target=self.copy, args=[connected, member, -1], daemon=True).start()
            self.copy(member, connected, 50_000)

    @staticmethod
    def copy(source, sink, place):
        with contextlib.suppress(OSError):
            while data := bytearray(source.recv(65536)):
                if 0 <= place < len(data):
                    data[place] ^= 1
                place -= len(data)
                sink.sendall(data)


@pytest.mark.lan
@pytest.mark.parametrize("config", ["", "cluster.trust_fabric = true"])
def test_a_changed_byte_ends_the_call(config):
    """The reader's host has the member's two addresses too, with the garbler at them."""
    with Lan() as lan, Cluster(config) as cluster:
        near, far, names = lan.add(), lan.add(), ["10.77.1.1:3128", "10.77.1.2:3128"]
        for host in [near, far]:
            host.batch("ip", "address add 10.77.1.1/32 dev lo", "address add 10.77.1.2/32 dev lo")
        with near.entered():
            files, garbler = FileOrigin(80, near.address), Garbler((far.address, 3128), host="0.0.0.0", port=3128)
            reader = Proxy(cluster.config(1, names), host=near.address)
            cluster.start_on(far, names)
            try:
                with files, garbler:
                    files.add("model", 6 * MIB)
                    fetch(reader, files, "model")
                    reader.await_log("what it sent was damaged")
                    assert reader.metric("cluster_bytes_total", direction="received") < 50_000 * len(garbler.sockets)
            finally:
                reader.stop()
