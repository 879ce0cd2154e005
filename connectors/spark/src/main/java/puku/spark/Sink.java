package puku.spark;

import org.apache.kudu.client.KuduTable;

import puku.client.PukuClient;
import puku.client.Writer;

import java.math.BigDecimal;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;

/** Writes a job's rows to the table as it is now. Threads: one at a time. */
final class Sink {
    private final Shape shape;
    private final KuduTable table;
    private final Writer writer;

    // Indexes into the table's schema.
    private final int[] key;
    private final int[] columns;
    private final int[] idAndColumns;

    Sink(Job job) {
        shape = job.shape;
        table = shape.open();
        writer = shape.client().writer(table, job.transaction);
        key = indexes(shape.key);
        columns = indexes(shape.columns);
        idAndColumns = IntStream.concat(IntStream.of(0), IntStream.of(columns)).toArray();
    }

    long now() {
        return shape.client().now(table);
    }

    void add(Writer.Kind kind, Object[] row) {
        writer.write(kind, columns, row);
    }

    void add(BigDecimal rowId, Object[] row) {
        Object[] values = new Object[1 + row.length];
        values[0] = rowId;
        System.arraycopy(row, 0, values, 1, row.length);
        writer.write(Writer.Kind.UPSERT, idAndColumns, values);
    }

    /** Writes only the cells that differ, and nothing if none does. */
    void update(Object[] keyCells, Object[] before, Object[] after) {
        int[] indexes = Arrays.copyOf(key, key.length + after.length);
        Object[] values = Arrays.copyOf(keyCells, indexes.length);
        int count = key.length;
        for (int i = 0; i < after.length; i++) {
            if (Objects.deepEquals(before[i], after[i])) {
                continue;
            } else if (shape.columns.get(i).isImmutable) {
                throw Errors.invalid(
                        "%s: column \"%s\" is immutable",
                        Errors.couldNot("update", shape.name), shape.columns.get(i).name);
            }
            indexes[count] = columns[i];
            values[count++] = after[i];
        }
        if (count > key.length) {
            writer.write(Writer.Kind.UPDATE_IF_PRESENT, Arrays.copyOf(indexes, count), values);
        }
    }

    void delete(Object[] keyCells) {
        writer.write(Writer.Kind.DELETE_IF_PRESENT, key, keyCells);
    }

    void flush() {
        writer.flush();
    }

    private int[] indexes(List<Field> fields) {
        return PukuClient.attempt(Errors.couldNot("write to", shape.name), () -> fields.stream()
                .mapToInt(field -> table.getSchema().getColumnIndex(field.name))
                .toArray());
    }
}
