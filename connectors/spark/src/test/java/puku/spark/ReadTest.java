package puku.spark;

import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.spark.Engine.cluster;
import static puku.spark.Engine.fails;
import static puku.spark.Engine.received;
import static puku.spark.Engine.rows;
import static puku.spark.Engine.run;
import static puku.spark.Engine.spark;
import static puku.spark.Engine.with;

import static java.util.stream.Collectors.joining;

import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;

/** Answers are held to Spark's own, over the view "model" of the same rows. */
@ExtendWith(Engine.class)
class ReadTest {
    private static final int ROWS = 360;

    /** Each column goes round its list, and the lists' lengths differ. */
    private static final String[] COLUMNS = {
        "b BOOLEAN: true, false, NULL",
        "i8 TINYINT: -128, 0, 127, NULL",
        "i16 SMALLINT: -32768, 1, 2, 32767, NULL",
        "i INT: -2147483648, -1, 0, 5, 6, 2147483647, NULL",
        "l BIGINT: 9223372036854775807, 9223372036854775806, -7, 0, NULL",
        "f FLOAT: 'NaN', '-0.0', '0', '1.5', '-Infinity', 'Infinity', NULL",
        "d DOUBLE: 'NaN', '-0.0', '0', '1.5', '-2.25', '-Infinity', 'Infinity', NULL",
        "d9 DECIMAL(9,2): 9999999.99, -0.01, 0, NULL",
        "d18 DECIMAL(18,0): 999999999999999999, 999999999999999998, -1, NULL",
        "d38 DECIMAL(38,1): repeat('9', 37), '-0.5', '1', NULL",
        "s STRING: '', 'a', 'ab', 'b', 'é', '\\uFFFD', '😀', NULL",
        "v VARCHAR(2): 'é😀', 'ab', 'a', NULL",
        "x BINARY: X'', X'00', X'7F', X'FF', NULL",
        "day DATE: '0001-01-01', '1582-10-10', '1969-12-31', '9999-12-31', NULL",
        "t TIMESTAMP: '0001-01-01', '1582-10-10', '1969-12-31 23:59:59.999999', '2025-06-01', NULL"
    };

    @BeforeAll
    static void load() {
        List<String> definitions = new ArrayList<>();
        List<String> values = new ArrayList<>();
        for (String column : COLUMNS) {
            String[] parts = column.split(":? ", 3);
            definitions.add(parts[0] + " " + parts[1]);
            values.add("CAST(array(%1$s)[id %% size(array(%1$s))] AS %2$s) AS %3$s"
                    .formatted(parts[2], parts[1].replace("VARCHAR(2)", "STRING"), parts[0]));
        }
        Dataset<Row> model = spark.sql(
                "SELECT id, %s FROM range(%d)".formatted(String.join(", ", values), ROWS));
        spark.createDataFrame(model.collectAsList(), model.schema())
                .createOrReplaceTempView("model");
        run(
                "CREATE TABLE typed (id BIGINT, " + String.join(", ", definitions) + ")"
                        + " PARTITIONED BY (bucket(2, id)) TBLPROPERTIES (primary_key = 'id')",
                "INSERT INTO typed SELECT * FROM model WHERE id % 3 > 0");
        cluster.puku("table", "flush", "typed");
        run("INSERT INTO typed SELECT * FROM model WHERE id % 3 = 0");
    }

    @Test
    void everyValueComesBack() {
        String query = "SELECT * FROM %s ORDER BY id";
        assertEquals(
                spark.sql(query.formatted("model")).collectAsList(),
                spark.sql(query.formatted("typed")).collectAsList());
        assertSame("SELECT id, string(f), string(d) FROM %s");
    }

