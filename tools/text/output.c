#include "tools/text/output.h"

#include <errno.h>
#include <unistd.h>

#include "base/vec.h"
#include "model/text/chars.h"
#include "model/text/value.h"

enum {
    WRITE_BYTES = 64 * 1024,
    /* A table's widths come from its first rows. A wider cell later pushes its own row aside. */
    MEASURED_ROWS = 1000,
    MEASURED_BYTES = 1024 * 1024,
    MAX_PADDED_WIDTH = 100,
};

struct output {
    int fd;
    struct output_options options;
    const struct column *columns;
    size_t column_count;
    struct buffer pending, scratch;
    bool failed;

    /* Of a table: the cells that are not laid out yet, the header's first. */
    struct buffer held;
    VEC(size_t) held_ends;
    size_t *widths;
};

struct error *output_write(int fd, struct slice bytes) {
    while (bytes.size) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written >= 0)
            bytes = text_after(bytes, (size_t)written);
        else if (errno == EPIPE)
            return error_new(ERR_CANCELLED, "the output was closed");
        else if (errno != EINTR)
            return error_from_errno(errno, "could not write the output");
    }
    return NULL;
}

static bool is_string(const struct column *column) {
    return column->type == TYPE_STRING || column->type == TYPE_VARCHAR;
}

/* CSV */

bool csv_needs_quotes(struct slice text) {
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (c < ' ' || c == '"' || c == ',' || c == ';' || c == '|') return true;
    }
    /* At the start of a file, these would pass for JSON or for a byte-order mark. */
    if (text_take(&text, "{") || text_take(&text, "[") || text_take(&text, "\ufeff")) return true;
    return text_means_null(text) || text_trim(text).size != text.size;
}

static void csv_put_text(struct output *output, struct slice text, bool quote) {
    struct buffer *out = &output->pending;
    bool formula =
        output->options.escape_formulas && text_peek(text) > 0 && strchr("=+-@\t\r", text.data[0]);
    if (!quote && !formula && !csv_needs_quotes(text)) {
        put_bytes(out, text);
        return;
    }
    put_text(out, formula ? "\"'" : "\"");
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"') put_u8(out, '"');
        put_u8(out, text.data[i]);
    }
    put_u8(out, '"');
}

static void csv_put_header(struct output *output) {
    for (size_t i = 0; i < output->column_count; i++) {
        if (i) put_u8(&output->pending, ',');
        csv_put_text(output, slice_of_text(output->columns[i].name), false);
    }
    put_u8(&output->pending, '\n');
}

static void csv_put_row(struct output *output, const struct cell *row) {
    for (size_t i = 0; i < output->column_count; i++) {
        const struct column *column = &output->columns[i];
        struct slice value = cell_value(row[i]);
        if (i) put_u8(&output->pending, ',');
        if (row[i].state != CELL_VALUE) continue;
        /* The quotes keep a row from passing for a repeated header. */
        if (is_string(column))
            csv_put_text(output, value, i == 0 && slice_equal(value, slice_of_text(column->name)));
        else
            value_format(column, value, &output->pending);
    }
    put_u8(&output->pending, '\n');
}

/* JSON Lines */

static void json_put_character(struct buffer *out, struct slice *text) {
    const uint8_t *start = text->data;
    int32_t code = text_take_character(text);
    if (code == '"')
        put_text(out, "\\\"");
    else if (code == '\\')
        put_text(out, "\\\\");
    else if (code == '\n')
        put_text(out, "\\n");
    else if (code == '\r')
        put_text(out, "\\r");
    else if (code == '\t')
        put_text(out, "\\t");
    else if (character_is_control(code))
        buffer_format(out, "\\u%04x", code < 0 ? 0xfffd : code);
    else
        put_bytes(out, slice_of(start, (size_t)(text->data - start)));
}

void json_put_string(struct buffer *out, struct slice text) {
    put_u8(out, '"');
    while (put_plain_start(out, &text)) json_put_character(out, &text);
    put_u8(out, '"');
}

void json_put_value(struct buffer *out, const struct column *column, struct cell cell,
                    struct buffer *scratch) {
    if (cell.state != CELL_VALUE) {
        put_text(out, "null");
        return;
    }
    scratch->size = 0;
    value_format(column, cell_value(cell), scratch);
    struct slice text = buffer_slice(scratch);
    bool number = type_is_number(column->type) && !type_is_decimal(column->type) &&
                  is_digit(text.data[text.size - 1]);
    if (number || column->type == TYPE_BOOL)
        put_bytes(out, text);
    else
        json_put_string(out, text);
}

static void json_put_members(struct buffer *out, const struct column *columns, size_t column_count,
                             const struct cell *row, uint64_t embedded, struct buffer *scratch) {
    put_u8(out, '{');
    for (size_t i = 0; i < column_count; i++, embedded >>= 1) {
        if (i) put_u8(out, ',');
        json_put_string(out, slice_of_text(columns[i].name));
        put_u8(out, ':');
        if (embedded & 1 && row[i].state == CELL_VALUE)
            put_bytes(out, cell_value(row[i]));
        else
            json_put_value(out, &columns[i], row[i], scratch);
    }
    put_u8(out, '}');
}

