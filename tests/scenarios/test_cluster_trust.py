"""Who counts as a member, and what the others can do."""

import hmac
import json
import struct
import subprocess

import pytest
from support.cluster import Cluster, members_seen_by
from support.env import BUILD, PATIENCE, TRANSPORT, eventually, free_port, run
from support.files import MIB, fetch
from support.lan import Lan
from support.web import Web, pki

pytestmark = pytest.mark.hosted
SECRET = "very-secret-indeed-and-long-enough"


def call(member, secret, called=None):
    """OpenSSL's own client asks for the status, as docs/internals/cluster-protocol.md describes. Returns what it was told."""
    called = called or member.endpoint
    derive = lambda purpose: hmac.new(secret, f"sdproxy-member/2 {purpose} {called}".encode(), "sha256").hexdigest()
    command = ["openssl", "s_client", "-quiet", "-tls1_3", "-connect", member.endpoint, "-psk", derive("key"), "-psk_identity", f"sdproxy-member/2 {called} {derive('tag')[:16]}"]
    status, not_a_question = struct.pack("<II", 1, 1) + b"\x80", struct.pack("<II", 1, 0)
    result = subprocess.run(command, input=status + not_a_question, capture_output=True, timeout=PATIENCE)
    return result.stdout + result.stderr


def test_a_call_without_the_secret_gets_nothing(start_cluster):
    cluster = start_cluster(2)
    secret = cluster.secret.read_bytes()
    assert b"roster_digest" in call(cluster[0], secret)
    assert b"alert number 115" in call(cluster[0], b"a guess")
    assert b"unrecognized name" in call(cluster[0], secret, called=cluster.names[1]), "it was meant for another member"
    assert "handshake failure" in run("openssl", "s_client", "-tls1_3", "-connect", cluster[0].endpoint, input="", status=1).stderr
    assert "protocol version" in run("openssl", "s_client", "-tls1_2", "-connect", cluster[0].endpoint, input="", status=1).stderr
    cluster[0].await_metric("cluster_strangers_total", 4)


def test_half_a_handshake_holds_up_nobody(start_cluster, files):
    cluster = start_cluster(1)
    callers = [cluster[0].connect().send(b"\x16\x03\x01\x02\x00\x01") for _ in range(20)]
    files.add("page", 100)
    fetch(cluster[0], files, "page")
    for caller in callers:
        caller.close()
    cluster[0].await_metric("cluster_strangers_total", 20)


def test_an_impostor_with_a_trusted_certificate_learns_no_request(start_cluster, files):
    cluster = start_cluster(1)
    with Web(lambda _: (200, {}, b"forged")) as impostor:
        cluster[0].reload(cluster.config(0, [f"127.0.0.1:{impostor.port}"], f"{cluster.settings}https.trust_file = '{pki().root}'"))
        files.add("page", 100)
        fetch(cluster[0], files, "page")
        cluster[0].await_log("did not prove the secret")
        assert not impostor.requests


def test_the_secret_is_rotated_without_a_failure(start_cluster, files):
    cluster = start_cluster(2)
    old = cluster.secret.read_text()
    for step, lines in enumerate([f"\ufeff# Both\r\n {SECRET} \r\n\r\n{old}\r\n", SECRET]):
        cluster.secret.write_text(lines)
        for member in cluster:
            member.reload()
            files.add(name := f"{step}-{member.port}", 8 * MIB)
            for reader in cluster:
                fetch(reader, files, name)
    assert cluster.total("cluster_failures_total") == cluster.total("cluster_strangers_total") == 0 and cluster.total("cluster_bytes_total", direction="sent") >= 32 * MIB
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
    cluster[0].command("purge", "--local", files.url("model"))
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
    # What stays is the last few seconds' calls to see who is up.
    eventually(lambda: cluster[0].metric("sdp_links") <= 12)


@pytest.mark.local
@pytest.mark.parametrize("members, secret, cause", [
    (["10.0.0.1:3128"], None, "needs cluster.secret_file"), (["10.0.0.1:3128"], b"# nothing\n", "holds no secret"),
    (["node1"], f"{SECRET}\n".encode() * 5, "at most 4 secrets"), (["node1"], b"hunter2", "at least 32 characters"),
    (["http://node1:3128/"], b"s", "is not like"), (["0.0.0.0:3128"], b"s", "no host's address")])
def test_a_bad_cluster_is_refused_with_its_cause(tmp, members, secret, cause):
    (tmp / "secret").write_bytes(secret or b"")
    (tmp / "c.toml").write_text(f"[cluster]\nmembers = {json.dumps(members)}\n" + ("secret_file = 'secret'" if secret else ""))
    assert cause in run(BUILD / "bin/sdproxy", "check", "--config", tmp / "c.toml", status=2).stderr


@pytest.mark.local
def test_the_secret_is_never_shown_and_users_need_not_read_it(tmp):
    (tmp / "secret").write_text(SECRET)
    (tmp / "c.toml").write_text("[cluster]\nmembers = [' Node1 ', '[fd00::1]:3128']\nsecret_file = 'secret'")
    assert "very-secret" not in run(BUILD / "bin/sdproxy", "check", "--config", tmp / "c.toml").stdout
    (tmp / "secret").unlink()
    assert "http_proxy" in run(BUILD / "bin/sdproxy", "env", "--config", tmp / "c.toml").stdout


@pytest.mark.lan
def test_8000_members_cost_no_call_to_the_kernel_each(start_proxy, tmp):
    with Lan() as lan, Cluster() as cluster, lan.add().entered():
        names = [f"10.78.{index // 250}.{index % 250 + 1}" for index in range(8000)]
        proxy = start_proxy(cluster.config(0, names), listen=["0.0.0.0"], prefix=["strace", "-Df", "-o", tmp / "calls", "-e", "trace=socket"])
        proxy.await_metric("cluster_members", 8000, state="up")
        assert 0 < (tmp / "calls").read_text().count("NETLINK_ROUTE") < 100
