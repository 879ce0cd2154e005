/* Keeps the batches that it is given, until memory is full, and sorts a list of their rows. If that
 * was not all, each such load goes to a temporary file, and those are merged. */
#include "lake/rows/order/stages.h"

enum {
    BLOCKS_PER_INPUT = 3, /* A buffer that grew may have twice the room that it needs. */
};

struct piece {
    struct batch rows;
    size_t index;
};

struct entry {
    uint64_t head; /* The start of its key, as a number. */
    const struct piece *piece;
    uint32_t row, bytes;
};

struct sorting {
    struct row_input input;
    struct row_input *from;
    struct scratch_space *space;
    bool has_begun, has_more;

    /* The load that is in memory. */
    struct row_source load;
    VEC(struct piece *) pieces;
    VEC(struct entry) entries;
    size_t next;

    input_list spills;
    struct row_input *merge;
};

static struct slice key_of(const struct entry *entry) {
    return key_at(keys_of(&entry->piece->rows), entry->row);
}

static int compare_keys(const struct entry *a, const struct entry *b) {
    return a->head != b->head ? COMPARE(a->head, b->head) : slice_compare(key_of(a), key_of(b));
}

static int by_key_and_arrival(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return compare_keys(a, b) ?: COMPARE(a->piece->index, b->piece->index) ?: COMPARE(a->row, b->row);
}

static void drop_load(struct sorting *self) {
    VEC_EACH (piece, &self->pieces) {
        batch_release(&(*piece)->rows);
        free(*piece);
    }
    VEC_RELEASE(&self->pieces);
    VEC_RELEASE(&self->entries);
    self->next = 0;
}

/* Gives the memory that they take, here and while they are sorted. */
static size_t keep(struct sorting *self, const struct batch *rows) {
    struct piece *piece = NEW(struct piece, .index = self->pieces.count);
    batch_init_like(&piece->rows, rows, rows->column_count, 0);
    batch_copy_range(&piece->rows, rows, 0, rows->row_count);
    VEC_PUSH(&self->pieces, piece);
    for (size_t row = 0; row < rows->row_count; row++) {
        struct slice key = key_at(keys_of(rows), row);
        uint64_t head = 0;
        copy_bytes(&head, key.data, MIN(key.size, sizeof head));
        VEC_PUSH(&self->entries, (struct entry){__builtin_bswap64(head), piece, (uint32_t)row,
                                                (uint32_t)batch_range_size(rows, row, 1)});
    }
    size_t bytes = 2 * rows->row_count * sizeof(struct entry);
    for (size_t i = 0; i < rows->column_count; i++) {
        const struct vector *vector = &piece->rows.columns[i];
        bytes += sizeof *vector + vector->values.capacity + vector->bytes.capacity +
                 vector->valid.capacity;
    }
    return bytes;
}

static struct error *take_load(struct sorting *self, const struct batch *model) {
    struct batch rows CLEANUP(batch_release);
    batch_init_like(&rows, model, model->column_count, 0);
    size_t limit = self->input.memory_bytes - self->from->memory_bytes;
    for (size_t bytes = 0; self->has_more && bytes <= limit; batch_clear(&rows)) {
        TRY(self->from->source.next(&self->from->source, &rows, &self->has_more));
        if (rows.row_count) bytes += keep(self, &rows);
    }
    if (self->entries.count)
        qsort(self->entries.items, self->entries.count, sizeof(struct entry), by_key_and_arrival);
    return NULL;
}

static struct error *load_next(struct row_source *source, struct batch *batch, bool *more) {
    struct sorting *self = CONTAINER_OF(source, struct sorting, load);
    range_list ranges = {0};
    for (size_t bytes = 0; self->next < self->entries.count && bytes < self->space->block_bytes;) {
        const struct entry *entry = &self->entries.items[self->next++];
        if (self->next < self->entries.count && compare_keys(entry, entry + 1) == 0) continue;
        ranges_add_row(&ranges, &entry->piece->rows, entry->row);
        bytes += entry->bytes;
    }
    batch_copy_ranges(batch, &ranges);
    VEC_RELEASE(&ranges);
    *more = self->next < self->entries.count;
    if (!*more) drop_load(self);
    return NULL;
}

static struct error *begin(struct sorting *self, const struct batch *model) {
    size_t memory_bytes = self->input.memory_bytes;
    self->has_begun = true;
    self->from->memory_bytes = memory_bytes / SORT_INPUT_SHARE;
    do {
        TRY(take_load(self, model));
        if (!self->has_more && self->spills.count == 0) return NULL;
        struct row_input *spill;
        TRY(scratch_spill(self->space, &self->load, model, &spill));
        VEC_PUSH(&self->spills, spill);
    } while (self->has_more);
    size_t fan_in = memory_bytes / (BLOCKS_PER_INPUT * self->space->block_bytes);
    self->merge = stage_merge(&self->spills, fan_in, self->space);
    return NULL;
}

static struct error *sorting_next(struct row_source *source, struct batch *batch, bool *more) {
    struct sorting *self = CONTAINER_OF(source, struct sorting, input.source);
    if (!self->has_begun) TRY(begin(self, batch));
    struct row_source *result = self->merge ? &self->merge->source : &self->load;
    return result->next(result, batch, more);
}

static void sorting_free(struct row_input *input) {
    struct sorting *self = CONTAINER_OF(input, struct sorting, input);
    drop_load(self);
    if (self->merge) self->merge->free(self->merge);
    inputs_release(&self->spills);
    free(self);
}

struct row_input *stage_sort(struct row_input *input, struct scratch_space *space) {
    return &NEW(struct sorting, {.source = {sorting_next}, .free = sorting_free}, input, space,
                .has_more = true, .load = {load_next})
                ->input;
}
