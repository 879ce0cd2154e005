package puku.flink;

import static org.apache.flink.api.common.typeinfo.Types.INT;
import static org.apache.flink.api.common.typeinfo.Types.ROW_NAMED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.flink.Rig.assertFails;
import static puku.flink.Rig.query;
import static puku.flink.Rig.run;

import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

import puku.client.PukuClient;
import puku.client.Writer;

import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** The catalog, and the statements that end by themselves. */
class SqlTest {
    private static final String ALL_TYPES = "id INT PRIMARY KEY NOT ENFORCED, b BOOLEAN,"
            + " i8 TINYINT, i16 SMALLINT, i64 BIGINT, f FLOAT, d DOUBLE, d9 DECIMAL(9, 2),"
            + " d18 DECIMAL(18, 0), d38 DECIMAL(38, 10), dt DATE, t TIMESTAMP(6), s STRING,"
            + " v VARCHAR(3), y BYTES";
    private static final String ALL_VALUES = "VALUES"
            + " (1, true, CAST(127 AS TINYINT), CAST(32767 AS SMALLINT), 9223372036854775807,"
            + " CAST(1.5 AS FLOAT), 2.5E300, 9999999.99, CAST(999999999999999999 AS DECIMAL(18, 0)),"
            + " CAST('9999999999999999999999999999.9999999999' AS DECIMAL(38, 10)),"
            + " DATE '9999-12-31', TIMESTAMP '2026-03-01 09:00:00.123456', 'žluťoučký', 'äöü',"
            + " x'00ff'),"
            + " (2, false, CAST(-128 AS TINYINT), CAST(-32768 AS SMALLINT), -9223372036854775807,"
            + " CAST(-1.5 AS FLOAT), -1E-300, -0.01, CAST(-1 AS DECIMAL(18, 0)),"
            + " CAST('-0.0000000001' AS DECIMAL(38, 10)),"
            + " DATE '1900-01-01', TIMESTAMP '1969-12-31 23:59:59.999999', 'a', 'b', x'01')";
    private static final List<String> ALL_ROWS = List.of(
            "+I[1, true, 127, 32767, 9223372036854775807, 1.5, 2.5E300, 9999999.99,"
                    + " 999999999999999999, 9999999999999999999999999999.9999999999, 9999-12-31,"
                    + " 2026-03-01T09:00:00.123456, žluťoučký, äöü, [0, -1]]",
            "+I[2, false, -128, -32768, -9223372036854775807, -1.5, -1.0E-300, -0.01, -1, -1E-10,"
                    + " 1900-01-01, 1969-12-31T23:59:59.999999, a, b, [1]]",
            "+I[3" + ", null".repeat(14) + "]");

    private static Rig rig;
    private static TableEnvironment batch;
    private static TableEnvironment stream;

    @BeforeAll
    static void start() throws Exception {
        rig = new Rig();
        batch = rig.session("batch");
        stream = rig.session("streaming");
        run(
                stream,
                "CREATE TABLE kinds (" + ALL_TYPES + ")",
                "INSERT INTO kinds " + ALL_VALUES,
                "INSERT INTO kinds (id) VALUES (3)");
    }

    @AfterAll
    static void stop() throws Exception {
        rig.stop();
    }

    @Test
    void everyTypeComesBackInEveryWay() throws Exception {
        assertEquals(ALL_ROWS, query(batch, "SELECT * FROM kinds"));
        assertEquals(
                ALL_ROWS, query(stream, "SELECT * FROM kinds /*+ OPTIONS('scan.until'='now') */"));
        assertEquals(
                ALL_ROWS,
                query(
                        stream,
                        "SELECT k.* FROM (SELECT id, proctime() AS p FROM (VALUES 1, 2, 3, 4) t (id))"
                                + " t JOIN kinds FOR SYSTEM_TIME AS OF t.p AS k ON k.id = t.id"));
        run(
                batch,
                "CREATE TABLE ordered_kinds (" + ALL_TYPES + ") WITH ('merge.order-by' = 't')",
                "INSERT INTO ordered_kinds SELECT * FROM kinds");
        assertEquals(rig.scan("kinds"), rig.scan("ordered_kinds"));
        assertTrue(rig.scan("kinds").get(1).contains(",1900-01-01,1969-12-31T23:59:59.999999Z,"));
    }

