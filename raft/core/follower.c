/* follower.c: takes a leader's entries, and answers for them once they are synced. */
#include "raft/core/roles.h"

static void note_leader(struct raft *raft, const struct raft_message *message) {
    raft->following.leader = message->peer;
    raft->following.leader_joined = message->from_joined;
}

static void follow(struct raft *raft, const struct raft_message *append) {
    note_leader(raft, append);
    /* A late append is still good, but must not revive a leader that has resigned. */
    if (raft->resigned_term == raft->ballot.term) return;
    raft->role = RAFT_FOLLOWER;
    raft->leader = append->peer;
    raft->election_ms = 0;
    raft->attempts = 0;
    raft->following.suitor.term = 0;
}

static void refuse(struct raft *raft, const struct raft_message *append) {
    uint64_t hint = tail_last_within(&raft->tail, append->index, append->index_term);
    raft->following.copy_due |= append->oldest;
    if (append->oldest) raft->following.copy_index = append->index;
    core_answer(raft, append,
                (struct raft_message){.kind = RAFT_APPEND_REPLY,
                                      .index = append->index,
                                      .hint = hint,
                                      .index_term = tail_term(&raft->tail, hint)});
}

/* A trimmed entry is committed, so it is taken to agree. Only a deposed leader could differ, and it
 * is found out at base, or by the term in our answer. */
static bool holds(const struct raft *raft, uint64_t index, uint64_t term) {
    return index < raft->tail.base ||
           (index <= raft->tail.last && tail_term(&raft->tail, index) == term);
}

void follower_on_append(struct raft *raft, const struct raft_message *message) {
    follow(raft, message);
    if (!holds(raft, message->index, message->index_term)) {
        refuse(raft, message);
        return;
    }
    bool grew = false;
    for (size_t i = 0; i < message->count; i++) {
        const struct raft_entry *entry = &message->entries[i];
        if (holds(raft, entry->index, entry->term)) continue;
        /* No sitting leader contradicts itself or what is committed. */
        if (entry->index <= MAX(raft->following.match, raft->commit)) return;
        if (entry->term < tail_term(&raft->tail, entry->index - 1)) return;
        uint64_t previous = entry->index > raft->tail.last ? raft->tail.last_timestamp : 0;
        if (previous && entry->timestamp <= previous) return;
        if (entry->index <= raft->tail.last) core_truncate(raft, entry->index - 1);
        core_append(raft, entry);
        grew = true;
    }
    uint64_t match = MAX(message->index + message->count, raft->commit);
    raft->following.match = MAX(raft->following.match, match);
    raft->following.ack_due |= !grew;
    raft->following.copy_due = false;
    raft->floor = message->floor;
    core_commit(raft, MIN(message->commit, raft->following.match));
}

void follower_on_confirm(struct raft *raft, const struct raft_message *message) {
    note_leader(raft, message);
    if (message->round < raft->following.round) return;
    raft->following.round = message->round;
    raft->following.vouch = message->timestamp;
}

static void acknowledge(struct raft *raft) {
    uint64_t synced = MIN(raft->following.match, raft->durable);
    if (synced <= raft->following.acked && !raft->following.ack_due) return;
    raft->following.acked = synced;
    raft->following.ack_due = false;
    core_tell_leader(raft, (struct raft_message){.kind = RAFT_APPEND_REPLY,
                                                 .ok = true,
                                                 .index = synced,
                                                 .index_term = tail_term(&raft->tail, synced),
                                                 .commit = raft->commit});
}

void follower_collect(struct raft *raft, uint64_t ceiling, struct raft_output *out) {
    acknowledge(raft);
    out->vouch = raft->following.vouch;
    if (out->vouch && out->vouch < ceiling) {
        core_tell_leader(raft, (struct raft_message){.kind = RAFT_CONFIRM_REPLY,
                                                     .round = raft->following.round});
        raft->following.vouch = 0;
    }
    out->copy_needed = raft->following.copy_due && !id_is_zero(raft->leader);
    raft->following.copy_due = false;
    wake_by(out, raft->election_ms);
}
