package puku.client;

import com.stumbleupon.async.Deferred;

import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AsyncKuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.KuduTransaction;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.OperationResponse;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.PartitionSchema;
import org.apache.kudu.client.RowError;
import org.apache.kudu.client.SessionConfiguration.FlushMode;
import org.apache.kudu.transactions.Transactions.TxnTokenPB;

import puku.client.PukuException.Code;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.function.Function;

/**
 * Writes rows to one table, and keeps the order of those with one key: a batch is filled while the
 * one before is under way, but never sent before that is done. The first row that fails ends the
 * writer, and others of its batch may have been written. It holds nothing that needs closing, and
 * rows that were not flushed are dropped with it.
 *
 * <p>Threads: one at a time.
 */
public final class Writer {
    private static final int BATCH_ROWS = 8192;
    private static final int BATCH_BYTES = 4 << 20;
    /** Masters let clients cache for two seconds that a range does not exist. */
    private static final long RANGE_CACHE_MS = 2100;

    /** What a row does. */
    public enum Kind {
        /** Fails if the key is present. */
        INSERT(KuduTable::newInsert),
        INSERT_IF_ABSENT(KuduTable::newInsertIgnore),
        /** Leaves the other columns of a present row as they are. */
        UPSERT(KuduTable::newUpsert),
        /** Leaves its immutable columns too, where UPSERT would fail. */
        UPSERT_MUTABLE(KuduTable::newUpsertIgnore),
        UPDATE_IF_PRESENT(KuduTable::newUpdateIgnore),
        DELETE_IF_PRESENT(KuduTable::newDeleteIgnore);

        @SuppressWarnings("ImmutableEnumChecker") // A method reference.
        private final Function<KuduTable, Operation> create;

        Kind(Function<KuduTable, Operation> create) {
            this.create = create;
        }
    }

    private static final class Row {
        final Kind kind;
        final Operation operation;

        Row(Kind kind, Operation operation) {
            this.kind = kind;
            this.operation = operation;
        }
    }

    private final KuduTable table;
    private final long transaction;
    private List<Row> filling = new ArrayList<>();
    private int fillingBytes;
    private List<Row> sent = List.of();
    private Deferred<List<OperationResponse>> answers;
    private PukuException failure;

    Writer(KuduTable table, long transaction) {
        this.table = table;
        this.transaction = transaction;
    }

    /**
     * Columns are indexes into the table's schema, and include the key. Values are those of {@link
     * Cells}. The arrays may be reused, but not a byte[] in them. It blocks while a batch is full.
     */
    public void write(Kind kind, int[] columns, Object[] values) {
        guard(() -> {
            Operation operation = kind.create.apply(table);
            for (int i = 0; i < columns.length; i++) {
                fillingBytes += Cells.set(operation.getRow(), columns[i], values[i]);
            }
            filling.add(new Row(kind, operation));
            if (filling.size() == BATCH_ROWS || fillingBytes >= BATCH_BYTES) {
                rotate();
            }
        });
    }

    /** Returns once every row so far is durable. */
    public void flush() {
        guard(() -> {
            rotate();
            settle();
        });
    }

    private interface Step {
        void run() throws Exception;
    }

    private void guard(Step step) {
        try {
            if (failure == null) {
                step.run();
                return;
            }
        } catch (Exception e) {
            failure = PukuException.of(e).within(context());
        }
        throw failure;
    }

    private String context() {
        return "could not write to table \"" + table.getName() + "\"";
    }

    private void rotate() throws Exception {
        settle();
        send(filling);
        filling = new ArrayList<>();
        fillingBytes = 0;
    }

    private void send(List<Row> rows) throws IOException {
        if (rows.isEmpty()) {
            return;
        }
        AsyncKuduSession session = newSession();
        session.setFlushMode(FlushMode.MANUAL_FLUSH);
        session.setMutationBufferSpace(BATCH_ROWS, -1);
        try {
            for (Row row : rows) {
                session.apply(row.operation);
            }
        } finally {
            sent = rows;
            answers = session.close();
        }
    }

