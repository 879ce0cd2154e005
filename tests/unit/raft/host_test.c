/* host_test.c: what a host promises beyond safety, one scenario each. Times are simulated. */
#include "base/files.h"
#include "raft/host/clock.h"
#include "raft/host/packet.h"
#include "tests/unit/raft/world.h"

#define HOUR_US 3600000000

static struct world *start_world(struct world_options options) {
    options.servers = options.replicas = 3;
    options.loops = 2;
    options.groups = MAX(options.groups, 1);
    struct world *world = world_new(options);
    for (size_t group = 0; group < options.groups; group++)
        raft_group_campaign(world->servers[0].process->replicas[group].group);
    assert_true(world_await_leaders(world) < 200);
    world_await_level(world);
    for (size_t group = 0; group < options.groups; group++)
        assert_ptr_equal(world_leader(world, group)->process, world->servers[0].process);
    return world;
}

static void write_entries(struct world *world, size_t group, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(replica_propose(world_leader(world, group), size), 0);
        sim_run_for(world->sim, 20);
    }
}

static struct raft_status status_of(struct world *world, size_t server, size_t group) {
    return raft_group_status(world->servers[server].process->replicas[group].group);
}

/* How far a timestamp is ahead of a server's wall clock. */
static int64_t lead_ms(struct server *server, uint64_t timestamp) {
    return (int64_t)(timestamp_to_us(timestamp) - env_wall_us(server->process->env)) / 1000;
}

static uint64_t last_timestamp(struct world *world) {
    return VEC_LAST(&world->histories[0].facts).timestamp;
}

/* Has one server's sync of a ceiling hang for a minute, while the first group takes some writes.
 * Gives the server's peak memory. */
static size_t stall_log(struct server *server, size_t writes) {
    struct world *world = server->world;
    struct hybrid_clock *clock = raft_host_clock(server->process->host);
    struct sim_disk *disk = sim_disk_at(server->machine, "/");
    sim_run_for(world->sim, 1000);
    sim_set_disk_state(disk, SIM_DISK_SYNCS_HANG);
    hybrid_clock_vouch(clock, server->process->env, hybrid_clock_now(clock));
    size_t peak_bytes = 0;
    for (size_t i = 0; i < 3000; i++) {
        sim_run_for(world->sim, 20);
        peak_bytes = MAX(peak_bytes, budget_used(&server->process->budget));
        if (i < writes) assert_int_equal(replica_propose(world_leader(world, 0), 100 * KIB), 0);
    }
    sim_set_disk_state(disk, SIM_DISK_SOUND);
    return peak_bytes;
}

/* Hands a server a message about the first group. */
static struct error *forge(struct server *from, struct server *to, struct raft_message message) {
    struct packet packet CLEANUP(packet_release) = {0};
    packet_add(&packet, world_group_id(0), &message);
    struct packet_header header = {.to = to->member.server, .from = from->member.server, .boot = 1};
    struct packet_parts parts CLEANUP(packet_parts_release) = packet_finish(&packet, &header);
    return raft_host_receive(to->process->host, parts.items[0]);
}

/* Leaders */

static void test_failover_is_quick_and_takes_one_term(void **state UNUSED) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct world *world = start_world((struct world_options){.seed = seed, .groups = 12});
        bool frozen = seed % 2;
        if (frozen)
            server_pause(&world->servers[0], true);
        else
            server_crash(&world->servers[0], SIM_KILL);
        uint64_t waited_ms = world_await_leaders(world);
        assert_in_range(waited_ms, frozen ? 1750 : 0, frozen ? 2600 : 300);
        size_t led_by_b = 0;
        for (size_t group = 0; group < 12; group++) {
            assert_int_equal(status_of(world, 1, group).term, 2);
            led_by_b += status_of(world, 1, group).role == RAFT_LEADER;
        }
        assert_in_range(led_by_b, 1, 11);
        world_free(world);
    }
}

