/* chunk_writer.h: makes a chunk, which is one column of a row group, out of rows as they come.
 *
 *     rows -> the open page, dense and unencoded -> finished pages, compressed
 *                              \-> the dictionary, whose page is stored before them
 *
 * A page is numbered through the dictionary when it is full. The first that overflows it, or shows
 * that it will not pay, is stored without it, and so are the rest of the chunk's. */
#pragma once

#include "base/vec.h"
#include "lake/parquet/dictionary.h"
#include "lake/parquet/page.h"
#include "lake/parquet/survey.h"

/* What the chunks of a file have in common. */
struct chunk_rules {
    size_t page_bytes, dictionary_bytes, group_rows;
    bool delta_encodings;
};

struct chunk_writer {
    const struct chunk_rules *rules;
    struct page_tools *tools;
    struct form form;

    /* The open page. While all of its rows are one value, that is held once. */
    size_t rows;
    struct vector values;
    struct buffer valid;
    bool is_run;

    struct dictionary dictionary;
    bool is_numbering;
    size_t numbered, runs; /* Values that went through the dictionary, and the runs among them. */

    /* What is finished. The dictionary's page is empty if there is none. */
    struct buffer dictionary_page;
    VEC(struct buffer) pages;
    uint32_t page_counts[ENCODED_COUNT];
    uint64_t uncompressed_bytes;
    struct survey survey;
};

/* Borrows rules and tools. */
void chunk_writer_init(struct chunk_writer *chunk, struct form form,
                       const struct chunk_rules *rules, struct page_tools *tools);
void chunk_writer_release(struct chunk_writer *chunk);
/* A vector of one cell stands for that cell in every row. */
void chunk_writer_append(struct chunk_writer *chunk, const struct vector *vector, size_t first,
                         size_t count);
void chunk_writer_finish(struct chunk_writer *chunk);

size_t chunk_writer_footprint(const struct chunk_writer *chunk);
size_t chunk_writer_estimate(const struct chunk_writer *chunk); /* Of its size once finished. */
