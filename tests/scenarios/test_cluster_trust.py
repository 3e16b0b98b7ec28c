"""Who counts as a member, and what the others can do."""

import hmac
import json
import socket

import pytest
from support.cluster import members_seen_by
from support.env import BUILD, TRANSPORT, free_port, run
from support.files import MIB, fetch
from support.wire import Wire

pytestmark = pytest.mark.hosted


def greet(member, secret, called=None):
    """As docs/cluster-protocol.md describes it."""
    called = called or member.endpoint
    proof = hmac.new(secret, f"sdproxy-member/1\ngreet\n{called}\nabc\n".encode(), "sha256").hexdigest()
    fields = {"Host": called, "Connection": "upgrade", "Upgrade": "sdproxy-member/1", "Sdproxy-Nonce": "abc", "Sdproxy-Proof": proof}
    return member.connect().get("/.sdproxy/member", fields)


def test_a_greeting_without_the_secret_gets_nothing(start_cluster, start_proxy):
    cluster = start_cluster(2)
    secret = cluster.secret.read_bytes()
    assert greet(cluster[0], b"a guess").message().status == 403
    assert greet(cluster[0], secret, called=cluster.names[1]).message().status == 421, "it was meant for another member"
    assert cluster[0].get("/.sdproxy/member").message().status == greet(start_proxy(), secret).message().status == 400
    # A recorded greeting is welcomed, but whoever plays it cannot make the frames that must follow.
    replayed = greet(cluster[0], secret)
    welcome = replayed.head()
    transcript = f"sdproxy-member/1\nwelcome\n{cluster.names[0]}\nabc\n{welcome['Sdproxy-Nonce']}"
    assert (welcome.status, welcome["Sdproxy-Proof"]) == (101, hmac.new(secret, transcript.encode(), "sha256").hexdigest())
    assert replayed.send(b"\1\0\0\0\x40\0\0\0" + bytes(8) + welcome["Sdproxy-Proof"].encode()).is_closed()
    cluster[0].await_metric("cluster_strangers_total", 4)


def test_an_impostor_learns_no_secret_and_no_request(start_cluster, files):
    cluster = start_cluster(1)
    with socket.create_server(("127.0.0.1", free_port())) as listener:
        cluster[0].reload(cluster.config(0, [f"127.0.0.1:{listener.getsockname()[1]}"], cluster.settings))
        files.add("page", 100)
        client, impostor = cluster[0].get(files.url("page")), Wire(listener.accept()[0])
        greeting = impostor.head()
        impostor.respond(101, {"Sdproxy-Nonce": "", "Sdproxy-Proof": greeting["Sdproxy-Proof"]}, None)
        assert impostor.is_closed() and cluster.secret.read_text() not in str(greeting) and "page" not in str(greeting)
    assert len(client.message().body) == 100
    cluster[0].await_log("did not prove the secret")


def test_the_secret_is_rotated_without_a_failure(start_cluster, files):
    cluster = start_cluster(2)
    old = cluster.secret.read_text()
    for step, lines in enumerate([f"\ufeff# Both\r\n new-secret \r\n\r\n{old}\r\n", "new-secret"]):
        cluster.secret.write_text(lines)
        for member in cluster:
            member.reload()
            files.add(name := f"{step}-{member.port}", 8 * MIB)
            for reader in cluster:
                fetch(reader, files, name)
    assert cluster.total("cluster_failures_total") == 0 and cluster.total("cluster_bytes_total", direction="sent") >= 32 * MIB
    cluster.secret.write_text(old)
    cluster[1].reload()
    assert members_seen_by(cluster[0])[1]["problem"] == "it has none of our secrets"


def test_an_owner_sends_no_damaged_byte(start_cluster, files):
    cluster = start_cluster(2)
    files.add("model", 24 * MIB)
    fetch(cluster[0], files, "model")
    cluster[1].stop()
    for path in cluster.folder.glob("disk1/objects/*/*"):
        path.write_bytes(bytes(path.stat().st_size))
    cluster[1] = type(cluster[1])(cluster.config(1, cluster.names, cluster.settings), port=cluster[1].port)
    cluster[0].command("purge", files.url("model"))
    fetch(cluster[0], files, "model")
    assert cluster[1].metric("cache_disk_errors_total", kind="damage") > 0


@pytest.mark.local
@pytest.mark.unsanitized
def test_a_thousand_peers_leave_few_links(start_cluster, start_proxy):
    """One proxy stands for them all, at a thousand of this host's addresses."""
    cluster, port = start_cluster(1), free_port(sdp=True)
    names = [f"127.1.{index // 250}.{index % 250 + 1}:{port}" for index in range(1000)]
    start_proxy(cluster.config(1, names), listen=["0.0.0.0"], port=port)
    cluster[0].reload(cluster.config(0, names))
    assert [one["transport"] for one in members_seen_by(cluster[0])] == [TRANSPORT] * 1000
    assert cluster[0].metric("sdp_links") <= 256
    cluster[0].await_metric("sdp_links", 0)


@pytest.mark.local
@pytest.mark.parametrize("members, secret, cause", [
    (["10.0.0.1:3128"], None, "needs cluster.secret_file"), (["10.0.0.1:3128"], b"# nothing\n", "holds no secret"),
    (["node1"], b"a\nb\nc\nd\ne", "at most 4 secrets"), (["http://node1:3128/"], b"s", "is not like"), (["0.0.0.0:3128"], b"s", "no host's address")])
def test_a_bad_cluster_is_refused_with_its_cause(tmp, members, secret, cause):
    (tmp / "secret").write_bytes(secret or b"")
    (tmp / "c.toml").write_text(f"[cluster]\nmembers = {json.dumps(members)}\n" + ("secret_file = 'secret'" if secret else ""))
    assert cause in run(BUILD / "bin/sdproxy", "check", "--config", tmp / "c.toml", status=2).stderr


@pytest.mark.local
def test_the_secret_is_never_shown_and_users_need_not_read_it(tmp):
    (tmp / "secret").write_text("very-secret-indeed")
    (tmp / "c.toml").write_text("[cluster]\nmembers = [' Node1 ', '[fd00::1]:3128']\nsecret_file = 'secret'")
    assert "very-secret" not in run(BUILD / "bin/sdproxy", "check", "--config", tmp / "c.toml").stdout
    (tmp / "secret").unlink()
    assert "http_proxy" in run(BUILD / "bin/sdproxy", "env", "--config", tmp / "c.toml").stdout
