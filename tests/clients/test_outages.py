"""Each real client is pinned on one member. Then the uplink fails, and it runs on another, with an empty cache."""

import itertools
import json
import os
import time

import pytest
from support.conda import tool
from support.env import BUILD, free_port, run
from support.hub import COMMIT, Hub
from support.outage import OUTAGES, Gate, found_in, gate_before, pin
from support.packages import PAYLOAD, conda_index, npm_index, send_from, wheel_index, write_image
from support.registry import config_with_tokens, issue_token
from support.web import reach_config

HF = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


@pytest.fixture
def door():
    return "intercepted"


@pytest.fixture
def gate(web):
    with gate_before(web) as started:
        yield started


@pytest.fixture
def start_members(start_cluster, tmp):
    def start(sites):
        (tmp / "sites.toml").write_text(config := f"{reach_config()}https.ca_path = '{tmp}/ca'\n{sites}")
        run(BUILD / "bin/sdproxy", "ca", "init", "--config", tmp / "sites.toml")
        return start_cluster(2, config)

    return start


@pytest.fixture
def outlast(run_as, tmp, door):
    """`is_done` looks in the client's home."""
    numbers = itertools.count()

    def pin_and_cut(members, gates, command, is_done, env=None):
        (home := tmp / "maker").mkdir()
        pin(members[0], "add", "job", "--cluster", "--mirror" if door == "mirror" else "--no-mirror", "--", *command, env={"HOME": str(home)} | (env or {}), cwd=home, timeout=120)
        assert is_done(home)
        for member in members:
            member.command("purge", "--host", "files.test")
        for state in OUTAGES:
            for gate in gates:
                gate.become(state)
            user, began, before = f"user{next(numbers)}", time.monotonic(), members[1].metric("cache_requests_total", result="pinned")
            run_as(members[1], user, *command, env=env)
            print(f"{state}: {time.monotonic() - began:.1f} s")
            assert is_done(tmp / user) and members[1].metric("cache_requests_total", result="pinned") > before

    return pin_and_cut


def has_payload(home):
    return PAYLOAD in [path.read_bytes() for path in home.rglob("payload")]


@pytest.mark.parametrize("door, gated", [("mirror", True), ("intercepted", True), ("mirror", False)])
def test_hf(start_members, outlast, run_as, web, gate, tmp, door, gated):
    hub = Hub(web, os.urandom(12 << 20), users=["ann", "bob"] if gated else [""])
    members, command = start_members(hub.site), [tool("hf"), "download", "org/model", "--local-dir", "model"]
    env = HF | {"HF_ENDPOINT": web.url("", "hub.test")} | ({"HF_TOKEN": "hf_ann"} if gated else {})
    outlast(members, [gate], command, lambda home: (home / "model/model.bin").read_bytes() == hub.data, env)
    shown = json.loads(pin(members[1], "show", "job", "--json").stdout)
    assert COMMIT in {request.get("resolved") for request in shown["requests"]} and bool(shown["protected"]) == gated
    pin(members[0], "export", "job", tmp / "job.tar")
    signatures = [request.query["Signature"] for request in web.requests if "Signature" in request.query]
    assert not found_in([members.folder, tmp / "job.tar"], ["hf_ann", "xet-ann", *signatures, "Policy="])
    if not gated:
        return
    # Bob has a right to it, but the origin must have said so.
    gate.become("refusing")
    download = lambda user, home, **options: run_as(members[1], home, *command, env=env | {"HF_TOKEN": f"hf_{user}"}, **options)
    served = members[1].metric("cache_requests_total", result="pinned")
    for user in ["bob", "eve"]:
        url = web.url(f"/org/model/resolve/{COMMIT}/config.json", "hub.test")
        assert members[1].get(url, {"Authorization": f"Bearer hf_{user}"}).message().status == 502
    assert members[1].metric("cache_requests_total", result="pinned") == served
    gate.become("up")
    download("bob", "bob-before")
    gate.become("refusing")
    download("bob", "bob-after")
    assert (tmp / "bob-after/model/model.bin").read_bytes() == hub.data