    @Test
    void exactFiltersBringOnlyTheirRows() throws TimeoutException {
        List<String> filters = List.of(
                "b",
                "NOT b OR b IS NULL",
                "i8 > 127Y",
                "i16 <= 32767S",
                "i <> 5",
                "NOT (i <=> 5)",
                "i NOT IN (0, 6)",
                "i IN (5, NULL) OR i < -1",
                "NOT (i IN (5, NULL) AND i > 0)",
                "5 < i AND l > 9223372036854775806",
                "id < 5 OR id BETWEEN 100 AND 103 OR id = 359",
                "id > 8 AND id < 7",
                "f < 0F",
                "f <= float('Infinity')",
                "d = 0D",
                "d IN (-0D, 1.5D)",
                "d > -0D AND d < double('NaN')",
                "d >= 0D AND d <= 1.5D",
                "d > double('NaN')",
                "d9 >= 9999999.99",
                "d38 < 1",
                "s LIKE 'a%'",
                "s NOT LIKE 'é%'",
                "s > '\\uFFFD'",
                "s <= ''",
                "v = 'abc' OR v > 'é😀x'",
                "v < 'abc'",
                "x > X'7F' OR x = X''",
                "day = DATE '1582-10-10'",
                "day < DATE '+10001-01-01' AND day > DATE '-0005-01-01'",
                "t < TIMESTAMP '1970-01-01'");
        long matches = assertFiltered(filters);
        assertEquals(matches, received(() -> rows(union(filters))));
    }

