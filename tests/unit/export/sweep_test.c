/* A table's life is repeated with one fault at one call to the store. The test tries a sample of
 * the calls, and with PUKU_SWEEP=all every one. PUKU_SWEEP="hudi kill" picks some, and "hudi kill
 * 17" one. */
#include <stdio.h>

#include "lake/format.h"
#include "lake/hudi/names.h"
#include "lake/iceberg/names.h"
#include "tests/unit/export/life.h"
#include "tests/unit/test.h"

enum { SAMPLES = 6 }; /* For each format and fault. */

struct fault {
    const char *name;
    enum s3_fate fate;
    /* At a read, it would only repeat another fault, or itself at the write before. */
    bool spares_reads;
    bool lasts;     /* The caller reaches the store no more until its step has failed. */
    bool kills;     /* The call is acted on all the same. */
    bool deposes;   /* Before the call is acted on, a successor recovers... */
    size_t outruns; /* ...and takes so many steps. */
};

enum { BLIP, FAIL_BEFORE, FAIL_AFTER, KILL, RACE, PAUSE, LONG_PAUSE, LATE, FAULTS };

static const struct fault faults[FAULTS] = {
    [BLIP] = {"blip", .spares_reads = true, .fate = S3_LOSES_ANSWER},
    [FAIL_BEFORE] = {"fail-before", .fate = S3_LOSES_REQUEST, .lasts = true},
    [FAIL_AFTER] = {"fail-after", .spares_reads = true, .fate = S3_LOSES_ANSWER, .lasts = true},
    [KILL] = {"kill", .spares_reads = true, .kills = true},
    [RACE] = {"race", .spares_reads = true, .deposes = true},
    [PAUSE] = {"pause", .deposes = true, .outruns = 1},
    [LONG_PAUSE] = {"long-pause", .spares_reads = true, .deposes = true, .outruns = SIZE_MAX},
    [LATE] = {"late", .spares_reads = true, .kills = true, .deposes = true, .outruns = SIZE_MAX},
};

struct plot {
    struct life life;
    const struct fault *fault;
    const char *suffix; /* If set, only calls for keys that end so are counted. */
    bool has_pins;
    size_t nth, calls;
    struct sim_machine *victim;
    size_t struck_attempt;
};

static bool counts(const struct plot *plot, const char *method, const char *key) {
    if (plot->fault->spares_reads && strcmp(method, "GET") == 0) return false;
    const char *found = plot->suffix ? strstr(key, plot->suffix) : NULL;
    return !plot->suffix || (found && strcmp(found, plot->suffix) == 0);
}

static enum s3_fate on_call(void *arg, struct sim_machine *from, const char *method,
                            const char *key) {
    struct plot *plot = arg;
    const struct fault *fault = plot->fault;
    if (!counts(plot, method, key) || ++plot->calls != plot->nth) {
        bool is_cut_off = from == plot->victim && plot->life.attempts == plot->struck_attempt;
        return is_cut_off && fault->lasts ? S3_LOSES_REQUEST : S3_WORKS;
    }
    plot->victim = from;
    plot->struck_attempt = plot->life.attempts;
    plot->life.watchful_until_step = plot->life.step + 1;
    if (fault->kills) sim_crash(from, SIM_KILL);
    if (fault->deposes) life_succeed(&plot->life, fault->outruns);
    plot->life.watchful_until_step = plot->life.step + 1;
    return fault->fate;
}

static void play(struct plot *plot, enum lake_format_kind format, const char *name) {
    life_begin(&plot->life, format, name);
    plot->life.has_pins = plot->has_pins;
    sim_s3_set_faults(plot->life.s3, on_call, plot);
    life_end(&plot->life);
    assert_int_equal(plot->victim != NULL, plot->nth != 0);
}

static bool starts_with_words(const char *text, const char *words) {
    size_t size = strlen(words);
    return strncmp(text, words, size) == 0 && (!text[size] || text[size] == ' ');
}

static void sweep(enum lake_format_kind format, const struct fault *fault, bool has_pins,
                  struct random *random) {
    const char *wanted = getenv("PUKU_SWEEP");
    struct plot calm = {.fault = fault, .has_pins = has_pins};
    play(&calm, format, "with no fault");
    size_t stride = wanted ? 1 : calm.calls / (has_pins ? SAMPLES / 3 : SAMPLES);
    for (size_t first = 1; first + stride <= calm.calls + 1; first += stride) {
        struct plot plot = {
            .fault = fault, .has_pins = has_pins, .nth = first + random_below(random, stride)};
        char name[64];
        snprintf(name, sizeof name, "%s %s %zu", lake_format_of(format)->name, fault->name,
                 plot.nth);
        if (!wanted || strcmp(wanted, "all") == 0 || starts_with_words(name, wanted))
            play(&plot, format, name);
    }
    if (wanted) printf("%s %s: %zu calls\n", lake_format_of(format)->name, fault->name, calm.calls);
}

