"""sdproxy cache, and [[cache.rules]]."""

import json
import os
import pty
import shutil
import subprocess

import pytest
from support.caching import FRESH, held, is_stored, object_files, store
from support.env import BUILD, as_nobody, eventually, free_port, python, run
from support.files import MIB, fetch


@pytest.fixture(params=["memory", "disk"])
def proxy(request, start_proxy, start_with_disk):
    return start_with_disk() if request.param == "disk" else start_proxy()


@pytest.mark.local
def test_ls_and_purge(proxy, files):
    for name, size, reads in [("a/1", 10, 3), ("a/2", MIB, 1), ("b", 2000, 2)]:
        files.add(name, size)
        for _ in range(reads):
            fetch(proxy, files, name)
    other = f"http://localhost:{files.port}/b"
    proxy.get(other, {"Range": "bytes=0-99"}).message()
    eventually(lambda: held(proxy) == MIB + 2110)

    def names(*options):
        return [row["url"].removeprefix(files.url("")) for row in proxy.listed(*options)]

    assert names() == ["a/2", "b", other, "a/1"] and names("--sort", "hits", "-n", 2) == ["a/1", "b"]
    assert names("--sort", "url", "--prefix", files.url("a/").upper().replace("/A/", "/a/")) == ["a/1", "a/2"]
    assert proxy.listed("--prefix", other) == [{"url": other, "bytes": 100, "length": 2000, "hits": 0, "protected": False, "stripes": False, "tier": "memory"}]
    assert proxy.command("ls").stdout.splitlines()[1].split()[:5] == ["1.0", "MiB", "1.0", "MiB", "0"]
    assert proxy.command("purge", files.url("a")).stdout == "purged 0 objects\n"
    assert proxy.command("purge", "--prefix", files.url("a/")).stdout == "purged 2 objects\n"
    assert proxy.command("purge", "--host", "local", "--json").stdout == '{"purged":0}\n'
    assert proxy.command("purge", "--host", "LocalHost").stdout == "purged 1 object\n"
    assert names() == ["b"] and not is_stored(proxy.connect(), files, "a/1")
    assert proxy.command("purge", files.url("b")).stdout == "purged 1 object\n" and names() == []
    assert "name a URL" in proxy.command("purge", status=2).stderr
    assert "nonsense" in proxy.command("purge", "nonsense", status=1).stderr


@pytest.mark.local
def test_fetch_warms_a_list_as_people_save_it(proxy, files, tmp):
    files.add("a", 2 * MIB, mishaps=[("cut", 1000)])
    files.add("private", 10, fields={"Cache-Control": "private"})
    names = ["a", "missing", "private", "a"]
    (tmp / "list").write_bytes(("\ufeff# models\r\n\r\n" + "".join(f" {files.url(name)} \r\n" for name in names)).encode())
    results = json.loads(proxy.command("fetch", "--json", "--from", tmp / "list", status=1).stdout)
    assert [(row["result"], row.get("bytes")) for row in results] == [("fetched", 2 * MIB), ("failed", None), ("failed", None), ("present", 2 * MIB)]
    assert "404" in results[1]["problem"] and fetch(proxy, files, "a")["X-Cache"] == "HIT"
    assert proxy.metric("delivered_bytes_total", source="store") == 2 * MIB
    assert "cannot read" in proxy.command("fetch", "--from", tmp / "none", status=2).stderr
    assert "control character" in proxy.command("fetch", "-H", "A: b\r\nC: d", files.url("a"), status=1).stdout


@pytest.mark.local
def test_fetch_follows_redirects_shows_progress_and_keeps_headers_to_their_host(start_proxy, origin, files):
    proxy = start_proxy()
    files.add("a", MIB, rate=2 * MIB)
    screen, terminal = pty.openpty()
    command = subprocess.Popen([proxy.program, f"--set=server.listen={proxy.endpoint}", "cache", "fetch", "-H", "X-Token: t", origin.url()], stderr=terminal)
    assert origin.serve(302, {"Location": "/next"})["X-Token"] == origin.serve(307, {"Location": files.url("a")})["X-Token"] == "t"
    assert command.wait() == 0 and files.requests[0]["X-Token"] is None
    assert b"1/1 [###" in os.read(screen, 65536)


