/* host.c: starts a host, deals incoming packets out to the loops, and watches the log. */
#include "base/log.h"
#include "raft/host/internal.h"

/* Messages beyond this are dropped, as the network might have done. */
#define MAX_INBOX_BYTES (256 * MIB)
#define TICKS_PER_PIN_CHECK 4

struct shard *host_shard(struct raft_host *host, const struct env *loop) {
    CHECK(loop->loop_index < host->shard_count);
    return &host->shards[loop->loop_index];
}

void host_broadcast(struct raft_host *host, struct notice notice) {
    for (size_t i = 0; i < host->shard_count; i++) shard_notify(&host->shards[i], notice);
}

bool host_memory_is_tight(const struct raft_host *host) {
    bool tight = budget_used(host->budget) > host->budget->limit / 2;
    for (const struct budget *outer = host->budget->parent; outer; outer = outer->parent)
        tight |= budget_used(outer) > outer->limit;
    return tight;
}

static void announce(struct raft_host *host, enum notice_kind kind) {
    LOCK_SCOPE(&host->mutex);
    host_broadcast(host, (struct notice){.kind = kind});
}

/* Upkeep */

static void watch_log(struct raft_host *host) {
    struct wal_status status = wal_status(host->wal);
    bool stalled = status.failed || status.waiting_ms >= host->timing.stall_ms;
    if (stalled && !host->stalled && !status.failed)
        log_warn("a write to the log has waited %llu ms; this server gives up leading",
                 (unsigned long long)status.waiting_ms);
    if (stalled != host->stalled) announce(host, stalled ? NOTICE_LOG_STALLED : NOTICE_LOG_MOVING);
    if (status.failed && !host->failed) announce(host, NOTICE_LOG_FAILED);
    host->stalled = stalled;
    host->failed = status.failed;
}

static void press_pins(struct raft_host *host) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct wal_pin *pins = NULL;
    size_t count = wal_pins(host->wal, &arena, &pins);
    LOCK_SCOPE(&host->mutex);
    for (size_t i = 0; i < count; i++) {
        struct shard *home = map_get(&host->homes, id_slice(&pins[i].group));
        struct notice notice = {.kind = NOTICE_PINNED, .id = pins[i].group, .index = pins[i].index};
        if (home) shard_notify(home, notice);
    }
}

static void tick(void *arg) {
    struct raft_host *host = arg;
    env_timer_start(host->shards[0].env, &host->ticker, host->timing.heartbeat_ms, tick, host);
    peers_tick(host);
    watch_log(host);
    if (++host->ticks % TICKS_PER_PIN_CHECK == 0) press_pins(host);
}

/* Start-up */

static void ceiling_raised(void *arg) {
    announce(arg, NOTICE_CEILING);
}

static struct raft_timing with_defaults(struct raft_timing timing) {
    if (!timing.heartbeat_ms) timing.heartbeat_ms = 250;
    if (!timing.silence_ms) timing.silence_ms = 2000;
    if (!timing.election_ms) timing.election_ms = 200;
    if (!timing.stall_ms) timing.stall_ms = 5000;
    if (!timing.copy_hold_ms) timing.copy_hold_ms = 600000;
    return timing;
}

struct error *raft_host_open(struct env *env, const struct raft_host_options *options,
                             struct raft_host **out) {
    CHECK(!id_is_zero(options->server) && options->budget && options->transport.send);
    struct wal *wal = NULL;
    struct wal_options sizes = {.segment_size = options->segment_bytes,
                                .target_size = options->log_bytes};
    TRY(wal_open(env, options->log_dir, &sizes, &wal));
    struct raft_host *host = xcalloc(1, sizeof *host);
    host->self = (struct raft_member){.server = options->server, .address = options->address};
    host->boot = env_random(env) | 1;
    host->timing = with_defaults(options->timing);
    host->transport = options->transport;
    host->budget = options->budget;
    host->wal = wal;
    host->clock = hybrid_clock_new(env, wal, ceiling_raised, host);
    host->shard_count = env->loop_count;
    host->shards = xcalloc(host->shard_count, sizeof *host->shards);
    for (size_t i = 0; i < host->shard_count; i++) {
        host->shards[i].host = host;
        host->shards[i].env = env_loop(env, i);
    }
    env_post(host->shards[0].env, tick, host);
    *out = host;
    return NULL;
}

struct hybrid_clock *raft_host_clock(struct raft_host *host) {
    return host->clock;
}

/* Receiving */

/* One group's message within a packet. */
struct parcel {
    struct id group;
    struct slice bytes;
};

struct parcels {
    struct parcel *items;
    size_t count, capacity;
};

