"""The blocks of docs/recipes.md, as they are written but for addresses, host names and paths."""

import json
import os
import re
import shutil
import tomllib

import pytest
from support.cluster import at_once
from support.conda import tool
from support.doors import get
from support.env import BUILD, PATIENCE, ROOT, free_port, run
from support.files import fetch
from support.hub import HARNESSES, Hub
from support.outage import gate_before, pins_of
from support.packages import PAYLOAD, send_from, wheel_index, write_image
from support.web import Meter, pki, reach_config


class Recipe:
    def __init__(self, title, folder):
        text = (ROOT / "docs/recipes.md").read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
        self.blocks, self.folder = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL), folder

    def next_block(self, changes):
        block = self.blocks.pop(0)
        for old, new in changes.items():
            assert old in block
            block = block.replace(old, str(new))
        return block

    def config(self, changes):
        (self.folder / "sdproxy.toml").write_text(config := reach_config() + self.next_block(changes))
        return config

    def run(self, changes, status=0, **env):
        env = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "HOME": str(self.folder)} | env
        return run("bash", "-ec", self.next_block(changes), cwd=self.folder, env=env, status=status, timeout=120)


@pytest.fixture
def recipe(tmp):
    opened = []
    yield lambda title: opened.append(Recipe(title, tmp)) or opened[-1]
    assert not any(one.blocks for one in opened), "a block of the recipe was not run"


@pytest.mark.parametrize("door", ["mirror", "intercepted"])
def test_a_clusters_cache(recipe, start_proxy, web, tmp, door):
    steps, hub, ports = recipe("A cluster's cache"), Hub(web, os.urandom(80 << 20)), [free_port(sdp=True) for _ in range(3)]
    (tmp / "hub.toml").write_text(hub.site.removeprefix("[[sites]]"))
    # No file is edited. These only lead to the mock.
    reach = {f"SDPROXY_{section}_{key}".upper(): json.dumps(value) if isinstance(value, list) else value
             for section, keys in tomllib.loads(reach_config()).items() for key, value in keys.items()}
    addresses = {f"10.0.0.{number}:3128": f"127.0.0.1:{port}" for number, port in enumerate(ports, 1)}
    steps.run({"/var/lib/sdproxy": tmp / "node", "huggingface": "hub.toml"} | addresses, **reach)
    assert steps.blocks.pop(0).split() == ["sdproxy", "--config", "/var/lib/sdproxy/sdproxy.toml"]
    members = [start_proxy(port=port, env=reach, file=shutil.copytree(tmp / "node", tmp / str(port)) / "sdproxy.toml") for port in ports]
    steps.blocks *= 4

    def download(member, user, status=0):
        intercepted = {"sdproxy env": "sdproxy env --no-mirror"} if door == "intercepted" else {}
        steps.run({"/var/lib/sdproxy": member.file.parent, "hf download": f"{tool('hf')} download --max-workers 1", "-dir model": f"-dir {user}/model"} | intercepted, status,
                  HOME=f"{tmp}/{user}", HF_TOKEN=f"hf_{user}", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_UPDATE_CHECK="1", SDPROXY_SERVER_LISTEN=member.endpoint,
                  **reach, **({"HF_ENDPOINT": web.url("", "hub.test")} if intercepted else {}))

    at_once(lambda pair: download(*pair), list(zip(members, hub.users)))
    assert all((tmp / user / "model/model.bin").read_bytes() == hub.data for user in hub.users)
    assert all(member.metric("connections_accepted_total", transport="local") and member.metric("https_requests_total", door=door) for member in members)
    print(f"the origin sent {web.sent / len(hub.data):.4f} models")
    assert web.sent <= 1.05 * len(hub.data) and any(request.path.startswith("/xorbs/") for request in web.requests)

    served = members[0].metric("cache_served_bytes_total")
    download(members[0], "eve", status=1)
    name = next(iter(hub.xorbs))
    for url in [hub.xorb_url(name, "eve", "0-9"), hub.xorb_url(name, "ann", "0-99").replace("Signature=", "Signature=0")]:
        assert get(members[0], "mirror", url, {"Range": "bytes=0-99"}).status == 403
    assert members[0].metric("cache_served_bytes_total") - served in (0, len(HARNESSES)), "the Hub gives that one reply to anybody"


def test_container_images(recipe, start_proxy, start_server, tmp):
    steps, port, digest = recipe("Container images"), free_port(), write_image(tmp / "source")
    (tmp / "registry.yml").write_text(f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {tmp}/registry}}}}\n"
                                      f"http: {{addr: '127.0.0.1:{port}', tls: {{certificate: {pki().certificate}, key: {pki().key}}}}}")
    start_server(port, "docker-registry", "serve", tmp / "registry.yml")
    run("skopeo", "copy", "--dest-tls-verify=false", f"dir:{tmp}/source", f"docker://127.0.0.1:{port}/team/image:1")
    config = steps.config({"/var/cache": tmp, "/etc/sdproxy": tmp, "registry.example.org": "files.test"})
    steps.run({})
    proxy = start_proxy(config)
    steps.blocks *= 2
    with Meter(port) as registry:
        for _ in range(2):
            steps.run({"10.0.0.1:3128": proxy.endpoint, "registry.example.org": f"files.test:{registry.port}"})
            assert (tmp / "image" / digest[7:]).read_bytes()[3:] == PAYLOAD
            shutil.rmtree(tmp / "image")
        assert registry.sent <= 1.05 * len(PAYLOAD)