static void test_hiccups_cause_no_election(void **state UNUSED) {
    struct world *world = start_world((struct world_options){.groups = 4});
    *sim_delays(world->sim) = (struct sim_delays){3000, 10000, 30000, 200};
    write_entries(world, 0, 200, 1000);
    for (size_t i = 0; i < 3; i++) server_pause(&world->servers[i], true);
    sim_run_for(world->sim, 3000);
    for (size_t i = 0; i < 3; i++) server_pause(&world->servers[i], false);
    write_entries(world, 0, 50, 1000);
    server_break_connections(&world->servers[2]);
    write_entries(world, 0, 200, 1000);
    world_await_level(world);
    assert_int_equal(world->tally.elections, 4);
    world_free(world);
}

/* A leader need only run before its followers' patience ends; a follower may sleep for longer. */
static void test_a_starved_server_neither_accuses_nor_is_accused(void **state UNUSED) {
    static const uint64_t starved_ms[] = {1700, 9000};
    struct world *world = start_world((struct world_options){.groups = 4});
    for (size_t server = 0; server < COUNT_OF(starved_ms); server++) {
        for (size_t round = 0; round < 20; round++) {
            server_pause(&world->servers[server], true);
            sim_run_for(world->sim, starved_ms[server]);
            server_pause(&world->servers[server], false);
            write_entries(world, round % 4, 1, 1000);
        }
    }
    world_await_level(world);
    assert_int_equal(world->tally.elections, 4);
    world_free(world);
}

static void test_a_closed_leader_is_replaced(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    world->servers[0].cut[1] = world->servers[0].cut[2] = true; /* Its first word of it is lost. */
    replica_remove(world_leader(world, 0));
    sim_run_for(world->sim, 100);
    world->servers[0].cut[1] = world->servers[0].cut[2] = false;
    assert_true(world_await_leaders(world) < 500);
    world_free(world);
}

static void test_a_stalled_log_gives_up_every_group(void **state UNUSED) {
    struct world *world = start_world((struct world_options){.groups = 4});
    struct server *server = &world->servers[0];
    stall_log(server, 0);
    for (size_t group = 0; group < 4; group++) {
        assert_non_null(world_leader(world, group));
        assert_ptr_not_equal(world_leader(world, group)->process->server, server);
    }
    world_free(world);
}

static void test_a_read_of_the_latest_state_needs_a_quorum_but_no_disk(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct replica *leader = world_leader(world, 0);
    sim_run_for(world->sim, 5000); /* The clocks pass their ceilings. */
    sim_delays(world->sim)->sync_us = 100000000;
    assert_int_equal(replica_propose(leader, 10), 0);
    replica_read_latest(leader, 100);
    sim_run_for(world->sim, 50);
    assert_int_equal(world->tally.reads, 1);
    world->servers[1].cut[0] = world->servers[2].cut[0] = true;
    replica_read_latest(leader, 100);
    sim_run_for(world->sim, 110);
    assert_int_equal(world->last_read_error, ERR_TIMEOUT);
    world_free(world);
}

static void test_reads_fail_without_a_quorum(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct replica *leader = world_leader(world, 0);
    const struct {
        struct replica *replica;
        uint64_t timestamp, wait_ms;
        enum error_code code;
    } cases[] = {
        {&world->servers[1].process->replicas[0], RAFT_READ_NOW, 100, ERR_NOT_LEADER},
        {leader, last_timestamp(world) + timestamp_from_us(HOUR_US), 100, ERR_INVALID},
        {leader, RAFT_READ_NOW, 100, ERR_TIMEOUT},
        {leader, RAFT_READ_NOW, 10000, ERR_NOT_LEADER},
    };
    world->servers[1].cut[0] = world->servers[2].cut[0] = true;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        replica_read(cases[i].replica, cases[i].timestamp, cases[i].wait_ms);
        sim_run_for(world->sim, cases[i].wait_ms + 10);
        assert_int_equal(world->tally.failed_reads, i + 1);
        assert_int_equal(world->last_read_error, cases[i].code);
    }
    world_free(world);
}

