import pytest
from support.caching import FRESH, is_stored, store
from support.env import eventually, free_port

DATE = "Sun, 06 Nov 1994 08:49:37 GMT"


def test_a_hit_says_so_and_leaves_the_origin_alone(proxy, origin):
    client = store(proxy, origin, FRESH | {"Age": 30})
    reply = proxy.get(origin.url().upper()).message()
    assert (reply.text, reply["Cache-Status"], reply["X-Cache"]) == ("stored", "edge; hit", "HIT") and 30 <= int(reply["Age"]) < 200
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


def test_languages_are_matched_by_meaning(proxy, origin):
    client = store(proxy, origin, FRESH | {"Vary": "Accept-Language", "Content-Language": "de"}, request={"Accept-Language": "en, de"})
    wishes = {"DE,en": True, "fr;q=0.5, de;q=1.0": True, "de": True, "fr, de": False, "en, de;q=0.5": False}
    assert {wish: is_stored(client, origin, request={"Accept-Language": wish}) for wish in wishes} == wishes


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


def test_a_refresh_that_failed_is_tried_again(proxy, origin):
    client = store(proxy, origin, {"Cache-Control": "max-age=0, stale-while-revalidate=600"})
    assert client.get(origin.url()).message().text == "stored"
    origin.serve(503)
    eventually(lambda: client.get(origin.url()).message().text == "stored" and not origin.is_undisturbed())
    origin.serve(200, FRESH, "newer")
    eventually(lambda: client.get(origin.url()).message().text == "newer")


def test_a_variant_is_keyed_on_what_the_origin_saw(proxy, origin):
    french = {"Accept-Language": "fr"}
    client = store(proxy, origin, FRESH | {"Vary": "Accept-Language"}, "default", request=french | {"Connection": "accept-language"})
    assert not is_stored(client, origin, request=french) and is_stored(client, origin)


def test_so_is_one_that_varies_by_a_field_that_we_change(start_proxy, origin):
    proxy = start_proxy("http.forwarded_for = 'append'", host="127.0.0.1", port=free_port())
    client = store(proxy, origin, FRESH | {"Vary": "X-Forwarded-For"})
    assert is_stored(client, origin) and not is_stored(proxy.connect(source="127.0.0.2"), origin)


@pytest.mark.parametrize("spelling", ["localhost:0{}", "LocalHost:{}"])
def test_the_origin_is_asked_under_the_name_that_the_reply_is_stored_under(proxy, origin, spelling):
    client = proxy.get(f"http://{spelling.format(origin.port)}/")
    assert origin.serve(200, FRESH, "stored")["Host"] == f"localhost:{origin.port}"
    assert client.message().text == client.get(f"http://localhost:{origin.port}/").message().text == "stored"


@pytest.mark.parametrize("method", ["PUT", "PURGE"])
@pytest.mark.parametrize("validating", [False, True])
def test_a_fetch_from_before_an_invalidation_is_not_stored(proxy, origin, method, validating):
    if validating:
        store(proxy, origin, {"Cache-Control": "max-age=0", "ETag": '"1"'}, "old")
    reader = proxy.get(origin.url())
    slow = origin.expect()[1]
    writer = proxy.connect().request(method, origin.url())
    if method == "PUT":
        origin.serve(204, body=None)
    writer.message()
    slow.respond(*((304, FRESH, None) if validating else (200, FRESH, "old")))
    assert reader.message().text == "old" and not is_stored(reader, origin)
