#include "lake/rows/order/stages.h"

struct stage {
    struct row_input input;
    struct row_input *from;

    const struct schema *schema; /* stage_key */
    struct buffer last_key;
    bool has_last_key;

    struct curve_keys *curve; /* stage_curve */
    struct scratch_space *space;
    struct row_source sampling;
    struct row_input *sampled;

    bool marks_deleted; /* stage_unkey */
    struct batch keyed;
};

static struct stage *stage_of(struct row_source *source) {
    return CONTAINER_OF(source, struct stage, input.source);
}

static void stage_free(struct row_input *input) {
    struct stage *self = stage_of(&input->source);
    buffer_release(&self->last_key);
    if (self->sampled) self->sampled->free(self->sampled);
    batch_release(&self->keyed);
    free(self);
}

static struct stage *stage_new(struct row_input *from, struct row_source source) {
    struct stage *self = NEW(struct stage, .input = *from, .from = from);
    self->input.source = source;
    self->input.free = stage_free;
    return self;
}

static struct error *pull(struct stage *self, struct batch *batch, bool *more) {
    struct row_input *from = self->sampled ?: self->from;
    from->memory_bytes = self->input.memory_bytes;
    return from->source.next(&from->source, batch, more);
}

static struct batch without_keys(const struct batch *keyed) {
    return (struct batch){keyed->columns, keyed->column_count - 1, 0};
}

static struct error *check_order(struct stage *self, const struct vector *keys) {
    if (keys->count == 0) return NULL;
    struct slice first = key_at(keys, 0);
    bool ascends = self->has_last_key ? slice_compare(buffer_slice(&self->last_key), first) < 0
                                      : slice_compare(self->input.first_key, first) <= 0;
    for (size_t row = 1; row < keys->count; row++)
        ascends &= slice_compare(key_at(keys, row - 1), key_at(keys, row)) < 0;
    self->has_last_key = true;
    self->last_key.size = 0;
    put_bytes(&self->last_key, key_at(keys, keys->count - 1));
    return ascends ? NULL : error_new(ERR_CORRUPT, "a file that should be in key order is not");
}

static struct error *next_by_key(struct row_source *source, struct batch *batch, bool *more) {
    struct stage *self = stage_of(source);
    struct batch rows = without_keys(batch);
    TRY(pull(self, &rows, more));
    batch->row_count = rows.row_count;
    batch_keys(self->schema, &rows, keys_of(batch));
    return self->from->is_sorted ? check_order(self, keys_of(batch)) : NULL;
}

struct row_input *stage_key(struct row_input *input, const struct schema *schema) {
    struct stage *self = stage_new(input, (struct row_source){next_by_key});
    self->schema = schema;
    return &self->input;
}

static struct error *next_sampled(struct row_source *source, struct batch *batch, bool *more) {
    struct stage *self = CONTAINER_OF(source, struct stage, sampling);
    TRY(pull(self, batch, more));
    curve_keys_sample(self->curve, batch);
    return NULL;
}

static struct error *next_by_curve(struct row_source *source, struct batch *batch, bool *more) {
    struct stage *self = stage_of(source);
    struct batch rows = without_keys(batch);
    if (!self->sampled && curve_keys_need_sample(self->curve))
        TRY(scratch_spill(self->space, &self->sampling, &rows, &self->sampled));
    TRY(pull(self, &rows, more));
    batch->row_count = rows.row_count;
    curve_keys_append(self->curve, &rows, keys_of(batch));
    return NULL;
}

struct row_input *stage_curve(struct row_input *input, struct curve_keys *curve,
                              struct scratch_space *space) {
    struct stage *self = stage_new(input, (struct row_source){next_by_curve});
    self->curve = curve;
    self->space = space;
    self->sampling.next = next_sampled;
    return &self->input;
}

static struct error *next_unkeyed(struct row_source *source, struct batch *batch, bool *more) {
    struct stage *self = stage_of(source);
    struct batch *keyed = &self->keyed;
    if (!keyed->columns) batch_init_like(keyed, batch, batch->column_count, 1);
    batch_clear(keyed);
    TRY(pull(self, keyed, more));
    const uint8_t *deleted = keyed->columns[batch->column_count - 1].values.data;
    if (self->marks_deleted && keyed->row_count && memchr(deleted, true, keyed->row_count)) {
        range_list living = {0};
        for (size_t row = 0; row < keyed->row_count; row++)
            if (!deleted[row]) ranges_add_row(&living, keyed, row);
        batch_copy_ranges(batch, &living);
        VEC_RELEASE(&living);
    } else {
        batch_swap(batch, keyed);
    }
    if (!*more) batch_release(keyed);
    return NULL;
}

struct row_input *stage_unkey(struct row_input *input, bool marks_deleted) {
    struct stage *self = stage_new(input, (struct row_source){next_unkeyed});
    self->marks_deleted = marks_deleted;
    return &self->input;
}
