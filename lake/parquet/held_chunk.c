#include "lake/parquet/held_chunk.h"

#include "lake/parquet/page_values.h"
#include "model/widening.h"

static struct error *index_page(struct held_chunk *chunk, struct reader *in, size_t *rows) {
    bool is_first = in->rest.size == chunk->bytes.size;
    struct stored_page page = {.first_row = *rows};
    TRY(page_read_header(in, &page.header));
    page.body = read_bytes(in, page.header.stored_size);
    if (in->overrun) return error_new(ERR_CORRUPT, "it runs past the end of its column");
    TRY(page_check(&page.header, page.body));
    if (page.header.type != PAGE_DICTIONARY) {
        VEC_PUSH(&chunk->pages, page);
        *rows += page.header.count;
    } else if (is_first && page.header.count <= UINT16_MAX) {
        chunk->dictionary = page;
    } else {
        return error_new(ERR_CORRUPT, "it is a dictionary that is misplaced or too long");
    }
    return NULL;
}

struct error *held_chunk_index(struct held_chunk *chunk, size_t rows) {
    size_t found = 0;
    for (struct reader in = {.rest = buffer_slice(&chunk->bytes)}; in.rest.size;)
        TRY(error_wrap(index_page(chunk, &in, &found), "page %zu", chunk->pages.count));
    if (found == rows) return NULL;
    return error_new(ERR_CORRUPT, "its pages have %zu rows, and not %zu", found, rows);
}

void held_chunk_release(struct held_chunk *chunk) {
    buffer_release(&chunk->bytes);
    VEC_RELEASE(&chunk->pages);
}

size_t held_chunk_footprint(const struct held_chunk *chunk) {
    return sizeof *chunk + chunk->bytes.capacity +
           chunk->pages.capacity * sizeof(struct stored_page);
}

const struct stored_page *held_chunk_page_of(const struct held_chunk *chunk, size_t row) {
    size_t low = 0;
    for (size_t high = chunk->pages.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(chunk->pages.items[middle].first_row <= row ? &low : &high) = middle;
    }
    return &chunk->pages.items[low];
}

/* Readers size their batches by the longest string that a table can have. */
static struct error *settle(struct vector *dense, enum physical physical) {
    if (physical == PHYS_BYTES && cells_widest(dense) > SCHEMA_MAX_CELL + sizeof(uint32_t))
        return error_new(ERR_CORRUPT, "it has a string of more than %d bytes", SCHEMA_MAX_CELL);
    if (dense->physical == physical) return NULL;
    struct vector stored CLEANUP(vector_release) = *dense;
    vector_init(dense, physical, false);
    vector_append_converted(dense, &stored);
    return NULL;
}

static void spread_over_rows(struct vector *dense, const struct page_values *page, size_t rows) {
    dense->nullable = true;
    if (page->present)
        bits_copy(&dense->valid, 0, page->valid.data, 0, rows);
    else
        bits_repeat(&dense->valid, 0, false, rows);
    cells_spread(dense, 0, rows);
}

static void point_nulls_at(struct vector *indices, uint16_t entry) {
    uint16_t *index = (uint16_t *)indices->values.data;
    for (size_t row = 0; row < indices->count; row++)
        index[row] = bitmap_get(indices->valid.data, row) ? index[row] : entry;
}

struct error *held_chunk_decode(const struct held_chunk *chunk, const struct stored_page *page,
                                const struct form *form, enum physical physical,
                                struct page_tools *tools, struct vector *out) {
    size_t entries = chunk->dictionary.header.count;
    struct page_values read CLEANUP(page_values_release);
    page_values_init(&read, form);
    *out = (struct vector){0};
    TRY(page_read_body(tools, &page->header, page->body));
    TRY(page_values_read(tools, &page->header, form, entries, &read));
    if (read.is_indexed) {
        read.indices.size = read.present * sizeof(uint16_t);
        *out = (struct vector){PHYS_I16, .count = read.present, .values = read.indices};
        read.indices = (struct buffer){0};
    } else {
        *out = read.values;
        read.values = (struct vector){0};
        TRY(settle(out, physical));
    }
    if (read.present < page->header.count) spread_over_rows(out, &read, page->header.count);
    if (read.is_indexed && out->nullable) point_nulls_at(out, (uint16_t)entries);
    cells_pad(out);
    return NULL;
}

struct error *held_chunk_decode_dictionary(const struct held_chunk *chunk, const struct form *form,
                                           enum physical physical, struct page_tools *tools,
                                           struct vector *out) {
    const struct stored_page *page = &chunk->dictionary;
    vector_init(out, form->physical, false);
    if (page->header.count) {
        TRY(page_read_body(tools, &page->header, page->body));
        TRY(page_entries_read(tools, &page->header, form, out));
    }
    TRY(settle(out, physical));
    out->nullable = true;
    bits_repeat(&out->valid, 0, true, out->count);
    vector_append(out, cell_null());
    cells_pad(out);
    return NULL;
}
