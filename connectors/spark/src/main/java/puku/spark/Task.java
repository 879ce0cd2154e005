package puku.spark;

import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;

import puku.client.Writer;

import java.util.Arrays;

/** One attempt at a part of a write, which takes its rows in any order. */
class Task implements DeltaWriter<InternalRow> {
    final Job job;
    final Shape shape;
    final Sink sink;
    private final int partition;
    private long added;

    Task(Job job, int partition) {
        this.job = job;
        this.partition = partition;
        shape = job.shape;
        sink = new Sink(job);
    }

    @Override
    public void insert(InternalRow row) {
        add(Field.cells(shape.columns, row));
    }

    /** With a hidden key, a row that moves gets one that no other has. */
    @Override
    public void update(InternalRow metadata, InternalRow id, InternalRow row) {
        Object[] key = Field.cells(shape.key, id);
        Object[] after = Field.cells(shape.columns, row);
        int declared = key.length - 1;
        if (Arrays.deepEquals(Arrays.copyOf(key, declared), Arrays.copyOf(after, declared))) {
            sink.update(key, before(metadata), after);
        } else {
            add(after);
            sink.delete(key);
        }
    }

    @Override
    public void delete(InternalRow metadata, InternalRow id) {
        sink.delete(Field.cells(shape.key, id));
    }

    @Override
    public final WriterCommitMessage commit() {
        KeyRange covered = finish();
        sink.flush();
        return new Receipt(covered);
    }

    /** The next attempt writes over this one's rows, or else the transaction is aborted. */
    @Override
    public final void abort() {}

    @Override
    public final void close() {}

    /** Writes what is held back, and gives {@link Receipt#covered}. */
    KeyRange finish() {
        return null;
    }

    final Object[] before(InternalRow metadata) {
        return Field.cells(shape.columns, metadata.getStruct(0, shape.columns.size()));
    }

    final void add(Object[] row) {
        if (shape.keying == Shape.Keying.ROW_IDS) {
            sink.add(job.numbering.id(partition, added++), row);
        } else if (shape.keying == Shape.Keying.COUNTED) {
            refuseToRepeat();
            sink.add(Writer.Kind.INSERT, row);
        } else if (job.kind == Job.Kind.APPEND_IF_ABSENT) {
            sink.add(Writer.Kind.INSERT_IF_ABSENT, row);
        } else {
            sink.add(Writer.Kind.UPSERT_MUTABLE, row);
        }
    }

    private void refuseToRepeat() {
        TaskContext context = TaskContext.get();
        if (context.attemptNumber() > 0 || context.stageAttemptNumber() > 0) {
            throw Errors.unsupported(
                    "%s: its key is not unique, so a second attempt could add rows twice;"
                            + " see why the first failed",
                    Errors.couldNot("write to", shape.name));
        }
    }
}
