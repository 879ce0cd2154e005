/* session.c: a session has a lane for each tablet, and each lane a queue of batches.
 *
 *     session_add --> [ open | full | full ] --> sending --> the tablet's leader
 *
 * 1. A key always maps to the same lane, and a lane sends one batch at a time, in order. The next
 *    batch fills meanwhile, so batches grow by themselves as the load does.
 * 2. A batch keeps its request id through every retry, so the tablet applies it once.
 * 3. Each lane is a client of its own to the servers, and each request declares all earlier ones
 *    complete. So a batch that we gave up on, but that is still somewhere in the network, is
 *    refused once a later one has been applied, instead of overwriting it.
 * 4. A lane that makes progress times nothing out. In one that does not, the batches' time runs
 *    together, so an outage costs a flush one timeout, and not one for each batch.
 *
 * The mutex guards what session_add touches. It is never held across a callback. */
#include "client/core/session.h"

#include "base/mutex.h"
#include "client/core/locator.h"
#include "client/core/waiters.h"
#include "rpc/convert.h"
#include "rpc/status.h"

enum {
    DEFAULT_BUFFER_BYTES = 32 * MIB,
    DEFAULT_LINGER_MS = 5,
    BATCH_BYTES = MIB,
    /* A server budgets for whole rows, however few columns are sent, and refuses too many. */
    BATCH_STORED_BYTES = 4 * MIB,
    STORED_ROW_OVERHEAD = 64,
    PROBE_ABOVE_BYTES = 32 * KIB, /* A larger batch is not sent around in search of a leader. */
    FIND_INTERVAL_MS = 1000,
};

struct write_batch {
    struct link in_lane, in_session;
    uint64_t serial, opened_ms;
    struct row_writer writer;
    VEC(uint64_t) tags;
};

struct write_lane {
    struct session *session;
    struct remote_tablet *tablet;
    /* Under the mutex. */
    struct list queue;
    struct write_batch *sending;
    struct link in_woken;
    bool woken;
    /* The loop's own. */
    struct timer linger;
    uint64_t progress_ms;
    struct id_text client_id;
    struct rpc_request_id id;
    Kudu__WriteRequest request, probe;
    Kudu__RowOps ops;
    struct call call;
};

struct session {
    struct client_table *table;
    struct env *env;
    outcome_fn *on_outcome;
    void *arg;
    struct buffer wire_schema;
    size_t batch_rows;
    VEC(struct write_lane *) lanes; /* By their tablets' serials; NULL where there is none. */
    struct list flushes;            /* Waiters, marked with the last batch that they await. */
    struct list blocked;            /* Waiters for room. */
    done_fn *closed;
    void *closed_arg;

    struct mutex mutex;
    VEC(struct write_lane *) routes; /* The lanes of the tablets that exist, by partition key. */
    struct buffer key;
    struct list batches; /* All that lack an outcome, oldest first. */
    struct list woken;   /* Lanes that the loop should look at. */
    bool wake_posted;
    uint64_t last_serial;
    uint64_t urgent_serial; /* Batches up to this one do not linger. */
    size_t buffered, buffer_bytes;
    uint32_t linger_ms;
    struct session_counts counts;
};

static void lane_advance(void *arg);

static size_t batch_bytes(const struct write_batch *batch) {
    return batch->writer.rows.size + batch->writer.indirect.size +
           batch->tags.count * sizeof(uint64_t);
}

/* Routing */

static struct write_lane *lane_of(struct session *session, struct remote_tablet *tablet) {
    while (session->lanes.count <= tablet->serial) VEC_PUSH(&session->lanes, NULL);
    struct write_lane **slot = &session->lanes.items[tablet->serial];
    if (!*slot)
        *slot = NEW(struct write_lane, .session = session, .tablet = tablet,
                    .client_id = id_format(id_random(session->env)));
    return *slot;
}

static void update_routes(struct session *session) {
    LOCK_SCOPE(&session->mutex);
    session->routes.count = 0;
    VEC_EACH (tablet, &session->table->locator->tablets)
        VEC_PUSH(&session->routes, lane_of(session, *tablet));
}

