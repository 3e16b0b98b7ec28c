"""Pins, with curl as the job. tests/clients/test_outages.py has the real jobs."""

import hashlib
import io
import json
import os
import secrets
import subprocess
import tarfile
import time

import pytest
from support.env import PATIENCE, SLOWDOWN, as_nobody, eventually, run
from support.outage import OUTAGES, found_in, gate_before, pin, pin_command, pins_of
from support.proxy import Proxy
from support.web import reach_config, send_file

pytestmark = pytest.mark.hosted
DATA = os.urandom((3 << 20) + 5)
SITES = "[[sites]]\nhosts = ['files.test', 'other.test', '.cdn.test']\nsignature_parameters = ['sig']\nuncached_paths = ['^/token$']"
# Only a test that stages silence is quick to see it. The others must not take a busy origin for a silent one.
QUICK = f"upstream.outage_after_ms = {900 * SLOWDOWN}\n"
PATIENT = f"upstream.outage_after_ms = {1000 * PATIENCE}\n"


class Store:
    """Public files, a private one, a service for tokens to another, and a redirect to a signed link."""

    def __init__(self, web):
        self.web, self.users, self.issued, self.data = web, {"ann", "bob"}, {}, DATA
        web.answer = self.answer

    def issue(self, user):
        self.issued[secret := secrets.token_hex(16)] = user
        return secret

    def answer(self, request):
        shown = (request["Authorization"] or "").removeprefix("Bearer ")
        user = shown.removeprefix("key-of-")
        if request.path.startswith("/public"):
            return send_file(request, self.data + request.path.encode())
        if request.path == "/":
            return 404, {}, b""
        if request.path == "/token":
            return 200, {"Content-Type": "application/json"}, json.dumps({"token": self.issue(user), "refresh_token": self.issue(None), "issued_at": "2001-01-01T00:00:00Z"}).encode()
        if request.path == "/signed":
            return send_file(request, self.data) if self.issued.get(request.query.get("sig")) in self.users else (403, {}, b"")
        if (self.issued.get(shown) if request.path == "/by-token" else user) not in self.users:
            return 401, {}, b"no"
        if request.path == "/link":
            link = self.web.url(f"/signed?sig={self.issue(user)}", "a.cdn.test")
            return 302, {"Location": link, "Set-Cookie": f"id={self.issue(None)}"}, link.encode()
        return send_file(request, self.data)


@pytest.fixture
def gate(web):
    with gate_before(web) as started:
        yield started


@pytest.fixture
def store(web, gate):
    return Store(web)


@pytest.fixture
def start(start_with_sites, tmp):
    return lambda config="", disk="cache", outage=PATIENT, **options: start_with_sites(f"cache.disk_path = '{tmp}/{disk}'\n{outage}{config}\n{SITES}", **options)


@pytest.fixture
def members(start_cluster, start_with_sites, tmp):
    start_with_sites(SITES).stop()
    return start_cluster(3, f"{reach_config()}https.ca_path = '{tmp}/ca'\n{PATIENT}{SITES}")


def key_of(user):
    return {"Authorization": f"Bearer key-of-{user}"}


def curl(web, path, user=None):
    return f"curl -fsSLo /dev/null {web.url(path)}" + (f" -H 'Authorization: Bearer key-of-{user}'" if user else "")


def by_token(web, user):
    token = f"$(curl -fsS {web.url('/token', 'other.test')} -H 'Authorization: Bearer key-of-{user}' | grep -o '\"token\": *\"[^\"]*' | cut -d'\"' -f4)"
    return f'curl -fsSo /dev/null {web.url("/by-token")} -H "Authorization: Bearer {token}"'


def add(proxy, name, *commands, options=(), **more):
    return pin(proxy, "add", name, *options, "--", "sh", "-ec", "; ".join(commands), **more)


def get(proxy, web, path, fields=None, host="files.test"):
    return proxy.get(web.url(path, host), fields).message()


def token_for(proxy, web, user):
    return {"Authorization": "Bearer " + json.loads(get(proxy, web, "/token", key_of(user), "other.test").body)["token"]}


def is_from_pin(reply, body=DATA):
    return reply.body == body and "detail=pinned" in reply["Cache-Status"]


