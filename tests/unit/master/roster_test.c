/* What a master makes of reports that come from different servers at different times. */
#include "master/roster.h"

#include "tests/unit/master/cluster.h"

struct stamp {
    uint64_t boot_id, serial;
};

static struct error *report(struct roster *roster, const struct tablet_record *tablet,
                            size_t replica, uint64_t term, bool leads, struct stamp stamp) {
    Puku__ReplicaReport pb = PUKU__REPLICA_REPORT__INIT, *list = &pb;
    pb.tablet_id = pb_id(&tablet->id);
    pb.state = PUKU__REPLICA_REPORT__STATE__RUNNING;
    PB_SET(&pb, term, term);
    PB_SET(&pb, leads, leads);
    Puku__HeartbeatRequest heartbeat = PUKU__HEARTBEAT_REQUEST__INIT;
    heartbeat.server_id = pb_id(&tablet->replicas[replica].server);
    heartbeat.address = replica ? "b:7050" : "a:7050";
    heartbeat.boot_id = stamp.boot_id;
    PB_SET(&heartbeat, serial, stamp.serial);
    heartbeat.replicas = &list;
    heartbeat.n_replicas = 1;
    struct tserver_entry *server;
    bool news;
    return roster_hear(roster, &heartbeat, 0, &server, &news);
}

static void test_a_hand_over_shows_a_leader_throughout(void **state UNUSED) {
    static const struct {
        size_t replica;
        uint64_t term;
        bool leads;
        int leader, shown;
    } steps[] = {
        {0, 1, false, -1, -1}, {0, 1, true, 0, 0}, {0, 2, false, -1, 0},
        {1, 2, false, -1, 0},  {1, 2, true, 1, 1}, {1, 3, false, -1, 1},
    };
    struct tablet_record tablet = {
        .id = {{9}}, .replicas = {{.server = {{1}}}, {.server = {{2}}}}, .replica_count = 2};
    struct roster roster = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_ok(report(&roster, &tablet, steps[i].replica, steps[i].term, steps[i].leads,
                         (struct stamp){1, i}));
        assert_int_equal(roster_leader(&roster, &tablet), steps[i].leader);
        assert_int_equal(roster_last_leader(&roster, &tablet), steps[i].shown);
    }
    roster_release(&roster);
}

static void test_a_heartbeat_that_was_overtaken_changes_nothing(void **state UNUSED) {
    struct tablet_record tablet = {
        .id = {{9}}, .replicas = {{.server = {{1}}}}, .replica_count = 1};
    struct roster roster = {0};
    assert_ok(report(&roster, &tablet, 0, 2, true, (struct stamp){1, 8}));
    error_free(report(&roster, &tablet, 0, 1, false, (struct stamp){1, 7}));
    assert_int_equal(roster_leader(&roster, &tablet), 0);
    assert_ok(report(&roster, &tablet, 0, 2, false, (struct stamp){2, 1})); /* It has restarted. */
    assert_int_equal(roster_leader(&roster, &tablet), -1);
    roster_release(&roster);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_hand_over_shows_a_leader_throughout),
        cmocka_unit_test(test_a_heartbeat_that_was_overtaken_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
