/* A group's key is a fixed number of 64-bit words, so one hash table serves every type, and a
 * chunk's keys are made a column at a time.
 *
 *     a number              its narrow form; a PHYS_I128 takes two words
 *     a string of 0 to 7    those bytes, and their count in the top byte
 *     a longer string       its number in a dictionary, and LONG_TEXT in the top byte
 *     NULL                  zeros, and a bit in one more word at the end */
#include "model/aggregate/groups.h"

#include "base/checksum.h"
#include "base/vec.h"
#include "model/aggregate/aggregation.h"

enum {
    LONG_TEXT = 8,
    SIZE_SHIFT = 56,
    TEXT_OVERHEAD = 128, /* Of a string in the dictionary. */
    LABEL_BYTES = 24,
    LABEL_BITS = 8,
    SPARSE_SLOTS = 1 << 15,  /* Up to here, room is cheaper than a mispredicted collision. */
    MAX_SORTED_GROUPS = 128, /* With more, sorting makes runs too short to pay for it. */
};

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* A cached entry of the dictionary, for a string that its size and three of its words spell out. */
struct label {
    uint64_t parts[4];
    uint64_t word;
};

struct groups {
    const struct column *columns;
    size_t column_count;
    size_t first_words[AGGREGATION_MAX_GROUP_COLUMNS]; /* Of each column, in a key. */
    size_t width;
    bool has_nullable;
    uint64_t seed;

    size_t count;
    VEC(uint64_t) keys;
    uint32_t *slots; /* A group's number plus one, or 0. At most half are taken. */
    unsigned slot_bits;

    struct map
        words; /* The dictionary: a string's seeded hash, or the next free number -> its word. */
    VEC(struct slice) texts;
    struct arena arena;
    size_t text_bytes;
    struct label labels[1 << LABEL_BITS];

    /* Of the chunk. */
    struct runs runs;
    uint32_t numbers[CHUNK_ROWS];
    uint16_t places[CHUNK_ROWS];
    uint64_t chunk_keys[];
};

static size_t words_in(const struct column *column) {
    return column->physical == PHYS_I128 ? 2 : 1;
}

struct groups *groups_new(const struct column *columns, size_t count, uint64_t seed) {
    size_t width = 0;
    bool has_nullable = false;
    for (size_t i = 0; i < count; i++) {
        width += words_in(&columns[i]);
        has_nullable |= columns[i].nullable;
    }
    width += has_nullable;
    struct groups *groups = xcalloc(1, sizeof *groups + width * CHUNK_ROWS * sizeof(uint64_t));
    groups->columns = columns;
    groups->column_count = count;
    groups->width = width;
    groups->seed = seed;
    groups->has_nullable = has_nullable;
    for (size_t i = 1; i < count; i++)
        groups->first_words[i] = groups->first_words[i - 1] + words_in(&columns[i - 1]);
    for (size_t row = 0; row < CHUNK_ROWS; row++) groups->runs.rows[row] = (uint16_t)row;
    return groups;
}

void groups_free(struct groups *groups) {
    VEC_RELEASE(&groups->keys);
    free(groups->slots);
    map_release(&groups->words);
    VEC_RELEASE(&groups->texts);
    arena_release(&groups->arena);
    free(groups);
}

size_t groups_count(const struct groups *groups) {
    return groups->count;
}

size_t groups_size(const struct groups *groups) {
    size_t slots = 4 * sizeof *groups->slots;
    return groups->count * (groups->width * sizeof(uint64_t) + slots) + groups->text_bytes;
}

size_t groups_fixed_size(const struct groups *groups) {
    size_t slots = groups->slots ? MIN((size_t)1 << groups->slot_bits, (size_t)SPARSE_SLOTS) : 0;
    return sizeof *groups + 2 * groups->width * CHUNK_ROWS * sizeof(uint64_t) +
           slots * sizeof *groups->slots;
}

/* From rows to keys */

static inline bool words_equal(const uint64_t *a, const uint64_t *b, size_t count) {
    uint64_t difference = 0;
    for (size_t i = 0; i < count; i++) difference |= a[i] ^ b[i];
    return difference == 0;
}

static struct slice text_of(const struct groups *groups, const uint64_t *word) {
    size_t size = *word >> SIZE_SHIFT;
    return size == LONG_TEXT ? groups->texts.items[(uint32_t)*word] : slice_of(word, size);
}

