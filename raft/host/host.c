/* host.c: starts a host, deals incoming packets out to the loops, and watches the log. */
#include "raft/host/internal.h"

#define TICKS_PER_PIN_CHECK 4

struct shard *host_shard(struct raft_host *host, const struct env *loop) {
    CHECK(loop->loop_index < host->shard_count);
    return &host->shards[loop->loop_index];
}

void host_broadcast(struct raft_host *host, struct notice notice) {
    for (size_t i = 0; i < host->shard_count; i++) shard_notify(&host->shards[i], notice);
}

bool host_memory_is_tight(const struct raft_host *host) {
    return budget_used(host->budget) > host->budget->limit / 2;
}

static void announce(struct raft_host *host, enum notice_kind kind) {
    LOCK_SCOPE(&host->mutex);
    host_broadcast(host, (struct notice){.kind = kind});
}

void raft_host_quiesce(struct raft_host *host, bool quiescing) {
    if (atomic_exchange(&host->quiescing, quiescing) != quiescing) announce(host, NOTICE_QUIESCE);
}

bool raft_host_is_quiescing(struct raft_host *host) {
    return host->quiescing;
}

bool raft_host_is_handing_over(struct raft_host *host, struct env *loop) {
    MAP_EACH (entry, &host_shard(host, loop)->groups) {
        const struct raft_group *group = entry->value;
        if (group_is_running(group) && raft_may_hand_over(&group->core)) return true;
    }
    return false;
}

/* Upkeep */

static void tick(void *arg) {
    struct raft_host *host = arg;
    env_timer_start(host->shards[0].env, &host->ticker, host->timing.heartbeat_ms, tick, host);
    peers_tick(host);
    trouble_watch_log(host);
    if (++host->ticks % TICKS_PER_PIN_CHECK == 0) homes_press(host);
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
                                .target_size = options->log_bytes,
                                .reserve_size = options->reserve_bytes};
    TRY(wal_open(env, options->log_dir, &sizes, &wal));
    struct raft_host *host = xcalloc(1, sizeof *host);
    host->self = (struct raft_member){.server = options->server, .address = options->address};
    host->boot = env_random(env) | 1;
    host->timing = with_defaults(options->timing);
    host->transport = options->transport;
    host->budget = options->budget;
    host->wal = wal;
    host->clock = hybrid_clock_new(env, wal, options->wary_clock, ceiling_raised, host);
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
    bool has_entries;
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
        parcel.has_entries = message.count > 0;
        VEC_PUSH(parcels, parcel);
    }
    VEC_RELEASE(&entries);
    return err;
}

/* What does not fit is dropped, as the network might have done. Proposals may fill the budget to
 * its limit, and free it only if followers take entries and leaders hear answers: hence the
 * margins. */
static bool has_room(const struct budget *budget, const struct parcel *parcel) {
    size_t over = MAX(budget_used(budget), budget->limit) - budget->limit;
    return over <=
           (parcel->has_entries ? budget->limit / 4 : budget->limit / 4 + RAFT_MAX_MESSAGE + MIB);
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
        bool needed = header.heartbeat && !parcel->has_entries;
        if (!home || !(needed || has_room(host->budget, parcel))) continue;
        budget_charge(host->budget, notice_weight(parcel->bytes));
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
