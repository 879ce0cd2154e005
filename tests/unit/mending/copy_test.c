/* Copies of a replica that has fallen behind the log. */
#include "rpc/inspect.h"
#include "server/copy_limits.h"
#include "storage/manifest.h"
#include "tests/unit/mending/rig.h"
#include "tserver/damage.h"

enum { RATE = 64 * KIB, ROWS = 3000, NEVER_MS = 3600000 }; /* A copy takes ten seconds. */

static const struct tserver_options small_log = {
    .server = {.copy_rate = RATE,
               .segment_bytes = 16 * KIB,
               .log_bytes = 64 * KIB,
               .timing.copy_hold_ms = 2000},
    .rowset_bytes = 256 * KIB,
};

static uint64_t copied(const struct node *node, enum copy_direction direction) {
    return tserver_server(node->tserver)->copy_limits->bytes[direction];
}

static uint64_t tablet_bytes(struct rig *rig, const struct node *node) {
    return tablet_stats(rig_replica(rig, node)->tablet).disk_bytes;
}

/* Gives a follower that has just started again, and needs a copy. */
static struct node *leave_behind(struct rig *rig) {
    struct node *behind = rig_follower(rig, 0);
    sim_crash(behind->machine, SIM_KILL);
    for (size_t key = 0; key < ROWS; key += 100) assert_ok(rig_write(rig, key, 100));
    rig_maintain(rig, rig_leader(rig), &RPC_COMPACT);
    sim_run_for(rig->sim, 3000);
    rig_boot(behind);
    return behind;
}

/* The others are shut out in turn, so that the copy is what answers. */
static void assert_serves_all(struct rig *rig, struct node *node) {
    RUN_UNTIL(rig, 60000, rig_is_whole(rig, 3));
    for (int tries = 0; rig_leader(rig) != node; tries++) {
        assert_true(tries < 20);
        error_free(raft_group_transfer(rig_replica(rig, rig_leader(rig))->group,
                                       tserver_server(node->tserver)->id));
        sim_run_for(rig->sim, 200);
    }
    rig_assert_rows(rig);
}

static void test_the_lower_of_both_rates_holds(void **state UNUSED) {
    for (int sender_is_slow = 0; sender_is_slow < 2; sender_is_slow++) {
        struct tserver_options options = small_log;
        if (!sender_is_slow) options.server.copy_rate = 0;
        struct rig *rig = rig_new(1, 3, 3, options, NEVER_MS);
        rig_follower(rig, 0)->options.server.copy_rate = sender_is_slow ? 0 : RATE;
        struct node *behind = leave_behind(rig);
        RUN_UNTIL(rig, 5000, copied(behind, COPY_IN) > 0);
        uint64_t start_us = sim_now_us(rig->sim);
        RUN_UNTIL(rig, 60000, tserver_counts(behind->tserver)->copies == 1);
        uint64_t due_ms = tablet_bytes(rig, rig_leader(rig)) * 1000 / RATE;
        assert_in_range((sim_now_us(rig->sim) - start_us) / 1000, due_ms - 200, due_ms + 1000);
        assert_serves_all(rig, behind);
        rig_free(rig);
    }
}

static void test_the_master_hears_how_far_a_copy_is(void **state UNUSED) {
    struct rig *rig = rig_new(1, 3, 3, small_log, NEVER_MS);
    struct node *behind = leave_behind(rig);
    RUN_UNTIL(rig, 20000, copied(behind, COPY_IN) > 400 * KIB);
    Puku__InspectRequest request = PUKU__INSPECT_REQUEST__INIT;
    Puku__InspectReply *reply = NULL;
    request.limit = 1;
    assert_ok(rig_call(rig, NULL, &RPC_INSPECT, &request, &reply));
    uint64_t done = 0, total = 0;
    for (size_t i = 0; i < reply->tablets[0]->n_replicas; i++) {
        done += reply->tablets[0]->replicas[i]->copied_bytes;
        total += reply->tablets[0]->replicas[i]->copy_bytes;
    }
    assert_in_range(done, 400 * KIB - (size_t)3 * RATE, copied(behind, COPY_IN));
    assert_int_equal(total, tablet_bytes(rig, rig_leader(rig)));
    rig_free(rig);
}

enum mishap { RESET, KILL, POWER_CUT, SENDER_RESTART, SENDER_FLUSH, MISHAP_COUNT };

