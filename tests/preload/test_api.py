"""The socket API under libsdp.so. pytest itself is preloaded, so these sockets are SDP's."""

import ctypes
import errno
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.env import BUILD, HOST, IN_GUEST, LIBSDP, PATIENCE, RELEASE, SANITIZED, SDP_RUN, TRANSPORT, as_nobody, client_env, free_port, python, run, run_client
from support.wire import read_all

pytestmark = [pytest.mark.sdp, pytest.mark.plain]
libc = ctypes.CDLL(None, use_errno=True)


@pytest.fixture
def pair(listener):
    with socket.create_connection(listener.getsockname()) as client, listener.accept()[0] as server:
        assert client.getsockname() == server.getpeername() and client.getpeername() == listener.getsockname()
        yield client, server


@pytest.mark.iwarp
def test_random_calls_give_the_same_results_as_tcp():
    runtime = [line.split()[2] for line in run("ldd", BUILD / "bin/differential").stdout.splitlines() if "libasan" in line]
    # ASan must load first. TSan must not: it cannot see our lock from inside its own poll().
    env = {"LD_PRELOAD": ":".join([*runtime, str(BUILD / "lib/libsdp.so")])}
    # TSan would install its own handlers through our sigaction(), before it is ready to run instrumented code.
    env["TSAN_OPTIONS"] = "halt_on_error=1:handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
    out = run_client(BUILD / "bin/differential", HOST, free_port(), free_port(sdp=True), 0, 25 if IN_GUEST else 300, env=env).stdout
    assert out == "no difference\n"


def test_waitall_timeouts_and_dontwait(pair):
    client, server = pair
    with pytest.raises(BlockingIOError):
        server.recv(1, socket.MSG_DONTWAIT)
    for option, call in [(socket.SO_RCVTIMEO, lambda: client.recv(1)), (socket.SO_SNDTIMEO, lambda: client.sendall(bytes(64 << 20)))]:
        client.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", 0, 100_000))
        with pytest.raises(BlockingIOError):
            call()
    threading.Thread(target=lambda: [server.send(bytes([n])) for n in range(200)]).start()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 0))
    assert client.recv(200, socket.MSG_WAITALL | socket.MSG_PEEK) == client.recv(200, socket.MSG_WAITALL) == bytes(range(200))


@pytest.mark.parametrize("restart", [False, True])
def test_a_signal_interrupts_a_read_unless_its_handler_restarts(pair, restart):
    client, server = pair
    previous = signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.siginterrupt(signal.SIGUSR1, not restart)
    # siginterrupt() reaches sigaction() inside the C library, so the same action is installed again by the front door.
    action = ctypes.create_string_buffer(256)
    libc.sigaction(signal.SIGUSR1, None, action)
    libc.sigaction(signal.SIGUSR1, action, None)
    done, main = threading.Event(), threading.get_ident()

    def pester():
        for _ in range(20):
            if done.wait(0.02):
                return
            signal.pthread_kill(main, signal.SIGUSR1)
        server.send(b"x")

    thread = threading.Thread(target=pester)
    thread.start()
    result = libc.read(client.fileno(), ctypes.create_string_buffer(1), 1)
    error = ctypes.get_errno()
    done.set()
    thread.join()
    signal.signal(signal.SIGUSR1, previous)
    assert result == 1 if restart else (result, error) == (-1, errno.EINTR)


def test_edge_triggered_and_nested_epoll(pair):
    client, server = pair
    with select.epoll() as inner, select.epoll() as outer:
        inner.register(server, select.EPOLLIN | select.EPOLLET)
        outer.register(inner, select.EPOLLIN)
        for _ in range(2):
            assert outer.poll(0) == inner.poll(0) == []
            client.send(b"edge")
            assert outer.poll(PATIENCE) == [(inner.fileno(), select.EPOLLIN)]
            assert select.select([inner], [], [], 0)[0] == [inner]
            assert inner.poll(0) == [(server.fileno(), select.EPOLLIN)]


def test_ppoll_and_pselect_unblock_signals(pair):
    previous = signal.signal(signal.SIGUSR2, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    fd, none_blocked = pair[0].fileno(), bytes(128)
    for call in [lambda: libc.ppoll(ctypes.create_string_buffer(struct.pack("ihh", fd, select.POLLIN, 0)), 1, None, none_blocked),
                 lambda: libc.pselect(fd + 1, ctypes.create_string_buffer((1 << fd).to_bytes(4096, "little")), None, None, None, none_blocked)]:
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR2)
        assert (call(), ctypes.get_errno()) == (-1, errno.EINTR)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR2])
    signal.signal(signal.SIGUSR2, previous)


