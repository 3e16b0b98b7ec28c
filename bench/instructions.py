"""Instructions for each small request on `local`, by Valgrind: the slope between 1,000 and 11,000 of them."""

import re
import tempfile
from pathlib import Path

from support.load import ab
from support.nginx import Nginx

from .common import environment, sdproxy, show


def instructions(url: str, requests: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        counts = Path(folder, "counts")
        counting = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={counts}"]
        with sdproxy("sdp.busy_poll_us = 0", workers=1, prefix=counting, patience=120) as proxy:
            ab(proxy, url, 20, requests, "-k", env=environment("local"))
        return int(re.findall(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)[0])


with Nginx() as origin:
    urls = {"a hit": origin.url("/cached/1k"), "a forwarded request": origin.url("/1k")}
    show("instructions", {name: (instructions(url, 11_000) - instructions(url, 1000)) / 10_000 for name, url in urls.items()})
