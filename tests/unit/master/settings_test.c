#include "master/settings.h"

#include "base/buffer.h"
#include "master/lake/hold.h"
#include "master/setting_values.h"
#include "tests/unit/test.h"

#define SECONDS "kudu.table.history_max_age_sec"
#define PRIORITY "kudu.table.maintenance_priority"
#define NO_COMPACTION "kudu.table.disable_compaction"

/* Makes the changes in "key=value,key=value". */
static struct error *change(struct settings *settings, const char *text, struct arena *arena) {
    struct setting_change changes[4];
    size_t count = 0;
    while (*text) {
        size_t key = strcspn(text, "="), pair = strcspn(text, ",");
        changes[count++] =
            (struct setting_change){slice_of(text, key), slice_of(text + key + 1, pair - key - 1)};
        text += pair + (text[pair] == ',');
    }
    return settings_change(settings, changes, count, arena);
}

static void test_changes_merge(void **state UNUSED) {
    static const struct {
        const char *before, *changes, *after;
        uint64_t history_ms;
    } cases[] = {
        {"", "", "", 900000},
        {"", "history=90s", "history=90s", 90000},
        {"", "history=1h30m", "history=1h30m", 5400000},
        {"", "history=250ms", "history=250ms", 250},
        {"", "history=7d", "history=7d", 604800000},
        {"", "history=0", "history=0", 0},
        {"", SECONDS "=+060", SECONDS "=60", 60000},
        {"", SECONDS "=2147483647", SECONDS "=2147483647", 2147483647000},
        {"", "history=1m," SECONDS "=60", "history=1m," SECONDS "=60", 60000},
        {"", NO_COMPACTION "=TRUE," PRIORITY "=-3", PRIORITY "=-3," NO_COMPACTION "=1", 900000},
        {"", NO_COMPACTION "=0", NO_COMPACTION "=0", 900000},
        {"history=1m", PRIORITY "=1", "history=1m," PRIORITY "=1", 60000},
        {"history=1m", "history=", "", 900000},
        {"lake.format=hudi,lake.io-limit=1M", "lake.format=none,lake.io-limit=None", "", 900000},
        {"history=1m", PRIORITY "=", "history=1m", 60000},
        {"", "range.every=Day,range.expire-after=1d12h", "range.every=day,range.expire-after=1d12h",
         900000},
        {"range.every=day,range.expire-after=1h", "range.every=none,range.expire-after=none", "",
         900000},
        {"", "range.from=2024-01-31 01:00+01:00", "range.from=2024-01-31", 900000},
        {"history=1m", SECONDS "=5", SECONDS "=5", 5000},
        {SECONDS "=5", "history=1m", "history=1m", 60000},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings = {0};
        assert_ok(change(&settings, cases[i].before, &arena));
        assert_ok(change(&settings, cases[i].changes, &arena));
        struct buffer text CLEANUP(buffer_release) = {0};
        for (size_t j = 0; j < settings.count; j++)
            buffer_format(&text, "%s%s=%s", j ? "," : "", settings.items[j].key,
                          settings.items[j].value);
        assert_slice_equal(buffer_slice(&text), slice_of_text(cases[i].after));
        assert_int_equal(settings_history_ms(settings), cases[i].history_ms);
    }
}

