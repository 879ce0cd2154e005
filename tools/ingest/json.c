#include "tools/ingest/json.h"

#include "base/text.h"
#include "base/utf8.h"
#include "model/text/chars.h"

struct scanner {
    const uint8_t *at, *end;
    struct arena *arena;
    const char *expected; /* After a mistake, which is at `at`. */
};

static bool fail(struct scanner *in, const char *expected) {
    in->expected = expected;
    return false;
}

static inline int peek(const struct scanner *in) {
    return in->at < in->end ? *in->at : -1;
}

static inline bool take(struct scanner *in, char byte) {
    if (peek(in) != byte) return false;
    in->at++;
    return true;
}

static inline void skip_blanks(struct scanner *in) {
    while (in->at < in->end && *in->at <= ' ' && byte_is_blank(*in->at)) in->at++;
}

/* Strings */

/* Stops at a quote, a backslash, a control character or a byte beyond ASCII. A subtraction's borrow
 * can flag a byte falsely, but only above one that is flagged rightly. */
static inline const uint8_t *skip_plain(const uint8_t *at, const uint8_t *end) {
    const uint64_t ones = UINT64_MAX / 255;
    for (; end - at >= 8; at += 8) {
        uint64_t word = load_u64(at);
        uint64_t flags = ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones) |
                         (word - ones * ' ') | word;
        if (flags & ones * 0x80) return at + __builtin_ctzll(flags & ones * 0x80) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && *at >= ' ' && *at < 0x80) at++;
    return at;
}

/* The four digits after \u, or -1. */
static int32_t take_code_unit(struct scanner *in) {
    int32_t unit = 0;
    for (int i = 0; i < 4; i++, in->at++) {
        int digit = hex_value(peek(in));
        if (digit < 0) return -1;
        unit = unit * 16 + digit;
    }
    return unit;
}

/* The character that follows a backslash, or -1. */
static int32_t take_escape(struct scanner *in) {
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; names[i]; i++)
        if (take(in, names[i])) return meanings[i];
    int32_t high = take(in, 'u') ? take_code_unit(in) : -1;
    if (high < 0xd800 || high > 0xdfff) return high;
    int32_t low = high < 0xdc00 && take(in, '\\') && take(in, 'u') ? take_code_unit(in) : -1;
    return low < 0xdc00 || low > 0xdfff ? -1 : 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static uint8_t *put_character(uint8_t *to, int32_t code) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (uint8_t)(leads[more] | code >> 6 * more);
    while (more--) *to++ = (uint8_t)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

/* No escape is shorter than its character. */
static struct slice unescape(struct slice source, struct arena *arena) {
    struct scanner in = {.at = source.data, .end = source.data + source.size};
    uint8_t *start = arena_alloc(arena, source.size), *to = start;
    while (in.at < in.end) {
        if (take(&in, '\\'))
            to = put_character(to, take_escape(&in));
        else
            *to++ = *in.at++;
    }
    return slice_of(start, (size_t)(to - start));
}

static bool take_unusual_character(struct scanner *in, bool *has_escapes) {
    if (take(in, '\\')) {
        *has_escapes = true;
        return take_escape(in) >= 0 || fail(in, "an escape that stands for a character");
    }
    if (peek(in) < ' ') return fail(in, "a closing quote");
    size_t size = utf8_first_size(slice_of(in->at, (size_t)(in->end - in->at)));
    in->at += size;
    return size > 0 || fail(in, "UTF-8");
}

/* After the opening quote. Escapes are left as they are unless the string is wanted. */
static inline bool take_string(struct scanner *in, bool wanted, struct slice *out) {
    const uint8_t *start = in->at;
    bool has_escapes = false;
    for (;;) {
        in->at = skip_plain(in->at, in->end);
        if (LIKELY(peek(in) == '"')) break;
        if (!take_unusual_character(in, &has_escapes)) return false;
    }
    *out = slice_of(start, (size_t)(in->at++ - start));
    if (UNLIKELY(has_escapes && wanted)) *out = unescape(*out, in->arena);
    return true;
}

/* Values */

static inline bool take_digits(struct scanner *in) {
    const uint8_t *start = in->at, *at = start;
    while (at < in->end && is_digit(*at)) at++;
    in->at = at;
    return at > start || fail(in, "a digit");
}

