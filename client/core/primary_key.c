#include "client/core/primary_key.h"

struct error *primary_key_decode(const struct schema *schema, struct slice key, struct arena *arena,
                                 struct cell **out) {
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, schema->key_count);
    for (size_t i = 0; i < schema->key_count; i++) indexes[i] = (uint32_t)i;
    *out = ARENA_NEW(arena, struct cell, schema->key_count);
    return key_decode_columns(schema, (struct key_columns){indexes, schema->key_count}, key, arena,
                              *out);
}

struct slice primary_key_first(const struct schema *schema, const struct cell *prefix, size_t count,
                               struct arena *arena) {
    struct buffer key CLEANUP(buffer_release) = {0}, lowest CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < schema->key_count; i++) {
        enum physical physical = schema->columns[i].physical;
        lowest.size = 0;
        value_lowest(physical, &lowest);
        key_append(&key, physical, i < count ? cell_value(prefix[i]) : buffer_slice(&lowest),
                   i + 1 == schema->key_count);
    }
    return arena_copy(arena, buffer_slice(&key));
}

bool primary_key_beyond(const struct schema *schema, const struct cell *prefix, size_t count,
                        struct arena *arena, struct slice *out) {
    struct buffer next CLEANUP(buffer_release) = {0};
    while (count &&
           !value_next(schema->columns[count - 1].physical, cell_value(prefix[count - 1]), &next))
        count--;
    if (count == 0) return false;
    struct cell *stepped AUTO_FREE = xmemdup(prefix, count * sizeof *prefix);
    stepped[count - 1] = cell_of(buffer_slice(&next));
    *out = primary_key_first(schema, stepped, count, arena);
    return true;
}

struct error *key_range_resume(const struct schema *schema, struct slice last, struct arena *arena,
                               struct key_range *range) {
    struct cell *cells;
    struct key_range rest = {0};
    TRY(primary_key_decode(schema, last, arena, &cells));
    bool goes_on = primary_key_beyond(schema, cells, schema->key_count, arena, &rest.lower);
    *range = goes_on ? key_range_intersect(*range, rest) : key_range_none();
    return NULL;
}
