"""What the disk keeps, across restarts and within its limit."""

import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.caching import FRESH, held, is_stored, object_files, store
from support.env import BUILD, ROOT, eventually, free_port, long, run, sized
from support.files import MIB, File, FileOrigin, check, fetch

SAMPLE = ROOT / "tests/formats/1"


def test_everything_outlasts_a_restart(start_with_disk, files, origin):
    proxy = start_with_disk()
    kinds = {"empty": File(0), "small": File(1000), "large": File(3 * MIB), "unvalidated": File(MIB, validator="none"),
             "small-chunked": File(9000, chunked=True), "chunked": File(2 * MIB + 5, chunked=True, validator="none")}
    files.files |= kinds
    for name in kinds:
        fetch(proxy, files, name)
    store(proxy, origin, FRESH | {"Transfer-Encoding": "chunked", "Age": 100}, "2\r\nhi\r\n0\r\nX-Sum: 1\r\n\r\n")
    eventually(lambda: all(row["length"] is not None and row["tier"] == "disk" for row in proxy.listed()))
    proxy.stop()
    proxy = start_with_disk()
    assert {fetch(proxy, files, name)["X-Cache"] for name in kinds} == {"HIT"} and len(files.requests) == len(kinds)
    reply = proxy.get(origin.url()).message()
    assert (reply.text, reply.trailers) == ("hi", [("X-Sum", "1")]) and int(reply["Age"]) >= 100
    assert proxy.metric("cache_served_bytes_total", tier="disk") == 6 * MIB + 5
    assert proxy.metric("cache_served_bytes_total", tier="memory") == 10002
    assert proxy.metric("cache_disk_errors_total") == 0


def test_variants_outlast_a_restart_and_what_chose_them_is_not_written(start_with_disk, origin, tmp):
    proxy = start_with_disk()
    for user in ["first-secret", "second-secret"]:
        store(proxy, origin, FRESH | {"Vary": "Cookie"}, user[:3], request={"Cookie": user})
    proxy.stop()
    assert not any(b"secret" in path.read_bytes() for path in tmp.glob("cache/sdproxy-*"))
    assert all(path.stat().st_mode & 0o077 == 0 for path in [tmp / "cache", *tmp.glob("cache/*")])
    proxy = start_with_disk()
    assert [proxy.get(origin.url(), {"Cookie": user}).message().text for user in ["first-secret", "second-secret"]] == ["fir", "sec"]
    assert not is_stored(proxy.connect(), origin)


def test_access_rules_apply_to_what_was_stored_before_them(start_with_disk, origin):
    url = f"http://localhost:{origin.port}/"
    proxy = start_with_disk()
    client = proxy.get(url)
    origin.serve(200, FRESH, "stored")
    client.message()
    proxy.stop()
    proxy = start_with_disk("access.rules = [{action = 'deny', destinations = ['127.0.0.0/8', '::1']}]")
    assert proxy.get(url).message().status == 403


def test_what_was_purged_changed_or_validated_stays_so_through_a_crash(start_with_disk, origin):
    proxy = start_with_disk()
    for path in ["/purged", "/changed", "/validated"]:
        store(proxy, origin, {"Cache-Control": "max-age=0", "ETag": '"1"'}, "old", path)
    proxy.stop()
    proxy = start_with_disk()
    store(proxy, origin, FRESH, "new", "/changed")
    client = proxy.get(origin.url("/validated"))
    origin.serve(304, FRESH, None)
    client.message()
    assert [client.request("PURGE", origin.url("/purged")).message().status for _ in range(2)] == [200, 404]
    proxy.kill()
    proxy = start_with_disk()
    assert [proxy.get(origin.url(path)).message().text for path in ["/changed", "/validated"]] == ["new", "old"]
    assert len(proxy.listed()) == 2


