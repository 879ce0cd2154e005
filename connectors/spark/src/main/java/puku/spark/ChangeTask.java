package puku.spark;

import static java.util.stream.Collectors.toList;

import org.apache.spark.sql.catalyst.InternalRow;

import puku.client.OrderedWriter;
import puku.client.PukuClient;
import puku.client.PukuException;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * UPDATE and MERGE on a declared key. All that happens to a key comes together: the delete of the
 * row that has it, and the insert of the row that is to have it, which may be the same one.
 *
 * <pre>
 * both          an update of the cells that differ
 * only delete   a delete
 * only insert   an upsert, but UPDATE first makes sure that it moves no row onto another
 * </pre>
 */
final class ChangeTask extends Task {
    private static final int MAX_MOVED = 1000;

    private final KeyCoder coder;
    private final List<Object[]> moved = new ArrayList<>();
    private Object[] key;
    private Object[] before;
    private Object[] after;

    ChangeTask(Job job, int partition) {
        super(job, partition);
        coder = shape.coder();
    }

    @Override
    public void delete(InternalRow metadata, InternalRow id) {
        turnTo(Field.cells(shape.key, id));
        before = before(metadata);
    }

    @Override
    public void insert(InternalRow row) {
        Object[] cells = Field.cells(shape.columns, row);
        turnTo(Arrays.copyOf(cells, shape.key.size()));
        if (after != null && job.kind == Job.Kind.UPDATE) {
            throw collision(key);
        }
        after = cells;
    }

    /** Only with merge.order-by, where a row that moved could be taken for stale, and be lost. */
    @Override
    public void update(InternalRow metadata, InternalRow id, InternalRow row) {
        Object[] present = Field.cells(shape.key, id);
        if (!Arrays.deepEquals(present, Field.cells(shape.key, row))) {
            throw Errors.unsupported(
                    "%s: it has %s, so the key %s cannot change; delete the row, and insert it anew",
                    Errors.couldNot("update", shape.name),
                    OrderedWriter.ORDER_BY,
                    coder.describe(present));
        }
        delete(metadata, id);
        insert(row);
    }

    @Override
    KeyRange finish() {
        turnTo(null);
        writeMoved();
        return null;
    }

    private void turnTo(Object[] next) {
        if (Arrays.deepEquals(key, next)) {
            return;
        } else if (before != null && after != null) {
            sink.update(key, before, after);
        } else if (before != null) {
            sink.delete(key);
        } else if (after != null && job.kind == Job.Kind.MERGE) {
            add(after);
        } else if (after != null) {
            moved.add(after);
        }
        if (moved.size() == MAX_MOVED) {
            writeMoved();
        }
        key = next;
        before = null;
        after = null;
    }

    /** Looks at the job's start. A row that another writer has added since is a conflict. */
    private void writeMoved() {
        if (moved.isEmpty()) {
            return;
        }
        Set<ByteBuffer> wanted = new HashSet<>();
        PukuClient.attempt(
                Errors.couldNot("update", shape.name),
                () -> wanted.addAll(
                        moved.stream().map(coder::encode).map(ByteBuffer::wrap).collect(toList())));
        Sweep sweep = new Sweep(shape, new Filter(shape).around(moved));
        for (Sweep.Part part : sweep.plan(List.of(KeyRange.ALL), job.start)) {
            sweep.forEachKey(part, present -> {
                if (wanted.contains(ByteBuffer.wrap(coder.encode(present)))) {
                    throw collision(present);
                }
            });
        }
        moved.forEach(this::add);
        moved.clear();
    }

    private PukuException collision(Object[] cells) {
        return Errors.invalid(
                "%s: two rows would have the key %s",
                Errors.couldNot("update", shape.name), coder.describe(cells));
    }
}
