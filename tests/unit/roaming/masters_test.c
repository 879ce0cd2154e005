/* Masters that are added, removed and replaced, and that found a cluster. */
#include "server/cluster.h"
#include "server/members.h"
#include "tests/unit/roaming/fleet.h"

static void add(struct fleet *fleet, size_t index, const char *list) {
    fleet_boot(fleet, &fleet->masters[index], list);
    assert_ok(fleet_add_master(fleet, fleet->masters[index].address.host));
}

static void retire(struct fleet *fleet, size_t index) {
    assert_ok(fleet_remove_master(fleet, fleet->masters[index].address.host));
    sim_crash(fleet->masters[index].machine, SIM_KILL);
}

static struct node *a_follower(struct fleet *fleet) {
    return &fleet->masters[fleet_leader(fleet) == fleet->masters];
}

static size_t live_masters(struct fleet *fleet) {
    Puku__ClusterStatusReply *status;
    assert_ok(fleet_ask(fleet, &RPC_CLUSTER_STATUS, NULL, &status));
    size_t live = 0;
    for (size_t i = 0; i < status->n_servers; i++)
        live += status->servers[i]->role == PUKU__SERVER_ROLE__MASTER && status->servers[i]->live;
    return live;
}

static void test_one_to_five_and_back_under_load(void **state UNUSED) {
    struct fleet *fleet = fleet_new(1, 1, 3);
    fleet_open(fleet, 3);
    fleet_start_load(fleet);
    add(fleet, 1, "m0");
    add(fleet, 2, "m0,m1,m2");
    fleet_await_masters(fleet, "m0,m1,m2");
    for (size_t i = 0; i < 50; i++) fleet_create(fleet, arena_format(&fleet->arena, "t%zu", i), 1);
    assert_true(raft_group_status(fleet_leader(fleet)->master->group.raft).first_index > 1);
    add(fleet, 3, "m1"); /* By a copy, then. */
    add(fleet, 4, "m0,m4");
    assert_ok(fleet_add_master(fleet, "m3"));
    fleet_await_masters(fleet, "m0,m1,m2,m3,m4");

    for (size_t i = 0; i < 4; i++) {
        retire(fleet, i);
        fleet_create(fleet, arena_format(&fleet->arena, "u%zu", i), 1);
    }
    fleet_await_masters(fleet, "m4");
    assert_fails(fleet_remove_master(fleet, "m4"), ERR_INVALID, "the only one");
    for (size_t i = 0; i < 3; i++) { /* They list m0 alone. */
        sim_crash(fleet->tservers[i].machine, SIM_POWER_CUT);
        fleet_boot(fleet, &fleet->tservers[i], NULL);
        assert_non_null(
            raft_members_find((struct raft_members[]){cluster_masters(fleet->tservers[i].server)},
                              fleet->masters[4].server->id));
    }
    fleet_await_masters(fleet, "m4");
    assert_int_equal(map_count(&fleet->masters[4].master->group.catalog.tables), 55);
    fleet_free(fleet);
}

static void test_those_that_slept_find_the_new_masters(void **state UNUSED) {
    struct fleet *fleet = fleet_new(2, 1, 3);
    fleet_open(fleet, 3);
    sim_crash(fleet->tservers[0].machine, SIM_KILL);
    struct client *idle = fleet->client;
    fleet->client = client_new(
        fleet->env, (struct address[]){fleet->masters[0].address, fleet->masters[1].address}, 2,
        30000);
    sim_keep(fleet->env, fleet->client);
    add(fleet, 1, "m0");
    retire(fleet, 0);
    fleet_boot(fleet, &fleet->tservers[0], NULL);
    fleet_await_masters(fleet, "m1");
    fleet->client = idle;
    fleet_create(fleet, "later", 3);
    fleet_free(fleet);
}

