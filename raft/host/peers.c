/* peers.c: heartbeats between servers, which stand in for those of all their groups.
 *
 * A follower may trust its leader in silence because every way of ceasing to lead shows here: the
 * server falls silent, its connection closes, its boot id changes, or it resigns the group, and
 * repeats that in each heartbeat until it is acknowledged. */
#include "base/log.h"
#include "raft/host/internal.h"

#define MAX_PEERS 4096 /* That may introduce themselves. */

struct resignation {
    struct id group;
    uint64_t term, serial;
};

static unsigned silence_ticks(const struct raft_host *host) {
    return MAX(DIV_CEIL(host->timing.silence_ms, host->timing.heartbeat_ms), 2);
}

/* Sending, on the first loop unless said */

/* On any loop. */
void peers_send(struct raft_host *host, struct env *loop, struct peer *peer, struct packet *packet,
                struct packet_header *header) {
    mutex_lock(&host->mutex);
    struct raft_member to = peer->member;
    mutex_unlock(&host->mutex);
    header->to = to.server;
    header->from = host->self.server;
    header->address = host->self.address;
    header->boot = host->boot;
    header->clock = hybrid_clock_latest(host->clock);
    header->wall_us = env_wall_us(loop);
    struct packet_parts parts CLEANUP(packet_parts_release) = packet_finish(packet, header);
    host->transport.send(host->transport.arg, loop, &to, parts.items, parts.count);
}

static void send_heartbeat(struct raft_host *host, struct peer *peer) {
    struct packet packet CLEANUP(packet_release) = {0};
    mutex_lock(&host->mutex);
    struct packet_header header = {.heartbeat = true,
                                   .watching = peer->watchers > 0,
                                   .resigned = peer->resigned,
                                   .heard_boot = peer->boot,
                                   .heard_resigned = peer->heard_resigned};
    MAP_EACH (entry, &peer->resignations) {
        const struct resignation *resignation = entry->value;
        packet_add(&packet, resignation->group,
                   &(struct raft_message){.kind = RAFT_RESIGN, .term = resignation->term});
    }
    mutex_unlock(&host->mutex);
    peers_send(host, host->shards[0].env, peer, &packet, &header);
}

static void send_urgent(void *arg) {
    struct raft_host *host = arg;
    VEC(struct peer *) due = {0};
    mutex_lock(&host->mutex);
    host->urgent_posted = false;
    MAP_EACH (entry, &host->peers) {
        struct peer *peer = entry->value;
        if (peer->urgent) VEC_PUSH(&due, peer);
        peer->urgent = false;
    }
    mutex_unlock(&host->mutex);
    VEC_EACH (peer, &due) send_heartbeat(host, *peer);
    VEC_RELEASE(&due);
}

/* Under the mutex */

static void hurry(struct raft_host *host, struct peer *peer) {
    peer->urgent = true;
    if (!host->urgent_posted) env_post(host->shards[0].env, send_urgent, host);
    host->urgent_posted = true;
}

static void set_down(struct raft_host *host, struct peer *peer, bool down, const char *why) {
    if (peer->down == down) return;
    peer->down = down;
    if (peer->boot && peer->watchers > 0)
        log_info("server %s at %s %s", id_format(peer->member.server).text,
                 address_format(&peer->member.address).text, why);
    host_broadcast(host, (struct notice){.kind = down ? NOTICE_PEER_DOWN : NOTICE_PEER_UP,
                                         .id = peer->member.server});
}

static struct peer *find_or_add(struct raft_host *host, struct id server) {
    struct peer *peer = map_get(&host->peers, id_slice(&server));
    if (peer) return peer;
    peer = NEW(struct peer, .member.server = server);
    map_put(&host->peers, id_slice(&server), peer);
    return peer;
}

static void hear_heartbeat(struct raft_host *host, struct peer *peer,
                           const struct packet_header *header) {
    if (header->watching && peer->watched_ticks == 0) hurry(host, peer);
    if (header->watching) peer->watched_ticks = silence_ticks(host);
    peer->heard_resigned = MAX(peer->heard_resigned, header->resigned);
    if (header->heard_boot != host->boot) return;
    MAP_EACH (entry, &peer->resignations) {
        const struct resignation *resignation = entry->value;
        if (resignation->serial <= header->heard_resigned)
            free(map_remove(&peer->resignations, entry->key));
    }
}

