#include "storage/codec/block.h"

#include "storage/codec/decimal.h"
#include "storage/codec/fill.h"

/* Parsing */

static void parse_strings(struct reader *in, size_t count, struct block *block) {
    size_t size = read_u32le(in);
    block->bytes = in->rest.data;
    read_bytes(in, size);
    integers_read(in, count, &block->second);
    if (in->overrun) return;
    int64_t ends[BLOCK_ROWS];
    integers_decode(&block->second, ends);
    /* Compression can double a string. A descent wraps around, and so is too long as well. */
    bool too_long = (uint64_t)ends[0] > 2 * SCHEMA_MAX_CELL;
    for (size_t i = 1; i < count; i++)
        too_long |= (uint64_t)ends[i] - (uint64_t)ends[i - 1] > 2 * SCHEMA_MAX_CELL;
    in->overrun |= too_long || (uint64_t)ends[count - 1] != size;
}

static void parse_dictionary(struct reader *in, struct block *block) {
    integers_read(in, block->count, &block->first);
    size_t entries = read_u16le(in);
    in->overrun |= entries == 0 || entries > BLOCK_ROWS;
    if (in->overrun) return;
    int64_t numbers[BLOCK_ROWS];
    struct integer_stats stats;
    integers_decode(&block->first, numbers);
    kernels->measure(numbers, block->count, &stats);
    in->overrun |= stats.min < 0 || stats.max >= (int64_t)entries;
    parse_strings(in, entries, block);
}

static bool form_suits(enum block_form form, enum physical physical) {
    switch (form) {
    case BLOCK_NULLS: return true;
    case BLOCK_INTEGERS: return physical != PHYS_BYTES;
    case BLOCK_HALVES: return physical == PHYS_I128;
    case BLOCK_DECIMALS: return physical == PHYS_F32 || physical == PHYS_F64;
    case BLOCK_STRINGS:
    case BLOCK_DICTIONARY: return physical == PHYS_BYTES;
    }
    return false;
}

static void parse_block(struct reader *in, const struct symbols *symbols, struct block *block) {
    static const uint8_t none_valid[BLOCK_ROWS / 8];
    block->form = read_u8(in);
    uint8_t flags = read_u8(in);
    if (flags & BLOCK_HAS_NULLS) block->valid = read_bytes(in, bitmap_size(block->count)).data;
    if (flags & BLOCK_IS_COMPRESSED) block->symbols = symbols;
    in->overrun |=
        !form_suits(block->form, block->physical) || ((flags & BLOCK_IS_COMPRESSED) && !symbols);
    if (in->overrun) return;

    if (block->form == BLOCK_DECIMALS) block->exponent = read_u8(in);
    in->overrun |= block->exponent > DECIMAL_MAX_EXPONENT;
    switch ((enum block_form)block->form) {
    case BLOCK_NULLS: block->valid = none_valid; break;
    case BLOCK_INTEGERS: integers_read(in, block->count, &block->first); break;
    case BLOCK_HALVES:
    case BLOCK_DECIMALS:
        integers_read(in, block->count, &block->first);
        integers_read(in, block->count, &block->second);
        break;
    case BLOCK_STRINGS: parse_strings(in, block->count, block); break;
    case BLOCK_DICTIONARY: parse_dictionary(in, block); break;
    }
}

struct error *blocks_parse(struct slice page, enum physical physical, bool nullable, size_t rows,
                           struct block **out, size_t *footprint) {
    struct reader in = {.rest = page};
    size_t count = DIV_CEIL(rows, BLOCK_ROWS);
    bool has_symbols = read_u8(&in);
    *footprint = count * sizeof(struct block) + (has_symbols ? sizeof(struct symbols) : 0);
    struct block *blocks = xmalloc(*footprint);
    struct symbols *symbols = has_symbols ? (struct symbols *)(blocks + count) : NULL;
    if (symbols) symbols_read(&in, symbols);
    for (size_t i = 0; i < count && !in.overrun; i++) {
        blocks[i] = (struct block){.count = (uint16_t)MIN(rows - i * BLOCK_ROWS, BLOCK_ROWS),
                                   .physical = (uint8_t)physical};
        parse_block(&in, symbols, &blocks[i]);
        in.overrun |= blocks[i].valid && !nullable;
    }
    if (in.overrun || in.rest.size) {
        free(blocks);
        return error_new(ERR_CORRUPT, "a block is malformed");
    }
    *out = blocks;
    return NULL;
}

static inline bool is_null(const struct block *block, size_t row) {
    return block->valid && !bitmap_get(block->valid, row);
}

/* Numbers */

/* Stores integers as values of the block's type. Only I128 has high halves, and they are optional.
 */
