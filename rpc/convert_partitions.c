/* The part of convert.h that is about partitions. */
#include "rpc/convert.h"

enum { KUDU_HASH_MURMUR2 = 1 };

static Kudu__Partitioning__ColumnRef **refs_to_pb(struct key_columns columns,
                                                  const struct schema *schema, bool by_id,
                                                  struct arena *arena) {
    Kudu__Partitioning__ColumnRef **refs =
        pb_new_list(arena, &kudu__partitioning__column_ref__descriptor, columns.count);
    for (size_t i = 0; i < columns.count; i++) {
        const struct column *column = &schema->columns[columns.indexes[i]];
        if (by_id)
            PB_SET(refs[i], id, (int32_t)column->id);
        else
            PB_SET(refs[i], name, pb_text(column->name));
    }
    return refs;
}

Kudu__Partitioning__Hash **hashes_to_pb(const struct hash_dimension *hashes, size_t count,
                                        const struct schema *schema, bool by_id,
                                        struct arena *arena) {
    Kudu__Partitioning__Hash **pb =
        pb_new_list(arena, &kudu__partitioning__hash__descriptor, count);
    for (size_t i = 0; i < count; i++) {
        pb[i]->n_columns = hashes[i].columns.count;
        pb[i]->columns = refs_to_pb(hashes[i].columns, schema, by_id, arena);
        pb[i]->buckets = (int32_t)hashes[i].buckets;
        PB_SET(pb[i], seed, hashes[i].seed);
    }
    return pb;
}

/* Bounds are laid out anew each time, since an alter may have changed the layout of a row. */
static Kudu__RowOps *bounds_to_pb(struct key_columns columns, const struct schema *schema,
                                  struct key_range range, struct arena *arena) {
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    CHECK(!range_to_bounds(columns, schema, range, &writer)); /* They came from such rows. */
    struct row_ops ops = row_writer_ops(&writer);
    return row_ops_to_pb(
        (struct row_ops){arena_copy(arena, ops.rows), arena_copy(arena, ops.indirect)}, arena);
}

Kudu__Partitioning *partitioning_to_pb(const struct partitioning *partitioning,
                                       const struct schema *schema, bool by_id,
                                       struct arena *arena) {
    Kudu__Partitioning *pb = pb_new(arena, &kudu__partitioning__descriptor);
    pb->n_hashes = partitioning->hash_count;
    pb->hashes = hashes_to_pb(partitioning->hashes, pb->n_hashes, schema, by_id, arena);
    pb->range = pb_new(arena, &kudu__partitioning__range__descriptor);
    pb->range->n_columns = partitioning->range.count;
    pb->range->columns = refs_to_pb(partitioning->range, schema, by_id, arena);

    pb->n_customs = partitioning->custom_count;
    pb->customs = pb_new_list(arena, &kudu__partitioning__custom__descriptor, pb->n_customs);
    for (size_t i = 0; i < pb->n_customs; i++) {
        const struct custom_range *custom = &partitioning->customs[i];
        pb->customs[i]->bounds = bounds_to_pb(partitioning->range, schema, custom->range, arena);
        pb->customs[i]->n_hashes = custom->hash_count;
        pb->customs[i]->hashes =
            hashes_to_pb(custom->hashes, custom->hash_count, schema, by_id, arena);
    }
    return pb;
}

static struct error *refs_from_pb(Kudu__Partitioning__ColumnRef *const *refs, size_t count,
                                  const struct schema *schema, uint32_t *indexes) {
    for (size_t i = 0; i < count; i++) {
        const Kudu__Partitioning__ColumnRef *ref = refs[i];
        int index = ref->has_id ? schema_find_id(schema, (uint32_t)ref->id)
                                : schema_find(schema, pb_slice(ref->name));
        if (index < 0 && ref->has_id)
            return error_new(ERR_INVALID, "cannot partition by unknown column %d", ref->id);
        if (index < 0)
            return error_new(ERR_INVALID, "cannot partition by unknown column \"%.*s\"",
                             SLICE_ARGS(name_shown(ref->name)));
        indexes[i] = (uint32_t)index;
    }
    return NULL;
}

