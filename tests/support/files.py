"""An origin of large files that honours ranges, counts what it sends and misbehaves on request; and a client of it."""

import contextlib
import functools
import math
import random
import re
import socket
import threading
import time
from dataclasses import dataclass, field
from email.utils import formatdate

from .env import free_port
from .wire import Wire

MIB = 1 << 20
PERIOD = 1_000_003  # A prime, so that bytes at a wrong offset never look right.
STEP = 1 << 18


@functools.lru_cache(256)
def pattern(name, version):
    block = random.Random(f"{name} {version}").randbytes(PERIOD)
    return block + block[:STEP]


def content(name, version, first, end):
    for start in range(first, end, STEP):
        yield memoryview(pattern(name, version))[start % PERIOD:][:min(STEP, end - start)]


@dataclass
class File:
    size: int
    version: int = 1
    validator: str = "strong"  # Or weak, date or none.
    ranges: bool = True
    chunked: bool = False
    rate: float = 0  # Bytes a second on each connection.
    link: float = 0  # And on all of them together.
    expires: float = math.inf  # From this monotonic time, requests are refused.
    fields: dict = field(default_factory=lambda: {"Cache-Control": "max-age=86400"})
    # One for each of the next replies: a status, or ("cut" or "stall" or "change", after so many bytes).
    mishaps: list = field(default_factory=list)
    gate: threading.Event | None = None  # A reply waits for it after its first MiB.

    def validators(self):
        return {"strong": {"ETag": f'"{self.version}"'}, "weak": {"ETag": f'W/"{self.version}"'}, "none": {},
                "date": {"Last-Modified": formatdate(1_000_000_000 + self.version, usegmt=True)}}[self.validator]


class FileOrigin:
    def __init__(self, port=None, host="127.0.0.1"):
        self.host, self.port = host, port or free_port()
        self.listener = socket.create_server((host, self.port), backlog=512)
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, STEP)  # What waits there counts as sent.
        self.files, self.requests, self.sizes = {}, [], []
        self.sending, self.most_sending, self.link = set(), 0, threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    @property
    def sent(self):
        return sum(self.sizes)

    def add(self, name, size, **options):
        self.files[name] = File(size, **options)
        return self.files[name]

    def url(self, name):
        return f"http://{self.host}:{self.port}/{name}"

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[Wire(self.listener.accept()[0])], daemon=True).start()

    def _serve(self, wire):
        with contextlib.suppress(OSError, EOFError):
            if wire.reader.peek(1).startswith(b"\x16"):  # A proxy that takes us for a member.
                wire.respond(400).socket.shutdown(socket.SHUT_WR)
                wire.reader.read()
            while self._answer(wire, wire.head()):
                self.sending.discard(wire)
        self.sending.discard(wire)
        wire.close()

    def _send(self, wire, piece, chunked):
        """Counts first, since a client may have the piece before this thread runs again; then takes off what the proxy left."""
        wire.send(b"%x\r\n" % len(piece) if chunked else b"")
        self.sizes.append(len(piece))
        try:
            while piece:
                piece = piece[wire.socket.send(piece):]
        finally:
            self.sizes.append(-len(piece))
        wire.send(b"\r\n" if chunked else b"")

    def _answer(self, wire, request):
        self.requests.append(request)
        name = request.line.split()[1][1:].partition("?")[0]
        if not (stored := self.files.get(name)):
            return wire.respond(404)
        if request.line.startswith("DELETE"):
            return wire.respond(200)
        file = File(**vars(stored))  # A change must not show in the middle of a reply.
        mishap = file.mishaps.pop(0) if file.mishaps else None
        if time.monotonic() > file.expires:
            return wire.respond(403)
        if isinstance(mishap, int):
            return wire.respond(mishap)
        validator = next(iter(file.validators().values()), "nothing")
        fields = {"Date": formatdate(usegmt=True), "Content-Type": "a/b", "X-Version": file.version} | file.validators() | file.fields
        if validator in (request["If-None-Match"], request["If-Modified-Since"]):
            return wire.respond(304, fields, None)
        status, first, end = 200, 0, file.size
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", request["Range"] or "")
        if wanted and file.ranges and request["If-Range"] in (None, validator):
            first = int(wanted[1]) if wanted[1] else max(0, end - int(wanted[2]))
            end = min(end, int(wanted[2]) + 1) if wanted[1] and wanted[2] else end
            if first >= end:
                return wire.respond(416)
            status, fields["Content-Range"] = 206, f"bytes {first}-{end - 1}/{file.size}"
        chunked = file.chunked and status == 200
        wire.respond(status, fields | ({"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": end - first}), None)
        self.sending.add(wire)
        self.most_sending = max(self.most_sending, len(self.sending))
        for number, piece in enumerate(content(name, file.version, first, min(end, first + mishap[1]) if mishap else end)):
            if file.gate and number * STEP >= MIB:
                file.gate.wait()
            if file.link:
                with self.link:
                    time.sleep(len(piece) / file.link)
            self._send(wire, piece, chunked)
            if file.rate:
                time.sleep(len(piece) / file.rate)
        if not mishap:
            return wire.send("0\r\n\r\n" if chunked else "")
        stored.version += mishap[0] == "change"
        return mishap[0] == "stall" and not wire.is_closed()


def ask(client, origin, name, first=None, end=None, fields=None):
    ranged = {} if first is None else {"Range": f"bytes={first}-{'' if end is None else end - 1}"}
    return client.get(origin.url(name), ranged | (fields or {}))


def check(client, origin, name, head=None):
    """Reads a reply, and checks every byte against the version that its head names. A cut one raises."""
    head = head or client.head()
    assert head.status in (200, 206), client.finish(head)
    version, size = int(head["X-Version"]), origin.files[name].size
    first, last = map(int, re.findall(r"\d+", head["Content-Range"])[:2]) if head.status == 206 else (0, size - 1)
    if head["Transfer-Encoding"]:
        while count := int(client.reader.readline() or client.read(1), 16):
            _compare(client, name, version, first, first := first + count)
            client.read(2)
        client.read(2)
        assert first == size
    else:
        assert int(head["Content-Length"]) == last + 1 - first
        _compare(client, name, version, first, last + 1)
    return head


def _compare(client, name, version, first, end):
    for piece in content(name, version, first, end):
        received = client.reader.read(len(piece))
        assert received == bytes(piece[:len(received)]), f"a wrong byte in {name}, version {version}, after {first}"
        if len(received) < len(piece):
            raise EOFError
        first += len(piece)


def fetch(proxy, origin, name, first=None, end=None, fields=None):
    client = proxy.connect()
    try:
        head = check(ask(client, origin, name, first, end, fields), origin, name)
    finally:
        client.close()
    if head.status == 206:
        assert head["Content-Range"] == f"bytes {first}-{(end or origin.files[name].size) - 1}/{origin.files[name].size}"
    return head
