"""The disk tier beside its peers' disk stores. The proxy has one core; the clients and the origin share another."""

import argparse
import contextlib
import fcntl
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from support.env import run
from support.nginx import Nginx

from .common import cpu_seconds, drop_from_page_cache, environment, finished_clients_cpu_seconds, show
from .peers import DISK_PEERS, OURS, Contender, started
from .workloads import Load, WrongReply, wrk

GIB = 1 << 30
FREEZE, THAW = 0xC0045877, 0xC0045878


def one_hit(pid: int, address: str, transport: str, origin: Any) -> list[float]:
    """Seconds: the proxy's CPU, that with the client's, and the time taken."""
    before, origin_before, client_before = cpu_seconds(pid), cpu_seconds(origin.process.pid), finished_clients_cpu_seconds()
    size, taken = run("curl", "-sf", "-o/dev/null", "-w%{size_download} %{time_total}", "-x", address, origin.url("/cached/huge"),
                      env=environment(transport)).stdout.split()
    if int(size) != GIB or cpu_seconds(origin.process.pid) - origin_before > 0.005:
        raise WrongReply(f"{address} gave no whole hit")
    cpu = cpu_seconds(pid) - before
    return [cpu, cpu + finished_clients_cpu_seconds() - client_before, float(taken)]


def show_hits(state: str, rounds: list[dict[str, list[float]]]) -> None:
    for index, figure in enumerate(["the proxy's CPU", "CPU with the client", "time"]):
        seconds = {name: statistics.median(one[name][index] for one in rounds) for name in rounds[0]}
        show(f"{state} hit of 1 GiB, {figure} in ms", seconds, 1000)
        best = min((name for name in seconds if not name.startswith("sdproxy")), key=seconds.__getitem__)
        show(f"  times as good as {best}", {one.name: seconds[best] / seconds[one.name] for one in OURS})


def large_hits(contenders: list[Contender], origin: Any, core: int, rounds: int) -> None:
    with contextlib.ExitStack() as running:
        runs, disks = {}, {}
        for one in contenders:
            disks[one.name] = Path(running.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            disks[one.name].chmod(0o777)
            pid, address = running.enter_context(started(one, core, origin.endpoint, True, False, disks[one.name]))
            for _ in range(2):  # A miss and a hit, with every byte compared.
                run("sh", "-c", f"curl -sf -x {address} {origin.url('/cached/huge')} | cmp - {origin.root}/huge", env=environment(one.transport))
                os.sync()
            runs[one.name] = partial(one_hit, pid, address, one.transport, origin)
        show_hits("a warm", [{name: hit() for name, hit in runs.items()} for _ in range(2 * rounds + 1)])

        def cold_hit(name: str) -> list[float]:
            drop_from_page_cache(disks[name])
            return runs[name]()

        # Varnish maps its store, so its pages cannot be dropped, and it forgets them at a restart.
        show_hits("a cold", [{name: cold_hit(name) for name in runs if name != "Varnish"} for _ in range(rounds // 2 + 1)])


@contextlib.contextmanager
def own_file_system() -> Iterator[Path]:
    """With direct I/O, so that the device's own work is a disk's and not a copy on one of our two cores."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        image, disk = Path(folder, "image"), Path(folder, "disk")
        os.chmod(folder, 0o755)
        disk.mkdir()
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "4G")
        device = run("losetup", "--find", "--show", "--direct-io=on", image).stdout.strip()
        run("mount", device, disk)
        try:
            disk.chmod(0o777)
            yield disk
        finally:
            run("umount", "--lazy", disk)
            run("losetup", "--detach", device)


@contextlib.contextmanager
def stalling(disk: Path) -> Iterator[None]:
    """Every write waits, but for 5 ms in each 200: what a writer sees when a slow disk has filled the page cache."""
    ended, descriptor = threading.Event(), os.open(disk, os.O_RDONLY)

    def stall() -> None:
        while not ended.wait(0.005):
            fcntl.ioctl(descriptor, FREEZE, 0)
            time.sleep(0.195)
            fcntl.ioctl(descriptor, THAW, 0)

    thread = threading.Thread(target=stall)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        os.close(descriptor)


def small_hits(one: Contender, origin: Any, core: int, rounds: int) -> None:
    idle, busy, filled = [], [], []
    with own_file_system() as disk, started(one, core, origin.endpoint, True, False, disk) as (_, address):
        env = environment(one.transport)
        load = Load(address, origin.url("/cached/1k"), 1024, 2, env, speaks_connect=True, keeps_alive=True)
        wrk(100)(load)
        for number in range(rounds):
            idle.append(wrk(100)(load).p99_ms)
            with stalling(disk):
                fill = subprocess.Popen(["curl", "-s", "-m3", "-o/dev/null", "-w%{speed_download}", "-x", address, origin.url(f"/cached/huge?{number}")],
                                        env=env, stdout=subprocess.PIPE)
                time.sleep(0.5)  # Until curl has started.
                busy.append(wrk(100)(load).p99_ms)
                filled.append(float(fill.communicate()[0]) / (1 << 20))
            time.sleep(2)  # For the fill to be given up, or finished.
    ratio = statistics.median(during / before for during, before in zip(busy, idle))
    show(one.name, {"idle p99 ms": statistics.median(idle), "during a fill": statistics.median(busy), "ratio": ratio, "the fill's MiB/s": statistics.median(filled)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="warm large hits get twice as many, since single ones differ threefold; cold ones half")
    parser.add_argument("--rows", nargs="+", choices=["large", "small"], default=["large", "small"])
    parser.add_argument("--peers", nargs="+", choices=[one.name for one in DISK_PEERS])
    options = parser.parse_args()
    if "small" in options.rows and os.geteuid() != 0:
        parser.error("the small row mounts a file system, so it needs root; or pass --rows large")
    contenders = OURS + [one for one in DISK_PEERS if one.name in (options.peers or [one.name])]
    load_core, proxy_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, [load_core])
    with Nginx() as origin:
        with open(origin.root / "huge", "wb") as huge:
            huge.writelines(os.urandom(GIB // 64) for _ in range(64))
        if "large" in options.rows:
            large_hits(contenders, origin, proxy_core, options.rounds)
        for one in contenders if "small" in options.rows else []:
            small_hits(one, origin, proxy_core, options.rounds)


main()