static void test_a_removal_keeps_the_quorum(void **state UNUSED) {
    struct fleet *fleet = fleet_new(3, 3, 0);
    struct node *leader = fleet_leader(fleet), *dead = a_follower(fleet), *third = fleet->masters;
    while (third == leader || third == dead) third++;
    sim_pause(dead->machine, true); /* Raft has not noticed yet. */
    assert_fails(fleet_remove_master(fleet, third->address.host), ERR_INVALID, "no majority");
    assert_fails(fleet_remove_master(fleet, leader->address.host), ERR_INVALID, "no majority");
    assert_fails(fleet_remove_master(fleet, "m6"), ERR_NOT_FOUND, "m6 is not a master");
    assert_fails(fleet_add_master(fleet, "m6"), ERR_NOT_FOUND, "no master answers at m6");
    assert_fails(fleet_add_master(fleet, "m6:x"), ERR_INVALID, "");
    assert_ok(fleet_remove_master(fleet, id_format(dead->server->id).text));

    sim_pause(dead->machine, false);
    sim_run_for(fleet->sim, 3000);
    assert_fails(catalog_group_check_formed(&dead->master->group), ERR_UNAVAILABLE, "was removed");
    assert_int_equal(leader->master->group.applied.members.count, 2);
    assert_ok(fleet_add_master(fleet, dead->address.host));
    fleet_await_masters(fleet, "m0,m1,m2");
    assert_true(dead->master->group.joined > 0);
    fleet_free(fleet);
}

static void test_a_wiped_master_is_replaced_by_itself(void **state UNUSED) {
    struct fleet *fleet = fleet_new(4, 3, 1);
    fleet_open(fleet, 1);
    for (size_t i = 0; i < 3; i++) {
        fleet_wipe(fleet, &fleet->masters[i]);
        fleet_boot(fleet, &fleet->masters[i], NULL);
        fleet_await_masters(fleet, "m0,m1,m2");
    }
    assert_int_equal(map_count(&fleet->masters[0].master->group.catalog.tables), 1);

    for (size_t i = 1; i < 3; i++) fleet_wipe(fleet, &fleet->masters[i]);
    for (size_t i = 1; i < 3; i++) fleet_boot(fleet, &fleet->masters[i], NULL);
    sim_run_for(fleet->sim, 10000);
    assert_false(catalog_group_leads(&fleet->masters[0].master->group));
    assert_int_equal(live_masters(fleet), 1);
    fleet_free(fleet);
}

/* Flips bits all over the files whose paths, within its folder, start so. */
static void damage(struct fleet *fleet, struct node *node, const char *start) {
    const char *prefix = arena_format(&fleet->arena, "%s/%s", node->dir, start);
    struct sim_file *files;
    size_t flips = 0;
    for (size_t i = sim_list_files(node->machine, &fleet->arena, &files); i-- > 0;) {
        if (strncmp(files[i].path, prefix, strlen(prefix)) != 0) continue;
        for (uint64_t bit = 800; sim_flip_bit(node->machine, files[i].path, bit); bit += 400)
            flips++;
    }
    assert_true(flips > 0);
}

static void test_a_damaged_master_is_rebuilt(void **state UNUSED) {
    static const char *const words[] = {"catalog", "log/segments", "catalog."};
    struct fleet *fleet = fleet_new(5, 3, 1);
    fleet_open(fleet, 1);
    struct node *node = &fleet->masters[1];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint64_t joined = node->master->group.joined;
        sim_crash(node->machine, SIM_KILL);
        damage(fleet, node, words[i]);
        fleet_boot(fleet, node, NULL);
        fleet_await_masters(fleet, "m0,m1,m2");
        assert_true(node->master->group.joined > joined);
    }
    fleet_free(fleet);
}

