package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.Partition;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;

/**
 * What a scan should return, worked out from Kudu's unfiltered copies of the table. A moment is the
 * state after a step that may have changed the table; moment 0 is the new, empty table.
 */
final class Model {
    private final Side kudu;
    private final List<Set<List<Object>>> changedKeys = new ArrayList<>(); // On the way to each.
    private final Map<Integer, List<List<Object>>> snapshots = new HashMap<>();
    private List<List<Object>> rows = List.of();

    Model(Side kudu) {
        this.kudu = kudu;
    }

    int now() {
        return changedKeys.size() - 1;
    }

    List<List<Object>> rows() {
        return rows;
    }

    /** A batch has one timestamp, so only its net effect on a row is a change. */
    void afterWrite(List<List<Object>> next) {
        Set<List<Object>> before = new HashSet<>(rows);
        Set<List<Object>> changed = new HashSet<>();
        next.stream().filter(row -> !before.contains(row)).forEach(row -> changed.add(key(row)));
        advance(next, changed);
    }

    /** An alter changes no row, but it changes how the past looks. */
    void afterAlter(List<List<Object>> next) {
        snapshots.clear();
        advance(next, Set.of());
    }

    List<List<Object>> rowsAt(int moment) throws KuduException {
        if (!snapshots.containsKey(moment)) {
            snapshots.put(moment, kudu.rowsAt(moment));
        }
        return snapshots.get(moment);
    }

    /** In the order of an ordered scan, and regardless of the limit. */
    List<List<Object>> answer(Scan scan) throws Exception {
        boolean diff = scan.has(Scan.Feature.DIFF);
        List<Integer> indexes = new ArrayList<>();
        scan.columns.forEach(column -> indexes.add(index(column)));
        if (diff) {
            indexes.add(scan.schema.getColumnCount());
        }
        return (diff ? changes(scan.since, scan.moment) : rowsAt(scan.moment))
                .stream()
                        .filter(row -> selects(scan, row))
                        .map(row -> indexes.stream().map(row::get).toList())
                        .toList();
    }

    /** Whether a row that is there at both moments was changed between them, even if back. */
    boolean changed(List<Object> row, int since, int until) {
        List<Object> key = key(row);
        return changedKeys.subList(since + 1, until + 1).stream()
                .anyMatch(keys -> keys.contains(key));
    }

    int index(ColumnSchema column) {
        return schema().getColumnIndex(column.getName());
    }

    List<Object> key(List<Object> row) {
        return row.subList(0, schema().getPrimaryKeyColumnCount());
    }

    private void advance(List<List<Object>> next, Set<List<Object>> changed) {
        rows = next;
        changedKeys.add(changed);
        snapshots.put(now(), next);
    }

    /** Rows with one more cell, which says whether they were deleted. */
    private List<List<Object>> changes(int since, int until) throws Exception {
        Map<List<Object>, List<Object>> gone = new LinkedHashMap<>();
        rowsAt(since).forEach(row -> gone.put(key(row), row));
        List<List<Object>> changes = new ArrayList<>();
        for (List<Object> row : rowsAt(until)) {
            if (gone.remove(key(row)) == null || changed(row, since, until)) {
                changes.add(flagged(row, false));
            }
        }
        gone.values().forEach(row -> changes.add(flagged(row, true)));
        return inScanOrder(changes);
    }

    private List<List<Object>> inScanOrder(List<List<Object>> unordered) throws Exception {
        record Placed(byte[] tablet, byte[] key, List<Object> row) {}
        TreeSet<byte[]> starts = new TreeSet<>(Arrays::compareUnsigned);
        kudu.tablets().stream().map(Partition::getPartitionKeyStart).forEach(starts::add);
        List<Placed> placed = new ArrayList<>();
        for (List<Object> row : unordered) {
            PartialRow key = keyRow(row);
            byte[] tablet = starts.floor(kudu.table().getPartitionSchema().encodePartitionKey(key));
            placed.add(new Placed(tablet, key.encodePrimaryKey(), row));
        }
        return placed.stream()
                .sorted(Comparator.comparing(Placed::tablet, Arrays::compareUnsigned)
                        .thenComparing(Placed::key, Arrays::compareUnsigned))
                .map(Placed::row)
                .toList();
    }

    private boolean selects(Scan scan, List<Object> row) {
        return scan.filters.stream()
                        .allMatch(filter -> filter.passes().test(row.get(index(filter.column()))))
                && (scan.lowerKey == null || compareKey(row, scan.lowerKey) >= 0)
                && (isOpen(scan.upperKey) || compareKey(row, scan.upperKey) < 0);
    }

    /** The client takes a key that is just an empty string for no bound at all. */
    private static boolean isOpen(PartialRow upperKey) {
        return upperKey == null || upperKey.encodePrimaryKey().length == 0;
    }

    private int compareKey(List<Object> row, PartialRow bound) {
        return Arrays.compareUnsigned(keyRow(row).encodePrimaryKey(), bound.encodePrimaryKey());
    }

    private PartialRow keyRow(List<Object> row) {
        return Values.partialRow(schema(), schema().getPrimaryKeyColumns(), key(row));
    }

    private Schema schema() {
        return kudu.table().getSchema();
    }

    private static List<Object> flagged(List<Object> row, boolean deleted) {
        List<Object> longer = new ArrayList<>(row);
        longer.add(deleted);
        return longer;
    }
}
