/* From the bounds and split rows of a CREATE TABLE to the list of its tablets. */
#include "base/vec.h"
#include "model/partition.h"

struct plan {
    const struct partitioning *partitioning;
    const struct schema *schema;
    struct arena *arena;
    VEC(struct key_range) ranges;
    VEC(struct slice) splits;
};

static void plan_release(struct plan *plan) {
    VEC_RELEASE(&plan->ranges);
    VEC_RELEASE(&plan->splits);
}

static struct error *too_many_tablets(void) {
    return error_new(ERR_INVALID, "a table may have at most %d tablets", PARTITION_MAX_TABLETS);
}

static struct error *count_set_cells(const struct plan *plan, const struct cell *row,
                                     size_t *count) {
    struct key_columns range = plan->partitioning->range;
    *count = 0;
    for (size_t column = 0; column < plan->schema->column_count; column++) {
        if (row[column].state == CELL_UNSET) continue;
        bool in_range = false;
        for (size_t i = 0; i < range.count; i++) in_range |= range.indexes[i] == column;
        const char *name = plan->schema->columns[column].name;
        if (!in_range)
            return error_new(ERR_INVALID, "a bound sets \"%s\", which is not a range column", name);
        if (row[column].state == CELL_NULL || row[column].size > SCHEMA_MAX_KEY)
            return error_new(ERR_INVALID, "a bound on \"%s\" is NULL or too long", name);
        ++*count;
    }
    return NULL;
}

/* Sets a cell to the value after its own and returns true, or failing that to the lowest. */
static bool step_cell(const struct column *column, struct cell *cell, struct arena *arena) {
    struct buffer value CLEANUP(buffer_release) = {0};
    bool stepped = cell->state && value_next(column->physical, cell_value(*cell), &value);
    if (!stepped) value_lowest(column->physical, &value);
    *cell = cell_of(arena_copy(arena, buffer_slice(&value)));
    return stepped;
}

/* Encodes a bound's row; an empty key is no bound. The two kinds of bound that do not fit a
 * half-open range are moved to the next key, carrying leftwards like a number. */
static struct error *encode_bound(struct plan *plan, enum op_type type, struct cell *row,
                                  struct slice *key) {
    struct key_columns range = plan->partitioning->range;
    size_t set_count;
    *key = (struct slice){0};
    TRY(count_set_cells(plan, row, &set_count));
    if (set_count == 0) return NULL;

    bool carry = type == OP_EXCLUSIVE_LOWER_BOUND || type == OP_INCLUSIVE_UPPER_BOUND;
    for (size_t i = range.count; i-- > 0;) {
        const struct column *column = &plan->schema->columns[range.indexes[i]];
        struct cell *cell = &row[range.indexes[i]];
        if (cell->state == CELL_UNSET) step_cell(column, cell, plan->arena);
        if (carry) carry = !step_cell(column, cell, plan->arena);
    }
    if (carry && type == OP_EXCLUSIVE_LOWER_BOUND)
        return error_new(ERR_INVALID, "an exclusive lower bound is the highest possible key");
    if (carry) return NULL;

    struct buffer encoded CLEANUP(buffer_release) = {0};
    key_encode_columns(plan->schema, range, row, &encoded);
    *key = arena_copy(plan->arena, buffer_slice(&encoded));
    return NULL;
}

