"""What the benchmarks share. They start servers with the tests' own helpers."""

import contextlib
import os
import resource
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from support.env import IN_GUEST, LIBSDP, TRANSPORT
from support.proxy import Proxy

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

# The SDP transport of this run, and how its figures must be labelled.
FABRIC = "verbs" if TRANSPORT == "verbs" else "local"
WHERE = "verbs on Soft-RoCE under emulation" if IN_GUEST else FABRIC


def environment(transport: str, shared: bool = True) -> dict[str, str]:
    preload = {"LD_PRELOAD": str(LIBSDP), "SIMPLE_LIBSDP": "1", "LIBSDP_TRANSPORT": transport, "LIBSDP_SHARE_LINKS": str(int(shared))}
    return dict(os.environ) | ({} if transport == "tcp" else preload)


@contextlib.contextmanager
def sdproxy(config: str = "", **options: Any) -> Iterator[Any]:
    proxy = Proxy(config, **options)
    try:
        yield proxy
    finally:
        proxy.stop()


def medians(rounds: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Runs the contenders in turn, so that a drift in the machine falls on all alike."""
    samples = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(sample[name] for sample in samples) for name in contenders}


def cpu_seconds(pid: int) -> float:
    """Of a process and its children, with all their threads."""
    children = [int(child) for task in Path(f"/proc/{pid}/task").glob(str(pid)) for child in (task / "children").read_text().split()]
    return time.clock_gettime(~pid << 3 | 2) + sum(map(cpu_seconds, children))


def finished_clients_cpu_seconds() -> float:
    """Of the programs that we have run to their end."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def drop_from_page_cache(disk: Path) -> None:
    for path in filter(Path.is_file, disk.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def kib_field(file: str, name: str) -> int:
    """In bytes, from a file such as /proc/meminfo."""
    return next(int(line.split()[1]) * 1024 for line in Path(file).read_text().splitlines() if line.startswith(name + ":"))


def resident_bytes(pid: int) -> int:
    return kib_field(f"/proc/{pid}/smaps_rollup", "Rss")


def show(title: str, figures: Mapping[str, float], scale: float = 1) -> None:
    scaled = {name: value * scale for name, value in figures.items()}
    print(f"{title}: " + ", ".join(f"{name} {value:,.{0 if value >= 1000 else 2}f}" for name, value in scaled.items()), flush=True)
