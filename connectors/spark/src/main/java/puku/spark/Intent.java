package puku.spark;

import org.apache.kudu.client.KuduTable;

import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.client.Terms;
import puku.client.Transaction;
import puku.client.Transactions;
import puku.client.layout.Bounds;
import puku.client.layout.Partitioning;

import java.util.List;
import java.util.Optional;

/**
 * A write as it was planned, and the transaction that this calls for. One that reads its table is
 * checked for conflicts from the time of that read. Any other is blind if it can be, and so takes
 * effect as if it had been made at its commit.
 */
final class Intent {
    final Shape shape;
    final Job.Kind kind;
    final boolean isAtomic;
    private final Filter replaced;
    private final Snapshots.Snapshot snapshot;

    /** Spark plans a write before it plans the scans that feed it. */
    Intent(Shape shape, Job.Kind kind, Filter replaced, boolean isAtomic) {
        this.shape = shape;
        this.kind = kind;
        this.replaced = replaced;
        this.isAtomic = isAtomic;
        snapshot = Snapshots.pin(shape);
    }

    /** The caller commits or discards the job's transaction, which is kept alive until then. */
    Job begin() {
        return begin(kind.changesRows() || snapshot.mayHaveBeenRead(), null);
    }

    /** A stream's batch has a label, and else that is null. */
    Job begin(boolean readsTable, String label) {
        KuduTable table = shape.open();
        long start = readsTable ? snapshot.time : shape.client().now(table);
        if (!isAtomic) {
            return new Job(shape, kind, replaced, Transaction.NONE, start);
        }
        Transactions transactions = shape.client().transactions();
        Terms checked = Terms.snapshot(start);
        Terms terms = readsTable || shape.keying == Shape.Keying.COUNTED ? checked : Terms.blind();
        if (label != null) {
            terms.label(label);
        }
        switch (kind) {
            case OVERWRITE_TABLE:
                return job(
                        kind, start, shape.begin(terms, id -> transactions.overwrite(id, table)));
            case OVERWRITE_WRITTEN_RANGES:
                checkHasRanges(table);
                return job(
                        kind,
                        start,
                        shape.begin(terms, id -> transactions.overwriteWrittenRanges(id, table)));
            case OVERWRITE_MATCHES:
                return overwriteRanges(table, terms)
                        .map(id -> job(Job.Kind.APPEND, start, id))
                        .orElseGet(() -> job(kind, start, shape.begin(checked, id -> {})));
            default:
                return job(kind, start, shape.begin(terms, id -> {}));
        }
    }

    private Job job(Job.Kind ofTasks, long start, long transaction) {
        return new Job(shape, ofTasks, replaced, transaction, start);
    }

    /** Empty unless the filter passes whole ranges and nothing else, which the master judges. */
    private Optional<Long> overwriteRanges(KuduTable table, Terms terms) {
        Transactions transactions = shape.client().transactions();
        try {
            Optional<List<Bounds>> spans = replaced.spans(table);
            return spans.map(
                    all -> shape.begin(terms, id -> transactions.overwrite(id, table, all)));
        } catch (PukuException e) {
            if (e.code() != Code.INVALID) {
                throw e;
            }
            return Optional.empty();
        }
    }

    /** PARTITIONED BY (day) alone gives one range, where Spark's users expect one for each day. */
    private void checkHasRanges(KuduTable table) {
        if (Partitioning.of(table).ranges().equals(List.of(".."))) {
            throw Errors.unsupported(
                    "%s: a dynamic overwrite replaces whole ranges, and its only range holds every"
                            + " row; name the partition, or give the table ranges",
                    Errors.couldNot("overwrite", shape.name));
        }
    }
}
