#include "lake/rows/locate.h"

#include "base/checksum.h"
#include "lake/rows/input.h"

enum {
    MEMORY_SHARE = 4,
    MAX_READ_AHEAD_BYTES = 1 * MIB,
    READER_BYTES = 256 * KIB, /* About what an open file takes, besides its read-ahead... */
    COLUMN_BYTES = 512 * KIB, /* ...and each column that is read. */
    ROWS_PER_READ = 2048,
};

/* How far the chunks so far have come in one base file. */
struct place {
    struct parquet_reader *reader; /* Kept from one chunk to the next, if there is room. */
    struct batch batch;
    struct vector keys; /* Of the rows that it read last... */
    uint64_t first;     /* ...which start here. */

    /* If it is in key order, no later chunk will match below this row, or below this key. */
    uint64_t position;
    struct buffer floor;
};

struct finder {
    struct objects *objects;
    const struct lake_task *task;
    struct parquet_field *fields;
    struct place *places; /* By group. */
    size_t read_ahead_bytes;
    size_t open_count, most_open;
};

/* Some of a chunk's rows. */
struct wanted {
    const struct vector *keys;
    size_t first, end;
};

struct finder *finder_new(struct workshop *workshop) {
    const struct lake_task *task = workshop->task;
    size_t key_count = task->schema->key_count, memory_bytes = task->memory_bytes / MEMORY_SHARE;
    struct finder *finder = NEW(struct finder, workshop->objects, task,
                                .fields = xcalloc(key_count, sizeof(struct parquet_field)),
                                .places = xcalloc(task->group_count, sizeof(struct place)),
                                .read_ahead_bytes = MIN(memory_bytes / 8, MAX_READ_AHEAD_BYTES));
    for (size_t i = 0; i < key_count; i++)
        finder->fields[i] = parquet_field_of(&task->schema->columns[i]);
    size_t each = READER_BYTES + finder->read_ahead_bytes + key_count * COLUMN_BYTES;
    finder->most_open = MAX(memory_bytes / each, 1);
    return finder;
}

static struct error *open_place(struct finder *finder, struct place *place,
                                const struct file_group *group) {
    size_t key_count = finder->task->schema->key_count;
    TRY(base_file_open(finder->objects, group, finder->fields, key_count, finder->read_ahead_bytes,
                       &place->reader));
    parquet_batch_init(&place->batch, finder->fields, key_count);
    vector_init(&place->keys, PHYS_BYTES, false);
    finder->open_count++;
    return NULL;
}

static void close_place(struct finder *finder, struct place *place) {
    if (!place->reader) return;
    parquet_close(place->reader);
    batch_release(&place->batch);
    vector_release(&place->keys);
    place->reader = NULL;
    finder->open_count--;
}

void finder_free(struct finder *finder) {
    if (!finder) return;
    for (size_t i = 0; i < finder->task->group_count; i++) {
        close_place(finder, &finder->places[i]);
        buffer_release(&finder->places[i].floor);
    }
    free(finder->places);
    free(finder->fields);
    free(finder);
}

/* Pruning */

static struct wanted not_below(struct wanted wanted, struct slice key) {
    size_t first = keys_seek(wanted.keys, wanted.first, key);
    wanted.first = MIN(first, wanted.end);
    return wanted;
}

static struct wanted not_above(struct wanted wanted, struct slice key) {
    size_t end = keys_seek(wanted.keys, wanted.first, key);
    end += end < wanted.end && slice_equal(key_at(wanted.keys, end), key);
    wanted.end = MIN(wanted.end, end);
    return wanted;
}

/* Each column is within its bounds, so each key is between the two keys that those make up. */
static struct wanted allowed_by(struct wanted wanted, const struct schema *schema,
                                const struct parquet_statistics *columns) {
    struct buffer lower CLEANUP(buffer_release) = {0}, upper CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < schema->key_count; i++) {
        if (columns[i].lower.state != CELL_VALUE || columns[i].upper.state != CELL_VALUE)
            return not_below(wanted, buffer_slice(&lower));
        bool is_last = i + 1 == schema->key_count;
        key_append(&lower, schema->columns[i].physical, cell_value(columns[i].lower), is_last);
        key_append(&upper, schema->columns[i].physical, cell_value(columns[i].upper), is_last);
    }
    return not_above(not_below(wanted, buffer_slice(&lower)), buffer_slice(&upper));
}

/* Sees to it that the place's keys include that of a row. */
static struct error *load(const struct finder *finder, struct place *place, uint64_t row) {
    if (row >= place->first && row < place->first + place->keys.count) return NULL;
    if (parquet_position(place->reader) != row) parquet_seek(place->reader, row);
    TRY(parquet_read(place->reader, ROWS_PER_READ, &place->batch));
    place->first = row;
    vector_clear(&place->keys);
    batch_keys(finder->task->schema, &place->batch, &place->keys);
    return NULL;
}

