/* Servers that come back under new addresses, or in the wrong cluster. */
#include "tests/unit/roaming/fleet.h"
#include "tserver/contacts.h"

static void move_all(struct fleet *fleet, struct node *nodes, size_t count, const char *prefix,
                     const char *list) {
    for (size_t i = 0; i < count; i++)
        fleet_move(&nodes[i], arena_format(&fleet->arena, "%s%zu", prefix, i));
    for (size_t i = 0; i < count; i++) fleet_boot(fleet, &nodes[i], list);
}

static void swap(struct fleet *fleet, struct node *a, struct node *b) {
    struct address first = a->address, second = b->address;
    fleet_move(a, "nowhere");
    fleet_move(b, first.host);
    fleet_move(a, second.host);
    fleet_boot(fleet, a, NULL);
    fleet_boot(fleet, b, NULL);
}

static void test_tablet_servers_move(void **state UNUSED) {
    struct fleet *fleet = fleet_new(1, 1, 3);
    fleet_open(fleet, 3);
    move_all(fleet, fleet->tservers, 1, "one", NULL);
    sim_crash(fleet->tservers[1].machine, SIM_KILL); /* So that writes need the one that moved. */
    fleet_write(fleet);
    move_all(fleet, fleet->tservers, 3, "all", NULL);
    fleet_write(fleet);
    sim_crash(fleet->tservers[2].machine, SIM_KILL);
    swap(fleet, &fleet->tservers[0], &fleet->tservers[1]);
    fleet_write(fleet);

    sim_crash(fleet->masters[0].machine, SIM_POWER_CUT);
    move_all(fleet, fleet->tservers, 3, "again", NULL);
    fleet_boot(fleet, &fleet->masters[0], NULL);
    fleet_write(fleet);
    fleet_free(fleet);
}

static void test_masters_move(void **state UNUSED) {
    struct fleet *fleet = fleet_new(2, 3, 3);
    fleet_open(fleet, 3);
    fleet_start_load(fleet);
    move_all(fleet, fleet->masters, 1, "one", NULL);
    fleet_await_masters(fleet, "one0,m1,m2");
    swap(fleet, &fleet->masters[1], &fleet->masters[2]);
    fleet_await_masters(fleet, "one0,m1,m2");
    swap(fleet, &fleet->masters[1], fleet->tservers);
    fleet_create(fleet, "swapped", 1);
    fleet_await_masters(fleet, "one0,m1,t0");
    /* Nobody restarts the tablet servers or the client, nor tells them. */
    move_all(fleet, fleet->masters, 3, "all", "all0,all1,all2");
    fleet_await_masters(fleet, "all0,all1,all2");
    fleet_create(fleet, "later", 3);
    fleet_free(fleet);
}

static void test_everything_moves_at_once(void **state UNUSED) {
    for (size_t masters = 1; masters <= 3; masters += 2) {
        struct fleet *fleet = fleet_new(3, masters, 3);
        fleet_open(fleet, 3);
        const char *list = masters == 1 ? "t0" : "t0,t1,t2";
        for (size_t i = 0; i < MAX_TSERVERS; i++)
            fleet_move(&fleet->tservers[i], arena_format(&fleet->arena, "x%zu", i));
        move_all(fleet, fleet->masters, masters, "t", list);
        move_all(fleet, fleet->tservers, 3, "y", list);
        fleet_await_masters(fleet, list);
        fleet_write(fleet);
        fleet_free(fleet);
    }
}

/* While node is down its name leads to other, as when an address is reused before DNS knows. */
static void restart_under_a_stale_name(struct fleet *fleet, struct node *node, struct node *other) {
    sim_crash(node->machine, SIM_KILL);
    sim_set_host(node->machine, "nowhere");
    sim_set_host(other->machine, node->address.host);
    sim_run_for(fleet->sim, 3000);
    sim_set_host(node->machine, node->address.host); /* The earlier machine gets new streams. */
    fleet_boot(fleet, node, NULL);
}

static void test_a_name_that_led_to_another_server_is_dialled_anew(void **state UNUSED) {
    struct fleet *fleet = fleet_new(8, 1, 3);
    fleet_open(fleet, 3);
    fleet_boot(fleet, &fleet->tservers[3], "nobody");
    restart_under_a_stale_name(fleet, fleet->tservers, &fleet->tservers[3]);
    sim_crash(fleet->tservers[1].machine, SIM_KILL); /* So that writes need the first. */
    sim_run_for(fleet->sim, 3000);
    fleet_write(fleet);

    restart_under_a_stale_name(fleet, fleet->masters, &fleet->tservers[3]);
    sim_run_for(fleet->sim, 30000);
    for (size_t i = 0; i < 3; i += 2)
        assert_non_null(
            roster_find(&fleet->masters[0].master->roster, fleet->tservers[i].server->id));
    fleet_free(fleet);
}

