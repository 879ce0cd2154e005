#include "tools/ingest/filter.h"

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/number.h"
#include "tools/sql/parser.h"

enum { MAX_DEPTH = 50 };

/* In this order, AND is the minimum and OR the maximum. */
enum truth { IS_FALSE, IS_UNKNOWN, IS_TRUE };

enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };

/* With each reading that it has. */
struct literal {
    struct slice text;
    bool is_quoted, is_number, is_time;
    struct number number;
    int64_t time_us;
};

enum term_kind { TERM_AND, TERM_OR, TERM_NOT, TERM_NULL, TERM_LIKE, TERM_COMPARE };

struct term {
    enum term_kind kind;
    const struct term *first, *next; /* Its operands are a list. */
    size_t field;
    unsigned orders; /* Those for which a comparison holds. */
    const struct literal *literal;
};

static bool read_number(struct slice text, struct number *out) {
    return number_read(text, &SPELLING_OF_PROGRAMS.mark, out) == READ_OK;
}

/* Parsing */

struct reading_filter {
    struct parser parser;
    struct filter *filter;
    int depth;
};

static struct term *new_term(struct parser *parser, struct term term) {
    struct term *kept = ARENA_NEW(parser->arena, struct term, 1);
    *kept = term;
    return kept;
}

static struct term *negate(struct parser *parser, struct term *term) {
    return new_term(parser, (struct term){TERM_NOT, .first = term});
}

static const struct literal *parse_literal(struct parser *parser) {
    struct literal *literal = ARENA_NEW(parser->arena, struct literal, 1);
    if (parser_sees(parser, "NULL"))
        parser_fail(parser, parser->next, "nothing compares with NULL; write IS NULL");
    bool typed = parser_accept(parser, "DATE") || parser_accept(parser, "TIMESTAMP");
    const struct token *token = parser->next;
    if (parser_accept(parser, "TRUE"))
        literal->text = slice_of_text("1");
    else if (parser_accept(parser, "FALSE"))
        literal->text = slice_of_text("0");
    else if (token->kind == TOKEN_NUMBER)
        literal->text = arena_copy(parser->arena, parser_take(parser)->text);
    else
        literal->text = slice_of_text(parser_string(parser, "a number, or a value"));
    struct moment moment;
    literal->is_quoted = token->kind == TOKEN_QUOTED;
    literal->is_number = read_number(literal->text, &literal->number);
    literal->is_time = moment_read(literal->text, &(struct habit){0}, &moment) == READ_OK &&
                       moment_to_us(&moment, &literal->time_us);
    if (typed ? !literal->is_time : !literal->is_quoted && !literal->is_number)
        parser_fail(parser, token, "this is not a %s", typed ? "date or time" : "number");
    return literal;
}

static struct term *parse_comparison(struct parser *parser, size_t field, unsigned orders) {
    return new_term(parser, (struct term){TERM_COMPARE, .field = field, .orders = orders,
                                          .literal = parse_literal(parser)});
}

static size_t parse_field(struct reading_filter *in) {
    struct filter *filter = in->filter;
    const char *name = parser_name(&in->parser, "field's name");
    for (size_t i = 0; i < filter->field_count; i++)
        if (strcmp(filter->fields[i], name) == 0) return i;
    if (filter->field_count == FILTER_MAX_FIELDS) {
        parser_fail(&in->parser, in->parser.next, "over %d fields", FILTER_MAX_FIELDS);
        return 0;
    }
    filter->fields[filter->field_count] = name;
    return filter->field_count++;
}

