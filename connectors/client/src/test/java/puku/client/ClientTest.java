package puku.client;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.shaded.com.google.common.base.Ticker;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

import puku.client.Writer.Kind;
import puku.testing.TestCluster;

import java.lang.reflect.Field;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

class ClientTest {
    private static final int BIG_ROWS = 12_000;

    private static TestCluster cluster;
    private static PukuClient client;
    private static KuduTable big;

    @BeforeAll
    static void start() {
        cluster = new TestCluster("--scanner-ttl=1s");
        client = new PukuClient(cluster.masters(), Duration.ofMinutes(1), Duration.ofMillis(100));
        big = create("big (k BIGINT PRIMARY KEY, s STRING)");
        Writer writer = client.writer(big);
        for (long k = 0; k < BIG_ROWS; k++) {
            write(writer, Kind.INSERT, k, k + "x".repeat(1000));
        }
        writer.flush();
    }

    @AfterAll
    static void stop() {
        client.close();
        cluster.close();
    }

    @Test
    void everyTypeComesBackAndCanBeCompared() {
        KuduTable table = create("types (k INT PRIMARY KEY, b BOOLEAN, t TINYINT, m SMALLINT,"
                + " l BIGINT, f FLOAT, d DOUBLE, a DECIMAL(9,2), c DECIMAL(18,0), e DECIMAL(38,1),"
                + " day DATE, ts TIMESTAMP, s STRING, v VARCHAR(2), y BINARY)");
        Object[] low = {
            1L,
            false,
            -128L,
            -32768L,
            Long.MIN_VALUE,
            -1f,
            Double.NEGATIVE_INFINITY,
            new BigDecimal("-9999999.99"),
            new BigDecimal("-1"),
            new BigDecimal("-" + "9".repeat(37) + ".9"),
            LocalDate.of(1582, 10, 10).toEpochDay(),
            -1L,
            utf8(""),
            utf8("a"),
            new byte[] {0}
        };
        Object[] high = {
            2L,
            true,
            127L,
            32767L,
            Long.MAX_VALUE,
            Float.POSITIVE_INFINITY,
            0.5,
            new BigDecimal("9999999.99"),
            new BigDecimal("1"),
            new BigDecimal("9".repeat(37) + ".9"),
            LocalDate.of(9999, 12, 31).toEpochDay(),
            1L,
            utf8("é"),
            utf8("é😀"),
            new byte[] {-1}
        };
        Object[] nulls = new Object[low.length];
        nulls[0] = 3L;
        Writer writer = client.writer(table);
        List.of(low, high, nulls).forEach(row -> write(writer, Kind.INSERT, row));
        writer.flush();

        assertArrayEquals(
                new Object[][] {low, high, nulls},
                client.rows(table, all(table)).toArray());
        for (int i = 1; i < low.length; i++) {
            ColumnSchema column = table.getSchema().getColumnByIndex(i);
            assertKeys(table, Condition.range(column, low[i], false, high[i], true), 2);
            assertKeys(table, Condition.range(column, low[i], true, high[i], false), 1);
            assertKeys(table, Condition.range(column, null, false, high[i], true), 1, 2);
            assertKeys(table, Condition.range(column, high[i], false, null, false));
            assertKeys(table, Condition.in(column, List.of(high[i], low[i])), 1, 2);
            assertKeys(table, Condition.isNull(column), 3);
            List<Aggregate> extremes =
                    List.of(Aggregate.min(column), Aggregate.max(column), Aggregate.min(column));
            assertArrayEquals(
                    new Object[] {low[i], high[i], low[i]},
                    aggregate(table, List.of(), extremes).get(0));
        }
    }

