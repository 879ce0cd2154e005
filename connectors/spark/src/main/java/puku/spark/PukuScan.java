package puku.spark;

import org.apache.kudu.client.KuduTable;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.connector.read.SupportsRuntimeV2Filtering;
import org.apache.spark.sql.types.StructType;

import puku.client.Aggregate;
import puku.client.PukuClient;
import puku.client.Scan;
import puku.client.Split;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.stream.Stream;

/** A planned read. Its time is chosen when Spark first asks for its slices, and then stays. */
final class PukuScan
        implements org.apache.spark.sql.connector.read.Batch,
                SupportsReportStatistics,
                SupportsRuntimeV2Filtering {
    private final KuduTable table;
    private final Shape shape;
    private final long splitBytes;
    private final Predicate[] pushed;
    private final Output output;
    private final Filter planned;

    /** Operators may share a scan, so a join's keys hold only for its thread's next plan. */
    private final Map<Thread, Filter> narrowed = new HashMap<>();

    private OptionalLong snapshot;
    private Statistics statistics;

    PukuScan(
            KuduTable table,
            Shape shape,
            OptionalLong asOf,
            long splitBytes,
            Filter filter,
            Predicate[] pushed,
            Output output) {
        this.table = table;
        this.shape = shape;
        this.splitBytes = splitBytes;
        this.pushed = pushed;
        this.output = output;
        planned = filter;
        snapshot = asOf;
    }

    @Override
    public StructType readSchema() {
        return output.schema();
    }

    @Override
    public String description() {
        return "Puku filters: " + Arrays.toString(pushed) + ", " + output;
    }

    @Override
    public PukuScan toBatch() {
        return this;
    }

    @Override
    public ColumnarSupportMode columnarSupportMode() {
        return output instanceof Rows
                ? ColumnarSupportMode.SUPPORTED
                : ColumnarSupportMode.UNSUPPORTED;
    }

    /**
     * Counts the tablets that the filter leaves, which reads none of their columns. The master's
     * figure would lag, and Spark would broadcast a large table that has just been loaded.
     */
    @Override
    public synchronized Statistics estimateStatistics() {
        if (statistics == null) {
            PukuClient client = shape.client();
            long time = snapshot.orElseGet(() -> client.now(table));
            Map<String, Split> tablets = new HashMap<>();
            for (Split split : client.plan(table, planned.scan(), time, 0)) {
                tablets.put(
                        split.tablet(),
                        new Split(
                                split.tablet(),
                                split.startKey(),
                                split.stopKey(),
                                time,
                                0,
                                split.replicas()));
            }
            Object[] count = client.aggregate(
                            new Scan(shape.name),
                            List.of(Aggregate.count()),
                            List.copyOf(tablets.values()))
                    .get(0);
            statistics = new Estimate((Long) count[0], Long.BYTES + readSchema().defaultSize());
        }
        return statistics;
    }

    @Override
    public NamedReference[] filterAttributes() {
        return Stream.of(readSchema().fieldNames())
                .filter(name -> output.isEveryRow())
                .flatMap(name -> shape.find(name).stream())
                .map(Field::reference)
                .toArray(NamedReference[]::new);
    }

    /** Spark no longer tests what was ensured, so a list must not crowd any of that out. */
    @Override
    public synchronized void filter(Predicate[] keys) {
        Filter narrower = planned.and(keys);
        if (Stream.of(pushed).filter(planned::ensures).allMatch(narrower::ensures)) {
            narrowed.put(Thread.currentThread(), narrower);
        }
    }

    /** Has one slice even if no tablet is left, because a count of nothing is a row too. */
    @Override
    public synchronized InputPartition[] planInputPartitions() {
        if (snapshot.isEmpty()) {
            snapshot = OptionalLong.of(Snapshots.read(shape, table));
        }
        Filter filter =
                Objects.requireNonNullElse(narrowed.remove(Thread.currentThread()), planned);
        Map<List<Object>, Slice> slices = new LinkedHashMap<>();
        for (Split split :
                shape.client().plan(table, filter.scan(), snapshot.getAsLong(), splitBytes)) {
            List<Object> place = List.of(split.tablet(), ByteBuffer.wrap(split.startKey()));
            slices.computeIfAbsent(place, absent -> new Slice(filter)).splits.add(split);
        }
        return slices.isEmpty()
                ? new Slice[] {new Slice(filter)}
                : slices.values().toArray(new Slice[0]);
    }

    @Override
    public PartitionReaderFactory createReaderFactory() {
        return output;
    }

    private static final class Estimate implements Statistics {
        private final long rows;
        private final int rowBytes;

        Estimate(long rows, int rowBytes) {
            this.rows = rows;
            this.rowBytes = rowBytes;
        }

        @Override
        public OptionalLong numRows() {
            return OptionalLong.of(rows);
        }

        @Override
        public OptionalLong sizeInBytes() {
            return OptionalLong.of(rows * rowBytes);
        }
    }
}