def test_many_threads(listener):
    def echo(_):
        with listener.accept()[0] as server:
            while data := server.recv(9000):
                server.sendall(data)

    def talk(number):
        with socket.create_connection(listener.getsockname()) as client:
            for size in [1, 70000, 10] * 5:
                client.sendall(message := bytes([number]) * size)
                assert client.recv(size, socket.MSG_WAITALL) == message

    with ThreadPoolExecutor(32) as threads:
        list(zip(threads.map(echo, range(16)), threads.map(talk, range(16))))


@pytest.mark.parametrize("close", ["libc.syscall(3 if os.uname().machine == 'x86_64' else 57, fd)", "libc.close_range(3, -1, 0)"])
def test_other_ways_to_close(listener, close):
    child = subprocess.Popen(python(f"""
        import ctypes, os, socket, sys
        libc, fd = ctypes.CDLL(None), socket.create_connection({listener.getsockname()}).detach()
        os.write(fd, b"before")
        {close}
        assert os.open(os.devnull, os.O_WRONLY) == fd and os.write(fd, b"lost") == 4
        sys.stdin.read()"""), env=client_env(), stdin=subprocess.PIPE)
    assert read_all(listener.accept()[0]) == b"before"
    child.communicate()
    assert child.returncode == 0


@pytest.mark.parametrize("leave", ["libc.exit(0)", "os._exit(0)"])
@pytest.mark.iwarp
def test_what_is_written_just_before_exit_arrives(listener, nginx, leave):
    child = subprocess.Popen(python(f"""
        import ctypes, os, socket
        libc, client = ctypes.CDLL(None), socket.create_connection({listener.getsockname()})
        client.sendfile(open("{nginx.root}/1m", "rb"))
        client.sendall(b"end")
        {leave}"""), env=client_env())
    assert read_all(listener.accept()[0]) == (nginx.root / "1m").read_bytes() + b"end"
    assert child.wait() == 0


@pytest.mark.iwarp
def test_a_forked_child_closes_uses_and_makes_connections(listener):
    child = subprocess.Popen(python(f"""
        import os, socket
        kept, given = (socket.create_connection({listener.getsockname()}) for _ in range(2))
        if os.fork() == 0:
            kept.close()
            given.sendall(given.recv(5, socket.MSG_WAITALL).upper())
            socket.create_connection({listener.getsockname()}).sendall(b"own")
            os._exit(0)
        given.close()
        assert os.wait()[1] == 0
        kept.sendall(b"parent")"""), env=client_env())
    kept, given = listener.accept()[0], listener.accept()[0]
    given.sendall(b"child")
    assert [read_all(one) for one in (given, listener.accept()[0], kept)] == [b"CHILD", b"own", b"parent"]
    assert child.wait() == 0


def test_stdio_and_a_passed_descriptor_use_the_bridge(listener):
    child = subprocess.Popen(python(f"""
        import ctypes, os, socket
        libc = ctypes.CDLL(None)
        libc.fdopen.restype = ctypes.c_void_p
        passed, buffered = (socket.create_connection({listener.getsockname()}) for _ in range(2))
        here, there = socket.socketpair()
        socket.send_fds(here, [b"."], [passed.fileno()])
        os.write(socket.recv_fds(there, 1, 1)[1][0], b"passed")
        assert passed.getpeername() == {listener.getsockname()}
        passed.shutdown(socket.SHUT_WR)
        libc.fputs(b"flushed only at exit", ctypes.c_void_p(libc.fdopen(buffered.detach(), b"w")))"""), env=client_env())
    assert [read_all(listener.accept()[0]) for _ in range(2)] == [b"passed", b"flushed only at exit"]
    assert child.wait() == 0


@pytest.mark.parametrize("last", ["cat <&3; true", pytest.param("exec cat <&3", marks=pytest.mark.local)])
def test_a_socket_crosses_exec(proxy, nginx, last):
    script = f"exec 3<>/dev/tcp/{proxy.host}/{proxy.port}; printf 'GET {nginx.url('/1m')} HTTP/1.0\\r\\n\\r\\n' >&3; {last}"
    assert run_client("bash", "-c", script, text=False).stdout.endswith((nginx.root / "1m").read_bytes())
    assert proxy.accepted_elsewhere() == 0


