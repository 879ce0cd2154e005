package puku.flink;

import static org.apache.flink.configuration.ConfigOptions.key;

import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ReadableConfig;

import puku.client.Credentials;

import java.time.Duration;
import java.util.stream.Stream;

/** What a WITH may say. docs/flink.md has their meanings. */
public final class Options {
    public static final String CONNECTOR = "puku";

    public static final ConfigOption<String> MASTERS =
            key("masters").stringType().noDefaultValue();
    public static final ConfigOption<String> CA = key("ca").stringType().noDefaultValue();
    public static final ConfigOption<String> TOKEN_FILE =
            key("token-file").stringType().noDefaultValue();
    public static final ConfigOption<Duration> TIMEOUT =
            key("timeout").durationType().defaultValue(Duration.ofSeconds(60));
    public static final ConfigOption<String> TABLE = key("table").stringType().noDefaultValue();

    public static final ConfigOption<ScanMode> SCAN_MODE =
            key("scan.mode").enumType(ScanMode.class).noDefaultValue();
    public static final ConfigOption<String> SCAN_AS_OF =
            key("scan.as-of").stringType().noDefaultValue();
    public static final ConfigOption<String> SCAN_FROM =
            key("scan.from").stringType().defaultValue("start");
    public static final ConfigOption<String> SCAN_UNTIL =
            key("scan.until").stringType().noDefaultValue();
    public static final ConfigOption<String> SCAN_CONSUMER =
            key("scan.consumer").stringType().noDefaultValue();
    public static final ConfigOption<Integer> SCAN_SHARES =
            key("scan.shares").intType().defaultValue(32);

    public static final ConfigOption<Duration> SINK_FLUSH_INTERVAL =
            key("sink.flush-interval").durationType().defaultValue(Duration.ofMillis(100));
    public static final ConfigOption<Boolean> SINK_IGNORE_DELETES =
            key("sink.ignore-deletes").booleanType().defaultValue(false);
    public static final ConfigOption<Boolean> SINK_EXACTLY_ONCE =
            key("sink.exactly-once").booleanType().defaultValue(false);
    public static final ConfigOption<Duration> SINK_TRANSACTION_TIMEOUT =
            key("sink.transaction-timeout").durationType().defaultValue(Duration.ofHours(6));
    public static final ConfigOption<Boolean> SINK_SKIP_LOST_TRANSACTIONS =
            key("sink.skip-lost-transactions").booleanType().defaultValue(false);

    // These define a table. Only the catalog acts on them, but CREATE TABLE LIKE copies them.
    public static final String HASH_PARTITIONS = "hash-partitions";
    public static final String RANGE_COLUMNS = "range-columns";
    public static final String RANGES = "ranges";
    public static final String REPLICAS = "replicas";

    /** What a query reads. */
    public enum ScanMode {
        SNAPSHOT,
        CHANGES
    }

    private Options() {}

    public static Credentials credentials(ReadableConfig options) {
        return new Credentials(options.get(CA), options.get(TOKEN_FILE));
    }

    public static boolean defines(String key) {
        return isSetting(key)
                || Stream.of(HASH_PARTITIONS, RANGE_COLUMNS, RANGES, REPLICAS)
                        .anyMatch(key::equals);
    }

    /** Whether it is meant as one of Puku's table settings. The master knows which there are. */
    public static boolean isSetting(String key) {
        return key.matches("history|(consumer|ingest|kudu|lake|merge)\\..*");
    }
}
