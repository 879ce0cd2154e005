#include "rpc/convert.h"

#include "base/bitmap.h"

enum { KUDU_TYPE_IS_DELETED = 18, KUDU_TYPE_NESTED = 21, KUDU_HASH_MURMUR2 = 1 };

/* Names from outside are shown in errors, but only so much of them. */
static struct slice shown(ProtobufCBinaryData name) {
    return slice_of(name.data, MIN(name.len, SCHEMA_MAX_NAME));
}

/* A cell's size has 32 bits, which no frame exceeds. */
static struct cell optional_cell(bool present, ProtobufCBinaryData value) {
    return present ? cell_of(pb_slice(value)) : (struct cell){0};
}

/* Schemas */

/* All that a request needs: it only names the table's columns. */
static Kudu__Column *column_to_pb(const struct column *column, struct arena *arena) {
    Kudu__Column *pb = pb_new(arena, &kudu__column__descriptor);
    pb->name = pb_text(column->name);
    pb->type = column->type;
    if (column->nullable) PB_SET(pb, nullable, true);
    if (type_is_decimal(column->type)) {
        pb->attributes = pb_new(arena, &kudu__column__attributes__descriptor);
        PB_SET(pb->attributes, precision, column->precision);
        PB_SET(pb->attributes, scale, column->scale);
    } else if (column->type == TYPE_VARCHAR) {
        pb->attributes = pb_new(arena, &kudu__column__attributes__descriptor);
        PB_SET(pb->attributes, length, column->length);
    }
    return pb;
}

static void describe_column(const struct column *column, Kudu__Column *pb) {
    if (column->read_default.state == CELL_VALUE)
        PB_SET(pb, read_default, pb_bytes(cell_value(column->read_default)));
    if (column->write_default.state == CELL_VALUE)
        PB_SET(pb, write_default, pb_bytes(cell_value(column->write_default)));
    if (column->encoding) PB_SET(pb, encoding, column->encoding);
    if (column->compression) PB_SET(pb, compression, column->compression);
    if (column->block_size) PB_SET(pb, block_size, column->block_size);
    if (column->comment[0]) PB_SET(pb, comment, pb_text(column->comment));
}

static Kudu__Schema *layout_to_pb(const struct schema *schema, struct arena *arena) {
    Kudu__Schema *pb = pb_new(arena, &kudu__schema__descriptor);
    pb->n_columns = schema->column_count;
    pb->columns = projection_to_pb(schema, NULL, schema->column_count, arena);
    for (size_t i = 0; i < schema->key_count; i++) PB_SET(pb->columns[i], is_key, true);
    return pb;
}

Kudu__Schema *schema_to_pb(const struct schema *schema, bool with_ids, struct arena *arena) {
    Kudu__Schema *pb = layout_to_pb(schema, arena);
    for (size_t i = 0; i < schema->column_count; i++) {
        describe_column(&schema->columns[i], pb->columns[i]);
        if (with_ids) PB_SET(pb->columns[i], id, schema->columns[i].id);
    }
    return pb;
}

static struct error *check_supported(const Kudu__Column *pb) {
    if (pb->type == KUDU_TYPE_NESTED)
        return error_new(ERR_UNSUPPORTED, "array columns are not supported");
    if (pb->type == KUDU_TYPE_IS_DELETED)
        return error_new(ERR_UNSUPPORTED, "IS_DELETED columns and diff scans are not supported");
    if (!type_is_known(pb->type))
        return error_new(ERR_UNSUPPORTED, "type %d is not supported", pb->type);
    if (pb->immutable) return error_new(ERR_UNSUPPORTED, "immutable columns are not supported");
    if (pb->auto_incrementing)
        return error_new(ERR_UNSUPPORTED, "auto-incrementing columns are not supported");
    return NULL;
}

