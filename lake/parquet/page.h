/* page.h: a page as it is stored: a sealed header, and then a body compressed by zstd, whose CRC-32
 * is in the header. Data pages are of version 1. */
#pragma once

#include <zstd.h>

#include "lake/parquet/encodings.h"

enum {
    PAGE_MAX_HEADER = 64,
    PAGE_MAX_COUNT = 64 * 1024,
    PAGE_MAX_BODY = 2 * 1024 * 1024, /* Far more than is aimed at, since a cell is never split. */
};

enum page_type { PAGE_DATA = 0, PAGE_DICTIONARY = 2 }; /* The numbers are Parquet's. */

struct page_header {
    enum page_type type;
    enum page_encoding encoding;
    size_t count; /* Rows, or a dictionary's entries. */
    size_t body_size, stored_size;
    uint32_t crc;
};

/* What the columns of a writer or a reader share, using it in turn. */
struct page_tools {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buffer body, scratch;
};

void page_tools_release(struct page_tools *tools);

/* Levels of zstd. The higher makes text smaller, but does nothing for numbers and indices. */
enum page_effort { EFFORT_NUMBERS = 1, EFFORT_TEXT = 3 };

/* Appends a page of tools->body to out, and returns what it would have taken uncompressed. Of the
 * header it needs type, encoding and count. */
size_t page_put(struct page_tools *tools, struct page_header header, enum page_effort effort,
                struct buffer *out);

/* Leaves `in` at the body. */
MUST_USE struct error *page_read_header(struct reader *in, struct page_header *out);
MUST_USE struct error *page_check(const struct page_header *header, struct slice stored);
/* Of a page that has been checked: fills tools->body, and pads it. */
MUST_USE struct error *page_read_body(struct page_tools *tools, const struct page_header *header,
                                      struct slice stored);
