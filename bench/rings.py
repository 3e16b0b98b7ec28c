"""The untuned ring against fixed ones: upload throughput, and what an idle connection costs."""

import contextlib
import socket
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

from support.nginx import Nginx
from support.origin import Origin

from .common import FABRIC, WHERE, environment, medians, sdproxy, show
from .memory import Holder

CONFIGS = {"untuned": ""} | {f"fixed {depth}": f"sdp.ring_min = {depth}\nsdp.ring_max = {depth}" for depth in (4, 16, 64, 128)}


def upload(proxy: Any, body: Path) -> float:
    """MiB a second. An upload flows through the proxy's rings, to an origin that discards it so as not to be the limit."""
    with Origin() as origin:
        command = ["curl", "-sf", "-x", proxy.url, "-H", "Expect:", "-T", str(body), "-w", "%{speed_upload}", origin.url("/up")]
        curl = subprocess.Popen(command, env=environment(FABRIC), stdout=subprocess.PIPE)
        wire = origin.expect(whole=False)[1]
        left, sink = body.stat().st_size - len(wire.reader.read1()), bytearray(1 << 22)
        while left:
            count = wire.socket.recv_into(sink, 0, socket.MSG_TRUNC)
            assert count, "the upload was cut"
            left -= count
        wire.respond()
        return float(curl.communicate()[0]) / (1 << 20)


def idle_bytes(proxy: Any, origin: Any) -> float:
    with Holder(proxy, origin, environment(FABRIC)) as client:
        client.grow_to(500)
        return float(proxy.metric("connections_by_memory_bytes_sum") / 500)


print(f"SDP is {WHERE}.")
with Nginx() as nginx, contextlib.ExitStack() as stack:
    proxies = {name: stack.enter_context(sdproxy(config)) for name, config in CONFIGS.items()}
    show("upload, MiB a second", medians(7 if FABRIC == "verbs" else 51, {name: partial(upload, proxy, nginx.large_file()) for name, proxy in proxies.items()}))
    show("idle bytes each, by the metrics", {name: idle_bytes(proxies[name], nginx) for name in ["untuned", "fixed 4"]})
