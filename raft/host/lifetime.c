/* lifetime.c: opens a group from its checkpoint and its part of the log, and closes it.
 *
 *     recovering --members read back--> running --failure or close--> halted --still--> freed
 */
#include "base/checksum.h"
#include "raft/host/internal.h"

#define WINDOW_BYTES (8 * MIB)

/* The latest members in the log are in force, so their entries are read before the core starts. */
struct recovery {
    uint64_t joined;
    struct raft_ballot ballot;
    struct raft_tail tail;
    VEC(uint64_t) unread; /* The indexes of members entries above the checkpoint. */
};

struct closing {
    bool remove;
    done_fn *done;
    void *arg;
    task_fn *still; /* Until it has been called. */
};

static void recovery_free(struct raft_group *group) {
    VEC_RELEASE(&group->recovery->unread);
    free(group->recovery);
    group->recovery = NULL;
}

static void start_core(struct raft_group *group) {
    struct shard *shard = group->shard;
    const struct raft_host *host = shard->host;
    struct raft_config config = {
        .self = host->self.server,
        .joined = group->recovery->joined,
        .seed = env_random(shard->env),
        .spread = (uint32_t)checksum(id_slice(&group->replica.group)),
        .election_ms = host->timing.election_ms,
        .silence_ms = host->timing.silence_ms,
        .copy_hold_ms = host->timing.copy_hold_ms,
        .message_bytes = PACKET_BYTES,
        .window_bytes = WINDOW_BYTES,
    };
    raft_init(&group->core, &config, group->recovery->ballot, &group->recovery->tail,
              group->checkpoint, env_now_ms(shard->env));
    recovery_free(group);
    raft_group_checkpointed(group, group->checkpoint); /* A crash may have lost its trim. */
    trouble_heed(group);
    group_heed_quiescing(group);
    shard_mark_dirty(group);
}

static void recover_members(struct raft_group *group, const struct raft_load *load UNUSED,
                            uint64_t term UNUSED, const struct raft_entry *entries, size_t count) {
    struct recovery *recovery = group->recovery;
    if (count > 0) {
        tail_add_roster(&recovery->tail, entries);
        VEC_ERASE(&recovery->unread, 0, 1);
    }
    if (recovery->unread.count == 0) {
        start_core(group);
        return;
    }
    uint64_t index = recovery->unread.items[0];
    storage_load(group, (struct raft_load){.first = index, .last = index}, recover_members);
}

static bool log_holds(const struct wal_state *log, const struct raft_checkpoint *checkpoint) {
    uint64_t offset = checkpoint->index - log->base.index;
    if (offset > log->entry_count) return false;
    return checkpoint->term == (offset ? log->entries[offset - 1].term : log->base.term);
}

static void recover_tail(struct recovery *recovery, const struct wal_state *log,
                         const struct raft_checkpoint *checkpoint) {
    tail_init(&recovery->tail, log->base.index, log->base.term, checkpoint);
    for (size_t i = 0; i < log->entry_count; i++) {
        uint64_t index = log->base.index + 1 + i;
        tail_extend(&recovery->tail, index, log->entries[i].term);
        if (log->entries[i].kind == RAFT_ENTRY_MEMBERS && index > checkpoint->index)
            VEC_PUSH(&recovery->unread, index);
    }
}

static struct error *inspect_log(struct wal *wal, const struct raft_group_options *options,
                                 struct arena *arena, struct wal_state *log) {
    bool known = wal_state(wal, options->id, arena, log);
    /* A failed log still lists the writes that it could not sync, and we would vouch for them. */
    if (wal_status(wal).failed) return error_new(ERR_IO, "the log has failed; restart the server");
    if (!known || log->damage != WAL_INTACT)
        return error_new(ERR_CORRUPT, "its log is %s; rebuild the replica from its peers",
                         known ? "damaged" : "missing");
    if (member_mark(options->joined) < log->member)
        return error_new(ERR_CORRUPT, "it was evicted, and its log is now a later replica's");
    /* A reset would forget entries that this replica has acknowledged. */
    if (options->checkpoint->index < log->base.index)
        return error_new(ERR_CORRUPT, "its checkpoint is at index %llu, but its log starts at %llu",
                         (unsigned long long)options->checkpoint->index,
                         (unsigned long long)log->base.index + 1);
    return NULL;
}

