package puku.spark;

import static org.junit.jupiter.api.Assertions.assertThrows;

import static java.util.stream.Collectors.joining;

import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Store.CloseableResource;
import org.junit.jupiter.api.function.Executable;

import puku.testing.TestCluster;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;

/** The one cluster and the one session of all tests. The connector comes as with --jars. */
final class Engine implements BeforeAllCallback {
    static TestCluster cluster;
    static SparkSession spark;

    private static final AtomicLong RECEIVED = new AtomicLong();

    @Override
    public void beforeAll(ExtensionContext context) {
        context.getRoot()
                .getStore(ExtensionContext.Namespace.GLOBAL)
                .getOrComputeIfAbsent(Engine.class, key -> start(), CloseableResource.class);
    }

    static void run(String... statements) {
        Stream.of(statements).forEach(spark::sql);
    }

    /** Sorted, with commas between cells and spaces between rows. */
    static String rows(String query) {
        return spark.sql(query).collectAsList().stream()
                .map(row -> row.mkString(","))
                .sorted()
                .collect(joining(" "));
    }

    /** How many rows Spark took from sources meanwhile. */
    static long received(Runnable work) throws TimeoutException {
        spark.sparkContext().listenerBus().waitUntilEmpty();
        RECEIVED.set(0);
        work.run();
        spark.sparkContext().listenerBus().waitUntilEmpty();
        return RECEIVED.get();
    }

    static void with(String setting, Object value, Runnable work) {
        String usual = spark.conf().get(setting);
        spark.conf().set(setting, value.toString());
        try {
            work.run();
        } finally {
            spark.conf().set(setting, usual);
        }
    }

    static void fails(String statement, String... fragments) {
        fails(() -> spark.sql(statement).collectAsList(), fragments);
    }

    static void fails(Executable work, String... fragments) {
        Throwable failure = assertThrows(Exception.class, work);
        StringBuilder messages = new StringBuilder();
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
            messages.append(cause.getMessage());
        }
        for (String fragment : fragments) {
            if (messages.indexOf(fragment) < 0) {
                throw new AssertionError("the failure does not say: " + fragment, failure);
            }
        }
    }

    /** With two catalogs of one cluster: puku, and loose, which uses no transactions. */
    static SparkSession.Builder builder(String masters) {
        return SparkSession.builder()
                .config("spark.ui.enabled", false)
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.sql.warehouse.dir", "target/warehouse")
                .config("spark.sql.shuffle.partitions", 3)
                .config("spark.sql.adaptive.coalescePartitions.enabled", false)
                .config("spark.sql.autoBroadcastJoinThreshold", -1)
                .config("spark.sql.session.timeZone", "UTC")
                .config("spark.sql.datetime.java8API.enabled", true)
                .config("spark.sql.catalog.puku", "puku.spark.PukuCatalog")
                .config("spark.sql.catalog.puku.masters", masters)
                .config("spark.sql.catalog.loose", "puku.spark.PukuCatalog")
                .config("spark.sql.catalog.loose.masters", masters)
                .config("spark.sql.catalog.loose.atomic", false)
                .config("spark.sql.defaultCatalog", "puku");
    }

    private static CloseableResource start() {
        Path jar = Path.of(System.getProperty("packaged"));
        try {
            Thread.currentThread()
                    .setContextClassLoader(
                            new URLClassLoader(new URL[] {jar.toUri().toURL()}));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        cluster = new TestCluster();
        // Two threads, and two attempts at each task.
        spark = builder(cluster.masters()).master("local[2,2]").getOrCreate();
        spark.sparkContext().addSparkListener(new SparkListener() {
            @Override
            public void onTaskEnd(SparkListenerTaskEnd end) {
                if (end.taskMetrics() != null) {
                    RECEIVED.addAndGet(end.taskMetrics().inputMetrics().recordsRead());
                }
            }
        });
        return () -> {
            spark.stop();
            cluster.close();
        };
    }
}