static struct error *column_from_pb(const Kudu__Column *pb, struct arena *arena,
                                    struct column *out) {
    TRY(name_check("column name", pb_slice(pb->name)));
    const char *name = arena_text(arena, pb_slice(pb->name));
    TRY(error_wrap(check_supported(pb), "column \"%s\"", name));
    if (pb->comment.len)
        TRY(error_wrap(name_check("comment", pb_slice(pb->comment)), "column \"%s\"", name));
    *out = (struct column){
        .id = pb->id,
        .name = name,
        .type = pb->type,
        .nullable = pb->nullable,
        .read_default = optional_cell(pb->has_read_default, pb->read_default),
        .write_default = optional_cell(pb->has_write_default, pb->write_default),
        .comment = arena_text(arena, pb_slice(pb->comment)),
        .encoding = pb->encoding,
        .compression = pb->compression,
        .block_size = pb->block_size,
    };
    if (pb->attributes && type_is_decimal(out->type)) {
        out->precision = pb->attributes->precision;
        out->scale = pb->attributes->scale;
    }
    if (pb->attributes && out->type == TYPE_VARCHAR) out->length = pb->attributes->length;
    return NULL;
}

struct error *schema_from_pb(const Kudu__Schema *pb, struct schema **out) {
    if (!pb) return error_new(ERR_INVALID, "the schema is missing");
    if (pb->n_columns > SCHEMA_MAX_COLUMNS)
        return error_new(ERR_INVALID, "%zu columns are more than the limit of %d", pb->n_columns,
                         SCHEMA_MAX_COLUMNS);
    struct arena arena CLEANUP(arena_release) = {0};
    struct column *columns = ARENA_NEW(&arena, struct column, pb->n_columns);
    size_t key_count = 0;
    for (size_t i = 0; i < pb->n_columns; i++) {
        TRY(column_from_pb(pb->columns[i], &arena, &columns[i]));
        if (!pb->columns[i]->has_id) columns[i].id = (uint32_t)i;
        if (pb->columns[i]->is_key && key_count++ != i)
            return error_new(ERR_INVALID, "key column \"%s\" must come before all other columns",
                             columns[i].name);
    }
    return schema_new(columns, pb->n_columns, key_count, out);
}

void schema_to_wire(const struct schema *schema, struct buffer *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    pb_encode(layout_to_pb(schema, &arena), out);
}

struct error *schema_from_wire(struct slice bytes, struct schema **out) {
    struct arena arena CLEANUP(arena_release) = {0};
    Kudu__Schema *pb;
    TRY(pb_decode(&kudu__schema__descriptor, bytes, &arena, (void **)&pb));
    return schema_from_pb(pb, out);
}

Kudu__Column **projection_to_pb(const struct schema *table, const size_t *columns, size_t count,
                                struct arena *arena) {
    Kudu__Column **pb = ARENA_NEW(arena, Kudu__Column *, count);
    for (size_t i = 0; i < count; i++)
        pb[i] = column_to_pb(&table->columns[columns ? columns[i] : i], arena);
    return pb;
}

struct error *projection_from_pb(Kudu__Column *const *pb, size_t count, const struct schema *table,
                                 struct arena *arena, size_t **columns) {
    uint8_t *taken = ARENA_NEW(arena, uint8_t, bitmap_size(table->column_count));
    *columns = ARENA_NEW(arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        struct column column;
        size_t index;
        TRY(column_from_pb(pb[i], arena, &column));
        TRY(schema_match(table, &column, &index));
        if (bitmap_get(taken, index))
            return error_new(ERR_INVALID, "column \"%s\" is projected twice", column.name);
        bitmap_set(taken, index);
        (*columns)[i] = index;
    }
    return NULL;
}

Kudu__RowOps *row_ops_to_pb(struct row_ops ops, struct arena *arena) {
    Kudu__RowOps *pb = pb_new(arena, &kudu__row_ops__descriptor);
    PB_SET(pb, rows, pb_bytes(ops.rows));
    if (ops.indirect.size) PB_SET(pb, indirect, pb_bytes(ops.indirect));
    return pb;
}

struct row_ops row_ops_from_pb(const Kudu__RowOps *pb) {
    return pb ? (struct row_ops){pb_slice(pb->rows), pb_slice(pb->indirect)} : (struct row_ops){0};
}

/* Partitions */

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

