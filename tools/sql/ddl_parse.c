/* ddl_parse.c: CREATE TABLE. */
#include "model/text/chars.h"
#include "model/text/value.h"
#include "tools/sql/phrases.h"

/* The column list, while it is being read. */
struct draft {
    VEC(struct column) columns;
    VEC(const struct token *) said_null; /* Where each column was declared NULL, if it was. */
    size_t key_count;
    bool non_unique;
};

/* Columns */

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

static void add_column(struct parser *parser, struct draft *draft) {
    const struct token *start = parser->next;
    VEC_EACH (other, &draft->columns)
        if (slice_equal(slice_of_text(other->name), start->text))
            parser_fail(parser, start, "there is a column of this name already");
    if (draft->columns.count == SCHEMA_MAX_COLUMNS)
        parser_fail(parser, start, "a table has at most %d columns", SCHEMA_MAX_COLUMNS);
    struct column_phrase phrase = parse_column(parser);
    const struct token *said_key = phrase.said_key;
    VEC_PUSH(&draft->columns, phrase.column);
    VEC_PUSH(&draft->said_null, phrase.said_null);
    draft->non_unique |= phrase.non_unique;
    if (said_key && draft->key_count)
        parser_fail(parser, said_key, "write a key of several columns as PRIMARY KEY (a, b)");
    if (said_key) add_to_key(parser, draft, draft->columns.count - 1, said_key);
}

static bool sees_key(const struct parser *parser) {
    return parser_sees(parser, "PRIMARY KEY") || parser_sees(parser, "NON UNIQUE");
}

static void parse_key(struct parser *parser, struct draft *draft) {
    if (draft->key_count) parser_fail(parser, parser->next, "the table has a key already");
    draft->non_unique = parser_accept(parser, "NON UNIQUE");
    parser_expect(parser, "PRIMARY KEY (");
    do {
        const struct token *at = parser->next;
        size_t index = parser_column(parser, draft->columns.items, draft->columns.count);
        add_to_key(parser, draft, index, at);
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
}

static struct error *finish_schema(struct draft *draft, struct schema **out) {
    if (draft->non_unique) {
        VEC_PUSH(&draft->columns, (struct column){0});
        struct column *number = &draft->columns.items[draft->key_count++];
        memmove(number + 1, number, (draft->columns.count - draft->key_count) * sizeof *number);
        *number = (struct column){
            .name = AUTO_INCREMENTING_NAME, .type = TYPE_INT64, .auto_incrementing = true};
    }
    VEC_EACH (column, &draft->columns) column->id = (uint32_t)(column - draft->columns.items);
    return schema_new(draft->columns.items, draft->columns.count, draft->key_count, out);
}

static void parse_schema(struct parser *parser, struct table_def *table) {
    const struct token *start = parser->next;
    struct draft draft = {0};
    parser_expect(parser, "(");
    do {
        if (sees_key(parser))
            parse_key(parser, &draft);
        else
            add_column(parser, &draft);
    } while (parser_accept(parser, ","));
    const struct token *end = parser->next;
    if (!parser_accept(parser, ")")) parser_expected(parser, "\",\" or \")\"");
    if (sees_key(parser)) parse_key(parser, &draft);
    if (!draft.key_count) parser_fail(parser, end, "the table needs a PRIMARY KEY");
    if (!parser->err) parser_fail_with(parser, start, finish_schema(&draft, &table->schema));
    VEC_RELEASE(&draft.columns);
    VEC_RELEASE(&draft.said_null);
}

/* Partitions */

static void parse_ranges(struct parser *parser, struct key_scope scope, struct table_def *table) {
    bool listed = !parser_sees(parser, "( PARTITION") && !parser_sees(parser, "( )");
    table->range_columns = parse_key_columns(parser, scope, listed);
    parser_expect(parser, "(");
    if (parser_accept(parser, ")")) return;
    do {
        parser_expect(parser, "PARTITION");
        VEC_PUSH(&table->ranges, parse_range(parser, scope, table->range_columns));
    } while (parser_accept(parser, ","));
    if (!parser_accept(parser, ")")) parser_expected(parser, "\",\" or \")\"");
}

static void parse_partitioning(struct parser *parser, struct table_def *table) {
    const struct schema *schema = table->schema;
    struct key_scope scope = {schema->columns, schema->column_count,
                              ddl_declared_key_count(schema)};
    const struct token *start = parser->next;
    parser_expect(parser, "BY");
    do {
        bool ranged = table->range_columns.count;
        if (parser_accept(parser, "HASH"))
            VEC_PUSH(&table->hashes, parse_hash(parser, scope));
        else if (!ranged && parser_accept(parser, "RANGE"))
            parse_ranges(parser, scope, table);
        else
            parser_expected(parser, ranged ? "HASH" : "HASH or RANGE");
    } while (parser_accept(parser, ",") || parser_sees(parser, "HASH") ||
             parser_sees(parser, "RANGE"));
    VEC_EACH (range, &table->ranges)
        if (range->hash_count && range->hash_count != table->hashes.count)
            parser_fail(parser, start, "a range needs as many HASH clauses as its table has, %zu",
                        table->hashes.count);
}

/* The statement */

static bool parse_clause(struct parser *parser, struct table_def *table) {
    if (!table->hashes.count && !table->range_columns.count && parser_accept(parser, "PARTITION"))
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
    table->name = parse_table_name(&parser);
    parse_schema(&parser, table);
    while (table->schema && parse_clause(&parser, table)) {
    }
    parse_end(&parser, "PARTITION BY, COMMENT, STORED AS KUDU or TBLPROPERTIES");
    return parser_close(&parser);
}
