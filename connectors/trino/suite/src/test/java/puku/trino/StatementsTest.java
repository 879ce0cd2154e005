package puku.trino;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;

import java.time.Instant;
import java.util.List;

/** What Trino's own suite cannot know to ask. */
final class StatementsTest extends SharedRunnerTest {
    @Test
    void aDefinitionComesBackAsItWasGiven() {
        String definition =
                """
                CREATE TABLE puku.tpch.events (
                   day date NOT NULL,
                   site varchar NOT NULL COMMENT 'where',
                   id bigint NOT NULL,
                   version timestamp(6)
                )
                COMMENT 'all'
                WITH (
                   hash_partitions = ARRAY['id:2'],
                   history = '2h',
                   primary_key = ARRAY['day','site','id'],
                   range_columns = ARRAY['day','site'],
                   ranges = ARRAY['..2025-01-01,""','2025-01-01,"a,""b"..2025-02-01,z'],
                   replicas = 1
                )\
                """;
        run(definition);
        assertThat(run("SHOW CREATE TABLE events").getOnlyValue()).isEqualTo(definition);
        run("ALTER TABLE events SET PROPERTIES history = DEFAULT, lake_keep = '3h'");
        assertThat(cluster.puku("table", "describe", "--ddl", "tpch.events"))
                .contains("'lake.keep' = '3h'")
                .doesNotContain("history");
    }

    @Test
    void mistakesInADefinitionAreNamed() {
        String create = "CREATE TABLE wrong (a bigint, b double, c date) WITH (%s)";
        String keyed = create.formatted("primary_key = ARRAY['a'], %s");
        assertFails(
                create.formatted("primary_key = ARRAY['c']"),
                "tpch.wrong must begin with its primary_key [c]");
        assertFails(create.formatted("primary_key = ARRAY['a', 'b']"), "tpch.wrong", "\"b\"");
        assertFails(keyed.formatted("hash_partitions = ARRAY['c:2']"), "\"c\"", "primary key");
        assertFails(keyed.formatted("hash_partitions = ARRAY['a']"), "'a' is not two lists");
        assertFails(keyed.formatted("hash_partitions = ARRAY['a:x']"), "number of buckets");
        assertFails(
                keyed.formatted("range_columns = ARRAY['a'], ranges = ARRAY['x..']"),
                "'x' of column \"a\" is no bigint");
        assertFails(
                keyed.formatted("range_columns = ARRAY['a'], ranges = ARRAY['1,2..']"),
                "each range column: [a]");
        assertFails(keyed.formatted("history = 'long'"), "tpch.wrong", "history");
        assertFails("CREATE TABLE wrong (t time)", "Unsupported type time(3) of column \"t\"");
        assertFails(
                "CREATE TABLE wrong AS SELECT 1 / (nationkey - 9) n FROM tpch.tiny.nation",
                "Division by zero");
    }

    @Test
    void rangesComeAndGo() {
        run("CREATE TABLE monthly (t timestamp(6)) WITH (primary_key = ARRAY['t'],"
                + " range_columns = ARRAY['t'], ranges = ARRAY['2025-01-01..2025-02-01'])");
        String insert = "INSERT INTO monthly VALUES TIMESTAMP '2025-02-01 00:00:00'";
        run("INSERT INTO monthly VALUES TIMESTAMP '2025-01-31 23:59:59.999999'");
        assertFails(insert, "tpch.monthly", "no range partition holds");
        run("ALTER TABLE monthly EXECUTE add_range('2025-02-01..2025-03-01 12:00')");
        run(insert);
        run("ALTER TABLE monthly EXECUTE drop_range(bounds => '2025-01-01..2025-02-01')");
        assertRows("SELECT month(t) FROM monthly", "VALUES BIGINT '2'");
        assertFails(
                "ALTER TABLE monthly EXECUTE drop_range('2025-01-01..2025-02-01')", "tpch.monthly");
    }

    @Test
    void aTableWithoutAKeyKeepsEqualRows() {
        run("CREATE TABLE bag AS SELECT 1 n FROM tpch.tiny.nation");
        runner.execute(with("on_conflict", "update"), "INSERT INTO bag SELECT * FROM bag");
        run("UPDATE bag SET n = 2");
        assertRows("SELECT n, count(*) FROM bag GROUP BY n", "VALUES (2, BIGINT '50')");
    }

