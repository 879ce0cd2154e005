package puku.spark;

import static java.util.stream.Collectors.toList;

import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.distributions.Distribution;
import org.apache.spark.sql.connector.distributions.Distributions;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.write.DeltaBatchWrite;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.RequiresDistributionAndOrdering;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;

import puku.client.Transaction;

import java.util.List;
import java.util.stream.Stream;

/**
 * The driver's side of a write, which is one transaction. Every attempt at every task writes into
 * that: also one that fails, or that Spark has given up and that runs on. Nothing takes their rows
 * out again, so two rules make them harmless:
 *
 * <ol>
 *   <li>Given the same rows in any order, an attempt writes the same to the same keys. So a table
 *       without a key has its tasks' rows sorted, and then {@link Numbering numbered}.
 *   <li>No key is both written and deleted, so the order of the tasks does not matter. Where a key
 *       could be, all its rows are shuffled to one task, which writes their net effect.
 * </ol>
 *
 * What arrives after the commit has begun is refused.
 */
final class PukuWrite implements DeltaWrite, DeltaBatchWrite, RequiresDistributionAndOrdering {
    private final Intent intent;
    private final Shape shape;
    private final String queryId;
    private Job job;

    PukuWrite(Intent intent, String queryId) {
        this.intent = intent;
        this.queryId = queryId;
        shape = intent.shape;
    }

    @Override
    public Distribution requiredDistribution() {
        if (!intent.kind.isSorted(shape)) {
            return Distributions.unspecified();
        }
        return intent.kind == Job.Kind.OVERWRITE_MATCHES
                ? Distributions.ordered(requiredOrdering())
                : Distributions.clustered(
                        shape.key.stream().map(Field::reference).toArray(Expression[]::new));
    }

    @Override
    public SortOrder[] requiredOrdering() {
        List<Field> order = List.of();
        if (intent.kind.isSorted(shape)) {
            order = shape.key;
        } else if (intent.kind.numbersRows(shape)) {
            order = shape.columns;
        }
        return order.stream()
                .map(field -> Expressions.sort(field.reference(), SortDirection.ASCENDING))
                .toArray(SortOrder[]::new);
    }

    @Override
    public DeltaBatchWrite toBatch() {
        return this;
    }

    @Override
    public StreamingWrite toStreaming() {
        return new StreamBatch(intent, queryId);
    }

    @Override
    public DeltaWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
        job = intent.begin();
        return job;
    }

    @Override
    public void commit(WriterCommitMessage[] messages) {
        finish(job, messages);
    }

    /** Spark also calls it when the commit fails. */
    @Override
    public void abort(WriterCommitMessage[] messages) {
        shape.client().transactions().discard(job.transaction);
    }

    @Override
    public String description() {
        return intent.kind + " " + shape.name;
    }

    /** Once every task has written its rows. */
    static void finish(Job job, WriterCommitMessage[] messages) {
        if (job.kind == Job.Kind.OVERWRITE_MATCHES) {
            deleteMatches(job, messages);
        }
        if (job.transaction != Transaction.NONE) {
            job.shape.commit(job.transaction);
        }
        Snapshots.forget(job.shape);
    }

    /** Those that no task has answered for, in a further job. */
    private static void deleteMatches(Job job, WriterCommitMessage[] messages) {
        Shape shape = job.shape;
        List<KeyRange> covered = Stream.of(messages)
                .flatMap(message -> Stream.ofNullable(((Receipt) message).covered))
                .collect(toList());
        // No hidden key tells new rows from old, but the time does.
        long time = shape.keying == Shape.Keying.DECLARED
                ? shape.client().now(shape.open())
                : job.start;
        Sweep sweep = new Sweep(shape, job.replaced);
        List<Sweep.Part> parts = sweep.plan(KeyRange.ALL.without(covered), time);
        if (!parts.isEmpty()) {
            JavaSparkContext spark =
                    JavaSparkContext.fromSparkContext(SparkSession.active().sparkContext());
            spark.parallelize(parts, Math.min(parts.size(), spark.defaultParallelism()))
                    .foreach(part -> sweep.delete(part, new Sink(job)));
        }
    }
}