/* A file in key order */

/* Each side leaps to the other's key, until one of them runs out. */
static void join_loaded(struct place *place, struct wanted *wanted, match_list *out) {
    size_t at = place->position - place->first;
    while (wanted->first < wanted->end) {
        struct slice key = key_at(wanted->keys, wanted->first);
        at = keys_seek(&place->keys, at, key);
        if (at == place->keys.count) break;
        if (slice_equal(key, key_at(&place->keys, at)))
            VEC_PUSH(out, (struct match){(uint32_t)wanted->first++, place->first + at});
        else
            *wanted = not_below(*wanted, key_at(&place->keys, at));
    }
    place->position = place->first + at;
    place->floor.size = 0;
    put_bytes(&place->floor, key_at(&place->keys, MIN(at, place->keys.count - 1)));
}

static struct error *join(const struct finder *finder, struct place *place, struct wanted wanted,
                          match_list *out) {
    size_t count;
    const struct parquet_group *groups = parquet_groups(place->reader, &count);
    for (const struct parquet_group *rows = groups; rows < groups + count; rows++) {
        uint64_t end = rows->first_row + rows->row_count;
        if (place->position >= end || wanted.first == wanted.end) continue;
        struct wanted allowed = allowed_by(wanted, finder->task->schema, rows->fields);
        while (allowed.first < allowed.end && place->position < end) {
            place->position = MAX(place->position, rows->first_row);
            TRY(load(finder, place, place->position));
            join_loaded(place, &allowed, out);
        }
        /* Bounds are loose, so the next row group may allow keys that are below rows of this one.
         * Going there for them would leave those rows behind. */
        wanted.first = allowed.first;
    }
    return NULL;
}

/* A clustered file */

struct key_table {
    uint32_t *slots; /* A row of the chunk plus one, or 0. */
    size_t mask;
};

static void key_table_release(struct key_table *table) {
    free(table->slots);
}

/* The slot that holds a key, or else would. */
static uint32_t *slot_of(const struct key_table *table, const struct vector *keys,
                         struct slice key) {
    size_t at = checksum(key) & table->mask;
    while (table->slots[at] && !slice_equal(key_at(keys, table->slots[at] - 1), key))
        at = (at + 1) & table->mask;
    return &table->slots[at];
}

static struct key_table key_table_of(struct wanted wanted) {
    size_t size = 2;
    while (size < 2 * (wanted.end - wanted.first)) size *= 2;
    struct key_table table = {xcalloc(size, sizeof(uint32_t)), size - 1};
    for (size_t row = wanted.first; row < wanted.end; row++)
        *slot_of(&table, wanted.keys, key_at(wanted.keys, row)) = (uint32_t)row + 1;
    return table;
}

static int by_row(const void *a, const void *b) {
    return COMPARE(((const struct match *)a)->row, ((const struct match *)b)->row);
}

static struct error *probe(const struct finder *finder, struct place *place, struct wanted wanted,
                           match_list *out) {
    struct key_table table CLEANUP(key_table_release) = key_table_of(wanted);
    size_t count;
    const struct parquet_group *groups = parquet_groups(place->reader, &count);
    for (const struct parquet_group *rows = groups; rows < groups + count; rows++) {
        struct wanted allowed = allowed_by(wanted, finder->task->schema, rows->fields);
        if (allowed.first == allowed.end) continue;
        for (uint64_t row = rows->first_row; row < rows->first_row + rows->row_count; row++) {
            TRY(load(finder, place, row));
            uint32_t slot = *slot_of(&table, wanted.keys, key_at(&place->keys, row - place->first));
            if (slot) VEC_PUSH(out, (struct match){slot - 1, row});
        }
    }
    if (out->count > 1) qsort(out->items, out->count, sizeof *out->items, by_row);
    return NULL;
}

struct error *finder_find(struct finder *finder, const struct chunk *chunk, size_t index,
                          match_list *out) {
    const struct file_group *group = &finder->task->groups[index];
    struct place *place = &finder->places[index];
    struct wanted wanted = {&chunk->keys, 0, chunk->keys.count};
    wanted = not_below(not_below(wanted, group->first_key), buffer_slice(&place->floor));
    wanted = not_above(wanted, group->last_key);
    out->count = 0;
    if (wanted.first < wanted.end && group->base.rows > 0) {
        if (!place->reader) TRY(open_place(finder, place, group));
        TRY((group->order == 0 ? join : probe)(finder, place, wanted, out));
    }
    bool is_passed = wanted.end < chunk->keys.count || !chunk->has_next;
    if (is_passed || finder->open_count > finder->most_open) close_place(finder, place);
    return NULL;
}