/* Each strikes in the middle of a file, and may cost a piece or two. */
static void test_what_has_arrived_is_not_fetched_again(void **state UNUSED) {
    for (enum mishap mishap = 0; mishap < MISHAP_COUNT; mishap++) {
        struct rig *rig = rig_new(mishap + 1, 3, 3, small_log, NEVER_MS);
        struct node *behind = leave_behind(rig), *sender = rig_leader(rig);
        uint64_t fetched = 0;
        RUN_UNTIL(rig, 20000, copied(behind, COPY_IN) > 400 * KIB);
        if (mishap == RESET) sim_reset_streams(behind->machine);
        if (mishap == KILL || mishap == POWER_CUT) {
            fetched = copied(behind, COPY_IN);
            rig_restart(behind, mishap == KILL ? SIM_KILL : SIM_POWER_CUT);
        }
        if (mishap == SENDER_RESTART) {
            sim_crash(sender->machine, SIM_KILL);
            sim_run_for(rig->sim, 3000); /* The other takes over. */
            rig_boot(sender);
        }
        if (mishap == SENDER_FLUSH) {
            assert_ok(rig_write(rig, ROWS, 100));
            rig_maintain(rig, sender, &RPC_FLUSH);
            sim_reset_streams(behind->machine);
        }
        assert_serves_all(rig, behind);
        assert_in_range(fetched + copied(behind, COPY_IN), tablet_bytes(rig, behind),
                        tablet_bytes(rig, behind) + RATE / 4);
        assert_int_equal(rig_files(rig, behind, "/.", NULL), 0);
        rig_free(rig);
    }
}

/* A power cut may leave a file its new size, and not the bytes. */
static void test_the_last_piece_of_a_part_is_not_trusted(void **state UNUSED) {
    struct rig *rig = rig_new(1, 3, 3, small_log, NEVER_MS);
    struct node *behind = leave_behind(rig);
    struct sim_file *part;
    RUN_UNTIL(rig, 20000, rig_files(rig, behind, ".rows.", &part) && part->size > 100 * KIB);
    sim_crash(behind->machine, SIM_KILL);
    assert_true(sim_flip_bit(behind->machine, part->path, (part->size - 1000) * 8));
    rig_boot(behind);
    assert_serves_all(rig, behind);
    assert_int_equal(rig_replica(rig, behind)->folder.joined, 0);
    assert_null(rig_replica(rig, behind)->damage);
    rig_free(rig);
}

static void test_a_power_cut_at_any_moment_leaves_a_sound_copy(void **state UNUSED) {
    struct rig *rig = rig_new(7, 3, 3, small_log, NEVER_MS);
    struct node *behind = leave_behind(rig);
    size_t cuts = 0;
    for (; !rig_is_whole(rig, 3); cuts++) {
        assert_true(cuts < 200);
        sim_crash_at_file_call(behind->machine, SIM_POWER_CUT,
                               1 + random_below(sim_random(rig->sim), 60));
        RUN_UNTIL(rig, 60000, !sim_is_up(behind->machine) || rig_is_whole(rig, 3));
        sim_crash_at_file_call(behind->machine, SIM_POWER_CUT, 0);
        if (!sim_is_up(behind->machine)) rig_boot(behind);
    }
    assert_true(cuts > 5);
    assert_serves_all(rig, behind);
    rig_free(rig);
}

static void test_a_source_that_stays_away_is_given_up(void **state UNUSED) {
    struct rig *rig = rig_new(1, 3, 3, small_log, NEVER_MS);
    struct node *behind = leave_behind(rig);
    RUN_UNTIL(rig, 20000, copied(behind, COPY_IN) > 400 * KIB);
    sim_crash(rig_leader(rig)->machine, SIM_POWER_CUT);
    RUN_UNTIL(rig, 60000, tserver_counts(behind->tserver)->copies == 1);
    assert_ok(rig_write(rig, 0, 10));
    rig_assert_rows(rig);
    rig_free(rig);
}

/* The log holds a few seconds of either. The second writes twice what the rate would copy. */
static void test_a_copy_that_outlasts_the_log_converges(void **state UNUSED) {
    for (size_t rows = 20; rows <= 120; rows += 100) {
        struct rig *rig = rig_new(rows, 3, 3, small_log, NEVER_MS);
        struct node *behind = leave_behind(rig);
        for (size_t key = ROWS;; key += rows) {
            assert_true(key + rows < MAX_KEYS);
            assert_ok(rig_write(rig, key, rows));
            sim_run_for(rig->sim, 200);
            if (rig_is_whole(rig, 3)) break;
        }
        assert_int_equal(tserver_counts(behind->tserver)->copies, 1);
        assert_serves_all(rig, behind);
        rig_free(rig);
    }
}

/* The third server is spared, so that the tablet is never down for long. */
static void strike(struct rig *rig, struct node *behind, struct node *sender) {
    struct random *random = sim_random(rig->sim);
    struct node *victim = random_one_in(random, 2) ? behind : sender;
    switch (random_below(random, 6)) {
    case 0: sim_reset_streams(victim->machine); break;
    case 1: rig_restart(victim, SIM_KILL); break;
    case 2: rig_restart(victim, SIM_POWER_CUT); break;
    case 3: rig_maintain(rig, sender, random_one_in(random, 4) ? &RPC_COMPACT : &RPC_FLUSH); break;
    default: assert_ok(rig_write(rig, random_below(random, ROWS), 1 + random_below(random, 200)));
    }
    sim_run_for(rig->sim, random_below(random, 2000));
}

