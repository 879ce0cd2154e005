package puku.spark;

import static org.apache.spark.sql.functions.expr;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.spark.Engine.cluster;
import static puku.spark.Engine.fails;
import static puku.spark.Engine.rows;
import static puku.spark.Engine.run;
import static puku.spark.Engine.spark;
import static puku.spark.Engine.with;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

import puku.testing.TestCluster;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.atomic.AtomicReference;

/** That a statement is all or nothing, whatever happens beside it or to it. */
@ExtendWith(Engine.class)
class TransactionTest {
    /** More than two of the writer's batches. */
    private static final int MANY = 17_000;

    private static final AtomicReference<Runnable> ONCE = new AtomicReference<>();
    private static final CyclicBarrier BOTH = new CyclicBarrier(2);

    @BeforeAll
    static void defineFunctions() {
        UDF1<Long, Long> hook = value -> {
            Runnable work = ONCE.getAndSet(null);
            if (work != null) {
                work.run();
            }
            return value;
        };
        UDF1<Boolean, Long> meet = isDue -> isDue ? 0L * BOTH.await() : 0L;
        spark.udf().register("hook", hook, DataTypes.LongType);
        spark.udf().register("meet", meet, DataTypes.LongType);
    }

    /** Each fails in a task that writes, at its last row. */
    @Test
    void aStatementThatFailsLeavesNothing() {
        run(
                "CREATE TABLE kept (id BIGINT, s STRING) TBLPROPERTIES (primary_key = 'id')",
                "INSERT INTO kept SELECT id, '' FROM range(" + MANY + ")");
        String bad = "space(IF(id = " + (MANY - 1) + ", 70000, 1))";
        String query = "SELECT id + 5 AS k, " + bad + " AS t FROM range(0, " + MANY + ", 1, 1)";
        for (String statement : List.of(
                "INSERT INTO kept " + query,
                "INSERT OVERWRITE kept " + query,
                "UPDATE kept SET id = id + 100000, s = " + bad,
                "DELETE FROM kept WHERE assert_true(length(" + bad + ") = 1, '65536') IS NULL",
                "MERGE INTO kept USING (" + query + ") v ON id = k"
                        + " WHEN MATCHED THEN DELETE"
                        + " WHEN NOT MATCHED THEN INSERT (id, s) VALUES (k, t)")) {
            fails(statement, "65536");
            assertEquals(
                    "17000,16999,0",
                    rows("SELECT count(*), max(id), max(length(s)) FROM kept"),
                    statement);
            assertEquals(List.of(), openTransactions("kept"), statement);
        }
    }

    @Test
    void aReaderNeverSeesHalf() {
        keyed("accounts", 300);
        String total = "SELECT count(*), sum(n) FROM accounts";
        CompletableFuture<Void> writes = inThread(
                () -> run(
                        "UPDATE accounts SET n = n + IF(id < 150, 7, -7)",
                        "UPDATE accounts SET id = id + 1000",
                        "INSERT OVERWRITE accounts SELECT id + 50, 299 - id FROM range(300)",
                        "INSERT INTO accounts SELECT id + 50, id FROM range(300)",
                        """
                MERGE INTO accounts a USING (SELECT * FROM range(300)) s ON a.id = s.id + 2000
                WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id + 2000, s.id)
                WHEN NOT MATCHED BY SOURCE THEN DELETE"""));
        do {
            assertEquals("300,44850", rows(total));
        } while (!writes.isDone());
        writes.join();
        assertEquals("2000,2299", rows("SELECT min(id), max(id) FROM accounts"));
    }

    /** Where a shuffle comes between, the other write comes before the transaction has begun. */
    @Test
    void aStatementThatReadsItsTableLosesNoUpdate(@TempDir Path folder) throws IOException {
        keyed("raced", 3);
        int value = 100;
        for (String statement : List.of(
                "UPDATE raced SET n = hook(n + 1)",
                "DELETE FROM raced WHERE hook(n) >= 0",
                "MERGE INTO raced r USING (SELECT * FROM range(3)) s ON r.id = s.id"
                        + " WHEN MATCHED THEN UPDATE SET n = hook(n + 1)",
                "INSERT INTO raced SELECT id, hook(n + 1) FROM raced",
                "INSERT OVERWRITE raced SELECT id + 10, hook(n) FROM raced DISTRIBUTE BY 2")) {
            loadMeanwhile(folder, "raced", "1," + ++value);
            fails(statement, "table \"raced\"", "was aborted");
            assertEquals("0,0 1," + value + " 2,2", rows("SELECT * FROM raced"), statement);
        }
        loadMeanwhile(folder, "raced", "1,1");
        run("UPDATE raced SET n = hook(n + 10) WHERE id <> 1");
        assertEquals("0,10 1,1 2,12", rows("SELECT * FROM raced"));
    }

