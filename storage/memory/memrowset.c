/* A chunk is one allocation with an array for each column, and one of null flags after each that is
 * nullable. Chunks hold 64, 64, 128, 256 and 512 rows and then a block each, so a quiet tablet
 * stays small and no chunk straddles a block. Strings are slices into the same arena. */
#include "storage/memory/memrowset.h"

#include "storage/codec/array.h"
#include "storage/rowset/cells.h"
#include "storage/rowset/sieve.h"

enum { FIRST_CHUNK_ROWS = 64, SMALL_CHUNKS = 5 };

struct memrowset {
    struct versions versions;
    /* Where each column starts in a chunk, per row of the chunk's capacity; then the total. */
    size_t offsets[];
};

struct chunk_place {
    uint32_t index, first_row, capacity;
};

static struct memrowset *memrowset_of(struct rowset *rowset) {
    return CONTAINER_OF(versions_of(rowset), struct memrowset, versions);
}

static inline struct chunk_place chunk_place(uint32_t row) {
    if (LIKELY(row >= BLOCK_ROWS))
        return (struct chunk_place){SMALL_CHUNKS - 1 + row / BLOCK_ROWS, row - row % BLOCK_ROWS,
                                    BLOCK_ROWS};
    if (row < FIRST_CHUNK_ROWS) return (struct chunk_place){0, 0, FIRST_CHUNK_ROWS};
    uint32_t doublings = 31 - (uint32_t)__builtin_clz(row / FIRST_CHUNK_ROWS);
    uint32_t size = (uint32_t)FIRST_CHUNK_ROWS << doublings;
    return (struct chunk_place){1 + doublings, size, size};
}

static size_t slot_width(const struct column *column) {
    return column->physical == PHYS_BYTES ? sizeof(struct slice) : column->width;
}

static inline struct array chunk_array(const struct memrowset *self, struct chunk_place place,
                                       size_t index) {
    const struct column *column = &self->versions.schema->columns[index];
    const uint8_t *chunk = directory_items(&self->versions.directory)[place.index];
    const uint8_t *values = chunk + self->offsets[index] * place.capacity;
    const uint8_t *nulls = values + slot_width(column) * place.capacity;
    return (struct array){column->physical, values, column->nullable ? nulls : NULL};
}

/* Appending */

static inline void store_fixed(uint8_t *to, const struct field *const *rows, size_t count,
                               size_t column, size_t width) {
    static const uint8_t zeros[16];
    for (size_t i = 0; i < count; i++) {
        const struct field *field = &rows[i][column];
        memcpy(to + i * width, field->state == CELL_VALUE ? field->data : zeros, width);
    }
}

static void store_strings(struct slice *to, const struct field *const *rows, size_t count,
                          size_t column, struct versions *versions) {
    size_t total = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        total += field_size_to_copy(&rows[i][column]);
        longest = MAX(longest, (size_t)rows[i][column].size);
    }
    versions_note_size(versions, column, longest);
    uint8_t *bytes = arena_alloc(&versions->cells, total + STRING_SLACK);
    for (size_t i = 0; i < count; i++) {
        const struct field *field = &rows[i][column];
        if (field->state == FIELD_SHARED) {
            to[i] = slice_of(field->data, field->size);
            continue;
        }
        copy_bytes(bytes, field->data, field->size);
        to[i] = slice_of(bytes, field->size);
        bytes += field->size;
    }
}

static void store_column(struct memrowset *self, uint32_t first, const struct field *const *rows,
                         size_t count, size_t column) {
    struct chunk_place place = chunk_place(first);
    struct array array = chunk_array(self, place, column);
    CHECK(array.values);
    size_t slot = first - place.first_row, width = physical_width(array.physical);
    if (array.nulls) {
        uint8_t *nulls = (uint8_t *)array.nulls + slot;
        for (size_t i = 0; i < count; i++) nulls[i] = rows[i][column].state == CELL_NULL;
    }
    uint8_t *to = (uint8_t *)array.values + slot * width;
    switch (width) { /* A constant width makes each copy one move. */
    case 0:
        store_strings((struct slice *)array.values + slot, rows, count, column, &self->versions);
        break;
    case 1: store_fixed(to, rows, count, column, 1); break;
    case 2: store_fixed(to, rows, count, column, 2); break;
    case 4: store_fixed(to, rows, count, column, 4); break;
    case 8: store_fixed(to, rows, count, column, 8); break;
    default: store_fixed(to, rows, count, column, 16); break;
    }
}

void memrowset_append(struct rowset *rowset, const struct slice *keys,
                      const struct field *const *rows, size_t count, uint64_t birth) {
    struct memrowset *self = memrowset_of(rowset);
    struct versions *versions = &self->versions;
    size_t columns = versions->schema->column_count;
    for (size_t done = 0; done < count;) {
        uint32_t row = rowset->rows + (uint32_t)done;
        struct chunk_place place = chunk_place(row);
        if (place.index == versions->directory.count) {
            void *chunk = arena_alloc(&versions->cells, self->offsets[columns] * place.capacity);
            directory_push(&versions->directory, chunk, &versions->cells);
        }
        size_t fit = MIN(count - done, place.first_row + place.capacity - row);
        for (size_t column = 0; column < columns; column++)
            store_column(self, row, rows + done, fit, column);
        done += fit;
    }
    versions_add(versions, keys, count, birth);
}

/* Reading */

void memrowset_row(struct rowset *rowset, uint32_t row, struct field *out) {
    struct memrowset *self = memrowset_of(rowset);
    struct chunk_place place = chunk_place(row);
    for (size_t column = 0; column < self->versions.schema->column_count; column++) {
        struct array array = chunk_array(self, place, column);
        out[column] = field_of(column, array_cell(&array, row - place.first_row));
    }
}

