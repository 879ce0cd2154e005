#include "tools/sql/ddl.h"
#include "tools/sql/parser.h"
#include "tools/text/chars.h"
#include "tools/text/number.h"
#include "tools/text/value.h"

enum { DEFAULT_PRECISION = 9, MAX_VARCHAR_LENGTH = 65535, MAX_REPLICAS = 99 };

/* The column list, while it is being read. */
struct draft {
    VEC(struct column) columns;
    VEC(const struct token *) said_null; /* Where each column was declared NULL, if it was. */
    size_t key_count;
};

/* Columns */

static enum type parse_type_word(struct parser *parser) {
    if (parser_accept(parser, "DOUBLE PRECISION")) return TYPE_DOUBLE;
    struct suggestion suggestion = {.typed = parser->next->text};
    for (const struct type_word *type = ddl_types; type->word; type++) {
        if (parser_accept(parser, type->word)) return type->type;
        suggestion_offer(&suggestion, type->word);
    }
    if (parser_sees(parser, "CHAR")) suggestion.best = "VARCHAR";
    if (parser->next->kind != TOKEN_WORD) parser_expected(parser, "a type");
    parser_fail(parser, parser->next, "there is no type %s%s", excerpt(parser->next->text).text,
                suggestion_text(&suggestion, "").text);
    return TYPE_STRING;
}

static void parse_type(struct parser *parser, struct column *column) {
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

static void add_to_key(struct parser *parser, struct draft *draft, size_t index,
                       const struct token *at) {
    if (index >= draft->columns.count) return; /* The lookup has failed. */
    struct column *column = &draft->columns.items[index];
    const struct token *said_null = draft->said_null.items[index];
    if (index < draft->key_count) parser_fail(parser, at, "this column is in the key already");
    if (index > draft->key_count)
        parser_fail(parser, at,
                    "key columns must be declared first and in the key's order, so move %s to "
                    "place %zu",
                    excerpt(slice_of_text(column->name)).text, draft->key_count + 1);
    if (column->type == TYPE_BOOL || type_is_float(column->type))
        parser_fail(parser, at, "a key column cannot be BOOLEAN, FLOAT or DOUBLE");
    if (said_null) parser_fail(parser, said_null, "a key column cannot be NULL");
    column->nullable = false;
    draft->key_count++;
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
        column->encoding = parse_hint(parser, ddl_encodings, COUNT_OF(ddl_encodings));
    } else if (parser_accept(parser, "COMPRESSION")) {
        column->compression = parse_hint(parser, ddl_compressions, COUNT_OF(ddl_compressions));
    } else if (parser_accept(parser, "BLOCK_SIZE")) {
        column->block_size = (int32_t)parser_integer(parser, "a size", 0, INT32_MAX);
    } else {
        return false;
    }
    return true;
}

static void parse_column(struct parser *parser, struct draft *draft) {
    const struct token *start = parser->next, *said_null = NULL, *said_key = NULL;
    struct column column = {.id = (uint32_t)draft->columns.count, .nullable = true};
    column.name = parser_name(parser, "column name");
    VEC_EACH (other, &draft->columns)
        if (strcmp(other->name, column.name) == 0)
            parser_fail(parser, start, "there is a column of this name already");
    if (draft->columns.count == SCHEMA_MAX_COLUMNS)
        parser_fail(parser, start, "a table has at most %d columns", SCHEMA_MAX_COLUMNS);
    parse_type(parser, &column);
    for (;;) {
        const struct token *at = parser->next;
        if (parser_accept(parser, "NULL"))
            said_null = at;
        else if (parser_accept(parser, "PRIMARY KEY"))
            said_key = at;
        else if (!parse_attribute(parser, &column))
            break;
    }
    if (said_null && !column.nullable)
        parser_fail(parser, said_null, "a column cannot be both NULL and NOT NULL");
    VEC_PUSH(&draft->columns, column);
    VEC_PUSH(&draft->said_null, said_null);
    if (said_key && draft->key_count)
        parser_fail(parser, said_key, "write a key of several columns as PRIMARY KEY (a, b)");
    if (said_key) add_to_key(parser, draft, draft->columns.count - 1, said_key);
}

