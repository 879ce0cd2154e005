package puku.bench;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AsyncKuduScanner.RowDataFormat;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduScanToken;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.OperationResponse;
import org.apache.kudu.client.RowResult;
import org.apache.kudu.client.SessionConfiguration.FlushMode;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** How every workload creates, writes and scans. */
final class Tables {
    static final long TIMEOUT_MS = 300_000;
    private static final int BUCKETS = 6;
    private static final int REPLICAS = 3;
    private static final int BUFFER_ROWS = 10_000;

    private Tables() {}

    /** Hashed on its first column. */
    static KuduTable create(KuduClient client, String name, List<ColumnSchema> columns)
            throws KuduException {
        CreateTableOptions options = new CreateTableOptions()
                .addHashPartitions(List.of(columns.get(0).getName()), BUCKETS)
                .setNumReplicas(REPLICAS);
        return client.createTable(name, new Schema(columns), options);
    }

    /** Returns once every row is acknowledged, and throws if any was refused. */
    static String write(KuduClient client, int count, IntFunction<Operation> operation)
            throws KuduException {
        return write(client.newSession(), count, operation);
    }

    /** The same with a new session, which this closes. */
    static String write(KuduSession session, int count, IntFunction<Operation> operation)
            throws KuduException {
        session.setFlushMode(FlushMode.AUTO_FLUSH_BACKGROUND);
        session.setMutationBufferSpace(BUFFER_ROWS);
        for (int i = 0; i < count; i++) {
            session.apply(operation.apply(i));
        }
        session.close();
        if (session.countPendingErrors() > 0) {
            throw new IllegalStateException(
                    "a write failed: " + session.getPendingErrors().getRowErrors()[0]);
        }
        return count + " rows";
    }

    static void writeOne(KuduSession session, Operation operation) throws KuduException {
        OperationResponse response = session.apply(operation);
        if (response.hasRowError()) {
            throw new IllegalStateException("a write failed: " + response.getRowError());
        }
    }

    static long scan(KuduScannerBuilder builder, Consumer<RowResult> visit) throws KuduException {
        return scan(builder.build(), visit);
    }

    private static long scan(KuduScanner scanner, Consumer<RowResult> visit) throws KuduException {
        scanner.setRowDataFormat(RowDataFormat.COLUMNAR);
        scanner.setReuseRowResult(true);
        long rows = 0;
        while (scanner.hasMoreRows()) {
            for (RowResult row : scanner.nextRows()) {
                visit.accept(row);
                rows++;
            }
        }
        return rows;
    }

    /** Receives the rows, and does not look at them. */
    static String drain(KuduScannerBuilder builder) throws KuduException {
        KuduScanner scanner = builder.build();
        scanner.setRowDataFormat(RowDataFormat.COLUMNAR);
        long rows = 0;
        while (scanner.hasMoreRows()) {
            rows += scanner.nextRows().getNumRows();
        }
        return rows + " rows";
    }

    /** Row-wise, which costs Kudu no more for one row. Throws unless there is just one. */
    static RowResult onlyRow(KuduScannerBuilder builder) throws KuduException {
        List<RowResult> rows = new ArrayList<>();
        builder.build().forEach(rows::add);
        expect(1, rows.size());
        return rows.get(0);
    }

    /** A checksum of every cell, in whatever order the rows come. Tablets are read side by side. */
    static String checksum(KuduClient client, KuduTable table) throws Exception {
        List<KuduScanToken> tablets = client.newScanTokenBuilder(table).build();
        LongAdder rows = new LongAdder();
        LongAdder sum = new LongAdder();
        Workers.run(client, tablets.size(), tablets.size(), (session, i) -> {
            KuduScanner scanner = tablets.get(i).intoScanner(client);
            rows.add(scan(scanner, row -> sum.add(hash(row))));
        });
        return checksum(rows.sum(), sum.sum());
    }

    static String checksum(long rows, long sum) {
        return String.format("%d rows, checksum %016x", rows, sum);
    }

    static long hash(RowResult row) {
        long hash = 0;
        for (int i = 0; i < row.getSchema().getColumnCount(); i++) {
            hash = mix(hash + cell(row, i));
        }
        return hash;
    }

    private static long cell(RowResult row, int column) {
        return switch (row.getColumnType(column)) {
            case INT32, DATE -> row.getInt(column);
            case INT64 -> row.getLong(column);
            case DOUBLE -> Double.doubleToLongBits(row.getDouble(column));
            case DECIMAL -> cents(row, column);
            default -> row.getString(column).hashCode();
        };
    }

    static long cents(RowResult row, int column) {
        return row.getDecimal(column).scaleByPowerOfTen(2).longValue();
    }

    static void expect(Object expected, Object found) {
        if (!expected.equals(found)) {
            throw new IllegalStateException("expected " + expected + ", found " + found);
        }
    }

    /**
     * Distinct numbers below bound, in random order. Two writes to one key could overtake each
     * other in the Java client's background flush, and the stores' answers would then differ.
     */
    static int[] sample(SplittableRandom random, int count, int bound) {
        int[] all = IntStream.range(0, bound).toArray();
        for (int i = 0; i < count; i++) {
            int j = random.nextInt(i, bound);
            int chosen = all[j];
            all[j] = all[i];
            all[i] = chosen;
        }
        return Arrays.copyOf(all, count);
    }

    /** The finalizer of SplitMix64. */
    static long mix(long value) {
        long x = (value ^ (value >>> 30)) * 0xbf58476d1ce4e5b9L;
        x = (x ^ (x >>> 27)) * 0x94d049bb133111ebL;
        return x ^ (x >>> 31);
    }
}
