#include "tools/sql/parser.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "model/text/chars.h"
#include "model/text/value.h"

enum { SHOWN_BEFORE = 70, SHOWN_AFTER = 30 }; /* Bytes of a long line, around an error. */

/* Errors */

static bool continues_character(uint8_t c) {
    return (c & 0xc0) == 0x80;
}

/* Appends two lines: the source around at, and a mark below at. */
static void put_place(struct buffer *out, const uint8_t *line, const uint8_t *at) {
    const uint8_t *from = at - MIN(at - line, SHOWN_BEFORE);
    const uint8_t *to = at + MIN(strcspn((const char *)at, "\r\n"), SHOWN_AFTER);
    while (from < at && continues_character(*from)) from++;
    while (continues_character(*to)) to++;
    put_text(out, "\n    ");
    size_t start = out->size;
    put_visible(out, slice_of(from, (size_t)(at - from)));
    size_t indent = text_width(text_after(buffer_slice(out), start));
    put_visible(out, slice_of(at, (size_t)(to - at)));
    buffer_format(out, "\n    %*s^", (int)indent, "");
}

void parser_fail(struct parser *parser, const struct token *at, const char *format, ...) {
    if (parser->err) return;
    size_t line = 1, column = 1;
    const uint8_t *line_start = parser->source.data;
    for (const uint8_t *c = line_start; c < at->source.data; c++) {
        column += !continues_character(*c);
        if (*c != '\n') continue;
        line++;
        column = 1;
        line_start = c + 1;
    }
    char cause[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    struct buffer place CLEANUP(buffer_release) = {0};
    put_place(&place, line_start, at->source.data);
    parser->err = error_new(ERR_INVALID, "line %zu, column %zu: %s%.*s", line, column, cause,
                            SLICE_ARGS(buffer_slice(&place)));
    parser->next = &VEC_LAST(&parser->tokens);
}

void parser_fail_with(struct parser *parser, const struct token *at, struct error *cause) {
    if (cause) parser_fail(parser, at, "%s", cause->text);
    error_free(cause);
}

void parser_expected(struct parser *parser, const char *what) {
    const struct token *found = parser->next;
    if (found->kind == TOKEN_END)
        parser_fail(parser, found, "expected %s, but the text ends", what);
    else
        parser_fail(parser, found, "expected %s, found %s", what, excerpt(found->text).text);
}

/* Tokens. The source ends with a NUL, so looking one byte ahead is safe. */

static bool is_word_byte(uint8_t c) {
    return is_letter(c) || is_digit(c) || c == '_' || c >= 0x80;
}

static const char *skip_blanks(const char *at) {
    for (;;) {
        at += strspn(at, " \t\r\n");
        const char *comment_end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
        if (comment_end)
            at = comment_end + 2;
        else if (at[0] == '-' && at[1] == '-')
            at += strcspn(at, "\n");
        else
            return at;
    }
}

/* at follows a backslash. One that starts no escape stands for itself. */
static const char *unescape(const char *at, struct buffer *out) {
    static const char names[] = "nrt0\\'\"`", meanings[] = "\n\r\t\0\\'\"`";
    const char *name = *at ? strchr(names, *at) : NULL;
    if (name) {
        put_u8(out, meanings[name - names]);
        return at + 1;
    }
    if (*at == 'x' && hex_value(at[1]) >= 0 && hex_value(at[2]) >= 0) {
        put_u8(out, (uint8_t)(hex_value(at[1]) * 16 + hex_value(at[2])));
        return at + 3;
    }
    put_u8(out, '\\');
    return at;
}

/* Gives the end of the token, or NULL if its quote is never closed. */
static const char *scan_quoted(const char *at, struct arena *arena, struct slice *text) {
    struct buffer plain CLEANUP(buffer_release) = {0};
    char quote = *at++;
    while (*at) {
        char c = *at++;
        if (c == quote && *at != quote) {
            *text = arena_copy(arena, buffer_slice(&plain));
            return at;
        }
        if (c == quote) at++;
        if (c == '\\')
            at = unescape(at, &plain);
        else
            put_u8(&plain, (uint8_t)c);
    }
    return NULL;
}

static const char *scan_plain(const char *at, enum token_kind *kind) {
    const char *digits = at + (*at == '-' || *at == '+');
    if (is_digit(digits[*digits == '.'])) {
        *kind = TOKEN_NUMBER;
        for (at = digits + 1; is_word_byte(*at) || *at == '.' ||
                              ((*at == '-' || *at == '+') && to_lower(at[-1]) == 'e');)
            at++;
    } else if (is_word_byte(*at)) {
        *kind = TOKEN_WORD;
        while (is_word_byte(*at)) at++;
    } else {
        *kind = TOKEN_SYMBOL;
        at += strchr("<>=!", *at) && (at[1] == '=' || (*at == '<' && at[1] == '>')) ? 2 : 1;
    }
    return at;
}

void parser_open(struct parser *parser, const char *source, struct arena *arena) {
    if (strncmp(source, "\ufeff", 3) == 0) source += 3;
    *parser = (struct parser){.source = slice_of_text(source), .arena = arena};
    const char *at = skip_blanks(source);
    while (*at) {
        struct token token = {.kind = TOKEN_QUOTED};
        const char *end =
            strchr("'\"`", *at) ? scan_quoted(at, arena, &token.text) : scan_plain(at, &token.kind);
        if (!end) break;
        token.source = slice_of(at, (size_t)(end - at));
        if (token.kind != TOKEN_QUOTED) token.text = token.source;
        VEC_PUSH(&parser->tokens, token);
        at = skip_blanks(end);
    }
    VEC_PUSH(&parser->tokens, (struct token){.kind = TOKEN_END, .source = slice_of(at, 0)});
    parser->next = parser->tokens.items;
    if (*at) parser_fail(parser, &VEC_LAST(&parser->tokens), "this quote is never closed");
}

struct error *parser_close(struct parser *parser) {
    VEC_RELEASE(&parser->tokens);
    return parser->err;
}

/* Phrases */

/* Steps over as much of the phrase as is there, and gives the rest of it. */
static const char *match_phrase(const struct token **token, const char *phrase) {
    while (*phrase && ((*token)->kind == TOKEN_WORD || (*token)->kind == TOKEN_SYMBOL)) {
        size_t size = strcspn(phrase, " ");
        struct slice text = (*token)->text;
        if (size != text.size || strncasecmp(phrase, (const char *)text.data, size) != 0) break;
        phrase += size + (phrase[size] == ' ');
        ++*token;
    }
    return phrase;
}

bool parser_sees(const struct parser *parser, const char *phrase) {
    const struct token *token = parser->next;
    return !*match_phrase(&token, phrase);
}

bool parser_accept(struct parser *parser, const char *phrase) {
    return parser_sees(parser, phrase) && !*match_phrase(&parser->next, phrase);
}

void parser_expect(struct parser *parser, const char *phrase) {
    const char *missing = match_phrase(&parser->next, phrase);
    if (!*missing) return;
    parser_expected(parser, is_letter(*missing) ? missing : excerpt(slice_of_text(missing)).text);
}

const struct token *parser_take(struct parser *parser) {
    return parser->next->kind == TOKEN_END ? parser->next : parser->next++;
}

/* Names and literals */

static bool is_string(const struct token *token) {
    return token->kind == TOKEN_QUOTED && token->source.data[0] != '`';
}

const char *parser_name(struct parser *parser, const char *what) {
    const struct token *token = parser->next;
    if (token->kind != TOKEN_WORD && (token->kind != TOKEN_QUOTED || token->source.data[0] == '\''))
        parser_expected(parser, arena_format(parser->arena, "a %s", what));
    else
        parser_fail_with(parser, token, name_check(what, token->text));
    return parser->err ? "" : arena_text(parser->arena, parser_take(parser)->text);
}

const char *parser_string(struct parser *parser, const char *what) {
    const struct token *token = parser->next;
    if (!is_string(token))
        parser_expected(parser, arena_format(parser->arena, "%s in quotes", what));
    else if (token->text.size && memchr(token->text.data, 0, token->text.size))
        parser_fail(parser, token, "%s cannot hold a NUL", what);
    return parser->err ? "" : arena_text(parser->arena, parser_take(parser)->text);
}

int64_t parser_integer(struct parser *parser, const char *what, int64_t lowest, int64_t highest) {
    const char *text = arena_text(parser->arena, parser->next->text);
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < lowest || value > highest)
        parser_expected(parser, arena_format(parser->arena, "%s from %" PRId64 " to %" PRId64, what,
                                             lowest, highest));
    parser_take(parser);
    return parser->err ? lowest : value;
}

