#include "lake/rows/input.h"

#include <inttypes.h>

enum { FIRST_ROWS = 16, MAX_READ_AHEAD_BYTES = 8 * MIB };

struct base_input {
    struct row_input input;
    struct objects *objects;
    struct row_layout layout;
    const struct file_group *group;
    struct dead_rows dead;

    /* From the first read to the last. */
    struct parquet_reader *reader;
    uint8_t *bitmap;  /* Of dead rows, or NULL. */
    struct batch all; /* With a bitmap: the rows before it is applied. */
    size_t rows_per_read;
};

void inputs_release(input_list *inputs) {
    VEC_EACH (input, inputs) (*input)->free(*input);
    VEC_RELEASE(inputs);
}

struct error *base_file_open(struct objects *objects, const struct file_group *group,
                             const struct parquet_field *fields, size_t field_count,
                             size_t read_ahead_bytes, struct parquet_reader **out) {
    const struct lake_file *file = &group->base;
    struct parquet_reader *reader;
    TRY(parquet_open(parquet_source_of_object(objects, file->path, 0, file->bytes), fields,
                     field_count, MAX(read_ahead_bytes, 1), &reader));
    uint64_t rows = parquet_row_count(reader);
    if (rows == file->rows) {
        *out = reader;
        return NULL;
    }
    parquet_close(reader);
    return error_new(ERR_CORRUPT, "%s has %" PRIu64 " rows, but was written with %" PRIu64,
                     file->path, rows, file->rows);
}

struct parquet_field *row_layout_fields(const struct row_layout *layout, size_t *count) {
    *count = layout->schema->column_count + layout->further_count;
    struct parquet_field *fields = xcalloc(*count, sizeof *fields), *next = fields;
    for (size_t i = 0; i < layout->schema->column_count; i++)
        *next++ = parquet_field_of(&layout->schema->columns[i]);
    for (size_t i = 0; i < layout->further_count; i++) {
        struct further_column column = layout->further[i];
        *next++ = (struct parquet_field){
            (int32_t)column.field_id, "", {.type = column.type, .nullable = column.nullable}};
    }
    return fields;
}

static struct error *start(struct base_input *self, const struct batch *model) {
    size_t count;
    struct parquet_field *fields AUTO_FREE = row_layout_fields(&self->layout, &count);
    TRY(base_file_open(self->objects, self->group, fields, count,
                       MIN(self->input.memory_bytes / 4, MAX_READ_AHEAD_BYTES), &self->reader));
    if (!self->dead.mark) return NULL;
    batch_init_like(&self->all, model, count, 0);
    self->bitmap = xcalloc(bitmap_size(self->group->base.rows) + 1, 1);
    return self->dead.mark(self->dead.arg, self->group, self->bitmap);
}

static void stop(struct base_input *self) {
    parquet_close(self->reader);
    free(self->bitmap);
    batch_release(&self->all);
    self->reader = NULL;
    self->bitmap = NULL;
}

/* Rows could be of any size, so their number grows by steps. */
static struct error *read_rows(struct base_input *self, struct batch *batch) {
    TRY(parquet_read(self->reader, self->rows_per_read, batch));
    size_t fitting = self->input.memory_bytes / 8 * batch->row_count / (batch_size(batch) + 1);
    self->rows_per_read = MIN(fitting + 1, 4 * self->rows_per_read);
    return NULL;
}

static struct error *read_living(struct base_input *self, struct batch *batch) {
    uint64_t first = parquet_position(self->reader);
    TRY(read_rows(self, &self->all));
    range_list living = {0};
    for (size_t row = 0; row < self->all.row_count; row++)
        if (!bitmap_get(self->bitmap, first + row)) ranges_add_row(&living, &self->all, row);
    batch_copy_ranges(batch, &living);
    VEC_RELEASE(&living);
    return NULL;
}

static struct error *base_next(struct row_source *source, struct batch *batch, bool *more) {
    struct base_input *self = CONTAINER_OF(source, struct base_input, input.source);
    if (!self->reader) TRY(start(self, batch));
    struct batch stored = {batch->columns, batch->column_count - self->layout.marks_deleted, 0};
    TRY((self->bitmap ? read_living : read_rows)(self, &stored));
    batch->row_count = stored.row_count;
    if (self->layout.marks_deleted) {
        struct vector *deleted = &batch->columns[stored.column_count];
        put_zeros(&deleted->values, batch->row_count);
        deleted->count = batch->row_count;
    }
    *more = parquet_position(self->reader) < self->group->base.rows;
    if (!*more) stop(self);
    return NULL;
}

static void base_free(struct row_input *input) {
    struct base_input *self = CONTAINER_OF(input, struct base_input, input);
    stop(self);
    free(self);
}

struct row_input *base_input_new(struct workshop *workshop, const struct row_layout *layout,
                                 const struct file_group *group, struct dead_rows dead) {
    struct row_input input = {.source = {base_next},
                              .free = base_free,
                              .is_sorted = group->order == 0,
                              .first_key = group->first_key,
                              .last_key = group->last_key,
                              .memory_bytes = workshop->task->memory_bytes / 4};
    return &NEW(struct base_input, input, workshop->objects, *layout, group, dead,
                .rows_per_read = FIRST_ROWS)
                ->input;
}
