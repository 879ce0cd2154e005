/* replica.c: the toy machine, and its clients. */
#include "base/checksum.h"
#include "base/log.h"
#include "tests/unit/raft/world.h"

static struct world *world_of(const struct replica *replica) {
    return replica->process->server->world;
}

static struct history *history_of(const struct replica *replica) {
    return &world_of(replica)->histories[replica->number];
}

static struct state *saved_of(const struct replica *replica) {
    return &replica->process->server->saved[replica->number];
}

static struct error *take_a_while(void *arg UNUSED) {
    return NULL;
}

/* Proposals. A tag is freed when it comes back, so ASan sees one that comes back twice. */

struct ticket {
    uint64_t hash; /* Of the payload. */
};

static enum error_code outcome(struct replica *replica, struct ticket *ticket, struct error *err) {
    enum error_code code = err ? err->code : 0;
    replica->process->waiting += !err;
    if (err) free(ticket);
    error_free(err);
    return code;
}

enum error_code replica_propose(struct replica *replica, size_t size) {
    struct blob *payload = blob_new(size);
    uint64_t serial = ++world_of(replica)->proposed;
    memset(payload->data, (int)serial, size);
    copy_bytes(payload->data, &serial, MIN(size, sizeof serial));
    struct ticket *ticket = NEW(struct ticket, checksum(blob_whole(payload).bytes));
    struct error *err = raft_group_propose(replica->group, blob_whole(payload), ticket);
    blob_unref(payload);
    return outcome(replica, ticket, err);
}

enum error_code replica_change_members(struct replica *replica,
                                       const struct raft_members *members) {
    struct ticket *ticket = NEW(struct ticket, 0);
    struct error *err = raft_group_change_members(replica->group, members, ticket);
    struct buffer payload CLEANUP(buffer_release) = {0};
    raft_members_encode(raft_group_status(replica->group).members, &payload);
    ticket->hash = checksum(buffer_slice(&payload));
    return outcome(replica, ticket, err);
}

static void abandoned(void *arg, void *tag) {
    struct replica *replica = arg;
    replica->process->waiting--;
    world_of(replica)->tally.abandoned++;
    free(tag);
}

/* Applying */

static void record_fact(struct replica *replica, const struct raft_entry *entry) {
    struct world *world = world_of(replica);
    struct history *history = history_of(replica);
    REQUIRE(world, entry->timestamp >= history->sealed);
    if (history->facts.count > 0) {
        REQUIRE(world, entry->timestamp > VEC_LAST(&history->facts).timestamp);
        REQUIRE(world, entry->term >= VEC_LAST(&history->facts).term);
    }
    VEC_PUSH(&history->facts, (struct fact){entry->term, entry->timestamp, replica->state.hash});
    if (entry->kind != RAFT_ENTRY_MEMBERS) return;
    history->members = replica->state.at.members;
    world->tally.member_changes++;
}

static void apply_entry(struct replica *replica, const struct raft_entry *entry) {
    struct world *world = world_of(replica);
    struct history *history = history_of(replica);
    struct state *state = &replica->state;
    REQUIRE(world, entry->index == state->at.index + 1);
    raft_checkpoint_advance(&state->at, entry);
    state->hash = checksum_seeded(entry->payload.bytes, state->hash + entry->kind);
    if (entry->index > history->facts.count) record_fact(replica, entry);
    const struct fact *fact = &history->facts.items[entry->index - 1];
    REQUIRE(world, fact->hash == state->hash);
    REQUIRE(world, fact->term == entry->term && fact->timestamp == entry->timestamp);

    struct ticket *ticket AUTO_FREE = entry->tag;
    if (!ticket) return;
    REQUIRE(world, ticket->hash == checksum(entry->payload.bytes));
    replica->process->waiting--;
    world->tally.acknowledged++;
    history->told = MAX(history->told, entry->index);
}

static void run_done(void *arg, struct error *err UNUSED) {
    struct replica *replica = arg;
    for (size_t i = 0; i < replica->run_count && !world_of(replica)->unchecked; i++)
        apply_entry(replica, &replica->run[i]);
    replica->run = NULL;
    raft_group_applied(replica->group ? replica->group : replica->closing);
}

