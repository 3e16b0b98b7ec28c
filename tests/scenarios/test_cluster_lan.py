"""Sixteen members, each on a host of its own. `scripts/test long` gives them a 1 GiB file."""

import hashlib
import statistics
import threading

import pytest
from support.cluster import Cluster, at_once
from support.dns import Dns
from support.doors import ask
from support.env import eventually, long
from support.files import MIB, FileOrigin, check, content, fetch
from support.lan import Lan
from support.web import Web, pki, send_file

pytestmark = [pytest.mark.lan, pytest.mark.timeout(long(300, 1200))]
SIZE = long(64, 1024) * MIB


@pytest.fixture
def site():
    """A cluster that finds its members by DNS, on a LAN whose first host has the servers."""
    with Lan() as lan, Cluster() as cluster:
        servers = lan.add()
        places = [lan.add() for _ in range(16)]
        with servers.entered():
            cluster.dns = Dns({"members": (1, [place.address for place in places]), "files": (600, [servers.address])}, host=servers.address)
            cluster.files, cluster.web = FileOrigin(80, servers.address), Web(host=servers.address, port=443)
        cluster.shared_config = (f"{cluster.dns.config.splitlines()[0]}\nhttps.trust_file = '{pki().root}'\n"
                                 "[[sites]]\nhosts = ['files.test']\nsignature_parameters = ['sig']")
        for place in places:
            cluster.start_on(place, ["members.test"])
        for member in cluster:
            member.await_metric("cluster_members", 16, state="up")
        cluster.lan = lan
        with cluster.files, cluster.web:
            yield cluster


def assert_one_transfer_evenly_shared(cluster, at_origin):
    sent = [member.metric("cluster_bytes_total", direction="sent") for member in cluster]
    print(f"the origin sent {at_origin / SIZE:.4f} times the file, and the busiest member {max(sent) / statistics.mean(sent):.2f} times the mean")
    assert at_origin <= 1.05 * SIZE and 14.9 * SIZE < sum(sent) < 15.2 * SIZE
    # A small file has too few stripes to come out even.
    assert max(sent) <= long(1.8, 1.3) * statistics.mean(sent)


def test_sixteen_members_fetch_a_file_once(site):
    site.files.add("model", SIZE)
    at_once(lambda member: fetch(member, site.files, "model"), site)
    assert_one_transfer_evenly_shared(site, site.files.sent)


def test_sixteen_members_fetch_a_signed_https_url_once(site):
    site.files.add("model", SIZE)
    data, signatures = b"".join(content("model", 1, 0, SIZE)), [hashlib.sha256(one.member.encode()).hexdigest() for one in site]
    site.web.answer = lambda request: send_file(request, data, {"X-Version": 1}) if request.query.get("sig") in signatures else (403, {}, b"")
    at_once(lambda pair: check(ask(pair[0], "mirror", f"https://files.test/model?sig={pair[1]}"), site.files, "model"), list(zip(site, signatures)))
    assert_one_transfer_evenly_shared(site, site.web.sent)
    assert {request.query["sig"] for request in site.web.requests} == set(signatures)
    assert [ask(member, "mirror", "https://files.test/model?sig=forged").message().status for member in site] == [403] * 16


def test_two_members_die_and_one_freezes(site):
    site.files.add("model", SIZE, rate=long(4, 16) * MIB)
    survivors, victims = site[:13], site[13:]

    def strike():
        eventually(lambda: site.files.sent > SIZE / 3, 600)
        victims[0].kill()
        victims[1].kill()
        victims[2].freeze()

    for victim in victims:
        victim.connect().get(site.files.url("model"))
    threading.Thread(target=strike).start()
    at_once(lambda member: fetch(member, site.files, "model"), survivors)
    print(f"the origin sent {site.files.sent / SIZE:.3f} times the file")
    assert site.files.sent <= 1.3 * SIZE
    assert sum(member.metric("cluster_failures_total") for member in survivors) > 0
    assert max(member.metric("cluster_members", state="down") for member in survivors) == 3


def test_a_seventeenth_member_takes_its_stripes_from_the_others(site):
    site.files.add("model", SIZE)
    fetch(site[0], site.files, "model")
    before, place = len(site.files.requests), site.lan.add()
    site.dns.records["members"][1].append(place.address)
    newcomer = site.start_on(place, ["members.test"])
    for member in site:
        member.await_metric("cluster_members", 17, state="up")
    fetch(newcomer, site.files, "model")
    assert not any(request["If-Range"] for request in site.files.requests[before:])


def test_a_slow_link_is_gone_round_and_loopback_stays_on_its_host(site):
    site.files.add("model", 64 * MIB)
    site.lan.limit(site[5].place, 32 * 1024)
    fetch(site[0], site.files, "model")
    assert site[0].metric("cluster_stripes_total", source="next") > 0 and site.files.sent < 1.3 * 64 * MIB

    origins = []
    for version, member in enumerate(site[:4]):
        with member.place.entered():
            origins.append(FileOrigin(8080))
        origins[-1].host = "localhost"
        for name in "abcdefgh":
            origins[-1].add(name, 5 * MIB, version=version, validator="none" if name < "e" else "date")
    for version, (member, origin) in enumerate(zip(site, origins)):
        with origin:
            assert [fetch(member, origin, name)["X-Version"] for name in "abcdefgh"] == [str(version)] * 8
