#include "tools/sql/where.h"

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/number.h"
#include "model/text/value.h"
#include "tools/sql/parser.h"

struct where {
    struct parser parser;
    const struct schema *schema;
    const struct condition **tail;
};

static struct column widen(struct column column) {
    if (type_is_decimal(column.type)) {
        column.type = TYPE_DECIMAL128;
        column.precision = DECIMAL_MAX_DIGITS;
    } else if (column.type == TYPE_VARCHAR) {
        column.type = TYPE_STRING;
    } else if (type_is_number(column.type) && !type_is_float(column.type)) {
        column.type = TYPE_INT64;
    }
    return column;
}

static struct condition *add_condition(struct where *where, enum condition_kind kind,
                                       const struct column *column) {
    struct condition *condition = ARENA_NEW(where->parser.arena, struct condition, 1);
    *condition = (struct condition){.kind = kind, .column = widen(*column)};
    *where->tail = condition;
    where->tail = &condition->next;
    return condition;
}

static struct cell parse_operand(struct parser *parser, const struct column *column) {
    if (parser_sees(parser, "NULL"))
        parser_fail(parser, parser->next, "nothing compares with NULL; write IS NULL");
    if (parser->err) return (struct cell){0};
    struct parser before = *parser;
    struct column wide = widen(*column);
    struct cell cell = parser_value(parser, &wide);
    if (!parser->err) return cell;
    /* The column's own type fails too, and is the one that the error should name. */
    error_free(parser->err);
    *parser = before;
    return parser_value(parser, column);
}

static void parse_comparison(struct where *where, const struct column *column,
                             enum comparison comparison) {
    struct condition *condition = add_condition(where, CONDITION_COMPARE, column);
    struct cell *value = ARENA_NEW(where->parser.arena, struct cell, 1);
    *value = parse_operand(&where->parser, column);
    condition->comparison = comparison;
    condition->values = value;
    condition->value_count = 1;
}

static void parse_list(struct where *where, const struct column *column) {
    struct parser *parser = &where->parser;
    struct condition *condition = add_condition(where, CONDITION_IN, column);
    VEC(struct cell) values = {0};
    parser_expect(parser, "(");
    do {
        VEC_PUSH(&values, parse_operand(parser, column));
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    struct cell *kept = ARENA_NEW(parser->arena, struct cell, values.count);
    condition->values = memcpy(kept, values.items, values.count * sizeof *kept);
    condition->value_count = values.count;
    VEC_RELEASE(&values);
}

static void refuse_unsupported(struct parser *parser) {
    static const char *const words[] = {"!=", "<>", "NOT", "LIKE", "OR"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (parser_sees(parser, words[i]))
            parser_fail(parser, parser->next,
                        "a scan cannot filter with %s; it has =, <, <=, >, >=, BETWEEN, IN, "
                        "IS NULL, IS NOT NULL and AND",
                        words[i]);
}

static void parse_condition(struct where *where) {
    static const struct {
        const char *symbol;
        enum comparison comparison;
    } comparisons[] = {{"<", COMPARE_LT},  {"<=", COMPARE_LE}, {"=", COMPARE_EQ},
                       {"==", COMPARE_EQ}, {">=", COMPARE_GE}, {">", COMPARE_GT}};
    struct parser *parser = &where->parser;
    const struct schema *schema = where->schema;
    if (parser_sees(parser, "NOT")) refuse_unsupported(parser);
    const struct column *column =
        &schema->columns[parser_column(parser, schema->columns, schema->column_count)];

    for (size_t i = 0; i < COUNT_OF(comparisons); i++) {
        if (!parser_accept(parser, comparisons[i].symbol)) continue;
        parse_comparison(where, column, comparisons[i].comparison);
        return;
    }
    if (parser_accept(parser, "BETWEEN")) {
        parse_comparison(where, column, COMPARE_GE);
        parser_expect(parser, "AND");
        parse_comparison(where, column, COMPARE_LE);
    } else if (parser_accept(parser, "IN")) {
        parse_list(where, column);
    } else if (parser_accept(parser, "IS")) {
        add_condition(where, parser_accept(parser, "NOT") ? CONDITION_NOT_NULL : CONDITION_NULL,
                      column);
        parser_expect(parser, "NULL");
    } else {
        refuse_unsupported(parser);
        parser_expected(parser, "a comparison, BETWEEN, IN or IS");
    }
}

struct error *where_parse(const char *text, const struct schema *schema, struct arena *arena,
                          const struct condition **first) {
    struct where where = {.schema = schema, .tail = first};
    struct parser *parser = &where.parser;
    parser_open(parser, text, arena);
    *first = NULL;
    size_t depth = 0; /* With AND alone, parentheses change nothing, and need only balance. */
    do {
        while (parser_accept(parser, "(")) depth++;
        parse_condition(&where);
        while (depth && parser_accept(parser, ")")) depth--;
    } while (parser_accept(parser, "AND"));
    refuse_unsupported(parser);
    if (depth) parser_expect(parser, ")");
    if (parser->next->kind != TOKEN_END) parser_expected(parser, "AND");
    return parser_close(parser);
}

struct error *as_of_parse(const char *text, int64_t now_us, int64_t *us) {
    struct slice whole = text_trim(slice_of_text(text)), span = whole, value;
    if (!text_take_byte(&span, '-')) text_take_end(&span, " ago");
    if (duration_read(span, us)) {
        *us = now_us - *us;
    } else {
        struct buffer room CLEANUP(buffer_release) = {0};
        TRY(value_parse(&(struct column){.type = TYPE_TIMESTAMP}, whole, &SPELLING_OF_PROGRAMS,
                        &room, &value));
        *us = (int64_t)load_u64(value.data);
    }
    if (*us >= 0 && *us <= now_us + US_PER_SECOND) return NULL;
    return error_new(ERR_INVALID, "%s is %s", excerpt(whole).text,
                     *us < 0 ? "before 1970" : "in the future; a time with no zone is in UTC");
}