static void test_the_life_has_every_service_and_no_torn_moment(void **state UNUSED) {
    for (enum lake_format_kind format = LAKE_ICEBERG; format <= LAKE_HUDI; format++) {
        struct life life;
        life_begin(&life, format, "with no fault");
        life.watchful_until_step = SIZE_MAX;
        life_end(&life);
        assert_int_equal(life.kinds_run, 1 << ROUND_EXPORT | 1 << ROUND_COMPACT | 1 << ROUND_MERGE |
                                             1 << ROUND_CLUSTER);
    }
}

static void test_a_calm_life_lists_no_folder_and_leaves_no_doubt(void **state UNUSED) {
    struct life life;
    life_begin(&life, LAKE_ICEBERG, "with no fault");
    life_advance(&life, 1); /* The first commit makes sure that the folder is new. */
    assert_true(ledger_take_doubts(&life.reign->ledger));
    uint64_t listings = sim_s3_counts(life.s3).listings;
    life_advance(&life, SIZE_MAX);
    assert_int_equal(sim_s3_counts(life.s3).listings, listings);
    assert_false(ledger_take_doubts(&life.reign->ledger));
    life_end(&life);
}

static void test_a_write_that_had_to_be_repeated_leaves_doubt(void **state UNUSED) {
    static const char *const suffixes[] = {".parquet", "version-hint.text"}; /* A task's, or not. */
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        struct plot plot = {.fault = &faults[BLIP], .suffix = suffixes[i], .nth = 2};
        life_begin(&plot.life, LAKE_ICEBERG, suffixes[i]);
        assert_ok(ledger_recover(&plot.life.reign->ledger));
        ledger_take_doubts(&plot.life.reign->ledger);
        sim_s3_set_faults(plot.life.s3, on_call, &plot);
        life_advance(&plot.life, SIZE_MAX);
        assert_true(ledger_take_doubts(&plot.life.reign->ledger));
        life_end(&plot.life);
    }
}

static void test_a_table_survives_a_fault_at_any_call(void **state UNUSED) {
    struct random random = {1};
    for (enum lake_format_kind format = LAKE_ICEBERG; format <= LAKE_HUDI; format++)
        for (size_t i = 0; i < FAULTS; i++) sweep(format, &faults[i], false, &random);
}

/* Its files are replaced and their range dropped, and the commits that did so expire. */
static void test_pinned_files_stay_unseen_and_go_with_their_pins(void **state UNUSED) {
    struct random random = {1};
    for (enum lake_format_kind format = LAKE_ICEBERG; format <= LAKE_HUDI; format++) {
        struct life life;
        life_begin(&life, format, "with pins");
        life.has_pins = true;
        life.watchful_until_step = SIZE_MAX;
        life_end(&life);
        for (size_t i = 0; i < FAULTS; i++) sweep(format, &faults[i], true, &random);
    }
}

static void test_what_an_old_master_does_late_is_undone(void **state UNUSED) {
    static const struct {
        enum lake_format_kind format;
        const char *suffix;
    } cases[] = {
        {LAKE_ICEBERG, "version-hint.text"},
        {LAKE_ICEBERG, ".begun"},
        {LAKE_ICEBERG, ".state"},
        {LAKE_HUDI, ".deltacommit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        play(&(struct plot){.fault = &faults[LATE], .suffix = cases[i].suffix, .nth = 2},
             cases[i].format, cases[i].suffix);
}

static void test_a_commit_loses_to_a_rollback_that_came_first(void **state UNUSED) {
    for (enum lake_format_kind format = LAKE_ICEBERG; format <= LAKE_HUDI; format++)
        play(&(struct plot){.fault = &faults[RACE], .suffix = ".state", .nth = 2}, format, "race");
}

static void test_a_scratch_file_that_comes_back_is_removed(void **state UNUSED) {
    const struct lake_task task = {.round = {.number = 1, .wall_ms = 1, .kind = ROUND_CLUSTER}};
    for (enum lake_format_kind format = LAKE_ICEBERG; format <= LAKE_HUDI; format++) {
        struct life life;
        life_begin(&life, format, "with a scratch file");
        const char *prefix =
            (format == LAKE_HUDI ? hudi_scratch_prefix : scratch_prefix)(&task, &life.arena);
        assert_ok(objects_put(life.reign->ledger.objects, arena_format(&life.arena, "%s0", prefix),
                              slice_of_text("rows")));
        life_end(&life);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_life_has_every_service_and_no_torn_moment),
        cmocka_unit_test(test_a_calm_life_lists_no_folder_and_leaves_no_doubt),
        cmocka_unit_test(test_a_write_that_had_to_be_repeated_leaves_doubt),
        cmocka_unit_test(test_what_an_old_master_does_late_is_undone),
        cmocka_unit_test(test_a_commit_loses_to_a_rollback_that_came_first),
        cmocka_unit_test(test_a_scratch_file_that_comes_back_is_removed),
        cmocka_unit_test(test_a_table_survives_a_fault_at_any_call),
        cmocka_unit_test(test_pinned_files_stay_unseen_and_go_with_their_pins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
