#include "lake/parquet/dictionary.h"

#define SPECIALIZED static inline __attribute__((always_inline))

enum {
    SLOTS_PER_ENTRY =
        4, /* At least. A collision is a mispredicted branch, so they should be rare. */
    FIRST_SLOTS = 2048,
    MAX_SLOTS = 128 * 1024,
    MAX_PROBES = 64, /* Only values that were chosen to collide take more. They go without. */
};

static size_t max_slots(const struct dictionary *dictionary) {
    size_t slots = MIN(dictionary->max_bytes / sizeof *dictionary->slots, MAX_SLOTS);
    return (size_t)1 << (63 - __builtin_clzll(slots));
}

void dictionary_init(struct dictionary *dictionary, enum physical physical, size_t max_bytes) {
    *dictionary = (struct dictionary){.max_bytes = max_bytes};
    vector_init(&dictionary->entries, physical, false);
}

void dictionary_release(struct dictionary *dictionary) {
    vector_release(&dictionary->entries);
    free(dictionary->slots);
    dictionary->slots = NULL;
    dictionary->slot_count = 0;
}

size_t dictionary_capacity(const struct dictionary *dictionary) {
    const struct vector *entries = &dictionary->entries;
    size_t by_size = dictionary->max_bytes * entries->count / MAX(vector_size(entries), 1);
    return MIN(by_size, max_slots(dictionary) / SLOTS_PER_ENTRY);
}

static inline uint64_t mix(uint64_t word) {
    unsigned __int128 product = (unsigned __int128)word * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The first bytes of a padded string, as many as fit. */
static inline uint64_t head_of(struct slice value) {
    static const uint64_t masks[] = {0,          0xff,         0xffff,         0xffffff,
                                     0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
                                     ~0UL};
    return load_u64(value.data) & masks[MIN(value.size, 8)];
}

/* In what follows, width is that of the values, or 0 for strings. */

SPECIALIZED struct slice value_at(size_t width, const struct vector *values, size_t i) {
    return width ? slice_of(values->values.data + i * width, width) : cells_string(values, i);
}

SPECIALIZED uint64_t hash_of(size_t width, struct slice value) {
    uint64_t hash = 0;
    if (width)
        memcpy(&hash, value.data, MIN(width, sizeof hash));
    else
        hash = head_of(value) + value.size;
    if (value.size > 8) {
        for (size_t at = 8; at + 8 < value.size; at += 8)
            hash = mix(hash) ^ load_u64(value.data + at);
        hash = mix(hash) ^ load_u64(value.data + value.size - 8);
    }
    hash = mix(hash);
    return hash ^ hash >> 32;
}

SPECIALIZED bool are_equal(size_t width, struct slice a, struct slice b) {
    if (width) return memcmp(a.data, b.data, width) == 0;
    if (a.size != b.size) return false;
    return a.size <= 8 ? head_of(a) == head_of(b) : memcmp(a.data, b.data, a.size) == 0;
}

static void place(struct dictionary *dictionary, size_t entry) {
    const struct vector *entries = &dictionary->entries;
    size_t width = physical_width(entries->physical), mask = dictionary->slot_count - 1;
    size_t at = hash_of(width, value_at(width, entries, entry));
    while (dictionary->slots[at & mask]) at++;
    dictionary->slots[at & mask] = (uint16_t)(entry + 1);
}

static void resize(struct dictionary *dictionary, size_t slot_count) {
    free(dictionary->slots);
    dictionary->slot_count = MIN(slot_count, max_slots(dictionary));
    dictionary->slots = xcalloc(dictionary->slot_count, sizeof *dictionary->slots);
    for (size_t i = 0; i < dictionary->entries.count; i++) place(dictionary, i);
}

static bool add(struct dictionary *dictionary, const struct vector *values, size_t i) {
    struct vector *entries = &dictionary->entries;
    if (entries->count && vector_size(entries) + cells_size(values, i, 1) > dictionary->max_bytes)
        return false;
    if (entries->count * SLOTS_PER_ENTRY == dictionary->slot_count) {
        if (dictionary->slot_count == max_slots(dictionary)) return false;
        resize(dictionary, dictionary->slot_count * 8);
    }
    cells_copy(entries, values, i, 1);
    cells_pad(entries);
    place(dictionary, entries->count - 1);
    return true;
}

/* Numbers values from `first` on, and returns where it met one that is new, or the end. */
SPECIALIZED size_t number_known(size_t width, const struct dictionary *dictionary,
                                const struct vector *values, size_t first,
                                uint16_t *restrict indices, bool *collides) {
    const uint16_t *slots = dictionary->slots;
    size_t mask = dictionary->slot_count - 1;
    for (size_t i = first; i < values->count; i++) {
        struct slice value = value_at(width, values, i);
        size_t start = hash_of(width, value), at = start, slot;
        while ((slot = slots[at & mask]) &&
               UNLIKELY(!are_equal(width, value, value_at(width, &dictionary->entries, slot - 1))))
            *collides |= ++at - start > MAX_PROBES;
        if (UNLIKELY(slot == 0)) return i;
        indices[i] = (uint16_t)(slot - 1);
    }
    return values->count;
}

SPECIALIZED bool number(size_t width, struct dictionary *dictionary, const struct vector *values,
                        uint16_t *indices) {
    bool collides = false;
    for (size_t i = 0;; i++) {
        i = number_known(width, dictionary, values, i, indices, &collides);
        if (i == values->count) return !collides;
        if (collides || !add(dictionary, values, i)) return false;
        indices[i] = (uint16_t)(dictionary->entries.count - 1);
    }
}

bool dictionary_number(struct dictionary *dictionary, const struct vector *values,
                       uint16_t *indices) {
    if (!dictionary->slots) resize(dictionary, FIRST_SLOTS);
    switch (physical_width(values->physical)) {
    case 0: return number(0, dictionary, values, indices);
    case 1: return number(1, dictionary, values, indices);
    case 2: return number(2, dictionary, values, indices);
    case 4: return number(4, dictionary, values, indices);
    case 8: return number(8, dictionary, values, indices);
    default: return number(16, dictionary, values, indices);
    }
}