def test_it_answers_in_each_outage_and_the_origin_decides_otherwise(start, store, gate, web):
    proxy, public = start(outage=QUICK), DATA + b"/public"
    assert "3 replies" in add(proxy, "job", curl(web, "/public"), curl(web, "/link", "ann")).stdout
    assert get(proxy, web, "/public-other").status == 200
    for state in OUTAGES:
        gate.become(state)
        assert is_from_pin(get(proxy, web, "/public"), public)
        assert is_from_pin(get(proxy, web, "/public", {"Range": "bytes=1048570-2097200"}), public[1048570:2097201])
        assert get(proxy, web, "/public", {"Range": "bytes=9999999-"}).status == 416
        assert proxy.connect().request("HEAD", web.url("/public")).head()["Content-Length"] == str(len(public))
        assert is_from_pin(proxy.get(get(proxy, web, "/link", key_of("ann"))["Location"]).message())
    assert get(proxy, web, "/public-other").status == 429, "it is not the job's"
    gate.become("up")
    store.data = b"newer"
    eventually(lambda: get(proxy, web, "/public").body == b"newer/public")
    gate.become("refusing")
    assert is_from_pin(get(proxy, web, "/public"), public)


def test_one_slow_reply_is_no_outage(start, store, web):
    proxy = start(outage=QUICK)
    add(proxy, "job", curl(web, "/private", "ann"))
    web.answer = lambda request: (time.sleep(0 if request.path == "/" else 3 * SLOWDOWN), (401, {}, b""))[1]
    assert get(proxy, web, "/private", key_of("ann")).status == 401


def test_protected_bytes_go_only_to_those_whom_the_origin_accepted(start, store, gate, web, tmp):
    proxy = start()
    add(proxy, "job", curl(web, "/private", "ann"), curl(web, "/link", "ann"), by_token(web, "ann"))
    gate.become("refusing")
    link, token = get(proxy, web, "/link", key_of("ann"))["Location"], token_for(proxy, web, "ann")
    assert is_from_pin(get(proxy, web, "/private", key_of("ann"))) and is_from_pin(get(proxy, web, "/by-token", token))
    for fields in [None, key_of("bob"), key_of("eve"), token]:
        assert get(proxy, web, "/private", fields).status == 502
    for fields in [None, key_of("ann"), {"Authorization": token["Authorization"][:-1]}, {"Authorization": "Bearer " + link.partition("=-")[2]}]:
        assert get(proxy, web, "/by-token", fields).status == 502
    for url in [link.partition("?")[0], link[:-1], link.replace("/signed", "/private").replace("a.cdn.test", "files.test")]:
        assert proxy.get(url).message().status == 502

    # The service gives Eve a token too, which opens nothing.
    gate.become("up")
    assert [get(proxy, web, "/by-token", token_for(proxy, web, user)).status for user in ["bob", "eve"]] == [200, 401]
    assert get(proxy, web, "/private", key_of("bob") | {"Range": "bytes=0-9"}).status == 206
    gate.become("refusing")
    assert is_from_pin(get(proxy, web, "/by-token", token_for(proxy, web, "bob")))
    assert get(proxy, web, "/private", key_of("bob")).status == 502, "he was given only a part"
    assert get(proxy, web, "/by-token", token_for(proxy, web, "eve")).status == 502
    assert not found_in([tmp / "cache"], [*store.issued, "key-of-"])


def test_a_real_token_opens_the_pin_when_only_its_registry_throttles(start, store, web):
    proxy = start()
    add(proxy, "job", by_token(web, "ann"))
    web.answer = lambda request: store.answer(request) if request.path == "/token" else (429, {}, b"")
    assert is_from_pin(get(proxy, web, "/by-token", token_for(proxy, web, "ann")))
    assert get(proxy, web, "/by-token", token_for(proxy, web, "eve")).status == 429


def test_a_secret_query_is_a_credential_for_all_that_it_leads_to(start, store, gate, web, tmp):
    web.answer = lambda request: (302, {"Location": f"/signed?sig={store.issue('ann')}"}, b"") if request.path == "/share" else store.answer(request)
    proxy = start()
    add(proxy, "job", curl(web, "/share?code=open-sesame"))
    gate.become("refusing")
    assert is_from_pin(get(proxy, web, get(proxy, web, "/share?code=open-sesame")["Location"]))
    assert [get(proxy, web, path).status for path in ["/share", "/share?code=guess", "/signed", "/signed?sig=guess"]] == [502] * 4
    assert not found_in([tmp / "cache"], ["open-sesame"]) and "sesame" not in pin(proxy, "show", "job").stdout


