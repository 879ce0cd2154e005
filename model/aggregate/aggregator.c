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

struct aggregator *aggregator_new(const struct aggregation *aggregation) {
    struct aggregator *self = xcalloc(1, sizeof *self);
    const struct aggregation *spec = &self->spec;
    self->spec = aggregation_copy(aggregation, &self->arena);
    self->partial_columns = aggregation_partial_columns(spec, &self->arena, &self->partial_count);
    for (size_t i = 0; i < spec->aggregate_count; i++) {
        struct term term = {.aggregate = &spec->aggregates[i]};
        term.result = aggregate_result(term.aggregate, spec->inputs, &self->arena);
        term.is_exact_sum = aggregate_is_exact_sum(term.aggregate, spec->inputs);
        self->group_size += sizeof(struct tally) + (keeps_text(&term) ? MALLOC_OVERHEAD : 0);
        VEC_PUSH(&self->terms, term);
    }
    self->groups = groups_new(spec->inputs, spec->group_count);
    return self;
}

static void drop_groups(struct aggregator *self) {
    VEC_EACH (term, &self->terms) {
        if (keeps_text(term))
            VEC_EACH (tally, &term->tallies) free(tally->text.data);
        VEC_RELEASE(&term->tallies);
    }
    self->text_bytes = 0;
    groups_free(self->groups);
}

void aggregator_free(struct aggregator *self) {
    if (!self) return;
    drop_groups(self);
    VEC_RELEASE(&self->terms);
    arena_release(&self->arena);
    free(self);
}

size_t aggregator_size(const struct aggregator *self) {
    return groups_size(self->groups) + groups_count(self->groups) * self->group_size +
           self->text_bytes;
}

/* Arrays grow by doubling. */
size_t aggregator_footprint(const struct aggregator *self) {
    return sizeof *self + self->arena.footprint + self->terms.capacity * sizeof(struct term) +
           groups_fixed_size(self->groups) + 2 * aggregator_size(self);
}

/* Adding */

static void add_tallies(struct aggregator *self, size_t group_count) {
    VEC_EACH (term, &self->terms) {
        size_t added = group_count - term->tallies.count;
        if (added == 0) continue;
        VEC_RESERVE(&term->tallies, added);
        memset(term->tallies.items + term->tallies.count, 0, added * sizeof(struct tally));
        term->tallies.count = group_count;
    }
}

static const struct runs *begin_chunk(struct aggregator *self, const struct batch *batch,
                                      size_t first) {
    self->chunk = (struct chunk){first, MIN(batch->row_count - first, (size_t)CHUNK_ROWS)};
    const struct runs *runs =
        groups_find_runs(self->groups, batch->columns, self->chunk, self->rooms);
    add_tallies(self, groups_count(self->groups));
    return runs;
}

static const struct runs *without_nulls(struct aggregator *self, const struct runs *runs,
                                        const struct vector *vector) {
    if (!chunk_has_nulls(self->chunk, vector)) return runs;
    runs_drop_nulls(runs, self->chunk, vector, &self->present);
    return &self->present;
}

static void keep_extremes(struct aggregator *self, struct term *term, const struct runs *runs,
                          const struct vector *vector) {
    struct tally *tallies = term->tallies.items;
    bool highest = term->aggregate->function == AGGREGATE_MAX;
    if (vector->physical == PHYS_BYTES)
        tally_keep_text(tallies, runs, self->chunk, vector, highest, &self->text_bytes);
    else if (vector->physical == PHYS_I128)
        tally_keep_wide(tallies, runs, chunk_wide(self->chunk, vector, self->rooms), highest);
    else
        tally_keep_narrow(tallies, runs, chunk_narrow(self->chunk, vector, self->rooms), highest);
}

static void add_integers(struct aggregator *self, struct term *term, const struct runs *runs,
                         const struct vector *vector) {
    if (vector->physical == PHYS_I128)
        tally_add_wide(term->tallies.items, runs, chunk_wide(self->chunk, vector, self->rooms));
    else
        tally_add_narrow(term->tallies.items, runs, chunk_narrow(self->chunk, vector, self->rooms));
}

static struct error *add_products(struct aggregator *self, struct term *term,
                                  const struct runs *runs, const struct vector *a,
                                  const struct vector *b) {
    struct chunk chunk = self->chunk;
    if (a->physical != PHYS_I128 && b->physical != PHYS_I128) {
        tally_add_narrow_products(term->tallies.items, runs, chunk_narrow(chunk, a, self->rooms),
                                  chunk_narrow(chunk, b, self->rooms + 1));
        return NULL;
    }
    if (tally_add_wide_products(term->tallies.items, runs, chunk_wide(chunk, a, self->rooms),
                                chunk_wide(chunk, b, self->rooms + 1),
                                decimal_highest(AGGREGATE_SUM_DIGITS)))
        return NULL;
    return error_new(ERR_INVALID, "%s overflows: the product in a row does not fit %s",
                     term->result.name, column_type_format(&term->result).text);
}

