package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduScanToken;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.LocatedTablet;
import org.apache.kudu.client.OperationResponse;
import org.apache.kudu.client.Partition;
import org.apache.kudu.client.PartitionSchema;
import org.apache.kudu.client.SessionConfiguration.FlushMode;
import org.apache.kudu.client.Status;

import puku.compat.Rows;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** A trial's table in one store. Answers come as plain values, which compare across stores. */
final class Side {
    static final String OK = "OK";

    /** The outcome of each operation, and the servers' counts of them. */
    record Written(List<String> outcomes, Map<String, Long> counts) {}

    final KuduClient client;
    private final int replicas;
    private final List<KuduTable> versions = new ArrayList<>(); // As opened after each alter.
    private final List<Long> timestamps = new ArrayList<>(); // Of each moment.
    private boolean deletedSinceFlush;

    Side(KuduClient client, int replicas) {
        this.client = client;
        this.replicas = replicas;
    }

    /** The status without its message, which each store words in its own way. */
    static String code(Status status) {
        return status.toString().split(":", 2)[0];
    }

    void create(String name, Blueprint blueprint) throws KuduException {
        client.createTable(name, blueprint.schema, blueprint.options().setNumReplicas(replicas));
    }

    void open(String name) throws KuduException {
        versions.add(client.openTable(name));
    }

    /**
     * Makes Kudu flush, by changing a column and changing it back. That is itself unsafe for a table
     * that is all key, and so fails if such a table may hold a row that was inserted again.
     */
    boolean flushSafely() throws KuduException {
        Schema schema = table().getSchema();
        if (deletedSinceFlush && schema.getColumnCount() == schema.getPrimaryKeyColumnCount()) {
            return false;
        }
        ColumnSchema column = schema.getColumnByIndex(0);
        for (String comment : List.of("touched", column.getComment())) {
            client.alterTable(
                    table().getName(),
                    new AlterTableOptions().changeComment(column.getName(), comment));
        }
        deletedSinceFlush = false;
        return true;
    }

    int version() {
        return versions.size() - 1;
    }

    KuduTable table(int version) {
        return versions.get(version);
    }

    KuduTable table() {
        return table(version());
    }

    /** Makes now the next moment. A snapshot holds what is strictly below its timestamp. */
    void mark() {
        timestamps.add(client.getLastPropagatedTimestamp() + 1);
    }

    @SuppressWarnings("deprecation") // Nothing else lists tablets without pruning them.
    List<Partition> tablets() throws Exception {
        return table().getTabletsLocations(client.getDefaultAdminOperationTimeoutMs()).stream()
                .map(LocatedTablet::getPartition)
                .toList();
    }

    /** All that the master says of the table, a fact in each element. */
    List<Object> definition(Set<String> ignoredConfigs) throws Exception {
        KuduTable table = table();
        PartitionSchema partitions = table.getPartitionSchema();
        List<Object> facts = new ArrayList<>();
        facts.add(List.of(table.getName(), table.getOwner(), table.getComment()));
        Map<String, String> configs = new TreeMap<>(table.getExtraConfig());
        configs.keySet().removeAll(ignoredConfigs);
        facts.add(configs);
        facts.add("listed: " + client.getTablesList(table.getName()).getTablesList());
        facts.add("soft-deleted: "
                + client.getSoftDeletedTablesList(table.getName()).getTablesList());
        table.getSchema().getColumns().forEach(column -> facts.add(Columns.describe(column)));
        facts.add("range on "
                + Columns.names(table.getSchema(), partitions.getRangeSchema().getColumnIds()));
        facts.add(Hash.of(table.getSchema(), partitions.getHashBucketSchemas()));
        facts.addAll(ownHashSchemas(table));
        for (Partition tablet : tablets()) {
            facts.add(List.of(
                    HexFormat.of().formatHex(tablet.getPartitionKeyStart()),
                    HexFormat.of().formatHex(tablet.getPartitionKeyEnd()),
                    tablet.getHashBuckets()));
        }
        return facts;
    }

    static List<String> ownHashSchemas(KuduTable table) {
        return table.getPartitionSchema().getRangesWithHashSchemas().stream()
                .map(range -> range.lowerBound + " to " + range.upperBound
                        + Hash.of(table.getSchema(), range.hashSchemas))
                .sorted()
                .toList();
    }

    Written write(int version, Batch batch) throws KuduException {
        KuduSession session = client.newSession();
        session.setFlushMode(FlushMode.MANUAL_FLUSH);
        session.setMutationBufferSpace(batch.writes.size() + 1);
        List<String> outcomes = new ArrayList<>();
        for (Batch.Write write : batch.writes) {
            try {
                session.apply(write.on(table(version)));
                outcomes.add(null);
            } catch (KuduException unroutable) {
                outcomes.add("Not sent"); // It lacks a column that decides its tablet.
            }
        }
        Iterator<OperationResponse> responses = session.flush().iterator();
        outcomes.replaceAll(outcome -> outcome != null ? outcome : outcome(responses.next()));
        Map<String, Long> counts = new TreeMap<>(session.getWriteOpMetrics().get());
        counts.keySet().removeIf(name -> !name.matches("successful_.*|.*_ignore_errors"));
        counts.values().removeIf(count -> count == 0);
        deletedSinceFlush |= counts.containsKey("successful_deletes");
        session.close();
        return new Written(outcomes, counts);
    }

    /** Every row, through the table as it was once opened, by tablet and then by key. */
    List<List<Object>> rows(int version) throws KuduException {
        return Rows.scan(client.newScannerBuilder(table(version)).setFaultTolerant(true));
    }

    /** In the same order, and in the shape of the current schema. */
    List<List<Object>> rowsAt(int moment) throws KuduException {
        return Rows.scan(client.newScannerBuilder(table())
                .readMode(ReadMode.READ_AT_SNAPSHOT)
                .snapshotTimestampRaw(timestamps.get(moment))
                .setFaultTolerant(true));
    }

    boolean canPlan(Scan scan) {
        KuduScanner.KuduScannerBuilder builder = client.newScannerBuilder(table());
        scan.configure(builder, timestamps::get);
        return canBuild(builder);
    }

    /** See KuduFault.CLIENT_CANNOT_PLAN_SCAN. */
    private static boolean canBuild(KuduScanner.KuduScannerBuilder builder) {
        try {
            builder.build(); // This asks no server.
            return true;
        } catch (IllegalStateException failure) {
            return false;
        }
    }

    List<List<Object>> scan(Scan scan) throws IOException {
        if (!scan.has(Scan.Feature.TOKENS)) {
            KuduScanner.KuduScannerBuilder builder = client.newScannerBuilder(table());
            scan.configure(builder, timestamps::get);
            return Rows.scan(builder, scan.format);
        }
        KuduScanToken.KuduScanTokenBuilder builder =
                client.newScanTokenBuilder(table()).setSplitSizeBytes(scan.splitBytes);
        scan.configure(builder, timestamps::get);
        List<List<Object>> rows = new ArrayList<>();
        for (KuduScanToken token : builder.build()) {
            KuduScanner.KuduScannerBuilder part =
                    KuduScanToken.deserializeIntoScannerBuilder(token.serialize(), client);
            if (canBuild(part)) { // Otherwise no row of this part matches, as the model will check.
                rows.addAll(Rows.scan(part, scan.format));
            }
        }
        return rows;
    }

    private static String outcome(OperationResponse response) {
        return response.hasRowError() ? code(response.getRowError().getErrorStatus()) : OK;
    }
}
