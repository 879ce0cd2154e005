package puku.compat;

import static org.apache.kudu.client.KuduPredicate.ComparisonOp.EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.GREATER_EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS;
import static org.apache.kudu.client.RangePartitionBound.EXCLUSIVE_BOUND;
import static org.apache.kudu.client.RangePartitionBound.INCLUSIVE_BOUND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.DynamicContainer.dynamicContainer;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import static puku.compat.Rows.assertSameRows;
import static puku.compat.Rows.hashed;
import static puku.compat.Rows.key;
import static puku.compat.Rows.nullable;
import static puku.compat.Rows.oneTablet;
import static puku.compat.Rows.row;
import static puku.compat.Rows.with;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduPredicate.ComparisonOp;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.RangePartitionWithCustomHashSchema;
import org.apache.kudu.client.Status;
import org.junit.jupiter.api.DynamicNode;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.function.Executable;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Faults that Kudu has had, or has. Each method sets up a table and returns a check of it, and all
 * the checks run at each stage, so that they share the restarts.
 */
@Tag("not-kudu")
class KuduFaultsTest {
    private static final long SCANNER_TTL_MS = 2000;

    @RegisterExtension
    static final LocalCluster CLUSTER =
            new LocalCluster("puku", 3, "--scanner-ttl=" + SCANNER_TTL_MS / 1000 + "s");

    private static final List<ColumnSchema> ABC =
            List.of(key("a", Type.INT8), key("b", Type.INT8), key("c", Type.INT8));
    private static final List<ColumnSchema> KV =
            List.of(key("k", Type.INT32), nullable("v", Type.INT32));

    private final KuduClient client = CLUSTER.client();
    private final Map<String, Executable> checks = new LinkedHashMap<>();

    @TestFactory
    Stream<DynamicNode> theAnswerIsRightAtEveryStage() throws Exception {
        // First, so that its scan is the one that meets servers which have only just started.
        checks.put("only the last value outlives flushes and a crash", lastValue());
        checks.put("an upper key that equals a split loses no row", upperKeyAtASplit());
        checks.put("the highest value of a range column is found", highestValueOfARangeColumn());
        checks.put("NaN equals nothing, and the zeros each other", nanAndZeros());
        checks.put("a count can filter by the second key column", countBySecondKeyColumn());
        checks.put("old rows match the default of a new column", defaultOfAnAddedColumn());
        checks.put("a name that is added again has no old values", nameAddedAgain());
        checks.put("a range hashed like the table comes and goes", rangeHashedLikeTheTable());
        checks.put("ranges outlive the only nullable column", onlyNullableColumnDropped());
        checks.put("one alter adds a hashed range and drops a column", hashedRangeAndDropAtOnce());
        checks.put("a hashed range may end in an empty string", boundEndingInAnEmptyString());
        checks.put("an inclusive bound may leave a timestamp unset", boundWithUnsetTimestamp());
        checks.put("bounds keep their kinds beside hashed ranges", kindsOfBounds());
        checks.put("a row put back outlives its last column", reinsertedRow());
        checks.put("a recall under a name in use changes nothing", recallUnderANameInUse());
        checks.put("a column without a name is refused", columnWithoutAName());
        checks.put("a scanner lives on keep-alives, or fails aloud", keptAndExpiredScanners());
        return Stream.of(
                stage("before a flush", () -> {}),
                stage("after the log is replayed", CLUSTER::restart),
                stage("after a flush", this::flushAll),
                stage("after a restart from files", CLUSTER::restart));
    }

    private DynamicNode stage(String name, Executable enter) {
        return dynamicContainer(
                name,
                Stream.concat(
                        Stream.of(dynamicTest("getting there", enter)),
                        checks.entrySet().stream()
                                .map(check -> dynamicTest(
                                        check.getKey() + " " + name, check.getValue()))));
    }

    private void flushAll() throws Exception {
        for (String table : client.getTablesList().getTablesList()) {
            CLUSTER.flush(table);
        }
    }

