"""Zero copy against ordinary messages: the transport alone, then a cached body through the proxy."""

from functools import partial
from typing import Any

from support.load import ab
from support.nginx import Nginx

from .common import FABRIC, WHERE, cpu_seconds, environment, medians, sdproxy, show
from .perf import perf, perf_server

ROUNDS = 5
REQUESTS = 30


def cpu_for_each_mib(proxy: Any, url: str) -> float:
    before = cpu_seconds(proxy.process.pid)
    ab(proxy, url, 2, REQUESTS, "-k", env=environment(FABRIC))
    return (cpu_seconds(proxy.process.pid) - before) / REQUESTS * 1e3


print(f"SDP is {WHERE}.")
with perf_server() as port:
    for size in (1 << 16, 1 << 20):
        ways = {"copied": (), "zero copy": ("--zero-copy", size)}
        show(f"{size >> 10} KiB messages, Mbit/s", medians(ROUNDS, {name: partial(perf, port, FABRIC, "gbit_per_s", "bw", "-s", size, *options) for name, options in ways.items()}), 1e3)
with Nginx() as origin, sdproxy() as copying, sdproxy("sdp.zero_copy_bytes_min = 65536") as in_place:
    proxies, cached = {"copied": copying, "zero copy": in_place}, origin.url("/cached/1m")
    show("1 MiB hits a second", medians(ROUNDS, {name: partial(ab, proxy, cached, 2, REQUESTS, "-k", env=environment(FABRIC)) for name, proxy in proxies.items()}))
    show("1 MiB hit, proxy CPU in ms", medians(ROUNDS, {name: partial(cpu_for_each_mib, proxy, cached) for name, proxy in proxies.items()}))
    show("of the bytes sent, % read in place", {name: proxy.metric("sdp_zero_copy_bytes_total") / proxy.metric("sent_bytes_total") for name, proxy in proxies.items()}, 100)