def test_both_falls_back_quietly_and_sdp_says_why(start_proxy, nginx):
    proxy = start_proxy("server.transports = ['tcp']")
    curl = ["curl", "-sf", "-x", proxy.url, nginx.url("/10"), "-o", os.devnull]
    assert run_client(*curl, env={"LIBSDP_CONFIG_FILE": os.devnull}).stderr == ""
    assert f"libsdp: cannot connect to {proxy.endpoint} over SDP: Connection refused" in run_client(*curl, status=7).stderr
    verbose = run_client(SDP_RUN, "-v", *curl, env={"LIBSDP_CONFIG_FILE": os.devnull}).stderr
    assert verbose == f"libsdp: connecting to {proxy.endpoint} over tcp\n"


@pytest.mark.local
def test_a_silent_listener_delays_only_the_first_connect(origin):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent:
        silent.bind(f"\0sdp/{origin.endpoint}")
        silent.listen()
        run_client(*python(f"    import socket; [socket.create_connection(('127.0.0.1', {origin.port})) for _ in range(3)]"),
                   env={"LIBSDP_CONFIG_FILE": os.devnull})
        assert all(origin.accept() for _ in range(3))
        assert [bool(select.select([silent], [], [], 0)[0] and silent.accept()) for _ in range(2)] == [True, False]


@pytest.mark.local
def test_a_both_listener_takes_either_transport():
    port = free_port()
    server = subprocess.Popen(python(f"""
        import socket
        listener = socket.create_server(("127.0.0.1", {port}))
        print(flush=True)
        for _ in range(2): listener.accept()[0].send(b"HTTP/1.0 200 OK\\r\\n\\r\\nhi")"""), env=client_env(LIBSDP_CONFIG_FILE=os.devnull), stdout=subprocess.PIPE)
    server.stdout.readline()
    reader = python(f"    import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(99)[-2:])")
    assert run(*reader).stdout == run_client(*reader, env={"SIMPLE_LIBSDP": "1"}).stdout == "b'hi'\n"
    assert server.wait() == 0


@pytest.mark.local
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another user")
@pytest.mark.parametrize("transports, trusted", [("['local']", False), ("['local', 'tcp']", True)])
def test_another_users_listener_is_trusted_only_if_it_owns_the_port(start_proxy, nginx, tmp, transports, trusted):
    proxy = start_proxy(f"server.transports = {transports}", prefix=as_nobody(), program=shutil.copy(RELEASE / "bin/sdproxy", tmp))
    result = run_client("curl", "-sf", "-x", proxy.url, nginx.url("/10"), status=0 if trusted else 7)
    assert ("do not trust" in result.stderr) != trusted


@pytest.mark.local
def test_a_bad_line_gets_one_message_and_the_program_runs(proxy, nginx, tmp):
    (tmp / "conf").write_text("use sdp client * *:*\nuse sdp client * nowhere:1\n")
    result = run_client("curl", "-sf", "-x", proxy.url, nginx.url("/10"), nginx.url("/10"), env={"LIBSDP_CONFIG_FILE": str(tmp / "conf")})
    assert result.stderr == f"libsdp: {tmp}/conf:2: the address must be *, an IP address or ADDRESS/PREFIX\n"


def test_a_program_without_sockets_is_left_alone():
    # No pipeline: the shell would hold the pipes' ends for a moment, and they would be listed.
    shell, *listed = run_client("sh", "-c", "echo $$; ls /proc/$$/task; ls /proc/$$/fd; true").stdout.split()
    assert listed == [shell, "0", "1", "2"]


@pytest.mark.local
@pytest.mark.parametrize("program, reason", [("/sbin/ldconfig", "is statically linked"), ("promtool", "written in Go"), ("./script", "is run by promtool, which is written in Go")])
def test_sdp_run_warns_of_a_program_that_it_cannot_reach_and_strict_refuses_it(tmp, program, reason):
    (tmp / "script").write_text("#!/usr/bin/env promtool\n")
    (tmp / "script").chmod(0o755)
    options = {"env": os.environ | {"LIBSDP_CONFIG_FILE": os.devnull}, "cwd": tmp}
    warned = run(BUILD / "bin/sdp-run", program, "--version", status=None, **options)
    assert warned.returncode != 126 and reason in warned.stderr
    refused = run(BUILD / "bin/sdp-run", "--strict", program, "--version", status=126, **options)
    assert reason in refused.stderr and refused.stderr.count("\n") == 1 and not refused.stdout


