/* A heap has a cursor for each input, placed by its next key; or by its lower bound, until it is
 * first read. So only inputs that overlap are open together, and a batch that overlaps nothing is
 * handed on without a copy. A cursor whose batch has run out stays on top until it is fed. */
#include "lake/rows/order/stages.h"

struct cursor {
    struct row_input *input;
    size_t index;
    struct slice key;
    struct batch rows; /* Zero until it is first read. */
    size_t next, row_bytes;
    bool has_more;
};

/* One pass over inputs that can all be read together. */
struct pass {
    struct row_source source;
    struct cursor *cursors;
    size_t cursor_count;
    VEC(struct cursor *) heap;
    range_list taken; /* Rows that are yet to be copied out of their cursors. */
    size_t batch_bytes;
};

/* Of cursors with one key, those that have not been read come first, and then the earlier. */
static bool is_before(const struct cursor *a, const struct cursor *b) {
    int order = slice_compare(a->key, b->key);
    if (order) return order < 0;
    if (!a->rows.columns != !b->rows.columns) return !a->rows.columns;
    return a->index < b->index;
}

static void sink(struct pass *pass, size_t slot) {
    struct cursor **heap = pass->heap.items, *cursor = heap[slot];
    for (size_t child; (child = 2 * slot + 1) < pass->heap.count; slot = child) {
        child += child + 1 < pass->heap.count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], cursor)) break;
        heap[slot] = heap[child];
    }
    heap[slot] = cursor;
}

/* The end of the top cursor's rows that are below the key of every other. */
static size_t unrivalled_end(const struct pass *pass) {
    struct cursor **heap = pass->heap.items, *top = heap[0];
    if (pass->heap.count < 2) return top->rows.row_count;
    const struct cursor *rival = heap[pass->heap.count > 2 && is_before(heap[2], heap[1]) ? 2 : 1];
    return keys_seek(keys_of(&top->rows), top->next, rival->key);
}

static void place_top(struct pass *pass, struct cursor *top) {
    if (top->next == top->rows.row_count) return;
    top->key = key_at(keys_of(&top->rows), top->next);
    sink(pass, 0);
}

static struct error *feed(struct pass *pass, struct cursor *top, const struct batch *model) {
    if (!top->has_more) {
        batch_release(&top->rows);
        pass->heap.items[0] = pass->heap.items[--pass->heap.count];
        sink(pass, 0);
        return NULL;
    }
    if (!top->rows.columns) batch_init_like(&top->rows, model, model->column_count, 0);
    batch_clear(&top->rows);
    TRY(top->input->source.next(&top->input->source, &top->rows, &top->has_more));
    top->next = 0;
    top->row_bytes = batch_size(&top->rows) / MAX(top->rows.row_count, 1);
    place_top(pass, top);
    return NULL;
}

static void copy_taken(struct pass *pass, struct batch *batch) {
    batch_copy_ranges(batch, &pass->taken);
    pass->taken.count = 0;
}

static struct error *pass_next(struct row_source *source, struct batch *batch, bool *more) {
    struct pass *pass = CONTAINER_OF(source, struct pass, source);
    for (size_t bytes = 0; pass->heap.count > 0 && bytes < pass->batch_bytes;) {
        struct cursor *top = pass->heap.items[0];
        if (top->next == top->rows.row_count) {
            copy_taken(pass, batch);
            TRY(feed(pass, top, batch));
            continue;
        }
        size_t count = unrivalled_end(pass) - top->next;
        if (count == top->rows.row_count && bytes == 0) {
            batch_swap(batch, &top->rows);
            break;
        }
        if (count > 0)
            VEC_PUSH(&pass->taken,
                     (struct row_range){&top->rows, (uint32_t)top->next, (uint32_t)count});
        bytes += count * top->row_bytes;
        top->next += MAX(count, 1); /* With none, a later input has this key too. */
        place_top(pass, top);
    }
    copy_taken(pass, batch);
    *more = pass->heap.count > 0;
    return NULL;
}

static void pass_release(struct pass *pass) {
    for (size_t i = 0; i < pass->cursor_count; i++) batch_release(&pass->cursors[i].rows);
    free(pass->cursors);
    VEC_RELEASE(&pass->heap);
    VEC_RELEASE(&pass->taken);
    *pass = (struct pass){0};
}

/* The cascade */

