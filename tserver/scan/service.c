/* The handlers, which take each call to the shard of its tablet or scanner. */
#include "rpc/inspect.h"
#include "rpc/lookup.h"
#include "rpc/status.h"
#include "tserver/scan.h"
#include "tserver/scan/internal.h"

enum { DEFAULT_BATCH_BYTES = 1 << 20 };

/* An id that does not parse becomes one that no scan has. */
static struct id scanner_id(ProtobufCBinaryData text) {
    struct id id;
    return id_parse(pb_slice(text), &id) ? id : (struct id){{0}};
}

static void continue_on_shard(void *arg, struct rpc_call *rpc UNUSED) {
    struct scan_call *call = arg;
    scan_continue(shard_of(call->tserver, call->scanner), call);
}

/* id is NULL if the request names no scanner. */
static void route(struct scan_call parsed, const ProtobufCBinaryData *id) {
    struct scan_call *call = ARENA_NEW(&parsed.rpc->arena, struct scan_call, 1);
    *call = parsed;
    if ((call->new_scan != NULL) == (id != NULL)) {
        scan_refuse(
            call, KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC,
            error_new(ERR_INVALID, "a scan call needs either a new scan or a scanner's id"));
    } else if (id) {
        call->scanner = scanner_id(*id);
        server_dispatch(call->tserver->server, call->scanner, call->rpc, continue_on_shard, call);
    } else {
        scan_open(call);
    }
}

static void handle_scan(void *arg, struct rpc_call *rpc) {
    const Kudu__ScanRequest *request = rpc->request;
    struct scan_call call = {
        .rpc = rpc,
        .tserver = arg,
        .new_scan = request->new_scan,
        .sequence = request->sequence,
        .batch_bytes = request->has_batch_bytes ? request->batch_bytes : DEFAULT_BATCH_BYTES,
        .close = request->close,
    };
    route(call, request->has_scanner_id ? &request->scanner_id : NULL);
}

static void handle_checksum(void *arg, struct rpc_call *rpc) {
    const Kudu__ChecksumRequest *request = rpc->request;
    const Kudu__ChecksumRequest__Continuation *next = request->continuation;
    struct scan_call call = {
        .rpc = rpc,
        .tserver = arg,
        .is_checksum = true,
        .all_columns = request->all_columns,
        .new_scan = request->new_scan,
        .sequence = request->sequence,
        .batch_bytes = request->has_batch_bytes ? request->batch_bytes : DEFAULT_BATCH_BYTES,
        .close = request->close,
        .checksum = next ? next->checksum : 0,
    };
    route(call, next ? &next->scanner_id : NULL);
}

static void handle_aggregate(void *arg, struct rpc_call *rpc) {
    const Puku__AggregateRequest *request = rpc->request;
    struct scan_call call = {
        .rpc = rpc,
        .tserver = arg,
        .new_scan = request->scan,
        .aggregate = request,
        .batch_bytes = request->batch_bytes,
    };
    route(call, NULL);
}

static void keep_alive_on_shard(void *arg, struct rpc_call *call) {
    struct id id = scanner_id(((const Kudu__KeepAliveRequest *)call->request)->scanner_id);
    Kudu__KeepAliveReply reply = KUDU__KEEP_ALIVE_REPLY__INIT;
    struct error *err = scan_keep_alive(shard_of(arg, id), id, call);
    if (error_is(err, ERR_UNAVAILABLE)) {
        rpc_call_fail(call, err);
        return;
    }
    if (err)
        reply.error =
            tablet_error_to_pb(KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED, err, &call->arena);
    error_free(err);
    rpc_call_reply(call, &reply);
}

static void handle_keep_alive(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    const Kudu__KeepAliveRequest *request = call->request;
    server_dispatch(tserver->server, scanner_id(request->scanner_id), call, keep_alive_on_shard,
                    arg);
}

void scan_add_service(struct tserver *tserver) {
    static const struct rpc_handler handlers[] = {
        {&RPC_SCAN, handle_scan},
        {&RPC_LOOKUP, lookup_handle},
        {&RPC_CHECKSUM, handle_checksum},
        {&RPC_KEEP_ALIVE, handle_keep_alive},
        {&RPC_SPLIT_KEY_RANGE, split_handle},
        {&RPC_CONFIRM_READ, confirm_handle},
        {&RPC_PROBE, probe_handle},
        {&RPC_AGGREGATE, handle_aggregate},
    };
    rpc_server_add(tserver->server->rpc, handlers, COUNT_OF(handlers),
                   TSERVER_FEATURE_PREDICATES | TSERVER_FEATURE_PADDING | TSERVER_FEATURE_COLUMNAR |
                       TSERVER_FEATURE_BLOOM,
                   tserver);
}
