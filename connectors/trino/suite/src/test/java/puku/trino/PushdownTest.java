package puku.trino;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.trino.Session;
import io.trino.testing.MaterializedRow;

import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Each query must answer as it does on the tpch connector, from no more rows than it needs. */
final class PushdownTest extends SharedRunnerTest {
    private static final int ROWS = 15_000;
    private static final int TABLETS = 4;
    private static final String SOURCE =
            """
            (SELECT orderkey k, custkey, orderstatus status, orderdate day, comment,
                CAST(totalprice AS decimal(12, 2)) price, CAST(custkey % 100 AS smallint) small,
                nullif(CAST(orderkey % 7 AS integer), 0) sparse, CAST(custkey AS decimal(30, 1)) wide,
                ARRAY[nan(), infinity(), -0e0, 0e0, 1.5e0, NULL][orderkey % 6 + 1] odd,
                CAST(custkey AS real) single, custkey % 2 = 0 even
            FROM tpch.tiny.orders)""";

    @BeforeAll
    static void load() {
        run(
                "CREATE TABLE pushed WITH (primary_key = ARRAY['k'], hash_partitions = ARRAY['k:4']) AS "
                        + SOURCE);
        cluster.puku("table", "flush", "tpch.pushed");
    }

    @Test
    void everyColumnIsDecoded() {
        check(
                "SELECT checksum(ROW(k, custkey, status, day, comment, price, small, sparse, wide, odd, single, even)) FROM %s");
    }

    @Test
    void onlyMatchesAreSent() {
        for (String condition : List.of(
                "k = 7",
                "k BETWEEN 100 AND 200",
                "k IN (1, 2, 3, 70, 999, 5000)",
                "k < 10 OR k > 59900 OR k = 4000",
                "k <> 7 AND k < 40",
                "status <> 'O' AND status <> 'F'",
                "comment LIKE 'furiously%'",
                "sparse IS NULL",
                "(sparse IS NULL OR sparse > 5) AND (day < DATE '1992-02-01' OR day > DATE '1998-07-01')",
                "price > 400000.005",
                "wide >= 1499 AND NOT even",
                "single <= 3",
                "small > BIGINT '98'",
                "odd = 0",
                "odd IN (-0e0, 1.5e0)",
                "odd > 0",
                "odd <= infinity()",
                "odd IS NOT NULL",
                "k > 5 AND k < 3")) {
            String query = "SELECT k FROM %s WHERE " + condition.replace("%", "%%");
            assertThat(check(query))
                    .as(condition)
                    .isEqualTo(run(query.formatted(SOURCE)).getRowCount());
        }
    }

    @Test
    void whatTheServersCannotApplyIsLeftToTheEngine() {
        String ranges = IntStream.range(0, 20)
                .mapToObj(i -> "price BETWEEN %d AND %d".formatted(1000 + 100 * i, 1050 + 100 * i))
                .collect(Collectors.joining(" OR "));
        assertThat(check("SELECT k FROM %s WHERE " + ranges))
                .isEqualTo(run("SELECT k FROM pushed WHERE price BETWEEN 1000 AND 2950")
                        .getRowCount());
        assertThat(check("SELECT k FROM %s WHERE k = 1 OR custkey = 1")).isEqualTo(ROWS);
        check("SELECT k FROM %s WHERE odd <> 1.5e0");
        check("SELECT k FROM %s WHERE NOT odd > 0");
    }

    @Test
    void limitsAndTheLowestKeys() {
        assertThat(check("SELECT count(*) FROM (SELECT * FROM %s LIMIT 5)"))
                .isLessThanOrEqualTo(5 * TABLETS);
        assertThat(check("SELECT * FROM %s WHERE status = 'P' ORDER BY k LIMIT 5"))
                .isEqualTo(5 * TABLETS);
        assertThat(check("SELECT k FROM %s ORDER BY k DESC LIMIT 5")).isEqualTo(ROWS);
        assertThat(check("SELECT k FROM %s ORDER BY custkey, k LIMIT 5")).isEqualTo(ROWS);
        check("SELECT k FROM (SELECT * FROM %s ORDER BY k LIMIT 50) WHERE status = 'F'");
    }

    @Test
    void theOrderMayLeaveOutWhatAFilterFixes() {
        run(
                "CREATE TABLE paired WITH (primary_key = ARRAY['status', 'k'], hash_partitions = ARRAY[])"
                        + " AS SELECT status, k FROM pushed");
        Map.of("= 'P'", 5, "IN ('F', 'O', 'P')", ROWS).forEach((condition, rows) -> {
            String query = "SELECT k FROM %s WHERE status " + condition + " ORDER BY k LIMIT 5";
            assertRows(query.formatted("paired"), query.formatted(SOURCE));
            assertThat(received(runner.getDefaultSession(), query.formatted("paired")))
                    .isEqualTo((long) rows);
        });
    }

