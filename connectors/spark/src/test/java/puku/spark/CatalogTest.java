package puku.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.spark.Engine.cluster;
import static puku.spark.Engine.fails;
import static puku.spark.Engine.rows;
import static puku.spark.Engine.run;
import static puku.spark.Engine.spark;
import static puku.spark.Engine.with;

import static java.util.stream.Collectors.joining;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import puku.testing.TestCluster;

import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import java.util.stream.IntStream;

@ExtendWith(Engine.class)
class CatalogTest {
    @Test
    void theManualsSessionRuns() throws IOException {
        String manual = Files.readString(TestCluster.ROOT.resolve("docs/spark.md"));
        String answer = null;
        try {
            for (String statement : manual.split("```sql\n|;\n```", -1)[1].split(";\n", -1)) {
                answer = rows(statement);
            }
        } finally {
            run("USE default");
        }
        assertEquals("archived,100,4950.00 new,390,68190.00 paid,259,13058.25", answer);
    }

    @Test
    void namespacesArePrefixes() {
        run("CREATE NAMESPACE shop", "CREATE TABLE SHOP.orders (id INT)");
        assertTrue(cluster.puku("table", "list").contains("shop.orders"));
        assertTrue(rows("SHOW NAMESPACES").contains("shop"));
        run(
                "ALTER TABLE puku.shop.ORDERS RENAME TO puku.shop.sales",
                "ALTER TABLE shop.sales RENAME TO bills");
        assertEquals("shop,bills,false", rows("SHOW TABLES IN shop"));
        fails("CREATE TABLE shop.BILLS (id INT)", "ALREADY_EXISTS");
        fails("CREATE TABLE nowhere.t (id INT)", "SCHEMA_NOT_FOUND");
        fails("CREATE NAMESPACE a.b", "do not nest");
        fails("DROP NAMESPACE shop", "SCHEMA_NOT_EMPTY");
        run("DROP NAMESPACE shop CASCADE");
        assertFalse(rows("SHOW NAMESPACES").contains("shop"));
        assertFalse(cluster.puku("table", "list").contains("shop."));
    }

    @Test
    void aDefinitionIsShownAsItCanBeCreated() {
        run(
                """
                CREATE TABLE shown (`d.ay` DATE, id BIGINT COMMENT 'who', v VARCHAR(9) NOT NULL)
                PARTITIONED BY (`d.ay`, bucket(2, id)) COMMENT 'what'
                TBLPROPERTIES (primary_key = 'd.ay, ID', replicas = 1, history = '1h',
                               ranges = '..2025-01-01; 2025-01-01..2026-01-01')""");
        String ddl = cluster.puku("table", "describe", "shown", "--ddl");
        for (String part :
                List.of("PARTITIONS 2", "2026-01-01", "1h", "who", "what", "VARCHAR(9)")) {
            assertTrue(ddl.contains(part), ddl);
        }
        run(rows("SHOW CREATE TABLE shown").replace("shown", "again"));
        assertEquals(
                ddl.replace("shown", "again"), cluster.puku("table", "describe", "again", "--ddl"));

        run(
                "ALTER TABLE shown SET TBLPROPERTIES (add_ranges = '2026-01-01..')",
                "INSERT INTO shown VALUES (DATE '2024-01-01', 1, ''), (DATE '2027-01-01', 2, '')",
                "ALTER TABLE shown SET TBLPROPERTIES (drop_ranges = '..2025-01-01')",
                "UPDATE shown SET v = 'y' WHERE id = 2",
                "ALTER TABLE shown UNSET TBLPROPERTIES (history)");
        assertEquals("2027-01-01,2,y", rows("SELECT * FROM shown"));
        assertFalse(rows("SHOW TBLPROPERTIES shown").contains("1h"));
        run("TRUNCATE TABLE shown");
        assertEquals("0", rows("SELECT count(*) FROM shown"));
    }

    @Test
    void columnsAreAltered() {
        run(
                "CREATE TABLE grown (id INT, n SMALLINT NOT NULL, d DECIMAL(4, 1),"
                        + " v VARCHAR(2), x INT)"
                        + " TBLPROPERTIES (primary_key = 'id')",
                "INSERT INTO grown VALUES (1, 2, 3.5, 'ab', 0)",
                "ALTER TABLE grown ALTER COLUMN n TYPE BIGINT",
                "ALTER TABLE grown ALTER COLUMN n DROP NOT NULL",
                "ALTER TABLE grown ALTER COLUMN d TYPE DECIMAL(30, 1)",
                "ALTER TABLE grown ALTER COLUMN v TYPE VARCHAR(5)",
                "ALTER TABLE grown ALTER COLUMN v COMMENT 'note'",
                "ALTER TABLE grown RENAME COLUMN v TO w",
                "ALTER TABLE grown DROP COLUMN x",
                "ALTER TABLE grown DROP COLUMN IF EXISTS x",
                "ALTER TABLE grown ADD COLUMN s STRING NOT NULL DEFAULT 'it\\'s'",
                "INSERT INTO grown VALUES (2, 5000000000, 1e20, 'abcde', DEFAULT), (3,"
                        + " NULL, NULL, NULL, DEFAULT)");
        assertEquals(
                "1,2,3.5,ab,it's 2,5000000000,100000000000000000000.0,abcde,it's"
                        + " 3,null,null,null,it's",
                rows("SELECT * FROM grown"));
        assertTrue(rows("DESCRIBE grown").contains("w,varchar(5),note"));
        fails("ALTER TABLE grown ALTER COLUMN id TYPE BIGINT", "table \"grown\"", "\"id\"");
        fails("ALTER TABLE grown ADD COLUMN f INT FIRST", "table \"grown\"", "column \"f\"");
    }

