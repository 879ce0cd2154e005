#include "storage/rowset/sieve.h"

#include "base/alloc.h"

enum { REMEMBERED_ROWS = 16 * BLOCK_ROWS };

struct sieve_stage {
    size_t filter;
    uint64_t cost;            /* Of testing a row, roughly. */
    uint64_t tested, removed; /* Of recent rows. */
};

static uint64_t cost_of(const struct filter *filter) {
    enum { PACKED = 1, DECODED = 8, ONE_BY_ONE = 32 };
    if (filter->is_interval || !filter_tests_values(filter)) return PACKED;
    bool in_bulk = filter->physical != PHYS_BYTES && filter->predicate.kind == PREDICATE_IN;
    return in_bulk ? DECODED : ONE_BY_ONE;
}

void sieve_init(struct sieve *sieve, const struct filter *filters, size_t count) {
    *sieve = (struct sieve){count ? xmalloc(count * sizeof *sieve->stages) : NULL, count};
    for (size_t i = 0; i < count; i++) /* Until it is tried, each is taken to remove half. */
        sieve->stages[i] = (struct sieve_stage){i, cost_of(&filters[i]), .tested = 2, .removed = 1};
}

void sieve_release(struct sieve *sieve) {
    free(sieve->stages);
}

static void stage_record(struct sieve_stage *stage, size_t tested, size_t removed) {
    if (stage->tested > REMEMBERED_ROWS) {
        stage->tested /= 2;
        stage->removed /= 2;
    }
    stage->tested += tested;
    stage->removed += removed;
}

static bool pays_better(const struct sieve_stage *a, const struct sieve_stage *b) {
    return a->removed * b->tested * b->cost > b->removed * a->tested * a->cost;
}

struct error *sieve_run(struct sieve *sieve, sieve_test_fn *test, void *arg,
                        struct selection *selection) {
    struct sieve_stage *stages = sieve->stages;
    size_t left = sieve->count ? selection_count(selection) : 0, done = 0;
    for (; done < sieve->count && left > 0; done++) {
        TRY(test(arg, stages[done].filter, selection));
        size_t tested = left;
        left = selection_count(selection);
        stage_record(&stages[done], tested, tested - left);
    }
    /* One pass of a bubble sort, in which the first stage that was not reached takes part. */
    for (size_t i = MIN(done + 1, sieve->count); i-- > 1;) {
        if (!pays_better(&stages[i], &stages[i - 1])) continue;
        struct sieve_stage better = stages[i];
        stages[i] = stages[i - 1];
        stages[i - 1] = better;
    }
    return NULL;
}
