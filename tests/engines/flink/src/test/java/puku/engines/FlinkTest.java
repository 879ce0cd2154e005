package puku.engines;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kudu.connector.KuduTableInfo;
import org.apache.flink.connector.kudu.connector.reader.KuduReaderConfig;
import org.apache.flink.connector.kudu.source.KuduSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.CloseableIterator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

import puku.compat.LocalCluster;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** flink-connector-kudu, with each job on a cluster inside this process. */
class FlinkTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private final StreamExecutionEnvironment streams =
            StreamExecutionEnvironment.createLocalEnvironment(
                    1,
                    Configuration.fromMap(Map.of(
                            "rest.address", "127.0.0.1",
                            "rest.bind-address", "127.0.0.1",
                            "jobmanager.rpc.address", "127.0.0.1",
                            "jobmanager.bind-host", "127.0.0.1",
                            "taskmanager.host", "127.0.0.1",
                            "taskmanager.bind-host", "127.0.0.1")));
    private final StreamTableEnvironment tables = StreamTableEnvironment.create(streams);

    @Test
    void createsATable() throws Exception {
        createNames("created");
        var table = CLUSTER.client().openTable("created");
        assertEquals(3, table.getNumReplicas());
        assertEquals("id", table.getSchema().getPrimaryKeyColumns().get(0).getName());
        assertEquals(3, CLUSTER.client().newScanTokenBuilder(table).build().size());
    }

    @Test
    void sinksAChangelog() throws Exception {
        createNames("sunk");
        var changes = streams.fromData(
                Types.ROW(Types.INT, Types.STRING),
                Row.ofKind(RowKind.UPDATE_BEFORE, 1, "a"),
                Row.ofKind(RowKind.UPDATE_AFTER, 1, "updated"),
                Row.ofKind(RowKind.DELETE, 2, "b"),
                Row.ofKind(RowKind.DELETE, 3, "c"),
                Row.ofKind(RowKind.INSERT, 3, "back"),
                Row.ofKind(RowKind.INSERT, 4, null));
        Schema keyed = Schema.newBuilder()
                .column("f0", "INT NOT NULL")
                .column("f1", "STRING")
                .primaryKey("f0")
                .build();
        tables.fromChangelogStream(changes, keyed).executeInsert("sunk").await();
        assertRows(
                "SELECT * FROM sunk",
                List.of(Row.of(1, "updated"), Row.of(3, "back"), Row.of(4, null)));
    }

    @Test
    void scansDiskAndMemory() throws Exception {
        createNames("scanned");
        List<Row> rows = IntStream.range(0, 5000)
                .mapToObj(id -> Row.of(id, "name " + id % 7))
                .toList();
        write("scanned", rows.subList(0, 4000));
        CLUSTER.flush("scanned");
        write("scanned", rows.subList(4000, 5000));
        assertRows("SELECT * FROM scanned", rows);
        assertRows(
                "SELECT id FROM scanned WHERE id > 3990 AND id <= 4010 AND name = 'name 3'",
                List.of(Row.of(3993), Row.of(4000), Row.of(4007)));
    }

    @Test
    void joinsByLookup() throws Exception {
        createNames("names");
        tables.createTemporaryView(
                "clicks",
                tables.fromDataStream(
                        streams.fromData(3, 9, 1, 3),
                        Schema.newBuilder()
                                .columnByExpression("seen", "PROCTIME()")
                                .build()));
        assertRows(
                "SELECT f0, name FROM clicks LEFT JOIN names FOR SYSTEM_TIME AS OF clicks.seen ON f0 = id",
                List.of(Row.of(1, "a"), Row.of(3, "c"), Row.of(3, "c"), Row.of(9, null)));
    }

    /** The source reads a snapshot and then polls diff scans, so an unchanged row must not come again. */
    @Test
    void followsATable() throws Exception {
        createNames("followed");
        KuduSource<String> source = KuduSource.<String>builder()
                .setReaderConfig(KuduReaderConfig.Builder.setMasters(masters()).build())
                .setTableInfo(KuduTableInfo.forTable("followed"))
                .setRowResultConverter(row -> row.getInt("id") + " " + row.getString("name"))
                .setBoundedness(Boundedness.CONTINUOUS_UNBOUNDED)
                .setDiscoveryPeriod(Duration.ofMillis(200))
                .build();
        CloseableIterator<String> seen = streams.fromSource(
                        source, WatermarkStrategy.noWatermarks(), "followed", Types.STRING)
                .executeAndCollect();
        try {
            assertEquals(List.of("1 a", "2 b", "3 c"), take(seen, 3));
            write("followed", List.of(Row.of(2, "changed"), Row.of(4, "d")));
            assertEquals(List.of("2 changed", "4 d"), take(seen, 2));
            CLUSTER.flush("followed");
            write("followed", List.of(Row.of(1, "flushed")));
            assertEquals(List.of("1 flushed"), take(seen, 1));
        } finally {
            seen.close();
        }
    }

    /** The connector creates the table when it first writes to it. */
    private void createNames(String table) throws Exception {
        tables.executeSql(
                """
                CREATE TABLE %1$s (id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED)
                WITH ('connector' = 'kudu', 'masters' = '%2$s', 'table-name' = '%1$s',
                    'hash-columns' = 'id', 'hash-partitions' = '3', 'replicas' = '3')
                """
                        .formatted(table, masters()));
        write(table, List.of(Row.of(1, "a"), Row.of(2, "b"), Row.of(3, "c")));
    }

    private void write(String table, List<Row> rows) throws Exception {
        tables.fromDataStream(streams.fromData(rows, Types.ROW(Types.INT, Types.STRING)))
                .executeInsert(table)
                .await();
    }

    private void assertRows(String query, List<Row> expected) {
        List<String> rows = new ArrayList<>();
        tables.executeSql(query).collect().forEachRemaining(row -> rows.add(row.toString()));
        assertEquals(
                expected.stream().map(Row::toString).sorted().toList(),
                rows.stream().sorted().toList(),
                query);
    }

    private static List<String> take(CloseableIterator<String> rows, int count) {
        return IntStream.range(0, count).mapToObj(i -> rows.next()).sorted().toList();
    }

    private static String masters() {
        return CLUSTER.client().getMasterAddressesAsString();
    }
}
