/* Reading a sheet. */
#include "model/sheet.h"

#include "base/bitmap.h"

static struct numbers numbers_from(uint64_t base, uint64_t step) {
    static const uint8_t nothing[SHEET_PADDING];
    return (struct numbers){nothing, .base = base, .step = step};
}

/* Opening */

static struct numbers read_numbers(struct reader *in, size_t count) {
    size_t bits = read_u8(in);
    struct numbers numbers = numbers_from(read_varint(in), 0);
    in->overrun |= bits > SHEET_MAX_PACKED_BITS && bits != 64;
    struct slice packed = read_bytes(in, bitmap_size(count * bits));
    if (packed.size == 0) return numbers;
    return (struct numbers){packed.data, bits, UINT64_MAX >> (64 - bits), numbers.base, 0};
}

static struct numbers read_numbers_below(struct reader *in, size_t count, uint64_t limit) {
    struct numbers numbers = read_numbers(in, count);
    in->overrun |= numbers.base >= limit || numbers.mask >= limit - numbers.base;
    return numbers;
}

static void read_strings(struct reader *in, size_t rows, struct arena *arena,
                         struct sheet_column *out) {
    uint64_t count = read_varint(in);
    in->overrun |= count != rows && count > SHEET_MAX_LISTED;
    if (in->overrun) return;
    struct numbers sizes = read_numbers(in, count);
    /* Empty strings are listed. Otherwise each column could ask for megabytes of offsets free. */
    in->overrun |= count > SHEET_MAX_LISTED && !sizes.bits && !sizes.base;
    if (in->overrun) return;
    size_t listed = count == rows ? rows : SHEET_MAX_LISTED;
    uint32_t *offsets = arena_alloc(arena, (listed + 1) * sizeof *offsets);
    uint64_t total = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = number_at(&sizes, i);
        offsets[i] = (uint32_t)total;
        total += size;
        longest = MAX(longest, size);
    }
    /* A number beyond the list names an empty string, so no row's has to be checked. */
    for (size_t i = count; i <= listed; i++) offsets[i] = (uint32_t)total;
    in->overrun |= longest > (count == rows ? SCHEMA_MAX_CELL : SHEET_LONGEST_LISTED);
    in->overrun |= total > UINT32_MAX;

    out->bytes = total ? read_bytes(in, total) : slice_of("", 0);
    out->offsets = offsets;
    out->longest = longest;
    out->low = count == rows ? numbers_from(0, 1) : read_numbers_below(in, rows, SHEET_MAX_LISTED);
}

static void read_column(struct reader *in, const struct column *column, size_t rows,
                        struct arena *arena, struct sheet_column *out) {
    *out = (struct sheet_column){column->physical, .is_set = true};
    if (column->nullable) out->nulls = read_numbers_below(in, rows, 2);
    out->has_nulls = out->nulls.base || out->nulls.mask;
    if (column->physical == PHYS_BYTES)
        read_strings(in, rows, arena, out);
    else if (column->type == TYPE_BOOL)
        out->low = read_numbers_below(in, rows, 2);
    else
        out->low = read_numbers(in, rows);
    if (column->physical == PHYS_I128) out->high = read_numbers(in, rows);
}

static size_t count_nulls(const struct sheet_column *column, size_t rows) {
    if (!column->nulls.bits) return column->has_nulls ? rows : 0;
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) count += number_at(&column->nulls, row);
    return count;
}

static uint64_t least_ops_size(const struct sheet *sheet) {
    const struct schema *layout = sheet->layout;
    uint64_t rows = sheet->row_count;
    uint64_t size = rows * (1 + bitmap_size(layout->column_count) * (layout->has_nullable ? 2 : 1));
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct sheet_column *column = &sheet->columns[i];
        if (!column->is_set) continue;
        size += (rows - count_nulls(column, rows)) * (layout->columns[i].width ?: STRING_CELL_SIZE);
        size += column->bytes.size;
    }
    return size;
}

