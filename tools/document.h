/* document.h: a YAML file of settings, and the mistakes found in it. A reader goes on after a
 * mistake, so that one run reports them all. Every call takes NULL for a node that is absent. */
#pragma once

#include <yaml.h>

#include "model/text/chars.h"
#include "tools/command.h"

struct mistake {
    size_t line;
    const char *text;
};

struct document {
    const char *path;
    struct arena *arena; /* Holds all that the calls below give. */
    yaml_document_t yaml;
    VEC(struct mistake) mistakes;
};

/* Reads a file of at most 1 MiB, or a pipe, into arena. */
MUST_USE struct error *document_read_file(const char *path, struct arena *arena,
                                          struct slice *text);
/* Gives the root, or NULL after a mistake. Close the document either way. */
yaml_node_t *document_open(struct document *document, const char *path, struct slice text,
                           struct arena *arena);
/* ERR_INVALID with a line of text for each mistake: "path:line: cause". */
MUST_USE struct error *document_close(struct document *document);

PRINTF(3, 4)
void document_fail(struct document *document, const yaml_node_t *at, const char *format, ...);
void document_fail_with(struct document *document, const yaml_node_t *at, const char *what,
                        struct error *cause); /* Consumes cause, which may be NULL. */

static inline size_t node_line(const yaml_node_t *node) {
    return node->start_mark.line + 1;
}

/* A name, and its value in a mapping. */
struct entry {
    const char *name;
    yaml_node_t *key, *value;
};

struct entries {
    struct entry *items;
    size_t count;
};

/* Of a mapping that is called what. With allowed, which ends in a NULL, other names are mistakes.
 */
struct entries document_entries(struct document *document, yaml_node_t *node, const char *what,
                                const char *const *allowed);
struct entry entries_find(struct entries entries, const char *name); /* Its value may be NULL. */
/* The items of a sequence, each under the entry's name. Anything else is a list of one. */
struct entries document_items(struct document *document, struct entry entry);

/* A value with ${NAME} and ${NAME:-default} filled in from the environment. NULL after a mistake.
 */
const char *document_text(struct document *document, struct entry entry);
/* A sequence of such values, or one with commas. */
struct words document_words(struct document *document, struct entry entry);
/* These leave *out alone if there is no value. choices are as in "a|b|c". */
void document_choice(struct document *document, struct entry entry, const char *choices, int *out);
void document_number(struct document *document, struct entry entry, int highest, int *out);

/* The value as it was written, which never shows what the environment holds. */
struct excerpt node_excerpt(const yaml_node_t *node);
bool node_uses_environment(const yaml_node_t *node);
