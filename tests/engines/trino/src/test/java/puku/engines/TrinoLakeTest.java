package puku.engines;

import org.apache.kudu.ColumnSchema;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;

import puku.compat.LocalCluster;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.stream.Collectors;

/** Trino reads a table's copies in the lake with its own connectors. */
class TrinoLakeTest {
    private static final int CATALOG_PORT = LakeStory.freePort();

    @RegisterExtension
    static final LocalCluster CLUSTER = LocalCluster.withLake(CATALOG_PORT);

    private static Trino trino;
    private static Path metastore;

    @BeforeAll
    static void startTrino(@TempDir Path folder) throws Exception {
        metastore = Files.createDirectory(folder.resolve("metastore"));
        trino = new Trino(
                folder,
                Map.of(
                        "iceberg",
                        "iceberg.catalog.type=rest\niceberg.rest-catalog.uri=http://127.0.0.1:"
                                + CATALOG_PORT,
                        "hudi",
                        "hive.metastore=file\nhive.metastore.catalog.dir=" + metastore.toUri()));
        trino.awaitStart();
    }

    @AfterAll
    static void stopTrino() throws Exception {
        if (trino != null) {
            trino.stop();
        }
    }

    @Test
    void readsIceberg() throws Exception {
        tell("iceberg", (story, condition) -> select("iceberg.puku." + story.table, condition));
    }

    @Test
    void readsHudi() throws Exception {
        tell("hudi", new LakeStory.Engine() {
            @Override
            public LakeStory.Rows read(LakeStory story, String condition) throws Exception {
                declare(story);
                return select("hudi.puku." + story.table, condition);
            }

            @Override
            public boolean ignoresLogs() {
                return true;
            }
        });
    }

    private static void tell(String format, LakeStory.Engine engine) throws Exception {
        LakeStory story =
                new LakeStory(CLUSTER.client().getMasterAddressesAsString(), format, engine);
        story.changeRows();
        story.reloadRange();
        story.changeColumns();
        story.clean();
        story.assertAllWasRead();
    }

    private static LakeStory.Rows select(String table, String condition) throws Exception {
        return trino.typedQuery(
                "SELECT * FROM %s WHERE %s ORDER BY id".formatted(table, condition));
    }

    /** The Hudi connector has no DDL, so this writes what a metastore would hold. */
    private static void declare(LakeStory story) throws Exception {
        String version = trino.query("SELECT version()").rows().get(0);
        Files.writeString(
                metastore.resolve(".puku.trinoSchema"),
                "{\"writerVersion\": \"%s\", \"parameters\": {}}".formatted(version));
        String columns = CLUSTER.client().openTable(story.table).getSchema().getColumns().stream()
                .map(column -> "{\"name\": \"%s\", \"type\": \"%s\", \"properties\": {}}"
                        .formatted(column.getName(), hiveType(column)))
                .collect(Collectors.joining(", "));
        Path table = Files.createDirectories(metastore.resolve("puku").resolve(story.table));
        Files.writeString(
                table.resolve(".trinoSchema"),
                """
                {"writerVersion": "%s", "tableType": "EXTERNAL_TABLE", "externalLocation": "file://%s",
                 "dataColumns": [%s], "partitionColumns": [],
                 "parameters": {}, "serdeParameters": {}, "columnStatistics": {},
                 "originalStorageFormat": {
                  "serde": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
                  "inputFormat": "org.apache.hudi.hadoop.HoodieParquetInputFormat",
                  "outputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat"}}
                """
                        .formatted(version, story.location(), columns));
    }

    private static String hiveType(ColumnSchema column) {
        return switch (column.getType()) {
            case BOOL -> "boolean";
            case INT8, INT16, INT32 -> "int";
            case INT64 -> "bigint";
            case STRING, VARCHAR -> "string";
            case UNIXTIME_MICROS -> "timestamp";
            case DECIMAL -> "decimal(%d,%d)"
                    .formatted(
                            column.getTypeAttributes().getPrecision(),
                            column.getTypeAttributes().getScale());
            default -> column.getType().getName();
        };
    }
}
