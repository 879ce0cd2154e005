#include "tests/unit/raft/world.h"

#include <stdio.h>

#include "base/log.h"

#define LOG_DIR "/log"
#define PATIENCE_MS 60000

uint64_t world_below(struct world *world, uint64_t bound) {
    return random_below(sim_random(world->sim), bound);
}

struct id world_group_id(size_t group) {
    return (struct id){{0x99, (uint8_t)group}};
}

static struct error *watch_disk(void *arg, enum sim_file_call call, const char *path) {
    struct server *server = arg;
    server->world->tally.syncs += call == SIM_SYNC;
    if (call != SIM_WRITE || server->failing_writes == 0) return NULL;
    server->failing_writes--;
    server->process->disk_failed = true;
    return error_new(ERR_IO, "could not write %s", path);
}

static void add_server(struct world *world, size_t number) {
    struct server *server = &world->servers[number];
    char host[] = {(char)('a' + number), '\0'};
    *server = (struct server){
        .world = world,
        .machine = sim_add_machine(world->sim, host, world->options.loops),
        .member = {.server = {{(uint8_t)(number + 1)}},
                   .address = {{host[0]}, 7050},
                   .voter = true},
    };
    sim_set_disk_faults(server->machine, watch_disk, server);
}

static void place_group(struct world *world, size_t group) {
    struct raft_members *members = &world->histories[group].members;
    CHECK(world->options.servers > 0);
    for (; members->count < world->options.replicas; members->count++)
        members->items[members->count] =
            world->servers[(group + members->count) % world->options.servers].member;
    for (size_t i = 0; i < world->options.servers; i++) {
        struct server *server = &world->servers[i];
        server->holds[group] = raft_members_find(members, server->member.server);
        server->saved[group].at.members = *members;
    }
}

struct world *world_new(struct world_options options) {
    struct world *world = xcalloc(1, sizeof *world);
    world->options = options;
    world->sim = sim_new(options.seed);
    log_set_level(getenv("PUKU_VERBOSE") ? LOG_DEBUG : LOG_NONE);
    for (size_t i = 0; i < options.servers; i++) add_server(world, i);
    for (size_t group = 0; group < options.groups; group++) place_group(world, group);
    for (size_t i = 0; i < options.servers; i++) server_start(&world->servers[i]);
    sim_run_for(world->sim, 100); /* For the groups to enter the logs. */
    return world;
}

void world_free(struct world *world) {
    sim_free(world->sim);
    for (size_t group = 0; group < MAX_GROUPS; group++) {
        VEC_RELEASE(&world->histories[group].facts);
        VEC_RELEASE(&world->histories[group].leaders);
    }
    blob_unref(world->packet);
    free(world);
}

/* Servers */

bool server_is_up(const struct server *server) {
    return sim_is_up(server->machine);
}

void server_start(struct server *server) {
    const struct world_options *options = &server->world->options;
    struct process *process = xcalloc(1, sizeof *process);
    process->server = server;
    process->env = sim_boot(server->machine);
    process->budget.limit = options->memory ? options->memory : GIB;
    sim_keep(process->env, process);
    server->process = process;
    server->refusing = server->paused = false;
    server->failing_writes = 0;
    struct raft_host_options host = {
        .server = server->member.server,
        .address = server->member.address,
        .log_dir = LOG_DIR,
        .budget = &process->budget,
        .transport = {network_send, process},
        .timing = options->timing,
        .segment_bytes = options->segment_bytes,
        .log_bytes = options->log_bytes,
    };
    assert_ok(raft_host_open(process->env, &host, &process->host));
    struct id held[MAX_GROUPS];
    size_t held_count = 0;
    for (size_t group = 0; group < options->groups; group++) {
        struct env *loop = env_loop(process->env, world_below(server->world, options->loops));
        process->replicas[group] = (struct replica){process, group, .loop = loop};
        if (!server->holds[group]) continue;
        held[held_count++] = world_group_id(group);
        replica_open(&process->replicas[group]);
    }
    raft_host_keep_only(process->host, held, held_count);
}

