#include "client/api/batch_rows.h"

#include "base/bitmap.h"
#include "client/api/arrow.h"

static struct error *bind_field(const struct column *column, const struct ArrowSchema *schema,
                                const struct ArrowArray *batch, int64_t index,
                                struct batch_field *out) {
    const struct ArrowSchema *field = schema->children[index];
    const struct ArrowArray *array = batch->children[index];
    char *format AUTO_FREE = arrow_format(column);
    if (strcmp(field->format, format) != 0 || field->dictionary)
        return error_new(ERR_INVALID,
                         "column \"%s\" is %s, which in Arrow is \"%s\"; the batch has \"%s\"",
                         column->name, column_type_format(column).text, format, field->format);
    if (out->array)
        return error_new(ERR_INVALID, "the batch has column \"%s\" twice", column->name);
    if (array->length < batch->offset + batch->length ||
        array->n_buffers != (column->width ? 2 : 3))
        return error_new(ERR_INVALID, "column \"%s\" of the batch is malformed", column->name);
    /* A narrow decimal is the first bytes of the wide one. */
    size_t stride = type_is_decimal(column->type) ? sizeof(__int128) : column->width;
    *out = (struct batch_field){array, (size_t)(batch->offset + array->offset),
                                column->type == TYPE_BOOL ? 0 : stride, column};
    return NULL;
}

struct error *batch_rows_open(struct batch_rows *rows, const struct schema *table,
                              const struct ArrowSchema *schema, const struct ArrowArray *batch,
                              bool flagged) {
    static const struct column flag = {.name = "is_deleted", .type = TYPE_BOOL, .width = 1};
    *rows = (struct batch_rows){.table = table,
                                .count = (size_t)batch->length,
                                .fields = xcalloc(table->column_count, sizeof *rows->fields),
                                .row = xcalloc(table->column_count, sizeof *rows->row)};
    int64_t count = schema->n_children - flagged;
    if (schema->n_children != batch->n_children || count < 0 || batch->length < 0)
        return error_new(ERR_INVALID, "the batch does not have the columns of its schema");
    for (int64_t i = 0; i < count; i++) {
        const char *name = schema->children[i]->name ? schema->children[i]->name : "";
        int index = schema_find(table, slice_of_text(name));
        if (index < 0) return error_new(ERR_NOT_FOUND, "there is no column \"%s\"", name);
        TRY(bind_field(&table->columns[index], schema, batch, i, &rows->fields[index]));
    }
    return flagged ? bind_field(&flag, schema, batch, count, &rows->flag) : NULL;
}

static inline struct cell field_read(const struct batch_field *field, size_t index) {
    static const uint8_t booleans[] = {0, 1};
    if (!field->array) return (struct cell){0};
    const void **buffers = field->array->buffers;
    size_t at = field->offset + index, width = field->column->width;
    if (buffers[0] && !bitmap_get(buffers[0], at)) return cell_null();
    const uint8_t *values = buffers[1];
    if (field->stride) return cell_of(slice_of(values + at * field->stride, width));
    if (width) return cell_of(slice_of(&booleans[bitmap_get(values, at)], 1));
    uint32_t start = load_u32(values + 4 * at), size = load_u32(values + 4 * at + 4) - start;
    return cell_of(slice_of(size ? (const uint8_t *)buffers[2] + start : NULL, size));
}

void batch_rows_read(struct batch_rows *rows, size_t index) {
    for (size_t i = 0; i < rows->table->column_count; i++)
        rows->row[i] = field_read(&rows->fields[i], index);
}

bool batch_rows_flag(const struct batch_rows *rows, size_t index) {
    struct cell cell = field_read(&rows->flag, index);
    return cell.size == 1 && cell.data && cell.data[0];
}

void batch_rows_release(struct batch_rows *rows) {
    free(rows->fields);
    free(rows->row);
}