struct error *sheet_open(struct sheet *sheet, const struct schema *layout, struct slice bytes,
                         struct arena *arena) {
    struct reader in = {.rest = {bytes.data, bytes.size - MIN(bytes.size, (size_t)SHEET_PADDING)}};
    enum op_type type = read_u8(&in);
    uint64_t rows = read_varint(&in);
    struct slice set = read_bytes(&in, bitmap_size(layout->column_count));
    in.overrun |= op_plain(type) != OP_INSERT && op_plain(type) != OP_UPSERT;
    in.overrun |= rows == 0 || rows > ROW_OPS_MAX_ROWS;

    *sheet = (struct sheet){layout, type, rows,
                            .columns = ARENA_NEW(arena, struct sheet_column, layout->column_count)};
    for (size_t i = 0; i < layout->column_count && !in.overrun; i++)
        if (bitmap_get(set.data, i))
            read_column(&in, &layout->columns[i], rows, arena, &sheet->columns[i]);
    if (in.overrun || in.rest.size)
        return error_new(ERR_INVALID, "the columns of a write are malformed");
    sheet->least_ops_size = least_ops_size(sheet);
    return NULL;
}

size_t sheet_claimed_rows(struct slice bytes) {
    struct reader in = {.rest = bytes};
    read_u8(&in);
    uint64_t rows = read_varint(&in);
    return MIN(rows, (uint64_t)ROW_OPS_MAX_ROWS);
}

struct sheet_column sheet_column_repeating(enum physical physical, struct cell cell,
                                           struct arena *arena) {
    bool is_null = cell.state != CELL_VALUE;
    struct cell_space value = {0};
    if (physical != PHYS_BYTES) copy_bytes(&value, cell.data, cell.size);
    uint32_t *offsets = ARENA_NEW(arena, uint32_t, 2);
    offsets[1] = physical == PHYS_BYTES ? cell.size : 0;
    return (struct sheet_column){
        .physical = physical,
        .is_set = true,
        .has_nulls = is_null,
        .nulls = numbers_from(is_null, 0),
        .low = numbers_from(value.halves[0], 0),
        .high = numbers_from(value.halves[1], 0),
        .bytes = offsets[1] ? cell_value(cell) : slice_of("", 0),
        .offsets = offsets,
        .longest = offsets[1],
    };
}

struct sheet_column sheet_column_counting(int64_t first) {
    return (struct sheet_column){PHYS_I64, .is_set = true, .low = numbers_from((uint64_t)first, 1)};
}

/* Copying */

static size_t packed_size(const struct numbers *numbers, size_t rows) {
    return bitmap_size(rows * numbers->bits);
}

static const uint8_t *move_to(uint8_t **to, const uint8_t *from, size_t size) {
    copy_bytes(*to, from, size);
    *to += size;
    return *to - size;
}

/* As many as any row's number can reach. */
static const uint32_t *copy_offsets(const struct sheet_column *column, size_t rows,
                                    struct arena *arena) {
    size_t count = column->low.base + column->low.mask + (rows - 1) * column->low.step + 2;
    struct slice offsets = slice_of(column->offsets, count * sizeof *column->offsets);
    return (const uint32_t *)arena_copy(arena, offsets).data;
}

const struct sheet_column *sheet_copy_columns(const struct sheet_column *columns, size_t count,
                                              size_t rows, size_t padding, struct arena *arena) {
    size_t size = 0;
    for (const struct sheet_column *column = columns; column < columns + count; column++)
        size += packed_size(&column->nulls, rows) + packed_size(&column->low, rows) +
                packed_size(&column->high, rows) + column->bytes.size;
    struct sheet_column *copies = arena_alloc(arena, count * sizeof *copies + size + padding);
    uint8_t *to = (uint8_t *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        struct sheet_column *copy = &copies[i];
        *copy = columns[i];
        copy->nulls.packed = move_to(&to, copy->nulls.packed, packed_size(&copy->nulls, rows));
        copy->low.packed = move_to(&to, copy->low.packed, packed_size(&copy->low, rows));
        copy->high.packed = move_to(&to, copy->high.packed, packed_size(&copy->high, rows));
        copy->bytes.data = move_to(&to, copy->bytes.data, copy->bytes.size);
        if (copy->physical == PHYS_BYTES) copy->offsets = copy_offsets(copy, rows, arena);
    }
    memset(to, 0, padding);
    return copies;
}

