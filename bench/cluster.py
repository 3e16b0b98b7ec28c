"""Sixteen clients want one file at once: with a member beside each, and through one Squid or nginx, and by BitTorrent. Every link has one rate."""

import argparse
import contextlib
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from support.cluster import Cluster
from support.env import accepts_tcp, eventually, free_port
from support.files import MIB, FileOrigin, content
from support.lan import Lan

from . import peers
from .common import show
from .workloads import WrongReply

CLIENTS = 16
DIRECT, OURS, TORRENT = "one client, direct", "sdproxy tcp", "BitTorrent"
BUILDING = threading.Lock()


def seconds_for(places: list[Any], original: Path, *curl: str) -> float:
    """Until the last client has the file, with every byte compared."""
    began, clients = time.monotonic(), []
    for place in places:
        with place.entered():
            clients.append(subprocess.Popen(["sh", "-c", f'curl -sSf "$@" | cmp - {original}', "sh", *curl]))
    if any([client.wait() for client in clients]):
        raise WrongReply(f"curl {curl} did not give the file")
    return time.monotonic() - began


@contextlib.contextmanager
def one_cache(name: str, place: Any, origin: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, tempfile.TemporaryDirectory(dir="/var/tmp") as disk:
        for path in (folder, disk):
            os.chmod(path, 0o777)
        setup = peers.Setup(Path(folder), free_port(), origin, True, False, Path(disk), place.address, collapse=True)
        with place.entered():
            process = subprocess.Popen(peers.squid(setup) if name == "Squid" else peers.nginx(setup), stderr=subprocess.DEVNULL, start_new_session=True)
            eventually(lambda: accepts_tcp(setup.port, place.address))
        try:
            yield f"{place.address}:{setup.port}"
        finally:
            os.killpg(process.pid, 9)
            process.wait()


def by_bittorrent(seed: Any, places: list[Any], original: Path) -> float:
    """Until the last peer has the file. All know of each other from the start."""
    import libtorrent  # Only this row needs it.

    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, contextlib.ExitStack() as stack:
        layout, torrent, hosts, swarm = libtorrent.file_storage(), Path(folder, "torrent"), [seed, *places], []
        libtorrent.add_files(layout, str(original))
        maker = libtorrent.create_torrent(layout, flags=libtorrent.create_torrent.v1_only)
        libtorrent.set_piece_hashes(maker, str(original.parent))
        torrent.write_bytes(libtorrent.bencode(maker.generate()))
        for number, host in enumerate(hosts):
            command = [sys.executable, str(Path(__file__).with_name("torrent.py")), str(torrent), str(original.parent) if host is seed else f"{folder}/{number}",
                       host.address, *(other.address for other in hosts[:number])]
            with host.entered():
                swarm.append(stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)))

        def hear(word: bytes) -> None:
            if any(not peer.stdout or peer.stdout.readline() != word for peer in swarm):
                raise WrongReply("a BitTorrent peer ended early")

        hear(b"ready\n")
        began = time.monotonic()
        for peer in swarm:
            assert peer.stdin
            peer.stdin.write(b"\n")
        hear(b"done\n")
        seconds = time.monotonic() - began
    return seconds


def race(lan: Any, rate: float, original: Path, way: str) -> tuple[float, float]:
    """The seconds taken, and the files sent by the origin. Each way has hosts of its own."""
    with BUILDING:
        origin_place, cache_place, *places = hosts = [lan.add() for _ in range(2 + CLIENTS)]
        for place in hosts:
            lan.limit(place, rate)
    size = original.stat().st_size
    if way == TORRENT:
        seconds = by_bittorrent(origin_place, places, original)
        print(f"{way}: {seconds:.1f} s", flush=True)
        return seconds, math.nan
    with contextlib.ExitStack() as stack:
        with origin_place.entered():
            origin = stack.enter_context(FileOrigin(80, origin_place.address))
        origin.add("model", size, fields={"Cache-Control": "max-age=86400", "Accept-Ranges": "bytes"})
        if way == DIRECT:
            places, through = places[:1], []
        elif way == OURS:
            cluster = stack.enter_context(Cluster())
            for place in places:
                cluster.start_on(place, [one.address for one in places])
            through = ["-x", "127.0.0.1:3128"]
        else:
            through = ["-x", stack.enter_context(one_cache(way, cache_place, f"{origin_place.address}:80"))]
        result = seconds_for(places, original, *through, origin.url("model")), origin.sent / size
    print(f"{way}: {result[0]:.1f} s; the origin sent {result[1]:.3f} times the file", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the file's size")
    parser.add_argument("--rate", type=float, default=10, help="of each link, in MiB/s; this host must move 16 times that with CPU to spare")
    parser.add_argument("--peers", nargs="*", default=["Squid", "nginx"], choices=["Squid", "nginx"])
    options = parser.parse_args()
    with Lan() as lan, tempfile.NamedTemporaryFile(dir="/dev/shm") as original, ThreadPoolExecutor() as pool:
        original.writelines(content("model", 1, 0, options.mib * MIB))
        original.flush()
        timed = partial(race, lan, options.rate * MIB, Path(original.name))
        direct, ours = timed(DIRECT)[0], timed(OURS)[0]
        show("the cluster's time, in direct downloads (goal 1.5)", {OURS: ours / direct})
        show("times sooner than (goal 1)", {TORRENT: timed(TORRENT)[0] / ours})
        # Together, since each takes long and waits only for its own link.
        show("times sooner than (goal 8)", {name: seconds / ours for name, (seconds, _) in zip(options.peers, pool.map(timed, options.peers))})


main()