    private Executable lastValue() throws Exception {
        List<KuduTable> tables = new ArrayList<>();
        for (String name : List.of("last_flushed", "last_in_the_log")) {
            KuduTable table = create(name, KV, oneTablet(), List.of(row(1, 10)));
            CLUSTER.flush(name);
            Rows.write(client, List.of(with(table.newUpsert(), row(1, 20))));
            Rows.write(client, List.of(with(table.newDelete(), row(1))));
            Rows.write(client, List.of(with(table.newUpsert(), row(1, 30))));
            tables.add(table);
        }
        CLUSTER.flush("last_flushed");
        return () -> {
            for (KuduTable table : tables) {
                assertFinds(List.of(row(1, 30)), scan(table));
            }
        };
    }

    private Executable upperKeyAtASplit() throws Exception {
        CreateTableOptions options = rangeOn("a", "b").addSplitRow(bound(ABC, bytes(0, 0)));
        KuduTable table = create(
                "upper_key",
                ABC,
                options,
                List.of(bytes(0, -1, 5), bytes(0, 0, -1), bytes(0, 0, 0)));
        return () -> assertFinds(
                List.of(bytes(0, -1, 5), bytes(0, 0, -1)),
                scan(table).exclusiveUpperBound(bound(ABC, bytes(0, 0, 0))));
    }

    private Executable highestValueOfARangeColumn() throws Exception {
        List<List<Object>> rows = List.of(bytes(0, 0, 126), bytes(0, 0, 127), bytes(127, 127, 127));
        KuduTable byC = create(
                "highest_c",
                ABC,
                rangeOn("c").addSplitRow(bound(ABC, row(Rows.UNSET, Rows.UNSET, (byte) 127))),
                rows);
        KuduTable byAll = create(
                "highest_abc",
                ABC,
                rangeOn("a", "b", "c").addSplitRow(bound(ABC, bytes(0, 0, 127))),
                rows);
        return () -> {
            for (KuduTable table : List.of(byC, byAll)) {
                assertFinds(rows.subList(1, 3), where(table, "c", EQUAL, 127));
                assertFinds(
                        rows.subList(1, 2),
                        where(table, "c", EQUAL, 127)
                                .addPredicate(comparison(table, "a", EQUAL, 0))
                                .addPredicate(comparison(table, "b", EQUAL, 0)));
            }
        };
    }

    private Executable nanAndZeros() throws Exception {
        double infinity = Double.POSITIVE_INFINITY;
        KuduTable table = create(
                "nan",
                List.of(key("k", Type.INT32), nullable("d", Type.DOUBLE)),
                oneTablet(),
                List.of(
                        row(1, Double.NaN),
                        row(2, -0.0),
                        row(3, 0.0),
                        row(4, 1.0),
                        row(5, infinity)));
        return () -> {
            assertFinds(List.of(row(4, 1.0)), where(table, "d", EQUAL, 1.0));
            assertFinds(List.of(row(2, -0.0), row(3, 0.0)), where(table, "d", EQUAL, 0.0));
            assertFinds(List.of(row(2, -0.0), row(3, 0.0)), where(table, "d", EQUAL, -0.0));
            assertFinds(
                    List.of(row(4, 1.0), row(5, infinity)), where(table, "d", GREATER_EQUAL, 1.0));
            assertFinds(List.of(), where(table, "d", LESS, 0.0));
        };
    }

    private Executable countBySecondKeyColumn() throws Exception {
        KuduTable table = create(
                "count",
                List.of(key("a", Type.INT32), key("b", Type.INT32)),
                hashed("a", 2),
                IntStream.range(0, 3000).mapToObj(i -> row(i / 10, i % 10)).toList());
        return () -> {
            for (boolean ordered : List.of(false, true)) {
                assertEquals(300, count(where(table, "b", EQUAL, 3).setFaultTolerant(ordered)));
                assertEquals(
                        600, count(where(table, "b", GREATER_EQUAL, 8).setFaultTolerant(ordered)));
            }
        };
    }

