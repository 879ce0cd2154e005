#include "base/url.h"

#include "base/text.h"

static const char *encode(struct arena *arena, const char *text, const char *kept_marks) {
    static const char digits[] = "0123456789ABCDEF";
    char *encoded = arena_alloc(arena, 3 * strlen(text) + 1), *out = encoded;
    for (; *text; text++) {
        uint8_t byte = (uint8_t)*text, lower = byte | 0x20;
        if ((lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') ||
            strchr(kept_marks, byte)) {
            *out++ = *text;
        } else {
            *out++ = '%';
            *out++ = digits[byte >> 4];
            *out++ = digits[byte & 15];
        }
    }
    *out = '\0';
    return encoded;
}

const char *url_encode(struct arena *arena, const char *text) {
    return encode(arena, text, "-._~");
}

const char *url_encode_path(struct arena *arena, const char *path) {
    return encode(arena, path, "-._~/");
}

static int hex_value(uint8_t digit) {
    if (digit >= '0' && digit <= '9') return digit - '0';
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

const char *url_decode(struct arena *arena, struct slice text, enum url_plus plus) {
    char *decoded = arena_alloc(arena, text.size + 1), *out = decoded;
    for (size_t i = 0; i < text.size; i++) {
        int byte = text.data[i];
        if (byte == '%') {
            if (text.size - i < 3) return NULL;
            int high = hex_value(text.data[i + 1]), low = hex_value(text.data[i + 2]);
            if (high < 0 || low < 0) return NULL;
            byte = high * 16 + low;
            i += 2;
        } else if (byte == '+' && plus == PLUS_IS_SPACE) {
            byte = ' ';
        }
        if (byte == 0) return NULL;
        *out++ = (char)byte;
    }
    *out = '\0';
    return decoded;
}

const char *url_parameter(struct arena *arena, struct slice query, const char *name) {
    while (query.size) {
        struct slice value = slice_take_until(&query, '&');
        const char *key = url_decode(arena, slice_take_until(&value, '='), PLUS_IS_SPACE);
        if (key && strcmp(key, name) == 0) return url_decode(arena, value, PLUS_IS_SPACE);
    }
    return NULL;
}
