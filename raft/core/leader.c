/* leader.c: what a leader decides for the whole group: what is committed, which reads are
 * confirmed, who the members are, and when to stop leading. */
#include "raft/core/roles.h"

enum { ROUNDS_PER_RACE = 256, HEDGES_PER_ELECTION = 32 };

static void append_own(struct raft *raft, enum raft_entry_kind kind, struct blob_slice payload) {
    core_append(raft, &(struct raft_entry){.index = raft->tail.last + 1,
                                           .term = raft->ballot.term,
                                           .kind = kind,
                                           .payload = payload});
}

void leader_take_office(struct raft *raft) {
    raft->role = RAFT_LEADER;
    raft->leader = raft->config.self;
    raft->election_ms = 0;
    raft->attempts = 0;
    VEC_EACH (peer, &raft->peers) progress_reset(raft, peer);
    append_own(raft, RAFT_ENTRY_EMPTY, (struct blob_slice){0});
    raft->leading.first = raft->tail.last;
}

static uint64_t match_of(const struct raft_peer *peer) {
    return peer->progress.match;
}

static uint64_t round_of(const struct raft_peer *peer) {
    return peer->progress.round;
}

static uint64_t life_of(const struct raft_peer *peer) {
    return progress_is_alive(peer);
}

/* One that awaits a copy takes no entry either, and perhaps not for hours. */
static uint64_t room_of(const struct raft_peer *peer) {
    return progress_is_alive(peer) && !peer->progress.clogged && !peer->progress.copy_base;
}

/* The highest value that a quorum of the voters has reached. */
static uint64_t quorum_reach(const struct raft *raft, uint64_t own,
                             uint64_t (*value_of)(const struct raft_peer *peer)) {
    uint64_t values[RAFT_MAX_MEMBERS], best = 0;
    size_t count = 0;
    for (size_t i = 0; i < raft->peers.count; i++)
        if (raft->peers.items[i].voter) values[count++] = value_of(&raft->peers.items[i]);
    if (self_is_voter(raft)) values[count++] = own;
    for (size_t i = 0; i < count; i++) {
        size_t reached = 0;
        for (size_t j = 0; j < count; j++) reached += values[j] >= values[i];
        if (reached > count / 2) best = MAX(best, values[i]);
    }
    return best;
}

bool raft_lacks_room(const struct raft *raft) {
    bool any_clogged = raft->clogged;
    for (size_t i = 0; i < raft->peers.count; i++) {
        const struct raft_peer *peer = &raft->peers.items[i];
        any_clogged |= peer->voter && peer->progress.clogged && progress_is_alive(peer);
    }
    return any_clogged && !quorum_reach(raft, !raft->clogged, room_of);
}

static void advance_commit(struct raft *raft) {
    uint64_t index = quorum_reach(raft, raft->durable, match_of);
    /* Counting replicas proves nothing about an entry of an earlier term. */
    if (index >= raft->leading.first) core_commit(raft, index);
    raft->floor = raft->durable;
    VEC_EACH (peer, &raft->peers) raft->floor = MIN(raft->floor, peer->progress.match);
}

/* Reads. One round is out at a time; those that arrive meanwhile share the next. */

static bool can_confirm(const struct raft_peer *peer) {
    return peer->voter && !peer->down;
}

static void ask_to_confirm(struct raft *raft, const struct raft_peer *peer) {
    core_send(raft, peer,
              (struct raft_message){.kind = RAFT_CONFIRM,
                                    .round = raft->leading.round,
                                    .timestamp = raft->leading.vouch});
}

static void ask_all(struct raft *raft) {
    raft->leading.round_ms = raft->now_ms + raft->config.election_ms;
    VEC_EACH (peer, &raft->peers)
        if (can_confirm(peer) && peer->progress.round < raft->leading.round)
            ask_to_confirm(raft, peer);
}

/* A round goes only to as many as it needs of those that met the last one. The others are asked if
 * these are slow, and now and then in case they have become the quicker. */
static void send_round(struct raft *raft) {
    const struct raft_peer *chosen[RAFT_MAX_MEMBERS];
    size_t count = 0, needed = quorum_size(raft) - self_is_voter(raft);
    VEC_EACH (peer, &raft->peers)
        if (count < needed && can_confirm(peer) && peer->progress.is_prompt) chosen[count++] = peer;
    if (count < needed || raft->leading.round % ROUNDS_PER_RACE == 0) {
        ask_all(raft);
        return;
    }
    raft->leading.round_ms = raft->now_ms + DIV_CEIL(raft->config.election_ms, HEDGES_PER_ELECTION);
    for (size_t i = 0; i < count; i++) ask_to_confirm(raft, chosen[i]);
}

void leader_on_confirm_reply(struct raft *raft, struct raft_peer *peer,
                             const struct raft_message *message) {
    if (message->round <= raft->leading.round)
        peer->progress.round = MAX(peer->progress.round, message->round);
}

/* Whether the round that is out has now met its quorum. */
static bool close_round(struct raft *raft, uint64_t ceiling, struct raft_output *out) {
    out->vouch = MAX(out->vouch, raft->leading.vouch);
    uint64_t own = raft->leading.vouch < ceiling ? raft->leading.round : 0;
    if (quorum_reach(raft, own, round_of) < raft->leading.round) return false;
    raft->leading.confirmed = raft->leading.round;
    VEC_EACH (peer, &raft->peers)
        peer->progress.is_prompt = peer->progress.round == raft->leading.round;
    raft->leading.vouch = raft->leading.round_ms = 0;
    return true;
}

