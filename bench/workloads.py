"""The rows of the side-by-side benchmark. Each checks every reply's status and length, and raises if one is wrong."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from support.env import run


@dataclass(frozen=True)
class Load:
    proxy: str
    url: str
    size: int
    seconds: int
    env: dict[str, str]
    speaks_connect: bool
    keeps_alive: bool


@dataclass(frozen=True)
class Outcome:
    requests: float
    seconds: float
    p99_ms: float = 0


class WrongReply(Exception):
    pass


def number(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    if not found:
        raise WrongReply(text[-200:].strip())
    return float(found[1])


def ab(*options: str) -> Callable[[Load], Outcome]:
    def apply(load: Load) -> Outcome:
        with tempfile.NamedTemporaryFile("r") as percentiles:
            result = run("ab", "-q", *options, "-t", load.seconds, "-n", 5_000_000, "-e", percentiles.name, "-X", load.proxy, load.url, env=load.env, status=None)
            out = result.stdout + result.stderr
            if number(r"Failed requests: +(\d+)", out) or "Non-2xx" in out or number(r"Document Length: +(\d+)", out) != load.size:
                raise WrongReply("failed requests")
            return Outcome(number(r"Complete requests: +(\d+)", out), number(r"Time taken for tests: +([\d.]+)", out), number(r"\n99,([\d.]+)", percentiles.read()))

    return apply


def wrk(connections: int, keep_alive: bool = True, stretch: int = 1, hook: str = "") -> Callable[[Load], Outcome]:
    """For most rows, because ab speaks HTTP/1.0, which HAProxy's cache does not serve."""

    def apply(load: Load) -> Outcome:
        with tempfile.NamedTemporaryFile("w") as script:
            script.write(f"""wrk.path = "{load.url}"
                wrk.headers["Host"] = "{load.url.split('/')[2]}"
                {"" if keep_alive else 'wrk.headers["Connection"] = "close"'}
                {hook}
                function done(s, latency)
                  local e = s.errors
                  print("result", s.requests, s.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout, s.bytes)
                end""")
            script.flush()
            out = run("wrk", "-t1", f"-c{connections}", f"-d{stretch * load.seconds}", "--timeout=30", "-s", script.name, f"http://{load.proxy}", env=load.env).stdout
        if "changed" in out:
            raise WrongReply("a body was changed")
        requests, microseconds, p99, errors, received = map(float, out.split("result")[1].split())
        if errors or not requests or received < requests * load.size:
            raise WrongReply(f"{errors:.0f} errors in {requests:.0f} requests")
        return Outcome(requests, microseconds / 1e6, p99 / 1000)

    return apply


def through_tunnel(load: Load) -> list[str]:
    """A peer that has no CONNECT is a plain TCP relay."""
    return ["curl", "-sf", *(["-p", "-x", load.proxy] if load.speaks_connect else ["--connect-to", f"::{load.proxy}"])]


def compare_bodies(load: Load, file: Path, tunnelled: bool) -> None:
    """Every byte of every reply, in a run of its own, because comparing slows the client. It also fills the cache."""
    fetch = through_tunnel(load) if tunnelled else ["curl", "-sf", "-x", load.proxy]
    if run(*fetch, load.url, env=load.env, text=False).stdout != file.read_bytes():
        raise WrongReply("a body was changed")
    hook = f"""local wanted = io.open("{file}", "rb"):read("*a")
        function response(status, headers, body) if body ~= wanted then print("changed") end end"""
    if load.keeps_alive and not tunnelled:  # wrk counts any other close as an error.
        wrk(8, hook=hook)(replace(load, seconds=1))


def tunnel(load: Load) -> Outcome:
    """Counts each MiB as a request."""
    repeats = 16 * load.seconds
    out = run(*through_tunnel(load), "-o", "/dev/null", "-w", "%{size_download} %{time_total}\n", f"{load.url}?[1-{repeats}]", env=load.env, status=None).stdout
    rows = [line.split() for line in out.splitlines()]
    if [int(size) for size, _ in rows] != [load.size] * repeats:
        raise WrongReply("a short download")
    return Outcome(repeats * load.size / (1 << 20), sum(float(seconds) for _, seconds in rows))


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    path: str
    apply: Callable[[Load], Outcome]
    decided_by: str = "cpu_us"
    without: tuple[str, ...] = ()
    baseline: Callable[[Load], Outcome] | None = None  # Each proxy is compared with itself under this, not with peers.


NO_CACHE = ("tinyproxy",)
ALL_PEERS = ("HAProxy", "nginx", "Traffic Server", "Squid", "Varnish", "tinyproxy")
WORKLOADS = [
    Workload("hit", "1 KiB cache hit, keep-alive", "/cached/1k", wrk(100), without=NO_CACHE),
    Workload("hit-new", "1 KiB cache hit, a new connection each", "/cached/1k", wrk(100, keep_alive=False), without=NO_CACHE),
    Workload("forward", "1 KiB forwarded, keep-alive", "/1k", wrk(100), without=("Varnish", "tinyproxy")),
    Workload("forward-new", "1 KiB forwarded, a new connection each", "/1k", ab("-c100"), without=("Varnish",)),
    Workload("bulk", "1 MiB forwarded", "/1m", ab("-k", "-c8"), without=("Varnish",)),
    Workload("tunnel", "CONNECT tunnel, each MiB", "/large", tunnel, without=("nginx", "Varnish")),
    Workload("latency", "1 KiB cache hit, 5,000 connections", "/cached/1k", wrk(5000, stretch=2), "p99_ms", NO_CACHE),
    Workload("ab300", "ab -c 300 -X, cacheable 1 KiB", "/cached/1k", ab("-c300"), "per_second", ("HAProxy", "nginx", "Traffic Server", "Varnish", "tinyproxy")),
    Workload("many", "1 KiB cache hit, 10,000 connections; the baseline has 100", "/cached/1k", wrk(10000, stretch=5), without=ALL_PEERS, baseline=wrk(100)),
]
