package puku.cdc;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.apache.flink.cdc.common.data.DateData;
import org.apache.flink.cdc.common.data.RecordData;
import org.apache.flink.cdc.common.data.TimeData;
import org.apache.flink.cdc.common.data.TimestampData;
import org.apache.flink.cdc.common.event.AddColumnEvent;
import org.apache.flink.cdc.common.event.AlterColumnTypeEvent;
import org.apache.flink.cdc.common.event.CreateTableEvent;
import org.apache.flink.cdc.common.event.DataChangeEvent;
import org.apache.flink.cdc.common.event.DropColumnEvent;
import org.apache.flink.cdc.common.event.Event;
import org.apache.flink.cdc.common.event.RenameColumnEvent;
import org.apache.flink.cdc.common.event.TableId;
import org.apache.flink.cdc.common.function.HashFunction;
import org.apache.flink.cdc.common.pipeline.PipelineOptions;
import org.apache.flink.cdc.common.schema.Column;
import org.apache.flink.cdc.common.schema.Schema;
import org.apache.flink.cdc.common.types.DataType;
import org.apache.flink.cdc.common.types.DataTypes;
import org.apache.flink.cdc.common.utils.SchemaUtils;
import org.apache.kudu.client.KuduTable;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

import puku.client.Credentials;
import puku.client.PukuClient;
import puku.client.layout.Partitioning;
import puku.testing.TestCluster;

import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The smoke test: real servers, and no Flink job. */
final class SinkTest {
    private static final Schema PLAIN = Schema.newBuilder()
            .physicalColumn("id", DataTypes.INT())
            .physicalColumn("price", DataTypes.DECIMAL(6, 2))
            .primaryKey("id")
            .build();

    private static TestCluster cluster;
    private static PukuClient client;

    @BeforeAll
    static void start() {
        cluster = new TestCluster();
        client = new PukuClient(cluster.masters());
    }

    @AfterAll
    static void stop() {
        client.close();
        cluster.close();
    }

    @Test
    void everyChangeSurvivesAReplay() {
        Script script = Script.tour("tour");
        Stage stage = new Stage(cluster, Map.of());
        for (int from : new int[] {0, 1}) {
            stage.play(script, from, script.events.size());
            script.assertCopied(client, "from " + from);
        }
    }

    @Test
    void aSecureClusterTakesTheTokenOfAFile() {
        try (TestCluster secure = TestCluster.secure()) {
            secure.puku("grant", "admin", "*", "--to", "cdc");
            String file = secure.tokenFile("cdc");
            Script script = Script.tour("tour");
            new Stage(secure, Map.of("ca", secure.ca(), "token-file", file))
                    .play(script, 0, script.events.size());
            try (PukuClient reader =
                    new PukuClient(secure.masters(), new Credentials(secure.ca(), file))) {
                script.assertCopied(reader, "under TLS");
            }
        }
    }

    @Test
    void optionsShapeATableAndDefaultsFillItsRows() {
        TableId id = TableId.parse("zoo.all");
        Schema schema = Schema.newBuilder()
                .physicalColumn("at", DataTypes.TIMESTAMP(6))
                .physicalColumn("tag", DataTypes.VARBINARY(4))
                .physicalColumn("nap", DataTypes.TIME(3))
                .physicalColumn("day", DataTypes.DATE())
                .physicalColumn("name", DataTypes.VARCHAR(4).notNull())
                .primaryKey("day", "tag")
                .build();
        RecordData row = Script.record(
                schema,
                TimestampData.fromMillis(-1, 2000),
                new byte[] {0, -1},
                TimeData.fromMillisOfDay(36_000_000),
                DateData.fromEpochDay(1),
                null);
        new Stage(
                        cluster,
                        Map.of(
                                "create.replicas",
                                "1",
                                "create.history",
                                "1h",
                                "create.buckets",
                                "9",
                                "create[zoo.all].hash-partitions",
                                "tag:2",
                                "create[zoo.all].range-columns",
                                "day",
                                "create[zoo.all].ranges",
                                "..1980-01-01; 1980-01-01..",
                                "create[other].history",
                                "2h"))
                .play(
                        1,
                        new CreateTableEvent(id, schema),
                        DataChangeEvent.insertEvent(id, row),
                        new AddColumnEvent(
                                id,
                                List.of(
                                        added(
                                                "seen",
                                                DataTypes.TIMESTAMP_LTZ(0),
                                                "2020-01-01 12:00:00"),
                                        added("cost", DataTypes.DECIMAL(4, 2), "1.5"),
                                        added("legs", DataTypes.TINYINT().notNull(), null),
                                        added(
                                                "born",
                                                DataTypes.TIMESTAMP(0),
                                                "CURRENT_TIMESTAMP"))));
        assertEquals(
                "day,tag,at,nap,name,seen,cost,legs,born\n"
                        + "1970-01-02,\\x00ff,1969-12-31T23:59:59.999002Z,10:00:00,,2020-01-01T10:00:00Z,1.50,0,\n",
                cluster.puku("scan", "zoo.all", "--format", "csv"));
        KuduTable table = client.open("zoo.all");
        assertEquals(List.of("tag:2"), Partitioning.of(table).hashes());
        assertEquals(
                List.of("..1980-01-01", "1980-01-01.."), Partitioning.of(table).ranges());
        assertEquals(1, table.getNumReplicas());
        assertEquals("1h", table.getExtraConfig().get("history"));
    }