/* Servers that share no group learn of each other's clocks only through clients. */
static void test_a_clock_far_ahead_of_the_wall_follows_a_peer_that_restarted(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct hybrid_clock *clock = raft_host_clock(world->servers[0].process->host);
    const uint64_t second = timestamp_from_us(1000000);
    assert_ok(hybrid_clock_propagate(clock, hybrid_clock_now(clock) + 9 * second));
    assert_fails(hybrid_clock_propagate(clock, hybrid_clock_now(clock) + 2 * second), ERR_INVALID,
                 "ahead");

    for (size_t i = 0; i < 3; i++) sim_set_clock_offset(world->servers[i].machine, -HOUR_US);
    sim_run_for(world->sim, 1000);
    assert_ok(hybrid_clock_propagate(clock, hybrid_clock_now(clock) + 2 * second));
    assert_fails(hybrid_clock_propagate(clock, hybrid_clock_now(clock) + 11 * second), ERR_INVALID,
                 "ahead");
    world_free(world);
}

/* How far a client moves the clock in a second, by asking for a step at every turn. */
static uint64_t push_for_a_second_ms(struct world *world, uint64_t step_us) {
    struct hybrid_clock *clock = raft_host_clock(world->servers[0].process->host);
    uint64_t before = hybrid_clock_now(clock);
    for (size_t turn = 0; turn < 100; turn++) {
        for (size_t call = 0; call < 200; call++)
            error_free(hybrid_clock_propagate(clock, hybrid_clock_latest(clock) +
                                                         timestamp_from_us(step_us)));
        sim_run_for(world->sim, 10);
    }
    return timestamp_to_us(hybrid_clock_now(clock) - before) / 1000;
}

static void test_no_stream_of_calls_drives_the_clock_away(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    assert_in_range(push_for_a_second_ms(world, 900), 10000, 11010);
    assert_in_range(push_for_a_second_ms(world, 900), 990, 1010);

    for (size_t i = 0; i < 3; i++) sim_set_clock_offset(world->servers[i].machine, -HOUR_US);
    sim_run_for(world->sim, 1000);
    assert_in_range(push_for_a_second_ms(world, 100000), 10000, 12000);
    assert_in_range(push_for_a_second_ms(world, 100000), 1000, 2100);
    world_free(world);
}

/* Cost */

static void test_groups_share_packets(void **state UNUSED) {
    struct world *world = start_world((struct world_options){.groups = MAX_GROUPS});
    struct tally before = world->tally;
    sim_run_for(world->sim, 10000);
    assert_int_equal(world->tally.packets, before.packets);
    assert_in_range(world->tally.heartbeats - before.heartbeats, 6 * 39, 6 * 41);

    for (size_t group = 0; group < MAX_GROUPS; group++)
        replica_read(world_leader(world, group), RAFT_READ_NOW, 1000);
    sim_run_for(world->sim, 200);
    assert_int_equal(world->tally.reads, MAX_GROUPS);
    /* From each of two loops to each follower, and from each of its loops twice at most. */
    assert_true(world->tally.packets - before.packets <= 4 + 8);
    assert_int_equal(status_of(world, 0, 0).last_index, 1);
    world_free(world);
}

static void test_the_largest_payload_is_sent_in_place(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    assert_int_equal(replica_propose(world_leader(world, 0), RAFT_MAX_PAYLOAD + 1), ERR_INVALID);
    server_crash(&world->servers[2], SIM_POWER_CUT);
    assert_int_equal(replica_propose(world_leader(world, 0), RAFT_MAX_PAYLOAD), 0);
    assert_int_equal(replica_propose(world_leader(world, 0), 1), ERR_BUSY);
    sim_run_for(world->sim, 1000);
    assert_int_equal(world->tally.acknowledged, 1);
    assert_int_equal(world->tally.payload_parts, 2);
    world_free(world);
}