static void test_the_catalog_is_found_whatever_the_order_of_the_folders(void **state UNUSED) {
    struct fleet *fleet = fleet_new(5, 3, 1);
    fleet_create(fleet, "t", 1);
    for (size_t i = 0; i < 3; i++) sim_crash(fleet->masters[i].machine, SIM_POWER_CUT);
    for (struct node *node = fleet->masters; node < fleet->masters + 3; node++) {
        node->first_dir = "/new";
        fleet_boot(fleet, node, NULL);
        assert_ok(catalog_group_check_formed(&node->master->group));
    }
    fleet_await_masters(fleet, "m0,m1,m2");

    struct node *node = a_follower(fleet);
    sim_crash(node->machine, SIM_KILL);
    damage(fleet, node, "catalog");
    fleet_boot(fleet, node, NULL);
    fleet_await_masters(fleet, "m0,m1,m2");
    struct sim_file *files;
    size_t catalogs = 0;
    for (size_t i = sim_list_files(node->machine, &fleet->arena, &files); i-- > 0;)
        catalogs += strstr(files[i].path, "/catalog") && !strstr(files[i].path, ".new");
    assert_int_equal(catalogs, 1);
    fleet_free(fleet);
}

static void test_a_damaged_master_waits_for_others_only_if_there_are_any(void **state UNUSED) {
    for (size_t masters = 1; masters <= 3; masters += 2) {
        struct fleet *fleet = fleet_new(5, masters, 1);
        fleet_open(fleet, 1);
        struct node *node = fleet->masters;
        for (size_t i = 0; i < masters; i++) sim_crash(fleet->masters[i].machine, SIM_KILL);
        damage(fleet, node, "log/segments");
        fleet_boot(fleet, node, "m0");
        sim_run_for(fleet->sim, 1000);
        assert_fails(catalog_group_check_formed(&node->master->group), ERR_UNAVAILABLE,
                     masters == 1 ? "knows no other master" : "waits to be rebuilt");
        fleet_free(fleet);
    }
}

/* Its old self may have voted, so it must not take up the member that it had become. */
static void test_a_learner_that_is_damaged_joins_anew(void **state UNUSED) {
    struct fleet *fleet = fleet_new(7, 3, 1);
    fleet_create(fleet, "t", 1);
    struct node *node = a_follower(fleet);
    fleet_wipe(fleet, node);
    fleet_boot(fleet, node, NULL);
    while (!node->master->group.raft) sim_run_for(fleet->sim, 1);
    uint64_t joined = node->master->group.joined;
    sim_crash(node->machine, SIM_KILL);
    damage(fleet, node, "catalog");
    fleet_boot(fleet, node, NULL);
    fleet_await_masters(fleet, "m0,m1,m2");
    assert_true(node->master->group.joined > joined);
    fleet_free(fleet);
}

/* An admission removes the old catalog before it writes the new one. */
static void test_a_rebuild_that_is_cut_short_is_not_called_damage(void **state UNUSED) {
    size_t missing = 0;
    for (uint64_t call = 1; call <= 12; call++) {
        struct fleet *fleet = fleet_new(5, 3, 1);
        fleet_create(fleet, "t", 1);
        struct node *node = a_follower(fleet);
        sim_crash(node->machine, SIM_KILL);
        damage(fleet, node, "log/segments");
        fleet_boot(fleet, node, NULL);
        while (!node->master->group.ticket) sim_run_for(fleet->sim, 1);
        sim_crash_at_file_call(node->machine, SIM_KILL, call);
        while (sim_is_up(node->machine)) sim_run_for(fleet->sim, 1);
        fleet_boot(fleet, node, NULL);
        const struct error *why = node->master->group.vacancy;
        missing += why && strstr(why->text, "catalog is missing");
        assert_false(why && strstr(why->text, "damaged") && strstr(why->text, "no such file"));
        fleet_await_masters(fleet, "m0,m1,m2");
        fleet_free(fleet);
    }
    assert_true(missing > 0);
}

