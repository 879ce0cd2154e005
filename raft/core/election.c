/* election.c: how a replica that does not lead finds a leader or becomes one.
 *
 *     follower --deadline--> pre-candidate --quorum would vote--> candidate --quorum--> leader
 *
 * A replica that trusts a leader refuses pre-votes, so one that is cut off, restarted or removed
 * unseats nobody. Real votes need no such rule: they follow a pre-vote or a transfer. */
#include "raft/core/roles.h"

/* Between one and two times the backoff, so that rivals drift apart. */
static uint64_t random_deadline(struct raft *raft, unsigned failures) {
    uint64_t wait_ms = backoff_ms(raft, failures);
    return raft->now_ms + wait_ms + random_below(&raft->random, wait_ms);
}

/* Gives another replica's election time to end. */
static void defer(struct raft *raft) {
    uint64_t deadline_ms = random_deadline(raft, 1);
    raft->election_ms = MAX(raft->election_ms, deadline_ms);
}

/* A quiescing or clogged voter lets the others try first. But it may hold entries that they lack,
 * and then only it can win. */
static bool holds_back(const struct raft *raft) {
    return (raft->quiescing || raft->clogged) && raft->attempts < MAX_DOUBLINGS &&
           quorum_size(raft) > 1;
}

/* A voter stands until its removal is known to be committed: it may hold the only copy of that
 * entry, and then no other can win its vote. */
static bool may_stand(const struct raft *raft) {
    const struct raft_tail *tail = &raft->tail;
    if (raft->stalled || holds_back(raft)) return false;
    if (self_is_voter(raft)) return true;
    return tail->rosters.count > 1 &&
           self_votes_in(raft, &tail->rosters.items[tail->rosters.count - 2].members);
}

static void seek_leader(struct raft *raft) {
    VEC_EACH (peer, &raft->peers) core_send(raft, peer, (struct raft_message){.kind = RAFT_SEEK});
}

static void ask_for_vote(struct raft *raft, const struct raft_peer *voter) {
    bool pre = raft->role == RAFT_PRE_CANDIDATE;
    core_send(raft, voter,
              (struct raft_message){.kind = pre ? RAFT_PRE_VOTE : RAFT_VOTE,
                                    .term = raft->ballot.term + pre,
                                    .index = raft->tail.last,
                                    .index_term = tail_last_term(&raft->tail)});
}

static void stand(struct raft *raft, enum raft_role role) {
    if (role == RAFT_CANDIDATE) core_enter_term(raft, raft->ballot.term + 1, raft->config.self);
    raft->role = role;
    raft->leader = (struct id){0};
    /* A real vote waits for two syncs in a row, ours and the voter's. */
    raft->election_ms = random_deadline(raft, raft->attempts + (role == RAFT_CANDIDATE));
    VEC_EACH (peer, &raft->peers) {
        peer->granted = false;
        if (peer->voter) ask_for_vote(raft, peer);
    }
    election_tally(raft);
}

void election_tally(struct raft *raft) {
    size_t votes = self_is_voter(raft);
    VEC_EACH (peer, &raft->peers) votes += peer->voter && peer->granted;
    if (votes < quorum_size(raft)) return;
    if (raft->role == RAFT_PRE_CANDIDATE)
        stand(raft, RAFT_CANDIDATE);
    else if (raft->role == RAFT_CANDIDATE && ballot_is_durable(raft))
        leader_take_office(raft);
}

void election_start_up(struct raft *raft) {
    seek_leader(raft);
    if (raft->peers.count > 0) raft->election_ms = random_deadline(raft, 1);
    if (self_is_voter(raft) && quorum_size(raft) == 1) stand(raft, RAFT_PRE_CANDIDATE);
}

void election_stand_down(struct raft *raft) {
    raft->role = RAFT_FOLLOWER;
    raft->leader = (struct id){0};
    memset(&raft->leading, 0, sizeof raft->leading);
    VEC_EACH (peer, &raft->peers) progress_reset(raft, peer);
    raft->election_ms = random_deadline(raft, MAX(raft->attempts, 1));
}

/* This replica's place in the order in which the voters that are left stand. */
static size_t place_in_line(const struct raft *raft, struct id gone) {
    const struct raft_members *members = raft_members(raft);
    size_t place = 0, count = 0;
    for (size_t i = 0; i < members->count; i++) {
        const struct raft_member *member = &members->items[i];
        if (id_equal(member->server, raft->config.self)) place = count;
        count += member->voter && !id_equal(member->server, gone);
    }
    return count ? (place + raft->config.spread) % count : 0;
}

/* Above 0 if the candidate's log is newer than ours. */
static int compare_logs(const struct raft *raft, const struct raft_message *request) {
    int order = COMPARE(request->index_term, tail_last_term(&raft->tail));
    return order ? order : COMPARE(request->index, raft->tail.last);
}

/* Servers notice a death at different times. Whoever was first has been refused by now, and gets
 * a second answer; otherwise the last to notice would end up leading everything. */