static void apply(void *arg, const struct raft_entry *entries, size_t count) {
    struct replica *replica = arg;
    REQUIRE(world_of(replica), replica->group && !replica->run && count > 0);
    replica->run = entries;
    replica->run_count = count;
    if (replica->is_stalled) return;
    if (world_below(world_of(replica), 4) == 0)
        run_done(replica, NULL);
    else
        env_work(replica->loop, LANE_FOREGROUND, take_a_while, run_done, replica);
}

void replica_go_on(struct replica *replica) {
    replica->is_stalled = false;
    if (replica->run) env_work(replica->loop, LANE_FOREGROUND, take_a_while, run_done, replica);
}

static bool forbids_replay(void *arg) {
    return world_of(arg)->forbids_replay;
}

static void changed(void *arg) {
    struct replica *replica = arg;
    struct world *world = world_of(replica);
    struct history *history = history_of(replica);
    struct raft_status status = raft_group_status(replica->group);
    log_debug("group %zu: %s in term %lu, log %lu..%lu", replica->number,
              raft_role_name(status.role), status.term, status.first_index, status.last_index);
    if (status.role != RAFT_LEADER || world->unchecked) return;
    while (history->leaders.count <= status.term) VEC_PUSH(&history->leaders, NULL);
    struct server **leader = &history->leaders.items[status.term];
    REQUIRE(world, !*leader || *leader == replica->process->server);
    world->tally.elections += !*leader;
    *leader = replica->process->server;
}

/* Reads */

struct reading {
    struct replica *replica;
    uint64_t timestamp;
    uint64_t must_see; /* The timestamp of the latest entry that it has to hold. */
    bool is_latest;    /* It has no timestamp, and must_see is an index. */
};

static void read_done(void *arg, struct error *err) {
    struct reading *reading AUTO_FREE = arg;
    struct replica *replica = reading->replica;
    struct world *world = world_of(replica);
    struct history *history = history_of(replica);
    replica->process->waiting--;
    world->last_read_error = err ? err->code : 0;
    *(err ? &world->tally.failed_reads : &world->tally.reads) += 1;
    if (err) {
        error_free(err);
        return;
    }
    uint64_t applied = replica->state.at.index;
    history->told = MAX(history->told, applied);
    if (reading->is_latest) {
        REQUIRE(world, applied >= reading->must_see);
        return;
    }
    REQUIRE(world, reading->timestamp > reading->must_see);
    REQUIRE(world, applied == history->facts.count ||
                       history->facts.items[applied].timestamp >= reading->timestamp);
    history->sealed = MAX(history->sealed, reading->timestamp);
}

void replica_read(struct replica *replica, uint64_t timestamp, uint64_t wait_ms) {
    const struct history *history = history_of(replica);
    struct reading *reading = NEW(struct reading, replica, .timestamp = timestamp);
    if (timestamp == RAFT_READ_NOW && history->facts.count > 0)
        reading->must_see = VEC_LAST(&history->facts).timestamp;
    replica->process->waiting++;
    raft_group_read(replica->group, &reading->timestamp, env_now_ms(replica->loop) + wait_ms,
                    read_done, reading);
}

void replica_read_latest(struct replica *replica, uint64_t wait_ms) {
    replica->process->waiting++;
    raft_group_read(
        replica->group, NULL, env_now_ms(replica->loop) + wait_ms, read_done,
        NEW(struct reading, replica, .must_see = history_of(replica)->told, .is_latest = true));
}

/* Checkpoints */

struct saving {
    struct replica *replica;
    struct state state;
    unsigned life;
};

static void saved(void *arg, struct error *err UNUSED) {
    struct saving *saving AUTO_FREE = arg;
    struct replica *replica = saving->replica;
    if (!replica->group || saving->life != replica->life ||
        saving->state.at.index < saved_of(replica)->at.index)
        return;
    *saved_of(replica) = saving->state;
    raft_group_checkpointed(replica->group, saving->state.at.index);
}

