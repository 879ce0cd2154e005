package puku.flink.sink;

import org.apache.flink.api.common.operators.ProcessingTimeService;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.metrics.Counter;
import org.apache.flink.table.data.RowData;
import org.apache.flink.types.RowKind;
import org.apache.kudu.client.KuduTable;

import puku.client.OrderedWriter;
import puku.client.PukuClient;
import puku.client.Transaction;
import puku.client.Writer;
import puku.client.Writer.Kind;
import puku.flink.Columns;

import java.util.ArrayList;
import java.util.List;

/**
 * One subtask's writes, in the order of their arrival. A checkpoint waits until all before it are
 * durable. What follows it is written again after a restart, which is harmless with a key.
 */
final class RowWriter implements SinkWriter<RowData> {
    private static final long HOLD_DELETES_MS = 2000;

    private interface Output {
        void write(Kind kind, int[] columns, Object[] cells);
    }

    private final RowSink sink;
    private final PukuClient client;
    private final ProcessingTimeService timers;
    private final Counter sent;
    private final Kind put;
    private final Encoder puts;
    private final Encoder deletes;
    private final Output output;
    private final Runnable flush;
    private final boolean isPartial;
    private final HeldDeletes held;
    private boolean isTimerSet;

    /** Closing it closes the client. The transaction is a blind one, or {@link Transaction#NONE}. */
    RowWriter(
            RowSink sink,
            PukuClient client,
            KuduTable table,
            long transaction,
            WriterInitContext context) {
        this.sink = sink;
        this.client = client;
        timers = context.getProcessingTimeService();
        sent = context.metricGroup().getNumRecordsSendCounter();
        List<String> deleted = new ArrayList<>(Columns.key(table));
        Kind insert = transaction == Transaction.NONE ? Kind.INSERT : Kind.INSERT_IF_ABSENT;
        put = deleted.isEmpty() ? insert : Kind.UPSERT_MUTABLE;
        if (put == Kind.UPSERT_MUTABLE
                && sink.orderBy != null
                && sink.orderBy.equals(table.getExtraConfig().get(OrderedWriter.ORDER_BY))) {
            OrderedWriter writer = new OrderedWriter(client, table, transaction);
            deleted.add(sink.orderBy);
            output = writer::write;
            flush = writer::flush;
        } else {
            Writer writer = client.writer(table, transaction);
            output = writer::write;
            flush = writer::flush;
        }
        puts = new Encoder(sink.type, sink.written(), table.getSchema());
        deletes = new Encoder(sink.type, deleted, table.getSchema());
        isPartial = sink.written().size() < Columns.visible(table).size();
        held = new HeldDeletes(
                Columns.key(table).size(),
                1 + HOLD_DELETES_MS / Math.max(1, sink.flushIntervalMs),
                this::delete);
    }

    @Override
    public void write(RowData row, Context context) {
        if (row.getRowKind() == RowKind.INSERT || row.getRowKind() == RowKind.UPDATE_AFTER) {
            if (!held.isEmpty()) {
                held.cancel(deletes.encode(row));
            }
            output.write(put, puts.columns, puts.encode(row));
        } else if (sink.ignoresDeletes) {
            return;
        } else if (isPartial) {
            held.hold(deletes.encode(row));
        } else {
            delete(deletes.encode(row));
        }
        sent.inc();
        if (!isTimerSet && sink.flushIntervalMs > 0) {
            setTimer();
        }
    }

    @Override
    public void flush(boolean endOfInput) {
        held.releaseAll();
        flush.run();
    }

    @Override
    public void close() {
        client.close();
    }

    private void delete(Object[] cells) {
        output.write(Kind.DELETE_IF_PRESENT, deletes.columns, cells);
    }

    @SuppressWarnings("FutureReturnValueIgnored") // Flink fails the task if the callback throws.
    private void setTimer() {
        isTimerSet = true;
        timers.registerTimer(timers.getCurrentProcessingTime() + sink.flushIntervalMs, time -> {
            isTimerSet = false;
            held.tick();
            flush.run();
            if (!held.isEmpty()) {
                setTimer();
            }
        });
    }
}
