/* text.h: taking slices of ASCII text apart. What comes back is a view of what went in. */
#pragma once

#include "base/slice.h"

/* Gives what precedes the first mark, or all; *rest keeps what follows it. */
static inline struct slice slice_take_until(struct slice *rest, char mark) {
    struct slice all = *rest;
    const uint8_t *found = all.size ? memchr(all.data, mark, all.size) : NULL;
    size_t size = found ? (size_t)(found - all.data) : all.size;
    *rest = found ? slice_of(found + 1, all.size - size - 1) : (struct slice){0};
    return slice_of(all.data, size);
}

static inline bool slice_starts_with(struct slice text, const char *prefix) {
    size_t size = strlen(prefix);
    return text.size >= size && slice_equal(slice_of(text.data, size), slice_of(prefix, size));
}

/* Drops the prefix, if *rest starts with it. */
static inline bool slice_skip(struct slice *rest, const char *prefix) {
    size_t size = strlen(prefix);
    if (!slice_starts_with(*rest, prefix)) return false;
    if (size) *rest = slice_of(rest->data + size, rest->size - size);
    return true;
}

static inline bool slice_is(struct slice text, const char *word) {
    return slice_equal(text, slice_of_text(word));
}

static inline bool byte_is_blank(uint8_t byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static inline struct slice slice_trim(struct slice text) {
    while (text.size && byte_is_blank(text.data[0])) text = slice_of(text.data + 1, text.size - 1);
    while (text.size && byte_is_blank(text.data[text.size - 1])) text.size--;
    return text;
}
