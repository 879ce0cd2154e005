package puku.spark;

import org.apache.kudu.client.KuduTable;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.execution.SQLExecution;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;

/**
 * Gives all scans of one table in one of Spark's SQL executions the same time, and tells a write to
 * that table of them. Threads: any.
 */
final class Snapshots {
    private static final int MAX_REMEMBERED = 4096;
    private static final Map<String, Snapshot> RECENT =
            Collections.synchronizedMap(new LinkedHashMap<>() {
                private static final long serialVersionUID = 1;

                @Override
                protected boolean removeEldestEntry(Map.Entry<String, Snapshot> eldest) {
                    return size() > MAX_REMEMBERED;
                }
            });

    static final class Snapshot {
        final long time;
        private final String key;
        private volatile boolean isRead;

        private Snapshot(String key, long time) {
            this.key = key;
            this.time = time;
        }

        /** A scan could not have left its mark on one that is not remembered. */
        boolean mayHaveBeenRead() {
            return isRead || RECENT.get(key) != this;
        }
    }

    private Snapshots() {}

    /** For a scan. */
    static long read(Shape shape, KuduTable table) {
        Snapshot snapshot = choose(shape, table);
        snapshot.isRead = true;
        return snapshot.time;
    }

    /** For a write. No scan of its statement that is planned afterwards has an earlier time. */
    static Snapshot pin(Shape shape) {
        return choose(shape, shape.open());
    }

    /** After a write, since Spark refreshes its caches of the table within that same execution. */
    static void forget(Shape shape) {
        key(shape).ifPresent(RECENT::remove);
    }

    private static Snapshot choose(Shape shape, KuduTable table) {
        Optional<String> key = key(shape);
        Snapshot now = new Snapshot(key.orElse(null), shape.client().now(table));
        return key.map(known -> RECENT.putIfAbsent(known, now)).orElse(now);
    }

    private static Optional<String> key(Shape shape) {
        SparkContext spark = SparkSession.active().sparkContext();
        return Optional.ofNullable(spark.getLocalProperty(SQLExecution.EXECUTION_ID_KEY()))
                .map(execution -> execution + " " + shape.id);
    }
}