struct merging {
    struct row_input input;
    struct scratch_space *space;
    size_t fan_in;
    input_list inputs, spills; /* It owns the latter. */
    struct pass last;
};

static int by_bytes(const void *a, const void *b) {
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

/* The most that have any one key between their bounds. */
static size_t depth_of(struct row_input *const *inputs, size_t count) {
    struct slice *firsts AUTO_FREE = xcalloc(2 * count + 1, sizeof *firsts),
                         *lasts = firsts + count;
    size_t last_count = 0, depth = 0;
    for (size_t i = 0; i < count; i++) {
        firsts[i] = inputs[i]->first_key;
        if (inputs[i]->last_key.size) lasts[last_count++] = inputs[i]->last_key;
    }
    qsort(firsts, count, sizeof *firsts, by_bytes);
    qsort(lasts, last_count, sizeof *lasts, by_bytes);
    for (size_t begun = 0, ended = 0; begun < count; begun++) {
        while (ended < MIN(last_count, begun) && slice_compare(lasts[ended], firsts[begun]) < 0)
            ended++;
        depth = MAX(depth, begun + 1 - ended);
    }
    return depth;
}

static struct pass pass_of(const struct merging *self, struct row_input *const *inputs,
                           size_t count) {
    struct pass pass = {{pass_next},
                        xcalloc(count, sizeof(struct cursor)),
                        count,
                        .batch_bytes = self->space->block_bytes};
    size_t share = self->input.memory_bytes / (depth_of(inputs, count) + 1);
    for (size_t i = 0; i < count; i++) {
        inputs[i]->memory_bytes = share;
        pass.cursors[i] = (struct cursor){inputs[i], i, inputs[i]->first_key, .has_more = true};
        VEC_PUSH(&pass.heap, &pass.cursors[i]);
    }
    for (size_t slot = count / 2; slot-- > 0;) sink(&pass, slot);
    return pass;
}

/* Only neighbours can be merged ahead of the rest, or the wrong row of a key might win. */
static struct error *fold(struct merging *self, size_t first, size_t count,
                          const struct batch *model) {
    struct row_input **inputs = self->inputs.items + first, *spill;
    struct pass pass CLEANUP(pass_release) = pass_of(self, inputs, count);
    TRY(scratch_spill(self->space, &pass.source, model, &spill));
    VEC_PUSH(&self->spills, spill);
    spill->first_key = inputs[0]->first_key;
    spill->last_key = inputs[0]->last_key;
    for (size_t i = 1; i < count; i++) {
        struct slice low = inputs[i]->first_key, high = inputs[i]->last_key;
        if (slice_compare(low, spill->first_key) < 0) spill->first_key = low;
        if (high.size == 0 || (spill->last_key.size && slice_compare(high, spill->last_key) > 0))
            spill->last_key = high;
    }
    inputs[0] = spill;
    VEC_ERASE(&self->inputs, first + 1, count - 1);
    return NULL;
}

/* It works from the back, where the small logs are, and stops as soon as it can. So a large base
 * file at the front is read only by the last pass. */
static struct error *cascade(struct merging *self, const struct batch *model) {
    size_t end = 0;
    for (size_t depth; (depth = depth_of(self->inputs.items, self->inputs.count)) > self->fan_in;) {
        if (end < 3) end = self->inputs.count;
        size_t count = MIN(MIN(self->fan_in, end - 1), depth - self->fan_in + 1);
        end -= count;
        TRY(fold(self, end, count, model));
    }
    return NULL;
}

static struct error *merging_next(struct row_source *source, struct batch *batch, bool *more) {
    struct merging *self = CONTAINER_OF(source, struct merging, input.source);
    if (!self->last.source.next) {
        TRY(cascade(self, batch));
        self->last = pass_of(self, self->inputs.items, self->inputs.count);
    }
    return pass_next(&self->last.source, batch, more);
}

static void merging_free(struct row_input *input) {
    struct merging *self = CONTAINER_OF(input, struct merging, input);
    pass_release(&self->last);
    inputs_release(&self->spills);
    VEC_RELEASE(&self->inputs);
    free(self);
}

struct row_input *stage_merge(const input_list *inputs, size_t fan_in,
                              struct scratch_space *space) {
    struct merging *self = NEW(struct merging, {.source = {merging_next}, .free = merging_free},
                               space, .fan_in = MAX(fan_in, 2));
    VEC_EACH (input, inputs) VEC_PUSH(&self->inputs, *input);
    return &self->input;
}
