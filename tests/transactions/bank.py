"""Accounts on four tablets, kept twice: in a table that goes to Iceberg, and in one for Hudi.

A transfer changes two accounts in both tables, and adds a row to a ledger. So at any instant the
balances must be exactly what the ledger says, which also keeps their total.

As a program this is a teller, a client that can be killed. For each line of "source target timeout"
it begins a transaction and prints its id; after one more line it transfers, and prints the outcome.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

import puku

ACCOUNTS = range(40)
SPLITS = [10, 20, 30]
OPENING = 1000
FORMATS = ["iceberg", "hudi"]  # Also the names of the tables.

Balances = dict[int, int]


class Bank:
    def __init__(self, client: puku.Client) -> None:
        self.client = client
        self.copies = [client.open_table(name) for name in FORMATS]
        self.ledger = client.open_table("ledger")

    @classmethod
    def found(cls, client: puku.Client) -> "Bank":
        for name in FORMATS:
            columns = {"id": pa.int64(), "balance": pa.int64()}
            ranges = puku.Range("id", splits=SPLITS)
            table = client.create_table(name, columns, key="id", partition_by=ranges)
            table.insert({"id": ACCOUNTS, "balance": [OPENING] * len(ACCOUNTS)})
            table.alter().set({"lake.format": name, "lake.interval": "500ms"}).set(
                {"lake.services": "standalone", "history": "1h"}
            ).apply()
        columns = dict.fromkeys(["id", "source", "target", "amount"], pa.int64())
        client.create_table(
            "ledger", columns, key="id", partition_by=[], settings={"history": "1h"}
        )
        return cls(client)

    def transfer(self, transaction: puku.Transaction, source: int, target: int) -> None:
        """Leaves the commit to the caller."""
        amount = 1 + transaction.id % 97
        for table in self.copies:
            was = balances(transaction.scan(table, where=("id", "in", [source, target])))
            changed = [was[source] - amount, was[target] + amount]
            transaction.update(table, {"id": [source, target], "balance": changed})
        entry = {"id": transaction.id, "source": source, "target": target, "amount": amount}
        transaction.insert(self.ledger, entry)

    def now(self) -> int:
        return max(table.now() for table in [*self.copies, self.ledger])

    def audit(self, instant: int) -> set[int]:
        """Checks the snapshot, and gives the transactions that it holds."""
        entries = list(self.ledger.scan(as_of=instant))
        for table in self.copies:
            found = balances(table.scan(as_of=instant))
            assert found == implied_by(entries), f"table {table.name} at {instant}"
        return {entry["id"] for entry in entries}


def balances(rows: Iterable[Mapping[str, Any]]) -> Balances:
    listed = [(row["id"], row["balance"]) for row in rows]
    assert len(dict(listed)) == len(listed), "an account is there twice"
    return dict(listed)


def implied_by(entries: Iterable[Mapping[str, Any]]) -> Balances:
    result = dict.fromkeys(ACCOUNTS, OPENING)
    for entry in entries:
        result[entry["source"]] -= entry["amount"]
        result[entry["target"]] += entry["amount"]
    return result


def serve_as_teller(masters: str) -> None:
    bank = Bank(puku.connect(masters, timeout=60))
    for line in sys.stdin:
        source, target, timeout = map(int, line.split())
        transaction = bank.client.transaction(timeout=timeout)
        print(transaction.id, flush=True)
        sys.stdin.readline()
        try:
            with transaction:
                bank.transfer(transaction, source, target)
            print("committed", flush=True)
        except puku.Error as error:
            print(repr(str(error)), flush=True)


if __name__ == "__main__":
    serve_as_teller(sys.argv[1])