    @Test
    void aStatementThatOnlyWritesComesAfterTheOthers(@TempDir Path folder) throws IOException {
        keyed("blind", 2);
        loadMeanwhile(folder, "blind", "1,7\n5,7");
        run("INSERT INTO blind SELECT id, hook(id + 10) FROM range(2)");
        assertEquals("0,10 1,11 5,7", rows("SELECT * FROM blind"));
        loadMeanwhile(folder, "blind", "1,8\n6,8");
        run("INSERT OVERWRITE blind SELECT id, hook(id + 20) FROM range(2)");
        assertEquals("0,20 1,21", rows("SELECT * FROM blind"));
    }

    @Test
    void ofTwoOverwritesOneRemainsWhole() {
        keyed("contested", 10);
        String overwrite = "INSERT OVERWRITE contested SELECT id + %1$d, %1$d + meet(id = "
                + (MANY - 1) + ") FROM range(0, " + MANY + ", 1, 1)";
        CompletableFuture<Void> other = inThread(() -> run(overwrite.formatted(5)));
        run(overwrite.formatted(9000));
        other.join();
        String left = rows("SELECT n, count(*), min(id) FROM contested GROUP BY n");
        assertTrue(Set.of("5,17000,5", "9000,17000,9000").contains(left), left);
    }

    @Test
    void anOverwriteWhoseDriverIsKilledLeavesTheOldTable() throws Exception {
        keyed("nightly", 1000);
        String overwrite = "INSERT OVERWRITE nightly SELECT id + 500, %s FROM range(0, 9000, 1, 3)";
        Process driver =
                DoomedDriver.start(cluster.masters(), overwrite.formatted("stall(id = 8000)"));
        try {
            assertTrue(driver.inputReader(UTF_8).lines().anyMatch(DoomedDriver.STALLED::equals));
        } finally {
            driver.toHandle().destroyForcibly();
        }
        assertEquals(128 + 9, driver.waitFor());
        assertEquals(1, openTransactions("nightly").size());
        String summary = "SELECT count(*), min(id), sum(n) FROM nightly";
        assertEquals("1000,0,499500", rows(summary));
        run(overwrite.formatted("1"));
        assertEquals("9000,500,9000", rows(summary));
    }

    @Test
    void attemptsThatFailOrRunOnAddNoRow() throws Exception {
        run("CREATE TABLE attempts (n BIGINT)");
        BatchWrite write = appendTo("attempts");
        DataWriterFactory tasks = write.createBatchWriterFactory(() -> 2);
        DataWriter<InternalRow> zombie = feed(tasks.createWriter(0, 1), 0, MANY / 2);
        feed(tasks.createWriter(0, 2), 0, MANY - 1).abort();
        WriterCommitMessage[] winners = {
            feed(tasks.createWriter(0, 3), 0, MANY).commit(),
            feed(tasks.createWriter(1, 4), 0, 1).commit()
        };
        feed(zombie, MANY / 2, MANY);
        String summary = "SELECT count(*), count(DISTINCT n) FROM attempts";
        assertEquals("0,0", rows(summary));
        write.commit(winners);
        run("DELETE FROM attempts WHERE n = " + (MANY - 1));
        fails(zombie::commit, "table \"attempts\"", "transaction");
        assertEquals("17000,16999", rows(summary));
    }

    /** So two attempts agree on each row's id, in whatever order a shuffle hands them the rows. */
    @Test
    void rowsWithoutAKeyAreNumberedInTheirOwnOrder() {
        run("CREATE TABLE numbered AS SELECT id * 7 % 10 AS n FROM range(0, 10, 1, 1)");
        assertEquals(
                "0",
                rows("SELECT DISTINCT n + 1 - row_number() OVER (ORDER BY _row_id) FROM numbered"));
    }

    @Test
    void anOverwriteTakesWholeRangesOrPartsOfThem(@TempDir Path folder) throws Exception {
        run(
                "CREATE TABLE ranged (id BIGINT, n BIGINT) PARTITIONED BY (id, bucket(2, id))"
                        + " TBLPROPERTIES (primary_key = 'id', ranges = '..2; 2..3; 3..6; 6..')",
                "INSERT INTO ranged SELECT id, 0 FROM range(8)");
        // Only an overwrite of whole ranges is blind.
        loadMeanwhile(folder, "ranged", "2,9");
        run("INSERT OVERWRITE ranged PARTITION (id = 2) SELECT hook(id) FROM range(1, 2)");
        loadMeanwhile(folder, "ranged", "-5,9");
        spark.sql("SELECT 0L AS id, hook(id) AS n FROM range(2, 3)")
                .writeTo("ranged")
                .overwrite(expr("id <= 1 OR id > 5"));
        assertEquals("0,2 2,1 3,0 4,0 5,0", rows("SELECT * FROM ranged"));
        run("INSERT OVERWRITE ranged PARTITION (id = 4) SELECT 1 WHERE false");
        assertEquals("0,2 2,1 3,0 5,0", rows("SELECT * FROM ranged"));
        with(
                "spark.sql.sources.partitionOverwriteMode",
                "dynamic",
                () -> run("INSERT OVERWRITE ranged VALUES (4, 3), (7, 3)"));
        assertEquals("0,2 2,1 4,3 7,3", rows("SELECT * FROM ranged"));
        run("DELETE FROM ranged");
        assertEquals("", rows("SELECT * FROM ranged"));
    }

