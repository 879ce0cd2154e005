#include "model/aggregate/aggregator.h"

#include "base/vec.h"
#include "model/aggregate/groups.h"
#include "model/aggregate/tally.h"

enum { MALLOC_OVERHEAD = 16 };

/* One aggregate, with its state for every group. */
struct term {
    const struct aggregate *aggregate;
    struct column result;
    bool is_exact_sum;
    VEC(struct tally) tallies;
};

struct aggregator {
    struct aggregation spec;
    VEC(struct term) terms;
    struct column *partial_columns;
    size_t partial_count;
    size_t group_size; /* Of a group's tallies. */
    struct arena arena;

    uint64_t seed;
    struct groups *groups;
    size_t text_bytes; /* Of the tallies. */

    /* Of the chunk that is being added. */
    struct chunk chunk;
    struct runs present;
    union chunk_room rooms[AGGREGATE_MAX_OPERANDS];
};

static bool keeps_text(const struct term *term) {
    return term->result.physical == PHYS_BYTES;
}

struct aggregator *aggregator_new(const struct aggregation *aggregation, uint64_t seed) {
    struct aggregator *aggregator = xcalloc(1, sizeof *aggregator);
    aggregator->seed = seed;
    const struct aggregation *spec = &aggregator->spec;
    aggregator->spec = aggregation_copy(aggregation, &aggregator->arena);
    aggregator->partial_columns =
        aggregation_partial_columns(spec, &aggregator->arena, &aggregator->partial_count);
    for (size_t i = 0; i < spec->aggregate_count; i++) {
        struct term term = {.aggregate = &spec->aggregates[i]};
        term.result = aggregate_result(term.aggregate, spec->inputs, &aggregator->arena);
        term.is_exact_sum = aggregate_is_exact_sum(term.aggregate, spec->inputs);
        aggregator->group_size += sizeof(struct tally) + (keeps_text(&term) ? MALLOC_OVERHEAD : 0);
        VEC_PUSH(&aggregator->terms, term);
    }
    aggregator->groups = groups_new(spec->inputs, spec->group_count, seed);
    return aggregator;
}

static void drop_groups(struct aggregator *aggregator) {
    VEC_EACH (term, &aggregator->terms) {
        if (keeps_text(term))
            VEC_EACH (tally, &term->tallies) free(tally->text.data);
        VEC_RELEASE(&term->tallies);
    }
    aggregator->text_bytes = 0;
    groups_free(aggregator->groups);
}

void aggregator_free(struct aggregator *aggregator) {
    if (!aggregator) return;
    drop_groups(aggregator);
    VEC_RELEASE(&aggregator->terms);
    arena_release(&aggregator->arena);
    free(aggregator);
}

size_t aggregator_size(const struct aggregator *aggregator) {
    return groups_size(aggregator->groups) +
           groups_count(aggregator->groups) * aggregator->group_size + aggregator->text_bytes;
}

/* Arrays grow by doubling. */
size_t aggregator_footprint(const struct aggregator *aggregator) {
    return sizeof *aggregator + aggregator->arena.footprint +
           aggregator->terms.capacity * sizeof(struct term) +
           groups_fixed_size(aggregator->groups) + 2 * aggregator_size(aggregator);
}

/* Adding */

static void add_tallies(struct aggregator *aggregator, size_t group_count) {
    VEC_EACH (term, &aggregator->terms) {
        size_t added = group_count - term->tallies.count;
        if (added == 0) continue;
        VEC_RESERVE(&term->tallies, added);
        memset(term->tallies.items + term->tallies.count, 0, added * sizeof(struct tally));
        term->tallies.count = group_count;
    }
}

static const struct runs *begin_chunk(struct aggregator *aggregator, const struct batch *batch,
                                      size_t first) {
    aggregator->chunk = (struct chunk){first, MIN(batch->row_count - first, (size_t)CHUNK_ROWS)};
    const struct runs *runs =
        groups_find_runs(aggregator->groups, batch->columns, aggregator->chunk, aggregator->rooms);
    add_tallies(aggregator, groups_count(aggregator->groups));
    return runs;
}

