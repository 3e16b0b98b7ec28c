"""Seeded random traffic that checks every byte it gets."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from .files import MIB, fetch

KINDS = [{}, {}, {}, {"validator": "date"}, {"validator": "weak"}, {"validator": "none"}, {"ranges": False}, {"chunked": True},
         {"chunked": True, "validator": "none"}, {"fields": {"Cache-Control": "max-age=0"}}]


def stock(files, scale=MIB):
    for number, kind in enumerate(KINDS * 2):
        files.add(f"{number}", random.Random(number).randint(1, 100_000 if number % 3 == 0 else 4 * scale), **kind)


class Churn:
    def __init__(self, files, seed, changes=True):
        self.files, self.seed, self.changes = files, seed, changes
        self.whole = self.cut = 0
        self.stopped = threading.Event()
        # The model: no reply may be of a version below the one that there was at the last purge.
        self.oldest = dict.fromkeys(files.files, 1)

    def run(self, proxy, steps, clients=4):
        """Ends early if the proxy has gone."""
        self.seed += 1
        self.stopped.clear()
        with ThreadPoolExecutor(clients) as threads:
            list(threads.map(lambda number: self._client(proxy, random.Random(f"{self.seed} {number}"), steps), range(clients)))
        proxy.close_clients()

    def _client(self, proxy, choice, steps):
        for _ in range(steps):
            try:
                self._step(proxy, choice)
            except (EOFError, ConnectionError):
                self.cut += 1
            if self.stopped.is_set():
                return

    def _step(self, proxy, choice):
        name = choice.choice(list(self.files.files))
        file, action = self.files.files[name], choice.random()
        if action < 0.05 and self.changes:
            file.version += 1
        elif action < 0.12:
            file.mishaps[:] = [(choice.choice(["cut", "cut", "change"]) if self.changes else "cut", choice.randrange(file.size))]
        elif action < 0.18:
            version = file.version
            if proxy.connect().request("PURGE", self.files.url(name)).message().status in (200, 404):
                self.oldest[name] = max(self.oldest[name], version)
        elif action < 0.23:
            client = proxy.get(self.files.url(name))
            client.head()
            client.reset()
        else:
            first, oldest = choice.randrange(file.size), self.oldest[name]
            part = choice.choice([(), (first,), (first, choice.randint(first + 1, file.size)), (first, min(first + 999, file.size))])
            assert int(fetch(proxy, self.files, name, *part)["X-Version"]) >= oldest, f"{name} came back after its purge"
            self.whole += 1

    def read_all(self, proxy):
        """With a well-behaved origin. A reply may be cut once, where the stored bytes turn out beyond repair."""
        for name, file in self.files.files.items():
            file.mishaps.clear()
            try:
                fetch(proxy, self.files, name)
            except (EOFError, ConnectionError):
                fetch(proxy, self.files, name)
