#include "tools/document.h"

#include <errno.h>

#include "base/text.h"

enum { MAX_MISTAKES = 50 };

/* Mistakes */

/* Keeps them in order of line. An alias can lead to the same one twice. */
static void add_mistake(struct document *document, size_t line, const char *text) {
    VEC_EACH (known, &document->mistakes)
        if (known->line == line && strcmp(known->text, text) == 0) return;
    if (document->mistakes.count == MAX_MISTAKES) return;
    VEC_PUSH(&document->mistakes, (struct mistake){0});
    struct mistake *place = &VEC_LAST(&document->mistakes);
    for (; place > document->mistakes.items && place[-1].line > line; place--) *place = place[-1];
    *place = (struct mistake){line, text};
}

void document_fail(struct document *document, const yaml_node_t *at, const char *format, ...) {
    struct buffer text CLEANUP(buffer_release) = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&text, format, args);
    va_end(args);
    add_mistake(document, node_line(at), arena_text(document->arena, buffer_slice(&text)));
}

void document_fail_with(struct document *document, const yaml_node_t *at, const char *what,
                        struct error *cause) {
    if (cause) document_fail(document, at, "%s: %s", what, cause->text);
    error_free(cause);
}

struct error *document_close(struct document *document) {
    struct buffer text CLEANUP(buffer_release) = {0};
    VEC_EACH (mistake, &document->mistakes)
        buffer_format(&text, "%s%s:%zu: %s", text.size ? "\n" : "", document->path, mistake->line,
                      mistake->text);
    VEC_RELEASE(&document->mistakes);
    yaml_document_delete(&document->yaml);
    return text.size ? error_new(ERR_INVALID, "%s", text.data) : NULL;
}

/* Loading */

struct error *document_read_file(const char *path, struct arena *arena, struct slice *text) {
    FILE *file = fopen(path, "re");
    if (!file) return error_from_errno(errno, "could not open %s", path);
    uint8_t *bytes AUTO_FREE = xmalloc(MIB + 1);
    size_t size = fread(bytes, 1, MIB + 1, file);
    struct error *err = ferror(file) ? error_from_errno(errno, "could not read %s", path) : NULL;
    fclose(file);
    TRY(err);
    if (size > MIB) return error_new(ERR_INVALID, "%s is too large for a file of settings", path);
    *text = arena_copy(arena, slice_of(bytes, size));
    return NULL;
}

static void explain_syntax(struct document *document, const yaml_parser_t *parser,
                           struct slice text) {
    size_t line = parser->problem_mark.line + 1;
    const char *context = "", *problem = parser->problem ?: "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < MIN(parser->problem_offset, text.size); i++)
            line += text.data[i] == '\n';
        context = "; save the file as UTF-8";
    } else if (text.size && memmem(text.data, text.size, ":\u00a0", 3)) {
        context = "; a colon has a no-break space after it, and needs a plain one";
    } else if (strstr(problem, "unknown escape")) {
        context = "; put text that has backslashes in single quotes";
    } else if (strstr(problem, "cannot start any token")) {
        context = "; indent with spaces, and put a value that starts with a symbol in quotes";
    } else if (parser->context) {
        context = arena_format(document->arena, " %s that starts on line %zu", parser->context,
                               parser->context_mark.line + 1);
    }
    add_mistake(document, line, arena_format(document->arena, "not YAML: %s%s", problem, context));
}

static bool is_null(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return false;
    const char *text = (const char *)node->data.scalar.value;
    return !text[0] || strcmp(text, "~") == 0 || strcmp(text, "null") == 0;
}

