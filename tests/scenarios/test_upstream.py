"""DNS and parents."""

import socket
import struct
import threading

import pytest
from support.env import HOST, TRANSPORT, eventually, free_port
from support.load import ab
from support.origin import Origin


class Dns:
    """Answers from `records`: name -> (TTL, addresses)."""

    def __init__(self, records):
        self.records, self.queries = records, []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.config = f"dns.servers = ['127.0.0.1:{self.socket.getsockname()[1]}']\nupstream.idle_connections_max = 0\n"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            query, client = self.socket.recvfrom(512)
            end = query.index(0, 12)
            name, kind = query[13 : 13 + query[12]].decode(), query[end + 2]
            self.queries.append((name, kind))
            ttl, addresses = self.records.get(name, (0, []))
            packed = [socket.inet_pton(socket.AF_INET6 if kind == 28 else socket.AF_INET, one) for one in addresses if (":" in one) == (kind == 28)]
            answers = b"".join(struct.pack(">HHHIH", 0xC00C, kind, 1, ttl, len(one)) + one for one in packed)
            head = query[:2] + struct.pack(">5H", 0x8180 if addresses else 0x8183, 1, len(packed), 0, 0)
            self.socket.sendto(head + query[12 : end + 5] + answers, client)


def test_names_are_cached_for_their_ttl_and_the_hosts_file_comes_first(start_proxy, nginx, tmp):
    dns = Dns({"long": (600, ["127.0.0.1"]), "short": (1, ["127.0.0.1"])})
    (tmp / "hosts").write_text("127.0.0.1 listed.test\n")
    client = start_proxy(dns.config, env={"CARES_HOSTS": str(tmp / "hosts")}).connect()

    def fetch(name):
        return client.get(f"http://{name}.test:{nginx.port}/10").message()

    eventually(lambda: fetch("long").status == fetch("short").status == fetch("listed").status == 200 and dns.queries.count(("short", 1)) > 1)
    assert dns.queries.count(("long", 1)) == 1 and ("listed", 1) not in dns.queries
    assert "cannot resolve missing.test" in fetch("missing").text


def test_every_address_is_tried_and_a_silent_one_is_overtaken(start_proxy):
    proxy = start_proxy(Dns({"many": (600, ["127.0.0.2", "127.0.0.3", "::1"])}).config)
    with Origin("::1") as origin, socket.create_server(("127.0.0.2", origin.port), backlog=0) as full, socket.create_connection(full.getsockname()):
        client = proxy.get(f"http://many.test:{origin.port}/")
        origin.serve(body="six")
        assert client.message().text == "six"


def parents(*urls):
    return "".join(f"[[upstream.parents]]\nurl = '{url}'\n" for url in urls)


def test_a_route_picks_the_parent_which_gets_our_credentials(start_proxy, origin, nginx):
    proxy = start_proxy(f"""
        upstream.parents = [{{ name = "up", url = "{origin.url()}", user = "me", password = "pw" }}]
        upstream.routes = [{{ destinations = ["127.0.0.0/8"], parents = [] }}, {{ domains = [".test"], parents = ["up"] }}]
        """ + Dns({}).config)
    client = proxy.get("http://far.test/x", {"Proxy-Authorization": "Basic theirs"})
    request = origin.serve(body="far")
    assert (request.line, request["Proxy-Authorization"], client.message().text) == ("GET http://far.test/x HTTP/1.1", "Basic bWU6cHc=", "far")
    assert client.get(nginx.url("/10")).message()["Server"].startswith("nginx")
    client.request("CONNECT", "far.test:443")
    request, wire = origin.expect()
    wire.send("HTTP/1.1 200 OK\r\n\r\ninside")
    assert (request.line, client.head().status, client.read(6)) == ("CONNECT far.test:443 HTTP/1.1", 200, b"inside")


def test_each_url_has_one_parent(start_proxy, nginx):
    both = [start_proxy(f"http.via_name = '{name}'") for name in ["one", "two"]]
    client = start_proxy(parents(*(parent.url for parent in both))).connect()
    homes = [[client.get(nginx.url(f"/10?{number}")).message()["Via"].split(",")[0] for number in range(60)] for _ in range(2)]
    assert homes[0] == homes[1] and 10 < homes[0].count("1.1 one") < 50


def test_killing_a_parent_loses_no_get(start_proxy, nginx):
    both = [start_proxy() for _ in range(2)]
    proxy = start_proxy(parents(*(parent.url for parent in both)))

    def kill_the_busy_one():
        eventually(lambda: next((parent for parent in both if parent.metric("requests_total") > 100), None)).kill()

    killer = threading.Thread(target=kill_the_busy_one)
    killer.start()
    while killer.is_alive():
        ab(proxy, nginx.url("/1k"), 20, 1000, "-k")
    ab(proxy, nginx.url("/1k"), 20, 200, "-k")
    assert [parent.metric("requests_total") > 0 for parent in both if parent.process.poll() is None] == [True]


@pytest.mark.sdp
def test_an_sdp_parent_carries_a_tcp_client(start_proxy, nginx):
    parent = start_proxy(f"server.transports = ['{TRANSPORT}']")
    proxy = start_proxy(parents(f"sdp://{parent.endpoint}"), port=free_port())
    assert proxy.get(nginx.url("/1m")).message().body == (nginx.root / "1m").read_bytes()
    assert proxy.metric("connections_accepted_total", transport="tcp") == parent.metric("connections_accepted_total", transport=TRANSPORT) == 1


def test_a_proxy_that_is_its_own_parent_sees_the_loop(start_proxy):
    port = free_port(sdp=True)
    assert start_proxy(parents(f"http://{HOST}:{port}"), port=port).get("http://far.test/").message().status == 508
