/* The replies to Scan and Checksum calls. */
#include "rpc/status.h"
#include "tserver/scan/internal.h"

void scan_refuse(struct scan_call *call, Kudu__TabletError__Code code, struct error *err) {
    if (err->code == ERR_BUSY) {
        rpc_call_fail(call->rpc, err);
        return;
    }
    rpc_call_count_refusal(call->rpc, err);
    Kudu__ScanReply scan = KUDU__SCAN_REPLY__INIT;
    Kudu__ChecksumReply checksum = KUDU__CHECKSUM_REPLY__INIT;
    scan.error = checksum.error = tablet_error_to_pb(code, err, &call->rpc->arena);
    error_free(err);
    rpc_call_reply(call->rpc, call->is_checksum ? (const void *)&checksum : &scan);
}

struct scan_reply *scan_reply_new(const struct scan_call *call) {
    struct scan_reply *reply = xcalloc(1, sizeof *reply);
    Kudu__ScanMetrics *metrics = pb_new(&reply->arena, &kudu__scan_metrics__descriptor);
    if (call->is_checksum) {
        reply->checksum = pb_new(&reply->arena, &kudu__checksum_reply__descriptor);
        reply->checksum->metrics = metrics;
        PB_SET(reply->checksum, checksum, call->checksum);
        PB_SET(reply->checksum, rows, 0);
        if (call->all_columns) PB_SET(reply->checksum, version, call->version);
    } else {
        reply->scan = pb_new(&reply->arena, &kudu__scan_reply__descriptor);
        reply->scan->metrics = metrics;
    }
    return reply;
}

static Kudu__ScanMetrics *metrics_of(const struct scan_reply *reply) {
    return reply->scan ? reply->scan->metrics : reply->checksum->metrics;
}

static void move_vector(struct vector *vectors, size_t from, size_t to) {
    struct vector moved = vectors[from];
    for (; from > to; from--) vectors[from] = vectors[from - 1];
    for (; from < to; from++) vectors[from] = vectors[from + 1];
    vectors[to] = moved;
}

void scan_reply_add(struct scan_reply *reply, const struct presentation *presentation,
                    struct batch *batch) {
    size_t place = presentation->deleted_place, last = batch->column_count - 1;
    reply->rows += batch->row_count;
    reply->bytes += batch_size(batch);
    if (place != SIZE_MAX) move_vector(batch->columns, last, place);
    switch (presentation->form) {
    case AS_ROWS:
        reply->scan->rows =
            row_block_pack(batch, presentation->padding, &reply->arena, &reply->sidecars);
        break;
    case AS_COLUMNS:
        reply->scan->columns = column_block_pack(batch, &reply->arena, &reply->sidecars);
        break;
    case AS_CHECKSUM:
        reply->checksum->checksum += batch_checksum(batch);
        reply->checksum->rows += (int64_t)batch->row_count;
        break;
    }
    if (place != SIZE_MAX) move_vector(batch->columns, place, last);
    batch_clear(batch);
}

/* Rounded up to the clock's next tick, since clients take 0 for "not measured". */
static int64_t nanoseconds(uint64_t duration_us) {
    return (int64_t)(duration_us + 1) * 1000;
}

void scan_reply_finish(struct scan_reply *reply, const struct scan_progress *progress) {
    PB_SET(metrics_of(reply), bytes_read, (int64_t)reply->bytes);
    PB_SET(metrics_of(reply), queued_ns, nanoseconds(progress->queued_us));
    PB_SET(metrics_of(reply), total_ns, nanoseconds(progress->total_us));
    bool more = progress->scanner != NULL, has_snapshot = progress->snapshot != TIMESTAMP_NEVER;
    ProtobufCBinaryData id = more ? pb_hex_id(*progress->scanner, &reply->arena) : pb_text("");
    if (reply->checksum) {
        PB_SET(reply->checksum, more, more);
        if (more) PB_SET(reply->checksum, scanner_id, id);
        if (has_snapshot) PB_SET(reply->checksum, snapshot_timestamp, progress->snapshot);
        return;
    }
    PB_SET(reply->scan, more, more);
    if (more) PB_SET(reply->scan, scanner_id, id);
    if (has_snapshot) PB_SET(reply->scan, snapshot_timestamp, progress->snapshot);
    PB_SET(reply->scan, propagated_timestamp, progress->now);
    if (progress->last_key)
        PB_SET(reply->scan, last_key, pb_bytes(arena_copy(&reply->arena, *progress->last_key)));
}

void scan_reply_send(const struct scan_reply *reply, struct scan_call *call) {
    sidecars_attach(&reply->sidecars, call->rpc);
    rpc_call_reply(call->rpc, reply->scan ? (const void *)reply->scan : reply->checksum);
}

void scan_reply_free(struct scan_reply *reply) {
    if (!reply) return;
    sidecars_release(&reply->sidecars);
    arena_release(&reply->arena);
    free(reply);
}
