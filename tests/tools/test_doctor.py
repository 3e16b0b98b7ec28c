"""There is no InfiniBand port to test on, so those paths read sysfs trees laid out as the kernel's ABI documents say."""

import json
import os

import pytest
from support.env import BUILD, HOST, TRANSPORT, as_nobody, free_port, run

SDPROXY = BUILD / "bin/sdproxy"
PORT = "sys/class/infiniband/mlx5_0/ports/1"
# The IPoIB interface is named lo, so that it has an address on any host.
INFINIBAND = {
    f"{PORT}/link_layer": "InfiniBand", f"{PORT}/state": "4: ACTIVE", f"{PORT}/phys_state": "5: LinkUp", f"{PORT}/rate": "100 Gb/sec (4X EDR)",
    f"{PORT}/lid": "0x7", f"{PORT}/gids/0": "fe80:0000:0000:0000:0002:c903:0001:0203", f"{PORT}/pkeys/0": "0xffff",
    "sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_0", "sys/class/misc/rdma_cm/dev": "10:58",
    "dev/infiniband/uverbs0": "", "dev/infiniband/rdma_cm": "", "sys/module/ib_ipoib/parameters/recv_queue_size": "1024",
    "sys/class/net/lo/type": "32", "sys/class/net/lo/mtu": "65520", "sys/class/net/lo/mode": "connected", "sys/class/net/lo/pkey": "0x8001",
    "sys/class/net/lo/address": "80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:01:02:03",
}
NO_MANAGER = {f"{PORT}/state": "2: INIT"}
UNPLUGGED = {f"{PORT}/state": "1: DOWN", f"{PORT}/phys_state": "2: Polling"}


def write_tree(root, files):
    for name, text in files.items():
        if text is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text + "\n")
    return root


def doctor(*arguments, prefix=(), program=SDPROXY):
    result = run(*prefix, program, "doctor", "--json", *arguments, status=None)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["verbs"] else 1)
    return report, {finding["code"]: finding for finding in report["findings"]}


def errors(findings):
    return [code for code, finding in findings.items() if finding["severity"] == "error"]


@pytest.mark.local
def test_a_good_infiniband_host(tmp):
    report, findings = doctor("--root", write_tree(tmp, INFINIBAND), "--peers", 10)
    (interface,) = report["interfaces"]
    assert not errors(findings) and interface["can_listen"]
    assert [interface[key] for key in ["device", "port", "rate", "partition_key", "mtu"]] == ["mlx5_0", 1, "100 Gb/sec (4X EDR)", "0x8001", 65520]
    assert list(interface["ipoib"].values()) == ["connected", 10, 64 << 20, 640 << 20]
    assert "64 MiB with a shared queue, 640 MiB without" in run(SDPROXY, "doctor", "--root", tmp, "--peers", 10).stdout


@pytest.mark.local
@pytest.mark.parametrize("files, code, fix", [
    ({}, "no_device", "modprobe"),
    (INFINIBAND | NO_MANAGER, "no_subnet_manager", "opensm"),
    (INFINIBAND | UNPLUGGED, "port_down", "cable"),
    (INFINIBAND | {"sys/class/net/lo/mtu": None}, "no_interface", "modprobe ib_ipoib"),
    ({name.replace("/lo/", "/ib77/"): text for name, text in INFINIBAND.items()}, "no_address", "dev ib77"),
    (INFINIBAND | {"sys/class/infiniband_verbs/uverbs0/ibdev": None}, "no_module", "modprobe ib_uverbs"),
    (INFINIBAND | {"dev/infiniband/uverbs0": None, ".dockerenv": ""}, "no_node", "--device /dev/infiniband"),
])
def test_an_infiniband_fault_is_named_with_its_fix(tmp, files, code, fix):
    _, findings = doctor("--root", write_tree(tmp, files))
    assert errors(findings) == [code] and fix in findings[code]["fix"]


@pytest.mark.local
@pytest.mark.parametrize("missing, severity", [("uverbs0", "warning"), ("uverbs1", "error")])
def test_every_devices_node_is_checked(tmp, missing, severity):
    """mlx5_0 comes first and is unplugged; the interface is on mlx5_1."""
    second = {name.replace("mlx5_0", "mlx5_1").replace("uverbs0", "uverbs1"): text.replace("mlx5_0", "mlx5_1") for name, text in INFINIBAND.items()}
    first = UNPLUGGED | {f"{PORT}/gids/0": "fe80:0000:0000:0000:0002:c903:0001:0999"}
    report, findings = doctor("--root", write_tree(tmp, INFINIBAND | second | first | {f"dev/infiniband/{missing}": None}))
    assert findings["no_node"]["severity"] == severity and missing in findings["no_node"]["problem"]
    assert report["verbs"] == report["interfaces"][0]["can_listen"] == (severity == "warning")


@pytest.mark.local
@pytest.mark.parametrize("files, status, cause", [({}, 3, "no RDMA device"), (INFINIBAND | UNPLUGGED, 4, "is down"), (INFINIBAND | NO_MANAGER, 5, "subnet manager")])
def test_sdp_perf_names_a_port_that_cannot_work(tmp, files, status, cause):
    assert cause in run(BUILD / "bin/sdp-perf", "lat", "127.0.0.1", "-t", "verbs", "--root", write_tree(tmp, files), status=status).stderr


@pytest.mark.sdp
@pytest.mark.iwarp
def test_doctor_tries_each_transport(start_proxy):
    proxy = start_proxy()
    report = json.loads(run(SDPROXY, "doctor", "--json", proxy.endpoint).stdout)
    assert {name for name, result in report.items() if result["ok"]} == {"tcp", "local", TRANSPORT}
    assert "Connection refused" in run(SDPROXY, "doctor", f"{HOST}:{free_port()}", status=1).stdout


@pytest.mark.guest
def test_a_good_guest():
    report, findings = doctor()
    interface = next(one for one in report["interfaces"] if one["name"] == "d0")
    assert not findings and (interface["device"], interface["state"], interface["gid"][-14:]) == ("rxe0", "ACTIVE", "ffff:cb00:7101")


SPARE_PORT = "ip link add d8 type dummy; rdma link add rxe8 type rxe netdev d8"
NO_SPARE_PORT = "rdma link delete rxe8; ip link delete d8"


@pytest.mark.guest
@pytest.mark.parametrize("stage, undo, code", [
    ("mount -t tmpfs none /sys/class/infiniband", "", "no_device"),
    ("mount -t tmpfs none /dev/infiniband", "", "no_node"),
    ("mount -t tmpfs none /sys/class/misc", "", "no_module"),
    ("mount -t tmpfs none /usr/lib/x86_64-linux-gnu/libibverbs", "", "no_provider"),
    ("ulimit -l 64", "", "low_memlock"),
    ("ulimit -n 256", "", "low_nofile"),
    ("sysctl -qw net.rdma_ucm.max_backlog=16", "sysctl -qw net.rdma_ucm.max_backlog=1024", "small_backlog"),
    (SPARE_PORT, NO_SPARE_PORT, "port_down"),
    (SPARE_PORT + "; ip link set d8 up", NO_SPARE_PORT, "no_address"),
])
def test_a_fault_staged_in_the_guest(stage, undo, code):
    try:
        _, findings = doctor(prefix=["unshare", "--mount", "bash", "-ec", f'{stage}; exec "$@"', "-"])
    finally:
        run("sh", "-c", undo)
    assert list(findings) == [code]
