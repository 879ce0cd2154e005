/* A tablet is written as one letter for each server, from a:
 *
 *     L leader         V voter          v voter on a silent server       d on a dead one
 *     M leader and     W voter on a server that is leaving               F leader that has failed
 *     x voter that has failed           y and its server has no room
 *     w voter on a server that was wiped                                 h on a disk that hangs
 *     R learner that runs               P one that is yet to run    s silent one    b broken one
 *     . no member      - and closed     o and it holds a leftover */
#include "master/members/plan.h"

#include "base/random.h"
#include "tests/unit/test.h"

#define VOTERS "LVvdMWFxywh"
#define RUNNING_VOTERS "LVMW"

enum { MAX_SITES = 12 };

struct scene {
    struct site sites[MAX_SITES];
    struct plan_state state;
};

static enum replica_health health_of(char letter) {
    if (letter == 'P') return REPLICA_PENDING;
    if (strchr("vs", letter)) return REPLICA_SILENT;
    if (letter == 'd') return REPLICA_LOST;
    if (letter == 'w') return REPLICA_WIPED;
    if (letter == 'h') return REPLICA_STALLED;
    return strchr("Fxyb", letter) ? REPLICA_BROKEN : REPLICA_RUNNING;
}

static void set_scene(struct scene *scene, const char *letters) {
    *scene = (struct scene){.state = {scene->sites, .site_count = strlen(letters)}};
    for (size_t i = 0; letters[i]; i++) {
        char letter = letters[i];
        scene->sites[i] = (struct site){.rack = "",
                                        .open = !strchr("vdMWyswh-", letter),
                                        .leaving = strchr("MW", letter),
                                        .has_leftover = letter == 'o'};
        if (strchr(".-o", letter)) continue;
        scene->state.members[scene->state.member_count++] = (struct plan_member){
            i, strchr(VOTERS, letter), strchr("LMF", letter), health_of(letter)};
    }
}

static void assert_step(const char *letters, struct step step, const char *expected) {
    static const char *const names[] = {"wait", "add", "promote", "hand over to", "evict"};
    char *got AUTO_FREE =
        step.kind ? xformat("%s %c", names[step.kind], (char)('a' + step.site)) : xstrdup(names[0]);
    if (strcmp(got, expected) != 0) FAIL("%s: %s, not %s", letters, got, expected);
}

static struct step step_for_count(const struct scene *scene, size_t voters) {
    struct plan_goal goal = plan_for_count(&scene->state, voters);
    return plan_next_step(&scene->state, &goal);
}

struct example {
    const char *letters;
    size_t voters;
    const char *step;
};

static void assert_examples(const struct example *examples, size_t count) {
    for (const struct example *each = examples; each < examples + count; each++) {
        struct scene scene;
        set_scene(&scene, each->letters);
        assert_step(each->letters, step_for_count(&scene, each->voters), each->step);
    }
}

static void test_steps_towards_a_count(void **state UNUSED) {
    static const struct example cases[] = {
        {"LVV.", 3, "wait"},   {"L..", 3, "add b"},     {"LR.", 3, "add c"},
        {"LPR", 3, "wait"},    {"LRR", 3, "promote b"}, {"LVR", 3, "promote c"},
        {"L--", 3, "wait"},    {"L.-", 3, "wait"},      {"LR-", 3, "evict b"},
        {"LV-", 3, "wait"},    {"Loo", 3, "wait"},      {"LVo.", 3, "add d"},
        {"LVs", 3, "wait"},    {"LVs.", 3, "evict c"},  {"LVb", 3, "evict c"},
        {"LVV", 1, "evict b"}, {"LVv", 1, "evict c"},   {"LVR", 1, "evict c"},
        {"VL.", 1, "evict a"}, {"xLVVV", 3, "evict a"}, {"LVVRP", 3, "evict d"},
    };
    assert_examples(cases, COUNT_OF(cases));
}

static void test_steps_that_heal(void **state UNUSED) {
    static const struct example cases[] = {
        {"LVv.", 3, "wait"},      {"LVd.", 3, "add d"},    {"LVdP", 3, "wait"},
        {"LVdR", 3, "promote d"}, {"LVdV", 3, "evict c"},  {"LVVP", 3, "evict d"},
        {"LVd", 3, "wait"},       {"LVx.", 3, "add d"},    {"LVx", 3, "evict c"},
        {"LVy", 3, "wait"},       {"LVdb.", 3, "evict d"}, {"Lxx", 3, "evict b"},
        {"Lox", 3, "wait"},       {"LPx", 3, "wait"},      {"LRx", 3, "promote b"},
        {"LVVd", 5, "evict d"},   {"LVVdd.", 5, "add f"},  {"FVx.", 3, "hand over to b"},
        {"Fxx..", 3, "wait"},     {"FxxR", 3, "wait"},     {"LdhV", 3, "evict b"},
        {"LhdV", 3, "evict c"},   {"LwdV", 3, "evict b"},  {"LdwV", 3, "evict c"},
        {"LVxdd.", 3, "evict d"},
    };
    assert_examples(cases, COUNT_OF(cases));
}