/* PUKU_SEEDS=first-last runs other seeds. */
static void test_any_run_of_mishaps_ends_in_the_same_rows(void **state UNUSED) {
    char *range = getenv("PUKU_SEEDS");
    uint64_t first = range ? strtoull(range, &range, 10) : 1;
    uint64_t last = !range ? 3 : *range == '-' ? strtoull(range + 1, NULL, 10) : first;
    for (uint64_t seed = first; seed <= last; seed++) {
        struct tserver_options options = small_log;
        options.scrub_interval_ms = 3000;
        struct rig *rig = rig_new(seed, 3, 3, options, NEVER_MS);
        struct node *behind = leave_behind(rig), *sender = rig_leader(rig);
        for (size_t i = 0; i < 25; i++) strike(rig, behind, sender);
        assert_serves_all(rig, behind);
        RUN_UNTIL(rig, 5000, rig_files(rig, behind, "/.", NULL) == 0);
        for (size_t i = 0; i < 3; i++) /* None was taken for damaged. */
            assert_int_equal(rig_replica(rig, &rig->nodes[i])->folder.joined, 0);
        rig_free(rig);
    }
}

static void test_damage_on_the_sender_does_not_spread(void **state UNUSED) {
    struct rig *rig = rig_new(1, 3, 3, small_log, NEVER_MS);
    struct node *behind = leave_behind(rig), *sender = rig_leader(rig);
    rig_damage(rig, sender, ".rows", 60);
    RUN_UNTIL(rig, 20000, rig_replica(rig, sender)->damage);
    assert_int_equal(tserver_counts(behind->tserver)->copies, 0);
    RUN_UNTIL(rig, 120000, rig_is_whole(rig, 3));
    assert_serves_all(rig, behind);
    assert_serves_all(rig, sender);
    rig_free(rig);
}

static void test_a_deletion_does_not_wait_for_the_copy(void **state UNUSED) {
    struct rig *rig = rig_new(1, 3, 3, small_log, NEVER_MS);
    struct node *behind = leave_behind(rig);
    RUN_UNTIL(rig, 20000, copied(behind, COPY_IN) > 100 * KIB);
    sim_pause(rig_leader(rig)->machine, true); /* A read is left unanswered. */
    sim_run_for(rig->sim, 200);
    Puku__DeleteReplicaRequest request = PUKU__DELETE_REPLICA_REQUEST__INIT;
    request.server_id = pb_id(&tserver_server(behind->tserver)->id);
    request.tablet_id = pb_id(&rig->tablet);
    uint64_t start_us = sim_now_us(rig->sim);
    assert_ok(rig_call(rig, behind, &RPC_DELETE_REPLICA, &request, NULL));
    assert_true(sim_now_us(rig->sim) - start_us < 500000);
    assert_int_equal(rig_files(rig, behind, "/tablets/", NULL), 0);
    sim_run_for(rig->sim, 40000); /* The call ends, long after its fetch. */
    rig_free(rig);
}

/* With a member away since the first entry, nothing else would have trimmed the log. */
static void test_a_new_member_gets_files_and_not_the_log(void **state UNUSED) {
    struct rig *rig = rig_new(1, 4, 3, (struct tserver_options){0}, 20000);
    struct node *spare = rig->nodes, *leader = rig_leader(rig);
    while (rig_replica(rig, spare)) spare++;
    sim_crash(rig_follower(rig, 0)->machine, SIM_KILL);
    rig_restart(leader, SIM_KILL); /* It forgets how far that member was. */
    for (size_t key = 0; key < ROWS; key += 100) assert_ok(rig_write(rig, key, 100));
    rig_flush(rig);
    RUN_UNTIL(rig, 60000, rig_is_whole(rig, 3));
    assert_int_equal(tserver_counts(spare->tserver)->copies, 1);
    assert_serves_all(rig, spare);
    rig_free(rig);
}

/* It would fill the disk under the server's other replicas, be dropped, and begin again. */
static void test_a_copy_that_cannot_fit_is_not_begun(void **state UNUSED) {
    struct tserver_options options = small_log;
    options.server.reserve_bytes = 64 * KIB;
    struct rig *rig = rig_new(1, 3, 3, options, NEVER_MS);
    struct node *behind = leave_behind(rig);
    struct sim_disk *disk = sim_disk_at(behind->machine, "/data");
    sim_resize_disk(disk, sim_disk_used(disk) + tablet_bytes(rig, rig_leader(rig)));
    sim_run_for(rig->sim, 30000);
    assert_int_equal(copied(behind, COPY_IN), 0);
    sim_resize_disk(disk, GIB);
    assert_serves_all(rig, behind);
    rig_free(rig);
}

