package puku.compat;

import static puku.compat.Rows.assertSameRows;
import static puku.compat.Rows.hashed;
import static puku.compat.Rows.key;
import static puku.compat.Rows.nullable;
import static puku.compat.Rows.row;
import static puku.compat.Rows.with;

import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;

/** The client goes on through the loss of a leader, with nothing but its own retries. */
class FailoverTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final Schema SCHEMA =
            new Schema(List.of(key("id", Type.INT32), nullable("text", Type.STRING)));
    private static final int WRITERS = 4;
    private static final int BATCH_ROWS = 50;

    private final KuduClient client = CLUSTER.client();
    private final AtomicInteger batches = new AtomicInteger();
    private final AtomicBoolean stop = new AtomicBoolean();

    @AfterEach
    void revive() throws Exception {
        CLUSTER.revive();
    }

    @Test
    void eachWriteIsAppliedOnce() throws Exception {
        writeThrough("once", 3, () -> CLUSTER.killLeader("once"));
    }

    @Test
    void aRollingRestartFailsNoWrite() throws Exception {
        writeThrough("rolling", 1, CLUSTER::restartInTurn);
    }

    private interface Fault {
        void strike() throws IOException;
    }

    /** An insert or a delete that ran twice would fail, and one that was lost would be missed. */
    private void writeThrough(String name, int times, Fault fault) throws Exception {
        KuduTable table = client.createTable(name, SCHEMA, hashed("id", 4));
        ExecutorService pool = Executors.newFixedThreadPool(WRITERS);
        Callable<Void> writer = () -> writeUntilStopped(table);
        List<Future<Void>> writers =
                IntStream.range(0, WRITERS).mapToObj(i -> pool.submit(writer)).toList();
        try {
            for (int i = 0; i < times; i++) {
                awaitProgress(writers);
                fault.strike();
                awaitProgress(writers);
                CLUSTER.revive();
            }
        } finally {
            stop.set(true);
            pool.shutdown();
        }
        for (Future<Void> each : writers) {
            each.get();
        }
        List<List<Object>> expected = IntStream.range(0, batches.get() * BATCH_ROWS)
                .filter(id -> id % BATCH_ROWS != 0)
                .mapToObj(FailoverTest::rowFor)
                .toList();
        assertSameRows(expected, Rows.scan(client.newScannerBuilder(table)), "rows");
    }

    @Test
    void aSnapshotIsTheSameOnTheNextLeader() throws Exception {
        KuduTable table = client.createTable("snapshot", SCHEMA, Rows.oneTablet());
        List<List<Object>> rows =
                IntStream.range(0, 1000).mapToObj(FailoverTest::rowFor).toList();
        Rows.write(
                client, rows.stream().map(row -> with(table.newInsert(), row)).toList());
        KuduScannerBuilder scan = client.newScannerBuilder(table)
                .readMode(ReadMode.READ_AT_SNAPSHOT)
                .snapshotTimestampRaw(client.getLastPropagatedTimestamp() + 1);
        assertSameRows(rows, Rows.scan(scan), "on the first leader");

        CLUSTER.killLeader("snapshot");
        Rows.write(client, List.of(with(table.newDelete(), row(0))));
        assertSameRows(rows, Rows.scan(scan), "on the next");
        assertSameRows(rows.subList(1, 1000), Rows.scan(client.newScannerBuilder(table)), "latest");
    }

    /** Each batch inserts its keys, and a second request then deletes the first of them. */
    private Void writeUntilStopped(KuduTable table) throws Exception {
        while (!stop.get()) {
            int first = batches.getAndIncrement() * BATCH_ROWS;
            List<Operation> inserts = IntStream.range(first, first + BATCH_ROWS)
                    .mapToObj(id -> with(table.newInsert(), rowFor(id)))
                    .toList();
            Rows.write(client, inserts);
            Rows.write(client, List.of(with(table.newDelete(), row(first))));
        }
        return null;
    }

    /** Also returns if a writer has failed, which the caller then hears from its future. */
    private void awaitProgress(List<Future<Void>> writers) throws InterruptedException {
        int goal = batches.get() + 5 * WRITERS;
        while (batches.get() < goal && writers.stream().noneMatch(Future::isDone)) {
            Thread.sleep(5);
        }
    }

    private static List<Object> rowFor(int id) {
        return row(id, "row " + id);
    }
}
