/* group.c: drives one core: gives it events, does the work that it asks for, and tells the machine
 * what has changed. */
#include "base/log.h"
#include "raft/host/internal.h"

/* Kept in memory for followers and for apply, unless memory is tight. */
#define CACHE_BYTES (32 * MIB)
#define LONG_LOG 16 /* Entries. */

static uint64_t now_ms(const struct raft_group *group) {
    return env_now_ms(group->shard->env);
}

void group_step(struct raft_group *group, struct raft_event event) {
    if (!group_is_running(group)) return;
    event.now_ms = now_ms(group);
    raft_step(&group->core, &event);
    shard_mark_dirty(group);
}

void group_fail(struct raft_group *group, struct error *err) {
    if (group->halted) {
        error_free(err);
        return;
    }
    group->halted = true;
    group->failure = error_wrap(err, "group %s has failed", id_format(group->replica.group).text);
    shard_mark_dirty(group);
}

/* Peers */

void group_unwatch(struct raft_group *group) {
    VEC_EACH (peer, &group->watched) peers_unwatch(group->shard->host, *peer);
    VEC_RELEASE(&group->watched);
}

static struct peer *watch(struct raft_group *group, struct id server,
                          const struct address *address) {
    bool down = false;
    struct peer *peer = peers_watch(group->shard->host, server, address, &down);
    if (down) group_step(group, (struct raft_event){.kind = RAFT_PEER_DOWN, .peer = server});
    return peer;
}

/* Watches the new before it lets go of the old, so that a silence is not counted afresh. */
static void update_watch(struct raft_group *group) {
    const struct raft *core = &group->core;
    if (core->roster_changes == group->watched_changes &&
        id_equal(core->leader, group->watched_leader))
        return;
    group->watched_changes = core->roster_changes;
    group->watched_leader = core->leader;
    const struct raft_members *members = raft_members(core);
    __typeof__(group->watched) watched = {0};
    for (size_t i = 0; i < members->count; i++) {
        const struct raft_member *member = &members->items[i];
        if (!id_equal(member->server, core->config.self))
            VEC_PUSH(&watched, watch(group, member->server, &member->address));
    }
    if (core->role != RAFT_LEADER && !id_is_zero(core->leader) &&
        !raft_members_find(members, core->leader))
        VEC_PUSH(&watched, watch(group, core->leader, NULL));
    group_unwatch(group);
    group->watched = watched;
}

/* The core's work */

static void timer_fired(void *arg) {
    group_step(arg, (struct raft_event){.kind = RAFT_TIMER});
}

/* A deadline that moves later leaves the timer alone: firing early costs less than moving it. */
static void set_timer(struct raft_group *group, uint64_t deadline_ms) {
    struct env *env = group->shard->env;
    if (!deadline_ms) {
        env_timer_stop(env, &group->timer);
    } else if (!timer_pending(&group->timer) || deadline_ms < group->timer_ms) {
        uint64_t start_ms = MIN(group->core.now_ms, deadline_ms);
        group->timer_ms = deadline_ms;
        env_timer_start(env, &group->timer, deadline_ms - start_ms, timer_fired, group);
    }
}

static void do_work(struct raft_group *group);

static void loaded_for_follower(struct raft_group *group, const struct raft_load *load,
                                uint64_t term, const struct raft_entry *entries, size_t count) {
    if (group->core.role != RAFT_LEADER) return;
    group_step(group, (struct raft_event){.kind = RAFT_LOADED,
                                          .peer = load->peer,
                                          .term = term,
                                          .entries = entries,
                                          .count = count});
    do_work(group); /* While the entries are still there. */
}

