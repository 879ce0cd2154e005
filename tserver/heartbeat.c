#include "tserver/heartbeat.h"

#include "base/log.h"

enum { BEAT_MS = 1000, FIRST_RETRY_MS = 50, CALL_TIMEOUT_MS = 5000 };

/* One master, and what it has yet to be told. */
struct listener {
    struct heartbeats *heartbeats;
    const struct address *address;
    struct timer next;
    bool calling, urgent, needs_full;
    struct map changed; /* Tablet ids, as a set. Not kept while needs_full. */
    uint64_t retry_ms;  /* 0 while it answers. */
};

struct heartbeats {
    struct server *server;
    struct env *env;
    char *rack;
    uint64_t boot_id;
    bool started, joining;
    struct id cluster;  /* Being recorded, while joining. */
    struct map reports; /* Tablet id -> struct report. */
    struct listener *listeners;
};

static void beat(void *arg);

static void plan_beat(struct listener *listener) {
    if (listener->calling || !listener->heartbeats->started) return;
    uint64_t delay_ms = listener->urgent ? 0 : BEAT_MS;
    if (listener->retry_ms) delay_ms = listener->retry_ms;
    env_timer_start(listener->heartbeats->env, &listener->next, delay_ms, beat, listener);
}

static struct error *record_cluster(void *arg) {
    struct heartbeats *heartbeats = arg;
    return identity_join(heartbeats->server->identity, heartbeats->cluster);
}

static void on_cluster_recorded(void *arg, struct error *err) {
    struct heartbeats *heartbeats = arg;
    heartbeats->joining = false;
    log_failure(LOG_WARN, err, "could not record the cluster's id");
}

static struct error *accept_reply(struct listener *listener, const Puku__HeartbeatReply *reply) {
    struct heartbeats *heartbeats = listener->heartbeats;
    struct id cluster;
    TRY(id_from_pb(reply->cluster_id, &cluster));
    if (reply->wants_full) listener->needs_full = listener->urgent = true;
    if (heartbeats->joining || !id_is_zero(identity_cluster(heartbeats->server->identity)))
        return NULL;
    heartbeats->joining = true;
    heartbeats->cluster = cluster;
    env_work(heartbeats->env, LANE_BACKGROUND, record_cluster, on_cluster_recorded, heartbeats);
    return NULL;
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct listener *listener = arg;
    struct address_text master = address_format(listener->address);
    if (!err) err = accept_reply(listener, reply->message);
    listener->calling = false;
    if (err) {
        /* Servers may start in any order, so only an absence that lasts is worth a line. */
        bool lasting = listener->retry_ms < BEAT_MS && 2 * listener->retry_ms >= BEAT_MS;
        log_failure(lasting ? LOG_WARN : LOG_DEBUG, err, "cannot report to master %s, still trying",
                    master.text);
        listener->needs_full = true;
        listener->retry_ms = MIN(MAX(2 * listener->retry_ms, FIRST_RETRY_MS), BEAT_MS);
    } else {
        if (listener->retry_ms == BEAT_MS) log_info("reporting to master %s again", master.text);
        listener->retry_ms = 0;
    }
    plan_beat(listener);
}

static Puku__ReplicaReport *report_to_pb(const struct report *report, struct arena *arena) {
    Puku__ReplicaReport *pb = pb_new(arena, &puku__replica_report__descriptor);
    pb->tablet_id = pb_id(&report->tablet);
    pb->state = report->state;
    if (report->joined) PB_SET(pb, joined, report->joined);
    pb->failure = (char *)report->failure;
    if (report->copy_bytes) {
        PB_SET(pb, copied_bytes, report->copied_bytes);
        PB_SET(pb, copy_bytes, report->copy_bytes);
    }
    if (report->state != PUKU__REPLICA_REPORT__STATE__RUNNING) return pb;
    if (report->stalled) PB_SET(pb, stalled, true);
    PB_SET(pb, term, report->term);
    PB_SET(pb, leads, report->leads);
    if (report->members.size) PB_SET(pb, members, pb_bytes(report->members));
    PB_SET(pb, version, report->version);
    PB_SET(pb, rows, report->rows);
    PB_SET(pb, bytes, report->bytes);
    return pb;
}

