package puku.spark;

import static org.apache.spark.sql.functions.expr;
import static org.junit.jupiter.api.Assertions.assertEquals;

import static puku.spark.Engine.cluster;
import static puku.spark.Engine.fails;
import static puku.spark.Engine.rows;
import static puku.spark.Engine.run;
import static puku.spark.Engine.spark;
import static puku.spark.Engine.with;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

@ExtendWith(Engine.class)
class WriteTest {
    private static final int MANY = 17_000;

    private static final AtomicInteger FAILURES_DUE = new AtomicInteger();
    private static Runnable meanwhile;

    @BeforeAll
    static void defineFunctions() {
        UDF1<Long, Long> flaky = id -> {
            if (id == MANY - 1 && FAILURES_DUE.getAndDecrement() > 0) {
                throw new IllegalStateException("a planned failure");
            }
            return id;
        };
        UDF1<Long, Long> interrupted = value -> {
            meanwhile.run();
            return value;
        };
        spark.udf().register("flaky", flaky, DataTypes.LongType);
        spark.udf().register("interrupted", interrupted, DataTypes.LongType);
    }

    @Test
    void anAppendReplacesOrSparesPresentRows() throws NoSuchTableException {
        keyed("appended", 2);
        run("INSERT INTO appended VALUES (1, 11), (2, 22)");
        spark.sql("SELECT id, 0L AS n FROM range(2, 4)")
                .writeTo("appended")
                .option("on-conflict", "ignore")
                .append();
        assertEquals("0,0 1,11 2,22 3,0", rows("SELECT * FROM appended"));
        fails("INSERT INTO appended VALUES (NULL, 1)", "id");
    }

    @Test
    void aBadValueNamesItsTableAndColumn() {
        run("CREATE TABLE strict (day DATE, s STRING)");
        fails(
                "INSERT INTO strict VALUES (DATE '+10000-01-01', '')",
                "table \"strict\"",
                "column \"day\"",
                "9999");
        fails(
                "INSERT INTO strict VALUES (NULL, space(70000))",
                "table \"strict\"",
                "column \"s\"",
                "65536");
    }

    @Test
    void keysChange() {
        keyed("shifted", 50);
        run(
                "UPDATE shifted SET id = id + 1",
                "UPDATE shifted SET id = 51 - id",
                "DELETE FROM shifted WHERE n % 10 = 0");
        assertEquals(
                rows("SELECT 50 - id, id FROM range(50) WHERE id % 10 > 0"),
                rows("SELECT * FROM shifted"));
        fails("UPDATE shifted SET id = 2 WHERE id = 1", "table \"shifted\"", "two rows", "id=2");
        fails("UPDATE shifted SET id = 99 WHERE id < 3", "table \"shifted\"", "two rows", "id=99");
        assertEquals("45", rows("SELECT count(*) FROM shifted"));
    }

    @Test
    void aMergeTakesEveryBranch() {
        keyed("merged", 6);
        run(
                """
                MERGE INTO merged m USING (SELECT * FROM range(1, 8)) s ON m.id = s.id
                WHEN MATCHED AND s.id = 1 THEN DELETE
                WHEN MATCHED AND s.id = 2 THEN UPDATE SET id = 1
                WHEN MATCHED AND s.id = 3 THEN UPDATE SET id = 30
                WHEN MATCHED AND s.id = 4 THEN UPDATE SET n = NULL
                WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id - 4, s.id)
                WHEN NOT MATCHED BY SOURCE THEN DELETE""");
        String result = "1,2 2,6 3,7 30,3 4,null 5,5";
        assertEquals(result, rows("SELECT * FROM merged"));
        fails(
                "MERGE INTO merged m USING (VALUES (1), (2), (2) AS v (id)) s"
                        + " ON m.id = s.id WHEN MATCHED THEN UPDATE SET n = 0",
                "MERGE_CARDINALITY_VIOLATION");
        assertEquals(result, rows("SELECT * FROM merged"));
    }

    @Test
    void anUpdateWritesOnlyWhatItChanges(@TempDir Path folder) throws IOException {
        cluster.puku(
                "table",
                "create",
                "CREATE TABLE shared (id INT PRIMARY KEY, a BIGINT, b INT,"
                        + " c INT IMMUTABLE, v VARCHAR(3) DEFAULT 'v')");
        run(
                "INSERT INTO shared VALUES (1, 1, 1, 1, '')",
                "INSERT INTO shared VALUES (1, 2, 2, 2, DEFAULT)");
        Path file = Files.writeString(folder.resolve("b.csv"), "id,b\n1,77\n");
        setMeanwhile(() -> cluster.puku("load", "shared", file.toString()));
        run("UPDATE loose.default.shared SET a = interrupted(a + 1)");
        assertEquals("1,3,77,1,v", rows("SELECT * FROM shared"));
        fails("UPDATE shared SET c = 5", "table \"shared\"", "column \"c\" is immutable");
    }

