#include "lake/hudi/block.h"

#include "lake/hudi/names.h"

#define MAGIC "#HUDI#"

enum { FORMAT_VERSION = 1, INSTANT_KEY = 0, SCHEMA_KEY = 2 };

static void put_entry(struct buffer *out, uint32_t key, const char *text) {
    put_u32be(out, key);
    put_u32be(out, (uint32_t)strlen(text));
    put_bytes(out, slice_of_text(text));
}

struct hudi_block hudi_block_begin(struct buffer *out, enum hudi_block_type type, uint64_t wall_ms,
                                   const char *schema) {
    size_t start = out->size;
    put_bytes(out, slice_of_text(MAGIC));
    put_u64le(out, 0);
    put_u32be(out, FORMAT_VERSION);
    put_u32be(out, type);
    put_u32be(out, 2);
    put_entry(out, INSTANT_KEY, hudi_instant_of(wall_ms).text);
    put_entry(out, SCHEMA_KEY, schema);
    put_u64le(out, 0);
    return (struct hudi_block){start, out->size};
}

/* Fills the u64 that ends at `end` with the size of all that follows it. */
static void store_size_before(struct buffer *out, size_t end) {
    store_u64(out->data + end - sizeof(uint64_t), __builtin_bswap64(out->size - end));
}

void hudi_block_end(struct buffer *out, struct hudi_block block) {
    store_size_before(out, block.content);
    put_u32be(out, 0);
    put_u64le(out, __builtin_bswap64(out->size - block.start));
    store_size_before(out, block.start + strlen(MAGIC) + sizeof(uint64_t));
}
