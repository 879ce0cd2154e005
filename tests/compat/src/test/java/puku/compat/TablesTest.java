package puku.compat;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.compat.Rows.assertSameRows;
import static puku.compat.Rows.hashed;
import static puku.compat.Rows.key;
import static puku.compat.Rows.nullable;
import static puku.compat.Rows.oneTablet;
import static puku.compat.Rows.row;
import static puku.compat.Rows.with;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.ColumnSchema.CompressionAlgorithm;
import org.apache.kudu.ColumnSchema.Encoding;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduScanToken;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.KuduTableStatistics;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.RangePartitionBound;
import org.apache.kudu.client.Status;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Creating, partitioning, listing, opening and dropping tables. */
class TablesTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final Schema SCHEMA = new Schema(List.of(
            key("day", Type.INT32), key("host", Type.STRING), nullable("load", Type.DOUBLE)));

    private final KuduClient client = CLUSTER.client();

    static Stream<Arguments> partitionings() {
        return Stream.of(
                Arguments.of("none", oneTablet(), 1),
                Arguments.of("hash", hashed("host", 4), 4),
                Arguments.of(
                        "seeded",
                        new CreateTableOptions().addHashPartitions(List.of("host", "day"), 3, 42),
                        3),
                Arguments.of(
                        "two_hashes", hashed("host", 2).addHashPartitions(List.of("day"), 3), 6),
                Arguments.of(
                        "splits",
                        byDay(new CreateTableOptions()).addSplitRow(day(0)).addSplitRow(day(7)),
                        3),
                Arguments.of(
                        "hash_and_range",
                        byDay(hashed("host", 3))
                                .addRangePartition(day(-50), day(0))
                                .addRangePartition(day(0), day(50)),
                        6));
    }

    /** The client routes each row by itself, and a tablet refuses a row that is not its own. */
    @ParameterizedTest(name = "{0}")
    @MethodSource("partitionings")
    void clientAndServersAgreeOnPartitions(String name, CreateTableOptions options, int tablets)
            throws Exception {
        KuduTable table = client.createTable(name, SCHEMA, options);
        List<List<Object>> rows = IntStream.range(-50, 50)
                .mapToObj(i -> row(i, "host" + i % 17, i * 0.5))
                .toList();
        Rows.write(
                client, rows.stream().map(row -> with(table.newInsert(), row)).toList());

        List<KuduScanToken> tokens = client.newScanTokenBuilder(table).build();
        assertEquals(tablets, tokens.size());
        List<List<Object>> found = new ArrayList<>();
        for (KuduScanToken token : tokens) {
            assertEquals(3, token.getTablet().getReplicas().size());
            assertTrue(found.addAll(Rows.drain(token.intoScanner(client))), "an empty tablet");
        }
        assertSameRows(rows, found, name);
    }

    @Test
    void rowsBetweenRangesAreRefused() throws Exception {
        CreateTableOptions options = byDay(hashed("host", 2))
                .addRangePartition(day(0), day(10))
                .addRangePartition(
                        day(20),
                        day(30),
                        RangePartitionBound.EXCLUSIVE_BOUND,
                        RangePartitionBound.INCLUSIVE_BOUND);
        KuduTable table = client.createTable("gaps", SCHEMA, options);
        assertEquals(
                List.of("0 <= VALUES < 10", "21 <= VALUES < 31"),
                table.getFormattedRangePartitions(30_000));
        assertEquals(
                List.of("absent", "ok", "ok", "absent", "absent", "ok", "ok", "absent"),
                Rows.apply(
                        client,
                        Stream.of(-1, 0, 9, 10, 20, 21, 30, 31)
                                .map(day -> with(table.newInsert(), row(day, "h")))
                                .toList()));
    }

    @Test
    void anotherClientOpensWhatWasCreated() throws Exception {
        List<ColumnSchema> columns = new ArrayList<>(List.of(key("id", Type.INT64)));
        for (Sample sample : Sample.values()) {
            columns.add(sample.column()
                    .nullable(columns.size() % 2 == 0)
                    .comment("of " + sample)
                    .build());
        }
        columns.add(new ColumnSchemaBuilder("hinted", Type.STRING)
                .defaultValue("none")
                .encoding(Encoding.PREFIX_ENCODING)
                .compressionAlgorithm(CompressionAlgorithm.LZ4)
                .desiredBlockSize(65_536)
                .build());
        Map<String, String> settings = Map.of("kudu.table.history_max_age_sec", "3600");
        CreateTableOptions options = oneTablet()
                .setNumReplicas(1)
                .setComment("pūkū")
                .setOwner("ana")
                .setExtraConfigs(settings);
        String id =
                client.createTable("described", new Schema(columns), options).getTableId();

        try (KuduClient other = CLUSTER.newClient()) {
            KuduTable table = other.openTable("described");
            assertEquals(columns, table.getSchema().getColumns());
            ColumnSchema hinted = table.getSchema().getColumn("hinted");
            assertEquals(
                    row("none", Encoding.PREFIX_ENCODING, CompressionAlgorithm.LZ4, 65_536),
                    row(
                            hinted.getDefaultValue(),
                            hinted.getEncoding(),
                            hinted.getCompressionAlgorithm(),
                            hinted.getDesiredBlockSize()));
            assertEquals(
                    row(id, 1, "pūkū", "ana", settings),
                    row(
                            table.getTableId(),
                            table.getNumReplicas(),
                            table.getComment(),
                            table.getOwner(),
                            table.getExtraConfig()));
        }
    }

    @Test
    void aDroppedTableFreesItsNameAndLosesItsRows() throws Exception {
        KuduTable first = client.createTable("listed_a", SCHEMA, oneTablet());
        client.createTable("listed_b", SCHEMA, oneTablet());
        Rows.write(client, List.of(with(first.newInsert(), row(1, "h"))));
        assertEquals(List.of("listed_a", "listed_b"), tablesLike("sted_"));

        client.deleteTable("listed_a");
        assertEquals(List.of("listed_b"), tablesLike("sted_"));
        assertFalse(client.tableExists("listed_a"));
        assertTrue(refusal(() -> client.openTable("listed_a")).isNotFound());
        assertTrue(refusal(() -> client.deleteTable("listed_a")).isNotFound());

        KuduTable second = client.createTable("listed_a", SCHEMA, oneTablet());
        assertNotEquals(first.getTableId(), second.getTableId());
        assertEquals(List.of(), Rows.scan(client.newScannerBuilder(second)));
    }

    @Test
    void aNameIsTakenOnce() throws Exception {
        client.createTable("taken", SCHEMA, oneTablet());
        assertTrue(
                refusal(() -> client.createTable("taken", SCHEMA, oneTablet())).isAlreadyPresent());
    }

    static Stream<Arguments> impossibleTables() {
        return Stream.of(
                Arguments.of("more replicas than servers", SCHEMA, oneTablet().setNumReplicas(5)),
                Arguments.of("an even number of replicas", SCHEMA, oneTablet().setNumReplicas(2)),
                Arguments.of("one bucket", SCHEMA, hashed("host", 1)),
                Arguments.of("a hash outside the key", SCHEMA, hashed("load", 2)),
                Arguments.of(
                        "a key of floats", new Schema(List.of(key("k", Type.DOUBLE))), oneTablet()),
                Arguments.of(
                        "overlapping ranges",
                        SCHEMA,
                        byDay(new CreateTableOptions())
                                .addRangePartition(day(0), day(10))
                                .addRangePartition(day(9), day(20))));
    }

    @ParameterizedTest(name = "{0}")
    @MethodSource("impossibleTables")
    void anImpossibleTableIsRefused(String name, Schema schema, CreateTableOptions options)
            throws Exception {
        Status status = refusal(() -> client.createTable(name, schema, options));
        assertTrue(status.isInvalidArgument(), status.toString());
        assertFalse(client.tableExists(name));
    }

    /** They count one replica of each tablet, and lag by a heartbeat. */
    @Test
    void statisticsFollowWritesAndDroppedRanges() throws Exception {
        CreateTableOptions options = byDay(hashed("host", 2))
                .addRangePartition(day(0), day(300))
                .addRangePartition(day(300), day(1000));
        KuduTable table = client.createTable("counted", SCHEMA, options);
        Rows.write(
                client,
                IntStream.range(0, 1000)
                        .mapToObj(i -> with(table.newInsert(), row(i, "h" + i)))
                        .toList());
        awaitStatistics(table, now -> now.getLiveRowCount() == 1000);

        Rows.write(
                client,
                List.of(
                        with(table.newDelete(), row(999, "h999")),
                        with(table.newUpsert(), row(998, "h998", 1.0))));
        CLUSTER.flush("counted");
        awaitStatistics(table, now -> now.getLiveRowCount() == 999 && now.getOnDiskSize() > 0);

        client.alterTable("counted", new AlterTableOptions().dropRangePartition(day(0), day(300)));
        awaitStatistics(table, now -> now.getLiveRowCount() == 699);
    }

    @Test
    void tabletServersAreListed() throws Exception {
        assertEquals(3, client.listTabletServers().getTabletServersCount());
    }

    /** The test's own timeout ends a wait that is in vain. */
    private static void awaitStatistics(KuduTable table, Predicate<KuduTableStatistics> wanted)
            throws Exception {
        while (!wanted.test(table.getTableStatistics())) {
            Thread.sleep(20);
        }
    }

    private List<String> tablesLike(String part) throws KuduException {
        return client.getTablesList(part).getTablesList().stream().sorted().toList();
    }

    private static Status refusal(Executable call) {
        return assertThrows(KuduException.class, call).getStatus();
    }

    private static CreateTableOptions byDay(CreateTableOptions options) {
        return options.setRangePartitionColumns(List.of("day"));
    }

    private static PartialRow day(int day) {
        PartialRow bound = SCHEMA.newPartialRow();
        bound.addInt("day", day);
        return bound;
    }
}
