package puku.flink.sink;

import org.apache.flink.api.connector.sink2.Committer;
import org.apache.flink.api.connector.sink2.CommitterInitContext;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.StatefulSinkWriter;
import org.apache.flink.api.connector.sink2.SupportsCommitter;
import org.apache.flink.api.connector.sink2.SupportsWriterState;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.table.data.RowData;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Collection;
import java.util.UUID;

/**
 * Writes each row exactly once. A subtask puts what lies between two checkpoints into one
 * transaction, the second checkpoint stores its id, and it is committed once that is complete.
 *
 * <p>By then Flink can no longer go back, so the commit must not fail. The transactions are therefore
 * blind, and outlive dropped ranges. A restored job commits those of its checkpoint again, in
 * order, before it can complete another; the rest of a failed run's it aborts.
 */
final class ExactSink
        implements Sink<RowData>, SupportsCommitter<Long>, SupportsWriterState<RowData, Long> {
    private static final long serialVersionUID = 1;

    private final RowSink rows;
    private final Duration timeout;
    private final boolean skipsLost;

    /** Tells it from the job's other sinks. */
    private final UUID name = UUID.randomUUID();

    ExactSink(RowSink rows, Duration timeout, boolean skipsLost) {
        this.rows = rows;
        this.timeout = timeout;
        this.skipsLost = skipsLost;
    }

    @Override
    public StatefulSinkWriter<RowData, Long> createWriter(WriterInitContext context) {
        Labels labels = new Labels(name, context);
        return rows.open((client, table) -> {
            labels.abortStrays(client.transactions());
            return new ExactWriter(rows, client, table, timeout, labels, context);
        });
    }

    /** A writer stores nothing, but only one that could is told the numbers of checkpoints. */
    @Override
    public StatefulSinkWriter<RowData, Long> restoreWriter(
            WriterInitContext context, Collection<Long> state) {
        return createWriter(context);
    }

    @Override
    public SimpleVersionedSerializer<Long> getWriterStateSerializer() {
        return new IdSerializer();
    }

    @Override
    public Committer<Long> createCommitter(CommitterInitContext context) {
        return new ExactCommitter(rows.target, skipsLost);
    }

    @Override
    public SimpleVersionedSerializer<Long> getCommittableSerializer() {
        return new IdSerializer();
    }

    private static final class IdSerializer implements SimpleVersionedSerializer<Long> {
        @Override
        public int getVersion() {
            return 1;
        }

        @Override
        public byte[] serialize(Long id) {
            return ByteBuffer.allocate(Long.BYTES).putLong(id).array();
        }

        @Override
        public Long deserialize(int version, byte[] bytes) throws IOException {
            if (version != getVersion()) {
                throw new IOException(
                        "the sink's state is of a newer connector, in format " + version);
            }
            return ByteBuffer.wrap(bytes).getLong();
        }
    }
}
