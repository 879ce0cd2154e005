package puku.bench;

import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.OperationResponse;
import org.apache.kudu.client.SessionConfiguration.FlushMode;

import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;

/** A stream of batches of upserts to random rows of lineitem, at a steady pace or flat out. */
final class Upserts {
    private static final int WRITERS = 4;
    private static final int BATCH_ROWS = 500;

    private final KuduClient client;
    private final KuduTable table;
    private final Contents contents;
    private final SplittableRandom seeds = new SplittableRandom(1);
    private long periodNanos; // From one of a writer's batches to its next. 0 is flat out.

    Upserts(KuduClient client, KuduTable table, Contents contents) {
        this.client = client;
        this.table = table;
        this.contents = contents;
    }

    String pace(int rowsPerSecond) {
        periodNanos = TimeUnit.SECONDS.toNanos((long) WRITERS * BATCH_ROWS) / rowsPerSecond;
        return "paced";
    }

    /** Gives the rows in a second, and the latencies of the batches. */
    String run(int seconds) throws Exception {
        long start = System.nanoTime();
        long end = start + TimeUnit.SECONDS.toNanos(seconds);
        List<Future<long[]>> writers = new ArrayList<>();
        for (int i = 0; i < WRITERS; i++) {
            int writer = i;
            SplittableRandom random = seeds.split();
            long first = start + periodNanos * writer / WRITERS;
            writers.add(Workers.POOL.submit(() -> write(writer, random, first, end)));
        }
        LongStream.Builder all = LongStream.builder();
        for (Future<long[]> writer : writers) {
            LongStream.of(writer.get()).forEach(all);
        }
        long[] nanos = all.build().toArray();
        return 1e9 * BATCH_ROWS * nanos.length / (System.nanoTime() - start) + " "
                + new Latencies(nanos);
    }

    /** A batch is timed from when it was due, so a stall counts for every batch that it delays. */
    private long[] write(int writer, SplittableRandom random, long first, long end)
            throws KuduException, InterruptedException {
        KuduSession session = client.newSession();
        session.setFlushMode(FlushMode.MANUAL_FLUSH);
        LongStream.Builder nanos = LongStream.builder();
        for (long due = first;
                due < end;
                due = periodNanos > 0 ? due + periodNanos : System.nanoTime()) {
            for (int i = 0; i < BATCH_ROWS; i++) {
                session.apply(contents.fill(table.newUpsert(), changeOne(writer, random)));
            }
            TimeUnit.NANOSECONDS.sleep(due - System.nanoTime());
            if (session.flush().stream().anyMatch(OperationResponse::hasRowError)) {
                throw new IllegalStateException("a write failed");
            }
            nanos.add(System.nanoTime() - due);
        }
        session.close();
        return nanos.build().toArray();
    }

    /** Each row has one writer, so two writes to it cannot overtake each other. */
    private int changeOne(int writer, SplittableRandom random) {
        while (true) {
            int row = random.nextInt(contents.rows() / WRITERS) * WRITERS + writer;
            int source = random.nextInt(contents.rows());
            if (!contents.values(row).hasValuesOf(contents.generated(source))) {
                contents.change(row, source);
                return row;
            }
        }
    }
}