    @Test
    void prunedSplitsHoldEveryMatchOnce() {
        KuduTable table = create(
                "pruned (k INT PRIMARY KEY) PARTITION BY HASH (k) PARTITIONS 2,"
                        + " RANGE (k) (PARTITION VALUES < 30, PARTITION 30 <= VALUES < 60, PARTITION 60 <= VALUES)");
        ColumnSchema k = table.getSchema().getColumn("k");
        Writer writer = client.writer(table);
        LongStream.range(0, 90).forEach(key -> write(writer, Kind.INSERT, key));
        writer.flush();
        Random random = new Random(1);
        for (int trial = 0; trial < 30; trial++) {
            long[] cuts = random.longs(0, 90).distinct().limit(4).sorted().toArray();
            Scan scan = all(table)
                    .whereAny(List.of(
                            Condition.range(k, cuts[0], true, cuts[1], false),
                            Condition.in(k, List.of(cuts[2])),
                            Condition.range(k, cuts[3], false, null, false)));
            assertEquals(
                    LongStream.range(0, 90)
                            .filter(key -> (key >= cuts[0] && key < cuts[1])
                                    || key == cuts[2]
                                    || key > cuts[3])
                            .boxed()
                            .collect(toList()),
                    keys(client.rows(table, scan)));
        }
        assertEquals(
                1,
                client.plan(table, all(table).where(Condition.in(k, List.of(45))), 1, 0)
                        .size());
        assertEquals(
                2,
                client.plan(
                                table,
                                all(table).where(Condition.range(k, 60, true, null, false)),
                                1,
                                0)
                        .size());
    }

    /** kudu-client's pruner has code of its own for each type. The values ascend. */
    @Test
    void pruningKeepsEveryMatchOfEveryType() {
        assertPruned("TINYINT", "0", -128L, -1L, 0L, 127L);
        assertPruned("DATE", "'1582-10-15'", -719_162L, -141_432L, -141_427L, 2_932_896L);
        assertPruned("VARCHAR(1)", "'é'", "", "a", "é", "😀");
        for (int precision : new int[] {9, 38}) {
            BigDecimal most = new BigDecimal("9".repeat(precision));
            assertPruned(
                    "DECIMAL(" + precision + ",0)",
                    "-5",
                    most.negate(),
                    BigDecimal.valueOf(-129),
                    BigDecimal.valueOf(-1),
                    most);
        }
    }

    @Test
    void aRangeAddedSinceOpeningIsPrunedByItsOwnHashes() {
        KuduTable before = create("rehashed (k INT PRIMARY KEY) PARTITION BY HASH (k) PARTITIONS 2,"
                + " RANGE (k) (PARTITION VALUES < 0)");
        cluster.puku(
                "table",
                "alter",
                "ALTER TABLE rehashed ADD RANGE PARTITION 0 <= VALUES HASH (k) PARTITIONS 3");
        Writer writer = client.writer(client.open("rehashed"));
        LongStream.range(0, 10).forEach(key -> write(writer, Kind.INSERT, key));
        writer.flush();
        ColumnSchema k = before.getSchema().getColumn("k");
        LongStream.range(0, 10)
                .forEach(key -> assertKeys(before, Condition.in(k, List.of(key)), key));
    }

    @Test
    void aTabletIsCutByKey() {
        cluster.puku("table", "flush", "big");
        List<Split> splits = client.plan(big, new Scan("big"), client.now(big), 20_000);
        assertTrue(splits.size() > 1);
        assertEquals(
                (long) BIG_ROWS,
                client.aggregate(new Scan("big"), List.of(Aggregate.count()), splits)
                        .get(0)[0]);
    }

    @Test
    void aScanOutlivesItsServerAndKeepsItsSnapshotAndLimit() {
        Scan scan = all(big).limit(BIG_ROWS - 5);
        Split split = client.plan(big, scan, client.now(big), 0).get(0);
        Writer writer = client.writer(big);
        try (Scanner scanner = client.read(scan, split)) {
            Batch first = scanner.next();
            write(writer, Kind.DELETE_IF_PRESENT, BIG_ROWS - 10L);
            writer.flush();
            cluster.killLeader("big");
            assertAscendFromZero(BIG_ROWS - 5, first, scanner);
        } finally {
            cluster.revive();
            write(writer, Kind.INSERT, BIG_ROWS - 10L, "back");
            writer.flush();
        }
    }

