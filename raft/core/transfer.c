/* transfer.c: how a leader hands its office to another voter.
 *
 * It stops taking proposals, waits until the heir has the whole log, and tells it to stand. An heir
 * that will not says so, since writes wait meanwhile. A quiescing leader offers the office to each
 * voter in turn, and if none takes it, serves on for a while before it asks again. */
#include "raft/core/roles.h"

/* The pause between two rounds of offers, in multiples of the longest that one can take. */
#define OFFER_PAUSE 2

static bool can_inherit(const struct raft_peer *peer) {
    return peer->voter && progress_is_alive(peer) && !peer->progress.copy_base &&
           !peer->progress.clogged;
}

/* A clogged leader leaves only if the others can take writes without it. */
static bool wants_to_leave(const struct raft *raft) {
    return raft->quiescing || (raft->clogged && !raft_lacks_room(raft));
}

static void name_heir(struct raft *raft, struct id heir) {
    raft->leading.heir = heir;
    raft->leading.heir_told = false;
}

/* Names the voter that is furthest along, of those that were not passed over. */
static bool name_fittest(struct raft *raft) {
    const struct raft_peer *best = NULL;
    for (size_t i = 0; i < raft->peers.count; i++) {
        const struct raft_peer *peer =
            &raft->peers.items[(i + raft->config.spread) % raft->peers.count];
        if (!can_inherit(peer) || peer->progress.passed_over) continue;
        /* Nobody asked for this transfer, so it must not keep writes waiting. */
        if (wants_to_leave(raft) && !progress_is_in_step(raft, peer)) continue;
        if (!best || peer->progress.match > best->progress.match) best = peer;
    }
    if (best) name_heir(raft, best->server);
    return best;
}

static void forget_refusals(struct raft *raft) {
    VEC_EACH (peer, &raft->peers) peer->progress.passed_over = false;
}

/* A voter that let an offer run out is left out of the next, unless there is no other. */
static bool name_any(struct raft *raft) {
    if (name_fittest(raft)) return true;
    forget_refusals(raft);
    return name_fittest(raft);
}

static void begin(struct raft *raft, bool any_heir) {
    raft->leading.any_heir = any_heir;
    raft->leading.transfer_ms = raft->now_ms + raft->config.silence_ms;
}

static void pass_over_heir(struct raft *raft) {
    struct raft_peer *heir = raft_find_peer(raft, raft->leading.heir);
    if (heir) heir->progress.passed_over = true;
    raft->leading.heir = (struct id){0};
}

static void give_up(struct raft *raft) {
    raft->leading.transfer_ms = 0;
    if (wants_to_leave(raft))
        raft->leading.offer_ms = raft->now_ms + OFFER_PAUSE * (uint64_t)raft->config.silence_ms;
}

struct error *raft_transfer(struct raft *raft, struct id heir, uint64_t now_ms) {
    TRY(raft_check_leading(raft));
    raft->now_ms = now_ms;
    if (id_equal(heir, raft->config.self)) return NULL;
    if (id_is_zero(heir)) {
        if (!name_any(raft))
            return error_new(ERR_UNAVAILABLE, "no other voter is up and could take over");
    } else {
        const struct raft_peer *peer = raft_find_peer(raft, heir);
        if (!peer || !peer->voter)
            return error_new(ERR_INVALID, "server %s is not a voter", id_format(heir).text);
        if (!can_inherit(peer))
            return error_new(ERR_UNAVAILABLE, "server %s is down or far behind",
                             id_format(heir).text);
        name_heir(raft, heir);
    }
    begin(raft, id_is_zero(heir));
    return NULL;
}

bool raft_may_hand_over(const struct raft *raft) {
    if (raft->role != RAFT_LEADER) return false;
    if (raft->leading.transfer_ms) return true;
    for (size_t i = 0; i < raft->peers.count && !raft->leading.offer_ms; i++)
        if (can_inherit(&raft->peers.items[i])) return true;
    return false;
}

static void ask_next(struct raft *raft) {
    pass_over_heir(raft);
    if (raft->leading.any_heir && name_fittest(raft)) return;
    forget_refusals(raft);
    give_up(raft);
}

void transfer_on_decline(struct raft *raft, const struct raft_peer *peer) {
    if (raft->leading.heir_told && id_equal(peer->server, raft->leading.heir)) ask_next(raft);
}

void transfer_on_peer_down(struct raft *raft, const struct raft_peer *peer) {
    if (id_equal(peer->server, raft->leading.heir)) ask_next(raft);
}

void transfer_timer(struct raft *raft) {
    if (is_due(raft, raft->leading.offer_ms)) raft->leading.offer_ms = 0;
    if (!is_due(raft, raft->leading.transfer_ms)) return;
    pass_over_heir(raft);
    give_up(raft);
}

/* With no voter to ask there is no deadline: one that comes back, or joins, is an event. */
static void offer_office(struct raft *raft) {
    if (raft->leading.transfer_ms || raft->leading.offer_ms || !name_any(raft)) return;
    begin(raft, true);
}

/* Waits for the commit too, so that no proposal has to be abandoned. */
static void tell_heir(struct raft *raft) {
    const struct raft_peer *heir = raft_find_peer(raft, raft->leading.heir);
    if (!heir || MIN(heir->progress.match, raft->commit) < raft->tail.last) return;
    raft->leading.heir_told = true;
    core_send(raft, heir, (struct raft_message){.kind = RAFT_TAKE_OVER});
}

void transfer_collect(struct raft *raft, struct raft_output *out) {
    if (wants_to_leave(raft)) offer_office(raft);
    if (raft->leading.transfer_ms && !raft->leading.heir_told) tell_heir(raft);
    wake_by(out, raft->leading.transfer_ms);
    wake_by(out, raft->leading.offer_ms);
}