static void advance_rounds(struct raft *raft, uint64_t ceiling, struct raft_output *out) {
    if (raft->leading.vouch && !close_round(raft, ceiling, out)) return;
    if (!raft->leading.next_vouch) return;
    raft->leading.round++;
    raft->leading.vouch = raft->leading.next_vouch;
    raft->leading.next_vouch = 0;
    if (!close_round(raft, ceiling, out)) send_round(raft);
}

/* Requests */

struct error *raft_check_leading(const struct raft *raft) {
    if (raft->role == RAFT_LEADER) return NULL;
    if (id_is_zero(raft->leader))
        return error_new(ERR_NOT_LEADER, "this replica is not the leader, and knows of none");
    return error_new(ERR_NOT_LEADER, "this replica is not the leader; server %s is",
                     id_format(raft->leader).text);
}

static struct error *check_accepting(const struct raft *raft) {
    TRY(raft_check_leading(raft));
    if (!id_is_zero(raft->leading.heir))
        return error_new(ERR_BUSY, "leadership is passing to server %s",
                         id_format(raft->leading.heir).text);
    if (!self_is_voter(raft)) return error_new(ERR_BUSY, "the leader is leaving its group");
    return NULL;
}

struct error *raft_propose(struct raft *raft, struct blob_slice payload) {
    TRY(check_accepting(raft));
    append_own(raft, RAFT_ENTRY_DATA, payload);
    return NULL;
}

static size_t voters_only_in(const struct raft_members *these, const struct raft_members *those) {
    size_t count = 0;
    for (size_t i = 0; i < these->count; i++)
        count += these->items[i].voter && !raft_members_is_voter(those, these->items[i].server);
    return count;
}

/* The present member that one of the next carries on; NULL if it is new. */
static const struct raft_member *forerunner(const struct raft *raft,
                                            const struct raft_member *next) {
    if (next->joined == RAFT_JOINS_ANEW) return NULL;
    return raft_members_find(raft_members(raft), next->server);
}

static void append_members(struct raft *raft, struct raft_members members) {
    members.index = raft->tail.last + 1;
    for (size_t i = 0; i < members.count; i++) {
        const struct raft_member *present = forerunner(raft, &members.items[i]);
        members.items[i].joined = present ? present->joined : members.index;
    }
    struct buffer encoded CLEANUP(buffer_release) = {0};
    raft_members_encode(&members, &encoded);
    struct blob *payload = blob_copy(buffer_slice(&encoded));
    append_own(raft, RAFT_ENTRY_MEMBERS, blob_whole(payload));
    blob_unref(payload);
}

struct error *raft_change_members(struct raft *raft, const struct raft_members *members) {
    TRY(check_accepting(raft));
    TRY(raft_members_check(members));
    const struct raft_members *present = raft_members(raft);
    size_t changes = voters_only_in(present, members) + voters_only_in(members, present);
    if (changes > 1)
        return error_new(ERR_INVALID, "%zu voters would change; change one at a time", changes);
    /* Its replica is made once this commits, so that must not wait for its vote. */
    for (size_t i = 0; i < members->count; i++)
        if (members->items[i].voter && !forerunner(raft, &members->items[i]))
            return error_new(ERR_INVALID, "a new member must join as a learner");
    if (raft_members_voters(members) == 0) return error_new(ERR_INVALID, "no voter would be left");
    /* Until an entry of this term commits, an earlier leader's change could still come back. */
    if (raft->commit < MAX(raft->leading.first, tail_roster(&raft->tail)->index))
        return error_new(ERR_BUSY, "the last change of leader or members is not committed yet");
    append_members(raft, *members);
    return NULL;
}

/* Leaving office */

struct error *raft_step_down(struct raft *raft, uint64_t now_ms) {
    TRY(raft_check_leading(raft));
    raft->now_ms = now_ms;
    election_stand_down(raft);
    return NULL;
}

/* A lost connection may be back in a moment, so losing the quorum only starts a deadline. */
static void watch_quorum(struct raft *raft) {
    if (quorum_reach(raft, true, life_of))
        raft->leading.quorum_ms = 0;
    else if (!raft->leading.quorum_ms)
        raft->leading.quorum_ms = raft->now_ms + raft->config.silence_ms / 2;
}

void leader_timer(struct raft *raft) {
    watch_quorum(raft);
    if (is_due(raft, raft->leading.quorum_ms)) {
        election_stand_down(raft);
        return;
    }
    transfer_timer(raft);
    if (is_due(raft, raft->leading.round_ms)) ask_all(raft);
    VEC_EACH (peer, &raft->peers) progress_timer(raft, peer);
}

void leader_collect(struct raft *raft, uint64_t ceiling, struct raft_output *out) {
    advance_commit(raft);
    if (!self_is_voter(raft) && raft->commit >= tail_roster(&raft->tail)->index) {
        election_stand_down(raft);
        return;
    }
    VEC_EACH (peer, &raft->peers) progress_collect(raft, peer, out);
    advance_rounds(raft, ceiling, out);
    transfer_collect(raft, out);
    watch_quorum(raft);
    wake_by(out, raft->leading.round_ms);
    wake_by(out, raft->leading.quorum_ms);
}
