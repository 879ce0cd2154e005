/* Writing a sheet: one pass finds the records, and then each column is gathered from them and
 * packed. Whatever would give a row an error of its own, or refuse the request, is left to the
 * cursor, by making no sheet. */
#include "base/bitmap.h"
#include "model/sheet.h"

enum {
    FEWEST_ROWS = 8,
    LIST_SLOT_BITS = 11,
    COPY_UNIT = 64,
    PADDED_WORDS = SHEET_LONGEST_LISTED / 8,
};

struct span {
    uint32_t offset, size;
};

struct packer {
    const struct schema *layout;
    struct row_ops ops;
    struct buffer *out;
    struct row_tally *tally;
    struct arena arena;

    const uint8_t *set;
    uint8_t *any_null; /* A bitmap of columns. */
    size_t count;      /* Of rows. The arrays below have an item for each. */
    uint32_t *bitmaps; /* Where its null bitmap is. */
    /* Its next cell is at its start plus the offset, modulo 2^32. A NULL takes no room, and so
     * moves the start back. */
    uint32_t *starts, offset;
    uint32_t *stand_ins; /* The starts, but that of another row where the cell is NULL. */
    uint8_t *nulls;
    int64_t *values;
    struct span *strings;
};

static void packer_release(struct packer *self) {
    arena_release(&self->arena);
}

static size_t cell_size(const struct column *column) {
    return column->width ?: STRING_CELL_SIZE;
}

#define PER_ROW(self, array, rows)                                                                 \
    ((self)->array = arena_alloc(&(self)->arena, (rows) * sizeof *(self)->array))

/* Records */

/* The bytes that a record's NULLs spare it. */
static size_t note_nulls(struct packer *self, const uint8_t *nulls) {
    size_t columns = self->layout->column_count, spared = 0;
    for (size_t byte = 0; byte < bitmap_size(columns); byte++) {
        unsigned bits = nulls[byte] & self->set[byte];
        self->any_null[byte] |= (uint8_t)bits;
        for (; bits; bits &= bits - 1) {
            size_t index = byte * 8 + (size_t)__builtin_ctz(bits);
            if (index < columns) spared += cell_size(&self->layout->columns[index]);
        }
    }
    return spared;
}

/* Whether the record at that offset starts with the same bytes as the first. */
static inline bool starts_alike(struct slice rows, size_t at, size_t size) {
    if (size > 8 || rows.size - at < 8) return memcmp(rows.data + at, rows.data, size) == 0;
    return (load_u64(rows.data + at) ^ load_u64(rows.data)) << (64 - 8 * size) == 0;
}

static bool find_records(struct packer *self) {
    const struct schema *layout = self->layout;
    struct slice rows = self->ops.rows;
    size_t set_size = bitmap_size(layout->column_count), alike = 1 + set_size;
    size_t header = alike + (layout->has_nullable ? set_size : 0), full = header, least = header;
    if (rows.size < header) return false;
    enum op_type type = op_plain(rows.data[0]);
    self->set = rows.data + 1;
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct column *column = &layout->columns[i];
        bool is_set = bitmap_get(self->set, i);
        /* An upsert that leaves cells as they were is applied a row at a time in any case. */
        if (!is_set && type != OP_INSERT) return false;
        full += is_set ? cell_size(column) : 0;
        least += is_set && !column->nullable ? cell_size(column) : 0;
    }
    size_t most = MIN(rows.size / least, (size_t)ROW_OPS_MAX_ROWS);
    if (most < FEWEST_ROWS || (type != OP_INSERT && type != OP_UPSERT)) return false;

    self->any_null = ARENA_NEW(&self->arena, uint8_t, set_size);
    PER_ROW(self, bitmaps, most);
    PER_ROW(self, starts, most);
    size_t at = 0, count = 0;
    for (; count < most && at + header <= rows.size; count++) {
        if (!starts_alike(rows, at, alike)) return false;
        self->bitmaps[count] = (uint32_t)(at + alike);
        self->starts[count] = (uint32_t)(at + header);
        at += layout->has_nullable ? full - note_nulls(self, rows.data + at + alike) : full;
    }
    self->count = count;
    return at == rows.size && count >= FEWEST_ROWS;
}

/* Numbers */

struct extent {
    int64_t lowest, highest;
};

static const struct extent no_extent = {INT64_MAX, INT64_MIN};

