/* progress.c: how a leader brings one follower level with itself.
 *
 *     streaming --refusal, silence, or the follower asks--> probing
 *     probing --an append is accepted--> streaming
 *
 * Streaming sends entries without waiting for answers, up to a window. Probing sends one empty
 * append at a time, so finding the follower's place, or finding that it was only slow, resends no
 * payload. A follower that has every entry and knows the commit index is level, and is left alone.
 */
#include "raft/core/roles.h"

#define MAX_FLIGHTS 256
#define MISSES_FOR_DEAD 4

static void clear_flights(struct raft_progress *progress) {
    VEC_RELEASE(&progress->flights);
    progress->flight_bytes = 0;
}

void progress_reset(struct raft *raft, struct raft_peer *peer) {
    clear_flights(&peer->progress);
    peer->progress = (struct raft_progress){.next = raft->tail.last + 1};
}

void progress_probe(struct raft_peer *peer) {
    peer->progress.probing = peer->progress.nudge = true;
    peer->progress.misses = 0;
    peer->progress.retry_ms = 0;
}

bool progress_is_alive(const struct raft_peer *peer) {
    return !peer->down && peer->progress.misses < MISSES_FOR_DEAD;
}

bool progress_is_in_step(const struct raft *raft, const struct raft_peer *peer) {
    const struct raft_progress *progress = &peer->progress;
    return progress_is_alive(peer) && !progress->probing && progress->next > raft->commit &&
           progress->match >= raft->leading.first;
}

bool progress_holds_log(struct raft *raft, struct raft_peer *peer, uint64_t checkpoint) {
    struct raft_progress *progress = &peer->progress;
    if (progress->match >= checkpoint) {
        progress->hold_ms = 0;
        return false;
    }
    /* A follower that swaps in a copy is silent for a while, but its server is up. */
    if (peer->down || (!progress_is_alive(peer) && !progress->copy_base)) return false;
    if (!progress->hold_ms) progress->hold_ms = raft->now_ms + raft->config.copy_hold_ms;
    return raft->now_ms < progress->hold_ms;
}

void progress_timer(struct raft *raft, struct raft_peer *peer) {
    struct raft_progress *progress = &peer->progress;
    if (is_due(raft, progress->commit_ms)) progress->nudge = true;
    if (!is_due(raft, progress->retry_ms)) return;
    progress->probing = progress->nudge = true;
    progress->misses = MIN(progress->misses + 1, MISSES_FOR_DEAD);
    progress->retry_ms = 0;
}

static void on_accepted(struct raft_progress *progress, const struct raft_message *reply) {
    progress->match = MAX(progress->match, reply->index);
    progress->next = MAX(progress->next, progress->match + 1);
    progress->commit = reply->commit;
    progress->probing = false;
    if (progress->copy_base) progress->hold_ms = 0; /* The log after a copy is held afresh. */
    progress->copy_base = 0;
    size_t landed = 0;
    for (; landed < progress->flights.count; landed++) {
        if (progress->flights.items[landed].last > progress->match) break;
        progress->flight_bytes -= progress->flights.items[landed].bytes;
    }
    VEC_ERASE(&progress->flights, 0, landed);
}

static void on_refused(struct raft *raft, struct raft_progress *progress,
                       const struct raft_message *reply) {
    const struct raft_tail *tail = &raft->tail;
    clear_flights(progress);
    progress->probing = true;
    if (reply->index > tail->base) {
        uint64_t hint = MIN(reply->hint, reply->index - 1);
        progress->next = tail_last_within(tail, hint, reply->index_term) + 1;
        progress->nudge = true;
    } else if (progress->copy_base != tail->base) {
        progress->next = tail->base + 1;
        progress->nudge = reply->index < tail->base; /* Then it has not been told yet. */
        progress->copy_base = progress->nudge ? 0 : tail->base;
        progress->hold_ms = 0;
    }
    /* A refusal that was held up may speak of less than has been acknowledged since. */
    progress->match = MIN(progress->match, progress->next - 1);
}

void progress_on_reply(struct raft *raft, struct raft_peer *peer,
                       const struct raft_message *message) {
    if (message->index > raft->tail.last) return;
    struct raft_progress *progress = &peer->progress;
    progress->clogged = message->clogged;
    bool awaited =
        progress->probing ? message->index == progress->next - 1 : message->index > progress->match;
    if (!message->ok && !awaited) return;
    if (message->ok && message->index >= raft->tail.base &&
        message->index_term != tail_term(&raft->tail, message->index))
        return;
    progress->misses = 0;
    progress->retry_ms = 0;
    if (message->ok)
        on_accepted(progress, message);
    else
        on_refused(raft, progress, message);
}

