package puku.flink;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;
import org.apache.flink.util.ExceptionUtils;
import org.junit.jupiter.api.function.Executable;

import puku.testing.TestCluster;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** A Puku cluster and a Flink cluster. It uses no class of the connector, which may not be loaded. */
final class Rig {
    private static final String LOOPBACK = "127.0.0.1";
    private static final long PATIENCE_S = 60;

    final TestCluster puku;
    final MiniCluster flink;
    private final List<TableEnvironment> sessions = new ArrayList<>();

    Rig() throws Exception {
        this(TestCluster::new);
    }

    Rig(Supplier<TestCluster> cluster) throws Exception {
        CompletableFuture<TestCluster> starting = CompletableFuture.supplyAsync(cluster);
        Configuration config = Configuration.fromMap(Map.of(
                "rest.bind-port", "0",
                "rest.address", LOOPBACK,
                "rest.bind-address", LOOPBACK,
                "jobmanager.bind-host", LOOPBACK,
                "taskmanager.bind-host", LOOPBACK));
        flink = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(config)
                .setNumSlotsPerTaskManager(8)
                .build());
        flink.start();
        puku = starting.get();
    }

    Configuration config(String mode) {
        return Configuration.fromMap(Map.of(
                "execution.target", "remote",
                "execution.runtime-mode", mode,
                "rest.address", LOOPBACK,
                "rest.port", "" + flink.getRestAddress().join().getPort(),
                "parallelism.default", "2",
                "restart-strategy.type", "none",
                "table.local-time-zone", "UTC"));
    }

    /** A session with no catalog. */
    TableEnvironment bare(String mode) {
        TableEnvironment session = TableEnvironment.create(EnvironmentSettings.newInstance()
                .withConfiguration(config(mode))
                .build());
        sessions.add(session);
        return session;
    }

    TableEnvironment session(String mode) {
        TableEnvironment session = bare(mode);
        session.executeSql(
                "CREATE CATALOG puku WITH ('type' = 'puku', 'masters' = '" + puku.masters() + "')");
        session.useCatalog("puku");
        return session;
    }

    String with(String table) {
        return String.format(
                " WITH ('connector' = 'puku', 'masters' = '%s', 'table' = '%s')",
                puku.masters(), table);
    }

    /** The rows as the puku command prints them, sorted. */
    List<String> scan(String table) {
        List<String> lines = new ArrayList<>();
        puku.puku("scan", table, "--format", "csv").lines().skip(1).forEach(lines::add);
        Collections.sort(lines);
        return lines;
    }

    /** Cancels every job, and waits for its tasks to close. */
    void clear() throws Exception {
        for (var job : flink.listJobs().get()) {
            flink.cancelJob(job.getJobId()).handle((done, thrown) -> done).get();
            flink.requestJobResult(job.getJobId()).get();
        }
    }

    void stop() throws Exception {
        try (puku) {
            clear();
            sessions.forEach(session -> session.getCatalog("puku").ifPresent(each -> each.close()));
            flink.close();
        }
    }

    static void run(TableEnvironment session, String... statements) throws Exception {
        for (String statement : statements) {
            session.executeSql(statement).await(PATIENCE_S, TimeUnit.SECONDS);
        }
    }

    /** Sorted, each as "+I[1, a]". */
    static List<String> query(TableEnvironment session, String sql) {
        List<String> rows = new ArrayList<>();
        session.executeSql(sql).collect().forEachRemaining(row -> rows.add(row.toString()));
        Collections.sort(rows);
        return rows;
    }

    /** The next rows of a query that goes on. */
    static List<String> take(TableResult result, int count) {
        CloseableIterator<Row> rows = result.collect();
        List<String> taken = new ArrayList<>();
        while (taken.size() < count) {
            taken.add(rows.next().toString());
        }
        return taken;
    }

    static <T> void awaitEquals(T expected, Callable<T> actual) throws Exception {
        long startNs = System.nanoTime();
        T last = actual.call();
        while (!expected.equals(last)
                && TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - startNs) < PATIENCE_S) {
            Thread.sleep(50);
            last = actual.call();
        }
        assertEquals(expected, last);
    }

    static void assertFails(String message, Executable work) {
        String trace = ExceptionUtils.stringifyException(assertThrows(Exception.class, work));
        assertTrue(trace.contains(message), () -> "expected \"" + message + "\" in " + trace);
    }
}
