import json
import subprocess

import pytest
from support.env import BUILD, HOST, PINS_FREELY, SHARED_LINKS, TRANSPORT, free_port, run

PERF = BUILD / "bin/sdp-perf"
pytestmark = pytest.mark.plain


def test_each_mode_and_each_failure():
    port = free_port()
    options = ["-t", TRANSPORT, "-p", port, *([] if SHARED_LINKS else ["--plain"])]
    assert "refused" in run(PERF, "lat", HOST, *options, status=6).stderr
    server = subprocess.Popen([PERF, "lat", "--bind", HOST, "-p", str(port)], stderr=subprocess.PIPE)
    try:
        server.stderr.readline()
        assert "in use" in run(PERF, "lat", "--bind", HOST, "-p", port, status=9).stderr
        report = json.loads(run(PERF, "lat", HOST, *options, "-n", 300, "-H", "--json").stdout)
        (row,) = report["results"]
        assert 0 < row["best_us"] <= row["typical_us"] <= row["p99_us"] <= row["worst_us"]
        assert sum(bucket["count"] for bucket in row["histogram"]) == 300
        assert all(report[end].startswith(TRANSPORT) and (" QP " in report[end]) == (TRANSPORT == "verbs") for end in ["client", "server"])
        assert TRANSPORT != "verbs" or all(report[end].endswith("read depth 8") for end in ["client", "server"])
        table = run(PERF, "bw", HOST, *options, "-n", 20, "-s", "100,300000").stdout.splitlines()
        assert [line.split()[:2] for line in table[-2:]] == [["100", "20"], ["300000", "20"]]
        (row,) = json.loads(run(PERF, "bw", HOST, *options, "-n", 4, "-s", 300000, "-z", 65536, "--json").stdout)["results"]
        assert (row["zero_copy_bytes"] > 0) == (TRANSPORT == "verbs" and PINS_FREELY)
        runs = json.loads(run(PERF, "conn", HOST, *options, "-c", 50, "-r", 2, "--json").stdout)["results"]
        assert [(one["run"], one["connections"]) for one in runs] == [(1, 50), (2, 50)]
    finally:
        server.kill()
        server.wait()
