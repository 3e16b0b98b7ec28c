"""Members on one host, which reach each other by this run's transport."""

import contextlib
import json
import time

import pytest
from support import doors
from support.cluster import TIMEOUT_MS, at_once, members_seen_by
from support.env import TRANSPORT, eventually, free_port, run, sized
from support.files import MIB, ask, check, fetch
from support.web import reach_config, send_file

SIZE = sized(12, 32) * MIB + 12345
# A reply that is dropped after its head has filled loopback's buffers by then.
DROPPED = 4 * MIB
SITE = "[[sites]]\nhosts = ['files.test']\nsignature_parameters = ['sig', 'range']"


@pytest.mark.plain
@pytest.mark.iwarp
def test_four_members_fetch_a_file_once(start_cluster, files):
    cluster = start_cluster(4)
    files.add("model", SIZE)
    at_once(lambda member: fetch(member, files, "model"), cluster)
    ranges = [request["Range"] for request in files.requests if request["If-Range"]]
    assert len(ranges) == len(set(ranges)) == SIZE // MIB + 1 and len(files.requests) == len(ranges) + 2
    assert 3 * len(ranges) <= cluster.total("cluster_stripes_total", source="owner") == cluster.total("cluster_stripes_total")
    listed = members_seen_by(cluster[0])
    assert [(one["member"], one["health"], one["transport"], one["self"], one["same_list"]) for one in listed] == [
        (name, "up", TRANSPORT, name == cluster[0].endpoint, True) for name in cluster.names]
    assert 3 * SIZE <= sum(one["sent_bytes"] for one in listed) == sum(one["received_bytes"] for one in listed) < 3 * SIZE + 4096
    assert cluster.total("connections_accepted_total", transport=TRANSPORT) == cluster.total("connections_accepted_total")


@pytest.mark.hosted
@pytest.mark.parametrize("disk, trusting", [(True, 0), (False, 0), (True, 2)])
def test_every_shape_of_object_and_range(start_cluster, files, disk, trusting):
    cluster = start_cluster(3, "cache.object_bytes_max = '16MiB'", disk=disk, extra=lambda index: "cluster.trust_fabric = true" * (index < trusting))
    shapes = {"empty": (0, {}), "tiny": (100, {}), "small": (3 * MIB, {}), "chunked": (MIB, {"chunked": True}), "weak": (6 * MIB, {"validator": "weak"}),
              "rangeless": (6 * MIB, {"ranges": False}), "dated": (6 * MIB, {"validator": "date"}), "large": (24 * MIB, {})}
    for name, (size, options) in shapes.items():
        files.add(name, size, **options)
        for member in cluster:
            fetch(member, files, name)
        assert sum(request.line.split()[1] == f"/{name}" and not request["Range"] for request in files.requests) <= (1 if disk or size < 16 * MIB else 4), name
    files.add("parts", 24 * MIB)
    for index, (first, end) in enumerate([(5, 6), (MIB - 1, 3 * MIB + 1), (24 * MIB - 100, None), (2 * MIB, 20 * MIB), (0, None)]):
        at_once(lambda member: fetch(member, files, "parts", first, end), [cluster[index % 3], cluster[index % 3], cluster[index % 2]])
    for member in cluster:
        assert ask(member.connect(), files, "parts", 25 * MIB).message().status == 416
        assert member.get(files.url("large"), {"If-None-Match": '"1"'}).head().status == 304
    assert cluster.total("cluster_stripes_total", source="origin") == 0 == cluster.total("cluster_failures_total")


@pytest.mark.hosted
def test_an_owner_fetches_ahead_and_a_false_offer_of_ranges_does_no_harm(start_cluster, files):
    cluster, fields = start_cluster(2), {"Cache-Control": "max-age=600", "Accept-Ranges": "bytes"}
    # Until its first byte, a reader asks for only one stripe. This one owns none.
    cluster[0].reload(cluster.config(0, cluster.names[1:], cluster.settings))
    files.add("stalled", SIZE, fields=fields, mishaps=[None] + [("stall", 0)] * 3)
    cluster[0].get(files.url("stalled"))
    eventually(lambda: len({request["Range"] for request in files.requests[1:]}) >= 3)
    assert cluster.total("cluster_stripes_total") == 0
    files.add("liar", SIZE, fields=fields, ranges=False)
    at_once(lambda member: fetch(member, files, "liar"), cluster)


