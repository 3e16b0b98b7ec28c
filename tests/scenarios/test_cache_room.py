"""What is kept when not everything fits."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.caching import FRESH, is_stored, store
from support.env import sized
from support.load import hold

SCALE = sized(16, 1)
MAKING_FILES = threading.Lock()


def download(client, nginx, size, query):
    path = nginx.root / f"zeros{size}"
    with MAKING_FILES:  # Only once, for a new date would be a new version in the middle of another thread's download.
        if not path.exists():
            path.touch()
            os.truncate(path, size)
    assert client.get(nginx.url(f"/cached/zeros{size}?{query}")).head()["Content-Length"] == str(size)
    for start in range(0, size, 1 << 20):
        client.read(min(1 << 20, size - start))


def test_a_body_that_outgrows_the_cache_still_arrives_whole(start_proxy, origin):
    proxy = start_proxy("cache.object_bytes_max = '100KiB'")
    body = os.urandom(3 << 20)
    client = proxy.get(origin.url())
    wire = origin.expect()[1]
    sender = threading.Thread(target=lambda: wire.respond(200, FRESH | {"Transfer-Encoding": "chunked"}, b"300000\r\n" + body + b"\r\n0\r\n\r\n"))
    sender.start()
    assert client.message().body == body
    sender.join()
    assert not is_stored(client, origin) and proxy.metric("cache_memory_bytes") < 4096


def test_a_scan_neither_breaks_the_budget_nor_evicts_a_favourite(start_proxy, origin):
    proxy = start_proxy("cache.memory_bytes_max = '256KiB'")
    client = store(proxy, origin, FRESH, path="/favourite")
    assert is_stored(client, origin, "/favourite")
    for number in range(100):
        client.get(origin.url(f"/{number}"))
        origin.serve(200, FRESH, "x" * 20000)
        client.message()
    assert is_stored(client, origin, "/favourite") and not is_stored(client, origin, "/0")
    assert 128 << 10 < proxy.metric("cache_memory_bytes") <= 256 << 10


def test_huge_downloads_evict_nothing_that_is_hot(start_proxy, nginx):
    proxy = start_proxy(f"cache.memory_bytes_max = '{256 // SCALE}MiB'")
    client = proxy.connect()
    hot = [f"/cached/1k?{number}" for number in range(50)]
    for path in hot * 2:
        client.get(nginx.url(path)).message()
    for number in range(3):
        download(client, nginx, 100_000_000 // SCALE, number)
    assert all(is_stored(client, nginx, path) for path in hot)


@pytest.mark.unsanitized
def test_resident_memory_stays_near_the_limit_under_churn(start_proxy, nginx):
    proxy = start_proxy(workers=4)

    def churn(client, seed):
        choice = random.Random(seed)
        for _ in range(sized(4, 40)):
            download(client, nginx, choice.randint(1, 30) * 1_000_000, choice.randrange(3))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, hold(proxy, 4), range(4)))
    peak = proxy.memory("VmHWM") / (256 << 20)
    print(f"peak resident memory: {peak:.3f} of the limit")
    assert 0.5 < peak <= 1.15
