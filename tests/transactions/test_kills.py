"""Transfers keep their total while a client, a tablet's leader or the leading master gets kill -9
at each step of a commit. One cluster suffers all the kills, amid other transfers and audits."""

import contextlib
import random
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pytest

import puku
from harness import Cluster, Server, hudi, iceberg, wait_for
from harness.lake import lake_flags
from harness.programs import environment, tethered
from harness.python_package import sanitizer_runtimes
from harness.transactions import ABORTED, COMMITTED, OPEN, transaction, unfinished
from transactions.bank import ACCOUNTS, FORMATS, OPENING, Bank, balances, implied_by
from transactions.steps import STEPS, Step, calls, successes, tablet_of
from transactions.wiretap import Call, Wiretap

AIMED = [0, 10, 20, 30]  # One on each tablet, which the other transfers leave alone.
PAUSE_S = 0.1


class Teller:
    """See bank.py."""

    def __init__(self, masters: str) -> None:
        command = tethered([sys.executable, "-m", "transactions.bank", masters])
        pipe, env = subprocess.PIPE, environment(sanitizer_runtimes())
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)

    def tell(self, *words: object) -> None:
        print(*words, file=self.process.stdin, flush=True)

    def hear(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().strip()

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()


@dataclass
class World:
    cluster: Cluster
    tap: Wiretap
    bank: Bank
    teller: Teller
    opened: int  # An instant before any transfer.
    committed: set[int] = field(default_factory=set)
    aborted: set[int] = field(default_factory=set)
    fed: dict[int, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    watermark: int = 0
    audits: int = 0
    stopping: threading.Event = field(default_factory=threading.Event)
    background: list[Future[None]] = field(default_factory=list)

    def transfer_at_random(self, seed: int) -> None:
        dice, accounts = random.Random(seed), [id for id in ACCOUNTS if id % 10 in (1, 2)]
        while not self.stopping.wait(2 * PAUSE_S):
            with self.bank.client.transaction() as each:
                self.bank.transfer(each, *dice.sample(accounts, 2))
                try:
                    each.commit()
                    self.committed.add(each.id)
                except puku.ConflictError:
                    self.aborted.add(each.id)

    def audit_now(self) -> None:
        acknowledged = set(self.committed)
        found = self.bank.audit(self.bank.now())
        assert acknowledged <= found
        assert not found & set(self.aborted)
        self.audits += 1

    def keep_auditing(self) -> None:
        while not self.stopping.wait(PAUSE_S):
            self.audit_now()

    def follow_feed(self) -> None:
        with self.bank.copies[0].changes(self.opened) as changes:
            while not self.stopping.is_set():
                batch = changes.poll(PAUSE_S)
                for change in batch.to_pylist() if batch else []:
                    assert change["instant"] >= self.watermark
                    self.fed[change["instant"]].append(change)
                self.watermark = changes.watermark or 0

    def check_background(self) -> None:
        for work in self.background:
            if work.done():
                work.result()

    def leader_of(self, call: Call) -> Server:
        """Of the tablet that the call is about, or else of one that the transaction has written."""
        tablets = [each for name in [*FORMATS, "ledger"] for each in self.cluster.tablets(name)]
        leader = next((t for t in tablets if t.id == tablet_of(call)), tablets[0]).leader
        assert leader
        return leader


@pytest.fixture(scope="module")
def world(tmp_path_factory: pytest.TempPathFactory) -> Iterator[World]:
    root = tmp_path_factory.mktemp("bank")
    with (
        contextlib.closing(Wiretap()) as tap,
        Cluster(
            root / "cluster", tap, masters=3, master_flags=lake_flags(root / "lake")
        ) as cluster,
        puku.connect(cluster.master_addresses, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        bank = Bank.found(client)
        made = World(cluster, tap, bank, Teller(cluster.master_addresses), bank.now())
        made.background = [
            *(pool.submit(made.transfer_at_random, seed) for seed in range(2)),
            pool.submit(made.keep_auditing),
            pool.submit(made.follow_feed),
        ]
        try:
            yield made
        finally:
            made.stopping.set()
            made.teller.kill()


def await_end(world: World, transaction_id: int) -> int:
    def ended() -> int | None:
        state = transaction(world.cluster, transaction_id).state
        return state if state in (COMMITTED, ABORTED) else None

    state = wait_for(f"transaction {transaction_id} to end", ended)
    (world.committed if state == COMMITTED else world.aborted).add(transaction_id)
    return state


@pytest.mark.parametrize("victim", ["client", "leader", "master"])
@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_a_kill(world: World, step: Step, victim: str) -> None:
    """A transfer survives any server, and its client too once the master has been asked."""
    cluster, is_doomed = world.cluster, victim == "client" and step.state == OPEN
    target = random.Random(step.name + victim).choice(AIMED[1:])
    world.teller.tell(AIMED[0], target, 3 if is_doomed else 60)
    aimed, server = int(world.teller.hear()), None
    try:
        with world.tap.trapping(aimed, step.holds) as trap:
            world.teller.tell()
            call = trap.await_catch()
            wait_for(f"the rest of step {step.name}", lambda: step.is_reached(trap))
            assert transaction(cluster, aimed).state == step.state
            audit = ThreadPoolExecutor(1).submit(world.audit_now)  # Begins at this very step.
            if victim == "client":
                world.teller.kill()
                world.teller = Teller(cluster.master_addresses)
            else:
                server = world.leader_of(call) if victim == "leader" else cluster.leader_master()
                server.kill()
        if server:
            assert world.teller.hear() == "committed"
        assert await_end(world, aimed) == (ABORTED if is_doomed else COMMITTED)
        audit.result()
        world.audit_now()
    finally:
        if server:
            cluster.start([server])
            cluster.wait_until_well()
    world.check_background()


@pytest.mark.parametrize("holds", [calls, successes])
def test_a_commit_without_an_answer_says_so_and_can_be_repeated(
    world: World, holds: Callable[[str], Callable[..., bool]]
) -> None:
    with puku.connect(world.cluster.master_addresses, timeout=2) as impatient:
        each = impatient.transaction(timeout=60)
        Bank(impatient).transfer(each, *AIMED[:2])
        with world.tap.trapping(each.id, holds("CommitTransaction")):
            with pytest.raises(puku.TimedOutError) as raised:
                each.commit()
            assert raised.value.outcome_unknown
        each.commit()
    world.committed.add(each.id)
    world.audit_now()


def test_a_batch_without_an_answer_forbids_the_commit(world: World) -> None:
    with puku.connect(world.cluster.master_addresses, timeout=2) as impatient:
        each = impatient.transaction(timeout=60)
        with world.tap.trapping(each.id, successes("Write")), pytest.raises(puku.TimedOutError):
            Bank(impatient).transfer(each, *AIMED[:2])
        with pytest.raises(puku.TimedOutError, match="was not committed") as raised:
            each.commit()
        assert not raised.value.outcome_unknown
    assert await_end(world, each.id) == ABORTED


@pytest.fixture(scope="module")
def history(world: World) -> dict[int, dict[str, int]]:
    """Ends the transfers, and gives the ledger's entries by their instants, in order."""
    end = world.bank.now()
    wait_for("the feed", lambda: world.watermark >= end or world.background[-1].done())
    world.stopping.set()
    for work in world.background:
        work.result()
    wait_for("all transactions to end", lambda: not unfinished(world.cluster))
    with world.bank.ledger.changes(world.opened, until="now") as changes:
        entries = [(change.instant, change.after) for change in changes]
    assert sorted(entry["id"] for _, entry in entries if entry) == sorted(world.committed)
    print(f"{len(world.committed)} committed, {len(world.aborted)} aborted, {world.audits} audits")
    return {instant: entry for instant, entry in sorted(entries) if entry}


def test_every_snapshot_afterwards(world: World, history: dict[int, dict[str, int]]) -> None:
    """Between these, no snapshot can differ: the feed shows no other instant."""
    so_far: set[int] = set()
    for instant, entry in history.items():
        assert world.bank.audit(instant) == so_far
        so_far.add(entry["id"])
        assert world.bank.audit(instant + 1) == so_far
    world.cluster.wait_until_well("--checksum")


def test_the_feed_gave_each_transfer_whole(
    world: World, history: dict[int, dict[str, int]]
) -> None:
    moved = {
        instant: sorted(
            (each["after"]["id"], each["after"]["balance"] - each["before"]["balance"])
            for each in changes
        )
        for instant, changes in world.fed.items()
        if instant < world.watermark
    }
    assert moved == {
        instant: sorted([(entry["source"], -entry["amount"]), (entry["target"], entry["amount"])])
        for instant, entry in history.items()
        if instant < world.watermark
    }


@pytest.mark.parametrize("name", FORMATS)
def test_every_lake_commit(world: World, history: dict[int, dict[str, int]], name: str) -> None:
    """Each must be the accounts after some number of the transfers, which never falls."""
    world.cluster.puku("lake", "sync", name)
    location = world.cluster.records("lake", "status", name)[0]["location"]
    if name == "iceberg":
        lake = iceberg.load(location)
        copies = [lake.scan(snapshot_id=each.snapshot_id).to_arrow() for each in lake.snapshots()]
    else:
        commits = [each for each in hudi.commits(location) if each.as_of]
        copies = [hudi.read_records(location, at=each.instant) for each in commits]
    entries = list(history.values())
    states = [implied_by(entries[:count]) for count in range(len(entries) + 1)]
    count = 0
    for copy in copies:
        found = balances(copy.select(["id", "balance"]).to_pylist())
        assert sum(found.values()) == OPENING * len(ACCOUNTS)
        count = states.index(found, count)
    assert states[count] == states[-1]
    print(f"{len(copies)} commits")
    assert len(copies) > len(world.committed) ** 0.5 / 2, "too few commits met the transfers"
