#include "client/api/condition.h"

#include "client/api/value.h"

struct error *condition_compare(const struct schema *schema, size_t column,
                                puku_comparison comparison, puku_value value, struct arena *arena,
                                struct predicate *out) {
    static const enum comparison comparisons[] = {
        [PUKU_LT] = COMPARE_LT, [PUKU_LE] = COMPARE_LE, [PUKU_EQ] = COMPARE_EQ,
        [PUKU_GE] = COMPARE_GE, [PUKU_GT] = COMPARE_GT,
    };
    if (comparison < PUKU_LT || comparison > PUKU_GT)
        return error_new(ERR_INVALID, "unknown comparison %d", comparison);
    *out = (struct predicate){.column = column, .kind = PREDICATE_IN}; /* Matches nothing. */
    if (value.kind == PUKU_VALUE_NULL) return NULL;

    struct value_room room;
    struct cell cell;
    enum fit fit;
    TRY(value_place(&schema->columns[column], value, &room, &cell, &fit));
    if (fit == FIT_EXACT)
        return predicate_compare(schema, column, comparisons[comparison], cell_value(cell), arena,
                                 out);
    if (comparison == PUKU_EQ) return NULL;
    bool wants_less = comparison < PUKU_EQ;
    if (fit == FIT_BETWEEN)
        return predicate_compare(schema, column, wants_less ? COMPARE_LE : COMPARE_GT,
                                 cell_value(cell), arena, out);
    if (wants_less == (fit == FIT_ABOVE)) out->kind = PREDICATE_IS_NOT_NULL;
    return NULL;
}

struct error *condition_in(const struct schema *schema, size_t column, const puku_value *values,
                           size_t count, struct arena *arena, struct predicate *out) {
    struct arena scratch CLEANUP(arena_release) = {0};
    struct value_room *rooms = ARENA_NEW(&scratch, struct value_room, count);
    struct slice *members = ARENA_NEW(&scratch, struct slice, count);
    size_t member_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (values[i].kind == PUKU_VALUE_NULL) continue;
        struct cell cell;
        enum fit fit;
        TRY(value_place(&schema->columns[column], values[i], &rooms[i], &cell, &fit));
        if (fit == FIT_EXACT) members[member_count++] = cell_value(cell);
    }
    return predicate_in(schema, column, members, member_count, arena, out);
}
