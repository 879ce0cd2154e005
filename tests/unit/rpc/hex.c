#include "tests/unit/rpc/hex.h"

struct slice from_hex(struct arena *arena, const char *text) {
    uint8_t *bytes = ARENA_NEW(arena, uint8_t, strlen(text) + 1);
    size_t digits = 0;
    for (; *text; text++) {
        if (*text == ' ') continue;
        int digit = *text <= '9' ? *text - '0' : *text - 'a' + 10;
        bytes[digits / 2] = (uint8_t)(bytes[digits / 2] << 4 | digit);
        digits++;
    }
    return slice_of(bytes, digits / 2);
}

void assert_hex(struct slice got, const char *expected) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct slice wanted = from_hex(&arena, expected);
    assert_int_equal(got.size, wanted.size);
    if (got.size) assert_memory_equal(got.data, wanted.data, got.size);
}