static struct error *hash_from_pb(const Kudu__Partitioning__Hash *pb, const struct schema *schema,
                                  struct arena *arena, struct hash_dimension *out) {
    if (pb->algorithm != 0 && pb->algorithm != KUDU_HASH_MURMUR2)
        return error_new(ERR_UNSUPPORTED, "hash algorithm %d is not supported", pb->algorithm);
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, pb->n_columns);
    TRY(refs_from_pb(pb->columns, pb->n_columns, schema, indexes));
    /* Kudu's C++ client sorts these and its Java client does not, so they must go out sorted. */
    key_indexes_sort(indexes, pb->n_columns);
    *out = (struct hash_dimension){{indexes, pb->n_columns}, MAX(pb->buckets, 0), pb->seed};
    return NULL;
}

struct error *hashes_from_pb(Kudu__Partitioning__Hash *const *pb, size_t count,
                             const struct schema *schema, struct arena *arena,
                             const struct hash_dimension **out) {
    struct hash_dimension *hashes = ARENA_NEW(arena, struct hash_dimension, count);
    for (size_t i = 0; i < count; i++) TRY(hash_from_pb(pb[i], schema, arena, &hashes[i]));
    *out = hashes;
    return NULL;
}

static int by_lower_bound(const void *a, const void *b) {
    return slice_compare(((const struct custom_range *)a)->range.lower,
                         ((const struct custom_range *)b)->range.lower);
}

static struct error *customs_from_pb(const Kudu__Partitioning *pb, const struct schema *schema,
                                     struct arena *arena, struct partitioning *out) {
    if (pb->n_customs == 0) return NULL;
    if (pb->n_customs > PARTITION_MAX_TABLETS)
        return error_new(ERR_INVALID, "a table may have at most %d ranges", PARTITION_MAX_TABLETS);
    struct custom_range *customs = ARENA_NEW(arena, struct custom_range, pb->n_customs);
    for (size_t i = 0; i < pb->n_customs; i++) {
        const Kudu__Partitioning__Custom *custom = pb->customs[i];
        TRY(range_from_bounds(out->range, schema, schema, row_ops_from_pb(custom->bounds), arena,
                              &customs[i].range));
        TRY(hashes_from_pb(custom->hashes, custom->n_hashes, schema, arena, &customs[i].hashes));
        customs[i].hash_count = custom->n_hashes;
    }
    qsort(customs, pb->n_customs, sizeof *customs, by_lower_bound);
    out->customs = customs;
    out->custom_count = pb->n_customs;
    return partitioning_check(out, schema);
}

struct error *partitioning_from_pb(const Kudu__Partitioning *pb, const struct schema *schema,
                                   struct arena *arena, struct partitioning *out) {
    if (!pb) pb = pb_new(arena, &kudu__partitioning__descriptor);
    size_t count =
        pb->range ? pb->range->n_columns : schema->key_count - schema_is_auto_incrementing(schema);
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) indexes[i] = (uint32_t)i;
    if (pb->range) TRY(refs_from_pb(pb->range->columns, count, schema, indexes));
    *out = (struct partitioning){.hash_count = pb->n_hashes, .range = {indexes, count}};
    TRY(hashes_from_pb(pb->hashes, pb->n_hashes, schema, arena, &out->hashes));
    TRY(partitioning_check(out, schema)); /* Bounds can only be read by sound range columns. */
    return customs_from_pb(pb, schema, arena, out);
}

Kudu__Partition *partition_to_pb(const struct partition *partition, struct arena *arena) {
    Kudu__Partition *pb = pb_new(arena, &kudu__partition__descriptor);
    pb->n_buckets = partition->bucket_count;
    pb->buckets = (int32_t *)partition->buckets;
    struct key_range span = partition_span(partition, arena);
    PB_SET(pb, start, pb_bytes(span.lower));
    PB_SET(pb, end, pb_bytes(span.upper));
    return pb;
}

struct error *partition_from_pb(const Kudu__Partition *pb, struct arena *arena,
                                struct partition *out) {
    if (!pb) return error_new(ERR_INVALID, "the partition is missing");
    struct key_range span = {pb_slice(pb->start), pb_slice(pb->end)};
    return partition_from_span(span, pb->n_buckets, arena, out);
}
