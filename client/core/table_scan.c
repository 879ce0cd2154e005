/* table_scan.c: a scan first plans, then lets a few readers each take one tablet after another.
 *
 * 1. The plan misses no range: the master is asked again whenever the predicates reach into a gap
 *    between the known ones.
 * 2. A tablet is opened again only while none of its rows has been queued. After that, a scanner
 *    that is lost fails the scan.
 * 3. A repeated call keeps its sequence number, so the server either replays the reply that was
 *    lost or refuses; it never skips one.
 * 4. Queued batches and calls for more never number above MAX_AHEAD. */
#include "client/core/table_scan.h"

#include "base/timestamp.h"
#include "client/core/locator.h"
#include "rpc/predicates.h"

enum {
    READERS = 4,
    MAX_AHEAD = 2 * READERS,
    MAX_REOPENS = 3,
    DEFAULT_BATCH_BYTES = MIB,
    KEEP_ALIVE_MS = 10000, /* Servers forget a scanner after a minute. */
    GOODBYE_MS = 1000,
};

struct tablet_reader {
    struct table_scan *scan;
    struct remote_tablet *tablet; /* NULL between tablets. */
    struct buffer scanner_id;     /* Empty until the tablet is open. */
    struct address server;
    uint32_t sequence;
    unsigned reopens;
    bool busy, delivered;
    Kudu__NewScan open;
    Kudu__ScanRequest request;
    Kudu__KeepAliveRequest keep_alive;
    struct call call;
};

struct table_scan {
    struct client_table *table;
    struct env *env;
    struct arena arena;
    struct table_scan_spec spec; /* Its limit counts down. */
    Kudu__NewScan open;          /* What the requests to all tablets share. */
    enum { PLAN_LOCATE, PLAN_PRUNE, PLAN_FINISH, PLANNED } next;
    VEC(struct remote_tablet *) tablets;
    size_t tablets_taken;
    struct tablet_reader readers[READERS];
    struct list ready;
    struct timer keep_alive;
    struct error *err;

    bool closing;
    struct reply_batch **out;
    done_fn *done; /* Of the table_scan_next or table_scan_close that is pending. */
    void *arg;
};

static void advance(struct table_scan *scan);

static void scan_fail(struct table_scan *scan, struct error *err) {
    if (scan->err)
        error_free(err);
    else
        scan->err = error_wrap(err, "could not scan table \"%s\"", scan->table->definition.name);
}

static bool wants_rows(const struct table_scan *scan) {
    return !scan->closing && !scan->err && !(scan->spec.has_limit && scan->spec.limit == 0);
}

/* Reading one tablet */

static void queue_batch(struct table_scan *scan, struct reply_batch *batch) {
    if (!wants_rows(scan)) {
        reply_batch_free(batch);
        return;
    }
    if (scan->spec.has_limit) {
        batch->row_count = MIN(batch->row_count, scan->spec.limit);
        scan->spec.limit -= batch->row_count;
    }
    list_push(&scan->ready, &batch->link);
}

static struct error *read_rows(void *arg, const struct rpc_reply *reply) {
    struct tablet_reader *reader = arg;
    struct table_scan *scan = reader->scan;
    const Kudu__ScanReply *message = reply->message;
    struct client *client = scan->table->client;
    client->timestamp = MAX(client->timestamp, message->propagated_timestamp);
    if (message->more && reader->scanner_id.size == 0) {
        if (message->scanner_id.len == 0)
            return error_new(ERR_CORRUPT, "the reply promises more rows, but names no scanner");
        put_bytes(&reader->scanner_id, pb_slice(message->scanner_id));
        reader->server = reader->call.server;
    }
    struct reply_batch *batch;
    TRY(reply_batch_read(reply, scan->table->definition.schema, scan->spec.columns,
                         scan->spec.column_count, &batch));
    if (batch) {
        reader->delivered = true;
        queue_batch(scan, batch);
    }
    reader->sequence++;
    if (!message->more) {
        reader->tablet = NULL;
        reader->scanner_id.size = 0;
    }
    return NULL;
}