    @Test
    void aLateDeleteLosesInAnOrderedTable() {
        TableId id = TableId.parse("ordered");
        Schema schema = Schema.newBuilder()
                .physicalColumn("id", DataTypes.INT())
                .physicalColumn("version", DataTypes.INT())
                .primaryKey("id")
                .build();
        new Stage(cluster, Map.of("create.merge.order-by", "version"))
                .play(
                        1,
                        new CreateTableEvent(id, schema),
                        DataChangeEvent.insertEvent(id, Script.record(schema, 1, 5)),
                        DataChangeEvent.insertEvent(id, Script.record(schema, 2, 5)),
                        DataChangeEvent.deleteEvent(id, Script.record(schema, 1, 4)),
                        DataChangeEvent.deleteEvent(id, Script.record(schema, 2, 6)));
        assertEquals("id,version\n1,5\n", cluster.puku("scan", "ordered", "--format", "csv"));
    }

    @Test
    void errorsNameTheTableTheColumnAndTheCause() {
        TableId id = TableId.parse("strict");
        Event create = new CreateTableEvent(id, PLAIN);
        assertFails(
                "table \"strict\": it has no primary key",
                new CreateTableEvent(
                        id,
                        Schema.newBuilder()
                                .physicalColumn("id", DataTypes.INT())
                                .build()));
        assertFails(
                "table \"strict\": column \"price\" is decimal(6, 2), which cannot be widened to hold DECIMAL(8, 3)",
                create,
                new AlterColumnTypeEvent(id, Map.of("price", DataTypes.DECIMAL(8, 3))));
        assertFails(
                "table \"strict\": column \"id\" is in the primary key",
                new DropColumnEvent(id, List.of("id")));
        assertFails(
                "table \"strict\": it exists with the key [id], but its source has [price]",
                new CreateTableEvent(
                        id,
                        Schema.newBuilder()
                                .setColumns(PLAIN.getColumns())
                                .primaryKey("price")
                                .build()));
        assertFails("\"price\"", new RenameColumnEvent(id, Map.of("id", "price")));
        assertEquals(
                0,
                Journal.read(client, PipelineOptions.PIPELINE_NAME.defaultValue(), "strict")
                        .position());
        assertFails(
                "table \"strict\": an update changes a key",
                create,
                DataChangeEvent.updateEvent(
                        id, Script.record(PLAIN, 1, null), Script.record(PLAIN, 2, null)));
    }

    @Test
    void equalBinaryKeysGoToOneWriter() {
        TableId id = TableId.parse("t");
        Schema schema = Schema.newBuilder()
                .physicalColumn("id", DataTypes.BINARY(1))
                .primaryKey("id")
                .build();
        HashFunction<DataChangeEvent> hash = new Distribution(true).getHashFunction(id, schema);
        Set<Integer> writers = new HashSet<>();
        for (byte key = 0; key < 32; key++) {
            RecordData row = Script.record(schema, (Object) new byte[] {key});
            int writer = hash.hashcode(DataChangeEvent.insertEvent(id, row)) % 4;
            assertEquals(writer, hash.hashcode(DataChangeEvent.deleteEvent(id, row)) % 4);
            writers.add(writer);
        }
        assertEquals(Set.of(0, 1, 2, 3), writers);
    }

    @Test
    void aKeyColumnMayBeRenamed() {
        TableId id = TableId.parse("rekeyed");
        RenameColumnEvent rename = new RenameColumnEvent(id, Map.of("id", "number"));
        DataChangeEvent insert = DataChangeEvent.insertEvent(id, Script.record(PLAIN, 1, null));
        Schema renamed = SchemaUtils.applySchemaChangeEvent(PLAIN, rename);
        assertTrue(new Distribution(true).getHashFunction(id, renamed).hashcode(insert) >= 0);
        new Stage(cluster, Map.of()).play(1, new CreateTableEvent(id, PLAIN), rename, insert);
        assertEquals("number,price\n1,\n", cluster.puku("scan", "rekeyed", "--format", "csv"));
    }

    private static AddColumnEvent.ColumnWithPosition added(
            String name, DataType type, String value) {
        return AddColumnEvent.last(Column.physicalColumn(name, type, null, value));
    }

    private static void assertFails(String expected, Event... events) {
        Stage stage = new Stage(cluster, Map.of("distribute-by", "key"));
        String message = assertThrows(RuntimeException.class, () -> stage.play(2, events))
                .toString();
        assertTrue(message.contains(expected), message);
    }
}