Kudu__Partitioning *partitioning_to_pb(const struct partitioning *partitioning,
                                       const struct schema *schema, bool by_id,
                                       struct arena *arena) {
    Kudu__Partitioning *pb = pb_new(arena, &kudu__partitioning__descriptor);
    pb->n_hashes = partitioning->hash_count;
    pb->hashes = pb_new_list(arena, &kudu__partitioning__hash__descriptor, pb->n_hashes);
    for (size_t i = 0; i < pb->n_hashes; i++) {
        const struct hash_dimension *hash = &partitioning->hashes[i];
        pb->hashes[i]->n_columns = hash->columns.count;
        pb->hashes[i]->columns = refs_to_pb(hash->columns, schema, by_id, arena);
        pb->hashes[i]->buckets = (int32_t)hash->buckets;
        PB_SET(pb->hashes[i], seed, hash->seed);
    }
    pb->range = pb_new(arena, &kudu__partitioning__range__descriptor);
    pb->range->n_columns = partitioning->range.count;
    pb->range->columns = refs_to_pb(partitioning->range, schema, by_id, arena);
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
                             SLICE_ARGS(shown(ref->name)));
        indexes[i] = (uint32_t)index;
    }
    return NULL;
}

static int compare_indexes(const void *a, const void *b) {
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static struct error *hash_from_pb(const Kudu__Partitioning__Hash *pb, const struct schema *schema,
                                  struct arena *arena, struct hash_dimension *out) {
    if (pb->algorithm != 0 && pb->algorithm != KUDU_HASH_MURMUR2)
        return error_new(ERR_UNSUPPORTED, "hash algorithm %d is not supported", pb->algorithm);
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, pb->n_columns);
    TRY(refs_from_pb(pb->columns, pb->n_columns, schema, indexes));
    /* Kudu's C++ client sorts these and its Java client does not, so they must go out sorted. */
    qsort(indexes, pb->n_columns, sizeof *indexes, compare_indexes);
    *out = (struct hash_dimension){{indexes, pb->n_columns}, MAX(pb->buckets, 0), pb->seed};
    return NULL;
}

struct error *partitioning_from_pb(const Kudu__Partitioning *pb, const struct schema *schema,
                                   struct arena *arena, struct partitioning *out) {
    if (!pb) pb = pb_new(arena, &kudu__partitioning__descriptor);
    if (pb->n_per_range_hashes)
        return error_new(ERR_UNSUPPORTED, "per-range hash schemas are not supported");
    struct hash_dimension *hashes = ARENA_NEW(arena, struct hash_dimension, pb->n_hashes);
    for (size_t i = 0; i < pb->n_hashes; i++)
        TRY(hash_from_pb(pb->hashes[i], schema, arena, &hashes[i]));

    size_t count = pb->range ? pb->range->n_columns : schema->key_count;
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) indexes[i] = (uint32_t)i;
    if (pb->range) TRY(refs_from_pb(pb->range->columns, count, schema, indexes));
    *out = (struct partitioning){hashes, pb->n_hashes, {indexes, count}};
    return partitioning_check(out, schema);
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

/* Predicates */

static void range_to_pb(const struct predicate *predicate, struct arena *arena,
                        Kudu__Predicate *pb) {
    pb->range = pb_new(arena, &kudu__predicate__range__descriptor);
    if (predicate->lower.state == CELL_VALUE)
        PB_SET(pb->range, lower, pb_bytes(cell_value(predicate->lower)));
    if (predicate->upper.state == CELL_VALUE)
        PB_SET(pb->range, upper, pb_bytes(cell_value(predicate->upper)));
}

static void list_to_pb(const struct predicate *predicate, struct arena *arena,
                       Kudu__Predicate *pb) {
    pb->in = pb_new(arena, &kudu__predicate__in__descriptor);
    pb->in->n_values = predicate->value_count;
    pb->in->values = ARENA_NEW(arena, ProtobufCBinaryData, predicate->value_count);
    for (size_t i = 0; i < predicate->value_count; i++)
        pb->in->values[i] = pb_bytes(predicate->values[i]);
}

