import collections
import os

import pytest
from support.cluster import at_once
from support.conda import tool
from support.env import long
from support.hub import COMMIT, Hub
from support.web import reach_config

DOWNLOAD = "from huggingface_hub import hf_hub_download as get; get('org/model', 'config.json'); print(get('org/model', 'model.bin'))"


@pytest.mark.parametrize("xet", [True, False])
def test_huggingface_hub(start_with_sites, web, run_as, tmp, door, xet):
    python, hub = tool("python"), Hub(web, os.urandom((96 << 20) - 1000))
    proxy = start_with_sites(f"cache.disk_path = '{tmp}/cache'\n{hub.site}")

    def download(user, **options):
        env = {"HF_TOKEN": f"hf_{user}", "HF_HUB_DISABLE_XET": str(int(not xet)), "HF_HUB_DISABLE_TELEMETRY": "1", "HF_ENDPOINT": web.url("", "hub.test")}
        before = web.sent
        return run_as(proxy, user, python, "-c", DOWNLOAD, env=env, **options), (web.sent - before) / len(hub.data)

    for user, most in [("ann", 1.05), ("bob", 0.01)]:
        result, cost = download(user)
        print(f"{user} cost the origin {cost:.4%}")
        assert open(result.stdout.strip(), "rb").read() == hub.data and cost <= most
    assert any(request.path.startswith("/xorbs/") for request in web.requests) == xet
    assert "401" in download("eve", status=1)[0].stderr
    proxy.stop()
    assert not any(secret in path.read_bytes() for path in tmp.glob("cache/sdproxy-*") for secret in [b"hf_ann", b"hf_bob"])


@pytest.mark.parametrize("door", ["mirror"])
@pytest.mark.timeout(600)
def test_a_cluster_asks_the_hub_about_a_commit_as_often_as_one_node(start_cluster, web, run_as, tmp):
    """16 members under `scripts/test long`."""
    hf, hub = tool("hf"), Hub(web, os.urandom(8 << 20))
    env = {"HF_TOKEN": "hf_ann", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_ENDPOINT": web.url("", "hub.test")}

    def download(member):
        home = f"node{member.port}"
        run_as(member, home, hf, "download", "org/model", "--local-dir", "model", env=env)
        assert (tmp / home / "model/model.bin").read_bytes() == hub.data

    def calls_of(count):
        before = len(web.requests)
        # On a busy machine the clients start further apart than a grant's usual life.
        at_once(download, start_cluster(count, f"{reach_config()}https.grant_ms = 120000\n{hub.site}", timeout_ms=30000))
        return collections.Counter((request.method, request.path) for request in web.requests[before:] if request.host == "hub.test")

    alone, together = calls_of(1), calls_of(long(4, 16))
    print(f"one node calls the Hub {alone.total()} times, and the cluster {together.total()}: {together}")
    # How many of the other calls are shared depends on how close together the clients start.
    about_commit = {call: count for call, count in together.items() if COMMIT in call[1]}
    assert about_commit and set(about_commit.values()) == {1}
