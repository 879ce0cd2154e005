#include "tools/backup/tablet_copy.h"

#include "client/api/blocking_scan.h"

/* A reply's column is not aligned, and its NULLs may hold anything. */
static void fill_vector(struct vector *vector, const struct reply_column *column, size_t rows) {
    size_t width = physical_width(column->physical);
    vector->count = rows;
    vector->values.size = vector->bytes.size = vector->valid.size = 0;
    put_bytes(&vector->values, slice_of(column->values.data, width ? rows * width : 4 * rows + 4));
    if (!width) put_bytes(&vector->bytes, column->bytes);
    if (!column->nullable) return;
    put_bytes(&vector->valid, slice_of(column->valid.data, bitmap_size(rows)));
    if (rows % 8) vector->valid.data[rows / 8] &= (uint8_t)((1U << rows % 8) - 1);
    for (size_t byte = 0; width && byte < vector->valid.size; byte++) {
        if (vector->valid.data[byte] == UINT8_MAX) continue;
        for (size_t row = 8 * byte; row < MIN(rows, 8 * byte + 8); row++)
            if (!bitmap_get(vector->valid.data, row))
                memset(vector->values.data + row * width, 0, width);
    }
}

/* flags is NULL, or for each row whether it was deleted. */
static struct error *write_batch(const struct batch *batch, const uint8_t *flags,
                                 struct row_file_writer *rows, struct row_file_writer *deletes) {
    if (!flags) return row_file_write(rows, batch, 0, batch->row_count);
    for (size_t first = 0, end; first < batch->row_count; first = end) {
        for (end = first + 1; end < batch->row_count && flags[end] == flags[first];) end++;
        TRY(row_file_write(flags[first] ? deletes : rows, batch, first, end - first));
    }
    return NULL;
}

static struct table_scan_spec scan_of(const struct tablet_copy *copy, struct id tablet) {
    return (struct table_scan_spec){.has_tablet = true,
                                    .tablet = tablet,
                                    .mode = TABLE_SCAN_SNAPSHOT_AT,
                                    .snapshot = copy->as_of,
                                    .ordered = true};
}

/* Adds files to the image: of the changes since from, or for 0 of all rows. The scan is an ordered
 * one, so it goes on elsewhere if its server dies. */
static struct error *write_files(const struct tablet_copy *copy, uint64_t from,
                                 struct tablet_image *tablet) {
    const struct schema *schema = copy->table->schema;
    struct row_file_writer rows CLEANUP(row_file_writer_release) = {.archive = copy->archive,
                                                                    .namer = copy->namer,
                                                                    .schema = schema,
                                                                    .kind = from ? FILE_OF_UPSERTS
                                                                                 : FILE_OF_ROWS,
                                                                    .file_bytes = ROW_FILE_BYTES,
                                                                    .tablet = tablet};
    struct row_file_writer deletes CLEANUP(row_file_writer_release) = rows;
    deletes.kind = FILE_OF_DELETES;

    size_t *columns AUTO_FREE = xcalloc(schema->column_count, sizeof *columns);
    for (size_t i = 0; i < schema->column_count; i++) columns[i] = i;
    struct table_scan_spec spec = scan_of(copy, tablet->id);
    spec.columns = columns;
    spec.column_count = schema->column_count;
    spec.diff_from = from;
    struct blocking_scan scan CLEANUP(blocking_scan_close);
    struct batch batch CLEANUP(batch_release);
    blocking_scan_open(&scan, copy->table, &spec);
    batch_init(&batch, schema, NULL, schema->column_count);
    for (;;) {
        TRY(check_not_cancelled(copy->stopping));
        TRY(blocking_scan_next(&scan));
        const struct reply_batch *reply = scan.batch;
        if (!reply) return row_file_flush(&rows) ?: row_file_flush(&deletes);
        batch.row_count = reply->row_count;
        for (size_t i = 0; i < batch.column_count; i++)
            fill_vector(&batch.columns[i], &reply->columns[i], reply->row_count);
        TRY(write_batch(&batch, from ? reply->columns[batch.column_count].values.data : NULL, &rows,
                        &deletes));
        *copy->rows_copied += reply->row_count;
    }
}

static struct error *count_scan(const struct tablet_copy *copy, const struct table_scan_spec *spec,
                                uint64_t *out) {
    struct blocking_scan scan CLEANUP(blocking_scan_close);
    blocking_scan_open(&scan, copy->table, spec);
    for (*out = 0;; *out += scan.batch->row_count) {
        TRY(check_not_cancelled(copy->stopping));
        TRY(blocking_scan_next(&scan));
        if (!scan.batch) return NULL;
    }
}

/* In no order a count reads no key, but ends with its server. */
static struct error *count_rows(const struct tablet_copy *copy, struct id tablet, uint64_t as_of,
                                uint64_t *out) {
    struct table_scan_spec spec = scan_of(copy, tablet);
    spec.snapshot = as_of;
    spec.ordered = false;
    struct error *err AUTO_FREE = count_scan(copy, &spec, out);
    spec.ordered = true;
    return err ? count_scan(copy, &spec, out) : NULL;
}

struct error *tablet_recount(const struct tablet_copy *copy, const struct tablet_image *tablet,
                             uint64_t *out) {
    return count_rows(copy, tablet->id, tablet->as_of, out);
}

struct error *tablet_copy_whole(const struct tablet_copy *copy, struct tablet_image *tablet) {
    struct tablet_image fresh = {.id = tablet->id, .as_of = copy->as_of};
    struct error *err = write_files(copy, 0, &fresh);
    VEC_EACH (file, &fresh.files) fresh.rows += file->rows;
    if (err) {
        VEC_RELEASE(&fresh.files);
        return err;
    }
    VEC_RELEASE(&tablet->files);
    *tablet = fresh;
    return NULL;
}

struct error *tablet_copy_changes(const struct tablet_copy *copy, struct tablet_image *tablet) {
    size_t had = tablet->files.count;
    uint64_t rows = tablet->rows;
    struct error *err = write_files(copy, tablet->as_of, tablet);
    /* A restore checks its result against this, which owes nothing to the files. */
    if (!err && tablet->files.count > had) err = count_rows(copy, tablet->id, copy->as_of, &rows);
    if (err) {
        tablet->files.count = had;
        return err;
    }
    tablet->as_of = copy->as_of;
    tablet->rows = rows;
    return NULL;
}
