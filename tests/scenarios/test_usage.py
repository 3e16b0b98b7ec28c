"""Every byte is counted once, by where it came from and whom it was for."""

import collections
import json
import os
import sqlite3

import pytest
from support.cluster import at_once
from support.doors import mirrored
from support.env import TRANSPORT, as_nobody, eventually, run, run_client
from support.files import ask, fetch
from support.proxy import Proxy
from support.web import send_file
from support.wire import basic

pytestmark = pytest.mark.hosted
MIB = 1 << 20
SIZE = 24 * MIB


def usage(proxy, *words, prefix=(), **options):
    return json.loads(run(*prefix, proxy.program, f"--set=server.listen={proxy.endpoint}", "usage", "--json", *words, **options).stdout)


def is_near(value, wanted):
    return abs(value - wanted) <= 0.02 * max(wanted, SIZE)


def test_three_members_spare_two_files(start_cluster, files, tmp):
    members = start_cluster(3, extra=lambda index: f"log.access = '{tmp}/log{index}'\nlog.format = 'json'\n")
    files.add("a", SIZE)
    at_once(lambda member: fetch(member, files, "a"), members)
    eventually(lambda: is_near(members.total("cache_saved_bytes_total"), 2 * SIZE))
    assert is_near(members.total("upstream_received_bytes_total"), files.sent) and is_near(members.total("sent_bytes_total"), 3 * SIZE)
    sources = [members.total("delivered_bytes_total", source=source) for source in ["store", "member", "origin"]]
    assert sum(sources) == 3 * SIZE and is_near(sources[1], 2 * SIZE) and is_near(sources[2], SIZE)
    assert {row["request"]["phase"] for member in members for row in member.connections() if "request" in row} == {"cluster member"}
    for member in members:
        member.stop()
    lines = [json.loads(line) for index in range(3) for line in (tmp / f"log{index}").read_text().splitlines()]
    assert [line["cache"] for line in lines] == ["member"] * 3 and is_near(sum(line["bytes_sent"] for line in lines), 3 * SIZE)
    members.clear()


