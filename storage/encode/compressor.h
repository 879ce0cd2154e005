/* compressor.h: learns a table of symbols, and compresses text with it. codec/symbols.h has the
 * scheme. Threads: any; a compressor does not change once made. */
#pragma once

#include "base/buffer.h"

enum { STRINGS_PADDING = 32 };

/* From 1 to BLOCK_ROWS strings, end to end. STRINGS_PADDING bytes after them must be readable. */
struct strings {
    const uint8_t *bytes;
    const uint32_t *offsets; /* Into bytes: where each string starts, then where the last ends. */
    size_t count;
};

static inline struct slice string_at(struct strings strings, size_t i) {
    return slice_of(strings.bytes + strings.offsets[i],
                    strings.offsets[i + 1] - strings.offsets[i]);
}

struct compressor;

/* Learns a table from a sample of the strings. Release with free(). */
struct compressor *compressor_train(struct strings strings);
/* Appends the strings' codes to out, and sets ends[i] to the bytes appended up to the end of i. */
void compressor_run(const struct compressor *compressor, struct strings strings, uint32_t *ends,
                    struct buffer *out);
void compressor_write_table(const struct compressor *compressor, struct buffer *out);
