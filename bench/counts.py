"""What each request costs the proxy in operations, which do not depend on the adapter's speed."""

import re
import signal
import subprocess
from typing import Any

from support.load import ab
from support.nginx import Nginx

from .common import FABRIC, WHERE, environment, sdproxy, show

KINDS = ["send", "receive", "doorbell", "completion"]


def totals(proxy: Any) -> dict[str, float]:
    metrics = proxy.metrics()
    return {kind: metrics("sdp_operations_total", kind=kind) for kind in KINDS} | {
        "bytes copied to send": metrics("sdp_copied_in_bytes_total"), "bytes copied aside": metrics("sdp_copied_out_bytes_total")}


def count(proxy: Any, url: str, concurrency: int, *options: str, requests: int = 2000) -> dict[str, float]:
    def load() -> None:
        ab(proxy, url, concurrency, requests, *options, env=environment(FABRIC))

    load()
    before = totals(proxy)
    load()
    each = {name: (total - before[name]) / requests for name, total in totals(proxy).items()}
    # A run of its own, because tracing slows the proxy and so changes its batches.
    tracer = subprocess.Popen(["strace", "-cf", "-U", "calls,name", "-p", str(proxy.process.pid)], stderr=subprocess.PIPE, text=True)
    assert tracer.stderr and tracer.stderr.readline()
    load()
    tracer.send_signal(signal.SIGINT)
    return each | {"system calls": int(re.findall(r"(\d+) total", tracer.communicate()[1])[0]) / requests}


print(f"SDP is {WHERE}. Soft-RoCE makes a system call of each send doorbell; an adapter does not.")
with Nginx() as origin, sdproxy(workers=1) as server:
    show("1 KiB hit, one connection", count(server, origin.url("/cached/1k"), 1, "-k"))
    show("1 KiB hit, 100 keep-alive connections", count(server, origin.url("/cached/1k"), 100, "-k"))
    show("1 KiB hit, a new connection each, 100 at once", count(server, origin.url("/cached/1k"), 100))
    show("1 KiB forwarded, 100 keep-alive connections", count(server, origin.url("/1k"), 100, "-k"))
    show("1 MiB forwarded", count(server, origin.url("/1m"), 1, "-k", requests=20))
    show("1 MiB hit", count(server, origin.url("/cached/1m"), 1, "-k", requests=20))
    server.reload("sdp.zero_copy_bytes_min = 65536")
    show("1 MiB hit, zero copy", count(server, origin.url("/cached/1m"), 1, "-k", requests=20))
