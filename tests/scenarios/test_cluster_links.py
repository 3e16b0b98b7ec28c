"""The uplink that all members share, and the rails between them."""

import json

import pytest
from support.cluster import Cluster
from support.env import eventually, run
from support.files import MIB, FileOrigin, ask, check, fetch
from support.lan import Lan
from support.uplink import limit_config, race_for_the_uplink

pytestmark = pytest.mark.hosted
RATE = 8 * MIB


def test_two_users_share_the_limit_however_many_connections_each_has(start_cluster):
    seconds, striped, tunnelled = race_for_the_uplink(start_cluster(3, limit_config(RATE)), 4 * MIB, 28 * MIB)
    # A busy machine can only make it slower. The origin also fills the buffers of some 32 sockets.
    assert striped + tunnelled < RATE * seconds + 24 * MIB and tunnelled > striped / 3


def test_hits_do_not_count_against_the_limit(start_with_disk, files):
    proxy = start_with_disk()
    files.add("a", 16 * MIB)
    fetch(proxy, files, "a")
    proxy.reload(proxy.file.read_text() + "cluster.origin_bytes_per_second_max = '64KiB'")
    assert fetch(proxy, files, "a")["X-Cache"] == "HIT"  # At that rate it would take four minutes.


@pytest.mark.lan
def test_one_download_uses_both_rails_and_outlives_the_loss_of_one():
    with Lan() as lan, Cluster("cluster.timeout_ms = 2000") as cluster:
        servers, near, far = lan.add(), lan.add(), lan.add()
        near.batch("ip", f"link add name rail type veth peer name rail netns {far.path}")
        for host, address in [(near, "10.78.0.2"), (far, "10.78.0.3")]:
            host.batch("ip", f"address add {address}/24 dev rail", "link set rail up")
        with servers.entered():
            files = FileOrigin(80, servers.address)
        reader, _ = (cluster.start_on(host, [[near.address, "10.78.0.2"], [far.address, "10.78.0.3"]]) for host in (near, far))

        def received():
            with near.entered():
                return json.loads(run("ip", "-j", "-s", "link", "show", "rail").stdout)[0]["stats64"]["rx"]["bytes"]

        with files:
            size = files.add("first", 128 * MIB).size
            fetch(reader, files, "first")
            assert 0.4 < (first := received()) / reader.metric("cluster_bytes_total", direction="received") < 0.6
            files.add("second", size, link=64 * MIB)
            client = ask(reader.connect(), files, "second")
            eventually(lambda: received() > 1.2 * first)
            far.batch("ip", "link set rail down")
            check(client, files, "second")
        reader.await_log("out of reach at 10.78.0.3")
        assert reader.metric("cluster_stripes_total", source="next") == 0 == reader.metric("cluster_members", state="down")