    @Test
    void aDeclarationMayReorderWidenAndCut() throws Exception {
        TableEnvironment bare = rig.bare("batch");
        run(
                bare,
                "CREATE TABLE some_kinds (t TIMESTAMP_LTZ(3), i8 BIGINT, f DOUBLE, d9 DECIMAL(12, 3))"
                        + rig.with("kinds"));
        assertEquals(
                List.of("+I[1969-12-31T23:59:59.999Z, -128, -1.5, -0.010]"),
                query(bare, "SELECT * FROM some_kinds WHERE i8 < 0 AND i8 > -1000"));
        Map<String, String> wrong = Map.of(
                "i64 INT",
                        "column \"i64\" of table \"kinds\" is BIGINT, which cannot be read as INT",
                "d9 DECIMAL(9, 3)", "is DECIMAL(9, 2), which cannot be read as DECIMAL(9, 3)",
                "s INT", "column \"s\" of table \"kinds\" is STRING",
                "other INT", "table \"kinds\" has no column \"other\"",
                "i8 INT PRIMARY KEY NOT ENFORCED", "has the primary key [id], and not [i8]",
                "s STRING NOT NULL", "column \"s\" of table \"kinds\" has a NULL");
        for (Map.Entry<String, String> each : wrong.entrySet()) {
            run(bare, "CREATE TABLE wrong (" + each.getKey() + ")" + rig.with("kinds"));
            assertFails(each.getValue(), () -> query(bare, "SELECT * FROM wrong"));
            run(bare, "DROP TABLE wrong");
        }
    }

    @Test
    void filtersReachTheServersAndKeepTheirMeaning() {
        String[][] cases = { // A filter, the ids that pass it, and whether it is pushed down.
            {"id IN (1, 3, 7)", "13", "yes"},
            {"2 <= id", "23", "yes"},
            {"id > 1 AND id < 3", "2", "yes"},
            {"b", "1", "yes"},
            {"s IS NULL", "3", "yes"},
            {"s > 'z'", "1", "yes"},
            {"d < 0", "2", "yes"},
            {"d < 0.5", "2", "yes"},
            {"d > 0.5E0", "1", "yes"},
            {"d9 >= -0.01", "12", "yes"},
            {"dt < DATE '1970-01-01'", "2", "yes"},
            {"t <= TIMESTAMP '1969-12-31 23:59:59.999999'", "2", "yes"},
            {"y = x'00ff'", "1", "yes"},
            {"d9 > -0.015", "12", "no"},
            {"i8 < 1000", "12", "no"},
            {"id < 1.5", "1", "no"},
            {"id = 1 OR i8 = -128", "12", "no"},
        };
        List<String> selects = new ArrayList<>();
        List<String> expected = new ArrayList<>();
        for (int i = 0; i < cases.length; i++) {
            String select = "SELECT " + (10 + i) + ", id FROM kinds WHERE " + cases[i][0];
            String plan = batch.explainSql(select);
            assertEquals(cases[i][2].equals("yes"), plan.matches("(?s).*filter=\\[[^\\]].*"), plan);
            selects.add(select);
            for (String id : cases[i][1].split("", 0)) {
                expected.add("+I[" + (10 + i) + ", " + id + "]");
            }
        }
        assertEquals(expected, query(batch, String.join(" UNION ALL ", selects)));
    }

    @Test
    void projectionsAndLimitsReachTheServers() {
        String plan = batch.explainSql("SELECT s FROM kinds LIMIT 2");
        assertTrue(plan.contains("project=[s]") && plan.contains("limit=[2]"), plan);
        assertEquals(2, query(batch, "SELECT s FROM kinds LIMIT 2").size());
        assertEquals(List.of("+I[3]"), query(batch, "SELECT count(*) FROM kinds"));
    }

