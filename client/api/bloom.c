/* bloom.c: a Bloom filter that a program fills, as a scan's predicate. */
#include "client/api/scanner.h"
#include "client/api/value.h"

enum { MAX_BYTES = 16 * MIB, WORD_BITS = 32, WORDS = 8 };

struct puku_bloom {
    struct column column; /* Only its type counts. */
    struct value_bloom filter;
    struct error *mistake;
    struct arena arena;
};

static double power(double base, size_t exponent) {
    double result = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2) result *= base;
        base *= base;
    }
    return result;
}

/* Each value sets one bit in each word of one block, and passes if all of its bits are set. */
static double false_share_at(size_t bytes, size_t count) {
    size_t blocks = bytes / BLOOM_BLOCK_SIZE;
    return power(1 - power(1 - 1.0 / WORD_BITS / (double)blocks, count), WORDS);
}

puku_bloom *puku_bloom_new(const puku_column *column, size_t count, double false_share) {
    puku_bloom *bloom = NEW(puku_bloom, .column = column->column);
    bloom->column.name = arena_text(&bloom->arena, slice_of_text(column->column.name));
    bloom->column.physical = type_physical(bloom->column.type);
    bloom->column.width = (uint32_t)physical_width(bloom->column.physical);
    size_t bytes = BLOOM_MIN_SIZE;
    if (column->draft)
        bloom->mistake = error_new(ERR_INVALID, "its column must be one of an open table");
    else if (!(false_share > 0 && false_share < 1))
        bloom->mistake = error_new(ERR_INVALID, "its false share must be between 0 and 1");
    while (!bloom->mistake && bytes < MAX_BYTES && false_share_at(bytes, count) > false_share)
        bytes *= 2;
    bloom->filter.bits = slice_of(arena_zeroed(&bloom->arena, bytes, 1), bytes);
    return bloom;
}

void puku_bloom_free(puku_bloom *bloom) {
    if (!bloom) return;
    error_free(bloom->mistake);
    arena_release(&bloom->arena);
    free(bloom);
}

void puku_bloom_add(puku_bloom *bloom, puku_value value) {
    const struct column *column = &bloom->column;
    struct value_room room;
    struct cell cell;
    enum fit fit;
    if (bloom->mistake || value.kind == PUKU_VALUE_NULL) return;
    bloom->mistake = value_place(column, value, &room, &cell, &fit);
    if (bloom->mistake || fit != FIT_EXACT) return;
    value_bloom_add(&bloom->filter, cell_value(cell));

    /* The filter goes by bytes, and the two zeros are one number. */
    bool is_real = column->physical == PHYS_F32 || column->physical == PHYS_F64;
    if (!is_real || value_to_real(cell_value(cell)) != 0) return;
    room.bytes[column->width - 1] ^= 0x80;
    value_bloom_add(&bloom->filter, cell_value(cell));
}

static struct error *add_filter(puku_scanner *scanner, const char *name, const puku_bloom *bloom) {
    const struct schema *schema = scanner->table->schema;
    size_t index;
    TRY(error_wrap(error_copy(bloom->mistake), "bad Bloom filter"));
    TRY(table_find_column(scanner->table, name, &index));
    const struct column *column = &schema->columns[index];
    if (column->physical != bloom->column.physical || column->scale != bloom->column.scale)
        return error_new(ERR_INVALID, "column \"%s\" is %s, and the Bloom filter holds %s", name,
                         column_type_format(column).text, column_type_format(&bloom->column).text);
    struct value_bloom *filter = ARENA_NEW(&scanner->arena, struct value_bloom, 1);
    filter->bits = arena_copy(&scanner->arena, bloom->filter.bits);
    struct predicate predicate;
    TRY(predicate_bloom(schema, index, filter, 1, (struct cell){0}, (struct cell){0},
                        &scanner->arena, &predicate));
    VEC_PUSH(&scanner->predicates, predicate);
    return NULL;
}

void puku_scanner_where_bloom(puku_scanner *scanner, const char *column, const puku_bloom *bloom) {
    keep_first_error(&scanner->mistake, add_filter(scanner, column, bloom));
}
