"""The steps of a transaction, each as the messages to hold back so that it stops there."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.transactions import COMMITTED, COMMITTING, FINISHING, OPEN
from transactions.wiretap import Call, Trap

PREPARED = 1  # A verdict.


@dataclass(frozen=True)
class Step:
    name: str
    state: int  # That the master must then report.
    holds: Callable[[Call, Trap], bool]
    # What must have got through besides.
    is_reached: Callable[[Trap], bool] = lambda _: True


def calls(method: str) -> Callable[[Call, Trap], bool]:
    return lambda call, _: call.method == method and call.reply is None


def is_success(call: Call) -> bool:
    if call.reply is None:
        return False
    match call.method:
        case "Write":
            return 1 not in call.reply
        case "Enlist":
            return 1 in call.reply
        case "PrepareTransaction":
            return call.reply.number(1) == PREPARED
        case "CommitTransaction":
            return call.reply.number(2) == COMMITTED
    return True


def successes(method: str) -> Callable[[Call, Trap], bool]:
    return lambda call, _: call.method == method and is_success(call)


def tablet_of(call: Call) -> bytes | None:
    """In hex, as the master lists it."""
    match call.method:
        case "Write":
            return call.request.blob(1)
        case "CommitTransaction":
            return None
    return call.request.blob(2 if call.method == "Enlist" else 1).hex().encode()


def calls_to_one_tablet(method: str) -> Callable[[Call, Trap], bool]:
    """To the first that is sent one."""

    def holds(call: Call, trap: Trap) -> bool:
        is_chosen = not trap.held or tablet_of(call) == tablet_of(trap.held[0])
        return calls(method)(call, trap) and is_chosen

    return holds


def others_answered(method: str) -> Callable[[Trap], bool]:
    return lambda trap: any(successes(method)(call, trap) for call in trap.passed)


def prepare_or_release(call: Call, trap: Trap) -> bool:
    """A tablet that seems dead makes the master release the others."""
    return calls_to_one_tablet("PrepareTransaction")(call, trap) or (
        calls("ReleaseTransaction")(call, trap)
    )


def is_releasing(trap: Trap) -> bool:
    return any(call.method == "ReleaseTransaction" for call in trap.held)


PREPARE, FINISH = "PrepareTransaction", "FinishTransaction"

STEPS = [
    Step("writing", OPEN, calls("Write")),
    Step("enlisting", OPEN, calls("Enlist")),
    Step("enlisted", OPEN, successes("Enlist")),
    Step("written", OPEN, successes("Write")),
    Step("asking-to-commit", OPEN, calls("CommitTransaction")),
    Step("none-prepared", COMMITTING, calls(PREPARE)),
    Step("some-prepared", COMMITTING, calls_to_one_tablet(PREPARE), others_answered(PREPARE)),
    Step("releasing", COMMITTING, prepare_or_release, is_releasing),
    Step("votes-unheard", COMMITTING, successes(PREPARE)),
    Step("decided", FINISHING, calls(FINISH)),
    Step("some-finished", FINISHING, calls_to_one_tablet(FINISH), others_answered(FINISH)),
    Step("finishes-unheard", FINISHING, successes(FINISH)),
    Step("outcome-unheard", COMMITTED, successes("CommitTransaction")),
]
