#include "base/checksum.h"
#include "lake/avro/avro.h"
#include "lake/hudi/log.h"
#include "lake/parquet/reader.h"

enum {
    BATCH_ROWS = 1024,
    MAX_DELETE_BYTES = 2 * SCHEMA_MAX_KEY + 16,
    WINDOW_BYTES = 4 * MAX_DELETE_BYTES,
};

struct block_input {
    struct row_input input;
    struct objects *objects;
    const struct row_layout *layout;
    const char *path;
    struct hudi_log log; /* Reading deletes uses up their count and their bytes. */
    struct parquet_reader *parquet;
    uint64_t checksum;      /* Of the deletes so far... */
    struct buffer last_key; /* ...and the last of them. */
    bool has_last_key;
};

static struct block_input *input_of(struct row_source *source) {
    return CONTAINER_OF(source, struct block_input, input.source);
}

static void free_input(struct row_input *input) {
    struct block_input *self = input_of(&input->source);
    parquet_close(self->parquet);
    buffer_release(&self->last_key);
    free(self);
}

static void mark_rows(struct batch *batch, uint8_t is_deleted) {
    struct vector *marks = &batch->columns[batch->column_count - 1];
    vector_append_repeated(marks, cell_of(slice_of(&is_deleted, 1)), batch->row_count);
}

/* Updates */

static struct error *open_updates(struct block_input *self) {
    size_t count;
    struct parquet_field *fields AUTO_FREE = row_layout_fields(self->layout, &count);
    struct parquet_source source = parquet_source_of_object(
        self->objects, self->path, self->log.parquet_start, self->log.parquet_size);
    return parquet_open(source, fields, count, self->input.memory_bytes / 2, &self->parquet);
}

static struct error *next_updates(struct row_source *source, struct batch *batch, bool *more) {
    struct block_input *self = input_of(source);
    if (!self->parquet) TRY(open_updates(self));
    TRY(parquet_read(self->parquet, BATCH_ROWS, batch));
    mark_rows(batch, false);
    *more = parquet_position(self->parquet) < parquet_row_count(self->parquet);
    if (*more) return NULL;
    parquet_close(self->parquet);
    self->parquet = NULL;
    return NULL;
}

/* Deletes */

/* Replaces key. */
static bool read_delete(struct reader *in, struct buffer *key) {
    bool has_key = avro_read_present(in);
    struct slice record_key = avro_read_bytes(in);
    if (avro_read_present(in)) avro_read_bytes(in);
    if (avro_read_long(in)) avro_read_long(in);
    key->size = 0;
    return has_key && !in->overrun && hudi_record_key_decode(record_key, key);
}

static bool append_delete(struct block_input *self, struct slice key, struct arena *arena,
                          struct batch *batch) {
    if (self->has_last_key && slice_compare(key, buffer_slice(&self->last_key)) <= 0) return false;
    self->has_last_key = true;
    self->last_key.size = 0;
    put_bytes(&self->last_key, key);
    self->checksum = checksum_seeded(key, self->checksum);

    const struct schema *schema = self->layout->schema;
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, schema->key_count);
    for (uint32_t i = 0; i < schema->key_count; i++) indexes[i] = i;
    struct cell *cells = ARENA_NEW(arena, struct cell, schema->key_count);
    struct error *err = key_decode_columns(schema, (struct key_columns){indexes, schema->key_count},
                                           key, arena, cells);
    if (err) {
        error_free(err);
        return false;
    }
    for (size_t i = 0; i < schema->key_count; i++) vector_append(&batch->columns[i], cells[i]);
    batch->row_count++;
    return true;
}

static void fill_all_but_keys(const struct schema *schema, struct batch *batch) {
    static const uint8_t zeros[16];
    for (size_t i = schema->key_count; i + 1 < batch->column_count; i++) {
        struct vector *vector = &batch->columns[i];
        struct cell zero = cell_of(slice_of(zeros, physical_width(vector->physical)));
        vector_append_repeated(vector, vector->nullable ? cell_null() : zero, batch->row_count);
    }
    mark_rows(batch, true);
}

/* Takes the deletes that surely lie whole in the window, and as many as a batch should hold. */
static bool take_deletes(struct block_input *self, struct slice window, struct arena *arena,
                         struct batch *batch) {
    struct hudi_log *log = &self->log;
    struct buffer key CLEANUP(buffer_release) = {0};
    struct reader in = {.rest = window};
    size_t margin = window.size < log->deletes_size ? MAX_DELETE_BYTES : 0;
    size_t most = MIN(log->delete_count, MIB / (16 * batch->column_count));
    while (batch->row_count < most && in.rest.size >= margin)
        if (!read_delete(&in, &key) || !append_delete(self, buffer_slice(&key), arena, batch))
            return false;
    log->delete_count -= batch->row_count;
    log->deletes_start += window.size - in.rest.size;
    log->deletes_size -= window.size - in.rest.size;
    return log->delete_count || self->checksum == log->deletes_checksum;
}

static struct error *next_deletes(struct row_source *source, struct batch *batch, bool *more) {
    struct block_input *self = input_of(source);
    struct arena arena CLEANUP(arena_release) = {0};
    size_t size = MIN(self->log.deletes_size, WINDOW_BYTES);
    uint8_t *window = arena_alloc(&arena, size);
    TRY(objects_read(self->objects, self->path, self->log.deletes_start, window, size));
    if (!take_deletes(self, slice_of(window, size), &arena, batch))
        return error_new(ERR_CORRUPT, "the delete block of %s is damaged", self->path);
    fill_all_but_keys(self->layout->schema, batch);
    *more = self->log.delete_count > 0;
    return NULL;
}

static void add_input(input_list *inputs, const struct block_input *model,
                      struct row_source source) {
    struct block_input *self = xmalloc(sizeof *self);
    *self = *model;
    self->input.source = source;
    VEC_PUSH(inputs, &self->input);
}

struct error *hudi_log_inputs(struct workshop *workshop, const struct row_layout *layout,
                              const struct file_group *group, const struct lake_file *file,
                              input_list *inputs) {
    struct block_input model = {
        .input = {.free = free_input,
                  .is_sorted = true,
                  .amends = true,
                  .first_key = group->first_key,
                  .last_key = group->last_key},
        .objects = workshop->objects,
        .layout = layout,
        .path = file->path,
    };
    TRY(hudi_log_decode(file, &model.log));
    if (model.log.update_count) add_input(inputs, &model, (struct row_source){next_updates});
    if (model.log.delete_count) add_input(inputs, &model, (struct row_source){next_deletes});
    return NULL;
}
