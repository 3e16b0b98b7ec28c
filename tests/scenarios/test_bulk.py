"""Large bodies: past the page cache at first, on every worker, and on several disks."""

import json
import shutil
from pathlib import Path

import pytest
from support.caching import held, object_files
from support.env import BUILD, eventually, run
from support.files import MIB, fetch

pytestmark = pytest.mark.hosted
SIZE = 24 * MIB + 123


def cached_bytes(path):
    return int(run("fincore", "-nbo", "RES", path).stdout)


@pytest.fixture
def real_disk(tmp):
    if run("stat", "-fc%T", tmp).stdout.strip() == "tmpfs":
        pytest.skip("the temporary folder is on no disk")


def test_a_first_pass_leaves_the_page_cache_alone_and_a_second_does_not(real_disk, start_with_disk, files, tmp):
    proxy = start_with_disk()
    files.add("a", SIZE)
    fetch(proxy, files, "a")
    eventually(lambda: held(proxy) == SIZE)
    proxy.stop()
    (path,) = object_files(tmp)
    proxy = start_with_disk()
    fetch(proxy, files, "a")
    assert cached_bytes(path) < 3 * MIB
    fetch(proxy, files, "a")
    assert cached_bytes(path) >= SIZE and files.sent == SIZE


@pytest.mark.parametrize("passes", [0, 1])
def test_damage_is_found_by_either_way_of_reading(real_disk, start_with_disk, files, tmp, passes):
    proxy = start_with_disk()
    files.add("a", SIZE)
    fetch(proxy, files, "a")
    eventually(lambda: held(proxy) == SIZE)
    proxy.stop()
    proxy = start_with_disk()
    for _ in range(passes):
        fetch(proxy, files, "a")
    (path,) = object_files(tmp)
    for block in (3, 4, 24):
        run("dd", "if=/dev/zero", f"of={path}", "bs=4096", "count=1", f"seek={block * 256}", "conv=notrunc", "oflag=direct")
    fetch(proxy, files, "a")
    assert proxy.metric("cache_disk_errors_total", kind="damage") == 3 and files.sent == SIZE + 2 * MIB + 123


def test_one_download_from_members_uses_every_worker(start_cluster, files):
    cluster = start_cluster(3)
    files.add("a", 4 * SIZE)
    fetch(cluster[0], files, "a")
    tasks = [task for task in Path(f"/proc/{cluster[0].process.pid}/task").iterdir() if "worker" in (task / "comm").read_text()]
    spent = sorted(int((task / "schedstat").read_text().split()[0]) for task in tasks)[-2:]  # Those for handshakes have their name.
    assert min(spent) > sum(spent) / 10


def test_a_lost_disk_loses_only_its_own_and_a_new_one_loses_none(start_proxy, files, tmp):
    def start(*names):
        return start_proxy(f"cache.disk_path = {json.dumps([str(tmp / name) for name in names])}\ncache.disk_bytes_max = '90MiB'")

    def hits(proxy):
        return {name for name in files.files if fetch(proxy, files, name)["X-Cache"] == "HIT"}

    for number in range(40):
        files.add(str(number), 300_000 if number % 2 else 1000)
    proxy = start("a", "b")
    assert not hits(proxy)
    eventually(lambda: held(proxy) == 20 * 301_000)
    proxy.stop()
    proxy = start("c", "b", "a")
    assert len(hits(proxy)) == 40 and proxy.metric("cache_disk_limit_bytes") == 90 * MIB
    assert proxy.command("verify").stdout.startswith("checked 40 objects")
    proxy.stop()
    proxy = start("b")
    on_b = {one["url"].rpartition("/")[2] for one in proxy.listed("-n", 0)}
    proxy.stop()
    shutil.rmtree(tmp / "a")
    (tmp / "a").symlink_to("/proc/none")
    proxy = start("a", "b", "c")
    assert hits(proxy) == on_b and 5 < len(on_b) < 35 and proxy.metric("cache_disk_up") == 0
    assert len(hits(proxy)) == 40


def test_a_disk_that_comes_back_does_not_bring_back_an_older_version(start_proxy, files, tmp):
    file = files.add("a", 300_000)
    for file.version, name in [(1, "old"), (2, "new")]:
        proxy = start_proxy(f"cache.disk_path = '{tmp}/{name}'")
        fetch(proxy, files, "a")
        eventually(lambda: held(proxy) == file.size)
        proxy.stop()
    proxy = start_proxy(f"cache.disk_path = ['{tmp}/old', '{tmp}/new']")
    assert fetch(proxy, files, "a")["X-Version"] == "2" and len(files.requests) == 2
    assert "twice" in run(BUILD / "bin/sdproxy", "check", "--set=cache.disk_path=['/a', '/a']", status=2).stderr