static struct write_lane *route_row(struct session *session, const struct cell *row) {
    const struct client_table_definition *table = &session->table->definition;
    session->key.size = 0;
    partition_key_encode(&table->partitioning, table->schema, row, &session->key);
    struct slice key = buffer_slice(&session->key);
    size_t low = 0, high = session->routes.count; /* Finds the first lane that starts after key. */
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slice_compare(session->routes.items[middle]->tablet->start, key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0) return NULL;
    struct write_lane *lane = session->routes.items[low - 1];
    return partition_contains(&lane->tablet->partition, key) ? lane : NULL;
}

/* Adding rows */

static void advance_woken(void *arg) {
    struct session *session = arg;
    for (;;) {
        mutex_lock(&session->mutex);
        struct write_lane *lane = LIST_POP(&session->woken, struct write_lane, in_woken);
        if (lane) lane->woken = false;
        session->wake_posted = lane != NULL;
        mutex_unlock(&session->mutex);
        if (!lane) return;
        lane_advance(lane);
    }
}

static struct write_batch *open_batch(struct write_lane *lane) {
    struct session *session = lane->session;
    struct write_batch *batch = NEW(struct write_batch, .serial = ++session->last_serial,
                                    .opened_ms = env_now_ms(session->env));
    list_push(&lane->queue, &batch->in_lane);
    list_push(&session->batches, &batch->in_session);
    if (lane->sending || lane->woken) return batch; /* The loop will come to it anyway. */
    lane->woken = true;
    list_push(&session->woken, &lane->in_woken);
    if (!session->wake_posted) env_post(session->env, advance_woken, session);
    session->wake_posted = true;
    return batch;
}

static bool is_full(const struct session *session) {
    return session->buffered > 0 && session->buffered >= session->buffer_bytes;
}

enum session_admission session_add(struct session *session, enum op_type type,
                                   const struct cell *row, uint64_t tag) {
    LOCK_SCOPE(&session->mutex);
    if (UNLIKELY(is_full(session))) return SESSION_FULL;
    struct write_lane *lane = route_row(session, row);
    if (UNLIKELY(!lane)) return SESSION_NO_TABLET;
    struct write_batch *batch = LIST_ITEM(lane->queue.last, struct write_batch, in_lane);
    if (UNLIKELY(!batch || batch_bytes(batch) >= BATCH_BYTES ||
                 batch->tags.count >= session->batch_rows))
        batch = open_batch(lane);
    size_t before = batch_bytes(batch);
    row_writer_add(&batch->writer, session->table->definition.schema, type, row);
    VEC_PUSH(&batch->tags, tag);
    session->buffered += batch_bytes(batch) - before;
    return SESSION_ADDED;
}

/* Sending */

static void wake_waiters(struct session *session) {
    LOCK_SCOPE(&session->mutex);
    struct write_batch *oldest = LIST_PEEK(&session->batches, struct write_batch, in_session);
    if (!is_full(session)) waiters_wake(&session->blocked, session->env, UINT64_MAX, NULL);
    waiters_wake(&session->flushes, session->env, oldest ? oldest->serial : UINT64_MAX, NULL);
}

static void count_outcomes(struct session *session, size_t rows, size_t failed) {
    LOCK_SCOPE(&session->mutex);
    session->counts.written += rows - failed;
    session->counts.failed += failed;
}

static struct error *check_row_errors(const Kudu__WriteReply *reply, size_t row_count) {
    int64_t previous = -1;
    for (size_t i = 0; i < reply->n_row_errors; i++) {
        const Kudu__WriteReply__RowError *error = reply->row_errors[i];
        if (error->row <= previous || (size_t)error->row >= row_count)
            return error_new(ERR_CORRUPT, "the reply blames a row that it cannot: %d", error->row);
        previous = error->row;
    }
    return NULL;
}

