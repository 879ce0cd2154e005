package puku.spark;

import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsDynamicOverwrite;
import org.apache.spark.sql.connector.write.SupportsOverwriteV2;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.internal.connector.SupportsStreamingUpdateAsAppend;

/** INSERT INTO or a stream's batch, or once Spark has said which rows go, an overwrite. */
final class Insert
        implements SupportsOverwriteV2, SupportsDynamicOverwrite, SupportsStreamingUpdateAsAppend {
    private final Shape shape;
    private final String queryId;
    private final boolean isAtomic;
    private Job.Kind kind;
    private Filter replaced;

    Insert(Shape shape, LogicalWriteInfo info) {
        this.shape = shape;
        queryId = info.queryId();
        isAtomic = shape.options.isAtomic(info.options());
        kind = Options.choice(info.options(), "on-conflict", "update", "ignore").equals("ignore")
                ? Job.Kind.APPEND_IF_ABSENT
                : Job.Kind.APPEND;
        replaced = new Filter(shape);
    }

    @Override
    public WriteBuilder overwrite(Predicate[] predicates) {
        replaced = new Filter(shape).and(predicates);
        for (Predicate predicate : predicates) {
            if (!replaced.ensures(predicate)) {
                throw Errors.unsupported(
                        "%s: the servers cannot test %s exactly; use MERGE",
                        Errors.couldNot("overwrite", shape.name), predicate.describe());
            }
        }
        kind = isAtomic && replaced.passesAll()
                ? Job.Kind.OVERWRITE_TABLE
                : Job.Kind.OVERWRITE_MATCHES;
        return this;
    }

    @Override
    public WriteBuilder overwriteDynamicPartitions() {
        if (!isAtomic) {
            throw Errors.unsupported(
                    "%s: a dynamic overwrite needs a transaction, and the option atomic is false",
                    Errors.couldNot("overwrite", shape.name));
        }
        kind = Job.Kind.OVERWRITE_WRITTEN_RANGES;
        return this;
    }

    @Override
    public Write build() {
        return new PukuWrite(new Intent(shape, kind, replaced, isAtomic), queryId);
    }
}
