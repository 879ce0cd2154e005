#include "storage/memory/unpack.h"

#include "storage/codec/fill.h"
#include "storage/codec/kernels.h"

enum { KERNEL_MAX_BITS = 32 };

_Static_assert((int)STRING_SLACK <= (int)CODEC_PADDING, "a sheet's strings are copied with slack");

/* The rows that the picks reach over. */
static size_t extent_of(const struct picks *picks) {
    return (size_t)picks->rows[picks->count - 1] + 1;
}

/* A sheet packs numbers as a file does. False for those that the kernels do not take. */
static bool as_packed(const struct numbers *numbers, uint32_t first, struct packed *out) {
    *out = (struct packed){numbers->packed + first / UNPACK_GROUP * numbers->bits, numbers->base, 1,
                           (unsigned)numbers->bits};
    return numbers->bits > 0 && numbers->bits <= KERNEL_MAX_BITS && numbers->step == 0;
}

static void unpack_fixed(const struct sheet_column *column, uint32_t first,
                         const struct picks *picks, uint8_t *values) {
    struct packed packed;
    if (column->physical != PHYS_I128 && as_packed(&column->low, first, &packed)) {
        kernels->pick_packed[column->physical](&packed, extent_of(picks), picks, values);
        return;
    }
    uint32_t rows[BLOCK_ROWS];
    for (size_t i = 0; i < picks->count; i++) rows[i] = first + picks->rows[i];
    sheet_unpack(column, rows, picks->count, values);
}

/* For rows that follow each other, and have a string each. */
static void unpack_neighbours(const struct sheet_column *column, size_t row, size_t count,
                              uint32_t *restrict ends, struct buffer *bytes) {
    const uint32_t *offsets = column->offsets + row;
    uint32_t shift = (uint32_t)bytes->size - offsets[0];
    for (size_t i = 0; i < count; i++) ends[i] = offsets[i + 1] + shift;
    put_bytes(bytes, slice_of(column->bytes.data + offsets[0], offsets[count] - offsets[0]));
}

/* False unless each of the codes names a string of one byte, and so that byte's place. */
static bool unpack_single_bytes(const struct sheet_column *column, const uint32_t *codes,
                                size_t count, uint32_t *restrict ends, struct buffer *bytes) {
    if (column->longest != 1 || column->low.base != 0) return false;
    uint32_t highest = 0, start = (uint32_t)bytes->size;
    for (size_t i = 0; i < count; i++) highest = MAX(highest, codes[i]);
    if (column->offsets[highest + 1] != highest + 1) return false;
    for (uint32_t i = 0; i < count; i++) ends[i] = start + i + 1;
    kernels->look_up_bytes(codes, count, column->bytes.data, highest + 1,
                           buffer_extend(bytes, count));
    return true;
}

static void unpack_listed(const struct sheet_column *column, const struct packed *packed,
                          const struct picks *picks, uint32_t *restrict ends,
                          struct buffer *bytes) {
    uint32_t codes[BLOCK_ROWS];
    size_t count = picks->count, end = bytes->size;
    kernels->pick_codes(packed, extent_of(picks), picks, codes);
    if (unpack_single_bytes(column, codes, count, ends, bytes)) return;
    buffer_reserve(bytes, count * column->longest + SHEET_LONGEST_LISTED);
    const uint32_t *offsets = column->offsets + packed->base;
    const uint8_t *from = column->bytes.data;
    uint8_t *to = bytes->data;
    for (size_t i = 0; i < count; i++) {
        uint32_t start = offsets[codes[i]], size = offsets[codes[i] + 1] - start;
        memcpy(to + end, from + start, SHEET_LONGEST_LISTED); /* No call, and no loop. */
        end += size;
        ends[i] = (uint32_t)end;
    }
    bytes->size = end;
}

static void unpack_any_strings(const struct sheet_column *column, uint32_t first,
                               const struct picks *picks, uint32_t *ends, struct buffer *bytes) {
    struct slice strings[BLOCK_ROWS];
    for (size_t i = 0; i < picks->count; i++) {
        strings[i] = sheet_string(column, first + picks->rows[i]);
        if (sheet_is_null(column, first + picks->rows[i])) strings[i].size = 0;
    }
    copy_strings(strings, picks->count, ends, bytes);
}

static void unpack_strings(const struct sheet_column *column, uint32_t first,
                           const struct picks *picks, uint32_t *ends, struct buffer *bytes) {
    struct packed packed;
    bool are_neighbours = extent_of(picks) - picks->rows[0] == picks->count;
    if (!column->has_nulls && column->low.step && are_neighbours)
        unpack_neighbours(column, first + picks->rows[0], picks->count, ends, bytes);
    else if (!column->has_nulls && as_packed(&column->low, first, &packed))
        unpack_listed(column, &packed, picks, ends, bytes);
    else
        unpack_any_strings(column, first, picks, ends, bytes);
    CHECK(bytes->size <= UINT32_MAX);
}

void vector_append_sheet(struct vector *out, const struct sheet_column *column, uint32_t first,
                         const struct picks *picks) {
    CHECK(out->physical == column->physical && (out->nullable || !column->has_nulls));
    size_t start = out->count, width = physical_width(out->physical);
    void *values = vector_extend(out, picks->count);
    if (width)
        unpack_fixed(column, first, picks, values);
    else
        unpack_strings(column, first, picks, values, &out->bytes);
    for (size_t i = 0, row = start; column->has_nulls && i < picks->count; i++, row++) {
        if (!sheet_is_null(column, first + picks->rows[i])) continue;
        out->valid.data[row / 8] ^= (uint8_t)(1U << row % 8);
        memset((uint8_t *)values + i * width, 0, width);
    }
}
