"""A large HTTPS hit from disk, beside Squid's ssl_bump and nginx. The proxy has one core; curl and the origin share another."""

import argparse
import contextlib
import os
import resource
import statistics
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from support.env import RELEASE, run
from support.nginx import Nginx

from . import peers
from .common import cpu_seconds, environment, show
from .peers import Contender, Setup, started
from .workloads import WrongReply

GIB = 1 << 30
# What sdproxy chooses, and the cheapest with AES instructions.
CIPHER = "TLS_AES_128_GCM_SHA256"
SITES = 'sites=[{hosts = ["127.0.0.1"]}]'


def sdproxy(setup: Setup, origin: Any, ca: Path) -> list[str]:
    return [*peers.sdproxy(setup), f"--set=https.trust_file={origin.certificate}", f"--set=https.ca_path={ca}", f"--set={SITES}"]


def squid(setup: Setup, origin: Any) -> list[str]:
    return peers.squid(setup, f"ssl-bump generate-host-certificates=off tls-cert={origin.certificate} tls-key={origin.root}/key.pem\n"
                              f"ssl_bump bump all\ntls_outgoing_options flags=DONT_VERIFY_PEER")


def nginx(setup: Setup, origin: Any) -> list[str]:
    return peers.nginx(setup, f"ssl; ssl_certificate {origin.certificate}; ssl_certificate_key {origin.root}/key.pem; ssl_protocols TLSv1.3;"
                              "ssl_buffer_size 256k; output_buffers 2 256k")


@dataclass
class Running:
    pid: int
    curl: list[str]
    env: dict[str, str]

    def hit(self, origin: Any) -> tuple[float, float]:
        """The CPU seconds of the proxy, and of it and the client together."""
        def spent() -> tuple[float, float, float]:
            return cpu_seconds(self.pid), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), cpu_seconds(origin.process.pid)

        before = spent()
        size = run(*self.curl, "-o/dev/null", "-w%{size_download}", env=self.env).stdout
        proxy, client, at_origin = (after - earlier for after, earlier in zip(spent(), before))
        if int(size) != GIB or at_origin > 0.005:
            raise WrongReply(f"{self.curl} gave no whole hit")
        return proxy, proxy + client


def start_all(stack: contextlib.ExitStack, origin: Any, core: int) -> dict[str, Running]:
    ca, path = origin.root / "ca", f"127.0.0.1:{origin.tls_port}/cached/huge"
    run(RELEASE / "bin/sdproxy", f"--set=https.ca_path={ca}", f"--set={SITES}", "ca", "init")
    (origin.root / "key.pem").chmod(0o644)
    ours, through = partial(sdproxy, origin=origin, ca=ca), f"-x PROXY https://{path} --cacert"
    ways = {Contender("intercepted tcp", ours): f"{through} {ca}/root.pem",
            Contender("intercepted local", ours, "local"): f"{through} {ca}/root.pem",
            Contender("mirror tcp", ours): f"http://PROXY/mirror/{path}",
            Contender("mirror local", ours, "local"): f"http://PROXY/mirror/{path}",
            Contender("Squid", partial(squid, origin=origin)): f"{through} {origin.certificate}",
            Contender("nginx", partial(nginx, origin=origin)): f"https://PROXY/cached/huge --cacert {origin.certificate}"}
    running = {}
    for one, words in ways.items():
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        disk.chmod(0o777)
        pid, address = stack.enter_context(started(one, core, origin.endpoint, True, False, disk))
        curl = ["curl", "-sSf", "--tls13-ciphers", CIPHER, *words.replace("PROXY", address).split()]
        running[one.name] = Running(pid, curl, environment(one.transport))
        for _ in range(2):  # A miss and a hit, with every byte compared.
            run("sh", "-c", f'"$@" | cmp - {origin.root}/huge', "sh", *curl, env=environment(one.transport))
            os.sync()
    return running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    load_core, proxy_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, [load_core])
    with Nginx() as origin, contextlib.ExitStack() as stack:
        with open(origin.root / "huge", "wb") as huge:
            huge.writelines(os.urandom(GIB // 64) for _ in range(64))
        running = start_all(stack, origin, proxy_core)
        samples = [{name: one.hit(origin) for name, one in running.items()} for _ in range(rounds)]
    proxy, both = ({name: statistics.median(sample[name][column] for sample in samples) for name in running} for column in (0, 1))
    show("the proxy's CPU ms for each GiB", proxy, 1000)
    show("the client's and the proxy's together", both, 1000)
    show("intercepted on tcp, as a share of (goals 0.5 and 1)", {name: proxy["intercepted tcp"] / proxy[name] for name in ["Squid", "nginx"]})
    show("both, as a share of the better peer's (goal 0.33)", {"mirror local": both["mirror local"] / min(both["Squid"], both["nginx"])})


main()
