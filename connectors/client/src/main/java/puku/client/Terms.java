package puku.client;

import puku.wire.Transactions.BeginTransactionRequest;
import puku.wire.Transactions.Transaction.Mode;

import java.time.Duration;

/** What a transaction begins with. docs/transactions.md has the exact meanings. */
public final class Terms {
    final BeginTransactionRequest.Builder request = BeginTransactionRequest.newBuilder();

    private Terms(Mode mode) {
        request.setMode(mode);
    }

    /**
     * It is aborted if another changes one of its keys, and that snapshot lacks the change. Give it
     * the snapshot that the transaction reads, or else {@link PukuClient#now}.
     */
    public static Terms snapshot(long start) {
        Terms terms = new Terms(Mode.SNAPSHOT);
        terms.request.setSeen(start).setStart(start);
        return terms;
    }

    /** Its rows, of any kind but INSERT, take effect as if written at the commit. No conflicts. */
    public static Terms blind() {
        return new Terms(Mode.BLIND);
    }

    /** If the user has a transaction with this label, in whatever state, beginning gives that. */
    public Terms label(String label) {
        request.setLabel(label);
        return this;
    }

    /** How long it stays open with no write or keepalive: from 100 ms to a day. */
    public Terms timeout(Duration timeout) {
        request.setTimeoutMs((int) Math.max(0, Math.min(timeout.toMillis(), Integer.MAX_VALUE)));
        return this;
    }

    /** Rows in a range or table that is dropped go with that, and the rest still commit. */
    public Terms outlivingDrops() {
        request.setOutlivesDrops(true);
        return this;
    }
}
