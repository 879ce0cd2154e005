/* chaos_test.c: rounds of random work and faults; after each, the groups must recover and fall
 * quiet. PUKU_SEEDS=first-last runs other seeds, and PUKU_VERBOSE=1 shows what happens. */
#include "tests/unit/raft/world.h"

#define ROUNDS 2
#define STEPS_PER_ROUND 600

static struct server *any_server(struct world *world) {
    return &world->servers[world_below(world, world->options.servers)];
}

/* Mostly one that believes it leads, rightly or not. */
static struct replica *any_replica(struct world *world) {
    size_t group = world_below(world, world->options.groups);
    struct replica *replica = NULL;
    for (size_t tries = 0; tries < 8; tries++) {
        struct server *server = any_server(world);
        if (!server_is_up(server) || !server->process->replicas[group].group) continue;
        replica = &server->process->replicas[group];
        if (raft_group_status(replica->group).role == RAFT_LEADER) break;
    }
    return replica;
}

/* Work */

static void propose_some(struct world *world, struct replica *replica) {
    for (uint64_t left = 1 + world_below(world, 4); left > 0; left--)
        replica_propose(replica, world_below(world, world_below(world, 50) ? 600 : 30000));
}

static void read_some(struct world *world, struct replica *replica) {
    uint64_t timestamp = RAFT_READ_NOW;
    if (world_below(world, 3) == 0) /* From two seconds ago to eight ahead. */
        timestamp =
            timestamp_from_us(env_wall_us(replica->loop) - 2000000 + world_below(world, 10000000));
    replica_read(replica, timestamp, world_below(world, 4000));
    if (world_below(world, 2)) replica_read_latest(replica, world_below(world, 4000));
}

static void change_members(struct world *world, struct replica *leader) {
    struct raft_members members = *raft_group_status(leader->group).members;
    struct server *server = any_server(world);
    const struct raft_member *found = raft_members_find(&members, server->member.server);
    size_t at = found ? (size_t)(found - members.items) : members.count++;
    if (!found)
        members.items[at] =
            (struct raft_member){server->member.server, .address = server->member.address};
    if (found && world_below(world, 2))
        members.items[at] = members.items[--members.count];
    else if (found && server->holds[leader->number] &&
             server->joined[leader->number] == found->joined)
        members.items[at].voter = !members.items[at].voter;
    replica_change_members(leader, &members);
}

/* Removes a replica that is no longer a member, or makes an empty one for a new member. Each server
 * does so in its own time, so a former member may meet the successor of another. */
static void follow_members(struct server *server, size_t group) {
    if (!server_is_up(server)) return;
    struct replica *replica = &server->process->replicas[group];
    const struct raft_member *member =
        raft_members_find(&server->world->histories[group].members, server->member.server);
    if (replica->group && (!member || member->joined != server->joined[group])) {
        replica_remove(replica);
    } else if (member && !server->holds[group] && !replica->closing && !server->process->failed) {
        server->world->tally.returns += replica->life > 0;
        server->joined[group] = member->joined;
        server_adopt(server, group, &(struct state){0});
    }
}

static void all_follow_members(struct world *world) {
    for (size_t i = 0; i < world->options.servers; i++)
        for (size_t group = 0; group < world->options.groups; group++)
            follow_members(&world->servers[i], group);
}

static void do_work(struct world *world) {
    struct replica *replica = any_replica(world);
    follow_members(any_server(world), world_below(world, world->options.groups));
    if (!replica || !replica->group) return;
    uint64_t dice = world_below(world, 100);
    if (dice < 45)
        propose_some(world, replica);
    else if (dice < 77)
        read_some(world, replica);
    else if (dice < 82)
        replica_checkpoint(replica);
    else if (dice < 86)
        error_free(raft_group_transfer(replica->group, any_server(world)->member.server));
    else if (dice < 98)
        change_members(world, replica);
    else if (dice < 99)
        raft_group_campaign(replica->group);
    else
        replica_reopen(replica);
}