static void test_memory_is_bounded_while_a_follower_lags(void **state UNUSED) {
    struct world *world = start_world((struct world_options){.memory = MIB});
    struct replica *leader = world_leader(world, 0);
    size_t accepted = 0;
    while (replica_propose(leader, 100 * KIB) == 0) accepted++;
    assert_int_equal(accepted, 10);
    world_await_level(world);
    world->servers[0].cut[2] = true;
    write_entries(world, 0, 150, 100 * KIB); /* Beyond its window, and far beyond the budget. */
    world->servers[0].cut[2] = false;
    world_await_level(world);
    assert_int_equal(world->tally.copies, 0);
    assert_int_equal(budget_used(&leader->process->budget), 0);
    world_free(world);
}

static void test_nothing_pins_the_log_for_ever(void **state UNUSED) {
    struct world *world = start_world(
        (struct world_options){.groups = 2, .segment_bytes = 32 * KIB, .log_bytes = 128 * KIB});
    write_entries(world, 1, 1, 100); /* Then this group is quiet, and one follower dead. */
    server_crash(&world->servers[2], SIM_KILL);
    write_entries(world, 0, 500, 4 * KIB);
    sim_run_for(world->sim, 5000);
    for (size_t i = 0; i < 2; i++) assert_true(server_log_bytes(&world->servers[i]) < 400 * KIB);
    server_start(&world->servers[2]);
    world_await_level(world);
    assert_true(world->tally.copies >= 1);
    world_free(world);
}

static struct world *start_small_log(void) {
    return start_world(
        (struct world_options){.groups = 2, .segment_bytes = 32 * KIB, .log_bytes = 256 * KIB});
}

static void note_done(void *arg, struct error *err) {
    assert_ok(err);
    *(bool *)arg = true;
}

static void close_replica(struct world *world, size_t server, size_t group) {
    struct replica *replica = &world->servers[server].process->replicas[group];
    bool closed = false;
    raft_group_close(replica->group, note_done, &closed);
    replica->group = NULL;
    assert_true(sim_run_until(world->sim, &closed, 1000));
}

/* On a the group is open but cannot commit its tail; on the others it is closed. */
static void test_stuck_entries_are_carried_forward(void **state UNUSED) {
    for (uint64_t crash_at = 0; crash_at < 10; crash_at++) {
        struct world *world = start_small_log();
        write_entries(world, 1, 3, 100);
        world_await_level(world);
        for (size_t i = 1; i < 3; i++) close_replica(world, i, 1);
        write_entries(world, 1, 3, 33 * KIB);
        /* Pins are looked for each second, so the next file calls after this burst are the copy's.
         */
        sim_run_for(world->sim, 1050 - sim_now_us(world->sim) / 1000 % 1000);
        write_entries(world, 0, crash_at ? 10 : 100, 24 * KIB);
        sim_run_for(world->sim, 100);
        sim_crash_at_file_call(world->servers[0].machine, SIM_POWER_CUT, crash_at);
        sim_run_for(world->sim, 5000);
        assert_int_equal(server_is_up(&world->servers[0]), crash_at == 0);
        for (size_t i = 0; i < 3; i++) {
            if (!crash_at) assert_true(server_log_bytes(&world->servers[i]) < 640 * KIB);
            server_crash(&world->servers[i], SIM_POWER_CUT);
        }
        for (size_t i = 0; i < 3; i++) {
            server_start(&world->servers[i]);
            assert_int_equal(status_of(world, i, 1).last_index, i ? 4 : 7);
        }
        raft_group_campaign(world->servers[0].process->replicas[1].group);
        world_await_level(world);
        assert_int_equal(world->histories[1].facts.count, 8);
        world_free(world);
    }
}

static void test_entries_that_cannot_be_applied_are_carried_forward(void **state UNUSED) {
    struct world *world = start_small_log();
    write_entries(world, 1, 3, 100);
    world_await_level(world);
    for (size_t i = 0; i < 3; i++) world->servers[i].process->replicas[1].is_stalled = true;
    write_entries(world, 1, 3, 100);
    write_entries(world, 0, 500, 4 * KIB);
    sim_run_for(world->sim, 5000);
    for (size_t i = 0; i < 3; i++) {
        assert_in_range(server_log_bytes(&world->servers[i]), 1, 640 * KIB);
        replica_go_on(&world->servers[i].process->replicas[1]);
    }
    world_await_level(world);
    assert_int_equal(world->histories[1].facts.count, 7);
    world_free(world);
}

