/* shard.c: one loop's turns. */
#include "raft/host/internal.h"

/* What this loop has to say to one server. Never freed. */
struct route {
    struct peer *peer;
    struct packet packet;
    struct link filled;
    bool is_filled;
};

static void take_turn(void *arg);

static void post_turn(struct shard *shard) {
    if (!atomic_exchange(&shard->turn_posted, true)) env_post(shard->env, take_turn, shard);
}

void shard_notify(struct shard *shard, struct notice notice) {
    VEC_PUSH(&shard->inbox, notice);
    post_turn(shard);
}

void shard_mark_dirty(struct raft_group *group) {
    if (group->is_dirty) return;
    group->is_dirty = true;
    list_push(&group->shard->dirty, &group->dirty);
    post_turn(group->shard);
}

void shard_await_ceiling(struct raft_group *group) {
    if (!group->is_unvouched) list_push(&group->shard->unvouched, &group->unvouched);
    group->is_unvouched = true;
}

void shard_drop(struct raft_group *group) {
    struct shard *shard = group->shard;
    if (group->is_dirty) list_remove(&shard->dirty, &group->dirty);
    if (group->is_unvouched) list_remove(&shard->unvouched, &group->unvouched);
    map_remove(&shard->groups, id_slice(&group->replica.group));
}

/* Sending */

static void send_packet(struct shard *shard, struct route *route) {
    if (route->packet.size == 0) return;
    peers_send(shard->host, shard->env, route->peer, &route->packet, &(struct packet_header){0});
}

void shard_send(struct shard *shard, struct id group, const struct raft_message *message) {
    struct route *route = map_get(&shard->routes, id_slice(&message->peer));
    if (!route) {
        route = NEW(struct route, .peer = peers_find(shard->host, message->peer));
        CHECK(route->peer); /* It is a member, or it has written to us. */
        map_put(&shard->routes, id_slice(&message->peer), route);
    }
    packet_add(&route->packet, group, message);
    if (route->packet.size >= PACKET_BYTES) send_packet(shard, route);
    if (!route->is_filled) list_push(&shard->filled, &route->filled);
    route->is_filled = true;
}

/* Notices */

static void receive(struct shard *shard, const struct notice *notice) {
    struct reader in = {.rest = notice->message.bytes};
    struct raft_message message;
    struct id id;
    CHECK(!packet_read_message(&in, notice->message.blob, &id, &message, &shard->decoded));
    message.peer = notice->id;
    struct raft_group *group = map_get(&shard->groups, id_slice(&id));
    if (group && message.count > 0 && !trouble_admit_append(group, &message)) group = NULL;
    if (group && message.clogged) trouble_hear(group, &message);
    if (group) group_step(group, (struct raft_event){.kind = RAFT_MESSAGE, .message = &message});
    if (group && message.count > 0) apply_settle_budget(group);
    budget_refund(shard->host->budget, notice_weight(notice->message.bytes));
    blob_unref(notice->message.blob);
}

static void step_all(struct shard *shard, enum raft_event_kind kind, struct id peer) {
    MAP_EACH (entry, &shard->groups)
        group_step(entry->value, (struct raft_event){.kind = kind, .peer = peer});
}

static void wake_unvouched(struct shard *shard) {
    for (struct raft_group *group;
         (group = LIST_POP(&shard->unvouched, struct raft_group, unvouched));) {
        group->is_unvouched = false;
        shard_mark_dirty(group);
    }
}

static void fail_all(struct shard *shard) {
    MAP_EACH (entry, &shard->groups)
        group_fail(entry->value, error_new(ERR_IO, "the server's log has failed"));
}

static void press(struct shard *shard, const struct notice *notice) {
    struct raft_group *group = map_get(&shard->groups, id_slice(&notice->id));
    if (group) group_pinned(group, notice->index, notice->keep);
}

static void heed(struct shard *shard, const struct notice *notice) {
    switch (notice->kind) {
    case NOTICE_MESSAGE: receive(shard, notice); break;
    case NOTICE_PEER_DOWN: step_all(shard, RAFT_PEER_DOWN, notice->id); break;
    case NOTICE_PEER_UP: step_all(shard, RAFT_PEER_UP, notice->id); break;
    case NOTICE_PINNED: press(shard, notice); break;
    case NOTICE_CEILING: wake_unvouched(shard); break;
    case NOTICE_QUIESCE:
        MAP_EACH (entry, &shard->groups) group_heed_quiescing(entry->value);
        break;
    case NOTICE_LOG_FAILED: fail_all(shard); break;
    case NOTICE_TROUBLE: trouble_heed_all(shard); break;
    }
}

static void empty_inbox(struct shard *shard) {
    mutex_lock(&shard->host->mutex);
    struct notices taken = shard->inbox;
    shard->inbox = shard->taken;
    shard->taken = taken;
    mutex_unlock(&shard->host->mutex);
    VEC_EACH (notice, &shard->taken) heed(shard, notice);
    shard->taken.count = 0;
}

static bool has_work(struct shard *shard) {
    LOCK_SCOPE(&shard->host->mutex);
    return shard->inbox.count > 0 || shard->dirty.count > 0;
}

/* Groups that become dirty during their own callbacks wait for the next turn, so that the loop's
 * other work is not starved. */
static void take_turn(void *arg) {
    struct shard *shard = arg;
    empty_inbox(shard);
    for (size_t left = shard->dirty.count; left > 0; left--) {
        struct raft_group *group = LIST_POP(&shard->dirty, struct raft_group, dirty);
        group->is_dirty = false;
        group_turn(group);
    }
    for (struct route *route; (route = LIST_POP(&shard->filled, struct route, filled));) {
        route->is_filled = false;
        send_packet(shard, route);
    }
    shard->turn_posted = false;
    if (has_work(shard)) post_turn(shard);
}
