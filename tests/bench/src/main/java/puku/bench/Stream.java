package puku.bench;

import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.Type;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduPredicate.ComparisonOp;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.OperationResponse;
import org.apache.kudu.client.SessionConfiguration.FlushMode;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntUnaryOperator;

/**
 * A stream job, which writes until it is stopped. Each writer upserts a batch of new rows with
 * random keys, waits for the answers, and repeats the whole batch for as long as a row fails.
 */
final class Stream {
    /** Every batch is large enough to have rows for all tablets. */
    record Settings(int writers, int batchRows, int valueBytes, int pauseMs, int timeoutMs) {
        static Settings of(IntUnaryOperator nth) {
            return new Settings(
                    nth.applyAsInt(0),
                    nth.applyAsInt(1),
                    nth.applyAsInt(2),
                    nth.applyAsInt(3),
                    nth.applyAsInt(4));
        }
    }

    private static final int SCAN_ROWS = 50_000;

    private final KuduClient client;
    private final KuduTable table;
    private final Settings settings;
    private final List<Future<Void>> writers = new ArrayList<>();
    private final SplittableRandom scanStarts = new SplittableRandom(1);

    private final AtomicLong begun = new AtomicLong();
    private final AtomicLong acknowledged = new AtomicLong();
    private final AtomicLong latestAcknowledged = new AtomicLong();
    private final AtomicLong failedRows = new AtomicLong();
    private final AtomicLong slowestNanos = new AtomicLong();
    private volatile boolean stopping;

    Stream(KuduClient client, Settings settings) throws KuduException {
        this.client = client;
        this.settings = settings;
        this.table = Tables.create(
                client,
                "stream",
                List.of(
                        new ColumnSchemaBuilder("id", Type.INT64).key(true).build(),
                        new ColumnSchemaBuilder("value", Type.BINARY).build()));
    }

    Map<String, Step> steps() {
        return Map.of(
                "start", unused -> start(),
                "await", unused -> awaitNewBatch(),
                "progress", unused -> progress(),
                "scan", unused -> scan(),
                "stop", unused -> stop());
    }

    private String start() {
        for (int i = 0; i < settings.writers(); i++) {
            writers.add(Workers.POOL.submit(this::write));
        }
        return "started";
    }

    /** Returns once a batch that was begun after this call has been acknowledged whole. */
    private String awaitNewBatch() throws InterruptedException {
        long before = begun.get();
        while (latestAcknowledged.get() <= before) {
            checkWriters();
            Thread.sleep(1);
        }
        return "written";
    }

    /** Rows acknowledged and rows failed so far, and the slowest batch since the last call. */
    private String progress() {
        checkWriters();
        long rows = acknowledged.get() * settings.batchRows();
        return rows + " " + failedRows.get() + " " + slowestNanos.getAndSet(0) / 1e9;
    }

    private String scan() throws KuduException {
        KuduScannerBuilder scan = client.newScannerBuilder(table)
                .addPredicate(KuduPredicate.newComparisonPredicate(
                        table.getSchema().getColumn("id"),
                        ComparisonOp.GREATER_EQUAL,
                        scanStarts.nextLong()))
                .limit(SCAN_ROWS);
        return Tables.scan(scan, row -> {}) + " rows";
    }

    /** Throws unless the table then has as many rows as were acknowledged. */
    private String stop() throws Exception {
        stopping = true;
        for (Future<Void> writer : writers) {
            writer.get();
        }
        long expected = acknowledged.get() * settings.batchRows();
        long found = Tables.scan(
                client.newScannerBuilder(table).setProjectedColumnNames(List.of("id")), row -> {});
        if (found != expected) {
            throw new IllegalStateException(expected + " rows were written, " + found + " read");
        }
        return "stopped";
    }

    private void checkWriters() {
        if (!stopping && writers.stream().anyMatch(Future::isDone)) {
            throw new IllegalStateException("a writer has failed");
        }
    }

    private Void write() throws KuduException, InterruptedException {
        KuduSession session = client.newSession();
        session.setFlushMode(FlushMode.MANUAL_FLUSH);
        session.setMutationBufferSpace(settings.batchRows());
        session.setTimeoutMillis(settings.timeoutMs());
        while (!stopping) {
            long batch = begun.incrementAndGet();
            long started = System.nanoTime();
            for (long failed = attempt(session, batch); failed > 0; ) {
                failedRows.addAndGet(failed);
                failed = attempt(session, batch);
            }
            slowestNanos.accumulateAndGet(System.nanoTime() - started, Math::max);
            acknowledged.incrementAndGet();
            latestAcknowledged.accumulateAndGet(batch, Math::max);
            Thread.sleep(settings.pauseMs());
        }
        return null;
    }

    /** Gives the number of rows that failed. The values do not compress. */
    private long attempt(KuduSession session, long batch) throws KuduException {
        SplittableRandom random = new SplittableRandom(Tables.mix(batch));
        for (int i = 0; i < settings.batchRows(); i++) {
            byte[] value = new byte[settings.valueBytes()];
            random.nextBytes(value);
            Operation upsert = table.newUpsert();
            upsert.getRow().addLong(0, Tables.mix(batch * settings.batchRows() + i));
            upsert.getRow().addBinary(1, value);
            session.apply(upsert);
        }
        return session.flush().stream().filter(OperationResponse::hasRowError).count();
    }
}
