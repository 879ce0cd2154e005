/* chars.h: small steps over text, and showing other people's text safely. Nothing here depends on
 * the locale but text_width. */
#pragma once

#include "base/buffer.h"

static inline bool is_digit(int c) {
    return c >= '0' && c <= '9';
}

static inline bool is_letter(int c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline uint8_t to_lower(uint8_t c) {
    return is_letter(c) ? c | 0x20 : c;
}

/* The first byte, or -1. */
static inline int text_peek(struct slice text) {
    return text.size ? text.data[0] : -1;
}

static inline struct slice text_after(struct slice text, size_t count) {
    return count ? slice_of(text.data + count, text.size - count) : text;
}

/* These remove what they find from text, and say whether they did. */

static inline bool text_take_byte(struct slice *text, char c) {
    if (text_peek(*text) != (uint8_t)c) return false;
    *text = text_after(*text, 1);
    return true;
}

bool text_take(struct slice *text, const char *prefix);
bool text_take_end(struct slice *text, const char *suffix);

static inline void put_text(struct buffer *out, const char *text) {
    put_bytes(out, slice_of_text(text));
}

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

int hex_value(int c);                              /* Or -1. */
struct slice text_trim(struct slice text);         /* Of spaces, tabs and no-break spaces. */
bool text_is(struct slice text, const char *word); /* In either case. */
int text_index(struct slice text, const char *const *words, size_t count); /* Likewise, or -1. */

/* Removes one character from text, which must not be empty, and gives its code point. A byte that
 * is not UTF-8 is removed alone and gives -1. */
int32_t text_take_character(struct slice *text);
/* How many characters text holds, or -1 if it is not UTF-8. */
ptrdiff_t text_length(struct slice text);
size_t text_width(struct slice text); /* In a terminal's cells. */

/* Whether a character moves the cursor, starts an escape sequence or reorders the line. */
bool character_is_control(int32_t code);
/* Moves the start of text that no format escapes to out, and says whether anything is left. */
bool put_plain_start(struct buffer *out, struct slice *text);
/* Appends text with control characters, and bytes that are not UTF-8, written as \n or \x1b. */
void put_visible(struct buffer *out, struct slice text);
/* The same between quotes, with the quote and the backslash escaped too, so it can be read back. */
void put_quoted(struct buffer *out, struct slice text, char quote);

struct excerpt {
    char text[256];
};

/* The start of text, visible and in quotes, for a message: printf("%s", excerpt(name).text) */
struct excerpt excerpt(struct slice text);

/* Keeps the offered word that is closest to a mistyped one, if any is close. */
struct suggestion {
    struct slice typed;
    const char *best; /* NULL at first. */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);
/* "; did you mean ...?", with prefix before the word, or nothing. */
struct excerpt suggestion_text(const struct suggestion *suggestion, const char *prefix);