void election_leader_gone(struct raft *raft, struct id leader) {
    if (raft->role != RAFT_FOLLOWER || !id_equal(raft->leader, leader)) return;
    size_t place = place_in_line(raft, leader);
    raft->leader = (struct id){0};
    raft->election_ms = raft->now_ms + MAX(place, 1) * raft->config.election_ms / 2;
    struct raft_message suitor = raft->following.suitor;
    raft->following.suitor.term = 0;
    if (suitor.term && (place > 0 || holds_back(raft) || compare_logs(raft, &suitor) > 0))
        election_on_pre_vote(raft, &suitor);
    else if (place == 0)
        election_campaign(raft);
}

void election_peer_up(struct raft *raft) {
    if (raft->role == RAFT_LEADER || !id_is_zero(raft->leader)) return;
    uint64_t deadline_ms = random_deadline(raft, 1);
    raft->election_ms = MIN(raft->election_ms, deadline_ms);
}

void election_campaign(struct raft *raft) {
    if (raft->role == RAFT_FOLLOWER && id_is_zero(raft->leader) && may_stand(raft))
        stand(raft, RAFT_PRE_CANDIDATE);
}

void election_timer(struct raft *raft) {
    if (!is_due(raft, raft->election_ms)) return;
    /* Another term would only queue one more sync behind the one that is late. */
    if (may_stand(raft) && ballot_is_durable(raft)) {
        stand(raft, RAFT_PRE_CANDIDATE);
    } else {
        raft->leader = (struct id){0};
        if (raft->role == RAFT_FOLLOWER) seek_leader(raft);
        raft->election_ms = raft_members(raft)->count ? random_deadline(raft, raft->attempts) : 0;
    }
    raft->attempts = MIN(raft->attempts + 1, MAX_DOUBLINGS);
}

/* Someone has lost our leader. Make sure that we are not trusting a ghost. */
static void doubt_leader(struct raft *raft) {
    core_tell_leader(raft, (struct raft_message){.kind = RAFT_SEEK});
    if (!raft->election_ms) raft->election_ms = raft->now_ms + raft->config.silence_ms;
}

static bool decide_pre_vote(struct raft *raft, const struct raft_message *request) {
    if (raft->role == RAFT_LEADER) {
        election_on_seek(raft, request);
        return false;
    }
    if (!id_is_zero(raft->leader)) {
        doubt_leader(raft);
        raft->following.suitor = *request;
        return false;
    }
    int order = compare_logs(raft, request);
    if (request->term <= raft->ballot.term || order < 0) return false;
    /* Of two equal rivals, one must go on and one give way, or they would split the vote. */
    bool we_go_on =
        order == 0 && slice_compare(id_slice(&raft->config.self), id_slice(&request->peer)) < 0;
    if (raft->role == RAFT_PRE_CANDIDATE && we_go_on) return true;
    if (raft->role == RAFT_PRE_CANDIDATE) raft->role = RAFT_FOLLOWER;
    uint64_t deadline_ms = random_deadline(raft, 0);
    raft->election_ms = MAX(raft->election_ms, deadline_ms);
    return true;
}

void election_on_pre_vote(struct raft *raft, const struct raft_message *message) {
    /* A leader that asks for votes has stopped leading. */
    if (message->term > raft->ballot.term && id_equal(message->peer, raft->leader)) {
        raft->leader = (struct id){0};
        raft->election_ms = random_deadline(raft, 0);
    }
    bool ok = decide_pre_vote(raft, message);
    core_answer(raft, message,
                (struct raft_message){
                    .kind = RAFT_PRE_VOTE_REPLY, .term = ok ? message->term : 0, .ok = ok});
}

void election_on_vote(struct raft *raft, const struct raft_message *message) {
    struct id *vote = &raft->ballot.vote;
    bool unbound = id_is_zero(*vote) && id_is_zero(raft->following.leader);
    bool ok = (unbound || id_equal(*vote, message->peer)) && compare_logs(raft, message) >= 0;
    if (ok && unbound) {
        *vote = message->peer;
        raft->ballot_changed = true;
        raft->role = RAFT_FOLLOWER;
        defer(raft);
    }
    core_answer(raft, message, (struct raft_message){.kind = RAFT_VOTE_REPLY, .ok = ok});
}

void election_on_grant(struct raft *raft, struct raft_peer *peer,
                       const struct raft_message *message) {
    bool pre = message->kind == RAFT_PRE_VOTE_REPLY;
    if (!message->ok || message->term != raft->ballot.term + pre) return;
    if (raft->role != (pre ? RAFT_PRE_CANDIDATE : RAFT_CANDIDATE)) return;
    peer->granted = true;
    election_tally(raft);
}

void election_on_seek(struct raft *raft, const struct raft_message *message) {
    struct raft_peer *peer = raft_find_peer(raft, message->peer);
    if (!peer) return;
    if (raft->role == RAFT_LEADER)
        progress_probe(peer);
    else if (raft->role != RAFT_FOLLOWER && peer->voter && !peer->granted)
        ask_for_vote(raft, peer); /* It has just opened, and missed the first request. */
}

void election_on_take_over(struct raft *raft, const struct raft_message *message) {
    if (raft->role == RAFT_FOLLOWER && may_stand(raft))
        stand(raft, RAFT_CANDIDATE);
    else
        core_answer(raft, message, (struct raft_message){.kind = RAFT_DECLINE});
}
