/* core.c: dispatches events, and keeps the term, the log and the peers that all roles share. */
#include "raft/core/roles.h"
#include "raft/forced.h"

/* Messages wait only for the ballot. If that takes long, they are as good as lost anyway. */
#define MAX_HELD_MESSAGES 64

struct raft_peer *raft_find_peer(const struct raft *raft, struct id server) {
    for (size_t i = 0; i < raft->peers.count; i++)
        if (id_equal(raft->peers.items[i].server, server)) return &raft->peers.items[i];
    return NULL;
}

static void adopt_roster(struct raft *raft) {
    const struct raft_members *members = raft_members(raft);
    for (size_t i = raft->peers.count; i-- > 0;) {
        struct raft_peer *peer = &raft->peers.items[i];
        if (raft_members_match(members, peer->server, peer->joined)) continue;
        VEC_RELEASE(&peer->progress.flights);
        VEC_ERASE(&raft->peers, i, 1);
    }
    for (size_t i = 0; i < members->count; i++) {
        struct id server = members->items[i].server;
        if (id_equal(server, raft->config.self)) continue;
        if (!raft_find_peer(raft, server)) {
            VEC_PUSH(&raft->peers,
                     (struct raft_peer){.server = server, .joined = members->items[i].joined});
            progress_reset(raft, &VEC_LAST(&raft->peers));
            progress_probe(&VEC_LAST(&raft->peers));
        }
        raft_find_peer(raft, server)->voter = members->items[i].voter;
    }
    raft->roster_changes++;
}

void raft_init(struct raft *raft, const struct raft_config *config, struct raft_ballot ballot,
               const struct raft_tail *tail, uint64_t applied, uint64_t now_ms) {
    *raft = (struct raft){
        .config = *config,
        .random = {config->seed},
        .now_ms = now_ms,
        .ballot = ballot,
        .tail = *tail,
        .applied = applied,
        .commit = applied,
        .durable = tail->last,
        .written = tail->last,
    };
    /* It is about to found an era on all that it has, and nobody else has a say. */
    if (raft_is_forced(config->joined) && tail->last < config->joined)
        core_commit(raft, tail->last);
    /* A copy may come from a term that this replica never heard of. */
    if (tail_last_term(tail) > ballot.term)
        core_enter_term(raft, tail_last_term(tail), (struct id){0});
    adopt_roster(raft);
    election_start_up(raft);
}

void raft_release(struct raft *raft) {
    VEC_EACH (peer, &raft->peers) VEC_RELEASE(&peer->progress.flights);
    VEC_RELEASE(&raft->peers);
    VEC_RELEASE(&raft->writes);
    VEC_RELEASE(&raft->outbox);
    tail_release(&raft->tail);
}

static void post(struct raft *raft, struct id server, uint64_t joined,
                 struct raft_message message) {
    message.peer = server;
    message.to_joined = joined;
    message.from_joined = raft->config.joined;
    message.clogged = message.kind == RAFT_APPEND_REPLY && raft->clogged;
    if (!message.term) message.term = raft->ballot.term;
    if (ballot_is_durable(raft) || raft->outbox.count < MAX_HELD_MESSAGES)
        VEC_PUSH(&raft->outbox, message);
}

void core_send(struct raft *raft, const struct raft_peer *to, struct raft_message message) {
    post(raft, to->server, to->joined, message);
}

void core_answer(struct raft *raft, const struct raft_message *request,
                 struct raft_message message) {
    post(raft, request->peer, request->from_joined, message);
}

void core_tell_leader(struct raft *raft, struct raft_message message) {
    post(raft, raft->following.leader, raft->following.leader_joined, message);
}

void core_enter_term(struct raft *raft, uint64_t term, struct id vote) {
    CHECK(term > raft->ballot.term);
    raft->ballot = (struct raft_ballot){term, vote};
    raft->ballot_changed = true;
    memset(&raft->following, 0, sizeof raft->following);
}

void core_append(struct raft *raft, const struct raft_entry *entry) {
    tail_append(&raft->tail, entry);
    if (entry->kind == RAFT_ENTRY_MEMBERS) adopt_roster(raft);
}

void core_truncate(struct raft *raft, uint64_t last) {
    CHECK(last >= raft->commit);
    bool roster_goes = tail_roster(&raft->tail)->index > last;
    tail_truncate(&raft->tail, last);
    if (roster_goes) adopt_roster(raft);
    raft->durable = MIN(raft->durable, last);
    raft->written = MIN(raft->written, last);
    /* A write under way still holds the old entries, so it says nothing of their replacements. */
    VEC_EACH (write, &raft->writes) *write = MIN(*write, last);
}