    @Test
    void sparkFinishesWhatTheServersCannotTest() {
        assertFiltered(List.of(
                "d > 1D",
                "d = double('NaN')",
                "f <> 0F",
                "NOT (d < 0D) OR d IS NULL",
                "d IN (double('NaN'), 1.5D)",
                "d IN (-0D, 1D, 2D, 3D, 4D, 5D, 6D, 7D, 8D, 9D, 10D, 11D)",
                "i = 5 OR b",
                "s LIKE '%b'",
                "i8 + 1 > 100",
                "i NOT IN (-1, 0, 5) AND i16 NOT IN (1, 2) AND s NOT IN ('a', 'b') AND l <> 0",
                "id NOT IN ("
                        + IntStream.range(0, 20).mapToObj(i -> "" + 7 * i).collect(joining(","))
                        + ")"));
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "SELECT count(*), count(s), sum(i), avg(i), sum(d9), avg(d18), min(s),"
                        + " max(d), max(f), min(day),"
                        + " max(t), hex(max(x)), min(d38), max(b), min(i8) FROM %s",
                "SELECT count(*), sum(i), min(s) FROM %s WHERE id > 2 AND id < 1",
                "SELECT b, d, count(*), sum(d18), sum(f) FROM %s"
                        + " WHERE i <> 0 AND id < 200 GROUP BY d, b",
                "SELECT DISTINCT v, i16 FROM %s"
            })
    void theServersAggregate(String query) {
        assertTrue(rows("EXPLAIN " + query.formatted("typed")).contains("aggregates: ["));
        assertSame(query);
    }

    @Test
    void aggregatesSpareTheRows() throws TimeoutException {
        assertEquals(6, received(() -> rows("SELECT b, count(*) FROM typed GROUP BY b")));
    }

    @Test
    void anAggregateMayBeLeftWithNothingToCompute() {
        assertSame("SELECT count(*) FROM (SELECT max(i) FROM %s)");
        assertSame("SELECT 1 FROM (SELECT max(i) FROM %s WHERE id < 0)");
        assertSame("SELECT count(*) FROM (SELECT max(i) FROM %s GROUP BY b)");
    }

    @Test
    void groupsMayFillManyReplies() {
        run("CREATE TABLE bulky PARTITIONED BY (id) TBLPROPERTIES (primary_key = 'id')"
                + " AS SELECT id, rpad(string(id % 700), 40000) AS s FROM range(800)");
        assertEquals(
                "700,800,319600",
                rows("SELECT count(*), sum(n), sum(total)"
                        + " FROM (SELECT count(*) AS n, sum(id) AS total FROM bulky GROUP BY s)"));
    }

    @Test
    void overflowIsSparksOwn() {
        with("spark.sql.ansi.enabled", false, () -> {
            assertSame("SELECT sum(l), sum(d38) FROM %s");
            assertSame("SELECT float(avg(l)) FROM %s");
        });
        with("spark.sql.ansi.enabled", true, () -> {
            fails("SELECT sum(l) FROM typed", "ARITHMETIC_OVERFLOW");
            assertSame("SELECT try_sum(l) FROM %s");
        });
    }

    @Test
    void limitsReachTheServers() throws TimeoutException {
        String query = "SELECT id FROM typed WHERE id > 9 ORDER BY id %s LIMIT 2";
        assertEquals(4, received(() -> assertEquals("10 11", rows(query.formatted("")))));
        assertEquals("358 359", rows(query.formatted("DESC")));
        assertEquals(6, received(() -> spark.table("typed").limit(3).toJavaRDD().count()));
        assertSame("SELECT b, count(*) FROM %s GROUP BY b ORDER BY b LIMIT 1");
    }

    @Test
    void aJoinsKeysNarrowTheScan() throws TimeoutException {
        run("CREATE TABLE picks AS SELECT id * 100 AS id, id AS n FROM range(4)");
        String query = "SELECT t.id, t.i8 FROM typed t JOIN picks p ON t.id = p.id WHERE p.n > 1";
        Runnable join = () -> assertEquals("200,-128 300,-128", rows(query));
        assertEquals(4, received(() -> with("spark.sql.autoBroadcastJoinThreshold", 1000, join)));
    }

    @Test
    void statisticsCountTheRows() {
        assertEquals(
                ROWS,
                spark.table("typed")
                        .queryExecution()
                        .optimizedPlan()
                        .stats()
                        .rowCount()
                        .get()
                        .intValue());
    }

    @Test
    void tabletsAreSplitAndReadAtOneTime() {
        run("CREATE TABLE wide PARTITIONED BY (bucket(2, id)) TBLPROPERTIES (primary_key = 'id')"
                + " AS SELECT id, sha2(string(id), 256) AS s FROM range(20000)");
        cluster.puku("table", "flush", "wide");
        JavaRDD<Row> planned =
                spark.read().option("split-bytes", 200_000).table("wide").toJavaRDD();
        assertTrue(planned.getNumPartitions() > 2);
        Instant before = Instant.now();
        run("DELETE FROM wide WHERE id >= 10");
        assertEquals(20000, planned.count());
        assertEquals("10", rows("SELECT count(*) FROM wide"));
        assertEquals("20000", rows("SELECT count(*) FROM wide TIMESTAMP AS OF '" + before + "'"));
        fails("SELECT * FROM wide TIMESTAMP AS OF '2001-01-01'", "table \"wide\"");
        fails("SELECT * FROM wide VERSION AS OF 1", "table \"wide\" has no versions");
    }

    private static void assertSame(String query) {
        assertEquals(rows(query.formatted("model")), rows(query.formatted("typed")));
    }

    /** Gives how many rows match in all. */
    private static long assertFiltered(List<String> filters) {
        List<Row> verdicts = spark.sql(
                        "SELECT (" + String.join("), (", filters) + ") FROM model ORDER BY id")
                .collectAsList();
        List<Row> found = spark.sql(union(filters)).collectAsList();
        assertAll(IntStream.range(0, filters.size())
                .mapToObj(i -> () -> assertEquals(
                        IntStream.range(0, ROWS)
                                .filter(id ->
                                        Objects.equals(true, verdicts.get(id).get(i)))
                                .boxed()
                                .toList(),
                        found.stream()
                                .filter(row -> row.getInt(0) == i)
                                .map(row -> (int) row.getLong(1))
                                .sorted()
                                .toList(),
                        filters.get(i))));
        return found.size();
    }

    /** One query is much quicker than many. */
    private static String union(List<String> filters) {
        return IntStream.range(0, filters.size())
                .mapToObj(i -> "SELECT " + i + ", id FROM typed WHERE " + filters.get(i))
                .collect(joining(" UNION ALL "));
    }
}
