#include "tools/backup/row_file.h"

#include <inttypes.h>

#include "base/checksum.h"

enum { WRITER_MEMORY_BYTES = 8 * MIB, BATCH_ROWS = 1024 };

static struct parquet_field field_of_column(const struct column *column) {
    struct parquet_field field = parquet_field_of(column);
    if (column->physical == PHYS_BYTES) field.column.type = TYPE_BINARY;
    if (type_is_decimal(column->type))
        field.column.precision = column->width == 4 ? 9 : column->width == 8 ? 18 : 38;
    return field;
}

/* Gives the fields that a file has of a schema. Those that it lacks are the last. */
static struct parquet_field *fields_of(const struct schema *schema, enum file_kind kind,
                                       uint32_t column_limit, size_t *count) {
    struct parquet_field *fields = xcalloc(schema->column_count, sizeof *fields);
    for (*count = 0; *count < schema->column_count; ++*count) {
        const struct column *column = &schema->columns[*count];
        if (*count >= schema->key_count && (kind == FILE_OF_DELETES || column->id >= column_limit))
            break;
        fields[*count] = field_of_column(column);
    }
    return fields;
}

/* Writing */

/* Columns are only added at the end, and their ids only rise. */
static uint32_t column_limit_of(const struct schema *schema) {
    return schema->columns[schema->column_count - 1].id + 1;
}

static void begin_file(struct row_file_writer *writer) {
    size_t count;
    struct parquet_field *fields AUTO_FREE =
        fields_of(writer->schema, writer->kind, column_limit_of(writer->schema), &count);
    struct parquet_options options = {.memory_bytes = WRITER_MEMORY_BYTES, .delta_encodings = true};
    writer->bytes.size = 0;
    writer->parquet =
        parquet_writer_new(fields, count, &options, parquet_sink_of_buffer(&writer->bytes));
}

struct error *row_file_write(struct row_file_writer *writer, const struct batch *batch,
                             size_t first, size_t count) {
    if (!writer->parquet) begin_file(writer);
    TRY(parquet_write(writer->parquet, batch, first, count));
    if (parquet_writer_bytes(writer->parquet) < writer->file_bytes) return NULL;
    return row_file_flush(writer);
}

struct error *row_file_flush(struct row_file_writer *writer) {
    if (!writer->parquet) return NULL;
    struct parquet_summary summary;
    TRY(parquet_finish(writer->parquet, &summary));
    struct slice bytes = buffer_slice(&writer->bytes);
    struct stored_file file = {.backup = writer->namer->backup,
                               .serial = ++writer->namer->issued,
                               .kind = writer->kind,
                               .column_limit = column_limit_of(writer->schema),
                               .rows = summary.rows,
                               .bytes = bytes.size,
                               .checksum = checksum(bytes)};
    parquet_writer_free(writer->parquet);
    writer->parquet = NULL;
    if (bytes.size > STORED_FILE_MAX_BYTES)
        return error_new(ERR_INVALID, "one batch of its rows takes %zu bytes", bytes.size);
    TRY(objects_put(writer->archive->objects, archive_file_path(&file).text, bytes));
    VEC_PUSH(&writer->tablet->files, file);
    return NULL;
}

void row_file_writer_release(struct row_file_writer *writer) {
    parquet_writer_free(writer->parquet);
    buffer_release(&writer->bytes);
}

/* Reading */

static struct error *visit_batch(const struct batch *batch, enum file_kind kind,
                                 const struct schema *schema, stored_row_fn *visit, void *arg) {
    struct cell *row AUTO_FREE = xcalloc(schema->column_count, sizeof *row);
    size_t width = kind == FILE_OF_DELETES ? schema->key_count : schema->column_count;
    for (size_t r = 0; r < batch->row_count; r++) {
        for (size_t i = 0; i < batch->column_count; i++)
            row[i] = vector_cell(&batch->columns[i], r);
        for (size_t i = batch->column_count; i < width; i++) {
            struct cell shown = schema->columns[i].read_default;
            row[i] = shown.state == CELL_VALUE ? shown : cell_null();
        }
        TRY(visit(arg, kind, row));
    }
    return NULL;
}

static struct error *as_damage(struct error *err) {
    if (err) err->code = ERR_CORRUPT;
    return err;
}

static void close_reader(struct parquet_reader **reader) {
    parquet_close(*reader);
}

static struct error *decode(struct slice bytes, const struct stored_file *file,
                            const struct schema *schema, stored_row_fn *visit, void *arg) {
    size_t count;
    struct parquet_field *fields AUTO_FREE =
        fields_of(schema, file->kind, file->column_limit, &count);
    struct parquet_reader *reader CLEANUP(close_reader) = NULL;
    struct batch batch CLEANUP(batch_release);
    struct archive_path path = archive_file_path(file);
    parquet_batch_init(&batch, fields, count);
    TRY(as_damage(
        parquet_open(parquet_source_of_bytes(path.text, bytes), fields, count, 0, &reader)));
    if (parquet_row_count(reader) != file->rows)
        return error_new(ERR_CORRUPT, "%s has %" PRIu64 " rows, and should have %" PRIu64,
                         path.text, parquet_row_count(reader), file->rows);
    while (parquet_position(reader) < file->rows) {
        TRY(as_damage(parquet_read(reader, BATCH_ROWS, &batch)));
        if (visit) TRY(visit_batch(&batch, file->kind, schema, visit, arg));
    }
    return NULL;
}

static struct error *fetch(const struct archive *archive, const struct stored_file *file,
                           struct buffer *bytes) {
    struct archive_path path = archive_file_path(file);
    struct error *err = objects_get(archive->objects, path.text, file->bytes, bytes);
    if (err && err->code != ERR_NOT_FOUND && err->code != ERR_CORRUPT) return err;
    const char *fault = error_is(err, ERR_NOT_FOUND)        ? "is missing"
                        : err || bytes->size != file->bytes ? "is damaged: its size is wrong"
                        : checksum(buffer_slice(bytes)) != file->checksum
                            ? "is damaged: its checksum is wrong"
                            : NULL;
    error_free(err);
    return fault ? error_new(ERR_CORRUPT, "%s/%s %s", archive->location, path.text, fault) : NULL;
}

struct error *row_file_read(const struct archive *archive, const struct stored_file *file,
                            const struct schema *schema, stored_row_fn *visit, void *arg) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    TRY(fetch(archive, file, &bytes));
    return decode(buffer_slice(&bytes), file, schema, visit, arg);
}
