/* storage.c: a group's calls to the shared log. Each is counted, since a group is freed only once
 * none is outstanding. */
#include "base/log.h"
#include "raft/host/internal.h"

/* A load never waits for memory. When all groups replay at once, later ones take less at a time. */
#define TIGHT_LOAD_BYTES (32 * KIB)

/* Whether the group should go on. */
static bool call_ended(struct raft_group *group, struct error *err) {
    group->log_calls--;
    if (err) group_fail(group, err);
    if (group->closing) shard_mark_dirty(group);
    return !group->halted;
}

static void call_done(void *arg, struct error *err) {
    call_ended(arg, err);
}

void storage_release(struct raft_group *group) {
    const struct raft_tail *tail = &group->core.tail;
    struct wal_base base = {.index = tail->base, .term = tail_term(tail, tail->base)};
    group->log_calls++;
    wal_release(group->shard->host->wal, group->shard->env, group->replica, &base, call_done,
                group);
}

void storage_bind(struct raft_group *group, uint64_t joined) {
    group->log_calls++;
    wal_bind(group->shard->host->wal, group->shard->env, group->replica, member_mark(joined),
             call_done, group);
}

void storage_reset(struct raft_group *group, const struct raft_checkpoint *checkpoint) {
    struct wal_base base = {.index = checkpoint->index, .term = checkpoint->term};
    group->log_calls++;
    wal_reset(group->shard->host->wal, group->shard->env, group->replica, &base, call_done, group);
}

/* Writes */

/* Holds references, since a new leader may have the core drop these entries meanwhile. */
struct write {
    struct raft_group *group;
    size_t count;
    struct wal_entry entries[];
};

static void write_done(void *arg, struct error *err) {
    struct write *write AUTO_FREE = arg;
    for (size_t i = 0; i < write->count; i++) blob_unref(write->entries[i].payload.blob);
    if (!call_ended(write->group, err)) return;
    group_step(write->group, (struct raft_event){.kind = RAFT_PERSISTED});
    trouble_heed(write->group);
}

/* A leader's new entries get their timestamps here, all from one look at the clock. The ceiling
 * goes into the log first, so a restarted clock is above every entry that was kept. */
static void stamp(struct shard *shard, struct raft_entry *entries, size_t count) {
    struct hybrid_clock *clock = shard->host->clock;
    size_t unstamped = 0;
    for (size_t i = 0; i < count; i++) unstamped += entries[i].timestamp == 0;
    uint64_t next = unstamped ? hybrid_clock_take(clock, unstamped) : 0, highest = 0;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].timestamp == 0) entries[i].timestamp = next++;
        highest = MAX(highest, entries[i].timestamp);
    }
    hybrid_clock_vouch(clock, shard->env, highest);
}

void storage_write(struct raft_group *group, const struct raft_output *out) {
    struct shard *shard = group->shard;
    size_t count = out->entry_count;
    struct write *write = xmalloc(sizeof *write + count * sizeof *write->entries);
    *write = (struct write){group, count};
    group->log_calls++;
    if (out->ballot_changed)
        wal_vote(shard->host->wal, shard->env, group->replica, group->core.ballot.term,
                 group->core.ballot.vote, count ? NULL : write_done, write);
    if (count == 0) return;
    stamp(shard, out->entries, count);
    for (size_t i = 0; i < count; i++) {
        const struct raft_entry *entry = &out->entries[i];
        blob_ref(entry->payload.blob);
        write->entries[i] = (struct wal_entry){.term = entry->term,
                                               .index = entry->index,
                                               .timestamp = entry->timestamp,
                                               .kind = (uint8_t)entry->kind,
                                               .payload = entry->payload};
    }
    wal_append(shard->host->wal, shard->env, group->replica, write->entries, count, write_done,
               write);
}

/* Loads */

struct load {
    struct raft_group *group;
    struct raft_load range;
    uint64_t term;
    loaded_fn *loaded;
    size_t max_bytes; /* Charged to the budget. */
    struct wal_entries found;
};

static void hand_over(const struct load *load) {
    struct raft_entry *entries AUTO_FREE = xcalloc(load->found.count, sizeof *entries);
    for (size_t i = 0; i < load->found.count; i++) {
        const struct wal_entry *found = &load->found.items[i];
        entries[i] = (struct raft_entry){.index = found->index,
                                         .term = found->term,
                                         .timestamp = found->timestamp,
                                         .kind = found->kind,
                                         .payload = found->payload};
    }
    load->loaded(load->group, &load->range, load->term, entries, load->found.count);
}

static void load_done(void *arg, struct error *err) {
    struct load *load AUTO_FREE = arg;
    budget_refund(load->group->shard->host->budget, load->max_bytes);
    /* Only a follower wants what is applied. The log has noted the rot, and will ask for a trim. */
    bool is_spare = error_is(err, ERR_CORRUPT) && !load->group->recovery &&
                    load->range.last <= load->group->core.applied;
    load->group->awaits_trim |= is_spare;
    if (is_spare)
        log_failure(LOG_WARN, err, "a follower of group %s will need a copy; check the log's disk",
                    id_format(load->group->replica.group).text);
    if (call_ended(load->group, is_spare ? NULL : err) && !is_spare) hand_over(load);
    wal_entries_release(&load->found);
}

void storage_load(struct raft_group *group, struct raft_load range, loaded_fn *loaded) {
    struct raft_host *host = group->shard->host;
    size_t max_bytes = MIN(PACKET_BYTES, host->budget->limit / 8);
    if (host_memory_is_tight(host)) max_bytes = MIN(max_bytes, TIGHT_LOAD_BYTES);
    budget_charge(host->budget, max_bytes);
    struct load *load =
        NEW(struct load, group, range, group->core.ballot.term, loaded, max_bytes, {0});
    struct wal_range piece = {.group = group->replica.group,
                              .first = range.first,
                              .last = MIN(range.last, range.first + PACKET_MAX_ENTRIES - 1),
                              .max_bytes = max_bytes};
    group->log_calls++;
    wal_read(host->wal, group->shard->env, &piece, &load->found, load_done, load);
}
