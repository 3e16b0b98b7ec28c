"""The proxy's resident memory for each idle keep-alive connection, and how much of it the metrics explain."""

import contextlib
import ctypes
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from support.env import HOST, eventually, free_port
from support.nginx import Nginx

from .common import FABRIC, WHERE, environment, kib_field, resident_bytes, sdproxy, show

NEVER_IDLE = "http.idle_timeout_ms = 3600000"


class Holder(contextlib.AbstractContextManager["Holder"]):
    def __init__(self, proxy: Any, origin: Any, env: dict[str, str]) -> None:
        command = [sys.executable, "-S", str(Path(__file__).with_name("hold.py")), proxy.host, str(proxy.port), origin.url("/cached/10")]
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def grow_to(self, count: int) -> None:
        assert self.process.stdin and self.process.stdout
        print(count, file=self.process.stdin, flush=True)
        assert int(self.process.stdout.readline()) == count

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


def snapshot(proxy: Any) -> dict[str, float]:
    time.sleep(3)  # What a burst left spare goes back within two seconds.
    resident = resident_bytes(proxy.process.pid)
    kernel = sum(kib_field("/proc/meminfo", name) for name in ["SUnreclaim", "VmallocUsed", "PageTables"])
    metrics = proxy.metrics()
    return {"resident": resident, "in the metrics": metrics("connections_by_memory_bytes_sum") + metrics("sdp_memory_bytes"), "kernel, both ends": kernel}


def slope(origin: Any, title: str, env: dict[str, str], counts: tuple[int, int], processes: int = 1) -> None:
    with sdproxy(NEVER_IDLE) as proxy, contextlib.ExitStack() as stack:
        holders = [stack.enter_context(Holder(proxy, origin, env)) for _ in range(processes)]
        snapshots = []
        proxy.metrics()  # A first scrape loads code, which is no connection's.
        for count in counts:
            for holder in holders:
                holder.grow_to(count // processes)
            snapshots.append(snapshot(proxy))
        for holder in holders:
            holder.grow_to(counts[1] // processes)
        assert proxy.metric("connections") == counts[1]
        each = {name: (snapshots[1][name] - snapshots[0][name]) / (counts[1] - counts[0]) for name in snapshots[0]}
        show(f"{title}, {counts[0]:,} to {counts[1]:,} on {proxy.metric('sdp_links'):,.0f} links, bytes each", each)


def rsockets(count: int = 100) -> None:
    """Idle rsockets, rdma-core's own socket library, on the accepting side."""
    library = ctypes.CDLL("librdmacm.so.1")
    port = free_port()
    address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(HOST))
    if (server := os.fork()) == 0:
        listener = library.rsocket(socket.AF_INET, socket.SOCK_STREAM, 0)
        assert library.rbind(listener, address, len(address)) == library.rlisten(listener, count) == 0
        while library.raccept(listener, None, None) >= 0:
            pass
        os._exit(1)
    sizes = []
    for _ in range(count + 1):
        eventually(lambda: library.rconnect(library.rsocket(socket.AF_INET, socket.SOCK_STREAM, 0), address, len(address)) == 0)
        sizes.append(resident_bytes(server))
    os.kill(server, signal.SIGKILL)
    show("rsockets, bytes each", {"resident": (sizes[-1] - sizes[0]) / count})


def main() -> None:
    print(f"SDP is {WHERE}.")
    with Nginx() as origin:
        if FABRIC == "local":
            slope(origin, "tcp", environment("tcp"), (500, 5000))
        else:
            slope(origin, "a queue pair each", environment(FABRIC, shared=False), (500, 5000))
        slope(origin, "shared links", environment(FABRIC), (500, 50000), processes=5)
    if FABRIC == "verbs":
        rsockets()


if __name__ == "__main__":
    main()
