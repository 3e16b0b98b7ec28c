"""The main job, large transfers, rings and the memory bound."""

import contextlib
import json
import os
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from support.env import BUILD, HOST6, IN_GUEST, LIBSDP, RELEASE, SHARED_LINKS, TRANSPORT, as_nobody, client_env, eventually, run, run_client, sized
from support.load import ab, fetch_on_all, hold
from support.nginx import sha256

pytestmark = pytest.mark.plain


def queue_pairs():
    return sum(one["type"] == "RC" for one in json.loads(run("rdma", "-j", "resource", "show", "qp").stdout))


@pytest.mark.sdp
@pytest.mark.iwarp
def test_the_command_that_used_to_stop_at_256(start_proxy, nginx):
    proxy = start_proxy()
    ab(proxy, nginx.url("/1k"), 300, 300, env=os.environ | {"SIMPLE_LIBSDP": "1", "LD_PRELOAD": str(LIBSDP), "LIBSDP_CONFIG_FILE": "/dev/null"})
    # ab opens a connection for each one that ends, even past its count.
    assert proxy.metric("connections_accepted_total", transport=TRANSPORT) >= 300 and proxy.accepted_elsewhere() == 0


@pytest.mark.unsanitized
@pytest.mark.timeout(900)
def test_5000_at_once_leave_nothing_behind(start_proxy, nginx):
    proxy = start_proxy("upstream.idle_timeout_ms = 200\nhttp.idle_timeout_ms = 900000")

    count = sized(500, 5000)
    counts_pairs = TRANSPORT == "verbs" and IN_GUEST
    pairs_before = counts_pairs and queue_pairs()

    def at_rest():
        metrics = proxy.metrics()
        busy = metrics("connections") + metrics("sdp_links") + metrics("upstream_idle_connections") + metrics("sdp_memory_bytes", state="held")
        # A scrape is not one instant, so descriptors are counted by the next.
        return not busy and metrics("budget_reserved_bytes") == 0 and (proxy.metric("process_open_fds"), metrics("sdp_memory_bytes", state="posted"))

    ab(proxy, nginx.url("/1k"), 4, 20, env=client_env(LIBSDP_SHARE_LINKS="0"))  # So that every worker opens the device.
    before = eventually(at_rest)
    ab(proxy, nginx.url("/1k"), count, count)
    eventually(lambda: at_rest() == before)
    held = hold(proxy, count, nginx.url("/cached/10"))
    metrics = proxy.metrics()
    assert metrics("connections", transport=TRANSPORT) == len(held)
    assert metrics("sdp_links") == (0 if TRANSPORT == "tcp" else 2 if SHARED_LINKS else count)
    proxy.close_clients()
    eventually(lambda: at_rest() == before)
    if counts_pairs:
        eventually(lambda: queue_pairs() <= pairs_before)


@pytest.mark.iwarp
def test_64_mib_each_way_and_https(proxy, nginx, tmp):
    large, curl = nginx.large_file(), ["curl", "-sSf", "-x", proxy.url]
    run_client(*curl, nginx.url("/large"), "-o", tmp / "down")
    run_client(*curl, nginx.url("/uploaded"), "-T", large)
    assert sha256(tmp / "down") == sha256(nginx.root / "uploaded") == sha256(large)
    run_client(*curl, f"https://127.0.0.1:{nginx.tls_port}/1m", "--cacert", nginx.certificate, "-o", tmp / "secure")
    assert sha256(tmp / "secure") == sha256(nginx.root / "1m") and proxy.accepted_elsewhere() == 0


@pytest.mark.iwarp
def test_ipv6_clients(start_proxy, nginx):
    proxy = start_proxy(host=HOST6)
    assert proxy.get(nginx.url("/10")).message().status == 200
    assert [(row["transport"], row["peer"][0]) for row in proxy.connections()] == [(TRANSPORT, "[")]


