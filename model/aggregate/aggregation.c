#include "model/aggregate/aggregation.h"

static const struct {
    const char *name;
    size_t fewest_operands, most_operands;
    const char *takes;
} functions[] = {
    [AGGREGATE_COUNT] = {"count", 0, 1, "one column, or none"},
    [AGGREGATE_SUM] = {"sum", 1, 3, "one column, or two or three to multiply"},
    [AGGREGATE_MIN] = {"min", 1, 1, "one column"},
    [AGGREGATE_MAX] = {"max", 1, 1, "one column"},
};

const char *aggregate_function_name(enum aggregate_function function) {
    return functions[function].name;
}

/* Types */

static bool is_real(enum type type) {
    return type == TYPE_FLOAT || type == TYPE_DOUBLE;
}

static bool has_operand(const struct aggregate *aggregate, const struct column *inputs,
                        bool (*is_wanted)(enum type type)) {
    for (size_t i = 0; i < aggregate->operand_count; i++)
        if (is_wanted(inputs[aggregate->operands[i]].type)) return true;
    return false;
}

static int32_t sum_scale(const struct aggregate *aggregate, const struct column *inputs) {
    int32_t scale = 0;
    for (size_t i = 0; i < aggregate->operand_count; i++)
        scale += inputs[aggregate->operands[i]].scale;
    return scale;
}

bool aggregate_has_offsets(const struct aggregate *aggregate) {
    for (size_t i = 0; i < AGGREGATE_MAX_OPERANDS; i++)
        if (aggregate->offsets[i]) return true;
    return false;
}

bool aggregate_is_exact_sum(const struct aggregate *aggregate, const struct column *inputs) {
    return aggregate->function == AGGREGATE_SUM && !has_operand(aggregate, inputs, is_real);
}

static struct column column_of(const char *name, enum type type, bool nullable) {
    enum physical physical = type_physical(type);
    return (struct column){.name = name,
                           .type = type,
                           .physical = physical,
                           .width = (uint32_t)physical_width(physical),
                           .nullable = nullable};
}

static struct column column_like(const char *name, const struct column *model, bool nullable) {
    struct column column = column_of(name, model->type, nullable);
    column.precision = model->precision;
    column.scale = model->scale;
    column.length = model->length;
    return column;
}

static struct column decimal_sum(const char *name, const struct aggregate *aggregate,
                                 const struct column *inputs) {
    struct column column = column_of(name, TYPE_DECIMAL128, true);
    column.precision = AGGREGATE_SUM_DIGITS;
    column.scale = sum_scale(aggregate, inputs);
    return column;
}

static const char *name_of(const struct aggregate *aggregate, const struct column *inputs,
                           struct arena *arena) {
    const char *operands = "*";
    for (size_t i = 0; i < aggregate->operand_count; i++) {
        const char *name = inputs[aggregate->operands[i]].name;
        if (aggregate->offsets[i]) name = arena_format(arena, "(%s + ...)", name);
        operands = i ? arena_format(arena, "%s * %s", operands, name) : name;
    }
    return arena_format(arena, "%s(%s)", aggregate_function_name(aggregate->function), operands);
}

struct column aggregate_result(const struct aggregate *aggregate, const struct column *inputs,
                               struct arena *arena) {
    const char *name = name_of(aggregate, inputs, arena);
    if (aggregate->function == AGGREGATE_COUNT) return column_of(name, TYPE_INT64, false);
    if (aggregate->function != AGGREGATE_SUM)
        return column_like(name, &inputs[aggregate->operands[0]], true);
    if (has_operand(aggregate, inputs, is_real)) return column_of(name, TYPE_DOUBLE, true);
    if (has_operand(aggregate, inputs, type_is_decimal))
        return decimal_sum(name, aggregate, inputs);
    return column_of(name, TYPE_INT64, true);
}

struct column *aggregation_partial_columns(const struct aggregation *aggregation,
                                           struct arena *arena, size_t *count) {
    const struct column *inputs = aggregation->inputs;
    struct column *columns = ARENA_NEW(arena, struct column,
                                       aggregation->group_count + 2 * aggregation->aggregate_count);
    for (*count = 0; *count < aggregation->group_count; ++*count) columns[*count] = inputs[*count];
    for (size_t i = 0; i < aggregation->aggregate_count; i++) {
        const struct aggregate *aggregate = &aggregation->aggregates[i];
        struct column result = aggregate_result(aggregate, inputs, arena);
        if (aggregate_is_exact_sum(aggregate, inputs)) {
            columns[(*count)++] = decimal_sum(result.name, aggregate, inputs);
            result = column_of(arena_format(arena, "wraps of %s", result.name), TYPE_INT64, false);
        }
        columns[(*count)++] = result;
    }
    return columns;
}

