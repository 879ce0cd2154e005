#include "rpc/predicates.h"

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
                         SLICE_ARGS(name_shown(pb->column)));
    if (pb->bloom) return error_new(ERR_UNSUPPORTED, "Bloom filter predicates are not supported");
    int kinds = !!pb->range + !!pb->equal + !!pb->in + !!pb->is_null + !!pb->is_not_null;
    if (kinds != 1 || (pb->equal && !pb->equal->has_value))
        return error_new(ERR_INVALID, "the predicate on column \"%s\" must have one condition",
                         table->columns[column].name);
    if (pb->range)
        return predicate_range(table, column, cell_from_pb(pb->range->has_lower, pb->range->lower),
                               cell_from_pb(pb->range->has_upper, pb->range->upper), arena, out);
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