/* What NOT may stand before. */
static struct term *parse_membership(struct parser *parser, size_t field) {
    if (parser_accept(parser, "LIKE"))
        return new_term(parser,
                        (struct term){TERM_LIKE, .field = field, .literal = parse_literal(parser)});
    if (parser_accept(parser, "BETWEEN")) {
        struct term *lower = parse_comparison(parser, field, ABOVE | EQUAL);
        parser_expect(parser, "AND");
        lower->next = parse_comparison(parser, field, BELOW | EQUAL);
        return new_term(parser, (struct term){TERM_AND, .first = lower});
    }
    if (!parser_accept(parser, "IN"))
        parser_expected(parser, "a comparison, BETWEEN, IN, IS or LIKE");
    struct term *any = new_term(parser, (struct term){.kind = TERM_OR});
    parser_expect(parser, "(");
    do {
        struct term *equality = parse_comparison(parser, field, EQUAL);
        equality->next = any->first;
        any->first = equality;
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    return any;
}

static struct term *parse_condition(struct reading_filter *in) {
    static const struct {
        const char *symbol;
        unsigned orders;
    } comparisons[] = {{"<", BELOW},          {"<=", BELOW | EQUAL}, {"=", EQUAL},
                       {"==", EQUAL},         {">=", ABOVE | EQUAL}, {">", ABOVE},
                       {"<>", BELOW | ABOVE}, {"!=", BELOW | ABOVE}};
    struct parser *parser = &in->parser;
    size_t field = parse_field(in);
    for (size_t i = 0; i < COUNT_OF(comparisons); i++)
        if (parser_accept(parser, comparisons[i].symbol))
            return parse_comparison(parser, field, comparisons[i].orders);
    bool asks_null = parser_accept(parser, "IS"), negated = parser_accept(parser, "NOT");
    if (asks_null) parser_expect(parser, "NULL");
    struct term *term = asks_null ? new_term(parser, (struct term){TERM_NULL, .field = field})
                                  : parse_membership(parser, field);
    return negated ? negate(parser, term) : term;
}

static struct term *parse_list(struct reading_filter *in, enum term_kind kind);

static struct term *parse_factor(struct reading_filter *in) {
    struct parser *parser = &in->parser;
    struct term *term;
    if (++in->depth > MAX_DEPTH) parser_fail(parser, parser->next, "this is nested too deeply");
    if (parser_accept(parser, "NOT")) {
        term = negate(parser, parse_factor(in));
    } else if (parser_accept(parser, "(")) {
        term = parse_list(in, TERM_OR);
        parser_expect(parser, ")");
    } else {
        term = parse_condition(in);
    }
    in->depth--;
    return term;
}

static struct term *parse_list(struct reading_filter *in, enum term_kind kind) {
    struct term *list = new_term(&in->parser, (struct term){.kind = kind});
    const struct term **tail = &list->first;
    do {
        struct term *term = kind == TERM_OR ? parse_list(in, TERM_AND) : parse_factor(in);
        *tail = term;
        tail = &term->next;
    } while (parser_accept(&in->parser, kind == TERM_OR ? "OR" : "AND"));
    return list;
}

struct error *filter_parse(const char *text, struct arena *arena, struct filter *out) {
    struct reading_filter in = {.filter = out};
    *out = (struct filter){0};
    parser_open(&in.parser, text, arena);
    out->root = parse_list(&in, TERM_OR);
    if (in.parser.next->kind != TOKEN_END) parser_expected(&in.parser, "AND or OR");
    return parser_close(&in.parser);
}

/* Testing */

static int compare_numbers(const struct number *a, const struct number *b) {
    int sign = !a->count ? 0 : a->negative ? -1 : 1, other = !b->count ? 0 : b->negative ? -1 : 1;
    if (sign != other) return COMPARE(sign, other);
    int order = COMPARE(a->count + a->exponent, b->count + b->exponent);
    for (int i = 0; !order && i < MAX(a->count, b->count); i++)
        order = (i < a->count ? a->digits[i] : '0') - (i < b->count ? b->digits[i] : '0');
    return sign * order;
}

static bool compare(struct datum value, const struct literal *literal, struct scratch *scratch,
                    int *order) {
    if (value.kind == DATUM_DATE || value.kind == DATUM_TIMESTAMP) {
        int64_t us = value.integer * (value.kind == DATUM_DATE ? US_PER_DAY : 1);
        *order = COMPARE(us, literal->time_us);
        return literal->is_time;
    }
    if (value.kind >= DATUM_TEXT && literal->is_quoted) {
        *order = slice_compare(value.text, literal->text);
        return true;
    }
    if (value.kind == DATUM_BOOL) value.kind = DATUM_INTEGER;
    struct number number;
    if (!literal->is_number || !read_number(datum_text(&value, scratch), &number)) return false;
    *order = compare_numbers(&number, &literal->number);
    return true;
}

/* After a mismatch, the last % takes one more character. */
static bool is_like(struct slice text, struct slice pattern) {
    struct slice retry_text = {0}, retry_pattern = {0};
    while (text.size) {
        if (text_take_byte(&pattern, '%')) {
            retry_text = text;
            retry_pattern = pattern;
            continue;
        }
        int32_t character = text_take_character(&text);
        if (text_take_byte(&pattern, '_')) continue;
        if (pattern.size > 1) text_take_byte(&pattern, '\\');
        if (pattern.size && text_take_character(&pattern) == character) continue;
        if (!retry_text.size) return false;
        text_take_character(&retry_text);
        text = retry_text;
        pattern = retry_pattern;
    }
    while (text_take_byte(&pattern, '%')) {
    }
    return !pattern.size;
}

struct trial {
    const struct filter *filter;
    const struct datum *values;
    struct scratch *scratch;
    struct error *err;
};

static enum truth test_value(struct trial *trial, const struct term *term) {
    const struct datum *value = &trial->values[term->field];
    bool is_null = value->kind <= DATUM_NULL;
    int order;
    if (term->kind == TERM_NULL) return is_null ? IS_TRUE : IS_FALSE;
    if (is_null || trial->err) return IS_UNKNOWN;
    if (term->kind == TERM_LIKE)
        return is_like(datum_text(value, trial->scratch), term->literal->text) ? IS_TRUE : IS_FALSE;
    if (compare(*value, term->literal, trial->scratch, &order))
        return term->orders & (order < 0 ? BELOW : order ? ABOVE : EQUAL) ? IS_TRUE : IS_FALSE;
    trial->err = error_new(
        ERR_INVALID, "the filter cannot compare field \"%s\", which is %s, with %s",
        trial->filter->fields[term->field], excerpt(datum_text(value, trial->scratch)).text,
        excerpt(term->literal->text).text);
    return IS_UNKNOWN;
}

static enum truth test(struct trial *trial, const struct term *term) {
    if (term->kind == TERM_NOT) return IS_TRUE - test(trial, term->first);
    if (term->kind != TERM_AND && term->kind != TERM_OR) return test_value(trial, term);
    enum truth decisive = term->kind == TERM_AND ? IS_FALSE : IS_TRUE, truth = IS_TRUE - decisive;
    for (const struct term *each = term->first; each && truth != decisive; each = each->next) {
        enum truth found = test(trial, each);
        if (found == decisive || found == IS_UNKNOWN) truth = found;
    }
    return truth;
}

struct error *filter_test(const struct filter *filter, const struct datum *values,
                          struct scratch *scratch, bool *holds) {
    struct trial trial = {filter, values, scratch, NULL};
    *holds = test(&trial, filter->root) == IS_TRUE;
    return trial.err;
}
