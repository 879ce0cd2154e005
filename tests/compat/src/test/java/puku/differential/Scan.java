package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AbstractKuduScannerBuilder;
import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.AsyncKuduScanner.RowDataFormat;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.ReplicaSelection;
import org.apache.kudu.client.WirePredicate;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.function.IntToLongFunction;

/** What to ask of a table. Times are moments, which each side turns into its own timestamps. */
final class Scan {
    enum Feature {
        PROJECTION,
        NO_COLUMNS,
        LOWER_KEY,
        UPPER_KEY,
        LIMIT,
        ORDERED,
        OLD_SNAPSHOT,
        DIFF,
        SMALL_BATCHES,
        CLOSEST_REPLICA,
        TOKENS,
        SPLIT_TOKENS,
        /** The client neither merges the predicates nor prunes by them, so servers see them all. */
        VERBATIM_PREDICATES
    }

    final Set<Feature> features = EnumSet.noneOf(Feature.class);
    final List<Filter> filters = new ArrayList<>();
    final Schema schema;
    final int since; // Of a diff scan.
    final int moment;
    final ReadMode mode;
    final RowDataFormat format;
    final List<ColumnSchema> columns;
    final PartialRow lowerKey;
    final PartialRow upperKey;
    final int limit;
    final int splitBytes;
    private final int batchBytes;

    /** The samples are rows of the table, from which operands and bounds are often taken. */
    Scan(Dice dice, Schema schema, int now, List<List<Object>> samples) {
        this.schema = schema;
        drawFeatures(dice, now);
        moment = has(Feature.OLD_SNAPSHOT) ? dice.nextInt(now) : now;
        since = dice.between(dice.percent(50) ? 0 : Math.max(0, moment - 2), moment);
        boolean snapshot = has(Feature.OLD_SNAPSHOT) || has(Feature.ORDERED);
        mode = snapshot ? ReadMode.READ_AT_SNAPSHOT : dice.pick(ReadMode.values());
        format = dice.pick(RowDataFormat.values());
        int width = has(Feature.NO_COLUMNS) ? 0 : dice.between(1, schema.getColumnCount());
        columns = has(Feature.PROJECTION)
                ? dice.some(schema.getColumns(), width)
                : schema.getColumns();
        lowerKey = has(Feature.LOWER_KEY) ? key(dice, samples) : null;
        upperKey = has(Feature.UPPER_KEY) ? key(dice, samples) : null;
        limit = has(Feature.LIMIT) ? dice.between(1, samples.size() + 1) : Integer.MAX_VALUE;
        splitBytes = has(Feature.SPLIT_TOKENS) ? 1 << dice.between(0, 14) : -1;
        batchBytes = has(Feature.SMALL_BATCHES) ? dice.between(1, 8 * samples.size() + 1) : 1 << 20;
        for (int left = dice.pick(List.of(0, 1, 1, 1, 2, 2, 3)); left > 0; left--) {
            drawFilter(dice, samples);
        }
    }

    boolean has(Feature feature) {
        return features.contains(feature);
    }

    void configure(AbstractKuduScannerBuilder<?, ?> builder, IntToLongFunction timestamps) {
        builder.readMode(mode);
        builder.setFaultTolerant(has(Feature.ORDERED));
        builder.batchSizeBytes(batchBytes);
        if (has(Feature.DIFF)) {
            builder.diffScan(timestamps.applyAsLong(since), timestamps.applyAsLong(moment));
        } else if (has(Feature.OLD_SNAPSHOT)) {
            builder.snapshotTimestampRaw(timestamps.applyAsLong(moment));
        }
        if (has(Feature.PROJECTION)) {
            builder.setProjectedColumnNames(columnNames());
        }
        if (has(Feature.LOWER_KEY)) {
            builder.lowerBound(lowerKey);
        }
        if (has(Feature.UPPER_KEY)) {
            builder.exclusiveUpperBound(upperKey);
        }
        if (has(Feature.LIMIT)) {
            builder.limit(limit);
        }
        if (has(Feature.CLOSEST_REPLICA)) {
            builder.replicaSelection(ReplicaSelection.CLOSEST_REPLICA);
        }
        for (int i = 0; i < filters.size(); i++) {
            KuduPredicate predicate = filters.get(i).predicate();
            builder.addPredicate(
                    has(Feature.VERBATIM_PREDICATES) ? WirePredicate.of(i, predicate) : predicate);
        }
    }

