package puku.compat;

import static org.junit.jupiter.api.Assertions.assertEquals;

import static puku.compat.Rows.UNSET;
import static puku.compat.Rows.assertSameRows;
import static puku.compat.Rows.hashed;
import static puku.compat.Rows.key;
import static puku.compat.Rows.nullable;
import static puku.compat.Rows.oneTablet;
import static puku.compat.Rows.row;
import static puku.compat.Rows.with;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AsyncKuduScanner.RowDataFormat;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.PartialRow;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Every operation and every column type, with the outcome of each row. */
class WritesTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final Schema SCHEMA = new Schema(List.of(
            key("id", Type.INT32),
            new ColumnSchemaBuilder("required", Type.INT32).build(),
            nullable("note", Type.STRING),
            new ColumnSchemaBuilder("grade", Type.INT32)
                    .nullable(true)
                    .defaultValue(7)
                    .build()));

    private final KuduClient client = CLUSTER.client();

    private record Step(Operation operation, String outcome) {
        Step(Operation operation, List<Object> values, String outcome) {
            this(with(operation, values), outcome);
        }
    }

    @Test
    void everyTypeKeepsItsLimitsAndNulls() throws Exception {
        KuduTable table =
                createWithEveryType("limits", sample -> sample.column().nullable(true));
        List<List<Object>> rows = new ArrayList<>();
        for (int i = 0; i < 8; i++) {
            int id = i;
            rows.add(Sample.row(id, sample -> sample.value(id)));
        }
        rows.add(Sample.row(8, sample -> null));
        insert(table, rows);
        assertHolds(table, rows);
    }

    @Test
    void everyTypeTakesItsDefault() throws Exception {
        KuduTable table = createWithEveryType("defaults", sample -> sample.column()
                .defaultValue(Rows.forClient(sample.value(1))));
        Rows.write(
                client, List.of(with(table.newInsert(), row(1)), with(table.newUpsert(), row(2))));
        assertHolds(table, List.of(Sample.row(1, s -> s.value(1)), Sample.row(2, s -> s.value(1))));
    }

    @Test
    void aKeyColumnTakesItsDefault() throws Exception {
        ColumnSchema shop = new ColumnSchemaBuilder("shop", Type.INT32)
                .key(true)
                .defaultValue(7)
                .build();
        Schema schema = new Schema(List.of(shop, key("id", Type.INT32)));
        KuduTable table = client.createTable("key_defaults", schema, oneTablet());
        Rows.write(
                client,
                List.of(
                        with(table.newInsert(), row(Rows.UNSET, 1)),
                        with(table.newInsert(), row(Rows.UNSET, 2)),
                        with(table.newUpsert(), row(Rows.UNSET, 2)),
                        with(table.newUpsert(), row(1, 2))));
        assertHolds(table, List.of(row(1, 2), row(7, 1), row(7, 2)));
    }

    @Test
    void floatsKeepTheirSpecialValues() throws Exception {
        Schema schema = new Schema(List.of(
                key("id", Type.INT32), nullable("f", Type.FLOAT), nullable("d", Type.DOUBLE)));
        KuduTable table = client.createTable("floats", schema, oneTablet());
        double[] values = {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, -0.0, 0.0
        };
        List<List<Object>> rows = IntStream.range(0, values.length)
                .mapToObj(i -> row(i, (float) values[i], values[i]))
                .toList();
        insert(table, rows);
        assertHolds(table, rows);
    }

    /** The column comes first in a key of two, where text needs escaping to sort and hash. */
    @ParameterizedTest
    @EnumSource(
            mode = EnumSource.Mode.EXCLUDE,
            names = {"BOOL", "FLOAT", "DOUBLE"})
    void aKeyOfAnyTypeSortsByValue(Sample sample) throws Exception {
        Schema schema =
                new Schema(List.of(sample.column().key(true).build(), key("n", Type.INT32)));
        List<List<Object>> rows = sample.values.stream()
                .flatMap(v -> Stream.of(row(v, -1), row(v, 1)))
                .toList();

        KuduTable spread =
                client.createTable("hashed_" + sample, schema, hashed(sample.columnName(), 2));
        insert(spread, rows);
        assertSameRows(rows, Rows.scan(client.newScannerBuilder(spread)), "hashed");

        KuduTable whole = client.createTable("sorted_" + sample, schema, oneTablet());
        insert(whole, rows);
        for (int i = 0; i < rows.size(); i++) {
            PartialRow bound = with(whole.newDelete(), rows.get(i)).getRow();
            assertSameRows(
                    rows.subList(i, rows.size()),
                    Rows.scan(client.newScannerBuilder(whole).lowerBound(bound)),
                    "from " + bound);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void eachRowOfABatchHasItsOwnOutcome(boolean flushed) throws Exception {
        KuduTable table = client.createTable("outcomes_" + flushed, SCHEMA, oneTablet());
        insert(
                table,
                IntStream.rangeClosed(1, 6).mapToObj(id -> row(id, 0, "old", 1)).toList());
        if (flushed) {
            CLUSTER.flush(table.getName());
        }
        assertOutcomes(
                new Step(table.newInsert(), row(1, 1), "present"),
                new Step(table.newInsertIgnore(), row(1, 2), "ok"),
                new Step(table.newUpsert(), row(2, 3), "ok"),
                new Step(table.newUpdate(), row(3, UNSET, null), "ok"),
                new Step(table.newUpdateIgnore(), row(3, 4), "ok"),
                new Step(table.newDelete(), row(4), "ok"),
                new Step(table.newDelete(), row(4), "absent"),
                new Step(table.newUpdate(), row(4, 5), "absent"),
                new Step(table.newUpdateIgnore(), row(4, 5), "ok"),
                new Step(table.newDeleteIgnore(), row(4), "ok"),
                new Step(table.newDeleteIgnore(), row(5), "ok"),
                new Step(table.newInsert(), row(5, 6), "ok"),
                new Step(table.newUpsertIgnore(), row(6, 7, "new"), "ok"),
                new Step(table.newUpsert(), row(7, 8, UNSET, null), "ok"),
                new Step(table.newInsertIgnore(), row(8, 9), "ok"),
                new Step(table.newUpdate(), row(8, UNSET, "later"), "ok"),
                new Step(table.newInsert(), row(9, 10), "ok"),
                new Step(table.newInsert(), row(9, 11), "present"),
                new Step(table.newDelete(), row(9), "ok"));
        assertHolds(
                table,
                List.of(
                        row(1, 0, "old", 1),
                        row(2, 3, "old", 1),
                        row(3, 4, null, 1),
                        row(5, 6, null, 7),
                        row(6, 7, "new", 1),
                        row(7, 8, null, null),
                        row(8, 9, "later", 7)));
    }

    @Test
    void anInvalidRowFailsAlone() throws Exception {
        KuduTable table = client.createTable("invalid", SCHEMA, oneTablet());
        String largest = "x".repeat(64 * 1024);
        assertOutcomes(
                new Step(table.newInsert(), row(1, 1, largest), "ok"),
                new Step(table.newInsert(), row(2, 1, largest + "x"), "invalid"),
                new Step(table.newInsert(), row(3), "invalid"),
                new Step(table.newUpsert(), row(1), "invalid"),
                new Step(table.newUpdate(), row(1), "invalid"),
                new Step(table.newUpdate(), row(1, 2, largest + "x"), "invalid"),
                new Step(table.newInsert(), row(4, 1), "ok"));
        assertHolds(table, List.of(row(1, 1, largest, 7), row(4, 1, null, 7)));
    }

    @Test
    void aKeyThatIsTooLargeCannotBeInsertedAndIsNotFound() throws Exception {
        Schema schema = new Schema(List.of(key("k", Type.STRING), nullable("v", Type.INT32)));
        KuduTable table = client.createTable("large_key", schema, oneTablet());
        String largest = "k".repeat(16 * 1024);
        for (String key : List.of(largest + "k", largest.repeat(5))) {
            assertOutcomes(
                    new Step(table.newUpsert(), row(largest, 1), "ok"),
                    new Step(table.newInsertIgnore(), row(key, 2), "invalid"),
                    new Step(table.newUpdate(), row(key, 2), "absent"),
                    new Step(table.newUpdate(), row(key), "invalid"),
                    new Step(table.newUpdateIgnore(), row(key, 2), "ok"),
                    new Step(table.newDelete(), row(key), "absent"),
                    new Step(table.newDeleteIgnore(), row(key), "ok"));
        }
        assertHolds(table, List.of(row(largest, 1)));
    }

    private void assertOutcomes(Step... steps) throws Exception {
        assertEquals(
                Stream.of(steps).map(Step::outcome).toList(),
                Rows.apply(client, Stream.of(steps).map(Step::operation).toList()));
    }

    /** In both layouts of reply, from memory and then from disk. */
    private void assertHolds(KuduTable table, List<List<Object>> rows) throws Exception {
        for (String stage : List.of("before", "after")) {
            if (stage.equals("after")) {
                CLUSTER.flush(table.getName());
            }
            for (RowDataFormat format : RowDataFormat.values()) {
                assertSameRows(
                        rows,
                        Rows.scan(client.newScannerBuilder(table), format),
                        format + " " + stage + " a flush");
            }
        }
    }

    private void insert(KuduTable table, List<List<Object>> rows) throws Exception {
        Rows.write(
                client, rows.stream().map(row -> with(table.newInsert(), row)).toList());
    }

    private KuduTable createWithEveryType(String name, Function<Sample, ColumnSchemaBuilder> column)
            throws Exception {
        return client.createTable(name, Sample.schema(column), oneTablet());
    }
}