static const struct runs *without_nulls(struct aggregator *aggregator, const struct runs *runs,
                                        const struct vector *vector) {
    if (!chunk_has_nulls(aggregator->chunk, vector)) return runs;
    runs_drop_nulls(runs, aggregator->chunk, vector, &aggregator->present);
    return &aggregator->present;
}

static void keep_extremes(struct aggregator *aggregator, struct term *term, const struct runs *runs,
                          const struct vector *vector) {
    struct tally *tallies = term->tallies.items;
    bool highest = term->aggregate->function == AGGREGATE_MAX;
    if (vector->physical == PHYS_BYTES)
        tally_keep_text(tallies, runs, aggregator->chunk, vector, highest, &aggregator->text_bytes);
    else if (vector->physical == PHYS_I128)
        tally_keep_wide(tallies, runs, chunk_wide(aggregator->chunk, vector, aggregator->rooms),
                        highest);
    else
        tally_keep_narrow(tallies, runs, chunk_narrow(aggregator->chunk, vector, aggregator->rooms),
                          highest);
}

static void add_integers(struct aggregator *aggregator, struct term *term, const struct runs *runs,
                         const struct vector *vector) {
    if (vector->physical == PHYS_I128)
        tally_add_wide(term->tallies.items, runs,
                       chunk_wide(aggregator->chunk, vector, aggregator->rooms));
    else
        tally_add_narrow(term->tallies.items, runs,
                         chunk_narrow(aggregator->chunk, vector, aggregator->rooms));
}

/* False if a product would pass the digits of a sum. */
static bool multiply(__int128 *products, const __int128 *values, int64_t offset,
                     const struct runs *runs) {
    __int128 limit = decimal_highest(AGGREGATE_SUM_DIGITS);
    for (size_t i = 0; i < runs->starts[runs->count]; i++) {
        __int128 *product = &products[runs->rows[i]], factor;
        if (__builtin_add_overflow(values[runs->rows[i]], offset, &factor)) return false;
        if (LIKELY(*product == (int64_t)*product && factor == (int64_t)factor))
            *product = (__int128)(int64_t)*product * (int64_t)factor;
        else if (__builtin_mul_overflow(*product, factor, product) || *product > limit ||
                 *product < -limit)
            return false;
    }
    return true;
}

static struct error *add_products(struct aggregator *aggregator, struct term *term,
                                  const struct runs *runs, const struct vector *vectors) {
    const struct aggregate *aggregate = term->aggregate;
    __int128 *products = aggregator->rooms[0].wide;
    for (size_t row = 0; row < aggregator->chunk.count; row++) products[row] = 1;
    for (size_t i = 0; i < aggregate->operand_count; i++) {
        const __int128 *values =
            chunk_wide(aggregator->chunk, &vectors[aggregate->operands[i]], &aggregator->rooms[1]);
        if (!multiply(products, values, aggregate->offsets[i], runs))
            return error_new(ERR_INVALID, "%s overflows: the product in a row does not fit %s",
                             term->result.name, column_type_format(&term->result).text);
    }
    tally_add_wide(term->tallies.items, runs, products);
    return NULL;
}

static struct error *add_exact_sum(struct aggregator *aggregator, struct term *term,
                                   const struct runs *runs, const struct vector *vectors) {
    const struct aggregate *aggregate = term->aggregate;
    size_t count = aggregate->operand_count;
    const struct vector *a = &vectors[aggregate->operands[0]];
    const struct vector *b = &vectors[aggregate->operands[count - 1]];
    bool is_plain = !aggregate_has_offsets(aggregate);
    if (is_plain && count == 1)
        add_integers(aggregator, term, runs, a);
    else if (is_plain && count == 2 && a->physical != PHYS_I128 && b->physical != PHYS_I128)
        tally_add_narrow_products(term->tallies.items, runs,
                                  chunk_narrow(aggregator->chunk, a, &aggregator->rooms[0]),
                                  chunk_narrow(aggregator->chunk, b, &aggregator->rooms[1]));
    else
        return add_products(aggregator, term, runs, vectors);
    return NULL;
}

