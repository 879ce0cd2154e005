package puku.flink.sink;

import org.apache.flink.api.connector.sink2.CommittingSinkWriter;
import org.apache.flink.api.connector.sink2.StatefulSinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.table.data.RowData;
import org.apache.kudu.client.KuduTable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

import puku.client.PukuClient;
import puku.client.PukuException;
import puku.client.Terms;
import puku.client.Transaction;

import java.time.Duration;
import java.util.Collection;
import java.util.List;

/**
 * One subtask of an {@link ExactSink}. Its first row after a checkpoint begins a transaction, so an
 * idle job makes none. Each is kept alive until it has ended or the subtask has.
 */
final class ExactWriter
        implements CommittingSinkWriter<RowData, Long>, StatefulSinkWriter<RowData, Long> {
    private static final Logger LOG = LoggerFactory.getLogger(ExactWriter.class);

    private final RowSink sink;
    private final PukuClient client;
    private final KuduTable table;
    private final Duration timeout;
    private final Labels labels;
    private final WriterInitContext init;

    /** Both null while no transaction is being written. */
    private Transaction transaction;

    private RowWriter rows;

    /** Owns the client. */
    ExactWriter(
            RowSink sink,
            PukuClient client,
            KuduTable table,
            Duration timeout,
            Labels labels,
            WriterInitContext init) {
        this.sink = sink;
        this.client = client;
        this.table = table;
        this.timeout = timeout;
        this.labels = labels;
        this.init = init;
    }

    @Override
    public void write(RowData row, Context context) {
        if (rows == null) {
            begin();
        }
        rows.write(row, context);
    }

    @Override
    public void flush(boolean endOfInput) {
        if (rows != null) {
            rows.flush(endOfInput);
        }
    }

    /** Flink has just flushed. While a transaction's loss can still fail the checkpoint, it does. */
    @Override
    public Collection<Long> prepareCommit() {
        if (transaction == null) {
            return List.of();
        }
        long id = transaction.id();
        client.transactions().get(id).expect(Transaction.State.OPEN);
        transaction = null;
        rows = null;
        return List.of(id);
    }

    @Override
    public List<Long> snapshotState(long checkpoint) {
        labels.pass(checkpoint);
        return List.of();
    }

    /** Those that were handed on stay open: only a restore can tell whether they are to commit. */
    @Override
    public void close() {
        try (client) {
            if (transaction != null) {
                client.transactions().abort(transaction.id());
            }
        } catch (PukuException e) {
            LOG.info("transaction {} is left to expire: {}", transaction.id(), e.getMessage());
        }
    }

    private void begin() {
        transaction = client.transactions()
                .begin(Terms.blind().label(labels.next()).timeout(timeout).outlivingDrops());
        client.transactions().keepAlive(transaction);
        rows = new RowWriter(sink, client, table, transaction.id(), init);
    }
}