struct error *peers_hear(struct raft_host *host, const struct packet_header *header) {
    if (map_count(&host->peers) >= MAX_PEERS && !map_get(&host->peers, id_slice(&header->from)))
        return error_new(ERR_INVALID, "%d servers are known already", MAX_PEERS);
    struct peer *peer = find_or_add(host, header->from);
    bool was_heard = peer->boot == header->boot && !peer->down;
    if (peer->boot != header->boot) {
        if (peer->boot) set_down(host, peer, true, "has restarted");
        peer->boot = header->boot;
        peer->heard_resigned = 0;
        peer->watched_ticks = 0;
    }
    if (!was_heard && header->address.host[0]) peer->member.address = header->address;
    peer->silent_ticks = 0;
    set_down(host, peer, false, "is up");
    if (header->heartbeat) hear_heartbeat(host, peer, header);
    return NULL;
}

/* These take the mutex */

void peers_tick(struct raft_host *host) {
    mutex_lock(&host->mutex);
    MAP_EACH (entry, &host->peers) {
        struct peer *peer = entry->value;
        peer->urgent |= peer->watchers > 0 || peer->watched_ticks > 0;
        if (peer->watched_ticks > 0) peer->watched_ticks--;
        if (peer->watchers > 0 && !peer->down && ++peer->silent_ticks > silence_ticks(host))
            set_down(host, peer, true, "has fallen silent");
    }
    mutex_unlock(&host->mutex);
    send_urgent(host);
}

void raft_host_peer_lost(struct raft_host *host, struct id server) {
    LOCK_SCOPE(&host->mutex);
    struct peer *peer = map_get(&host->peers, id_slice(&server));
    if (peer) set_down(host, peer, true, "is out of reach");
}

static bool is_lost(const struct peer *peer) {
    return peer->down || !peer->boot;
}

size_t raft_host_lost_peers(struct raft_host *host, struct arena *arena, struct id **servers) {
    LOCK_SCOPE(&host->mutex);
    size_t count = 0;
    *servers = ARENA_NEW(arena, struct id, map_count(&host->peers));
    MAP_EACH (entry, &host->peers) {
        const struct peer *peer = entry->value;
        if (peer->watchers > 0 && is_lost(peer)) (*servers)[count++] = peer->member.server;
    }
    return count;
}

void raft_host_peer_found(struct raft_host *host, struct id server, const struct address *address) {
    LOCK_SCOPE(&host->mutex);
    struct peer *peer = map_get(&host->peers, id_slice(&server));
    if (!peer || !is_lost(peer)) return;
    peer->found = true;
    if (address_equal(&peer->member.address, address)) return;
    log_info("server %s has moved to %s", id_format(server).text, address_format(address).text);
    peer->member.address = *address;
    hurry(host, peer);
}

struct peer *peers_find(struct raft_host *host, struct id server) {
    LOCK_SCOPE(&host->mutex);
    return map_get(&host->peers, id_slice(&server));
}

bool peers_locate(struct raft_host *host, struct id server, struct raft_member *out) {
    LOCK_SCOPE(&host->mutex);
    const struct peer *peer = map_get(&host->peers, id_slice(&server));
    if (peer) *out = (struct raft_member){server, peer->member.address, .voter = true};
    return peer;
}

struct address raft_host_locate(struct raft_host *host, const struct raft_member *member) {
    struct raft_member found;
    bool known = peers_locate(host, member->server, &found) && found.address.host[0];
    return known ? found.address : member->address;
}

struct peer *peers_watch(struct raft_host *host, struct id server, const struct address *address,
                         bool *down) {
    LOCK_SCOPE(&host->mutex);
    struct peer *peer = find_or_add(host, server);
    bool located = (peer->boot || peer->found) && peer->member.address.host[0];
    if (address && !located) peer->member.address = *address;
    if (peer->watchers++ == 0) {
        peer->silent_ticks = 0;
        hurry(host, peer);
    }
    *down = peer->down;
    return peer;
}

void peers_unwatch(struct raft_host *host, struct peer *peer) {
    LOCK_SCOPE(&host->mutex);
    peer->watchers--;
}

void peers_resign(struct raft_host *host, struct peer *peer, struct id group, uint64_t term) {
    LOCK_SCOPE(&host->mutex);
    struct resignation *resignation = NEW(struct resignation, group, term, ++peer->resigned);
    free(map_put(&peer->resignations, id_slice(&group), resignation));
    hurry(host, peer);
}
