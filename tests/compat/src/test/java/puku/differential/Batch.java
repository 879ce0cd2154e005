package puku.differential;

import static puku.compat.Rows.UNSET;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;

import puku.compat.Rows;

import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.Collectors;

/** Row operations that are sent together, valid and not. */
final class Batch {
    private static final int MAX_CELL_BYTES = 64 << 10;
    private static final int MAX_KEY_BYTES = 16 << 10;
    private static final int ROWS_SHOWN = 40;

    enum Kind {
        INSERT,
        INSERT_IGNORE,
        UPSERT,
        UPSERT_IGNORE,
        UPDATE,
        UPDATE_IGNORE,
        DELETE,
        DELETE_IGNORE;

        boolean inserts() {
            return this == INSERT || this == INSERT_IGNORE;
        }

        boolean updates() {
            return this == UPDATE || this == UPDATE_IGNORE;
        }

        boolean deletes() {
            return this == DELETE || this == DELETE_IGNORE;
        }
    }

    record Write(Kind kind, List<Object> values) {
        Operation on(KuduTable table) {
            Operation operation =
                    switch (kind) {
                        case INSERT -> table.newInsert();
                        case INSERT_IGNORE -> table.newInsertIgnore();
                        case UPSERT -> table.newUpsert();
                        case UPSERT_IGNORE -> table.newUpsertIgnore();
                        case UPDATE -> table.newUpdate();
                        case UPDATE_IGNORE -> table.newUpdateIgnore();
                        case DELETE -> table.newDelete();
                        case DELETE_IGNORE -> table.newDeleteIgnore();
                    };
            return Rows.with(operation, values);
        }

        @Override
        public String toString() {
            return kind + " " + Values.show(values);
        }
    }

    final List<Write> writes = new ArrayList<>();
    private final Dice dice;
    private final Schema schema;
    private final int keyCount;

    private Batch(Dice dice, Schema schema) {
        this.dice = dice;
        this.schema = schema;
        this.keyCount = schema.getPrimaryKeyColumnCount();
    }

    /** Operations of any kind on new keys, on keys that were used, and on the batch's own. */
    static Batch mixed(Dice dice, Schema schema, List<List<Object>> usedKeys) {
        Batch batch = new Batch(dice, schema);
        List<List<Object>> own = new ArrayList<>();
        for (int left = dice.between(1, ROWS_SHOWN); left > 0; left--) {
            List<List<Object>> keys = dice.percent(30) ? own : usedKeys;
            boolean fresh = keys.isEmpty() || dice.percent(35);
            List<Object> key = fresh ? batch.newKey() : dice.pick(keys);
            own.add(key);
            batch.add(fresh && dice.percent(50) ? Kind.INSERT : dice.pick(Kind.values()), key);
        }
        if (dice.percent(25)) {
            batch.spoil(dice.pick(batch.writes).values());
        }
        return batch;
    }

    /** Enough new rows to fill several vectors of a file. */
    static Batch load(Dice dice, Schema schema) {
        Batch batch = new Batch(dice, schema);
        List<IntFunction<Object>> columns =
                schema.getColumns().stream().map(batch::series).toList();
        int count = dice.between(1100, 2600);
        for (int i = 0; i < count; i++) {
            int row = i;
            batch.writes.add(new Write(
                    Kind.INSERT_IGNORE,
                    columns.stream().map(column -> column.apply(row)).toList()));
        }
        return batch;
    }

    /** Goes over a stretch of the table's rows, to write each as it is, change it or delete it. */
    static Batch sweep(Dice dice, Schema schema, List<List<Object>> rows) {
        Batch batch = new Batch(dice, schema);
        int unchangedPercent = dice.pick(List.of(0, 50, 100));
        Kind kind = dice.pick(List.of(Kind.UPSERT_IGNORE, Kind.UPDATE_IGNORE, Kind.DELETE));
        int first = dice.nextInt(rows.size());
        for (List<Object> row : rows.subList(first, dice.between(first + 1, rows.size()))) {
            List<Object> key = row.subList(0, batch.keyCount);
            if (!dice.percent(unchangedPercent)) {
                batch.add(kind, key);
                continue;
            }
            if (dice.percent(20)) {
                batch.add(Kind.DELETE, key);
            }
            batch.writes.add(new Write(Kind.UPSERT_IGNORE, row));
        }
        return batch;
    }

    @Override
    public String toString() {
        return writes.stream()
                .limit(ROWS_SHOWN)
                .map(write -> "\n    " + write)
                .collect(Collectors.joining("", writes.size() + " rows", ""));
    }

    private List<Object> newKey() {
        return schema.getPrimaryKeyColumns().stream()
                .map(column -> Values.any(dice, column))
                .toList();
    }

    private void add(Kind kind, List<Object> key) {
        List<Object> values = new ArrayList<>(key);
        if (kind.inserts() && schema.hasAutoIncrementingColumn()) {
            values.set(keyCount - 1, UNSET);
        }
        for (int i = keyCount; i < schema.getColumnCount() && !kind.deletes(); i++) {
            values.add(cell(kind, schema.getColumnByIndex(i)));
        }
        writes.add(new Write(kind, values));
    }

    private Object cell(Kind kind, ColumnSchema column) {
        boolean optional =
                kind.updates() || column.isNullable() || column.getDefaultValue() != null;
        if (optional && dice.percent(column.isImmutable() ? 60 : 35)) {
            return UNSET;
        }
        return column.isNullable() && dice.percent(20) ? null : Values.any(dice, column);
    }

    /** Leaves a cell out, sets one that is the server's to set, or takes one to its size limit. */
    private void spoil(List<Object> values) {
        int index = dice.nextInt(values.size());
        ColumnSchema column = schema.getColumnByIndex(index);
        if (Values.isUnbounded(column) && dice.percent(70)) {
            int limit = column.isKey() && dice.percent(70) ? MAX_KEY_BYTES : MAX_CELL_BYTES;
            values.set(index, Values.ofSize(column, limit + dice.between(0, 1)));
        } else if (column.isAutoIncrementing() && dice.percent(60)) {
            values.set(index, dice.pick(List.of(-1L, 1L << 40)));
        } else {
            values.set(index, UNSET);
        }
    }

    private IntFunction<Object> series(ColumnSchema column) {
        if (column.isAutoIncrementing()) {
            return i -> UNSET;
        }
        IntFunction<Object> series = Values.series(dice, column);
        int nullPercent = column.isNullable() ? dice.pick(List.of(0, 2, 50, 100)) : 0;
        return i -> dice.percent(nullPercent) ? null : series.apply(i);
    }
}