void replica_checkpoint(struct replica *replica) {
    env_work(replica->loop, LANE_BACKGROUND, take_a_while, saved,
             NEW(struct saving, replica, replica->state, replica->life));
}

static void checkpoint_wanted(void *arg) {
    world_of(arg)->tally.checkpoints_wanted++;
    replica_checkpoint(arg);
}

/* Closing, and copies */

static void reopen(void *arg, struct error *err) {
    struct replica *replica = arg;
    assert_ok(err);
    replica->closing = NULL;
    if (replica->copy.at.index > replica->state.at.index) {
        *saved_of(replica) = replica->copy;
        world_of(replica)->tally.copies++;
    }
    replica_open(replica);
}

static struct raft_group *let_go(struct replica *replica) {
    replica->closing = replica->group;
    replica->group = NULL;
    return replica->closing;
}

void replica_reopen(struct replica *replica) {
    raft_group_close(let_go(replica), reopen, replica);
}

static void failed(void *arg, struct error *err);

static void removed(void *arg, struct error *err) {
    struct replica *replica = arg;
    replica->closing = NULL;
    if (err) failed(replica, err);
}

void replica_remove(struct replica *replica) {
    struct server *server = replica->process->server;
    server->holds[replica->number] = server->created[replica->number] = false;
    env_timer_stop(replica->loop, &replica->copy_timer);
    replica->copy = (struct state){0};
    replica->life++;
    raft_group_remove(let_go(replica), removed, replica);
}

static void copy_arrived(void *arg) {
    struct replica *replica = arg;
    if (replica->group && replica->copy.at.index > replica->state.at.index) replica_reopen(replica);
}

static void copy_needed(void *arg, const struct raft_member *leader) {
    struct replica *replica = arg;
    struct world *world = world_of(replica);
    if (world->unchecked) return;
    const struct server *source = &world->servers[leader->server.bytes[0] - 1];
    REQUIRE(world, address_equal(&leader->address, &source->member.address));
    if (world->no_copies || timer_pending(&replica->copy_timer) || !source->holds[replica->number])
        return;
    replica->copy = source->saved[replica->number];
    env_timer_start(replica->loop, &replica->copy_timer, world_below(world, 1000), copy_arrived,
                    replica);
}

static void failed(void *arg, struct error *err) {
    struct replica *replica = arg;
    replica->process->failed = true;
    world_of(replica)->tally.failures++;
    log_debug("%s", err->text);
    REQUIRE(world_of(replica),
            (err->code == ERR_IO && replica->process->disk_failed) || world_of(replica)->unchecked);
    error_free(err);
}

static void created(void *arg, struct error *err) {
    struct replica *replica = arg;
    replica->process->server->created[replica->number] = !err;
    if (error_is(err, ERR_EXISTS)) { /* Start-up is still removing what an earlier member left. */
        error_free(err);
        env_work(replica->loop, LANE_BACKGROUND, take_a_while, reopen, replica);
    } else if (err) {
        failed(replica, err);
    } else {
        replica_open(replica);
    }
}

void replica_open(struct replica *replica) {
    static const struct raft_machine machine = {
        .apply = apply,
        .abandoned = abandoned,
        .changed = changed,
        .checkpoint_wanted = checkpoint_wanted,
        .copy_needed = copy_needed,
        .failed = failed,
        .forbids_replay = forbids_replay,
    };
    if (!replica->process->server->created[replica->number]) {
        raft_host_create(replica->process->host, replica->loop, world_group_id(replica->number),
                         created, replica);
        return;
    }
    replica->state = *saved_of(replica);
    struct raft_group_options options = {world_group_id(replica->number), &replica->state.at,
                                         &machine, replica,
                                         replica->process->server->joined[replica->number]};
    struct error *err =
        raft_group_open(replica->process->host, replica->loop, &options, &replica->group);
    replica->refused = error_is(err, ERR_CORRUPT) && replica->process->server->damaged;
    if (replica->refused)
        error_free(err);
    else if (err)
        failed(replica, err);
}
