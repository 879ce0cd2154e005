"""What the leading master says of transactions, by field number."""

from dataclasses import dataclass

from harness.cluster import Cluster
from harness.protobuf import Message
from harness.rpc import RpcError
from harness.waiting import wait_for

OPEN, ABORTED, COMMITTING, COMMITTED, ABORTING, FINISHING = range(1, 7)


@dataclass(frozen=True)
class Transaction:
    id: int
    state: int
    tablets: int


def _ask(cluster: Cluster, method: str, request: Message) -> Message:
    def attempt() -> Message | None:
        try:
            with cluster.connect(cluster.leader_master().address) as connection:
                return connection.call("puku.MasterService", method, request)
        except (ConnectionError, RpcError):
            return None

    return wait_for(f"an answer to {method}", attempt)


def _read(message: Message) -> Transaction:
    return Transaction(message.number(1), message.number(2), message.number(11))


def transaction(cluster: Cluster, transaction_id: int) -> Transaction:
    return _read(_ask(cluster, "GetTransaction", Message({1: transaction_id})))


def commit(cluster: Cluster, transaction_id: int) -> int:
    """Gives the state in which it ends."""

    def outcome() -> int | None:
        state = _read(_ask(cluster, "CommitTransaction", Message({1: transaction_id}))).state
        return state if state in (COMMITTED, ABORTED) else None

    return wait_for("the transaction to end", outcome)


def unfinished(cluster: Cluster) -> list[Transaction]:
    return list(map(_read, _ask(cluster, "ListTransactions", Message()).messages(1)))
