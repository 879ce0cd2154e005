package puku.trino;

import static io.trino.spi.StandardErrorCode.INVALID_TABLE_PROPERTY;
import static io.trino.spi.session.PropertyMetadata.integerProperty;
import static io.trino.spi.session.PropertyMetadata.stringProperty;
import static io.trino.spi.type.VarcharType.VARCHAR;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.ColumnMetadata;
import io.trino.spi.connector.ConnectorTableMetadata;
import io.trino.spi.session.PropertyMetadata;
import io.trino.spi.type.ArrayType;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduTable;

import puku.client.PukuException;
import puku.client.RowIds;
import puku.client.layout.Partitioning;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntSupplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The WITH of CREATE TABLE, in both directions. */
final class TableProperties {
    private static final String PRIMARY_KEY = "primary_key";
    private static final String HASH_PARTITIONS = "hash_partitions";
    private static final String RANGE_COLUMNS = "range_columns";
    private static final String RANGES = "ranges";
    private static final String REPLICAS = "replicas";

    /** Puku's settings, each by its name with underscores. The master checks their values. */
    private static final Map<String, String> SETTINGS = Stream.of(
                    "history",
                    "consumer.max-hold",
                    "merge.order-by",
                    "merge.tombstones",
                    "merge.delete-flag",
                    "lake.format",
                    "lake.interval",
                    "lake.services",
                    "lake.file-size",
                    "lake.compact-ratio",
                    "lake.io-limit",
                    "lake.cluster-by",
                    "lake.keep",
                    "lake.max-hold")
            .collect(Collectors.toMap(key -> key.replaceAll("[.-]", "_"), key -> key));

    static final List<PropertyMetadata<?>> ALL = Stream.<PropertyMetadata<?>>concat(
                    Stream.of(
                            list(PRIMARY_KEY, "The first columns; without it, a hidden one"),
                            list(HASH_PARTITIONS, "Each as 'column,column:buckets'"),
                            list(RANGE_COLUMNS, "The key columns that ranges are of"),
                            list(RANGES, "Each as 'lower..upper'"),
                            integerProperty(REPLICAS, "Copies of each tablet", null, false)),
                    SETTINGS.entrySet().stream()
                            .map(setting -> stringProperty(
                                    setting.getKey(), "Puku's " + setting.getValue(), null, false)))
            .toList();

    private TableProperties() {}

    static Schema schema(ConnectorTableMetadata table) {
        List<String> key = list(table, PRIMARY_KEY).stream()
                .map(name -> name.toLowerCase(Locale.ENGLISH))
                .toList();
        List<String> first = table.getColumns().stream()
                .limit(key.size())
                .map(ColumnMetadata::getName)
                .toList();
        for (String name : key) {
            if (table.getColumns().stream().map(ColumnMetadata::getName).noneMatch(name::equals)) {
                throw new TrinoException(
                        INVALID_TABLE_PROPERTY,
                        "table %s has no column \"%s\" for its primary_key"
                                .formatted(table.getTable(), name));
            }
        }
        if (!key.equals(first)) {
            throw new TrinoException(
                    INVALID_TABLE_PROPERTY,
                    "table %s must begin with its primary_key %s, and not with %s"
                            .formatted(table.getTable(), key, first));
        }
        List<ColumnSchema> columns =
                new ArrayList<>(key.isEmpty() ? List.of(RowIds.COLUMN) : List.of());
        for (ColumnMetadata column : table.getColumns()) {
            ColumnSchema.ColumnSchemaBuilder builder = Tables.toPuku(table.getTable(), column);
            if (key.contains(column.getName())) {
                builder.key(true).nullable(false);
            }
            columns.add(builder.build());
        }
        return new Schema(columns);
    }

    static CreateTableOptions options(
            ConnectorTableMetadata table, Schema schema, IntSupplier tabletServers) {
        Map<String, Object> properties = table.getProperties();
        CreateTableOptions options = new CreateTableOptions();
        Partitioning partitioning =
                Stream.of(HASH_PARTITIONS, RANGE_COLUMNS, RANGES).anyMatch(properties::containsKey)
                        ? new Partitioning(
                                list(table, HASH_PARTITIONS),
                                list(table, RANGE_COLUMNS),
                                list(table, RANGES))
                        : Partitioning.spread(schema, Math.max(2, tabletServers.getAsInt()));
        try {
            partitioning.addTo(options, schema);
        } catch (PukuException e) {
            String context = "could not create table \"" + Tables.toPuku(table.getTable()) + "\"";
            throw new TrinoException(INVALID_TABLE_PROPERTY, e.within(context).getMessage(), e);
        }
        if (properties.get(REPLICAS) instanceof Integer replicas) {
            options.setNumReplicas(replicas);
        }
        table.getComment().ifPresent(options::setComment);
        return options.setExtraConfigs(SETTINGS.keySet().stream()
                .filter(properties::containsKey)
                .collect(Collectors.toMap(SETTINGS::get, name -> (String) properties.get(name))));
    }

    static AlterTableOptions changes(Map<String, Optional<Object>> properties) {
        Map<String, String> settings = new HashMap<>();
        properties.forEach((name, value) -> {
            if (!SETTINGS.containsKey(name)) {
                throw Errors.unsupported("The table property %s cannot be set afterwards", name);
            }
            settings.put(SETTINGS.get(name), (String) value.orElse(""));
        });
        return new AlterTableOptions().alterExtraConfigs(settings);
    }

    static Map<String, Object> of(KuduTable table) {
        Partitioning partitioning = Partitioning.of(table);
        Map<String, Object> properties = new HashMap<>();
        properties.put(REPLICAS, table.getNumReplicas());
        if (!RowIds.isKeyOf(table.getSchema())) {
            properties.put(
                    PRIMARY_KEY, Partitioning.names(table.getSchema().getPrimaryKeyColumns()));
        }
        if (!partitioning.rangeColumns().isEmpty()) {
            properties.put(RANGE_COLUMNS, partitioning.rangeColumns());
            properties.put(RANGES, partitioning.ranges());
        }
        if (!partitioning.hashes().isEmpty() || partitioning.rangeColumns().isEmpty()) {
            properties.put(HASH_PARTITIONS, partitioning.hashes());
        }
        SETTINGS.forEach((name, key) -> properties.computeIfAbsent(
                name, absent -> table.getExtraConfig().get(key)));
        return properties;
    }

    private static PropertyMetadata<?> list(String name, String meaning) {
        return new PropertyMetadata<>(
                name,
                meaning,
                new ArrayType(VARCHAR),
                List.class,
                null,
                false,
                List.class::cast,
                list -> list);
    }

    private static List<String> list(ConnectorTableMetadata table, String name) {
        List<?> items = (List<?>) table.getProperties().getOrDefault(name, List.of());
        if (items.stream().anyMatch(Objects::isNull)) {
            throw new TrinoException(INVALID_TABLE_PROPERTY, name + " cannot hold NULL");
        }
        return items.stream().map(String.class::cast).toList();
    }
}
