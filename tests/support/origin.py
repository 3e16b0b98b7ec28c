import select
import socket

from .env import PATIENCE, free_port
from .wire import Wire


class Origin:
    """A server that does only what the test tells it, when it tells it."""

    def __init__(self, host="127.0.0.1", port=None):
        self.port = port or free_port()
        self.endpoint = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.listener = socket.create_server((host, self.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096)
        self.listener.settimeout(PATIENCE)
        self.wires = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for one in [self.listener, *self.wires]:
            one.close()

    def url(self, path="/"):
        return f"http://{self.endpoint}{path}"

    def accept(self):
        self.wires.append(Wire(self.listener.accept()[0]))
        return self.wires[-1]

    def _stirring(self, timeout):
        by_socket = {wire.socket: wire for wire in self.wires if wire.socket.fileno() >= 0}
        poller = select.poll()
        for one in [self.listener, *by_socket]:
            poller.register(one, select.POLLIN)
        ready = {fd for fd, _ in poller.poll(timeout * 1000)}
        return [wire for one, wire in by_socket.items() if one.fileno() in ready] or ([self.accept()] if ready else [])

    def expect(self, whole=True):
        """The next request on any connection, and that connection."""
        while stirring := self._stirring(PATIENCE):
            try:
                return (stirring[0].message() if whole else stirring[0].head()), stirring[0]
            except (EOFError, ConnectionResetError):
                stirring[0].close()
        raise TimeoutError("no request came")

    def serve(self, status=200, fields=None, body=b""):
        request, wire = self.expect()
        wire.respond(status, fields, body)
        return request

    def is_undisturbed(self):
        return not self._stirring(0)
