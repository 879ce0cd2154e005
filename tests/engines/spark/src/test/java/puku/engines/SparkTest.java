package puku.engines;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.spark.kudu.InsertIgnore$;
import org.apache.kudu.spark.kudu.KuduContext;
import org.apache.kudu.spark.kudu.KuduWriteOptions;
import org.apache.spark.SparkException;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import puku.compat.LocalCluster;

import scala.collection.JavaConverters;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** kudu-spark. Answers are held to Spark's own, over the rows that it wrote. */
class SparkTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final int ROWS = 30_000;
    private static final int TABLETS = 3;
    private static final KuduWriteOptions DEFAULTS =
            new KuduWriteOptions(false, false, false, true, false);

    private static SparkSession spark;
    private static KuduContext kudu;

    @BeforeAll
    static void loadEvents(@TempDir Path folder) throws IOException {
        spark = SparkSession.builder()
                .master("local[2]")
                .config("spark.ui.enabled", false)
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.sql.warehouse.dir", folder.toString())
                .getOrCreate();
        kudu = new KuduContext(masters(), spark.sparkContext());
        create("events", events(0, ROWS));
        append("events", events(0, ROWS).where("id % 4 > 0"));
        CLUSTER.flush("events");
        append("events", events(0, ROWS).where("id % 4 = 0"));
    }

    @AfterAll
    static void stopSpark() {
        if (spark != null) {
            spark.stop();
        }
    }

    /** Spark leaves these filters to the servers, so a row too many shows. */
    @ParameterizedTest
    @ValueSource(
            strings = {
                "true",
                "id = 77",
                "id >= 100 AND id < 2000",
                "id IN (3, 4, 29999, 30000)",
                "name LIKE 'ab%'",
                "name IS NULL",
                "score > 7000.25D",
                "even AND price <= 12.50",
                "day = DATE '1969-12-31'",
                "day > DATE '1970-06-01'",
                "time < TIMESTAMP '1970-01-02 00:00:00Z'"
            })
    void readsThroughSql(String predicate) {
        read("events", Map.of()).createOrReplaceTempView("events");
        assertSameRows(
                events(0, ROWS).where(predicate),
                spark.sql("SELECT * FROM events WHERE " + predicate));
    }

    @Test
    void countsWithoutColumns() {
        assertEquals(ROWS, read("events", Map.of()).count());
    }

    @Test
    void writesThroughTheContext() {
        create("changed", names(0, 0, "none"));
        kudu.insertRows(names(0, 100, "inserted"), "changed", DEFAULTS);
        kudu.upsertRows(names(80, 120, "upserted"), "changed", DEFAULTS);
        kudu.writeRows(names(110, 130, "late"), "changed", InsertIgnore$.MODULE$, DEFAULTS);
        kudu.updateRows(names(10, 20, "updated"), "changed", DEFAULTS);
        kudu.deleteRows(spark.range(0, 5).toDF(), "changed", DEFAULTS);
        kudu.deleteIgnoreRows(spark.range(125, 140).toDF(), "changed", DEFAULTS);
        Dataset<Row> expected = names(5, 10, "inserted")
                .union(names(10, 20, "updated"))
                .union(names(20, 80, "inserted"))
                .union(names(80, 120, "upserted"))
                .union(names(120, 125, "late"));
        assertSameRows(expected, read("changed", Map.of()));
    }

    @Test
    void failsAJobThatInsertsAKeyTwice() {
        create("twice", names(0, 0, "none"));
        append("twice", names(0, 1, "first"));
        SparkException failure = assertThrows(
                SparkException.class,
                () -> kudu.insertRows(names(0, 1, "second"), "twice", DEFAULTS));
        assertTrue(failure.getMessage().contains("Already present"), failure.getMessage());
        assertSameRows(names(0, 1, "first"), read("twice", Map.of()));
    }

    /** Tablets split between their rowsets, so each flush gets keys of its own. */
    @Test
    void splitsTabletsBySize() throws IOException {
        create("split", events(0, 0));
        for (int from = 0; from < ROWS; from += ROWS / 3) {
            append("split", events(from, from + ROWS / 3));
            CLUSTER.flush("split");
        }
        assertEquals(TABLETS, read("split", Map.of()).rdd().getNumPartitions());
        Dataset<Row> split = read("split", Map.of("kudu.splitSizeBytes", "65536"));
        assertTrue(split.rdd().getNumPartitions() > TABLETS, "no tablet was split");
        assertSameRows(events(0, ROWS), split);
    }

    @Test
    void scansFaultTolerantlyInKeyOrder() {
        Dataset<Row> ordered =
                read("events", Map.of("kudu.faultTolerantScan", "true", "kudu.batchSize", "16384"));
        for (List<Row> tablet : ordered.javaRDD().glom().collect()) {
            List<Long> ids = tablet.stream().map(row -> row.getLong(0)).toList();
            assertEquals(ids.stream().sorted().toList(), ids);
        }
        assertSameRows(events(0, ROWS), ordered);
    }

    @Test
    void readsAnEarlierSnapshot() throws InterruptedException {
        create("history", names(0, 0, "none"));
        append("history", names(0, 100, "old"));
        // The option counts in milliseconds: keep the writes out of the chosen one.
        Thread.sleep(2);
        long snapshot = System.currentTimeMillis();
        Thread.sleep(2);
        append("history", names(50, 150, "new"));
        kudu.deleteRows(spark.range(0, 50).toDF(), "history", DEFAULTS);
        assertSameRows(
                names(0, 100, "old"),
                read("history", Map.of("kudu.snapshotTimestampMs", Long.toString(snapshot))));
        assertSameRows(names(50, 150, "new"), read("history", Map.of()));
    }

    private static Dataset<Row> events(long from, long to) {
        return spark.range(from, to)
                .selectExpr(
                        "id",
                        "IF(id % 11 = 0, NULL, md5(CAST(id AS string))) AS name",
                        "id / 4 AS score",
                        "id % 2 = 0 AS even",
                        "CAST(id / 100 AS decimal(9, 2)) AS price",
                        "date_from_unix_date(CAST(id % 400 - 200 AS int)) AS day",
                        "timestamp_micros(id * 60000001) AS time");
    }

    private static Dataset<Row> names(long from, long to, String name) {
        return spark.range(from, to).selectExpr("id", "'" + name + "' AS name");
    }

    private static void create(String table, Dataset<Row> like) {
        List<String> key = List.of("id");
        kudu.createTable(
                table,
                like.schema(),
                JavaConverters.asScalaBuffer(key),
                new CreateTableOptions().addHashPartitions(key, TABLETS).setNumReplicas(3));
    }

    private static void append(String table, Dataset<Row> rows) {
        rows.write()
                .format("kudu")
                .option("kudu.master", masters())
                .option("kudu.table", table)
                .mode("append")
                .save();
    }

    private static Dataset<Row> read(String table, Map<String, String> options) {
        return spark.read()
                .format("kudu")
                .option("kudu.master", masters())
                .option("kudu.table", table)
                .options(options)
                .load();
    }

    private static void assertSameRows(Dataset<Row> expected, Dataset<Row> actual) {
        List<String> rows = sorted(expected);
        assertFalse(rows.isEmpty());
        assertEquals(rows, sorted(actual));
    }

    private static List<String> sorted(Dataset<Row> rows) {
        return rows.collectAsList().stream().map(Row::toString).sorted().toList();
    }

    private static String masters() {
        return CLUSTER.client().getMasterAddressesAsString();
    }
}
