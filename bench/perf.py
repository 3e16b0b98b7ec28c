"""Runs sdp-perf."""

import contextlib
import json
import subprocess
from collections.abc import Iterator

from support.env import HOST, RELEASE, free_port, run

PERF = RELEASE / "bin/sdp-perf"


@contextlib.contextmanager
def perf_server() -> Iterator[int]:
    """Yields its port."""
    port = free_port()
    with subprocess.Popen([PERF, "lat", "--bind", HOST, "-p", str(port)], stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr and server.stderr.readline()
            yield port
        finally:
            server.kill()


def perf(port: int, transport: str, figure: str, *options: object) -> float:
    return float(json.loads(run(PERF, *options, HOST, "-p", port, "-t", transport, "--json").stdout)["results"][-1][figure])
