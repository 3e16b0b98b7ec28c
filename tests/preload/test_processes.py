"""What a program's forks, threads and exit do to its connections: the same as on TCP."""

import signal
import socket
import subprocess
import time

import pytest
from support.env import HOST, IN_GUEST, PATIENCE, RELEASE, client_env, python, run_client
from support.wire import read_all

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


def leave(listener, how):
    return subprocess.Popen([RELEASE / "bin/rare_calls", "leave", f"{HOST}:{listener.getsockname()[1]}", how], env=client_env())


# A verbs connection does not cross exec.
EXECS = [pytest.param(how, marks=pytest.mark.local) for how in ["execl", "execlp", "execle", "fexecve"]]


@pytest.mark.parametrize("how", ["daemon", "_Fork", "clone", "SYS_clone", "pthread_exit", "quick_exit", "SYS_exit_group", *EXECS])
def test_each_way_to_fork_exec_or_end_loses_nothing(listener, how):
    with leave(listener, how) as program:
        assert read_all(listener.accept()[0]) == b"beforeafter"
        assert program.wait(PATIENCE) == 0


def test_sigterm_ends_a_program_whose_main_thread_has_left(listener):
    with leave(listener, "pthread_exit-and-wait") as program, listener.accept()[0] as server:
        assert server.recv(11, socket.MSG_WAITALL) == b"beforeafter"
        program.terminate()
        assert program.wait(PATIENCE) == -signal.SIGTERM


@pytest.mark.parametrize("then", ["os.wait()", pytest.param("os._exit(0)", marks=pytest.mark.local)])
def test_a_fork_with_600_sockets_leaves_the_program_its_descriptors(listener, then):
    code = f"""
        import os, socket
        clients = [socket.create_connection({listener.getsockname()}) for _ in range(600)]
        is_child = os.fork() == 0
        files = [os.open(os.devnull, os.O_RDONLY) for _ in range(380)]
        if not is_child:
            print("forked", flush=True)
            {then}
        else:
            for client in clients:
                client.sendall(client.recv(9).upper())"""
    with subprocess.Popen(["prlimit", "--nofile=1024:1024", *python(code)], env=client_env(), stdout=subprocess.PIPE) as program:
        servers = [listener.accept()[0] for _ in range(600)]
        assert program.stdout.readline() == b"forked\n"
        if "exit" in then:
            assert program.wait(PATIENCE) == 0
        for number, server in enumerate(servers):
            server.send(b"n%d" % number)
        assert [read_all(server) for server in servers] == [b"N%d" % number for number in range(600)]
    assert program.returncode == 0
    for server in servers:
        server.close()
