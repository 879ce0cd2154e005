package puku.spark;

import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;

import puku.client.Writer;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** One attempt at a part of a write, which takes its rows in any order. */
class Task implements DeltaWriter<InternalRow> {
    final Job job;
    final Shape shape;
    final Sink sink;
    final Keys.Builder doomed = new Keys.Builder();
    private final long attempt;
    private long added;

    Task(Job job, long attempt) {
        this.job = job;
        this.attempt = attempt;
        shape = job.shape;
        sink = new Sink(shape);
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
            doomed.add(key);
        }
    }

    @Override
    public void delete(InternalRow metadata, InternalRow id) {
        Object[] key = Field.cells(shape.key, id);
        if (job.kind == Job.Kind.DELETE) {
            sink.delete(key);
        } else {
            doomed.add(key);
        }
    }

    @Override
    public final WriterCommitMessage commit() throws IOException {
        KeyRange covered = finish();
        sink.flush();
        return new Receipt(covered, doomed.build());
    }

    /**
     * The driver deletes these rows too, but it does not wait for a task that is being killed.
     * Killing interrupts this thread, so another does the work.
     */
    @Override
    public final void abort() {
        if (shape.keying == Shape.Keying.ROW_IDS && added > 0) {
            CompletableFuture.runAsync(this::undo, work -> new Thread(work, "puku-abort").start())
                    .join();
        }
    }

    @Override
    public final void close() {}

    /** Writes what is held back, and gives {@link Receipt#covered}. */
    KeyRange finish() {
        return shape.keying == Shape.Keying.ROW_IDS ? job.leases.of(attempt) : null;
    }

    final Object[] before(InternalRow metadata) {
        return Field.cells(shape.columns, metadata.getStruct(0, shape.columns.size()));
    }

    final void add(Object[] row) {
        added++;
        if (shape.keying == Shape.Keying.ROW_IDS) {
            sink.add(job.leases.id(attempt, added), row);
        } else if (shape.keying == Shape.Keying.COUNTED) {
            refuseToRepeat();
            sink.add(Writer.Kind.INSERT, row);
        } else if (job.kind == Job.Kind.APPEND_IF_ABSENT) {
            sink.add(Writer.Kind.INSERT_IF_ABSENT, row);
        } else {
            sink.add(Writer.Kind.UPSERT_MUTABLE, row);
        }
    }

    private void undo() {
        try {
            sink.abandon(); // Or the batch that is under way could arrive afterwards.
        } finally {
            new Sweep(shape, new Filter(shape)).deleteNow(List.of(job.leases.of(attempt)));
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