@pytest.mark.parametrize("refused_at", ["/private", "/elsewhere"])
def test_a_refusal_holds_on_every_member_and_through_a_crash(members, store, gate, web, refused_at):
    add(members[0], "job", curl(web, "/private", "ann"), curl(web, "/link", "ann"), curl(web, "/public"), options=["--cluster"])
    gate.become("refusing")
    link = get(members[2], web, "/link", key_of("ann"))["Location"]
    assert is_from_pin(members[1].get(link).message())
    gate.become("up")
    store.users.remove("ann")
    assert get(members[1], web, refused_at, key_of("ann")).status == 401
    gate.become("refusing")
    members[2].kill()
    members.append(Proxy(members[2].file.read_text(), port=members[2].port))
    for member in [members[0], members[1], members[3]]:
        assert [get(member, web, path, key_of("ann")).status for path in ["/private", "/link", "/public"]] == [502, 502, 200]
        assert member.get(link).message().status == 502
    gate.become("up")
    store.users.add("ann")
    assert get(members[0], web, "/private", key_of("ann")).status == 200
    gate.become("refusing")
    eventually(lambda: get(members[3], web, "/private", key_of("ann")).status == 200)


def test_an_expired_pin_answers_nothing_and_frees_its_room(start, store, gate, web, tmp):
    proxy = start()
    add(proxy, "job", curl(web, "/private", "ann"), options=["--for", "1s"])
    eventually(lambda: not pins_of(proxy))
    gate.become("refusing")
    assert get(proxy, web, "/private", key_of("ann")).status == 502
    eventually(lambda: [path.name for path in (tmp / "cache/pins").iterdir()] == ["secret"])


def test_it_outlasts_other_traffic_a_crash_and_a_takeover(start, store, gate, web, tmp):
    config = "cache.disk_bytes_max = '24MiB'\ncache.memory_bytes_max = 0"
    proxy = start(config)
    add(proxy, "job", curl(web, "/private", "ann"))
    for number in range(24):
        assert get(proxy, web, f"/public{number}").status == 200
    assert proxy.metric("cache_disk_bytes") + len(DATA) <= 24 << 20
    eventually(lambda: not any("private" in row["url"] for row in proxy.listed()))
    assert get(proxy, web, "/private", key_of("ann")).body == DATA and proxy.metric("cache_requests_total", result="pinned") == 0
    assert get(proxy, web, "/private", key_of("eve")).status == 401 and not any("private" in row["url"] and row["bytes"] for row in proxy.listed())

    adding = subprocess.Popen([*map(str, pin_command(proxy, "add", "job", "--", "sh", "-c", f"{curl(web, '/public')}; touch {tmp}/fetched; exec sleep 99"))], stderr=subprocess.PIPE, text=True)
    eventually((tmp / "fetched").exists)
    proxy.kill()
    assert "the proxy stopped" in adding.communicate(timeout=PATIENCE)[1] and adding.returncode == 1
    old = start(config, port=proxy.port)
    assert len(list((tmp / "cache/pins").iterdir())) == 2, "the one pin, and the secret"
    new = start(config, port=old.port, admin_port=old.admin_port, arguments=["--takeover"])
    assert old.process.wait(PATIENCE) == 0
    gate.become("refusing")
    assert is_from_pin(get(new, web, "/private", key_of("ann")))


def test_failures_name_their_cause_and_pin_nothing(start, start_proxy, store, web, tmp):
    proxy = start("pins.bytes_max = '5MiB'")
    for commands, cause in [([curl(web, "/public"), "exit 3"], "failed with status 3"), (["true"], "fetched nothing"),
                            ([curl(web, "/public1"), curl(web, "/public2")], "no room"),
                            ([f"curl -kso /dev/null {web.url('/public', 'unlisted.test')}"], "under [[sites]]: unlisted.test")]:
        assert cause in add(proxy, "job", *commands, status=1).stderr
        eventually(lambda: pin(proxy, "ls").stdout.splitlines()[1:] == ["0 B of 5.0 MiB is taken"])
    assert "cannot name a pin" in add(proxy, "../x", "true", status=1).stderr
    assert "cluster.members" in add(proxy, "job", "true", options=["--cluster"], status=1).stderr
    assert "cache.disk_path" in add(start_proxy(), "job", "true", status=1).stderr
    assert "sdproxy ca init" in add(start_proxy(f"{reach_config()}cache.disk_path = '{tmp}/other'\n{SITES}"), "job", f"curl -kso /dev/null {web.url('/public')}", status=1).stderr
    pin(proxy, "add", "job", "--for", "30", "--", "true", status=2)


