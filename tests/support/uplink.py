"""Two users of one limit. One's file comes through three owners on many connections, and the other's through a tunnel."""

import time
from pathlib import Path

from .cluster import at_once
from .env import eventually
from .files import MIB, FileOrigin, ask


def limit_config(rate):
    return f"cluster.origin_bytes_per_second_max = {rate}\naccess.connect_ports = ['1-65535']"


def taken_from(origin):
    """What it has sent, less what lies unread in the members' sockets. The kernel may let each of those grow to many MiB."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return origin.sent - sum(int(queues.split(":")[1], 16) for _, _, remote, _, queues, *_ in sockets if remote.endswith(f":{origin.port:04X}"))


def race_for_the_uplink(cluster, first, end):
    """The seconds and each one's bytes from the origin, while the tunnel goes from byte `first` to `end`."""
    marks = []
    with FileOrigin() as striped, FileOrigin() as tunnelled:
        for origin in (striped, tunnelled):
            origin.add("large", 2000 * MIB)
        tunnel = cluster[1].connect().request("CONNECT", f"{tunnelled.host}:{tunnelled.port}")
        tunnel.head()
        clients = [ask(cluster[0].connect(), striped, "large"), tunnel.get("/large")]

        def read_on(client):
            while len(marks) < 2:
                client.read(65536)

        def mark():
            for amount in (first, end):
                eventually(lambda: taken_from(tunnelled) > amount, 200)
                marks.append((time.monotonic(), taken_from(striped), taken_from(tunnelled)))

        at_once(lambda work: work(), [mark, *(lambda client=client: read_on(client) for client in clients)])
    return [later - earlier for earlier, later in zip(*marks)]
