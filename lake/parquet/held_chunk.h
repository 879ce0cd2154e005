/* held_chunk.h: one column of a row group, held in memory as it is stored, so that any of its pages
 * can be decoded by itself. Rows are counted from the start of the group.
 *
 * Threads: any number may read one, each with its own tools. */
#pragma once

#include "base/vec.h"
#include "lake/parquet/page.h"

struct stored_page {
    struct page_header header;
    size_t first_row;
    struct slice body;
};

struct held_chunk {
    struct buffer bytes;
    struct stored_page dictionary; /* Its count is 0 if there is none. */
    VEC(struct stored_page) pages;
};

/* Finds the pages in chunk->bytes, and checks them all against their checksums. */
MUST_USE struct error *held_chunk_index(struct held_chunk *chunk, size_t rows);
void held_chunk_release(struct held_chunk *chunk);
size_t held_chunk_footprint(const struct held_chunk *chunk);
const struct stored_page *held_chunk_page_of(const struct held_chunk *chunk, size_t row);

static inline bool stored_page_is_indexed(const struct stored_page *page) {
    return page->header.encoding == ENCODED_DICTIONARY;
}

/* Both make a padded vector of that physical type, which must be of the same kind as the form's:
 * integers, reals or strings. The caller releases it either way.
 *
 * A page has a cell for each row, and is nullable only if one is NULL. If it is indexed, its cells
 * are instead uint16_t indices, and those of NULLs lead to a NULL that ends the dictionary. */
MUST_USE struct error *held_chunk_decode(const struct held_chunk *chunk,
                                         const struct stored_page *page, const struct form *form,
                                         enum physical physical, struct page_tools *tools,
                                         struct vector *out);
MUST_USE struct error *held_chunk_decode_dictionary(const struct held_chunk *chunk,
                                                    const struct form *form, enum physical physical,
                                                    struct page_tools *tools, struct vector *out);
