#include "client/api/draft_range.h"

#include "client/api/value.h"

/* Hashes */

static struct draft_hash *append_hash(struct draft *draft, struct draft_hashes *hashes) {
    struct draft_hash *hash = ARENA_NEW(&draft->arena, struct draft_hash, 1);
    *(hashes->last ? &hashes->last->next : &hashes->first) = hash;
    hashes->count++;
    return hashes->last = hash;
}

void draft_add_hash(struct draft *draft, struct draft_hashes *hashes, const char *const *columns,
                    size_t count, uint32_t buckets, uint32_t seed) {
    *append_hash(draft, hashes) = (struct draft_hash){.names = draft_names(draft, columns, count),
                                                      .hash = {.buckets = buckets, .seed = seed}};
}

struct draft_hashes draft_hashes_copy(struct draft *draft, const struct hash_dimension *hashes,
                                      size_t count) {
    struct custom_range copy = custom_range_copy(
        &(struct custom_range){.hashes = hashes, .hash_count = count}, &draft->arena);
    struct draft_hashes list = {0};
    for (size_t i = 0; i < count; i++) append_hash(draft, &list)->hash = copy.hashes[i];
    return list;
}

struct error *partition_columns_resolve(struct names names, const struct column *columns,
                                        size_t column_count, struct arena *arena, uint32_t **out) {
    *out = ARENA_NEW(arena, uint32_t, names.count);
    for (size_t i = 0; i < names.count; i++) {
        uint32_t index = 0;
        while (index < column_count && strcmp(columns[index].name, names.items[i]) != 0) index++;
        if (index == column_count)
            return error_new(ERR_INVALID, "there is no column \"%s\" to partition by",
                             names.items[i]);
        (*out)[i] = index;
    }
    return NULL;
}

struct error *draft_hashes_resolve(struct draft_hashes hashes, const struct column *columns,
                                   size_t column_count, struct arena *arena,
                                   const struct hash_dimension **out) {
    struct hash_dimension *next = ARENA_NEW(arena, struct hash_dimension, hashes.count);
    *out = next;
    for (const struct draft_hash *hash = hashes.first; hash; hash = hash->next, next++) {
        *next = hash->hash;
        if (hash->names.count == 0) continue;
        uint32_t *indexes;
        TRY(partition_columns_resolve(hash->names, columns, column_count, arena, &indexes));
        key_indexes_sort(indexes, hash->names.count);
        next->columns = (struct key_columns){indexes, hash->names.count};
    }
    return NULL;
}

/* Ranges */

struct draft_bound draft_bound(struct draft *draft, enum op_type type, const puku_value *values,
                               size_t count) {
    struct draft_bound bound = {type, ARENA_NEW(&draft->arena, puku_value, count), count};
    for (size_t i = 0; i < count; i++) bound.values[i] = draft_value(draft, values[i]);
    return bound;
}

struct draft_range draft_range(struct draft *draft, const puku_value *lower, size_t lower_count,
                               const puku_value *upper, size_t upper_count, unsigned flags) {
    if (flags & ~(unsigned)(PUKU_LOWER_EXCLUSIVE | PUKU_UPPER_INCLUSIVE))
        draft_blame(draft, "a range has unknown flags");
    bool exclusive = lower_count && (flags & PUKU_LOWER_EXCLUSIVE);
    bool inclusive = upper_count && (flags & PUKU_UPPER_INCLUSIVE);
    return (struct draft_range){
        .lower = draft_bound(draft, exclusive ? OP_EXCLUSIVE_LOWER_BOUND : OP_LOWER_BOUND, lower,
                             lower_count),
        .upper = draft_bound(draft, inclusive ? OP_INCLUSIVE_UPPER_BOUND : OP_UPPER_BOUND, upper,
                             upper_count),
    };
}

struct error *draft_bound_write(const struct draft_bound *bound,
                                const struct client_table_definition *table,
                                struct row_writer *out) {
    struct key_columns range = table->partitioning.range;
    if (bound->count > range.count)
        return error_new(ERR_INVALID,
                         "bad range bound: it has %zu values, and the table %zu range columns",
                         bound->count, range.count);
    struct arena scratch CLEANUP(arena_release) = {0};
    struct cell *row = ARENA_NEW(&scratch, struct cell, table->schema->column_count);
    for (size_t i = 0; i < bound->count; i++) {
        size_t index = range.indexes[i];
        TRY(error_wrap(value_import_bound(&table->schema->columns[index], bound->values[i],
                                          ARENA_NEW(&scratch, struct value_room, 1), &row[index]),
                       "bad range bound"));
    }
    row_writer_add(out, table->schema, bound->type, row);
    return NULL;
}

struct error *draft_range_keys(const struct draft_range *range,
                               const struct client_table_definition *table, struct arena *arena,
                               struct key_range *out) {
    struct row_writer bounds CLEANUP(row_writer_release) = {0};
    TRY(draft_bound_write(&range->lower, table, &bounds));
    TRY(draft_bound_write(&range->upper, table, &bounds));
    return range_from_bounds(table->partitioning.range, table->schema, table->schema,
                             row_writer_ops(&bounds), arena, out);
}