    private Executable defaultOfAnAddedColumn() throws Exception {
        create("default", KV, oneTablet(), List.of(row(1, 10), row(2, null)));
        CLUSTER.flush("default");
        alter("default", new AlterTableOptions().addColumn("x", Type.INT32, 7));
        KuduTable table = alter("default", new AlterTableOptions().changeDefault("x", 8));
        return () -> {
            assertFinds(List.of(row(1, 10, 7), row(2, null, 7)), where(table, "x", EQUAL, 7));
            assertFinds(List.of(), where(table, "x", EQUAL, 8));
        };
    }

    private Executable nameAddedAgain() throws Exception {
        KuduTable old = create("again", KV, oneTablet(), List.of(row(1, 10)));
        CLUSTER.flush("again");
        insert(old, List.of(row(2, 20)));
        alter("again", new AlterTableOptions().dropColumn("v"));
        KuduTable table =
                alter("again", new AlterTableOptions().addNullableColumn("v", Type.INT32));
        insert(table, List.of(row(3, 30)));
        return () -> {
            assertFinds(List.of(row(1, null), row(2, null), row(3, 30)), scan(table));
            assertFinds(List.of(row(3, 30)), where(table, "v", GREATER_EQUAL, 10));
        };
    }

    /** The check itself drops the range and adds it again, and leaves a row for the next stage. */
    private Executable rangeHashedLikeTheTable() throws Exception {
        create("alike", KV, hashedBelowTen(), List.of(row(1, 1)));
        AlterTableOptions add = new AlterTableOptions().addRangePartition(teens(2));
        insert(alter("alike", add), List.of(row(15, 15)));
        return () -> {
            assertFinds(List.of(row(1, 1), row(15, 15)), scan(client.openTable("alike")));
            alter(
                    "alike",
                    new AlterTableOptions()
                            .dropRangePartition(bound(KV, row(10)), bound(KV, row(20))));
            KuduTable table = alter("alike", add);
            assertFinds(List.of(row(1, 1)), scan(table));
            assertEquals(4, client.newScanTokenBuilder(table).build().size());
            insert(table, List.of(row(15, 15)));
        };
    }

    private Executable onlyNullableColumnDropped() throws Exception {
        create(
                "no_nulls",
                KV,
                hashedBelowTen().addRangePartition(teens(3)),
                List.of(row(1, 1), row(15, 15)));
        insert(alter("no_nulls", new AlterTableOptions().dropColumn("v")), List.of(row(16)));
        return () -> assertHoldsTeens("no_nulls", List.of(row(1), row(15), row(16)));
    }

    private Executable hashedRangeAndDropAtOnce() throws Exception {
        create("at_once", KV, hashedBelowTen(), List.of(row(1, 1)));
        AlterTableOptions both =
                new AlterTableOptions().dropColumn("v").addRangePartition(teens(3));
        insert(alter("at_once", both), List.of(row(16)));
        return () -> assertHoldsTeens("at_once", List.of(row(1), row(16)));
    }

    private void assertHoldsTeens(String name, List<List<Object>> rows) throws Exception {
        KuduTable table = client.openTable(name);
        assertEquals(
                List.of(
                        "0 <= VALUES < 10 HASH(k) PARTITIONS 2",
                        "10 <= VALUES < 20 HASH(k) PARTITIONS 3"),
                table.getFormattedRangePartitionsWithHashSchema(60_000));
        assertFinds(rows, scan(table));
        assertFinds(List.of(row(16)), where(table, "k", EQUAL, 16));
    }

    private Executable boundEndingInAnEmptyString() throws Exception {
        List<ColumnSchema> columns = List.of(key("k", Type.INT32), key("s", Type.STRING));
        var range = new RangePartitionWithCustomHashSchema(
                bound(columns, row(1, "")),
                bound(columns, row(2)),
                INCLUSIVE_BOUND,
                EXCLUSIVE_BOUND);
        range.addHashPartitions(List.of("s"), 3, 0);
        List<List<Object>> rows = List.of(row(1, ""), row(1, "z"));
        create(
                "empty_bound",
                columns,
                hashed("s", 2).setRangePartitionColumns(List.of("k", "s")).addRangePartition(range),
                rows);
        return () -> assertFinds(rows, scan(client.openTable("empty_bound")));
    }