void core_commit(struct raft *raft, uint64_t index) {
    raft->commit = MAX(raft->commit, index);
    tail_settle(&raft->tail, raft->commit);
}

/* Whether a message shows that its sender has reached its term. A pre-vote and its grant name a
 * term that may never come, and a replica that only asks who leads should unseat nobody. */
static bool proves_term(const struct raft_message *message) {
    return message->kind != RAFT_PRE_VOTE && message->kind != RAFT_SEEK &&
           !(message->kind == RAFT_PRE_VOTE_REPLY && message->ok);
}

/* Tells a leader or a candidate of an earlier term about this one. */
static void refuse_stale(struct raft *raft, const struct raft_message *message) {
    if (message->kind == RAFT_APPEND || message->kind == RAFT_CONFIRM || message->kind == RAFT_VOTE)
        core_answer(raft, message, (struct raft_message){.kind = RAFT_VOTE_REPLY});
}

/* NULL unless it is one of the members in force. */
static struct raft_peer *find_sender(const struct raft *raft, const struct raft_message *message) {
    struct raft_peer *peer = raft_find_peer(raft, message->peer);
    return peer && peer->joined == message->from_joined ? peer : NULL;
}

static void receive(struct raft *raft, const struct raft_message *message) {
    if (message->kind != RAFT_RESIGN && message->to_joined != raft->config.joined) return;
    if (proves_term(message) && message->term < raft->ballot.term) {
        refuse_stale(raft, message);
        return;
    }
    if (proves_term(message) && message->term > raft->ballot.term) {
        core_enter_term(raft, message->term, (struct id){0});
        election_stand_down(raft);
    }
    bool leading = raft->role == RAFT_LEADER;
    struct raft_peer *sender = find_sender(raft, message);
    switch (message->kind) {
    case RAFT_PRE_VOTE: election_on_pre_vote(raft, message); break;
    case RAFT_VOTE: election_on_vote(raft, message); break;
    case RAFT_PRE_VOTE_REPLY:
    case RAFT_VOTE_REPLY:
        if (sender) election_on_grant(raft, sender, message);
        break;
    case RAFT_SEEK: election_on_seek(raft, message); break;
    case RAFT_TAKE_OVER: election_on_take_over(raft, message); break;
    case RAFT_DECLINE:
        if (leading && sender) transfer_on_decline(raft, sender);
        break;
    case RAFT_APPEND:
        if (!leading) follower_on_append(raft, message);
        break;
    case RAFT_CONFIRM:
        if (!leading) follower_on_confirm(raft, message);
        break;
    case RAFT_APPEND_REPLY:
        if (leading && sender) progress_on_reply(raft, sender, message);
        break;
    case RAFT_CONFIRM_REPLY:
        if (leading && sender) leader_on_confirm_reply(raft, sender, message);
        break;
    case RAFT_RESIGN:
        raft->resigned_term = message->term;
        election_leader_gone(raft, message->peer);
        break;
    }
}

static void mark_durable(struct raft *raft) {
    CHECK(raft->writes.count > 0);
    raft->durable = MAX(raft->durable, raft->writes.items[0]);
    VEC_ERASE(&raft->writes, 0, 1);
    if (raft->ballot_wait > 0 && --raft->ballot_wait == 0) election_tally(raft);
}

static void mark_peer(struct raft *raft, struct id server, bool down) {
    if (down) election_leader_gone(raft, server);
    struct raft_peer *peer = raft_find_peer(raft, server);
    if (!peer || peer->down == down) return;
    peer->down = down;
    if (down) {
        transfer_on_peer_down(raft, peer);
    } else {
        progress_probe(peer);
        election_peer_up(raft);
    }
}

static void mark_stalled(struct raft *raft) {
    raft->stalled = true;
    if (raft->role != RAFT_FOLLOWER && quorum_size(raft) > 1) election_stand_down(raft);
}

static void mark_clogged(struct raft *raft, bool clogged) {
    raft->clogged = clogged;
    raft->following.ack_due |= raft->following.match > 0; /* The answer tells the leader. */
}

