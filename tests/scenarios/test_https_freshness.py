"""On HTTPS or a listed host, nothing is older or more wrong than it would be directly."""

import hashlib
import os
import threading
from email.utils import formatdate

import pytest
from support.cluster import at_once
from support.doors import ask, get
from support.env import PATIENCE, eventually, sized
from support.files import MIB
from support.web import reach_config, send_file, tag_of

OLD = {"Last-Modified": "Tue, 15 Aug 2017 13:23:46 GMT"}
YEAR = {"Cache-Control": "max-age=31536000"}
HEALING = {"Pragma": "no-cache", "Cache-Control": "no-cache"}
TOKEN = {"Authorization": "Bearer a"}


def site(profile):
    return f"[[sites]]\nprofile = '{profile}'\nhosts = ['files.test']\n"


def blob_path(data):
    return f"/v2/a/blobs/sha256:{hashlib.sha256(data).hexdigest()}"


@pytest.mark.parametrize("fields", [{}, TOKEN])
@pytest.mark.parametrize("host", ["files.test", "unlisted.test"])
def test_no_lifetime_is_guessed(start_with_sites, web, host, fields):
    content = [b"old" * 9999]
    web.answer, proxy = lambda request: send_file(request, content[0], OLD), start_with_sites(site("s3"))
    assert [get(proxy, "url", web.url("/a", host), fields)["X-Cache"] for _ in range(2)] == ["MISS", "HIT"]
    content[0] = b"new" * 9999
    assert get(proxy, "url", web.url("/a", host), fields).body == content[0]


def test_a_date_is_no_validator_within_its_own_second(start_with_sites, web):
    now, content = formatdate(usegmt=True), [b"old"]
    web.answer = lambda request: (304 if request["If-Modified-Since"] == now else 200, {"Date": now, "Last-Modified": now}, content[0])
    proxy = start_with_sites()
    assert get(proxy, "url", web.url()).text == "old"
    content[0] = b"new"
    assert get(proxy, "url", web.url()).text == "new"


@pytest.mark.parametrize("fields", [{}, {"Cache-Control": "max-age=0"}, TOKEN])
def test_a_crowd_shares_a_question_that_began_after_it_arrived(start_with_sites, web, fields):
    content, release, proxy = [b"old"], threading.Event(), start_with_sites(site("s3"))

    def answer(request):
        reply = send_file(request, content[0])
        content[0] = b"new"
        return release.wait(PATIENCE) and reply

    web.answer = answer
    first = ask(proxy, "url", web.url(), fields)
    eventually(lambda: content[0] == b"new")
    crowd = [ask(proxy, "url", web.url(), fields) for _ in range(20)]
    proxy.await_metric("cache_waiters", len(crowd))
    release.set()
    assert first.message().text == "old" and {one.message().text for one in crowd} == {"new"} and len(web.requests) <= 3


@pytest.mark.parametrize("profile, path", [("conda", "/team/noarch/a-1-0.conda"), ("apt", "/pool/a_1_all.deb"), ("npm", "/a/-/a-1.tgz"), ("pypi", "/packages/a.whl")])
def test_a_package_that_is_rebuilt_under_its_name_is_fetched_again(start_with_sites, web, profile, path):
    content = [b"old"]
    web.answer, proxy = lambda request: send_file(request, content[0], {"Cache-Control": "max-age=1", "Age": 1}), start_with_sites(site(profile))
    assert get(proxy, "url", web.url(path)).text == "old"
    content[0] = b"new"
    assert get(proxy, "url", web.url(path)).text == "new"


@pytest.mark.parametrize("kind", ["text/html", "application/octet-stream"])
@pytest.mark.parametrize("fields", [{}, YEAR])
def test_a_page_in_place_of_a_blob_is_not_served_again(start_with_sites, web, tmp, kind, fields):
    data, config = os.urandom(300_000), f"cache.disk_path = '{tmp}/cache'\n{site('oci')}"
    web.answer, proxy, url = lambda _: (200, {"Content-Type": kind} | fields, b"<html>busy"), start_with_sites(config), web.url(blob_path(data))
    assert get(proxy, "url", url).text == "<html>busy"
    web.answer = lambda request: send_file(request, data)
    assert get(proxy, "url", url).body == data
    proxy.await_metric("cache_digest_checks_total", 1, result="matched")
    proxy.stop()
    count, proxy = len(web.requests), start_with_sites(config)
    assert get(proxy, "url", url).body == data and len(web.requests) == count and proxy.metric("cache_digest_checks_total") == 0