static bool may_reopen(struct tablet_reader *reader, const struct error *err) {
    bool lost = err->code == ERR_NETWORK || err->code == ERR_NOT_LEADER || err->code == ERR_EXPIRED;
    return lost && !reader->request.new_scan && !reader->delivered &&
           reader->reopens++ < MAX_REOPENS;
}

/* The protocol has one code for a snapshot that is too old and for one that is yet to come. */
static bool asks_for_the_future(const struct tablet_reader *reader) {
    const struct table_scan *scan = reader->scan;
    return reader->request.new_scan && scan->spec.mode == TABLE_SCAN_SNAPSHOT_AT &&
           timestamp_to_us(scan->spec.snapshot) > env_wall_us(scan->env);
}

static void on_fetched(void *arg, struct error *err) {
    struct tablet_reader *reader = arg;
    reader->busy = false;
    if (err && (!wants_rows(reader->scan) || may_reopen(reader, err))) {
        error_free(err);
        reader->scanner_id.size = 0;
    } else if (err) {
        if (err->code == ERR_EXPIRED && asks_for_the_future(reader)) err->code = ERR_INVALID;
        scan_fail(reader->scan, error_wrap(err, "tablet %s", reader->tablet->id.text));
    }
    advance(reader->scan);
}

/* Sets up a call to the server that holds the reader's scanner. */
static struct call *reader_call(struct tablet_reader *reader, const struct rpc_method *method,
                                const void *request, done_fn *done) {
    reader->busy = true;
    reader->call = (struct call){.client = reader->scan->table->client,
                                 .server = reader->server,
                                 .method = method,
                                 .request = request,
                                 .done = done,
                                 .arg = reader};
    return &reader->call;
}

static void reader_fetch(struct tablet_reader *reader) {
    struct table_scan *scan = reader->scan;
    struct call *call = reader_call(reader, &RPC_SCAN, &reader->request, on_fetched);
    call->read = read_rows;
    call->features = TSERVER_FEATURE_COLUMNAR;
    if (scan->spec.predicate_count) call->features |= TSERVER_FEATURE_PREDICATES;
    reader->request = (Kudu__ScanRequest)KUDU__SCAN_REQUEST__INIT;
    if (reader->scanner_id.size) {
        PB_SET(&reader->request, scanner_id, pb_bytes(buffer_slice(&reader->scanner_id)));
    } else {
        reader->open = scan->open;
        reader->open.tablet_id = pb_text(reader->tablet->id.text);
        if (scan->spec.has_limit) PB_SET(&reader->open, limit, MIN(scan->spec.limit, INT64_MAX));
        reader->request.new_scan = &reader->open;
        reader->sequence = 0;
        call->route = &reader->tablet->route;
    }
    PB_SET(&reader->request, sequence, reader->sequence);
    PB_SET(&reader->request, batch_bytes, scan->spec.batch_bytes);
    call_start(call);
}

/* A scanner that this failed to keep or to close shows at the next fetch, or expires. */
static void on_courtesy(void *arg, struct error *err) {
    struct tablet_reader *reader = arg;
    error_free(err);
    reader->busy = false;
    if (reader->request.close) reader->scanner_id.size = 0;
    advance(reader->scan);
}

static void reader_stop(struct tablet_reader *reader) {
    if (reader->busy) {
        call_cancel(&reader->call);
    } else if (reader->scanner_id.size) {
        reader->request = (Kudu__ScanRequest)KUDU__SCAN_REQUEST__INIT;
        PB_SET(&reader->request, scanner_id, pb_bytes(buffer_slice(&reader->scanner_id)));
        PB_SET(&reader->request, batch_bytes, 0);
        PB_SET(&reader->request, close, true);
        struct call *call = reader_call(reader, &RPC_SCAN, &reader->request, on_courtesy);
        call->deadline_ms = env_now_ms(reader->scan->env) + GOODBYE_MS;
        call_start(call);
    }
}

static void keep_alive(void *arg) {
    struct table_scan *scan = arg;
    for (struct tablet_reader *reader = scan->readers; reader < scan->readers + READERS; reader++) {
        if (reader->busy || reader->scanner_id.size == 0) continue;
        reader->keep_alive = (Kudu__KeepAliveRequest)KUDU__KEEP_ALIVE_REQUEST__INIT;
        reader->keep_alive.scanner_id = pb_bytes(buffer_slice(&reader->scanner_id));
        call_start(reader_call(reader, &RPC_KEEP_ALIVE, &reader->keep_alive, on_courtesy));
    }
    env_timer_start(scan->env, &scan->keep_alive, KEEP_ALIVE_MS, keep_alive, scan);
}

