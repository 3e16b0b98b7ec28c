"""TLS to origins."""

import os
import socket
import ssl
import threading

import pytest
from support.doors import get
from support.env import BUILD, IN_GUEST, TRANSPORT, run, sized
from support.web import Web, pki, reach_config, send_file


def test_connections_are_pooled_and_sessions_resumed(start_proxy, web):
    web.answer = lambda request: (200, {"Connection": "close"} if request.path == "/close" else {}, request.body or b"hello")
    proxy = start_proxy(reach_config(), workers=1)
    client, upload = proxy.connect(), os.urandom(sized(300_000, 5_000_000))
    assert [client.get(web.url(path)).message().text for path in ["/", "/close", "/"]] == ["hello"] * 3
    threading.Thread(target=client.request, args=["POST", web.url(), {}, upload]).start()
    assert client.message().body == upload
    assert [proxy.metric("tls_handshakes_total", side="origin", result=result) for result in ["full", "resumed", "failed"]] == [1, 1, 0]
    assert web.names == {"files.test": 2} and web.requests[0].line == "GET / HTTP/1.1" and web.requests[0]["Host"] == f"files.test:{web.port}"
    assert client.get(web.url(host="127.0.0.1")).message().status == 200 and web.names[None] == 1


def test_a_bad_certificate_gives_a_502_that_says_why(start_proxy, web, origin):
    proxy, folder = start_proxy(reach_config()), pki().folder
    wish = run("openssl", "req", "-new", "-key", pki().key, "-subj", "/CN=files.test").stdout
    run("openssl", "x509", "-req", "-CA", pki().root, "-CAkey", pki().root_key, "-days", -1, "-out", folder / "expired.pem", input=wish)
    with Web(identity=pki().issue("alone", ["files.test"], issuer=())) as alone, Web(identity=(folder / "expired.pem", pki().key)) as expired:
        for url, cause in {alone.url(): "self-signed", expired.url(): "expired", web.url(host="misnamed.test"): "hostname mismatch"}.items():
            reply = get(proxy, "url", url)
            assert reply.status == 502 and cause in reply.text and "tls_certificate_error" in reply["Proxy-Status"]
        assert not alone.requests and not expired.requests and not web.requests
    client = proxy.get(f"https://{origin.endpoint}/")
    origin.accept().respond(400)
    reply = client.message()
    assert reply.status == 502 and "the TLS handshake with" in reply.text


def test_a_reload_ends_the_trust_in_pooled_connections(start_proxy, web):
    web.answer = lambda _: (200, {}, b"")
    proxy = start_proxy(reach_config(), workers=1)
    assert get(proxy, "url", web.url()).status == 200
    proxy.reload(reach_config().replace("https.trust_file", "# "))
    assert "unable to get local issuer" in get(proxy, "url", web.url()).text


def test_a_silent_handshake_holds_up_nobody_and_times_out(start_proxy, origin, nginx):
    # Under emulation, reading the system's roots would take the whole timeout.
    proxy = start_proxy(f"upstream.connect_timeout_ms = {5000 if IN_GUEST else 1500}", workers=1, env={"SSL_CERT_FILE": str(pki().root)})
    waiting = [proxy.get(f"https://{origin.endpoint}/{number}") for number in range(8)]
    assert all(origin.accept().read(1) == b"\x16" for _ in waiting)
    assert proxy.get(nginx.url("/10")).message().status == 200
    assert all("did not finish a TLS handshake" in one.message().text for one in waiting)


def test_through_a_parent_by_connect(start_proxy, web, origin):
    web.answer = lambda _: (200, {}, b"hello")
    parent = start_proxy(reach_config() + "[[access.rules]]\naction = 'deny'\ndomains = ['other.test']")
    table = "[[upstream.parents]]\nurl = '{}'\nuser = 'ann'\npassword = 'secret'\n"
    scheme = "http" if TRANSPORT == "tcp" else "sdp"
    proxy = start_proxy(f"https.trust_file = '{pki().root}'\n" + table.format(f"{scheme}://{parent.endpoint}"), workers=1)
    assert [get(proxy, "url", web.url()).text for _ in range(2)] == ["hello"] * 2
    assert len(web.sockets) == 1 and web.requests[0].line == "GET / HTTP/1.1" and not web.requests[0]["Proxy-Authorization"]
    refused = get(proxy, "url", web.url(host="other.test"))
    assert refused.status == 403 and "answered 403 to CONNECT" in refused.text

    proxy.reload(table.format(origin.url("")))
    client = proxy.get("https://a.test/private?token=1")
    request = origin.serve(407)
    assert request.line == "CONNECT a.test:443 HTTP/1.1" and request["Proxy-Authorization"] == "Basic YW5uOnNlY3JldA=="
    assert "refused our credentials" in client.message().text


def test_http_and_https_share_nothing_and_a_body_that_ends_at_the_close_is_not_stored(start_proxy, web):
    def answer(request):
        if request.path == "/framed":
            return 200, {"Cache-Control": "max-age=600"}, b"secure"
        request.wire.send("HTTP/1.1 200 OK\r\nCache-Control: max-age=600\r\n\r\nperhaps cut")

    web.answer, proxy = answer, start_proxy(reach_config())
    assert [get(proxy, "url", web.url("/framed"))["X-Cache"] for _ in range(2)] == ["MISS", "HIT"]
    assert proxy.get(web.url("/framed").replace("https", "http")).message().status == 502
    assert [(reply.text, reply["X-Cache"]) for reply in [get(proxy, "url", web.url("/open")) for _ in range(2)]] == [("perhaps cut", "MISS")] * 2


def test_a_cut_or_garbled_transfer_is_resumed(start_proxy, web):
    data = os.urandom(1_000_000)

    def answer(request):
        status, fields, body = send_file(request, data, {"Cache-Control": "max-age=600"})
        if len(web.requests) > 2:
            return status, fields, body
        request.wire.respond(status, fields | {"Content-Length": len(body)}, None).send(body[:300_000])
        if len(web.requests) == 2:
            socket.socket.sendall(request.wire.socket, b"\x17\x03\x03\x00\x20" + bytes(32))

    web.answer = answer
    assert get(start_proxy(reach_config()), "url", web.url()).body == data
    assert [request["Range"] for request in web.requests] == [None, "bytes=300000-999999", "bytes=600000-999999"]


@pytest.mark.local
def test_a_trust_file_as_people_save_it(start_proxy, web, tmp):
    web.answer, pem, file = lambda _: (200, {}, b""), pki().root.read_text(), tmp / "roots.pem"
    for text in ["\ufeff" + pem.replace("\n", "\r\n"), "A note\n\n" + pem.replace("\n", " \n\n  "), pki().issue("spare", issuer=())[0].read_text() + "\ufeff" + pem]:
        file.write_text(text, newline="")
        assert get(start_proxy(f"https.trust_file = '{file}'"), "url", web.url(host="127.0.0.1")).status == 200
    for content, cause in {ssl.PEM_cert_to_DER_cert(pem): "no certificate in PEM form", (pem + pem[:200]).encode(): "certificate 2 cannot be read"}.items():
        file.write_bytes(content)
        assert cause in run(BUILD / "bin/sdproxy", "check", f"--set=https.trust_file={file}", status=2).stderr