void raft_step(struct raft *raft, const struct raft_event *event) {
    CHECK(event->now_ms >= raft->now_ms);
    raft->now_ms = event->now_ms;
    switch (event->kind) {
    case RAFT_TIMER: (raft->role == RAFT_LEADER ? leader_timer : election_timer)(raft); break;
    case RAFT_MESSAGE: receive(raft, event->message); break;
    case RAFT_PERSISTED: mark_durable(raft); break;
    case RAFT_LOADED: progress_on_loaded(raft, event); break;
    case RAFT_APPLIED: raft->applied = event->index; break;
    case RAFT_READ:
        CHECK(raft->role == RAFT_LEADER);
        raft->leading.next_vouch = MAX(raft->leading.next_vouch, event->timestamp);
        break;
    case RAFT_CAMPAIGN: election_campaign(raft); break;
    case RAFT_PEER_DOWN: mark_peer(raft, event->peer, true); break;
    case RAFT_PEER_UP: mark_peer(raft, event->peer, false); break;
    case RAFT_LOG_STALLED: mark_stalled(raft); break;
    case RAFT_LOG_MOVING: raft->stalled = false; break;
    case RAFT_QUIESCE: raft->quiescing = true; break;
    case RAFT_RESUME: raft->quiescing = false; break;
    case RAFT_CLOGGED: mark_clogged(raft, true); break;
    case RAFT_UNCLOGGED: mark_clogged(raft, false); break;
    }
    CHECK(raft->tail.base <= raft->applied && raft->applied <= raft->commit);
    CHECK(raft->commit <= raft->tail.last);
    CHECK(raft->durable <= raft->written && raft->written <= raft->tail.last);
}

static void collect_write(struct raft *raft, struct raft_output *out) {
    out->entry_count = raft->tail.last - raft->written;
    out->ballot_changed = raft->ballot_changed;
    out->write = out->entry_count > 0 || out->ballot_changed;
    if (!out->write) return;
    if (out->entry_count > 0) out->entries = tail_entry(&raft->tail, raft->written + 1);
    raft->written = raft->tail.last;
    VEC_PUSH(&raft->writes, raft->written);
    if (raft->ballot_changed) raft->ballot_wait = raft->writes.count;
    raft->ballot_changed = false;
}

void raft_collect(struct raft *raft, uint64_t now_ms, uint64_t ceiling, struct raft_output *out) {
    CHECK(now_ms >= raft->now_ms);
    raft->now_ms = now_ms;
    *out = (struct raft_output){0};
    if (raft->role == RAFT_LEADER) leader_collect(raft, ceiling, out);
    if (raft->role != RAFT_LEADER) follower_collect(raft, ceiling, out);
    collect_write(raft, out);
    if (!ballot_is_durable(raft)) return;
    out->messages = raft->outbox.items;
    out->message_count = raft->outbox.count;
    raft->outbox.count = 0;
}

void raft_evict(struct raft *raft, size_t max_bytes) {
    struct raft_tail *tail = &raft->tail;
    uint64_t unneeded = MIN(raft->applied, raft->durable);
    VEC_EACH (peer, &raft->peers) {
        bool in_step = progress_is_alive(peer) && peer->progress.next > tail->evicted;
        if (raft->role == RAFT_LEADER && in_step) unneeded = MIN(unneeded, peer->progress.next - 1);
    }
    tail_evict(tail, unneeded);
    /* A leader keeps what it has not applied, so that a slow machine pushes back on proposals. */
    uint64_t spare = raft->role == RAFT_LEADER ? MIN(raft->applied, raft->durable) : raft->durable;
    while (tail->bytes > max_bytes && tail->evicted < spare) tail_evict(tail, tail->evicted + 1);
}

void raft_trim(struct raft *raft, uint64_t checkpoint, enum raft_keep keep, uint64_t now_ms) {
    CHECK(checkpoint <= raft->applied && now_ms >= raft->now_ms);
    raft->now_ms = now_ms;
    uint64_t base = MIN(checkpoint, raft->durable);
    if (keep == RAFT_KEEP_FOR_ALL) base = MIN(base, raft->floor);
    if (raft->role == RAFT_LEADER && keep != RAFT_KEEP_FOR_NONE)
        VEC_EACH (peer, &raft->peers)
            if (keep == RAFT_KEEP_FOR_ALL || progress_holds_log(raft, peer, checkpoint))
                base = MIN(base, peer->progress.match);
    if (base > raft->tail.base) tail_trim(&raft->tail, base);
}