static void add_real_sum(struct aggregator *aggregator, struct term *term, const struct runs *runs,
                         const struct vector *vectors) {
    const size_t *operands = term->aggregate->operands;
    const double *reals[AGGREGATE_MAX_OPERANDS] = {0};
    for (size_t i = 0; i < term->aggregate->operand_count; i++)
        reals[i] = chunk_real(aggregator->chunk, &vectors[operands[i]],
                              aggregator->spec.inputs[operands[i]].scale, &aggregator->rooms[i]);
    if (term->aggregate->operand_count < 3) {
        tally_add_reals(term->tallies.items, runs, reals[0], reals[1]);
        return;
    }
    double *products = aggregator->rooms[0].real;
    for (size_t row = 0; row < aggregator->chunk.count; row++)
        products[row] = reals[0][row] * reals[1][row];
    tally_add_reals(term->tallies.items, runs, products, reals[2]);
}

static struct error *add_rows_to_term(struct aggregator *aggregator, struct term *term,
                                      const struct runs *runs, const struct vector *vectors) {
    const struct aggregate *aggregate = term->aggregate;
    for (size_t i = 0; i < aggregate->operand_count; i++)
        runs = without_nulls(aggregator, runs, &vectors[aggregate->operands[i]]);
    switch (aggregate->function) {
    case AGGREGATE_COUNT: tally_count(term->tallies.items, runs); break;
    case AGGREGATE_SUM:
        if (term->is_exact_sum) return add_exact_sum(aggregator, term, runs, vectors);
        add_real_sum(aggregator, term, runs, vectors);
        break;
    case AGGREGATE_MIN:
    case AGGREGATE_MAX:
        keep_extremes(aggregator, term, runs, &vectors[aggregate->operands[0]]);
        break;
    }
    return NULL;
}

struct error *aggregator_add_rows(struct aggregator *aggregator, const struct batch *rows,
                                  size_t *next_row, size_t max_size) {
    CHECK(rows->column_count == aggregator->spec.input_count);
    while (*next_row < rows->row_count) {
        const struct runs *runs = begin_chunk(aggregator, rows, *next_row);
        VEC_EACH (term, &aggregator->terms)
            TRY(add_rows_to_term(aggregator, term, runs, rows->columns));
        *next_row += aggregator->chunk.count;
        if (aggregator_size(aggregator) >= max_size) break;
    }
    return NULL;
}

static void add_partials_to_term(struct aggregator *aggregator, struct term *term,
                                 const struct runs *runs, const struct vector *vector) {
    enum aggregate_function function = term->aggregate->function;
    struct tally *tallies = term->tallies.items;
    runs = without_nulls(aggregator, runs, vector);
    if (function == AGGREGATE_MIN || function == AGGREGATE_MAX)
        keep_extremes(aggregator, term, runs, vector);
    else if (vector->physical == PHYS_F64)
        tally_add_reals(tallies, runs, chunk_real(aggregator->chunk, vector, 0, aggregator->rooms),
                        NULL);
    else
        add_integers(aggregator, term, runs, vector);
    if (term->is_exact_sum)
        tally_add_wraps(tallies, runs,
                        chunk_narrow(aggregator->chunk, vector + 1, aggregator->rooms));
}

void aggregator_add_partials(struct aggregator *aggregator, const struct batch *partials) {
    CHECK(partials->column_count == aggregator->partial_count);
    for (size_t first = 0; first < partials->row_count; first += CHUNK_ROWS) {
        const struct runs *runs = begin_chunk(aggregator, partials, first);
        const struct vector *vector = partials->columns + aggregator->spec.group_count;
        VEC_EACH (term, &aggregator->terms) {
            add_partials_to_term(aggregator, term, runs, vector);
            vector += 1 + term->is_exact_sum;
        }
    }
}