@pytest.mark.hosted
@pytest.mark.parametrize("fields", [{}, TOKEN])
def test_a_cluster_hashes_a_blob_once_and_a_mismatch_removes_it_everywhere(start_cluster, web, fields):
    cluster, data = start_cluster(3, reach_config() + site("oci")), os.urandom(sized(6, 12) * MIB)
    content, url = [data[:-1] + bytes([data[-1] ^ 1])], web.url(blob_path(data))
    web.answer = lambda request: send_file(request, content[0], YEAR | {"ETag": '"the same"'})
    assert get(cluster[0], "url", url, fields).body == content[0]
    cluster[0].await_metric("cache_digest_checks_total", 1, result="mismatched")
    eventually(lambda: not any(member.listed() for member in cluster))
    cluster[0].await_log("does not have the SHA-256 that it names")
    content[0] = data
    assert all(at_once(lambda member: get(member, "url", url, fields).body == data, cluster))

    def is_trusted(member):
        count = len(web.requests)
        return get(member, "url", url, fields | {"Cache-Control": "only-if-cached"}).status == 200 and len(web.requests) == count

    eventually(lambda: cluster.total("cache_digest_checks_total", result="matched") and (fields or all(map(is_trusted, cluster))))
    assert cluster.total("cache_digest_checks_total", result="matched") == 1


def test_a_client_heals_a_damaged_body_on_plain_http(proxy, origin):
    client = proxy.get(origin.url())
    origin.serve(200, YEAR | {"ETag": '"1"'}, "damaged")
    assert client.message().text == "damaged"
    client.get(origin.url(), HEALING)
    assert not origin.serve(200, YEAR | {"ETag": '"1"'}, "healthy")["If-None-Match"]
    assert client.message().text == client.get(origin.url()).message().text == "healthy"


@pytest.mark.hosted
@pytest.mark.parametrize("fields", [{}, TOKEN, {"Range": "bytes=0-999"}])
@pytest.mark.parametrize("size", [2000, 5 * MIB])
def test_a_client_heals_a_damaged_body_in_a_cluster(start_cluster, web, size, fields):
    cluster, content = start_cluster(3, reach_config() + "[[sites]]\nhosts = ['files.test']\nimmutable_paths = ['.']"), [b""]
    web.answer = lambda request: send_file(request, content[0], YEAR | {"ETag": '"the same"'})
    read = lambda member, more={}: get(member, "url", web.url(), fields | more).body
    for member in cluster:
        content[0] = os.urandom(size)
        wanted = content[0][:1000 if "Range" in fields else None]
        assert read(member, HEALING) == read(member) == wanted
        content[0] = os.urandom(size)
        assert read(member) == wanted, "only a reload finds a change that keeps the validator"


def test_a_head_always_asks_the_origin(start_with_sites, web):
    web.answer, proxy, url = lambda request: send_file(request, b"blob", YEAR), start_with_sites(site("oci")), web.url(blob_path(b"blob"))
    assert get(proxy, "url", url).text == "blob"
    proxy.await_metric("cache_digest_checks_total", 1)
    web.answer = lambda _: (404, {}, b"")
    assert get(proxy, "url", url, method="HEAD").status == 404


@pytest.mark.parametrize("fields", [{}, TOKEN])
def test_each_accept_gets_its_kind_of_manifest_and_only_the_first_is_a_pull(start_with_sites, web, fields):
    """Like docker-registry, this sends no Vary, and a 304 for the tag whatever the Accept."""
    kinds = ["application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.v2+json"]

    def answer(request):
        if request["If-None-Match"]:
            return 304, {}, b""
        return 200, {"Content-Type": request["Accept"], "ETag": tag_of(request["Accept"].encode()), **OLD}, request["Accept"].encode()

    web.answer, proxy = answer, start_with_sites(site("oci"))
    assert [get(proxy, "url", web.url("/v2/a/manifests/latest"), fields | {"Accept": kind}).text for kind in kinds * 3] == kinds * 3
    assert [request.method for request in web.requests] == ["GET"] * 2 + ["HEAD"] * 4
    web.answer = lambda request: (200, {"Content-Type": kinds[0], "ETag": '"moved"'}, b"moved")
    assert get(proxy, "url", web.url("/v2/a/manifests/latest"), fields | {"Accept": kinds[0]}).text == "moved"


@pytest.mark.parametrize("fields", [{}, {"Authorization": "AWS4-HMAC-SHA256 SignedHeaders=host;range"}])
def test_a_range_has_no_checksum_of_the_whole(start_with_sites, web, fields):
    sums = {"x-amz-checksum-crc32": "AAAAAA==", "x-amz-checksum-type": "FULL_OBJECT", "Content-MD5": "a"}
    web.answer = lambda request: send_file(request, bytes(9999), YEAR | (sums if not request["Range"] or request["If-None-Match"] else {}))
    proxy = start_with_sites(site("s3"))
    assert all(get(proxy, "url", web.url(), fields)[name] for name in sums)
    reply = get(proxy, "url", web.url(), fields | {"Range": "bytes=5-9"})
    assert (reply.status, reply["X-Cache"]) == (206, "HIT") and not any(reply[name] for name in sums)


def test_a_moving_name_shares_only_a_later_resolve(start_with_sites, web):
    target = ["/1"]
    web.answer, proxy = lambda _: (302, {"Location": target[0]}, b""), start_with_sites(site("huggingface"))
    resolve = lambda revision: get(proxy, "url", web.url(f"/org/model/resolve/{revision}/a"), TOKEN, "HEAD")["Location"]
    assert [resolve("main"), resolve("c" * 40)] == ["/1", "/1"]
    target[0] = "/2"
    assert [resolve("main"), resolve("c" * 40)] == ["/2", "/1"]
