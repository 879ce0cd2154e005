#include "model/text/chars.h"

#include <stdio.h>
#include <wchar.h>

#include "base/alloc.h"
#include "base/utf8.h"

enum { EXCERPT_BYTES = 60, SUGGEST_MAX_LENGTH = 64 };

static const char no_break_space[] = "\u00a0";

bool text_take(struct slice *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0) return false;
    *text = text_after(*text, size);
    return true;
}

bool text_take_end(struct slice *text, const char *suffix) {
    size_t size = strlen(suffix);
    if (text->size < size || memcmp(text->data + text->size - size, suffix, size) != 0)
        return false;
    text->size -= size;
    return true;
}

int hex_value(int c) {
    if (is_digit(c)) return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

struct slice text_trim(struct slice text) {
    while (text_take(&text, " ") || text_take(&text, "\t") || text_take(&text, no_break_space)) {
    }
    while (text_take_end(&text, " ") || text_take_end(&text, "\t") ||
           text_take_end(&text, no_break_space)) {
    }
    return text;
}

bool text_is(struct slice text, const char *word) {
    for (size_t i = 0; i < text.size; i++)
        if (!word[i] || to_lower(text.data[i]) != to_lower((uint8_t)word[i])) return false;
    return !word[text.size];
}

int text_index(struct slice text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (words[i] && text_is(text, words[i])) return (int)i;
    return -1;
}

int32_t text_take_character(struct slice *text) {
    const uint8_t *bytes = text->data;
    size_t size = bytes[0] < 0x80 ? 1 : utf8_first_size(*text);
    *text = text_after(*text, MAX(size, 1));
    if (size <= 1) return size ? bytes[0] : -1;
    int32_t code = bytes[0] & (0x7f >> size);
    for (size_t i = 1; i < size; i++) code = code << 6 | (bytes[i] & 0x3f);
    return code;
}

ptrdiff_t text_length(struct slice text) {
    ptrdiff_t length = 0;
    for (; text.size >= 8 && !(load_u64(text.data) & 0x8080808080808080); length += 8)
        text = text_after(text, 8);
    for (; text.size; length++)
        if (text_take_character(&text) < 0) return -1;
    return length;
}

size_t text_width(struct slice text) {
    size_t width = 0;
    while (text.size) {
        int32_t code = text_take_character(&text);
        int cells = code < 0x80 ? 1 : wcwidth(code);
        width += cells < 0 ? 1 : (size_t)cells;
    }
    return width;
}

bool character_is_control(int32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static bool is_plain(uint8_t c) {
    return c >= ' ' && c <= '~' && c != '\\' && c != '"' && c != '\'' && c != '`';
}

bool put_plain_start(struct buffer *out, struct slice *text) {
    size_t size = 0;
    while (size < text->size && is_plain(text->data[size])) size++;
    put_bytes(out, slice_of(text->data, size));
    *text = text_after(*text, size);
    return text->size > 0;
}

static void put_escaped(struct buffer *out, struct slice text, char quote) {
    while (put_plain_start(out, &text)) {
        const uint8_t *start = text.data;
        int32_t code = text_take_character(&text);
        struct slice bytes = slice_of(start, (size_t)(text.data - start));
        if (code == '\n' || code == '\r' || code == '\t') {
            put_text(out, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
        } else if (character_is_control(code)) {
            for (size_t i = 0; i < bytes.size; i++) buffer_format(out, "\\x%02x", bytes.data[i]);
        } else {
            if (quote && (code == quote || code == '\\')) put_u8(out, '\\');
            put_bytes(out, bytes);
        }
    }
}

void put_visible(struct buffer *out, struct slice text) {
    put_escaped(out, text, 0);
}

void put_quoted(struct buffer *out, struct slice text, char quote) {
    put_u8(out, (uint8_t)quote);
    put_escaped(out, text, quote);
    put_u8(out, (uint8_t)quote);
}

struct excerpt excerpt(struct slice text) {
    struct slice rest = text;
    while (rest.size && text.size - rest.size < EXCERPT_BYTES - 4) text_take_character(&rest);
    struct buffer visible CLEANUP(buffer_release) = {0};
    put_visible(&visible, slice_of(text.data, text.size - rest.size));
    struct excerpt result;
    snprintf(result.text, sizeof result.text, "\"%.*s%s\"", SLICE_ARGS(buffer_slice(&visible)),
             rest.size ? "..." : "");
    return result;
}

/* Counts insertions, deletions, replacements and swaps of neighbours. Case does not count. */
static size_t edit_distance(struct slice a, struct slice b) {
    uint8_t cost[SUGGEST_MAX_LENGTH + 1][SUGGEST_MAX_LENGTH + 1];
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (uint8_t)(i + j);
                continue;
            }
            int best = cost[i - 1][j - 1] + (to_lower(a.data[i - 1]) != to_lower(b.data[j - 1]));
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a.size][b.size];
}

void suggestion_offer(struct suggestion *suggestion, const char *word) {
    struct slice typed = suggestion->typed, offered = slice_of_text(word);
    if (typed.size > SUGGEST_MAX_LENGTH || offered.size > SUGGEST_MAX_LENGTH) return;
    bool begun = typed.size >= 3 && offered.size > typed.size &&
                 slice_equal(typed, slice_of(word, typed.size));
    size_t distance = begun ? 1 : edit_distance(typed, offered);
    if (distance > (MIN(typed.size, offered.size) + 1) / 3) return;
    if (suggestion->best && distance >= suggestion->distance) return;
    suggestion->best = word;
    suggestion->distance = distance;
}

struct excerpt suggestion_text(const struct suggestion *suggestion, const char *prefix) {
    struct excerpt result = {""};
    if (!suggestion->best) return result;
    char *word AUTO_FREE = xformat("%s%s", prefix, suggestion->best);
    snprintf(result.text, sizeof result.text, "; did you mean %.230s?",
             excerpt(slice_of_text(word)).text);
    return result;
}