@pytest.mark.local
def test_verify_finds_damage_and_drops_only_that(start_with_disk, files, tmp):
    proxy = start_with_disk()
    files.add("a", 2 * MIB)
    fetch(proxy, files, "a")
    eventually(lambda: held(proxy) == 2 * MIB)
    assert proxy.command("verify").stdout == "checked 1 objects, 2.0 MiB: 0 damaged\n"
    with open(object_files(tmp)[0], "r+b") as file:
        file.write(b"damage")
    assert json.loads(proxy.command("verify", "--json", status=1).stdout) == {"objects": 1, "bytes": 2 * MIB, "damaged": [files.url("a")]}
    assert held(proxy) == MIB
    fetch(proxy, files, "a")
    assert files.sent == 3 * MIB


@pytest.mark.local
@pytest.mark.unsanitized
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_only_its_own_user_and_root_may_command_a_proxy(start_proxy, tmp):
    proxy, program = start_proxy(), shutil.copy(BUILD / "bin/sdproxy", tmp)
    assert "run this as that user" in run(*as_nobody(), program, f"--set=server.listen={proxy.endpoint}", "cache", "ls", status=1).stderr
    said = run(*as_nobody(), *python("""
        import socket, sys
        with socket.socket(socket.AF_UNIX) as control:
            control.connect("\\0sdproxy-control/" + sys.argv[1])
            control.sendall(b'{"command": "ls"}\\n')
            print(control.recv(1000).decode())""", proxy.endpoint)).stdout
    assert "only the proxy's own user and root" in said
    assert "no sdproxy is running" in run(program, f"--set=server.listen=127.0.0.1:{free_port()}", "cache", "ls", status=1).stderr


RULES = """
[[cache.rules]]
url_pattern = '/live/'
store = false
[[cache.rules]]
domains = ['localhost']
lifetime_ms = 0
[[cache.rules]]
url_pattern = '^http://127[^/]*/.*\\.iso$'
lifetime_ms = 3_600_000
"""


@pytest.mark.local
@pytest.mark.parametrize("path, fields, request_fields, stored", [
    ("/live/a.iso", FRESH, {}, False),
    ("/a.iso", {}, {}, True),
    ("/a.iso", {"Cache-Control": "max-age=0"}, {}, True),
    ("/a.iso", FRESH | {"Age": 3601}, {}, False),
    ("/a.isox", {}, {}, False),
    ("/a.iso", {"Cache-Control": "private"}, {}, False),
    ("/a.iso", {"Cache-Control": "no-store"}, {}, False),
    ("/a.iso", {"Cache-Control": "no-cache", "ETag": '"1"'}, {}, False),
    ("/a.iso", {"Set-Cookie": "a=b", "Cache-Control": "max-age=0"}, {}, False),
    ("/a.iso", {}, {"Cookie": "a=b"}, False),
    ("/a.iso", {"ETag": '"1"'}, {"Cookie": "a=b"}, False),
    ("/a.iso", FRESH, {"Authorization": "a"}, False),
    ("/a.iso", {"Cache-Control": "max-age=0, must-revalidate"}, {"Authorization": "a"}, False),
])
def test_rules_keep_out_and_set_lifetimes_but_share_nothing_private(start_proxy, origin, path, fields, request_fields, stored):
    client = store(start_proxy(RULES), origin, fields, path=path, request=request_fields)
    client.get(origin.url(path))
    if not stored:
        origin.serve(200, {}, "again")
    assert client.message().text == ("stored" if stored else "again")


@pytest.mark.local
def test_a_new_rule_applies_to_what_is_stored(start_proxy, origin):
    proxy, url = start_proxy(), f"http://localhost:{origin.port}/"
    client = proxy.get(url)
    origin.serve(200, FRESH, "stored")
    client.message()
    proxy.reload(RULES)
    assert client.get(url, {"Cache-Control": "only-if-cached"}).message().status == 504
