#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <time.h>

#include "base/courtesy.h"
#include "base/uv/rest.h"
#include "tests/unit/test.h"

enum { MS = 1000 * 1000 };

static void test_rest_follows_the_wait_within_bounds(void **state UNUSED) {
    static const struct {
        const char *name;
        uint64_t ran_ms, waited_ms, rest_ms;
    } cases[] = {
        {"a core to spare", 5, 0, 0},
        {"a short wait", 5, 1, 4},
        {"starved", 2, 100, 16},
        {"starved through a long stretch", 1000, 9000, 250},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t rest_ns = rest_earned_ns(cases[i].ran_ms * MS, cases[i].waited_ms * MS);
        if (rest_ns != cases[i].rest_ms * MS)
            fail_msg("%s: %zu ns", cases[i].name, (size_t)rest_ns);
    }
}

static void *spin(void *stop) {
    while (!atomic_load((atomic_bool *)stop)) continue;
    return NULL;
}

static long count_sleeps(void) {
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}

/* Until it has slept, or has had a second of CPU. */
static struct error *work(void *has_slept) {
    long before = count_sleeps();
    for (struct timespec ran = {0}; count_sleeps() == before && ran.tv_sec < 1;) {
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
        courtesy_pause();
    }
    *(bool *)has_slept = count_sleeps() > before;
    return NULL;
}

static void test_a_job_that_shares_its_core_sleeps(void **state UNUSED) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    atomic_bool stop = false;
    pthread_t rival;
    assert_int_equal(pthread_create(&rival, NULL, spin, &stop), 0);
    bool has_slept = false;
    assert_null(rest_run(work, &has_slept));
    stop = true;
    assert_int_equal(pthread_join(rival, NULL), 0);
    assert_true(has_slept);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rest_follows_the_wait_within_bounds),
        cmocka_unit_test(test_a_job_that_shares_its_core_sleeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
