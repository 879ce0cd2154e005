package puku.flink;

import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.catalog.ResolvedSchema;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.lookup.LookupOptions;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.factories.FactoryUtil;
import org.apache.flink.table.types.logical.RowType;
import org.apache.kudu.client.KuduTable;

import puku.client.OrderedWriter;
import puku.flink.sink.PukuTableSink;
import puku.flink.source.PukuTableSource;

import java.util.List;
import java.util.Set;

/** 'connector' = 'puku'. It checks a declaration against the table while a job is planned. */
public final class PukuFactory implements DynamicTableSourceFactory, DynamicTableSinkFactory {
    @Override
    public String factoryIdentifier() {
        return Options.CONNECTOR;
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of(Options.MASTERS);
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of(
                Options.TABLE,
                Options.CA,
                Options.TOKEN_FILE,
                Options.TIMEOUT,
                Options.SCAN_MODE,
                Options.SCAN_AS_OF,
                Options.SCAN_FROM,
                Options.SCAN_UNTIL,
                Options.SCAN_CONSUMER,
                Options.SCAN_SHARES,
                FactoryUtil.SOURCE_PARALLELISM,
                Options.SINK_FLUSH_INTERVAL,
                Options.SINK_IGNORE_DELETES,
                Options.SINK_EXACTLY_ONCE,
                Options.SINK_TRANSACTION_TIMEOUT,
                Options.SINK_SKIP_LOST_TRANSACTIONS,
                FactoryUtil.SINK_PARALLELISM,
                LookupOptions.CACHE_TYPE,
                LookupOptions.PARTIAL_CACHE_MAX_ROWS,
                LookupOptions.PARTIAL_CACHE_EXPIRE_AFTER_WRITE,
                LookupOptions.PARTIAL_CACHE_EXPIRE_AFTER_ACCESS,
                LookupOptions.PARTIAL_CACHE_CACHE_MISSING_KEY);
    }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        ReadableConfig options = validate(context);
        Target target = target(context, options);
        return new PukuTableSource(
                target,
                describe(context, target),
                (RowType) context.getPhysicalRowDataType().getLogicalType(),
                options,
                context.getConfiguration());
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        ReadableConfig options = validate(context);
        Target target = target(context, options);
        return new PukuTableSink(
                target,
                describe(context, target),
                context.getCatalogTable().getResolvedSchema(),
                options,
                context.getConfiguration());
    }

    private ReadableConfig validate(Context context) {
        FactoryUtil.TableFactoryHelper helper = FactoryUtil.createTableFactoryHelper(this, context);
        String[] defining = context.getCatalogTable().getOptions().keySet().stream()
                .filter(Options::defines)
                .toArray(String[]::new);
        if (defining.length == 0) {
            helper.validate();
        } else {
            helper.validateExcept(defining);
        }
        return helper.getOptions();
    }

    private static Target target(Context context, ReadableConfig options) {
        String name = options.getOptional(Options.TABLE)
                .orElse(context.getObjectIdentifier().getObjectName());
        return new Target(
                options.get(Options.MASTERS),
                Options.credentials(options),
                options.get(Options.TIMEOUT),
                name);
    }

    /** Flink trusts a declared key, so a wrong one would give wrong results. */
    private static KuduTable describe(Context context, Target target) {
        KuduTable table = target.describe();
        ResolvedSchema declared = context.getCatalogTable().getResolvedSchema();
        List<String> key = Columns.key(table);
        declared.getPrimaryKey().ifPresent(constraint -> {
            if (!Set.copyOf(constraint.getColumns()).equals(Set.copyOf(key))) {
                throw new ValidationException(String.format(
                        "table \"%s\" has the primary key %s, and not %s",
                        target.name(), key, constraint.getColumns()));
            }
        });
        String orderBy = context.getCatalogTable().getOptions().get(OrderedWriter.ORDER_BY);
        if (orderBy != null
                && !orderBy.equals(table.getExtraConfig().get(OrderedWriter.ORDER_BY))) {
            throw new ValidationException(String.format(
                    "table \"%s\" is not ordered by column \"%s\": set '%s' on the table itself",
                    target.name(), orderBy, OrderedWriter.ORDER_BY));
        }
        return table;
    }
}
