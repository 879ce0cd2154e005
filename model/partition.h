/* partition.h: how a table's rows are divided among tablets.
 *
 *     partition key:  one big-endian u32 bucket for each hash dimension | encoded range columns
 *
 * A tablet holds one bucket of each dimension and one range. All structs here borrow their arrays,
 * usually from an arena. */
#pragma once

#include "model/predicate.h"
#include "model/row_ops.h"

enum { PARTITION_MAX_TABLETS = 10000 };

struct hash_dimension {
    struct key_columns columns; /* Ascending. */
    uint32_t buckets, seed;
};

/* A range that is hashed in its own way, though in as many dimensions as its table. */
struct custom_range {
    struct key_range range;
    const struct hash_dimension *hashes;
    size_t hash_count;
};

struct partitioning {
    const struct hash_dimension *hashes;
    size_t hash_count;
    struct key_columns range;           /* None: the table has one unbounded range. */
    const struct custom_range *customs; /* Ascending and disjoint. A tablet's own has none. */
    size_t custom_count;
};

struct partition {
    const uint32_t *buckets; /* One for each hash dimension. */
    size_t bucket_count;
    struct key_range range; /* Of the encoded range columns. */
};

/* Columns must be key columns, hashed at most once, in at least two buckets, and customs may not
 * overlap (ERR_INVALID). A custom with another number of dimensions is ERR_UNSUPPORTED. */
MUST_USE struct error *partitioning_check(const struct partitioning *partitioning,
                                          const struct schema *schema);

/* How the range that holds an encoded range key is partitioned. The result has no customs. */
struct partitioning partitioning_at(const struct partitioning *partitioning,
                                    struct slice range_key);
/* False if the range is hashed just as the rest of its table is. */
bool custom_range_differs(const struct custom_range *custom, const struct partitioning *table);
struct custom_range custom_range_copy(const struct custom_range *custom, struct arena *arena);

/* The bucket of a row, given the dimension's columns as key_encode_columns encodes them. */
uint32_t hash_bucket(const struct hash_dimension *hash, struct slice encoded);
/* Appends a row's partition key to out. The row's key cells must be values. */
void partition_key_encode(const struct partitioning *partitioning, const struct schema *schema,
                          const struct cell *row, struct buffer *out);
bool partition_contains(const struct partition *partition, struct slice partition_key);
/* The partition keys that a tablet spans, as Kudu's clients are told them. */
struct key_range partition_span(const struct partition *partition, struct arena *arena);
/* The reverse, for a client. A span that is too short for its buckets is ERR_INVALID. */
MUST_USE struct error *partition_from_span(struct key_range span, size_t bucket_count,
                                           struct arena *arena, struct partition *out);
/* False only if no row of the partition can match all predicates. */
bool partition_may_match(const struct partitioning *partitioning, const struct schema *schema,
                         const struct partition *partition, const struct predicate *predicates,
                         size_t count);

/* Turns a new table's bounds and split rows, laid out by schema, into its partitions, in order of
 * partition key. Customs take the place of both; neither means one unbounded range. Overlaps, empty
 * ranges, stray splits and too many tablets are ERR_INVALID. */
MUST_USE struct error *partitions_plan(const struct partitioning *partitioning,
                                       const struct schema *schema, struct row_ops bounds,
                                       struct arena *arena, struct partition **out, size_t *count);

/* The partitions of some disjoint ranges, in order of partition key. */
MUST_USE struct error *partitions_of_ranges(const struct partitioning *partitioning,
                                            const struct key_range *ranges, size_t range_count,
                                            struct arena *arena, struct partition **out,
                                            size_t *count);

/* One range, from a lower and an upper bound that are laid out by layout, and back. */
MUST_USE struct error *range_from_bounds(struct key_columns columns, const struct schema *layout,
                                         const struct schema *table, struct row_ops bounds,
                                         struct arena *arena, struct key_range *out);
MUST_USE struct error *range_to_bounds(struct key_columns columns, const struct schema *table,
                                       struct key_range range, struct row_writer *out);

struct partition partition_copy(const struct partition *partition, struct arena *arena);

/* The stored forms. Decoding copies into arena, and leaves errors in the reader. A partitioning's
 * customs are left out: the catalog keeps each range's hashes with the range. */
void partitioning_encode(const struct partitioning *partitioning, struct buffer *out);
struct partitioning partitioning_decode(struct reader *in, struct arena *arena);
void partition_encode(const struct partition *partition, struct buffer *out);
struct partition partition_decode(struct reader *in, struct arena *arena);