/* The second server dies between its checkpoint and the trim. */
static void test_a_machine_may_forbid_the_replay_of_a_short_log(void **state UNUSED) {
    struct world *world = start_small_log();
    write_entries(world, 0, 3, 100);
    world_await_level(world);
    for (size_t i = 0; i < 3; i++) server_crash(&world->servers[i], SIM_KILL);
    for (size_t i = 0; i < 2; i++) server_start(&world->servers[i]);
    world_await_leaders(world);
    sim_run_for(world->sim, 1000);
    for (size_t forbids = 0; forbids < 2; forbids++) {
        struct server *second = &world->servers[1];
        world->forbids_replay = forbids;
        replica_checkpoint(&world->servers[0].process->replicas[0]);
        if (!forbids) second->saved[0] = second->process->replicas[0].state;
        server_crash(second, SIM_KILL);
        server_start(second);
        sim_run_for(world->sim, 1000);
        for (size_t i = 0; i < 2; i++)
            assert_int_equal(status_of(world, i, 0).first_index, 1 + forbids);
    }
    world_free(world);
}

static void test_a_closed_group_too_large_to_carry_is_given_up(void **state UNUSED) {
    struct world *world = start_small_log();
    struct server *server = &world->servers[2];
    write_entries(world, 1, 40, 4 * KIB);
    world_await_level(world);
    close_replica(world, 2, 1);
    write_entries(world, 0, 100, 4 * KIB);
    replica_open(&server->process->replicas[1]); /* Not yet. */
    world_await_level(world);
    close_replica(world, 2, 1);
    write_entries(world, 0, 500, 4 * KIB);
    sim_run_for(world->sim, 5000);
    assert_true(server_log_bytes(server) < 640 * KIB);
    server_crash(server, SIM_POWER_CUT);
    server->damaged = true;
    server_start(server);
    assert_true(server->process->replicas[1].refused);
    assert_false(server->process->replicas[0].refused);
    world_free(world);
}

static void test_the_log_is_kept_for_a_follower_within_a_limit(void **state UNUSED) {
    struct world *world = start_small_log();
    close_replica(world, 2, 0);
    write_entries(world, 0, 100, 4 * KIB);
    sim_run_for(world->sim, 5000);
    world->no_copies = true;
    replica_open(&world->servers[2].process->replicas[0]);
    sim_run_for(world->sim, 1000);
    uint64_t first = status_of(world, 0, 0).first_index;
    write_entries(world, 0, 100, 4 * KIB);
    sim_run_for(world->sim, 5000);
    assert_int_equal(status_of(world, 0, 0).first_index, first);
    for (size_t i = 0; i < 10; i++) {
        write_entries(world, 0, 100, 4 * KIB);
        assert_true(server_log_bytes(&world->servers[0]) < 1700 * KIB);
    }
    world_free(world);
}

static void test_a_follower_with_a_stuck_log_keeps_to_its_budget(void **state UNUSED) {
    struct world *world = start_world((struct world_options){.memory = MIB});
    assert_in_range(stall_log(&world->servers[2], 60), MIB, 3 * MIB / 2);
    assert_int_equal(world->tally.acknowledged, 60);
    world_await_level(world);
    world_free(world);
}

/* The clock */

static void test_a_wild_wall_clock_is_ignored(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    for (int64_t offset_us = HOUR_US; offset_us >= -HOUR_US; offset_us -= 2 * HOUR_US) {
        sim_set_clock_offset(world->servers[0].machine, offset_us);
        sim_run_for(world->sim, 5000);
        write_entries(world, 0, 1, 10);
        assert_true(llabs(lead_ms(&world->servers[1], last_timestamp(world))) < 200);
    }
    world_free(world);
}

