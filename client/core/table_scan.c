/* table_scan.c: a scan first plans, then lets a few readers each take one tablet after another.
 *
 * 1. A repeated call keeps its sequence number, so the server either replays the reply that was
 *    lost or refuses; it never skips one.
 * 2. A tablet whose scanner is lost is opened again: in an ordered scan just after the last key
 *    that was queued, and in any other only while none of its rows has been.
 * 3. A tablet that turns out to be dropped gives way to those that took its place, as if the scan
 *    had begun later. That holds only while no row of a dropped tablet has been queued.
 * 4. Queued batches and calls for more never number above twice the readers.
 * 5. A tablet's partial aggregates are queued only once all have come, so it can always be opened
 *    again, and none of its rows counts twice.
 * 6. While those that are held back take more than a batch for each reader, only the tablet that
 *    was taken first goes on. */
#include "client/core/table_scan.h"

#include "base/timestamp.h"
#include "client/core/partials.h"
#include "client/core/primary_key.h"
#include "client/core/scan_plan.h"
#include "rpc/aggregate.h"

enum {
    READERS = 4,
    AGGREGATE_READERS = 32, /* Their work is the servers', and not the consumer's. */
    MAX_REOPENS = 5,        /* In a row, without a batch between them. */
    KEEP_ALIVE_MS = 10000,  /* Servers forget a scanner after a minute. */
    GOODBYE_MS = 1000,
};

