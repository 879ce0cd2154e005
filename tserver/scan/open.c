/* From the request for a new scan to an open scanner. */
#include "base/nowait.h"
#include "tserver/alter.h"
#include "tserver/pressure.h"
#include "tserver/scan/internal.h"
#include "tserver/scan_records.h"

enum {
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

Kudu__TabletError__Code scan_blame(struct error *err, Kudu__TabletError__Code code) {
    /* "Not here" is the one answer that sends both of Kudu's clients on to the leader. */
    if (err->code == ERR_NOT_FOUND || err->code == ERR_NOT_LEADER || err->code == ERR_CANCELLED)
        code = KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND;
    if (err->code == ERR_MISMATCH) code = KUDU__TABLET_ERROR__CODE__MISMATCHED_SCHEMA;
    if (err->code == ERR_TIMEOUT || err->code == ERR_UNAVAILABLE) err->code = ERR_BUSY;
    if (err->code == ERR_IO || err->code == ERR_CORRUPT || err->code == ERR_NO_SPACE)
        code = KUDU__TABLET_ERROR__CODE__UNKNOWN;
    return code;
}

static void refuse(struct opening *opening, struct error *err) {
    scan_refuse(opening->call, scan_blame(err, opening->blame), err);
}

static struct error *open_source(const struct opening *opening, struct tablet *tablet,
                                 const struct scan_spec *spec, struct scan_source *out) {
    *out = (struct scan_source){.tablet = opening->tablet,
                                .snapshot = spec->snapshot,
                                .is_ordered = spec->kind != SCAN_UNORDERED};
    TRY(scanner_open(tablet, spec, &out->scanner));
    out->presentation = scan_request_presentation(opening->call);
    return NULL;
}

static bool reads_latest(const Kudu__NewScan *request) {
    return request->read_mode == KUDU__NEW_SCAN__READ_MODE__LATEST;
}

/* The row is charged until it is a reply, which is charged until it is sent. */
static struct error *try_point(struct opening *opening, struct tablet *tablet,
                               const struct scan_spec *spec, bool *is_answered) {
    struct shard *shard = opening->shard;
    struct scan_source source;
    TRY(scan_reserve(shard, NOWAIT_MAX_BYTES));
    struct error *err = open_source(opening, tablet, spec, &source);
    *is_answered = !err && scan_answer_point(shard, spec, &source, opening->call);
    budget_refund(&shard->tserver->server->calls, NOWAIT_MAX_BYTES);
    return err;
}

static const char *kind_of(const struct scan_call *call, const struct scan_spec *spec) {
    if (call->aggregate) return "aggregate";
    if (call->is_checksum) return "checksum";
    return spec->kind == SCAN_DIFF ? "diff" : spec->kind == SCAN_ORDERED ? "ordered" : "scan";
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
    spec.snapshot = reads_latest(request) ? TIMESTAMP_NEVER : opening->snapshot;

    opening->blame = KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT;
    if (scan_is_point(opening->call, &spec)) {
        spec.limit = MIN(spec.limit, 1); /* No rowset is asked after the one that has the row. */
        bool is_answered = false;
        TRY(try_point(opening, replica->tablet, &spec, &is_answered));
        if (is_answered) return NULL;
        /* A batch is charged at the size asked for, and this one has its row however small that is.
         */
        opening->call->batch_bytes = MAX(opening->call->batch_bytes, MIB);
    }
    struct scan_source source;
    struct scanner_quota *quota = &opening->shard->tserver->scanners;
    TRY(scanner_quota_take(quota, opening->call->rpc->user));
    struct error *err = open_source(opening, replica->tablet, &spec, &source);
    if (err) {
        scanner_quota_return(quota, opening->call->rpc->user);
        return err;
    }
    source.record =
        scan_record_begin(opening->shard, opening->call->rpc, kind_of(opening->call, &spec),
                          opening->tablet, replica->tablet, &spec);
    scan_start(opening->shard, source, opening->call);
    return NULL;
}

static void on_confirmed(void *arg, struct error *err) {
    if (!err) err = open_scanner(arg);
    if (err) refuse(arg, err);
}

struct error *scan_admit(struct shard *shard) {
    if (raft_host_is_quiescing(shard->tserver->server->raft))
        return error_new(ERR_NOT_LEADER, "this tablet server is quiescing, and takes no new scans");
    return pressure_admit_scan(shard->tserver);
}

struct error *scan_reserve(struct shard *shard, size_t bytes) {
    if (budget_try(&shard->tserver->server->calls, bytes)) return NULL;
    return error_new(ERR_BUSY, "too busy: the server's memory budget is full");
}

uint64_t scan_confirm_deadline_ms(const struct shard *shard, const struct rpc_call *call) {
    uint64_t wait_ms = call->method == &RPC_CHECKSUM ? CONFIRM_CHECKSUM_MS : CONFIRM_MS;
    uint64_t give_up_ms = env_now_ms(shard->env) + wait_ms;
    return MIN(call->deadline_ms, give_up_ms);
}

static struct error *confirm_snapshot(struct opening *opening) {
    struct scan_call *call = opening->call;
    const Kudu__NewScan *request = call->new_scan;
    struct shard *shard = opening->shard;
    struct replica *replica;
    TRY(replica_find(shard, opening->tablet, !call->is_checksum, &replica));
    TRY(replica_vet(replica, call->rpc));
    TRY(cold_check_stall(replica));
    call->table = tablet_spec(replica->tablet)->table_id;
    TRY(call->is_checksum ? pressure_admit_scan(shard->tserver) : scan_admit(shard));

    opening->blame = KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT;
    opening->snapshot =
        request->has_snapshot_timestamp ? MAX(request->snapshot_timestamp, 1) : RAFT_READ_NOW;
    server_heed_client_clock(call->tserver->server, request->propagated_timestamp);
    uint64_t give_up_ms = scan_confirm_deadline_ms(shard, call->rpc);
    if (call->is_checksum)
        confirm_on_any_replica(shard, opening->tablet, &opening->snapshot, give_up_ms, on_confirmed,
                               opening);
    else
        raft_group_read(replica->group, reads_latest(request) ? NULL : &opening->snapshot,
                        give_up_ms, on_confirmed, opening);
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
