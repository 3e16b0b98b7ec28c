"""The cache lines that hits write, by Valgrind's trace of every store. A lock is such a line too.

Two workers that write the same line slow each other down, which a machine with few cores is too small to show by time.
"""

import re
import tempfile
import time
from pathlib import Path
from typing import Any

from support.nginx import Nginx

from .common import sdproxy, show

LINE_BYTES = 64
HITS = 20


def client_on_each_worker(proxy: Any) -> list[Any]:
    clients: dict[int, Any] = {}
    while len(clients) < 2:
        client = proxy.connect()
        client.request("OPTIONS", "http://any.test/", {"Max-Forwards": 0}).message()
        clients[max(row["id"] for row in proxy.connections()) % 2] = client  # A worker numbers them in steps of the workers.
    return list(clients.values())


def lines_written(trace: Path, client: Any, url: str) -> set[int]:
    """In each of several batches, which leaves out what the disk's threads do by the clock."""
    batches = []
    for _ in range(5):
        start = trace.stat().st_size
        assert all(client.get(url).message()["X-Cache"] == "HIT" for _ in range(HITS))
        time.sleep(0.05)  # Until the worker sleeps.
        with trace.open("rb") as file:
            file.seek(start)
            batches.append({int(address, 16) // LINE_BYTES for address in re.findall(rb"^ [SM] (\w+),", file.read(), re.MULTILINE)})
    return set.intersection(*batches)


def count(title: str, config: str, origin: Any) -> None:
    with tempfile.NamedTemporaryFile() as file:
        trace = Path(file.name)
        with sdproxy(config, prefix=["valgrind", "--tool=lackey", "--trace-mem=yes", f"--log-file={trace}"], patience=600) as proxy:
            first, second = client_on_each_worker(proxy)
            urls = [origin.url(f"/cached/1k?{number}") for number in range(4)]
            for client in (first, second) * 2:
                for url in urls:
                    client.get(url).message()
            ours = lines_written(trace, first, urls[0])
            theirs = [lines_written(trace, second, url) for url in urls]
            show(title, {"lines that a hit writes": len(ours), "of those, by another worker's hit on the same URL": len(ours & theirs[0]),
                         "on any of three other URLs": len(ours - ours.difference(*theirs[1:]))})


def main() -> None:
    with Nginx() as origin, tempfile.TemporaryDirectory() as disk:
        count("in memory", "", origin)
        count("with a disk", f"cache.disk_path = '{disk}'", origin)


main()
