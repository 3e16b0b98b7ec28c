"""The untuned ring against fixed ones: upload throughput, and what an idle connection costs."""

import contextlib
from functools import partial
from typing import Any

from support.env import run
from support.nginx import Nginx

from .common import FABRIC, WHERE, environment, medians, sdproxy, show
from .memory import Holder

CONFIGS = {"untuned": ""} | {f"fixed {depth}": f"sdp.ring_min = {depth}\nsdp.ring_max = {depth}" for depth in (4, 16, 64, 128)}


def upload(proxy: Any, origin: Any) -> float:
    """MiB a second. The proxy's rings are what an upload flows through."""
    body = origin.large_file()
    out = run("curl", "-sf", "-x", proxy.url, "-H", "Expect:", "-T", body, "-w", "%{speed_upload}", origin.url("/up"), env=environment(FABRIC)).stdout
    return float(out) / (1 << 20)


def idle_bytes(proxy: Any, origin: Any) -> float:
    with Holder(proxy, origin, environment(FABRIC)) as client:
        client.grow_to(500)
        return float(proxy.metric("connections_by_memory_bytes_sum") / 500)


print(f"SDP is {WHERE}.")
with Nginx() as nginx, contextlib.ExitStack() as stack:
    proxies = {name: stack.enter_context(sdproxy(config)) for name, config in CONFIGS.items()}
    show("upload, MiB a second", medians(3 if FABRIC == "verbs" else 15, {name: partial(upload, proxy, nginx) for name, proxy in proxies.items()}))
    show("idle bytes each, by the metrics", {name: idle_bytes(proxies[name], nginx) for name in ["untuned", "fixed 4"]})