/* A map's own hash has no seed, so it is not given the text. */
static uint64_t dictionary_word(struct groups *groups, struct slice text) {
    uint64_t hash = checksum_seeded(text, groups->seed), *word;
    for (; (word = map_get(&groups->words, slice_of(&hash, sizeof hash))); hash++)
        if (slice_equal(text_of(groups, word), text)) return *word;
    word = ARENA_NEW(&groups->arena, uint64_t, 1);
    *word = (uint64_t)LONG_TEXT << SIZE_SHIFT | groups->texts.count;
    map_put(&groups->words, slice_of(&hash, sizeof hash), word);
    VEC_PUSH(&groups->texts, arena_copy(&groups->arena, text));
    groups->text_bytes += text.size + TEXT_OVERHEAD;
    return *word;
}

static inline uint64_t long_text_word(struct groups *groups, struct slice text) {
    if (text.size > LABEL_BYTES) return dictionary_word(groups, text);
    size_t last = text.size - sizeof(uint64_t);
    uint64_t parts[] = {load_u64(text.data), load_u64(text.data + last / 2),
                        load_u64(text.data + last), text.size};
    uint64_t hash = (parts[0] + 3 * parts[1] + 5 * parts[2] + parts[3]) * GOLDEN_RATIO;
    struct label *label = &groups->labels[hash >> (64 - LABEL_BITS)];
    if (UNLIKELY(!words_equal(label->parts, parts, COUNT_OF(parts)))) {
        memcpy(label->parts, parts, sizeof parts);
        label->word = dictionary_word(groups, text);
    }
    return label->word;
}

/* For a column of one-letter codes. False, with nothing done, for any other. */
static bool put_letters(const struct vector *vector, struct chunk chunk, size_t width,
                        uint64_t *words) {
    const uint32_t *offsets = (const uint32_t *)vector->values.data + chunk.first;
    if (offsets[chunk.count] - offsets[0] != chunk.count) return false;
    uint32_t other_sizes = 0;
    for (size_t row = 0; row < chunk.count; row++)
        other_sizes |= offsets[row + 1] - offsets[row] - 1;
    if (other_sizes) return false;
    const uint8_t *letters = vector->bytes.data + offsets[0];
    for (size_t row = 0; row < chunk.count; row++)
        words[row * width] = letters[row] | (uint64_t)1 << SIZE_SHIFT;
    return true;
}

/* All strings are first taken for short ones, since a branch on their size would be mispredicted.
 * That reads a whole word, which the last few do not allow. */
static void put_texts(struct groups *groups, const struct vector *vector, struct chunk chunk,
                      uint64_t *words) {
    static const uint64_t masks[LONG_TEXT] = {
        0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff};
    const uint32_t *offsets = (const uint32_t *)vector->values.data + chunk.first;
    const uint8_t *bytes = vector->bytes.data;
    size_t width = groups->width, rows = chunk.count;
    for (; rows && offsets[rows - 1] + sizeof *words > vector->bytes.size; rows--) {
        uint64_t size = offsets[rows] - offsets[rows - 1], word = size << SIZE_SHIFT;
        copy_bytes(&word, bytes + offsets[rows - 1], size);
        words[(rows - 1) * width] = word;
    }
    uint64_t all_sizes = 0;
    for (size_t row = 0; row < rows; row++) {
        uint64_t size = offsets[row + 1] - offsets[row];
        words[row * width] =
            (load_u64(bytes + offsets[row]) & masks[size % LONG_TEXT]) | size << SIZE_SHIFT;
        all_sizes |= size;
    }
    if (all_sizes < LONG_TEXT) return;

    uint16_t *long_rows = groups->places;
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) {
        long_rows[count] = (uint16_t)row;
        count += offsets[row + 1] - offsets[row] >= LONG_TEXT;
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t *at = &offsets[long_rows[i]];
        words[long_rows[i] * width] =
            long_text_word(groups, slice_of(bytes + at[0], at[1] - at[0]));
    }
}

static void put_numbers(size_t width, const struct vector *vector, struct chunk chunk,
                        union chunk_room *room, uint64_t *word) {
    if (vector->physical == PHYS_I128) {
        const __int128 *values = chunk_wide(chunk, vector, room);
        for (size_t row = 0; row < chunk.count; row++)
            memcpy(&word[row * width], &values[row], sizeof *values);
        return;
    }
    const int64_t *values = chunk_narrow(chunk, vector, room);
    int64_t as_zero =
        vector->physical == PHYS_F32 || vector->physical == PHYS_F64 ? NARROW_MINUS_ZERO : 0;
    for (size_t row = 0; row < chunk.count; row++)
        word[row * width] = (uint64_t)(values[row] == as_zero ? 0 : values[row]);
}

