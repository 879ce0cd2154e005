#include "tserver/heartbeat.h"

#include "base/log.h"
#include "server/boot.h"
#include "server/disks.h"
#include "server/levels.h"
#include "server/members.h"
#include "tserver/contacts.h"
#include "tserver/grants.h"

enum {
    BEAT_MS = 1000,
    FIRST_RETRY_MS = 50,
    CALL_TIMEOUT_MS = 5000,
    FRESH_MS = 500, /* The time of day in a slower reply is stale, though better than none. */
};

/* One contact, and what it has yet to be told. */
struct listener {
    struct heartbeats *heartbeats;
    struct contact *contact;
    struct timer next;
    bool awake; /* The contact is wanted, or was at the last beat. */
    bool calling, urgent, needs_full;
    bool has_told_time;
    struct map changed; /* Tablet ids, as a set. Not kept while needs_full. */
    uint64_t sent_ms;
    uint64_t retry_ms; /* 0 while it answers. */
};

struct departed_use {
    struct id tablet;
    uint64_t generation;
};

struct heartbeats {
    struct server *server;
    struct env *env;
    char *rack;
    uint64_t boot_id, serial;
    bool started;
    struct map reports; /* Tablet id -> struct report. */
    VEC(struct departed_use) departed;
    struct contacts contacts;
    struct heard_policy policy;
    VEC(struct listener *) listeners; /* One for each contact, once started. */
};

static void beat(void *arg);

static void plan_beat(struct listener *listener) {
    if (listener->calling || !listener->awake) return;
    uint64_t delay_ms = listener->urgent ? 0 : BEAT_MS;
    if (listener->retry_ms) delay_ms = listener->retry_ms;
    env_timer_start(listener->heartbeats->env, &listener->next, delay_ms, beat, listener);
}

static void start_afresh(struct listener *listener) {
    listener->needs_full = listener->urgent = true;
    plan_beat(listener);
}

static void wake_wanted(struct heartbeats *heartbeats) {
    const struct contacts *contacts = &heartbeats->contacts;
    for (size_t i = 0; heartbeats->started && i < contacts->all.count; i++) {
        if (i == heartbeats->listeners.count)
            VEC_PUSH(&heartbeats->listeners,
                     NEW(struct listener, heartbeats, .contact = contacts->all.items[i]));
        struct listener *listener = heartbeats->listeners.items[i];
        if (listener->awake || !contacts_is_wanted(contacts, listener->contact)) continue;
        listener->awake = true;
        listener->retry_ms = 0;
        start_afresh(listener);
    }
}

static void on_joined(void *arg) {
    struct heartbeats *heartbeats = arg;
    VEC_EACH (listener, &heartbeats->listeners) start_afresh(*listener);
}

static struct error *accept_reply(struct listener *listener, const Puku__HeartbeatReply *reply) {
    struct server *server = listener->heartbeats->server;
    if (!id_equal(listener->contact->cluster, identity_cluster(server->identity))) return NULL;
    if (reply->wants_full) listener->needs_full = listener->urgent = true;
    bool fresh = env_now_ms(server->env) - listener->sent_ms <= FRESH_MS;
    if (reply->has_wall_us && (fresh || !listener->has_told_time)) {
        hybrid_clock_witness(server->clock, listener->contact->master, reply->wall_us);
        listener->has_told_time = true;
    }
    hybrid_clock_pass(server->clock, reply->timestamp);
    bool should_tell;
    TRY(heard_policy_update(&listener->heartbeats->policy, server, reply, listener->sent_ms,
                            &should_tell));
    listener->urgent |= should_tell;
    for (size_t i = 0; i < reply->n_found_peers; i++) {
        struct raft_members found;
        TRY(members_from_pb(&reply->found_peers[i], 1, &found));
        raft_host_peer_found(server->raft, found.items[0].server, &found.items[0].address);
    }
    return NULL;
}