/* Cells */

void sheet_to_rows(const struct sheet *sheet, struct row_writer *out) {
    size_t count = sheet->layout->column_count;
    struct cell *cells AUTO_FREE = xcalloc(count, sizeof *cells);
    struct cell_space *spaces AUTO_FREE = xcalloc(count, sizeof *spaces);
    for (size_t row = 0; row < sheet->row_count; row++) {
        for (size_t i = 0; i < count; i++)
            if (sheet->columns[i].is_set)
                cells[i] = sheet_cell(&sheet->columns[i], row, &spaces[i]);
        row_writer_add(out, sheet->layout, sheet->type, cells);
    }
}

static inline void unpack(struct numbers numbers, const uint32_t *rows, size_t count, uint8_t *out,
                          size_t width, size_t stride) {
    for (size_t i = 0; i < count; i++) {
        uint64_t value = number_at(&numbers, rows[i]);
        memcpy(out + i * stride, &value, width);
    }
}

void sheet_unpack(const struct sheet_column *column, const uint32_t *rows, size_t count,
                  uint8_t *out) {
    switch (physical_width(column->physical)) { /* A constant width makes each copy one move. */
    case 1: unpack(column->low, rows, count, out, 1, 1); break;
    case 2: unpack(column->low, rows, count, out, 2, 2); break;
    case 4: unpack(column->low, rows, count, out, 4, 4); break;
    case 8: unpack(column->low, rows, count, out, 8, 8); break;
    default:
        unpack(column->low, rows, count, out, 8, 16);
        unpack(column->high, rows, count, out + 8, 8, 16);
    }
}

/* Keys */

/* key_append for a whole column of integers, into keys that are stride bytes apart. */
static inline void spread(struct numbers numbers, size_t count, uint8_t *to, size_t width,
                          size_t stride) {
    for (size_t row = 0; row < count; row++, to += stride)
        key_store_integer(to, number_at(&numbers, row), width);
}

static void encode_integer_keys(const struct sheet_column *columns, struct key_columns parts,
                                size_t count, size_t key_size, uint8_t *to) {
    for (size_t i = 0; i < parts.count; i++) {
        const struct sheet_column *column = &columns[parts.indexes[i]];
        size_t width = physical_width(column->physical);
        switch (width) {
        case 1: spread(column->low, count, to, 1, key_size); break;
        case 2: spread(column->low, count, to, 2, key_size); break;
        case 4: spread(column->low, count, to, 4, key_size); break;
        default: spread(column->low, count, to, 8, key_size); break;
        }
        to += width;
    }
}

void sheet_encode_keys(const struct sheet_column *columns, struct key_columns parts, size_t count,
                       struct buffer *keys, uint32_t *offsets) {
    size_t key_size = 0;
    bool all_integers = true;
    for (size_t i = 0; i < parts.count; i++) {
        all_integers &= columns[parts.indexes[i]].physical <= PHYS_I64;
        key_size += physical_width(columns[parts.indexes[i]].physical);
    }
    keys->size = offsets[0] = 0;
    if (all_integers) {
        encode_integer_keys(columns, parts, count, key_size, buffer_extend(keys, count * key_size));
        for (size_t row = 1; row <= count; row++) offsets[row] = (uint32_t)(row * key_size);
    }
    for (size_t row = 0; !all_integers && row < count; row++) {
        for (size_t i = 0; i < parts.count; i++) {
            const struct sheet_column *column = &columns[parts.indexes[i]];
            struct cell_space space;
            key_append(keys, column->physical, cell_value(sheet_cell(column, row, &space)),
                       i + 1 == parts.count);
        }
        offsets[row + 1] = (uint32_t)keys->size;
    }
    CHECK(keys->size <= UINT32_MAX);
}