static void test_quick_restarts_leave_the_clock_near_the_wall(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    for (size_t restart = 0; restart < 20; restart++) {
        for (size_t i = 0; i < 3; i++) server_crash(&world->servers[i], SIM_POWER_CUT);
        for (size_t i = 0; i < 3; i++) server_start(&world->servers[i]);
        raft_group_campaign(world->servers[0].process->replicas[0].group);
        world_await_leaders(world);
        write_entries(world, 0, 5, 10);
        assert_true(lead_ms(&world->servers[0], last_timestamp(world)) <= 500);
    }
    world_free(world);
}

/* Only b vouches for the read besides the leader, slowly, and only its disk tells c. */
static void test_a_read_outlives_its_quorum(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct server *a = &world->servers[0], *b = &world->servers[1];
    uint64_t future = last_timestamp(world) + timestamp_from_us(9000000);
    a->cut[1] = a->cut[2] = b->cut[2] = true;
    replica_read(world_leader(world, 0), future, 5000);
    sim_run_for(world->sim, 100);
    a->cut[1] = false;
    sim_delays(world->sim)->job_us = 100000;
    while (world->tally.reads + world->tally.failed_reads == 0) sim_run_for(world->sim, 1);
    assert_int_equal(world->tally.reads, 1);
    server_crash(a, SIM_POWER_CUT);
    server_crash(b, SIM_POWER_CUT);
    sim_delays(world->sim)->job_us = 200;
    b->cut[2] = false;
    server_start(b);
    world_await_leaders(world);
    assert_true(last_timestamp(world) > future);
    world_free(world);
}

static void test_a_vote_outlives_a_crash(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct server *a = &world->servers[0], *b = &world->servers[1], *c = &world->servers[2];
    server_crash(b, SIM_POWER_CUT);
    assert_ok(raft_group_transfer(world_leader(world, 0)->group, c->member.server));
    while (status_of(world, 2, 0).role != RAFT_LEADER) sim_run_for(world->sim, 1);
    server_crash(c, SIM_POWER_CUT); /* Before a hears that it has won. */
    server_crash(a, SIM_POWER_CUT);
    server_start(a);

    struct raft_message request = {.kind = RAFT_VOTE, .term = 2, .index = 9, .index_term = 2};
    uint64_t votes = world->tally.votes, refusals = world->tally.refusals;
    assert_ok(forge(b, a, request));
    sim_run_for(world->sim, 100);
    assert_int_equal(world->tally.votes, votes);
    assert_int_equal(world->tally.refusals, refusals + 1);
    world_free(world);
}

static void test_a_client_moves_the_clock_within_reason(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct hybrid_clock *clock = raft_host_clock(world->servers[0].process->host);
    uint64_t soon = hybrid_clock_now(clock) + timestamp_from_us(5000000);
    assert_fails(hybrid_clock_propagate(clock, UINT64_MAX), ERR_INVALID, "ahead");
    assert_fails(hybrid_clock_propagate(clock, soon + timestamp_from_us(6000000)), ERR_INVALID,
                 "ahead");
    assert_true(hybrid_clock_now(clock) < soon);
    assert_ok(hybrid_clock_propagate(clock, soon));
    write_entries(world, 0, 1, 10);
    sim_run_for(world->sim, 100);
    assert_true(last_timestamp(world) > soon);
    world_free(world);
}

/* Bad input */

static void test_a_packet_is_for_one_server(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    assert_fails(raft_host_receive(world->servers[0].process->host, blob_whole(world->packet)),
                 ERR_INVALID, "is for server");
    world_free(world);
}

