package puku.flink.sink;

import static java.util.stream.Collectors.toList;

import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.catalog.ResolvedSchema;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.connector.sink.abilities.SupportsTargetColumnWriting;
import org.apache.flink.table.connector.sink.abilities.SupportsTruncate;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.FactoryUtil;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;
import org.apache.kudu.client.KuduTable;

import puku.client.Alter;
import puku.client.OrderedWriter;
import puku.client.PukuClient;
import puku.flink.Columns;
import puku.flink.Options;
import puku.flink.Target;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;

/** The planner's view of INSERT and TRUNCATE. */
public final class PukuTableSink
        implements DynamicTableSink, SupportsTargetColumnWriting, SupportsTruncate {
    private final Target target;
    private final KuduTable table;
    private final ResolvedSchema declared;
    private final RowType type;
    private final ReadableConfig options;
    private final ReadableConfig job;
    private List<String> written;

    public PukuTableSink(
            Target target,
            KuduTable table,
            ResolvedSchema declared,
            ReadableConfig options,
            ReadableConfig job) {
        this.job = job;
        this.target = target;
        this.table = table;
        this.declared = declared;
        this.options = options;
        type = (RowType) declared.toPhysicalRowDataType().getLogicalType();
        written = type.getFieldNames();
    }

    /** Flink keeps the changes of a key in order only if it knows the key. */
    @Override
    public ChangelogMode getChangelogMode(ChangelogMode requested) {
        List<String> key = Columns.key(table);
        if (key.isEmpty() || requested.containsOnly(RowKind.INSERT)) {
            return ChangelogMode.insertOnly();
        } else if (declared.getPrimaryKey().isEmpty()) {
            throw new ValidationException(String.format(
                    "table \"%s\" takes updates only if it is declared with PRIMARY KEY (%s) NOT"
                            + " ENFORCED",
                    target.name(), String.join(", ", key)));
        }
        // Flink enforces NOT NULL on a delete's other columns too.
        boolean keyOnlyDeletes = orderBy() == null
                && type.getFields().stream()
                        .allMatch(field ->
                                field.getType().isNullable() || key.contains(field.getName()));
        return ChangelogMode.upsert(keyOnlyDeletes);
    }

    /** The indexes count computed columns too. */
    @Override
    public boolean applyTargetColumns(int[][] columns) {
        written = Arrays.stream(columns)
                .map(path -> declared.getColumnNames().get(path[0]))
                .collect(toList());
        return true;
    }

    @Override
    public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
        boolean isExact = options.get(Options.SINK_EXACTLY_ONCE);
        RowSink sink = new RowSink(
                target,
                type,
                written,
                orderBy(),
                options.get(Options.SINK_IGNORE_DELETES),
                isExact ? 0 : options.get(Options.SINK_FLUSH_INTERVAL).toMillis());
        sink.check(table);
        return SinkV2Provider.of(
                isExact ? exactly(sink, context) : sink, options.get(FactoryUtil.SINK_PARALLELISM));
    }

    private Sink<RowData> exactly(RowSink rows, Context context) {
        if (!context.isBounded()
                && job.getOptional(CheckpointingOptions.CHECKPOINTING_INTERVAL).isEmpty()) {
            throw new ValidationException(
                    "'sink.exactly-once' commits with each checkpoint, and this job takes none: set 'execution.checkpointing.interval'");
        }
        Duration timeout = options.get(Options.SINK_TRANSACTION_TIMEOUT);
        if (timeout.toSeconds() < 1 || timeout.compareTo(Duration.ofDays(1)) > 0) {
            throw new ValidationException(
                    "'sink.transaction-timeout' must be from a second to a day");
        }
        return new ExactSink(rows, timeout, options.get(Options.SINK_SKIP_LOST_TRANSACTIONS));
    }

    @Override
    public void executeTruncation() {
        try (PukuClient client = target.connect()) {
            client.alter(target.name(), new Alter().truncate());
        }
    }

    @Override
    public DynamicTableSink copy() {
        PukuTableSink copy = new PukuTableSink(target, table, declared, options, job);
        copy.written = written;
        return copy;
    }

    @Override
    public String asSummaryString() {
        return "Puku table " + target.name();
    }

    /** The column that deletes must carry, or null. */
    private String orderBy() {
        String column = table.getExtraConfig().get(OrderedWriter.ORDER_BY);
        return column != null && written.contains(column) ? column : null;
    }
}
