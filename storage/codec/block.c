#include "storage/codec/block.h"

#include "storage/codec/decimal.h"
#include "storage/codec/fill.h"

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
    if (block->form == BLOCK_INTEGERS && block->physical != PHYS_I128) {
        integers_pick_as(&block->first, picks, block->physical, out);
        return;
    }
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

/* One value that is not NULL, or the low half of it. */
static inline int64_t low_half(const struct block *block, size_t row) {
    int64_t first = integers_get(&block->first, row);
    if (block->form != BLOCK_DECIMALS) return first;
    return decimal_add(block->physical, first, decimal_scale(block->exponent),
                       integers_get(&block->second, row));
}

static inline int64_t high_half(const struct block *block, size_t row, int64_t low) {
    return block->form == BLOCK_HALVES ? integers_get(&block->second, row) : -(int64_t)(low < 0);
}

static struct cell number_cell(const struct block *block, size_t row, struct buffer *scratch) {
    int64_t low = low_half(block, row), halves[2] = {low, high_half(block, row, low)};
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

/* Whether a block's floats rise with the codes of their digits. */
static bool rises_with_digits(const struct block *block) {
    const struct packed *digits = &block->first.rows, *corrections = &block->second.rows;
    if (block->form != BLOCK_DECIMALS || block->first.encoding != INTEGERS_PACKED ||
        block->second.encoding != INTEGERS_PACKED || corrections->width || corrections->base ||
        digits->width == 64)
        return false;
    __int128 lowest = (int64_t)digits->base, limit = (__int128)1 << 51; /* See DECIMAL_PIVOT. */
    return lowest > -limit && lowest + (__int128)digits->step * packed_highest_code(digits) < limit;
}

/* How many codes of such a block stand for floats below the bound, or also equal to it. */
static uint64_t count_codes_below(const struct block *block, double bound, bool or_equal) {
    const struct packed *digits = &block->first.rows;
    double scale = decimal_scale(block->exponent);
    uint64_t low = 0, high = packed_highest_code(digits) + 1;
    while (low < high) {
        uint64_t code = (low + high) / 2;
        int64_t bits =
            decimal_add(block->physical, (int64_t)(digits->base + digits->step * code), scale, 0);
        double value = decimal_to_double(block->physical, bits);
        if (or_equal ? value <= bound : value < bound)
            low = code + 1;
        else
            high = code;
    }
    return low;
}

static void filter_digits(const struct block *block, const struct filter *filter,
                          struct selection *selection) {
    uint64_t first = count_codes_below(block, filter->real.low, false);
    uint64_t end = count_codes_below(block, filter->real.high, true);
    if (end == 0)
        *selection = (struct selection){0};
    else
        packed_keep_codes(&block->first.rows, block->count, first, end - 1, selection);
}

static void filter_numbers(const struct block *block, const struct filter *filter,
                           struct selection *selection) {
    const struct integers *integers = &block->first;
    if (filter->is_interval && rises_with_digits(block)) {
        filter_digits(block, filter, selection);
    } else if (block->form != BLOCK_INTEGERS || integers->encoding == INTEGERS_DELTA) {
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

enum { LOCATE_COST = 24 }; /* The ends that can be decoded for the price of finding one. */

static struct slice stored_entry(const struct block *block, size_t entry) {
    int64_t start = entry ? integers_get(&block->second, entry - 1) : 0;
    return slice_of(block->bytes + start, (size_t)(integers_get(&block->second, entry) - start));
}

static struct slice stored_row(const struct block *block, size_t row) {
    bool is_numbered = block->form == BLOCK_DICTIONARY;
    return stored_entry(block, is_numbered ? (size_t)integers_get(&block->first, row) : row);
}

/* Finds the stored bytes of entries, which may come in any order. Returns how many. */
static size_t locate_entries(const struct block *block, const struct picks *entries,
                             struct slice *out) {
    size_t count = entries->count;
    if (count * LOCATE_COST < block->second.count) {
        for (size_t i = 0; i < count; i++) out[i] = stored_entry(block, entries->rows[i]);
        return count;
    }
    int64_t offsets[1 + BLOCK_ROWS];
    offsets[0] = 0;
    integers_decode(&block->second, offsets + 1);
    for (size_t i = 0; i < count; i++) {
        const int64_t *at = &offsets[entries->rows[i]];
        out[i] = slice_of(block->bytes + at[0], (size_t)(at[1] - at[0]));
    }
    return count;
}

static struct slice expand_entry(const struct block *block, struct slice stored,
                                 struct buffer *scratch) {
    if (!block->symbols) return stored;
    scratch->size = 0;
    symbols_expand(block->symbols, stored, scratch);
    return buffer_slice(scratch);
}

_Static_assert((int)STRING_SLACK <= CODEC_PADDING, "a short copy stays within the page");

static void pick_strings(const struct block *block, const struct picks *picks, uint32_t *ends,
                         struct buffer *bytes) {
    struct picks numbered;
    const struct picks *entries = picks;
    if (block->form == BLOCK_DICTIONARY) {
        integers_pick_as(&block->first, picks, PHYS_I16, numbered.rows);
        numbered.count = picks->count;
        entries = &numbered;
    }
    struct slice stored[BLOCK_ROWS];
    size_t count = locate_entries(block, entries, stored);
    for (size_t i = 0; block->valid && i < count; i++)
        stored[i].size *= bitmap_get(block->valid, picks->rows[i]);

    if (block->symbols)
        symbols_expand_all(block->symbols, stored, count, ends, bytes);
    else
        copy_strings(stored, count, ends, bytes);
}

/* For consecutive entries. */
static void read_adjacent(const struct block *block, size_t first, size_t count, uint32_t *ends,
                          struct buffer *bytes) {
    int64_t all[1 + BLOCK_ROWS];
    all[0] = 0;
    integers_decode(&block->second, all + 1);
    const int64_t *offsets = all + first;
    if (block->symbols) {
        symbols_expand_adjacent(block->symbols, block->bytes, offsets, count, ends, bytes);
        return;
    }
    int64_t shift = (int64_t)bytes->size - offsets[0];
    for (size_t i = 0; i < count; i++) ends[i] = (uint32_t)(offsets[i + 1] + shift);
    put_bytes(bytes, slice_of(block->bytes + offsets[0], (size_t)(offsets[count] - offsets[0])));
}

/* Labels of one size need no table of sizes, and no sum. */
static void copy_even_labels(const struct block *block, uint32_t size, const uint32_t *numbers,
                             size_t count, uint32_t *ends, struct buffer *bytes) {
    set_even_ends(ends, count, bytes->size, size);
    buffer_reserve(bytes, count * size + sizeof(uint64_t));
    uint8_t *to = buffer_extend(bytes, count * size);
    if (size == 1)
        kernels->look_up_bytes(numbers, count, block->bytes, block->second.count, to);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * size, block->bytes + (size_t)numbers[i] * size, sizeof(uint64_t));
}

_Static_assert((int)SHORT_STRING_SIZE <= CODEC_PADDING, "a label's copy stays within the page");

/* pick_strings in one pass, for the commonest case: flags, codes and names, from a dictionary of
 * short entries. False, with nothing done, for any other. */
static bool pick_labels(const struct block *block, const struct picks *picks, uint32_t *ends,
                        struct buffer *bytes) {
    size_t entries = block->second.count, count = picks->count;
    if (block->form != BLOCK_DICTIONARY || block->symbols || count < entries) return false;
    int64_t entry_ends[BLOCK_ROWS];
    uint32_t offsets[BLOCK_ROWS + 2];
    integers_decode(&block->second, entry_ends);
    offsets[0] = 0;
    kernels->narrow[PHYS_I32](entry_ends, entries, offsets + 1);
    uint32_t longest = kernels->longest_string(offsets, entries);
    if (longest > SHORT_STRING_SIZE) return false;