/* A NULL's value is zero, or empty, so its words are zeros already. */
static void put_nulls(struct groups *groups, const struct vector *vectors, struct chunk chunk) {
    size_t width = groups->width;
    uint64_t *word = groups->chunk_keys + width - 1;
    for (size_t row = 0; row < chunk.count; row++) word[row * width] = 0;
    for (size_t i = 0; i < groups->column_count; i++) {
        if (!chunk_has_nulls(chunk, &vectors[i])) continue;
        const uint8_t *valid = vectors[i].valid.data + chunk.first / 8;
        for (size_t row = 0; row < chunk.count; row++)
            word[row * width] |= (uint64_t)!bitmap_get(valid, row) << i;
    }
}

static void make_keys(struct groups *groups, const struct vector *vectors, struct chunk chunk,
                      union chunk_room *room) {
    for (size_t i = 0; i < groups->column_count; i++) {
        uint64_t *word = groups->chunk_keys + groups->first_words[i];
        if (vectors[i].physical != PHYS_BYTES)
            put_numbers(groups->width, &vectors[i], chunk, room, word);
        else if (!put_letters(&vectors[i], chunk, groups->width, word))
            put_texts(groups, &vectors[i], chunk, word);
    }
    if (groups->has_nullable) put_nulls(groups, vectors, chunk);
}

/* From keys to groups */

/* Both halves of each product count. In the low one alone, a word's top bit would change just one
 * bit whatever the seed, and the next word could change it back. */
