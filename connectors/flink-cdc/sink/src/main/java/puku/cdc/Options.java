package puku.cdc;

import org.apache.flink.cdc.common.configuration.ConfigOption;
import org.apache.flink.cdc.common.configuration.ConfigOptions;
import org.apache.flink.cdc.common.configuration.Configuration;
import org.apache.flink.cdc.common.event.TableId;
import org.apache.flink.cdc.common.pipeline.PipelineOptions;

import puku.client.Catalog;
import puku.client.Credentials;
import puku.client.PukuClient;
import puku.client.PukuException;
import puku.client.PukuException.Code;

import java.io.Serializable;
import java.time.Duration;
import java.time.ZoneId;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** What the pipeline's file says to the sink. */
final class Options implements Serializable {
    static final ConfigOption<String> MASTERS =
            ConfigOptions.key("masters").stringType().noDefaultValue();
    static final ConfigOption<String> CA = ConfigOptions.key("ca").stringType().noDefaultValue();
    static final ConfigOption<String> TOKEN_FILE =
            ConfigOptions.key("token-file").stringType().noDefaultValue();
    static final ConfigOption<Duration> TIMEOUT =
            ConfigOptions.key("timeout").durationType().defaultValue(Duration.ofSeconds(60));
    static final ConfigOption<Duration> FLUSH_INTERVAL =
            ConfigOptions.key("flush-interval").durationType().defaultValue(Duration.ofMillis(100));
    static final ConfigOption<String> DISTRIBUTE_BY =
            ConfigOptions.key("distribute-by").stringType().defaultValue("table");

    private static final long serialVersionUID = 1;
    private static final Duration KEEP_ALIVE = Duration.ofSeconds(10);

    final String pipeline;
    final ZoneId zone;
    final Duration flushInterval;
    final boolean distributesByKey;
    private final String masters;
    private final Credentials credentials;
    private final Duration timeout;
    private final TreeMap<String, String> all;

    Options(Configuration sink, Configuration job) {
        String zoneName = job.get(PipelineOptions.PIPELINE_LOCAL_TIME_ZONE);
        String distribution = sink.get(DISTRIBUTE_BY);
        if (!distribution.equals("table") && !distribution.equals("key")) {
            throw new PukuException(
                    Code.INVALID, "distribute-by is table or key, not \"" + distribution + "\"");
        }
        pipeline = job.get(PipelineOptions.PIPELINE_NAME);
        zone = zoneName.equals(PipelineOptions.PIPELINE_LOCAL_TIME_ZONE.defaultValue())
                ? ZoneId.systemDefault()
                : ZoneId.of(zoneName);
        flushInterval = sink.get(FLUSH_INTERVAL);
        distributesByKey = distribution.equals("key");
        masters = sink.get(MASTERS);
        credentials = new Credentials(sink.get(CA), sink.get(TOKEN_FILE));
        timeout = sink.get(TIMEOUT);
        all = new TreeMap<>(sink.toMap());
        for (String key : all.keySet()) {
            if (key.startsWith("create[") && !key.matches("create\\[.+\\]\\..+")) {
                throw new PukuException(
                        Code.INVALID, "the option \"" + key + "\" is not create[TABLE].KEY");
            }
        }
    }

    /** Puku's name for a table, as the other connectors have it. */
    static String nameOf(TableId id) {
        return id.getNamespace() == null && id.getSchemaName() != null
                ? Catalog.nameOf(id.getSchemaName(), id.getTableName())
                : id.identifier();
    }

    PukuClient connect() {
        return new PukuClient(masters, credentials, timeout, KEEP_ALIVE);
    }

    /** The options create.KEY, and over those create[TABLE].KEY, by KEY. An empty one is left out. */
    Map<String, String> toCreate(String table) {
        Map<String, String> chosen = new HashMap<>();
        for (String prefix : List.of("create.", "create[" + table + "].")) {
            all.forEach((key, value) -> {
                if (key.startsWith(prefix)) {
                    chosen.put(key.substring(prefix.length()), value);
                }
            });
        }
        chosen.values().removeIf(String::isEmpty);
        return chosen;
    }
}