@pytest.mark.local
def test_sdp_runs_own_errors(tmp):
    sdp_run = BUILD / "bin/sdp-run"
    assert run(RELEASE / "bin/sdp-run", "--strict", "--", "echo", "--verbose", "--", "x").stdout == "--verbose -- x\n"
    assert "No such file" in run(sdp_run, tmp / "missing", status=127).stderr
    assert "which program" in run(sdp_run, status=2).stderr


@pytest.mark.local
@pytest.mark.parametrize("user", ["self", "nobody"])
def test_a_bare_log_name_is_not_in_the_working_directory(tmp, user):
    name, prefix = f"libsdp-test-{os.getpid()}.log", as_nobody() if user == "nobody" else []
    uid = 65534 if prefix else os.geteuid()
    log = Path(f"/tmp/{name}.{uid}" if uid else f"/var/log/{name}")
    (tmp / "conf").write_text(f"log min-level 9 destination file {name}\nuse sdp client * *:*")
    env = {"LIBSDP_CONFIG_FILE": str(tmp / "conf"), "LD_PRELOAD": shutil.copy(LIBSDP, tmp)}
    curl = [*prefix, "curl", "-s", f"127.0.0.1:{free_port()}"]
    try:
        assert run_client(*curl, env=env, cwd=tmp, status=7).stderr == ""
        assert "cannot connect" in log.read_text() and not (tmp / name).exists()
        if prefix:
            # A file that another user put there is not written to.
            log.unlink()
            log.touch()
            log.chmod(0o666)
            assert "cannot connect" in run_client(*curl, env=env, status=7).stderr and log.read_text() == ""
    finally:
        log.unlink(missing_ok=True)


@pytest.mark.parametrize("write, read", [("pwritev2", "preadv2"), ("syscall", "syscall"), ("__write", "__read"), ("aio_write", "aio_read")])
def test_rarer_ways_to_write_and_read(listener, write, read):
    with subprocess.Popen([RELEASE / "bin/rare_calls", "echo", f"{HOST}:{listener.getsockname()[1]}", write, read], env=client_env()) as client:
        with listener.accept()[0] as server:
            server.sendall(b"hello")
            assert read_all(server) == b"hello"
    assert client.returncode == 0


def test_a_socket_that_lands_on_a_standard_stream_works_with_stdio(listener):
    run_client(*python(f"""
        import ctypes, os, socket
        os.close(1)
        assert socket.create_connection({listener.getsockname()}).detach() == 1
        ctypes.CDLL(None).puts(b"by stdio")"""))
    assert read_all(listener.accept()[0]) == b"by stdio\n"


def test_calls_that_an_older_c_library_lacks():
    out = run_client(RELEASE / "bin/rare_calls", "newer-calls", env={"LD_PRELOAD": f"{LIBSDP}:{RELEASE}/lib/libolder_c_library.so"}).stdout
    assert out == "epoll_pwait2 1, close_range 0, closefrom closed, _Fork Function not implemented\n"


def test_rdma_core_is_loaded_only_for_a_verbs_socket(listener):
    out = run_client(*python(f"""
        import socket
        def loaded(): return "libibverbs" in open("/proc/self/maps").read()
        client = socket.socket()
        print(loaded())
        client.connect({listener.getsockname()})
        print(loaded())""")).stdout
    assert out.split() == ["False", str(TRANSPORT == "verbs")]


def test_a_program_keeps_the_libibverbs_that_it_ships(listener, tmp):
    system = next(line.split()[2] for line in run("ldd", RELEASE / "bin/sdproxy").stdout.splitlines() if "libibverbs" in line)
    own = shutil.copy(system, tmp)
    out = run_client(*python(f"""
        import ctypes, socket
        ctypes.CDLL("{own}")
        socket.create_connection({listener.getsockname()}).send(b"x")
        print(*{{line.split()[-1] for line in open("/proc/self/maps") if "libibverbs.so" in line}})""")).stdout
    assert out == f"{own}\n" and listener.accept()[0].recv(1) == b"x"
