/* Open scans: their batches, their sequence numbers and their expiry. */
#include "tserver/scan.h"

#include "rpc/block.h"
#include "rpc/status.h"

enum {
    DEFAULT_BATCH_BYTES = 1 << 20,
    MAX_BATCH_BYTES = 8 << 20,
    MAX_BATCH_ROWS = 1 << 30, /* A row count has no bytes, and travels as an int32. */
    MAX_BATCH_MS = 500,       /* A selective scan answers by then, with what it has. */
};

struct scan {
    struct id id;
    struct shard *shard;
    struct scan_source source;
    char *user;
    uint32_t next_sequence;
    struct timer expiry;
    bool closing; /* No more calls may find it; it ends when the one under way does. */

    /* The call under way, if any. Jobs own all of this, and source, while they run. */
    struct rpc_call *call;
    size_t target_bytes;
    uint64_t reply_by_ms;
    bool more, complete;
    Kudu__ScanReply reply;
};

void scan_refuse(struct rpc_call *call, Kudu__TabletError__Code code, struct error *err) {
    if (err->code == ERR_BUSY) {
        rpc_call_fail(call, err);
        return;
    }
    Kudu__ScanReply reply = KUDU__SCAN_REPLY__INIT;
    reply.error = tablet_error_to_pb(code, err, &call->arena);
    error_free(err);
    rpc_call_reply(call, &reply);
}

static void scan_end(void *arg) {
    struct scan *scan = arg;
    env_timer_stop(scan->shard->env, &scan->expiry);
    map_remove(&scan->shard->scans, id_slice(&scan->id));
    scanner_close(scan->source.scanner);
    batch_release(&scan->source.batch);
    free(scan->user);
    free(scan);
}

static void renew(struct scan *scan) {
    env_timer_start(scan->shard->env, &scan->expiry, scan->shard->tserver->scanner_idle_ms,
                    scan_end, scan);
}

/* One bounded step. The last of a batch also attaches it, which for rows is real work. */
static struct error *read_rows(void *arg) {
    struct scan *scan = arg;
    struct batch *batch = &scan->source.batch;
    TRY(scanner_next(scan->source.scanner, batch, scan->target_bytes, &scan->more));
    scan->complete = !scan->more || batch_size(batch) >= scan->target_bytes ||
                     batch->row_count >= MAX_BATCH_ROWS ||
                     env_now_ms(scan->shard->env) >= scan->reply_by_ms;
    if (!scan->complete) return NULL;
    if (scan->source.columnar) {
        scan->reply.columns = column_block_attach(scan->call, batch);
    } else {
        scan->reply.rows = row_block_attach(scan->call, batch);
        /* A scan may lie idle for a minute, and should hold no batch's worth of memory meanwhile.
         */
        for (size_t i = 0; i < batch->column_count; i++) vector_release(&batch->columns[i]);
        batch_clear(batch);
    }
    return NULL;
}

static void send_batch(struct scan *scan) {
    struct rpc_call *call = scan->call;
    const Kudu__ScanRequest *request = call->request;
    bool goes_on = scan->more && !request->close;
    PB_SET(&scan->reply, more, goes_on);
    PB_SET(&scan->reply, propagated_timestamp,
           hybrid_clock_now(scan->shard->tserver->server->clock));
    if (goes_on) PB_SET(&scan->reply, scanner_id, pb_hex_id(scan->id, &call->arena));
    if (request->new_scan && scan->source.snapshot != TIMESTAMP_NEVER)
        PB_SET(&scan->reply, snapshot_timestamp, scan->source.snapshot);
    rpc_call_reply(call, &scan->reply);
    scan->call = NULL;
    if (goes_on && !scan->closing)
        renew(scan);
    else
        scan_end(scan);
}

static void scan_resume(void *arg, struct error *err) {
    struct scan *scan = arg;
    if (err || scan->complete)
        budget_refund(&scan->shard->tserver->server->calls, scan->target_bytes);
    if (err) {
        /* Not TABLET_NOT_FOUND: rows have gone out, so the client must not quietly start again. */
        if (err->code == ERR_CANCELLED) err->code = ERR_NOT_FOUND;
        struct replica *replica = map_get(&scan->shard->replicas, id_slice(&scan->source.tablet));
        if (replica && err->code == ERR_CORRUPT) replica_fail(replica, error_copy(err));
        scan_refuse(scan->call, KUDU__TABLET_ERROR__CODE__UNKNOWN, err);
        scan_end(scan);
    } else if (scan->complete) {
        send_batch(scan);
    } else {
        env_work(scan->shard->env, LANE_FOREGROUND, read_rows, scan_resume, scan);
    }
}

