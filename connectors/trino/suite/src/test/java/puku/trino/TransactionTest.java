package puku.trino;

import static io.trino.spi.StandardErrorCode.TRANSACTION_CONFLICT;
import static io.trino.testing.assertions.Assert.assertEventually;
import static io.trino.testing.assertions.TrinoExceptionAssert.assertTrinoExceptionThrownBy;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.airlift.units.Duration;
import io.trino.Session;

import org.junit.jupiter.api.Test;

import puku.testing.TestCluster;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** That a statement is all or nothing, whatever happens beside it. */
final class TransactionTest extends SharedRunnerTest {
    private static final String THREE = "(VALUES BIGINT '0', 1, 2) v (k)";

    /** The last of 15,000 keys is the bad one, which is in the writer's second batch. */
    @Test
    void aStatementThatFailsLeavesNothing() {
        run("CREATE TABLE intact WITH (primary_key = ARRAY['k']) AS"
                + " SELECT orderkey k, CAST('' AS varchar) s FROM tpch.tiny.orders");
        String bad = "rpad('', IF(k = 60000, 70000, 1), 'x')";
        String query = "SELECT k + 100000, " + bad + " FROM intact";
        for (String statement : List.of(
                "INSERT INTO intact " + query,
                "UPDATE intact SET s = " + bad,
                "MERGE INTO intact i USING (SELECT k FROM intact) v (j) ON k = j"
                        + " WHEN MATCHED AND k < 100 THEN DELETE"
                        + " WHEN MATCHED THEN UPDATE SET s = " + bad)) {
            assertFails(statement, "65536");
        }
        assertThatThrownBy(
                        () -> runner.execute(overwriting("table"), "INSERT INTO intact " + query))
                .hasMessageContaining("65536");
        assertFails("INSERT INTO intact VALUES (0, ''), (8, ''), (9, ''), (1, '')", "present");
        assertFails("DELETE FROM intact WHERE 1 / (60000 - k) >= 0", "Division by zero");
        run("EXPLAIN INSERT INTO intact VALUES (0, '')");
        assertEventually(new Duration(10, SECONDS), () -> assertThat(
                        cluster.puku("transaction", "list", "--format", "jsonl"))
                .isEmpty());
        assertRows(
                "SELECT count(*), max(k), max(length(s)) FROM intact",
                "VALUES (BIGINT '15000', BIGINT '60000', BIGINT '0')");
    }

    @Test
    void aReaderNeverSeesHalf() {
        run("CREATE TABLE accounts WITH (primary_key = ARRAY['k']) AS"
                + " SELECT custkey k, BIGINT '10' n FROM tpch.tiny.customer");
        CompletableFuture<Void> writes = CompletableFuture.runAsync(() -> {
            for (int round = 0; round < 3; round++) {
                run("UPDATE accounts SET n = n + IF(k % 2 = 0, 7, -7)");
                runner.execute(
                        overwriting("table"),
                        "INSERT INTO accounts SELECT k + 700, n FROM accounts");
            }
        });
        do {
            assertThat(run("SELECT count(*), sum(n) FROM accounts")
                            .getMaterializedRows()
                            .getFirst()
                            .getFields())
                    .containsExactly(1500L, 15000L);
        } while (!writes.isDone());
        writes.join();
        assertRows("SELECT min(k), min(n) FROM accounts", "VALUES (BIGINT '2101', BIGINT '-11')");
    }

    @Test
    void aStatementThatReadsItsTableLosesNoUpdate() {
        keyed("raced");
        Session upserting = with("on_conflict", "update");
        List<String> statements = List.of(
                "UPDATE raced SET n = n + 100 WHERE hook(k)",
                "DELETE FROM raced WHERE hook(k)",
                "MERGE INTO raced r USING " + THREE + " ON r.k = v.k"
                        + " WHEN MATCHED AND hook(r.n) THEN UPDATE SET n = n + 100",
                "INSERT INTO raced SELECT k, n + 100 FROM raced WHERE hook(k)");
        for (String statement : statements) {
            Hook.ONCE.set(() -> run("UPDATE raced SET n = n + 1 WHERE k = 1"));
            assertTrinoExceptionThrownBy(() -> runner.execute(upserting, statement))
                    .hasErrorCode(TRANSACTION_CONFLICT)
                    .hasMessageContaining("tpch.raced");
        }
        assertThat(rows("raced")).isEqualTo("0=0 1=4 2=0");
        Hook.ONCE.set(() -> run("UPDATE raced SET n = 1 WHERE k = 1"));
        run("UPDATE raced SET n = n + 100 WHERE k <> 1 AND hook(k)");
        assertThat(rows("raced")).isEqualTo("0=100 1=1 2=100");
    }

