/* A scan of one key, which is how Kudu's clients look a row up. If its pages are cached and its
 * row is narrow, the loop answers it at once: it needs no worker, and leaves no scanner to be found
 * again. */
#include "base/nowait.h"
#include "storage/rowset/cells.h"
#include "tserver/meters.h"
#include "tserver/scan/internal.h"

enum { MAX_SPARE_BYTES = 256 << 10 };

struct point {
    struct scanner *scanner;
    struct batch batch;
    bool more;
};

static bool pins_column(const struct scan_spec *spec, size_t column) {
    for (size_t i = 0; i < spec->predicate_count; i++) {
        const struct predicate *predicate = &spec->predicates[i];
        if (predicate->column == column && predicate->kind == PREDICATE_IN &&
            predicate->value_count == 1)
            return true;
    }
    return false;
}

bool scan_is_point(const struct scan_call *call, const struct scan_spec *spec) {
    if (spec->kind != SCAN_UNORDERED || spec->marks_deleted || call->is_checksum ||
        call->aggregate || call->batch_bytes == 0)
        return false;
    for (size_t column = 0; column < spec->schema->key_count; column++)
        if (!pins_column(spec, column)) return spec->limit == 0;
    return true;
}

/* Made afresh, a row's vectors would cost more than its cells. */
static struct batch lend_batch(struct shard *shard, const struct scan_spec *spec) {
    while (shard->spare_vectors.count < spec->column_count)
        VEC_PUSH(&shard->spare_vectors, (struct vector){0});
    for (size_t i = 0; i < spec->column_count; i++)
        vector_retype(&shard->spare_vectors.items[i], scan_spec_column(spec, i));
    return (struct batch){shard->spare_vectors.items, spec->column_count, 0};
}

static void trim_spare_vectors(struct shard *shard) {
    size_t bytes = 0;
    VEC_EACH (vector, &shard->spare_vectors)
        bytes += vector->values.capacity + vector->bytes.capacity;
    if (bytes <= MAX_SPARE_BYTES) return;
    VEC_EACH (vector, &shard->spare_vectors) vector_release(vector);
}

static struct error *read_row(void *arg) {
    struct point *point = arg;
    return scanner_next(point->scanner, &point->batch, MIB, &point->more);
}

static void send_row(struct shard *shard, const struct scan_source *source, struct scan_call *call,
                     struct batch *batch) {
    struct scan_reply *reply = scan_reply_new(call);
    scan_reply_add(reply, &source->presentation, batch);
    uint64_t now_us = env_now_us(shard->env);
    meters_end_scan(shard, source->tablet, call->rpc, reply->rows, reply->bytes, now_us);
    struct scan_progress progress = {.snapshot = source->snapshot,
                                     .now = hybrid_clock_now(shard->tserver->server->clock),
                                     .total_us = now_us - call->rpc->arrived_us};
    scan_reply_finish(reply, &progress);
    scan_reply_send(reply, call);
    scan_reply_free(reply);
}

bool scan_answer_point(struct shard *shard, const struct scan_spec *spec,
                       const struct scan_source *source, struct scan_call *call) {
    struct point point = {source->scanner, lend_batch(shard, spec), false};
    struct error *err = NULL;
    bool is_whole = nowait_run(read_row, &point, &err) && !err && !point.more;
    error_free(err); /* The longer way meets it again, and knows what to make of it. */
    if (is_whole) send_row(shard, source, call, &point.batch);
    trim_spare_vectors(shard);
    scanner_close(point.scanner);
    free(source->presentation.padding);
    return is_whole;
}