struct error *raft_group_open(struct raft_host *host, struct env *loop,
                              const struct raft_group_options *options, struct raft_group **out) {
    struct shard *shard = host_shard(host, loop);
    const struct raft_checkpoint *checkpoint = options->checkpoint;
    TRY(raft_members_check(&checkpoint->members));
    TRY(homes_claim(shard, options->id));
    struct arena arena CLEANUP(arena_release) = {0};
    struct wal_state log;
    struct error *err = inspect_log(host->wal, options, &arena, &log);
    if (err) {
        homes_unclaim(host, options->id);
        return error_wrap(err, "could not open group %s", id_format(options->id).text);
    }

    struct raft_group *group =
        NEW(struct raft_group, .shard = shard, .replica = log.replica, .machine = options->machine,
            .arg = options->arg, .checkpoint = checkpoint->index,
            .recovery = NEW(struct recovery, .joined = options->joined,
                            .ballot = {log.term, log.voted_for}));
    map_put(&shard->groups, id_slice(&options->id), group);
    if (log.member != member_mark(options->joined)) storage_bind(group, options->joined);
    if (!log_holds(&log, checkpoint)) {
        storage_reset(group, checkpoint);
        log = (struct wal_state){.base = {.index = checkpoint->index, .term = checkpoint->term}};
    }
    recover_tail(group->recovery, &log, checkpoint);
    recover_members(group, NULL, 0, NULL, 0);
    *out = group;
    return NULL;
}

struct raft_status lifetime_status(const struct raft_group *group) {
    const struct raft_tail *tail = &group->recovery->tail;
    return (struct raft_status){.term = group->recovery->ballot.term,
                                .members = &tail_roster(tail)->members,
                                .committed = &tail->rosters.items[0].members,
                                .first_index = tail->base + 1,
                                .last_index = tail->last,
                                .durable_index = tail->last,
                                .commit_index = group->checkpoint,
                                .applied_index = group->checkpoint};
}

/* Closing */

static void start_closing(struct raft_group *group, bool remove, done_fn *done, void *arg) {
    CHECK(!group->closing);
    group->closing = NEW(struct closing, remove, done, arg, NULL);
    group->halted = true;
    shard_mark_dirty(group);
}

void raft_group_close(struct raft_group *group, done_fn *done, void *arg) {
    start_closing(group, false, done, arg);
}

void raft_group_when_still(struct raft_group *group, task_fn *still) {
    group->closing->still = still;
}

void raft_group_remove(struct raft_group *group, done_fn *done, void *arg) {
    start_closing(group, true, done, arg);
}

static void group_free(struct raft_group *group) {
    shard_drop(group);
    apply_release_run(group);
    if (group->recovery) {
        tail_release(&group->recovery->tail);
        recovery_free(group);
    }
    raft_release(&group->core);
    apply_settle_budget(group);
    VEC_RELEASE(&group->ventures);
    error_free(group->trouble);
    error_free(group->peer_trouble);
    free(group->closing);
    free(group);
}

void lifetime_try_finish(struct raft_group *group) {
    if (group->run_out) return;
    task_fn *still = group->closing->still;
    group->closing->still = NULL;
    if (still) still(group->closing->arg);
    if (group->log_calls > 0) return;
    struct shard *shard = group->shard;
    struct closing closing = *group->closing;
    struct id id = group->replica.group;
    group_free(group);
    if (closing.remove) {
        homes_forget(shard, id, closing.done, closing.arg);
    } else {
        homes_unclaim(shard->host, id);
        closing.done(closing.arg, NULL);
    }
}