    @Test
    void aKeyThatIsPresent() {
        run("CREATE TABLE keyed WITH (primary_key = ARRAY['k']) AS SELECT 1 k, 1 a, 1 b");
        assertFails("INSERT INTO keyed VALUES (1, 2, 2)", "tpch.keyed", "k=1", "already present");
        runner.execute(
                with("on_conflict", "ignore"), "INSERT INTO keyed VALUES (1, 3, 3), (2, 3, 3)");
        runner.execute(with("on_conflict", "update"), "INSERT INTO keyed (k, b) VALUES (1, 4)");
        run("UPDATE keyed SET k = k, a = 5 WHERE k = 2");
        assertFails("UPDATE keyed SET k = k + 1", "tpch.keyed", "\"k\" is in the primary key");
        assertRows("TABLE keyed", "VALUES (1, 1, 4), (2, 5, 3)");
    }

    /** Else a DELETE of the same statement could come later, and take the new row with it. */
    @Test
    void aMergeInsertsOverNoRow() {
        run("CREATE TABLE merged WITH (primary_key = ARRAY['k']) AS SELECT 1 k, 1 v");
        String merge = "MERGE INTO merged m USING (VALUES 2) s (v) ON m.v = s.v"
                + " WHEN NOT MATCHED THEN INSERT VALUES (1, s.v)";
        for (String mode : List.of("update", "ignore")) {
            assertThatThrownBy(() -> runner.execute(with("on_conflict", mode), merge))
                    .hasMessageContainingAll("tpch.merged", "k=1", "already present");
        }
    }

    @Test
    void aCreationThatFailsSparesATableThatTookItsName() {
        Hook.ONCE.set(() -> {
            run("DROP TABLE taken");
            run("CREATE TABLE taken AS SELECT 7 n");
        });
        assertFails(
                "CREATE TABLE taken AS SELECT name FROM tpch.tiny.nation WHERE hook(nationkey)",
                "tpch.taken");
        assertRows("TABLE taken", "VALUES 7");
    }

    @Test
    void namesThatOtherClientsChose() {
        cluster.puku(
                "table",
                "create",
                "CREATE TABLE `Shop.Line.Items` (`Id` INT PRIMARY KEY, `Count` INT)");
        cluster.puku(
                "table", "create", "CREATE TABLE plain (id INT NON UNIQUE PRIMARY KEY, n INT)");
        run("INSERT INTO shop.\"line.items\" VALUES (1, 2)");
        run("UPDATE shop.\"line.items\" SET count = 3 WHERE id = 1");
        assertRows("TABLE shop.\"line.items\"", "VALUES (1, 3)");
        run("INSERT INTO default.plain VALUES (1, 1), (1, 1), (1, 2)");
        run("DELETE FROM default.plain WHERE n = 2");
        assertRows("TABLE default.plain", "VALUES (1, 1), (1, 1)");
    }

    @Test
    void thePast() {
        run("CREATE TABLE past AS SELECT 1 n");
        String then =
                "TIMESTAMP '" + Instant.now().toString().replace("T", " ").replace("Z", " UTC'");
        run("UPDATE past SET n = 2");
        assertRows(
                "SELECT * FROM past, (SELECT sum(n) FROM past FOR TIMESTAMP AS OF " + then + ")",
                "VALUES (2, BIGINT '1')");
        run("TRUNCATE TABLE past");
        assertRows("SELECT * FROM past FOR TIMESTAMP AS OF " + then, "VALUES 1");
        assertFails(
                "SELECT * FROM past FOR TIMESTAMP AS OF DATE '2001-01-01'", "tpch.past", "history");
    }

    /** The scan of one table waits for the other's, during which it is written to. */
    @Test
    void allTablesOfAQueryAreReadAtOneTime() {
        run("CREATE TABLE early AS SELECT BIGINT '1' n");
        run("CREATE TABLE late AS SELECT 1 + orderkey % 2 n FROM tpch.tiny.orders");
        String query = "SELECT count(*) FROM late WHERE n IN (SELECT n FROM early WHERE hook(n))";
        Hook.ONCE.set(() -> run("INSERT INTO late VALUES 1"));
        assertThat(runner.execute(with("dynamic_filter_wait_ms", 60_000), query).getOnlyValue())
                .isEqualTo(7500L);
        assertThat(run(query).getOnlyValue()).isEqualTo(7501L);
    }

    @Test
    void aScanOutlivesItsLeader() {
        String rows = "(SELECT orderkey k, rpad(comment, 1000, clerk) text FROM tpch.tiny.orders)";
        String query = "SELECT count(*), checksum(k), checksum(text) FROM %s WHERE hook(k)";
        run("CREATE TABLE long WITH (primary_key = ARRAY['k'], hash_partitions = ARRAY[]) AS "
                + rows);
        var expected = run(query.formatted(rows)).getMaterializedRows();
        Hook.ONCE.set(() -> cluster.killLeader("tpch.long"));
        try {
            assertThat(run(query.formatted("long")).getMaterializedRows()).isEqualTo(expected);
            assertThat(Hook.ONCE.get()).isNull();
        } finally {
            cluster.revive();
        }
    }
}