static void store_numbers(const struct block *block, const int64_t *low, const int64_t *high,
                          size_t count, void *out) {
    if (block->physical != PHYS_I128) {
        kernels->narrow[block->physical](low, count, out);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t halves[2] = {low[i], high ? high[i] : -(int64_t)(low[i] < 0)};
        memcpy((uint8_t *)out + i * sizeof halves, halves, sizeof halves);
    }
}

static void pick_numbers(const struct block *block, const struct picks *picks, void *out) {
    int64_t first[BLOCK_ROWS], second[BLOCK_ROWS];
    integers_pick(&block->first, picks, first);
    if (block->form != BLOCK_INTEGERS) integers_pick(&block->second, picks, second);
    if (block->form == BLOCK_DECIMALS) {
        double scale = decimal_scale(block->exponent);
        kernels->add_decimals(block->physical, first, picks->count, scale, second);
        store_numbers(block, second, NULL, picks->count, out);
    } else {
        store_numbers(block, first, block->form == BLOCK_HALVES ? second : NULL, picks->count, out);
    }
}

static struct cell number_cell(const struct block *block, size_t row, struct buffer *scratch) {
    int64_t halves[2] = {integers_get(&block->first, row)};
    halves[1] = block->form == BLOCK_INTEGERS ? -(int64_t)(halves[0] < 0)
                                              : integers_get(&block->second, row);
    if (block->form == BLOCK_DECIMALS)
        halves[0] =
            decimal_add(block->physical, halves[0], decimal_scale(block->exponent), halves[1]);
    put_bytes(scratch, slice_of(halves, sizeof halves));
    return cell_of(slice_of(scratch->data, physical_width(block->physical)));
}

static void filter_packed(const struct block *block, const struct packed *packed, size_t count,
                          const struct filter *filter, struct selection *selection) {
    if (filter->is_interval && block->physical <= PHYS_I128) {
        __int128 low = MAX(filter->integer.low, INT64_MIN),
                 high = MIN(filter->integer.high, INT64_MAX);
        if (low > high)
            *selection = (struct selection){0};
        else
            packed_filter(packed, count, (int64_t)low, (int64_t)high, selection);
        return;
    }
    int64_t integers[BLOCK_ROWS];
    __int128 values[BLOCK_ROWS];
    kernels->unpack(packed, count, integers);
    store_numbers(block, integers, NULL, count, values);
    kernels->filter[block->physical](values, count, filter, selection);
}

static void filter_numbers(const struct block *block, const struct filter *filter,
                           struct selection *selection) {
    const struct integers *integers = &block->first;
    if (block->form != BLOCK_INTEGERS || integers->encoding == INTEGERS_DELTA) {
        struct picks all;
        __int128 values[BLOCK_ROWS];
        picks_set_range(&all, 0, block->count);
        pick_numbers(block, &all, values);
        kernels->filter[block->physical](values, block->count, filter, selection);
    } else if (integers->encoding == INTEGERS_PACKED) {
        filter_packed(block, &integers->rows, block->count, filter, selection);
    } else {
        struct selection entries;
        selection_set_range(&entries, 0, integers->table_count);
        filter_packed(block, &integers->table, integers->table_count, filter, &entries);
        integers_keep_entries(integers, &entries, selection);
    }
}

/* Strings. An entry is a row's string, or under DICTIONARY one that rows refer to. */

static struct slice stored_entry(const struct block *block, size_t entry) {
    int64_t start = entry ? integers_get(&block->second, entry - 1) : 0;
    return slice_of(block->bytes + start, (size_t)(integers_get(&block->second, entry) - start));
}

/* Finds the stored bytes of entries, which may come in any order. */
static void locate_entries(const struct block *block, const struct picks *entries,
                           struct slice *out) {
    enum { LOCATE_COST = 24 }; /* The ends that can be decoded for the price of finding one. */
    if (entries->count * LOCATE_COST < block->second.count) {
        for (size_t i = 0; i < entries->count; i++) out[i] = stored_entry(block, entries->rows[i]);
        return;
    }
    int64_t offsets[1 + BLOCK_ROWS];
    offsets[0] = 0;
    integers_decode(&block->second, offsets + 1);
    for (size_t i = 0; i < entries->count; i++) {
        const int64_t *at = &offsets[entries->rows[i]];
        out[i] = slice_of(block->bytes + at[0], (size_t)(at[1] - at[0]));
    }
}

static struct slice expand_entry(const struct block *block, struct slice stored,
                                 struct buffer *scratch) {
    if (!block->symbols) return stored;
    scratch->size = 0;
    symbols_expand(block->symbols, stored, scratch);
    return buffer_slice(scratch);
}