/* The scan as a whole */

static size_t busy_readers(const struct table_scan *scan) {
    size_t busy = 0;
    for (size_t i = 0; i < READERS; i++) busy += scan->readers[i].busy;
    return busy;
}

static void reader_advance(struct tablet_reader *reader) {
    struct table_scan *scan = reader->scan;
    if (!wants_rows(scan)) {
        reader_stop(reader);
        return;
    }
    if (reader->busy || scan->ready.count + busy_readers(scan) >= MAX_AHEAD) return;
    if (!reader->tablet && scan->tablets_taken < scan->tablets.count) {
        reader->tablet = scan->tablets.items[scan->tablets_taken++];
        reader->delivered = false;
        reader->reopens = 0;
    }
    if (reader->tablet) reader_fetch(reader);
}

static bool is_exhausted(const struct table_scan *scan) {
    if (!wants_rows(scan)) return true;
    for (size_t i = 0; i < READERS; i++)
        if (scan->readers[i].tablet) return false;
    return scan->tablets_taken == scan->tablets.count;
}

static void answer_next(struct table_scan *scan) {
    if (!scan->ready.count && !is_exhausted(scan)) return;
    if (!scan->err) *scan->out = LIST_POP(&scan->ready, struct reply_batch, link);
    env_post_done(scan->env, scan->done, scan->arg, error_copy(scan->err));
    scan->done = NULL;
}

static void scan_free(struct table_scan *scan) {
    env_timer_stop(scan->env, &scan->keep_alive);
    LIST_EACH (batch, &scan->ready, struct reply_batch, link) reply_batch_free(batch);
    for (size_t i = 0; i < READERS; i++) buffer_release(&scan->readers[i].scanner_id);
    VEC_RELEASE(&scan->tablets);
    arena_release(&scan->arena);
    error_free(scan->err);
    free(scan);
}

/* Does whatever the scan's state now allows. Every event ends here. */
static void advance(struct table_scan *scan) {
    if (scan->next != PLANNED) return;
    if (scan->done && !scan->closing) answer_next(scan);
    for (size_t i = 0; i < READERS; i++) reader_advance(&scan->readers[i]);
    if (!scan->closing || busy_readers(scan)) return;
    env_post_done(scan->env, scan->done, scan->arg, NULL);
    scan_free(scan);
}

/* Planning */

static bool ranges_are_known(struct table_scan *scan) {
    const struct client_table_definition *table = &scan->table->definition;
    struct key_range range = {0};
    if (table->partitioning.range.count)
        range =
            predicates_column_range(table->schema, table->partitioning.range, scan->spec.predicates,
                                    scan->spec.predicate_count, &scan->arena);
    return locator_covers(scan->table->locator, range);
}

static void prune(struct table_scan *scan) {
    const struct client_table_definition *table = &scan->table->definition;
    VEC_EACH (tablet, &scan->table->locator->tablets)
        if (partition_may_match(&table->partitioning, table->schema, &(*tablet)->partition,
                                scan->spec.predicates, scan->spec.predicate_count))
            VEC_PUSH(&scan->tablets, *tablet);
}

static struct error *read_clock(void *arg, const struct rpc_reply *reply) {
    struct table_scan *scan = arg;
    const Kudu__ScanReply *message = reply->message;
    if (!message->has_propagated_timestamp)
        return error_new(ERR_CORRUPT, "a tablet's leader did not tell its time");
    scan->spec.snapshot = MAX(scan->spec.snapshot, message->propagated_timestamp + 1);
    return NULL;
}

/* The clock is read with a scan of no rows, because that proves that it is the leader's. Merely to
 * ask the server that we take for the leader could miss the writes of its successor. */