/* Sends the first of count entries that fit one message. */
static void send_append(struct raft *raft, struct raft_peer *peer, const struct raft_entry *entries,
                        size_t count) {
    struct raft_progress *progress = &peer->progress;
    uint64_t before = progress->next - 1;
    size_t bytes = 0;
    count = raft_entries_within(entries, count, raft->config.message_bytes, &bytes);
    core_send(raft, peer,
              (struct raft_message){.kind = RAFT_APPEND,
                                    .oldest = before == raft->tail.base,
                                    .index = before,
                                    .index_term = tail_term(&raft->tail, before),
                                    .commit = raft->commit,
                                    .floor = raft->floor,
                                    .entries = entries,
                                    .count = count});
    progress->nudge = false;
    progress->sent_commit = raft->commit;
    progress->commit_ms = 0;
    if (count == 0) return;
    progress->next += count;
    progress->flight_bytes += bytes;
    VEC_PUSH(&progress->flights, (struct raft_flight){progress->next - 1, bytes});
}

/* Entries that never commit would hold up reads, so for those a clogged voter must find room. */
static bool is_needed(const struct raft *raft, const struct raft_peer *peer) {
    return peer->voter && raft->commit < raft->tail.last && raft_lacks_room(raft);
}

static bool may_stream(const struct raft *raft, const struct raft_peer *peer) {
    const struct raft_progress *progress = &peer->progress;
    if (progress->clogged && !is_needed(raft, peer)) return false;
    return !peer->down && !progress->probing && progress->next > raft->tail.base &&
           progress->next <= raft->tail.last && progress->flights.count < MAX_FLIGHTS &&
           progress->flight_bytes < raft->config.window_bytes;
}

void progress_on_loaded(struct raft *raft, const struct raft_event *event) {
    struct raft_peer *peer = raft_find_peer(raft, event->peer);
    if (!peer || raft->role != RAFT_LEADER || event->term != raft->ballot.term) return;
    peer->progress.loading = false;
    if (event->count == 0 || event->entries[0].index != peer->progress.next) return;
    for (size_t sent = 0; sent < event->count && may_stream(raft, peer);
         sent = peer->progress.next - event->entries[0].index)
        send_append(raft, peer, event->entries + sent, event->count - sent);
}

static void stream(struct raft *raft, struct raft_peer *peer, struct raft_output *out) {
    const struct raft_tail *tail = &raft->tail;
    struct raft_progress *progress = &peer->progress;
    while (may_stream(raft, peer) && progress->next > tail->evicted)
        send_append(raft, peer, tail_entry(tail, progress->next), tail->last - progress->next + 1);
    if (!may_stream(raft, peer) || progress->loading) return;
    progress->loading = true;
    out->loads[out->load_count++] = (struct raft_load){peer->server, progress->next, tail->evicted};
}

/* The commit index rides on the next append, if one comes in time. Nobody waits for a follower to
 * apply data, but a new leader or new members should soon be known to be committed. */
static uint64_t commit_delay_ms(const struct raft *raft, const struct raft_progress *progress) {
    uint64_t last_news = MAX(raft->leading.first, tail_roster(&raft->tail)->index);
    return DIV_CEIL(raft->config.election_ms, progress->sent_commit < last_news ? 8 : 1);
}

static void set_deadlines(struct raft *raft, struct raft_progress *progress) {
    bool is_untold = !progress->probing && progress->sent_commit != raft->commit;
    /* One that is clogged is asked now and then, in case the news of its recovery is lost. */
    bool owes_answer = progress->probing || progress->clogged ||
                       progress->match < raft->tail.last ||
                       (progress->commit < raft->commit && !is_untold);
    unsigned failures = progress->copy_base || progress->clogged ? MAX_DOUBLINGS : progress->misses;
    if (!owes_answer)
        progress->retry_ms = 0;
    else if (!progress->retry_ms)
        progress->retry_ms = raft->now_ms + backoff_ms(raft, failures);
    if (!is_untold)
        progress->commit_ms = 0;
    else if (!progress->commit_ms)
        progress->commit_ms = raft->now_ms + commit_delay_ms(raft, progress);
}

void progress_collect(struct raft *raft, struct raft_peer *peer, struct raft_output *out) {
    struct raft_progress *progress = &peer->progress;
    if (peer->down) { /* It is probed when it comes back. */
        progress->retry_ms = progress->commit_ms = 0;
        return;
    }
    if (progress->next <= raft->tail.base) {
        clear_flights(progress);
        progress->next = raft->tail.base + 1;
        progress->probing = progress->nudge = true;
    }
    stream(raft, peer, out);
    if (progress->nudge) send_append(raft, peer, NULL, 0);
    set_deadlines(raft, progress);
    wake_by(out, progress->retry_ms);
    wake_by(out, progress->commit_ms);
}