    @Test
    void aPartialWriteLeavesTheRestAndThePastStaysReadable() throws Exception {
        rig.puku.puku(
                "table",
                "create",
                "CREATE TABLE wide (id INT PRIMARY KEY, a INT, b INT DEFAULT 7)");
        run(stream, "INSERT INTO wide VALUES (1, 10, 100)");
        Instant between = Instant.now();
        run(
                stream,
                "CREATE TEMPORARY TABLE computed (b INT, twice AS 2 * b, a INT, id INT)"
                        + rig.with("wide"),
                "INSERT INTO computed (id, a) VALUES (1, 11), (2, 20)");
        assertEquals(List.of("1,11,100", "2,20,7"), rig.scan("wide"));
        assertEquals(
                List.of("+I[1, 10, 100]"),
                query(stream, "SELECT * FROM wide /*+ OPTIONS('scan.as-of'='" + between + "') */"));
        run(
                stream,
                "EXECUTE STATEMENT SET BEGIN INSERT INTO wide (id, a) VALUES (1, 12);"
                        + " INSERT INTO wide (id, b) VALUES (1, 102); END");
        assertEquals(List.of("1,12,102", "2,20,7"), rig.scan("wide"));
        assertFails(
                "a write to table \"wide\" needs its key column \"id\"",
                () -> run(stream, "INSERT INTO computed (a) VALUES (1)"));
        assertFails(
                "only if it is declared with PRIMARY KEY (id)",
                () -> run(stream, "INSERT INTO computed SELECT i8, i8, id FROM kinds"));
    }

    @Test
    void anImmutableColumnKeepsItsFirstValue() throws Exception {
        for (String order : List.of("", "n")) {
            String table = "fixed" + order;
            rig.puku.puku(
                    "table",
                    "create",
                    "CREATE TABLE " + table + " (id INT PRIMARY KEY, n INT, born INT IMMUTABLE)"
                            + " TBLPROPERTIES ('merge.order-by' = '" + order + "')");
            run(
                    stream,
                    "INSERT INTO " + table + " VALUES (1, 1, 1)",
                    "INSERT INTO " + table + " VALUES (1, 2, 2)");
            assertEquals(List.of("1,2,1"), rig.scan(table));
        }
    }

    @Test
    void aDeleteNeedsOnlyItsKey() throws Exception {
        run(stream, "CREATE TABLE strict (id INT PRIMARY KEY NOT ENFORCED, n INT NOT NULL)");
        var environment = new StreamExecutionEnvironment(rig.config("streaming"));
        var session = StreamTableEnvironment.create(environment);
        var changes = environment.fromData(
                List.of(Row.of(1, 10), Row.of(2, 20), Row.ofKind(RowKind.DELETE, 1, null)),
                ROW_NAMED(new String[] {"id", "n"}, INT, INT));
        Schema keyed = Schema.newBuilder()
                .column("id", "INT NOT NULL")
                .column("n", "INT")
                .primaryKey("id")
                .build();
        session.createTemporaryView(
                "changes", session.fromChangelogStream(changes, keyed, ChangelogMode.upsert(true)));
        for (String n : List.of("n INT", "n INT NOT NULL")) {
            run(batch, "TRUNCATE TABLE strict");
            run(
                    session,
                    "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, " + n + ")"
                            + rig.with("strict"));
            String insert = "INSERT INTO t SELECT * FROM changes";
            assertEquals(
                    n.endsWith("NOT NULL"),
                    session.explainSql(insert).contains("ChangelogNormalize"));
            run(session, insert, "DROP TABLE t");
            assertEquals(List.of("2,20"), rig.scan("strict"));
        }
    }

    @Test
    void theServersCompareZeroAndNanAsFlinkDoes() throws Exception {
        run(batch, "CREATE TABLE reals (id INT PRIMARY KEY NOT ENFORCED, d DOUBLE)");
        try (PukuClient client = new PukuClient(rig.puku.masters())) {
            Writer writer = client.writer(client.open("reals"));
            writer.write(Writer.Kind.INSERT, new int[] {0, 1}, new Object[] {1, -0.0});
            writer.write(Writer.Kind.INSERT, new int[] {0, 1}, new Object[] {2, Double.NaN});
            writer.flush();
        }
        assertEquals(
                List.of("+I[a, 1]", "+I[b, 1]"),
                query(
                        batch,
                        "SELECT 'a', id FROM reals WHERE d = 0"
                                + " UNION ALL SELECT 'b', id FROM reals WHERE d >= 0"));
        assertPushdownChangesNothing(
                "reals",
                "d > 0.5",
                "d >= 0.0",
                "d < 0.0",
                "d <= -0.0",
                "d = 0.0",
                "d > 0.5E0",
                "d < 0E0",
                "d IN (0, 1)",
                "d BETWEEN -1.5 AND 1.5");
    }

