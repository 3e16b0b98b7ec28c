"""Bulk to a client on this host, which reads it from a socket or a file that the proxy passes."""

import contextlib
import fcntl
import os
import socket
import subprocess
from pathlib import Path

import pytest
from support import doors
from support.caching import held, object_files
from support.env import as_nobody, eventually, python, run, run_client
from support.files import MIB, ask, check, content, fetch
from support.nginx import sha256
from support.web import send_file

pytestmark = pytest.mark.local
SIZE = 24 * MIB


def bypassed(proxy):
    return proxy.metric("sdp_bypassed_bytes_total")


def passed_files(tmp):
    """The descriptors that this process, as a client, has of the cache's files."""
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found += [int(link.name)] * os.readlink(link).startswith(f"{tmp}/cache/")
    return found


@pytest.fixture
def stored(start_with_disk, files, tmp):
    """A proxy that has the file `large` on its disk, and in the page cache."""
    proxy = start_with_disk()
    files.add("large", SIZE)
    fetch(proxy, files, "large")
    eventually(lambda: held(proxy) == SIZE)
    object_files(tmp)[0].read_bytes()
    return proxy


def begin_by_file(proxy, files, tmp):
    """Reads until the client has the file, and returns the client and the reply so far."""
    client = ask(proxy.connect(), files, "large")
    client.head()
    begun = client.read(4 * MIB)
    assert passed_files(tmp)
    return client, begun


WHOLE = b"".join(content("large", 1, 0, SIZE))


@pytest.mark.parametrize("way", ["forwarded", "tunnelled", "stored"])
@pytest.mark.parametrize("shared", ["1", "0"])
def test_most_of_a_download_goes_round_the_ring_of_a_shared_link(start_with_disk, nginx, tmp, way, shared):
    proxy, large = start_with_disk('access.connect_ports = ["1-65535"]'), nginx.large_file()
    curl = ["curl", "-sSf", "-x", proxy.url, "-o", tmp / "got", nginx.url("/cached/large" if way == "stored" else "/large")]
    if way == "stored":
        run(*curl)
        eventually(lambda: held(proxy) == large.stat().st_size)
        object_files(tmp)[0].read_bytes()
    run_client(*curl, *["-p"] * (way == "tunnelled"), env={"LIBSDP_SHARE_LINKS": shared})
    assert sha256(tmp / "got") == sha256(large)
    assert bypassed(proxy) > large.stat().st_size / 2 if shared == "1" else bypassed(proxy) == 0
    proxy.await_metric("budget_reserved_bytes", 0)


def test_a_body_too_small_to_repay_a_bypass_takes_the_ring(start_proxy, nginx):
    proxy = start_proxy()
    client = proxy.connect()
    for _ in range(8):
        assert client.get(nginx.url("/1m")).message().body == (nginx.root / "1m").read_bytes()
    assert bypassed(proxy) == 0


def test_one_connection_mixes_every_kind_of_reply(stored, files):
    files.add("private", 8 * MIB, fields={"Cache-Control": "no-store"})
    files.add("small", 100)
    client = stored.connect()
    asked = [("private",), ("large",), ("small",), ("large", 1001, 9 * MIB), ("private", 5, MIB), ("large",), ("private",)] * 2
    for one in asked:
        ask(client, files, *one)
    for name, *_ in asked:
        check(client, files, name)
    assert bypassed(stored) > 3 * SIZE and stored.metric("sdp_protocol_errors_total") == 0


def test_peeking_discarding_and_scattering_see_the_same_bytes(stored, files):
    connection = ask(stored.connect(), files, "large").socket
    connection.settimeout(None)
    connection.recv(connection.recv(4096, socket.MSG_PEEK).index(b"\r\n\r\n") + 4)
    at = 0
    while at < SIZE - MIB:
        parts = [bytearray(1000), bytearray(70_000)]
        count = os.readv(connection.fileno(), parts)
        assert b"".join(parts)[:count] == WHOLE[at : at + count]
        at += count
        assert connection.recv(100, socket.MSG_PEEK | socket.MSG_WAITALL) == WHOLE[at : at + 100]
        at += len(connection.recv(333, socket.MSG_TRUNC | socket.MSG_WAITALL))
    assert bypassed(stored) > SIZE / 2


