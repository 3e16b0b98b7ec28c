"""DNS and parents."""

import os
import re
import resource
import socket
import struct
import threading

import pytest
from support.dns import Dns
from support.env import HOST, TRANSPORT, eventually, free_port
from support.load import ab
from support.origin import Origin


def test_names_are_cached_for_their_ttl_and_the_hosts_file_comes_first(start_proxy, nginx, tmp):
    dns = Dns({"long": (600, ["127.0.0.1"]), "short": (1, ["127.0.0.1"])})
    (tmp / "hosts").write_text("127.0.0.1 listed.test\n")
    client = start_proxy(dns.config, env={"CARES_HOSTS": str(tmp / "hosts")}).connect()

    def fetch(name):
        return client.get(f"http://{name}.test:{nginx.port}/10").message()

    # Each lookup asks once for IPv6. A slow one asks twice for IPv4.
    eventually(lambda: fetch("long").status == fetch("short").status == fetch("listed").status == 200 and dns.queries.count(("short", 28)) > 1)
    assert dns.queries.count(("long", 28)) == 1 and ("listed", 1) not in dns.queries
    assert "cannot resolve missing.test" in fetch("missing").text


def test_every_address_is_tried_and_a_silent_one_is_overtaken(start_proxy):
    proxy = start_proxy(Dns({"many": (600, ["127.0.0.2", "127.0.0.3", "::1"])}).config)
    with Origin("::1") as origin, socket.create_server(("127.0.0.2", origin.port), backlog=0) as full, socket.create_connection(full.getsockname()):
        client = proxy.get(f"http://many.test:{origin.port}/")
        origin.serve(body="six")
        assert client.message().text == "six"


def test_a_rule_sees_the_name_that_a_search_domain_completes(start_proxy, nginx):
    dns = Dns({name: (600, ["127.0.0.1"]) for name in ["secret.corp", "open.corp"]})
    rules = "access.rules = [{ action = 'deny', domains = ['secret.corp.test'] }]\n"
    client = start_proxy(dns.config + rules, env={"LOCALDOMAIN": "corp.test"}).connect()
    wanted = {"open": 200, "secret.corp.test": 403, "secret": 403, "open.": 502, "open.corp.test.": 200, "secret.corp.test.": 403}
    assert {name: client.get(f"http://{name}:{nginx.port}/10").message().status for name in wanted} == wanted


def test_a_server_that_ignores_aaaa_is_not_waited_for(start_proxy, nginx):
    dns = Dns({"four": (600, ["127.0.0.1"])}, ignores_aaaa=True)
    proxy = start_proxy(dns.config + "dns.timeout_ms = 5000")
    assert proxy.get(f"http://four.test:{nginx.port}/10").message().status == 200
    assert dns.queries.count(("four", 28)) == 1, "the request waited until the query was sent again"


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


def test_a_frozen_parent_is_passed_over_until_it_thaws(start_proxy, nginx):
    one, two = [start_proxy(f"http.via_name = '{name}'") for name in ["one", "two"]]
    client = start_proxy("upstream.parent_retry_ms = 200\n" + parents(one.url, two.url)).connect()

    def homes():
        return {client.get(nginx.url(f"/10?{number}")).message()["Via"].split(",")[0] for number in range(20)}

    assert homes() == {"1.1 one", "1.1 two"}
    one.freeze()
    try:
        assert homes() == {"1.1 two"}
    finally:
        one.thaw()
    eventually(lambda: "1.1 one" in homes())


def test_a_slow_origin_says_nothing_against_a_parent(start_proxy, origin):
    proxy = start_proxy("upstream.response_timeout_ms = 6000\n" + parents(*(start_proxy().url for _ in range(2))))
    client = proxy.get(origin.url())
    threading.Timer(4.5, origin.expect()[1].respond).start()
    assert client.message().status == 200 and "is down" not in proxy.stop()


@pytest.mark.unsanitized
def test_nor_does_our_own_lack_of_descriptors(start_proxy, origin):
    proxy = start_proxy(parents(origin.url()), workers=1)
    client = proxy.connect()
    assert client.request("PURGE", "http://far.test/").message().status == 404
    limits = resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (len(os.listdir(f"/proc/{proxy.process.pid}/fd")) // 2, limits[1]))
    assert client.get("http://far.test/").message().status == 503
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, limits)
    proxy.await_log("ulimit -n")
    assert "is down" not in proxy.stop()


@pytest.mark.sdp
def test_a_parent_that_refuses_sdp_streams_is_passed_over(start_proxy, nginx):
    full, other = start_proxy("server.connections_max = 1", workers=1), start_proxy()
    assert full.get(nginx.url("/10")).message().status == 200
    # The wait is longer than most test hosts have been up, which must not hide the first warning.
    proxy = start_proxy("upstream.parent_retry_ms = 86400000\n" + parents(f"sdp://{full.endpoint}", f"sdp://{other.endpoint}"))
    client = proxy.connect()
    assert {client.request("POST", nginx.url(f"/10?{number}")).message().status for number in range(20)} == {405}
    proxy.await_log(f"parent {full.endpoint} is down")


@pytest.mark.sdp
def test_an_sdp_parent_carries_a_tcp_client(start_proxy, nginx):
    parent = start_proxy(f"server.transports = ['{TRANSPORT}']")
    proxy = start_proxy(parents(f"sdp://{parent.endpoint}"), port=free_port())
    assert proxy.get(nginx.url("/1m")).message().body == (nginx.root / "1m").read_bytes()
    assert proxy.metric("connections_accepted_total", transport="tcp") == parent.metric("connections_accepted_total", transport=TRANSPORT) == 1


def test_a_proxy_that_is_its_own_parent_sees_the_loop(start_proxy):
    port = free_port(sdp=True)
    assert start_proxy(parents(f"http://{HOST}:{port}"), port=port).get("http://far.test/").message().status == 508
