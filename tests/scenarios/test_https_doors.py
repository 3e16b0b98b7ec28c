"""The mirror and intercepted CONNECT, beside GET https://."""

import json
import os
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.doors import DOORS, get, intercepted, mirrored, start_tls, tunnel
from support.env import eventually, run, run_client, sized
from support.web import Web, pki, reach_config, send_file

FRESH = {"Cache-Control": "max-age=600"}
SITES = "[[sites]]\nhosts = ['files.test', 'other.test', '.cdn.test']\n"


@pytest.mark.parametrize("tier", ["memory", "disk"])
def test_the_cache_transfers_one_object_once_for_all_three_doors(start_with_sites, web, tmp, tier):
    data = os.urandom(sized(2, 24) << 20)
    web.answer = lambda request: send_file(request, data, FRESH)
    proxy = start_with_sites((f"cache.disk_path = '{tmp}/cache'\n" if tier == "disk" else "") + SITES)
    with ThreadPoolExecutor() as threads:
        assert all(threads.map(lambda door: get(proxy, door, web.url("/a?v=1")).body == data, DOORS * 2))
    for door in DOORS:
        reply = get(proxy, door, web.url("/a?v=1"), {"Range": "bytes=5-99999"})
        assert reply.body == data[5:100000] and reply["X-Cache"] == "HIT" and proxy.metric("https_requests_total", door=door) == 3
    assert web.sent < 1.05 * len(data) + sized(1 << 19, 0)  # A slow origin gets more connections, whose ends may overlap.
    assert get(proxy, "url", web.url("/a?v=2"))["X-Cache"] == "MISS"


def test_only_listed_hosts_are_mirrored_or_intercepted(start_with_sites, start_proxy, web):
    web.answer = lambda _: (200, {}, b"hello")
    proxy, unlisted = start_with_sites(), web.url(host="unlisted.test")
    assert get(proxy, "url", unlisted).text == "hello"
    refused = get(proxy, "mirror", unlisted)
    assert refused.status == 403 and "[[sites]]" in refused.text
    for host in ["files.test@unlisted.test", "files.test.unlisted.test", "unlisted.test#files.test", "unlisted.test?.cdn.test", "", ".."]:
        assert get(proxy, "mirror", web.url(host=host)).status in (400, 403)
    assert len(web.requests) == 1
    # Each of these trusts only the origin's own CA.
    for one, host in [(proxy, "unlisted.test"), (start_proxy(reach_config() + SITES), "files.test")]:
        assert start_tls(one, tunnel(one, f"{host}:{web.port}"), host, pki().root).get("/").message().text == "hello"
    refused = get(start_proxy(SITES), "mirror", web.url())
    assert refused.status == 403 and "access.connect_ports" in refused.text


def test_an_intercepted_connection_carries_pipelines_uploads_and_upgrades(start_with_sites, web):
    def answer(request):
        if request.path == "/open":
            request.wire.send("HTTP/1.1 200 OK\r\n\r\nto the end")
        elif request["Upgrade"]:
            request.wire.respond(101, {"Connection": "upgrade", "Upgrade": "echo"}, None)
            request.wire.send(request.wire.read(4).upper())
        else:
            return 200, {}, request.body or request.path.encode()

    web.answer, proxy, host, upload = answer, start_with_sites(), {"Host": f"files.test:{web.port}"}, os.urandom(sized(300_000, 3_000_000))
    client = intercepted(proxy, web.url())
    client.send("".join(f"GET /{number} HTTP/1.1\r\nHost: FILES.test\r\n\r\n" for number in range(400)))
    assert [client.message().text for _ in range(400)] == [f"/{number}" for number in range(400)]
    assert client.request("POST", "/", host, upload).message().body == upload
    assert client.get("/", host | {"Connection": "upgrade", "Upgrade": "echo"}).head().status == 101
    assert client.send("ping").read() == b"PING"
    old = intercepted(proxy, web.url())
    old.socket.suppress_ragged_eofs = False
    assert old.request("GET", "/open", host, version="1.0").message().text == "to the end"
    assert proxy.metric("tls_handshakes_total", side="client", result="full") == 2


