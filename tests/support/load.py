import re
import socket

from .env import PATIENCE, client_env, run
from .wire import Wire, encode


def ab(proxy, url, concurrency, requests, *options, env=None, prefix=()):
    """Runs ab, checks that every request succeeded, and returns requests a second."""
    out = run(*prefix, "ab", "-q", "-s", 3 * PATIENCE, "-c", concurrency, "-n", requests, *options, "-X", proxy.endpoint, url,
              env=env or client_env(), timeout=6 * PATIENCE).stdout
    assert re.search(rf"Complete requests: +{requests}\nFailed requests: +0\n", out) and "Non-2xx" not in out, out
    return float(re.search(r"Requests per second: +([\d.]+)", out)[1])


def hold(proxy, count, url=None):
    """Opens connections, each of which fetches `url` once and stays open."""
    held = []
    while len(held) < count:
        batch = [socket.socket() for _ in range(min(50, count - len(held)))]
        for one in batch:
            one.setblocking(False)
            one.connect_ex((proxy.host, proxy.port))
        wires = [Wire(one) for one in batch]
        proxy.clients += wires
        held += wires
        if url:
            fetch_on_all(wires, url)
    return held


def fetch_on_all(wires, url):
    request = encode(f"GET {url} HTTP/1.1", {"Host": "origin"})
    for wire in wires:
        wire.send(request)
    for wire in wires:
        assert wire.message().status == 200