static void test_bad_changes_are_refused(void **state UNUSED) {
    static const struct {
        const char *changes, *phrase;
    } cases[] = {
        {"histroy=5m", "\"histroy\" is unknown"},
        {"histroy=", "\"histroy\" is unknown"},
        {"history=1h30", "expected a duration"},
        {"history=-1s", "expected a duration"},
        {"history=1.5h", "expected a duration"},
        {"history=9999999999d", "expected a duration"},
        {SECONDS "=1m", "expected a number of seconds"},
        {SECONDS "=-1", "expected a number of seconds"},
        {SECONDS "=2147483648", "expected a number of seconds"},
        {PRIORITY "=high", "expected a 32-bit integer"},
        {NO_COMPACTION "=yes", "expected true or false"},
        {"history=1m," SECONDS "=5", "disagree"},
        {"history=1m,history=", "given twice"},
        {"range.every=week", "expected hour, day or month"},
        {"range.ahead=0", "from 1 to 1000"},
        {"range.from=01/02/2024", "expected a date or a time"},
        {"range.from=2023-02-29", "expected a date or a time"},
        {"range.expire-after=3m", "expected hours or days"},
        {"range.expire-after=30", "expected hours or days"},
        {"range.expire-after=0d", "expected hours or days"},
        {"lake.format=delta", "expected iceberg or hudi"},
        {"lake.interval=99ms", "from 100ms"},
        {"lake.services=never", "expected background"},
        {"lake.file-size=1.5G", "expected a size"},
        {"lake.file-size=9999999999G", "expected a size"},
        {"lake.io-limit=0", "expected a size"},
        {"lake.compact-ratio=0.2", "expected a share"},
        {"lake.cluster-by=zorder()", "distinct columns"},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings = {0};
        assert_fails(change(&settings, cases[i].changes, &arena), ERR_INVALID, cases[i].phrase);
        assert_int_equal(settings.count, 0);
    }
}

static void test_lake_settings(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct settings settings = {0};
    assert_int_equal(settings_lake_format(settings), 0);
    assert_int_equal(settings_lake(settings).interval_ms, 60000);
    assert_ok(
        change(&settings, "lake.format=Hudi,lake.io-limit=3MiB,lake.compact-ratio=5%", &arena));
    assert_int_equal(settings_lake_format(settings), LAKE_HUDI);
    assert_int_equal(settings_lake(settings).policy.bytes_per_second, 3 * MIB);
    assert_int_equal(settings_lake(settings).policy.compact_percent, 5);
}

static void test_clusterings_are_parsed(void **state UNUSED) {
    static const struct {
        const char *text, *parsed; /* The curve's number, and the names. */
    } cases[] = {
        {"a", "0|a"},
        {" a b , c", "0|a b|c"},
        {"ZORDER(a,b)", "1|a|b"},
        {"hilbert( `a,``)` ,b )", "2|a,`)|b"},
        {"a,a", NULL},
        {"a,", NULL},
        {"`a", NULL},
        {"`a`b", NULL},
        {"a,b,c,d,e,f,g,h,i", NULL},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct named_clustering named;
        assert_int_equal(parse_clustering(cases[i].text, &arena, &named), cases[i].parsed != NULL);
        if (!cases[i].parsed) continue;
        struct buffer text CLEANUP(buffer_release) = {0};
        buffer_format(&text, "%d", named.curve);
        for (size_t j = 0; j < named.column_count; j++)
            buffer_format(&text, "|%s", named.columns[j]);
        assert_string_equal(text.data, cases[i].parsed);
    }
}

static void test_a_hold_stays_ahead_of_the_lag_up_to_its_limit(void **state UNUSED) {
    struct lake_settings settings = settings_lake((struct settings){0});
    uint64_t at_rest_ms = hold_at_rest_ms(settings);
    assert_true(at_rest_ms < settings_history_ms((struct settings){0}));
    assert_int_equal(hold_for_lag_ms(settings, settings.interval_ms + 10000), at_rest_ms);
    for (uint64_t lag_ms = 1; lag_ms < settings.max_hold_ms; lag_ms += lag_ms / 8 + 1)
        assert_in_range(hold_for_lag_ms(settings, lag_ms),
                        MIN(lag_ms + 30000, settings.max_hold_ms),
                        MIN(MAX(3 * lag_ms, at_rest_ms), settings.max_hold_ms));
    assert_int_equal(hold_for_lag_ms(settings, settings.max_hold_ms), at_rest_ms);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_changes_merge),
        cmocka_unit_test(test_bad_changes_are_refused),
        cmocka_unit_test(test_lake_settings),
        cmocka_unit_test(test_clusterings_are_parsed),
        cmocka_unit_test(test_a_hold_stays_ahead_of_the_lag_up_to_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