def test_joining_a_download_from_members_is_no_hit(start_cluster, files):
    member = start_cluster(3)[0]
    files.add("a", SIZE, rate=MIB // 8)
    first = ask(member.connect(), files, "a")
    assert first.head().status == 200 and first.read(1)
    assert "fwd=miss" in ask(member.connect(), files, "a").head()["Cache-Status"]


def test_a_warmed_file_spares_nothing_until_its_second_read_even_after_a_restart(start_with_disk, files):
    proxy = start_with_disk()
    files.add("a", SIZE)
    proxy.command("fetch", files.url("a"))
    proxy.stop()
    proxy = start_with_disk()
    for saved in [0, SIZE]:
        fetch(proxy, files, "a")
        eventually(lambda: proxy.metric("delivered_bytes_total", source="store") == saved + SIZE)
        assert proxy.metric("cache_saved_bytes_total") == saved
    assert usage(proxy, "--since", "2d")["total"] == {"delivered": 2 * SIZE, "fetched": SIZE, "saved": SIZE}


def test_the_totals_agree_through_warming_a_crash_and_a_takeover(start_cluster, files):
    members = start_cluster(3)
    for name in "ab":
        files.add(name, SIZE)
    members[0].command("fetch", "--cluster", files.url("a"))
    fetch(members[1], files, "a")
    eventually(lambda: usage(members[0], "--cluster")["total"]["delivered"] == SIZE)
    assert is_near(members.total("cache_saved_bytes_total"), 0)
    members[2].kill()
    assert members[2].endpoint in usage(members[0], "--cluster", status=1)["unreached"]
    fetch(members[0], files, "b")
    members.append(Proxy(members[2].file.read_text(), port=members[2].port))
    members.append(Proxy(members[1].file.read_text(), port=members[1].port, arguments=["--takeover"]))
    for member in members[3:]:
        for name in "ab":
            fetch(member, files, name)
    eventually(lambda: usage(members[0], "--cluster")["total"]["delivered"] == 6 * SIZE)
    by_site = usage(members[3], "--cluster", "--by", "site")
    assert [row["site"] for row in by_site["rows"]] == ["127.0.0.1"] and is_near(by_site["total"]["saved"], 6 * SIZE - files.sent)


@pytest.mark.skipif(not as_nobody() or TRANSPORT == "verbs", reason="becomes another user, which needs root, and only tcp and local tell users")
def test_users_are_known_and_see_only_themselves(start_with_disk, nginx, tmp):
    proxy = start_with_disk("access.connect_ports = ['1-65535']")
    run("cp", proxy.program, tmp / "sdproxy")
    proxy.program = tmp / "sdproxy"
    curl = ["curl", "-sfo", "/dev/null", "-x", proxy.url, nginx.url("/cached/1m?secret")]
    run_client(*curl)
    run(*as_nobody(), *curl)
    run(*as_nobody(), *curl, "--proxytunnel")
    rows = eventually(lambda: (rows := {row["user"]: row for row in usage(proxy)["rows"]}).get("nobody", {}).get("delivered", 0) > 2 * MIB and rows)
    assert rows["root"] == {"user": "root", "delivered": MIB, "fetched": MIB, "saved": 0} and rows["nobody"]["saved"] == MIB
    assert usage(proxy, prefix=as_nobody())["rows"] == [rows["nobody"]]
    assert usage(proxy, "--by", "site", prefix=as_nobody())["total"]["saved"] == MIB
    with sqlite3.connect(tmp / "cache/usage.sqlite") as kept:
        assert "secret" not in "".join(kept.iterdump())


def test_a_login_names_its_user_and_a_damaged_book_starts_anew(start_with_disk, nginx, tmp):
    (tmp / "passwords").write_text(run("htpasswd", "-nbm", "ann", "pw").stdout)
    (tmp / "cache").mkdir()
    (tmp / "cache/usage.sqlite").write_bytes(os.urandom(8192))
    proxy = start_with_disk(f"access.password_file = '{tmp}/passwords'")
    assert [proxy.get(nginx.url("/10"), fields).message().status for fields in [None, basic("ann:pw")]] == [407, 200]
    proxy.await_log("usage is kept in memory for now")
    assert usage(proxy)["rows"] == [{"user": "ann", "delivered": 10, "fetched": 10, "saved": 0}]
    assert "1 to 400 days" in run(proxy.program, f"--set=server.listen={proxy.endpoint}", "usage", "--since", "99w", status=1).stderr


def test_origins_errors_are_kept_for_few_hosts(start_proxy):
    proxy = start_proxy()
    client = proxy.connect()
    assert collections.Counter(client.get(f"http://127.0.0.{number}:1/").message().status for number in range(1, 101)) == {502: 100}
    assert len(proxy.metrics().series("origin_errors_total")) == 64 and proxy.metric("origin_errors_total", host="127.0.0.100") == 1


@pytest.mark.parametrize("restarts", [False, True])
def test_purge_takes_the_url_that_the_client_printed(start_with_sites, web, tmp, restarts):
    def answer(request):
        if request.host == "a.cdn.test":
            return send_file(request, bytes(MIB))
        return (302, {"Location": web.url("/blob?sig=1", "a.cdn.test")}, b"") if request["Authorization"] else (401, {}, b"")

    web.answer, login = answer, {"Authorization": "Bearer ann"}
    start = lambda: start_with_sites(f"cache.disk_path = '{tmp}/cache'\n[[sites]]\nhosts = ['files.test', '.cdn.test']\nsignature_parameters = ['sig']")
    proxy = start()
    assert proxy.get(proxy.get(web.url("/latest"), login).message()["Location"]).message().status == 200
    eventually(lambda: [row["bytes"] for row in proxy.listed()] == [MIB])
    printed, options = mirrored(proxy, web.url("/latest")), []
    if restarts:
        proxy.stop()
        proxy, options = start(), ["-H", "Authorization: Bearer ann"]
        assert f"nothing matched {printed}; it could not be followed: the origin answered 401" in proxy.command("purge", printed).stderr
    purged = proxy.command("purge", printed, *options)
    assert (purged.stdout, purged.stderr, proxy.listed()) == ("purged 1 object\n", "", [])
    assert "nothing matched" in proxy.command("purge", "--host", "a.cdn.test").stderr
