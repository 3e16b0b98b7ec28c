import os
import re

import pytest
from support.env import BUILD, ROOT, free_port, run

pytestmark = pytest.mark.local
SDPROXY = BUILD / "bin/sdproxy"


def keys_of(text):
    sections = re.findall(r"^\[(\w+)\]\n((?:(?!\[\w+\]\n).*\n)*)", text, re.MULTILINE)
    return [f"{name}.{key}" for name, body in sections for key in re.findall(r"^(?:# )?(\w+) (?:=|is unset)", body, re.MULTILINE)]


def test_the_manual_has_every_key_and_default():
    defaults = run(SDPROXY, "check").stdout
    manual = dict(re.findall(r"^\| `(\w+\.\w+)` \| (.*?) \|", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE))
    assert sorted(manual) == sorted(keys_of(defaults))
    for key, shown in manual.items():
        assert not shown.startswith("`") or f"\n{key.split('.')[1]} = {shown.strip('`')}\n" in defaults, key


def test_the_shipped_file_changes_nothing():
    assert run(SDPROXY, "check", "--config", ROOT / "etc/sdproxy.toml").stdout == run(SDPROXY, "check").stdout


def test_the_effective_config_loads_again_and_the_sources_have_an_order(tmp):
    (tmp / "a.toml").write_text("[sdp]\nring_min = 5\nring_max = 6\nshared_ring = 70\nmemory_bytes_max = '1GiB'\n[[access.rules]]\naction = 'deny'\nports = [1]")
    out = run(SDPROXY, "--set", "sdp.ring_max=9", "--set", "server.listen=[::1]:2001,lo:2002", "check", "--config", tmp / "a.toml",
              env=os.environ | {"SDPROXY_SDP_RING_MAX": "8", "SDPROXY_SDP_SHARED_RING": "80"}).stdout
    assert "ring_min = 5\nring_max = 9\nshared_ring = 80\n" in out and 'listen = ["[::1]:2001", "lo:2002"]' in out
    assert re.search(r"connections' buffers +1024.0 MiB", out)
    (tmp / "b.toml").write_text(out)
    assert run(SDPROXY, "check", "--config", tmp / "b.toml").stdout == out


@pytest.mark.parametrize("text, message", [
    ("[sdp]\n\nring_mxa = 3", ":3: sdp.ring_mxa: unknown key; did you mean sdp.ring_max?"),
    ("[server]\nring_max = 3", ":2: server.ring_max: unknown key; did you mean sdp.ring_max?"),
    ("[SDP]\nRing_Max = 3", ":2: SDP.Ring_Max: unknown key; did you mean sdp.ring_max?"),
    ("[cache]\ncolour = 1", ":2: cache.colour: unknown key; those here are cache.enabled, "),
    ("[tls]\nport = 1", ":2: tls.port: unknown key; `sdproxy check`"),
    ("[http]\nidle_timeout = 1", "did you mean http.idle_timeout_ms?"),
    pytest.param("\n" + "a." * 100000 + "a = 1", ":2: a key has more than 8 dotted parts", id="dotted key"),
    pytest.param("x = '''a''''\n[" + "'a'." * 100000 + "a]", ":2: a key has more than 8 dotted parts", id="dotted header"),
    ("[sdp]\nring_min = 2", ":2: sdp.ring_min: must be a whole number from 3 to 4096"),
    ("[sdp]\nring_max = 3", ":2: sdp.ring_max: is 3, which is below sdp.ring_min (4)"),
    ("[sdp]\nbuffer_bytes = '16 parsecs'", ":2: sdp.buffer_bytes: must be a number of bytes"),
    ("[sdp]\nsrq = 'no'", ":2: sdp.srq: must be true or false"),
    ("[sdp\n", ":1: "),
    ("server.listen = ['3128']", ":1: server.listen: "),
    ("[[access.rules]]\naction = 'deny'\ndomain = ['a']", ":3: access.rules.domain: unknown key; did you mean domains?"),
    ("[[access.rules]]\naction = 'deny'\nusers = ['a']", "access.password_file must be set"),
    ("[[access.rules]]\naction = 'deny'\ndomains_file = 'bad.toml'", "bad.toml:1: the line is not a domain"),
    ("access.password_file = 'missing'", "missing: No such file"),
    ("upstream.routes = [{ parents = ['x'] }]", 'no parent is named "x"'),
    ("[[cache.rules]]\nstore = false\nurl_pattern = '(a'", ":3: cache.rules.url_pattern: is not an RE2 pattern"),
    ("[[cache.rules]]\ndomains = ['a']", ":1: cache.rules: needs the key store or lifetime_ms"),
    ("[[cache.rules]]\nstore = false\nlifetime_ms = 1", ":3: cache.rules.lifetime_ms: has no effect beside store = false"),
])
def test_a_bad_config_names_file_line_and_key(tmp, text, message):
    (tmp / "bad.toml").write_text(text)
    for command in [["check"], []]:
        error = run(SDPROXY, *command, "--config", tmp / "bad.toml", status=2).stderr
        assert error.startswith(f"sdproxy: {tmp}/bad.toml:") and message in error


