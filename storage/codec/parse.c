/* parse.c: checks a page and makes its blocks. All that block.c takes on trust is established here
 * or by integers_read. */
#include "storage/codec/block.h"
#include "storage/codec/decimal.h"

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

static bool are_all_below(const struct integers *integers, size_t limit) {
    const struct packed *rows = &integers->rows;
    if (integers->encoding == INTEGERS_PACKED && rows->base == 0 && rows->step == 1) {
        struct selection below;
        selection_set_range(&below, 0, integers->count);
        packed_filter(rows, integers->count, 0, (int64_t)limit - 1, &below);
        return selection_count(&below) == integers->count;
    }
    int64_t values[BLOCK_ROWS];
    integers_decode(integers, values);
    bool all = true;
    for (size_t i = 0; i < integers->count; i++) all &= (uint64_t)values[i] < limit;
    return all;
}

static void parse_dictionary(struct reader *in, struct block *block) {
    integers_read(in, block->count, &block->first);
    size_t entries = read_u16le(in);
    in->overrun |= entries == 0 || entries > BLOCK_ROWS;
    if (in->overrun) return;
    in->overrun |= !are_all_below(&block->first, entries);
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
