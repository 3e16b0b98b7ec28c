"""Real Squid beside sdproxy with the imported config, in a network namespace that has no way out."""

import contextlib
import random
import socket
import subprocess
import threading

from .dns import Dns
from .env import BUILD, accepts_tcp, eventually, run
from .lan import Host
from .proxy import Proxy
from .wire import Wire, basic

CLIENTS = ["127.0.0.1", "10.1.0.5", "10.1.0.77", "10.1.3.200", "10.2.0.9", "172.16.9.9", "192.168.1.20", "192.168.1.130", "203.0.113.9"]
NAMES = {
    "mirror.debian.test": ["198.18.0.1"], "debian.test": ["198.18.0.1"], "notdebian.test": ["198.18.0.2"], "pypi.test": ["198.18.0.2"],
    "files.pypi.test": ["198.18.0.2"], "hub.models.test": ["198.18.0.3"], "cdn-7.models.test": ["198.18.0.3"], "ads.test": ["198.18.0.4"],
    "x.ads.test": ["198.18.0.4"], "tracker.test": ["198.18.0.4"], "games.test": ["198.18.0.5"], "wiki.corp.test": ["10.9.0.1"],
    "vault.corp.test": ["10.9.0.66"], "mixed.test": ["198.18.0.1", "10.9.0.66"], "nowhere.test": [],
}
REVERSE = {"198.18.0.4": "x.ads.test", "198.18.0.1": "mirror.debian.test"}
SERVERS = sorted({address for addresses in NAMES.values() for address in addresses})
PORTS = [80, 80, 80, 443, 443, 22, 25, 563, 1024, 8080, 8443]
PATHS = ["/", "/", "/dists/Release", "/setup.exe", "/SETUP.EXE", "/setup.%65xe", "/a.iso?x=1", "/admin/", "/get?file=a.mp3", "/v2/model", "/a%0Aadmin"]
METHODS = ["GET"] * 6 + ["CONNECT"] * 3 + ["HEAD", "POST", "PUT", "DELETE", "PURGE"]
USERS = ["alice", "bob", "carol"]
LOGINS = [None] * 4 + ["alice:pw", "alice:pw", "Alice:pw", "bob:pw", "carol:pw", "bob:wrong", "eve:pw"]
PARENT = "198.18.9.1"
SQUID_PORT, OUR_PORT = 3128, 13128


def seeded_requests(seed, count):
    """Each is (client, method, target, login)."""
    pick = random.Random(seed).choice
    for _ in range(count):
        host, port, method = pick([*NAMES, *NAMES, *SERVERS]), pick(PORTS), pick(METHODS)
        if host in NAMES:
            host = pick([host] * 6 + [host.upper(), host + "."])
        target = f"{host}:{port}" if method == "CONNECT" else f"http://{host}{pick(['', ':80']) if port == 80 else f':{port}'}{pick(PATHS)}"
        yield pick(CLIENTS), method, target, pick(LOGINS)


def _answer(listener, is_parent):
    """The parent wants a login of any kind."""

    def serve(wire):
        with contextlib.suppress(Exception), contextlib.closing(wire):
            challenges = is_parent and not wire.head()["Proxy-Authorization"]
            if not is_parent:
                wire.head()
            wire.respond(407 if challenges else 200, {"Cache-Control": "no-store", "Connection": "close", "Proxy-Authenticate": 'Basic realm="x"'})

    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=serve, args=[Wire(listener.accept()[0])], daemon=True).start()


class Site(contextlib.ExitStack):
    def __enter__(self):
        host = Host()
        self.callback(host.namespace.close)
        host.batch("ip", "link set lo up", *(f"address add {one}/32 dev lo" for one in [*CLIENTS[1:], *SERVERS, PARENT]))
        self.enter_context(host.entered())
        records = {name.removesuffix(".test"): (60, addresses) for name, addresses in NAMES.items()}
        self.dns = Dns(records, port=53, reverse=REVERSE)
        for address in [*((server, port) for server in SERVERS for port in set(PORTS)), (PARENT, 8000)]:
            listener = self.enter_context(socket.create_server(address))
            self.callback(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=_answer, args=[listener, address[0] == PARENT], daemon=True).start()
        return self

    def start(self, conf, folder):
        """Returns what the import printed."""
        (folder / "tested.conf").write_text(f"include {conf}\ndns_nameservers 127.0.0.1\naccess_log none\n")
        (folder / "run.conf").write_text(f"include {folder}/tested.conf\ncache_log {folder}/cache.log\npid_filename none\npinger_enable off\n"
                                         "visible_hostname squid.test\nmax_filedescriptors 1024\n")
        squid = subprocess.Popen(["squid", "-N", "-n", folder.name.replace("_", ""), "-f", folder / "run.conf"], stderr=subprocess.DEVNULL)
        self.callback(squid.wait)
        self.callback(squid.kill)
        imported = run(BUILD / "bin/sdproxy", "import-squid", folder / "tested.conf")
        self.proxy = Proxy(imported.stdout, port=OUR_PORT)
        self.callback(self.proxy.stop)
        eventually(lambda: squid.poll() is not None or accepts_tcp(SQUID_PORT))
        assert squid.poll() is None, (folder / "cache.log").read_text()
        return imported

    @staticmethod
    def verdict(port, client, method, target, login):
        with socket.create_connection(("127.0.0.1", port), source_address=(client, 0)) as connection:
            fields = {"Host": target.split("/")[2] if "/" in target else target} | (basic(login) if login else {})
            status = Wire(connection).request(method, target, fields | ({"Content-Length": 0} if method in ("POST", "PUT") else {})).head().status
        return "served" if status in (200, 404) else "refused" if status in (403, 407) else "unreachable" if status in (500, 502, 503) else status
