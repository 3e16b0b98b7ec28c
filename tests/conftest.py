"""Scenarios run once for each transport; scripts/test sets TRANSPORT, and preloads libsdp.so into pytest itself."""

import contextlib
import os
import re
import resource
import select
import socket
import tempfile
import zlib
from pathlib import Path

import pytest
from support.cluster import Cluster
from support.env import BUILD, HOST, IN_GUEST, IWARP, SANITIZED, SHARED_LINKS, TRANSPORT, free_port, run
from support.files import FileOrigin
from support.nginx import Nginx
from support.origin import Origin
from support.proxy import Proxy
from support.web import Web, reach_config

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
for name in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "no_proxy", "NO_PROXY", "ALL_PROXY", "all_proxy"]:
    os.environ.pop(name, None)

# The files whose scenarios make threads meet: in the cache, the disk, TLS, logins, the log, or a drain.
THREADED = re.compile("cache_(commands|disk|extents|sharing)|disk|bulk|cluster(_writes|_relays)?\\.|https_(doors|permission)|access|connections|operation|takeover")
JITTERED = re.compile("cache|cluster(?!_links|_questions)")
# A scripted origin's pause is no outage. The proxy's `HEAD /` would be taken for the script's next request.
SCRIPT_PAUSE_MS = 600_000


@pytest.hookimpl(tryfirst=True)
def pytest_collection():
    """Programs that the tests start get the library only where a test says so. xdist has started its workers by now."""
    os.environ.pop("LD_PRELOAD", None)


def is_in_part(item, variable):
    """With 2/3 in the variable, whether the test is in the second third."""
    part, parts = map(int, (os.environ.get(variable) or "1/1").split("/"))
    return zlib.crc32(item.nodeid.encode()) % parts == part - 1


def is_in_share(item, marks):
    """ONLY chooses a kind of scenario. SHARE thins out those that are about no transport. PART divides one run between two guests."""
    is_about_transport = marks & {"sdp", "verbs", "guest", "local", "plain", "iwarp", "every_transport"}
    kinds = {"": True, "transport": is_about_transport, "threaded": THREADED.search(item.path.name),
             "jittered": JITTERED.search(item.path.name) and "lan" not in marks}
    only = os.environ.get("ONLY", "")
    apart = marks & {"boots", "slurm"}
    return (only in apart if apart else kinds.get(only)) and (is_about_transport or marks & {"lan", "unsanitized"} or is_in_part(item, "SHARE")) and is_in_part(item, "PART")


def belongs_to_this_run(item):
    marks = {mark.name for mark in item.iter_markers()}
    return is_in_share(item, marks) and not (
        (marks & {"sdp", "verbs", "guest"} and TRANSPORT == "tcp")
        or (marks & {"verbs", "guest"} and TRANSPORT != "verbs")
        or ("iwarp" not in marks and IWARP)
        or ("only_iwarp" in marks and not IWARP)
        or ("local" in marks and TRANSPORT != "local")
        or ("hosted" in marks and IN_GUEST and not os.environ.get("FULL_SIZE"))
        or ("lan" in marks and (TRANSPORT != "tcp" or SANITIZED))
        or ("unsanitized" in marks and SANITIZED)
        or ("plain" not in marks and not SHARED_LINKS)
    )


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not belongs_to_this_run(item)])
    items[:] = filter(belongs_to_this_run, items)
    for item in items:
        if item.get_closest_marker("guest") and not IN_GUEST:
            item.add_marker(pytest.mark.skip(reason="stages faults, so it runs only under scripts/rdma-guest"))
        if item.get_closest_marker("lan") and os.geteuid() != 0:
            item.add_marker(pytest.mark.skip(reason="makes network namespaces, which needs root"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    """Off Debian 12, scripts/test cannot install every program that the tests drive."""
    report = (yield).get_result()
    error = call.excinfo.value if call.excinfo else None
    if "SKIP_MISSING_PROGRAMS" in os.environ and isinstance(error, FileNotFoundError) and "/" not in str(error.filename):
        report.outcome, report.longrepr = "skipped", (report.location[0], report.location[1] or 0, f"{error.filename} is not installed")


@pytest.fixture
def tmp():
    """Unlike tmp_path, open to the unprivileged users that some tests become."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture
def origin(monkeypatch):
    monkeypatch.setenv("SDPROXY_UPSTREAM_OUTAGE_AFTER_MS", str(SCRIPT_PAUSE_MS))
    with Origin() as started:
        yield started


@pytest.fixture
def files():
    with FileOrigin() as started:
        yield started


@pytest.fixture
def start_with_disk(tmp, start_proxy):
    """Each proxy that this starts has the same directory."""
    return lambda config="", **options: start_proxy(f"cache.disk_path = '{tmp}/cache'\n{config}", **options)


@pytest.fixture
def web():
    with Web() as started:
        yield started


@pytest.fixture
def start_with_sites(tmp, start_proxy):
    """A proxy with a CA, which reaches the `web` origins. `config` ends with its [[sites]]."""

    def start(config="[[sites]]\nhosts = ['files.test', 'other.test', '.cdn.test']\nsignature_parameters = ['sig', 'exp', 'range']", **options):
        config = f"{reach_config()}https.ca_path = '{tmp}/ca'\n{config}"
        if not (tmp / "ca").exists():
            (tmp / "sites.toml").write_text(config)
            run(BUILD / "bin/sdproxy", "ca", "init", "--config", tmp / "sites.toml")
        started = start_proxy(config, **options)
        started.ca = tmp / "ca"
        return started

    return start


@pytest.fixture
def start_cluster():
    with contextlib.ExitStack() as stack:
        yield lambda count, config="", **options: stack.enter_context(Cluster(config)).start_here(count, **options)


@pytest.fixture
def listener():
    """pytest is preloaded, so this listens on the run's SDP transport."""
    with socket.create_server((HOST, free_port(sdp=True))) as opened:
        select.select([opened], [], [], 0)  # After a fork, only a process that has waited on it takes links.
        yield opened


@pytest.fixture(scope="session")
def nginx():
    with Nginx() as started:
        yield started


@pytest.fixture
def start_proxy(tmp):
    """It names `tmp` so that its proxies stop before that goes."""
    started = []

    def start(config="", **options):
        started.append(Proxy(config, **options))
        return started[-1]

    yield start
    for one in started:
        one.stop()


@pytest.fixture(scope="session")
def common_proxy():
    one = Proxy('access.connect_ports = ["1-65535"]\nhttp.via_name = "edge"', arguments=[f"--set=upstream.outage_after_ms={SCRIPT_PAUSE_MS}"])
    yield one
    one.stop()


@pytest.fixture
def proxy(common_proxy):
    """A proxy that many tests share, because starting one in the guest is slow."""
    yield common_proxy
    common_proxy.close_clients()
