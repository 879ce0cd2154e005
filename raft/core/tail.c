#include "raft/core/tail.h"

void tail_init(struct raft_tail *tail, uint64_t base, uint64_t base_term,
               const struct raft_checkpoint *checkpoint) {
    *tail = (struct raft_tail){.base = base, .evicted = base, .last = base};
    VEC_PUSH(&tail->runs, (struct raft_run){base, base_term});
    /* Exactly one: a list is kilobytes, and most groups never have a second. */
    tail->rosters.items = NEW(struct raft_roster, checkpoint->index, checkpoint->members);
    tail->rosters.count = tail->rosters.capacity = 1;
}

void tail_release(struct raft_tail *tail) {
    tail_evict(tail, tail->last);
    VEC_RELEASE(&tail->entries);
    VEC_RELEASE(&tail->runs);
    VEC_RELEASE(&tail->rosters);
}

static void grow(struct raft_tail *tail, uint64_t last, uint64_t term) {
    CHECK(last > tail->last && term >= tail_last_term(tail));
    if (term > tail_last_term(tail)) VEC_PUSH(&tail->runs, (struct raft_run){tail->last + 1, term});
    tail->last = last;
}

void tail_extend(struct raft_tail *tail, uint64_t last, uint64_t term) {
    CHECK(tail->evicted == tail->last);
    grow(tail, last, term);
    tail->evicted = last;
}

void tail_add_roster(struct raft_tail *tail, const struct raft_entry *entry) {
    CHECK(entry->index > tail_roster(tail)->index);
    struct raft_checkpoint after = {0};
    raft_checkpoint_advance(&after, entry);
    VEC_PUSH(&tail->rosters, (struct raft_roster){after.index, after.members});
}

void tail_append(struct raft_tail *tail, const struct raft_entry *entry) {
    CHECK(entry->index == tail->last + 1);
    grow(tail, entry->index, entry->term);
    if (entry->kind == RAFT_ENTRY_MEMBERS) tail_add_roster(tail, entry);
    tail->last_timestamp = entry->timestamp;
    blob_ref(entry->payload.blob);
    VEC_PUSH(&tail->entries, *entry);
    tail->bytes += raft_entry_weight(entry);
}

static void release_entry(struct raft_tail *tail, const struct raft_entry *entry) {
    tail->bytes -= raft_entry_weight(entry);
    blob_unref(entry->payload.blob);
}

void tail_truncate(struct raft_tail *tail, uint64_t last) {
    CHECK(last >= tail->base && last >= tail->rosters.items[0].index && last <= tail->last);
    for (; tail->last > MAX(last, tail->evicted); tail->last--)
        release_entry(tail, &tail->entries.items[--tail->entries.count]);
    tail->last = last;
    tail->last_timestamp = 0;
    tail->evicted = MIN(tail->evicted, last);
    while (VEC_LAST(&tail->runs).index > last) tail->runs.count--;
    while (tail_roster(tail)->index > last) tail->rosters.count--;
}

void tail_evict(struct raft_tail *tail, uint64_t index) {
    CHECK(index <= tail->last);
    for (; tail->evicted < index; tail->evicted++)
        release_entry(tail, &tail->entries.items[tail->head++]);
    if (tail->head * 2 < tail->entries.count) return;
    VEC_ERASE(&tail->entries, 0, tail->head);
    tail->head = 0;
    if (tail->entries.count == 0 && tail->entries.capacity > 64) VEC_RELEASE(&tail->entries);
}

static size_t run_of(const struct raft_tail *tail, uint64_t index) {
    CHECK(index >= tail->base && index <= tail->last);
    size_t run = tail->runs.count - 1;
    while (tail->runs.items[run].index > index) run--;
    return run;
}

void tail_trim(struct raft_tail *tail, uint64_t base) {
    tail_evict(tail, base);
    VEC_ERASE(&tail->runs, 0, run_of(tail, base));
    tail->base = tail->runs.items[0].index = base;
}

void tail_settle(struct raft_tail *tail, uint64_t commit) {
    while (tail->rosters.count > 1 && tail->rosters.items[1].index <= commit)
        VEC_ERASE(&tail->rosters, 0, 1);
}

uint64_t tail_term(const struct raft_tail *tail, uint64_t index) {
    return tail->runs.items[run_of(tail, index)].term;
}

uint64_t tail_last_within(const struct raft_tail *tail, uint64_t index, uint64_t term) {
    index = MIN(index, tail->last);
    while (index > tail->base) {
        const struct raft_run *run = &tail->runs.items[run_of(tail, index)];
        if (run->term <= term) return index;
        index = MAX(run->index, 1) - 1;
    }
    return tail->base;
}

struct raft_entry *tail_entry(const struct raft_tail *tail, uint64_t index) {
    CHECK(index > tail->evicted && index <= tail->last);
    return &tail->entries.items[tail->head + (index - tail->evicted - 1)];
}

size_t raft_entries_within(const struct raft_entry *entries, size_t count, size_t max_bytes,
                           size_t *bytes) {
    size_t taken = 0;
    for (*bytes = 0; taken < count; taken++) {
        size_t weight = raft_entry_weight(&entries[taken]);
        if (taken > 0 && *bytes + weight > max_bytes) break;
        *bytes += weight;
    }
    return taken;
}
