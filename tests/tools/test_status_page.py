"""The status page, in Chromium."""

import contextlib
import os
import re
import shutil
import socket
import threading

import pytest
from support.env import BUILD, eventually, free_port, run
from support.files import fetch
from support.load import hold
from support.outage import pin

pytestmark = pytest.mark.unsanitized
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, proxy, width=1280, state="ready"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})
        self.driver.get(f"http://127.0.0.1:{proxy.admin_port}/")
        self.shows("state", state)

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def text(self, name):
        return self.evaluate(f"document.getElementById('{name}').innerText")

    def shows(self, name, pattern):
        try:
            return eventually(lambda: re.search(pattern, self.text(name)))
        except AssertionError:
            raise AssertionError(f"{name} shows {self.text(name)!r}, not {pattern!r}") from None


@pytest.fixture(scope="module")
def page():
    if "SKIP_MISSING_PROGRAMS" in os.environ and not shutil.which("chromedriver"):
        pytest.skip("chromedriver is not installed")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in ["--headless", *QUIET, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    with webdriver.Chrome(options=options, service=webdriver.chrome.service.Service(shutil.which("chromedriver"), port=free_port())) as driver:
        yield Page(driver)


@pytest.mark.local
def test_errors_refusals_and_hits(page, start_proxy, nginx):
    proxy = start_proxy("server.connections_max = 1")
    client = proxy.connect()
    for _ in range(4):
        client.get(nginx.url("/cached/1m")).message()
    page.open(proxy)
    assert (page.text("hit-requests"), page.text("hit-bytes"), page.text("no-errors")) == ("75%", "75%", "None since the start.")
    client.get(f"http://127.0.0.1:{free_port()}/").message()
    client.request("CONNECT", nginx.endpoint).message()
    client.close()
    proxy.await_metric("connections", 0)
    proxy.get(nginx.url("/10")).message()
    with pytest.raises(ConnectionError):
        proxy.get(nginx.url("/10")).message()
    for cause in ["403 denied by access.connect_ports", "502 origin refused", "refused on local: connections max"]:
        page.shows("errors", rf"{cause}\t(?!0\t)[\d.]+\t1")


@pytest.mark.local
def test_a_frozen_proxy_and_its_restart(page, start_proxy, nginx):
    proxy = start_proxy()
    proxy.get("http://a.test:0/").message()
    page.open(proxy)
    page.shows("errors", "400 bad request")
    assert page.driver.title == page.text("host") == f"sdproxy on {socket.gethostname()}"
    assert run(BUILD / "bin/sdproxy", "--version").stdout.split()[1] in page.text("version")
    proxy.freeze()
    page.shows("state", "not answering")
    proxy.kill()
    hold(start_proxy(admin_port=proxy.admin_port), 3, nginx.url("/10"))
    page.shows("open", "^3$")
    assert (page.text("state"), page.text("errors")) == ("ready", "")


@contextlib.contextmanager
def long_download(proxy, origin, path):
    client, ended = proxy.get(origin.url(path)), threading.Event()
    source = origin.expect()[1].send(f"HTTP/1.1 200 OK\r\nContent-Length: {1 << 40}\r\n\r\n")

    def trickle():
        while not ended.wait(0.05):
            source.send(bytes(10000))
            client.read(10000)

    thread = threading.Thread(target=trickle)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@pytest.mark.local
def test_a_long_download_among_many_connections_in_a_narrow_window(page, start_with_disk, nginx, origin):
    proxy = start_with_disk("admin.show_requests = true")
    hold(proxy, 24, nginx.url("/10"))
    path = "/<img/src=x>" + "long" * 40
    with long_download(proxy, origin, path + "?secret"):
        page.open(proxy, width=390)
        page.shows("byte-rate", "KiB")
        page.shows("connections", rf"(?s)^\d+.{{1,40}}waiting for origin.{{1,9}}{re.escape(origin.url(path))}\s.{{1,12}}KiB/s.{{1,20}}\d+ s")
        assert page.text("left-out") == "5 more are not shown." and "storing" in page.text("disk")
        assert page.evaluate("document.images.length") == 0
        assert page.evaluate("Math.max(...[...document.querySelectorAll('body *')].map(one => one.getBoundingClientRect().right))") <= 390

        page.evaluate("getSelection().selectAllChildren(document.querySelector('#connections tbody tr'))")
        selected, chart = page.evaluate("getSelection().toString()"), page.evaluate("samples.length")
        eventually(lambda: page.evaluate("samples.length") > chart + 1)
        assert page.evaluate("document.getElementById('paused').offsetWidth") > 0
        assert "origin" in selected and page.evaluate("getSelection().toString()") == selected
        page.evaluate("getSelection().empty(), document.getElementById('sort').value = 'requests'")
        eventually(lambda: "origin" not in page.text("connections"))
        assert page.evaluate("document.getElementById('paused').offsetWidth") == 0
        page.shows("downloads", rf"(?s){re.escape(origin.url(path))} to .*0% of 1.0 TiB")
        assert page.evaluate("document.querySelector('#downloads td').offsetWidth") > 250


@pytest.mark.local
def test_many_short_requests_rank_by_the_rate_that_is_shown(page, start_proxy, nginx):
    proxy = start_proxy()
    hold(proxy, 24, nginx.url("/10"))  # More than the table holds.
    busy = proxy.connect()
    hold(proxy, 3, nginx.url("/10"))
    page.open(proxy)

    def busy_is_first():
        busy.get(nginx.url("/cached/1k")).message()
        return "iB/s" in page.evaluate("document.querySelector('#connections tbody tr').innerText")

    eventually(busy_is_first)


@pytest.mark.local
def test_a_loaded_ring_and_a_cluster(page, start_cluster, origin):
    proxy = start_cluster(1)[0]
    client = proxy.connect().request("PUT", origin.url(), {"Content-Length": 1 << 30})
    source = origin.accept()
    # The origin reads at first, so that the ring grows, and then stops, so that it shrinks while full.
    threading.Thread(target=source.read, args=[32 << 20], daemon=True).start()
    client.send(bytes(32 << 20))
    client.socket.settimeout(0.3)
    for _ in range(3):  # One timeout may only be a pause of the machine.
        with pytest.raises(TimeoutError):
            client.send(bytes(128 << 20))
    eventually(lambda: proxy.metric("sdp_ring_resizes_total", direction="shrink") > 1)
    page.open(proxy)
    used, depth = map(int, page.shows("connections", r"(\d+) of (\d+)").groups())
    assert 0 < used <= depth and "1 up, 0 down" in page.text("cluster")


@pytest.mark.local
def test_a_clusters_bytes_and_a_member_that_dies_while_idle(page, start_cluster, files):
    members = start_cluster(3)
    files.add("a", 24 << 20)
    for member in members[:2]:
        fetch(member, files, "a")
    # Whichever member settles first pays for the fetch, and that must not be the one on show.
    eventually(lambda: members.total("cache_saved_bytes_total") > 0)
    fetch(members[2], files, "a")
    page.open(members[2])
    page.shows("sources", r"(?s)Served from members\t\S+ \S+\t[12]?\d.\d MiB.*Spared the origins\t\S+ \S+\t2\d.\d MiB")
    assert page.text("hit-requests") == "100%"
    members[1].kill()
    page.shows("cluster", rf"{members[1].endpoint}: Connection refused\tdown")
    page.shows("state", "^1 member is down$")
    assert members[2].metrics().series("cluster_member_down") == members[2].metrics().series("cluster_member_down", member=members[1].endpoint) == [1]


@pytest.mark.local
def test_an_origins_errors_name_its_host_and_redden_the_header(page, start_proxy, origin):
    proxy = start_proxy()
    for status in [403, 429, 503, 200]:
        client = proxy.get(origin.url(f"/{status}"))
        origin.expect()[1].respond(status, {"Content-Length": 5 if status == 200 else 0, "Connection": "close"}).close()
        assert client.head().status == status
    page.open(proxy, state="^most requests are failing$")
    for cause in ["answers 403", "answers 429", "answers 503", "downloads cut short"]:
        page.shows("errors", rf"127.0.0.1: {cause}\t\S+\t1")
    assert page.evaluate("document.getElementById('state').className") == "bad"


@pytest.mark.local
def test_a_failing_disk_reddens_the_header(page, start_proxy, tmp):
    (tmp / "cache/sdproxy-index.sqlite").mkdir(parents=True)
    page.open(start_proxy(f"cache.disk_path = '{tmp}/cache'"), state="^the disk is failing$")


@pytest.mark.local
def test_a_dead_parent_is_down_until_it_answers(page, start_proxy, nginx):
    port = free_port()
    proxy = start_proxy(f"upstream.parent_retry_ms = 100\n[[upstream.parents]]\nname = 'up'\nurl = 'http://127.0.0.1:{port}'")
    assert proxy.get(nginx.url("/10")).message().status == 502
    page.open(proxy, state="1 parent is down")
    eventually(lambda: page.evaluate("samples.length") > 2)
    assert "502 parent: refused" in page.text("errors") and "origin" not in page.text("errors") and "Parent up\tdown" in page.text("cluster")
    start_proxy(port=port)
    assert proxy.get(nginx.url("/10")).message().status == 200
    page.shows("cluster", "Parent up\tup")


@pytest.mark.local
def test_each_rule_that_denies_is_named(page, start_proxy):
    proxy = start_proxy("".join(f"[[access.rules]]\nname = '{name}'\naction = 'deny'\ndomains = ['{host}']\n" for name, host in [('no_"ads"', "a.test"), ("<img src=x>", "b.test")]))
    assert [proxy.get(f"http://{host}/").message().status for host in ["a.test", "b.test", "b.test"]] == [403] * 3
    page.open(proxy, state="failing")
    page.shows("errors", r'(?s)^Cause[^\n]*\n[^\n]*<img src=x>[^\n]*\t2\n[^\n]*no_"ads"[^\n]*\t1$')


@pytest.mark.local
def test_a_takeover_counts_the_old_processs_download(page, start_proxy, origin):
    old = start_proxy()
    with long_download(old, origin, "/"):
        page.open(start_proxy(port=old.port, admin_port=old.admin_port, arguments=["--takeover"]))
        page.shows("left-out", "^1 connection is still with the process")
        assert page.text("open") == "1"
    old.kill()
    page.shows("left-out", "^None is open.$")


@pytest.mark.local
def test_pins_are_named_only_if_requests_are_shown(page, start_with_disk, nginx):
    proxy = start_with_disk()
    pin(proxy, "add", "weights", "--", "curl", "-so", "/dev/null", nginx.url("/cached/1m"))
    page.open(proxy)
    page.shows("pins", r"pin 1\t1.0 MiB\t29 days")
    proxy.reload(proxy.file.read_text() + "admin.show_requests = true")
    page.shows("pins", "weights")


@pytest.mark.verbs
@pytest.mark.hosted
def test_verbs_connections(page, start_proxy, nginx):
    proxy = start_proxy()
    hold(proxy, 3, nginx.url("/10"))
    page.open(proxy)
    page.shows("traffic", r"verbs\t3\t[12]\t")
    page.shows("connections", r"(?s)(verbs\tidle.*?0 of 4.*){3}")
    page.shows("memory", r"Pool, posted\t[\d.]+ MiB")
