#include "lake/parquet/chunk_reader.h"

#include <inttypes.h>

#include "model/widening.h"

void chunk_reader_init(struct chunk_reader *chunk, struct form form, struct chunk_supply *supply) {
    *chunk = (struct chunk_reader){.supply = supply, .form = form};
    vector_init(&chunk->dictionary, form.physical, false);
    page_values_init(&chunk->page, &form);
}

void chunk_reader_release(struct chunk_reader *chunk) {
    buffer_release(&chunk->window.bytes);
    vector_release(&chunk->dictionary);
    page_values_release(&chunk->page);
}

void chunk_reader_start(struct chunk_reader *chunk, struct chunk_extent extent, size_t rows,
                        size_t read_ahead) {
    chunk_reader_release(chunk);
    chunk_reader_init(chunk, chunk->form, chunk->supply);
    chunk->extent = extent;
    chunk->rows = rows;
    chunk->read_ahead = read_ahead;
    chunk->next_page = extent.offset;
    chunk->widest = cells_widest(&chunk->page.values);
    if (extent.size == 0) chunk->end_row = rows; /* As if it were one page of NULLs. */
}

static uint64_t bytes_from(const struct chunk_reader *chunk, uint64_t offset) {
    return chunk->extent.offset + chunk->extent.size - offset;
}

static struct error *fetch(struct chunk_reader *chunk, uint64_t offset, size_t size,
                           struct slice *out) {
    struct window *window = &chunk->supply->window;
    if (!window_has(window, offset, size)) window = &chunk->window;
    if (!window_has(window, offset, size)) {
        size_t wanted = MAX(size + PAGE_MAX_HEADER, chunk->read_ahead);
        TRY(window_move(window, &chunk->supply->source, offset,
                        MIN(wanted, bytes_from(chunk, offset))));
    }
    *out = window_slice(window, offset, size);
    return NULL;
}

static struct error *read_dictionary(struct chunk_reader *chunk, const struct page_header *header) {
    TRY(page_entries_read(&chunk->supply->tools, header, &chunk->form, &chunk->dictionary));
    chunk->widest_entry = cells_widest(&chunk->dictionary);
    return NULL;
}

static struct error *read_rows(struct chunk_reader *chunk, const struct page_header *header) {
    TRY(page_values_read(&chunk->supply->tools, header, &chunk->form, chunk->dictionary.count,
                         &chunk->page));
    chunk->widest = cells_widest(&chunk->page.values);
    if (chunk->page.is_indexed) chunk->widest = MAX(chunk->widest, chunk->widest_entry);
    return NULL;
}

/* Moves on by a page, and decodes it unless it ends before the row that is wanted. */
static struct error *next_page(struct chunk_reader *chunk, size_t wanted) {
    uint64_t left = bytes_from(chunk, chunk->next_page);
    if (left == 0) return error_new(ERR_CORRUPT, "the column ends before its last row");
    struct reader in = {0};
    struct page_header header;
    TRY(fetch(chunk, chunk->next_page, MIN(left, PAGE_MAX_HEADER), &in.rest));
    size_t fetched = in.rest.size;
    TRY(page_read_header(&in, &header));
    uint64_t body = chunk->next_page + (fetched - in.rest.size);
    bool has_rows = header.type != PAGE_DICTIONARY;
    if (header.stored_size > bytes_from(chunk, body) ||
        (has_rows && header.count > chunk->rows - chunk->end_row))
        return error_new(ERR_CORRUPT, "it runs past the end of its column");
    chunk->next_page = body + header.stored_size;
    if (has_rows) {
        chunk->row = chunk->first_row = chunk->end_row;
        chunk->end_row += header.count;
        chunk->value = 0;
        if (chunk->end_row <= wanted) return NULL;
    }

    struct slice stored;
    TRY(fetch(chunk, body, header.stored_size, &stored));
    TRY(page_check(&header, stored));
    TRY(page_read_body(&chunk->supply->tools, &header, stored));
    if (chunk->window.bytes.size > chunk->read_ahead)
        window_drop_before(&chunk->window, chunk->next_page);
    return (has_rows ? read_rows : read_dictionary)(chunk, &header);
}

static bool is_mixed(const struct chunk_reader *chunk) {
    return chunk->page.present && chunk->page.present < chunk->end_row - chunk->first_row;
}

/* Among the next count rows. */
static size_t count_present(const struct chunk_reader *chunk, size_t count) {
    if (is_mixed(chunk))
        return bits_count(chunk->page.valid.data, chunk->row - chunk->first_row, count);
    return chunk->page.present ? count : 0;
}

struct error *chunk_reader_seek(struct chunk_reader *chunk, size_t row) {
    if (row < chunk->first_row)
        chunk_reader_start(chunk, chunk->extent, chunk->rows, chunk->read_ahead);
    while (row >= chunk->end_row) {
        uint64_t offset = chunk->next_page;
        TRY(error_wrap(next_page(chunk, row), "the page at byte %" PRIu64, offset));
    }
    if (row < chunk->row) {
        chunk->row = chunk->first_row;
        chunk->value = 0;
    }
    chunk->value += count_present(chunk, row - chunk->row);
    chunk->row = row;
    return NULL;
}

static struct error *take_widened(struct chunk_reader *chunk, size_t count, struct vector *out) {
    struct vector narrow CLEANUP(vector_release);
    vector_init(&narrow, chunk->form.physical, out->nullable);
    TRY(chunk_reader_take(chunk, count, &narrow));
    vector_append_converted(out, &narrow);
    return NULL;
}

struct error *chunk_reader_take(struct chunk_reader *chunk, size_t count, struct vector *out) {
    if (out->physical != chunk->form.physical) return take_widened(chunk, count, out);
    CHECK(count <= chunk->end_row - chunk->row);
    size_t present = count_present(chunk, count), first = out->count;
    if (present < count && !out->nullable)
        return error_new(ERR_MISMATCH, "a field that is not nullable has a NULL");
    if (chunk->page.is_indexed)
        cells_gather(out, &chunk->dictionary,
                     (const uint16_t *)chunk->page.indices.data + chunk->value, present);
    else
        cells_copy(out, &chunk->page.values, chunk->value, present);
    if (out->nullable && is_mixed(chunk))
        bits_copy(&out->valid, first, chunk->page.valid.data, chunk->row - chunk->first_row, count);
    else if (out->nullable)
        bits_repeat(&out->valid, first, present > 0, count);
    cells_spread(out, first, count);
    chunk->row += count;
    chunk->value += present;
    return NULL;
}