def test_the_connect_the_tls_name_and_host_must_agree(start_with_sites, web):
    proxy = start_with_sites()
    with pytest.raises(ssl.SSLError, match="unrecognized name"):
        start_tls(proxy, tunnel(proxy, f"files.test:{web.port}"), "other.test", proxy.ca / "root.pem")
    right = f"files.test:{web.port}"
    for target, host in [("/", f"other.test:{web.port}"), ("/", "files.test:1"), (web.url(host="other.test"), right), (f"http://{right}/", right)]:
        assert intercepted(proxy, web.url()).get(target, {"Host": host}).message().status == 421
    assert intercepted(proxy, web.url()).request("CONNECT", right, {"Host": right}).message().status == 400
    assert not web.sockets


def test_what_is_not_http_over_tls_is_tunnelled_or_told(start_with_sites, origin, web):
    proxy = start_with_sites()
    client = tunnel(proxy, f"files.test:{origin.port}").send("SSH-2.0-x\r\n")
    server = origin.accept()
    assert server.read(11) == b"SSH-2.0-x\r\n" and server.send("yes") and client.read(3) == b"yes"
    with Web(protocols=["h2"]) as grpc:
        client = start_tls(proxy, tunnel(proxy, f"files.test:{grpc.port}"), "files.test", pki().root, ["h2"])
        assert client.socket.selected_alpn_protocol() == "h2"
    client = start_tls(proxy, tunnel(proxy, f"files.test:{web.port}"), "files.test", proxy.ca / "root.pem", ["h2", "http/1.1"])
    assert client.socket.selected_alpn_protocol() == "http/1.1"
    assert client.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").message().status in (400, 505)
    assert tunnel(proxy, f"files.test:{web.port}").send(b"\x16\x03\x01\x00\x04\x01\x00\x00\x00").read().startswith(b"\x15")
    proxy.await_log("TLS with the client")


@pytest.mark.local
def test_a_server_that_speaks_first_is_tunnelled(start_with_sites, origin):
    client = tunnel(start_with_sites(), f"files.test:{origin.port}")
    origin.accept().send("220 hello")
    assert client.read(9) == b"220 hello"


def test_rules_and_passwords_apply_to_each_request_by_each_door(start_with_sites, web, tmp):
    web.answer = lambda _: (200, FRESH, b"hello")
    rules = "[[access.rules]]\naction = 'deny'\n{}\n"
    proxy = start_with_sites(rules.format("methods = ['PUT']") + SITES)
    assert [(get(proxy, door, web.url()).status, get(proxy, door, web.url(), method="PUT").status) for door in DOORS] == [(200, 403)] * 3
    kept, host = intercepted(proxy, web.url()), {"Host": "files.test"}
    config = proxy.file.read_text()
    proxy.reload(config.replace("methods = ['PUT']", "destinations = ['127.0.0.1']"))
    assert [kept.get("/", host).message().status, get(proxy, "url", web.url()).status, get(proxy, "mirror", web.url()).status] == [403] * 3

    run("htpasswd", "-cb", tmp / "passwords", "ann", "secret")
    proxy.reload(f"access.password_file = '{tmp}/passwords'\n{config}")
    login = {"Proxy-Authorization": "Basic YW5uOnNlY3JldA=="}
    assert kept.get("/", host).message().status == get(proxy, "mirror", web.url()).status == 407
    assert intercepted(proxy, web.url(), login).get("/new", host).message().text == "hello"
    assert proxy.get(mirrored(proxy, web.url()), login).message().text == "hello"
    assert not any(request["Proxy-Authorization"] for request in web.requests)


