#include "storage/rowset/sieve.h"

#include "tests/unit/test.h"

enum { FILTERS = 3, SPANS = 100 };

/* Filter i keeps the rows whose number divides by divisors[i]. */
struct trial {
    size_t divisors[FILTERS];
    size_t tested_rows[FILTERS];
};

static struct error *keep_multiples(void *arg, size_t filter, struct selection *selection) {
    struct trial *trial = arg;
    trial->tested_rows[filter] += selection_count(selection);
    for (size_t row = 0; row < BLOCK_ROWS; row++)
        if (row % trial->divisors[filter]) selection_remove(selection, row);
    return NULL;
}

/* Gives the filter that tests every row, once the sieve has had time to learn. */
static size_t settled_first(struct sieve *sieve, struct trial trial) {
    size_t product = trial.divisors[0] * trial.divisors[1] * trial.divisors[2];
    for (size_t span = 0; span < SPANS; span++) {
        memset(trial.tested_rows, 0, sizeof trial.tested_rows);
        struct selection selection;
        selection_set_range(&selection, 0, BLOCK_ROWS);
        assert_ok(sieve_run(sieve, keep_multiples, &trial, &selection));
        assert_int_equal(selection_count(&selection), DIV_CEIL(BLOCK_ROWS, product));
    }
    size_t first = 0;
    for (size_t i = 1; i < FILTERS; i++)
        if (trial.tested_rows[i] > trial.tested_rows[first]) first = i;
    return first;
}

static void test_the_strictest_filter_goes_first_as_the_data_changes(void **state UNUSED) {
    struct filter filters[FILTERS];
    for (size_t i = 0; i < FILTERS; i++)
        filter_init(&filters[i], &(struct predicate){.kind = PREDICATE_IS_NULL}, PHYS_I64);
    struct sieve sieve CLEANUP(sieve_release);
    sieve_init(&sieve, filters, FILTERS);
    assert_int_equal(settled_first(&sieve, (struct trial){.divisors = {2, 3, 11}}), 2);
    assert_int_equal(settled_first(&sieve, (struct trial){.divisors = {3, 11, 2}}), 1);
}

static void test_a_costly_filter_waits_for_a_cheap_one(void **state UNUSED) {
    struct filter filters[FILTERS];
    filter_init(&filters[0], &(struct predicate){.kind = PREDICATE_BLOOM}, PHYS_I64);
    filter_init(&filters[1], &(struct predicate){.kind = PREDICATE_IN}, PHYS_BYTES);
    filter_init(&filters[2], &(struct predicate){.kind = PREDICATE_IS_NULL}, PHYS_I64);
    struct sieve sieve CLEANUP(sieve_release);
    sieve_init(&sieve, filters, FILTERS);
    assert_int_equal(settled_first(&sieve, (struct trial){.divisors = {11, 3, 2}}), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_strictest_filter_goes_first_as_the_data_changes),
        cmocka_unit_test(test_a_costly_filter_waits_for_a_cheap_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
