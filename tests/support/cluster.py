"""Several proxies with one config: on this host, or each on its own host of a Lan."""

import json
import secrets
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .env import HOST, IN_GUEST, SANITIZED, TRANSPORT, free_port, run
from .proxy import Proxy

# A member is slow to answer under emulation, a sanitizer or other tests' load, and must not be taken for dead.
# A frozen one may hold a client up for three times this, which PATIENCE must exceed.
TIMEOUT_MS = 20000 if IN_GUEST else 8000 if SANITIZED else 4000


class Node(Proxy):
    """Its clients and its operator are on its own host, as a job's are."""

    def __init__(self, place, config, **options):
        self.place = place
        with place.entered():
            super().__init__(config, host="127.0.0.1", port=3128, listen=["0.0.0.0"], **options)
        self.member = f"{place.address}:3128"

    def connect(self, source=None):
        with self.place.entered():
            return super().connect(source)

    def admin(self, path):
        with self.place.entered():
            return super().admin(path)


class Cluster(list):
    def __init__(self, config=""):
        self.keeper = tempfile.TemporaryDirectory()
        self.folder, self.shared_config = Path(self.keeper.name), config
        self.secret = self.folder / "secret"
        self.secret.write_text(secrets.token_hex(32))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self:
            member.thaw()
            member.process.terminate()
        for member in self:
            member.stop()
        self.keeper.cleanup()

    def config(self, index, members, extra="", disk=True):
        disk = f"cache.disk_path = '{self.folder}/disk{index}'" if disk else ""
        return f"cluster.members = {json.dumps(members)}\ncluster.secret_file = '{self.secret}'\n{disk}\n{extra}\n{self.shared_config}"

    def start_here(self, count, disk=True, extra=lambda index: "", timeout_ms=TIMEOUT_MS):
        """Members reach each other by this run's transport."""
        ports = [free_port(sdp=True) for _ in range(count)]
        self.names = [f"{HOST}:{port}" for port in ports]
        self.settings = f"cluster.timeout_ms = {timeout_ms}\nserver.transports = {json.dumps(list({'tcp', TRANSPORT}))}\n"
        for index, port in enumerate(ports):
            self.append(Proxy(self.config(index, self.names, self.settings + extra(index), disk), port=port))
        return self

    def start_on(self, place, members, **options):
        self.append(Node(place, self.config(len(self), members), **options))
        return self[-1]

    def total(self, name, **labels):
        return sum(member.metric(name, **labels) for member in self)


def at_once(action, members):
    with ThreadPoolExecutor(len(members)) as pool:
        return list(pool.map(action, members))


def members_seen_by(proxy):
    return json.loads(run(proxy.program, f"--set=server.listen={proxy.endpoint}", "cluster", "--json").stdout)