static struct error *add_sum(struct aggregator *self, struct term *term, const struct runs *runs,
                             const struct vector *vectors) {
    const size_t *operands = term->aggregate->operands;
    size_t count = term->aggregate->operand_count;
    if (term->is_exact_sum && count == 2)
        return add_products(self, term, runs, &vectors[operands[0]], &vectors[operands[1]]);
    if (term->is_exact_sum) {
        add_integers(self, term, runs, &vectors[operands[0]]);
        return NULL;
    }
    const double *reals[AGGREGATE_MAX_OPERANDS] = {0};
    for (size_t i = 0; i < count; i++)
        reals[i] = chunk_real(self->chunk, &vectors[operands[i]],
                              self->spec.inputs[operands[i]].scale, &self->rooms[i]);
    tally_add_reals(term->tallies.items, runs, reals[0], reals[1]);
    return NULL;
}

static struct error *add_rows_to_term(struct aggregator *self, struct term *term,
                                      const struct runs *runs, const struct vector *vectors) {
    const struct aggregate *aggregate = term->aggregate;
    for (size_t i = 0; i < aggregate->operand_count; i++)
        runs = without_nulls(self, runs, &vectors[aggregate->operands[i]]);
    switch (aggregate->function) {
    case AGGREGATE_COUNT: tally_count(term->tallies.items, runs); break;
    case AGGREGATE_SUM: return add_sum(self, term, runs, vectors);
    case AGGREGATE_MIN:
    case AGGREGATE_MAX: keep_extremes(self, term, runs, &vectors[aggregate->operands[0]]); break;
    }
    return NULL;
}

struct error *aggregator_add_rows(struct aggregator *self, const struct batch *rows,
                                  size_t *next_row, size_t max_size) {
    CHECK(rows->column_count == self->spec.input_count);
    while (*next_row < rows->row_count) {
        const struct runs *runs = begin_chunk(self, rows, *next_row);
        VEC_EACH (term, &self->terms) TRY(add_rows_to_term(self, term, runs, rows->columns));
        *next_row += self->chunk.count;
        if (aggregator_size(self) >= max_size) break;
    }
    return NULL;
}

static void add_partials_to_term(struct aggregator *self, struct term *term,
                                 const struct runs *runs, const struct vector *vector) {
    enum aggregate_function function = term->aggregate->function;
    struct tally *tallies = term->tallies.items;
    runs = without_nulls(self, runs, vector);
    if (function == AGGREGATE_MIN || function == AGGREGATE_MAX)
        keep_extremes(self, term, runs, vector);
    else if (vector->physical == PHYS_F64)
        tally_add_reals(tallies, runs, chunk_real(self->chunk, vector, 0, self->rooms), NULL);
    else
        add_integers(self, term, runs, vector);
    if (term->is_exact_sum)
        tally_add_wraps(tallies, runs, chunk_narrow(self->chunk, vector + 1, self->rooms));
}

void aggregator_add_partials(struct aggregator *self, const struct batch *partials) {
    CHECK(partials->column_count == self->partial_count);
    for (size_t first = 0; first < partials->row_count; first += CHUNK_ROWS) {
        const struct runs *runs = begin_chunk(self, partials, first);
        const struct vector *vector = partials->columns + self->spec.group_count;
        VEC_EACH (term, &self->terms) {
            add_partials_to_term(self, term, runs, vector);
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

void aggregator_take_partials(struct aggregator *self, struct batch *out) {
    size_t count = groups_count(self->groups);
    uint32_t *numbers AUTO_FREE = list_groups(count);
    start_batch(out, self->partial_columns, self->partial_count);
    out->row_count = count;
    groups_append_values(self->groups, numbers, count, out->columns);
    struct vector *vector = out->columns + self->spec.group_count;
    VEC_EACH (term, &self->terms) {
        VEC_EACH (tally, &term->tallies) {
            append_tally(term, tally, vector);
            if (term->is_exact_sum) vector_append_number(vector + 1, tally->wraps);
        }
        vector += 1 + term->is_exact_sum;
    }
    drop_groups(self);
    self->groups = groups_new(self->spec.inputs, self->spec.group_count);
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

struct error *aggregator_finish(struct aggregator *self, struct batch *out) {
    size_t group_columns = self->spec.group_count;
    size_t column_count = group_columns + self->spec.aggregate_count;
    struct column *columns AUTO_FREE = xcalloc(column_count, sizeof *columns);
    for (size_t i = 0; i < column_count; i++)
        columns[i] =
            i < group_columns ? self->spec.inputs[i] : self->terms.items[i - group_columns].result;
    start_batch(out, columns, column_count);
    VEC_EACH (term, &self->terms)
        if (term->is_exact_sum) TRY(check_sums(term));

    size_t count = out->row_count = group_columns ? groups_count(self->groups) : 1;
    add_tallies(self, count);
    uint32_t *numbers AUTO_FREE = list_groups(count);
    qsort_r(numbers, count, sizeof *numbers, by_values, self->groups);
    groups_append_values(self->groups, numbers, count, out->columns);
    struct vector *vector = out->columns + group_columns;
    VEC_EACH (term, &self->terms) {
        for (size_t i = 0; i < count; i++)
            append_tally(term, &term->tallies.items[numbers[i]], vector);
        vector++;
    }
    return NULL;
}