/* What a mangled packet that still parses does to the data is unchecked; it must not crash. */
static void test_mangled_packets_are_errors(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct raft_members members = world->histories[0].members;
    assert_int_equal(replica_propose(world_leader(world, 0), 20), 0);
    assert_int_equal(replica_change_members(world_leader(world, 0), &members), 0);
    world_await_level(world);
    server_crash(&world->servers[0], SIM_POWER_CUT);
    world->unchecked = true;
    struct blob *original = blob_ref(world->packet);
    struct raft_host *host = world->servers[original->data[1] - 1].process->host;
    size_t refused = 0;
    for (size_t i = 0; i < 20000; i++) {
        size_t size = i % 4 ? original->size : world_below(world, original->size + 1);
        struct blob *mangled = blob_copy(slice_of(original->data, size));
        for (size_t flips = i % 3; flips > 0 && size > 0; flips--)
            mangled->data[world_below(world, size)] ^= 1 << world_below(world, 8);
        struct error *err = raft_host_receive(host, blob_whole(mangled));
        bool has_other_version = size > 0 && mangled->data[0] != original->data[0];
        assert_true(!err || err->code == ERR_INVALID ||
                    (has_other_version && err->code == ERR_UNSUPPORTED));
        refused += err != NULL;
        error_free(err);
        blob_unref(mangled);
        if (i % 16 == 0) sim_run_for(world->sim, 1);
    }
    assert_in_range(refused, 5000, 19000);
    blob_unref(original);
    world_free(world);
}

static void test_a_damaged_replica_never_votes(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct server *victim = &world->servers[1];
    write_entries(world, 0, 20, 4 * KIB);
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    assert_ok(env_list_dir(victim->process->env, "/log", &arena, &names));
    server_crash(victim, SIM_POWER_CUT);
    for (size_t i = 0; i < names.count; i++)
        victim->damaged |= sim_flip_bit(
            victim->machine, arena_format(&arena, "/log/%s", names.items[i]), 8 * 10 * KIB);
    server_crash(&world->servers[0], SIM_KILL);
    for (size_t restart = 0; restart < 2; restart++) {
        server_start(victim);
        assert_true(victim->process->replicas[0].refused);
        sim_run_for(world->sim, 10000);
        assert_null(world_leader(world, 0));
        server_crash(victim, SIM_KILL);
    }
    world_free(world);
}

static void test_a_replica_without_its_log_is_refused(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct server *server = &world->servers[1];
    server_crash(server, SIM_KILL);
    assert_ok(files_remove_dir(sim_boot(server->machine), "/log"));
    server->damaged = true;
    for (size_t restart = 0; restart < 2; restart++) {
        server_crash(server, SIM_KILL);
        server_start(server);
        sim_run_for(world->sim, 1000);
        assert_true(server->process->replicas[0].refused);
    }
    server->created[1] = false; /* A new group is welcome all the same. */
    server->process->replicas[1] =
        (struct replica){server->process, 1, .loop = server->process->env};
    server_adopt(server, 1, &(struct state){0});
    sim_run_for(world->sim, 100);
    assert_non_null(server->process->replicas[1].group);
    world_free(world);
}

static void test_no_group_opens_on_a_failed_log(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct replica *replica = &world->servers[1].process->replicas[0];
    world->servers[1].failing_writes = 1;
    write_entries(world, 0, 5, 10);
    assert_int_equal(world->tally.failures, 1);
    replica_reopen(replica);
    sim_run_for(world->sim, 100);
    assert_null(replica->group);
    assert_int_equal(world->tally.failures, 2);
    world_free(world);
}

static void test_timestamps_that_do_not_rise_reach_no_machine(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct server *a = &world->servers[0], *b = &world->servers[1];
    uint64_t last = last_timestamp(world);
    server_crash(a, SIM_POWER_CUT);
    world->unchecked = true;
    struct raft_entry entries[] = {{2, 1, .timestamp = last}, {3, 1, .timestamp = last}};
    struct raft_message append = {RAFT_APPEND, .term = 1,          .index = 1, .index_term = 1,
                                  .commit = 3, .entries = entries, .count = 2};
    assert_fails(forge(a, b, append), ERR_INVALID, "do not rise");
    append.count = 1;
    assert_ok(forge(a, b, append));
    sim_run_for(world->sim, 100);
    assert_int_equal(status_of(world, 1, 0).last_index, 1);

    replica_reopen(&b->process->replicas[0]); /* It forgets its last timestamp. */
    sim_run_for(world->sim, 100);
    assert_ok(forge(a, b, append));
    sim_run_for(world->sim, 100);
    assert_int_equal(world->tally.failures, 1);
    assert_int_equal(status_of(world, 1, 0).applied_index, 1);
    world_free(world);
}

