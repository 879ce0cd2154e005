#include "storage/codec/symbols.h"

#include "storage/codec/fill.h"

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

/* Expands as many of the first strings as fit in one run of codes, and gives how many. A loop for
 * each would cost as much again, in the guess at where it ends. */
static size_t expand_joined(const struct symbols *symbols, const struct slice *strings,
                            size_t count, uint32_t *ends, struct buffer *out) {
    enum { JOINED_CODES = 1024, AFTER_ESCAPE = UINT16_MAX };
    uint8_t codes[JOINED_CODES + STRING_SLACK];
    size_t size = 0, taken = 0;
    for (; taken < count && size + strings[taken].size <= JOINED_CODES; taken++) {
        copy_string(codes + size, strings[taken]);
        size += strings[taken].size;
        ends[taken] = (uint32_t)size;
    }
    codes[size] = 0;

    uint16_t places[JOINED_CODES + 1]; /* By code: the bytes that come before its own. */
    uint8_t *to = buffer_reserve(out, size * SYMBOL_MAX_SIZE);
    size_t place = 0, i = 0;
    for (; i < size; i++) {
        uint8_t code = codes[i];
        places[i] = (uint16_t)place;
        if (UNLIKELY(code == SYMBOL_ESCAPE)) {
            places[++i] = AFTER_ESCAPE;
            to[place++] = codes[i];
            continue;
        }
        store_u64(to + place, symbols->words[code]);
        place += symbols->sizes[code];
    }
    if (i == size) places[size] = (uint16_t)place;

    for (size_t string = 0; string < taken; string++) {
        uint16_t end = places[ends[string]];
        if (end == AFTER_ESCAPE) return 0; /* No compressor ends a string so. */
        ends[string] = (uint32_t)(out->size + end);
    }
    out->size += place;
    return taken;
}

void symbols_expand_all(const struct symbols *symbols, const struct slice *strings, size_t count,
                        uint32_t *ends, struct buffer *out) {
    for (size_t done = 0; done < count;) {
        size_t taken = expand_joined(symbols, strings + done, count - done, ends + done, out);
        done += taken;
        if (taken) continue;
        symbols_expand(symbols, strings[done], out);
        ends[done++] = (uint32_t)out->size;
    }
}
