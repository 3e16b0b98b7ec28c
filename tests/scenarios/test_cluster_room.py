"""Members whose disks are full, which is their normal state."""

import contextlib
import random
import time

import pytest
from support.cluster import at_once
from support.env import eventually, long
from support.files import MIB, ask, fetch
from support.proxy import Proxy

pytestmark = pytest.mark.hosted
SIZE = 12 * MIB
SMALL_DISKS = "cache.disk_bytes_max = '40MiB'"
FIELDS = {"Cache-Control": "max-age=6000", "Accept-Ranges": "bytes"}


def traffic(cluster, files):
    return cluster.total("cluster_bytes_total", direction="sent"), len(files.requests)


def test_a_byte_is_stored_once(start_cluster, files):
    cluster = start_cluster(4)
    files.add("model", 2 * SIZE, fields=FIELDS)
    fetch(cluster[0], files, "model")
    at_once(lambda member: fetch(member, files, "model"), cluster[1:])
    for member in cluster:
        eventually(lambda: [(one["bytes"], one["stripes"]) for one in member.listed()] == [(2 * SIZE, False)])


def test_full_disks_keep_what_was_read_or_warmed_last(start_cluster, files):
    cluster = start_cluster(3, SMALL_DISKS)
    for number in range(12):
        files.add(f"old{number}", SIZE, fields=FIELDS)
        fetch(cluster[number % 3], files, f"old{number}")
    for name in ("warmed", "read"):
        files.add(name, SIZE, fields=FIELDS)
    cluster[0].command("fetch", "--cluster", files.url("warmed"))
    for member in cluster:
        fetch(member, files, "read")
    before = traffic(cluster, files)
    assert {fetch(member, files, name)["X-Cache"] for member in cluster for name in ("warmed", "read")} == {"HIT"}
    assert traffic(cluster, files) == before


def test_a_cold_copy_shrinks_to_the_stripes_that_others_still_read(start_cluster, files):
    cluster = start_cluster(2, extra=lambda index: SMALL_DISKS if index == 0 else "")
    for name in "abc":
        files.add(name, 16 * MIB, fields=FIELDS)

    def store(name):
        """A client can have its bytes before the disk does, and each write counts as a use."""
        fetch(cluster[0], files, name)
        eventually(lambda: [one["bytes"] for one in cluster[0].listed("--prefix", files.url(name))] == [16 * MIB])

    store("a")
    own = 16 * MIB - cluster[0].metric("cluster_bytes_total", direction="received") // MIB * MIB
    store("b")
    fetch(cluster[1], files, "a")
    fetch(cluster[0], files, "c")
    eventually(lambda: [(one["stripes"], one["bytes"]) for one in cluster[0].listed("--prefix", files.url("a"))] == [(True, own)])
    cluster[0].stop()
    cluster[0] = Proxy(cluster.config(0, cluster.names, cluster.settings), port=cluster[0].port)
    before = len(files.requests)
    fetch(cluster[0], files, "a")
    assert not any(request["If-Range"] for request in files.requests[before:])


@pytest.mark.timeout(900)
def test_reads_survive_aborts_kills_freezes_and_takeovers(start_cluster, files):
    """Ten minutes under `scripts/test long`."""
    seed = random.randrange(1 << 32)
    print("seed", seed)
    cluster, ends_at, choice = start_cluster(4, SMALL_DISKS), time.monotonic() + long(12, 600), random.Random(seed)
    for number in range(16):
        files.add(str(number), choice.randint(1, 20 * MIB), fields=FIELDS, ranges=number % 8 != 7, rate=30 * MIB)
    deaths, whole, replaced = [0] * 4, [], []  # A count of deaths is odd while that member is being replaced.

    def goes_on():
        """A slow machine takes longer, to get enough replies through."""
        return time.monotonic() < ends_at + (120 if len(whole) <= 10 else 0)

    def read(number):
        own = random.Random(f"{seed} {number}")
        while goes_on():
            index, name = own.randrange(4), own.choice(list(files.files))
            file = files.files[name]
            first, before = own.randrange(file.size), deaths[index]
            try:
                if own.random() < 0.2:
                    ask(cluster[index].connect(), files, name, first).reset()
                else:
                    whole.append(fetch(cluster[index], files, name, *own.choice([(), (first,), (first, own.randint(first + 1, file.size))])))
            except (EOFError, ConnectionError):
                assert deaths[index] % 2 or deaths[index] != before or file.version > 1, f"{name} from {first} failed at member {index}"
                time.sleep(0.05)

    def strike():
        while goes_on():
            time.sleep(choice.uniform(0.5, 2))
            index, blow = choice.randrange(4), choice.choice(["kill", "freeze", "takeover", "change"])
            old = cluster[index]
            start = lambda **options: Proxy(cluster.config(index, cluster.names, cluster.settings), port=old.port, **options)
            if blow == "kill":
                deaths[index] += 1
                old.kill()
                cluster[index] = start()
                deaths[index] += 1
            elif blow == "freeze":
                old.freeze()
                time.sleep(choice.uniform(0.1, long(2, 6)))
                old.thaw()
            elif blow == "takeover":
                cluster[index] = start(arguments=["--takeover"])
            else:
                files.files[choice.choice("012")].version += 1
            if cluster[index] is not old:
                replaced.append(old)

    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [old.stop() for old in replaced])
        at_once(lambda work: work(), [strike, *(lambda number=number: read(number) for number in range(6))])
    print(len(whole), "whole replies")
    assert len(whole) > 10