static bool take_number(struct scanner *in, enum json_kind *kind) {
    if (!take(in, '-') && !is_digit(peek(in))) return fail(in, "a value");
    if (!take(in, '0') && !take_digits(in)) return false;
    const uint8_t *whole_end = in->at;
    if (take(in, '.') && !take_digits(in)) return false;
    if (take(in, 'e') || take(in, 'E')) {
        if (!take(in, '+')) take(in, '-');
        if (!take_digits(in)) return false;
    }
    *kind = in->at == whole_end ? JSON_INTEGER : JSON_REAL;
    return true;
}

static bool take_word(struct scanner *in, const char *word) {
    if (!slice_starts_with(slice_of(in->at, (size_t)(in->end - in->at)), word))
        return fail(in, "a value");
    in->at += strlen(word);
    return true;
}

static bool take_members(struct scanner *in, int depth, json_members *members);

/* Only the outermost value is given members to fill. */
static inline bool take_value(struct scanner *in, int depth, struct json *out,
                              json_members *members) {
    const uint8_t *start = in->at;
    int first = peek(in);
    bool taken;
    if (take(in, '"')) {
        out->kind = JSON_STRING;
        return take_string(in, depth <= 1, &out->text);
    }
    if (first == '{' || first == '[') {
        out->kind = first == '{' ? JSON_OBJECT : JSON_ARRAY;
        taken = take_members(in, depth + 1, members);
    } else if (first == 't' || first == 'f' || first == 'n') {
        out->kind = first == 'n' ? JSON_NULL : JSON_BOOL;
        taken = take_word(in, first == 'n' ? "null" : first == 't' ? "true" : "false");
    } else {
        taken = take_number(in, &out->kind);
    }
    out->text = slice_of(start, (size_t)(in->at - start));
    return taken;
}

static inline bool take_name(struct scanner *in, bool wanted, struct slice *name) {
    if (!take(in, '"')) return fail(in, "a name in quotes");
    if (!take_string(in, wanted, name)) return false;
    skip_blanks(in);
    if (!take(in, ':')) return fail(in, "a colon");
    skip_blanks(in);
    return true;
}

static bool take_members(struct scanner *in, int depth, json_members *members) {
    if (depth > JSON_MAX_DEPTH) return fail(in, "less nesting");
    bool named = *in->at++ == '{';
    char closer = named ? '}' : ']';
    skip_blanks(in);
    if (take(in, closer)) return true;
    do {
        struct json_member passed_over, *member = &passed_over;
        if (members) {
            VEC_RESERVE(members, 1);
            member = &members->items[members->count++];
        }
        member->name = (struct slice){0};
        skip_blanks(in);
        if (named && !take_name(in, members != NULL, &member->name)) return false;
        if (!take_value(in, depth, &member->value, NULL)) return false;
        skip_blanks(in);
    } while (take(in, ','));
    return take(in, closer) || fail(in, named ? "a comma or }" : "a comma or ]");
}

struct error *json_read(struct slice text, struct arena *arena, struct json *whole,
                        json_members *members) {
    members->count = 0;
    if (!text.size) return error_new(ERR_INVALID, "not JSON: it is empty");
    struct scanner in = {.at = text.data, .end = text.data + text.size, .arena = arena};
    skip_blanks(&in);
    if (take_value(&in, 0, whole, members)) {
        skip_blanks(&in);
        if (in.at == in.end) return NULL;
        in.expected = "the end";
    }
    return error_new(ERR_INVALID, "not JSON: expected %s at byte %td", in.expected,
                     in.at - text.data + 1);
}

void json_open(struct json value, struct arena *arena, json_members *members) {
    members->count = 0;
    if (value.kind != JSON_OBJECT && value.kind != JSON_ARRAY) return;
    struct scanner in = {value.text.data, value.text.data + value.text.size, .arena = arena};
    bool taken = take_members(&in, 1, members);
    CHECK(taken);
}

struct json json_find(const json_members *members, const char *name) {
    struct slice wanted = slice_of_text(name);
    for (size_t i = members->count; i-- > 0;)
        if (slice_equal(members->items[i].name, wanted)) return members->items[i].value;
    return (struct json){0};
}

bool json_to_int64(struct json value, int64_t *out) {
    if (value.kind != JSON_INTEGER && value.kind != JSON_STRING) return false;
    struct slice digits = value.text;
    bool negative = text_take_byte(&digits, '-');
    if (digits.size == 0 || digits.size > 19) return false;
    uint64_t magnitude = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (!is_digit(digits.data[i])) return false;
        magnitude = magnitude * 10 + (digits.data[i] - '0');
    }
    *out = (int64_t)(negative ? -magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + negative;
}