static struct error *split_packet(struct reader *in, struct parcels *parcels) {
    struct raft_entries entries = {0};
    struct error *err = NULL;
    while (!err && in->rest.size > 0) {
        struct parcel parcel = {.bytes = in->rest};
        struct raft_message message;
        err = packet_read_message(in, NULL, &parcel.group, &message, &entries);
        parcel.bytes.size -= in->rest.size;
        VEC_PUSH(parcels, parcel);
    }
    VEC_RELEASE(&entries);
    return err;
}

static struct error *deliver(struct raft_host *host, struct blob_slice packet,
                             struct parcels *parcels) {
    struct reader in = {.rest = packet.bytes};
    struct packet_header header;
    TRY(packet_read_header(&in, &header));
    if (!id_equal(header.to, host->self.server))
        return error_new(ERR_INVALID, "it is for server %s, and this is %s",
                         id_format(header.to).text, id_format(host->self.server).text);
    TRY(split_packet(&in, parcels));

    LOCK_SCOPE(&host->mutex);
    TRY(peers_hear(host, &header));
    hybrid_clock_hear(host->clock, header.from, header.clock, header.wall_us);
    VEC_EACH (parcel, parcels) {
        struct shard *home = map_get(&host->homes, id_slice(&parcel->group));
        /* A resignation is acknowledged with its heartbeat, so it must not be dropped. */
        if (!home || (home->inbox_bytes > MAX_INBOX_BYTES && !header.heartbeat)) continue;
        home->inbox_bytes += sizeof(struct notice) + parcel->bytes.size;
        shard_notify(home, (struct notice){.kind = NOTICE_MESSAGE,
                                           .id = header.from,
                                           .message = {blob_ref(packet.blob), parcel->bytes}});
    }
    return NULL;
}

struct error *raft_host_receive(struct raft_host *host, struct blob_slice message) {
    struct parcels parcels = {0};
    struct error *err = deliver(host, message, &parcels);
    VEC_RELEASE(&parcels);
    return error_wrap(err, "refused a Raft message");
}

/* Which groups there are. A claim keeps other loops off a group's part of the log. */

struct error *host_claim(struct shard *shard, struct id group) {
    struct raft_host *host = shard->host;
    LOCK_SCOPE(&host->mutex);
    if (map_get(&host->homes, id_slice(&group)))
        return error_new(ERR_EXISTS, "group %s is open, or still closing", id_format(group).text);
    map_put(&host->homes, id_slice(&group), shard);
    if (!host->started) map_put(&host->tried, id_slice(&group), shard);
    return NULL;
}

void host_unclaim(struct raft_host *host, struct id group) {
    LOCK_SCOPE(&host->mutex);
    map_remove(&host->homes, id_slice(&group));
}

bool host_has_started(struct raft_host *host) {
    LOCK_SCOPE(&host->mutex);
    return host->started;
}

struct removal {
    struct shard *shard;
    struct id group;
    done_fn *done;
    void *arg;
};

static void removal_finish(void *arg, struct error *err) {
    struct removal *removal AUTO_FREE = arg;
    host_unclaim(removal->shard->host, removal->group);
    err = error_wrap(err, "could not remove group %s", id_format(removal->group).text);
    if (removal->done)
        removal->done(removal->arg, err);
    else
        log_failure(LOG_WARN, err, "the log keeps a group that nobody opened");
}

static void removal_start(void *arg) {
    struct removal *removal = arg;
    wal_remove(removal->shard->host->wal, removal->shard->env,
               (struct wal_replica){.group = removal->group}, removal_finish, removal);
}

void host_forget(struct shard *shard, struct id group, done_fn *done, void *arg) {
    env_post(shard->env, removal_start, NEW(struct removal, shard, group, done, arg));
}

void raft_host_remove(struct raft_host *host, struct env *loop, struct id group, done_fn *done,
                      void *arg) {
    struct error *err = host_claim(host_shard(host, loop), group);
    if (err)
        env_post_done(loop, done, arg, err);
    else
        host_forget(host_shard(host, loop), group, done, arg);
}

void raft_host_drop_unopened(struct raft_host *host) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct id *groups = NULL;
    size_t count = wal_list(host->wal, &arena, &groups);
    LOCK_SCOPE(&host->mutex);
    if (host->started) return;
    host->started = true;
    for (size_t i = 0; i < count; i++) {
        if (map_get(&host->tried, id_slice(&groups[i]))) continue;
        map_put(&host->homes, id_slice(&groups[i]), &host->shards[0]);
        host_forget(&host->shards[0], groups[i], NULL, NULL);
    }
    map_release(&host->tried);
}
