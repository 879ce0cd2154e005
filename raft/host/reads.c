/* reads.c: reads that wait for a quorum round and for apply. README.md says why that suffices. */
#include "raft/host/internal.h"

#define MAX_READS 4096 /* Per group. */
/* What a read of the latest state has vouched for, which asks nothing of any clock. */
#define EARLIEST_TIMESTAMP 1

struct read {
    struct link link;
    struct raft_group *group;
    uint64_t round; /* The first that starts after the read did. */
    uint64_t index; /* No entry above this is below the read's timestamp; 0 if it has none. */
    uint64_t timestamp;
    bool is_of_latest;
    uint64_t held_at; /* The safe time when all else was ready; 0 before. */
    struct timer timer;
    done_fn *done;
    void *arg;
};

static void read_finish(struct read *read, struct error *err) {
    done_fn *done = read->done;
    void *arg = read->arg;
    env_timer_stop(read->group->shard->env, &read->timer);
    list_remove(&read->group->reads, &read->link);
    free(read);
    done(arg, err);
}

static void read_expired(void *arg) {
    struct read *read = arg;
    bool confirmed = read->group->core.leading.confirmed >= read->round;
    const char *awaited = read->held_at ? "a transaction to finish its commit"
                          : confirmed   ? "earlier writes to be applied"
                                        : "a quorum";
    read_finish(read, error_new(ERR_TIMEOUT, "the read timed out waiting for %s", awaited));
}

/* Leaves the clock at or above the read's timestamp, so that later entries are above it. */
static struct error *admit(struct raft_group *group, uint64_t *timestamp) {
    struct hybrid_clock *clock = group->shard->host->clock;
    TRY(group_check_running(group));
    TRY(raft_check_leading(&group->core));
    if (group->reads.count >= MAX_READS)
        return error_new(ERR_BUSY, "%d reads are waiting already", MAX_READS);
    if (!timestamp) return NULL;
    if (*timestamp != RAFT_READ_NOW) return hybrid_clock_propagate(clock, *timestamp);
    *timestamp = hybrid_clock_now(clock);
    return NULL;
}

void raft_group_read(struct raft_group *group, uint64_t *timestamp, uint64_t deadline_ms,
                     done_fn *done, void *arg) {
    struct env *env = group->shard->env;
    struct error *err = admit(group, timestamp);
    if (err) {
        env_post_done(env, done, arg, err);
        return;
    }
    struct read *read = NEW(struct read, .group = group, .round = group->core.leading.round + 1,
                            .index = timestamp ? group->core.tail.last : 0,
                            .timestamp = timestamp ? *timestamp : EARLIEST_TIMESTAMP,
                            .is_of_latest = !timestamp, .done = done, .arg = arg);
    list_push(&group->reads, &read->link);
    uint64_t now_ms = env_now_ms(env);
    uint64_t wait_ms = MIN(MAX(deadline_ms, now_ms) - now_ms, UINT32_MAX);
    env_timer_start(env, &read->timer, wait_ms, read_expired, read);
    group_step(group, (struct raft_event){.kind = RAFT_READ, .timestamp = read->timestamp});
}

/* A later safe time was set after the read began, so one of the latest state need not wait for that
 * too, and cannot starve. */
static bool is_held_back(struct read *read) {
    const struct raft_group *group = read->group;
    uint64_t safe =
        group->machine->safe_time ? group->machine->safe_time(group->arg) : TIMESTAMP_NEVER;
    if (safe == TIMESTAMP_NEVER) return false;
    if (!read->held_at) read->held_at = safe;
    return read->is_of_latest ? safe == read->held_at : read->timestamp > safe;
}

void reads_turn(struct raft_group *group) {
    const struct raft *core = &group->core;
    if (!raft_is_ready(core)) return;
    LIST_EACH (read, &group->reads, struct read, link) {
        if (read->round > core->leading.confirmed || group->halted) break;
        bool is_applied =
            core->applied >= read->index || group->applied_timestamp >= read->timestamp;
        if (is_applied && !is_held_back(read)) read_finish(read, NULL);
    }
}

void reads_fail(struct raft_group *group) {
    LIST_EACH (read, &group->reads, struct read, link)
        read_finish(read, error_new(ERR_NOT_LEADER, "this replica is no longer the leader"));
}