/* Comes first, so that a new server does not join a cluster that it is too old for. */
static struct error *heed_levels(struct server *server, const Puku__HeartbeatReply *reply) {
    struct id cluster = identity_cluster(server->identity);
    bool is_own = slice_equal(pb_slice(reply->cluster_id), id_slice(&cluster));
    if (!reply->levels)
        return level_range_check(claim_of(server).range, LEVEL_FIRST, "this server");
    if (is_own ? levels_heed(server, reply->levels->cluster, reply->levels->aim)
               : !id_is_zero(cluster) || levels_prepare(server, reply->levels->cluster))
        return NULL;
    return error_new(ERR_UNSUPPORTED, "this server is too old for its cluster");
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct listener *listener = arg;
    struct contacts *contacts = &listener->heartbeats->contacts;
    struct address_text master = address_format(&listener->contact->address);
    if (!err) err = heed_levels(listener->heartbeats->server, reply->message);
    if (err) contacts_miss(listener->contact);
    if (!err) err = contacts_hear(contacts, listener->contact, reply->message);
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
    wake_wanted(listener->heartbeats);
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
    if (report->stalled) PB_SET(pb, stalled, true);
    if (report->state != PUKU__REPLICA_REPORT__STATE__RUNNING) return pb;
    if (report->resigned) PB_SET(pb, resigned, true);
    if (report->sealed) PB_SET(pb, sealed, true);
    PB_SET(pb, term, report->term);
    PB_SET(pb, leads, report->leads);
    if (report->members.size) PB_SET(pb, members, pb_bytes(report->members));
    PB_SET(pb, version, report->version);
    PB_SET(pb, rows, report->rows);
    PB_SET(pb, bytes, report->bytes);
    if (report->cold.size)
        CHECK(!pb_decode(&puku__cold_report__descriptor, report->cold, arena, (void **)&pb->cold));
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

static void add_departed(const struct heartbeats *heartbeats, Puku__HeartbeatRequest *request,
                         struct arena *arena) {
    request->departed =
        pb_new_list(arena, &puku__departed_use__descriptor, heartbeats->departed.count);
    VEC_EACH (use, &heartbeats->departed) {
        Puku__DepartedUse *pb = request->departed[request->n_departed++];
        pb->tablet_id = pb_id(&use->tablet);
        pb->generation = use->generation;
    }
}

static void add_lost_peers(struct server *server, Puku__HeartbeatRequest *request,
                           struct arena *arena) {
    struct id *lost;
    request->n_lost_peers = raft_host_lost_peers(server->raft, arena, &lost);
    request->lost_peers = ARENA_NEW(arena, ProtobufCBinaryData, request->n_lost_peers);
    for (size_t i = 0; i < request->n_lost_peers; i++) request->lost_peers[i] = pb_id(&lost[i]);
}

static void send_heartbeat(struct listener *listener) {
    struct heartbeats *heartbeats = listener->heartbeats;
    struct server *server = heartbeats->server;
    struct arena arena CLEANUP(arena_release) = {0};
    struct id cluster = identity_cluster(server->identity);
    struct address_text address = address_format(&server->address);

    Puku__HeartbeatRequest request = PUKU__HEARTBEAT_REQUEST__INIT;
    request.server_id = pb_id(&server->id);
    if (!id_is_zero(cluster)) PB_SET(&request, cluster_id, pb_id(&cluster));
    request.boot_id = heartbeats->boot_id;
    PB_SET(&request, serial, ++heartbeats->serial);
    request.address = address.text;
    request.rack = heartbeats->rack;
    PB_SET(&request, quiescing, raft_host_is_quiescing(server->raft));
    request.levels = levels_to_pb(server, 0, &arena);
    request.full = listener->needs_full;
    add_reports(listener, &request, &arena);
    add_departed(heartbeats, &request, &arena);
    disks_report(server->disks, &request, &arena);
    add_lost_peers(server, &request, &arena);
    PB_SET(&request, wall_us, env_wall_us(heartbeats->env));
    PB_SET(&request, timestamp, hybrid_clock_latest(server->clock));
    heard_policy_report(&heartbeats->policy, &request);
    listener->sent_ms = env_now_ms(heartbeats->env);
    rpc_channel_call(server_channel(server, heartbeats->env, &listener->contact->address),
                     &RPC_HEARTBEAT, &request, (struct rpc_options){.timeout_ms = CALL_TIMEOUT_MS},
                     on_reply, listener);
    map_release(&listener->changed);
    listener->needs_full = listener->urgent = false;
    listener->calling = true;
}

static void beat(void *arg) {
    struct listener *listener = arg;
    listener->awake = contacts_is_wanted(&listener->heartbeats->contacts, listener->contact);
    if (listener->awake)
        send_heartbeat(listener);
    else
        listener->needs_full = true;
}

static struct error *accept_summons(struct heartbeats *heartbeats,
                                    const Puku__SummonRequest *request) {
    struct id cluster = identity_cluster(heartbeats->server->identity);
    if (id_is_zero(cluster) || !slice_equal(pb_slice(request->cluster_id), id_slice(&cluster)))
        return error_new(ERR_INVALID, "this server is not of that cluster");
    struct raft_members masters;
    TRY(masters_from_pb(request->masters, &masters));
    contacts_learn(&heartbeats->contacts, &masters);
    wake_wanted(heartbeats);
    if (!request->wants_beat) return NULL;
    VEC_EACH (listener, &heartbeats->listeners) {
        (*listener)->urgent = true;
        plan_beat(*listener);
    }
    return NULL;
}

static void answer_summons(void *arg, struct rpc_call *call) {
    struct error *err = accept_summons(arg, call->request);
    if (err)
        rpc_call_fail(call, err);
    else
        rpc_call_reply(call, NULL);
}

static void handle_summons(void *arg, struct rpc_call *call) {
    struct heartbeats *heartbeats = arg;
    server_dispatch(heartbeats->server, (struct id){0}, call, answer_summons, heartbeats);
}

struct heartbeats *heartbeats_new(struct server *server, const char *rack) {
    struct heartbeats *heartbeats =
        NEW(struct heartbeats, .server = server, .env = env_loop(server->env, 0),
            .rack = rack ? xstrdup(rack) : NULL,
            .boot_id = boot_id_from(raft_host_lineage(server->raft), env_random(server->env)));
    heartbeats->contacts = (struct contacts){
        .server = server, .env = heartbeats->env, .joined = on_joined, .arg = heartbeats};
    contacts_load(&heartbeats->contacts);
    rpc_server_add(server->rpc, &(struct rpc_handler){&RPC_SUMMON, handle_summons}, 1, 0,
                   heartbeats);
    return heartbeats;
}

uint64_t heartbeats_boot_id(const struct heartbeats *heartbeats) {
    return heartbeats->boot_id;
}

static void start_beating(void *arg) {
    struct heartbeats *heartbeats = arg;
    heartbeats->started = true;
    wake_wanted(heartbeats);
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
    VEC_EACH (each, &heartbeats->listeners) {
        struct listener *listener = *each;
        if (!listener->needs_full) map_put(&listener->changed, key, listener);
        if (!change->urgent || listener->urgent) continue;
        listener->urgent = true;
        plan_beat(listener);
    }
}

static struct slice copy_to(char **next, struct slice bytes) {
    copy_bytes(*next, bytes.data, bytes.size);
    *next += bytes.size;
    return slice_of(*next - bytes.size, bytes.size);
}

void heartbeats_update(struct heartbeats *heartbeats, const struct report *report, bool urgent) {
    size_t failure_size = report->failure ? strlen(report->failure) + 1 : 0;
    struct report *copy =
        xmalloc(sizeof *copy + report->members.size + report->cold.size + failure_size);
    *copy = *report;
    char *next = (char *)(copy + 1);
    copy->members = copy_to(&next, report->members);
    copy->cold = copy_to(&next, report->cold);
    if (report->failure) copy->failure = memcpy(next, report->failure, failure_size);
    env_post(heartbeats->env, apply_change,
             NEW(struct change, heartbeats, report->tablet, copy, urgent));
}

void heartbeats_remove(struct heartbeats *heartbeats, struct id tablet) {
    env_post(heartbeats->env, apply_change, NEW(struct change, heartbeats, tablet, NULL, true));
}

struct departure {
    struct heartbeats *heartbeats;
    struct departed_use use;
    int change;
};

static void count_departed(void *arg) {
    struct departure *departure AUTO_FREE = arg;
    struct heartbeats *heartbeats = departure->heartbeats;
    if (departure->change > 0) {
        VEC_PUSH(&heartbeats->departed, departure->use);
        return;
    }
    struct departed_use *use = heartbeats->departed.items;
    while (!id_equal(use->tablet, departure->use.tablet) ||
           use->generation != departure->use.generation)
        use++;
    *use = heartbeats->departed.items[--heartbeats->departed.count];
}

void heartbeats_count_departed(struct heartbeats *heartbeats, struct id tablet, uint64_t generation,
                               int change) {
    env_post(heartbeats->env, count_departed,
             NEW(struct departure, heartbeats, {tablet, generation}, change));
}
