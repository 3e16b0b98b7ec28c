"""Clients that want one URL at one time."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.caching import FRESH
from support.env import JITTER, sized
from support.files import fetch
from support.load import ab, hold


def test_a_thousand_misses_share_one_fetch_which_outlives_its_first_client(start_proxy, origin):
    proxy = start_proxy()
    first = proxy.get(origin.url())
    wire = origin.expect()[1]
    others = [client.get(origin.url()) for client in hold(proxy, 1000)]
    proxy.await_metric("cache_waiters", 1000)
    first.reset()
    wire.respond(200, FRESH | {"Content-Length": 10}, "first")
    assert all(client.head().status == 200 and client.read(5) == b"first" for client in others)
    wire.send("-half")
    assert all(client.read(5) == b"-half" for client in others)
    proxy.await_metric("cache_requests_total", 1000, result="collapsed")
    assert len(origin.wires) == 1 and origin.is_undisturbed()


def test_a_first_client_that_does_not_read_stalls_nobody(proxy, origin):
    body = os.urandom(1 << 20) * 16
    slow = proxy.get(origin.url())
    origin.serve(200, FRESH, body)
    assert proxy.get(origin.url()).message().body == body == slow.message().body


def test_waiters_fetch_for_themselves_when_the_reply_is_private(proxy, origin):
    first = proxy.get(origin.url())
    wire = origin.expect()[1]
    second = proxy.get(origin.url())
    proxy.await_metric("cache_waiters", 1)
    wire.respond(200, {"Cache-Control": "private"}, "mine")
    origin.serve(body="yours")
    assert (first.message().text, second.message().text) == ("mine", "yours")


@pytest.mark.unsanitized
def test_no_reader_on_another_worker_misses_its_wake_up(start_proxy, origin):
    proxy = start_proxy(workers=4, env=JITTER)
    # A piece is a little over one turn's worth, and a reader must be quick enough to take it without a wait.
    piece, count = os.urandom(260 << 10), sized(10, 100)
    with ThreadPoolExecutor() as thread:
        for number in range(sized(1, 4)):
            readers = thread.submit(ab, proxy, origin.url(f"/{number}"), 8, 9, "-k")
            origin.serve(200, {"Cache-Control": "max-age=0", "Connection": "close"}, piece * count)  # ab's first is alone.
            wire = origin.expect()[1]
            proxy.await_metric("cache_waiters", 7)
            wire.respond(200, FRESH | {"Content-Length": count * len(piece)})
            for _ in range(count):
                wire.send(piece)
                time.sleep(0.002)
            readers.result()


@pytest.mark.unsanitized
def test_a_leader_whose_second_look_finds_a_stale_reply_does_not_wait_for_itself(start_proxy, files):
    """The reply must be stored between a request's first look and its taking the lead, so the clients come a little apart."""
    proxy = start_proxy(workers=4, env=JITTER)
    pauses = random.Random(1)

    def fetch_after(pause, name):
        time.sleep(pause)
        return fetch(proxy, files, name).status

    with ThreadPoolExecutor(8) as clients:
        for name in map(str, range(sized(10, 400))):
            files.add(name, 100, fields={"Cache-Control": "max-age=0"})
            assert list(clients.map(fetch_after, [pauses.uniform(0, 0.01) for _ in range(8)], [name] * 8)) == [200] * 8


def test_a_hung_origin_is_waited_for_once(start_proxy, origin):
    proxy = start_proxy(f"upstream.response_timeout_ms = {sized(3000, 1000)}")
    clients = [client.get(origin.url()) for client in hold(proxy, 5)]
    assert [client.message().status for client in clients] == [504] * 5
    hung = origin.expect()[1]
    assert hung.is_closed()
    hung.close()
    assert origin.is_undisturbed()


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_waiters_who_leave_free_their_places_and_the_last_ends_the_fetch(start_proxy, origin, leave):
    proxy = start_proxy()
    first, *others, last = [client.get(origin.url()) for client in hold(proxy, 5)]
    hung = origin.expect()[1]
    proxy.await_metric("cache_waiters", 4)
    for client in [first, *others]:
        getattr(client, leave)()
    proxy.await_metric("connections", 1)
    assert origin.is_undisturbed()
    getattr(last, leave)()
    proxy.await_metric("connections", 0)
    assert hung.is_closed()


def test_a_client_that_only_stops_sending_has_not_left(proxy, origin):
    client = proxy.get(origin.url())
    client.half_close()
    threading.Timer(2.5, origin.expect()[1].respond, [200, FRESH, "late"]).start()
    reply = client.message()
    assert (reply.line, reply.text) == ("HTTP/1.1 200 Whatever", "late")