/* Where they are now. */
static const char *list_masters(struct fleet *fleet, size_t count) {
    const char *list = fleet->masters[0].address.host;
    for (size_t i = 1; i < count; i++)
        list = arena_format(&fleet->arena, "%s,%s", list, fleet->masters[i].address.host);
    return list;
}

static struct node *any_node(struct fleet *fleet, size_t masters) {
    size_t i = random_below(sim_random(fleet->sim), masters + 3);
    return i < masters ? &fleet->masters[i] : &fleet->tservers[i - masters];
}

static void shuffle_once(struct fleet *fleet, size_t masters, const char *new_host) {
    struct node *a = any_node(fleet, masters), *b = any_node(fleet, masters);
    struct address first = a->address, second = b->address;
    if (a != b && random_one_in(sim_random(fleet->sim), 3)) {
        sim_cut_link(a->machine, b->machine);
        return;
    }
    fleet_move(a, new_host);
    if (a != b && random_one_in(sim_random(fleet->sim), 2)) {
        fleet_move(b, first.host);
        fleet_move(a, second.host);
        fleet_boot(fleet, b, list_masters(fleet, masters));
    }
    fleet_boot(fleet, a, list_masters(fleet, masters));
}

/* The next move comes before the last is known, and over links that are cut. */
static void test_random_moves_settle(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 15; seed++) {
        size_t masters = 1 + 2 * (seed % 3);
        struct fleet *fleet = fleet_new(seed, masters, 3);
        struct random *random = sim_random(fleet->sim);
        fleet_create(fleet, "t", 3);
        for (size_t step = 0; step < 8; step++) {
            shuffle_once(fleet, masters, arena_format(&fleet->arena, "h%zu", step));
            sim_run_for(fleet->sim, random_below(random, 1500));
        }
        sim_heal(fleet->sim);
        sim_run_for(fleet->sim, 5000);
        for (size_t i = 0; i < 3; i++) { /* One that moved unheard may know no present master. */
            sim_crash(fleet->tservers[i].machine, SIM_KILL);
            fleet_boot(fleet, &fleet->tservers[i], list_masters(fleet, masters));
        }
        fleet_await_masters(fleet, list_masters(fleet, masters));
        fleet_free(fleet);
    }
}

/* Other clusters */

static struct id cluster_of(const struct node *node) {
    return identity_cluster(node->server->identity);
}

static void assert_refused(struct node *node, struct id theirs) {
    assert_false(sim_is_up(node->machine));
    assert_non_null(strstr(node->refusal, node->dir));
    assert_non_null(strstr(node->refusal, id_format(cluster_of(node)).text));
    assert_non_null(strstr(node->refusal, id_format(theirs).text));
    node->refusal[0] = '\0';
}

static void test_tablet_servers_leave_a_cluster_that_was_wiped(void **state UNUSED) {
    struct fleet *fleet = fleet_new(4, 3, 3);
    fleet_open(fleet, 3);
    sim_crash(fleet->tservers[0].machine, SIM_KILL);
    for (size_t i = 0; i < 3; i++) fleet_wipe(fleet, &fleet->masters[i]);
    for (size_t i = 0; i < 3; i++) fleet_boot(fleet, &fleet->masters[i], NULL);
    fleet_boot(fleet, &fleet->tservers[0], NULL);
    sim_run_for(fleet->sim, 5000);
    for (size_t i = 0; i < 3; i++) {
        assert_refused(&fleet->tservers[i], cluster_of(fleet->masters));
        assert_int_equal(map_count(&fleet->masters[i].master->roster.servers), 0);
        sim_crash(fleet->masters[i].machine, SIM_KILL);
        fleet->masters[i].dir = "/data";
    }
    for (size_t i = 0; i < 3; i++) fleet_boot(fleet, &fleet->masters[i], NULL);
    for (size_t i = 0; i < 3; i++) fleet_boot(fleet, &fleet->tservers[i], NULL);
    fleet_write(fleet);
    fleet_free(fleet);
}

static void test_one_stray_master_wins_no_server(void **state UNUSED) {
    struct fleet *fleet = fleet_new(5, 3, 1);
    struct node *stray = &fleet->masters[3];
    fleet_boot(fleet, stray, "m3");
    sim_crash(fleet->tservers[0].machine, SIM_KILL);
    sim_run_for(fleet->sim, 1000);
    assert_fails(fleet_add_master(fleet, "m3"), ERR_INVALID, id_format(cluster_of(stray)).text);

    for (size_t i = 0; i < 3; i++) sim_pause(fleet->masters[i].machine, true);
    fleet_boot(fleet, &fleet->tservers[0], "m3,m0,m1");
    fleet_boot(fleet, &fleet->tservers[1], "m3,m0,m1,m2");
    fleet_boot(fleet, &fleet->tservers[2], "m3,m0");
    sim_run_for(fleet->sim, 3000);
    for (size_t i = 0; i < 3; i++) sim_pause(fleet->masters[i].machine, false);
    sim_run_for(fleet->sim, 30000);
    assert_true(id_is_zero(cluster_of(&fleet->tservers[2])));
    assert_int_equal(map_count(&stray->master->roster.servers), 0);

    sim_crash(stray->machine, SIM_KILL); /* Now that nobody contests it, half of a list will do. */
    fleet_await_masters(fleet, "m0,m1,m2");
    fleet_free(fleet);
}

