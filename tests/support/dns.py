import re
import socket
import struct
import threading


class Dns:
    """Answers from `records`: name -> (TTL, addresses). A name is given without its ".test". `reverse`: IPv4 address -> name."""

    def __init__(self, records, ignores_aaaa=False, host="127.0.0.1", port=0, reverse=None):
        self.records, self.queries, self.ignores_aaaa = records, [], ignores_aaaa
        self.reverse = {".".join(reversed(address.split("."))) + ".in-addr.arpa": name for address, name in (reverse or {}).items()}
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((host, port))
        self.config = f"dns.servers = ['{host}:{self.socket.getsockname()[1]}']\nupstream.idle_connections_max = 0\n"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            query, client = self.socket.recvfrom(512)
            end = query.index(0, 12)
            name, kind = re.sub("[\0-\x1f]", ".", query[13:end].decode()).removesuffix(".test"), query[end + 2]
            self.queries.append((name, kind))
            if kind == 28 and self.ignores_aaaa:
                continue
            ttl, addresses = self.records.get(name, (0, []))
            packed = [socket.inet_pton(socket.AF_INET6 if kind == 28 else socket.AF_INET, one) for one in addresses if (":" in one) == (kind == 28)]
            if name in self.reverse:
                ttl, addresses = 60, [self.reverse[name]]
                packed = [b"".join(bytes([len(label)]) + label.encode() for label in addresses[0].split(".")) + b"\0"]
            answers = b"".join(struct.pack(">HHHIH", 0xC00C, kind, 1, ttl, len(one)) + one for one in packed)
            head = query[:2] + struct.pack(">5H", 0x8180 if addresses else 0x8183, 1, len(packed), 0, 0)
            self.socket.sendto(head + query[12 : end + 5] + answers, client)