/* Short strings are copied at a fixed size, which the page's padding allows, without a call. */
static void copy_strings(const struct slice *strings, size_t count, uint32_t *ends,
                         struct buffer *bytes) {
    enum { SHORT = 32 };
    size_t end = bytes->size, total = 0;
    for (size_t i = 0; i < count; i++) total += strings[i].size;
    buffer_reserve(bytes, total + SHORT);
    uint8_t *to = bytes->data;
    for (size_t i = 0; i < count; i++) {
        struct slice string = strings[i];
        if (string.size <= SHORT)
            memcpy(to + end, string.data, SHORT);
        else
            memcpy(to + end, string.data, string.size);
        end += string.size;
        ends[i] = (uint32_t)end;
    }
    bytes->size = end;
}

static void pick_strings(const struct block *block, const struct picks *picks, uint32_t *ends,
                         struct buffer *bytes) {
    struct slice stored[BLOCK_ROWS];
    if (block->form == BLOCK_DICTIONARY) {
        int64_t numbers[BLOCK_ROWS];
        struct picks entries;
        entries.count = picks->count;
        integers_pick(&block->first, picks, numbers);
        kernels->narrow[PHYS_I16](numbers, picks->count, entries.rows);
        locate_entries(block, &entries, stored);
    } else {
        locate_entries(block, picks, stored);
    }
    for (size_t i = 0; block->valid && i < picks->count; i++)
        stored[i].size *= bitmap_get(block->valid, picks->rows[i]);

    if (!block->symbols) copy_strings(stored, picks->count, ends, bytes);
    for (size_t i = 0; block->symbols && i < picks->count; i++) {
        symbols_expand(block->symbols, stored[i], bytes);
        ends[i] = (uint32_t)bytes->size;
    }
    CHECK(bytes->size <= UINT32_MAX);
}

static void filter_entries(const struct block *block, const struct filter *filter,
                           struct selection *entries) {
    struct buffer scratch CLEANUP(buffer_release) = {0};
    struct picks picks;
    struct slice stored[BLOCK_ROWS];
    selection_to_picks(entries, &picks);
    locate_entries(block, &picks, stored);
    for (size_t i = 0; i < picks.count; i++)
        if (!filter_matches_string(filter, expand_entry(block, stored[i], &scratch)))
            selection_remove(entries, picks.rows[i]);
}

static void filter_dictionary(const struct block *block, const struct filter *filter,
                              struct selection *selection) {
    struct selection entries;
    selection_set_range(&entries, 0, block->second.count);
    filter_entries(block, filter, &entries);
    integers_keep_values(&block->first, &entries, selection);
}

/* Any form */

void block_filter(const struct block *block, const struct filter *filter,
                  struct selection *selection) {
    CHECK(block->physical == filter->physical);
    uint64_t flip = filter->predicate.kind == PREDICATE_IS_NULL ? UINT64_MAX : 0;
    for (size_t i = 0; i * 64 < block->count; i++)
        selection->words[i] &= (block->valid ? load_u64(block->valid + 8 * i) : UINT64_MAX) ^ flip;
    if (!filter_tests_values(filter) || block->form == BLOCK_NULLS) return;

    if (block->form == BLOCK_STRINGS)
        filter_entries(block, filter, selection);
    else if (block->form == BLOCK_DICTIONARY)
        filter_dictionary(block, filter, selection);
    else
        filter_numbers(block, filter, selection);
}

/* Marks the NULLs among the picked rows, which are the last of out. */
static void apply_nulls(const struct block *block, const struct picks *picks, struct vector *out) {
    size_t width = physical_width(out->physical), first = out->count - picks->count, count = 0;
    uint16_t nulls[BLOCK_ROWS];
    for (size_t i = 0; i < picks->count; i++) {
        nulls[count] = (uint16_t)i;
        count += !bitmap_get(block->valid, picks->rows[i]);
    }
    for (size_t i = 0; i < count; i++) {
        bitmap_clear(out->valid.data, first + nulls[i]);
        memset(out->values.data + (first + nulls[i]) * width, 0, width);
    }
}

void block_read(const struct block *block, const struct picks *picks, struct vector *out) {
    CHECK(block->physical == out->physical && (out->nullable || !block->valid));
    if (block->form == BLOCK_NULLS) {
        vector_append_repeated(out, cell_null(), picks->count);
        return;
    }
    void *values = vector_extend(out, picks->count);
    if (block->physical == PHYS_BYTES)
        pick_strings(block, picks, values, &out->bytes);
    else
        pick_numbers(block, picks, values);
    if (block->valid) apply_nulls(block, picks, out);
}

struct cell block_cell(const struct block *block, size_t row, struct buffer *scratch) {
    if (is_null(block, row)) return cell_null();
    scratch->size = 0;
    if (block->physical != PHYS_BYTES) return number_cell(block, row, scratch);
    size_t entry = block->form == BLOCK_DICTIONARY ? (size_t)integers_get(&block->first, row) : row;
    return cell_of(expand_entry(block, stored_entry(block, entry), scratch));
}