static void test_a_checkpoint_older_than_the_log_is_refused(void **state UNUSED) {
    struct world *world = start_world((struct world_options){0});
    struct server *server = &world->servers[0];
    struct state first = server->saved[0];
    replica_checkpoint(world_leader(world, 0));
    sim_run_for(world->sim, 500);
    server_crash(server, SIM_KILL);
    server->saved[0] = first;
    server->damaged = true;
    server_start(server);
    struct replica *replica = &server->process->replicas[0];
    assert_true(replica->refused);

    bool removed = false;
    raft_host_remove(server->process->host, replica->loop, world_group_id(0), note_done, &removed);
    assert_true(sim_run_until(world->sim, &removed, 1000));
    replica_open(replica);
    assert_true(replica->refused);
    server->created[0] = false;
    replica_open(replica);
    sim_run_for(world->sim, 100);
    assert_non_null(replica->group);
    world_free(world);
}

static void test_unopened_groups_are_dropped(void **state UNUSED) {
    struct world *world = start_world((struct world_options){.groups = 2});
    struct server *server = &world->servers[2];
    for (size_t restart = 0; restart < 2; restart++) {
        sim_run_for(world->sim, 500);
        server_crash(server, SIM_POWER_CUT);
        server->holds[1] = server->damaged = restart;
        server_start(server);
    }
    assert_int_equal(status_of(world, 2, 0).last_index, 1);
    assert_true(server->process->replicas[1].refused);
    world_free(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_failover_is_quick_and_takes_one_term),
        cmocka_unit_test(test_hiccups_cause_no_election),
        cmocka_unit_test(test_a_starved_server_neither_accuses_nor_is_accused),
        cmocka_unit_test(test_a_closed_leader_is_replaced),
        cmocka_unit_test(test_a_stalled_log_gives_up_every_group),
        cmocka_unit_test(test_a_read_of_the_latest_state_needs_a_quorum_but_no_disk),
        cmocka_unit_test(test_reads_fail_without_a_quorum),
        cmocka_unit_test(test_a_clock_far_ahead_of_the_wall_follows_a_peer_that_restarted),
        cmocka_unit_test(test_no_stream_of_calls_drives_the_clock_away),
        cmocka_unit_test(test_groups_share_packets),
        cmocka_unit_test(test_the_largest_payload_is_sent_in_place),
        cmocka_unit_test(test_memory_is_bounded_while_a_follower_lags),
        cmocka_unit_test(test_nothing_pins_the_log_for_ever),
        cmocka_unit_test(test_stuck_entries_are_carried_forward),
        cmocka_unit_test(test_entries_that_cannot_be_applied_are_carried_forward),
        cmocka_unit_test(test_a_machine_may_forbid_the_replay_of_a_short_log),
        cmocka_unit_test(test_a_closed_group_too_large_to_carry_is_given_up),
        cmocka_unit_test(test_the_log_is_kept_for_a_follower_within_a_limit),
        cmocka_unit_test(test_a_follower_with_a_stuck_log_keeps_to_its_budget),
        cmocka_unit_test(test_a_wild_wall_clock_is_ignored),
        cmocka_unit_test(test_quick_restarts_leave_the_clock_near_the_wall),
        cmocka_unit_test(test_a_read_outlives_its_quorum),
        cmocka_unit_test(test_a_vote_outlives_a_crash),
        cmocka_unit_test(test_a_client_moves_the_clock_within_reason),
        cmocka_unit_test(test_a_packet_is_for_one_server),
        cmocka_unit_test(test_mangled_packets_are_errors),
        cmocka_unit_test(test_a_damaged_replica_never_votes),
        cmocka_unit_test(test_a_replica_without_its_log_is_refused),
        cmocka_unit_test(test_no_group_opens_on_a_failed_log),
        cmocka_unit_test(test_timestamps_that_do_not_rise_reach_no_machine),
        cmocka_unit_test(test_a_checkpoint_older_than_the_log_is_refused),
        cmocka_unit_test(test_unopened_groups_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