    @Test
    void anUpsertThatOnlyWritesComesAfterTheOthers() {
        keyed("blind");
        Hook.ONCE.set(() -> run("UPDATE blind SET n = 1"));
        runner.execute(with("on_conflict", "update"), "INSERT INTO blind " + some(0, 2, 2));
        assertThat(rows("blind")).isEqualTo("0=2 1=2 2=1");
    }

    @Test
    void ofTwoOverwritesOneRemainsWhole() {
        keyed("contested");
        Session session = overwriting("table");
        Hook.ONCE.set(() -> runner.execute(session, "INSERT INTO contested " + some(6, 9, 1)));
        runner.execute(session, "INSERT INTO contested " + some(1, 3, 2));
        assertThat(rows("contested")).isEqualTo("1=2 2=2");

        Hook.ONCE.set(() -> runner.execute(session, "INSERT INTO contested " + some(5, 7, 3)));
        assertTrinoExceptionThrownBy(() -> runner.execute(
                        session, "INSERT INTO contested SELECT * FROM contested WHERE hook(k)"))
                .hasErrorCode(TRANSACTION_CONFLICT);
        assertThat(rows("contested")).isEqualTo("5=3 6=3");
    }

    @Test
    void anOverwriteOfRangesSparesThoseNotWrittenTo() {
        run("CREATE TABLE ranged WITH (primary_key = ARRAY['k'], hash_partitions = ARRAY['k:2'],"
                + " range_columns = ARRAY['k'], ranges = ARRAY['..2', '2..5', '5..']) AS "
                + some(0, 6, 0));
        runner.execute(overwriting("ranges"), "INSERT INTO ranged VALUES (3, 1)");
        assertThat(rows("ranged")).isEqualTo("0=0 1=0 3=1 5=0");
    }

    @Test
    void anOlderClusterIsWrittenToOnlyWithoutTransactions() {
        try (TestCluster older = TestCluster.atLevel(3)) {
            runner.createCatalog("older", "puku", Map.of("puku.masters", older.masters()));
            String create = "CREATE TABLE older.default.t AS SELECT 1 n";
            assertFails(create, "level", "atomic to false");
            Session.SessionBuilder loose = Session.builder(runner.getDefaultSession())
                    .setCatalogSessionProperty("older", "atomic", "false");
            runner.execute(loose.build(), "CREATE TABLE older.default.u AS SELECT 1 n");
            runner.execute(loose.build(), "UPDATE older.default.u SET n = 2");
            loose.setCatalogSessionProperty("older", "insert_overwrites", "table");
            assertThatThrownBy(() ->
                            runner.execute(loose.build(), "INSERT INTO older.default.u VALUES 3"))
                    .hasMessageContaining("needs a transaction");
            assertRows("TABLE older.default.u", "VALUES 2");
            run("DROP CATALOG older");
        }
    }

    private static Session overwriting(String what) {
        return with("insert_overwrites", what);
    }

    private static void keyed(String table) {
        run("CREATE TABLE " + table + " WITH (primary_key = ARRAY['k']) AS " + some(0, 3, 0));
    }

    /** The keys from one up to another, each with that value. It calls the hook. */
    private static String some(int from, int to, int value) {
        return ("SELECT nationkey k, %d n FROM tpch.tiny.nation"
                        + " WHERE nationkey >= %d AND nationkey < %d AND hook(nationkey)")
                .formatted(value, from, to);
    }

    private static Object rows(String table) {
        return run("SELECT listagg(format('%s=%s', k, n), ' ') WITHIN GROUP (ORDER BY k) FROM "
                        + table)
                .getOnlyValue();
    }
}
