"""A client that holds idle keep-alive connections: hold.py HOST PORT URL. Each line of input says how many."""

import socket
import sys

request = f"GET {sys.argv[3]} HTTP/1.1\r\nHost: origin\r\n\r\n".encode()
held: list[socket.socket] = []


def fetch_on(connections: list[socket.socket]) -> None:
    for one in connections:
        one.sendall(request)
    for one in connections:
        reply = one.recv(4096)
        while not reply.endswith(bytes(range(10))):
            reply += one.recv(4096) or sys.exit("a connection closed")
        assert reply.startswith(b"HTTP/1.1 200")


for line in sys.stdin:
    # Asked for no more than it has, it shows that every one is still served.
    if int(line) == len(held):
        for start in range(0, len(held), 100):
            fetch_on(held[start : start + 100])
    while len(held) < int(line):
        batch = [socket.socket() for _ in range(min(25, int(line) - len(held)))]
        for connection in batch:
            connection.setblocking(False)
            connection.connect_ex((sys.argv[1], int(sys.argv[2])))
            connection.setblocking(True)
        fetch_on(batch)
        held += batch
    print(len(held), flush=True)
