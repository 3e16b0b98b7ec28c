"""Ten runs in a row of ab -c 5000 -n 5000 against one proxy, on shared links and on plain SDP."""

from typing import Any

from support.env import eventually
from support.load import ab
from support.nginx import Nginx

from .common import FABRIC, WHERE, environment, sdproxy, show


def at_rest(proxy: Any) -> dict[str, float]:
    metrics = proxy.metrics()
    if metrics("connections") or metrics("sdp_links") or metrics("upstream_idle_connections"):
        return {}
    metrics = proxy.metrics()  # A scrape is not one instant.
    return {"descriptors": metrics("process_open_fds"), **{state: metrics("sdp_memory_bytes", state=state) for state in ["posted", "held"]}}


print(f"SDP is {WHERE}.")
with Nginx() as origin, sdproxy("upstream.idle_timeout_ms = 1000") as server:
    for title, env in {"shared links": environment(FABRIC), "plain SDP": environment(FABRIC, shared=False)}.items():
        ab(server, origin.url("/1k"), 4, 100, env=environment(FABRIC, shared=False))  # So that every worker opens the device.
        before = eventually(lambda: at_rest(server))
        rates = [ab(server, origin.url("/1k"), 5000, 5000, env=env) for _ in range(10)]
        show(f"{title}: ten runs with no failed request; requests a second", {"least": min(rates), "most": max(rates)})
        after = eventually(lambda: at_rest(server))
        assert after == before, (before, after)
        show("back where they began", before)