struct error *column_lookup(const struct column *columns, size_t count, struct slice name,
                            size_t *index) {
    struct suggestion suggestion = {.typed = name};
    size_t alike = 0;
    for (size_t i = 0; i < count; i++) {
        if (!text_is(name, columns[i].name)) continue;
        *index = i;
        alike++;
        if (slice_equal(name, slice_of_text(columns[i].name))) return NULL;
    }
    if (alike == 1) return NULL;
    for (size_t i = 0; i < count; i++) suggestion_offer(&suggestion, columns[i].name);
    return error_new(ERR_NOT_FOUND, "the table has no column %s%s", excerpt(name).text,
                     suggestion_text(&suggestion, "").text);
}

size_t parser_column(struct parser *parser, const struct column *columns, size_t count) {
    const struct token *token = parser->next;
    struct slice name = slice_of_text(parser_name(parser, "column name"));
    size_t index = 0;
    parser_fail_with(parser, token, column_lookup(columns, count, name, &index));
    return index;
}

static bool is_literal_of(const struct parser *parser, enum type type) {
    if (is_string(parser->next)) return true;
    if (type == TYPE_BOOL && (parser_sees(parser, "TRUE") || parser_sees(parser, "FALSE")))
        return true;
    return parser->next->kind == TOKEN_NUMBER && !type_is_text(type) && !type_is_time(type);
}