static inline uint64_t hash_key(const uint64_t *key, size_t width, uint64_t seed) {
    uint64_t hash = seed;
    for (size_t i = 0; i < width; i++) {
        unsigned __int128 product = (unsigned __int128)(hash ^ key[i]) * GOLDEN_RATIO;
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return hash * GOLDEN_RATIO;
}

static size_t home_slot(const struct groups *groups, size_t number) {
    const uint64_t *key = &groups->keys.items[number * groups->width];
    return hash_key(key, groups->width, groups->seed) >> (64 - groups->slot_bits);
}

size_t groups_collisions(const struct groups *groups) {
    size_t collisions = 0, last_slot = ((size_t)1 << groups->slot_bits) - 1;
    for (size_t slot = 0; groups->slots && slot <= last_slot; slot++)
        if (groups->slots[slot])
            collisions += (slot - home_slot(groups, groups->slots[slot] - 1)) & last_slot;
    return collisions;
}

/* Makes room for a whole chunk of new groups, so that the search never has to. */
static void reserve(struct groups *groups, size_t rows) {
    size_t width = groups->width;
    VEC_RESERVE(&groups->keys, rows * width);
    unsigned bits = groups->slot_bits;
    size_t wanted = MAX(2 * (groups->count + rows), MIN(16 * groups->count, (size_t)SPARSE_SLOTS));
    while (((size_t)1 << bits) < wanted) bits++;
    if (bits == groups->slot_bits) return;
    CHECK(bits <= 32);
    free(groups->slots);
    groups->slots = xcalloc((size_t)1 << bits, sizeof *groups->slots);
    groups->slot_bits = bits;
    for (size_t number = 0; number < groups->count; number++) {
        size_t slot = home_slot(groups, number);
        while (groups->slots[slot]) slot = (slot + 1) & (((size_t)1 << bits) - 1);
        groups->slots[slot] = (uint32_t)number + 1;
    }
}

/* Gives what its slot is to hold. */
static uint32_t add_group(struct groups *groups, const uint64_t *key) {
    memcpy(groups->keys.items + groups->keys.count, key, groups->width * sizeof *key);
    groups->keys.count += groups->width;
    for (size_t i = 0; i < groups->column_count; i++)
        if (groups->columns[i].physical == PHYS_BYTES)
            groups->text_bytes += text_of(groups, &key[groups->first_words[i]]).size;
    return (uint32_t)++groups->count;
}

static inline __attribute__((always_inline)) void number_keys(struct groups *groups, size_t rows,
                                                              size_t width) {
    uint32_t *slots = groups->slots;
    const uint64_t *known = groups->keys.items, *key = groups->chunk_keys;
    uint64_t seed = groups->seed;
    unsigned shift = 64 - groups->slot_bits;
    size_t last_slot = ((size_t)1 << groups->slot_bits) - 1;
    for (size_t row = 0; row < rows; row++, key += width) {
        for (size_t slot = hash_key(key, width, seed) >> shift;; slot = (slot + 1) & last_slot) {
            if (UNLIKELY(!slots[slot])) slots[slot] = add_group(groups, key);
            uint32_t number = slots[slot] - 1;
            groups->numbers[row] = number;
            if (LIKELY(words_equal(&known[number * width], key, width))) break;
        }
    }
}

/* A counting sort, to a run for each group. */
static void sort_rows(struct groups *groups, size_t rows) {
    struct runs *runs = &groups->runs;
    const uint32_t *numbers = groups->numbers;
    uint32_t sizes[MAX_SORTED_GROUPS] = {0}, starts[MAX_SORTED_GROUPS];
    for (size_t row = 0; row < rows; row++) groups->places[row] = (uint16_t)sizes[numbers[row]]++;
    size_t count = 0;
    for (uint32_t number = 0; number < groups->count; number++) {
        starts[number] = runs->starts[count];
        runs->groups[count] = number;
        runs->starts[count + 1] = (uint16_t)(starts[number] + sizes[number]);
        count += sizes[number] > 0;
    }
    runs->count = count;
    for (size_t row = 0; row < rows; row++)
        runs->rows[starts[numbers[row]] + groups->places[row]] = (uint16_t)row;
}

/* Takes the runs as they lie. */
static void leave_rows(struct groups *groups, size_t rows) {
    struct runs *runs = &groups->runs;
    const uint32_t *numbers = groups->numbers;
    size_t count = 1;
    runs->groups[0] = numbers[0];
    for (size_t row = 1; row < rows; row++) {
        runs->groups[count] = numbers[row];
        runs->starts[count] = (uint16_t)row;
        count += numbers[row] != numbers[row - 1];
    }
    runs->starts[count] = (uint16_t)rows;
    runs->count = count;
    for (size_t row = 0; row < rows; row++) runs->rows[row] = (uint16_t)row;
}

const struct runs *groups_find_runs(struct groups *groups, const struct vector *vectors,
                                    struct chunk chunk, union chunk_room *room) {
    CHECK(chunk.count > 0 && chunk.count <= CHUNK_ROWS);
    if (groups->column_count == 0) {
        groups->count = groups->runs.count = 1;
        groups->runs.starts[1] = (uint16_t)chunk.count;
        return &groups->runs;
    }
    make_keys(groups, vectors, chunk, room);
    reserve(groups, chunk.count);
    switch (groups->width) {
    case 1: number_keys(groups, chunk.count, 1); break;
    case 2: number_keys(groups, chunk.count, 2); break;
    case 3: number_keys(groups, chunk.count, 3); break;
    default: number_keys(groups, chunk.count, groups->width);
    }
    (groups->count <= MAX_SORTED_GROUPS ? sort_rows : leave_rows)(groups, chunk.count);
    return &groups->runs;
}

/* From groups to values */

static const uint64_t *word_of(const struct groups *groups, uint32_t number, size_t column) {
    const uint64_t *key = &groups->keys.items[number * groups->width];
    bool is_null = groups->has_nullable && (key[groups->width - 1] >> column) & 1;
    return is_null ? NULL : &key[groups->first_words[column]];
}

static __int128 number_of(const uint64_t *word, enum physical physical) {
    return physical == PHYS_I128 ? value_to_integer(slice_of(word, 2 * sizeof *word))
                                 : (int64_t)*word;
}

void groups_append_values(const struct groups *groups, const uint32_t *numbers, size_t count,
                          struct vector *vectors) {
    for (size_t column = 0; column < groups->column_count; column++) {
        struct vector *vector = &vectors[column];
        for (size_t i = 0; i < count; i++) {
            const uint64_t *word = word_of(groups, numbers[i], column);
            if (!word)
                vector_append(vector, cell_null());
            else if (vector->physical == PHYS_BYTES)
                vector_append(vector, cell_of(text_of(groups, word)));
            else
                vector_append_number(vector, number_of(word, vector->physical));
        }
    }
}

int groups_compare(const struct groups *groups, uint32_t a, uint32_t b) {
    int order = 0;
    for (size_t column = 0; column < groups->column_count && !order; column++) {
        const uint64_t *x = word_of(groups, a, column), *y = word_of(groups, b, column);
        enum physical physical = groups->columns[column].physical;
        if (!x || !y)
            order = COMPARE(x == NULL, y == NULL);
        else if (physical == PHYS_BYTES)
            order = slice_compare(text_of(groups, x), text_of(groups, y));
        else
            order = COMPARE(number_of(x, physical), number_of(y, physical));
    }
    return order;
}
