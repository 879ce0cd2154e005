package puku.spark;

import static java.util.stream.Collectors.toList;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

import puku.client.Aggregate;
import puku.client.Partials;
import puku.client.Scan;
import puku.client.Split;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** Partial aggregates of the rows: first the columns grouped by, then the measures. */
final class Groups implements Output {
    private static final long serialVersionUID = 1;

    // The servers' limits.
    private static final int MAX_COLUMNS = 8;
    private static final int MAX_MEASURES = 64;

    private final Options options;
    private final ArrayList<Field> columns = new ArrayList<>();
    private final ArrayList<Measure> measures = new ArrayList<>();

    private Groups(Options options) {
        this.options = options;
    }

    /** Empty if the servers cannot do it, or if each row would be a group of its own. */
    static Optional<Groups> of(Aggregation aggregation, Shape shape) {
        Groups groups = new Groups(shape.options);
        Stream.of(aggregation.groupByExpressions())
                .flatMap(column -> shape.find(column).stream())
                .distinct()
                .limit(MAX_COLUMNS)
                .forEach(groups.columns::add);
        Stream.of(aggregation.aggregateExpressions())
                .flatMap(function -> Measure.of(function, shape).stream())
                .limit(MAX_MEASURES)
                .forEach(groups.measures::add);
        boolean isWhole = groups.columns.size() == aggregation.groupByExpressions().length
                && groups.measures.size() == aggregation.aggregateExpressions().length;
        return isWhole && !groups.columns.containsAll(shape.key)
                ? Optional.of(groups)
                : Optional.empty();
    }

    @Override
    public StructType schema() {
        return new StructType(Stream.concat(
                        columns.stream().map(Field::toStructField),
                        measures.stream()
                                .map(measure -> DataTypes.createStructField(
                                        measure.toString(), measure.sparkType(), true)))
                .toArray(StructField[]::new));
    }

    @Override
    public boolean isEveryRow() {
        return false;
    }

    @Override
    public String toString() {
        return "aggregates: " + measures + " by " + Field.names(columns);
    }

    @Override
    public PartitionReader<InternalRow> createReader(InputPartition slice) {
        return new Reader((Slice) slice);
    }

    private final class Reader implements PartitionReader<InternalRow> {
        private final Scan scan;
        private final List<Aggregate> aggregates =
                measures.stream().map(Measure::aggregate).collect(toList());
        private final Object[] nothing = measures.stream().map(Measure::nothing).toArray();
        private final Iterator<Split> splits;
        private Partials partials;

        /** What is left of a partial row, or null. */
        private Object[] rest;

        private InternalRow current;

        Reader(Slice slice) {
            scan = slice.filter.scan().select(Field.columns(columns));
            // Spark may prune every measure, as when it counts the rows of a total.
            splits = columns.isEmpty() && measures.isEmpty()
                    ? Collections.emptyIterator()
                    : slice.splits.iterator();
            // Spark adds the counts up, and with no row at all that would give NULL.
            rest = columns.isEmpty() ? nothing.clone() : null;
        }

        @Override
        public boolean next() {
            if (rest == null) {
                rest = nextPartial();
            }
            if (rest == null) {
                return false;
            }
            int first = columns.size();
            Object[] values = new Object[rest.length];
            for (int i = 0; i < values.length; i++) {
                values[i] = i < first
                        ? columns.get(i).toSpark(rest[i])
                        : measures.get(i - first).take(rest, i);
            }
            if (Arrays.equals(rest, first, rest.length, nothing, 0, nothing.length)) {
                rest = null;
            }
            current = new GenericInternalRow(values);
            return true;
        }

        @Override
        public InternalRow get() {
            return current;
        }

        @Override
        public void close() {
            if (partials != null) {
                partials.close();
            }
        }

        private Object[] nextPartial() {
            Object[] partial = partials == null ? null : partials.next();
            while (partial == null && splits.hasNext()) {
                partials = new Partials(options.client(), scan, aggregates, splits.next());
                partial = partials.next();
            }
            return partial;
        }
    }
}