    _Alignas(32) uint32_t numbers[BLOCK_ROWS];
    integers_pick_as(&block->first, picks, PHYS_I32, numbers);
    offsets[entries + 1] = offsets[entries]; /* One more entry, which is empty, for the NULLs. */
    for (size_t i = 0; block->valid && i < count; i++)
        if (is_null(block, picks->rows[i])) numbers[i] = (uint32_t)entries;
    if (longest <= sizeof(uint64_t) && !block->valid && offsets[entries] == entries * longest)
        copy_even_labels(block, longest, numbers, count, ends, bytes);
    else
        kernels->look_up_strings(
            numbers, count, &(struct short_strings){block->bytes, offsets, longest}, ends, bytes);
    return true;
}

static void filter_entries(const struct block *block, const struct filter *filter,
                           struct selection *entries) {
    struct buffer scratch CLEANUP(buffer_release) = {0};
    struct picks picks;
    struct slice stored[BLOCK_ROWS];
    selection_to_picks(entries, &picks);
    size_t count = locate_entries(block, &picks, stored);
    for (size_t i = 0; i < count; i++)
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
    for (size_t i = 0; block->valid && i * 64 < block->count; i++)
        selection->words[i] &= load_u64(block->valid + 8 * i) ^ flip;
    if (flip && !block->valid) *selection = (struct selection){0};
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
    uint16_t nulls[BLOCK_ROWS] = {
        0}; /* Listed first, since a branch per row would be mispredicted. */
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
    if (block->physical != PHYS_BYTES)
        pick_numbers(block, picks, values);
    else if (block->form == BLOCK_STRINGS && !block->valid &&
             picks->count * LOCATE_COST >= block->count && picks_are_adjacent(picks))
        read_adjacent(block, picks->rows[0], picks->count, values, &out->bytes);
    else if (!pick_labels(block, picks, values, &out->bytes))
        pick_strings(block, picks, values, &out->bytes);
    CHECK(out->bytes.size <= UINT32_MAX);
    if (block->valid) apply_nulls(block, picks, out);
}

struct cell block_cell(const struct block *block, size_t row, struct buffer *scratch) {
    if (is_null(block, row)) return cell_null();
    scratch->size = 0;
    if (block->physical != PHYS_BYTES) return number_cell(block, row, scratch);
    return cell_of(expand_entry(block, stored_row(block, row), scratch));
}

/* Scattered rows. Their cost is cache misses, so each loop is kept short enough for the CPU to have
 * many rows' misses in flight. */

static void gather_numbers(const struct block *blocks, uint32_t base, const uint32_t *rows,
                           size_t count, void *out) {
    int64_t low[BLOCK_ROWS], high[BLOCK_ROWS];
    for (size_t i = 0; i < count; i++) {
        const struct block *block = &blocks[(rows[i] - base) / BLOCK_ROWS];
        size_t row = rows[i] % BLOCK_ROWS;
        low[i] = is_null(block, row) ? 0 : low_half(block, row);
        high[i] = is_null(block, row) ? 0 : high_half(block, row, low[i]);
    }
    store_numbers(blocks, low, high, count, out);
}

static void gather_strings(const struct block *blocks, uint32_t base, const uint32_t *rows,
                           size_t count, uint32_t *ends, struct buffer *bytes) {
    struct slice stored[BLOCK_ROWS];
    for (size_t i = 0; i < count; i++) {
        const struct block *block = &blocks[(rows[i] - base) / BLOCK_ROWS];
        size_t row = rows[i] % BLOCK_ROWS;
        stored[i] = is_null(block, row) ? (struct slice){0} : stored_row(block, row);
        __builtin_prefetch(stored[i].data);
    }
    for (size_t i = 0; i < count; i++) {
        const struct symbols *symbols = blocks[(rows[i] - base) / BLOCK_ROWS].symbols;
        if (symbols)
            symbols_expand(symbols, stored[i], bytes);
        else
            put_bytes(bytes, stored[i]);
        ends[i] = (uint32_t)bytes->size;
    }
    CHECK(bytes->size <= UINT32_MAX);
}

void blocks_gather(const struct block *blocks, uint32_t base, const uint32_t *rows, size_t count,
                   struct vector *out) {
    CHECK(blocks->physical == out->physical && count > 0 && count <= BLOCK_ROWS);
    bool has_nulls = false;
    for (size_t i = 0; i < count; i++) {
        const struct block *block = &blocks[(rows[i] - base) / BLOCK_ROWS];
        if (block->form != BLOCK_STRINGS) integers_prefetch(&block->first, rows[i] % BLOCK_ROWS);
        if (block->form != BLOCK_INTEGERS && block->form != BLOCK_DICTIONARY)
            integers_prefetch(&block->second, rows[i] % BLOCK_ROWS);
        has_nulls |= block->valid != NULL;
    }
    CHECK(out->nullable || !has_nulls);
    size_t first = out->count;
    void *values = vector_extend(out, count);
    if (out->physical == PHYS_BYTES)
        gather_strings(blocks, base, rows, count, values, &out->bytes);
    else
        gather_numbers(blocks, base, rows, count, values);
    for (size_t i = 0; has_nulls && i < count; i++)
        if (is_null(&blocks[(rows[i] - base) / BLOCK_ROWS], rows[i] % BLOCK_ROWS))
            bitmap_clear(out->valid.data, first + i);
}

void block_prefetch_numbers(const struct block *block, size_t row) {
    if (block->valid) __builtin_prefetch(block->valid + row / 8);
    if (block->form != BLOCK_STRINGS) integers_prefetch(&block->first, row);
    if (block->form != BLOCK_INTEGERS && block->form != BLOCK_DICTIONARY)
        integers_prefetch(&block->second, row);
}

void block_prefetch_string(const struct block *block, size_t row) {
    if (block->form != BLOCK_STRINGS) return;
    struct slice stored = stored_row(block, row);
    __builtin_prefetch(stored.data);
    __builtin_prefetch(stored.data + stored.size / 2);
    __builtin_prefetch(stored.data + stored.size);
}
