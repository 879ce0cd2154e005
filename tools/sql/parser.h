/* parser.h: the tokens of SQL, and the steps that every statement's parser takes over them.
 *
 * The first error sticks and moves the parser to the end, so a caller reads on and tests once.
 * Keywords are in either case and none is reserved. Strings stand in '' or "" and names in `` or
 * ""; inside, the quote is doubled or escaped, and \n, \r, \t, \0 and \x1b mean what they do in C.
 */
#pragma once

#include "base/vec.h"
#include "model/schema.h"

enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_NUMBER, TOKEN_QUOTED, TOKEN_SYMBOL };

struct token {
    enum token_kind kind;
    struct slice source; /* As written. */
    struct slice text;   /* Without quotes and escapes. */
};

struct parser {
    struct slice source;
    struct arena *arena; /* Holds the names and values that are parsed. */
    VEC(struct token) tokens;
    const struct token *next;
    struct error *err;
};

void parser_open(struct parser *parser, const char *source, struct arena *arena);
/* Gives the first error: ERR_INVALID, with its line and column, and a mark under the place. */
MUST_USE struct error *parser_close(struct parser *parser);

PRINTF(3, 4)
void parser_fail(struct parser *parser, const struct token *at, const char *format, ...);
void parser_fail_with(struct parser *parser, const struct token *at, struct error *cause);
void parser_expected(struct parser *parser, const char *what); /* "expected what, found ..." */

/* A phrase is keywords or symbols with spaces between: "NOT NULL", "<=". It is taken whole. */
bool parser_sees(const struct parser *parser, const char *phrase);
bool parser_accept(struct parser *parser, const char *phrase);
void parser_expect(struct parser *parser, const char *phrase);
const struct token *parser_take(struct parser *parser);

/* After an error these give "", the lowest value allowed, the first column, or an unset cell. */
const char *parser_name(struct parser *parser, const char *what);
const char *parser_string(struct parser *parser, const char *what);
int64_t parser_integer(struct parser *parser, const char *what, int64_t lowest, int64_t highest);
size_t parser_column(struct parser *parser, const struct column *columns, size_t count);
/* A literal of the column's type, perhaps as DATE '...' or CAST('...' AS DATE), but not NULL. */
struct cell parser_value(struct parser *parser, const struct column *column);

/* Finds a column by its exact name, else by a name that differs only in case, if just one does.
 * Otherwise ERR_NOT_FOUND, with a suggestion. */
MUST_USE struct error *column_lookup(const struct column *columns, size_t count, struct slice name,
                                     size_t *index);
