package puku.spark;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;

/** What the tasks of one write share. */
final class Job implements DeltaWriterFactory {
    private static final long serialVersionUID = 1;

    enum Kind {
        APPEND,
        APPEND_IF_ABSENT,
        OVERWRITE_TABLE,
        OVERWRITE_WRITTEN_RANGES,
        /** The one overwrite in which the connector, and not the servers, deletes the old rows. */
        OVERWRITE_MATCHES,
        DELETE,
        UPDATE,
        MERGE;

        boolean changesRows() {
            return this == DELETE || this == UPDATE || this == MERGE;
        }

        /** Whether all rows of a key go to one task, and come there in the order of the keys. */
        boolean isSorted(Shape shape) {
            return shape.keying == Shape.Keying.DECLARED
                    && (this == OVERWRITE_MATCHES || this == UPDATE || this == MERGE);
        }

        boolean numbersRows(Shape shape) {
            return shape.keying == Shape.Keying.ROW_IDS && this != DELETE && this != UPDATE;
        }
    }

    final Shape shape;
    final Kind kind;

    /** The rows that an overwrite replaces. */
    final Filter replaced;

    /** Its id, or {@link puku.client.Transaction#NONE}. */
    final long transaction;

    /** A snapshot from before the first write. */
    final long start;

    final Numbering numbering = new Numbering();

    Job(Shape shape, Kind kind, Filter replaced, long transaction, long start) {
        this.shape = shape;
        this.kind = kind;
        this.replaced = replaced;
        this.transaction = transaction;
        this.start = start;
    }

    @Override
    public DeltaWriter<InternalRow> createWriter(int partition, long attempt) {
        if (!kind.isSorted(shape)) {
            return new Task(this, partition);
        }
        return kind == Kind.OVERWRITE_MATCHES
                ? new OverwriteTask(this, partition)
                : new ChangeTask(this, partition);
    }
}