    /** Once the column has another name, only the first scanner can give the rest. */
    @Test
    void aScannerWaitsForASlowConsumer() throws InterruptedException {
        Split split = client.plan(big, all(big), client.now(big), 0).get(0);
        try (Scanner scanner = client.read(all(big), split)) {
            Batch first = scanner.next();
            client.alter("big", new AlterTableOptions().renameColumn("s", "renamed"));
            Thread.sleep(2500);
            assertAscendFromZero(BIG_ROWS, first, scanner);
        } finally {
            client.alter("big", new AlterTableOptions().renameColumn("renamed", "s"));
        }
    }

    @Test
    void partialAggregatesAreMerged() {
        KuduTable table = create("sums (k INT PRIMARY KEY, g STRING, n DECIMAL(38,0), d DOUBLE)"
                + " PARTITION BY HASH (k) PARTITIONS 3");
        List<ColumnSchema> columns = table.getSchema().getColumns();
        List<Aggregate> aggregates = List.of(
                Aggregate.count(),
                Aggregate.sum(columns.get(2)),
                Aggregate.sumOfProducts(columns.get(0), columns.get(3)));
        assertArrayEquals(
                new Object[] {0L, null, null},
                aggregate(table, List.of(), aggregates).get(0));
        BigDecimal huge = new BigDecimal("9".repeat(38));
        Writer writer = client.writer(table);
        IntStream.range(0, 40)
                .forEach(k -> write(writer, Kind.INSERT, k, k < 10 ? null : "a", huge, 0.5));
        writer.flush();

        List<Object[]> groups = aggregate(table, columns.subList(1, 2), aggregates);
        groups.sort((a, b) -> Long.compare((Long) a[1], (Long) b[1]));
        assertArrayEquals(
                new Object[][] {
                    {null, 10L, huge.multiply(BigDecimal.TEN), 22.5},
                    {utf8("a"), 30L, huge.multiply(BigDecimal.valueOf(30)), 367.5}
                },
                groups.toArray());
    }

    @Test
    void lookupsAnswerInTheOrderAsked() {
        List<Object[]> asked = new ArrayList<>();
        new Random(2).longs(3000, -100, 4000).forEach(key -> asked.add(new Object[] {key}));
        List<Object[]> found =
                client.lookups(big, big.getSchema().getColumns()).get(asked).join();
        for (int i = 0; i < asked.size(); i++) {
            long key = (Long) asked.get(i)[0];
            assertArrayEquals(
                    key < 0 ? null : new Object[] {key, utf8(key + "x".repeat(1000))},
                    found.get(i));
        }
    }

    @Test
    void writesOfOneKeyKeepTheirOrder() {
        KuduTable table =
                create("ordered (k INT PRIMARY KEY, v BIGINT) PARTITION BY HASH (k) PARTITIONS 2");
        Writer writer = client.writer(table);
        for (int i = 0; i < 20_000; i++) { // An insert that overtook its delete would fail.
            write(writer, Kind.DELETE_IF_PRESENT, i % 2);
            write(writer, Kind.INSERT, i % 2, i);
        }
        writer.flush();
        assertEquals(
                List.of("[0, 19998]", "[1, 19999]"),
                client.rows(table, all(table)).stream()
                        .map(Arrays::toString)
                        .sorted()
                        .collect(toList()));
    }