Kudu__Predicate **predicates_to_pb(const struct predicate *predicates, size_t count,
                                   const struct schema *table, struct arena *arena) {
    Kudu__Predicate **list = pb_new_list(arena, &kudu__predicate__descriptor, count);
    for (size_t i = 0; i < count; i++) {
        Kudu__Predicate *pb = list[i];
        PB_SET(pb, column, pb_text(table->columns[predicates[i].column].name));
        switch (predicates[i].kind) {
        case PREDICATE_RANGE: range_to_pb(&predicates[i], arena, pb); break;
        case PREDICATE_IN: list_to_pb(&predicates[i], arena, pb); break;
        case PREDICATE_IS_NULL: pb->is_null = pb_new(arena, &kudu__empty__descriptor); break;
        case PREDICATE_IS_NOT_NULL:
            pb->is_not_null = pb_new(arena, &kudu__empty__descriptor);
            break;
        }
    }
    return list;
}

static struct error *predicate_from_pb(const Kudu__Predicate *pb, const struct schema *table,
                                       struct arena *arena, struct predicate *out) {
    int column = schema_find(table, pb_slice(pb->column));
    if (column < 0)
        return error_new(ERR_INVALID, "a predicate names unknown column \"%.*s\"",
                         SLICE_ARGS(shown(pb->column)));
    if (pb->bloom) return error_new(ERR_UNSUPPORTED, "Bloom filter predicates are not supported");
    int kinds = !!pb->range + !!pb->equal + !!pb->in + !!pb->is_null + !!pb->is_not_null;
    if (kinds != 1 || (pb->equal && !pb->equal->has_value))
        return error_new(ERR_INVALID, "the predicate on column \"%s\" must have one condition",
                         table->columns[column].name);
    if (pb->range)
        return predicate_range(table, column, optional_cell(pb->range->has_lower, pb->range->lower),
                               optional_cell(pb->range->has_upper, pb->range->upper), arena, out);
    if (pb->equal)
        return predicate_compare(table, column, COMPARE_EQ, pb_slice(pb->equal->value), arena, out);
    if (pb->in) {
        struct slice *values = ARENA_NEW(arena, struct slice, pb->in->n_values);
        for (size_t i = 0; i < pb->in->n_values; i++) values[i] = pb_slice(pb->in->values[i]);
        return predicate_in(table, column, values, pb->in->n_values, arena, out);
    }
    *out = (struct predicate){.column = column,
                              .kind = pb->is_null ? PREDICATE_IS_NULL : PREDICATE_IS_NOT_NULL};
    return NULL;
}

/* They are sorted and copied on a loop, which must not be held up for long. */
enum { MAX_PREDICATES = 10000, MAX_LISTED_VALUES = 100000 };

struct error *predicates_from_pb(Kudu__Predicate *const *pb, size_t count,
                                 const struct schema *table, struct arena *arena,
                                 struct predicate **out) {
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) listed += pb[i]->in ? pb[i]->in->n_values : 0;
    if (count > MAX_PREDICATES || listed > MAX_LISTED_VALUES)
        return error_new(ERR_INVALID,
                         "a scan may have at most %d predicates, which list at most %d values",
                         MAX_PREDICATES, MAX_LISTED_VALUES);
    *out = ARENA_NEW(arena, struct predicate, count);
    for (size_t i = 0; i < count; i++) TRY(predicate_from_pb(pb[i], table, arena, &(*out)[i]));
    return NULL;
}

/* Addresses */

Kudu__Address *address_to_pb(const struct address *address, struct arena *arena) {
    Kudu__Address *pb = pb_new(arena, &kudu__address__descriptor);
    pb->host = arena_text(arena, slice_of_text(address->host));
    pb->port = address->port;
    return pb;
}

struct error *address_from_pb(const Kudu__Address *pb, struct address *out) {
    size_t size = strlen(pb->host);
    if (size == 0 || size >= sizeof out->host || pb->port == 0 || pb->port > UINT16_MAX)
        return error_new(ERR_INVALID, "\"%.64s:%u\" is not an address", pb->host, pb->port);
    *out = (struct address){.port = (uint16_t)pb->port};
    memcpy(out->host, pb->host, size);
    return NULL;
}