@pytest.mark.sdp
def test_a_ring_grows_shrinks_and_follows_a_reload(start_proxy, origin):
    proxy = start_proxy("sdp.ring_max = 32")
    client = proxy.connect().request("POST", origin.url(), {"Content-Length": 1 << 40}, None)
    wire = origin.expect(whole=False)[1]
    pouring = threading.Event()
    pouring.set()

    def pour():
        while pouring.is_set():
            client.send(bytes(1 << 20))
        client.send("!")

    def swallow():
        while not wire.reader.read1(1 << 20).endswith(b"!"):
            pass

    threads = [threading.Thread(target=job) for job in (pour, swallow)]
    for thread in threads:
        thread.start()
    try:
        proxy.await_metric("connection_ring_depth", 32)
        proxy.reload("sdp.ring_max = 8")
        assert proxy.metric("connection_ring_depth") <= 8
    finally:
        pouring.clear()
        for thread in threads:
            thread.join()
    proxy.await_metric("connection_ring_depth", 4)
    proxy.reload("sdp.ring_min = 6\nsdp.memory_bytes_max = '3MiB'")
    assert (proxy.metric("connection_ring_depth"), proxy.metric("budget_limit_bytes")) == (6, 3 << 20)


@pytest.mark.sdp
@pytest.mark.iwarp
def test_a_spent_budget_refuses_the_new_and_keeps_the_old(start_proxy, nginx):
    proxy = start_proxy("sdp.memory_bytes_max = '2MiB'", workers=1)
    admitted = []
    with pytest.raises(ConnectionError):
        for _ in range(100):
            admitted += hold(proxy, 1, nginx.url("/10"))
    assert admitted and proxy.metric("connections_refused_total", reason="memory_budget") == 1
    fetch_on_all(admitted, nginx.url("/1m"))


@pytest.mark.unsanitized
@pytest.mark.parametrize("direction", ["upload", "download"])
@pytest.mark.timeout(900)
def test_2000_stalled_clients_stay_within_the_budget(start_proxy, nginx, origin, direction):
    count = sized(250, 2000)
    # A local link that carries one stream has its own rings, which the budget also pays for.
    budget = (128 if SHARED_LINKS or TRANSPORT != "local" else 400) << 20
    # Filling 2,000 emulated queue pairs' rings takes minutes, so there the buffers are small, and the budget with them.
    buffer_bytes = 2048 if IN_GUEST and not SHARED_LINKS else 16384
    budget -= 2000 * 2 * (16384 - buffer_bytes)
    # The pools and the proxy's own state do not shrink with the count.
    fixed = 0 if count == 2000 else 16 << 20
    budget = budget * count // 2000
    proxy = start_proxy(f"sdp.memory_bytes_max = {budget}\nsdp.buffer_bytes = {buffer_bytes}\nhttp.idle_timeout_ms = 900000")
    origin.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    origin.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)  # Or the kernel would buffer megabytes for each.
    nginx.large_file()
    before = proxy.metric("process_resident_memory_bytes")
    clients = hold(proxy, count)
    for client in clients:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        if direction == "upload":
            client.request("POST", origin.url(), {"Content-Length": 1 << 30}, None)
        else:
            client.get(f"http://127.0.0.1:{nginx.small_buffer_port}/large")
        client.socket.setblocking(False)
    block, progress = bytes(1 << 16), []

    def stalled():
        for client in clients if direction == "upload" else []:
            with contextlib.suppress(BlockingIOError):
                while client.socket.send(block):
                    pass
        rows = proxy.connections()
        progress.append(sum(row["bytes_sent"] + row["bytes_received"] for row in rows))
        held_up = "sdp_credit_stalls_total" if direction == "download" else "connections_by_ring_used_sum"
        still = sum(row["state"] == "busy" for row in rows) == count and progress[-3:] == progress[-1:] * 3
        return still and (TRANSPORT == "tcp" or proxy.metric(held_up) >= count)

    eventually(stalled, 600)
    metrics = proxy.metrics()
    assert metrics("process_resident_memory_bytes") - before < budget + fixed and metrics("budget_reserved_bytes") <= budget
    assert proxy.get(nginx.url("/1k")).message().status == 200
    for client in clients:
        client.reset()


