/* apply.c: an entry's way from its proposer to the machine. */
#include "raft/host/internal.h"

#define RUN_BYTES (4 * MIB)
#define RUN_ENTRIES 4096
/* What a leader may hold that is not applied yet, so that one group cannot take the whole budget.
 * It is above what a group keeps for its followers. */
#define BACKLOG_BYTES (64 * MIB)

void apply_settle_budget(struct raft_group *group) {
    struct budget *budget = group->shard->host->budget;
    size_t held = group->core.tail.bytes + group->run_bytes;
    if (held > group->charged) budget_charge(budget, held - group->charged);
    if (held < group->charged) budget_refund(budget, group->charged - held);
    group->charged = held;
}

/* Proposals */

static void await_outcome(struct raft_group *group, void *tag) {
    shard_mark_dirty(group);
    if (!tag) return;
    struct proposal *proposal = NEW(struct proposal, .index = group->core.tail.last,
                                    .term = group->core.ballot.term, .tag = tag);
    list_push(&group->proposals, &proposal->link);
}

struct error *raft_group_propose(struct raft_group *group, struct blob_slice payload, void *tag) {
    if (payload.bytes.size > RAFT_MAX_PAYLOAD)
        return error_new(ERR_INVALID, "an entry of %zu bytes is above the limit of %zu",
                         payload.bytes.size, RAFT_MAX_PAYLOAD);
    TRY(group_check_running(group));
    TRY(raft_check_leading(&group->core));
    size_t weight = raft_entry_weight(&(struct raft_entry){.payload = payload});
    TRY(trouble_admit_proposal(group, weight));
    if (group->core.tail.bytes >= BACKLOG_BYTES || !budget_try(group->shard->host->budget, weight))
        return error_new(ERR_BUSY, "too many entries are waiting to be replicated or applied");
    group->charged += weight;
    struct error *err = raft_propose(&group->core, payload);
    if (err)
        apply_settle_budget(group);
    else
        await_outcome(group, tag);
    return err;
}

struct error *raft_group_change_members(struct raft_group *group,
                                        const struct raft_members *members, void *tag) {
    TRY(group_check_running(group));
    TRY(raft_change_members(&group->core, members));
    await_outcome(group, tag);
    return NULL;
}

static bool will_be_applied(const struct raft_group *group, const struct proposal *proposal) {
    const struct raft *core = &group->core;
    return !group->halted && proposal->index <= core->commit &&
           tail_term(&core->tail, proposal->index) == proposal->term;
}

void apply_abandon(struct raft_group *group) {
    LIST_EACH (proposal, &group->proposals, struct proposal, link) {
        if (will_be_applied(group, proposal)) continue;
        void *tag = proposal->tag;
        list_remove(&group->proposals, &proposal->link);
        free(proposal);
        if (group->machine->abandoned) group->machine->abandoned(group->arg, tag);
    }
}

static void *take_tag(struct raft_group *group, const struct raft_entry *entry) {
    struct proposal *oldest = LIST_PEEK(&group->proposals, struct proposal, link);
    if (!oldest || oldest->index > entry->index) return NULL;
    CHECK(oldest->index == entry->index && oldest->term == entry->term);
    void *tag = oldest->tag;
    free(LIST_POP(&group->proposals, struct proposal, link));
    return tag;
}

/* Runs */

/* A run has references of its own, since the core's entries move and go while a worker reads. */
static void fill_run(struct raft_group *group, const struct raft_entry *entries, size_t count) {
    size_t bytes = 0;
    count = raft_entries_within(entries, MIN(count, RUN_ENTRIES), RUN_BYTES, &bytes);
    group->run.items = xmemdup(entries, count * sizeof *entries);
    group->run.count = group->run.capacity = count;
    VEC_EACH (entry, &group->run) blob_ref(entry->payload.blob);
    if (entries[0].index <= group->core.tail.evicted) group->run_bytes = bytes;
}

void apply_release_run(struct raft_group *group) {
    VEC_EACH (entry, &group->run) blob_unref(entry->payload.blob);
    VEC_RELEASE(&group->run);
    group->run_bytes = 0;
    group->run_out = false;
}

static void loaded_for_apply(struct raft_group *group, const struct raft_load *load UNUSED,
                             uint64_t term UNUSED, const struct raft_entry *entries, size_t count) {
    group->run_loading = false;
    fill_run(group, entries, count);
    apply_settle_budget(group);
    shard_mark_dirty(group);
}

static bool run_is_in_order(const struct raft_group *group) {
    uint64_t previous = group->applied_timestamp;
    for (size_t i = 0; i < group->run.count; previous = group->run.items[i++].timestamp)
        if (group->run.items[i].timestamp <= previous) return false;
    return true;
}

void apply_turn(struct raft_group *group) {
    const struct raft *core = &group->core;
    if (group->run_out || group->run_loading || core->applied == core->commit) return;
    uint64_t first = core->applied + 1;
    if (group->run.count == 0 && first <= core->tail.evicted) {
        group->run_loading = true;
        struct raft_load load = {.first = first, .last = MIN(core->commit, core->tail.evicted)};
        storage_load(group, load, loaded_for_apply);
        return;
    }
    if (group->run.count == 0)
        fill_run(group, tail_entry(&core->tail, first), core->commit - core->applied);
    if (!run_is_in_order(group)) {
        group_fail(group, error_new(ERR_CORRUPT, "the timestamps in its log do not rise"));
        return;
    }
    VEC_EACH (entry, &group->run) entry->tag = take_tag(group, entry);
    group->run_out = true;
    group->machine->apply(group->arg, group->run.items, group->run.count);
}

void raft_group_applied(struct raft_group *group) {
    CHECK(group->run_out);
    uint64_t index = VEC_LAST(&group->run).index;
    group->applied_timestamp = VEC_LAST(&group->run).timestamp;
    apply_release_run(group);
    group_step(group, (struct raft_event){.kind = RAFT_APPLIED, .index = index});
    shard_mark_dirty(group); /* If it is closing, it waits for this. */
}