    private Executable boundWithUnsetTimestamp() throws Exception {
        List<ColumnSchema> columns = List.of(key("k", Type.INT32), key("t", Type.UNIXTIME_MICROS));
        CreateTableOptions options = rangeOn("k", "t")
                .addRangePartition(
                        bound(columns, row()),
                        bound(columns, row(1)),
                        INCLUSIVE_BOUND,
                        INCLUSIVE_BOUND);
        KuduTable table = create("unset_bound", columns, options, List.of(row(1, Long.MIN_VALUE)));
        return () -> {
            assertEquals(
                    List.of("absent"),
                    Rows.apply(
                            client, List.of(with(table.newInsert(), row(1, Long.MIN_VALUE + 1)))));
            assertFinds(List.of(row(1, Long.MIN_VALUE)), scan(table));
        };
    }

    /** A bound that sets no column is no bound, whatever its kind. */
    private Executable kindsOfBounds() throws Exception {
        var range = new RangePartitionWithCustomHashSchema(
                bound(KV, row(10)), bound(KV, row(20)), EXCLUSIVE_BOUND, INCLUSIVE_BOUND);
        range.addHashPartitions(List.of("k"), 3, 0);
        CreateTableOptions options = rangeOn("k")
                .addHashPartitions(List.of("k"), 2)
                .addRangePartition(
                        bound(KV, row()), bound(KV, row(5)), EXCLUSIVE_BOUND, INCLUSIVE_BOUND)
                .addRangePartition(range);
        List<List<Object>> rows =
                List.of(row(Integer.MIN_VALUE, 0), row(5, 0), row(11, 0), row(20, 0));
        create("kinds", KV, options, rows);
        return () -> {
            KuduTable table = client.openTable("kinds");
            assertEquals(
                    List.of("VALUES < 6", "11 <= VALUES < 21"),
                    table.getFormattedRangePartitions(60_000));
            assertFinds(rows, scan(table));
        };
    }

    private Executable reinsertedRow() throws Exception {
        KuduTable old = create("reinserted", KV, oneTablet(), List.of(row(1, 10), row(2, 20)));
        Rows.write(
                client, List.of(with(old.newDelete(), row(1)), with(old.newInsert(), row(1, 11))));
        KuduTable keys = alter("reinserted", new AlterTableOptions().dropColumn("v"));
        Rows.write(client, List.of(with(keys.newDelete(), row(2)), with(keys.newInsert(), row(2))));
        KuduTable table =
                alter("reinserted", new AlterTableOptions().addColumn("x", Type.INT32, 7));
        return () -> assertFinds(List.of(row(1, 7), row(2, 7)), scan(table));
    }

    /** Kudu refuses it too, but recalls the table all the same, and can then change no setting. */
    private Executable recallUnderANameInUse() throws Exception {
        KuduTable table = create("recalled", KV, oneTablet(), List.of(row(1, 1)));
        create("in_use", KV, oneTablet(), List.of(row(2, 2)));
        return () -> {
            client.deleteTable("recalled", 3600);
            assertTrue(refusal(() -> client.recallDeletedTable(table.getTableId(), "in_use"))
                    .isAlreadyPresent());
            assertEquals(List.of("recalled"), client.getSoftDeletedTablesList().getTablesList());
            client.recallDeletedTable(table.getTableId());
            Map<String, String> settings = Map.of("kudu.table.history_max_age_sec", "3600");
            assertEquals(
                    settings,
                    alter("recalled", new AlterTableOptions().alterExtraConfigs(settings))
                            .getExtraConfig());
            assertFinds(List.of(row(1, 1)), scan(table));
        };
    }

