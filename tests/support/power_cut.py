"""One boot of test_power_cuts, in the guest: checks what the last one left, makes traffic, and stops the machine dead."""

import random
import sys
import threading
from pathlib import Path

from .caching import held
from .churn import Churn, stock
from .env import IN_GUEST, run
from .files import MIB, FileOrigin
from .proxy import Proxy

assert IN_GUEST, "this resets the machine that it runs on"
boot = int(sys.argv[1])
Path("/run/disk").mkdir()
# The mode in which a file's size may reach the disk before its bytes do.
run("mount", "-o", "data=writeback,commit=1", "/dev/vda", "/run/disk")
files = FileOrigin(port=9999)
stock(files, MIB // 2)
for file in files.files.values():
    file.version = boot + 1
proxy = Proxy("cache.disk_path = '/run/disk/cache'\ncache.disk_bytes_max = '16MiB'")
print(f"stored bytes: {held(proxy)}", flush=True)
churn = Churn(files, seed=1000 * boot, changes=False)
churn.read_all(proxy)
print(f"damage found: {proxy.metric('cache_disk_errors_total')}", flush=True)


def cut():
    print(f"cutting the power after {churn.whole} replies", flush=True)
    Path("/proc/sysrq-trigger").write_text("b")


threading.Timer(random.Random(boot).uniform(2, 6), cut).start()
churn.run(proxy, 10**6)
