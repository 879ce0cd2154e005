package puku.spark;

import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;

import puku.client.Transaction;
import puku.client.Transactions;

import java.util.Optional;

/**
 * One micro-batch of a stream. Spark repeats a batch unless it has noted its success, so each try
 * is a transaction labelled spark/QUERY/BATCH/TRY, and one that finds an earlier try committed
 * writes nothing.
 */
final class StreamBatch implements StreamingWrite {
    /** No argument tells the driver the batch before its tasks have run. */
    private static final String BATCH_PROPERTY = "streaming.sql.batchId";

    private final Intent intent;
    private final String queryId;

    /** Null if the batch has been committed before. */
    private Job job;

    StreamBatch(Intent intent, String queryId) {
        this.intent = intent;
        this.queryId = queryId;
    }

    @Override
    public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo info) {
        String batch = SparkSession.active().sparkContext().getLocalProperty(BATCH_PROPERTY);
        if (batch == null) {
            throw Errors.unsupported(
                    "%s: a stream must run in micro-batches",
                    Errors.couldNot("write to", intent.shape.name));
        }
        job = intent.isAtomic
                ? nextLabel("spark/" + queryId + "/" + batch + "/")
                        .map(label -> intent.begin(false, label))
                        .orElse(null)
                : intent.begin(false, null);
        Job shared = job;
        return (partition, attempt, epoch) ->
                shared == null ? new Drain() : shared.createWriter(partition, attempt);
    }

    @Override
    public void commit(long epoch, WriterCommitMessage[] messages) {
        if (job != null) {
            PukuWrite.finish(job, messages);
        }
    }

    @Override
    public void abort(long epoch, WriterCommitMessage[] messages) {
        if (job != null) {
            intent.shape.client().transactions().discard(job.transaction);
        }
    }

    /** Ends the earlier tries. Empty if one of them was committed. */
    private Optional<String> nextLabel(String prefix) {
        Transactions transactions = intent.shape.client().transactions();
        for (int tries = 0; ; tries++) {
            Optional<Transaction> earlier = transactions.find(prefix + tries);
            if (earlier.isEmpty()) {
                return Optional.of(prefix + tries);
            } else if (transactions.abort(earlier.get().id()).state()
                    == Transaction.State.COMMITTED) {
                return Optional.empty();
            }
        }
    }

    /** The batch's query must run all the same, for the state that it keeps. */
    private static final class Drain implements DataWriter<InternalRow> {
        @Override
        public void write(InternalRow row) {}

        @Override
        public WriterCommitMessage commit() {
            return new Receipt(null);
        }

        @Override
        public void abort() {}

        @Override
        public void close() {}
    }
}