    /** A KuduTransaction holds on to all its sessions, so each has one of its own. */
    private AsyncKuduSession newSession() throws IOException {
        if (transaction == Transaction.NONE) {
            return table.getAsyncClient().newSession();
        }
        TxnTokenPB token = TxnTokenPB.newBuilder()
                .setTxnId(transaction)
                .setEnableKeepalive(false)
                .build();
        return KuduTransaction.deserialize(token.toByteArray(), table.getAsyncClient())
                .newAsyncKuduSession();
    }

    /**
     * Sends the rows that missed their range again. It may have been found halfway through the
     * batch, so later changes of their keys go again too, which keeps their order.
     */
    private void settle() throws Exception {
        Set<Operation> homeless = awaitSent();
        if (homeless.isEmpty()) {
            return;
        }
        List<Row> again = new ArrayList<>();
        Set<Object> keys = new HashSet<>();
        for (Row row : sent) {
            Object key = hasKey(row.operation)
                    ? ByteBuffer.wrap(row.operation.getRow().encodePrimaryKey())
                    : row;
            if (homeless.contains(row.operation) || keys.contains(key)) {
                keys.add(key);
                Operation copy = row.kind.create.apply(table);
                copy.setRow(row.operation.getRow());
                again.add(new Row(row.kind, copy));
            }
        }
        Thread.sleep(RANGE_CACHE_MS);
        send(again);
        homeless = awaitSent();
        PartitionSchema fresh = PukuException.await(Tablet.partitioning(table));
        for (Row row : again) {
            PartialRow cells = row.operation.getRow();
            if (!Arrays.equals(
                    fresh.encodePartitionKey(cells),
                    table.getPartitionSchema().encodePartitionKey(cells))) {
                throw new PukuException(
                        Code.MISMATCH,
                        key(row.operation) + " is in a range that has hash partitions of its own,"
                                + " and was added after the table was opened");
            }
            boolean needsRange =
                    row.kind != Kind.UPDATE_IF_PRESENT && row.kind != Kind.DELETE_IF_PRESENT;
            if (needsRange && homeless.contains(row.operation)) {
                throw noRange(table, key(row.operation));
            }
        }
    }

    /** Names the settings that would give the row a range, if the table is ranged by time. */
    static PukuException noRange(KuduTable table, String row) {
        String text = "no range partition holds " + row;
        List<Integer> ids = table.getPartitionSchema().getRangeSchema().getColumnIds();
        Schema schema = table.getSchema();
        Type type = ids.size() == 1
                ? schema.getColumnByIndex(schema.getColumnIndex(ids.get(0))).getType()
                : null;
        String step = table.getExtraConfig().get("range.every");
        String age = table.getExtraConfig().get("range.expire-after");
        if (step != null) {
            text += "; with range.every=" + step
                    + ", set range.from for earlier rows or range.ahead for later ones";
        } else if (type == Type.DATE || type == Type.UNIXTIME_MICROS) {
            text += "; the table setting range.every makes ranges as time passes";
        }
        if (age != null) {
            text += "; no range outlives range.expire-after=" + age;
        }
        return new PukuException(Code.INVALID, text);
    }

    /** Gives the rows that are in no range, and throws for any other that failed. */
    private Set<Operation> awaitSent() throws Exception {
        Set<Operation> homeless = Collections.newSetFromMap(new IdentityHashMap<>());
        if (answers == null) {
            return homeless;
        }
        List<OperationResponse> responses = answers.join();
        answers = null;
        for (RowError error : OperationResponse.collectErrors(responses)) {
            String status = error.getErrorStatus().toString();
            Code code = PukuException.codeOf(error.getErrorStatus());
            if (code == Code.NOT_FOUND && status.contains("accessed range partition")) {
                homeless.add(error.getOperation());
            } else if (code == Code.EXISTS) {
                throw new PukuException(code, key(error.getOperation()) + " is already present");
            } else {
                throw new PukuException(code, key(error.getOperation()) + ": " + status);
            }
        }
        return homeless;
    }

    /** Where tablets count the rows, a new one has none yet. */
    private boolean hasKey(Operation operation) {
        return !table.getSchema().hasAutoIncrementingColumn()
                || operation.getRow().isSet(Schema.getAutoIncrementingColumnName());
    }

    private String key(Operation operation) {
        return hasKey(operation)
                ? "the key " + operation.getRow().stringifyRowKey()
                : "the row " + operation.getRow();
    }
}