def test_a_client_hides_nothing_by_its_copy_or_by_stopping_early(start, store, gate, web):
    proxy = start()
    tag = get(proxy, web, "/public1")["ETag"]
    add(proxy, "job", f"{curl(web, '/public1')} -H 'If-None-Match: {tag}'", f"curl -s {web.url('/public2')} | head -c 1 >/dev/null",
        f"{curl(web, '/public3')} -r 0-999", f"{curl(web, '/public3')} -r 1000-1999")
    listed = {(row["url"], row["size"], row["sha256"]) for row in json.loads(pin(proxy, "show", "job", "--json").stdout)["requests"]}
    assert (web.url("/public2"), len(DATA) + 8, hashlib.sha256(DATA + b"/public2").hexdigest()) in listed and len(listed) == 4
    gate.become("refusing")
    assert all(is_from_pin(get(proxy, web, path), DATA + path.encode()) for path in ["/public1", "/public2"])
    assert get(proxy, web, "/public1", {"If-None-Match": tag}).status == 304
    assert is_from_pin(get(proxy, web, "/public3", {"Range": "bytes=500-1500"}), DATA[500:1501])
    assert get(proxy, web, "/public3", {"Range": "bytes=500-2000"}).status == 502


def test_a_newer_pin_with_the_same_urls_hides_no_older_one(start, store, gate, web):
    proxy = start()
    add(proxy, "older", by_token(web, "ann"))
    add(proxy, "newer", f"curl -fsSo /dev/null {web.url('/token', 'other.test')} -H 'Authorization: Bearer key-of-ann'")
    web.answer = lambda request: (400, {}, b"no")
    add(proxy, "newest", f"curl -so /dev/null {web.url('/by-token')}")
    gate.become("refusing")
    assert is_from_pin(get(proxy, web, "/by-token", token_for(proxy, web, "ann")))


@pytest.mark.skipif(not as_nobody(), reason="becomes another user, which needs root")
def test_a_user_has_a_quota_and_only_their_own_pins(start, store, web, tmp):
    proxy, user = start("pins.user_bytes_max = '4MiB'"), {"prefix": as_nobody()}
    run("cp", proxy.program, tmp / "sdproxy")
    proxy.program = tmp / "sdproxy"
    add(proxy, "roots", curl(web, "/public1"))
    add(proxy, "mine", curl(web, "/public2"), **user)
    assert "pins.user_bytes_max" in add(proxy, "more", curl(web, "/public3"), status=1, **user).stderr
    assert list(pins_of(proxy, **user)) == ["mine"] and {name: one["user"] for name, one in pins_of(proxy).items()} == {"mine": "nobody", "roots": "root"}
    for words in [["show", "roots"], ["rm", "roots"], ["rm", pins_of(proxy)["roots"]["id"]], ["export", "roots", tmp / "x"]]:
        assert "you have no pin" in pin(proxy, *words, status=1, **user).stderr
    pin(proxy, "export", "mine", tmp / "mine.tar", **user)
    assert "only the proxy's own user" in pin(proxy, "import", tmp / "mine.tar", status=1, **user).stderr
    pin(proxy, "rm", "mine", **user)
    assert list(pins_of(proxy)) == ["roots"]
    assert "status 56" in add(proxy, "shared", f"{' '.join(as_nobody())} {curl(web, '/public')}", status=1).stderr.replace("status 55", "status 56"), "the port is its user's alone"


