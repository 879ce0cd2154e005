#include "tests/simulation/rows.h"

#include <inttypes.h>
#include <stdio.h>

static const int32_t default_count = DEFAULT_COUNT;

static const struct column columns[COLUMNS] = {
    {.name = "shard", .type = TYPE_DATE},
    {.name = "key", .type = TYPE_INT64},
    {.name = "count",
     .type = TYPE_INT32,
     .read_default = {(const uint8_t *)&default_count, sizeof default_count, CELL_VALUE},
     .write_default = {(const uint8_t *)&default_count, sizeof default_count, CELL_VALUE}},
    {.name = "serial", .type = TYPE_INT64, .nullable = true},
    {.name = "text", .type = TYPE_STRING, .nullable = true},
};

struct schema *rows_schema(void) {
    struct schema *schema = NULL;
    CHECK(!schema_new(columns, COLUMNS, COLUMN_KEY + 1, &schema));
    return schema;
}

/* The number, a colon, and letters that follow from it: mostly a few, now and then hundreds. */
static struct slice text_of(int64_t value, struct arena *arena) {
    struct random random = {(uint64_t)value};
    size_t most = value >= LONG_TEXT ? 60000 : random_one_in(&random, 16) ? 1000 : 20;
    size_t letters = random_below(&random, most), room = letters + 24;
    char *text = arena_alloc(arena, room);
    size_t size = (size_t)snprintf(text, room, "%" PRId64 ":", value);
    while (letters--) text[size++] = (char)('a' + random_below(&random, 26));
    return slice_of(text, size);
}

static struct cell cell_from(size_t column, int64_t value, struct arena *arena) {
    if (value < 0) return value == VALUE_NULL ? cell_null() : (struct cell){0};
    if (column == COLUMN_TEXT) return cell_of(text_of(value, arena));
    size_t width = physical_width(type_physical(columns[column].type));
    return cell_of(arena_copy(arena, slice_of(&value, width)));
}

void rows_to_cells(const struct row *row, struct arena *arena, struct cell *cells) {
    for (size_t i = 0; i < COLUMNS; i++) cells[i] = cell_from(i, row->cells[i], arena);
}

bool rows_from_cell(size_t column, struct cell cell, int64_t *value) {
    struct arena arena CLEANUP(arena_release) = {0};
    if (cell.state == CELL_NULL)
        *value = VALUE_NULL;
    else if (column != COLUMN_TEXT)
        *value = (int64_t)value_to_integer(cell_value(cell));
    else
        *value = strtoll(arena_text(&arena, cell_value(cell)), NULL, 10);
    return cell_equal(cell, cell_from(column, *value, &arena));
}

struct predicate rows_predicate(const struct condition *condition, const struct schema *schema,
                                struct arena *arena) {
    size_t column = condition->column;
    struct predicate predicate = {.column = column, .kind = PREDICATE_IS_NULL};
    if (condition->lower == VALUE_NULL) return predicate;
    predicate.kind = PREDICATE_IS_NOT_NULL;
    if (condition->upper == INT64_MAX) return predicate;
    struct cell lower = cell_from(column, condition->lower, arena);
    if (condition->upper == condition->lower + 1)
        CHECK(!predicate_compare(schema, column, COMPARE_EQ, cell_value(lower), arena, &predicate));
    else
        CHECK(!predicate_range(schema, column, lower, cell_from(column, condition->upper, arena),
                               arena, &predicate));
    return predicate;
}

static void find_tablets(const struct partitioning *partitioning, const struct schema *schema,
                         struct row_ops splits, struct history *history) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct partition *partitions = NULL;
    size_t count = 0;
    CHECK(!partitions_plan(partitioning, schema, splits, &arena, &partitions, &count));
    CHECK(count <= SHARDS);
    for (int64_t shard = 0; shard < SHARDS; shard++) {
        struct cell cells[COLUMNS];
        struct buffer key CLEANUP(buffer_release) = {0};
        rows_to_cells(&(struct row){{shard}}, &arena, cells);
        partition_key_encode(partitioning, schema, cells, &key);
        for (size_t i = 0; i < count; i++)
            if (partition_contains(&partitions[i], buffer_slice(&key)))
                history->tablet_of_shard[shard] = i;
    }
}

struct partitioning rows_draw_partitioning(struct random *random, const struct schema *schema,
                                           struct row_writer *splits, struct history *history) {
    static const uint32_t shard_column[] = {COLUMN_SHARD};
    static const struct hash_dimension hashes[] = {{{shard_column, 1}, 2, 0},
                                                   {{shard_column, 1}, 3, 5}};
    struct partitioning partitioning = {0};
    if (random_one_in(random, 2))
        partitioning = (struct partitioning){&hashes[random_below(random, 2)], .hash_count = 1};
    if (random_one_in(random, 2)) {
        struct cell cells[COLUMNS] = {0};
        int64_t split = 1 + (int64_t)random_below(random, SHARDS - 1);
        cells[COLUMN_SHARD] = cell_from(COLUMN_SHARD, split, &history->arena);
        row_writer_add(splits, schema, OP_SPLIT_ROW, cells);
        partitioning.range = (struct key_columns){shard_column, 1};
    }
    find_tablets(&partitioning, schema, row_writer_ops(splits), history);
    return partitioning;
}