def test_small_objects_that_memory_has_dropped_come_back_from_the_disk(start_with_disk, files):
    proxy = start_with_disk("cache.memory_bytes_max = 0")
    files.add("a", 100_000)
    client = proxy.connect()
    for _ in range(2):
        for number in range(60):
            check(client.get(files.url(f"a?{number}")), files, "a")
        eventually(lambda: held(proxy) == 60 * 100_000)
    assert len(files.requests) == 60 and proxy.metric("cache_evictions_total") > 0


@pytest.mark.local
def test_the_limit_holds_and_large_objects_do_not_flush_small_hot_ones(start_with_disk, files, tmp):
    proxy = start_with_disk("cache.disk_bytes_max = '24MiB'")
    for name, size in {"hot": 200_000, "too-large": 25 * MIB, **{f"{number}": 9 * MIB for number in range(4)}}.items():
        files.add(name, size)
    for name in ["hot", "hot", "0", "0", "1", "1", "2", "2", "too-large", "3"]:
        fetch(proxy, files, name)
        # A client can have its bytes before the disk does.
        eventually(lambda: name == "too-large" or (files.url(name), files.files[name].size) in [(row["url"], row["bytes"]) for row in proxy.listed()])
    eventually(lambda: {row["url"] for row in proxy.listed() if row["tier"] == "disk"} == {files.url(name) for name in ["hot", "2", "3"]})
    assert sum(path.stat().st_blocks for path in object_files(tmp)) * 512 <= proxy.metric("cache_disk_bytes") + 3 * MIB
    assert proxy.metric("cache_disk_bytes") <= 24 * MIB and proxy.metric("cache_disk_evictions_total") == 2
    proxy.reload(proxy.file.read_text().replace("24MiB", "12MiB"))
    eventually(lambda: proxy.metric("cache_disk_bytes") <= proxy.metric("cache_disk_limit_bytes") == 12 * MIB)
    assert len(object_files(tmp)) == 2


def test_objects_that_do_not_fit_together_all_arrive(start_with_disk, files):
    proxy = start_with_disk("cache.disk_bytes_max = '8MiB'")
    for name in "abc":
        files.add(name, 7 * MIB, rate=20 * MIB)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda name: fetch(proxy, files, name), "aabbcc"))
    eventually(lambda: proxy.metric("cache_disk_bytes") <= 8 * MIB)


@pytest.mark.unsanitized
def test_a_huge_object_needs_little_memory(start_with_disk, files):
    size = long(sized(16, 400) * MIB, 20_000_000_000)
    proxy = start_with_disk("cache.memory_bytes_max = '64MiB'")
    files.add("a", size)
    assert [fetch(proxy, files, "a")["X-Cache"] for _ in range(2)] == ["MISS", "HIT"]
    print(f"peak resident memory: {proxy.memory('VmHWM') / MIB:.1f} MiB")
    assert proxy.memory("VmHWM") < 200 * MIB


@pytest.mark.local
@pytest.mark.unsanitized
@pytest.mark.timeout(1800)
def test_many_objects_cost_little_memory(start_with_disk, nginx, tmp):
    count = long(40_000, 1_000_000)
    proxy = start_with_disk()
    empty = proxy.memory("RssAnon")
    client = proxy.connect()
    for first in range(0, count, 200):
        client.send("".join(f"GET {nginx.url('/cached/10')}?{number} HTTP/1.1\r\nHost: a\r\n\r\n" for number in range(first, first + 200)))
        assert all(client.message().status == 200 for _ in range(200))
    proxy.await_metric("cache_disk_objects", count)
    proxy.stop()
    began = time.monotonic()
    proxy = start_with_disk()
    assert is_stored(proxy.connect(), nginx, f"/cached/10?{count // 2}")
    print(f"ready, and a first hit, after {time.monotonic() - began:.2f} s")
    assert proxy.command("verify", timeout=600).stdout.startswith(f"checked {count} objects")
    grown = proxy.memory("RssAnon") - empty
    print(f"{grown / count:.1f} bytes of memory for each of {count} objects")
    assert grown <= 64 * count + long(6 * MIB, 0)  # SQLite's own cache has a fixed size.


