"""1 MiB and 10-byte exchanges with random aborts, on shared links and plain SDP at once: soak [SECONDS]."""

import json
import subprocess
import sys

from support.env import RELEASE
from support.nginx import Nginx

from .common import FABRIC, WHERE, environment, sdproxy, show

print(f"SDP is {WHERE}.")
with Nginx() as origin, sdproxy() as proxy:
    command = [RELEASE / "bin/mixer", proxy.endpoint, origin.endpoint, sys.argv[1] if sys.argv[1:] else "600", "3", "3", "20"]
    mixers = {title: subprocess.Popen(command, env=environment(FABRIC, shared), stdout=subprocess.PIPE) for title, shared in [("shared links", True), ("plain SDP", False)]}
    for title, mixer in mixers.items():
        counts = json.loads(mixer.communicate()[0])
        show(title, counts)
        assert counts["failed"] == 0
    proxy.await_metric("sdp_links", 0)
    proxy.await_metric("budget_reserved_bytes", 0)
    proxy.await_metric("sdp_memory_bytes", 0, state="held")
    print("Every completed body was intact, and every buffer is back.")