def test_the_mirror_rewrites_links_to_listed_hosts(start_with_sites, web):
    line = '<a href="{0}/f#sha256=1"> <a href="{1}/root"> <a href="//x/"> {2} {3} "url": "{1}/j" https://files.test@a.test/\n'
    unlisted, cdn = web.url(host="unlisted.test"), web.url("", "a.cdn.test")
    page = line.format(cdn, "", unlisted, cdn.replace("/", "\\/")) * 3000
    fields = {"Link": '</next>; rel="next"', "WWW-Authenticate": f'Bearer realm="{cdn}/token"', "X-Next": cdn, "X-Other": cdn, "Set-Cookie": "a=1"}
    web.answer = lambda request: (302, {"Location": request.query["to"]}, b"") if request.query else (
        200, FRESH | fields | {"Content-Type": "application/zip" if request.path.endswith("zip") else "text/html"}, page.encode())
    proxy = start_with_sites(SITES + "link_paths = ['^/index']\nlink_fields = ['x-next']")
    own, there = f"/mirror/files.test:{web.port}", mirrored(proxy, cdn)
    for result in ["MISS", "HIT"]:
        reply = get(proxy, "mirror", web.url("/index"), {"Accept-Encoding": "gzip"})
        assert reply.text == line.format(there, own, unlisted, there) * 3000 and reply["X-Cache"] == result
        assert [reply[name] for name in fields] == [f'<{own}/next>; rel="next"', f'Bearer realm="{there}/token"', there, cdn, None]
    assert web.requests[0]["Accept-Encoding"] == "identity"
    assert get(proxy, "mirror", web.url("/index2"), {"Range": "bytes=0-"}).status in (200, 206) and web.requests[-1]["Range"] == "bytes=0-"
    assert get(proxy, "url", web.url("/index")).text == get(proxy, "mirror", web.url("/plain")).text == get(proxy, "mirror", web.url("/index.zip")).text == page
    for target, wanted in {f"{cdn}/a?b={cdn}": f"{there}/a?b={cdn}", "/a": f"{own}/a", "a": "a", unlisted: unlisted, cdn[6:]: there}.items():
        assert get(proxy, "mirror", web.url(f"/?to={target}"))["Location"] == wanted


def test_credentials_never_follow_a_mirrored_link_to_another_host(start_with_sites, web):
    hops = {"/1": "/2", "/2": web.url("/3", "other.test"), "/3": "/4", "/4": web.url("/5", "a.cdn.test")}
    web.answer = lambda request: (307, {"Location": hops[request.path]}, b"") if request.path in hops else (200, {}, b"end")
    proxy = start_with_sites(SITES + "credential_fields = ['X-Key']")
    assert run_client("curl", "-sL", "-HAuthorization: Bearer a", "-HCookie: b=1", "-HX-Key: c", mirrored(proxy, web.url("/1"))).stdout == "end"
    assert [[request[name] for name in ["Authorization", "Cookie", "X-Key"]] for request in web.requests] == [["Bearer a", "b=1", "c"]] * 2 + [[None] * 3] * 3


def test_a_profile_of_ones_own_and_the_cache_commands(start_with_sites, web, tmp):
    (tmp / "mine.toml").write_bytes(b"\xef\xbb\xbfhosts = ['Files.Test']\r\nimmutable_paths = ['^/fixed']\r\nuncached_paths = ['^/live']\r\ndropped_parameters = ['ns']\r\n")
    web.answer = lambda request: send_file(request, b"hello", FRESH if request.path == "/live" else {})
    proxy = start_with_sites(f"cache.disk_path = '{tmp}/cache'\n[[sites]]\nprofile = '{tmp}/mine.toml'")
    for path in ["/fixed?ns=a", "/fixed", "/live", "/live"]:
        assert get(proxy, "mirror", web.url(path), {"Cache-Control": "no-cache"} if path == "/fixed" else {}).text == "hello"
    assert [request.target for request in web.requests] == ["/fixed", "/live", "/live"]

    proxy.command("fetch", web.url("/a?b=c"), "-H", "Authorization: Bearer a")
    eventually(lambda: [row["protected"] for row in proxy.listed("--sort=url")] == [True, False])
    purged = lambda *words: json.loads(proxy.command("purge", "--json", *words).stdout)["purged"]
    assert [purged(web.url("/a?b=c")), purged("--host", "files.test")] == [1, 1] and not proxy.listed()


@pytest.mark.unsanitized
def test_an_idle_intercepted_connection_holds_what_the_metrics_say(start_with_sites, web):
    web.answer, proxy, count = lambda _: (200, FRESH, bytes(100_000)), start_with_sites(workers=1), sized(40, 200)

    def hold():
        assert all(intercepted(proxy, web.url()).get("/", {"Host": "files.test"}).message().status == 200 for _ in range(count))
        return proxy.memory("RssAnon")

    before = hold()
    each, told = (hold() - before) / count, proxy.connections()[0]["memory_bytes"]
    print(f"{each:.0f} bytes each; the metrics say {told}")
    assert each < 2 * told