struct tablet_reader {
    struct table_scan *scan;
    struct remote_tablet *tablet; /* NULL between tablets. */
    size_t place;                 /* Of the tablet, in the plan. */
    struct buffer scanner_id;     /* Empty until the tablet is open. */
    struct buffer last_key;       /* In an ordered scan, once delivered. */
    struct address server;
    uint32_t sequence;
    unsigned reopens;
    bool busy, delivered;
    struct aggregator *held;         /* The partial rows so far, if they take several replies. */
    struct description *description; /* What open was made by, in arena. */
    struct arena arena;
    struct error *refusal; /* Of open, while the master is asked whether an alter explains it. */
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
    struct scan_columns columns;
    uint64_t features, propagated;
    struct scan_plan plan;
    bool planned;
    size_t tablets_taken;
    VEC(struct remote_tablet *) sources; /* Those that rows have come from. */
    VEC(struct tablet_reader) readers;   /* They never move. */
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

/* Only the key of one empty string is itself empty, and it comes first. */
static struct error *note_position(struct tablet_reader *reader, const struct reply_batch *batch) {
    bool is_first = !reader->delivered && batch->row_count == 1;
    if (!is_first && slice_compare(batch->last_key, buffer_slice(&reader->last_key)) <= 0)
        return error_new(ERR_CORRUPT, "an ordered scan's reply does not give a later key");
    reader->last_key.size = 0;
    put_bytes(&reader->last_key, batch->last_key);
    return NULL;
}

static struct error *take_batch(struct tablet_reader *reader, struct reply_batch *batch) {
    struct table_scan *scan = reader->scan;
    struct error *err = scan->spec.ordered ? note_position(reader, batch) : NULL;
    if (err) {
        reply_batch_free(batch);
        return err;
    }
    if (!reader->delivered) VEC_PUSH(&scan->sources, reader->tablet);
    reader->delivered = true;
    reader->reopens = 0;
    queue_batch(scan, batch);
    return NULL;
}

/* Takes *batch, which may be NULL, and puts all of the tablet's partial rows there at its end. */
static struct error *hold_back(struct tablet_reader *reader, struct reply_batch **batch,
                               bool more) {
    if (!more && !reader->held) return NULL;
    const struct table_scan *scan = reader->scan;
    if (!reader->held) reader->held = aggregator_new(scan->spec.aggregation, env_random(scan->env));
    struct error *err = *batch ? partials_add(reader->held, *batch) : NULL;
    reply_batch_free(*batch);
    *batch = more || err ? NULL : partials_take(reader->held);
    return err;
}

static struct error *read_rows(void *arg, const struct rpc_reply *reply) {
    struct tablet_reader *reader = arg;
    struct table_scan *scan = reader->scan;
    const Kudu__ScanReply *message = reply->message;
    client_observe(scan->table->client, message->propagated_timestamp);
    if (message->more && reader->scanner_id.size == 0) {
        if (message->scanner_id.len == 0)
            return error_new(ERR_CORRUPT, "the reply promises more rows, but names no scanner");
        put_bytes(&reader->scanner_id, pb_slice(message->scanner_id));
        reader->server = reader->call.server;
    }
    struct reply_batch *batch;
    TRY(reply_batch_read(reply, scan->columns, &batch));
    if (scan->spec.aggregation) TRY(hold_back(reader, &batch, message->more));
    if (batch) TRY(take_batch(reader, batch));
    reader->sequence++;
    if (!message->more) {
        reader->tablet = NULL;
        reader->scanner_id.size = 0;
    }
    return NULL;
}

static bool could_resume(const struct tablet_reader *reader) {
    return reader->scan->spec.ordered || !reader->delivered;
}

/* Whatever ends a continuation ends only that scanner: Kudu, which replays no reply, refuses a
 * repeated call as invalid. A failure of another kind comes again when the tablet is opened. */
static bool may_reopen(struct tablet_reader *reader, const struct error *err) {
    if (reader->request.new_scan) return false;
    bool lost = err->code == ERR_NETWORK || err->code == ERR_NOT_LEADER ||
                err->code == ERR_EXPIRED || err->code == ERR_CORRUPT;
    bool resumes = could_resume(reader) && (lost || reader->scan->spec.ordered);
    return resumes && reader->reopens++ < MAX_REOPENS;
}

static bool may_pass_over(const struct tablet_reader *reader, const struct error *err) {
    const struct table_scan *scan = reader->scan;
    if (err->code != ERR_NOT_FOUND || !reader->tablet->route.gone) return false;
    if (scan->spec.has_tablet || scan->table->locator->dropped) return false;
    VEC_EACH (source, &scan->sources)
        if ((*source)->route.gone) return false;
    return true;
}

static bool may_settle_for_latest(const struct tablet_reader *reader, const struct error *err) {
    return err->code == ERR_EXPIRED && reader->scan->spec.settles_for_latest &&
           reader->request.new_scan && reader->open.has_snapshot_timestamp;
}

/* Servers call a predicate on an unknown column invalid, and such a projection a mismatch. */
static bool may_be_outdated(const struct tablet_reader *reader, const struct error *err) {
    bool filters = reader->scan->spec.predicate_count > 0;
    return reader->request.new_scan && !reader->tablet->route.gone &&
           (err->code == ERR_MISMATCH ||
            (filters && (err->code == ERR_INVALID || err->code == ERR_NOT_FOUND)));
}

/* The protocol has one code for a snapshot that is too old and for one that is yet to come. */
static bool asks_for_the_future(const struct tablet_reader *reader) {
    const struct table_scan *scan = reader->scan;
    return reader->request.new_scan && scan->spec.mode == TABLE_SCAN_SNAPSHOT_AT &&
           timestamp_to_us(scan->spec.snapshot) > env_wall_us(scan->env);
}

static void reader_fail(struct tablet_reader *reader, struct error *err) {
    if (err->code == ERR_EXPIRED && asks_for_the_future(reader)) err->code = ERR_INVALID;
    if (err->code == ERR_CORRUPT && !could_resume(reader))
        err = error_wrap(err, "after some of its rows");
    if (reader->reopens > MAX_REOPENS)
        err = error_wrap(err, "gave up after losing %u scanners", reader->reopens);
    scan_fail(reader->scan, error_wrap(err, "tablet %s", reader->tablet->id.text));
}

static void on_redescribed(void *arg, struct error *err) {
    struct tablet_reader *reader = arg;
    const struct description *current = reader->scan->table->locator->description;
    error_free(err);
    reader->busy = false;
    if (description_names_alike(reader->description, current))
        reader_fail(reader, reader->refusal);
    else
        error_free(reader->refusal);
    advance(reader->scan);
}

/* Consumes err. */
static void recover(struct tablet_reader *reader, struct error *err) {
    struct table_scan *scan = reader->scan;
    if (!wants_rows(scan) || may_reopen(reader, err)) {
        error_free(err);
        reader->scanner_id.size = 0;
    } else if (may_pass_over(reader, err)) {
        error_free(err);
        reader->tablet = NULL;
        if (scan->spec.settles_for_latest) scan->spec.mode = TABLE_SCAN_LATEST;
        scan_plan_extend(&scan->plan);
    } else if (may_settle_for_latest(reader, err)) {
        error_free(err);
        scan->spec.mode = TABLE_SCAN_LATEST;
    } else if (may_be_outdated(reader, err)) {
        reader->busy = true;
        reader->refusal = err;
        locator_redescribe(scan->table->locator, on_redescribed, reader);
    } else {
        reader_fail(reader, err);
    }
}

static void on_fetched(void *arg, struct error *err) {
    struct tablet_reader *reader = arg;
    reader->busy = false;
    if (err) recover(reader, err);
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

static void reader_fetch(struct tablet_reader *reader, Kudu__NewScan *open) {
    struct table_scan *scan = reader->scan;
    struct call *call = reader_call(reader, &RPC_SCAN, &reader->request, on_fetched);
    call->read = read_rows;
    call->features = scan->features;
    reader->request = (Kudu__ScanRequest)KUDU__SCAN_REQUEST__INIT;
    if (open) {
        reader->request.new_scan = open;
        reader->sequence = 0;
        call->route = &reader->tablet->route;
    } else {
        PB_SET(&reader->request, scanner_id, pb_bytes(buffer_slice(&reader->scanner_id)));
        call->expendable = could_resume(reader) && reader->tablet->route.replicas.count > 1;
    }
    PB_SET(&reader->request, sequence, reader->sequence);
    PB_SET(&reader->request, batch_bytes, scan->spec.batch_bytes);
    if (open && scan->spec.aggregation) {
        Puku__AggregateRequest *request =
            aggregation_to_pb(scan->spec.aggregation, open, &reader->arena);
        PB_SET(request, batch_bytes, scan->spec.batch_bytes);
        call->method = &RPC_AGGREGATE;
        call->request = request;
    }
    call_start(call);
}

/* Asks for what is left of the tablet, or lets go of it if nothing is. */
static struct error *reader_open(struct tablet_reader *reader) {
    struct table_scan *scan = reader->scan;
    const struct schema *schema = scan->table->definition.schema;
    struct table_scan_spec rest = scan->spec;
    arena_release(&reader->arena);
    aggregator_free(reader->held);
    reader->held = NULL;
    description_unref(reader->description);
    reader->description = description_ref(scan->table->locator->description);
    if (reader->delivered)
        TRY(key_range_resume(schema, buffer_slice(&reader->last_key), &reader->arena, &rest.keys));
    if (key_range_is_empty(rest.keys)) {
        reader->tablet = NULL;
        return NULL;
    }
    TRY(scan_spec_to_pb(&rest, schema, reader->description, &reader->arena, &reader->open));
    reader->open.tablet_id = pb_text(reader->tablet->id.text);
    if (scan->propagated) PB_SET(&reader->open, propagated_timestamp, scan->propagated);
    reader_fetch(reader, &reader->open);
    return NULL;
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
    VEC_EACH (reader, &scan->readers) {
        if (reader->busy || reader->scanner_id.size == 0) continue;
        reader->keep_alive = (Kudu__KeepAliveRequest)KUDU__KEEP_ALIVE_REQUEST__INIT;
        reader->keep_alive.scanner_id = pb_bytes(buffer_slice(&reader->scanner_id));
        struct call *call = reader_call(reader, &RPC_KEEP_ALIVE, &reader->keep_alive, on_courtesy);
        call->expendable = true;
        call_start(call);
    }
    env_timer_start(scan->env, &scan->keep_alive, KEEP_ALIVE_MS, keep_alive, scan);
}

/* The scan as a whole */

static size_t busy_readers(const struct table_scan *scan) {
    size_t busy = 0;
    VEC_EACH (reader, &scan->readers) busy += reader->busy;
    return busy;
}

static bool reader_take_tablet(struct tablet_reader *reader) {
    struct table_scan *scan = reader->scan;
    if (scan->tablets_taken == scan->plan.tablets.count) return false;
    reader->place = scan->tablets_taken++;
    reader->tablet = scan->plan.tablets.items[reader->place];
    reader->delivered = false;
    reader->last_key.size = reader->reopens = 0;
    return true;
}

static bool must_give_way(const struct tablet_reader *reader) {
    const struct table_scan *scan = reader->scan;
    if (!reader->held || reader->scanner_id.size == 0) return false;
    size_t held_bytes = 0, share = MIN(scan->spec.batch_bytes, SCAN_DEFAULT_GROUPS_BYTES);
    bool is_first = true;
    VEC_EACH (other, &scan->readers) {
        if (other->held) held_bytes += aggregator_size(other->held);
        if (other->tablet && other->place < reader->place) is_first = false;
    }
    return !is_first && held_bytes > share * scan->readers.count;
}

static void reader_advance(struct tablet_reader *reader) {
    struct table_scan *scan = reader->scan;
    while (wants_rows(scan) && !reader->busy &&
           scan->ready.count + busy_readers(scan) < 2 * scan->readers.count) {
        if (!reader->tablet && !reader_take_tablet(reader)) return;
        if (must_give_way(reader)) return;
        struct error *err = NULL;
        if (reader->scanner_id.size)
            reader_fetch(reader, NULL);
        else
            err = reader_open(reader);
        if (err) scan_fail(scan, err);
    }
    if (!wants_rows(scan)) reader_stop(reader);
}

static bool is_exhausted(const struct table_scan *scan) {
    if (!wants_rows(scan)) return true;
    VEC_EACH (reader, &scan->readers)
        if (reader->tablet) return false;
    return scan->tablets_taken == scan->plan.tablets.count;
}

static void answer_next(struct table_scan *scan) {
    if (!scan->done || scan->closing || (!scan->ready.count && !is_exhausted(scan))) return;
    if (!scan->err) *scan->out = LIST_POP(&scan->ready, struct reply_batch, link);
    env_post_done(scan->env, scan->done, scan->arg, error_copy(scan->err));
    scan->done = NULL;
}

static void scan_free(struct table_scan *scan) {
    env_timer_stop(scan->env, &scan->keep_alive);
    LIST_EACH (batch, &scan->ready, struct reply_batch, link) reply_batch_free(batch);
    VEC_EACH (reader, &scan->readers) {
        aggregator_free(reader->held);
        buffer_release(&reader->scanner_id);
        buffer_release(&reader->last_key);
        description_unref(reader->description);
        arena_release(&reader->arena);
    }
    VEC_RELEASE(&scan->readers);
    VEC_RELEASE(&scan->sources);
    scan_plan_release(&scan->plan);
    arena_release(&scan->arena);
    error_free(scan->err);
    free(scan);
}

/* Does whatever the scan's state now allows. Every event ends here. */
static void advance(struct table_scan *scan) {
    if (!scan->planned) return;
    answer_next(scan); /* Makes room for the readers, which may in turn end the scan. */
    VEC_EACH (reader, &scan->readers) reader_advance(reader);
    answer_next(scan);
    if (!scan->closing || busy_readers(scan)) return;
    env_post_done(scan->env, scan->done, scan->arg, NULL);
    scan_free(scan);
}

static void on_planned(void *arg, struct error *err) {
    struct table_scan *scan = arg;
    if (err) scan_fail(scan, err);
    scan->planned = true;
    scan->propagated = scan->table->client->timestamp;
    env_timer_start(scan->env, &scan->keep_alive, KEEP_ALIVE_MS, keep_alive, scan);
    advance(scan);
}

struct table_scan *table_scan_open(struct client_table *table, const struct table_scan_spec *spec) {
    struct table_scan *scan = NEW(struct table_scan, .table = table, .env = table->client->env,
                                  .features = scan_spec_features(spec));
    scan->spec = scan_spec_copy(spec, &scan->arena);
    scan->columns = scan_spec_columns(&scan->spec, table->definition.schema, &scan->arena);
    while (scan->readers.count < (spec->aggregation ? AGGREGATE_READERS : READERS))
        VEC_PUSH(&scan->readers, (struct tablet_reader){.scan = scan});
    scan->plan = (struct scan_plan){.table = table, .spec = &scan->spec};
    scan_plan_make(&scan->plan, on_planned, scan);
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
    return scan->spec.settles_for_latest ? 0 : scan->spec.snapshot;
}

void table_scan_close(struct table_scan *scan, done_fn *done, void *arg) {
    CHECK(!scan->done);
    scan->closing = true;
    scan->done = done;
    scan->arg = arg;
    advance(scan);
}