static struct error *report_reply(void *arg, const struct rpc_reply *reply) {
    struct write_lane *lane = arg;
    struct session *session = lane->session;
    const struct write_batch *batch = lane->sending;
    const Kudu__WriteReply *message = reply->message;
    TRY(check_row_errors(message, batch->tags.count));
    struct client *client = session->table->client;
    client->timestamp = MAX(client->timestamp, message->timestamp);
    size_t seen = 0, failed = 0;
    for (size_t row = 0; row < batch->tags.count; row++) {
        struct error *err = NULL;
        if (seen < message->n_row_errors && (size_t)message->row_errors[seen]->row == row)
            err = status_from_pb(message->row_errors[seen++]->status);
        struct write_outcome outcome = {batch->tags.items[row], err, false, message->timestamp};
        session->on_outcome(session->arg, &outcome);
        if (!err) continue;
        failed++;
        error_free(err);
    }
    count_outcomes(session, batch->tags.count, failed);
    return NULL;
}

static void report_failure(struct write_lane *lane, struct error *err) {
    struct session *session = lane->session;
    struct write_batch *batch = lane->sending;
    err = error_wrap(err, "could not write to tablet %s", lane->tablet->id.text);
    VEC_EACH (tag, &batch->tags)
        session->on_outcome(session->arg,
                            &(struct write_outcome){*tag, err, lane->call.ambiguous, 0});
    count_outcomes(session, batch->tags.count, batch->tags.count);
    error_free(err);
    if (lane->tablet->route.gone) update_routes(session);
}

static void on_sent(void *arg, struct error *err) {
    struct write_lane *lane = arg;
    struct session *session = lane->session;
    struct write_batch *batch = lane->sending;
    if (!error_is(err, ERR_TIMEOUT)) lane->progress_ms = env_now_ms(session->env);
    if (err) report_failure(lane, err);

    mutex_lock(&session->mutex);
    lane->sending = NULL;
    session->buffered -= batch_bytes(batch);
    list_remove(&session->batches, &batch->in_session);
    mutex_unlock(&session->mutex);
    row_writer_release(&batch->writer);
    VEC_RELEASE(&batch->tags);
    free(batch);

    lane_advance(lane);
    wake_waiters(session);
}

static void lane_send(struct write_lane *lane, uint64_t due_ms) {
    struct session *session = lane->session;
    struct client *client = session->table->client;
    const struct write_batch *batch = lane->sending;

    lane->probe = (Kudu__WriteRequest)KUDU__WRITE_REQUEST__INIT;
    lane->probe.tablet_id = pb_text(lane->tablet->id.text);
    PB_SET(&lane->probe, schema, pb_bytes(buffer_slice(&session->wire_schema)));
    lane->ops = (Kudu__RowOps)KUDU__ROW_OPS__INIT;
    PB_SET(&lane->ops, rows, pb_bytes(buffer_slice(&batch->writer.rows)));
    PB_SET(&lane->ops, indirect, pb_bytes(buffer_slice(&batch->writer.indirect)));
    lane->request = lane->probe;
    lane->request.ops = &lane->ops;
    if (client->timestamp) PB_SET(&lane->request, propagated_timestamp, client->timestamp);

    int64_t sequence = lane->id.sequence + 1;
    lane->id = (struct rpc_request_id){slice_of_text(lane->client_id.text), sequence, sequence, 0};
    lane->call = (struct call){
        .client = client,
        .route = &lane->tablet->route,
        .method = &RPC_WRITE,
        .request = &lane->request,
        .probe = batch_bytes(batch) > PROBE_ABOVE_BYTES ? &lane->probe : NULL,
        .id = &lane->id,
        .deadline_ms = MAX(due_ms, lane->progress_ms) + client->timeout_ms,
        .read = report_reply,
        .done = on_sent,
        .arg = lane,
    };
    call_start(&lane->call);
}

/* Sends the lane's first batch, or arranges to when it has lingered. */
static void lane_advance(void *arg) {
    struct write_lane *lane = arg;
    struct session *session = lane->session;
    uint64_t now_ms = env_now_ms(session->env);

    mutex_lock(&session->mutex);
    struct write_batch *batch =
        lane->sending ? NULL : LIST_PEEK(&lane->queue, struct write_batch, in_lane);
    uint64_t due_ms = batch ? batch->opened_ms + session->linger_ms : 0;
    bool send = batch && (due_ms <= now_ms || lane->queue.count > 1 ||
                          batch->serial <= session->urgent_serial);
    if (send) lane->sending = LIST_POP(&lane->queue, struct write_batch, in_lane);
    mutex_unlock(&session->mutex);

    if (send) {
        env_timer_stop(session->env, &lane->linger);
        lane_send(lane, MIN(due_ms, now_ms));
    } else if (batch) {
        env_timer_start(session->env, &lane->linger, due_ms - now_ms, lane_advance, lane);
    }
}

