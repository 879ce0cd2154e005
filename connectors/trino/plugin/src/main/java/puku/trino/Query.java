package puku.trino;

import io.trino.spi.connector.SchemaTableName;
import io.trino.spi.connector.TableNotFoundException;

import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.KuduTableStatistics;

import puku.client.PukuClient;

import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** What a statement sees on the coordinator: one definition of each table, and one time for all. */
final class Query {
    private final PukuClient client;
    private final Map<SchemaTableName, KuduTable> tables = new ConcurrentHashMap<>();
    private final Map<String, KuduTableStatistics> sizes = new HashMap<>();
    private final Map<SchemaTableName, Integer> mentions = new ConcurrentHashMap<>();
    private long snapshot;

    Query(PukuClient client) {
        this.client = client;
    }

    Optional<KuduTable> find(SchemaTableName name) {
        return Optional.ofNullable(tables.computeIfAbsent(name, key -> client.catalog()
                .find(name.getSchemaName(), name.getTableName())
                .orElse(null)));
    }

    /** The engine asks for a handle each time that the statement names a table. */
    void mention(SchemaTableName name) {
        mentions.merge(name, 1, Integer::sum);
    }

    /** Whether an INSERT into that table reads it too. */
    boolean readsTarget(PukuTable target) {
        return mentions.getOrDefault(target.schemaTable(), 0) != 1;
    }

    KuduTable table(PukuTable handle) {
        return find(handle.schemaTable())
                .orElseThrow(() -> new TableNotFoundException(handle.schemaTable()));
    }

    synchronized KuduTableStatistics size(PukuTable handle) {
        return sizes.computeIfAbsent(handle.name(), client::statistics);
    }

    /** The engine finds all of a statement's tables before it reads any. */
    synchronized long snapshot() {
        if (snapshot == 0) {
            snapshot = tables.values().stream().mapToLong(client::now).max().orElseThrow();
        }
        return snapshot;
    }
}
