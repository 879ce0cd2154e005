package puku.compat;

import static org.junit.jupiter.api.Assertions.assertEquals;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.Type;
import org.apache.kudu.client.AsyncKuduScanner.RowDataFormat;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.OperationResponse;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.RowResult;
import org.apache.kudu.client.SessionConfiguration.FlushMode;
import org.apache.kudu.client.Status;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;

/**
 * Rows as lists of plain values, which compare by content: a timestamp is a Long of microseconds,
 * and binary is a ByteBuffer.
 */
public final class Rows {
    /** In place of a value, leaves the column unset. */
    public static final Object UNSET = new Object();

    private Rows() {}

    static ColumnSchema key(String name, Type type) {
        return new ColumnSchemaBuilder(name, type).key(true).build();
    }

    static ColumnSchema nullable(String name, Type type) {
        return new ColumnSchemaBuilder(name, type).nullable(true).build();
    }

    static CreateTableOptions hashed(String column, int buckets) {
        return new CreateTableOptions().addHashPartitions(List.of(column), buckets);
    }

    static CreateTableOptions oneTablet() {
        return new CreateTableOptions().setRangePartitionColumns(List.of());
    }

    static List<Object> row(Object... values) {
        return Arrays.asList(values);
    }

    /** Sets the operation's first so many columns. */
    public static Operation with(Operation operation, List<Object> values) {
        set(operation.getRow(), values);
        return operation;
    }

    static PartialRow set(PartialRow row, List<Object> values) {
        for (int i = 0; i < values.size(); i++) {
            if (values.get(i) != UNSET) {
                row.addObject(i, forClient(values.get(i)));
            }
        }
        return row;
    }

    public static Object forClient(Object value) {
        return value instanceof ByteBuffer buffer ? bytes(buffer) : value;
    }

    /** Sends the operations as one batch per tablet, and names the outcome of each. */
    static List<String> apply(KuduClient client, List<Operation> operations) throws KuduException {
        KuduSession session = client.newSession();
        session.setFlushMode(FlushMode.MANUAL_FLUSH);
        session.setMutationBufferSpace(operations.size() + 1);
        for (Operation operation : operations) {
            session.apply(operation);
        }
        List<String> outcomes = session.flush().stream().map(Rows::outcome).toList();
        session.close();
        assertEquals(operations.size(), outcomes.size());
        return outcomes;
    }

    static void write(KuduClient client, List<Operation> operations) throws KuduException {
        assertEquals(
                List.of("ok"), apply(client, operations).stream().distinct().toList());
    }

    public static List<List<Object>> scan(KuduScannerBuilder builder) throws KuduException {
        return scan(builder, RowDataFormat.ROWWISE);
    }

    public static List<List<Object>> scan(KuduScannerBuilder builder, RowDataFormat format)
            throws KuduException {
        KuduScanner scanner = builder.build();
        scanner.setRowDataFormat(format);
        return drain(scanner);
    }

    public static List<List<Object>> drain(KuduScanner scanner) throws KuduException {
        List<List<Object>> rows = new ArrayList<>();
        while (scanner.hasMoreRows()) {
            scanner.nextRows().forEach(result -> rows.add(values(result)));
        }
        return rows;
    }

    /** The same rows, each as often, in any order. Names the first difference, not all rows. */
    static void assertSameRows(
            Collection<List<Object>> expected, Collection<List<Object>> actual, String what) {
        List<String> want = expected.stream().map(Rows::describe).sorted().toList();
        List<String> got = actual.stream().map(Rows::describe).sorted().toList();
        for (int i = 0; i < Math.min(want.size(), got.size()); i++) {
            assertEquals(want.get(i), got.get(i), what);
        }
        assertEquals(want.size(), got.size(), what + ": number of rows");
    }

    /** The order of the store: text and binary compare as unsigned bytes. */
    @SuppressWarnings("unchecked")
    public static int compare(Object a, Object b) {
        if (a instanceof String text) {
            return Arrays.compareUnsigned(text.getBytes(UTF_8), ((String) b).getBytes(UTF_8));
        }
        if (a instanceof ByteBuffer buffer) {
            return Arrays.compareUnsigned(bytes(buffer), bytes((ByteBuffer) b));
        }
        return ((Comparable<Object>) a).compareTo(b);
    }

    public static List<Object> values(RowResult result) {
        List<Object> values = new ArrayList<>();
        for (int i = 0; i < result.getSchema().getColumnCount(); i++) {
            values.add(result.isNull(i) ? null : value(result, i));
        }
        return values;
    }

    private static Object value(RowResult result, int column) {
        return switch (result.getColumnType(column)) {
            case BINARY -> ByteBuffer.wrap(result.getBinaryCopy(column));
            case UNIXTIME_MICROS -> result.getLong(column);
            default -> result.getObject(column);
        };
    }

    private static String describe(List<Object> row) {
        Object[] cells = row.stream()
                .map(v -> v instanceof String ? "'" + v + "'" : forClient(v))
                .toArray();
        return Arrays.deepToString(cells);
    }

    private static byte[] bytes(ByteBuffer buffer) {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.duplicate().get(bytes);
        return bytes;
    }

    private static String outcome(OperationResponse response) {
        if (!response.hasRowError()) {
            return "ok";
        }
        Status status = response.getRowError().getErrorStatus();
        if (status.isAlreadyPresent()) {
            return "present";
        }
        if (status.isNotFound()) {
            return "absent";
        }
        return status.isInvalidArgument() ? "invalid" : status.toString();
    }
}
