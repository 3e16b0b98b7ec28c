"""Who is downloading what."""

import json
import subprocess

import pytest
from support.env import BUILD, eventually, run
from support.wire import basic


def command(proxy, *words):
    return [BUILD / "bin/sdproxy", f"--set=server.listen={proxy.endpoint}", "connections", *words]


def requests_of(proxy):
    return [row["request"] for row in json.loads(run(*command(proxy, "--json")).stdout) if "request" in row]


def test_a_request_shows_its_phases_and_can_be_ended(start_proxy, origin, tmp):
    (tmp / "passwords").write_text(run("htpasswd", "-nbs", "<b>\u00e5sa", "pw").stdout)
    proxy = start_proxy(f"access.password_file = '{tmp}/passwords'")
    client = proxy.get(origin.url("/m\u00f6del?token=secret"), basic("<b>\u00e5sa:pw"))
    source = origin.expect()[1]
    [request] = requests_of(proxy)
    assert (request["phase"], request["user"], request["url"]) == ("waiting for reply", "<b>%C3%A5sa", origin.url("/m%C3%B6del"))

    source.send("HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n" + "x" * 3000)
    eventually(lambda: requests_of(proxy)[0]["bytes_sent"] > 3000)
    assert [(one["phase"], one["cache"]) for one in requests_of(proxy)] == [("waiting for origin", "miss")]
    assert proxy.metric("sent_bytes_total") > 3000
    assert "%C3%B6del" in run(*command(proxy)).stdout
    assert "B6del" not in proxy.admin("/connections").text and "user" not in proxy.admin("/connections").text
    proxy.reload(proxy.file.read_text() + "\nadmin.show_requests = true")
    [row] = proxy.connections()
    assert row["request"]["url"] == request["url"]

    with subprocess.Popen(command(proxy, "--watch"), stdout=subprocess.PIPE, text=True) as watcher:
        assert any("waiting for origin" in line and " 0 B/s " in line for line in watcher.stdout)
        watcher.kill()

    run(*command(proxy, "--end", row["id"]))
    with pytest.raises(ConnectionResetError):
        client.message()
    proxy.await_metric("connections", 0)
    assert proxy.metric("sent_bytes_total") == row["bytes_sent"]
    assert "there is no connection" in run(*command(proxy, "--end", row["id"]), status=1).stderr


@pytest.mark.hosted
def test_the_list_sorts_counts_the_rest_and_shows_a_client_that_does_not_read(start_proxy, nginx):
    proxy = start_proxy()
    nginx.large_file()
    proxy.get(nginx.url("/10")).message()
    proxy.get(nginx.url("/large"))
    eventually(lambda: [one["phase"] for one in requests_of(proxy)] == ["waiting for client"])
    listed = run(*command(proxy, "--sort", "requests", "-n", 1))
    assert " idle " in listed.stdout and "1 more" in listed.stderr
    assert json.loads(proxy.admin("/connections?sort=sent&limit=1").text)[0]["state"] == "busy"
    assert proxy.admin("/connections?sort=colour").status == 400


def test_a_connection_between_short_requests_outranks_older_idle_ones(start_proxy, nginx):
    proxy = start_proxy()
    proxy.get(nginx.url("/1m")).message()
    busy = proxy.connect()

    def busy_is_first():
        busy.get(nginx.url("/1k")).message()
        eventually(lambda: all(row["state"] == "idle" for row in proxy.connections()))
        return json.loads(proxy.admin("/connections?sort=rate&limit=1").text)[0]["requests"] > 1

    eventually(busy_is_first)
