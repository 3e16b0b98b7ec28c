"""Hosts on one switch, each a network namespace with no way out. They go when the last process in them ends."""

import contextlib
import ctypes
import os

from .env import run

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _returning():
    with open("/proc/thread-self/ns/net") as before:
        try:
            yield
        finally:
            _check(_libc.setns(before.fileno(), CLONE_NEWNET))


class Host:
    def __init__(self, address=None):
        self.address = address
        with _returning():
            _check(_libc.unshare(CLONE_NEWNET))
            self.namespace = open("/proc/thread-self/ns/net")
        self.path = f"/proc/{os.getpid()}/fd/{self.namespace.fileno()}"

    @contextlib.contextmanager
    def entered(self):
        """Sockets, threads and processes that this thread makes meanwhile are on this host."""
        with _returning():
            _check(_libc.setns(self.namespace.fileno(), CLONE_NEWNET))
            yield

    def batch(self, program, *lines):
        with self.entered():
            run(program, "-batch", "-", input="\n".join(lines))


class Lan:
    def __init__(self):
        self.switch, self.hosts = Host(), []
        self.switch.batch("ip", "link add name switch type bridge", "link set switch up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in [self.switch, *self.hosts]:
            host.namespace.close()

    def add(self):
        host = Host(f"10.77.0.{len(self.hosts) + 1}")
        host.port = f"port{len(self.hosts)}"
        self.hosts.append(host)
        self.switch.batch("ip", f"link add name {host.port} type veth peer name eth0 netns {host.path}",
                          f"link set {host.port} master switch up")
        host.batch("ip", "link set lo up", f"address add {host.address}/24 dev eth0", "link set eth0 up")
        return host

    def limit(self, host, bytes_per_second):
        """Both ways. The queues are deep, as a lossless fabric drops nothing."""
        shaper = f"root tbf rate {int(bytes_per_second * 8)} burst 128k limit 64m"
        host.batch("tc", f"qdisc replace dev eth0 {shaper}")
        self.switch.batch("tc", f"qdisc replace dev {host.port} {shaper}")