    private Executable columnWithoutAName() throws Exception {
        create("nameless", KV, oneTablet(), List.of(row(1, 1)));
        return () -> {
            for (AlterTableOptions options : List.of(
                    new AlterTableOptions().addNullableColumn("", Type.INT32),
                    new AlterTableOptions().renameColumn("v", ""))) {
                Status status = refusal(() -> alter("nameless", options));
                assertTrue(status.isInvalidArgument(), status.toString());
            }
            assertEquals(KV, client.openTable("nameless").getSchema().getColumns());
        };
    }

    private Executable keptAndExpiredScanners() throws Exception {
        List<List<Object>> rows =
                IntStream.range(0, 5000).mapToObj(i -> row(i, i)).toList();
        KuduTable table = create("scanners", KV, oneTablet(), rows);
        return () -> {
            KuduScanner idle = scan(table).batchSizeBytes(4096).build();
            KuduScanner kept = scan(table).batchSizeBytes(4096).build();
            idle.nextRows();
            List<List<Object>> found = new ArrayList<>();
            kept.nextRows().forEach(result -> found.add(Rows.values(result)));
            for (long waitedMs = 0; waitedMs < SCANNER_TTL_MS * 5 / 4; waitedMs += 100) {
                Thread.sleep(100);
                kept.keepAlive();
            }
            assertTrue(found.addAll(Rows.drain(kept)), "the first batch held every row");
            assertSameRows(rows, found, "the scanner that was kept alive");
            Status status = refusal(() -> Rows.drain(idle));
            assertTrue(
                    status.isNotFound() && status.toString().contains("expired"),
                    status.toString());
        };
    }

    private KuduTable create(
            String name,
            List<ColumnSchema> columns,
            CreateTableOptions options,
            List<List<Object>> rows)
            throws KuduException {
        KuduTable table = client.createTable(name, new Schema(columns), options);
        insert(table, rows);
        return table;
    }

    private void insert(KuduTable table, List<List<Object>> rows) throws KuduException {
        Rows.write(
                client, rows.stream().map(row -> with(table.newInsert(), row)).toList());
    }

    private KuduTable alter(String name, AlterTableOptions options) throws KuduException {
        client.alterTable(name, options);
        return client.openTable(name);
    }

    private KuduScannerBuilder scan(KuduTable table) {
        return client.newScannerBuilder(table);
    }

    private KuduScannerBuilder where(
            KuduTable table, String column, ComparisonOp op, Object value) {
        return scan(table).addPredicate(comparison(table, column, op, value));
    }

    private static KuduPredicate comparison(
            KuduTable table, String column, ComparisonOp op, Object value) {
        return KuduPredicate.newComparisonPredicate(table.getSchema().getColumn(column), op, value);
    }

    private static int count(KuduScannerBuilder scan) throws KuduException {
        return Rows.scan(scan.setProjectedColumnNames(List.of())).size();
    }

    private static void assertFinds(List<List<Object>> rows, KuduScannerBuilder scan)
            throws KuduException {
        assertSameRows(rows, Rows.scan(scan), "rows");
    }

    private static Status refusal(Executable call) {
        return assertThrows(KuduException.class, call).getStatus();
    }

    private static CreateTableOptions rangeOn(String... columns) {
        return new CreateTableOptions().setRangePartitionColumns(List.of(columns));
    }

    private static CreateTableOptions hashedBelowTen() {
        return rangeOn("k")
                .addHashPartitions(List.of("k"), 2)
                .addRangePartition(bound(KV, row(0)), bound(KV, row(10)));
    }

    private static RangePartitionWithCustomHashSchema teens(int buckets) {
        var range = new RangePartitionWithCustomHashSchema(
                bound(KV, row(10)), bound(KV, row(20)), INCLUSIVE_BOUND, EXCLUSIVE_BOUND);
        range.addHashPartitions(List.of("k"), buckets, 0);
        return range;
    }

    private static PartialRow bound(List<ColumnSchema> columns, List<Object> values) {
        return Rows.set(new Schema(columns).newPartialRow(), values);
    }

    private static List<Object> bytes(int... values) {
        return IntStream.of(values).<Object>mapToObj(value -> (byte) value).toList();
    }
}
