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

from .common import cpu_seconds, environment, medians, show
from .peers import DISK_PEERS, OURS, Contender, started
from .workloads import Load, WrongReply, wrk

GIB = 1 << 30
FREEZE, THAW = 0xC0045877, 0xC0045878


def cpu_for_a_hit(pid: int, address: str, transport: str, origin: Any) -> float:
    before, origin_before = cpu_seconds(pid), cpu_seconds(origin.process.pid)
    size = run("curl", "-sf", "-o/dev/null", "-w%{size_download}", "-x", address, origin.url("/cached/huge"), env=environment(transport)).stdout
    if int(size) != GIB or cpu_seconds(origin.process.pid) - origin_before > 0.005:
        raise WrongReply(f"{address} gave no whole hit")
    return cpu_seconds(pid) - before


def large_hits(contenders: list[Contender], origin: Any, core: int, rounds: int) -> None:
    with contextlib.ExitStack() as running:
        runs = {}
        for one in contenders:
            disk = Path(running.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            disk.chmod(0o777)
            pid, address = running.enter_context(started(one, core, origin.endpoint, True, False, disk))
            for _ in range(2):  # A miss and a hit, with every byte compared.
                run("sh", "-c", f"curl -sf -x {address} {origin.url('/cached/huge')} | cmp - {origin.root}/huge", env=environment(one.transport))
                os.sync()
            runs[one.name] = partial(cpu_for_a_hit, pid, address, one.transport, origin)
        seconds = medians(rounds, runs)
    show("CPU ms for each GiB of a large hit", seconds, 1000)
    best = min((name for name in seconds if not name.startswith("sdproxy")), key=seconds.__getitem__)
    show(f"times as good as {best}", {one.name: seconds[best] / seconds[one.name] for one in OURS})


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
    parser.add_argument("--rounds", type=int, default=7, help="the large row runs three times as many, since single hits differ threefold")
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
            large_hits(contenders, origin, proxy_core, 3 * options.rounds)
        for one in contenders if "small" in options.rows else []:
            small_hits(one, origin, proxy_core, options.rounds)


main()