def test_hf_asks_for_other_ranges_than_were_pinned(start_members, run_as, web, gate, tmp):
    """Its ranges follow its speed. These sizes bring that about with a small file."""
    hub = Hub(web, os.urandom(12 << 20), users=[""])
    members, command = start_members(hub.site), [tool("hf"), "download", "org/model", "--local-dir", "model", "--max-workers", "1"]
    in_steps = lambda size: HF | {"HF_ENDPOINT": web.url("", "hub.test")} | {
        f"HF_XET_RECONSTRUCTION_{name}": size for name in ["MIN_RECONSTRUCTION_FETCH_SIZE", "MAX_RECONSTRUCTION_FETCH_SIZE", "MIN_PREFETCH_BUFFER"]}
    pin(members[0], "add", "job", "--no-mirror", "--", *command, env={"HOME": str(tmp)} | in_steps("1000kb"), cwd=tmp)
    assert len({request["Range"] for request in web.requests if request.host == "cas.test"}) > 5
    gate.become("refusing")
    run_as(members[0], "user", *command, env=in_steps("1700kb"))
    assert (tmp / "user/model/model.bin").read_bytes() == hub.data


@pytest.mark.parametrize("door", ["mirror", "intercepted"])
@pytest.mark.parametrize("pinned_with_xet", [True, False])
def test_hf_takes_the_other_way_than_was_pinned(start_members, run_as, web, gate, tmp, door, pinned_with_xet):
    """By a race among its threads, it now and then believes that it has no Xet."""
    hub = Hub(web, os.urandom(5 << 20) + b"weights!" * 300_000 + b"odd", users=["ann", "bob"], schemes=[0, 1, 2])
    members, command = start_members(hub.site), [tool("hf"), "download", "org/model", "--local-dir", "model", "--max-workers", "1"]
    with_xet = lambda wanted: HF | {"HF_ENDPOINT": web.url("", "hub.test"), "HF_TOKEN": "hf_ann", "HF_HUB_DISABLE_XET": str(int(not wanted))}
    pin(members[0], "add", "job", "--cluster", "--mirror" if door == "mirror" else "--no-mirror", "--", *command, env={"HOME": str(tmp)} | with_xet(pinned_with_xet), cwd=tmp)
    assert (tmp / "model/model.bin").read_bytes() == hub.data
    assert any(request.path.startswith("/xorbs/") for request in web.requests) == pinned_with_xet
    gate.become("refusing")
    run_as(members[1], "user", *command, env=with_xet(not pinned_with_xet))
    assert (tmp / "user/model/model.bin").read_bytes() == hub.data
    if not pinned_with_xet:
        return
    get = lambda name, fields: members[1].get(web.url(f"/org/model/resolve/{COMMIT}/{name}", "hub.test"), fields).message()
    ann = {"Authorization": "Bearer hf_ann"}
    for first, last in [(0, 0), (65_535, 65_536), (5_000_001, len(hub.data) - 1)]:
        assert get("model.bin", ann | {"Range": f"bytes={first}-{last}"}).body == hub.data[first:last + 1]
    assert get("model.bin", ann | {"Range": f"bytes={len(hub.data)}-"}).status == 416
    assert [get("model.bin", fields).status for fields in [{}, {"Authorization": "Bearer hf_bob"}]] == [502, 502]
    gate.become("throttling")
    assert get("other.bin", ann).status == 429


@pytest.mark.parametrize("client", ["skopeo", "containerd"])
def test_an_image_by_its_tag(start_members, start_server, outlast, web, gate, tmp, client):
    web.answer, port, digest = issue_token, free_port(), write_image(tmp / "image")
    start_server(port, "docker-registry", "serve", config_with_tokens(tmp, port, web.url("/token", "other.test")))
    members = start_members("[[sites]]\nprofile = 'oci'\nhosts = ['files.test', 'other.test']")
    with Gate(port) as registry:
        image = f"files.test:{registry.port}/team/image:1"
        run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", "--dest-creds=ann:the-password", f"dir:{tmp}/image", f"docker://{image}",
            env={"PATH": os.environ["PATH"], "https_proxy": members[0].url})
        if client == "skopeo":
            command = ["skopeo", "--insecure-policy", "copy", "--src-creds=ann:the-password", f"docker://{image}", "dir:pulled"]
        else:
            if os.geteuid() != 0:
                pytest.skip("containerd needs root")
            (tmp / "containerd.toml").write_text(f"version = 2\nroot = '{tmp}/root'\nstate = '{tmp}/state'\ndisabled_plugins = ['io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt']\n"
                                                 f"[grpc]\naddress = '{tmp}/socket'\n[debug]\naddress = '127.0.0.1:{(debug := free_port())}'\n"
                                                 "[plugins.'io.containerd.metadata.v1.bolt']\ncontent_sharing_policy = 'isolated'")
            start_server(debug, "containerd", "--config", tmp / "containerd.toml")
            ctr = f'ctr --address {tmp}/socket --namespace "$(basename "$HOME")" content'
            command = ["sh", "-ec", f"{ctr} fetch --user ann:the-password {image} >/dev/null; mkdir pulled; {ctr} get {digest} >pulled/{digest[7:]}"]
        outlast(members, [gate, registry], command, lambda home: (home / "pulled" / digest[7:]).read_bytes()[3:] == PAYLOAD)
        assert digest in json.dumps(json.loads(pin(members[1], "show", "job", "--json").stdout)["requests"])
        assert not found_in([members.folder], ["the-password", "eyJhbGci"])