    @Test
    void literalsOfOtherLengthsKeepTheirMeaning() {
        assertPushdownChangesNothing(
                "kinds",
                "s IN ('a', 'žluťoučký')",
                "s <= 'a '",
                "v < 'bbbb'",
                "v <= 'äöü'",
                "v > 'äöü'",
                "y < x'80'",
                "y > x'00'",
                "i64 >= 9223372036854775807",
                "d9 IN (9999999.99, -0.010)",
                "dt <= DATE '9999-12-31'",
                "t < TIMESTAMP '1970-01-01 00:00:00'");
    }

    /** A changelog's filters are left to Flink. */
    private static void assertPushdownChangesNothing(String table, String... filters) {
        String sql = IntStream.range(0, filters.length)
                .mapToObj(i -> "SELECT " + i + ", id FROM " + table + "HINT WHERE " + filters[i])
                .collect(Collectors.joining(" UNION ALL "));
        assertEquals(
                query(stream, sql.replace("HINT", " /*+ OPTIONS('scan.until'='now') */")),
                query(batch, sql.replace("HINT", "")));
    }

    @Test
    void aWriteThatFailsNamesTheTableTheColumnAndTheCause() throws Exception {
        for (String table : List.of("plain", "ordered")) {
            rig.puku.puku(
                    "table",
                    "create",
                    "CREATE TABLE " + table + " (id INT PRIMARY KEY, n TINYINT, must INT NOT NULL)"
                            + " PARTITION BY RANGE (id) (PARTITION VALUES < 10)"
                            + (table.equals("plain")
                                    ? ""
                                    : " TBLPROPERTIES ('merge.order-by'='n')"));
            String insert = "INSERT INTO loose_" + table;
            String failure = "could not write to table \"" + table + "\": ";
            run(
                    stream,
                    "CREATE TEMPORARY TABLE loose_" + table + " (id INT, n INT, must INT)"
                            + rig.with(table));
            assertFails(
                    failure + "column \"n\" cannot hold 300",
                    () -> run(stream, insert + " VALUES (1, 300, 0)"));
            assertFails(
                    failure + "no range partition holds the key (int32 id=10)",
                    () -> run(stream, insert + " VALUES (10, 1, 0)"));
            assertFails("\"must\"", () -> run(stream, insert + " (id, n) VALUES (1, 1)"));
        }
    }

    @Test
    void aLookupJoinTestsEveryCondition() throws Exception {
        run(
                stream,
                "CREATE TABLE prices (shop VARCHAR(2), item INT, price INT,"
                        + " PRIMARY KEY (shop, item) NOT ENFORCED)",
                "CREATE TEMPORARY TABLE numbers (n INT, p AS proctime()) WITH ('connector'='datagen',"
                        + " 'fields.n.kind'='sequence', 'fields.n.start'='0', 'fields.n.end'='2999')",
                "INSERT INTO prices SELECT 'a', n, n % 3 FROM numbers WHERE n % 2 = 0");
        // Of the even numbers, a fifth names a shop that cannot exist, and a fifth none.
        String join = "SELECT n, price FROM (SELECT n, p, CASE n % 5 WHEN 0 THEN 'long' WHEN 1 THEN"
                + " NULL ELSE 'a' END AS shop FROM numbers) t LEFT JOIN prices FOR SYSTEM_TIME AS OF"
                + " t.p AS d ON d.item = t.n AND d.shop = t.shop AND d.price = 1 AND d.item > 100";
        List<String> expected = IntStream.range(0, 3000)
                .mapToObj(n -> "+I[" + n + ", "
                        + (n % 2 == 0 && n % 5 > 1 && n % 3 == 1 && n > 100 ? "1" : "null") + "]")
                .sorted()
                .collect(Collectors.toList());
        assertEquals(expected, query(stream, join));
        assertFails(
                "must equate its whole primary key [shop, item], and this one has [item]",
                () -> query(stream, join.replace("AND d.shop = t.shop AND d.price = 1", "")));
    }

