"""The status page, in Chromium."""

import contextlib
import os
import re
import shutil
import socket
import threading

import pytest
from support.env import BUILD, eventually, free_port, run
from support.load import hold

pytestmark = pytest.mark.unsanitized
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, proxy, width=1280):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})
        self.driver.get(f"http://127.0.0.1:{proxy.admin_port}/")
        self.shows("state", "ready")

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
    for cause in ["403 denied by the rules", "502 origin refused", "refused on local: connections max"]:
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
        assert "origin" in selected and page.evaluate("getSelection().toString()") == selected
        page.evaluate("getSelection().empty(), document.getElementById('sort').value = 'requests'")
        eventually(lambda: "origin" not in page.text("connections"))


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


@pytest.mark.verbs
@pytest.mark.hosted
def test_verbs_connections(page, start_proxy, nginx):
    proxy = start_proxy()
    hold(proxy, 3, nginx.url("/10"))
    page.open(proxy)
    page.shows("traffic", r"verbs\t3\t[12]\t")
    page.shows("connections", r"(?s)(verbs\tidle.*?0 of 4.*){3}")
    page.shows("memory", r"Pool, posted\t[\d.]+ MiB")