static void do_work(struct raft_group *group) {
    struct shard *shard = group->shard;
    struct hybrid_clock *clock = shard->host->clock;
    uint64_t ceiling = hybrid_clock_ceiling(clock);
    struct raft_output out;
    update_watch(group);
    raft_collect(&group->core, now_ms(group), ceiling, &out);
    if (out.write) storage_write(group, &out);
    trouble_settle(group);
    if (out.vouch) hybrid_clock_vouch(clock, shard->env, out.vouch);
    if (out.vouch && out.vouch >= ceiling) shard_await_ceiling(group);
    for (size_t i = 0; i < out.message_count; i++) {
        if (out.messages[i].clogged)
            trouble_tell(group, out.messages[i]);
        else
            shard_send(shard, group->replica.group, &out.messages[i]);
    }
    for (size_t i = 0; i < out.load_count; i++)
        storage_load(group, out.loads[i], loaded_for_follower);
    group->copy_needed |= out.copy_needed;
    set_timer(group, out.deadline_ms);
}

static void shed_memory(struct raft_group *group) {
    raft_evict(&group->core, host_memory_is_tight(group->shard->host) ? 0 : CACHE_BYTES);
    apply_settle_budget(group);
}

/* Telling the machine. Any callback may halt the group. */

static void follow_leadership(struct raft_group *group) {
    bool leads = !group->halted && group->core.role == RAFT_LEADER;
    uint64_t resigned = group->led_term;
    group->led_term = leads ? group->core.ballot.term : 0;
    if (resigned && resigned != group->led_term)
        VEC_EACH (peer, &group->watched)
            peers_resign(group->shard->host, *peer, group->replica.group, resigned);
    if (leads) return;
    apply_abandon(group);
    reads_fail(group);
}

static void count_elections(struct raft_host *host, struct group_view old, struct group_view now) {
    bool is_new_term = now.term != old.term;
    if (is_new_term && (now.role == RAFT_CANDIDATE || now.role == RAFT_LEADER))
        counter_add(&host->elections, 1);
    if (now.role == RAFT_LEADER && (is_new_term || old.role != RAFT_LEADER))
        counter_add(&host->elections_won, 1);
}

static void report_changes(struct raft_group *group) {
    const struct raft *core = &group->core;
    struct group_view old = group->view;
    struct group_view now = {core->role,
                             raft_is_ready(core),
                             core->ballot.term,
                             core->roster_changes,
                             core->tail.rosters.items[0].index,
                             core->leader};
    group->view = now;
    if (old.role == now.role && old.ready == now.ready && old.term == now.term &&
        old.roster_changes == now.roster_changes && old.committed_roster == now.committed_roster &&
        id_equal(old.leader, now.leader))
        return;
    count_elections(group->shard->host, old, now);
    if (group->machine->changed) group->machine->changed(group->arg);
}

static void report_needs(struct raft_group *group) {
    const struct raft_machine *machine = group->machine;
    bool checkpoint = group->checkpoint_wanted, copy = group->copy_needed;
    group->checkpoint_wanted = group->copy_needed = false;
    if (checkpoint && machine->checkpoint_wanted) machine->checkpoint_wanted(group->arg);
    if (!copy || !machine->copy_needed || group->halted) return;
    struct raft_member leader;
    if (peers_locate(group->shard->host, group->core.leader, &leader))
        machine->copy_needed(group->arg, &leader);
}

static void wind_down(struct raft_group *group) {
    env_timer_stop(group->shard->env, &group->timer);
    follow_leadership(group);
    trouble_settle(group);
    group_unwatch(group);
    struct error *failure = group->failure;
    group->failure = NULL;
    if (failure && !group->closing && group->machine->failed)
        group->machine->failed(group->arg, failure);
    else
        log_failure(LOG_ERROR, failure, "a replica has stopped");
    if (group->closing) lifetime_try_finish(group);
}

void group_turn(struct raft_group *group) {
    if (group->halted) {
        wind_down(group);
        return;
    }
    if (group->recovery) return;
    do_work(group);
    shed_memory(group);
    follow_leadership(group);
    if (!group->halted) report_changes(group);
    if (!group->halted) reads_turn(group);
    if (!group->halted) apply_turn(group);
    if (!group->halted) report_needs(group);
}

/* Trimming */

/* Those that met rot were left unanswered. Their followers may now be sent a copy instead. */
static void retry_loads(struct raft_group *group) {
    group->awaits_trim = false;
    VEC_EACH (peer, &group->core.peers)
        group_step(group, (struct raft_event){.kind = RAFT_LOADED,
                                              .peer = peer->server,
                                              .term = group->core.ballot.term});
}

