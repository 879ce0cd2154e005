package puku.compat;

import static org.apache.kudu.client.KuduPredicate.ComparisonOp.EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.GREATER_EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.compat.Rows.assertSameRows;
import static puku.compat.Rows.row;
import static puku.compat.Rows.with;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.AsyncKuduScanner.RowDataFormat;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduPredicate.ComparisonOp;
import org.apache.kudu.client.KuduScanToken;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.ReplicaSelection;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** Scans held to a model, on tables with the same history that were flushed at different times. */
class ScansTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final Schema SCHEMA = Sample.schema(sample -> sample.column().nullable(true));
    private static final int KEYS = 6000;
    private static final int SPLIT = 1000;
    private static final int ROUNDS = 3;

    enum Place {
        DISK,
        BOTH, // Flushed before its last round of changes.
        MEMORY
    }

    private record Snapshot(long timestamp, List<List<Object>> rows) {}

    private record History(KuduTable table, List<Snapshot> snapshots) {}

    private record Condition(KuduPredicate predicate, Predicate<List<Object>> holds) {}

    private static final Map<Place, History> HISTORIES = new EnumMap<>(Place.class);

    private final KuduClient client = CLUSTER.client();

    @BeforeAll
    static void writeTables() throws Exception {
        for (Place place : Place.values()) {
            CreateTableOptions options = Rows.hashed("id", 2)
                    .setRangePartitionColumns(List.of("id"))
                    .addSplitRow(id(SPLIT));
            KuduTable table = CLUSTER.client().createTable(place.name(), SCHEMA, options);
            Random random = new Random(1);
            TreeMap<Integer, List<Object>> model = new TreeMap<>();
            List<Snapshot> snapshots = new ArrayList<>();
            for (int round = 1; round <= ROUNDS; round++) {
                Rows.write(CLUSTER.client(), change(table, model, random));
                // A snapshot holds the writes strictly before its timestamp.
                long timestamp = CLUSTER.client().getLastPropagatedTimestamp() + 1;
                snapshots.add(new Snapshot(timestamp, List.copyOf(model.values())));
                if (place == Place.DISK || (place == Place.BOTH && round < ROUNDS)) {
                    CLUSTER.flush(table.getName());
                }
            }
            HISTORIES.put(place, new History(table, snapshots));
        }
    }

    /** Random upserts and deletes, which it also applies to the model. */
    private static List<Operation> change(
            KuduTable table, Map<Integer, List<Object>> model, Random random) {
        List<Operation> operations = new ArrayList<>();
        for (int i = 0; i < KEYS; i++) {
            int id = random.nextInt(KEYS);
            if (random.nextInt(5) == 0 && model.remove(id) != null) {
                operations.add(with(table.newDelete(), row(id)));
            } else {
                model.put(
                        id,
                        Sample.row(
                                id,
                                s -> random.nextInt(8) == 0
                                        ? null
                                        : s.value(random.nextInt(1000))));
                operations.add(with(table.newUpsert(), model.get(id)));
            }
        }
        return operations;
    }

    @ParameterizedTest
    @EnumSource
    void projections(Place place) throws Exception {
        List<List<String>> projections = List.of(
                SCHEMA.getColumns().stream().map(ColumnSchema::getName).toList(),
                List.of("binary", "id", "bool", "decimal128"),
                List.of("string"),
                List.of("id"),
                List.of());
        for (List<String> columns : projections) {
            for (RowDataFormat format : RowDataFormat.values()) {
                KuduScannerBuilder scan =
                        scan(place).setProjectedColumnNames(columns).batchSizeBytes(20_000);
                assertSameRows(
                        project(latest(place), columns),
                        Rows.scan(scan, format),
                        format + " " + columns);
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void everyPredicateOnEveryType(Place place) throws Exception {
        int turn = 0;
        for (Sample sample : Sample.values()) {
            for (Condition condition : conditionsOn(sample)) {
                assertSelects(
                        place,
                        List.of("id"),
                        List.of(condition),
                        RowDataFormat.values()[turn++ % 2]);
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void conjunctionsOfPredicates(Place place) throws Exception {
        Random random = new Random(2);
        List<Condition> all = Stream.of(Sample.values())
                .flatMap(s -> conditionsOn(s).stream())
                .toList();
        for (int turn = 0; turn < 40; turn++) {
            int from = random.nextInt(KEYS / 2);
            List<Condition> conditions = List.of(
                    comparison("id", GREATER_EQUAL, from),
                    comparison("id", LESS, from + random.nextInt(KEYS)),
                    all.get(random.nextInt(all.size())),
                    all.get(random.nextInt(all.size())));
            List<String> columns =
                    List.of(Sample.values()[turn % Sample.values().length].columnName(), "id");
            assertSelects(place, columns, conditions, RowDataFormat.values()[turn % 2]);
        }
    }

    @ParameterizedTest
    @EnumSource
    void lookupsAndKeyBounds(Place place) throws Exception {
        for (int id = SPLIT - 10; id < SPLIT + 10; id++) {
            assertSelects(
                    place,
                    List.of("id", "string"),
                    List.of(comparison("id", EQUAL, id)),
                    RowDataFormat.ROWWISE);
        }
        assertSameRows(
                latest(place).stream()
                        .filter(row -> idOf(row) >= 900 && idOf(row) < 1100)
                        .toList(),
                Rows.scan(scan(place).lowerBound(id(900)).exclusiveUpperBound(id(1100))),
                "key bounds");
    }

    @ParameterizedTest
    @EnumSource
    void aLimitCountsRowsThatPassThePredicates(Place place) throws Exception {
        Condition condition = comparison("bool", EQUAL, true);
        var matching =
                new HashSet<>(latest(place).stream().filter(condition.holds()).toList());
        for (int limit : new int[] {1, 1100, KEYS}) {
            for (RowDataFormat format : RowDataFormat.values()) {
                var rows = Rows.scan(
                        scan(place).addPredicate(condition.predicate()).limit(limit), format);
                assertEquals(Math.min(limit, matching.size()), rows.size());
                assertEquals(rows.size(), new HashSet<>(rows).size());
                assertTrue(matching.containsAll(rows));
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void aSnapshotShowsThePast(Place place) throws Exception {
        for (Snapshot snapshot : HISTORIES.get(place).snapshots()) {
            for (RowDataFormat format : RowDataFormat.values()) {
                KuduScannerBuilder scan = scan(place)
                        .readMode(ReadMode.READ_AT_SNAPSHOT)
                        .snapshotTimestampRaw(snapshot.timestamp());
                assertSameRows(snapshot.rows(), Rows.scan(scan, format), format.toString());
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void everyReadModeSeesTheLastWrite(ReadMode mode) throws Exception {
        assertSameRows(latest(Place.BOTH), Rows.scan(scan(Place.BOTH).readMode(mode)), "rows");
    }

    @Test
    void aClientThatPrefersTheClosestReplicaIsServed() throws Exception {
        try (KuduClient other = CLUSTER.newClient()) {
            KuduScannerBuilder scan = other.newScannerBuilder(other.openTable(Place.BOTH.name()))
                    .readMode(ReadMode.READ_AT_SNAPSHOT)
                    .replicaSelection(ReplicaSelection.CLOSEST_REPLICA);
            assertSameRows(latest(Place.BOTH), Rows.scan(scan), "rows");
        }
    }

    /** As Spark and Trino scan: planned by one client, run by another. */
    @ParameterizedTest
    @EnumSource
    void scanTokensCoverTheTableOnce(Place place) throws Exception {
        Condition condition = comparison("int32", GREATER_EQUAL, 0);
        List<KuduScanToken> tokens = client.newScanTokenBuilder(
                        HISTORIES.get(place).table())
                .addPredicate(condition.predicate())
                .batchSizeBytes(20_000)
                .build();
        List<List<Object>> found = new ArrayList<>();
        try (KuduClient other = CLUSTER.newClient()) {
            for (KuduScanToken token : tokens) {
                found.addAll(
                        Rows.drain(KuduScanToken.deserializeIntoScanner(token.serialize(), other)));
            }
        }
        assertSameRows(latest(place).stream().filter(condition.holds()).toList(), found, "rows");
    }

    @Test
    void aScannerIsKeptAliveAndClosedEarly() throws Exception {
        KuduScanner scanner = scan(Place.DISK)
                .addPredicate(comparison("id", GREATER_EQUAL, SPLIT).predicate())
                .batchSizeBytes(1000)
                .build();
        assertTrue(scanner.nextRows().getNumRows() < KEYS / 4);
        scanner.keepAlive();
        assertTrue(scanner.nextRows().getNumRows() > 0);
        scanner.close();
        assertTrue(scanner.isClosed());
    }

    @Test
    void aSnapshotFarInTheFutureIsRefused() {
        long tomorrowUs = (System.currentTimeMillis() + 86_400_000) * 1000;
        KuduScannerBuilder scan = scan(Place.MEMORY)
                .readMode(ReadMode.READ_AT_SNAPSHOT)
                .snapshotTimestampMicros(tomorrowUs);
        assertTrue(assertThrows(KuduException.class, () -> Rows.scan(scan))
                .getStatus()
                .isInvalidArgument());
    }

    private void assertSelects(
            Place place, List<String> columns, List<Condition> conditions, RowDataFormat format)
            throws KuduException {
        KuduScannerBuilder scan = scan(place).setProjectedColumnNames(columns);
        Stream<List<Object>> expected = latest(place).stream();
        for (Condition condition : conditions) {
            scan.addPredicate(condition.predicate());
            expected = expected.filter(condition.holds());
        }
        String what =
                format + " " + conditions.stream().map(Condition::predicate).toList();
        assertSameRows(project(expected.toList(), columns), Rows.scan(scan, format), what);
    }

    private static List<Condition> conditionsOn(Sample sample) {
        ColumnSchema column = SCHEMA.getColumn(sample.columnName());
        int index = SCHEMA.getColumnIndex(column.getName());
        List<Condition> conditions = new ArrayList<>();
        conditions.add(new Condition(
                KuduPredicate.newIsNullPredicate(column), row -> row.get(index) == null));
        conditions.add(new Condition(
                KuduPredicate.newIsNotNullPredicate(column), row -> row.get(index) != null));
        int count = sample.values.size();
        List<Object> some = row(sample.value(0), sample.value(count / 2), sample.value(count - 1));
        conditions.add(new Condition(
                KuduPredicate.newInListPredicate(
                        column, some.stream().map(Rows::forClient).toList()),
                row -> some.contains(row.get(index))));
        for (Object value : some) {
            for (ComparisonOp op : ComparisonOp.values()) {
                conditions.add(comparison(column.getName(), op, value));
            }
        }
        return conditions;
    }

    private static Condition comparison(String column, ComparisonOp op, Object value) {
        int index = SCHEMA.getColumnIndex(column);
        return new Condition(
                KuduPredicate.newComparisonPredicate(
                        SCHEMA.getColumn(column), op, Rows.forClient(value)),
                row -> row.get(index) != null && holds(op, Rows.compare(row.get(index), value)));
    }

    private static boolean holds(ComparisonOp op, int order) {
        return switch (op) {
            case LESS -> order < 0;
            case LESS_EQUAL -> order <= 0;
            case EQUAL -> order == 0;
            case GREATER_EQUAL -> order >= 0;
            case GREATER -> order > 0;
        };
    }

    private static List<List<Object>> project(List<List<Object>> rows, List<String> columns) {
        List<Integer> indexes = columns.stream().map(SCHEMA::getColumnIndex).toList();
        return rows.stream().map(row -> indexes.stream().map(row::get).toList()).toList();
    }

    private KuduScannerBuilder scan(Place place) {
        return client.newScannerBuilder(HISTORIES.get(place).table());
    }

    private static List<List<Object>> latest(Place place) {
        return HISTORIES.get(place).snapshots().get(ROUNDS - 1).rows();
    }

    private static int idOf(List<Object> row) {
        return (Integer) row.get(0);
    }

    private static PartialRow id(int id) {
        PartialRow key = SCHEMA.newPartialRow();
        key.addInt("id", id);
        return key;
    }
}
