package puku.client;

import puku.client.PukuException.Code;
import puku.wire.Transactions.Transaction.Cause;

import java.io.Serializable;
import java.time.Duration;
import java.util.Optional;

/** A transaction, as the master last described it. Its id is all that another process needs. */
public final class Transaction implements Serializable {
    private static final long serialVersionUID = 1;

    /** In the place of an id: each row is visible as soon as it is written. */
    public static final long NONE = 0;

    /** The master's states, less those in which only the tablets have yet to follow. */
    public enum State {
        OPEN,
        /** It takes no more writes, and may still end either way. */
        COMMITTING,
        COMMITTED,
        ABORTED
    }

    private final long id;
    private final State state;
    private final String label;
    private final long commit;
    private final long timeoutMs;
    private final boolean isWorthRepeating;
    private final String why;

    Transaction(puku.wire.Transactions.Transaction wire) {
        id = wire.getId();
        state = stateOf(wire);
        label = wire.hasLabel() ? wire.getLabel() : null;
        commit = wire.getCommit();
        timeoutMs = Integer.toUnsignedLong(wire.getTimeoutMs());
        isWorthRepeating = wire.getCause() == Cause.CONFLICT || wire.getCause() == Cause.UNREACHED;
        why = wire.getWhy();
    }

    public long id() {
        return id;
    }

    public State state() {
        return state;
    }

    public Optional<String> label() {
        return Optional.ofNullable(label);
    }

    /** Once it is COMMITTED, the timestamp of all its changes. A snapshot above it has them. */
    public long commit() {
        return commit;
    }

    public Duration timeout() {
        return Duration.ofMillis(timeoutMs);
    }

    /** Throws unless it is in that state, with the reason if it was aborted. */
    public Transaction expect(State wanted) {
        if (state == wanted) {
            return this;
        } else if (state == State.ABORTED) {
            throw new PukuException(
                    isWorthRepeating ? Code.CONFLICT : Code.ABORTED,
                    "transaction " + id + " was aborted: " + why);
        }
        throw new PukuException(Code.INVALID, this + ", and not " + wanted);
    }

    @Override
    public String toString() {
        return "transaction " + id + " is " + state;
    }

    private static State stateOf(puku.wire.Transactions.Transaction wire) {
        switch (wire.getState()) {
            case OPEN:
                return State.OPEN;
            case COMMITTING:
                return State.COMMITTING;
            case FINISHING:
            case COMMITTED:
                return State.COMMITTED;
            default:
                return State.ABORTED;
        }
    }
}
