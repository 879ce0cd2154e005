/* strings.h: the bodies of one column's blocks of strings: as a dictionary if they repeat, and
 * compressed if that pays. Threads: one at a time. */
#pragma once

#include "storage/codec/block.h"
#include "storage/encode/compressor.h"

/* Zero is a new one. */
struct string_encoder {
    uint32_t longest;              /* Of all its strings so far. */
    struct compressor *compressor; /* NULL until text asks for one. */
    bool page_uses_symbols;        /* The owner clears it for each page. */
    bool is_stale;                 /* The text has drifted from what the compressor learned. */
    size_t trained_ratio;  /* Compressed bytes per 256, on the block that it learned from. */
    size_t blocks_to_skip; /* Before trying again, after text that would not compress. */
};

struct string_block {
    enum block_form form;
    bool is_compressed;
    struct slice min, max; /* Two of the strings. */
};

/* Appends a body to out. Unless valid is NULL, it has a bit for each string, at least one of which
 * is set. The strings whose bit is clear are NULL, and must be empty. */
struct string_block strings_encode(struct string_encoder *encoder, struct strings strings,
                                   const uint8_t *valid, struct buffer *out);
void string_encoder_release(struct string_encoder *encoder);
