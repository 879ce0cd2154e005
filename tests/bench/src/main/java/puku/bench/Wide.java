package puku.bench;

import static java.nio.charset.StandardCharsets.US_ASCII;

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
import java.util.stream.IntStream;

/** One-column updates of a table of 200 columns: the worst case for rewriting whole rows. */
final class Wide {
    private static final int COLUMNS = 200;
    private static final int UPDATED = 106; // One of those with the most distinct values.
    private static final byte[][] LABELS = IntStream.range(0, 50)
            .mapToObj(i -> ("label-" + i).getBytes(US_ASCII))
            .toArray(byte[][]::new);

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
            new Kind(Type.STRING, LABELS.length));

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

    Map<String, Step> steps() {
        return Map.of(
                "load", unused -> Tables.write(client, rows, this::insert),
                "update", this::update,
                "column", unused -> scanColumn(),
                "checksum", unused -> Tables.checksum(client, table));
    }

    private Operation insert(int id) {
        Operation insert = table.newInsert();
        insert.getRow().addLong(0, id);
        for (int column = 1; column < COLUMNS; column++) {
            set(insert.getRow(), id, column, 0);
        }
        return insert;
    }

    /** Random rows each get a new value in the same column. */
    private String update(int count) throws KuduException {
        int[] ids = Tables.sample(new SplittableRandom(1), count, rows);
        return Tables.write(client, ids.length, i -> {
            Operation update = table.newUpdate();
            update.getRow().addLong(0, ids[i]);
            set(update.getRow(), ids[i], UPDATED, 1);
            return update;
        });
    }

    private String scanColumn() throws KuduException {
        long[] sum = {0};
        long count = Tables.scan(
                client.newScannerBuilder(table).setProjectedColumnIndexes(List.of(UPDATED)),
                row -> sum[0] += row.getLong(0));
        return Tables.checksum(count, sum[0]);
    }

    private static void set(PartialRow row, long id, int column, int version) {
        Kind kind = kindOf(column);
        long value = ((Tables.mix(id * COLUMNS + column) >>> 2) + version) % kind.distinct();
        switch (kind.type()) {
            case INT32 -> row.addInt(column, (int) value);
            case INT64 -> row.addLong(column, value);
            case DOUBLE -> row.addDouble(column, (double) value / 100);
            default -> row.addStringUtf8(column, LABELS[(int) value]);
        }
    }

    private static Kind kindOf(int column) {
        return KINDS.get(column % KINDS.size());
    }
}