@pytest.mark.unsanitized
def test_a_request_in_the_steady_state_allocates_nothing(start_proxy, nginx):
    # Side by side, because the watch for RDMA devices allocates as time passes. So do the totals of usage, while there is any traffic.
    quiet, busy = (start_proxy(workers=1, env={"LD_PRELOAD": "libmemusage.so"}) for _ in range(2))
    more = sized(800, 2000)
    for path in ["/1k", "/cached/1k"]:
        ab(quiet, nginx.url(path), 1, 100, "-k")
        with ThreadPoolExecutor() as pool, contextlib.closing(quiet.connect()) as trickle:
            load = pool.submit(ab, busy, nginx.url(path), 1, 100 + more, "-k")
            while wait([load], 0.15).not_done:
                trickle.get(nginx.url(path)).message()
            load.result()

    def allocations(proxy):
        proxy.process.terminate()
        proxy.process.wait()
        return int(re.search(r" malloc\|\S* +(\d+)", proxy.log())[1])

    assert allocations(busy) - allocations(quiet) < 500, f"one for each request, on either path, would be {more}"


@pytest.mark.iwarp
def test_mixed_sizes_with_random_aborts_lose_no_byte_and_no_buffer(start_proxy, nginx):
    proxy = start_proxy()
    counts = json.loads(run_client(RELEASE / "bin/mixer", proxy.endpoint, nginx.endpoint, sized(5, 10) if IN_GUEST else 3, 4, 4, 20).stdout)
    assert counts["failed"] == 0 and min(counts["bulk"], counts["small"], counts["aborted"]) > 0
    for name, labels in [("connections", {}), ("sdp_memory_bytes", {"state": "held"}), ("budget_reserved_bytes", {}), ("sdp_protocol_errors_total", {})]:
        proxy.await_metric(name, 0, **labels)


@pytest.mark.sdp
@pytest.mark.parametrize("config", ["sdp.share_links = false", "sdp.srq = false", "sdp.ring_min = 3\nsdp.ring_max = 3\nsdp.buffer_bytes = 1024"])
def test_other_ring_arrangements(start_proxy, nginx, config):
    proxy = start_proxy(config)
    ab(proxy, nginx.url("/1k"), 100, sized(200, 500))
    body = os.urandom(sized(1 << 19, 2 << 20))
    client = proxy.connect().request("PUT", nginx.url("/arranged"), body=body)
    assert client.message().status in (201, 204) and client.get(nginx.url("/arranged")).message().body == body
    assert proxy.metric("sdp_protocol_errors_total") == proxy.accepted_elsewhere() == 0


@pytest.mark.guest
@pytest.mark.parametrize("srq", ["true", "false"])
def test_an_ordinary_user_with_8_mib_of_locked_memory(start_proxy, nginx, tmp, srq):
    run("chmod", "-R", "a+rwX", "/dev/infiniband")
    program, library = (shutil.copy(one, tmp) for one in (BUILD / "bin/sdproxy", LIBSDP))
    limited = ["prlimit", f"--memlock={8 << 20}", *as_nobody()]
    proxy = start_proxy(f"sdp.srq = {srq}", prefix=limited, program=program)
    env = client_env(LD_PRELOAD=library, SIMPLE_LIBSDP="1", LIBSDP_CONFIG_FILE="/dev/null")
    ab(proxy, nginx.url("/1k"), 300 if srq == "true" else 20, 600, prefix=limited, env=env)
    ab(proxy, nginx.url("/1m"), 4, 8, prefix=limited, env=env)
    if srq == "false" and not SHARED_LINKS:
        admitted = []
        with pytest.raises(ConnectionError):
            for _ in range(200):
                admitted += hold(proxy, 1, nginx.url("/10"))
        assert proxy.metric("connections_refused_total", reason="locked_memory") == 1
        fetch_on_all(admitted, nginx.url("/1k"))
    if srq == "true" or not SHARED_LINKS:
        assert proxy.times_logged("locked memory is short") == 1
    else:
        assert "locked memory is short" not in proxy.stop()