    /** The clock of kudu-client's cache says when that forgets the range's absence. */
    @Test
    void theyKeepItIfTheirRangeAppearsWithinABatch() throws Exception {
        KuduTable table = create("late (k INT PRIMARY KEY, v INT)"
                + " PARTITION BY RANGE (k) (PARTITION VALUES < 0)");
        Writer writer = client.writer(table);
        write(writer, Kind.UPSERT, 1, 0);
        write(writer, Kind.DELETE_IF_PRESENT, 2);
        IntStream.rangeClosed(1, 100).forEach(v -> write(writer, Kind.UPSERT, 1, v));
        write(writer, Kind.INSERT, 2, 2);

        long startNs = System.nanoTime();
        AtomicInteger readsLeft = new AtomicInteger(Integer.MAX_VALUE);
        Field clock = Class.forName("org.apache.kudu.client.TableLocationsCache")
                .getDeclaredField("ticker");
        clock.setAccessible(true);
        clock.set(null, new Ticker() {
            @Override
            public long read() {
                return readsLeft.getAndDecrement() > 0
                        ? startNs
                        : System.nanoTime() + Duration.ofMinutes(1).toNanos();
            }
        });
        try {
            table.getRangePartitions(60_000);
            cluster.puku("table", "alter", "ALTER TABLE late ADD RANGE PARTITION 0 <= VALUES");
            readsLeft.set(50); // Each row takes at least one.
            writer.flush();
        } finally {
            clock.set(null, Ticker.systemTicker());
        }
        assertArrayEquals(
                new Object[][] {{1L, 100L}, {2L, 2L}},
                client.rows(table, all(table)).toArray());
    }

    @Test
    void errorsNameTheTableTheColumnAndTheCause() {
        KuduTable table = create("strict (k INT PRIMARY KEY, v VARCHAR(2) NOT NULL)"
                + " PARTITION BY RANGE (k) (PARTITION VALUES < 10)");
        String prefix = "could not write to table \"strict\": ";
        insert(table, 1, "a");
        assertFails(prefix + "the key (int32 k=1) is already present", () -> insert(table, 1, "a"));
        assertFails(prefix + "column \"v\" cannot be NULL", () -> insert(table, 2, null));
        assertFails(
                prefix + "column \"k\" cannot hold 4294967296", () -> insert(table, 1L << 32, "a"));
        assertFails(
                prefix + "column \"v\" cannot hold 3 characters: the most is 2",
                () -> insert(table, 2, "abc"));
        assertFails(
                prefix + "no range partition holds the key (int32 k=10)",
                () -> insert(table, 10, "a"));
        cluster.puku("table", "alter", "ALTER TABLE strict ADD RANGE PARTITION 10 <= VALUES");
        insert(table, 10, "a");
        assertEquals(List.of(1L, 10L), keys(client.rows(table, all(table))));

        client.drop("strict");
        assertTrue(client.find("strict").isEmpty());
        assertTrue(assertThrows(PukuException.class, () -> client.now(table))
                .getMessage()
                .contains("\"strict\""));
    }

    @Test
    void schemasArePrefixes() {
        Catalog catalog = client.catalog();
        create("`Sales.Orders.2024` (k INT PRIMARY KEY)");
        catalog.createSchema("empty");
        assertEquals(Set.of("default", "empty", "Sales"), catalog.schemas());
        assertEquals(
                "Sales.Orders.2024",
                catalog.find("sales", "orders.2024").orElseThrow().getName());
        assertTrue(catalog.find("default", "Sales.Orders.2024").isEmpty());
        assertTrue(catalog.find("Sales.Orders", "2024").isEmpty());
        catalog.dropSchema("empty");
        assertEquals(Set.of("default", "Sales"), catalog.schemas());
    }

