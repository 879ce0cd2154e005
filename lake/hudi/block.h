/* block.h: the frame of a block in Hudi's logs and archives. Its integers are big-endian.
 *
 *     "#HUDI#" | size of the rest (u64) | version 1 (u32) | type (u32) | header |
 *     size of the content (u64) | content | an empty footer | size of all before it (u64)
 *
 * A header or a footer is a count (u32) of: key (u32) | size (u32) | text. Threads: any. */
#pragma once

#include "base/buffer.h"

enum hudi_block_type { HUDI_DELETE_BLOCK = 1, HUDI_AVRO_BLOCK = 3, HUDI_PARQUET_BLOCK = 5 };

/* With which the content of a delete block or an Avro block starts. */
enum { HUDI_CONTENT_VERSION = 3 };

/* Where a block and its content start in a buffer. */
struct hudi_block {
    size_t start, content;
};

/* The caller appends the content between the two. */
struct hudi_block hudi_block_begin(struct buffer *out, enum hudi_block_type type, uint64_t wall_ms,
                                   const char *schema);
void hudi_block_end(struct buffer *out, struct hudi_block block);

static inline void put_u32be(struct buffer *out, uint32_t value) {
    put_u32le(out, __builtin_bswap32(value));
}

static inline void store_u32be(uint8_t *at, uint32_t value) {
    store_u32(at, __builtin_bswap32(value));
}
