package puku.differential;

import static org.apache.kudu.client.RangePartitionBound.EXCLUSIVE_BOUND;
import static org.apache.kudu.client.RangePartitionBound.INCLUSIVE_BOUND;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.PartialRow;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;

/** A table to create. Some are impossible, as when an inclusive bound makes two ranges overlap. */
final class Blueprint {
    enum Feature {
        ONE_TABLET,
        HASH,
        TWO_HASHES,
        SPLIT,
        RANGE,
        RANGE_OF_SEVERAL_COLUMNS,
        HOLE,
        EXCLUSIVE_LOWER_BOUND,
        INCLUSIVE_UPPER_BOUND,
        OWN_HASH_SCHEMA,
        COMPOSITE_KEY,
        AUTO_INCREMENTING_COLUMN,
        IMMUTABLE_COLUMN
    }

    final Schema schema;
    final Set<Feature> features = EnumSet.noneOf(Feature.class);
    private final List<Hash> hashes;
    private final List<ColumnSchema> rangeColumns;
    private final List<Range> ranges = new ArrayList<>();
    private final List<PartialRow> splits = new ArrayList<>();

    Blueprint(Dice dice) {
        schema = Columns.schema(dice);
        hashes = Hash.draw(dice, schema, dice.pick(List.of(0, 0, 1, 1, 2)));
        List<ColumnSchema> keys = Hash.routingColumns(schema);
        int count = dice.percent(25) ? 0 : dice.between(1, keys.size());
        rangeColumns = dice.percent(60) ? keys.subList(0, count) : dice.some(keys, count);
        if (count > 0 && dice.percent(25)) {
            splits.addAll(Range.points(dice, schema, rangeColumns, dice.between(0, 2)));
        } else if (count > 0) {
            drawRanges(dice);
        }
        note(Feature.ONE_TABLET, hashes.isEmpty() && splits.isEmpty() && ranges.size() <= 1);
        note(Feature.HASH, !hashes.isEmpty());
        note(Feature.TWO_HASHES, hashes.size() == 2);
        note(Feature.SPLIT, !splits.isEmpty());
        note(Feature.RANGE, !ranges.isEmpty());
        note(Feature.RANGE_OF_SEVERAL_COLUMNS, count > 1);
        note(Feature.COMPOSITE_KEY, keys.size() > 1);
        note(Feature.AUTO_INCREMENTING_COLUMN, schema.hasAutoIncrementingColumn());
        note(Feature.IMMUTABLE_COLUMN, schema.hasImmutableColumns());
    }

    CreateTableOptions options() {
        CreateTableOptions options =
                new CreateTableOptions().setRangePartitionColumns(rangeNames());
        hashes.forEach(
                hash -> options.addHashPartitions(hash.columns(), hash.buckets(), hash.seed()));
        splits.forEach(options::addSplitRow);
        for (Range range : ranges) {
            if (range.hashes() != null) {
                options.addRangePartition(range.withHashSchema());
            } else {
                options.addRangePartition(
                        range.lower(), range.upper(), range.lowerKind(), range.upperKind());
            }
        }
        return options;
    }

    @Override
    public String toString() {
        StringBuilder text = new StringBuilder();
        schema.getColumns()
                .forEach(column -> text.append("\n    ").append(Columns.describe(column)));
        text.append("\n    ").append(hashes).append(", range on ").append(rangeNames());
        splits.forEach(split -> text.append("\n    split at ").append(split));
        ranges.forEach(range -> text.append("\n    ").append(range));
        return text.toString();
    }

    private void drawRanges(Dice dice) {
        List<PartialRow> points =
                new ArrayList<>(Range.points(dice, schema, rangeColumns, dice.between(2, 3)));
        if (dice.percent(70)) {
            points.add(0, schema.newPartialRow());
        }
        if (dice.percent(70)) {
            points.add(schema.newPartialRow());
        }
        boolean ownHashes = dice.percent(hashes.isEmpty() ? 5 : 50);
        for (int i = 0; i + 1 < points.size(); i++) {
            if (dice.percent(25)) {
                note(Feature.HOLE, true);
                continue;
            }
            Range range = ownHashes
                    ? Range.halfOpen(points.get(i), points.get(i + 1))
                    : Range.draw(dice, points.get(i), points.get(i + 1));
            if (ownHashes && dice.percent(60)) {
                range = range.hashed(Hash.draw(dice, schema, hashes.size()), rangeColumns);
            }
            note(Feature.EXCLUSIVE_LOWER_BOUND, range.lowerKind() == EXCLUSIVE_BOUND);
            note(Feature.INCLUSIVE_UPPER_BOUND, range.upperKind() == INCLUSIVE_BOUND);
            note(Feature.OWN_HASH_SCHEMA, range.hashes() != null);
            ranges.add(range);
        }
    }

    private List<String> rangeNames() {
        return rangeColumns.stream().map(ColumnSchema::getName).toList();
    }

    private void note(Feature feature, boolean present) {
        if (present) {
            features.add(feature);
        }
    }
}
