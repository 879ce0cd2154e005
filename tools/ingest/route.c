#include "tools/ingest/route.h"

#include "model/text/chars.h"

enum { MAX_GROUPS = 10 };

void route_close(struct route *route) {
    if (route->pattern) regfree(&route->regex);
}

bool words_have(struct words words, const char *word) {
    for (size_t i = 0; i < words.count; i++)
        if (strcmp(words.items[i], word) == 0) return true;
    return false;
}

/* Topics */

static const char *spell_for_posix(const char *text, struct arena *arena) {
    struct buffer posix CLEANUP(buffer_release) = {0};
    bool in_brackets = false;
    for (const char *at = text; *at; at++) {
        if (*at != '\\' || !at[1]) {
            in_brackets = *at == '[' || (in_brackets && *at != ']');
            put_u8(&posix, (uint8_t)*at);
        } else if (*++at == 'd' || *at == 'w') {
            buffer_format(&posix, in_brackets ? "%s" : "[%s]", *at == 'd' ? "0-9" : "0-9A-Za-z_");
        } else {
            buffer_format(&posix, "\\%c", *at);
        }
    }
    return arena_text(arena, buffer_slice(&posix));
}

struct error *route_set_pattern(struct route *route, const char *text, struct arena *arena) {
    const char *posix = spell_for_posix(text, arena);
    int status = regcomp(&route->regex, posix, REG_EXTENDED);
    if (status == 0) {
        route->pattern = posix;
        return NULL;
    }
    char cause[128];
    regerror(status, &route->regex, cause, sizeof cause);
    return error_new(ERR_INVALID, "%s is not a POSIX regular expression: %s",
                     excerpt(slice_of_text(text)).text, cause);
}

/* A match is the longest from the leftmost place, so it is the whole name if it can be. */
static bool match(const struct route *route, const char *topic, regmatch_t groups[MAX_GROUPS]) {
    groups[0] = (regmatch_t){0, (regoff_t)strlen(topic)};
    if (!route->pattern) return words_have(route->topics, topic);
    return regexec(&route->regex, topic, MAX_GROUPS, groups, 0) == 0 && groups[0].rm_so == 0 &&
           !topic[groups[0].rm_eo];
}

bool route_matches(const struct route *route, const char *topic) {
    regmatch_t groups[MAX_GROUPS];
    return match(route, topic, groups);
}

/* Takes what follows a dollar sign, and gives its group, or -1. */
static int take_group(struct slice *rest) {
    bool braced = text_take_byte(rest, '{');
    int digit = text_peek(*rest);
    if (!is_digit(digit)) return -1;
    *rest = text_after(*rest, 1);
    return !braced || text_take_byte(rest, '}') ? digit - '0' : -1;
}

struct error *route_check_template(const struct route *route, const char *template) {
    size_t groups = route->pattern ? route->regex.re_nsub : 0;
    for (struct slice rest = slice_of_text(template); rest.size;) {
        if (text_take_character(&rest) != '$' || text_take_byte(&rest, '$')) continue;
        int group = take_group(&rest);
        if (group < 0) return error_new(ERR_INVALID, "a $ must start $1, ${1}, ${VARIABLE} or $$");
        if ((size_t)group > groups)
            return error_new(ERR_INVALID,
                             "there is no $%d: the route has %zu group%s in parentheses", group,
                             groups, plural(groups));
    }
    return NULL;
}

const char *route_expand(const struct route *route, const char *topic, const char *template,
                         struct arena *arena) {
    regmatch_t groups[MAX_GROUPS];
    bool matches = match(route, topic, groups);
    CHECK(matches);
    struct buffer text CLEANUP(buffer_release) = {0};
    for (struct slice rest = slice_of_text(template); rest.size;) {
        uint8_t byte = rest.data[0];
        rest = text_after(rest, 1);
        int index = byte == '$' && !text_take_byte(&rest, '$') ? take_group(&rest) : -1;
        if (index < 0)
            put_u8(&text, byte);
        else if (groups[index].rm_so >= 0)
            put_bytes(&text, slice_of(topic + groups[index].rm_so,
                                      (size_t)(groups[index].rm_eo - groups[index].rm_so)));
    }
    return arena_text(arena, buffer_slice(&text));
}

/* Fields */

const char *route_column_name(const struct route *route, const char *field) {
    for (size_t i = 0; i < route->renames.count; i++)
        if (strcmp(route->renames.items[i].name, field) == 0) return route->renames.items[i].value;
    return field;
}

bool route_selects(const struct route *route, const char *field) {
    return (!route->included.count || words_have(route->included, field)) &&
           !words_have(route->excluded, field);
}

const struct declaration *route_declaration(const struct route *route, const char *field) {
    for (size_t i = 0; i < route->declaration_count; i++)
        if (strcmp(route->declarations[i].field, field) == 0) return &route->declarations[i];
    return NULL;
}