static void serve_batch(struct scan *scan, struct rpc_call *call) {
    const Kudu__ScanRequest *request = call->request;
    size_t wanted = request->has_batch_bytes ? request->batch_bytes : DEFAULT_BATCH_BYTES;
    env_timer_stop(scan->shard->env, &scan->expiry);
    scan->call = call;
    scan->next_sequence++;
    /* The batch is charged while it is made, so that the calls after it feel it. */
    struct budget *calls = &scan->shard->tserver->server->calls;
    scan->target_bytes = MIN(wanted, MIN(MAX_BATCH_BYTES, calls->limit / 8));
    budget_charge(calls, scan->target_bytes);
    scan->reply_by_ms = env_now_ms(scan->shard->env) + MAX_BATCH_MS;
    scan->complete = wanted == 0;
    scan->reply = (Kudu__ScanReply)KUDU__SCAN_REPLY__INIT;
    scan_resume(scan, NULL);
}

void scan_start(struct shard *shard, struct scan_source source, struct rpc_call *call) {
    struct scan *scan = NEW(struct scan, .id = id_random(shard->env), .shard = shard,
                            .source = source, .user = xstrdup(call->user), .more = true);
    /* The first four bytes of an id choose its loop, so later calls come back to this one. */
    memcpy(scan->id.bytes, source.tablet.bytes, sizeof(uint32_t));
    map_put(&shard->scans, id_slice(&scan->id), scan);
    serve_batch(scan, call);
}

/* An id that does not parse becomes one that no scan has. */
static struct id scanner_id(ProtobufCBinaryData text) {
    struct id id;
    return id_parse(pb_slice(text), &id) ? id : (struct id){{0}};
}

static struct scan *find_scan(struct tserver *tserver, struct id id, const struct rpc_call *call) {
    struct scan *scan = map_get(&shard_of(tserver, id)->scans, id_slice(&id));
    return scan && !scan->closing && strcmp(scan->user, call->user) == 0 ? scan : NULL;
}

static struct error *expired(struct id id) {
    return error_new(ERR_EXPIRED, "scanner %s not found (it may have expired)", id_format(id).text);
}

static void continue_scan(void *arg, struct rpc_call *call) {
    const Kudu__ScanRequest *request = call->request;
    struct id id = scanner_id(request->scanner_id);
    struct scan *scan = find_scan(arg, id, call);
    if (request->close && request->has_batch_bytes && request->batch_bytes == 0) {
        if (scan) scan->closing = true;
        if (scan && !scan->call) scan_end(scan);
        rpc_call_reply(call, NULL);
    } else if (!scan) {
        scan_refuse(call, KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED, expired(id));
    } else if (scan->call || request->sequence != scan->next_sequence) {
        scan_refuse(call, KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SEQUENCE,
                    error_new(ERR_INVALID, "call %u of scanner %s is out of sequence",
                              request->sequence, id_format(id).text));
    } else {
        serve_batch(scan, call);
    }
}

void scan_handle(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    const Kudu__ScanRequest *request = call->request;
    if ((request->new_scan != NULL) == (request->has_scanner_id != 0))
        scan_refuse(
            call, KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC,
            error_new(ERR_INVALID, "a scan call needs either a new scan or a scanner's id"));
    else if (request->new_scan)
        scan_open(tserver, call);
    else
        server_dispatch(tserver->server, scanner_id(request->scanner_id), call, continue_scan, arg);
}

static void keep_alive(void *arg, struct rpc_call *call) {
    struct id id = scanner_id(((const Kudu__KeepAliveRequest *)call->request)->scanner_id);
    struct scan *scan = find_scan(arg, id, call);
    Kudu__KeepAliveReply reply = KUDU__KEEP_ALIVE_REPLY__INIT;
    if (scan && !scan->call) renew(scan);
    if (!scan) {
        struct error *err = expired(id);
        reply.error =
            tablet_error_to_pb(KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED, err, &call->arena);
        error_free(err);
    }
    rpc_call_reply(call, &reply);
}

void scan_handle_keep_alive(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    const Kudu__KeepAliveRequest *request = call->request;
    server_dispatch(tserver->server, scanner_id(request->scanner_id), call, keep_alive, arg);
}
