#include "lake/iceberg/deletes.h"

#include <inttypes.h>

#include "lake/iceberg/metrics.h"
#include "lake/iceberg/names.h"
#include "lake/parquet/reader.h"

enum { PATH, POSITION, FIELD_COUNT };
enum { BATCH_ROWS = 8192, GROUP_ROWS = 1 << 20 };

/* The specification reserves these ids. */
static const struct parquet_field FIELDS[FIELD_COUNT] = {
    [PATH] = {2147483546, "file_path", {.type = TYPE_STRING}},
    [POSITION] = {2147483545, "pos", {.type = TYPE_INT64}},
};

static struct error *mark_positions(struct parquet_reader *reader, uint64_t rows, uint8_t *bitmap) {
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, &FIELDS[POSITION], 1);
    while (parquet_position(reader) < parquet_row_count(reader)) {
        TRY(parquet_read(reader, BATCH_ROWS, &batch));
        const uint64_t *positions = (const uint64_t *)batch.columns[0].values.data;
        for (size_t i = 0; i < batch.row_count; i++) {
            if (positions[i] >= rows)
                return error_new(ERR_CORRUPT, "it names row %" PRIu64 " of a file of %" PRIu64,
                                 positions[i], rows);
            bitmap_set(bitmap, positions[i]);
        }
    }
    return NULL;
}

struct error *deletes_read(struct workshop *workshop, const struct file_group *group,
                           uint8_t *bitmap) {
    for (size_t i = 0; i < group->amendment_count; i++) {
        const struct lake_file *file = &group->amendments[i];
        struct parquet_reader *reader;
        TRY(parquet_open(parquet_source_of_object(workshop->objects, file->path, 0, file->bytes),
                         &FIELDS[POSITION], 1, 0, &reader));
        struct error *err = mark_positions(reader, group->base.rows, bitmap);
        parquet_close(reader);
        TRY(error_wrap(err, "could not apply %s", file->path));
    }
    return NULL;
}

static struct error *write_positions(struct parquet_writer *writer, struct slice target,
                                     const uint8_t *bitmap, uint64_t rows) {
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, FIELDS, FIELD_COUNT);
    for (uint64_t row = 0; row < rows;) {
        batch_clear(&batch);
        vector_append(&batch.columns[PATH], cell_of(target));
        for (; row < rows && batch.row_count < BATCH_ROWS; row++) {
            if (!bitmap_get(bitmap, row)) continue;
            vector_append(&batch.columns[POSITION], cell_of(slice_of(&row, sizeof row)));
            batch.row_count++;
        }
        if (batch.row_count) TRY(parquet_write(writer, &batch, 0, batch.row_count));
    }
    return NULL;
}

/* Readers match a delete file to its data file by the bounds of the path, so those are whole. */
static struct slice describe(struct parquet_summary summary, struct slice target,
                             struct arena *arena) {
    struct parquet_statistics fields[FIELD_COUNT] = {summary.fields[0], summary.fields[1]};
    fields[PATH].lower = fields[PATH].upper = cell_of(target);
    summary.fields = fields;
    struct buffer out CLEANUP(buffer_release) = {0};
    metrics_put(&out, FIELDS, FIELD_COUNT, &summary);
    return arena_copy(arena, buffer_slice(&out));
}

struct error *deletes_write(struct workshop *workshop, size_t index, const uint8_t *bitmap,
                            struct lake_file *out) {
    const struct lake_task *task = workshop->task;
    const struct lake_file *base = &task->groups[index].base;
    struct arena *arena = &workshop->outcome->arena;
    struct slice target = slice_of_text(full_path(task->location, base->path, arena));
    *out =
        (struct lake_file){.path = deletes_path(task, index, arena), .round = task->round.number};

    struct upload *upload;
    TRY(workshop_upload(workshop, out->path, &upload));
    struct parquet_options options = {.memory_bytes = task->memory_bytes / 8,
                                      .group_rows = GROUP_ROWS};
    struct parquet_writer *writer =
        parquet_writer_new(FIELDS, FIELD_COUNT, &options, parquet_sink_of_upload(upload));
    struct parquet_summary summary;
    struct error *err = write_positions(writer, target, bitmap, base->rows);
    if (!err) err = parquet_finish(writer, &summary);
    if (!err) {
        out->rows = summary.rows;
        out->bytes = summary.bytes;
        out->details = describe(summary, target, arena);
    }
    parquet_writer_free(writer);
    if (!err) return upload_finish(upload);
    upload_abandon(upload);
    return err;
}
