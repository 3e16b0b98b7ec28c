"""A write or a purge ends every copy."""

import collections

import pytest
from support.cluster import at_once
from support.files import MIB
from support.proxy import Proxy
from support.web import Web, reach_config, send_file

pytestmark = pytest.mark.hosted
SITE = "https.grant_ms = 300000\n[[sites]]\nhosts = ['files.test']\npublic_fields = ['X-Public']"


class Store(Web):
    """Its files may be kept for a day, and a PUT replaces one."""

    def __init__(self):
        self.files = collections.defaultdict(lambda: b"old")
        super().__init__(self.reply)

    def reply(self, request):
        if request.method == "GET":
            return send_file(request, self.files[request.path], {"Cache-Control": "max-age=86400"})
        self.files[request.path] = request.body
        return 200, {}, b""

    def read(self, member, path, fields=None):
        reply = member.get(self.url(path), fields).message()
        member.close_clients()
        return reply.body

    def write(self, member, path, body=b"new", method="PUT"):
        assert member.connect().request(method, self.url(path), {"Content-Length": len(body)}).send(body).message().status == 200
        member.close_clients()


@pytest.fixture
def store():
    with Store() as started:
        yield started


@pytest.fixture
def four(start_cluster, store):
    """Each has been the home of a write, so has told the others since when it knows of their copies."""
    cluster = start_cluster(4, reach_config() + SITE)
    for number in range(60):
        store.write(cluster[0], f"/first{number}")
    return cluster


PATHS = [f"/{number}" for number in range(12)]  # Among so many, each member is likely the home of one.


def read_everywhere(cluster, store, fields=None):
    return {store.read(member, path, fields) for path in PATHS for member in cluster}


@pytest.mark.parametrize("fields", [{}, {"Authorization": "Bearer a"}])
@pytest.mark.parametrize("size", [3, 5 * MIB])
def test_a_put_through_one_ends_every_copy(four, store, fields, size):
    for number, path in enumerate(PATHS[:4 if size > 3 else None]):
        store.files[path] = bytes(size)
        assert {store.read(member, path, fields) for member in four} == {bytes(size)}
        store.write(four[number % 4], path, b"n" * size)
        assert {store.read(member, path, fields) for member in four} == {b"n" * size}


def test_so_does_one_to_a_copy_that_did_not_come_through_its_home(start_cluster, files):
    cluster = start_cluster(4)
    for number in range(30):
        file = files.add(name := f"page{number}", 100)
        read = lambda: cluster[1].get(files.url(name), {"Cookie": "a=b"}).message()
        assert [read()["Cache-Status"].split("; ")[1] for _ in range(2)] == ["fwd=miss", "hit"]
        file.version += 1
        assert cluster[0].connect().request("DELETE", files.url(name)).message().status == 200
        assert read()["X-Version"] == "2"


@pytest.mark.parametrize("way", ["PURGE", "command"])
def test_a_purge_through_one_ends_every_copy(four, store, way):
    assert read_everywhere(four, store) == {b"old"}
    for path in PATHS:
        store.files[path] = b"new"
        if way == "PURGE":
            assert four[0].connect().request("PURGE", store.url(path)).message().status == 200
        else:
            four[0].command("purge", store.url(path))
    assert read_everywhere(four, store) == {b"new"}


def test_a_write_that_nobody_holds_costs_at_most_one_message_and_no_hit(four, store):
    read_everywhere(four, store)
    asked = len(store.requests)
    for number in range(100):
        before = four.total("cluster_questions_total") if number < 20 else None
        store.write(four[number % 4], f"/checkpoint?partNumber={number}")
        assert before is None or four.total("cluster_questions_total") - before <= 1
    before = four.total("cluster_questions_total")
    assert read_everywhere(four, store) == {b"old"} and len(store.requests) == asked + 100 and four.total("cluster_questions_total") == before


def restart(cluster, index):
    cluster[index] = Proxy(cluster.config(index, cluster.names, cluster.settings), port=cluster[index].port)


def test_a_home_that_has_restarted_still_reaches_its_holders(four, store):
    read_everywhere(four, store)
    four[3].kill()
    four[3].stop()
    restart(four, 3)
    for path in PATHS:
        store.write(four[0], path)
    assert read_everywhere(four, store) == {b"new"}


def test_a_member_that_was_stopped_does_not_serve_what_it_missed(four, store):
    read_everywhere(four, store)
    four[3].stop()
    for path in PATHS:
        store.write(four[0], path)
    assert read_everywhere(four[:3], store) == {b"new"}
    restart(four, 3)
    assert read_everywhere(four, store) == {b"new"}


def test_a_member_that_was_frozen_serves_nothing_that_it_missed(four, store):
    read_everywhere(four, store)
    four[3].freeze()
    at_once(lambda member: store.write(member, f"/frozen{member.port}"), four[:3])
    for path in PATHS:
        store.write(four[0], path)
    four[3].thaw()
    assert read_everywhere(four[::-1], store) == {b"new"}


def test_nor_does_a_proxy_that_is_not_in_the_list(four, store, start_proxy):
    outsider = start_proxy(four.config(4, four.names, four.settings))
    assert read_everywhere([outsider], store) == {b"old"}
    for path in PATHS:
        store.write(four[0], path)
    assert read_everywhere([outsider], store) == {b"new"}
