package puku.bench;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.ColumnSchema.Encoding;
import org.apache.kudu.Type;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.PartialRow;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;

/** One-column updates of a table of 200 columns: the worst case for rewriting whole rows. */
final class Wide {
    private static final int COLUMNS = 200;

    /** A column whose values are drawn evenly from so many distinct ones. */
    private record Kind(Type type, long distinct) {}

    private static final List<Kind> KINDS = List.of(
            new Kind(Type.INT32, 2),
            new Kind(Type.INT32, 100),
            new Kind(Type.INT32, 100),
            new Kind(Type.INT32, 10_000),
            new Kind(Type.INT32, 1_000_000),
            new Kind(Type.INT64, 1_000),
            new Kind(Type.INT64, 1_000_000_000),
            new Kind(Type.DOUBLE, 1_000),
            new Kind(Type.DOUBLE, 100_000),
            new Kind(Type.STRING, 50));

    private final KuduClient client;
    private final KuduTable table;
    private final int rows;

    Wide(KuduClient client, int rows, Encoding keyEncoding) throws KuduException {
        List<ColumnSchema> columns = new ArrayList<>();
        columns.add(new ColumnSchemaBuilder("id", Type.INT64)
                .key(true)
                .encoding(keyEncoding)
                .build());
        for (int i = 1; i < COLUMNS; i++) {
            columns.add(new ColumnSchemaBuilder("c" + i, kindOf(i).type()).build());
        }
        this.client = client;
        this.table = Tables.create(client, "wide", columns);
        this.rows = rows;
    }

    Map<String, Callable<String>> steps() {
        return Map.of(
                "load", () -> Tables.write(client, rows, this::insert),
                "update", this::update,
                "checksum", () -> Tables.checksum(client, table));
    }

    private Operation insert(int id) {
        Operation insert = table.newInsert();
        insert.getRow().addLong(0, id);
        for (int column = 1; column < COLUMNS; column++) {
            set(insert.getRow(), id, column, 0);
        }
        return insert;
    }

    /** A tenth of the rows each get a new value in one random column. */
    private String update() throws KuduException {
        SplittableRandom random = new SplittableRandom(1);
        int[] ids = Tables.sample(random, rows / 10, rows);
        return Tables.write(client, ids.length, i -> {
            Operation update = table.newUpdate();
            update.getRow().addLong(0, ids[i]);
            set(update.getRow(), ids[i], random.nextInt(1, COLUMNS), 1);
            return update;
        });
    }

    private static void set(PartialRow row, long id, int column, int version) {
        Kind kind = kindOf(column);
        long value = ((Tables.mix(id * COLUMNS + column) >>> 2) + version) % kind.distinct();
        switch (kind.type()) {
            case INT32 -> row.addInt(column, (int) value);
            case INT64 -> row.addLong(column, value);
            case DOUBLE -> row.addDouble(column, (double) value / 100);
            default -> row.addString(column, "label-" + value);
        }
    }

    private static Kind kindOf(int column) {
        return KINDS.get(column % KINDS.size());
    }
}
