"""What a long domain list costs the proxy, and what libsdp.so costs a program that opens no socket."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

from support.env import RELEASE, run
from support.load import ab
from support.nginx import Nginx

from .common import environment, medians, sdproxy, show


def milliseconds(env: dict[str, str], *command: str) -> float:
    start = time.perf_counter()
    assert os.waitpid(os.posix_spawnp(command[0], command, env), 0)[1] == 0
    return (time.perf_counter() - start) * 1000


os.sched_setaffinity(0, cores := sorted(os.sched_getaffinity(0))[:1])
ways = {"without": environment("tcp"), "with libsdp.so": environment("local")}
show("start and exit, ms", medians(301, {name: partial(milliseconds, env, "true") for name, env in ways.items()}))
with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, Nginx() as origin:
    # Small blocks, so that the calls are most of the work.
    copy = ["dd", f"if={origin.large_file()}", f"of={folder}/copy", "bs=512", "conv=notrunc", "status=none"]
    show("copying 64 MiB in 512-byte calls, ms", medians(21, {name: partial(milliseconds, env, *copy) for name, env in ways.items()}))

    Path(folder, "domains").write_text("".join(f"{'.' * (number % 2)}host{number}.example{number % 997}.test\n" for number in range(100_000)))
    listed = f"access.rules = [{{ action = 'deny', domains_file = '{folder}/domains' }}]"
    started = time.perf_counter()
    run(RELEASE / "bin/sdproxy", "check", "--set", listed)
    show("100,000 domains", {"seconds to load": time.perf_counter() - started})
    other_core = ["taskset", "-c", str(cores[0] + 1)]
    with sdproxy(workers=1, prefix=other_core) as bare, sdproxy(listed, workers=1, prefix=other_core) as guarded:
        loads = {name: partial(ab, proxy, origin.url("/cached/1k"), 100, 200_000, "-k", env=environment("local")) for name, proxy in [("no list", bare), ("the list", guarded)]}
        show("cache hits a second on local", medians(11, loads))
