package puku.bench;

import static java.nio.charset.StandardCharsets.US_ASCII;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.ColumnSchema.Encoding;
import org.apache.kudu.Type;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduPredicate.ComparisonOp;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.RowResult;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.function.ToIntFunction;
import java.util.stream.IntStream;

/**
 * YCSB's workloads A, B and C: reads of whole rows, and updates of one field.
 *
 * <p>Each value begins with its version, and a cell has one write in flight at most. A cell is then
 * linearizable if every read gives a version that was sent, and none older than one that had been
 * acknowledged or read when the read began. Each read checks that.
 */
final class Ycsb {
    private static final int FIELDS = 10;
    private static final int FIELD_BYTES = 100;
    private static final int VERSION_DIGITS = 8;
    private static final int BLOCK_BYTES = 4096;
    private static final Map<String, Integer> UPDATE_PERCENT = Map.of("a", 50, "b", 5, "c", 0);

    private final KuduClient client;
    private final KuduTable table;
    private final int rows;
    private final AtomicIntegerArray sent;
    private final AtomicIntegerArray seen;
    private final Object[] locks =
            IntStream.range(0, 4096).mapToObj(unused -> new Object()).toArray();
    private final SplittableRandom seeds = new SplittableRandom(1);

    Ycsb(KuduClient client, int rows) throws KuduException {
        List<ColumnSchema> columns = new ArrayList<>();
        columns.add(text("key").key(true).build());
        for (int field = 0; field < FIELDS; field++) {
            columns.add(text("field" + field).build());
        }
        this.client = client;
        this.table = Tables.create(client, "usertable", columns);
        this.rows = rows;
        sent = new AtomicIntegerArray(rows * FIELDS);
        seen = new AtomicIntegerArray(rows * FIELDS);
    }

    Map<String, Step> steps() {
        Map<String, Step> steps = new HashMap<>();
        steps.put("load", unused -> Tables.write(client, rows, this::insert));
        steps.put("checksum", unused -> Tables.checksum(client, table));
        Zipfian zipfian = new Zipfian(rows);
        UPDATE_PERCENT.forEach((name, percent) -> {
            steps.put(name + "-uniform", count -> run(count, percent, r -> r.nextInt(rows)));
            steps.put(name + "-zipfian", count -> run(count, percent, zipfian::next));
        });
        return steps;
    }

    private Operation insert(int row) {
        Operation insert = table.newInsert();
        insert.getRow().addString(0, key(row));
        for (int field = 0; field < FIELDS; field++) {
            insert.getRow().addStringUtf8(1 + field, value(row * FIELDS + field, 0));
        }
        return insert;
    }

    private String run(int count, int updatePercent, ToIntFunction<SplittableRandom> rowChooser)
            throws Exception {
        long seed = seeds.nextLong();
        Workers.run(client, Workers.IN_FLIGHT, count, (session, i) -> {
            SplittableRandom random = new SplittableRandom(Tables.mix(seed + i));
            int row = rowChooser.applyAsInt(random);
            if (random.nextInt(100) < updatePercent) {
                update(session, row, random.nextInt(FIELDS));
            } else {
                read(row);
            }
        });
        return count + " operations";
    }

    private void update(KuduSession session, int row, int field) throws KuduException {
        int cell = row * FIELDS + field;
        synchronized (locks[cell % locks.length]) {
            int version = sent.incrementAndGet(cell);
            Operation update = table.newUpdate();
            update.getRow().addString(0, key(row));
            update.getRow().addStringUtf8(1 + field, value(cell, version));
            Tables.writeOne(session, update);
            seen.accumulateAndGet(cell, version, Math::max);
        }
    }

    private void read(int row) throws KuduException {
        int[] oldest = new int[FIELDS];
        for (int field = 0; field < FIELDS; field++) {
            oldest[field] = seen.get(row * FIELDS + field);
        }
        RowResult found = Tables.onlyRow(client.newScannerBuilder(table)
                .addPredicate(KuduPredicate.newComparisonPredicate(
                        table.getSchema().getColumnByIndex(0), ComparisonOp.EQUAL, key(row))));
        for (int field = 0; field < FIELDS; field++) {
            int cell = row * FIELDS + field;
            String value = found.getString(1 + field);
            int version = HexFormat.fromHexDigits(value, 0, VERSION_DIGITS);
            if (version < oldest[field] || version > sent.get(cell)) {
                throw new IllegalStateException(String.format(
                        "not linearizable: field %d of %s has version %d, outside %d to %d",
                        field, key(row), version, oldest[field], sent.get(cell)));
            }
            Tables.expect(new String(value(cell, version), US_ASCII), value);
            seen.accumulateAndGet(cell, version, Math::max);
        }
    }

    private static String key(int row) {
        return "user" + (1_000_000_000L + row);
    }

    /** The version in hexadecimal, then random printable characters. */
    private static byte[] value(int cell, int version) {
        byte[] value = new byte[FIELD_BYTES];
        new SplittableRandom(Tables.mix((long) cell << 32 | version)).nextBytes(value);
        for (int i = 0; i < FIELD_BYTES; i++) {
            value[i] = (byte) ('0' + (value[i] & 63));
        }
        byte[] digits = HexFormat.of().toHexDigits(version).getBytes(US_ASCII);
        System.arraycopy(digits, 0, value, 0, VERSION_DIGITS);
        return value;
    }

    /** Small plain blocks, so that Kudu decodes next to nothing for a lookup. */
    private static ColumnSchemaBuilder text(String name) {
        return new ColumnSchemaBuilder(name, Type.STRING)
                .encoding(Encoding.PLAIN_ENCODING)
                .desiredBlockSize(BLOCK_BYTES);
    }
}