static void test_a_master_in_the_wrong_cluster_is_refused(void **state UNUSED) {
    struct fleet *fleet = fleet_new(6, 3, 1);
    struct node *node = &fleet->masters[2];
    fleet_wipe(fleet, node);
    fleet_boot(fleet, node, ""); /* It founds a cluster of its own, at a member's address. */
    sim_run_for(fleet->sim, 5000);
    assert_refused(node, cluster_of(fleet->masters));
    fleet_boot(fleet, node, "m0,m1,m2");
    sim_run_for(fleet->sim, 100);
    assert_refused(node, cluster_of(fleet->masters));

    node->dir = "/data";
    fleet_boot(fleet, node, NULL);
    fleet_await_masters(fleet, "m0,m1,m2");
    assert_int_equal(node->master->group.joined, 0);
    fleet_free(fleet);
}

static void test_a_new_server_does_not_keep_a_mistaken_founder_alive(void **state UNUSED) {
    struct fleet *fleet = fleet_new(7, 3, 0);
    struct node *node = fleet->masters, *newcomer = fleet->tservers;
    fleet_wipe(fleet, node);
    for (size_t i = 1; i < 3; i++) sim_pause(fleet->masters[i].machine, true);
    fleet_boot(fleet, node, "");
    fleet_boot(fleet, newcomer, "m0");
    sim_run_for(fleet->sim, 3000);
    assert_true(id_equal(cluster_of(newcomer), cluster_of(node)));
    for (size_t i = 1; i < 3; i++) sim_pause(fleet->masters[i].machine, false);
    sim_run_for(fleet->sim, 10000);
    assert_non_null(strstr(node->refusal, "--masters m0:7051,m1:7051,m2:7051"));
    assert_refused(node, cluster_of(&fleet->masters[1]));

    fleet_wipe(fleet, node);
    fleet_boot(fleet, node, "m0,m1,m2");
    sim_run_for(fleet->sim, 10000);
    assert_refused(newcomer, cluster_of(node));
    fleet_await_masters(fleet, "m0,m1,m2");
    fleet_free(fleet);
}

static void test_a_master_with_two_names_is_reported_to_once(void **state UNUSED) {
    struct server server = {.identity = &(struct identity){.cluster = {{9}}}};
    struct server_options options = {0};
    struct cluster_view *view AUTO_FREE = cluster_view_new(&options);
    server.cluster = view;
    struct raft_members masters = {1, .items = {{{{1}}, {"own", PORT}, .voter = true}}};
    cluster_learn_masters(&server, &masters);
    struct contact alias = {{"alias", PORT}, .listed = true}, own = {.address = {"own", PORT}};
    struct contacts contacts = {&server, .all = {(struct contact *[]){&alias, &own}, 2, 2}};
    assert_true(contacts_is_wanted(&contacts, &alias) && contacts_is_wanted(&contacts, &own));

    alias.master = own.master = masters.items[0].server;
    alias.cluster = own.cluster = server.identity->cluster;
    assert_true(contacts_is_wanted(&contacts, &alias) && !contacts_is_wanted(&contacts, &own));
    contacts_miss(&alias);
    assert_true(!contacts_is_wanted(&contacts, &alias) && contacts_is_wanted(&contacts, &own));
    contacts_miss(&own);
    assert_true(contacts_is_wanted(&contacts, &alias) && contacts_is_wanted(&contacts, &own));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tablet_servers_move),
        cmocka_unit_test(test_masters_move),
        cmocka_unit_test(test_everything_moves_at_once),
        cmocka_unit_test(test_a_name_that_led_to_another_server_is_dialled_anew),
        cmocka_unit_test(test_random_moves_settle),
        cmocka_unit_test(test_tablet_servers_leave_a_cluster_that_was_wiped),
        cmocka_unit_test(test_one_stray_master_wins_no_server),
        cmocka_unit_test(test_a_master_in_the_wrong_cluster_is_refused),
        cmocka_unit_test(test_a_new_server_does_not_keep_a_mistaken_founder_alive),
        cmocka_unit_test(test_a_master_with_two_names_is_reported_to_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
