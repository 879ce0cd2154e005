/* Servers that claim to be of different releases. Release N reads the levels up to N. */
#include "base/files.h"
#include "tests/unit/roaming/fleet.h"

#define MASTERS "m0,m1,m2"

enum { EACH = 3, NODES = 2 * EACH, AMPLE_MS = 12000 };

static struct node *node_at(struct fleet *fleet, size_t index) {
    return index < EACH ? &fleet->masters[index] : &fleet->tservers[index - EACH];
}

static struct error *install(struct fleet *fleet, struct node *node, uint32_t release) {
    if (sim_is_up(node->machine)) sim_crash(node->machine, SIM_POWER_CUT);
    node->levels.newest = release;
    node->list = MASTERS;
    return fleet_try_boot(fleet, node);
}

/* Three of each kind, all of which hold replicas. */
static struct fleet *fleet_of(uint64_t seed, uint32_t release) {
    struct fleet *fleet = fleet_new(seed, 0, 0);
    for (size_t i = 0; i < NODES; i++) assert_ok(install(fleet, node_at(fleet, i), release));
    fleet_await_masters(fleet, MASTERS);
    fleet_open(fleet, 3);
    return fleet;
}

static void assert_settles_at(struct fleet *fleet, uint32_t level) {
    sim_run_for(fleet->sim, AMPLE_MS);
    assert_int_equal(catalog_level(&fleet_leader(fleet)->master->group.catalog), level);
    for (size_t i = 0; i < NODES; i++)
        if (sim_is_up(node_at(fleet, i)->machine))
            assert_int_equal(server_level(node_at(fleet, i)->server), level);
}

static void assert_refused(struct node *node, const char *why) {
    assert_false(sim_is_up(node->machine));
    if (!strstr(node->refusal, why)) FAIL("it was refused with \"%s\"", node->refusal);
    node->refusal[0] = '\0';
}

static uint32_t saved_catalog_format(struct fleet *fleet) {
    struct master *master = fleet_leader(fleet)->master;
    struct file_format found;
    catalog_group_save(&master->group);
    sim_run_for(fleet->sim, 1000);
    assert_ok(files_peek_format(master->env, master->group.path, &found));
    return found.version;
}

static void test_a_new_cluster_starts_at_its_newest_level(void **state UNUSED) {
    struct fleet *fleet = fleet_new(1, 3, 1);
    assert_int_equal(server_level(fleet_leader(fleet)->server), LEVEL_NEWEST);
    fleet_free(fleet);
}

static void test_the_level_waits_for_the_last_server(void **state UNUSED) {
    for (size_t last = 0; last < NODES; last += EACH + 1) {
        struct fleet *fleet = fleet_of(2, LEVEL_FIRST);
        fleet_start_load(fleet);
        for (size_t i = 0; i < NODES; i++) {
            if (i != last) assert_ok(install(fleet, node_at(fleet, i), LEVEL_GRANTS));
            sim_run_for(fleet->sim, 3000);
        }
        assert_settles_at(fleet, LEVEL_FIRST);
        assert_int_equal(saved_catalog_format(fleet), 5);
        assert_fails(level_require(fleet->masters[1].server, LEVEL_GRANTS, "grants"),
                     ERR_UNSUPPORTED, "is at level 1, and needs 2 for grants");
        assert_ok(install(fleet, &fleet->masters[1], LEVEL_FIRST)); /* The way back is open. */
        assert_ok(install(fleet, &fleet->masters[1], LEVEL_GRANTS));

        assert_ok(install(fleet, node_at(fleet, last), LEVEL_GRANTS));
        assert_settles_at(fleet, LEVEL_GRANTS);
        assert_int_equal(saved_catalog_format(fleet), 6);
        assert_ok(level_require(fleet->tservers[0].server, LEVEL_GRANTS, "grants"));
        assert_fails(install(fleet, &fleet->tservers[2], LEVEL_FIRST), ERR_UNSUPPORTED,
                     "is of level 2, and this server reads only up to 1");
        fleet_free(fleet);
    }
}

/* The masters have restarted, so all that they know of it is that it has replicas. */
static void test_a_dead_server_holds_the_level(void **state UNUSED) {
    for (size_t dead = EACH - 1; dead <= EACH; dead++) {
        struct fleet *fleet = fleet_of(3, 2);
        sim_crash(node_at(fleet, dead)->machine, SIM_KILL);
        for (size_t i = 0; i < NODES; i++)
            if (i != dead) assert_ok(install(fleet, node_at(fleet, i), 4));
        assert_settles_at(fleet, 2);
        assert_ok(install(fleet, node_at(fleet, dead), 3));
        assert_settles_at(fleet, 3);
        fleet_write(fleet);
        fleet_free(fleet);
    }
}

