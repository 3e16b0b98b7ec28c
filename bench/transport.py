"""The transport itself, against TCP on this host and, on verbs, against rsockets."""

import json
import re
import subprocess
import time
from functools import partial
from typing import Any

from support.env import HOST, RELEASE, free_port, run
from support.load import ab
from support.nginx import Nginx

from .common import FABRIC, WHERE, cpu_seconds, environment, medians, sdproxy, show
from .memory import Holder
from .perf import perf, perf_server

ROUNDS = 5


def rstream(size: int, iterations: int, count: int) -> tuple[float, float]:
    """Gbit/s, and the microseconds of a round trip. It sends `count` messages one way, then as many back."""
    options = ["-p", str(free_port()), "-S", str(size), "-I", str(iterations), "-C", str(count)]
    with subprocess.Popen(["rstream", "-b", HOST, *options], stdout=subprocess.DEVNULL):
        time.sleep(1.5)  # It does not say when it listens.
        row = re.split(r"\s+", run("rstream", "-s", HOST, *options).stdout.strip())
    microseconds = float(row[-1])  # For one message. Its own Gbit/s has too few digits.
    return size * 8 / microseconds / 1e3, 2 * microseconds


def raw_transport() -> None:
    with perf_server() as port:
        latency = {name: partial(perf, port, name, "typical_us", "lat") for name in (FABRIC, "tcp")}
        bulk = {name: partial(perf, port, name, "gbit_per_s", "bw", "-s", 65536) for name in (FABRIC, "tcp")}
        connects = {name: partial(perf, port, name, "connects_per_s", "conn", "-c", 5000, "-r", 2) for name in (FABRIC, "tcp")}
        rsockets = FABRIC == "verbs"
        show("64-byte round trip, µs", medians(ROUNDS, {**latency, **({"rsockets": lambda: rstream(64, 5000, 1)[1]} if rsockets else {})}))
        show("64 KiB messages, Mbit/s", medians(ROUNDS, {**bulk, **({"rsockets": lambda: rstream(65536, 1, 500)[0]} if rsockets else {})}), 1e3)
        show("connects a second", medians(ROUNDS, connects))


def small_among_bulk(proxy: Any, origin: Any, transport: str) -> float:
    counts = json.loads(run(RELEASE / "bin/mixer", proxy.endpoint, origin.endpoint, 2, 4, 1, 0, env=environment(transport)).stdout)
    assert counts["failed"] == 0
    return float(counts["small_p99_us"])


def through_the_proxy() -> None:
    with Nginx() as origin, sdproxy() as proxy:
        ways = {"shared links": environment(FABRIC), "plain SDP": environment(FABRIC, shared=False), "tcp": environment("tcp")}
        requests = 4000 if FABRIC == "verbs" else 20000
        for kind, path in {"forwarded": "/1k", "cached": "/cached/1k"}.items():
            rates = medians(ROUNDS, {name: partial(ab, proxy, origin.url(path), 100, requests, env=env) for name, env in ways.items()})
            show(f"ab -c 100, no keep-alive, {kind}, requests a second", rates)
        if FABRIC == "verbs":
            return
        show("p99 of 10 bytes beside four bulk streams, µs", medians(ROUNDS, {name: partial(small_among_bulk, proxy, origin, name) for name in (FABRIC, "tcp")}))
        with Holder(proxy, origin, environment(FABRIC)) as client:
            client.grow_to(100)
            time.sleep(3)
            pids = {"proxy": proxy.process.pid, "client": client.process.pid}
            before = {name: cpu_seconds(pid) for name, pid in pids.items()}
            time.sleep(3)
            show("CPU in three idle seconds, µs", {name: (cpu_seconds(pid) - before[name]) * 1e6 for name, pid in pids.items()})


print(f"SDP is {WHERE}.")
raw_transport()
through_the_proxy()
