package puku.cdc;

import org.apache.flink.cdc.common.configuration.ConfigOption;
import org.apache.flink.cdc.common.event.DataChangeEvent;
import org.apache.flink.cdc.common.factories.DataSinkFactory;
import org.apache.flink.cdc.common.factories.FactoryHelper;
import org.apache.flink.cdc.common.function.HashFunctionProvider;
import org.apache.flink.cdc.common.sink.DataSink;
import org.apache.flink.cdc.common.sink.EventSinkProvider;
import org.apache.flink.cdc.common.sink.FlinkSinkProvider;
import org.apache.flink.cdc.common.sink.MetadataApplier;

import java.util.Set;

/** What a pipeline's {@code type: puku} finds. docs/flink-cdc.md explains the options. */
public final class PukuSinkFactory implements DataSinkFactory {
    @Override
    public String identifier() {
        return "puku";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of(Options.MASTERS);
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of(
                Options.CA,
                Options.TOKEN_FILE,
                Options.TIMEOUT,
                Options.FLUSH_INTERVAL,
                Options.DISTRIBUTE_BY);
    }

    @Override
    public DataSink createDataSink(Context context) {
        FactoryHelper.createFactoryHelper(this, context).validateExcept("create.", "create[");
        Options options =
                new Options(context.getFactoryConfiguration(), context.getPipelineConfiguration());
        return new DataSink() {
            @Override
            public EventSinkProvider getEventSinkProvider() {
                return FlinkSinkProvider.of(new EventSink(options));
            }

            @Override
            public MetadataApplier getMetadataApplier() {
                return new Applier(options);
            }

            @Override
            public HashFunctionProvider<DataChangeEvent> getDataChangeEventHashFunctionProvider() {
                return new Distribution(options.distributesByKey);
            }
        };
    }
}