struct aggregation aggregation_copy(const struct aggregation *aggregation, struct arena *arena) {
    struct aggregation copy = *aggregation;
    struct column *inputs = ARENA_NEW(arena, struct column, copy.input_count);
    for (size_t i = 0; i < copy.input_count; i++) {
        const struct column *input = &aggregation->inputs[i];
        inputs[i] =
            column_like(arena_text(arena, slice_of_text(input->name)), input, input->nullable);
    }
    struct aggregate *aggregates = ARENA_NEW(arena, struct aggregate, copy.aggregate_count);
    copy_bytes(aggregates, aggregation->aggregates, copy.aggregate_count * sizeof *aggregates);
    copy.inputs = inputs;
    copy.aggregates = aggregates;
    return copy;
}

/* Checks */

static struct error *check_sum(const struct aggregate *aggregate, const struct column *inputs) {
    for (size_t i = 0; i < aggregate->operand_count; i++) {
        const struct column *column = &inputs[aggregate->operands[i]];
        if (!type_is_integer(column->type) && !is_real(column->type) &&
            !type_is_decimal(column->type))
            return error_new(ERR_INVALID, "sum takes numbers, and column \"%s\" is %s",
                             column->name, column_type_format(column).text);
    }
    int32_t scale = sum_scale(aggregate, inputs);
    if (scale <= AGGREGATE_SUM_DIGITS) return NULL;
    struct arena arena CLEANUP(arena_release) = {0};
    return error_new(ERR_INVALID, "%s has %d digits after the point, and a decimal at most %d",
                     name_of(aggregate, inputs, &arena), scale, AGGREGATE_SUM_DIGITS);
}

struct error *aggregate_check(const struct aggregate *aggregate, const struct column *inputs,
                              size_t input_count) {
    enum aggregate_function function = aggregate->function;
    if (function < AGGREGATE_COUNT || function > AGGREGATE_MAX)
        return error_new(ERR_INVALID, "aggregate function %d is unknown", (int)function);
    if (aggregate->operand_count < functions[function].fewest_operands ||
        aggregate->operand_count > functions[function].most_operands)
        return error_new(ERR_INVALID, "%s takes %s", functions[function].name,
                         functions[function].takes);
    for (size_t i = 0; i < aggregate->operand_count; i++)
        if (aggregate->operands[i] >= input_count)
            return error_new(ERR_INVALID, "%s names column %zu, and there are only %zu",
                             functions[function].name, aggregate->operands[i], input_count);
    if (aggregate_has_offsets(aggregate) && !aggregate_is_exact_sum(aggregate, inputs))
        return error_new(ERR_INVALID, "only a sum of integers and decimals takes offsets");
    return function == AGGREGATE_SUM ? check_sum(aggregate, inputs) : NULL;
}

/* Each keeps strings of its own, so repeats would multiply the memory that a few rows can take. */
static struct error *check_not_repeated(const struct aggregation *aggregation, size_t index) {
    const struct aggregate *aggregate = &aggregation->aggregates[index];
    if (aggregate->function != AGGREGATE_MIN && aggregate->function != AGGREGATE_MAX) return NULL;
    for (const struct aggregate *other = aggregation->aggregates; other < aggregate; other++)
        if (other->function == aggregate->function && other->operands[0] == aggregate->operands[0])
            return error_new(ERR_INVALID, "%s(%s) is asked for twice",
                             aggregate_function_name(aggregate->function),
                             aggregation->inputs[aggregate->operands[0]].name);
    return NULL;
}

struct error *aggregation_check(const struct aggregation *aggregation) {
    size_t groups = aggregation->group_count, aggregates = aggregation->aggregate_count;
    if (groups == 0 && aggregates == 0)
        return error_new(ERR_INVALID, "there is neither an aggregate nor a column to group by");
    if (groups > AGGREGATION_MAX_GROUP_COLUMNS)
        return error_new(ERR_INVALID, "there are %zu columns to group by, and the limit is %d",
                         groups, AGGREGATION_MAX_GROUP_COLUMNS);
    if (groups > aggregation->input_count)
        return error_new(ERR_INVALID, "there are %zu columns to group by, and only %zu in all",
                         groups, aggregation->input_count);
    if (aggregates > AGGREGATION_MAX_AGGREGATES)
        return error_new(ERR_INVALID, "there are %zu aggregates, and the limit is %d", aggregates,
                         AGGREGATION_MAX_AGGREGATES);
    for (size_t i = 0; i < aggregates; i++) {
        TRY(aggregate_check(&aggregation->aggregates[i], aggregation->inputs,
                            aggregation->input_count));
        TRY(check_not_repeated(aggregation, i));
    }
    return NULL;
}
