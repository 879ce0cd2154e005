/* From the request for a new scan to an open scanner. */
#include "tserver/alter.h"
#include "tserver/pressure.h"
#include "tserver/scan/internal.h"

enum {
    MAX_SCANS_PER_SHARD = 10000,
    CONFIRM_MS = 3000,           /* A client is then told "too busy", and comes back. */
    CONFIRM_CHECKSUM_MS = 30000, /* Kudu's tool does not. */
};

/* Lives in the call's arena. */
struct opening {
    struct scan_call *call;
    struct shard *shard;
    struct id tablet;
    uint64_t snapshot;
    Kudu__TabletError__Code blame; /* What to call a failure of the step under way. */
};

static void refuse(struct opening *opening, struct error *err) {
    Kudu__TabletError__Code code = opening->blame;
    /* "Not here" is the one answer that sends both of Kudu's clients on to the leader. */
    if (err->code == ERR_NOT_FOUND || err->code == ERR_NOT_LEADER || err->code == ERR_CANCELLED)
        code = KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND;
    if (err->code == ERR_MISMATCH) code = KUDU__TABLET_ERROR__CODE__MISMATCHED_SCHEMA;
    if (err->code == ERR_TIMEOUT || err->code == ERR_UNAVAILABLE) err->code = ERR_BUSY;
    if (err->code == ERR_IO || err->code == ERR_CORRUPT || err->code == ERR_NO_SPACE)
        code = KUDU__TABLET_ERROR__CODE__UNKNOWN;
    scan_refuse(opening->call, code, err);
}

/* Leadership no longer matters here: the snapshot is confirmed, and this replica holds it. Only now
 * are names looked up, since only now has the replica surely applied every finished alter. */
static struct error *open_scanner(struct opening *opening) {
    const Kudu__NewScan *request = opening->call->new_scan;
    struct replica *replica;
    TRY(replica_find(opening->shard, opening->tablet, false, &replica));
    TRY(alter_check_defined(replica));
    struct tablet_definition table CLEANUP(tablet_definition_release) =
        tablet_definition(replica->tablet);
    opening->call->version = table.version;
    struct scan_spec spec;
    TRY(scan_request_read(opening->call, table.schema, &spec, &opening->blame));
    bool is_latest = request->read_mode == KUDU__NEW_SCAN__READ_MODE__LATEST;
    spec.snapshot = is_latest ? TIMESTAMP_NEVER : opening->snapshot;

    opening->blame = KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT;
    struct scan_source source = {.tablet = opening->tablet,
                                 .snapshot = spec.snapshot,
                                 .is_ordered = spec.kind != SCAN_UNORDERED};
    TRY(scanner_open(replica->tablet, &spec, &source.scanner));
    source.presentation = scan_request_presentation(opening->call);
    scan_start(opening->shard, source, opening->call);
    return NULL;
}

static void on_confirmed(void *arg, struct error *err) {
    if (!err) err = open_scanner(arg);
    if (err) refuse(arg, err);
}

static struct error *admit(const struct opening *opening) {
    struct tserver *tserver = opening->shard->tserver;
    if (!opening->call->is_checksum && raft_host_is_quiescing(tserver->server->raft))
        return error_new(ERR_NOT_LEADER, "this tablet server is quiescing, and takes no new scans");
    if (map_count(&opening->shard->scans) >= MAX_SCANS_PER_SHARD)
        return error_new(ERR_BUSY, "too many scanners are open");
    return pressure_admit_scan(tserver);
}

static struct error *confirm_snapshot(struct opening *opening) {
    const struct scan_call *call = opening->call;
    const Kudu__NewScan *request = call->new_scan;
    struct replica *replica;
    TRY(replica_find(opening->shard, opening->tablet, !call->is_checksum, &replica));
    TRY(admit(opening));

    opening->blame = KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT;
    opening->snapshot =
        request->has_snapshot_timestamp ? MAX(request->snapshot_timestamp, 1) : RAFT_READ_NOW;
    server_heed_client_clock(call->tserver->server, request->propagated_timestamp);
    uint64_t give_up_ms =
        env_now_ms(opening->shard->env) + (call->is_checksum ? CONFIRM_CHECKSUM_MS : CONFIRM_MS);
    give_up_ms = MIN(call->rpc->deadline_ms, give_up_ms);
    if (call->is_checksum)
        confirm_on_any_replica(opening->shard, opening->tablet, &opening->snapshot, give_up_ms,
                               on_confirmed, opening);
    else
        raft_group_read(replica->group, &opening->snapshot, give_up_ms, on_confirmed, opening);
    return NULL;
}

static void open_on_shard(void *arg, struct rpc_call *call UNUSED) {
    struct error *err = confirm_snapshot(arg);
    if (err) refuse(arg, err);
}

void scan_open(struct scan_call *call) {
    struct opening *opening = ARENA_NEW(&call->rpc->arena, struct opening, 1);
    *opening = (struct opening){call, .blame = KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC};
    struct error *err = id_parse(pb_slice(call->new_scan->tablet_id), &opening->tablet)
                            ? scan_request_check(call->new_scan)
                            : error_new(ERR_NOT_FOUND, "a tablet's id is 32 hex digits");
    if (err) {
        refuse(opening, err);
        return;
    }
    opening->shard = shard_of(call->tserver, opening->tablet);
    server_dispatch(call->tserver->server, opening->tablet, call->rpc, open_on_shard, opening);
}
