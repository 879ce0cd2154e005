#include "lake/rows/text.h"

#include "base/utf8.h"

enum { SHOWN_BYTES = 64 };

/* If the whole is UTF-8, a cell is too unless it begins or ends within a character. */
static bool needs_mending(const struct column *column, const struct vector *vector) {
    if (column->type != TYPE_STRING && column->type != TYPE_VARCHAR) return false;
    struct slice all = buffer_slice(&vector->bytes);
    uint64_t bits = 0;
    size_t at = 0;
    for (; at + 8 <= all.size; at += 8) bits |= load_u64(all.data + at);
    for (; at < all.size; at++) bits |= all.data[at];
    if (!(bits & 0x8080808080808080)) return false;

    const uint32_t *offsets = (const uint32_t *)vector->values.data;
    for (size_t row = 0; row < vector->count; row++)
        if (offsets[row] < all.size && (all.data[offsets[row]] & 0xc0) == 0x80) return true;
    return !utf8_is_valid(all);
}

bool batch_needs_mending(const struct schema *schema, const struct batch *batch) {
    for (size_t i = 0; i < schema->column_count; i++)
        if (needs_mending(&schema->columns[i], &batch->columns[i])) return true;
    return false;
}

static void show_string(struct slice value, struct buffer *out) {
    put_u8(out, '"');
    for (size_t i = 0; i < MIN(value.size, SHOWN_BYTES); i++) {
        uint8_t byte = value.data[i];
        bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
        buffer_format(out, is_plain ? "%c" : "\\x%02x", byte);
    }
    buffer_format(out, "%s\"", value.size > SHOWN_BYTES ? "..." : "");
}

static void show_integer(__int128 value, struct buffer *out) {
    char digits[40], *at = digits + sizeof digits;
    unsigned __int128 rest = value < 0 ? -(unsigned __int128)value : (unsigned __int128)value;
    do *--at = (char)('0' + rest % 10);
    while ((rest /= 10));
    buffer_format(out, "%s%.*s", value < 0 ? "-" : "", (int)(digits + sizeof digits - at), at);
}

static struct error *refuse_key(const struct schema *schema, const struct batch *batch,
                                size_t column) {
    size_t row = 0;
    while (utf8_is_valid(cell_value(vector_cell(&batch->columns[column], row)))) row++;
    struct buffer key CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < schema->key_count; i++) {
        struct slice value = cell_value(vector_cell(&batch->columns[i], row));
        buffer_format(&key, "%s", i ? ", " : "");
        if (schema->columns[i].physical == PHYS_BYTES)
            show_string(value, &key);
        else
            show_integer(value_to_integer(value), &key);
    }
    return error_new(ERR_INVALID,
                     "the lake takes only UTF-8 as text, and key column \"%s\" has other bytes in "
                     "the row (%.*s): delete that row",
                     schema->columns[column].name, SLICE_ARGS(buffer_slice(&key)));
}

static void put_mended(struct buffer *out, struct slice text) {
    for (struct reader in = {.rest = text}; in.rest.size;) {
        size_t size = utf8_first_size(in.rest);
        struct slice taken = read_bytes(&in, size ?: 1);
        put_bytes(out, size ? taken : slice_of_text("\xef\xbf\xbd"));
    }
}

static void mend(struct vector *vector) {
    struct buffer mended = {0};
    uint32_t *offsets = (uint32_t *)vector->values.data, start = 0;
    for (size_t row = 0; row < vector->count; row++) {
        put_mended(&mended, slice_of(vector->bytes.data + start, offsets[row + 1] - start));
        start = offsets[row + 1];
        offsets[row + 1] = (uint32_t)mended.size;
    }
    buffer_release(&vector->bytes);
    vector->bytes = mended;
}

struct error *batch_mend_text(const struct schema *schema, struct batch *batch, bool *is_lossy) {
    for (size_t i = 0; i < schema->column_count; i++) {
        if (!needs_mending(&schema->columns[i], &batch->columns[i])) continue;
        if (i < schema->key_count) return refuse_key(schema, batch, i);
        mend(&batch->columns[i]);
        *is_lossy = true;
    }
    return NULL;
}
