package puku.engines;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import puku.compat.LocalCluster;

import java.nio.file.Path;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;

/** Trino's own Kudu connector. Answers about orders are held to those of the tpch connector. */
class TrinoTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final String HASHED =
            "partition_by_hash_columns = ARRAY['id'], partition_by_hash_buckets = 2";

    private static Trino trino;

    @BeforeAll
    static void loadOrders(@TempDir Path folder) throws Exception {
        trino = new Trino(folder, Map.of("kudu", "kudu.client.master-addresses=" + masters()));
        trino.awaitStart();
        trino.execute(
                """
                CREATE TABLE orders (
                    id bigint WITH (primary_key = true), custkey bigint, status varchar,
                    price decimal(12, 2), weight double, placed timestamp(3),
                    clerk varchar WITH (nullable = true))
                WITH (%s, number_of_replicas = 3, partition_by_range_columns = ARRAY['id'],
                    range_partitions = '[{"lower": null, "upper": 30000}, {"lower": 30000, "upper": null}]')
                """
                        .formatted(HASHED));
        // Half on disk and half in memory, in every tablet.
        assertEquals(
                7500,
                trino.execute("INSERT INTO orders "
                        + generated("SELECT * FROM orders WHERE id % 2 = 0")));
        CLUSTER.flush("orders");
        assertEquals(
                7500,
                trino.execute("INSERT INTO orders "
                        + generated("SELECT * FROM orders WHERE id % 2 = 1")));
    }

    @AfterAll
    static void stopTrino() throws Exception {
        if (trino != null) {
            trino.stop();
        }
    }

    /** The engine filters again, so only its count of rows shows a server that sends too many. */
    @ParameterizedTest
    @ValueSource(
            strings = {
                "true",
                "id = 30016",
                "id BETWEEN 29900 AND 30100",
                "id IN (1, 2, 8, 59975)",
                "status = 'P'",
                "custkey < 20 AND id >= 30000",
                "price > 400000.00",
                "weight <= 2000e0",
                "placed >= TIMESTAMP '1998-07-01 00:00:00.000'",
                "clerk IS NULL",
                "clerk LIKE 'Clerk#00000001%'"
            })
    void sendsTheMatchingRowsAndNoOthers(String predicate) throws SQLException {
        Trino.Answer answer =
                assertSameAsGenerated("SELECT * FROM orders WHERE " + predicate + " ORDER BY id");
        assertEquals(answer.rows().size(), answer.received());
    }

    @Test
    void countsWithoutColumns() throws SQLException {
        assertRows("SELECT count(*) FROM orders", "15000");
    }

    @Test
    void joinsTablesMadeFromQueries() throws SQLException {
        assertEquals(
                1500, trino.execute("CREATE TABLE customer AS SELECT * FROM tpch.tiny.customer"));
        String query =
                """
                SELECT n.name, count(*), sum(price), max(c.acctbal)
                FROM orders JOIN customer c USING (custkey) JOIN tpch.tiny.nation n USING (nationkey)
                WHERE mktsegment = 'BUILDING' GROUP BY 1 ORDER BY 1
                """;
        assertSameAsGenerated(query);
        assertSameAsGenerated(
                "SELECT a.id, b.id FROM orders a JOIN orders b ON a.id = b.custkey WHERE a.status = 'P' ORDER BY 1, 2");
    }

    @Test
    void insertsUpdatesAndDeletes() throws SQLException {
        createNames("changed");
        assertEquals(2, trino.execute("INSERT INTO changed VALUES (1, 'again'), (4, NULL)"));
        assertEquals(1, trino.execute("UPDATE changed SET name = upper(name) WHERE id = 2"));
        assertEquals(1, trino.execute("UPDATE changed SET id = 40 WHERE name IS NULL"));
        assertEquals(1, trino.execute("DELETE FROM changed WHERE name = 'c'"));
        assertRows("SELECT * FROM changed ORDER BY id", "1 again", "2 B", "40 null");
    }

    @Test
    void merges() throws SQLException {
        createNames("merged");
        assertEquals(
                3,
                trino.execute(
                        """
                MERGE INTO merged t USING (VALUES (1, NULL), (2, 'x'), (4, 'd')) s (id, name) ON t.id = s.id
                WHEN MATCHED AND s.name IS NULL THEN DELETE
                WHEN MATCHED THEN UPDATE SET name = t.name || s.name
                WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.name)
                """));
        assertRows("SELECT * FROM merged ORDER BY id", "2 bx", "3 c", "4 d");
    }

    @Test
    void addsRenamesAndDropsColumns() throws SQLException {
        createNames("altered");
        trino.execute("ALTER TABLE altered ADD COLUMN size integer WITH (nullable = true)");
        trino.execute("INSERT INTO altered VALUES (4, 'd', 7)");
        trino.execute("ALTER TABLE altered RENAME COLUMN name TO label");
        assertRows("SELECT label, size FROM altered WHERE id > 2 ORDER BY id", "c null", "d 7");
        trino.execute("ALTER TABLE altered DROP COLUMN label");
        assertRows("SELECT * FROM altered WHERE id > 2 ORDER BY id", "3 null", "4 7");
        trino.execute("ALTER TABLE altered ADD COLUMN label varchar WITH (nullable = true)");
        assertRows("SELECT count(*), count(label) FROM altered", "4 0");
    }

    @Test
    void renamesAndDropsATable() throws SQLException {
        createNames("named_first");
        trino.execute("ALTER TABLE named_first RENAME TO named_second");
        assertRows("SHOW TABLES LIKE 'named%'", "named_second");
        assertRows("SELECT name FROM named_second ORDER BY id", "a", "b", "c");
        trino.execute("DROP TABLE named_second");
        assertRows("SHOW TABLES LIKE 'named%'");
    }

    @Test
    void addsAndDropsRanges() throws SQLException {
        trino.execute(
                """
                CREATE TABLE ranged (id integer WITH (primary_key = true))
                WITH (partition_by_range_columns = ARRAY['id'], range_partitions = '[{"lower": 0, "upper": 10}]')
                """);
        trino.execute(
                "CALL kudu.system.add_range_partition('default', 'ranged', '{\"lower\": 10, \"upper\": 20}')");
        trino.execute("INSERT INTO ranged VALUES 0, 9, 10, 19");
        assertRows("SELECT id FROM ranged ORDER BY id", "0", "9", "10", "19");
        trino.execute(
                "CALL kudu.system.drop_range_partition('default', 'ranged', '{\"lower\": 0, \"upper\": 10}')");
        assertRows("SELECT id FROM ranged ORDER BY id", "10", "19");
    }

    private static void createNames(String table) throws SQLException {
        trino.execute(
                "CREATE TABLE %s (id integer WITH (primary_key = true), name varchar WITH (nullable = true)) WITH (%s)"
                        .formatted(table, HASHED));
        assertEquals(
                3, trino.execute("INSERT INTO " + table + " VALUES (1, 'a'), (2, 'b'), (3, 'c')"));
    }

    /** The same query with tpch's tables in place of ours. */
    private static String generated(String query) {
        return """
                WITH customer AS (SELECT * FROM tpch.tiny.customer),
                    orders (id, custkey, status, price, weight, placed, clerk) AS (
                        SELECT orderkey, custkey, orderstatus, CAST(totalprice AS decimal(12, 2)), totalprice,
                            CAST(orderdate AS timestamp(3)), IF(orderkey % 97 > 0, clerk)
                        FROM tpch.tiny.orders)
                """
                + query;
    }

    private static Trino.Answer assertSameAsGenerated(String query) throws SQLException {
        Trino.Answer answer = trino.query(query);
        assertFalse(answer.rows().isEmpty(), query);
        assertEquals(trino.query(generated(query)).rows(), answer.rows(), query);
        return answer;
    }

    private static void assertRows(String query, String... expected) throws SQLException {
        assertEquals(List.of(expected), trino.query(query).rows(), query);
    }

    private static String masters() {
        return CLUSTER.client().getMasterAddressesAsString();
    }
}
