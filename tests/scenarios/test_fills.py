"""A download finishes wherever it would have with no proxy, and costs the uplink and memory no more than it must."""

import re
import socket
import threading
import time

import pytest
from support.bad_disk import BadDisk
from support.cluster import at_once
from support.env import BUILD, SLOWDOWN, eventually, long, run
from support.files import MIB, ask, check, fetch

pytestmark = pytest.mark.hosted
# For clients that are read in turn: at full size, on a busy host, a turn can be minutes away.
WAITS_FOR_TURNS = "http.idle_timeout_ms = 900000"
PUBLIC_AND_PROTECTED = pytest.mark.parametrize(
    "config", ["", "[[sites]]\nhosts = ['127.0.0.1']\nsignature_parameters = ['sig']"], ids=["public", "protected"])
IN_RANGES = {"Cache-Control": "max-age=600", "Accept-Ranges": "bytes"}


def has_lifeline(files, file):
    to_the_end = (re.fullmatch(rf"bytes=(\d+)-({file.size - 1})?", request["Range"] or "") for request in files.requests)
    return any(wanted and int(wanted[1]) < file.size // 2 for wanted in to_the_end)


@pytest.mark.parametrize("members, readers", [(0, 1), (3, 1), (3, 3)])
@PUBLIC_AND_PROTECTED
def test_a_signature_that_expires_part_way_does_not_cut_the_download(start_with_disk, start_cluster, files, members, readers, config):
    proxies = start_cluster(members, config) if members else [start_with_disk(config)]
    files.add("a", 64 * MIB, link=8 * MIB / SLOWDOWN, expires=time.monotonic() + 4 * SLOWDOWN, fields=IN_RANGES)
    at_once(lambda proxy: check(proxy.get(files.url("a?sig=1")), files, "a"), proxies[:readers])
    assert files.sent < 2 * 64 * MIB


@PUBLIC_AND_PROTECTED
def test_members_that_join_as_the_signature_expires_read_from_the_homes_lifeline(start_cluster, files, config):
    first, *late = start_cluster(4, config)
    file = files.add("a", 64 * MIB, link=8 * MIB / SLOWDOWN, fields=IN_RANGES)
    clients = [first.get(files.url("a?sig=1"))]
    eventually(lambda: has_lifeline(files, file))
    clients += [member.get(files.url("a?sig=1")) for member in late]
    heads = [client.head() for client in clients]
    file.expires = 0
    at_once(lambda number: check(clients[number], files, "a", heads[number]), range(len(clients)))


@pytest.mark.parametrize("members", [0, 3])
@PUBLIC_AND_PROTECTED
def test_a_pause_after_the_signature_has_expired_is_waited_out(start_with_disk, start_cluster, files, members, config):
    config = f"cache.fill_stall_timeout_ms = {1000 * SLOWDOWN}\n{config}"
    proxy = start_cluster(members, config)[0] if members else start_with_disk(config)
    file = files.add("a", 64 * MIB, link=8 * MIB / SLOWDOWN, gate=threading.Event(), fields=IN_RANGES)
    client = proxy.get(files.url("a?sig=1"))
    head = client.head()
    eventually(lambda: not members or has_lifeline(files, file))
    time.sleep(0.2 * SLOWDOWN)  # The origin notes a request before it judges it.
    file.expires, file.link = 0, 0
    threading.Timer(4 * SLOWDOWN, file.gate.set).start()
    check(client, files, "a", head)


def test_a_stalled_reply_is_replaced_while_its_signature_holds(start_with_disk, files):
    proxy = start_with_disk(f"cache.fill_stall_timeout_ms = {500 * SLOWDOWN}")
    files.add("a", MIB, mishaps=[("stall", 300_000), 503, ("stall", 100_000)])
    check(proxy.get(files.url("a?sig=1")), files, "a")
    assert [request["Range"] for request in files.requests[1:]] == [f"bytes={first}-{MIB - 1}" for first in (300_000, 300_000, 400_000)]
    assert files.sent == MIB


@pytest.mark.parametrize("claims_ranges", [False, True])
def test_a_later_range_of_a_file_whose_origin_ignores_ranges(start_cluster, files, claims_ranges):
    cluster = start_cluster(3)

    def read_twice(number):
        member, name = cluster[number % 3], str(number)
        files.add(name, 12 * MIB, ranges=False, rate=12 * MIB, fields={"Cache-Control": "max-age=600"} | ({"Accept-Ranges": "bytes"} if claims_ranges else {}))
        first = ask(member.connect(), files, name)
        head = first.head()
        at_once(lambda read: read(), [lambda: check(first, files, name, head), lambda: fetch(member, files, name, 9 * MIB, 11 * MIB)])

    at_once(read_twice, range(12))


def test_downloads_that_fill_the_uplink_open_no_more_connections(start_with_disk, files):
    proxy = start_with_disk("cache.fill_stall_timeout_ms = 60000")
    for name in range(40):
        files.add(str(name), 6 * MIB, link=50 * MIB)
    with files.link:  # No body moves until all have begun, or an early download would rightly try a second connection.
        clients = {name: ask(proxy.connect(), files, name) for name in files.files}
        heads = {name: client.head() for name, client in clients.items()}
    at_once(lambda name: check(clients[name], files, name, heads[name]), list(clients))
    assert files.most_sending == 40


@pytest.mark.unsanitized
@pytest.mark.timeout(900)
def test_500_downloads_to_a_slow_disk_stay_within_the_memory_that_check_promises(start_with_disk, nginx, tmp):
    disk = BadDisk(tmp)
    proxy = start_with_disk(f"{WAITS_FOR_TURNS}\nsdp.memory_bytes_max = '64MiB'\ncache.memory_bytes_max = '32MiB'", env=disk.env)
    report = run(BUILD / "bin/sdproxy", "check", "--config", proxy.file, "--set=server.workers=2").stdout
    size = long(1, 20) * 1_000_000
    (nginx.root / "slow").write_bytes(bytes(size))
    disk.become("stuck")
    # The origin's and the clients' usual buffers would use up this host's memory for TCP, which then drops packets.
    clients = [proxy.connect() for _ in range(500)]
    for number, client in enumerate(clients):
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        client.get(f"http://127.0.0.1:{nginx.small_buffer_port}/cached/slow?{number}")
    for client in clients:
        assert client.head()["Content-Length"] == str(size)
        client.read(10_000)
    disk.become(None)
    for step in [490_000] + [500_000] * (size // 500_000 - 1):
        for client in clients:
            client.read(step)
    assert proxy.memory("VmHWM") / MIB < float(re.search(r"total +([\d.]+) MiB", report)[1])


@pytest.mark.timeout(900)
def test_a_crowd_shares_one_fill(start_with_disk, files):
    """`scripts/test long` has 2,000 clients and 48 MiB."""
    proxy, file = start_with_disk(WAITS_FOR_TURNS), files.add("a", long(4, 48) * MIB, gate=threading.Event())
    clients = [ask(proxy.connect(), files, "a") for _ in range(long(200, 2000))]
    eventually(lambda: proxy.metric("connections") == len(clients))
    file.gate.set()
    at_once(lambda share: [check(client, files, "a") for client in clients[share::8]], range(8))
    assert files.sent < 1.2 * file.size
