package puku.spark;

import static java.util.stream.Collectors.toList;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.Schema;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduTable;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.Transform;

import puku.client.PukuClient;
import puku.client.RowIds;
import puku.client.layout.Partitioning;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The clauses of CREATE TABLE, in both directions. */
final class Definition {
    static final String PRIMARY_KEY = "primary_key";
    static final String RANGES = "ranges";
    static final String REPLICAS = "replicas";

    /** Spark adds these by itself, and repeats each of OPTIONS under a prefix. */
    private static final Pattern IGNORED = Pattern.compile("owner|provider|option\\..*");

    private static final String BUCKET = "bucket";
    private static final String IDENTITY = "identity";

    final Options options;
    private final Column[] columns;
    private final Transform[] partitions;
    private final Map<String, String> properties;

    Definition(
            Options options,
            Column[] columns,
            Transform[] partitions,
            Map<String, String> properties) {
        this.options = options;
        this.columns = columns;
        this.partitions = partitions;
        this.properties = properties;
    }

    static Transform[] partitionsOf(KuduTable table) {
        Stream<Transform> hashes = table.getPartitionSchema().getHashBucketSchemas().stream()
                .map(hash -> Expressions.bucket(
                        hash.getNumBuckets(),
                        quoted(table, hash.getColumnIds()).toArray(String[]::new)));
        Stream<Transform> ranges = quoted(
                        table, table.getPartitionSchema().getRangeSchema().getColumnIds())
                .map(Expressions::identity);
        return Stream.concat(ranges, hashes).toArray(Transform[]::new);
    }

    static Map<String, String> propertiesOf(KuduTable table, Shape shape) {
        Map<String, String> properties = new TreeMap<>(table.getExtraConfig());
        properties.put(REPLICAS, Integer.toString(table.getNumReplicas()));
        if (shape.keying == Shape.Keying.DECLARED) {
            properties.put(PRIMARY_KEY, String.join(",", Field.names(shape.key)));
        }
        Partitioning partitioning = Partitioning.of(table);
        if (!partitioning.rangeColumns().isEmpty()) {
            properties.put(RANGES, String.join("; ", partitioning.ranges()));
        }
        if (!table.getComment().isEmpty()) {
            properties.put(TableCatalog.PROP_COMMENT, table.getComment());
        }
        return properties;
    }

    /** A list has semicolons between its ranges, and those within double quotes do not count. */
    static List<String> ranges(String list) {
        List<String> ranges = new ArrayList<>();
        Matcher range = Pattern.compile("(?:\"[^\"]*+\"|[^;])++").matcher(list);
        while (range.find()) {
            if (!range.group().isBlank()) {
                ranges.add(range.group());
            }
        }
        return ranges;
    }

    /** Messages use the first name, and the table gets the second. */
    KuduTable create(String name, String nameForNow) {
        String context = Errors.couldNot("create", name);
        Schema schema = PukuClient.attempt(context, this::schema);
        return options.client()
                .create(nameForNow, schema, PukuClient.attempt(context, () -> settings(schema)));
    }

    private static Stream<String> quoted(KuduTable table, List<Integer> ids) {
        Schema schema = table.getSchema();
        return ids.stream()
                .map(id -> schema.getColumnByIndex(schema.getColumnIndex(id)).getName())
                .map(Field::quote);
    }

    private Schema schema() {
        String declared = properties.get(PRIMARY_KEY);
        String[] key = declared == null ? new String[0] : declared.strip().split("\\s*,\\s*", -1);
        for (int i = 0; i < key.length; i++) {
            if (Stream.of(columns).map(Column::name).noneMatch(key[i]::equalsIgnoreCase)) {
                throw Errors.invalid("it has no column \"%s\" for its primary_key", key[i]);
            } else if (i == columns.length || !columns[i].name().equalsIgnoreCase(key[i])) {
                throw Errors.invalid(
                        "it must begin with its primary_key, but column %d is not \"%s\"",
                        i + 1, key[i]);
            }
        }
        List<ColumnSchema> schema =
                new ArrayList<>(key.length == 0 ? List.of(RowIds.COLUMN) : List.of());
        for (int i = 0; i < columns.length; i++) {
            Column column = columns[i];
            ColumnSchemaBuilder builder = Types.toPuku(column.name(), column.dataType(), options);
            Object preset = Types.defaultOf(column.name(), column.defaultValue());
            schema.add(builder.key(i < key.length)
                    .nullable(i >= key.length && column.nullable())
                    .defaultValue(Types.toKudu(builder.build(), preset))
                    .comment(Objects.requireNonNullElse(column.comment(), ""))
                    .build());
        }
        return new Schema(schema);
    }

    private CreateTableOptions settings(Schema schema) throws IOException {
        CreateTableOptions settings = new CreateTableOptions();
        partitioning(schema).addTo(settings, schema);
        Map<String, String> rest = new HashMap<>(properties);
        rest.keySet().removeIf(IGNORED.asMatchPredicate());
        rest.keySet().removeAll(Set.of(PRIMARY_KEY, RANGES));
        Optional.ofNullable(rest.remove(TableCatalog.PROP_COMMENT)).ifPresent(settings::setComment);
        String replicas = rest.remove(REPLICAS);
        if (replicas != null) {
            if (!replicas.matches("\\d{1,9}")) {
                throw Errors.invalid("replicas is '%s', and not a number", replicas);
            }
            settings.setNumReplicas(Integer.parseInt(replicas));
        }
        return settings.setExtraConfigs(rest);
    }

    private Partitioning partitioning(Schema schema) throws IOException {
        List<String> ranges = ranges(properties.getOrDefault(RANGES, ""));
        List<String> hashes = new ArrayList<>();
        List<String> rangeColumns = new ArrayList<>();
        for (Transform partition : partitions) {
            List<String> names = Stream.of(partition.references())
                    .map(column -> String.join(".", column.fieldNames()))
                    .collect(toList());
            if (partition.name().equals(IDENTITY)) {
                rangeColumns.addAll(names);
            } else if (partition.name().equals(BUCKET)) {
                hashes.add(Partitioning.hash(
                        names, (Integer) ((Literal<?>) partition.arguments()[0]).value()));
            } else {
                throw Errors.unsupported(
                        "it is partitioned by %s, but Puku has only buckets,"
                                + " and ranges of plain columns",
                        partition.describe());
            }
        }
        if (rangeColumns.isEmpty() && !ranges.isEmpty()) {
            throw Errors.invalid("it has ranges, so PARTITIONED BY must name their columns");
        } else if (partitions.length == 0) {
            int servers = options.client().kudu().listTabletServers().getTabletServersCount();
            return Partitioning.spread(schema, Math.max(2, servers));
        }
        return new Partitioning(hashes, rangeColumns, ranges);
    }
}
