package puku.flink.sink;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The deletes of a job that writes only some columns, while they may yet be half of an update.
 *
 * <p>After a filter, or where it derives the key itself, Flink sends an update as a delete and then
 * an insert, and marks neither. To obey that delete would wipe out the other columns. No aligned
 * checkpoint falls between the two, but the network may part them for a while. That is measured in
 * ticks of the writer's timer, so that a long wait for a server counts as one.
 */
final class HeldDeletes {
    private static final int MAX_HELD = 1 << 16;

    private static final class Delete {
        final Object[] cells;
        final long lastTick;

        Delete(Object[] cells, long lastTick) {
            this.cells = cells;
            this.lastTick = lastTick;
        }
    }

    private final int keyColumns;
    private final long ticksToHold;
    private final Consumer<Object[]> release;
    /** By key, and the oldest first. */
    private final Map<List<Object>, Delete> held = new LinkedHashMap<>();

    private long ticks;

    /** The cells of a delete begin with its key. */
    HeldDeletes(int keyColumns, long ticksToHold, Consumer<Object[]> release) {
        this.keyColumns = keyColumns;
        this.ticksToHold = ticksToHold;
        this.release = release;
    }

    boolean isEmpty() {
        return held.isEmpty();
    }

    void hold(Object[] cells) {
        List<Object> key = keyOf(cells);
        Delete earlier = held.remove(key);
        if (earlier != null) {
            release.accept(earlier.cells);
        }
        held.put(key, new Delete(cells.clone(), ticks + ticksToHold));
        releaseBefore(ticks);
    }

    /** The row with this key is written again. */
    void cancel(Object[] cells) {
        held.remove(keyOf(cells));
    }

    void tick() {
        releaseBefore(++ticks);
    }

    void releaseAll() {
        releaseBefore(Long.MAX_VALUE);
    }

    private void releaseBefore(long tick) {
        for (Iterator<Delete> oldest = held.values().iterator(); oldest.hasNext(); ) {
            Delete delete = oldest.next();
            if (delete.lastTick >= tick && held.size() <= MAX_HELD) {
                return;
            }
            oldest.remove();
            release.accept(delete.cells);
        }
    }

    private List<Object> keyOf(Object[] cells) {
        List<Object> key = new ArrayList<>(keyColumns);
        for (int i = 0; i < keyColumns; i++) {
            key.add(cells[i] instanceof byte[] ? ByteBuffer.wrap((byte[]) cells[i]) : cells[i]);
        }
        return key;
    }
}
