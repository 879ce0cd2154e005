#include "base/id.h"

#include "base/env.h"

static const char digits[16] = "0123456789abcdef";

struct id id_random(struct env *env) {
    struct id id;
    store_u64(id.bytes, env_random(env));
    store_u64(id.bytes + 8, env_random(env));
    return id;
}

struct id_text id_format(struct id id) {
    struct id_text out = {{0}};
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        out.text[2 * i] = digits[id.bytes[i] >> 4];
        out.text[2 * i + 1] = digits[id.bytes[i] & 15];
    }
    return out;
}

bool id_parse(struct slice text, struct id *id) {
    *id = (struct id){{0}};
    if (text.size != 2 * sizeof id->bytes) return false;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits);
        if (!digit) return false;
        id->bytes[i / 2] = (uint8_t)(id->bytes[i / 2] << 4 | (digit - digits));
    }
    return true;
}