    @Test
    void aggregates() {
        String all =
                "count(*), count(sparse), sum(k), sum(small), avg(sparse), sum(price), avg(price),"
                        + " sum(wide), avg(single), min(comment), max(comment), max(day), min(day), min(day),"
                        + " max(even), min(odd), sum(odd)";
        assertThat(check("SELECT " + all + " FROM %s")).isEqualTo(1);
        assertThat(check("SELECT " + all + " FROM %s WHERE k < 0")).isEqualTo(1);
        assertThat(check("SELECT status, sparse, " + all + " FROM %s WHERE k <> 7 GROUP BY 1, 2"))
                .isEqualTo(21);
        assertThat(check("SELECT DISTINCT status FROM %s")).isEqualTo(3);
        assertThat(check("SELECT count(*) FROM %s GROUP BY odd")).isEqualTo(5);
        assertThat(check("SELECT max(odd) FROM %s")).isEqualTo(ROWS);
        assertThat(check("SELECT comment, count(*) FROM %s GROUP BY 1")).isEqualTo(ROWS);
        assertThat(check("SELECT count(*) FROM %s WHERE length(comment) = 30")).isEqualTo(ROWS);
        assertThat(received(
                        with("aggregation_pushdown_enabled", false), "SELECT count(*) FROM pushed"))
                .isEqualTo(ROWS);
    }

    @Test
    void productsOfDecimals() {
        for (String product : List.of(
                "price * price",
                "price * (1 - price) * (1.5 + price)",
                "-2.125 * (sparse - 200000.0) * k",
                "(small - 50.0) * 3",
                "k * (0.07 - price + 1)")) {
            String sums = "SELECT status, sum(X), avg(X) FROM %s GROUP BY 1".replace("X", product);
            assertThat(check(sums)).as(product).isEqualTo(3);
            assertThat(check("SELECT k, " + product + " FROM %s")).isEqualTo(ROWS);
        }
        assertThat(check("SELECT sum(price * sparse * small) FROM %s")).isEqualTo(1);
        check("SELECT k, sparse * price * nullif(small, 3), price * small * sparse FROM %s");
        assertThat(check("SELECT sum(price * price) FROM %s WHERE k < 0")).isEqualTo(1);
        for (String left : List.of(
                "avg(price * sparse * small)",
                "max(price * price)",
                "sum(price * small * small * small)",
                "sum(price + price * price)",
                "sum(price * (price + 0.001))",
                "sum(CAST(price AS decimal(12, 1)) * price)",
                "sum(price * price / 3)",
                "sum(wide * small)")) {
            assertThat(check("SELECT " + left + " FROM %s")).as(left).isEqualTo(ROWS);
        }
        check("SELECT count(*) FROM (SELECT price * price p FROM %s) WHERE p > 1000000000");
        assertFails("SELECT sum(CAST(price AS decimal(5, 2)) * price) FROM pushed", "Cannot cast");
    }

    @Test
    void aSumThatOverflowsFails() {
        run("CREATE TABLE huge AS SELECT * FROM (VALUES 9223372036854775807, 1) t (n)");
        assertFails("SELECT sum(n) FROM huge", "sum(n)", "overflows bigint");
        assertRows("SELECT avg(n) FROM huge", "VALUES 4611686018427387904e0");
    }

    @Test
    void aJoinSendsItsKeysToTheServers() {
        Session patient = with("dynamic_filter_wait_ms", 60_000);
        for (String column : List.of("k", "small")) {
            String query = "SELECT k FROM %s JOIN tpch.tiny.nation n ON " + column
                    + " = n.nationkey WHERE n.name LIKE '%%AN'";
            check(query);
            assertThat(received(patient, query.formatted("pushed")))
                    .isEqualTo(25 + run(query.formatted(SOURCE)).getRowCount());
        }
    }

    @Test
    void tabletsAreCutByKey() {
        String query = "SELECT count(DISTINCT k), count(*) FROM pushed";
        var result = runner.executeWithPlan(with("split_bytes", 10_000), query);
        assertThat(result.result().getMaterializedRows().getFirst().getFields())
                .containsOnly((long) ROWS);
        assertThat(runner.getCoordinator()
                        .getQueryManager()
                        .getFullQueryInfo(result.queryId())
                        .getQueryStats()
                        .getOperatorSummaries())
                .filteredOn(operator -> operator.getOperatorType().contains("Scan"))
                .allMatch(scan -> scan.getTotalDrivers() > TABLETS)
                .isNotEmpty();
    }

    @Test
    void statisticsFollowFilters() {
        List<MaterializedRow> all =
                run("SHOW STATS FOR (SELECT custkey, sparse FROM pushed)").getMaterializedRows();
        assertThat((double) all.get(0).getField(2)).isCloseTo(1000, withinPercentage(10));
        assertThat((double) all.get(1).getField(3)).isCloseTo(1 / 7.0, withinPercentage(10));
        assertThat((double) all.get(2).getField(4)).isCloseTo(ROWS, withinPercentage(10));
        MaterializedRow some =
                run("SHOW STATS FOR (SELECT k FROM pushed WHERE day < DATE '1995-04-01')")
                        .getMaterializedRows()
                        .getLast();
        assertThat((double) some.getField(4)).isCloseTo(ROWS / 2.0, withinPercentage(20));
    }

    /** The table's place is %s. Gives the rows received. */
    private static long check(String query) {
        assertRows(query.formatted("pushed"), query.formatted(SOURCE));
        return received(runner.getDefaultSession(), query.formatted("pushed"));
    }
}
