/* spec.h: Iceberg's partitions for Puku's ranges.
 *
 * A file holds rows of one tablet, so it has a partition if that tablet's whole range lies within
 * one value of a transform of the first range column. Any other file is unpartitioned, and readers
 * prune it by its bounds. Hash buckets are never declared: Iceberg hashes in another way.
 *
 * Threads: any. */
#pragma once

#include "lake/task.h"

/* The finest first. The numbers are stored. */
enum transform {
    TRANSFORM_NONE,
    TRANSFORM_IDENTITY,
    TRANSFORM_TRUNCATE,
    TRANSFORM_HOUR,
    TRANSFORM_DAY,
    TRANSFORM_MONTH,
    TRANSFORM_YEAR,
};

/* A partition spec of one field, or of none. */
struct spec {
    enum transform transform;
    int64_t width; /* Of a truncation. */
    uint32_t column_id;
    enum type type;
};

/* Of a column or of a transform. The part that does not apply is zero. */
struct partition_value {
    int64_t number;
    struct slice text;
};

/* The values that a tablet's first range column may have, both ends included. */
struct extent {
    bool is_known;
    uint32_t column_id;
    enum type type;
    struct partition_value low, high;
};

struct extent extent_of_task(const struct lake_task *task, struct arena *arena);
struct spec extent_finest_spec(const struct extent *extent);
/* False unless all of the extent has one value, which then borrows from it. */
MUST_USE bool spec_holds(const struct spec *spec, const struct extent *extent,
                         struct partition_value *out);
bool spec_equal(const struct spec *a, const struct spec *b);
enum type spec_value_type(const struct spec *spec); /* INT32, INT64, DATE or STRING. */
int partition_value_compare(struct partition_value a, struct partition_value b);

/* The stored forms. What is decoded borrows from the reader, which is left with any errors. */
void partition_value_encode(struct partition_value value, struct buffer *out);
struct partition_value partition_value_decode(struct reader *in);
void extent_encode(const struct extent *extent, struct buffer *out);
struct extent extent_decode(struct reader *in);
void spec_encode(const struct spec *spec, struct buffer *out);
struct spec spec_decode(struct reader *in);
