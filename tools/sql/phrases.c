#include "tools/sql/phrases.h"

#include "model/text/chars.h"
#include "model/text/number.h"

enum { DEFAULT_PRECISION = 9, MAX_VARCHAR_LENGTH = 65535 };

/* Columns */

static enum type parse_type_word(struct parser *parser) {
    if (parser_accept(parser, "DOUBLE PRECISION")) return TYPE_DOUBLE;
    struct suggestion suggestion = {.typed = parser->next->text};
    for (const struct type_word *type = ddl_types; type->word; type++) {
        if (parser_accept(parser, type->word)) return type->type;
        suggestion_offer(&suggestion, type->word);
    }
    if (parser_sees(parser, "ARRAY") || parser_sees(parser, "MAP") || parser_sees(parser, "STRUCT"))
        parser_fail(parser, parser->next, "array, map and struct columns are not supported");
    if (parser_sees(parser, "CHAR")) suggestion.best = "VARCHAR";
    if (parser->next->kind != TOKEN_WORD) parser_expected(parser, "a type");
    parser_fail(parser, parser->next, "there is no type %s%s", excerpt(parser->next->text).text,
                suggestion_text(&suggestion, "").text);
    return TYPE_STRING;
}

void parse_type(struct parser *parser, struct column *column) {
    column->type = parse_type_word(parser);
    if (type_is_decimal(column->type)) {
        column->precision = DEFAULT_PRECISION;
        if (parser_accept(parser, "(")) {
            column->precision = (int)parser_integer(parser, "a precision", 1, DECIMAL_MAX_DIGITS);
            if (parser_accept(parser, ","))
                column->scale = (int)parser_integer(parser, "a scale", 0, column->precision);
            parser_expect(parser, ")");
        }
        column->type = type_of_decimal((unsigned)column->precision);
    } else if (column->type == TYPE_VARCHAR && parser_accept(parser, "(")) {
        column->length = (int)parser_integer(parser, "a length", 1, MAX_VARCHAR_LENGTH);
        parser_expect(parser, ")");
    } else if (column->type == TYPE_VARCHAR) {
        column->type = TYPE_STRING;
    }
}

static int parse_hint(struct parser *parser, const char *const *names, size_t count) {
    struct buffer choices CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < count; i++) {
        if (parser_accept(parser, names[i])) return (int)i;
        buffer_format(&choices, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", names[i]);
    }
    parser_expected(parser, (const char *)choices.data);
    return 0;
}

int32_t parse_encoding(struct parser *parser) {
    return parse_hint(parser, ddl_encodings, COUNT_OF(ddl_encodings));
}

int32_t parse_compression(struct parser *parser) {
    return parse_hint(parser, ddl_compressions, COUNT_OF(ddl_compressions));
}

int32_t parse_block_size(struct parser *parser) {
    return (int32_t)parser_integer(parser, "a size", 0, INT32_MAX);
}

static bool parse_attribute(struct parser *parser, struct column *column) {
    if (parser_accept(parser, "NOT")) {
        parser_expect(parser, "NULL");
        column->nullable = false;
    } else if (parser_accept(parser, "DEFAULT")) {
        if (!column->nullable || !parser_accept(parser, "NULL"))
            column->read_default = column->write_default = parser_value(parser, column);
    } else if (parser_accept(parser, "COMMENT")) {
        column->comment = parser_string(parser, "a comment");
    } else if (parser_accept(parser, "ENCODING")) {
        column->encoding = parse_encoding(parser);
    } else if (parser_accept(parser, "COMPRESSION")) {
        column->compression = parse_compression(parser);
    } else if (parser_accept(parser, "BLOCK_SIZE")) {
        column->block_size = parse_block_size(parser);
    } else if (parser_accept(parser, "IMMUTABLE")) {
        column->immutable = true;
    } else {
        return false;
    }
    return true;
}

struct column_phrase parse_column(struct parser *parser) {
    struct column_phrase phrase = {.column = {.nullable = true, .comment = ""}};
    phrase.column.name = parser_name(parser, "column name");
    parse_type(parser, &phrase.column);
    for (;;) {
        const struct token *at = parser->next;
        if (parser_accept(parser, "NULL")) {
            phrase.said_null = at;
        } else if (parser_sees(parser, "PRIMARY KEY") || parser_sees(parser, "NON UNIQUE")) {
            phrase.said_key = at;
            phrase.non_unique = parser_accept(parser, "NON UNIQUE");
            parser_expect(parser, "PRIMARY KEY");
        } else if (!parse_attribute(parser, &phrase.column)) {
            break;
        }
    }
    if (phrase.said_null && !phrase.column.nullable)
        parser_fail(parser, phrase.said_null, "a column cannot be both NULL and NOT NULL");
    return phrase;
}

/* Partitions */

