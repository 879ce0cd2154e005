#include <time.h>

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/value.h"
#include "tests/unit/tools/rig.h"

/* The command is a type. Each line is read in turn, so earlier lines teach later ones. */
static void read_values(const char *command, const char *input, struct buffer *output) {
    struct table_def table CLEANUP(table_def_release) = {0};
    char *statement AUTO_FREE = xformat("CREATE TABLE t (k INT PRIMARY KEY, v %s)", command);
    assert_ok(ddl_parse(statement, &table));
    const struct column *column = &table.schema->columns[1];
    struct buffer room CLEANUP(buffer_release) = {0};
    struct spelling spelling = {0};
    for (char *rest = arena_text(&table.arena, slice_of_text(input)); rest;) {
        struct slice text = slice_of_text(strsep(&rest, "\n")), value;
        struct error *err = value_parse(column, text, &spelling, &room, &value);
        if (!err) {
            value_format(column, value, output);
            put_u8(output, '\n');
        }
        put_error(output, err);
    }
}

static void test_spellings(void **state UNUSED) {
    script_run("scripts/values.txt", read_values);
}

static void test_every_value_reads_back(void **state UNUSED) {
    struct random random = {1};
    struct buffer text CLEANUP(buffer_release) = {0}, room CLEANUP(buffer_release) = {0};
    for (int i = 0; i < 100000; i++) {
        struct arena arena CLEANUP(arena_release) = {0};
        struct column column = random_column(&random, false);
        struct slice value = cell_value(random_value(&random, &column, &arena)), back;
        text.size = 0;
        value_format(&column, value, &text);
        assert_ok(value_parse(&column, buffer_slice(&text), &SPELLING_OF_PROGRAMS, &room, &back));
        if (!slice_equal(value, back))
            FAIL("%s changed: %.*s", type_name(column.type), SLICE_ARGS(buffer_slice(&text)));
    }
}

static void test_doubles_agree_with_strtod(void **state UNUSED) {
    struct random random = {2};
    struct buffer room CLEANUP(buffer_release) = {0};
    for (int i = 0; i < 50000; i++) {
        char *text AUTO_FREE = xformat(
            "%llu.%llue%d", (unsigned long long)random_next(&random) >> random_below(&random, 64),
            (unsigned long long)random_below(&random, 100000), (int)random_below(&random, 40) - 25);
        double expected = strtod(text, NULL);
        struct slice value;
        assert_ok(value_parse(&(struct column){.type = TYPE_DOUBLE}, slice_of_text(text),
                              &SPELLING_OF_PROGRAMS, &room, &value));
        if (!slice_equal(value, slice_of(&expected, sizeof expected))) FAIL("misread %s", text);
    }
}

static void test_calendar_agrees_with_gmtime(void **state UNUSED) {
    struct buffer ours CLEANUP(buffer_release) = {0};
    for (int64_t day = DATE_FIRST_DAY; day <= DATE_LAST_DAY;
         day += day > 0 && day < 20000 ? 1 : 97) {
        struct tm date;
        gmtime_r(&(time_t){day * 86400}, &date);
        char *theirs AUTO_FREE =
            xformat("%04d-%02d-%02d", date.tm_year + 1900, date.tm_mon + 1, date.tm_mday);
        ours.size = 0;
        put_date(&ours, day);
        if (!slice_equal(buffer_slice(&ours), slice_of_text(theirs))) FAIL("misprinted %s", theirs);
    }
}

static void test_junk_is_refused_or_read_consistently(void **state UNUSED) {
    static const char *const pieces[] = {"0",   "1",  "12", "999", "2024", "99999999", "-",  "+",
                                         ".",   ",",  " ",  "/",   ":",    "e",        "T",  "Z",
                                         "Jan", "pm", "(",  ")",   "€",    "\xff",     "\\x"};
    struct random random = {3};
    struct buffer text CLEANUP(buffer_release) = {0}, room CLEANUP(buffer_release) = {0},
                       again CLEANUP(buffer_release) = {0};
    for (int i = 0; i < 100000; i++) {
        text.size = 0;
        for (uint64_t n = random_below(&random, 9); n > 0; n--)
            put_text(&text, pieces[random_below(&random, COUNT_OF(pieces))]);
        struct column column = random_column(&random, false);
        struct slice value, back;
        struct error *err =
            value_parse(&column, buffer_slice(&text), &(struct spelling){0}, &room, &value);
        error_free(err);
        if (err || type_is_text(column.type)) continue;
        text.size = 0;
        value_format(&column, value, &text);
        assert_ok(value_parse(&column, buffer_slice(&text), &SPELLING_OF_PROGRAMS, &again, &back));
        assert_slice_equal(value, back);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spellings),
        cmocka_unit_test(test_every_value_reads_back),
        cmocka_unit_test(test_doubles_agree_with_strtod),
        cmocka_unit_test(test_calendar_agrees_with_gmtime),
        cmocka_unit_test(test_junk_is_refused_or_read_consistently),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