def test_members_catch_up_heal_and_forget(members, store, gate, web):
    late = members[2]
    late.kill()
    assert "when it is back" in add(members[0], "job", curl(web, "/public"), options=["--cluster"]).stderr
    add(members[0], "local", curl(web, "/public1"))
    assert list(pins_of(members[1])) == ["job"] and "whole on 2 of 3" in pin(members[1], "show", "job").stdout
    gate.become("refusing")
    members.append(Proxy(late.file.read_text(), port=late.port))
    eventually(lambda: pins_of(members[3]).get("job", {}).get("whole"))
    assert is_from_pin(get(members[3], web, "/public"), DATA + b"/public")

    members[0].command("purge", web.url("/public"))
    blob = next((members.folder / "disk1/pins").glob(f"*/{hashlib.sha256(DATA + b'/public').hexdigest()}"))
    with blob.open("r+b") as damaged:
        damaged.write(bytes([DATA[0] ^ 1]))
    assert get(members[1], web, "/public").status == 502
    members[1].await_log("has lost a file")
    eventually(lambda: get(members[1], web, "/public").body == DATA + b"/public")

    members[3].kill()
    pin(members[1], "rm", "job")
    assert list(pins_of(members[0])) == ["local"]
    members.append(Proxy(late.file.read_text(), port=late.port))
    eventually(lambda: not pins_of(members[4]))
    assert not pins_of(members[1])


def resealed(members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue() + hashlib.sha256(packed.getvalue()).hexdigest().encode() + b"\n"


def test_export_and_import(start, store, gate, web, tmp):
    source = start()
    add(source, "job", by_token(web, "ann"), curl(web, "/public"))
    pin(source, "export", "job", tmp / "job.tar")
    assert not found_in([tmp / "job.tar"], [*store.issued, "key-of-"])
    gate.become("refusing")
    island, whole = start(disk="island"), (tmp / "job.tar").read_bytes()
    with tarfile.open(tmp / "job.tar") as archive:
        held = {entry.name: archive.extractfile(entry).read() for entry in archive}
    blob = hashlib.sha256(DATA).hexdigest()
    flipped = lambda data, at: data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]
    for content, cause in [(whole[:-1], "cut or altered"), (whole[:4096], "cut or altered"), (b"", "cut or altered"), (flipped(whole, len(whole) - 100), "cut or altered"),
                           (resealed(held | {blob: flipped(DATA, 9)}), "does not have that SHA-256"), (resealed(held | {"../out": b"x"}), "does not list"),
                           (resealed({name: data for name, data in held.items() if name != blob}), "lacks the file"),
                           (resealed(held | {"manifest": flipped(held["manifest"], 30)}), "damaged")]:
        (tmp / "bad.tar").write_bytes(content)
        assert cause in pin(island, "import", tmp / "bad.tar", status=1).stderr
    assert not pins_of(island) and [path.name for path in (tmp / "island/pins").iterdir()] == ["secret"]

    assert "only to a credential" in pin(island, "import", tmp / "job.tar").stdout
    assert is_from_pin(get(island, web, "/by-token", token_for(island, web, "ann"))) and get(island, web, "/by-token").status == 502
    assert get(island, web, "/by-token", token_for(source, web, "ann")).status == 502, "a stand-in is for one pin"
    assert "Anyone" in pin(island, "import", tmp / "job.tar", "--public", "--for", "1h").stdout
    assert len(json.loads(pin(island, "ls", "--json").stdout)) == 1 and is_from_pin(get(island, web, "/by-token"))


@pytest.mark.parametrize("state", ["refusing", "silent"])
@pytest.mark.parametrize("lifetime", ["max-age=600, must-revalidate", "max-age=0"])
def test_with_no_pin_a_public_reply_covers_an_outage(start, gate, web, state, lifetime):
    """The proxy would otherwise wait five minutes for a silent origin. pip asks with max-age=0."""
    web.answer = lambda request: send_file(request, b"index", {"Cache-Control": lifetime})
    proxy = start(outage=QUICK)
    assert get(proxy, web, "/simple").status == get(proxy, web, "/simple", key_of("ann")).status == 200
    gate.become(state)
    waiting = [proxy.get(web.url("/simple"), {"Cache-Control": "max-age=0"}) for _ in range(3)]
    assert all(reply.body == b"index" and "stale" in reply["Cache-Status"] for reply in (wire.message() for wire in waiting))
    gate.become("refusing")
    assert get(proxy, web, "/simple", {"Cache-Control": "no-cache"}).status == get(proxy, web, "/simple", key_of("ann") | {"Cache-Control": "max-age=0"}).status == 502
