/* From the request for a new scan to an open scanner. */
#include "rpc/predicates.h"
#include "tserver/pressure.h"
#include "tserver/scan.h"

enum { MAX_SCANS_PER_SHARD = 10000, CONFIRM_MS = 3000 };

/* Lives in the call's arena. */
struct opening {
    struct rpc_call *call;
    const Kudu__NewScan *request;
    struct tserver *tserver;
    struct id tablet;
    struct scan_spec spec;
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

static struct error *check_supported(const Kudu__NewScan *request) {
    const char *missing = NULL;
    if (request->order == KUDU__NEW_SCAN__ORDER__ORDERED || request->has_last_key)
        missing = "ordered (fault-tolerant) scans";
    if (request->has_diff_start_timestamp) missing = "diff scans";
    if (request->format & ~(uint64_t)KUDU__NEW_SCAN__FORMAT__COLUMNAR) missing = "padded rows";
    if (request->n_old_predicates) missing = "range predicates of the deprecated form";
    if (missing) return error_new(ERR_UNSUPPORTED, "%s are not supported", missing);
    if (request->read_mode < KUDU__NEW_SCAN__READ_MODE__LATEST ||
        request->read_mode > KUDU__NEW_SCAN__READ_MODE__YOUR_WRITES)
        return error_new(ERR_INVALID, "read mode %d is unknown", (int)request->read_mode);
    if (request->has_snapshot_timestamp &&
        request->read_mode != KUDU__NEW_SCAN__READ_MODE__SNAPSHOT)
        return error_new(ERR_INVALID,
                         "only a scan that reads at a snapshot may name its timestamp");
    return NULL;
}

static struct error *read_spec(struct opening *opening, const struct schema *table) {
    const Kudu__NewScan *request = opening->request;
    struct arena *arena = &opening->call->arena;
    size_t *columns;
    struct predicate *predicates;
    opening->blame = KUDU__TABLET_ERROR__CODE__INVALID_SCHEMA;
    TRY(projection_from_pb(request->projection, request->n_projection, table, arena, &columns));
    opening->blame = KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC;
    TRY(predicates_from_pb(request->predicates, request->n_predicates, table, arena, &predicates));
    opening->spec = (struct scan_spec){
        .columns = columns,
        .column_count = request->n_projection,
        .predicates = predicates,
        .predicate_count = request->n_predicates,
        .keys = {pb_slice(request->start_key), pb_slice(request->stop_key)},
        .snapshot =
            request->has_snapshot_timestamp ? MAX(request->snapshot_timestamp, 1) : RAFT_READ_NOW,
        .limit = request->has_limit ? request->limit : SCAN_NO_LIMIT,
    };
    return NULL;
}

/* Leadership no longer matters here: the snapshot is confirmed, and this replica holds it. */
static struct error *open_scanner(struct opening *opening) {
    struct shard *shard = shard_of(opening->tserver, opening->tablet);
    struct replica *replica;
    TRY(replica_find(shard, opening->tablet, false, &replica));
    struct scan_spec *spec = &opening->spec;
    if (opening->request->read_mode == KUDU__NEW_SCAN__READ_MODE__LATEST)
        spec->snapshot = TIMESTAMP_NEVER;
    struct scan_source source = {.tablet = opening->tablet,
                                 .columnar = opening->request->format != 0,
                                 .snapshot = spec->snapshot};
    TRY(scanner_open(replica->tablet, spec, &source.scanner));
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(replica->tablet);
    batch_init(&source.batch, schema, spec->columns, spec->column_count);
    scan_start(shard, source, opening->call);
    return NULL;
}

static void on_confirmed(void *arg, struct error *err) {
    if (!err) err = open_scanner(arg);
    if (err) refuse(arg, err);
}

static struct error *confirm_snapshot(struct opening *opening) {
    struct shard *shard = shard_of(opening->tserver, opening->tablet);
    struct replica *replica;
    TRY(replica_find(shard, opening->tablet, true, &replica));
    if (raft_host_is_quiescing(opening->tserver->server->raft))
        return error_new(ERR_NOT_LEADER, "this tablet server is quiescing, and takes no new scans");
    TRY(pressure_admit_scan(opening->tserver));
    if (map_count(&shard->scans) >= MAX_SCANS_PER_SHARD)
        return error_new(ERR_BUSY, "too many scanners are open");
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(replica->tablet);
    TRY(read_spec(opening, schema));

    opening->blame = KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT;
    server_heed_client_clock(opening->tserver->server, opening->request->propagated_timestamp);
    uint64_t give_up_ms = env_now_ms(shard->env) + CONFIRM_MS;
    raft_group_read(replica->group, &opening->spec.snapshot,
                    MIN(opening->call->deadline_ms, give_up_ms), on_confirmed, opening);
    return NULL;
}

static void open_on_shard(void *arg, struct rpc_call *call UNUSED) {
    struct error *err = confirm_snapshot(arg);
    if (err) refuse(arg, err);
}

void scan_open(struct tserver *tserver, struct rpc_call *call) {
    const Kudu__NewScan *request = ((const Kudu__ScanRequest *)call->request)->new_scan;
    struct opening *opening = ARENA_NEW(&call->arena, struct opening, 1);
    *opening = (struct opening){call, request, tserver,
                                .blame = KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC};
    struct error *err = id_parse(pb_slice(request->tablet_id), &opening->tablet)
                            ? check_supported(request)
                            : error_new(ERR_NOT_FOUND, "a tablet's id is 32 hex digits");
    if (err)
        refuse(opening, err);
    else
        server_dispatch(tserver->server, opening->tablet, call, open_on_shard, opening);
}
