#include "master/alter_ranges.h"

#include <time.h>

enum { MAX_SHOWN_BYTES = 64 }; /* Of one string in a bound. */

/* A range as the steps so far have left it: one of the table's, or one that a step adds. */
struct slot {
    struct key_range bounds;
    const struct range_step *added_by;
    size_t index; /* Among the table's ranges, unless it is added. */
};

struct draft {
    const struct table *table;
    struct arena *arena;
    struct slot *slots; /* In order. */
    size_t count;
    bool *dropped; /* For each of the table's ranges. */
};

/* A DATE or a TIMESTAMP, in UTC. The years of either fit a struct tm. */
static void put_time(struct buffer *out, const struct column *column, int64_t value) {
    bool is_date = column->type == TYPE_DATE;
    int us = is_date ? 0 : (int)(value % 1000000);
    time_t seconds = is_date ? value * 24 * 60 * 60 : value / 1000000 - (us < 0);
    struct tm utc;
    gmtime_r(&seconds, &utc);
    buffer_format(out, "%04d-%02d-%02d", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday);
    if (!is_date) buffer_format(out, " %02d:%02d:%02d", utc.tm_hour, utc.tm_min, utc.tm_sec);
    if (us) buffer_format(out, ".%06d", us < 0 ? us + 1000000 : us);
}

static void put_value(struct buffer *out, const struct column *column, struct slice value) {
    if (column->type == TYPE_DATE || column->type == TYPE_TIMESTAMP) {
        put_time(out, column, (int64_t)value_to_integer(value));
        return;
    }
    if (column->physical != PHYS_BYTES) {
        __int128 number = value_to_integer(value);
        if (number == (int64_t)number)
            buffer_format(out, "%lld", (long long)number);
        else
            buffer_format(out, "%.18Lg", (long double)number);
        if (column->scale) buffer_format(out, "e-%d", column->scale);
        return;
    }
    put_u8(out, '"');
    for (size_t i = 0; i < MIN(value.size, MAX_SHOWN_BYTES); i++)
        buffer_format(out, value.data[i] >= ' ' && value.data[i] <= '~' ? "%c" : "\\x%02x",
                      value.data[i]);
    buffer_format(out, "%s\"", value.size > MAX_SHOWN_BYTES ? "..." : "");
}

static void put_bound(struct buffer *out, const struct draft *draft, struct slice key) {
    const struct schema *schema = draft->table->traits.schema;
    struct key_columns columns = draft->table->partitioning.range;
    struct cell *row = ARENA_NEW(draft->arena, struct cell, schema->key_count);
    struct error *err =
        key.size ? key_decode_columns(schema, columns, key, draft->arena, row) : NULL;
    if (err || !key.size) {
        buffer_format(out, err ? "?" : "unbounded");
        error_free(err);
        return;
    }
    for (size_t i = 0; i < columns.count; i++) {
        if (columns.count > 1) buffer_format(out, i == 0 ? "(" : ", ");
        put_value(out, &schema->columns[columns.indexes[i]], cell_value(row[columns.indexes[i]]));
    }
    if (columns.count > 1) put_u8(out, ')');
}

/* For an error: "[10, 20)". */
static const char *range_text(const struct draft *draft, struct key_range bounds) {
    struct buffer text CLEANUP(buffer_release) = {0};
    put_u8(&text, '[');
    put_bound(&text, draft, bounds.lower);
    buffer_format(&text, ", ");
    put_bound(&text, draft, bounds.upper);
    put_u8(&text, ')');
    return arena_text(draft->arena, buffer_slice(&text));
}