static struct error *read_bounds(struct plan *plan, struct row_ops bounds) {
    struct row_cursor cursor CLEANUP(row_cursor_release);
    TRY(row_cursor_open(&cursor, plan->schema, plan->schema, bounds));
    struct cell *row = ARENA_NEW(plan->arena, struct cell, plan->schema->column_count);
    bool awaits_upper = false;
    while (!row_cursor_done(&cursor)) {
        if (plan->ranges.count + plan->splits.count > PARTITION_MAX_TABLETS)
            return too_many_tablets();
        enum op_type type;
        struct slice key;
        TRY(row_cursor_next(&cursor, &type, row));
        bool is_upper = type == OP_UPPER_BOUND || type == OP_INCLUSIVE_UPPER_BOUND;
        if (op_is_write(type) || is_upper != awaits_upper)
            return error_new(ERR_INVALID, "range bounds must come in pairs, lower then upper");
        TRY(encode_bound(plan, type, row, &key));
        awaits_upper = !is_upper && type != OP_SPLIT_ROW;
        if (awaits_upper)
            VEC_PUSH(&plan->ranges, (struct key_range){.lower = key});
        else if (is_upper)
            VEC_LAST(&plan->ranges).upper = key;
        else
            VEC_PUSH(&plan->splits, key);
    }
    if (awaits_upper) return error_new(ERR_INVALID, "a lower bound has no upper bound");
    if (plan->ranges.count == 0) VEC_PUSH(&plan->ranges, (struct key_range){0});
    return NULL;
}

/* Orders slices, and also key ranges, which begin with their lower bound. */
static int by_key(const void *a, const void *b) {
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static struct error *sort_ranges(struct plan *plan) {
    struct key_range *ranges = plan->ranges.items;
    CHECK(ranges);
    qsort(ranges, plan->ranges.count, sizeof *ranges, by_key);
    for (size_t i = 0; i < plan->ranges.count; i++) {
        if (key_range_is_empty(ranges[i]))
            return error_new(ERR_INVALID, "a range's lower bound must be below its upper bound");
        if (i > 0 && key_range_contains(ranges[i - 1], ranges[i].lower))
            return error_new(ERR_INVALID, "two range partitions overlap");
    }
    return NULL;
}

/* Each split ends the range that it falls in, and adds the rest of that range to the list. */
static struct error *apply_splits(struct plan *plan) {
    if (plan->splits.count == 0) return NULL;
    qsort(plan->splits.items, plan->splits.count, sizeof(struct slice), by_key);
    size_t index = plan->ranges.count - 1;
    for (size_t i = plan->splits.count; i-- > 0;) {
        struct slice split = plan->splits.items[i];
        while (index > 0 && slice_compare(plan->ranges.items[index].lower, split) > 0) index--;
        struct key_range *range = &plan->ranges.items[index], rest = {split, range->upper};
        if (!key_range_contains(*range, split) || slice_equal(range->lower, split))
            return error_new(ERR_INVALID, "a split row is repeated, or is not inside any range");
        range->upper = split;
        VEC_PUSH(&plan->ranges, rest);
    }
    return sort_ranges(plan);
}

struct error *partitions_plan(const struct partitioning *partitioning, const struct schema *schema,
                              struct row_ops bounds, struct arena *arena, struct partition **out,
                              size_t *count) {
    struct plan plan CLEANUP(plan_release) = {partitioning, schema, .arena = arena};
    TRY(partitioning_check(partitioning, schema));
    TRY(read_bounds(&plan, bounds));
    TRY(sort_ranges(&plan));
    TRY(apply_splits(&plan));

    size_t total = plan.ranges.count, dimensions = partitioning->hash_count;
    for (size_t i = 0; i < dimensions && total <= PARTITION_MAX_TABLETS; i++)
        total *= partitioning->hashes[i].buckets;
    if (total > PARTITION_MAX_TABLETS) return too_many_tablets();

    /* Counting with the range as the last digit gives partition key order. */
    *out = ARENA_NEW(arena, struct partition, total);
    *count = total;
    for (size_t number = 0; number < total; number++) {
        uint32_t *buckets = ARENA_NEW(arena, uint32_t, dimensions);
        for (size_t i = dimensions, rest = number / plan.ranges.count; i-- > 0;) {
            buckets[i] = (uint32_t)(rest % partitioning->hashes[i].buckets);
            rest /= partitioning->hashes[i].buckets;
        }
        (*out)[number] =
            (struct partition){buckets, dimensions, plan.ranges.items[number % plan.ranges.count]};
    }
    return NULL;
}