    @Test
    void aQuerySeesATableAtOneTime() {
        keyed("steady", 5);
        setMeanwhile(() -> cluster.puku("table", "truncate", "steady"));
        assertEquals(
                "3 4",
                rows("SELECT n FROM steady WHERE n + 1 >= (SELECT interrupted(max(n))"
                        + " FROM steady)"));
        assertEquals("", rows("SELECT n FROM steady"));
    }

    /** Without a transaction, the connector itself finds the rows that must go. */
    @Test
    void anOverwriteMayReadItsTable() {
        try {
            for (String catalog : List.of("puku", "loose")) {
                run("USE " + catalog);
                overwriteFromItself();
            }
        } finally {
            run("USE puku");
        }
    }

    private static void overwriteFromItself() {
        run(
                "CREATE TABLE mixed (s STRING, d DECIMAL(20, 1), n BIGINT)"
                        + " TBLPROPERTIES (primary_key = 's,d')",
                "INSERT INTO mixed SELECT repeat('é', id % 3), id - 50, id FROM range(100)",
                "CACHE TABLE mixed",
                "INSERT OVERWRITE mixed SELECT s, d + n % 2 / 2, -n FROM mixed WHERE n % 7 > 0");
        assertEquals(
                rows("SELECT repeat('é', id % 3), CAST(id - 50 + id % 2 / 2 AS DECIMAL(20,"
                        + " 1)), -id FROM range(100) WHERE id % 7 > 0"),
                rows("SELECT * FROM mixed"));
        run("UNCACHE TABLE mixed", "INSERT OVERWRITE mixed VALUES ('', 0, 0)");
        assertEquals(",0.0,0", rows("SELECT * FROM mixed"));
        run("INSERT OVERWRITE mixed SELECT * FROM mixed WHERE n > 0");
        assertEquals("", rows("SELECT * FROM mixed"));
        run("DROP TABLE mixed");
    }

    @Test
    void anOverwriteGoesByManyKeysInSteps() {
        run(
                "CREATE TABLE long PARTITIONED BY (p, bucket(3, id))"
                        + " TBLPROPERTIES (primary_key = 'p,id') AS SELECT 0 AS p, id * 1001 AS id FROM range(300)");
        with(
                "spark.sql.shuffle.partitions",
                1,
                () -> run(
                        "INSERT OVERWRITE long PARTITION (p = 0) SELECT id * 2 FROM range(101000)"));
        assertEquals("101000,0,201998", rows("SELECT count(*), min(id), max(id) FROM long"));
    }

    @Test
    void anOverwriteKeepsToItsPartitionOrFilter() throws NoSuchTableException {
        run(
                "CREATE TABLE parted (p INT, id BIGINT, x DOUBLE) PARTITIONED BY (p)"
                        + " TBLPROPERTIES (primary_key = 'p,id')",
                "INSERT INTO parted SELECT id % 3, id, 0 FROM range(9)",
                "INSERT OVERWRITE parted PARTITION (p = 1) VALUES (4, 1), (5, 1)");
        with(
                "spark.sql.sources.partitionOverwriteMode",
                "dynamic",
                () -> fails("INSERT OVERWRITE parted VALUES (1, 1, 1)", "parted", "dynamic"));
        Dataset<Row> fresh = spark.sql("SELECT 0 AS p, 6L AS id, 2D AS x");
        fresh.writeTo("parted").overwrite(expr("id < 1 OR id > 5"));
        assertEquals(
                "0,3,0.0 0,6,2.0 1,4,1.0 1,5,1.0 2,2,0.0 2,5,0.0", rows("SELECT * FROM parted"));
        fails(() -> fresh.writeTo("parted").overwrite(expr("x > 1D")), "table \"parted\"", "x > 1");
    }

    @Test
    void aTableIsRestoredFromItsPast() {
        keyed("restored", 3);
        Instant start = Instant.now();
        run(
                "INSERT INTO restored VALUES (0, 9), (9, 9)",
                "INSERT OVERWRITE restored SELECT * FROM restored TIMESTAMP AS OF '" + start + "'");
        assertEquals("0,0 1,1 2,2", rows("SELECT * FROM restored"));
    }