/* The first slot that starts at or after a key. */
static size_t find_slot(const struct draft *draft, struct slice lower) {
    size_t low = 0, high = draft->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(draft->slots[middle].bounds.lower, lower) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds_exactly(const struct draft *draft, size_t at, struct key_range bounds) {
    return at < draft->count && slice_equal(draft->slots[at].bounds.lower, bounds.lower) &&
           slice_equal(draft->slots[at].bounds.upper, bounds.upper);
}

static struct error *add_range(struct draft *draft, const struct range_step *step) {
    size_t at = find_slot(draft, step->bounds.lower);
    if (holds_exactly(draft, at, step->bounds))
        return error_new(ERR_EXISTS, "range partition already exists: %s",
                         range_text(draft, step->bounds));
    for (size_t i = at ? at - 1 : 0; i <= at && i < draft->count; i++)
        if (!key_range_is_empty(key_range_intersect(draft->slots[i].bounds, step->bounds)))
            return error_new(
                ERR_INVALID, "new range partition conflicts with existing one: %s overlaps %s",
                range_text(draft, step->bounds), range_text(draft, draft->slots[i].bounds));
    memmove(&draft->slots[at + 1], &draft->slots[at], (draft->count++ - at) * sizeof(struct slot));
    draft->slots[at] = (struct slot){.bounds = step->bounds, .added_by = step};
    return NULL;
}

static struct error *drop_range(struct draft *draft, struct key_range bounds) {
    size_t at = find_slot(draft, bounds.lower);
    if (!holds_exactly(draft, at, bounds))
        return error_new(ERR_INVALID, "no range partition to drop: none has exactly the bounds %s",
                         range_text(draft, bounds));
    if (!draft->slots[at].added_by) draft->dropped[draft->slots[at].index] = true;
    memmove(&draft->slots[at], &draft->slots[at + 1], (--draft->count - at) * sizeof(struct slot));
    return NULL;
}

static struct error *run_step(struct draft *draft, const struct range_step *step) {
    if (key_range_is_empty(step->bounds))
        return error_new(ERR_INVALID, "a range's lower bound must be below its upper bound: %s",
                         range_text(draft, step->bounds));
    if (step->lenient &&
        step->drops != holds_exactly(draft, find_slot(draft, step->bounds.lower), step->bounds))
        return NULL;
    return step->drops ? drop_range(draft, step->bounds) : add_range(draft, step);
}

/* Hashes that equal the table's are the table's, however the request put it. */
static struct range_record *plan_range(const struct draft *draft, const struct range_step *step) {
    struct range_record *range = ARENA_NEW(draft->arena, struct range_record, 1);
    range->bounds = step->bounds;
    range->partitioning = draft->table->partitioning;
    range->label = step->label;
    struct custom_range custom = {step->bounds, step->hashes, range->partitioning.hash_count};
    range->own_hashes = step->hashes && custom_range_differs(&custom, &range->partitioning);
    if (range->own_hashes) range->partitioning.hashes = step->hashes;
    return range;
}

static struct error *sum_up(const struct draft *draft, struct table_change *change) {
    const struct table *table = draft->table;
    change->dropped = ARENA_NEW(draft->arena, size_t, table->ranges.count);
    change->added = ARENA_NEW(draft->arena, struct range_record *, draft->count);
    change->dropped_count = change->added_count = 0;
    for (size_t i = 0; i < table->ranges.count; i++)
        if (draft->dropped[i]) change->dropped[change->dropped_count++] = i;

    size_t tablets = 0;
    for (const struct slot *slot = draft->slots; slot < draft->slots + draft->count; slot++) {
        struct range_record *range =
            slot->added_by ? plan_range(draft, slot->added_by) : table->ranges.items[slot->index];
        if (slot->added_by) change->added[change->added_count++] = range;
        tablets += range_size(&range->partitioning);
        if (tablets > PARTITION_MAX_TABLETS)
            return error_new(ERR_INVALID, "a table may have at most %d tablets",
                             PARTITION_MAX_TABLETS);
    }
    for (size_t i = 0; i < change->added_count; i++)
        range_make_tablets(change->added[i], draft->arena);
    return NULL;
}

struct error *ranges_alter(const struct table *table, const struct range_step *steps, size_t count,
                           struct arena *arena, struct table_change *change) {
    struct draft draft = {
        .table = table,
        .arena = arena,
        .slots = ARENA_NEW(arena, struct slot, table->ranges.count + count),
        .count = table->ranges.count,
        .dropped = ARENA_NEW(arena, bool, table->ranges.count),
    };
    for (size_t i = 0; i < draft.count; i++)
        draft.slots[i] = (struct slot){.bounds = table->ranges.items[i]->bounds, .index = i};
    for (size_t i = 0; i < count; i++) TRY(run_step(&draft, &steps[i]));
    return sum_up(&draft, change);
}
