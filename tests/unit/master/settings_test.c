#include "master/settings.h"

#include "base/buffer.h"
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
        {"history=1m", PRIORITY "=", "history=1m", 60000},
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
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings = {0};
        assert_fails(change(&settings, cases[i].changes, &arena), ERR_INVALID, cases[i].phrase);
        assert_int_equal(settings.count, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_changes_merge),
        cmocka_unit_test(test_bad_changes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
