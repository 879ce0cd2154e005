#include "tools/commands/change_records.h"

#include "model/text/chars.h"

enum { FIELD_OP, FIELD_BEFORE, FIELD_AFTER, FIELD_TS, FIELD_COUNT };

static const struct column FIELDS[FIELD_COUNT] = {
    {"op", .type = TYPE_STRING},
    {"before", .type = TYPE_STRING},
    {"after", .type = TYPE_STRING},
    {"ts", .type = TYPE_TIMESTAMP},
};

void change_records_open(struct change_records *records, int fd, struct output_options options) {
    options.json_columns = 1 << FIELD_BEFORE | 1 << FIELD_AFTER;
    *records = (struct change_records){.output = output_open(fd, options, FIELDS, FIELD_COUNT)};
}

static void forget_schema(struct change_records *records) {
    if (records->type.release) records->type.release(&records->type);
    arena_release(&records->arena);
}

void change_records_adopt_schema(struct change_records *records, const puku_changes *changes) {
    forget_schema(records);
    puku_changes_schema(changes, &records->type);
    size_t count = records->column_count = puku_changes_column_count(changes);
    records->columns = ARENA_NEW(&records->arena, struct column, count);
    records->cells = ARENA_NEW(&records->arena, struct cell, count);
    records->rooms = ARENA_NEW(&records->arena, __int128, count);
    for (size_t i = 0; i < count; i++)
        records->columns[i] = describe_column(puku_changes_column(changes, i), &records->arena);
}

/* Rows */

static struct cell image_cell(struct change_records *records, const struct ArrowArray *batch,
                              size_t image, size_t row, struct buffer *text) {
    for (size_t c = 0; c < records->column_count; c++) {
        puku_value value =
            puku_batch_value(records->type.children[image], batch->children[image], c, row);
        records->cells[c] = cell_from_value(&records->columns[c], value, &records->rooms[c]);
    }
    text->size = 0;
    json_put_object(text, records->columns, records->column_count, records->cells,
                    &records->scratch);
    return cell_of(buffer_slice(text));
}

static struct error *print_change(struct change_records *records, const struct ArrowArray *batch,
                                  size_t row) {
    puku_span op = puku_batch_value(&records->type, batch, PUKU_CHANGE_OP, row).as.bytes;
    int64_t ts = puku_batch_value(&records->type, batch, PUKU_CHANGE_TS, row).as.integer;
    struct cell fields[FIELD_COUNT] = {[FIELD_OP] = cell_of(slice_of(op.data, op.size)),
                                       [FIELD_TS] = cell_of(slice_of(&ts, sizeof ts))};
    if (op.data[0] != 'c')
        fields[FIELD_BEFORE] =
            image_cell(records, batch, PUKU_CHANGE_BEFORE, row, &records->before);
    if (op.data[0] != 'd')
        fields[FIELD_AFTER] = image_cell(records, batch, PUKU_CHANGE_AFTER, row, &records->after);
    return output_row(records->output, fields);
}

struct error *change_records_rows(struct change_records *records, const puku_changes *changes) {
    struct ArrowArray batch;
    struct error *err = NULL;
    puku_changes_batch(changes, &batch);
    for (size_t row = 0; !err && row < (size_t)batch.length; row++)
        err = print_change(records, &batch, row);
    batch.release(&batch);
    return err;
}

/* Markers */

static void put_column(struct buffer *out, const struct column *column, bool is_key,
                       struct buffer *scratch) {
    put_text(out, "{\"name\":");
    json_put_string(out, slice_of_text(column->name));
    buffer_format(out, ",\"type\":\"%s\",\"key\":%s,\"nullable\":%s,\"default\":",
                  column_type_format(column).text, is_key ? "true" : "false",
                  column->nullable ? "true" : "false");
    json_put_value(out, column, column->write_default, scratch);
    put_u8(out, '}');
}

struct error *change_records_schema(struct change_records *records, const puku_changes *changes) {
    struct buffer *text = &records->after;
    text->size = 0;
    put_text(text, "{\"columns\":[");
    for (size_t i = 0; i < records->column_count; i++) {
        if (i) put_u8(text, ',');
        put_column(text, &records->columns[i], puku_changes_column_is_key(changes, i),
                   &records->scratch);
    }
    put_text(text, "]}");
    struct cell fields[FIELD_COUNT] = {
        [FIELD_OP] = cell_of_text("schema"), [FIELD_AFTER] = cell_of(buffer_slice(text))};
    return output_row(records->output, fields);
}

struct error *change_records_watermark(struct change_records *records, puku_changes *changes) {
    int64_t ts = puku_instant_to_us(puku_changes_watermark(changes));
    char *text AUTO_FREE = xformat("{\"position\":\"%s\"}", puku_changes_position(changes));
    struct cell fields[FIELD_COUNT] = {[FIELD_OP] = cell_of_text("watermark"),
                                       [FIELD_AFTER] = cell_of_text(text),
                                       [FIELD_TS] = cell_of(slice_of(&ts, sizeof ts))};
    return output_row(records->output, fields);
}

struct error *change_records_close(struct change_records *records, struct error *cause) {
    forget_schema(records);
    buffer_release(&records->before);
    buffer_release(&records->after);
    buffer_release(&records->scratch);
    return output_close(records->output, cause);
}
