#include "tests/outsider/view.h"

#include <time.h>

#include "base/checksum.h"
#include "base/timestamp.h"
#include "lake/parquet/reader.h"

enum { BATCH_ROWS = 1024 };

void lake_view_release(struct view *view) {
    VEC_RELEASE(&view->files);
    map_release(&view->needed);
    map_release(&view->completed);
    arena_release(&view->arena);
}

const char *view_key(struct view *view, const char *path) {
    return arena_format(&view->arena, "%s/%s", outsider_folder(view->outsider), path);
}

struct names view_list(struct view *view, const char *prefix) {
    return sim_s3_keys(view->outsider->s3, view_key(view, prefix), &view->arena);
}

void view_need(struct view *view, const char *key) {
    map_put(&view->needed, slice_of_text(key), view);
}

static struct error *get(const struct view *view, const char *key, struct slice *out) {
    if (sim_s3_get(view->outsider->s3, key, out)) return NULL;
    return error_new(ERR_NOT_FOUND, "%s is missing", key);
}

struct error *view_fetch(struct view *view, const char *key, struct slice *out) {
    TRY(get(view, key, out));
    view_need(view, key);
    view->fingerprint = checksum_seeded(slice_of_text(key), view->fingerprint + out->size);
    return NULL;
}

struct error *view_json(const struct view *view, const char *key, json_t **out) {
    struct slice text;
    TRY(get(view, key, &text));
    *out = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    return *out ? NULL : error_new(ERR_CORRUPT, "%s is not JSON", key);
}

uint64_t view_timestamp_in(const json_t *properties) {
    const char *text = json_string_value(json_object_get(properties, "puku.timestamp"));
    struct tm utc = {0};
    const char *micros = text ? strptime(text, "%Y-%m-%dT%H:%M:%S.", &utc) : NULL;
    if (!micros) return 0;
    return timestamp_from_us((uint64_t)timegm(&utc) * 1000000 + strtoull(micros, NULL, 10));
}

static void take_rows(const struct batch *batch, struct sighting *out) {
    for (size_t row = 0; row < batch->row_count; row++) {
        struct cell *cells = ARENA_NEW(&out->arena, struct cell, batch->column_count);
        for (size_t i = 0; i < batch->column_count; i++) {
            cells[i] = vector_cell(&batch->columns[i], row);
            if (cells[i].state == CELL_VALUE)
                cells[i] = cell_of(arena_copy(&out->arena, cell_value(cells[i])));
        }
        VEC_PUSH(&out->rows, cells);
    }
}

struct error *view_parquet(const char *name, struct slice bytes, const struct parquet_field *fields,
                           size_t field_count, struct sighting *out) {
    struct parquet_reader *reader;
    TRY(parquet_open(parquet_source_of_bytes(name, bytes), fields, field_count, 0, &reader));
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, fields, field_count);
    struct error *err = NULL;
    while (!err && parquet_position(reader) < parquet_row_count(reader)) {
        err = parquet_read(reader, BATCH_ROWS, &batch);
        if (!err) take_rows(&batch, out);
    }
    parquet_close(reader);
    return err;
}