static void add_reports(const struct listener *listener, Puku__HeartbeatRequest *request,
                        struct arena *arena) {
    const struct map *reports = &listener->heartbeats->reports;
    const struct map *wanted = request->full ? reports : &listener->changed;
    request->replicas = ARENA_NEW(arena, Puku__ReplicaReport *, map_count(wanted));
    request->removed = ARENA_NEW(arena, ProtobufCBinaryData, map_count(wanted));
    MAP_EACH (entry, wanted) {
        const struct report *report = map_get(reports, entry->key);
        if (report)
            request->replicas[request->n_replicas++] = report_to_pb(report, arena);
        else
            request->removed[request->n_removed++] = pb_bytes(entry->key);
    }
}

static void beat(void *arg) {
    struct listener *listener = arg;
    struct heartbeats *heartbeats = listener->heartbeats;
    struct server *server = heartbeats->server;
    struct arena arena CLEANUP(arena_release) = {0};
    struct id cluster = identity_cluster(server->identity);
    struct address_text address = address_format(&server->address);

    Puku__HeartbeatRequest request = PUKU__HEARTBEAT_REQUEST__INIT;
    request.server_id = pb_id(&server->id);
    if (!id_is_zero(cluster)) PB_SET(&request, cluster_id, pb_id(&cluster));
    request.boot_id = heartbeats->boot_id;
    request.address = address.text;
    request.rack = heartbeats->rack;
    PB_SET(&request, quiescing, raft_host_is_quiescing(server->raft));
    request.full = listener->needs_full;
    add_reports(listener, &request, &arena);
    rpc_channel_call(server_channel(server, heartbeats->env, listener->address), &RPC_HEARTBEAT,
                     &request, (struct rpc_options){.timeout_ms = CALL_TIMEOUT_MS}, on_reply,
                     listener);
    map_release(&listener->changed);
    listener->needs_full = listener->urgent = false;
    listener->calling = true;
}

struct heartbeats *heartbeats_new(struct server *server, const char *rack) {
    struct heartbeats *heartbeats =
        NEW(struct heartbeats, .server = server, .env = env_loop(server->env, 0),
            .rack = rack ? xstrdup(rack) : NULL, .boot_id = env_random(server->env),
            .listeners = xcalloc(server->master_count, sizeof(struct listener)));
    for (size_t i = 0; i < server->master_count; i++)
        heartbeats->listeners[i] =
            (struct listener){heartbeats, &server->masters[i], .needs_full = true};
    return heartbeats;
}

static void start_beating(void *arg) {
    struct heartbeats *heartbeats = arg;
    heartbeats->started = true;
    for (size_t i = 0; i < heartbeats->server->master_count; i++) beat(&heartbeats->listeners[i]);
}

void heartbeats_start(struct heartbeats *heartbeats) {
    env_post(heartbeats->env, start_beating, heartbeats);
}

struct change {
    struct heartbeats *heartbeats;
    struct id tablet;
    struct report *report; /* NULL: the replica is gone. */
    bool urgent;
};

static void apply_change(void *arg) {
    struct change *change AUTO_FREE = arg;
    struct heartbeats *heartbeats = change->heartbeats;
    struct slice key = id_slice(&change->tablet);
    free(change->report ? map_put(&heartbeats->reports, key, change->report)
                        : map_remove(&heartbeats->reports, key));
    for (size_t i = 0; i < heartbeats->server->master_count; i++) {
        struct listener *listener = &heartbeats->listeners[i];
        if (!listener->needs_full) map_put(&listener->changed, key, listener);
        if (!change->urgent || listener->urgent) continue;
        listener->urgent = true;
        plan_beat(listener);
    }
}

void heartbeats_update(struct heartbeats *heartbeats, const struct report *report, bool urgent) {
    size_t failure_size = report->failure ? strlen(report->failure) + 1 : 0;
    struct report *copy = xmalloc(sizeof *copy + report->members.size + failure_size);
    *copy = *report;
    copy_bytes(copy + 1, report->members.data, report->members.size);
    copy->members = slice_of(copy + 1, report->members.size);
    if (report->failure)
        copy->failure =
            memcpy((char *)(copy + 1) + report->members.size, report->failure, failure_size);
    env_post(heartbeats->env, apply_change,
             NEW(struct change, heartbeats, report->tablet, copy, urgent));
}

void heartbeats_remove(struct heartbeats *heartbeats, struct id tablet) {
    env_post(heartbeats->env, apply_change, NEW(struct change, heartbeats, tablet, NULL, true));
}
