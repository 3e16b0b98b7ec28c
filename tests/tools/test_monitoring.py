"""What an operator installs: the dashboard, the alerts, the manifests and the C++ package."""

import json
import os
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml
from support.env import RELEASE, ROOT, eventually, free_port, run
from support.load import ab, hold

pytestmark = [pytest.mark.local, pytest.mark.unsanitized]


def test_every_dashboard_query_has_data_in_a_real_prometheus(start_cluster, nginx, tmp):
    proxy, port = start_cluster(1)[0], free_port()
    hold(proxy, 10)
    config = (ROOT / "etc/prometheus/prometheus.yml").read_text().replace("9328", str(proxy.admin_port)).replace("15s", "1s")
    (tmp / "prometheus.yml").write_text(config.replace("alerts.yml", str(ROOT / "etc/prometheus/alerts.yml")))
    prometheus = subprocess.Popen(["prometheus", f"--config.file={tmp}/prometheus.yml", f"--storage.tsdb.path={tmp}/data", f"--web.listen-address=127.0.0.1:{port}"])
    panels = json.loads((ROOT / "etc/grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]

    def has_data(query):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(query)}") as reply:
            return any(series["value"][1] != "NaN" for series in json.load(reply)["data"]["result"])

    def all_have_data_under_load():
        ab(proxy, nginx.url("/cached/1k"), 20, 20000)
        proxy.get("http://127.0.0.1:1/").message()
        return all(map(has_data, queries))

    try:
        eventually(lambda: run("curl", "-sf", f"http://127.0.0.1:{port}/-/ready", status=None).returncode == 0)
        assert len(queries) > 10 and eventually(all_have_data_under_load, 40)
    finally:
        prometheus.kill()
        prometheus.wait()


# For each alert: series that start healthy and go bad after ten minutes, and the labels that it then has.
GOING_BAD = {
    "SdproxyDown": ({'up{job="ours"}': "1x9 0x20", 'sdproxy_build_info{job="ours"}': "1x9", 'up{job="another"}': "0x30"}, {"job": "ours"}),
    "SdproxyLostVerbs": ({'sdproxy_listening{transport="verbs"}': "1x9 0x20"}, {"transport": "verbs"}),
    "SdproxyRefusing": ({"sdproxy_connections_refused_total": "0x9 1+1x20"}, {}),
    "SdproxyBudgetNearlySpent": ({"sdproxy_budget_reserved_bytes": "50x9 95x20", "sdproxy_budget_limit_bytes": "100x30"}, {}),
    "SdproxyDescriptorsNearlySpent": ({'process_open_fds{job="ours"}': "50x9 95x20", 'process_max_fds{job="ours"}': "100x30", 'sdproxy_build_info{job="ours"}': "1x30",
                                      'process_open_fds{job="another"}': "99x30", 'process_max_fds{job="another"}': "100x30"}, {"job": "ours"}),
    "SdproxyUpstreamErrors": ({'sdproxy_requests_total{code="200"}': "0+100x30", 'sdproxy_requests_total{code="502"}': "0x9 0+20x20"}, {}),
    "SdproxyParentDown": ({"sdproxy_parent_up": "1x9 0x20"}, {}),
    "SdproxyLogDropping": ({"sdproxy_access_log_dropped_lines_total": "0x9 1+1x20"}, {}),
    "SdproxyReloadRejected": ({'sdproxy_config_reloads_total{result="rejected"}': "0x14 1x15"}, {"result": "rejected"}),
    "SdproxyCaExpiring": ({"sdproxy_ca_expiry_timestamp_seconds": f"{30 * 86400 + 600}x30"}, {}),
    "SdproxyMemberDown": ({'sdproxy_cluster_member_down{member="a",instance="b"}': "_x10 1x20", 'sdproxy_cluster_member_down{member="a",instance="c"}': "_x10 1x20"}, {"member": "a"}),
    "SdproxyOriginFailing": ({'sdproxy_origin_errors_total{host="a",cause="429"}': "0x9 60+60x20"}, {"host": "a", "cause": "429"}),
    "SdproxyPinLacking": ({'sdproxy_pins{state="lacking"}': "0x9 1x20"}, {"state": "lacking"}),
    "SdproxyNotListed": ({"sdproxy_cluster_listed": "1x9 0x20"}, {}),
    "SdproxyDiskDown": ({"sdproxy_cache_disk_up": "1x9 0x20"}, {}),
    "SdproxyDiskErrors": ({"sdproxy_cache_disk_errors_total": "0x14 1x15"}, {}),
    "SdproxyDiskTooSmall": ({"sdproxy_cache_disk_evictions_total": "0+1x9 10+50x20", "sdproxy_cache_disk_objects": "100x30"}, {}),
}


def test_each_alert_is_quiet_and_then_fires(tmp):
    alerts = ROOT / "etc/prometheus/alerts.yml"
    cases = []
    for rule in yaml.safe_load(alerts.read_text())["groups"][0]["rules"]:
        series, labels = GOING_BAD[rule["alert"]]
        assert all(f'"{name.split("{")[0]}"' in (ROOT / "metrics/table.hpp").read_text() for name in series if not name.startswith("up"))
        firing = [{"exp_labels": labels, "exp_annotations": rule["annotations"]}]
        cases.append({"interval": "1m", "input_series": [{"series": name, "values": values} for name, values in series.items()],
                      "alert_rule_test": [{"eval_time": time, "alertname": rule["alert"], "exp_alerts": wanted} for time, wanted in [("8m", []), ("25m", firing)]]})
    (tmp / "cases.yml").write_text(json.dumps({"rule_files": [str(alerts)], "tests": cases}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp / "cases.yml").stdout


def test_the_manifests_set_only_variables_that_we_accept():
    containers = [yaml.safe_load((ROOT / "etc/kubernetes/daemonset.yaml").read_text())["spec"]["template"]["spec"]["containers"][0],
                  yaml.safe_load((ROOT / "etc/kubernetes/sidecar.yaml").read_text())["spec"]["initContainers"][1]]
    environments = [{one["name"]: one["value"] for one in container["env"]} for container in containers]
    environments.append(yaml.safe_load((ROOT / "etc/compose.yaml").read_text())["services"]["sdproxy"]["environment"])
    for name, value in (pair for environment in environments for pair in environment.items()):
        assert value in run(RELEASE / "bin/sdproxy", "check", env={name: value}).stdout
        assert name in run(RELEASE / "bin/sdproxy", "check", env={name: ""}, status=2).stderr


def test_the_cluster_manifest_names_its_own_service_and_secret(tmp):
    service, daemons = yaml.safe_load_all((ROOT / "etc/kubernetes/cluster.yaml").read_text())
    pod = daemons["spec"]["template"]
    container = pod["spec"]["containers"][0]
    env = {one["name"]: one["value"] for one in container["env"]}
    assert service["spec"]["clusterIP"] == "None" and service["spec"]["selector"] == pod["metadata"]["labels"]
    assert os.path.dirname(env["SDPROXY_CLUSTER_SECRET_FILE"]) in [one["mountPath"] for one in container["volumeMounts"]]
    (tmp / "secret").write_text("secret" * 6)
    shown = run(RELEASE / "bin/sdproxy", "check", env=env | {"SDPROXY_CLUSTER_SECRET_FILE": str(tmp / "secret")}).stdout
    assert f'members = "{service["metadata"]["name"]}:3128"' in shown


def test_the_installed_copy_works_and_builds_the_example(tmp):
    run("cmake", "--install", RELEASE, "--prefix", tmp)
    (tmp / "etc/sdproxy/sdproxy.toml").write_text("# edited")
    run("cmake", "--install", RELEASE, "--prefix", tmp)
    assert (tmp / "etc/sdproxy/sdproxy.toml").read_text() == "# edited"
    assert run(tmp / "bin/sdp-run", "printenv", "LD_PRELOAD").stdout.startswith(str(tmp))
    assert f"ExecStart={tmp}/bin/sdproxy\n" in (tmp / "lib/systemd/system/sdproxy.service").read_text()
    version = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert version in run(tmp / "bin/sdproxy", "--version").stdout.split()
    assert {image for one in tmp.glob("share/sdproxy/kubernetes/*") for image in re.findall(r"image: (sdproxy.*)", one.read_text())} == {f"sdproxy:{version}"}
    for page in tmp.glob("share/man/*/*"):
        assert run("man", "--warnings", "-l", page).stderr == ""
    keys = run("man", "-l", tmp / "share/man/man5/sdproxy.toml.5").stdout
    assert "sdp.ring_max (default: 128)" in keys and "log.query_strings" in keys and not re.search(r"[|`]|\]\(", keys)
    complete = f"source {tmp}/share/bash-completion/completions/sdproxy; _sdproxy {tmp}/bin/sdproxy sdp.ring --set; echo ${{COMPREPLY[*]}}"
    assert run("bash", "-c", complete).stdout == "sdp.ring_min= sdp.ring_max=\n"
    run("cmake", "-S", ROOT / "examples/echo", "-B", tmp / "echo", f"-DCMAKE_PREFIX_PATH={tmp}")
    run("cmake", "--build", tmp / "echo", timeout=240)
    text = "long " * 20000
    assert run(tmp / "echo/echo", f"127.0.0.1:{free_port()}", text).stdout == f"local: {text}\n"