static inline void widen(struct extent *extent, int64_t value) {
    extent->lowest = MIN(extent->lowest, value);
    extent->highest = MAX(extent->highest, value);
}

struct bit_writer {
    uint8_t *at;
    uint64_t pending;
    size_t used; /* Bits of that, below 8. */
};

/* Stores a whole word each time, and so takes no branch. */
static inline void put_bits(struct bit_writer *out, uint64_t value, size_t bits) {
    out->pending |= value << out->used;
    store_u64(out->at, out->pending);
    size_t used = out->used + bits;
    out->at += used / 8;
    out->pending >>= used / 8 * 8;
    out->used = used % 8;
}

/* Each put waits for the last, so a group of neighbours is first joined into one number. Gives how
 * many values are done. */
static inline size_t put_groups(struct bit_writer *out, const int64_t *values, size_t count,
                                uint64_t base, unsigned bits, size_t group) {
    uint64_t factor = (uint64_t)1 << bits, bases = 0;
    for (size_t i = 0; i < group; i++) bases = bases * factor + base;
    size_t done = 0;
    for (; done + group <= count; done += group) {
        uint64_t joined = 0;
#pragma GCC unroll 8
        for (size_t i = 1; i <= group; i++)
            joined = joined * factor + (uint64_t)values[done + group - i];
        put_bits(out, joined - bases, group * bits);
    }
    return done;
}

static void pack_bits(uint8_t *to, const int64_t *values, size_t count, uint64_t base,
                      unsigned bits) {
    struct bit_writer out = {.at = to};
    size_t done = 0;
    if (bits <= SHEET_MAX_PACKED_BITS / 8)
        done = put_groups(&out, values, count, base, bits, 8);
    else if (bits <= SHEET_MAX_PACKED_BITS / 4)
        done = put_groups(&out, values, count, base, bits, 4);
    else if (bits <= SHEET_MAX_PACKED_BITS / 2)
        done = put_groups(&out, values, count, base, bits, 2);
    for (; done < count; done++) put_bits(&out, (uint64_t)values[done] - base, bits);
}

static void put_numbers(struct buffer *out, const int64_t *values, size_t count,
                        struct extent extent) {
    uint64_t base = (uint64_t)extent.lowest, range = (uint64_t)extent.highest - base;
    unsigned bits = range ? 64 - (unsigned)__builtin_clzll(range) : 0;
    if (bits > SHEET_MAX_PACKED_BITS) bits = 64;
    put_u8(out, (uint8_t)bits);
    put_varint(out, base);
    uint8_t *at = buffer_reserve(out, bitmap_size(count * bits) + sizeof(uint64_t));
    out->size += bitmap_size(count * bits);
    if (bits == 64) {
        for (size_t i = 0; i < count; i++) store_u64(at + 8 * i, (uint64_t)values[i] - base);
    } else if (bits > 0) {
        pack_bits(at, values, count, base, bits);
    }
}

/* Fixed types. A float goes as the integer that has its bits. */

static inline int64_t load_signed(const uint8_t *at, size_t width) {
    switch (width) {
    case 1: return (int8_t)*at;
    case 2: return (int16_t)load_u16(at);
    case 4: return (int32_t)load_u32(at);
    default: return (int64_t)load_u64(at);
    }
}

static inline struct extent gather(const struct packer *self, const uint32_t *starts,
                                   uint32_t offset, size_t width) {
    const uint8_t *rows = self->ops.rows.data;
    int64_t *values = self->values;
    struct extent extent = no_extent;
    for (size_t i = 0, count = self->count; i < count; i++) {
        int64_t value = load_signed(rows + (uint32_t)(starts[i] + offset), width);
        values[i] = value;
        widen(&extent, value);
    }
    return extent;
}

/* Takes up to 8 bytes of each cell, from `skipped` on. Without starts, all are NULL. */
static void pack_fixed(struct packer *self, const struct column *column, const uint32_t *starts,
                       uint32_t skipped) {
    uint32_t offset = self->offset + skipped;
    struct extent extent = {0};
    switch (starts ? column->width : 0) { /* So that each copy of the loop has a constant width. */
    case 0: break;
    case 1: extent = gather(self, starts, offset, 1); break;
    case 2: extent = gather(self, starts, offset, 2); break;
    case 4: extent = gather(self, starts, offset, 4); break;
    default: extent = gather(self, starts, offset, 8); break;
    }
    if (column->type == TYPE_BOOL && (extent.lowest < 0 || extent.highest > 1)) {
        for (size_t i = 0; i < self->count; i++) self->values[i] = self->values[i] != 0;
        extent = (struct extent){0, 1};
    }
    put_numbers(self->out, self->values, self->count, extent);
}