/* Finds each row's slot in a column, and its null flag if the column has any. */
static inline void locate_slots(const struct memrowset *self, size_t index, const uint32_t *rows,
                                size_t count, const void **slots, uint8_t *nulls) {
    void *const *chunks = directory_items(&self->versions.directory);
    const struct column *column = &self->versions.schema->columns[index];
    size_t offset = self->offsets[index], width = slot_width(column);
    for (size_t i = 0; i < count; i++) {
        struct chunk_place place = chunk_place(rows[i]);
        const uint8_t *values = (uint8_t *)chunks[place.index] + offset * place.capacity;
        size_t slot = rows[i] - place.first_row;
        slots[i] = values + slot * width;
        __builtin_prefetch(slots[i]);
        if (nulls) nulls[i] = values[width * place.capacity + slot];
    }
}

static struct error *memrowset_gather(struct rowset *rowset, const struct column *column,
                                      const uint32_t *rows, size_t count, struct vector *out) {
    struct memrowset *self = memrowset_of(rowset);
    int index = versions_column(&self->versions, column);
    if (index < 0) {
        vector_append_repeated(out, absent_cell(column), count);
        return NULL;
    }
    for (size_t done = 0; done < count; done += CELL_RUN) {
        const void *slots[CELL_RUN];
        uint8_t nulls[CELL_RUN];
        size_t run = MIN(count - done, (size_t)CELL_RUN);
        if (column->nullable)
            locate_slots(self, (size_t)index, rows + done, run, slots, nulls);
        else
            locate_slots(self, (size_t)index, rows + done, run, slots, NULL);
        vector_append_slots(out, slots, nulls, run);
    }
    return NULL;
}

/* The walk in order of arrival: a chunk at a time, on the kernels that scan files. */

struct chunk_walk {
    struct walk walk;
    uint32_t end_row;
    struct sieve sieve;
};

static struct error *chunk_walk_next(struct walk *walk) {
    struct span *span = &walk->span;
    span->first += (uint32_t)span->count;
    uint32_t left = CONTAINER_OF(walk, struct chunk_walk, walk)->end_row - span->first;
    span->count = MIN(left, chunk_place(span->first).capacity);
    selection_set_range(&span->selection, 0, span->count);
    return NULL;
}

/* Returns false if the rowset lacks the column. */
static bool span_array(struct walk *walk, const struct column *column, struct array *out) {
    struct memrowset *self = memrowset_of(walk->rowset);
    int index = versions_column(&self->versions, column);
    if (index >= 0) *out = chunk_array(self, chunk_place(walk->span.first), (size_t)index);
    return index >= 0;
}

static struct error *test_chunk(void *arg, size_t index, struct selection *selection) {
    struct walk *walk = arg;
    const struct filter *filter = &walk->spec->filters[index];
    const struct column *column = &walk->spec->schema->columns[filter->predicate.column];
    struct array array;
    if (span_array(walk, column, &array))
        array_filter(&array, walk->span.count, filter, selection);
    else if (!absent_matches(column, filter))
        *selection = (struct selection){0};
    return NULL;
}

static struct error *chunk_walk_filter(struct walk *walk) {
    struct chunk_walk *self = CONTAINER_OF(walk, struct chunk_walk, walk);
    return sieve_run(&self->sieve, test_chunk, walk, &walk->span.selection);
}

static struct error *chunk_walk_read(struct walk *walk, const struct picks *picks,
                                     struct vector *out) {
    for (size_t i = 0; i < walk->spec->column_count; i++) {
        const struct column *column = &walk->spec->schema->columns[walk->spec->columns[i]];
        struct array array;
        if (span_array(walk, column, &array))
            array_read(&array, picks, &out[i]);
        else
            vector_append_repeated(&out[i], absent_cell(column), picks->count);
    }
    return NULL;
}

static void chunk_walk_close(struct walk *walk) {
    struct chunk_walk *self = CONTAINER_OF(walk, struct chunk_walk, walk);
    sieve_release(&self->sieve);
    free(self);
}

static const struct walk_ops chunk_walk_ops = {
    .next = chunk_walk_next,
    .filter = chunk_walk_filter,
    .read = chunk_walk_read,
    .close = chunk_walk_close,
};

static struct error *memrowset_walk(struct rowset *rowset, const struct walk_spec *spec,
                                    struct walk **out) {
    uint32_t born;
    if (spec->ordered || !versions_all_in_range(versions_of(rowset), spec, &born))
        return versions_walk(rowset, spec, out);
    struct chunk_walk *self =
        NEW(struct chunk_walk, .walk = {&chunk_walk_ops, rowset, spec, {0}}, .end_row = born);
    sieve_init(&self->sieve, spec->filters, spec->filter_count);
    *out = &self->walk;
    return NULL;
}

static void memrowset_free(struct rowset *rowset) {
    versions_release(versions_of(rowset));
    free(memrowset_of(rowset));
}

static const struct rowset_ops memrowset_ops = {
    .kind = ROWSET_MEMROWSET,
    .find = versions_find,
    .gather = memrowset_gather,
    .births = versions_births,
    .longest = versions_longest,
    .walk = memrowset_walk,
    .free = memrowset_free,
};

struct rowset *memrowset_new(struct schema *schema, struct budget *budget) {
    struct memrowset *self = xcalloc(1, sizeof *self + (schema->column_count + 1) * sizeof(size_t));
    versions_init(&self->versions, &memrowset_ops, schema, budget);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        self->offsets[i + 1] = self->offsets[i] + slot_width(column) + column->nullable;
    }
    return &self->versions.rowset;
}
