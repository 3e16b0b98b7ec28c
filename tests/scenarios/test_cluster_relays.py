"""When many members want a file, each sends about as much as it receives, whatever the download's shape."""

import random

import pytest
from support import doors
from support.cluster import at_once
from support.env import BUILD, SLOWDOWN, long, run
from support.files import MIB, fetch
from support.web import reach_config, send_file

pytestmark = pytest.mark.hosted
SITE = "[[sites]]\nhosts = ['files.test']\nsignature_parameters = ['sig']\nsigned_ranges = 'always'"
FIELDS = {"Cache-Control": "max-age=600", "Accept-Ranges": "bytes"}


def sent_by(cluster):
    return [member.metric("cluster_bytes_total", direction="sent") for member in cluster]


@pytest.mark.unsanitized
@pytest.mark.timeout(300 * SLOWDOWN)
def test_a_crowd_shares_the_sending_evenly(start_cluster, files):
    """48 members under `scripts/test long`."""
    cluster = start_cluster(long(12, 48), timeout_ms=30000 * SLOWDOWN)
    size = files.add("model", 64 * MIB, fields=FIELDS).size
    at_once(lambda member: fetch(member, files, "model"), cluster)
    print(f"the busiest sends {max(sent_by(cluster)) / size:.2f} files, and the origin {files.sent / size:.2f}")
    assert max(sent_by(cluster)) <= 1.6 * size and files.sent <= 1.05 * size
    assert cluster.total("cluster_stripes_total", source="relay") > 64 * len(cluster) / 2


def test_a_few_readers_need_no_relay(start_cluster, files):
    cluster = start_cluster(6)
    files.add("model", 16 * MIB, fields=FIELDS)
    at_once(lambda member: fetch(member, files, "model"), cluster[:3])
    assert cluster.total("cluster_stripes_total", source="relay") == 0


def test_a_dead_relay_costs_a_short_wait(start_cluster, files):
    cluster = start_cluster(8)
    size = files.add("model", 24 * MIB, fields=FIELDS).size
    cluster[7].freeze()
    at_once(lambda member: fetch(member, files, "model"), cluster[:7])
    cluster[7].thaw()
    assert cluster.total("cluster_stripes_total", source="relay") > 0 and files.sent < 1.3 * size


@pytest.mark.parametrize("parts", [1, 4])
def test_signed_ranges_spread_too(start_cluster, web, parts):
    cluster, data = start_cluster(10, reach_config() + SITE), random.Random(0).randbytes(32 * MIB)
    spans = [(first, first + len(data) // parts) for first in range(0, len(data), len(data) // parts)]
    web.answer = lambda request: send_file(request, data) if request["Range"] == f"bytes={request.query['sig']}" else (403, {}, b"")

    def read(member):
        for first, end in spans:
            assert doors.get(member, "mirror", web.url(f"/shard?sig={first}-{end - 1}"), {"Range": f"bytes={first}-{end - 1}"}).body == data[first:end]

    at_once(read, cluster)
    print(f"the busiest sends {max(sent_by(cluster)) / len(data):.2f} files")
    assert max(sent_by(cluster)) < 6 * len(data), "one member would send nine"
    # Each member asks for permission, and one asks for the bytes.
    assert len(web.requests) <= parts * (len(cluster) + 2)


def test_a_second_epoch_of_small_private_files_comes_from_the_members(start_cluster, web):
    cluster = start_cluster(3, reach_config() + "[[sites]]\nhosts = ['files.test']\nis_object_store = true")
    samples, sizes = {f"/{number}": random.Random(number).randbytes(100_000) for number in range(30)}, []

    def answer(request):
        reply = send_file(request, samples[request.path]) if request["Authorization"] == "Bearer a" else (401, {}, b"")
        sizes.append(len(reply[2]))
        return reply

    web.answer = answer
    for epoch in range(2):
        sizes.clear()
        for number, (path, sample) in enumerate(samples.items()):
            assert doors.get(cluster[(number + epoch) % 3], "mirror", web.url(path), {"Authorization": "Bearer a"}).body == sample
    assert sum(sizes) < 30 * 100_000 / 100
    assert {doors.get(member, "mirror", web.url("/0"), {"Authorization": "Bearer b"}).status for member in cluster} == {401}


def test_racks_are_checked(tmp):
    (tmp / "secret").write_text("s" * 32)

    def check(racks, status):
        (tmp / "c.toml").write_text(f"[cluster]\nmembers = ['a1', 'A2', 'b1', '10.0.0.1']\nsecret_file = 'secret'\nracks = {racks}")
        return run(BUILD / "bin/sdproxy", "check", "--config", tmp / "c.toml", status=status).stderr

    check("['A*', ['b1', '10.0.0.0/24']]", 0)
    assert "matches no name" in check("['c*']", 2) and "a1 is in two racks" in check("['a*', '*1']", 2)