static void prepare_clock(void *arg, size_t index, struct arena *arena, struct call *call) {
    struct table_scan *scan = arg;
    struct remote_tablet *tablet = scan->tablets.items[index];
    Kudu__ScanRequest *request = pb_new(arena, &kudu__scan_request__descriptor);
    request->new_scan = pb_new(arena, &kudu__new_scan__descriptor);
    request->new_scan->tablet_id = pb_text(tablet->id.text);
    PB_SET(request->new_scan, limit, 0);
    *call = (struct call){
        .route = &tablet->route, .method = &RPC_SCAN, .request = request, .read = read_clock};
}

static void describe_scan(struct table_scan *scan) {
    const struct table_scan_spec *spec = &scan->spec;
    const struct schema *schema = scan->table->definition.schema;
    Kudu__NewScan *open = &scan->open;
    *open = (Kudu__NewScan)KUDU__NEW_SCAN__INIT;
    open->n_projection = spec->column_count;
    open->projection = projection_to_pb(schema, spec->columns, spec->column_count, &scan->arena);
    open->n_predicates = spec->predicate_count;
    open->predicates =
        predicates_to_pb(spec->predicates, spec->predicate_count, schema, &scan->arena);
    PB_SET(open, format, KUDU__NEW_SCAN__FORMAT__COLUMNAR);
    uint64_t seen = scan->table->client->timestamp;
    if (seen) PB_SET(open, propagated_timestamp, seen);
    if (spec->mode == TABLE_SCAN_LATEST) return;
    PB_SET(open, read_mode, KUDU__NEW_SCAN__READ_MODE__SNAPSHOT);
    PB_SET(open, snapshot_timestamp, spec->snapshot);
}

static void plan_resume(void *arg, struct error *err) {
    struct table_scan *scan = arg;
    struct client *client = scan->table->client;
    if (err) scan_fail(scan, err);
    if (scan->err || scan->closing) scan->next = PLAN_FINISH;
    if (scan->next == PLAN_LOCATE) {
        scan->next = PLAN_PRUNE;
        if (!ranges_are_known(scan)) {
            locator_refresh(scan->table->locator, plan_resume, scan);
            return;
        }
    }
    if (scan->next == PLAN_PRUNE) {
        scan->next = PLAN_FINISH;
        prune(scan);
        if (scan->spec.mode == TABLE_SCAN_SNAPSHOT_NOW) {
            scan->spec.snapshot = scan->tablets.count ? client->timestamp + 1 : 0;
            call_each(client, scan->tablets.count, prepare_clock, plan_resume, scan);
            return;
        }
    }
    scan->next = PLANNED;
    describe_scan(scan);
    env_timer_start(scan->env, &scan->keep_alive, KEEP_ALIVE_MS, keep_alive, scan);
    advance(scan);
}

static struct table_scan_spec spec_copy(const struct table_scan_spec *spec, struct arena *arena) {
    struct table_scan_spec copy = *spec;
    size_t *columns = ARENA_NEW(arena, size_t, spec->column_count);
    copy_bytes(columns, spec->columns, spec->column_count * sizeof *columns);
    struct predicate *predicates = ARENA_NEW(arena, struct predicate, spec->predicate_count);
    for (size_t i = 0; i < spec->predicate_count; i++)
        predicates[i] = predicate_copy(&spec->predicates[i], arena);
    copy.columns = columns;
    copy.predicates = predicates;
    if (!copy.batch_bytes) copy.batch_bytes = DEFAULT_BATCH_BYTES;
    return copy;
}

struct table_scan *table_scan_open(struct client_table *table, const struct table_scan_spec *spec) {
    struct table_scan *scan = NEW(struct table_scan, .table = table, .env = table->client->env);
    scan->spec = spec_copy(spec, &scan->arena);
    for (size_t i = 0; i < READERS; i++) scan->readers[i].scan = scan;
    plan_resume(scan, NULL);
    return scan;
}

void table_scan_next(struct table_scan *scan, struct reply_batch **out, done_fn *done, void *arg) {
    CHECK(!scan->done);
    scan->out = out;
    scan->done = done;
    scan->arg = arg;
    advance(scan);
}

uint64_t table_scan_snapshot(const struct table_scan *scan) {
    return scan->spec.snapshot;
}

void table_scan_close(struct table_scan *scan, done_fn *done, void *arg) {
    CHECK(!scan->done);
    scan->closing = true;
    scan->done = done;
    scan->arg = arg;
    advance(scan);
}
