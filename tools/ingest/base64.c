#include "tools/ingest/base64.h"

#include "model/text/chars.h"

static int digit_value(uint8_t c) {
    if (is_letter(c)) return c >= 'a' ? c - 'a' + 26 : c - 'A';
    if (is_digit(c)) return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

static struct slice without_padding(struct slice text) {
    if (!text_take_end(&text, "==")) text_take_end(&text, "=");
    return text;
}

bool base64_is_valid(struct slice text) {
    struct slice digits = without_padding(text);
    for (size_t i = 0; i < digits.size; i++)
        if (digit_value(digits.data[i]) < 0) return false;
    return text.size % 4 == 0;
}

struct slice base64_decode(struct slice text, struct arena *arena) {
    struct slice digits = without_padding(text);
    uint8_t *bytes = arena_alloc(arena, text.size / 4 * 3 + 1);
    size_t size = 0;
    uint32_t bits = 0, held = 0;
    for (size_t i = 0; i < digits.size; i++) {
        bits = (bits & 0xff) << 6 | (uint32_t)digit_value(digits.data[i]);
        held += 6;
        if (held < 8) continue;
        held -= 8;
        bytes[size++] = (uint8_t)(bits >> held);
    }
    return slice_of(bytes, size);
}

void put_base64(struct buffer *out, struct slice bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = MIN(bytes.size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++) bits |= (uint32_t)bytes.data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            put_u8(out, i > count ? '=' : (uint8_t)digits[bits >> (18 - 6 * i) & 63]);
    }
}