@pytest.mark.hosted
def test_an_owner_that_the_origin_refuses_is_passed_over(start_cluster, web):
    """As when a signature is tied to the address of its client."""
    cluster = start_cluster(3, reach_config() + SITE, extra=lambda index: f"http.via_name = 'node{index}'")
    data = bytes(range(251)) * (SIZE // 251)
    web.answer = lambda request: send_file(request, data) if request["Via"].endswith(request.query["sig"]) else (403, {}, b"")
    assert all(at_once(lambda index: doors.get(cluster[index], "mirror", web.url(f"/blob?sig=node{index}")).body == data, range(3)))
    assert cluster.total("cluster_failures_total") == 0


@pytest.mark.hosted
def test_what_may_not_be_shared_is_asked_for_once_by_each_client(start_cluster, files):
    cluster = start_cluster(3)
    files.add("private", 5 * MIB, fields={"Cache-Control": "private"})
    for member in cluster * 2:
        fetch(member, files, "private", fields={"X-Odd": "\xff"})
        assert member.get(files.url("missing")).message().status == 404
    assert len(files.requests) == 12 and all(request["X-Odd"] for request in files.requests[::2])
    assert [member.get(f"http://127.0.0.1:{free_port()}/").message().status for member in cluster] == [502] * 3


@pytest.mark.hosted
def test_a_new_version_is_never_mixed_with_the_old(start_cluster, files, web):
    cluster = start_cluster(3, reach_config())
    model = files.add("model", SIZE, fields={"Cache-Control": "no-cache"})
    fetch(cluster[0], files, "model", 0, 8 * MIB)
    model.version = 2
    assert [fetch(member, files, "model")["X-Version"] for member in cluster] == ["2"] * 3

    changing = files.add("changing", SIZE, fields={"Cache-Control": "max-age=600", "Accept-Ranges": "bytes"})
    fetch(cluster[0], files, "changing", 0, 2 * MIB)
    changing.version = 2
    # It is cut, unless an owner that was still reading ahead has met the new version first.
    with contextlib.suppress(EOFError, ConnectionError):
        assert check(ask(cluster[1].connect(), files, "changing"), files, "changing")["X-Version"] == "2"
    assert fetch(cluster[1], files, "changing")["X-Version"] == "2"

    page = [b"old"]
    web.answer = lambda request: (200, {"Cache-Control": "max-age=600"}, page[0]) if request.method == "GET" else (page.insert(0, request.body), (204, {}, b""))[1]
    for index, member in enumerate(cluster):
        assert member.get(web.url()).message().status == 200
        assert doors.get(member, "url", web.url(), method="PUT", body=b"new %d" % index).status == 204
        assert member.get(web.url()).message().body == b"new %d" % index


@pytest.mark.hosted
@pytest.mark.parametrize("signed_range", [False, True])
def test_each_client_needs_its_own_permission(start_cluster, web, signed_range):
    cluster, data = start_cluster(3, reach_config() + SITE), bytes(range(251)) * (SIZE // 251)
    wanted = f"bytes=1000-{len(data) - 1000}"

    def answer(request):
        allowed = request.query.get("sig", "").startswith("good") and (not signed_range or request["Range"] == wanted)
        return send_file(request, data) if allowed else (403, {}, b"no")

    web.answer = answer
    get = lambda member, sig: doors.get(member, "mirror", web.url(f"/blob?sig={sig}" + "&range=1" * signed_range), {"Range": wanted})
    replies = at_once(lambda member: get(member, f"good{member.port}"), cluster)
    assert all(reply.body == data[1000:-999] for reply in replies) and web.sent < len(data) + 3 * DROPPED
    assert cluster.total("cluster_bytes_total", direction="sent") >= 2 * (len(data) - 2000)
    for member in cluster:
        assert get(member, "bad").status == doors.get(member, "mirror", web.url("/blob")).status == 403
    assert not any(b"good" in path.read_bytes() for path in cluster.folder.glob("disk*/sdproxy-index*"))


@pytest.mark.hosted
def test_rules_are_decided_where_the_client_came_in(start_cluster, files):
    deny = {1: "[[access.rules]]\naction = 'deny'\ndestinations = ['127.0.0.0/8']", 2: "access.clients = ['192.0.2.0/24']"}
    cluster = start_cluster(3, extra=lambda index: deny.get(index, ""))
    files.add("model", SIZE)
    fetch(cluster[0], files, "model")
    assert [member.get(files.url("model")).message().status for member in cluster[1:]] == [403, 403]
    assert cluster[2].metric("cluster_bytes_total", direction="sent") > 0


@pytest.mark.hosted
def test_a_frozen_member_costs_a_short_wait_and_comes_back(start_cluster, files):
    cluster = start_cluster(3)
    files.add("slow", MIB // 4, rate=MIB / 4 / (1.5 * TIMEOUT_MS / 1000), chunked=True)
    at_once(lambda member: fetch(member, files, "slow"), cluster)
    assert cluster.total("cluster_failures_total") == 0, "a slow origin is no fault of its home"
    cluster[2].freeze()
    files.add("model", SIZE)
    at_once(lambda member: fetch(member, files, "model"), cluster[:2])
    assert files.sent < SIZE + 2 * DROPPED
    cluster[0].await_log("silent for longer than cluster.timeout_ms")
    cluster[2].thaw()
    names = map(str, range(10000))
    eventually(lambda: cluster[0].get(files.url(next(names))).message() and cluster[0].metric("cluster_members", state="down") == 0)


@pytest.mark.hosted
@pytest.mark.parametrize("has_idle_connections", [False, True])
def test_later_calls_on_a_frozen_member_end_with_the_first(start_cluster, files, has_idle_connections):
    cluster, timeout = start_cluster(2), TIMEOUT_MS / 1000

    def read_after(pause, count):
        """Of so many files, the other member is home to some."""
        time.sleep(pause)
        names = [f"{pause}-{number}" for number in range(count)]
        for name in names:
            files.add(name, 1000, rate=None if pause else 2000)
        at_once(lambda name: fetch(cluster[0], files, name), names)
        return time.monotonic()

    if has_idle_connections:
        read_after(0, 100)
    cluster[1].freeze()
    first, later = at_once(lambda pause: read_after(pause, 24), [0.01, 0.8 * timeout])
    assert later - first < 0.4 * timeout


@pytest.mark.hosted
def test_lists_that_disagree_and_members_that_are_none(start_cluster, start_proxy, files):
    cluster, outsider = start_cluster(3), start_proxy()
    strangers = [outsider.endpoint, f"127.0.0.1:{free_port()}", f"127.0.0.1:{files.port}"]
    # Each of the first two takes the other for the home of everything.
    for index, names in enumerate([[cluster.names[1]], [cluster.names[0]], cluster.names + strangers]):
        cluster[index].reload(cluster.config(index, names, cluster.settings))
    for name, size in [("small", 1000), ("large", SIZE)]:
        files.add(name, size, rate=50 * MIB)
        at_once(lambda member: fetch(member, files, name), cluster)
    assert [member.metric("cluster_listed") for member in cluster] == [0, 0, 1]
    seen = {one["member"]: one for one in members_seen_by(cluster[2])}
    assert not seen[cluster.names[0]]["same_list"] and [seen[name]["health"] for name in strangers] == ["down"] * 3
    assert "no [cluster]" in seen[outsider.endpoint]["problem"] and "refused" in seen[strangers[1]]["problem"]


@pytest.mark.hosted
def test_a_full_owner_passes_its_stripes_on(start_cluster, files):
    cluster = start_cluster(3, extra=lambda index: "cache.disk_bytes_max = '2MiB'\ncache.object_bytes_max = '2MiB'" if index == 2 else "")
    files.add("model", 2 * SIZE)
    at_once(lambda member: fetch(member, files, "model"), cluster)
    assert cluster.total("cluster_stripes_total", source="next") > 0 and files.sent < 1.4 * 2 * SIZE


@pytest.mark.hosted
def test_commands_act_on_all_members_and_name_the_rest(start_cluster, files):
    cluster = start_cluster(3)
    files.add("model", SIZE)
    assert cluster[0].command("fetch", "--cluster", files.url("model")).stdout.startswith("fetched")
    assert files.sent < SIZE + DROPPED
    for member in cluster:
        eventually(lambda: [one["bytes"] for one in member.listed() if not one["stripes"]] == [SIZE])
    cluster[2].kill()
    failed = cluster[0].command("fetch", "--cluster", files.url("model"), status=1).stdout
    assert cluster.names[2] in failed and cluster.names[1] not in failed
    purged = json.loads(cluster[0].command("purge", "--cluster", "--json", files.url("model"), status=1).stdout)
    assert purged["purged"] == 2 and list(purged["unreached"]) == [cluster.names[2]] and cluster[0].listed() == cluster[1].listed() == []
    assert f"not purged on {cluster.names[2]}" in cluster[1].command("purge", "--cluster", "--host", "a.test", status=1).stdout
    table = run(cluster[0].program, "--config", cluster[0].file, f"--set=server.listen={cluster[0].endpoint}", "cluster").stdout.splitlines()
    assert [line.split()[1:3] for line in table] == [["HEALTH", "TRANSPORT"], ["up", TRANSPORT], ["up", TRANSPORT], ["down", "-"]]


@pytest.mark.hosted
def test_a_member_drains_at_once_and_a_cluster_can_be_left(start_cluster, files):
    cluster = start_cluster(3)
    files.add("model", SIZE)
    fetch(cluster[0], files, "model")
    cluster[0].reload("")
    assert not cluster[0].metrics().series("cluster_members")
    fetch(cluster[0], files, "model")
    cluster[1].process.terminate()
    assert cluster[1].process.wait(15) == 0
    fetch(cluster[2], files, "model")