void json_put_object(struct buffer *out, const struct column *columns, size_t column_count,
                     const struct cell *row, struct buffer *scratch) {
    json_put_members(out, columns, column_count, row, 0, scratch);
}

static void json_put_row(struct output *output, const struct cell *row) {
    json_put_members(&output->pending, output->columns, output->column_count, row,
                     output->options.json_columns, &output->scratch);
    put_u8(&output->pending, '\n');
}

/* Tables */

static void table_hold_header(struct output *output) {
    for (size_t i = 0; i < output->column_count; i++) {
        put_visible(&output->held, slice_of_text(output->columns[i].name));
        VEC_PUSH(&output->held_ends, output->held.size);
    }
}

static void table_hold_row(struct output *output, const struct cell *row) {
    struct slice null = slice_of_text("NULL");
    for (size_t i = 0; i < output->column_count; i++) {
        struct slice value = cell_value(row[i]);
        if (row[i].state != CELL_VALUE)
            put_bytes(&output->held, null);
        else if (!is_string(&output->columns[i]))
            value_format(&output->columns[i], value, &output->held);
        else if (slice_equal(value, null))
            put_quoted(&output->held, value, '"');
        else
            put_visible(&output->held, value);
        VEC_PUSH(&output->held_ends, output->held.size);
    }
}

static struct slice table_held_cell(const struct output *output, size_t index) {
    size_t start = index ? output->held_ends.items[index - 1] : 0;
    return text_after(slice_of(output->held.data, output->held_ends.items[index]), start);
}

static void put_repeated(struct buffer *out, char c, size_t count) {
    memset(buffer_extend(out, count), c, count);
}

static void table_put_row(struct output *output, size_t first_cell) {
    size_t owed = 0; /* Spaces are written only once text follows them. */
    for (size_t i = 0; i < output->column_count; i++) {
        struct slice text = table_held_cell(output, first_cell + i);
        size_t width = text_width(text), padding = MAX(output->widths[i], width) - width;
        size_t before = type_is_number(output->columns[i].type) ? padding : 0;
        owed += before;
        if (text.size) {
            put_repeated(&output->pending, ' ', owed);
            put_bytes(&output->pending, text);
            owed = 0;
        }
        owed += padding - before + 2;
    }
    put_u8(&output->pending, '\n');
}

static void table_put_header(struct output *output) {
    output->widths = xcalloc(output->column_count, sizeof *output->widths);
    for (size_t i = 0; i < output->held_ends.count; i++) {
        size_t width = text_width(table_held_cell(output, i));
        size_t *widest = &output->widths[i % output->column_count];
        *widest = MAX(*widest, MIN(width, MAX_PADDED_WIDTH));
    }
    table_put_row(output, 0);
    for (size_t i = 0; i < output->column_count; i++) {
        put_repeated(&output->pending, '-', output->widths[i]);
        put_text(&output->pending, i + 1 < output->column_count ? "  " : "\n");
    }
}

static void table_put_held(struct output *output) {
    size_t cell = 0;
    if (!output->widths) {
        table_put_header(output);
        cell = output->column_count;
    }
    for (; cell < output->held_ends.count; cell += output->column_count)
        table_put_row(output, cell);
    output->held.size = output->held_ends.count = 0;
}

static void table_add_row(struct output *output, const struct cell *row) {
    table_hold_row(output, row);
    if (output->widths || output->held.size > MEASURED_BYTES ||
        output->held_ends.count > MEASURED_ROWS * output->column_count)
        table_put_held(output);
}

/* All formats */

struct output *output_open(int fd, struct output_options options, const struct column *columns,
                           size_t column_count) {
    CHECK(column_count > 0);
    struct output *output = NEW(struct output, .fd = fd, .options = options, .columns = columns,
                                .column_count = column_count);
    if (options.format == OUTPUT_TABLE) table_hold_header(output);
    if (options.format == OUTPUT_CSV) csv_put_header(output);
    return output;
}

static struct error *write_pending(struct output *output) {
    struct error *err = output_write(output->fd, buffer_slice(&output->pending));
    output->pending.size = 0;
    output->failed = err != NULL;
    return err;
}

struct error *output_row(struct output *output, const struct cell *row) {
    switch (output->options.format) {
    case OUTPUT_TABLE: table_add_row(output, row); break;
    case OUTPUT_CSV: csv_put_row(output, row); break;
    case OUTPUT_JSONL: json_put_row(output, row); break;
    }
    return output->pending.size >= WRITE_BYTES ? write_pending(output) : NULL;
}

struct error *output_flush(struct output *output) {
    if (output->held_ends.count > output->column_count) table_put_held(output);
    return write_pending(output);
}

struct error *output_close(struct output *output, struct error *cause) {
    if (output->options.format == OUTPUT_TABLE) table_put_held(output);
    struct error *err = output->failed ? NULL : write_pending(output);
    buffer_release(&output->pending);
    buffer_release(&output->scratch);
    buffer_release(&output->held);
    VEC_RELEASE(&output->held_ends);
    free(output->widths);
    free(output);
    if (!cause) return err;
    error_free(err);
    return cause;
}
