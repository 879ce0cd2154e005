/* bloom.h: a blocked Bloom filter over 64-bit hashes. It is a whole number of 32-byte buckets. A
 * hash's top half picks a bucket, and its bottom half one bit in each of the bucket's eight words,
 * so a probe touches one place in memory. About 1 absent key in 75 gets through. */
#pragma once

#include "base/slice.h"

enum { BLOOM_BUCKET_SIZE = 32, BLOOM_BITS_PER_KEY = 10 };

static inline size_t bloom_size(size_t keys) {
    return DIV_CEIL(keys * BLOOM_BITS_PER_KEY, 8 * BLOOM_BUCKET_SIZE) * BLOOM_BUCKET_SIZE;
}

static inline size_t bloom_bucket(size_t size, uint64_t hash) {
    return (size_t)((hash >> 32) * (size / BLOOM_BUCKET_SIZE) >> 32) * BLOOM_BUCKET_SIZE;
}

/* The bits for the i-th pair of words. The product's top 40 bits make the eight choices. */
static inline uint64_t bloom_bits(uint64_t hash, size_t i) {
    uint64_t choices = (uint32_t)hash * 0x9e3779b97f4a7c15 >> (24 + 10 * i);
    return (uint64_t)1 << (choices % 32) | (uint64_t)1 << (32 + choices / 32 % 32);
}

static inline void bloom_add(uint8_t *filter, size_t size, uint64_t hash) {
    uint8_t *bucket = filter + bloom_bucket(size, hash);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        store_u64(bucket + 8 * i, load_u64(bucket + 8 * i) | bloom_bits(hash, i));
}

static inline bool bloom_may_hold(struct slice filter, uint64_t hash) {
    const uint8_t *bucket = filter.data + bloom_bucket(filter.size, hash);
    uint64_t missing = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) missing |= bloom_bits(hash, i) & ~load_u64(bucket + 8 * i);
    return missing == 0;
}
