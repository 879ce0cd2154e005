#include "base/base64url.h"

static const char DIGITS[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

void put_base64url(struct buffer *out, struct slice bytes) {
    uint32_t bits = 0, held = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        bits = bits << 8 | bytes.data[i];
        for (held += 8; held >= 6; held -= 6) put_u8(out, (uint8_t)DIGITS[bits >> (held - 6) & 63]);
    }
    if (held) put_u8(out, (uint8_t)DIGITS[bits << (6 - held) & 63]);
}

bool base64url_decode(struct slice text, struct arena *arena, struct slice *out) {
    uint8_t *bytes = arena_alloc(arena, text.size);
    uint32_t bits = 0, held = 0;
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(DIGITS, text.data[i], sizeof DIGITS);
        if (!digit) return false;
        bits = bits << 6 | (uint32_t)(digit - DIGITS);
        held += 6;
        if (held < 8) continue;
        held -= 8;
        bytes[size++] = (uint8_t)(bits >> held);
    }
    *out = slice_of(bytes, size);
    return held < 6 && (bits & ((1U << held) - 1)) == 0;
}