/* Without the first entry, a new member is sent the checkpoint, and replays nothing below it. */
static bool gives_up_first_entry(const struct raft_group *group, uint64_t checkpoint) {
    const struct raft_machine *machine = group->machine;
    return checkpoint >= LONG_LOG ||
           (checkpoint && machine->forbids_replay && machine->forbids_replay(group->arg));
}

static void trim(struct raft_group *group) {
    struct raft *core = &group->core;
    uint64_t base = core->tail.base;
    /* The machine may be ahead of us by the run that it has not reported yet. */
    uint64_t checkpoint = MIN(group->checkpoint, core->applied);
    raft_trim(core, checkpoint, RAFT_KEEP_FOR_ALL, now_ms(group));
    if (gives_up_first_entry(group, checkpoint))
        raft_trim(core, 1, RAFT_KEEP_FOR_NONE, now_ms(group));
    /* Under pressure, give up no more than the log asks for: a follower may want the rest. */
    if (group->pinned > core->tail.base)
        raft_trim(core, MIN(checkpoint, group->pinned), group->pinned_keep, now_ms(group));
    if (core->tail.base > base) storage_release(group);
    if (core->tail.base > base && group->awaits_trim) retry_loads(group);
    shard_mark_dirty(group);
}

void group_pinned(struct raft_group *group, uint64_t index, enum raft_keep keep) {
    if (!group_is_running(group)) return;
    const struct raft *core = &group->core;
    /* No checkpoint can take in entries that do not commit, or that the machine cannot apply. */
    if (index > core->applied && core->tail.base == core->applied)
        wal_carry_forward(group->shard->host->wal, group->shard->env, group->replica.group);
    group->pinned = index;
    group->pinned_keep = keep;
    group->checkpoint_wanted = group->checkpoint < MIN(index, group->core.applied);
    trim(group);
}

void raft_group_checkpointed(struct raft_group *group, uint64_t index) {
    if (!group_is_running(group)) return;
    group->checkpoint = MAX(group->checkpoint, index);
    trim(group);
}

/* Requests */

void raft_group_campaign(struct raft_group *group) {
    group_step(group, (struct raft_event){.kind = RAFT_CAMPAIGN});
}

struct error *raft_group_transfer(struct raft_group *group, struct id server) {
    TRY(group_check_running(group));
    shard_mark_dirty(group);
    return raft_transfer(&group->core, server, now_ms(group));
}

void group_heed_quiescing(struct raft_group *group) {
    bool quiescing = group->quiescing || group->shard->host->quiescing;
    group_step(group, (struct raft_event){.kind = quiescing ? RAFT_QUIESCE : RAFT_RESUME});
}

void raft_group_quiesce(struct raft_group *group) {
    group->quiescing = true;
    group_heed_quiescing(group);
}

struct error *raft_group_step_down(struct raft_group *group) {
    TRY(group_check_running(group));
    shard_mark_dirty(group);
    return raft_step_down(&group->core, now_ms(group));
}

struct raft_status raft_group_status(const struct raft_group *group) {
    if (group->recovery) return lifetime_status(group);
    const struct raft *core = &group->core;
    struct raft_status status = {
        .term = core->ballot.term,
        .members = raft_members(core),
        .committed = &core->tail.rosters.items[0].members,
        .first_index = core->tail.base + 1,
        .last_index = core->tail.last,
        .durable_index = core->durable,
        .commit_index = core->commit,
        .copy_index = core->following.copy_index,
        .applied_index = core->applied,
    };
    if (group->halted) return status;
    status.role = core->role;
    status.ready = raft_is_ready(core);
    status.leader = core->leader;
    for (size_t i = 0; core->role == RAFT_LEADER && i < status.members->count; i++) {
        const struct raft_peer *peer = raft_find_peer(core, status.members->items[i].server);
        status.matched[i] = peer ? peer->progress.match : core->durable;
        status.in_step[i] = !peer || progress_is_in_step(core, peer);
    }
    return status;
}
