"""What a program's forks, threads and exit do to its connections: the same as on TCP."""

import os
import signal
import socket
import subprocess
import time

import pytest
from support.env import HOST, IN_GUEST, PATIENCE, RELEASE, client_env, free_port, python, run_client

pytestmark = pytest.mark.sdp


@pytest.mark.plain
@pytest.mark.iwarp
@pytest.mark.parametrize("door", ["PUT", "CONNECT"])
def test_an_upload_arrives_whole_after_its_client_has_exited(proxy, origin, door):
    size = 1 << 20 if IN_GUEST else 10_000_000
    origin.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    target = origin.url() if door == "PUT" else origin.endpoint
    length = f"Content-Length: {size}\\r\\n" if door == "PUT" else ""
    for _ in range(1 if IN_GUEST else 3):
        with subprocess.Popen(python(f"""
                import socket
                client = socket.create_connection(("{proxy.host}", {proxy.port}))
                client.sendall(b"{door} {target} HTTP/1.1\\r\\nHost: a\\r\\n{length}\\r\\n")
                if "{door}" == "CONNECT": client.recv(100)
                client.sendall(bytes({size - 3}) + b"end")"""), env=client_env()) as client:
            wire = origin.expect(whole=False)[1] if door == "PUT" else origin.accept()
            # The origin reads only as much as lets the client finish, so that the proxy still holds the tail.
            left = size
            while client.poll() is None and left > 1 << 16:
                left -= len(wire.read(1 << 16))
                time.sleep(0.001 if left > 1 << 20 else 0.03)
        assert client.returncode == 0 and wire.read(left).endswith(b"end")
        wire.close()


def test_a_peer_that_has_exited_is_no_error_until_it_is_written_to(listener):
    run_client(*python(f"    import socket; socket.create_connection({listener.getsockname()}).send(b'last')"))
    with listener.accept()[0] as server:
        assert (server.recv(9), server.recv(9), server.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)) == (b"last", b"", 0)
        with pytest.raises(BrokenPipeError):
            for _ in range(PATIENCE * 100):
                server.send(b"x")
                time.sleep(0.01)