/* Strings */

/* A short string, filled up with zeros. */
struct padded {
    uint64_t words[PADDED_WORDS];
    uint64_t size;
};

/* Fills in so many words, and leaves the rest zero. No branch depends on the size, but for the last
 * few strings of a request. */
static inline struct padded pad(struct slice indirect, struct span string, size_t words) {
    static const uint64_t masks[2 * PADDED_WORDS] = {[0 ... PADDED_WORDS - 1] = UINT64_MAX};
    uint8_t copy[SHEET_LONGEST_LISTED];
    const uint8_t *from = copy, *mask = (const uint8_t *)masks + SHEET_LONGEST_LISTED - string.size;
    if (LIKELY(indirect.size - string.offset >= SHEET_LONGEST_LISTED)) {
        from = indirect.data + string.offset;
    } else {
        memset(copy, 0, sizeof copy);
        if (string.size) memcpy(copy, indirect.data + string.offset, string.size);
    }
    struct padded padded = {.size = string.size};
#pragma GCC unroll 4
    for (size_t i = 0; i < words; i++)
        padded.words[i] = load_u64(from + 8 * i) & load_u64(mask + 8 * i);
    return padded;
}

static inline size_t first_slot(struct padded string) {
    const uint64_t *words = string.words;
    uint64_t hash = (words[0] + string.size) * 0x9e3779b97f4a7c15 + words[1] * 0xbf58476d1ce4e5b9 +
                    words[2] * 0x94d049bb133111eb + words[3] * 0xc6a4a7935bd1e995;
    return hash >> (64 - LIST_SLOT_BITS);
}

static inline bool padded_equal(const struct padded *a, struct padded b, size_t words) {
    uint64_t differs = a->size ^ b.size;
#pragma GCC unroll 4
    for (size_t i = 0; i < words; i++) differs |= a->words[i] ^ b.words[i];
    return !differs;
}

static inline __attribute__((always_inline)) size_t list_as_words(const struct packer *self,
                                                                  struct span *list, size_t words) {
    struct padded known[SHEET_MAX_LISTED];
    uint16_t slots[1 << LIST_SLOT_BITS] = {0}; /* A place in the list, plus one. */
    size_t count = self->count, listed = 0, most = MIN(count / 2, (size_t)SHEET_MAX_LISTED);
    struct slice indirect = self->ops.indirect;
    for (size_t i = 0; i < count; i++) {
        struct padded string = pad(indirect, self->strings[i], words);
        size_t slot = first_slot(string);
        while (slots[slot] && !padded_equal(&known[slots[slot] - 1], string, words))
            slot = (slot + 1) % COUNT_OF(slots);
        if (UNLIKELY(!slots[slot])) {
            if (listed == most) return 0;
            known[listed] = string;
            list[listed] = self->strings[i];
            slots[slot] = (uint16_t)++listed;
        }
        self->values[i] = slots[slot] - 1;
    }
    return listed;
}

/* Lists the distinct strings, and numbers each row's in values. Gives 0 if they are too many, or
 * too long. */
static size_t list_distinct(const struct packer *self, size_t longest, struct span *list) {
    if (longest <= sizeof(uint64_t)) return list_as_words(self, list, 1);
    return longest <= SHEET_LONGEST_LISTED ? list_as_words(self, list, PADDED_WORDS) : 0;
}

/* sizes is room for a number for each string. */
static void put_strings(struct packer *self, const struct span *strings, size_t count,
                        int64_t *sizes) {
    struct extent extent = no_extent;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        sizes[i] = strings[i].size;
        widen(&extent, strings[i].size);
        total += strings[i].size;
    }
    put_varint(self->out, count);
    put_numbers(self->out, sizes, count, extent);

    struct slice indirect = self->ops.indirect;
    uint8_t *to = buffer_reserve(self->out, total + COPY_UNIT);
    self->out->size += total;
    for (const struct span *string = strings; total && string < strings + count; string++) {
        if (string->size <= COPY_UNIT && indirect.size - string->offset >= COPY_UNIT)
            memcpy(to, indirect.data + string->offset, COPY_UNIT); /* No call, and no loop. */
        else
            memcpy(to, indirect.data + string->offset, string->size);
        to += string->size;
    }
}

