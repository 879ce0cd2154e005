/* Histograms, Prometheus's text, and the limit on repeated lines. */
#include "base/metrics.h"

#include "base/log.h"
#include "base/log_limit.h"
#include "tests/unit/test.h"

static struct latencies latencies_of(const uint64_t *times_us, size_t count) {
    struct histogram histogram = {0};
    struct latencies latencies = {0};
    for (size_t i = 0; i < count; i++) histogram_add(&histogram, times_us[i]);
    histogram_read(&histogram, &latencies);
    return latencies;
}

static void test_a_bucket_includes_its_bound_and_those_before(void **state UNUSED) {
    struct latencies latencies = latencies_of((uint64_t[]){0, 50, 51, 2500, 10000001}, 5);
    struct metrics out = {0};
    metrics_histogram(&out, "t_seconds", "Help.", &latencies);
    static const char *const lines[] = {
        "# TYPE t_seconds histogram\nt_seconds_bucket{le=\"5e-05\"} 2\n",
        "{le=\"0.0001\"} 3\n",
        "{le=\"0.001\"} 3\n",
        "{le=\"0.0025\"} 4\n",
        "{le=\"10\"} 4\nt_seconds_bucket{le=\"+Inf\"} 5\n",
        "t_seconds_sum 10.002602\nt_seconds_count 5\n",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (!strstr((char *)out.text.data, lines[i])) FAIL("no %s in %s", lines[i], out.text.data);
    buffer_release(&out.text);
}

static void test_a_quantile_lies_within_its_bucket(void **state UNUSED) {
    struct latencies latencies = latencies_of((uint64_t[]){600, 700, 30000, 99000000}, 4);
    assert_int_equal(latencies_quantile_us(&latencies, 0.25), 750);
    assert_int_equal(latencies_quantile_us(&latencies, 0.5), 1000);
    assert_int_equal(latencies_quantile_us(&latencies, 0.75), 50000);
    assert_int_equal(latencies_quantile_us(&latencies, 0.99), 10000000);
    assert_int_equal(latencies_quantile_us(&(struct latencies){0}, 0.99), 0);
}

static void test_a_label_cannot_end_early_or_spoil_the_encoding(void **state UNUSED) {
    struct metrics out = {.name = "m"};
    metrics_sample(&out, LABELS("a", "\"} 1\n\\", "b", "é\xff\xc3", "c", ""), 0.5);
    assert_string_equal((char *)out.text.data,
                        "m{a=\"\\\"} 1\\n\\\\\",b=\"é\\\\xff\\\\xc3\",c=\"\"} 0.5\n");
    buffer_release(&out.text);
}

static void test_a_site_is_silenced_for_its_minute_and_says_how_much(void **state UNUSED) {
    static struct log_limit limit;
    static const char noisy = 0, quiet = 1;
    for (uint64_t i = 1; i <= 100; i++) {
        struct log_verdict verdict = log_limit_judge(&limit, &noisy, 1000 + i);
        assert_int_equal(verdict.writes, i <= LOG_LIMIT_LINES);
        assert_int_equal(verdict.is_last, i == LOG_LIMIT_LINES);
    }
    assert_true(log_limit_judge(&limit, &quiet, 2000).writes);
    assert_false(log_limit_judge(&limit, &noisy, 1000 + LOG_LIMIT_MS).writes);
    struct log_verdict next = log_limit_judge(&limit, &noisy, 1001 + LOG_LIMIT_MS);
    assert_true(next.writes);
    assert_int_equal(next.left_out, 101 - LOG_LIMIT_LINES);
    assert_int_equal(log_limit_judge(&limit, &noisy, 1002 + LOG_LIMIT_MS).left_out, 0);
}

static void keep_line(void *arg, enum log_level level UNUSED, const char *line) {
    buffer_format(arg, "%s\n", line);
}

static void test_only_warnings_are_limited(void **state UNUSED) {
    struct buffer lines CLEANUP(buffer_release) = {0};
    log_set_sink(keep_line, &lines);
    log_limit_repeats();
    for (int i = 1; i <= 30; i++) {
        log_info("news %d", i);
        log_failure(LOG_WARN, error_new(ERR_IO, "é\xc2\x9b\xff"), "trouble %d", i);
    }
    log_set_sink(NULL, NULL);
    assert_non_null(strstr((char *)lines.data, "trouble 20: é??? [more like this are left out"));
    assert_null(strstr((char *)lines.data, "trouble 21"));
    assert_non_null(strstr((char *)lines.data, "news 30"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_bucket_includes_its_bound_and_those_before),
        cmocka_unit_test(test_a_quantile_lies_within_its_bucket),
        cmocka_unit_test(test_a_label_cannot_end_early_or_spoil_the_encoding),
        cmocka_unit_test(test_a_site_is_silenced_for_its_minute_and_says_how_much),
        cmocka_unit_test(test_only_warnings_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
