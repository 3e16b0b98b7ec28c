import contextlib
import fcntl
import os
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "build"
BUILD = ROOT / os.environ.get("BUILD", "build")
SANITIZED = BUILD != RELEASE
LIBSDP = Path(os.environ.get("LIBSDP", RELEASE / "lib/libsdp.so"))
SDP_RUN = LIBSDP.parent.parent / "bin/sdp-run"
JITTER = {"LD_PRELOAD": str(RELEASE / "lib/libjitter.so")}  # See jitter.cpp.
PROXY_ENV = JITTER if "JITTER" in os.environ else {}
TRANSPORT = os.environ.get("TRANSPORT", "tcp")
SHARED_LINKS = os.environ.get("LIBSDP_SHARE_LINKS") != "0"
IN_GUEST = "RDMA_GUEST" in os.environ
IWARP = os.environ.get("RDMA_DRIVER") == "siw"
HOST = os.environ["RDMA_ADDRESS"] if TRANSPORT == "verbs" else "127.0.0.1"
HOST6 = os.environ.get("RDMA_ADDRESS6") if TRANSPORT == "verbs" else "::1"
PINS_FREELY = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] == resource.RLIM_INFINITY
PATIENCE = 90 if IN_GUEST else 40 if SANITIZED else 20
# For a staged time that the proxy must beat.
SLOWDOWN = 4 if IN_GUEST else 1


def _own_ports(first, end, block=50):
    """From blocks that no other test process has. A lock on a file holds each, as that is the same in every network namespace."""
    held = []
    for start in range(first, end, block):
        lock = open(Path(tempfile.gettempdir(), f".sdproxy-test-ports-{os.getuid()}-{start}"), "w")
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            lock.close()
            continue
        held.append(lock)
        yield from range(start, start + block)


# tests/libsdp.conf sends the first range over SDP and the second over TCP. Both lie below the ephemeral ports.
_sdp_ports, _tcp_ports, _ports_lock = _own_ports(20000, 30000), _own_ports(10000, 20000), threading.Lock()


def sized(small, full):
    """A case that is slow only through its size runs small under emulation, but for `scripts/test long`."""
    return small if IN_GUEST and not os.environ.get("FULL_SIZE") else full


def long(usual, full):
    """For a size that is too much for every run, on any machine."""
    return full if os.environ.get("FULL_SIZE") and not IN_GUEST else usual


def free_port(sdp=False):
    with _ports_lock:
        for port in _sdp_ports if sdp else _tcp_ports:
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind(("0.0.0.0", port))
                return port
    raise OSError("the tests have used up their ports")


@contextlib.contextmanager
def holding_port(port):
    """For a port that a stored sample names, which two suites may want at once."""
    with socket.socket(socket.AF_UNIX) as lock:

        def is_ours():
            with contextlib.suppress(OSError):
                lock.bind(f"\0sdproxy-test-port-{port}")
                return True

        eventually(is_ours, 10 * PATIENCE)
        yield port


def eventually(check, timeout=PATIENCE):
    """Returns the first true result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.1 if IN_GUEST else 0.02)
    return result


def accepts_tcp(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def client_env(**extra):
    """The environment of a client program, for this run's transport."""
    preload = {"LD_PRELOAD": str(LIBSDP), "LIBSDP_CONFIG_FILE": str(ROOT / "tests/libsdp.conf"), "LIBSDP_TRANSPORT": TRANSPORT}
    return os.environ | (preload if TRANSPORT != "tcp" else {}) | extra


def run(*command, status=0, **options):
    """Pass status=None to accept any."""
    options = {"text": True, "timeout": 3 * PATIENCE} | options
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert status in (None, result.returncode), f"{command} gave {result.returncode}:\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result


def run_client(*command, env=None, **options):
    return run(*command, env=client_env(**(env or {})), **options)


def python(code, *arguments):
    """The command for an indented piece of Python."""
    return [sys.executable, "-Sc", "if True:\n" + code, *map(str, arguments)]


def as_nobody():
    """A command prefix. Root is exempt from some limits, and some servers refuse to be it."""
    return ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