    @Test
    void aTableWithoutAKeyKeepsEqualRows() throws NoSuchTableException {
        run(
                "CREATE TABLE bag AS SELECT id % 3 AS n FROM range(6)",
                "UPDATE bag SET n = n + 1 WHERE n > 0",
                "DELETE FROM bag WHERE n = 3",
                """
                MERGE INTO bag USING (SELECT * FROM range(2)) s ON n = id
                WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (n) VALUES (id)""");
        assertEquals("1 2 2", rows("SELECT * FROM bag"));
        run("INSERT OVERWRITE bag SELECT n * 10 FROM bag");
        assertEquals("10 20 20", rows("SELECT * FROM bag"));
        spark.sql("SELECT 20L AS n").writeTo("bag").overwrite(expr("n > 10"));
        assertEquals("10 20", rows("SELECT * FROM bag"));
        run("INSERT OVERWRITE loose.default.bag SELECT n + 1 FROM bag");
        assertEquals("11 21", rows("SELECT * FROM bag"));
        run("DELETE FROM loose.default.bag");
        assertEquals("", rows("SELECT * FROM bag"));
    }

    @Test
    void aRetryAddsNoRowTwiceAndAFailureLeavesNone() {
        String insert = "INSERT %s retried SELECT flaky(id) FROM range(0, " + MANY + ", 1, 1)";
        String count = "SELECT count(*), max(id) FROM retried";
        run("CREATE TABLE retried (id BIGINT)");
        FAILURES_DUE.set(1);
        run(insert.formatted("INTO"));
        assertEquals(-1, FAILURES_DUE.get());
        assertEquals("17000,16999", rows(count));
        FAILURES_DUE.set(2);
        fails(insert.formatted("OVERWRITE"), "a planned failure");
        assertEquals("17000,16999", rows(count));
    }

    @Test
    void aCreationThatFailsSparesATableThatTookItsName() {
        setMeanwhile(() -> {
            cluster.puku("table", "drop", "taken");
            cluster.puku("table", "create", "CREATE TABLE taken (k INT PRIMARY KEY)");
        });
        fails("CREATE TABLE taken AS SELECT interrupted(id) AS id FROM range(0, 1, 1, 1)", "taken");
        assertEquals("0", rows("SELECT count(k) FROM taken"));
    }

    @Test
    void anOrderedTablesRowsKeepTheirKeys() {
        run(
                "CREATE TABLE ordered TBLPROPERTIES (primary_key = 'id', 'merge.order-by' = 'ts')"
                        + " AS SELECT id, id AS ts, id AS n FROM range(4)",
                "UPDATE ordered SET id = id, n = n + 10",
                """
                MERGE INTO ordered o USING (SELECT * FROM range(2, 5)) s ON o.id = s.id
                WHEN MATCHED AND s.id = 2 THEN UPDATE SET ts = 5
                WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id, ts, n) VALUES (s.id, 0, 0)""");
        fails("UPDATE ordered SET id = 1 - id WHERE id < 2", "table \"ordered\"", "merge.order-by");
        assertEquals("0,0,10 1,1,11 2,5,12 4,0,0", rows("SELECT * FROM ordered"));
    }

    @Test
    void aKeyThatIsNotUniqueIsWrittenOnce() {
        cluster.puku(
                "table",
                "create",
                "CREATE TABLE counted (id BIGINT NON UNIQUE PRIMARY KEY, n INT)");
        run(
                "INSERT INTO counted VALUES (1, 1), (1, 2), (2, 3)",
                "UPDATE counted SET id = IF(n = 2, 2, id), n = n + 10",
                "INSERT OVERWRITE counted SELECT * FROM counted WHERE n < 13",
                "INSERT OVERWRITE loose.default.counted SELECT * FROM counted");
        assertEquals("1,11 2,12", rows("SELECT * FROM counted"));
        FAILURES_DUE.set(1);
        fails(
                "INSERT INTO counted SELECT flaky(id), 0 FROM range(" + (MANY - 2) + ", " + MANY
                        + ", 1, 1)",
                "table \"counted\"",
                "second attempt");
    }

    @Test
    void aStatementOutlivesALeader() {
        keyed("sturdy", 100);
        AtomicBoolean isDue = new AtomicBoolean(true);
        setMeanwhile(() -> {
            if (isDue.getAndSet(false)) {
                cluster.killLeader("sturdy");
            }
        });
        try {
            run("UPDATE sturdy SET n = interrupted(n + 1)");
            assertEquals("100,5050", rows("SELECT count(*), sum(n) FROM sturdy"));
        } finally {
            cluster.revive();
        }
    }

    private static void setMeanwhile(Runnable work) {
        meanwhile = work;
    }

    private static void keyed(String table, int rows) {
        run("CREATE TABLE " + table + " TBLPROPERTIES (primary_key = 'id')"
                + " AS SELECT id, id AS n FROM range(" + rows + ")");
    }
}
