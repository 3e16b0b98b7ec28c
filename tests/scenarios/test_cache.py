import os
import threading

import pytest
from support.env import eventually
from support.load import hold

FRESH = {"Cache-Control": "max-age=600"}
DATE = "Sun, 06 Nov 1994 08:49:37 GMT"


def store(proxy, origin, fields, body="stored", path="/", request=None, status=200):
    client = proxy.get(origin.url(path), request)
    origin.serve(status, fields, body)
    assert client.message().status == status
    return client


def is_stored(client, origin, path="/", request=None):
    return client.get(origin.url(path), (request or {}) | {"Cache-Control": "only-if-cached"}).message().status != 504


def test_a_hit_says_so_and_leaves_the_origin_alone(proxy, origin):
    client = store(proxy, origin, FRESH | {"Age": 30})
    reply = proxy.get(origin.url().upper()).message()
    assert (reply.text, reply["Cache-Status"]) == ("stored", "edge; hit") and 30 <= int(reply["Age"]) < 200
    assert client.request("HEAD", origin.url()).head()["Content-Length"] == "6"
    assert origin.is_undisturbed()


@pytest.mark.parametrize("fields, request_fields, stored", [
    ({"Expires": "Fri, 01 Jan 2100 00:00:00 GMT"}, {}, True),
    ({"Last-Modified": DATE}, {}, True),
    ({"Cache-Control": "max-age=0, s-maxage=600"}, {}, True),
    ({"Cache-Control": "public, max-age=600"}, {"Authorization": "a"}, True),
    (FRESH, {"Authorization": "a"}, False),
    (FRESH, {"Cache-Control": "no-store"}, False),
    (FRESH | {"Age": 601}, {}, False),
    (FRESH | {"Vary": "*"}, {}, False),
    ({"Cache-Control": "PRIVATE, max-age=600"}, {}, False),
    ({"Cache-Control": "no-store, max-age=600"}, {}, False),
    ({"Cache-Control": "no-cache, max-age=600"}, {}, False),
    ({"Expires": "0", "Last-Modified": DATE}, {}, False),
    ({"Last-Modified": DATE, "Set-Cookie": "a=b"}, {}, False),
])
def test_what_is_reused(proxy, origin, fields, request_fields, stored):
    assert is_stored(store(proxy, origin, fields, request=request_fields), origin) == stored


def test_a_private_field_goes_only_to_its_own_client(proxy, origin):
    client = proxy.get(origin.url())
    origin.serve(200, {"Cache-Control": 'max-age=600, private="Set-Cookie"', "Set-Cookie": "a=b"})
    assert client.message()["Set-Cookie"] == "a=b"
    assert client.get(origin.url()).message()["Set-Cookie"] is None


def test_a_stale_entry_is_validated_and_updated(proxy, origin):
    client = store(proxy, origin, {"Cache-Control": "max-age=0", "ETag": '"1"', "Last-Modified": DATE, "X": "old"})
    client.get(origin.url())
    request = origin.serve(304, FRESH | {"X": "new"}, None)
    assert (request["If-None-Match"], request["If-Modified-Since"]) == ('"1"', DATE)
    reply = client.message()
    assert (reply.status, reply.text, reply["X"]) == (200, "stored", "new")
    assert client.get(origin.url(), {"If-None-Match": '"0", W/"1"'}).message().status == 304
    client.get(origin.url(), {"Pragma": "no-cache"})
    origin.serve(200, FRESH, "changed")
    assert client.message().text == client.get(origin.url()).message().text == "changed"


def test_vary_keeps_variants_apart(proxy, origin):
    for coding in ["gzip, br", "identity"]:
        client = store(proxy, origin, FRESH | {"Vary": "Accept-Encoding"}, coding, request={"Accept-Encoding": coding})
    assert client.get(origin.url(), {"Accept-Encoding": "BR,gzip"}).message().text == "gzip, br"
    assert not is_stored(client, origin)


def test_ranges(proxy, origin):
    client = store(proxy, origin, FRESH | {"ETag": '"1"'}, "0123456789")
    for fields, wanted in [
        ({"Range": "bytes=2-4"}, (206, "234", "bytes 2-4/10")),
        ({"Range": "bytes=8-"}, (206, "89", "bytes 8-9/10")),
        ({"Range": "bytes=-3", "If-Range": '"1"'}, (206, "789", "bytes 7-9/10")),
        ({"Range": "bytes=10-"}, (416, "", "bytes */10")),
        ({"Range": "bytes=2-4", "If-Range": '"2"'}, (200, "0123456789", None)),
        ({"Range": "bytes=0-1,4-5"}, (200, "0123456789", None)),
    ]:
        reply = client.get(origin.url(), fields).message()
        assert (reply.status, reply.text, reply["Content-Range"]) == wanted