@pytest.mark.parametrize("text, message", [
    ("server.listen = '198.51.100.77:3128'", "server.listen: cannot listen on 198.51.100.77:3128"),
    ("server.listen = 'nowhere0:3128'", "there is no interface nowhere0"),
    ("server.listen = ['0.0.0.0:3128', '127.0.0.1:3128']", "127.0.0.1:3128 overlaps 0.0.0.0:3128"),
    ("admin.listen = '127.0.0.1:3128'", "admin.listen: 127.0.0.1:3128 overlaps"),
    ("server.listen = '127.0.0.1:3128'\nserver.transports = ['verbs']", "verbs needs an RDMA device"),
    ("log.access = 'missing/log'", "missing/log: No such file"),
    ("cache.disk_path = 'bad.toml'", "is not a directory"),
    ("cache.disk_path = '.'", "has format 99"),
    ("cache.object_bytes_max = '1GiB'", ":1: cache.object_bytes_max: is more than cache.memory_bytes_max"),
    ("access.password_file = 'cut'", '"ann" cannot log in'),
    ("access.password_file = 'argon'", '"bob" cannot log in'),
])
def test_check_refuses_what_cannot_start_or_cannot_work(tmp, text, message):
    for name, content in {"bad.toml": text, "sdproxy-format": "99", "cut": "ann:$2y$05$" + "a" * 50, "argon": "bob:$argon2id$v=19$m=8$c2FsdA$aGFzaA"}.items():
        (tmp / name).write_text(content)
    assert message in run(SDPROXY, "check", "--config", tmp / "bad.toml", status=2).stderr


def test_check_passes_every_hash_that_htpasswd_writes_and_a_port_in_use(tmp, proxy):
    (tmp / "passwords").write_text("".join(run("htpasswd", f"-nb{kind}", f"user{kind}", "pw").stdout for kind in "Bmsd25"))
    assert run(SDPROXY, "check", f"--set=access.password_file={tmp}/passwords", f"--set=server.listen={proxy.endpoint}", "--set=cache.memory_bytes_max=1MiB").stderr == ""


@pytest.mark.unsanitized
@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a made-up cgroup tree in a namespace, which needs root")
@pytest.mark.parametrize("membership, file", [
    ("0::/job/step", "job/memory.max"), ("0::/job/step", "job/step/memory.high"), ("5:cpu:/other\n4:blkio,memory:/job/step", "memory/job/memory.limit_in_bytes"),
])
def test_the_default_budget_is_a_quarter_of_a_cgroups_limit(tmp, membership, file):
    (tmp / "tree" / file).parent.mkdir(parents=True)
    (tmp / "tree" / file).write_text(f"{400 << 20}\n")
    (tmp / "membership").write_text(membership + "\n")
    script = f"mount --bind {tmp}/tree /sys/fs/cgroup && mount --bind {tmp}/membership /proc/$$/cgroup && exec {SDPROXY} check"
    assert '\nmemory_bytes_max = "100MiB"' in run("unshare", "--mount", "sh", "-c", script).stdout


def test_a_services_disk_path_gives_way_to_the_config_file(tmp):
    (tmp / "a.toml").write_text("cache.disk_path = 'off'")
    service = {"SDPROXY_DEFAULT_DISK_PATH": "/var/cache/x"}
    assert 'disk_path = "/var/cache/x"' in run(SDPROXY, "check", env=service).stdout
    assert 'disk_path = "off"' in run(SDPROXY, "check", "--config", tmp / "a.toml", env=service).stdout


def test_check_shows_no_password():
    assert "sesame" not in run(SDPROXY, "check", "--set", "upstream.parents=[{url='http://a.test:1', user='u', password='sesame'}]").stdout


def test_a_listener_that_cannot_work_stops_the_start(proxy):
    def start(*settings):
        return run(SDPROXY, "--set=admin.listen=off", *(f"--set={one}" for one in settings), status=1).stderr

    assert "Address already in use" in start(f"server.listen={proxy.endpoint}")
    assert "there is no interface nowhere0" in start("server.listen=nowhere0:3128")
    if not os.path.exists("/dev/infiniband"):
        assert "sdproxy doctor" in start(f"server.listen=127.0.0.1:{free_port()}", "server.transports=verbs")
        assert proxy.log().count("verbs is off") == 1


def test_the_manual_has_every_metric():
    declared = set(re.findall(r'\{"((?:sdproxy|process)_\w+)"', (ROOT / "metrics/table.hpp").read_text()))
    assert set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)) == declared
