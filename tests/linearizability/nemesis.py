"""The faults. Each lasts for a `with` block, and all are aimed at leaders more often than not."""

import contextlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence

from harness import Cluster, Server
from linearizability.network import Host, Network

Fault = Callable[[], contextlib.AbstractContextManager[None]]


class Nemesis:
    def __init__(
        self,
        cluster: Cluster,
        table: str,
        network: Network,
        hosts: Mapping[Server, Host],
        clients: Sequence[Host],
        chance: random.Random,
    ) -> None:
        self._cluster, self._table, self._network = cluster, table, network
        self._hosts, self._clients, self._chance = hosts, clients, chance
        self.faults: Mapping[str, Fault] = {
            "isolate a leader": self._isolate,
            "kill -9": self._kill,
            "SIGSTOP": self._pause,
            "two sides": self._split,
            "one-way cuts": self._cut_one_way,
            "kill -9 of all": self.kill_all,
        }

    def _leader(self) -> Server:
        if self._chance.random() < 0.2:
            return self._cluster.leader_master()
        return self._cluster.leader(self._table)

    def _victims(self) -> list[Server]:
        others = self._chance.sample(self._cluster.servers, self._chance.randrange(2))
        return list(dict.fromkeys([self._leader(), *others]))

    @contextlib.contextmanager
    def _down(self, servers: Sequence[Server]) -> Iterator[None]:
        for server in servers:
            server.kill()
        yield
        self._cluster.start(servers)

    def _kill(self) -> contextlib.AbstractContextManager[None]:
        return self._down(self._victims())

    def kill_all(self) -> contextlib.AbstractContextManager[None]:
        return self._down(self._cluster.servers)

    @contextlib.contextmanager
    def _pause(self) -> Iterator[None]:
        servers = self._victims()
        for server in servers:
            server.pause()
        yield
        for server in servers:
            server.resume()

    @contextlib.contextmanager
    def _apart(self, side: Sequence[Host]) -> Iterator[None]:
        rest = [host for host in (*self._hosts.values(), *self._clients) if host not in side]
        self._network.cut(side, rest)
        self._network.cut(rest, side)
        yield
        self._network.heal()

    def _isolate(self) -> contextlib.AbstractContextManager[None]:
        """One client stays with the old leader, while the others write to a new one."""
        leader = self._hosts[self._cluster.leader(self._table)]
        return self._apart([leader, self._chance.choice(self._clients)])

    def _split(self) -> contextlib.AbstractContextManager[None]:
        hosts = [*self._hosts.values(), *self._clients]
        return self._apart(self._chance.sample(hosts, len(hosts) // 2))

    @contextlib.contextmanager
    def _cut_one_way(self) -> Iterator[None]:
        hosts = [*self._hosts.values(), *self._clients]
        self._network.cut([self._hosts[self._leader()]], self._chance.sample(hosts, 4))
        for _ in range(4):
            sender, receiver = self._chance.sample(hosts, 2)
            self._network.cut([sender], [receiver])
        yield
        self._network.heal()