def test_packages(recipe, start_proxy, web, tmp):
    steps, files = recipe("Packages"), wheel_index(web, "files.test")
    web.answer = lambda request: send_from(files, request)
    config = steps.config({"/var/cache": tmp, "/etc/sdproxy": tmp, '"pypi"': f"'pypi'\nhosts = ['files.test:{web.port}']"})
    steps.run({})
    proxy = start_proxy(config)
    steps.run({"10.0.0.1:3128": proxy.endpoint, "python3": "/usr/bin/python3"}, PIP_DISABLE_PIP_VERSION_CHECK="1", PIP_INDEX_URL=web.url("/simple/"))
    assert (tmp / "site/demo/payload").read_bytes() == PAYLOAD
    assert any(row["url"].endswith(".whl") for row in proxy.listed())


def test_warm_and_pin_and_no_uplink(recipe, start_cluster, web, files, tmp):
    def place_of(member):
        env = {"SDPROXY_SERVER_LISTEN": member.endpoint, "HF_TOKEN": "hf_ann", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        return {"/var/lib/sdproxy/sdproxy.toml": member.file}, env

    with gate_before(web) as gate:
        steps, hub, hf = recipe("Warm and pin"), Hub(web, os.urandom(6 << 20)), {"hf download": f"{tool('hf')} download --max-workers 1"}
        members, island = start_cluster(2, reach_config() + hub.site), start_cluster(1, reach_config() + hub.site)[0]
        changes, env = place_of(members[0])
        steps.run(changes | hf, **env)
        assert pins_of(members[1])["model"]["whole"]
        files.add("data", 6 << 20)
        (tmp / "urls.txt").write_text(files.url("data") + "\n")
        steps.run(changes, **env)
        assert [fetch(member, files, "data")["X-Cache"] for member in members] == ["HIT", "HIT"]

        gate.become("refusing")
        steps = recipe("No uplink")
        steps.run(changes, **env)
        changes, env = place_of(island)
        steps.run(changes | hf, **env)
        assert (tmp / "model/model.bin").read_bytes() == hub.data


def test_ssh(recipe, start_proxy, start_server, tmp):
    steps, port = recipe("ssh through the proxy"), free_port()
    (home := tmp / "home").mkdir(0o700)
    (tmp / "passwd").write_text(f"user:x:{os.geteuid()}:{os.getegid()}::{home}:/bin/sh\n")
    (tmp / "group").write_text(f"user:x:{os.getegid()}:\n")
    run("sh", "-ec", "umask 77; mkdir .ssh; ssh-keygen -qt ed25519 -N '' -f key; cp key.pub .ssh/authorized_keys; dropbearkey -t ed25519 -f host", cwd=home)
    start_server(port, "dropbear", "-FEs", "-r", home / "host", "-P", home / "pid", "-p", f"127.0.0.1:{port}",
                 env=os.environ | {"LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_PASSWD": f"{tmp}/passwd", "NSS_WRAPPER_GROUP": f"{tmp}/group"})
    (tmp / "ssh_config").write_text(f"Port {port}\nIdentityFile {home}/key\nBatchMode yes\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n")
    proxy = start_proxy(steps.next_block({"22": port}))
    assert steps.run({"10.0.0.1:3128": proxy.endpoint, "login.example.org": "127.0.0.1", "ssh ": "ssh -F ssh_config "}).stdout == "Linux\n"
    assert proxy.metric("connections_accepted_total", transport="local") == 1


def test_moving_from_squid(recipe, start_proxy, nginx, tmp):
    recipe("Moving from Squid").run({}, SDPROXY_SERVER_LISTEN=f"127.0.0.1:{free_port()}")
    proxy = start_proxy((tmp / "sdproxy.toml").read_text())
    assert proxy.get(nginx.url("/10")).message().status == 200
    assert proxy.connect().request("CONNECT", nginx.endpoint).message().status == 403


def test_upgrading(recipe, start_proxy, nginx):
    program, *arguments = recipe("Upgrading").next_block({" --config sdproxy.toml": ""}).split()
    old = start_proxy()
    new = start_proxy(port=old.port, admin_port=old.admin_port, program=BUILD / "bin" / program, arguments=arguments)
    assert old.process.wait(PATIENCE) == 0 and new.get(nginx.url("/10")).message().status == 200
