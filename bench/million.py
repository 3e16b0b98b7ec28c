"""A million idle connections on shared links: their memory, and a new client's wait during scrapes and reloads."""

import argparse
import contextlib
import itertools
import statistics
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from support.env import run
from support.nginx import Nginx

from .common import FABRIC, environment, resident_bytes, sdproxy, show
from .memory import NEVER_IDLE, Holder

EACH_PROCESS = 15625  # Under the usual limit on descriptors.
DOMAINS = 100_000
# Each connection is allowed 56 KiB, which an idle one does not use.
ADMIT_ALL = "server.connections_max = 1100000\nsdp.memory_bytes_max = '128GiB'"

# A process of its own for each, so that it needs a new link. The clock starts once the library has started.
NEW_CLIENT = """
import os, socket, sys, time
for _ in range(int(sys.argv[4])):
    if os.fork() == 0:
        began = time.monotonic()
        connection = socket.socket()
        connection.connect((sys.argv[1], int(sys.argv[2])))
        connection.sendall(f"GET {sys.argv[3]} HTTP/1.0\\r\\n\\r\\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        print(time.monotonic() - began, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
    time.sleep(0.01)
"""


@contextlib.contextmanager
def watched(proxy: Any) -> Iterator[None]:
    """Scrapes, lists of connections and reloads, each with no pause."""
    ended = threading.Event()

    def repeat(action: Any) -> int:
        return sum(1 for _ in itertools.takewhile(lambda _: not ended.is_set(), (action() for _ in itertools.count())))

    actions = {"scrapes": proxy.metrics, "lists": lambda: proxy.admin("/connections?limit=100"), "reloads": proxy.reload}
    with ThreadPoolExecutor() as pool:
        counts = {name: pool.submit(repeat, action) for name, action in actions.items()}
        try:
            yield
        finally:
            ended.set()
        show("meanwhile", {name: count.result() for name, count in counts.items()})


def new_clients(title: str, proxy: Any, origin: Any, count: int) -> None:
    out = run(sys.executable, "-Sc", NEW_CLIENT, proxy.host, proxy.port, origin.url("/cached/10"), count, env=environment(FABRIC), timeout=None).stdout
    seconds = [float(line) for line in out.split()]
    show(f"a new client's request {title}, ms", {"median": statistics.median(seconds), "p99": statistics.quantiles(seconds, n=100)[98], "worst": max(seconds)}, 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=64, help=f"of {EACH_PROCESS} connections each")
    parser.add_argument("--clients", type=int, default=1000)
    options = parser.parse_args()
    with Nginx() as origin, tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        domains = Path(folder, "domains")
        domains.write_text("".join(f"host{number}.test\n" for number in range(DOMAINS)))
        rules = f"access.rules = [{{ action = 'deny', domains_file = '{domains}' }}]"
        proxy = stack.enter_context(sdproxy(f"{NEVER_IDLE}\n{ADMIT_ALL}\n{rules}"))
        for _ in range(options.processes):
            stack.enter_context(Holder(proxy, origin, environment(FABRIC))).grow_to(EACH_PROCESS)
        held = proxy.metric("connections")
        new_clients("at rest", proxy, origin, options.clients)
        with watched(proxy):
            new_clients("during scrapes and reloads", proxy, origin, options.clients)
        assert proxy.metric("config_reloads_total", result="rejected") == 0
        show(f"{held:,.0f} connections, MiB", {"resident": resident_bytes(proxy.process.pid), "at its peak": proxy.memory("VmHWM")}, 1 / (1 << 20))


main()