@pytest.mark.parametrize("program", ["pip", "uv"])
def test_python_packages(start_members, outlast, web, gate, program):
    command = ["/usr/bin/python3", "-m", "pip", "install"] if program == "pip" else [tool("uv"), "pip", "install", "--python=/usr/bin/python3"]
    files = wheel_index(web, "a.cdn.test", cache_control="no-cache")
    web.answer = lambda request: send_from(files, request)
    members = start_members(f"[[sites]]\nprofile = 'pypi'\nhosts = ['files.test:{web.port}', '.cdn.test']")
    outlast(members, [gate], [*command, "--target=site", "demo"], has_payload, {"PIP_INDEX_URL": web.url("/simple/"), "UV_DEFAULT_INDEX": web.url("/simple/")})


def test_conda(start_members, outlast, web, gate):
    files = conda_index()
    web.answer = lambda request: send_from(files, request, request.path.removeprefix("/t/the-token")) if "/t/the-token/" in request.path else (401, {}, b"")
    members = start_members(f"[[sites]]\nprofile = 'conda'\nhosts = ['files.test:{web.port}']")
    create = f'CONDA_PKGS_DIRS=${{CONDA_PKGS_DIRS:-$HOME/pkgs}} {tool("conda")} create -y --solver=classic --prefix=./made --override-channels -c {web.url("/t/the-token/team")} demo'
    outlast(members, [gate], ["sh", "-c", create], has_payload, {"CONDA_NUMBER_CHANNEL_NOTICES": "0", "CONDA_NOTIFY_OUTDATED_CONDA": "false"})
    assert not found_in([members.folder], ["the-token"])


def test_npm(start_members, outlast, web, gate):
    """It also posts to the registry, for an audit, and looks for a newer npm."""
    files = npm_index(web)
    web.answer = lambda request: send_from(files, request)
    members = start_members(f"[[sites]]\nprofile = 'npm'\nhosts = ['files.test:{web.port}']")
    outlast(members, [gate], ["npm", "install", "--prefix=.", "@team/demo"], has_payload, {"npm_config_registry": web.url()})


@pytest.mark.parametrize("door", ["mirror", "intercepted"])
def test_hf_asks_by_head_for_what_it_took_from_the_listing_when_pinned(start_members, run_as, web, gate, tmp):
    """Its threads race to learn whether Xet is installed. Asked for one file, it sends the loser's HEAD every time."""
    hub = Hub(web, os.urandom(1 << 20), users=["ann", "bob"])
    members, env = start_members(hub.site), HF | {"HF_ENDPOINT": web.url("", "hub.test"), "HF_TOKEN": "hf_ann"}
    command = [tool("hf"), "download", "org/model", "--local-dir", "model"]
    pin(members[0], "add", "job", "--cluster", "--", *command, "--max-workers", "1", env=env | {"HOME": str(tmp)}, cwd=tmp)
    assert not any(request.path.endswith("/model.bin") for request in web.requests)
    gate.become("refusing")
    run_as(members[1], "later", *command, "--revision", COMMIT, "model.bin", env=env)
    assert (tmp / "later/model/model.bin").read_bytes() == hub.data
    for user, name, status in [("ann", "model.bin", 200), ("bob", "model.bin", 502), ("ann", "other.bin", 502)]:
        url = web.url(f"/org/model/resolve/{COMMIT}/{name}", "hub.test")
        assert members[1].connect().request("HEAD", url, {"Authorization": f"Bearer hf_{user}"}).head().status == status
