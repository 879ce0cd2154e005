"""Workers that write and read single rows, each of which is a register."""

import itertools
import random
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.waiting import wait_for
from linearizability.clients import Client, Event

WRITES = ["insert", "update", "update", "upsert", "delete"]
READS = ["read", "read", "read", "read", "snapshot"]
WORKERS_PER_CLIENT = 3
# Each write of unknown outcome can double the checker's search, so keys take turns.
HOT_KEYS, SECONDS_PER_KEY = 6, 1.0


class Workload:
    def __init__(self, clients: Sequence[Client], chance: random.Random) -> None:
        self.history: list[Event] = []
        self._clients, self._chance = clients, chance
        self._values = itertools.count(1)
        self._started = time.monotonic()
        self._stop = threading.Event()

    def _key_end(self) -> int:
        return HOT_KEYS + int((time.monotonic() - self._started) / SECONDS_PER_KEY)

    def _work(self, client: Client, worker: int, chance: random.Random) -> None:
        while not self._stop.wait(chance.random() / 50):
            key = self._key_end() - 1 - chance.randrange(HOT_KEYS)
            # One worker only reads, so that no stuck write keeps it from a deposed leader.
            if worker and chance.random() < 0.7:
                event = client.ask(worker, chance.choice(WRITES), key, next(self._values))
            else:
                event = client.ask(worker, chance.choice(READS), key)
            self.history.append(event)

    def _read_surely(self, client: Client, worker: int, key: int) -> None:
        def attempt() -> bool:
            self.history.append(event := client.ask(worker, "read", key))
            return event.outcome != "unknown"

        wait_for(f"{client.name} to read key {key}", attempt)

    def read_all(self) -> None:
        for client, key in itertools.product(self._clients, range(self._key_end())):
            self._read_surely(client, 0, key)

    @contextmanager
    def running(self) -> Iterator[None]:
        workers = list(itertools.product(self._clients, range(WORKERS_PER_CLIENT)))
        for client, worker in workers:
            self._read_surely(client, worker, 0)
        with ThreadPoolExecutor(len(workers)) as pool:
            futures = [
                pool.submit(self._work, client, worker, random.Random(self._chance.random()))
                for client, worker in workers
            ]
            try:
                yield
            finally:
                self._stop.set()
        for future in futures:
            future.result()