yaml_node_t *document_open(struct document *document, const char *path, struct slice text,
                           struct arena *arena) {
    *document = (struct document){.path = path, .arena = arena};
    yaml_parser_t parser;
    yaml_document_t second;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, text.size ? text.data : (const uint8_t *)"", text.size);
    if (yaml_parser_load(&parser, &document->yaml) && yaml_parser_load(&parser, &second)) {
        yaml_node_t *more = yaml_document_get_root_node(&second);
        if (more && !is_null(more))
            document_fail(document, more, "a second document starts here; a file holds one");
        yaml_document_delete(&second);
    } else {
        explain_syntax(document, &parser, text);
    }
    yaml_parser_delete(&parser);
    if (document->mistakes.count) return NULL;
    yaml_node_t *root = yaml_document_get_root_node(&document->yaml);
    if (!root) add_mistake(document, 1, "the file is empty");
    return root;
}

/* Collections */

static struct slice scalar_of(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE) return (struct slice){0};
    return slice_of(node->data.scalar.value, node->data.scalar.length);
}

static bool check_name(struct document *document, struct entry entry, const char *what,
                       const char *const *allowed) {
    struct suggestion suggestion = {.typed = slice_of_text(entry.name)};
    struct buffer list CLEANUP(buffer_release) = {0};
    for (const char *const *name = allowed; *name; name++) {
        if (strcmp(*name, entry.name) == 0) return true;
        suggestion_offer(&suggestion, *name);
        buffer_format(&list, "%s%s",
                      name == allowed ? "; it has "
                      : name[1]       ? ", "
                                      : " and ",
                      *name);
    }
    document_fail(document, entry.key, "%s has no key %s%s", what, node_excerpt(entry.key).text,
                  suggestion.best ? suggestion_text(&suggestion, "").text : (char *)list.data);
    return false;
}

struct entries document_entries(struct document *document, yaml_node_t *node, const char *what,
                                const char *const *allowed) {
    if (!node || is_null(node)) return (struct entries){0};
    if (node->type != YAML_MAPPING_NODE) {
        document_fail(document, node, "%s must be lines of the form name: value", what);
        return (struct entries){0};
    }
    yaml_node_pair_t *pair = node->data.mapping.pairs.start, *end = node->data.mapping.pairs.top;
    struct entries entries = {ARENA_NEW(document->arena, struct entry, (size_t)(end - pair)), 0};
    for (; pair < end; pair++) {
        struct entry entry = {.key = yaml_document_get_node(&document->yaml, pair->key),
                              .value = yaml_document_get_node(&document->yaml, pair->value)};
        entry.name = arena_text(document->arena, scalar_of(entry.key));
        struct entry earlier = entries_find(entries, entry.name);
        if (!entry.name[0] || strlen(entry.name) != scalar_of(entry.key).size)
            document_fail(document, entry.key, "a name must stand before the colon");
        else if (earlier.value)
            document_fail(document, entry.key, "%s was already given on line %zu",
                          node_excerpt(entry.key).text, node_line(earlier.key));
        else if (!allowed || check_name(document, entry, what, allowed))
            entries.items[entries.count++] = entry;
    }
    return entries;
}

struct entry entries_find(struct entries entries, const char *name) {
    for (size_t i = 0; i < entries.count; i++)
        if (strcmp(entries.items[i].name, name) == 0) return entries.items[i];
    return (struct entry){.name = name};
}

struct entries document_items(struct document *document, struct entry entry) {
    yaml_node_t *node = entry.value;
    if (!node) return (struct entries){0};
    bool is_sequence = node->type == YAML_SEQUENCE_NODE;
    yaml_node_item_t *first = is_sequence ? node->data.sequence.items.start : NULL;
    size_t count = is_sequence ? (size_t)(node->data.sequence.items.top - first) : 1;
    struct entry *items = ARENA_NEW(document->arena, struct entry, count);
    for (size_t i = 0; i < count; i++) {
        yaml_node_t *item = is_sequence ? yaml_document_get_node(&document->yaml, first[i]) : node;
        items[i] = (struct entry){entry.name, is_sequence ? item : entry.key, item};
    }
    if (!count) document_fail(document, node, "%s is an empty list", entry.name);
    return (struct entries){items, count};
}

/* Values */