static void parse_key(struct parser *parser, struct draft *draft) {
    if (draft->key_count) parser_fail(parser, parser->next, "the table has a key already");
    parser_expect(parser, "PRIMARY KEY (");
    do {
        const struct token *at = parser->next;
        size_t index = parser_column(parser, draft->columns.items, draft->columns.count);
        add_to_key(parser, draft, index, at);
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
}

static void parse_schema(struct parser *parser, struct table_def *table) {
    const struct token *start = parser->next;
    struct draft draft = {0};
    parser_expect(parser, "(");
    do {
        if (parser_sees(parser, "PRIMARY KEY"))
            parse_key(parser, &draft);
        else
            parse_column(parser, &draft);
    } while (parser_accept(parser, ","));
    const struct token *end = parser->next;
    if (!parser_accept(parser, ")")) parser_expected(parser, "\",\" or \")\"");
    if (parser_sees(parser, "PRIMARY KEY")) parse_key(parser, &draft);
    if (!draft.key_count) parser_fail(parser, end, "the table needs a PRIMARY KEY");
    if (!parser->err)
        parser_fail_with(
            parser, start,
            schema_new(draft.columns.items, draft.columns.count, draft.key_count, &table->schema));
    VEC_RELEASE(&draft.columns);
    VEC_RELEASE(&draft.said_null);
}

/* Partitions */

/* A list in parentheses. Without one, the whole key. */
static struct key_columns parse_key_columns(struct parser *parser, const struct schema *schema,
                                            bool listed) {
    uint32_t *indexes = ARENA_NEW(parser->arena, uint32_t, schema->key_count);
    size_t count = 0;
    if (!listed) {
        for (; count < schema->key_count; count++) indexes[count] = (uint32_t)count;
        return (struct key_columns){indexes, count};
    }
    parser_expect(parser, "(");
    do {
        const struct token *at = parser->next;
        size_t index = parser_column(parser, schema->columns, schema->column_count);
        if (index >= schema->key_count) parser_fail(parser, at, "only key columns can partition");
        for (size_t i = 0; i < count; i++)
            if (indexes[i] == index) parser_fail(parser, at, "this column is listed already");
        if (!parser->err) indexes[count++] = (uint32_t)index;
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    return (struct key_columns){indexes, count};
}

static void parse_hash(struct parser *parser, struct table_def *table) {
    struct hash_dimension hash = {0};
    hash.columns = parse_key_columns(parser, table->schema, parser_sees(parser, "("));
    parser_expect(parser, "PARTITIONS");
    hash.buckets = (uint32_t)parser_integer(parser, "a number", 2, PARTITION_MAX_TABLETS);
    if (parser_accept(parser, "SEED"))
        hash.seed = (uint32_t)parser_integer(parser, "a seed", 0, UINT32_MAX);
    VEC_PUSH(&table->hashes, hash);
}

static const struct cell *parse_tuple(struct parser *parser, const struct table_def *table) {
    struct key_columns columns = table->range_columns;
    struct cell *cells = ARENA_NEW(parser->arena, struct cell, columns.count);
    const struct token *start = parser->next;
    bool enclosed = parser_accept(parser, "(");
    size_t count = 0;
    for (bool more = true; more && count < columns.count; count++) {
        cells[count] = parser_value(parser, &table->schema->columns[columns.indexes[count]]);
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

static void parse_bounds(struct parser *parser, const struct table_def *table,
                         struct table_range *range) {
    if (!parser_sees(parser, "VALUES")) {
        range->lower.cells = parse_tuple(parser, table);
        if (!accept_comparison(parser, '<', &range->lower.inclusive))
            parser_expected(parser, "\"<\" or \"<=\"");
    }
    parser_expect(parser, "VALUES");
    if (accept_comparison(parser, '<', &range->upper.inclusive))
        range->upper.cells = parse_tuple(parser, table);
    else if (range->lower.cells)
        return;
    else if (accept_comparison(parser, '>', &range->lower.inclusive))
        range->lower.cells = parse_tuple(parser, table);
    else
        parser_expected(parser, "\"<\", \"<=\", \">\" or \">=\"");
}

static void parse_ranges(struct parser *parser, struct table_def *table) {
    bool listed = !parser_sees(parser, "( PARTITION");
    table->range_columns = parse_key_columns(parser, table->schema, listed);
    parser_expect(parser, "(");
    do {
        struct table_range range = {0};
        parser_expect(parser, "PARTITION");
        if (parser_accept(parser, "VALUE")) {
            parser_expect(parser, "=");
            range.lower = range.upper = (struct range_bound){parse_tuple(parser, table), true};
        } else if (!parser_accept(parser, "UNBOUNDED")) {
            parse_bounds(parser, table, &range);
        }
        VEC_PUSH(&table->ranges, range);
    } while (parser_accept(parser, ","));
    if (!parser_accept(parser, ")")) parser_expected(parser, "\",\" or \")\"");
}

static void parse_partitioning(struct parser *parser, struct table_def *table) {
    parser_expect(parser, "BY");
    do {
        if (parser_accept(parser, "HASH"))
            parse_hash(parser, table);
        else if (!table->ranges.count && parser_accept(parser, "RANGE"))
            parse_ranges(parser, table);
        else
            parser_expected(parser, table->ranges.count ? "HASH" : "HASH or RANGE");
    } while (parser_accept(parser, ",") || parser_sees(parser, "HASH") ||
             parser_sees(parser, "RANGE"));
}

/* The statement */

static void parse_properties(struct parser *parser, struct table_def *table) {
    /* Impala shows these with every Kudu table, and they concern only Impala. */
    static const char *const passed_over[] = {"kudu.master_addresses", "external.table.purge"};
    parser_expect(parser, "(");
    do {
        const struct token *at = parser->next;
        struct table_setting setting = {.key = parser_string(parser, "a property's name")};
        struct slice key = slice_of_text(setting.key);
        VEC_EACH (other, &table->settings)
            if (strcmp(other->key, setting.key) == 0)
                parser_fail(parser, at, "this property is set already");
        parser_expect(parser, "=");
        if (text_is(key, DDL_REPLICAS_PROPERTY) || text_is(key, "replicas")) {
            table->replicas = (int)parser_integer(parser, "a number of replicas", 1, MAX_REPLICAS);
            continue;
        }
        setting.value = parser_string(parser, "its value");
        if (text_index(key, passed_over, COUNT_OF(passed_over)) < 0)
            VEC_PUSH(&table->settings, setting);
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
}

static bool parse_clause(struct parser *parser, struct table_def *table) {
    if (!table->hashes.count && !table->ranges.count && parser_accept(parser, "PARTITION"))
        parse_partitioning(parser, table);
    else if (parser_accept(parser, "COMMENT"))
        table->comment = parser_string(parser, "a comment");
    else if (parser_accept(parser, "STORED"))
        parser_expect(parser, "AS KUDU");
    else if (parser_accept(parser, "TBLPROPERTIES"))
        parse_properties(parser, table);
    else
        return false;
    return true;
}

struct error *ddl_parse(const char *statement, struct table_def *table) {
    struct parser parser;
    parser_open(&parser, statement, &table->arena);
    parser_expect(&parser, "CREATE TABLE");
    table->if_not_exists = parser_accept(&parser, "IF NOT EXISTS");
    table->name = parser_name(&parser, "table name");
    if (parser_accept(&parser, "."))
        table->name =
            arena_format(&table->arena, "%s.%s", table->name, parser_name(&parser, "table name"));
    parse_schema(&parser, table);
    while (table->schema && parse_clause(&parser, table)) {
    }
    bool ended = parser_accept(&parser, ";");
    if (parser.next->kind != TOKEN_END)
        parser_expected(&parser, ended ? "only one statement"
                                       : "PARTITION BY, COMMENT, STORED AS KUDU or TBLPROPERTIES");
    return parser_close(&parser);
}