def test_a_directory_serves_one_proxy(start_with_disk, tmp):
    start_with_disk()
    assert "is in use by another sdproxy" in refusal(tmp / "cache")


def refusal(path):
    return run(BUILD / "bin/sdproxy", f"--set=cache.disk_path={path}", f"--set=server.listen=127.0.0.1:{free_port()}",
               "--set=admin.listen=off", status=1).stderr


def test_a_newer_format_is_refused_and_untouched(tmp):
    shutil.copytree(SAMPLE, tmp / "cache")
    (tmp / "cache/sdproxy-format").write_text("3\n")

    def snapshot():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in tmp.rglob("*")}

    before = snapshot()
    assert "has format 3, which is newer" in refusal(tmp / "cache")
    assert snapshot() == before
    assert "is not a directory" in refusal(tmp / "cache/sdproxy-format")


def test_the_sample_of_format_1_opens_whole(start_with_disk, tmp):
    """tests/formats/README.md says what is in it."""
    shutil.copytree(SAMPLE, tmp / "cache")
    proxy = start_with_disk()
    with FileOrigin() as files:
        files.url = lambda name: f"http://127.0.0.1:9999/{name}"
        files.files = {"small": File(100), "file": File(140_000, validator="none"), "parts": File(10**12), "varies": File(10)}
        only = {"Cache-Control": "only-if-cached, max-stale"}
        for name, part in [("small", ()), ("file", ()), ("parts", (0, 100)), ("parts", (5000, 5100))]:
            assert fetch(proxy, files, name, *part, fields=only)["Content-Type"] == "a/b"
        for version, coding in [("1", "gzip"), ("2", "br")]:
            assert fetch(proxy, files, "varies", fields=only | {"Accept-Encoding": coding})["X-Version"] == version
    assert proxy.command("verify").stdout.startswith("checked 5 objects")


@pytest.mark.hosted
@pytest.mark.parametrize("killed_at", [None, 1, 2, 4, 7, 11, 16, 22, 29, 37, 46])
def test_a_members_disk_of_format_1_is_migrated_whole(start_with_disk, tmp, killed_at):
    """With `killed_at`, a first start is killed at that write."""
    shutil.copytree(SAMPLE.with_name("1-member"), tmp / "cache")
    if killed_at:
        subprocess.run(["strace", "-fo/dev/null", f"--inject=pwrite64:signal=KILL:when={killed_at}", "timeout", "3", BUILD / "bin/sdproxy", "--set=admin.listen=off",
                        f"--set=server.listen=127.0.0.1:{free_port()}", f"--set=cache.disk_path={tmp}/cache"], env={}, capture_output=True)
    proxy = start_with_disk()
    assert [(one["url"][22:], one["bytes"], one["stripes"]) for one in proxy.listed("--sort", "url")] == [("both", 9000, False), ("owned", 2000, True)]
    assert proxy.command("verify").stdout.startswith("checked 2 objects") and len(object_files(tmp)) <= 3
    with FileOrigin() as files:
        files.url = lambda name: f"http://127.0.0.1:9999/{name}"
        files.files = {"both": File(8 * MIB)}
        for part in [(0, 8000), (MIB, MIB + 1000)]:
            fetch(proxy, files, "both", *part, fields={"Cache-Control": "only-if-cached, max-stale"})


def test_only_our_own_files_are_ever_deleted(start_with_disk, files, tmp):
    proxy = start_with_disk()
    files.add("a", MIB)
    fetch(proxy, files, "a")
    proxy.stop()
    (ours,) = object_files(tmp)
    theirs = [tmp / "cache/notes", ours.with_name("notes"), ours.with_name(ours.name[:17] + "0" * 16), ours.with_suffix(".copy")]
    for path in theirs:
        path.write_text("mine")
    (tmp / "cache/sdproxy-index.sqlite").unlink()
    start_with_disk()
    eventually(lambda: not ours.exists())
    assert [path.read_text() for path in theirs] == ["mine"] * 4
