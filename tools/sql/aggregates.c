#include "tools/sql/aggregates.h"

#include "tools/sql/parser.h"

static enum aggregate_function parse_function(struct parser *parser) {
    for (enum aggregate_function each = AGGREGATE_COUNT; each <= AGGREGATE_MAX; each++)
        if (parser_accept(parser, aggregate_function_name(each))) return each;
    if (parser_sees(parser, "AVG ("))
        parser_fail(parser, parser->next, "there is no avg; divide a sum by a count");
    parser_expected(parser, "count, sum, min or max");
    return AGGREGATE_COUNT;
}

static void refuse_arithmetic(struct parser *parser) {
    parser_fail(parser, parser->next,
                "the only arithmetic is the product of two or three columns, as in sum(a * b)");
}

static void parse_operands(struct parser *parser, const struct schema *schema,
                           struct aggregate *aggregate) {
    if (aggregate->function == AGGREGATE_COUNT && parser_accept(parser, "*")) return;
    if (parser_sees(parser, "DISTINCT") && !parser_sees(parser, "DISTINCT )") &&
        !parser_sees(parser, "DISTINCT *"))
        parser_fail(parser, parser->next, "there is no DISTINCT; group by the column instead");
    size_t most = aggregate->function == AGGREGATE_SUM ? AGGREGATE_MAX_OPERANDS : 1;
    do {
        if (aggregate->operand_count &&
            (parser->next->kind == TOKEN_NUMBER || parser_sees(parser, "(")))
            refuse_arithmetic(parser);
        aggregate->operands[aggregate->operand_count++] =
            parser_column(parser, schema->columns, schema->column_count);
    } while (aggregate->operand_count < most && parser_accept(parser, "*"));

    static const char *const operators[] = {"*", "+", "-", "/"};
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (parser_sees(parser, operators[i])) refuse_arithmetic(parser);
    /* In a+1, the sign is part of the number. */
    if (parser->next->kind == TOKEN_NUMBER && strchr("+-", *parser->next->source.data))
        refuse_arithmetic(parser);
}

static struct selected *parse_selected(struct parser *parser, const struct schema *schema) {
    struct selected *selected = ARENA_NEW(parser->arena, struct selected, 1);
    struct aggregate *aggregate = &selected->aggregate;
    const struct token *start = parser->next;
    aggregate->function = parse_function(parser);
    parser_expect(parser, "(");
    parse_operands(parser, schema, aggregate);
    parser_expect(parser, ")");
    parser_fail_with(parser, start,
                     aggregate_check(aggregate, schema->columns, schema->column_count));
    if (!parser->err)
        selected->result = aggregate_result(aggregate, schema->columns, parser->arena);
    if (parser_accept(parser, "AS")) selected->result.name = parser_name(parser, "column name");
    return selected;
}

struct error *aggregates_parse(const char *text, const struct schema *schema, struct arena *arena,
                               const struct selected **first) {
    struct parser parser;
    parser_open(&parser, text, arena);
    const struct selected **tail = first;
    do {
        struct selected *selected = parse_selected(&parser, schema);
        *tail = selected;
        tail = &selected->next;
    } while (parser_accept(&parser, ","));
    if (parser.next->kind != TOKEN_END) parser_expected(&parser, "AS or a comma");
    return parser_close(&parser);
}
