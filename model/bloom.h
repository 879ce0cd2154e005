/* bloom.h: the Bloom filters that Kudu's clients put in predicates. A value's hash picks one block
 * of eight words, and one bit in each word. Threads: any. */
#pragma once

#include "base/slice.h"

enum { BLOOM_BLOCK_SIZE = 32, BLOOM_MIN_SIZE = 2 * BLOOM_BLOCK_SIZE };

/* It borrows its bits, whose size is a power of two from BLOOM_MIN_SIZE up. */
struct value_bloom {
    struct slice bits;
    uint32_t seed;
};

bool value_bloom_has(const struct value_bloom *bloom, struct slice value);
/* Sets the bits of a value in the bytes that bloom borrows, which the caller must own. */
void value_bloom_add(const struct value_bloom *bloom, struct slice value);