    @Test
    void tablesAreCreatedAlteredAndDropped() throws Exception {
        run(
                batch,
                "CREATE DATABASE depot",
                "CREATE TABLE depot.stock (dt DATE, id INT, n INT NOT NULL COMMENT 'pieces', junk INT,"
                        + " PRIMARY KEY (dt, id) NOT ENFORCED) COMMENT 'What is there'"
                        + " DISTRIBUTED BY (id) INTO 2 BUCKETS WITH ('range-columns' = 'dt',"
                        + " 'ranges' = '..2026-01-01; 2026-01-01..2026-02-01', 'replicas' = '1',"
                        + " 'history' = '1h', 'consumer.max-hold' = '2h')",
                "CREATE TABLE IF NOT EXISTS depot.stock (other INT)",
                "CALL depot.add_range('stock', '2026-02-01..')",
                "CALL depot.drop_range('stock', '..2026-01-01')",
                "ALTER TABLE depot.stock ADD note STRING",
                "ALTER TABLE depot.stock DROP junk",
                "ALTER TABLE depot.stock MODIFY n BIGINT COMMENT 'boxes'",
                "ALTER TABLE depot.stock RENAME n TO amount",
                "ALTER TABLE depot.stock SET ('merge.order-by' = 'amount')",
                "ALTER TABLE depot.stock RESET ('consumer.max-hold')",
                "ALTER TABLE depot.stock RENAME TO depot.goods");
        var table =
                batch.getCatalog("puku").orElseThrow().getTable(new ObjectPath("depot", "goods"));
        assertEquals(
                Schema.newBuilder()
                        .column("dt", DataTypes.DATE().notNull())
                        .column("id", DataTypes.INT().notNull())
                        .column("amount", DataTypes.BIGINT())
                        .withComment("boxes")
                        .column("note", DataTypes.STRING())
                        .primaryKey("dt", "id")
                        .build()
                        .toString(),
                table.getUnresolvedSchema().toString());
        assertEquals("What is there", table.getComment());
        assertEquals(
                Map.of(
                        "connector", "puku",
                        "masters", rig.puku.masters(),
                        "table", "depot.goods",
                        "hash-partitions", "id:2",
                        "range-columns", "dt",
                        "ranges", "2026-01-01..2026-02-01; 2026-02-01..",
                        "replicas", "1",
                        "history", "1h",
                        "merge.order-by", "amount"),
                table.getOptions());
        assertEquals(List.of("+I[goods]"), query(batch, "SHOW TABLES IN depot"));
        assertFails("is not empty", () -> run(batch, "DROP DATABASE depot"));
        run(batch, "DROP DATABASE depot CASCADE");
        assertEquals(List.of("+I[default]"), query(batch, "SHOW DATABASES"));
    }

    @Test
    void aTableWithoutAKeyKeepsEqualRows() throws Exception {
        run(batch, "CREATE TABLE bag AS SELECT * FROM (VALUES 1, 1, 2) t (n)");
        assertEquals(List.of("+I[1]", "+I[1]", "+I[2]"), query(batch, "SELECT * FROM bag"));
        run(batch, "TRUNCATE TABLE bag");
        assertEquals(List.of(), rig.scan("bag"));
        run(batch, "DROP TABLE bag", "DROP TABLE IF EXISTS bag");
    }

    @Test
    void whatCannotBeKeptIsRefused() {
        String[][] cases = {
            {"CREATE TABLE bad (a ARRAY<INT>)", "column \"a\" of table \"bad\" cannot be ARRAY<INT>"
            },
            {"CREATE TABLE bad (a TIMESTAMP(9))", "cannot be TIMESTAMP(9)"},
            {"CREATE TABLE bad (a INT, b AS a + 1)", "such as \"b\" of table \"bad\""},
            {"CREATE TABLE bad (a INT, b INT PRIMARY KEY NOT ENFORCED)", "must begin with its"},
            {"CREATE TABLE bad (a INT) WITH ('connector' = 'datagen')", "'connector' is no part"},
            {"CREATE TABLE bad (a INT) WITH ('hash-partitions' = 'a:2')", "\"a\" partitions the"},
            {"CREATE TABLE bad (a INT) WITH ('lake.formt' = 'x')", "lake.formt"},
            {"CREATE VIEW bad AS SELECT 1", "Puku keeps no views"},
            {"ALTER TABLE kinds MODIFY i64 INT", "\"i64\""},
            {"ALTER TABLE kinds SET ('replicas' = '1')", "not one of Puku's table settings"},
            {"SELECT * FROM kinds /*+ OPTIONS('scan.form'='now') */", "scan.form"},
            {"SELECT * FROM kinds /*+ OPTIONS('scan.as-of'='noon') */", "'scan.as-of' is 'noon'"},
            {"SELECT * FROM kinds /*+ OPTIONS('merge.order-by'='t') */", "is not ordered by"},
        };
        for (String[] each : cases) {
            assertFails(each[1], () -> run(batch, each[0]));
        }
    }
}
