package puku.bench;

import static java.util.Map.entry;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.ColumnSchema.CompressionAlgorithm;
import org.apache.kudu.Type;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.KuduTransaction;
import org.apache.kudu.client.Operation;
import org.apache.kudu.util.DecimalUtil;

import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Predicate;
import java.util.stream.LongStream;

/** TPC-H's lineitem table, and the steps on it. */
final class Lineitem {
    static final List<ColumnSchema> COLUMNS = List.of(
            new ColumnSchemaBuilder("orderkey", Type.INT64).key(true).build(),
            new ColumnSchemaBuilder("linenumber", Type.INT32).key(true).build(),
            column("partkey", Type.INT64),
            column("suppkey", Type.INT64),
            decimal("quantity"),
            decimal("extendedprice"),
            decimal("discount"),
            decimal("tax"),
            column("returnflag", Type.STRING),
            column("linestatus", Type.STRING),
            column("shipdate", Type.DATE),
            column("commitdate", Type.DATE),
            column("receiptdate", Type.DATE),
            column("shipinstruct", Type.STRING),
            column("shipmode", Type.STRING),
            new ColumnSchemaBuilder("comment", Type.STRING)
                    .compressionAlgorithm(CompressionAlgorithm.LZ4)
                    .build());

    private static final int MIXED_WRITERS = 4;

    private final KuduClient client;
    private final KuduTable table;
    private final Contents contents;
    private final Queries queries;
    private final Upserts upserts;
    private final SplittableRandom random = new SplittableRandom(1);
    private final int[] shuffled;
    private int drawn;
    private int reloads;

    Lineitem(KuduClient client, Items items) throws KuduException {
        this.client = client;
        table = Tables.create(client, "lineitem", COLUMNS);
        contents = new Contents(items);
        queries = new Queries(client, table);
        upserts = new Upserts(client, table, contents);
        shuffled = Tables.sample(random, items.count(), items.count());
    }

    Map<String, Step> steps() {
        return Map.ofEntries(
                entry("load", unused -> load()),
                entry("load-in-transaction", unused -> loadInTransaction()),
                entry("reload", unused -> reload()),
                entry("reload-changed", unused -> reloadChanged()),
                entry("upsert", this::upsert),
                entry("pace", upserts::pace),
                entry("stream", upserts::run),
                entry("write", this::writeSingly),
                entry("mixed", this::writeBesideScans),
                entry("lookup", this::lookUp),
                entry("q6", unused -> queries.q6()),
                entry("q1", unused -> queries.q1()),
                entry("ordered", unused -> queries.ordered()),
                entry("drain-q1", unused -> Tables.drain(queries.q1Scan())),
                entry("drain-ordered", unused -> Tables.drain(queries.orderedScan())),
                entry("count", unused -> queries.count()),
                entry("checksum", unused -> Tables.checksum(client, table)),
                entry("expected-q6", unused -> Queries.q6Of(contents)),
                entry("expected-checksum", unused -> contents.checksum()));
    }

    private String load() throws KuduException {
        return Tables.write(client, contents.rows(), this::insertOf);
    }

    private String loadInTransaction() throws KuduException {
        try (KuduTransaction transaction = client.newTransaction()) {
            String answer =
                    Tables.write(transaction.newKuduSession(), contents.rows(), this::insertOf);
            transaction.commit();
            return answer;
        }
    }

    private String reload() throws KuduException {
        return Tables.write(client, contents.rows(), this::upsertOf);
    }

    /** The values move along by one row, so that all rows change and compress as they did. */
    private String reloadChanged() throws KuduException {
        reloads++;
        return Tables.write(client, contents.rows(), row -> {
            contents.change(row, (row + reloads) % contents.rows());
            return upsertOf(row);
        });
    }

    private String upsert(int count) throws KuduException {
        return Tables.write(client, count, unused -> upsertOf(changeOne(item -> true)));
    }

    /** Gives the latencies. */
    private String writeSingly(int count) throws Exception {
        return upsertEach(1, change(count, item -> true)).toString();
    }

    /**
     * Gives the latencies of the writes, and of Q6's scan, which is repeated meanwhile. No row that
     * Q6 takes is changed, so that each scan's answer can be checked.
     */
    private String writeBesideScans(int countEach) throws Exception {
        int[] rows = change(countEach * MIXED_WRITERS, item -> !Queries.q6Takes(item));
        String expected = Queries.q6Of(contents);
        Future<Latencies> writes = Workers.POOL.submit(() -> upsertEach(MIXED_WRITERS, rows));
        LongStream.Builder scanNanos = LongStream.builder();
        do {
            long started = System.nanoTime();
            Tables.expect(expected, queries.q6());
            scanNanos.add(System.nanoTime() - started);
        } while (!writes.isDone());
        return writes.get() + " " + new Latencies(scanNanos.build().toArray());
    }

    private String lookUp(int count) throws Exception {
        int[] rows = random.ints(count, 0, contents.rows()).toArray();
        AtomicLong sum = new AtomicLong();
        Workers.run(client, Workers.IN_FLIGHT, count, (session, i) -> {
            long hash = Tables.hash(queries.lookUp(contents.generated(rows[i])));
            Tables.expect(contents.hash(rows[i]), hash);
            sum.addAndGet(hash);
        });
        return Tables.checksum(count, sum.get());
    }

    private Latencies upsertEach(int writers, int[] rows) throws Exception {
        return Workers.run(
                client,
                writers,
                rows.length,
                (session, i) -> Tables.writeOne(session, upsertOf(rows[i])));
    }

    private Operation insertOf(int row) {
        return contents.fill(table.newInsert(), row);
    }

    private Operation upsertOf(int row) {
        return contents.fill(table.newUpsert(), row);
    }

    private int[] change(int count, Predicate<Item> allowed) {
        int[] rows = new int[count];
        for (int i = 0; i < count; i++) {
            rows[i] = changeOne(allowed);
        }
        return rows;
    }

    /**
     * Gives a random row all the values of another, with both the old and the new ones allowed. No
     * row comes twice, so two writes to one key cannot overtake each other.
     */
    private int changeOne(Predicate<Item> allowed) {
        while (drawn < shuffled.length) {
            int row = shuffled[drawn++];
            int source = random.nextInt(contents.rows());
            Item before = contents.values(row);
            Item after = contents.generated(source);
            if (allowed.test(before) && allowed.test(after) && !before.hasValuesOf(after)) {
                contents.change(row, source);
                return row;
            }
        }
        throw new IllegalStateException("the table has too few rows for so many writes");
    }

    private static ColumnSchema column(String name, Type type) {
        return new ColumnSchemaBuilder(name, type).build();
    }

    private static ColumnSchema decimal(String name) {
        return new ColumnSchemaBuilder(name, Type.DECIMAL)
                .typeAttributes(DecimalUtil.typeAttributes(12, 2))
                .build();
    }
}