def test_invalidation_and_purge(proxy, origin):
    for path in ["/a", "/b", "/c"]:
        client = store(proxy, origin, FRESH, path=path)
    for status in [500, 201]:
        client.request("POST", origin.url("/a"), body="x")
        origin.serve(status, {"Location": "b"})
        client.message()
        assert [is_stored(client, origin, path) for path in ["/a", "/b", "/c"]] == [status == 500, status == 500, True]
    assert [client.request("PURGE", origin.url("/c")).message().status for _ in range(2)] == [200, 404]


def test_stale_while_revalidate(proxy, origin):
    client = store(proxy, origin, {"Cache-Control": "max-age=0, stale-while-revalidate=600"})
    assert client.get(origin.url()).message().text == "stored"
    origin.serve(200, FRESH, "newer")
    eventually(lambda: client.get(origin.url()).message().text == "newer")


@pytest.mark.parametrize("directive, status", [("stale-if-error=600", 200), ("stale-if-error=600, must-revalidate", 503)])
def test_stale_if_error(proxy, origin, directive, status):
    client = store(proxy, origin, {"Cache-Control": f"max-age=0, {directive}"}).get(origin.url())
    origin.serve(503)
    assert client.message().status == status


def test_a_thousand_misses_share_one_fetch_which_outlives_its_first_client(start_proxy, origin):
    proxy = start_proxy()
    first = proxy.get(origin.url())
    wire = origin.expect()[1]
    others = [client.get(origin.url()) for client in hold(proxy, 1000)]
    proxy.await_metric("cache_waiters", 1000)
    first.reset()
    wire.respond(200, FRESH | {"Content-Length": 10}, "first")
    assert all(client.head().status == 200 and client.read(5) == b"first" for client in others)
    wire.send("-half")
    assert all(client.read(5) == b"-half" for client in others)
    proxy.await_metric("cache_requests_total", 1000, result="collapsed")
    assert len(origin.wires) == 1 and origin.is_undisturbed()


def test_a_first_client_that_does_not_read_stalls_nobody(proxy, origin):
    body = os.urandom(1 << 20) * 16
    slow = proxy.get(origin.url())
    origin.serve(200, FRESH, body)
    assert proxy.get(origin.url()).message().body == body == slow.message().body


def test_waiters_fetch_for_themselves_when_the_reply_is_private(proxy, origin):
    first = proxy.get(origin.url())
    wire = origin.expect()[1]
    second = proxy.get(origin.url())
    proxy.await_metric("cache_waiters", 1)
    wire.respond(200, {"Cache-Control": "private"}, "mine")
    origin.serve(body="yours")
    assert (first.message().text, second.message().text) == ("mine", "yours")


def test_a_body_that_outgrows_the_cache_still_arrives_whole(start_proxy, origin):
    proxy = start_proxy("cache.object_bytes_max = '100KiB'")
    body = os.urandom(3 << 20)
    client = proxy.get(origin.url())
    wire = origin.expect()[1]
    sender = threading.Thread(target=lambda: wire.respond(200, FRESH | {"Transfer-Encoding": "chunked"}, b"300000\r\n" + body + b"\r\n0\r\n\r\n"))
    sender.start()
    assert client.message().body == body
    sender.join()
    assert not is_stored(client, origin) and proxy.metric("cache_memory_bytes") < 4096


def test_a_scan_neither_breaks_the_budget_nor_evicts_a_favourite(start_proxy, origin):
    proxy = start_proxy("cache.memory_bytes_max = '256KiB'")
    client = store(proxy, origin, FRESH, path="/favourite")
    assert is_stored(client, origin, "/favourite")
    for number in range(100):
        client.get(origin.url(f"/{number}"))
        origin.serve(200, FRESH, "x" * 20000)
        client.message()
    assert is_stored(client, origin, "/favourite") and not is_stored(client, origin, "/0")
    assert 128 << 10 < proxy.metric("cache_memory_bytes") <= 256 << 10