/* Giving */

static void append_tally(const struct term *term, const struct tally *tally, struct vector *out) {
    if (!tally->has_value && out->nullable)
        vector_append(out, cell_null());
    else if (keeps_text(term))
        vector_append(out, cell_of(slice_of(tally->text.data, tally->text.size)));
    else if (term->aggregate->function == AGGREGATE_SUM && !term->is_exact_sum)
        vector_append(out, cell_of(slice_of(&tally->real, sizeof tally->real)));
    else
        vector_append_number(out, tally->integer);
}

static void start_batch(struct batch *out, const struct column *columns, size_t count) {
    batch_init(out, &(struct schema){.columns = columns}, NULL, count);
}

static uint32_t *list_groups(size_t count) {
    uint32_t *numbers = xcalloc(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++) numbers[i] = (uint32_t)i;
    return numbers;
}

void aggregator_take_partials(struct aggregator *aggregator, struct batch *out) {
    size_t count = groups_count(aggregator->groups);
    uint32_t *numbers AUTO_FREE = list_groups(count);
    start_batch(out, aggregator->partial_columns, aggregator->partial_count);
    out->row_count = count;
    groups_append_values(aggregator->groups, numbers, count, out->columns);
    struct vector *vector = out->columns + aggregator->spec.group_count;
    VEC_EACH (term, &aggregator->terms) {
        VEC_EACH (tally, &term->tallies) {
            append_tally(term, tally, vector);
            if (term->is_exact_sum) vector_append_number(vector + 1, tally->wraps);
        }
        vector += 1 + term->is_exact_sum;
    }
    drop_groups(aggregator);
    aggregator->groups =
        groups_new(aggregator->spec.inputs, aggregator->spec.group_count, aggregator->seed);
}

static struct error *check_sums(const struct term *term) {
    bool is_decimal = type_is_decimal(term->result.type);
    __int128 highest = is_decimal ? decimal_highest(AGGREGATE_SUM_DIGITS) : INT64_MAX;
    __int128 lowest = is_decimal ? -highest : INT64_MIN;
    VEC_EACH (tally, &term->tallies)
        if (tally->wraps || tally->integer > highest || tally->integer < lowest)
            return error_new(ERR_INVALID, "%s overflows: the total does not fit %s",
                             term->result.name, column_type_format(&term->result).text);
    return NULL;
}

static int by_values(const void *a, const void *b, void *groups) {
    return groups_compare(groups, *(const uint32_t *)a, *(const uint32_t *)b);
}

struct error *aggregator_finish(struct aggregator *aggregator, struct batch *out) {
    size_t group_columns = aggregator->spec.group_count;
    size_t column_count = group_columns + aggregator->spec.aggregate_count;
    struct column *columns AUTO_FREE = xcalloc(column_count, sizeof *columns);
    for (size_t i = 0; i < column_count; i++)
        columns[i] = i < group_columns ? aggregator->spec.inputs[i]
                                       : aggregator->terms.items[i - group_columns].result;
    start_batch(out, columns, column_count);
    VEC_EACH (term, &aggregator->terms)
        if (term->is_exact_sum) TRY(check_sums(term));

    size_t count = out->row_count = group_columns ? groups_count(aggregator->groups) : 1;
    add_tallies(aggregator, count);
    uint32_t *numbers AUTO_FREE = list_groups(count);
    qsort_r(numbers, count, sizeof *numbers, by_values, aggregator->groups);
    groups_append_values(aggregator->groups, numbers, count, out->columns);
    struct vector *vector = out->columns + group_columns;
    VEC_EACH (term, &aggregator->terms) {
        for (size_t i = 0; i < count; i++)
            append_tally(term, &term->tallies.items[numbers[i]], vector);
        vector++;
    }
    return NULL;
}