/* Ends the lingering of every batch so far, and returns the last one's serial. */
static uint64_t hurry(struct session *session) {
    mutex_lock(&session->mutex);
    uint64_t serial = session->urgent_serial = session->last_serial;
    mutex_unlock(&session->mutex);
    /* A lane with rows is either sending, or woken, or lingering; only the last would not notice.
     */
    VEC_EACH (lane, &session->lanes)
        if (*lane && timer_pending(&(*lane)->linger)) lane_advance(*lane);
    return serial;
}

/* The session's life */

static size_t most_rows_in_a_batch(const struct schema *schema) {
    size_t row_bytes = STORED_ROW_OVERHEAD;
    for (size_t i = 0; i < schema->column_count; i++)
        row_bytes += schema->columns[i].width ? schema->columns[i].width : sizeof(uint64_t);
    return BATCH_STORED_BYTES / row_bytes;
}

struct session *session_open(struct client_table *table, outcome_fn *on_outcome, void *arg) {
    struct session *session =
        NEW(struct session, .table = table, .env = table->client->env, .on_outcome = on_outcome,
            .arg = arg, .buffer_bytes = DEFAULT_BUFFER_BYTES, .linger_ms = DEFAULT_LINGER_MS);
    session->batch_rows = most_rows_in_a_batch(table->definition.schema);
    schema_to_wire(table->definition.schema, &session->wire_schema);
    update_routes(session);
    return session;
}

void session_set_buffer_bytes(struct session *session, size_t bytes) {
    LOCK_SCOPE(&session->mutex);
    session->buffer_bytes = bytes;
}

void session_set_linger_ms(struct session *session, uint32_t linger_ms) {
    LOCK_SCOPE(&session->mutex);
    session->linger_ms = linger_ms;
}

struct session_counts session_counts(struct session *session) {
    LOCK_SCOPE(&session->mutex);
    return session->counts;
}

void session_wait_for_room(struct session *session, done_fn *done, void *arg) {
    hurry(session);
    waiters_add(&session->blocked, 0, done, arg);
    wake_waiters(session);
}

struct find {
    struct session *session;
    done_fn *done;
    void *arg;
};

static void on_found(void *arg, struct error *err) {
    struct find *find = arg;
    update_routes(find->session);
    find->done(find->arg, err);
    free(find);
}

void session_find_tablets(struct session *session, done_fn *done, void *arg) {
    struct locator *locator = session->table->locator;
    struct find *find = NEW(struct find, session, done, arg);
    if (env_now_ms(session->env) - locator->fetched_ms >= FIND_INTERVAL_MS)
        locator_refresh(locator, on_found, find);
    else
        env_post_done(session->env, on_found, find, NULL);
}

void session_flush(struct session *session, done_fn *done, void *arg) {
    waiters_add(&session->flushes, hurry(session), done, arg);
    wake_waiters(session);
}

static void on_last_flush(void *arg, struct error *err) {
    struct session *session = arg;
    if (session->wake_posted || session->batches.count) { /* An outcome_fn added rows. */
        session_flush(session, on_last_flush, session);
        return;
    }
    env_post_done(session->env, session->closed, session->closed_arg, err);
    VEC_EACH (lane, &session->lanes) free(*lane);
    VEC_RELEASE(&session->lanes);
    VEC_RELEASE(&session->routes);
    buffer_release(&session->wire_schema);
    buffer_release(&session->key);
    free(session);
}

void session_close(struct session *session, done_fn *done, void *arg) {
    session->closed = done;
    session->closed_arg = arg;
    session_flush(session, on_last_flush, session);
}