static void test_a_server_that_is_too_old_cannot_join(void **state UNUSED) {
    struct fleet *fleet = fleet_of(4, 3);
    assert_ok(install(fleet, &fleet->tservers[3], 2));
    assert_ok(install(fleet, &fleet->masters[3], 2));
    assert_settles_at(fleet, 3);
    assert_refused(&fleet->tservers[3], "is at level 3, and this server reads only up to 2");
    assert_refused(&fleet->masters[3], "is at level 3, and this server reads only up to 2");
    assert_int_equal(map_count(&fleet_leader(fleet)->master->roster.servers), EACH);

    /* Their folders are of level 2, so they have a pledge to catch up on. */
    assert_ok(install(fleet, &fleet->tservers[3], 3));
    assert_ok(install(fleet, &fleet->masters[3], 3));
    assert_ok(fleet_add_master(fleet, "m3"));
    fleet_await_masters(fleet, MASTERS ",m3");
    assert_int_equal(claim_of(fleet->tservers[3].server).pledged, 3);
    assert_int_equal(claim_of(fleet->masters[3].server).pledged, 3);
    fleet_free(fleet);
}

static void test_a_server_that_is_too_new_waits_outside(void **state UNUSED) {
    struct fleet *fleet = fleet_of(5, 2);
    struct node *tserver = &fleet->tservers[3], *master = &fleet->masters[3];
    tserver->levels.oldest = master->levels.oldest = 3;
    assert_ok(install(fleet, tserver, 4));
    assert_ok(install(fleet, master, 4));
    assert_settles_at(fleet, 2);
    assert_int_equal(map_count(&fleet_leader(fleet)->master->roster.servers), EACH);
    assert_fails(fleet_add_master(fleet, "m3"), ERR_INVALID, "m3:7051 needs at least 3");

    fleet->tservers[0].levels.oldest = 3;
    assert_fails(install(fleet, &fleet->tservers[0], 4), ERR_UNSUPPORTED, "needs at least 3");
    fleet->tservers[0].levels.oldest = 0;
    for (size_t i = 0; i < NODES; i++) assert_ok(install(fleet, node_at(fleet, i), 3));
    assert_settles_at(fleet, 3);
    assert_non_null(roster_find(&fleet_leader(fleet)->master->roster, tserver->server->id));
    fleet_free(fleet);
}

/* One that comes between the proposal of a level and its commit is heard, and must be left idle. */
static void test_a_server_that_slips_in_gets_no_orders(void **state UNUSED) {
    struct fleet *fleet = fleet_of(6, 2);
    assert_ok(install(fleet, &fleet->tservers[3], 2));
    fleet_await_masters(fleet, MASTERS);
    struct master *master = fleet_leader(fleet)->master;
    const struct tserver_entry *entry = roster_find(&master->roster, fleet->tservers[3].server->id);
    master->server->identity->levels.newest = master->group.catalog.level = 3;
    levelling_follow(master);
    assert_false(can_take_orders(entry, env_now_ms(master->env)));
    fleet_free(fleet);
}

/* Whenever any server believes in a level, no release below it can start on any member's folders.
 */
static void test_releases_come_and_go_at_random(void **state UNUSED) {
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct fleet *fleet = fleet_of(seed, LEVEL_FIRST);
        uint32_t believed = LEVEL_FIRST;
        size_t refusals = 0;
        for (size_t step = 0; step < 150; step++) {
            for (size_t i = 0; i < NODES; i++)
                believed = MAX(believed, server_level(node_at(fleet, i)->server));
            struct node *node = node_at(fleet, env_random(fleet->env) % NODES);
            uint32_t release = believed + 1 - (env_random(fleet->env) % 8 == 0);
            if (believed > 1 && env_random(fleet->env) % 4 == 0) release = believed - 1;
            struct error *err AUTO_FREE = install(fleet, node, release);
            if (!err) assert_true(release >= believed);
            refusals += err != NULL;
            if (err) assert_ok(install(fleet, node, believed + 2));
            sim_run_for(fleet->sim, env_random(fleet->env) % 4000);
        }
        assert_true(believed > 2 && refusals > 0);
        fleet_write(fleet);
        fleet_free(fleet);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_new_cluster_starts_at_its_newest_level),
        cmocka_unit_test(test_the_level_waits_for_the_last_server),
        cmocka_unit_test(test_a_dead_server_holds_the_level),
        cmocka_unit_test(test_a_server_that_is_too_old_cannot_join),
        cmocka_unit_test(test_a_server_that_is_too_new_waits_outside),
        cmocka_unit_test(test_a_server_that_slips_in_gets_no_orders),
        cmocka_unit_test(test_releases_come_and_go_at_random),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
