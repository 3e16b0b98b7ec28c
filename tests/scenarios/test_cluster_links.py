"""The uplink that all members share, and the rails between them."""

import json
import time
from pathlib import Path

import pytest
from support.caching import FRESH
from support.cluster import Cluster
from support.env import HOST, TRANSPORT, eventually, free_port, run
from support.files import MIB, FileOrigin, ask, check, fetch
from support.lan import Lan
from support.proxy import Proxy
from support.uplink import limit_config, race_for_the_uplink

RATE = 8 * MIB


@pytest.mark.hosted
@pytest.mark.skipif(TRANSPORT == "verbs", reason="both clients have the device's address, and so are one user")
def test_two_users_share_the_limit_however_many_connections_each_has(start_cluster):
    seconds, striped, tunnelled = race_for_the_uplink(start_cluster(3, limit_config(RATE)), 4 * MIB, 28 * MIB)
    # A busy machine can only make it slower. Each worker reads a block before it is paid for, and the first reply is dropped unread.
    assert striped + tunnelled < RATE * seconds + 16 * MIB and tunnelled > striped / 3


@pytest.mark.parametrize("fields", [FRESH, {"Cache-Control": "no-store"}], ids=["stored", "forwarded"])
def test_replies_that_arrive_whole_are_held_to_the_limit(start_proxy, origin, fields):
    proxy, body = start_proxy(limit_config(64 << 10)), b"x" * 4096
    began = time.monotonic()
    for number in range(48):
        client = proxy.get(origin.url(f"/{number}"))
        origin.serve(200, fields, body)
        assert client.message().body == body
    # Three seconds' worth, of which the last lot of 32 KiB is paid for after.
    assert time.monotonic() - began > 1.5


@pytest.mark.hosted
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


@pytest.mark.guest
def test_two_rdma_devices_each_carry_a_share_and_one_may_be_removed(files):
    hosts, ports = ["198.18.8.1", "198.18.9.1"], [free_port(sdp=True) for _ in range(2)]
    for n, host in zip((8, 9), hosts):
        run("sh", "-ec", f"ip link add d{n} type dummy; ip address add {host}/24 dev d{n}; ip link set d{n} up; rdma link add rxe{n} type rxe netdev d{n}")
    members = [[f"{host}:{port}" for host in hosts] for port in ports]
    try:
        with Cluster("cluster.timeout_ms = 20000\ncluster.trust_fabric = true\nserver.transports = ['tcp', 'verbs']") as cluster:
            for index, port in enumerate(ports):
                cluster.append(Proxy(cluster.config(index, members), host=HOST, port=port, listen=[HOST, *hosts]))
            files.add("first", 64 * MIB)
            fetch(cluster[0], files, "first")
            packets = [int(Path(f"/sys/class/infiniband/rxe{n}/ports/1/hw_counters/sent_pkts").read_text()) for n in (8, 9)]
            assert min(packets) > 0.4 * sum(packets), packets
            files.add("second", 12 * MIB, link=2 * MIB)
            client = ask(cluster[0].connect(), files, "second")
            head = client.head()
            eventually(lambda: files.sent > 67 * MIB)
            run("rdma", "link", "delete", "rxe9")
            check(client, files, "second", head)
            assert cluster.total("cluster_members", state="down") == 0
    finally:
        run("sh", "-c", "for n in 8 9; do rdma link delete rxe$n; ip link delete d$n; done")
