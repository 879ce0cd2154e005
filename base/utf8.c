#include "base/utf8.h"

size_t utf8_first_size(struct slice text) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000}; /* Below these is overlong. */
    if (text.size == 0) return 0;
    if (text.data[0] < 0x80) return 1;
    size_t size = (size_t)__builtin_clz(~((uint32_t)text.data[0] << 24));
    if (size < 2 || size > 4 || size > text.size) return 0;
    uint32_t code = text.data[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text.data[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[size] && code <= 0x10ffff && !surrogate ? size : 0;
}

bool utf8_is_valid(struct slice text) {
    while (text.size >= 8 && !(load_u64(text.data) & 0x8080808080808080)) /* ASCII, quickly. */
        text = slice_of(text.data + 8, text.size - 8);
    for (size_t size; (size = utf8_first_size(text));)
        text = slice_of(text.data + size, text.size - size);
    return text.size == 0;
}
