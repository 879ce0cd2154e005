package puku.spark;

import org.apache.spark.sql.catalyst.InternalRow;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Upserts the new rows, which come in the order of their keys, and deletes the old rows between them.
 * The driver sees to those before its first key and after its last.
 */
final class OverwriteTask extends Task {
    private static final int MAX_HELD_KEYS = 100_000;
    private static final int MAX_HELD_BYTES = 16 << 20;

    private final KeyCoder coder;
    private final Sweep sweep;
    private final Set<ByteBuffer> held = new HashSet<>();
    private int heldBytes;
    private byte[] first;
    private byte[] last;

    /** Old rows up to this key have been looked for, and the keys written above it are held. */
    private byte[] swept;

    OverwriteTask(Job job, int partition) {
        super(job, partition);
        coder = shape.coder();
        sweep = new Sweep(shape, job.replaced);
    }

    @Override
    public void insert(InternalRow row) {
        Object[] cells = Field.cells(shape.columns, row);
        add(cells);
        byte[] key = coder.encode(cells);
        if (first == null) {
            first = key;
            swept = key;
        } else if (Arrays.compareUnsigned(key, last) < 0) {
            throw new IllegalStateException(Errors.couldNot("overwrite", shape.name)
                    + ": Spark gave the key " + coder.describe(cells) + " out of order");
        }
        last = key;
        held.add(ByteBuffer.wrap(key));
        heldBytes += key.length;
        if (held.size() == MAX_HELD_KEYS || heldBytes >= MAX_HELD_BYTES) {
            deleteOldRows();
        }
    }

    @Override
    KeyRange finish() {
        if (first == null) {
            return null;
        }
        deleteOldRows();
        return new KeyRange(first, last);
    }

    private void deleteOldRows() {
        for (Sweep.Part part :
                sweep.plan(new KeyRange(swept, last).without(List.of()), sink.now())) {
            sweep.forEachKey(part, key -> {
                if (!held.contains(ByteBuffer.wrap(coder.encode(key)))) {
                    sink.delete(key);
                }
            });
        }
        swept = last;
        held.clear();
        heldBytes = 0;
    }
}