struct excerpt node_excerpt(const yaml_node_t *node) {
    return excerpt(scalar_of(node));
}

static bool starts_variable(struct slice text) {
    return slice_starts_with(text, "${") && !is_digit(text_peek(text_after(text, 2)));
}

bool node_uses_environment(const yaml_node_t *node) {
    for (struct slice rest = scalar_of(node); rest.size; rest = text_after(rest, 1))
        if (starts_variable(rest)) return true;
    return false;
}

/* Takes what follows "${". */
static bool put_variable(struct document *document, const yaml_node_t *at, struct slice *rest,
                         struct buffer *out) {
    if (!rest->size || !memchr(rest->data, '}', rest->size)) {
        document_fail(document, at, "a ${ is never closed; write $${ for those characters");
        return false;
    }
    struct slice fallback = slice_take_until(rest, '}');
    const char *name = arena_text(document->arena, slice_take_until(&fallback, ':'));
    const char *value = getenv(name);
    if (text_take_byte(&fallback, '-') && !(value && *value)) {
        put_bytes(out, fallback);
        return true;
    }
    if (value)
        put_text(out, value);
    else
        document_fail(document, at, "the environment has no variable %s",
                      excerpt(slice_of_text(name)).text);
    return value != NULL;
}

const char *document_text(struct document *document, struct entry entry) {
    if (!entry.value) return NULL;
    struct slice rest = scalar_of(entry.value);
    if (entry.value->type != YAML_SCALAR_NODE || is_null(entry.value) ||
        memchr(rest.data, 0, rest.size)) {
        document_fail(document, entry.key, "%s needs one value", entry.name);
        return NULL;
    }
    struct buffer text CLEANUP(buffer_release) = {0};
    while (rest.size) {
        if (slice_skip(&rest, "$${")) {
            put_text(&text, "${");
        } else if (starts_variable(rest)) {
            rest = text_after(rest, 2);
            if (!put_variable(document, entry.value, &rest, &text)) return NULL;
        } else {
            put_u8(&text, rest.data[0]);
            rest = text_after(rest, 1);
        }
    }
    return arena_text(document->arena, buffer_slice(&text));
}

struct words document_words(struct document *document, struct entry entry) {
    struct entries items = document_items(document, entry);
    VEC(const char *) found = {0};
    for (size_t i = 0; i < items.count; i++) {
        const char *text = document_text(document, items.items[i]);
        if (!text) continue;
        struct slice rest = slice_of_text(text);
        char comma = entry.value->type == YAML_SEQUENCE_NODE ? '\0' : ',';
        do {
            struct slice word = slice_trim(slice_take_until(&rest, comma));
            if (word.size)
                VEC_PUSH(&found, arena_text(document->arena, word));
            else
                document_fail(document, items.items[i].value, "%s has an empty name", entry.name);
        } while (rest.size);
    }
    struct words words = {ARENA_NEW(document->arena, const char *, found.count), found.count};
    copy_bytes(words.items, found.items, found.count * sizeof(const char *));
    VEC_RELEASE(&found);
    return words;
}

void document_choice(struct document *document, struct entry entry, const char *choices, int *out) {
    const char *text = document_text(document, entry);
    if (!text) return;
    struct slice rest = slice_of_text(choices);
    for (int index = 0; rest.size; index++) {
        if (!text_is(slice_take_until(&rest, '|'), text)) continue;
        *out = index;
        return;
    }
    document_fail(document, entry.value, "%s is %s; expected %s", entry.name,
                  node_excerpt(entry.value).text, choices);
}

void document_number(struct document *document, struct entry entry, int highest, int *out) {
    const char *text = document_text(document, entry);
    if (!text) return;
    char *end;
    long number = strtol(text, &end, 10);
    if (!*end && number >= 1 && number <= highest)
        *out = (int)number;
    else
        document_fail(document, entry.value, "%s is %s; expected a number from 1 to %d", entry.name,
                      node_excerpt(entry.value).text, highest);
}