static void test_a_voter_without_room_for_its_copy_is_replaced(void **state UNUSED) {
    struct tserver_options options = small_log;
    options.server.reserve_bytes = 64 * KIB;
    struct rig *rig = rig_new(1, 4, 3, options, 20000);
    struct node *behind = leave_behind(rig);
    struct sim_disk *disk = sim_disk_at(behind->machine, "/data");
    sim_resize_disk(disk, sim_disk_used(disk) + tablet_bytes(rig, rig_leader(rig)));
    RUN_UNTIL(rig, 60000, !rig_replica(rig, behind) && rig_is_whole(rig, 3));
    rig_assert_rows(rig);
    rig_free(rig);
}

static struct error *refuse_next_manifest(void *refused, enum sim_file_call call,
                                          const char *path) {
    if (call != SIM_WRITE || !strstr(path, ".1/" MANIFEST_NAME)) return NULL;
    *(bool *)refused = true;
    return error_new(ERR_NO_SPACE, "no space left");
}

static void test_only_a_copy_that_is_installed_ends_damage(void **state UNUSED) {
    struct rig *rig = rig_new(1, 3, 3, small_log, NEVER_MS);
    struct node *behind = leave_behind(rig);
    struct error *damage = error_new(ERR_CORRUPT, "rot");
    bool refused = false;
    sim_pause(rig->master, true); /* It would evict the replica. */
    sim_set_disk_faults(behind->machine, refuse_next_manifest, &refused);
    RUN_UNTIL(rig, 5000, copied(behind, COPY_IN) > 0);
    const struct replica *replica = rig_replica(rig, behind);
    damage_in_rows((struct replica *)replica, damage);
    RUN_UNTIL(rig, 20000, refused && replica_is_running(replica));
    assert_non_null(replica->damage);
    sim_set_disk_faults(behind->machine, NULL, NULL);
    RUN_UNTIL(rig, 20000, replica->folder.generation == 1 && replica_is_running(replica));
    assert_null(replica->damage);
    error_free(damage);
    rig_free(rig);
}

static void count_turn(void *arg) {
    ++*(size_t *)arg;
}

static void test_only_so_many_copies_run_at_once(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct env *env = sim_boot(sim_add_machine(sim, "server", 1));
    struct copy_limits *limits AUTO_FREE = copy_limits_new(1000, 2, MIB);
    struct copy_turn turns[4];
    size_t begun[4] = {0};
    for (size_t i = 0; i < 4; i++) {
        turns[i] = (struct copy_turn){env, count_turn, .arg = &begun[i]};
        copy_turn_await(limits, &turns[i]);
    }
    sim_run_for(sim, 10);
    assert_memory_equal(begun, ((size_t[]){1, 1, 0, 0}), sizeof begun);
    assert_false(copy_turn_withdraw(limits, &turns[1]));
    assert_true(copy_turn_withdraw(limits, &turns[2]));
    copy_turn_end(limits);
    sim_run_for(sim, 10);
    assert_memory_equal(begun, ((size_t[]){1, 1, 0, 1}), sizeof begun);

    for (uint64_t i = 0; i < 3; i++) /* They share the rate. */
        assert_int_equal(copy_limits_pace(limits, COPY_IN, 5000000, 500, 0), i * 500);
    assert_int_equal(copy_limits_pace(limits, COPY_OUT, 5000000, 500, 0), 0);
    sim_free(sim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_lower_of_both_rates_holds),
        cmocka_unit_test(test_the_master_hears_how_far_a_copy_is),
        cmocka_unit_test(test_what_has_arrived_is_not_fetched_again),
        cmocka_unit_test(test_the_last_piece_of_a_part_is_not_trusted),
        cmocka_unit_test(test_a_power_cut_at_any_moment_leaves_a_sound_copy),
        cmocka_unit_test(test_a_source_that_stays_away_is_given_up),
        cmocka_unit_test(test_a_copy_that_outlasts_the_log_converges),
        cmocka_unit_test(test_any_run_of_mishaps_ends_in_the_same_rows),
        cmocka_unit_test(test_damage_on_the_sender_does_not_spread),
        cmocka_unit_test(test_a_deletion_does_not_wait_for_the_copy),
        cmocka_unit_test(test_a_new_member_gets_files_and_not_the_log),
        cmocka_unit_test(test_a_copy_that_cannot_fit_is_not_begun),
        cmocka_unit_test(test_a_voter_without_room_for_its_copy_is_replaced),
        cmocka_unit_test(test_only_a_copy_that_is_installed_ends_damage),
        cmocka_unit_test(test_only_so_many_copies_run_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
