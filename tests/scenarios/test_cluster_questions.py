"""An origin that limits its calls hears a cluster's equal questions about once."""

import time

import pytest
from support import doors
from support.cluster import at_once
from support.env import eventually
from support.web import reach_config

pytestmark = pytest.mark.hosted
SITE = "https.grant_ms = 60000\n[[sites]]\nhosts = ['files.test']\ncollapsed_paths = ['^/api/']\nuncached_paths = ['/token/']"
COMMIT = "c" * 40


def call(member, web, path, user="ann", method="GET"):
    return doors.get(member, "mirror", web.url(path), {"Authorization": f"Bearer {user}"}, method=method)


def test_equal_calls_about_a_commit_go_to_the_origin_once_for_each_credential(start_cluster, web):
    cluster = start_cluster(5, reach_config() + SITE)
    web.answer = lambda request: (200, {}, request["Authorization"].encode()) if request["Authorization"] != "Bearer eve" else (401, {}, b"")
    for user in ["ann", "bob"]:
        assert set(at_once(lambda member: call(member, web, f"/api/token/{COMMIT}", user).text, cluster * 2)) == {f"Bearer {user}"}
        assert {call(member, web, f"/api/file/{COMMIT}", user, "HEAD")["Content-Length"] for member in cluster} == {"10"}
    assert len(web.requests) == 4
    assert {call(member, web, f"/api/token/{COMMIT}", "eve").status for member in cluster} == {401}
    assert not any(b"Bearer" in path.read_bytes() for path in cluster.folder.glob("disk*/sdproxy-index*"))


def test_calls_about_a_branch_are_gathered_and_never_stale(start_cluster, web):
    cluster, head = start_cluster(6, reach_config() + SITE), [b"0"]
    web.answer = lambda _: (200, {}, head[0])
    for number in range(1, 5):
        head[0] = b"%d" % number
        before = len(web.requests)
        assert set(at_once(lambda member: call(member, web, "/api/revision/main").body, cluster * 5)) == {head[0]}
    assert len(web.requests) - before < 15


def test_a_large_file_on_such_a_path_is_not_sent_by_one_member_to_all(start_cluster, web):
    cluster = start_cluster(3, reach_config() + SITE)
    web.answer = lambda _: (200, {}, bytes(5 << 20))
    assert all(call(member, web, "/api/large").body == bytes(5 << 20) for member in cluster)
    assert cluster.total("cluster_bytes_total", direction="sent") == 0


def test_a_429_holds_back_that_credential_on_every_member(start_cluster, web):
    cluster, heard = start_cluster(3, reach_config() + SITE), {}

    def answer(request):
        heard[request.path] = time.monotonic()
        return (429, {"Retry-After": 5}, b"") if request.path == "/api/first" else (200, {}, b"ok")

    web.answer = answer
    assert call(cluster[0], web, "/api/first").status == 429
    eventually(lambda: cluster.total("cluster_questions_total") >= 2)
    time.sleep(0.5)  # Nothing shows when that news has been taken in.
    at_once(lambda case: call(cluster[case[0] % 3], web, f"/api/{case[1]}{case[0]}", case[1]), [(number, user) for number in range(6) for user in ("ann", "bob")])
    assert min(heard[f"/api/ann{number}"] for number in range(6)) > max(heard["/api/first"] + 4.9, *(heard[f"/api/bob{number}"] for number in range(6)))