void server_adopt(struct server *server, size_t group, const struct state *state) {
    server->holds[group] = true;
    server->saved[group] = *state;
    if (server_is_up(server)) replica_open(&server->process->replicas[group]);
}

void server_break_connections(struct server *server) {
    for (size_t i = 0; i < server->world->options.servers; i++) {
        struct server *other = &server->world->servers[i];
        if (other == server) continue;
        network_report_loss(other, server);
        network_report_loss(server, other);
    }
}

void server_crash(struct server *server, enum sim_crash how) {
    sim_crash(server->machine, how);
    server->refusing = how == SIM_KILL;
    server->paused = false;
    if (how == SIM_KILL) server_break_connections(server);
}

void server_pause(struct server *server, bool paused) {
    if (!server_is_up(server)) return;
    server->paused = paused;
    sim_pause(server->machine, paused);
}

uint64_t server_log_bytes(struct server *server) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    uint64_t total = 0;
    assert_ok(env_list_dir(server->process->env, LOG_DIR, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct file *file = NULL;
        uint64_t size = 0;
        const char *path = arena_format(&arena, LOG_DIR "/%s", names.items[i]);
        assert_ok(env_open(server->process->env, path, FILE_READ, &file));
        assert_ok(file_size(file, &size));
        file_close(file);
        total += size;
    }
    return total;
}

/* Waiting */

static struct replica *running_replica(struct server *server, size_t group) {
    if (!server_is_up(server) || server->paused) return NULL;
    struct replica *replica = &server->process->replicas[group];
    return replica->group ? replica : NULL;
}

struct replica *world_leader(struct world *world, size_t group) {
    struct replica *leader = NULL;
    uint64_t term = 0;
    for (size_t i = 0; i < world->options.servers; i++) {
        struct replica *replica = running_replica(&world->servers[i], group);
        if (!replica) continue;
        struct raft_status status = raft_group_status(replica->group);
        if (!status.ready || status.term < term) continue;
        leader = replica;
        term = status.term;
    }
    return leader;
}

static bool has_leader(struct world *world, size_t group) {
    return world_leader(world, group);
}

static bool is_level(struct world *world, size_t group) {
    struct replica *leader = world_leader(world, group);
    if (!leader) return false;
    struct raft_status lead = raft_group_status(leader->group);
    for (size_t i = 0; i < world->options.servers; i++) {
        struct server *server = &world->servers[i];
        if (!raft_members_find(lead.members, server->member.server)) continue;
        struct replica *replica = running_replica(server, group);
        if (!replica) return false;
        struct raft_status status = raft_group_status(replica->group);
        if (status.applied_index != lead.last_index || status.term != lead.term ||
            !id_equal(status.leader, lead.leader))
            return false;
    }
    REQUIRE(world, lead.last_index == world->histories[group].facts.count);
    return true;
}

static void print_group(struct world *world, size_t group) {
    for (size_t i = 0; i < world->options.servers; i++) {
        struct replica *replica = running_replica(&world->servers[i], group);
        if (!replica) continue;
        struct raft_status status = raft_group_status(replica->group);
        fprintf(stderr, "group %zu on %c: %s in term %lu, log %lu..%lu, applied %lu, members ",
                group, (char)('a' + i), raft_role_name(status.role), status.term,
                status.first_index, status.last_index, status.applied_index);
        for (size_t j = 0; j < status.members->count; j++)
            fprintf(stderr, "%s%s", status.members->items[j].address.host,
                    status.members->items[j].voter ? "" : "?");
        fputc('\n', stderr);
    }
}

static uint64_t await_all(struct world *world, bool (*reached)(struct world *world, size_t group)) {
    uint64_t waited_ms = 0;
    for (size_t group = 0; group < world->options.groups;) {
        if (reached(world, group)) {
            group++;
            continue;
        }
        if (waited_ms >= PATIENCE_MS) print_group(world, group);
        REQUIRE(world, waited_ms < PATIENCE_MS);
        sim_run_for(world->sim, 10);
        waited_ms += 10;
        group = 0;
    }
    return waited_ms;
}

uint64_t world_await_leaders(struct world *world) {
    return await_all(world, has_leader);
}

void world_await_level(struct world *world) {
    await_all(world, is_level);
}