/* Faults */

static enum sim_crash any_crash(struct world *world) {
    return world_below(world, 3) ? SIM_POWER_CUT : SIM_KILL;
}

static void heal_network(struct world *world) {
    for (size_t i = 0; i < world->options.servers; i++)
        memset(world->servers[i].cut, 0, sizeof world->servers[i].cut);
}

static void isolate(struct world *world, struct server *server) {
    for (size_t i = 0; i < world->options.servers; i++)
        server->cut[i] = world->servers[i].cut[server - world->servers] = true;
}

static void jump_clock(struct world *world, struct server *server) {
    int64_t reach_us = world_below(world, 2) ? 2000000 : 7200000000;
    sim_set_clock_offset(server->machine, (int64_t)world_below(world, 2 * reach_us) - reach_us);
}

static void black_out(struct world *world) {
    for (size_t i = 0; i < world->options.servers; i++)
        server_crash(&world->servers[i], SIM_POWER_CUT);
    for (size_t i = 0; i < world->options.servers; i++)
        if (world_below(world, 4)) server_start(&world->servers[i]);
}

static void do_harm(struct world *world) {
    struct server *server = any_server(world);
    if (!server_is_up(server)) return;
    switch (world_below(world, 15)) {
    case 0:
    case 1: server_crash(server, any_crash(world)); break;
    case 2:
        sim_crash_at_file_call(server->machine, any_crash(world), 1 + world_below(world, 9));
        break;
    case 3: black_out(world); break;
    case 4:
    case 5: server->cut[world_below(world, world->options.servers)] = true; break;
    case 6:
    case 7: isolate(world, server); break;
    case 8: server_pause(server, true); break;
    case 9: jump_clock(world, server); break;
    case 10: server_break_connections(server); break;
    case 11: world->mishaps = 3 + world_below(world, 40); break;
    case 12: sim_delays(world->sim)->sync_us = 1000 << world_below(world, 8); break;
    case 13: world->ambushes = 3; break;
    default: server->failing_writes = world_below(world, 3) == 0; break;
    }
}

static void revive(struct server *server) {
    if (server_is_up(server) && server->process->failed) server_crash(server, SIM_KILL);
    if (!server_is_up(server)) server_start(server);
    server_pause(server, false);
}

static void quiesce(struct server *server, bool quiescing) {
    if (server_is_up(server)) raft_host_quiesce(server->process->host, quiescing);
}

static void stop_faults(struct world *world) {
    heal_network(world);
    world->mishaps = world->ambushes = 0;
    sim_delays(world->sim)->sync_us = 1000;
    for (size_t i = 0; i < world->options.servers; i++) {
        world->servers[i].failing_writes = 0;
        revive(&world->servers[i]);
        quiesce(&world->servers[i], false);
        sim_crash_at_file_call(world->servers[i].machine, SIM_KILL, 0);
    }
    sim_run_for(world->sim, 5000); /* For late packets, and for a failed log to be noticed. */
    for (size_t i = 0; i < world->options.servers; i++) revive(&world->servers[i]);
}

/* Checks */

static void check_recovery(struct world *world) {
    for (size_t left = 10; left > 0; left--) { /* A change of members may have yet to commit. */
        all_follow_members(world);
        sim_run_for(world->sim, 1000);
    }
    world_await_level(world);
    sim_run_for(world->sim, 2500); /* A transfer may still be under way. */
    world_await_level(world);
    struct tally before = world->tally;
    for (size_t group = 0; group < world->options.groups; group++) {
        struct replica *leader = world_leader(world, group);
        REQUIRE(world, replica_propose(leader, 100) == 0);
        replica_read(leader, RAFT_READ_NOW, 5000);
    }
    world_await_level(world);
    sim_run_for(world->sim, 500);
    REQUIRE(world, world->tally.acknowledged == before.acknowledged + world->options.groups);
    REQUIRE(world, world->tally.reads == before.reads + world->options.groups);
}