    @Override
    public String toString() {
        return String.format(
                "%s %s %s of %s where %s, keys %s to %s, moment %s, limit %d, batch %d, split %d",
                features,
                mode,
                format,
                columnNames(),
                filters,
                Values.show(lowerKey),
                Values.show(upperKey),
                has(Feature.DIFF) ? since + " to " + moment : moment,
                limit,
                batchBytes,
                splitBytes);
    }

    private void drawFeatures(Dice dice, int now) {
        maybe(Feature.PROJECTION, dice.percent(55));
        maybe(Feature.NO_COLUMNS, has(Feature.PROJECTION) && dice.percent(25));
        maybe(Feature.LOWER_KEY, dice.percent(20));
        maybe(Feature.UPPER_KEY, dice.percent(20));
        maybe(Feature.OLD_SNAPSHOT, now > 0 && dice.percent(30));
        maybe(Feature.DIFF, dice.percent(20));
        maybe(Feature.ORDERED, has(Feature.DIFF) || dice.percent(25));
        maybe(Feature.SMALL_BATCHES, dice.percent(35));
        maybe(Feature.CLOSEST_REPLICA, dice.percent(3));
        maybe(Feature.TOKENS, dice.percent(20));
        maybe(Feature.SPLIT_TOKENS, has(Feature.TOKENS) && dice.percent(70));
        // A token has a limit of its own, and carries only the predicates that the client knows.
        maybe(Feature.LIMIT, !has(Feature.TOKENS) && dice.percent(20));
        maybe(Feature.VERBATIM_PREDICATES, !has(Feature.TOKENS) && dice.percent(30));
    }

    private void drawFilter(Dice dice, List<List<Object>> samples) {
        // Only the key of a deleted row is defined, so a diff scan filters by nothing else.
        List<ColumnSchema> candidates =
                has(Feature.DIFF) ? schema.getPrimaryKeyColumns() : schema.getColumns();
        boolean again = !filters.isEmpty() && dice.percent(30);
        ColumnSchema column = again ? dice.pick(filters).column() : dice.pick(candidates);
        Filter.Kind kind = dice.pick(Filter.Kind.values());
        // The client's own merging takes -0.0 to be below 0.0, and NaN to be above infinity.
        boolean misread = Values.isFloating(column)
                && !has(Feature.VERBATIM_PREDICATES)
                && filters.stream().anyMatch(filter -> filter.column().equals(column));
        if (!misread && !(kind == Filter.Kind.BLOOM && has(Feature.TOKENS))) {
            filters.add(Filter.draw(
                    dice, kind, filters.size(), column, () -> cell(dice, column, samples)));
        }
    }

    private Object cell(Dice dice, ColumnSchema column, List<List<Object>> samples) {
        Object cell = samples.isEmpty() || dice.percent(35)
                ? null
                : dice.pick(samples).get(schema.getColumnIndex(column.getName()));
        return cell == null ? Values.any(dice, column) : cell;
    }

    /** That of a row, one that shares a row's first columns, or any. */
    private PartialRow key(Dice dice, List<List<Object>> samples) {
        List<ColumnSchema> keys = schema.getPrimaryKeyColumns();
        List<List<Object>> one = samples.isEmpty() ? samples : List.of(dice.pick(samples));
        return Values.partialRow(
                schema,
                keys,
                keys.stream().map(column -> cell(dice, column, one)).toList());
    }

    private List<String> columnNames() {
        return columns.stream().map(ColumnSchema::getName).toList();
    }

    private void maybe(Feature feature, boolean wanted) {
        if (wanted) {
            features.add(feature);
        }
    }
}