    @Test
    void defaultsOfEveryTypeAreKept() {
        String values = "true, 1Y, 2S, 3, 4L, 1.5F, 2.5D, 1.25, 'a(', X'FF00', DATE '1500-01-01',"
                + " TIMESTAMP '2025-01-01 01:02:03.000004Z'";
        String[] types = ("BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL(5,2)"
                        + " STRING BINARY DATE TIMESTAMP")
                .split(" ", -1);
        String[] defaults = values.split(", ", -1);
        String columns = IntStream.range(0, types.length)
                .mapToObj(i -> "c%d %s DEFAULT %s".formatted(i, types[i], defaults[i]))
                .collect(joining(", "));
        run(
                "CREATE TABLE filled (id INT, " + columns + ")",
                "INSERT INTO filled VALUES (1" + ", DEFAULT".repeat(types.length) + ")");
        assertEquals(
                spark.sql("SELECT 1, " + values).collectAsList(),
                spark.table("filled").collectAsList());
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            quoteCharacter = '~',
            textBlock =
                    """
                    (a ARRAY<INT>)                                       | column "a" is ARRAY<INT>
                    (a TIMESTAMP_NTZ)                                    | "a" is TIMESTAMP_NTZ
                    (a DATE DEFAULT current_date)                        | default of column "a"
                    (a INT, b INT) TBLPROPERTIES (primary_key = 'b')     | column 1 is not "b"
                    (a INT, b INT) TBLPROPERTIES (primary_key = 'c')     | has no column "c"
                    (a DOUBLE) TBLPROPERTIES (primary_key = 'a')         | "a"
                    (a INT) PARTITIONED BY (bucket(2, a))                | column "a" partitions
                    (a DATE) PARTITIONED BY (days(a))                    | days(a)
                    (a INT) TBLPROPERTIES (ranges = '1..2')              | PARTITIONED BY
                    (a INT) TBLPROPERTIES (colour = 'red')               | colour
                    (a INT) TBLPROPERTIES (replicas = 'many')            | 'many'
                    """)
    void aBadDefinitionNamesItsCause(String definition, String cause) {
        fails("CREATE TABLE bad " + definition, "could not create table \"bad\"", cause);
    }

    @Test
    void aReplacementMayReadTheOldTableAndMayFail() {
        run(
                "CREATE TABLE swapped TBLPROPERTIES (primary_key = 'id') AS SELECT id"
                        + " FROM range(3)",
                "CREATE OR REPLACE TABLE swapped AS SELECT id, id * 2 AS twice FROM swapped");
        fails(
                "REPLACE TABLE swapped AS SELECT assert_true(id < 2,"
                        + " 'stop') IS NULL AS x FROM swapped",
                "stop");
        fails(
                "CREATE TABLE swapped_not AS"
                        + " SELECT assert_true(id < 2, 'stop') IS NULL AS x FROM range(3)",
                "stop");
        assertEquals("0,0 1,2 2,4", rows("SELECT * FROM swapped"));
        assertFalse(cluster.puku("table", "list").contains("swapped_"));
    }

    @Test
    void timesAreInstantsUnlessTheCatalogSaysOtherwise() {
        spark.conf().set("spark.sql.catalog.naive", "puku.spark.PukuCatalog");
        spark.conf().set("spark.sql.catalog.naive.masters", cluster.masters());
        spark.conf().set("spark.sql.catalog.naive.timestamps", "ntz");
        with("spark.sql.session.timeZone", "America/New_York", () -> {
            run(
                    "CREATE TABLE naive.times (t TIMESTAMP_NTZ) TBLPROPERTIES (primary_key = 't')",
                    "INSERT INTO times VALUES (TIMESTAMP '2025-01-01 00:00')",
                    // New York's clocks skip this time.
                    "INSERT INTO naive.times VALUES (TIMESTAMP_NTZ '2025-03-09 02:30')");
            assertEquals(
                    "2025-01-01 00:00:00 2025-03-08 21:30:00", rows("SELECT string(t) FROM times"));
            assertEquals(
                    "2025-01-01T05:00",
                    rows("SELECT * FROM naive.times WHERE t < '2025-03-09 02:30'"));
        });
        String stored = cluster.puku("scan", "times", "--format", "jsonl");
        assertTrue(
                stored.contains("2025-01-01T05:00:00") && stored.contains("2025-03-09T02:30:00"),
                stored);
    }
}