static void test_replacement_survives_power_cuts(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 25; seed++) {
        struct fleet *fleet = fleet_new(seed, 3, 1);
        struct random *random = sim_random(fleet->sim);
        fleet_create(fleet, "t", 1);
        struct node *victim = &fleet->masters[random_below(random, 3)];
        sim_crash(victim->machine, SIM_KILL);
        if (seed % 2)
            fleet_wipe(fleet, victim);
        else
            damage(fleet, victim, "catalog");
        for (size_t step = 0; step < 12; step++) {
            struct node *node = &fleet->masters[random_below(random, 3)];
            if (random_one_in(random, 4)) sim_crash(node->machine, SIM_POWER_CUT);
            for (node = fleet->masters; node < fleet->masters + 3; node++) {
                if (sim_is_up(node->machine)) continue;
                fleet_boot(fleet, node, NULL);
                sim_crash_at_file_call(node->machine, SIM_POWER_CUT, random_below(random, 30));
            }
            sim_run_for(fleet->sim, random_below(random, 1200));
        }
        for (struct node *node = fleet->masters; node < fleet->masters + 3; node++) {
            sim_crash_at_file_call(node->machine, SIM_POWER_CUT, 0);
            if (!sim_is_up(node->machine)) fleet_boot(fleet, node, NULL);
        }
        fleet_await_masters(fleet, "m0,m1,m2");
        assert_int_equal(map_count(&victim->master->group.catalog.tables), 1);
        fleet_free(fleet);
    }
}

/* Restarts every master that has lost power, and has one lose it again soon. */
struct gremlin {
    struct fleet *fleet;
    struct timer timer;
    bool calm;
};

static void play_havoc(void *arg) {
    struct gremlin *gremlin = arg;
    struct fleet *fleet = gremlin->fleet;
    struct random *random = sim_random(fleet->sim);
    for (struct node *node = fleet->masters; node < fleet->masters + MAX_MASTERS; node++) {
        if (!sim_is_up(node->machine)) fleet_boot(fleet, node, NULL);
        bool strikes = !gremlin->calm && random_one_in(random, 8);
        sim_crash_at_file_call(node->machine, SIM_POWER_CUT,
                               strikes ? 1 + random_below(random, 8) : 0);
    }
    env_timer_start(fleet->env, &gremlin->timer, 300, play_havoc, gremlin);
}

static const char *list_of(struct fleet *fleet, const bool *is_member) {
    const char *list = NULL;
    for (size_t i = 0; i < MAX_MASTERS; i++)
        if (is_member[i]) list = arena_format(&fleet->arena, "%s,m%zu", list ?: "", i);
    return list ? list + 1 : "";
}

/* It may meet too many that are down, and a removal whose answer was lost may meet its own work. */
static void change_doggedly(struct fleet *fleet, const char *name, bool add) {
    for (size_t attempt = 0; attempt < 20; attempt++) {
        struct error *err = add ? fleet_add_master(fleet, name) : fleet_remove_master(fleet, name);
        if (!err || (!add && err->code == ERR_NOT_FOUND)) {
            error_free(err);
            return;
        }
        if (err->code == ERR_NOT_FOUND)
            assert_fails(err, ERR_NOT_FOUND, "no master answers");
        else
            assert_fails(err, ERR_INVALID, "no majority");
        sim_run_for(fleet->sim, 500);
    }
    FAIL("the masters did not change");
}

/* Removed masters run on, and are added again with the folders that they had. */
static void test_random_changes_lose_no_table(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        struct fleet *fleet = fleet_new(seed, 3, 1);
        struct gremlin gremlin = {.fleet = fleet};
        bool is_member[MAX_MASTERS] = {true, true, true};
        size_t members = 3, tables = 0;
        for (; tables < 10; tables++) {
            fleet_create(fleet, arena_format(&fleet->arena, "t%zu", tables), 1);
            gremlin.calm = false;
            play_havoc(&gremlin);
            size_t i = random_below(sim_random(fleet->sim), MAX_MASTERS);
            if (!is_member[i] || members > 1) {
                is_member[i] = !is_member[i];
                members = is_member[i] ? members + 1 : members - 1;
                change_doggedly(fleet, fleet->masters[i].address.host, is_member[i]);
            }
            gremlin.calm = true;
            sim_run_for(fleet->sim, 1000);
            fleet_await_masters(fleet, list_of(fleet, is_member));
        }
        env_timer_stop(fleet->env, &gremlin.timer);
        assert_int_equal(map_count(&fleet_leader(fleet)->master->group.catalog.tables), tables);
        fleet_free(fleet);
    }
}

