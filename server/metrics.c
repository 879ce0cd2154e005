#include "server/metrics.h"

#include "raft/inspect.h"
#include "rpc/tls.h"
#include "server/disks.h"

void server_memory_uses(const struct server *server, struct memory_use *out) {
    out[0] = (struct memory_use){"calls", budget_used(&server->calls), server->calls.limit};
    out[1] = (struct memory_use){"log", budget_used(&server->entries), server->entries.limit};
}

void metrics_put_memory(struct metrics *out, const struct memory_use *uses, size_t count) {
    metrics_begin_gauge(out, "puku_memory_used_bytes", "What a share of --memory holds.");
    for (size_t i = 0; i < count; i++)
        metrics_sample(out, LABELS("use", uses[i].name), (double)uses[i].used);
    metrics_begin_gauge(out, "puku_memory_limit_bytes", "The size of that share.");
    for (size_t i = 0; i < count; i++)
        metrics_sample(out, LABELS("use", uses[i].name), (double)uses[i].limit);
}

static void put_process(struct metrics *out, const struct server *server) {
    const char *role = server->identity->role == SERVER_MASTER ? "master" : "tserver";
    metrics_begin_gauge(out, "puku_server_info", "Always 1. Its labels say what this server is.");
    metrics_sample(out,
                   LABELS("role", role, "version", PUKU_VERSION, "id", id_format(server->id).text,
                          "address", address_format(&server->address).text),
                   1);
    metrics_gauge(out, "puku_start_time_seconds", "When this server started, since 1970.",
                  (double)server->started_wall_us / 1e6);
    if (server->gate.tls)
        metrics_gauge(out, "puku_certificate_expiry_time_seconds",
                      "When its certificate or one above it expires, since 1970.",
                      (double)tls_expiry_s(server->gate.tls));
}

static const char *cause_of(enum error_code code) {
    switch (code) {
    case ERR_INVALID: return "invalid";
    case ERR_NOT_FOUND: return "not_found";
    case ERR_EXISTS: return "exists";
    case ERR_UNSUPPORTED: return "unsupported";
    case ERR_MISMATCH: return "mismatch";
    case ERR_EXPIRED: return "expired";
    case ERR_BUSY: return "busy";
    case ERR_NOT_LEADER: return "not_leader";
    case ERR_UNAVAILABLE: return "unavailable";
    case ERR_NETWORK: return "network";
    case ERR_TIMEOUT: return "timeout";
    case ERR_CANCELLED: return "cancelled";
    case ERR_IO: return "io";
    case ERR_NO_SPACE: return "no_space";
    case ERR_CORRUPT: return "corrupt";
    case ERR_IMMUTABLE: return "immutable";
    case ERR_UNAUTHENTICATED: return "unauthenticated";
    case ERR_DENIED: return "denied";
    }
    UNREACHABLE();
}

static void put_calls(struct metrics *out, const struct server *server) {
    struct rpc_server_stats stats = rpc_server_stats(server->rpc);
    metrics_gauge(out, "puku_connections", "Open connections from clients and other servers.",
                  (double)stats.connections);
    metrics_counter(out, "puku_connections_accepted_total", "Connections so far, refused ones too.",
                    stats.accepted);
    metrics_counter(out, "puku_connections_refused_total", "Connections that were one too many.",
                    stats.turned_away);
    metrics_counter(out, "puku_authentication_failures_total",
                    "Connections and HTTP requests whose credentials were refused.",
                    stats.failed_authentications +
                        http_server_failed_authentications(server->http));
    metrics_begin_counter(out, "puku_refusals_total", "Calls that were answered with an error.");
    for (enum error_code code = ERR_INVALID; code <= ERR_LAST; code++)
        metrics_sample(out, LABELS("cause", cause_of(code)), (double)stats.refusals[code]);
}

static void put_raft(struct metrics *out, const struct server *server) {
    struct raft_stats stats = raft_stats(server->raft);
    metrics_counter(out, "puku_elections_total", "Elections in which one of its replicas stood.",
                    stats.elections);
    metrics_counter(out, "puku_elections_won_total", "Those that it won, hand-overs included.",
                    stats.elections_won);
    metrics_gauge(out, "puku_log_bytes", "The size of the log on disk.", (double)stats.log_bytes);
    metrics_gauge(out, "puku_log_wait_seconds", "How long the oldest write to the log has waited.",
                  (double)stats.log_waiting_ms / 1000);
    metrics_histogram(out, "puku_log_sync_duration_seconds", "Each fdatasync of the log.",
                      &stats.syncs);
}

static double size_of(const struct disk *disk) {
    return (double)disk_size(disk);
}

static double free_bytes_of(const struct disk *disk) {
    return (double)disk_free_bytes(disk);
}

static const char *contents_of(struct disks *disks, const struct disk *disk) {
    return disk == disks_log(disks) ? "log" : "data";
}

static void put_each_disk(struct metrics *out, struct disks *disks,
                          double (*read)(const struct disk *disk)) {
    for (size_t i = 0; i < disks_count(disks); i++) {
        const struct disk *disk = disks_at(disks, i);
        metrics_sample(out, LABELS("path", disk_path(disk), "holds", contents_of(disks, disk)),
                       read(disk));
    }
}

static void put_disks(struct metrics *out, struct disks *disks) {
    static const char *const states[] = {[DISK_SOUND] = "sound",
                                         [DISK_FULL] = "full",
                                         [DISK_HUNG] = "hung",
                                         [DISK_FAILED] = "failed"};
    metrics_begin_gauge(out, "puku_disk_size_bytes", "Of the disk under a folder; 0 if unknown.");
    put_each_disk(out, disks, size_of);
    metrics_begin_gauge(out, "puku_disk_free_bytes", "Of the disk under a folder.");
    put_each_disk(out, disks, free_bytes_of);
    metrics_begin_gauge(out, "puku_disk_state", "1 for the state that a folder's disk is in.");
    for (size_t i = 0; i < disks_count(disks); i++) {
        const struct disk *disk = disks_at(disks, i);
        enum disk_state now = disk_state(disk);
        for (enum disk_state state = DISK_SOUND; state <= DISK_FAILED; state++)
            metrics_sample(out,
                           LABELS("path", disk_path(disk), "holds", contents_of(disks, disk),
                                  "state", states[state]),
                           state == now);
    }
}

void metrics_reply(struct metrics *out, const struct server *server, struct http_call *call) {
    put_process(out, server);
    put_calls(out, server);
    put_raft(out, server);
    put_disks(out, server->disks);
    http_call_reply(call, 200, METRICS_CONTENT_TYPE, buffer_slice(&out->text));
    buffer_release(&out->text);
}