struct key_columns parse_key_columns(struct parser *parser, struct key_scope scope, bool listed) {
    uint32_t *indexes = ARENA_NEW(parser->arena, uint32_t, scope.key_count);
    size_t count = 0;
    if (!listed) {
        for (; count < scope.key_count; count++) indexes[count] = (uint32_t)count;
        return (struct key_columns){indexes, count};
    }
    parser_expect(parser, "(");
    do {
        const struct token *at = parser->next;
        size_t index = parser_column(parser, scope.columns, scope.column_count);
        if (index >= scope.key_count) parser_fail(parser, at, "only key columns can partition");
        for (size_t i = 0; i < count; i++)
            if (indexes[i] == index) parser_fail(parser, at, "this column is listed already");
        if (!parser->err) indexes[count++] = (uint32_t)index;
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    return (struct key_columns){indexes, count};
}

struct hash_dimension parse_hash(struct parser *parser, struct key_scope scope) {
    struct hash_dimension hash = {0};
    hash.columns = parse_key_columns(parser, scope, parser_sees(parser, "("));
    parser_expect(parser, "PARTITIONS");
    hash.buckets = (uint32_t)parser_integer(parser, "a number", 2, PARTITION_MAX_TABLETS);
    if (parser_accept(parser, "SEED"))
        hash.seed = (uint32_t)parser_integer(parser, "a seed", 0, UINT32_MAX);
    return hash;
}

static const struct cell *parse_tuple(struct parser *parser, struct key_scope scope,
                                      struct key_columns columns) {
    struct cell *cells = ARENA_NEW(parser->arena, struct cell, columns.count);
    const struct token *start = parser->next;
    bool enclosed = parser_accept(parser, "(");
    size_t count = 0;
    for (bool more = true; more && count < columns.count; count++) {
        cells[count] = parser_value(parser, &scope.columns[columns.indexes[count]]);
        more = enclosed && parser_accept(parser, ",");
        if (more != (count + 1 < columns.count))
            parser_fail(parser, start, "a bound needs one value for each range column, %zu in all",
                        columns.count);
    }
    if (enclosed) parser_expect(parser, ")");
    return cells;
}

/* Takes the comparison, with or without its "=". */
static bool accept_comparison(struct parser *parser, char sign, bool *inclusive) {
    if (parser_accept(parser, (char[]){sign, '=', 0}))
        *inclusive = true;
    else if (parser_accept(parser, (char[]){sign, 0}))
        *inclusive = false;
    else
        return false;
    return true;
}

static void parse_bounds(struct parser *parser, struct key_scope scope, struct key_columns columns,
                         struct table_range *range) {
    if (!parser_sees(parser, "VALUES")) {
        range->lower.cells = parse_tuple(parser, scope, columns);
        if (!accept_comparison(parser, '<', &range->lower.inclusive))
            parser_expected(parser, "\"<\" or \"<=\"");
    }
    parser_expect(parser, "VALUES");
    if (accept_comparison(parser, '<', &range->upper.inclusive))
        range->upper.cells = parse_tuple(parser, scope, columns);
    else if (range->lower.cells)
        return;
    else if (accept_comparison(parser, '>', &range->lower.inclusive))
        range->lower.cells = parse_tuple(parser, scope, columns);
    else
        parser_expected(parser, "\"<\", \"<=\", \">\" or \">=\"");
}

struct table_range parse_range(struct parser *parser, struct key_scope scope,
                               struct key_columns columns) {
    struct table_range range = {0};
    if (parser_accept(parser, "VALUE")) {
        parser_expect(parser, "=");
        range.lower = range.upper = (struct range_bound){parse_tuple(parser, scope, columns), true};
    } else if (!parser_accept(parser, "UNBOUNDED")) {
        parse_bounds(parser, scope, columns, &range);
    }
    if (!parser_sees(parser, "HASH")) return range;
    struct hash_dimension *hashes =
        ARENA_NEW(parser->arena, struct hash_dimension, scope.key_count);
    while (range.hash_count < scope.key_count && parser_accept(parser, "HASH"))
        hashes[range.hash_count++] = parse_hash(parser, scope);
    range.hashes = hashes;
    return range;
}

/* Statements */

const char *parse_table_name(struct parser *parser) {
    const char *name = parser_name(parser, "table name");
    if (parser_accept(parser, ": :")) /* As in the names that Impala gives its tables. */
        name = arena_format(parser->arena, "%s::%s", name, parser_name(parser, "table name"));
    if (!parser_accept(parser, ".")) return name;
    return arena_format(parser->arena, "%s.%s", name, parser_name(parser, "table name"));
}

int parse_replicas(struct parser *parser) {
    return (int)parser_integer(parser, "a number of replicas", 1, DDL_MAX_REPLICAS);
}

void parse_properties(struct parser *parser, struct table_def *table) {
    parser_expect(parser, "(");
    do {
        const struct token *at = parser->next;
        const char *key = parser_string(parser, "a property's name");
        VEC_EACH (other, &table->settings)
            if (strcmp(other->key, key) == 0)
                parser_fail(parser, at, "this property is set already");
        parser_expect(parser, "=");
        at = parser->next;
        const char *value = at->kind == TOKEN_NUMBER
                                ? arena_text(parser->arena, parser_take(parser)->text)
                                : parser_string(parser, "its value");
        parser_fail_with(parser, at, table_def_set(table, key, value));
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
}

void parse_end(struct parser *parser, const char *expected) {
    bool ended = parser_accept(parser, ";");
    if (parser->next->kind != TOKEN_END)
        parser_expected(parser, ended ? "only one statement" : expected);
}