static bool pack_strings(struct packer *self, const uint8_t *nulls) {
    const uint8_t *rows = self->ops.rows.data;
    size_t count = self->count, room = self->ops.indirect.size;
    uint64_t total = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = 0, size = 0;
        if (!nulls || !nulls[i]) {
            const uint8_t *cell = rows + (uint32_t)(self->starts[i] + self->offset);
            offset = load_u64(cell);
            size = load_u64(cell + 8);
        }
        if (offset > room || size > room - offset) return false;
        self->strings[i] = (struct span){(uint32_t)offset, (uint32_t)size};
        total += size;
        longest = MAX(longest, size);
    }
    /* Rows can share their strings, and the sheet would repeat them. */
    self->tally->string_bytes += total;
    if (longest > SCHEMA_MAX_CELL || self->tally->string_bytes > room) return false;

    struct span list[SHEET_MAX_LISTED];
    int64_t sizes[SHEET_MAX_LISTED];
    size_t listed = list_distinct(self, longest, list);
    if (listed) {
        put_strings(self, list, listed, sizes);
        put_numbers(self->out, self->values, count, (struct extent){0, (int64_t)listed - 1});
    } else {
        put_strings(self, self->strings, count, self->values);
    }
    return true;
}

/* Columns */

/* Returns the starts to gather values from, or NULL if there is no value. */
static const uint32_t *pack_nulls(struct packer *self, size_t index) {
    struct extent extent = no_extent;
    uint32_t stand_in = 0;
    for (size_t i = 0; i < self->count; i++) {
        bool is_null = bitmap_get(self->ops.rows.data + self->bitmaps[i], index);
        self->values[i] = self->nulls[i] = is_null;
        widen(&extent, is_null);
        stand_in = is_null ? stand_in : self->starts[i];
    }
    put_numbers(self->out, self->values, self->count, extent);
    for (size_t i = 0; i < self->count; i++)
        self->stand_ins[i] = self->nulls[i] ? stand_in : self->starts[i];
    return extent.lowest ? NULL : self->stand_ins;
}

static bool pack_column(struct packer *self, size_t index) {
    const struct column *column = &self->layout->columns[index];
    bool has_nulls = bitmap_get(self->any_null, index);
    if (has_nulls && !column->nullable) return false;
    const uint32_t *starts = has_nulls ? pack_nulls(self, index) : self->starts;
    if (column->nullable && !has_nulls) put_numbers(self->out, NULL, 0, (struct extent){0});

    if (!column->width && !pack_strings(self, has_nulls ? self->nulls : NULL)) return false;
    for (uint32_t skipped = 0; skipped < column->width; skipped += 8)
        pack_fixed(self, column, starts, skipped);

    uint32_t size = (uint32_t)cell_size(column);
    self->offset += size;
    for (size_t i = 0; has_nulls && i < self->count; i++) self->starts[i] -= self->nulls[i] * size;
    return true;
}

/* Gives up as soon as out reaches the limit, since NULLs can make a sheet far larger than its
 * records. */
static bool pack_columns(struct packer *self, size_t limit) {
    PER_ROW(self, stand_ins, self->count);
    PER_ROW(self, nulls, self->count);
    PER_ROW(self, values, self->count);
    PER_ROW(self, strings, self->count);
    size_t columns = self->layout->column_count;
    put_u8(self->out, self->ops.rows.data[0]);
    put_varint(self->out, self->count);
    put_bytes(self->out, slice_of(self->set, bitmap_size(columns)));
    for (size_t i = 0; i < columns; i++)
        if (bitmap_get(self->set, i) && (self->out->size >= limit || !pack_column(self, i)))
            return false;
    put_zeros(self->out, SHEET_PADDING);
    return self->out->size < limit;
}

bool sheet_pack(const struct schema *layout, struct row_ops ops, struct buffer *out,
                struct row_tally *tally) {
    struct packer self CLEANUP(packer_release) = {layout, ops, out, .tally = tally};
    size_t start = out->size, size = ops.rows.size + ops.indirect.size;
    if (size > UINT32_MAX || !find_records(&self)) return false;
    *tally = (struct row_tally){.count = self.count};
    buffer_reserve(out, ops.rows.size / 2 + ops.indirect.size); /* A guess, to spare regrowing. */
    if (pack_columns(&self, start + size)) return true;
    out->size = start;
    return false;
}