static struct cell parse_literal(struct parser *parser, const struct column *column) {
    if (!is_literal_of(parser, column->type)) {
        parser_expected(parser, type_is_number(column->type) ? "a number"
                                : column->type == TYPE_BOOL  ? "TRUE or FALSE"
                                                             : "a value in quotes");
        return (struct cell){0};
    }
    const struct token *token = parser_take(parser);
    struct slice text = token->text;
    if (column->type == TYPE_BINARY) { /* '\x00ff' is two bytes, as a scan shows them. */
        struct slice inside = slice_of(token->source.data + 1, token->source.size - 2);
        if (inside.size < 2 || memcmp(inside.data, "\\x", 2) != 0) return cell_of(text);
        text = inside;
    }
    struct spelling spelling = SPELLING_OF_PROGRAMS;
    struct buffer room CLEANUP(buffer_release) = {0};
    struct slice value = {0};
    parser_fail_with(parser, token, value_parse(column, text, &spelling, &room, &value));
    return parser->err ? (struct cell){0} : cell_of(arena_copy(parser->arena, value));
}

struct cell parser_value(struct parser *parser, const struct column *column) {
    if (!type_is_time(column->type)) return parse_literal(parser, column);
    bool cast = parser_accept(parser, "CAST (");
    if (!parser_accept(parser, "DATE")) parser_accept(parser, "TIMESTAMP");
    struct cell cell = parse_literal(parser, column);
    if (cast) parser_expect(parser, column->type == TYPE_DATE ? "AS DATE )" : "AS TIMESTAMP )");
    return cell;
}
