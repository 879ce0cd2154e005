/* Every constant here is protocol. */
#include "model/bloom.h"

enum { WORDS = BLOOM_BLOCK_SIZE / sizeof(uint32_t) };

static inline uint64_t mix(uint64_t word) {
    word = (word ^ word >> 23) * 0x2127599bf4325c37;
    return word ^ word >> 47;
}

/* Zilong Tan's fast-hash, folded to 32 bits. */
static inline uint32_t hash_value(struct slice value, uint32_t seed) {
    static const uint32_t stands_for_empty = 0x7dca7eee;
    const uint64_t multiplier = 0x880355f21e6d1965;
    if (value.size == 0) value = slice_of(&stands_for_empty, sizeof stands_for_empty);
    uint64_t hash = seed ^ (value.size * multiplier), tail = 0;
    size_t whole = value.size / 8 * 8;
    for (size_t i = 0; i < whole; i += 8)
        hash = (hash ^ mix(load_u64(value.data + i))) * multiplier;
    for (size_t i = value.size; i > whole; i--) tail = tail << 8 | value.data[i - 1];
    if (value.size > whole) hash = (hash ^ mix(tail)) * multiplier;
    hash = mix(hash);
    return (uint32_t)(hash - (hash >> 32));
}

static inline const uint8_t *block_of(const struct value_bloom *bloom, uint32_t hash) {
    uint64_t spread = ((uint64_t)hash * 0x7850f11ec6d14889 + 0x6773610597ca4c63) >> 32;
    return bloom->bits.data + (spread * BLOOM_BLOCK_SIZE & (bloom->bits.size - 1));
}

static inline uint32_t bit_of(uint32_t hash, size_t word) {
    static const uint32_t salts[WORDS] = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                          0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};
    return (uint32_t)1 << (hash * salts[word] >> 27);
}

bool value_bloom_has(const struct value_bloom *bloom, struct slice value) {
    uint32_t hash = hash_value(value, bloom->seed), missing = 0;
    const uint8_t *block = block_of(bloom, hash);
    for (size_t i = 0; i < WORDS; i++) missing |= bit_of(hash, i) & ~load_u32(block + 4 * i);
    return missing == 0;
}

void value_bloom_add(const struct value_bloom *bloom, struct slice value) {
    uint32_t hash = hash_value(value, bloom->seed);
    uint8_t *block = (uint8_t *)block_of(bloom, hash);
    for (size_t i = 0; i < WORDS; i++)
        store_u32(block + 4 * i, load_u32(block + 4 * i) | bit_of(hash, i));
}