static size_t count_clusters(const struct fleet *fleet) {
    struct map clusters CLEANUP(map_release) = {0};
    for (const struct node *node = fleet->masters; node < fleet->masters + MAX_MASTERS; node++)
        if (sim_is_up(node->machine) && catalog_group_is_formed(&node->master->group))
            map_put(&clusters, id_slice(&node->master->group.founding.cluster_id), (void *)node);
    return map_count(&clusters);
}

/* The founder is wiped just after founding, while slow disks and links hold its founding back. */
static void test_a_wiped_founder_founds_no_second_cluster(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct fleet *fleet = fleet_new(seed, 0, 0);
        struct random *random = sim_random(fleet->sim);
        sim_delays(fleet->sim)->network_us = 200 + random_below(random, 10000);
        sim_delays(fleet->sim)->sync_us = 1000 + random_below(random, 50000);
        for (size_t i = 0; i < 3; i++) fleet_boot(fleet, &fleet->masters[i], "m0,m1,m2");
        while (count_clusters(fleet) == 0) sim_run_for(fleet->sim, 2);
        sim_run_for(fleet->sim, random_below(random, 60));
        fleet_wipe(fleet, fleet->masters);
        fleet_boot(fleet, fleet->masters, NULL);
        *sim_delays(fleet->sim) =
            (struct sim_delays){20, 200, sim_delays(fleet->sim)->sync_us, 200};
        fleet_await_masters(fleet, "m0,m1,m2");
        assert_int_equal(count_clusters(fleet), 1);
        fleet_free(fleet);
    }
}

static void test_masters_whose_lists_differ_found_nothing(void **state UNUSED) {
    struct fleet *fleet = fleet_new(6, 0, 0);
    fleet_boot(fleet, &fleet->masters[0], "m0,m2,m3");
    for (size_t i = 1; i < 4; i++) fleet_boot(fleet, &fleet->masters[i], "m1,m2,m3");
    fleet_boot(fleet, &fleet->masters[4], "m4,m5");
    sim_run_for(fleet->sim, 5000);
    assert_int_equal(count_clusters(fleet), 1);
    assert_int_equal(fleet_leader(fleet)->master->group.applied.members.count, 3);
    assert_true(catalog_group_is_new(&fleet->masters[0].master->group));
    assert_true(catalog_group_is_new(&fleet->masters[4].master->group));
    fleet_free(fleet);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_to_five_and_back_under_load),
        cmocka_unit_test(test_those_that_slept_find_the_new_masters),
        cmocka_unit_test(test_a_removal_keeps_the_quorum),
        cmocka_unit_test(test_a_wiped_master_is_replaced_by_itself),
        cmocka_unit_test(test_a_damaged_master_is_rebuilt),
        cmocka_unit_test(test_the_catalog_is_found_whatever_the_order_of_the_folders),
        cmocka_unit_test(test_a_damaged_master_waits_for_others_only_if_there_are_any),
        cmocka_unit_test(test_a_learner_that_is_damaged_joins_anew),
        cmocka_unit_test(test_a_rebuild_that_is_cut_short_is_not_called_damage),
        cmocka_unit_test(test_replacement_survives_power_cuts),
        cmocka_unit_test(test_random_changes_lose_no_table),
        cmocka_unit_test(test_a_wiped_founder_founds_no_second_cluster),
        cmocka_unit_test(test_masters_whose_lists_differ_found_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