    @Test
    void aStreamWritesABatchThatItRepeatsOnce(@TempDir Path folder) throws Exception {
        run("CREATE TABLE streamed (n BIGINT)", "CREATE TABLE totals (n BIGINT)");
        Path source = Files.createDirectory(folder.resolve("source"));
        Dataset<Row> stream = spark.readStream().schema("n BIGINT").csv(source.toString());
        Dataset<Row> total = stream.selectExpr("sum(n) AS n");
        Files.writeString(source.resolve("a"), "1\n1\n2\n");
        drain(stream, "append", folder, "streamed");
        drain(total, "complete", folder, "totals");
        for (String table : List.of("streamed", "totals")) { // As if it had died after the commit.
            Files.delete(folder.resolve(table + "/commits/0"));
            Files.deleteIfExists(folder.resolve(table + "/commits/.0.crc"));
        }
        drain(stream, "append", folder, "streamed");
        drain(total, "complete", folder, "totals");
        assertEquals("1 1 2", rows("SELECT * FROM streamed"));

        Files.writeString(source.resolve("b"), "3\n");
        Dataset<Row> checked = stream.where("assert_true(n < 3, 'too early') IS NULL");
        fails(() -> drain(checked, "append", folder, "streamed"), "too early");
        drain(stream, "append", folder, "streamed");
        drain(total, "complete", folder, "totals");
        assertEquals("1 1 2 3", rows("SELECT * FROM streamed"));
        assertEquals("7", rows("SELECT * FROM totals"));
    }

    @Test
    void anOlderClusterIsWrittenToOnlyWithoutTransactions() throws NoSuchTableException {
        try (TestCluster older = TestCluster.atLevel(3)) {
            spark.conf().set("spark.sql.catalog.older", "puku.spark.PukuCatalog");
            spark.conf().set("spark.sql.catalog.older.masters", older.masters());
            run("CREATE TABLE older.default.t (id BIGINT)");
            fails("INSERT INTO older.default.t VALUES (1)", "level", "option atomic to false");
            spark.range(2).writeTo("older.default.t").option("atomic", "false").append();
            assertEquals("0 1", rows("SELECT * FROM older.default.t"));
        }
    }

    private static void keyed(String table, int rows) {
        run("CREATE TABLE " + table + " TBLPROPERTIES (primary_key = 'id')"
                + " AS SELECT id, id AS n FROM range(" + rows + ")");
    }

    /** Those that have written to the table. */
    private static List<String> openTransactions(String table) {
        return cluster.puku("transaction", "list", "--format", "jsonl")
                .lines()
                .filter(line -> line.contains("\"open\"") && line.contains(table))
                .toList();
    }

    /** At the next call of hook. */
    private static void loadMeanwhile(Path folder, String table, String rows) throws IOException {
        Path file = Files.writeString(folder.resolve("rows.csv"), "id,n\n" + rows + "\n");
        assertEquals(null, ONCE.getAndSet(() -> cluster.puku("load", table, file.toString())));
    }

    /** A new one, which inherits the connector's class loader. */
    private static CompletableFuture<Void> inThread(Runnable work) {
        return CompletableFuture.runAsync(work, task -> new Thread(task).start());
    }

    private static void drain(Dataset<Row> stream, String mode, Path folder, String table)
            throws Exception {
        stream.writeStream()
                .outputMode(mode)
                .option("checkpointLocation", folder.resolve(table).toString())
                .trigger(Trigger.AvailableNow())
                .toTable(table)
                .awaitTermination();
    }

    /** For a test that plays Spark's scheduler. */
    private static BatchWrite appendTo(String name) throws NoSuchTableException {
        TableCatalog catalog =
                (TableCatalog) spark.sessionState().catalogManager().catalog("puku");
        LogicalWriteInfo info = new LogicalWriteInfo() {
            @Override
            public CaseInsensitiveStringMap options() {
                return CaseInsensitiveStringMap.empty();
            }

            @Override
            public String queryId() {
                return name;
            }

            @Override
            public StructType schema() {
                return spark.table(name).schema();
            }
        };
        return ((SupportsWrite) catalog.loadTable(Identifier.of(new String[0], name)))
                .newWriteBuilder(info)
                .build()
                .toBatch();
    }

    private static DataWriter<InternalRow> feed(DataWriter<InternalRow> attempt, long from, long to)
            throws IOException {
        for (long n = from; n < to; n++) {
            attempt.write(new GenericInternalRow(new Object[] {n}));
        }
        return attempt;
    }
}
