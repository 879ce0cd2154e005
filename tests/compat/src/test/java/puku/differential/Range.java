package puku.differential;

import static org.apache.kudu.client.RangePartitionBound.EXCLUSIVE_BOUND;
import static org.apache.kudu.client.RangePartitionBound.INCLUSIVE_BOUND;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.RangePartitionBound;
import org.apache.kudu.client.RangePartitionWithCustomHashSchema;

import puku.compat.Rows;

import java.util.List;
import java.util.TreeSet;

/** A range partition. Its hashes are null unless it has a hash schema of its own. */
record Range(
        PartialRow lower,
        RangePartitionBound lowerKind,
        PartialRow upper,
        RangePartitionBound upperKind,
        List<Hash> hashes) {

    static Range halfOpen(PartialRow lower, PartialRow upper) {
        return new Range(lower, INCLUSIVE_BOUND, upper, EXCLUSIVE_BOUND, null);
    }

    /** Now and then, either bound is of the unusual kind. */
    static Range draw(Dice dice, PartialRow lower, PartialRow upper) {
        boolean exclusive = dice.percent(40) && !KuduFault.boundsWhatIsUnbounded(lower);
        return new Range(
                lower,
                exclusive ? EXCLUSIVE_BOUND : INCLUSIVE_BOUND,
                upper,
                dice.percent(40) ? INCLUSIVE_BOUND : EXCLUSIVE_BOUND,
                null);
    }

    /** Up to so many bounds, ascending. Some set only the first of the columns. */
    static List<PartialRow> points(
            Dice dice, Schema schema, List<ColumnSchema> columns, int count) {
        TreeSet<List<Object>> points = new TreeSet<>(Range::compare);
        for (int i = 0; i < count; i++) {
            int set = dice.percent(80) ? columns.size() : dice.between(1, columns.size());
            points.add(columns.stream()
                    .limit(set)
                    .map(column -> Values.any(dice, column))
                    .toList());
        }
        return points.stream()
                .map(point -> Values.partialRow(schema, columns, point))
                .toList();
    }

    /** Half-open too, since Kudu ignores the kinds of bounds around per-range hash schemas. */
    Range hashed(List<Hash> own, List<ColumnSchema> rangeColumns) {
        if (KuduFault.losesBound(lower, rangeColumns)
                || KuduFault.losesBound(upper, rangeColumns)) {
            return this;
        }
        return new Range(lower, INCLUSIVE_BOUND, upper, EXCLUSIVE_BOUND, own);
    }

    RangePartitionWithCustomHashSchema withHashSchema() {
        var range = new RangePartitionWithCustomHashSchema(lower, upper, lowerKind, upperKind);
        hashes.forEach(
                hash -> range.addHashPartitions(hash.columns(), hash.buckets(), hash.seed()));
        return range;
    }

    private static int compare(List<Object> a, List<Object> b) {
        for (int i = 0; i < Math.min(a.size(), b.size()); i++) {
            int order = Rows.compare(a.get(i), b.get(i));
            if (order != 0) {
                return order;
            }
        }
        return a.size() - b.size();
    }
}
