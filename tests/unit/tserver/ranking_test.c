#include "base/random.h"
#include "tests/unit/test.h"
#include "tserver/ranking.h"

static void test_the_first_has_the_highest_score_and_came_earliest(void **state UNUSED) {
    enum { COUNT = 40 };
    struct ranking ranking = {0};
    struct rank ranks[COUNT] = {0};
    uint64_t scores[COUNT] = {0}, entered[COUNT] = {0};
    struct random random = {1};
    for (uint64_t step = 0; step < 20000; step++) {
        const struct rank *first = ranking_first(&ranking);
        bool takes_first = first && random_next(&random) % 1000 < step % 1000;
        size_t chosen = takes_first ? (size_t)(first - ranks) : random_next(&random) % COUNT;
        if (scores[chosen] == 0) entered[chosen] = step;
        scores[chosen] = takes_first ? 0 : random_next(&random) % 6;
        ranking_set(&ranking, &ranks[chosen], (double)scores[chosen]);

        size_t best = 0;
        for (size_t i = 1; i < COUNT; i++)
            if (scores[i] != scores[best] ? scores[i] > scores[best] : entered[i] < entered[best])
                best = i;
        assert_ptr_equal(ranking_first(&ranking), scores[best] ? &ranks[best] : NULL);
    }
    VEC_RELEASE(&ranking.heap);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_first_has_the_highest_score_and_came_earliest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
