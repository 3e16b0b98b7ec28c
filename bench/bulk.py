"""A GiB by each path, beside nginx: one worker each, nothing pinned, and `curl` to /dev/null."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from support.cluster import Cluster
from support.env import free_port, run
from support.nginx import Nginx
from support.proxy import Proxy

from .common import cpu_seconds, drop_from_page_cache, environment, show
from .peers import DISK_PEERS, OURS, other_build, started
from .workloads import Load, WrongReply, wrk

GIB = 1 << 30
Figures = dict[str, list[float]]  # For each contender: its CPU and the time taken, in seconds.


@dataclass
class Running:
    pids: list[int]
    address: str
    transport: str
    disk: Path

    def download(self, url: str) -> list[float]:
        before = sum(map(cpu_seconds, self.pids))
        size, taken = run("curl", "-sf", "-o/dev/null", "-w%{size_download} %{time_total}", "-x", self.address, url, env=environment(self.transport)).stdout.split()
        if int(size) != GIB:
            raise WrongReply(f"{self.address} sent {size} bytes")
        time.sleep(0.1)  # For its last writes.
        return [sum(map(cpu_seconds, self.pids)) - before, float(taken)]

    def compare(self, url: str, file: Path) -> None:
        run("sh", "-c", f"curl -sf -x {self.address} '{url}' | cmp - {file}", env=environment(self.transport))


def report(title: str, rounds: list[Figures]) -> None:
    for index, figure in enumerate(["CPU", "time"]):
        show(f"{title}, {figure} in ms", {name: statistics.median(one[name][index] for one in rounds) for name in rounds[0]}, 1000)
        show("  times as good as nginx", {name: statistics.median(one["nginx"][index] / one[name][index] for one in rounds) for name in rounds[0] if name != "nginx"})


def in_turn(proxies: dict[str, Running], rounds: int, measure: Callable[[Running, int], list[float]]) -> list[Figures]:
    return [{name: measure(proxy, number) for name, proxy in proxies.items()} for number in range(rounds)]


def alone(proxies: dict[str, Running], origin: Any, rounds: int) -> None:
    url = origin.url("/cached/huge")

    def miss(proxy: Running, number: int) -> list[float]:
        os.sync()
        return proxy.download(f"{url}?{number}")

    def cold_hit(proxy: Running, _: int) -> list[float]:
        os.sync()
        drop_from_page_cache(proxy.disk)
        return proxy.download(url)

    report("a miss", in_turn(proxies, rounds, miss))
    for proxy in proxies.values():
        proxy.compare(url, origin.root / "huge")
    report("a cold hit", in_turn(proxies, rounds, cold_hit))
    in_turn(proxies, 4, lambda proxy, _: proxy.download(url))
    report("a warm hit", in_turn(proxies, 2 * rounds + 1, lambda proxy, _: proxy.download(url)))


def beside_bulk(proxies: dict[str, Running], origin: Any) -> None:
    def small_p99(proxy: Running) -> float:
        env = environment(proxy.transport)
        load = Load(proxy.address, origin.url("/cached/1k"), 1024, 2, env, speaks_connect=True, keeps_alive=True)
        wrk(4)(load)
        large = subprocess.Popen(["curl", "-sZ", "--parallel-max", "64", "--parallel-immediate", "-x", proxy.address,
                                  *["-o/dev/null", origin.url("/cached/huge")] * 64], env=env, stderr=subprocess.DEVNULL)
        time.sleep(0.5)
        try:
            return wrk(4)(load).p99_ms
        finally:
            large.kill()
            large.wait()

    show("a small hit's p99 in ms, beside 64 large ones", {name: statistics.median(small_p99(proxy) for _ in range(3)) for name, proxy in proxies.items()})


@contextlib.contextmanager
def reader_of_three(config: str, workers: int) -> Iterator[tuple[Running, Any]]:
    """It is not in the list, so every byte comes from another member, on `local`."""
    with Cluster(config) as cluster:
        ports = [free_port(sdp=True) for _ in range(4)]
        for index, port in enumerate(ports):
            cluster.append(Proxy(cluster.config(index, [f"127.0.0.1:{one}" for one in ports[1:]]), port=port, workers=workers))
        yield Running([one.process.pid for one in cluster], cluster[0].endpoint, "local", cluster.folder), cluster[0]


def workers_cpu(pid: int) -> list[int]:
    tasks = sorted(Path(f"/proc/{pid}/task").iterdir())
    return [int((task / "schedstat").read_text().split()[0]) for task in tasks if "work" in (task / "comm").read_text()]


def from_members(nginx: Running, origin: Any, rounds: int) -> None:
    url = origin.url("/cached/huge")

    def read(running: Running, reader: Any) -> list[float]:
        reader.command("purge", "--local", url)
        os.sync()
        return running.download(url)

    for trusted, workers in [(False, 1), (True, 1), (False, 2)]:
        with reader_of_three(f"cluster.trust_fabric = {json.dumps(trusted)}", workers) as (running, reader):
            running.compare(url, origin.root / "huge")
            again = partial(read, running, reader)
            if workers == 1:
                for _ in range(2):  # Until the owners have it in their page cache, as nginx has.
                    again()
                nginx.download(url)
                report(f"from three members{', with trust_fabric' * trusted}, beside nginx's warm hit", [{"sdproxy local": again(), "nginx": nginx.download(url)} for _ in range(rounds)])
            else:
                before = workers_cpu(reader.process.pid)
                again()
                spent = sorted(now - then for now, then in zip(workers_cpu(reader.process.pid), before))[-2:]
                show("with two workers", {"the busier one's share": max(spent) / sum(spent)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", nargs="+", choices=["alone", "beside", "members"], default=["alone", "beside", "members"])
    parser.add_argument("--beside", type=Path, metavar="SDPROXY", help="another build to compare with")
    options = parser.parse_args()
    contenders = OURS + [one for one in DISK_PEERS if one.name == "nginx"] + (other_build(options.beside) if options.beside else [])
    with Nginx() as origin, contextlib.ExitStack() as stack:
        with open(origin.root / "huge", "wb") as huge:
            huge.writelines(os.urandom(GIB // 64) for _ in range(64))
        proxies = {}
        for one in contenders:
            disk = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            disk.chmod(0o777)
            pid, address = stack.enter_context(started(one, None, origin.endpoint, True, False, disk))
            proxies[one.name] = Running([pid], address, one.transport, disk)
        if "alone" in options.rows:
            alone(proxies, origin, options.rounds)
        if "beside" in options.rows:
            in_turn(proxies, 3, lambda proxy, _: proxy.download(origin.url("/cached/huge")))
            beside_bulk(proxies, origin)
        if "members" in options.rows:
            from_members(proxies["nginx"], origin, options.rounds)


main()
