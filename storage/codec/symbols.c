#include "storage/codec/symbols.h"

#include "storage/codec/fill.h"
#include "storage/codec/prefetch.h"

void symbols_read(struct reader *in, struct symbols *out) {
    *out = (struct symbols){0};
    size_t count = read_u8(in);
    for (size_t code = 0; code < count; code++) {
        struct slice symbol = read_sized(in);
        in->overrun |= symbol.size > SYMBOL_MAX_SIZE;
        if (in->overrun) return;
        copy_bytes(&out->words[code], symbol.data, symbol.size);
        out->sizes[code] = (uint8_t)symbol.size;
    }
}

void symbols_expand(const struct symbols *symbols, struct slice codes, struct buffer *out) {
    uint8_t *to = buffer_reserve(out, codes.size * SYMBOL_MAX_SIZE);
    for (size_t i = 0; i < codes.size; i++) {
        uint8_t code = codes.data[i];
        if (UNLIKELY(code == SYMBOL_ESCAPE)) {
            *to++ = codes.data[++i];
            continue;
        }
        store_u64(to, symbols->words[code]);
        to += symbols->sizes[code];
    }
    out->size = (size_t)(to - out->data);
}

/* Strings are expanded together, as one run of codes. A loop for each would cost as much again, in
 * the guess at where it ends. */

enum { RUN_CODES = 1024, GROUP_CODES = 8, AFTER_ESCAPE = UINT16_MAX };

/* A bit in each byte that is an escape. */
static inline uint64_t escapes_among(uint64_t codes) {
    return codes & ((codes & 0x7f7f7f7f7f7f7f7f) + 0x0101010101010101) & 0x8080808080808080;
}

/* Sets places[i] to the bytes that come before those of code i, for each i up to and including
 * count. A group is expanded as if it had no escape, and what follows one is then done again. So
 * this reads and writes a group past the end. */
static void expand_groups(const struct symbols *symbols, const uint8_t *codes, size_t count,
                          uint16_t *places, uint8_t *to) {
    const uint8_t *last = codes + count;
    for (size_t place = 0, step; codes <= last; codes += step, places += step) {
        prefetch_ahead(codes);
        prefetch_ahead(to + place);
        uint64_t escapes = escapes_among(load_u64(codes));
        for (size_t i = 0; i < GROUP_CODES; i++) {
            size_t code = codes[i];
            places[i] = (uint16_t)place;
            store_u64(to + place, symbols->words[code]);
            place += symbols->sizes[code];
        }
        step = GROUP_CODES;
        if (LIKELY(!escapes)) continue;
        size_t escape = (size_t)__builtin_ctzll(escapes) / 8;
        place = places[escape];
        to[place++] = codes[escape + 1];
        places[escape + 1] = AFTER_ESCAPE;
        step = escape + 2;
    }
}

/* Turns the ends of at least one string among the codes into their ends in out. False, with nothing
 * appended, if one ends in an escape, as no compressor's does. */
static bool expand_run(const struct symbols *symbols, const uint8_t *codes, size_t count,
                       uint32_t *ends, struct buffer *out) {
    uint16_t places[RUN_CODES + GROUP_CODES + 1];
    size_t size = ends[count - 1], start = out->size;
    expand_groups(symbols, codes, size, places,
                  buffer_reserve(out, (size + GROUP_CODES) * SYMBOL_MAX_SIZE));
    for (size_t i = 0; i < count; i++) {
        uint16_t end = places[ends[i]];
        if (end == AFTER_ESCAPE) return false;
        ends[i] = (uint32_t)(start + end);
    }
    out->size += places[size];
    return true;
}

void symbols_expand_all(const struct symbols *symbols, const struct slice *strings, size_t count,
                        uint32_t *ends, struct buffer *out) {
    uint8_t codes[RUN_CODES + STRING_SLACK];
    for (size_t done = 0, next; done < count; done = next) {
        size_t size = 0;
        for (next = done; next < count && size + strings[next].size <= RUN_CODES; next++) {
            copy_string(codes + size, strings[next]);
            size += strings[next].size;
            ends[next] = (uint32_t)size;
        }
        memset(codes + size, 0, GROUP_CODES + 1);
        if (next > done && expand_run(symbols, codes, next - done, ends + done, out)) continue;
        symbols_expand(symbols, strings[done], out);
        ends[done] = (uint32_t)out->size;
        next = done + 1;
    }
}

void symbols_expand_adjacent(const struct symbols *symbols, const uint8_t *codes,
                             const int64_t *offsets, size_t count, uint32_t *ends,
                             struct buffer *out) {
    for (size_t done = 0, next; done < count; done = next) {
        int64_t start = offsets[done];
        for (next = done; next < count && offsets[next + 1] - start <= RUN_CODES; next++)
            ends[next] = (uint32_t)(offsets[next + 1] - start);
        if (next > done && expand_run(symbols, codes + start, next - done, ends + done, out))
            continue;
        symbols_expand(symbols, slice_of(codes + start, (size_t)(offsets[done + 1] - start)), out);
        ends[done] = (uint32_t)out->size;
        next = done + 1;
    }
}
