/* A tablet is written as one letter for each server, from a:
 *
 *     L leader    V voter      v voter on a silent server      x voter that has failed
 *     R learner that runs      P one that is yet to run        s silent learner    b broken one
 *     . no member              - and silent                    o and it holds a leftover */
#include "master/members/plan.h"

#include "base/random.h"
#include "tests/unit/test.h"

enum { MAX_SITES = 12 };

struct scene {
    struct site sites[MAX_SITES];
    struct plan_state state;
};

static void set_scene(struct scene *scene, const char *letters) {
    *scene = (struct scene){.state = {scene->sites, .site_count = strlen(letters)}};
    for (size_t i = 0; letters[i]; i++) {
        char letter = letters[i];
        scene->sites[i] = (struct site){
            .rack = "", .live = !strchr("vs-", letter), .has_leftover = letter == 'o'};
        if (strchr(".-o", letter)) continue;
        struct plan_member member = {i, strchr("LVvx", letter), letter == 'L', REPLICA_RUNNING};
        if (letter == 'P') member.health = REPLICA_PENDING;
        if (strchr("vs", letter)) member.health = REPLICA_SILENT;
        if (strchr("xb", letter)) member.health = REPLICA_BROKEN;
        scene->state.members[scene->state.member_count++] = member;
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

static void test_steps_towards_a_count(void **state UNUSED) {
    static const struct {
        const char *letters;
        size_t voters;
        const char *step;
    } cases[] = {
        {"LVV.", 3, "wait"},     {"LVv.", 3, "wait"},     {"LVx.", 3, "wait"},
        {"L..", 3, "add b"},     {"LR.", 3, "add c"},     {"LPR", 3, "promote c"},
        {"LPP", 3, "wait"},      {"L--", 3, "wait"},      {"LR-", 3, "promote b"},
        {"Loo", 3, "wait"},      {"LVo.", 3, "add d"},    {"LVs", 3, "wait"},
        {"LVs.", 3, "evict c"},  {"LVb", 3, "evict c"},   {"LVV", 1, "evict b"},
        {"LVv", 1, "evict c"},   {"LVR", 1, "evict c"},   {"VL.", 1, "evict a"},
        {"xLVVV", 3, "evict a"}, {"LVVRP", 3, "evict d"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;
        set_scene(&scene, cases[i].letters);
        assert_step(cases[i].letters, step_for_count(&scene, cases[i].voters), cases[i].step);
    }
}

static void test_steps_towards_other_servers(void **state UNUSED) {
    static const struct {
        const char *letters, *step;
    } cases[] = {
        {"LVV.", "add d"},          {"LVVP", "wait"},    {"LVVR", "promote d"},
        {"LVVV", "hand over to b"}, {"VLVV", "evict a"}, {"LxVV", "hand over to c"},
        {"vLV-", "wait"},           {".LVV", "wait"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;
        set_scene(&scene, cases[i].letters);
        struct plan_goal goal = {{1, 2, 3}, 3};
        assert_step(cases[i].letters, plan_next_step(&scene.state, &goal), cases[i].step);
    }
}

static void test_a_goal_heeds_racks_loads_and_quiescing(void **state UNUSED) {
    struct scene scene;
    set_scene(&scene, "LV...");
    scene.sites[2].own_replicas = 1;
    scene.sites[3].replicas = 1;
    assert_step("loads", step_for_count(&scene, 3), "add e");
    scene.sites[2].rack = "other";
    assert_step("racks", step_for_count(&scene, 3), "add c");
    scene.sites[2].learners = PLAN_MAX_LEARNERS;
    assert_step("learners", step_for_count(&scene, 3), "wait");
    scene.sites[2].quiescing = true;
    assert_step("quiescing", step_for_count(&scene, 3), "add e");
    scene.sites[0].own_replicas = 1;
    assert_step("a full leader", step_for_count(&scene, 1), "hand over to b");
}

static size_t count_of(const char *letters, const char *kinds) {
    size_t count = 0;
    for (; *letters; letters++) count += strchr(kinds, *letters) != NULL;
    return count;
}

/* As the cluster would, with a learner that runs and a leftover that goes by the next step. */
static void take_step(char *letters, struct step step, size_t wanted) {
    char *letter = &letters[step.site];
    if (step.kind == STEP_ADD) assert_int_equal(*letter, '.');
    if (step.kind == STEP_PROMOTE) assert_int_equal(*letter, 'R');
    if (step.kind == STEP_HAND_OVER) assert_int_equal(*letter, 'V');
    if (step.kind == STEP_EVICT) assert_null(strchr("L.-o", *letter));
    if (step.kind == STEP_EVICT && strchr("Vvx", *letter))
        assert_true(count_of(letters, "LVvx") > wanted);
    for (char *each = letters; *each; each++) {
        if (*each == 'P') *each = 'R';
        if (*each == 'o') *each = '.';
        if (*each == 'L' && step.kind == STEP_HAND_OVER) *each = 'V';
    }
    if (step.kind == STEP_EVICT)
        *letter = strchr("vs", *letter) ? '-' : 'o';
    else if (step.kind)
        *letter = " PVL"[step.kind];
}

static void test_any_tablet_reaches_its_count_and_rests(void **state UNUSED) {
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        struct random random = {seed};
        char letters[MAX_SITES + 1] = {0};
        size_t sites = 1 + random_below(&random, RAFT_MAX_MEMBERS), loads[MAX_SITES];
        for (size_t i = 0; i < sites; i++) {
            letters[i] = "VVvxRPsb..-o"[random_below(&random, 12)];
            loads[i] = random_below(&random, 3);
        }
        letters[random_below(&random, sites)] = 'L';
        size_t wanted = 1 + 2 * random_below(&random, 4);
        size_t reachable = MIN(wanted, sites - count_of(letters, "s-"));

        struct step step = {0};
        for (size_t left = 4 * sites + 1; left > 0; left--) {
            struct scene scene;
            set_scene(&scene, letters);
            for (size_t i = 0; i < sites; i++) scene.sites[i].own_replicas = loads[i];
            step = step_for_count(&scene, wanted);
            take_step(letters, step, wanted);
        }
        if (step.kind || count_of(letters, "LVvx") != reachable || count_of(letters, "RPb"))
            FAIL("seed %lu: %s is not at rest with %zu voters", seed, letters, reachable);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steps_towards_a_count),
        cmocka_unit_test(test_steps_towards_other_servers),
        cmocka_unit_test(test_a_goal_heeds_racks_loads_and_quiescing),
        cmocka_unit_test(test_any_tablet_reaches_its_count_and_rests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
