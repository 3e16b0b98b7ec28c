"""An uplink that can fail, and the commands of pins."""

import json
import os
import socket
import tempfile
import threading

from .env import run
from .web import Meter, Web

OUTAGES = ["refusing", "silent", "throttling"]


class Gate(Meter):
    """Stands before a server. A change of state ends the connections that it has."""

    def __init__(self, behind):
        self.server, self.throttler = behind, Web(lambda request: (429, {"Retry-After": 2}, b"slow down"))
        super().__init__(behind)
        self.state = "up"

    def __exit__(self, *_):
        super().__exit__()
        self.throttler.__exit__()

    def become(self, state):
        Meter.__exit__(self)
        self.state, self.sockets = state, []
        self.behind = self.throttler.port if state == "throttling" else self.server
        if state != "refusing":
            self.listener = socket.create_server(("127.0.0.1", self.port), backlog=512)
        if state in ("up", "throttling"):
            threading.Thread(target=self._accept, daemon=True).start()


def gate_before(web):
    """Its URLs then name the gate."""
    gate = Gate(web.port)
    web.port = gate.port
    return gate


def pin_command(proxy, *words):
    return [proxy.program, "--config", proxy.file, f"--set=server.listen={proxy.endpoint}", "pin", *words]


def pin(proxy, *words, prefix=(), env=None, **options):
    return run(*prefix, *pin_command(proxy, *words), env={"PATH": os.environ["PATH"], "TMPDIR": tempfile.gettempdir()} | (env or {}), **options)


def pins_of(proxy, **options):
    return {one["name"]: one for one in json.loads(pin(proxy, "ls", "--json", **options).stdout)}


def found_in(folders, secrets):
    files = [path for folder in folders for path in [folder, *folder.rglob("*")] if path.is_file()]
    assert files
    return [(path.name, secret) for path in files for content in [path.read_bytes()] for secret in secrets if secret.encode() in content]