def test_a_program_that_inherits_the_connection_gets_the_rest(stored, files, tmp):
    connection = ask(stored.connect(), files, "large").socket
    connection.settimeout(None)
    begun = connection.recv(4 * MIB, socket.MSG_WAITALL).partition(b"\r\n\r\n")[2]
    assert passed_files(tmp)
    assert begun + subprocess.check_output(["head", "-c", str(SIZE - len(begun))], stdin=connection) == WHOLE


def test_a_reader_that_pauses_keeps_no_descriptor_and_loses_nothing(stored, files, tmp):
    client, begun = begin_by_file(stored, files, tmp)
    eventually(lambda: not passed_files(tmp))
    assert begun + client.read(SIZE - len(begun)) == WHOLE


def test_a_passed_file_cannot_be_written_and_is_emptied_once_its_last_reader_is_done(stored, files, tmp):
    client, begun = begin_by_file(stored, files, tmp)
    with open(f"/proc/self/fd/{passed_files(tmp)[0]}", "rb", buffering=0) as kept:
        assert fcntl.fcntl(passed_files(tmp)[-1], fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        if as_nobody():
            assert "Permission denied" in run(*as_nobody(), "sh", "-c", ": >/proc/self/fd/0", stdin=kept, status=2).stderr
        stored.command("purge", files.url("large"))
        eventually(lambda: not object_files(tmp))
        assert begun + client.read(SIZE - len(begun)) == WHOLE
        eventually(lambda: os.fstat(kept.fileno()).st_size == 0)


def test_a_file_that_nobody_is_reading_is_emptied_when_it_is_removed(stored, files, start_with_disk, tmp):
    stored.stop()
    with object_files(tmp)[0].open("rb") as kept:
        start_with_disk().command("purge", files.url("large"))
        eventually(lambda: os.fstat(kept.fileno()).st_size == 0)


def test_a_file_cut_under_its_reader_gives_no_wrong_byte(stored, files, tmp):
    client, begun = begin_by_file(stored, files, tmp)
    os.truncate(object_files(tmp)[0], 0)
    with contextlib.suppress(ConnectionResetError):
        while len(begun) < SIZE:
            begun += client.read(MIB)
    assert WHOLE.startswith(begun)


def test_a_range_of_a_protected_file_does_not_open_all_of_it(start_with_sites, web, tmp):
    data, token = os.urandom(SIZE), {"Authorization": "Bearer one"}
    web.answer = lambda request: send_file(request, data, {"Cache-Control": "max-age=600"})
    proxy = start_with_sites(f"cache.disk_path = '{tmp}/cache'\n[[sites]]\nhosts = ['files.test']")
    assert doors.get(proxy, "mirror", web.url("/a"), token).body == data
    eventually(lambda: held(proxy) == SIZE)
    before = bypassed(proxy)
    assert doors.get(proxy, "mirror", web.url("/a"), token | {"Range": "bytes=1-"}).body == data[1:]
    assert bypassed(proxy) == before
    assert doors.get(proxy, "mirror", web.url("/a"), token).body == data
    assert bypassed(proxy) > before + SIZE / 2


def test_a_client_with_no_descriptor_to_spare_gets_it_through_the_ring(stored, files):
    before = bypassed(stored)
    out = run_client(*python("""
        import os, resource, socket, sys
        connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        connection.sendall(f"GET {sys.argv[2]} HTTP/1.0\\r\\n\\r\\n".encode())
        while data := connection.recv(1 << 20):
            sys.stdout.buffer.write(data)
        """, stored.port, files.url("large")), text=False).stdout
    assert out.partition(b"\r\n\r\n")[2] == WHOLE and bypassed(stored) == before


def test_a_crowd_that_the_budget_allows_no_bypass_takes_turns_on_the_link(stored, files):
    eventually(lambda: fetch(stored, files, "large") and bypassed(stored))
    stored.reload("sdp.memory_bytes_max = '40MiB'\n" + stored.file.read_text())
    clients = [stored.connect() for _ in range(400)]
    stored.freeze()  # So that they all want the link at once.
    for client in clients:
        ask(client, files, "large")
    stored.thaw()
    assert {client.head().status for client in clients} == {200}
    expected = b"".join(content("large", 1, 0, 500_000))
    assert all(client.read(len(expected)) == expected for client in clients)
