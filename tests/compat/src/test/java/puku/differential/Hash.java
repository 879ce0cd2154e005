package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.PartitionSchema.HashBucketSchema;

import java.util.ArrayList;
import java.util.List;

/** One dimension of a hash schema. */
record Hash(List<String> columns, int buckets, int seed) {
    /** So many dimensions, if the key has the columns for them. */
    static List<Hash> draw(Dice dice, Schema schema, int dimensions) {
        List<String> free = new ArrayList<>(
                routingColumns(schema).stream().map(ColumnSchema::getName).toList());
        List<Hash> hashes = new ArrayList<>();
        for (int left = Math.min(dimensions, free.size()); left > 0; left--) {
            List<String> columns = dice.some(free, dice.between(1, free.size() - left + 1));
            free.removeAll(columns);
            int buckets = dimensions == 1 ? dice.between(2, 3) : 2;
            hashes.add(new Hash(columns, buckets, dice.percent(50) ? 0 : dice.nextInt()));
        }
        return hashes;
    }

    static List<Hash> of(Schema schema, List<HashBucketSchema> dimensions) {
        return dimensions.stream()
                .map(each -> new Hash(
                        Columns.names(schema, each.getColumnIds()),
                        each.getNumBuckets(),
                        each.getSeed()))
                .toList();
    }

    /** A master puts the columns in its own order. */
    Hash normalized() {
        return new Hash(columns.stream().sorted().toList(), buckets, seed);
    }

    /** The key columns that a client knows before it inserts. */
    static List<ColumnSchema> routingColumns(Schema schema) {
        return schema.getPrimaryKeyColumns().stream()
                .filter(column -> !column.isAutoIncrementing())
                .toList();
    }
}