    @Test
    void kudusClientCanAskForAutomaticRanges() {
        Schema schema = new Schema(List.of(
                new ColumnSchema.ColumnSchemaBuilder("day", Type.DATE).key(true).build(),
                new ColumnSchema.ColumnSchemaBuilder("v", Type.STRING).build()));
        long today = LocalDate.now(ZoneOffset.UTC).toEpochDay();
        CreateTableOptions options = new CreateTableOptions()
                .setRangePartitionColumns(List.of("day"))
                .setNumReplicas(1)
                .setExtraConfigs(Map.of("range.every", "day"));
        KuduTable table = client.create("daily", schema, options);
        insert(table, today + 1, "a");
        String refusal = assertThrows(PukuException.class, () -> insert(table, today - 1, "a"))
                .getMessage();
        assertTrue(refusal.contains("with range.every=day, set range.from"), refusal);
        String yesterday = LocalDate.ofEpochDay(today - 1).toString();
        client.alter(
                "daily",
                new AlterTableOptions().alterExtraConfigs(Map.of("range.from", yesterday)));
        insert(table, today - 1, "a");
        assertEquals(List.of(today - 1, today + 1), keys(client.rows(table, all(table))));
    }

    private static KuduTable create(String definition) {
        cluster.puku("table", "create", "CREATE TABLE " + definition);
        return client.open(definition.substring(0, definition.indexOf(' ')).replace("`", ""));
    }

    private static Scan all(KuduTable table) {
        return new Scan(table.getName()).select(table.getSchema().getColumns());
    }

    private static void write(Writer writer, Kind kind, Object... row) {
        writer.write(kind, IntStream.range(0, row.length).toArray(), row);
    }

    private static void insert(KuduTable table, Object key, Object value) {
        Writer writer = client.writer(table);
        write(writer, Kind.INSERT, key, value);
        writer.flush();
    }

    private static List<Object[]> aggregate(
            KuduTable table, List<ColumnSchema> by, List<Aggregate> aggregates) {
        Scan scan = new Scan(table.getName()).select(by);
        return client.aggregate(scan, aggregates, client.plan(table, scan, client.now(table), 0));
    }

    private static List<Long> keys(List<Object[]> rows) {
        return rows.stream().map(row -> (Long) row[0]).sorted().collect(toList());
    }

    private static void assertKeys(KuduTable table, Condition condition, long... expected) {
        assertEquals(
                LongStream.of(expected).boxed().collect(toList()),
                keys(client.rows(table, all(table).where(condition))),
                condition.predicate.toString());
    }

    private static void assertPruned(String type, String bound, Object... values) {
        KuduTable table = create(String.format(
                "typed (k %s PRIMARY KEY, n INT) PARTITION BY HASH (k) PARTITIONS 2,"
                        + " RANGE (k) (PARTITION VALUES < %2$s, PARTITION %2$s <= VALUES)",
                type, bound));
        Writer writer = client.writer(table);
        IntStream.range(0, values.length).forEach(n -> write(writer, Kind.INSERT, values[n], n));
        writer.flush();
        ColumnSchema k = table.getSchema().getColumn("k");
        Scan numbers = new Scan("typed").select(List.of(table.getSchema().getColumn("n")));
        for (int low = 0; low < values.length; low++) {
            for (int high = low; high < values.length; high++) {
                for (Scan scan : List.of(
                        numbers.where(Condition.in(k, List.of(values).subList(low, high + 1))),
                        numbers.where(Condition.range(k, values[low], true, values[high], true)),
                        numbers.where(Condition.range(k, values[low], true, null, false))
                                .where(Condition.range(k, null, false, values[high], true)))) {
                    assertEquals(
                            LongStream.rangeClosed(low, high).boxed().collect(toList()),
                            keys(client.rows(table, scan)),
                            type);
                }
            }
        }
        client.drop("typed");
    }

    private static void assertAscendFromZero(int count, Batch first, Scanner scanner) {
        assertTrue(first.rows() < count / 4, "the scan must take several calls");
        long next = 0;
        for (Batch batch = first; batch != null; batch = scanner.next()) {
            for (int row = 0; row < batch.rows(); row++) {
                assertEquals(next++, batch.vector(0).getLong(row));
            }
        }
        assertEquals(count, next);
        assertNull(scanner.next());
    }

    private static void assertFails(String message, Executable call) {
        assertEquals(message, assertThrows(PukuException.class, call).getMessage());
    }

    private static byte[] utf8(String text) {
        return text.getBytes(UTF_8);
    }
}