static void test_an_absent_voter_goes_before_a_fourth_comes(void **state UNUSED) {
    static const struct {
        const char *letters;
        size_t voters;
        int absentee;
    } cases[] = {
        {"LVdR", 3, 2},   {"LxVR", 3, 1},    {"WLVR", 3, -1},   {"LVvR", 3, -1},
        {"LVdRRR", 5, 2}, {"LVVdRR", 5, -1}, {"LVVddRR", 5, 3}, {"LxdRR", 3, 2},
        {"LdxRR", 3, 1},  {"LVVdwRR", 5, 4}, {"LVhR", 3, -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;
        set_scene(&scene, cases[i].letters);
        const struct plan_member *absentee = step_for_count(&scene, cases[i].voters).absentee;
        int site = absentee ? (int)absentee->site : -1;
        if (site != cases[i].absentee) FAIL("%s: %d", cases[i].letters, site);
    }
}

static void test_steps_that_drain(void **state UNUSED) {
    static const struct example cases[] = {
        {"MVV.", 3, "add d"},          {"MVVP", 3, "wait"},         {"MVVR", 3, "promote d"},
        {"MVVV", 3, "hand over to b"}, {"WLVV", 3, "evict a"},      {"WLV", 3, "wait"},
        {"WLvR", 3, "wait"},           {"WLdR", 3, "promote d"},    {"WLdV", 3, "evict c"},
        {"MR", 1, "promote b"},        {"MV", 1, "hand over to b"}, {"WWLVV", 3, "evict a"},
        {"WWLVv", 3, "wait"},          {"WWLVd", 3, "evict e"},
    };
    assert_examples(cases, COUNT_OF(cases));
}

static void test_a_goal_heeds_racks_then_ranges_tables_and_the_cluster(void **state UNUSED) {
    struct scene scene;
    set_scene(&scene, "LVd.....");
    scene.sites[3] = (struct site){.rack = "", .open = true, .replicas = 1};
    scene.sites[4].replicas = 2;
    scene.sites[5].table_replicas = scene.sites[6].range_replicas = 1;
    scene.sites[7].range_replicas = 2;
    assert_step("the cluster", step_for_count(&scene, 3), "add d");
    scene.sites[3].table_replicas = 2;
    assert_step("the table", step_for_count(&scene, 3), "add e");
    scene.sites[4].range_replicas = 1;
    assert_step("the range", step_for_count(&scene, 3), "add f");
    scene.sites[7].rack = "other";
    assert_step("racks", step_for_count(&scene, 3), "add h");
    scene.sites[7].quiescing = true;
    assert_step("quiescing", step_for_count(&scene, 3), "add f");
    scene.sites[5].setbacks = 1;
    assert_step("setbacks", step_for_count(&scene, 3), "add d");
    scene.sites[5].chosen = true;
    assert_step("a choice", step_for_count(&scene, 3), "add f");
}

static void test_a_leader_that_should_rest_hands_over(void **state UNUSED) {
    struct scene scene;
    set_scene(&scene, "LV");
    scene.sites[0].table_replicas = 1;
    assert_step("a full leader", step_for_count(&scene, 1), "hand over to b");
    set_scene(&scene, "LVV");
    scene.sites[0].resting = true;
    scene.sites[1].leaders = 1;
    assert_step("maintenance", step_for_count(&scene, 3), "hand over to c");
    scene.sites[1].resting = scene.sites[2].quiescing = true;
    assert_step("no heir", step_for_count(&scene, 3), "wait");
}

static void test_the_least_replicated_rank_first(void **state UNUSED) {
    static const struct example order[] = {
        {"Lxx", 3, ""},   {"LVo", 3, ""},   {"LVd", 3, ""},
        {"LVVdd", 5, ""}, {"LVVVx", 5, ""}, {"M.", 1, ""},
    };
    for (size_t i = 0, last = 0; i < COUNT_OF(order); i++) {
        struct scene scene;
        set_scene(&scene, order[i].letters);
        size_t rank = plan_rank(&scene.state, order[i].voters);
        if (rank <= last) FAIL("%s goes too early", order[i].letters);
        last = rank;
    }
}

/* Properties */

static size_t count_of(const char *letters, const char *kinds) {
    size_t count = 0;
    for (; *letters; letters++) count += strchr(kinds, *letters) != NULL;
    return count;
}

static void check_step(const char *letters, struct step step, size_t wanted) {
    char letter = letters[step.site];
    if (step.absentee) assert_int_equal(step.kind, STEP_PROMOTE);
    if (step.kind == STEP_ADD) assert_int_equal(letter, '.');
    if (step.kind == STEP_PROMOTE) assert_int_equal(letter, 'R');
    if (step.kind == STEP_HAND_OVER) assert_non_null(strchr("VW", letter));
    if (step.kind != STEP_EVICT) return;
    assert_null(strchr("LM.-o", letter));
    if (letter == 'V') assert_true(count_of(letters, RUNNING_VOTERS) > wanted);
}

/* As the cluster would, with a learner that runs and a leftover that goes by the next step. */
static void take_step(char *letters, struct step step) {
    char *letter = &letters[step.site], was = *letter;
    for (char *each = letters; *each; each++) {
        if (*each == 'P') *each = 'R';
        if (*each == 'o') *each = '.';
        if (strchr("LM", *each) && step.kind == STEP_HAND_OVER) *each = *each == 'L' ? 'V' : 'W';
    }
    if (step.kind == STEP_ADD) *letter = 'P';
    if (step.kind == STEP_PROMOTE) *letter = 'V';
    if (step.kind == STEP_HAND_OVER) *letter = was == 'V' ? 'L' : 'M';
    if (step.kind == STEP_EVICT) *letter = strchr("vdWys", was) ? '-' : 'o';
}

/* Gives the fewest running voters that it had on the way. */
static size_t run_to_rest(char *letters, size_t wanted, struct random *random) {
    static const char *const racks[] = {"a", "b", "c"};
    size_t sites = strlen(letters), fewest = SIZE_MAX;
    struct random same = {random_next(random)};
    for (size_t left = 6 * sites + 2; left > 0; left--) {
        struct scene scene;
        struct random loads = same;
        set_scene(&scene, letters);
        for (size_t i = 0; i < sites; i++) {
            scene.sites[i].table_replicas = random_below(&loads, 3);
            scene.sites[i].rack = racks[random_below(&loads, COUNT_OF(racks))];
        }
        struct step step = step_for_count(&scene, wanted);
        if (step.kind && left <= 2) FAIL("%s does not come to rest", letters);
        check_step(letters, step, wanted);
        take_step(letters, step);
        fewest = MIN(fewest, count_of(letters, RUNNING_VOTERS));
    }
    return fewest;
}

static void test_any_tablet_comes_to_rest_as_sound_as_it_can_be(void **state UNUSED) {
    for (uint64_t seed = 1; seed <= 20000; seed++) {
        struct random random = {seed};
        char start[MAX_SITES + 1] = {0}, letters[MAX_SITES + 1];
        size_t sites = 1 + random_below(&random, RAFT_MAX_MEMBERS);
        /* A silent server comes back or dies, so a tablet need not rest well while it has one. */
        bool silence = random_one_in(&random, 4);
        for (size_t i = 0; i < sites; i++)
            start[i] = "VVVdWxyRPb...-ovs"[random_below(&random, silence ? 17 : 15)];
        start[random_below(&random, sites)] = random_one_in(&random, 4) ? 'M' : 'L';
        size_t wanted = 1 + 2 * random_below(&random, 4), before = count_of(start, RUNNING_VOTERS);
        memcpy(letters, start, sizeof letters);
        size_t fewest = run_to_rest(letters, wanted, &random);

        size_t usable = sites - count_of(start, "vdMWys-"), voters = count_of(letters, VOTERS);
        size_t running = count_of(letters, RUNNING_VOTERS);
        bool kept = fewest >= MIN(before, wanted);
        bool whole = usable < wanted || (count_of(letters, "LV") == wanted && voters == wanted);
        bool odd = voters % 2 || (voters == running && voters < wanted);
        bool full = running + 1 >= MIN(wanted, usable) && !count_of(letters, "RPb");
        if (!kept || (!silence && !(whole && odd && full)))
            FAIL("seed %lu: %s, to have %zu voters, came to %s", seed, start, wanted, letters);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steps_towards_a_count),
        cmocka_unit_test(test_steps_that_heal),
        cmocka_unit_test(test_an_absent_voter_goes_before_a_fourth_comes),
        cmocka_unit_test(test_steps_that_drain),
        cmocka_unit_test(test_a_goal_heeds_racks_then_ranges_tables_and_the_cluster),
        cmocka_unit_test(test_a_leader_that_should_rest_hands_over),
        cmocka_unit_test(test_the_least_replicated_rank_first),
        cmocka_unit_test(test_any_tablet_comes_to_rest_as_sound_as_it_can_be),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
