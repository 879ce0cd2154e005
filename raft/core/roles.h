/* roles.h: what the parts of the core ask of each other. */
#pragma once

#include "raft/core/core.h"

/* Retries back off to election_ms times two to this power. */
#define MAX_DOUBLINGS 3U

static inline bool is_due(const struct raft *raft, uint64_t deadline_ms) {
    return deadline_ms && deadline_ms <= raft->now_ms;
}

static inline void wake_by(struct raft_output *out, uint64_t deadline_ms) {
    if (deadline_ms && (!out->deadline_ms || deadline_ms < out->deadline_ms))
        out->deadline_ms = deadline_ms;
}

static inline uint64_t backoff_ms(const struct raft *raft, unsigned failures) {
    return (uint64_t)raft->config.election_ms << MIN(failures, MAX_DOUBLINGS);
}

static inline bool ballot_is_durable(const struct raft *raft) {
    return !raft->ballot_changed && raft->ballot_wait == 0;
}

static inline bool self_votes_in(const struct raft *raft, const struct raft_members *members) {
    const struct raft_member *self =
        raft_members_match(members, raft->config.self, raft->config.joined);
    return self && self->voter;
}

static inline bool self_is_voter(const struct raft *raft) {
    return self_votes_in(raft, raft_members(raft));
}

static inline size_t quorum_size(const struct raft *raft) {
    return raft_members_voters(raft_members(raft)) / 2 + 1;
}

/* core.c */
/* These address a message. A term of 0 means ours. */
void core_send(struct raft *raft, const struct raft_peer *to, struct raft_message message);
void core_answer(struct raft *raft, const struct raft_message *request,
                 struct raft_message message);
void core_tell_leader(struct raft *raft, struct raft_message message); /* Of this term. */
void core_enter_term(struct raft *raft, uint64_t term, struct id vote);
void core_append(struct raft *raft, const struct raft_entry *entry);
void core_truncate(struct raft *raft, uint64_t last);
void core_commit(struct raft *raft, uint64_t index);

/* election.c */
void election_start_up(struct raft *raft);
void election_stand_down(struct raft *raft); /* Becomes a follower with no leader. */
void election_leader_gone(struct raft *raft, struct id leader);
void election_peer_up(struct raft *raft);
void election_campaign(struct raft *raft);
void election_timer(struct raft *raft);
void election_tally(struct raft *raft);
void election_on_pre_vote(struct raft *raft, const struct raft_message *message);
void election_on_vote(struct raft *raft, const struct raft_message *message);
void election_on_grant(struct raft *raft, struct raft_peer *peer,
                       const struct raft_message *message);
void election_on_seek(struct raft *raft, const struct raft_message *message);
void election_on_take_over(struct raft *raft, const struct raft_message *message);

/* follower.c */
void follower_on_append(struct raft *raft, const struct raft_message *message);
void follower_on_confirm(struct raft *raft, const struct raft_message *message);
void follower_collect(struct raft *raft, uint64_t ceiling, struct raft_output *out);

/* leader.c */
void leader_take_office(struct raft *raft);
void leader_timer(struct raft *raft);
void leader_on_confirm_reply(struct raft *raft, struct raft_peer *peer,
                             const struct raft_message *message);
void leader_collect(struct raft *raft, uint64_t ceiling, struct raft_output *out);

/* transfer.c */
void transfer_on_decline(struct raft *raft, const struct raft_peer *peer);
void transfer_on_peer_down(struct raft *raft, const struct raft_peer *peer);
void transfer_timer(struct raft *raft);
void transfer_collect(struct raft *raft, struct raft_output *out);

/* progress.c */
void progress_reset(struct raft *raft, struct raft_peer *peer);
void progress_probe(struct raft_peer *peer);
void progress_timer(struct raft *raft, struct raft_peer *peer);
void progress_on_reply(struct raft *raft, struct raft_peer *peer,
                       const struct raft_message *message);
void progress_on_loaded(struct raft *raft, const struct raft_event *event);
void progress_collect(struct raft *raft, struct raft_peer *peer, struct raft_output *out);
bool progress_is_alive(const struct raft_peer *peer);
/* Whether the log that a peer lacks up to checkpoint is to be kept even though space is short. */
bool progress_holds_log(struct raft *raft, struct raft_peer *peer, uint64_t checkpoint);