static void check_quiet(struct world *world) {
    sim_run_for(world->sim, 4000);
    struct tally before = world->tally;
    sim_run_for(world->sim, 4000);
    REQUIRE(world, world->tally.messages == before.messages);
    REQUIRE(world, world->tally.syncs == before.syncs);
    for (size_t i = 0; i < world->options.servers; i++) {
        REQUIRE(world, world->servers[i].process->waiting == 0);
        REQUIRE(world, budget_used(&world->servers[i].process->budget) == 0);
    }
}

static void run_round(struct world *world) {
    uint64_t calm = 8 + world_below(world, 40), pace_ms = 5 + world_below(world, 100);
    for (size_t step = 0; step < STEPS_PER_ROUND; step++) {
        do_work(world);
        if (world_below(world, calm) == 0) do_harm(world);
        if (world_below(world, 12) == 0) revive(any_server(world));
        if (world_below(world, 80) == 0) heal_network(world);
        if (world_below(world, 60) == 0) quiesce(any_server(world), world_below(world, 2));
        sim_run_for(world->sim, world_below(world, world_below(world, 2) ? 3 : pace_ms));
    }
    stop_faults(world);
    check_recovery(world);
    check_quiet(world);
}

static struct world *run_seed(uint64_t seed) {
    struct random random = {seed};
    struct world_options options = {.seed = seed, .servers = seed % 2 ? 5 : 3};
    options.loops = 1 + random_below(&random, 3);
    options.groups = 1 + random_below(&random, random_one_in(&random, 2) ? 3 : MAX_GROUPS);
    options.replicas = random_one_in(&random, 2) ? 3 : options.servers;
    options.memory = random_one_in(&random, 3) ? 64 * KIB : 0;
    options.segment_bytes = 16 * KIB;
    options.log_bytes = (48 * KIB) << random_below(&random, 4);
    options.timing.copy_hold_ms = 3000;
    options.timing.stall_ms = random_one_in(&random, 2) ? 500 : 0;
    struct world *world = world_new(options);
    for (size_t round = 0; round < ROUNDS; round++) run_round(world);
    return world;
}

static void test_groups_survive_chaos(void **state UNUSED) {
    unsigned long first = 1, last = 24;
    char *range = getenv("PUKU_SEEDS");
    if (range) first = last = strtoul(range, &range, 10);
    if (range && *range == '-') last = strtoul(range + 1, NULL, 10);

    struct tally sum = {0};
    uint64_t writes_lost = 0;
    for (uint64_t seed = first; seed <= last; seed++) {
        struct world *world = run_seed(seed);
        sum.acknowledged += world->tally.acknowledged;
        sum.abandoned += world->tally.abandoned;
        sum.reads += world->tally.reads;
        sum.elections += world->tally.elections;
        sum.member_changes += world->tally.member_changes;
        sum.returns += world->tally.returns;
        sum.copies += world->tally.copies;
        sum.checkpoints_wanted += world->tally.checkpoints_wanted;
        writes_lost += sim_counts(world->sim)->writes_lost;
        world_free(world);
    }
    print_message("%lu acknowledged, %lu abandoned, %lu reads, %lu elections, %lu changes of "
                  "members, %lu copies, %lu disk writes lost\n",
                  sum.acknowledged, sum.abandoned, sum.reads, sum.elections, sum.member_changes,
                  sum.copies, writes_lost);
    if (range) return;
    assert_true(sum.abandoned && sum.member_changes && sum.copies && sum.checkpoints_wanted);
    assert_true(writes_lost > 0 && sum.returns > 0);
}

static void test_a_seed_replays(void **state UNUSED) {
    uint64_t traces[2];
    for (size_t i = 0; i < COUNT_OF(traces); i++) {
        struct world *world = run_seed(101);
        traces[i] = sim_trace(world->sim);
        world_free(world);
    }
    assert_int_equal(traces[0], traces[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_groups_survive_chaos),
        cmocka_unit_test(test_a_seed_replays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
