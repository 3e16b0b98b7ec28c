"""One end of an HTTP connection, scripted byte by byte. It hides nothing, unlike a real client or server."""

import base64
import contextlib
import socket
import struct
from dataclasses import dataclass, field

from .env import PATIENCE


@dataclass
class Message:
    line: str
    fields: list
    body: bytes = b""
    trailers: list = field(default_factory=list)

    @property
    def status(self):
        return int(self.line.split()[1])

    @property
    def text(self):
        return self.body.decode()

    def __getitem__(self, name):
        return ", ".join(value for key, value in self.fields if key.lower() == name.lower()) or None


def basic(text):
    return {"Proxy-Authorization": "Basic " + base64.b64encode(text.encode()).decode()}


def encode(line, fields=None, body=b""):
    body = body.encode() if isinstance(body, str) else body
    fields = dict(fields or {})
    if body is not None and "Transfer-Encoding" not in fields and (body or line.startswith("HTTP")):
        fields.setdefault("Content-Length", len(body))
    return (line + "\r\n" + "".join(f"{name}: {value}\r\n" for name, value in fields.items()) + "\r\n").encode() + (body or b"")


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


class Wire:
    def __init__(self, connected):
        self.socket = connected
        self.socket.settimeout(PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = connected.makefile("rb")

    def send(self, data):
        self.socket.sendall(data.encode("latin-1") if isinstance(data, str) else data)
        return self

    def request(self, method, url, fields=None, body=b"", version="1.1"):
        return self.send(encode(f"{method} {url} HTTP/{version}", {"Host": "given.test"} | (fields or {}), body))

    def get(self, url, fields=None):
        return self.request("GET", url, fields)

    def respond(self, status=200, fields=None, body=b""):
        return self.send(encode(f"HTTP/1.1 {status} Whatever", fields, body))

    def read(self, count=-1):
        data = self.reader.read(count)
        if count > len(data):
            raise EOFError
        return data

    def _fields(self):
        lines = iter(lambda: self.reader.readline().decode("latin-1").removesuffix("\r\n"), "")
        return [tuple(part.strip() for part in line.split(":", 1)) for line in lines]

    def head(self):
        line = self.reader.readline().decode("latin-1")
        if not line:
            raise EOFError
        return Message(line.removesuffix("\r\n"), self._fields())

    def message(self):
        return self.finish(self.head())

    def finish(self, message):
        if message["Transfer-Encoding"]:
            while size := int(self.reader.readline() or self.read(1), 16):
                message.body += self.read(size + 2)[:-2]
            message.trailers = self._fields()
        elif message["Content-Length"]:
            message.body = self.read(int(message["Content-Length"]))
        elif message.line.startswith("HTTP") and message.status not in (204, 304) and message.status >= 200:
            message.body = self.read()
        return message

    def is_closed(self):
        with contextlib.suppress(ConnectionResetError):
            return self.reader.read(1) == b""
        return True

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def close(self):
        self.reader.close()
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()
