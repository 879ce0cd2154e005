/* session.c: a session has a lane for each tablet, and each lane a queue of batches.
 *
 *     session_add --> [ open | full | full ] --> sending --> delivery.h --> the tablet's leader
 *
 * 1. A key maps to one lane, and a lane sends one batch at a time, in order. The next batch fills
 *    meanwhile, so batches grow by themselves as the load does.
 * 2. The rows of a lane whose tablet is gone move, in order, to the lanes that now hold their keys.
 *    That happens in one step with the change of routes, so no later row overtakes them.
 * 3. A lane that makes progress times nothing out. In one that does not, the batches' time runs
 *    together, so an outage costs a flush one timeout, and not one for each batch.
 *
 * The mutex guards what session_add touches. It is never held across a callback. */
#include "client/core/session.h"

#include "base/mutex.h"
#include "client/core/delivery.h"
#include "client/core/troop.h"
#include "client/core/waiters.h"

enum {
    DEFAULT_BUFFER_BYTES = 32 * MIB,
    DEFAULT_LINGER_MS = 5,
    BATCH_BYTES = MIB,
    /* A server budgets for whole rows, however few columns are sent, and refuses too many. */
    BATCH_STORED_BYTES = 4 * MIB,
    STORED_ROW_OVERHEAD = 64,
    FIND_INTERVAL_MS = 100,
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
    struct delivery delivery;
};

struct session {
    struct client_table *table;
    struct env *env;
    struct troop *troop; /* NULL outside a transaction. */
    outcome_fn *on_outcome;
    void *arg;
    size_t batch_rows;
    VEC(struct write_lane *) lanes; /* By their tablets' serials; NULL where there is none. */
    struct list flushes;            /* Waiters, marked with the last batch that they await. */
    struct list blocked;            /* Waiters for room. */
    struct list finders;            /* Waiters for the routes to change. */
    uint64_t next_find_ms;
    bool routes_overdue;
    struct session_counts reported; /* Runs ahead of counts within a batch. */
    done_fn *closed;
    void *closed_arg;

    struct mutex mutex;
    VEC(struct write_lane *) routes; /* The lanes of the tablets that exist, by partition key. */
    struct description *routed_by;   /* Has the hashes of their ranges. */
    struct buffer key;
    struct cell *key_cells;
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

/* Adding rows. All but the first and the last of these hold the mutex. */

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

static void wake_lane(struct write_lane *lane) {
    struct session *session = lane->session;
    if (lane->sending || lane->woken) return; /* The loop will come to it anyway. */
    lane->woken = true;
    list_push(&session->woken, &lane->in_woken);
    if (!session->wake_posted) env_post(session->env, advance_woken, session);
    session->wake_posted = true;
}

/* A row that its tablet is yet to number goes where number 0 would. */
static const struct cell *whole_key(struct session *session, const struct cell *row) {
    static const int64_t zero = 0;
    size_t last = session->table->definition.schema->key_count - 1;
    if (LIKELY(row[last].state == CELL_VALUE)) return row;
    copy_bytes(session->key_cells, row, last * sizeof *row);
    session->key_cells[last] = cell_of(slice_of(&zero, sizeof zero));
    return session->key_cells;
}

static struct write_lane *route_row(struct session *session, const struct cell *row) {
    session->key.size = 0;
    partition_key_encode(&session->routed_by->definition.partitioning,
                         session->table->definition.schema, whole_key(session, row), &session->key);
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

static struct write_batch *open_batch(struct write_lane *lane) {
    struct session *session = lane->session;
    struct write_batch *batch = NEW(struct write_batch, .serial = ++session->last_serial,
                                    .opened_ms = env_now_ms(session->env));
    list_push(&lane->queue, &batch->in_lane);
    list_push(&session->batches, &batch->in_session);
    wake_lane(lane);
    return batch;
}

static void close_batch(struct session *session, struct write_batch *batch) {
    session->buffered -= batch->bytes;
    list_remove(&session->batches, &batch->in_session);
    write_batch_free(batch);
}

static bool queue_row(struct session *session, enum op_type type, const struct cell *row,
                      uint64_t tag) {
    struct write_lane *lane = route_row(session, row);
    if (UNLIKELY(!lane)) return false;
    struct write_batch *batch = LIST_ITEM(lane->queue.last, struct write_batch, in_lane);
    if (UNLIKELY(!batch || batch->bytes >= BATCH_BYTES || batch->tags.count >= session->batch_rows))
        batch = open_batch(lane);
    session->buffered += write_batch_add(batch, session->table->definition.schema, type, row, tag);
    return true;
}

static bool is_full(const struct session *session) {
    return session->buffered > 0 && session->buffered >= session->buffer_bytes;
}

enum session_admission session_add(struct session *session, enum op_type type,
                                   const struct cell *row, uint64_t tag) {
    LOCK_SCOPE(&session->mutex);
    if (UNLIKELY(is_full(session))) return SESSION_FULL;
    return queue_row(session, type, row, tag) ? SESSION_ADDED : SESSION_NO_TABLET;
}

/* Outcomes */

static void note_failed_row(struct troop *troop, const struct write_outcome *outcome) {
    troop->failed_rows++;
    error_free(troop->last_failure);
    troop->last_failure = error_copy(outcome->error);
    if (outcome->unknown && !troop->lost_batch) troop->lost_batch = error_copy(outcome->error);
}

static void report(void *arg, const struct write_outcome *outcome) {
    struct session *session = arg;
    if (UNLIKELY(outcome->error) && session->troop) note_failed_row(session->troop, outcome);
    session->on_outcome(session->arg, outcome);
    ++*(outcome->error ? &session->reported.failed : &session->reported.written);
}

static void report_for_lane(void *lane, const struct write_outcome *outcome) {
    report(((struct write_lane *)lane)->session, outcome);
}

static void wake_waiters(struct session *session) {
    LOCK_SCOPE(&session->mutex);
    session->counts = session->reported;
    struct write_batch *oldest = LIST_PEEK(&session->batches, struct write_batch, in_session);
    if (!is_full(session)) waiters_wake(&session->blocked, session->env, UINT64_MAX, NULL);
    waiters_wake(&session->flushes, session->env, oldest ? oldest->serial : UINT64_MAX, NULL);
}

/* Following the table's ranges */

static void on_sent(void *arg, struct error *err);

static struct write_lane *lane_of(struct session *session, struct remote_tablet *tablet) {
    while (session->lanes.count <= tablet->serial) VEC_PUSH(&session->lanes, NULL);
    struct write_lane **slot = &session->lanes.items[tablet->serial];
    if (*slot) return *slot;
    *slot = NEW(struct write_lane, .session = session, .tablet = tablet);
    (*slot)->delivery = (struct delivery){session->table,  tablet,  session->troop,
                                          report_for_lane, on_sent, .arg = *slot};
    return *slot;
}

struct move {
    struct session *session;
    bool unknown;
    struct refusals refusals;
};

static void move_row(void *arg, enum op_type type, const struct cell *row, uint64_t tag) {
    struct move *move = arg;
    if (queue_row(move->session, type, row, tag)) return;
    struct error *err =
        client_table_lacks_range(move->session->table, "the row's table or range was dropped");
    VEC_PUSH(&move->refusals.rows, (struct refusal){tag, err, move->unknown});
}

/* The rows get later batches than they had, so the flushes that awaited them must wait longer. */
static void move_rows(struct write_lane *lane, struct move *move) {
    struct session *session = lane->session;
    env_timer_stop(session->env, &lane->linger);
    for (struct write_batch *batch;
         (batch = LIST_POP(&lane->queue, struct write_batch, in_lane));) {
        move->unknown = batch->ambiguous;
        write_batch_each(batch, session->table->definition.schema, move_row, move);
        close_batch(session, batch);
    }
    session->urgent_serial = session->last_serial;
    LIST_EACH (flush, &session->flushes, struct waiter, link) flush->mark = session->last_serial;
}

/* Waits while a lane that is gone has a batch out. */
static void update_routes(struct session *session) {
    const struct locator *locator = session->table->locator;
    session->routes_overdue = false;
    VEC_EACH (lane, &session->routes)
        session->routes_overdue |= (*lane)->tablet->route.gone && (*lane)->sending;
    if (session->routes_overdue) return;

    struct move move = {.session = session};
    mutex_lock(&session->mutex);
    description_unref(session->routed_by);
    session->routed_by = description_ref(locator->description);
    session->routes.count = 0;
    VEC_EACH (tablet, &locator->tablets) VEC_PUSH(&session->routes, lane_of(session, *tablet));
    VEC_EACH (lane, &session->lanes) {
        if (!*lane || !(*lane)->queue.count) continue;
        if ((*lane)->tablet->route.gone)
            move_rows(*lane, &move);
        else
            wake_lane(*lane);
    }
    mutex_unlock(&session->mutex);

    refusals_report(&move.refusals, report, session);
    waiters_wake(&session->finders, session->env, UINT64_MAX, NULL);
    wake_waiters(session);
}

struct find {
    struct session *session;
    done_fn *done;
    void *arg;
};

static void on_found(void *arg, struct error *err) {
    struct find *find = arg;
    struct session *session = find->session;
    session->next_find_ms = env_now_ms(session->env) + FIND_INTERVAL_MS;
    if (err) {
        find->done(find->arg, err);
    } else {
        waiters_add(&session->finders, 0, find->done, find->arg);
        update_routes(session);
    }
    free(find);
}

void session_find_tablets(struct session *session, done_fn *done, void *arg) {
    struct locator *locator = session->table->locator;
    if (locator_is_stale(locator) || env_now_ms(session->env) >= session->next_find_ms) {
        locator_refresh(locator, on_found, NEW(struct find, session, done, arg));
    } else {
        waiters_add(&session->finders, 0, done, arg);
        update_routes(session);
    }
}

/* Sending */

static void report_failure(struct write_lane *lane, struct error *err) {
    struct write_batch *batch = lane->sending;
    struct troop *troop = lane->session->troop;
    err = error_wrap(err, "could not write to tablet %s", lane->tablet->id.text);
    if (troop && !troop->lost_batch) troop->lost_batch = error_copy(err);
    VEC_EACH (tag, &batch->tags)
        report(lane->session, &(struct write_outcome){*tag, err, batch->ambiguous, 0});
    error_free(err);
}

static void requeue_first(struct write_lane *lane, struct write_batch *batch) {
    struct list later = lane->queue;
    lane->queue = (struct list){0};
    list_push(&lane->queue, &batch->in_lane);
    while (later.count) list_push(&lane->queue, list_pop(&later));
}

static void on_sent(void *arg, struct error *err) {
    struct write_lane *lane = arg;
    struct session *session = lane->session;
    bool moves = error_is(err, ERR_NOT_FOUND) && lane->tablet->route.gone;
    if (!error_is(err, ERR_TIMEOUT)) lane->progress_ms = env_now_ms(session->env);
    if (moves)
        error_free(err);
    else if (err)
        report_failure(lane, err);

    mutex_lock(&session->mutex);
    if (moves)
        requeue_first(lane, lane->sending);
    else
        close_batch(session, lane->sending);
    lane->sending = NULL;
    mutex_unlock(&session->mutex);

    if (session->routes_overdue) update_routes(session);
    lane_advance(lane);
    wake_waiters(session);
}

/* Sends the lane's first batch, or arranges to when it has lingered. */
static void lane_advance(void *arg) {
    struct write_lane *lane = arg;
    struct session *session = lane->session;
    uint64_t now_ms = env_now_ms(session->env);
    if (lane->tablet->route.gone) {
        update_routes(session);
        return;
    }

    mutex_lock(&session->mutex);
    struct write_batch *batch =
        lane->sending ? NULL : LIST_PEEK(&lane->queue, struct write_batch, in_lane);
    uint64_t due_ms = batch ? batch->opened_ms + session->linger_ms : 0;
    bool send = batch && (due_ms <= now_ms || lane->queue.count > 1 ||
                          batch->serial <= session->urgent_serial);
    if (send) lane->sending = LIST_POP(&lane->queue, struct write_batch, in_lane);
    mutex_unlock(&session->mutex);

    if (send) {
        uint64_t since_ms = MAX(MIN(due_ms, now_ms), lane->progress_ms);
        env_timer_stop(session->env, &lane->linger);
        delivery_start(&lane->delivery, batch, since_ms + session->table->client->timeout_ms);
    } else if (batch) {
        env_timer_start(session->env, &lane->linger, due_ms - now_ms, lane_advance, lane);
    }
}

/* Ends the lingering of every batch so far, and returns the last one's serial. */
static uint64_t hurry(struct session *session) {
    LOCK_SCOPE(&session->mutex);
    /* A lane with rows is either sending, or woken, or lingering; only the last would not notice.
     */
    VEC_EACH (lane, &session->routes)
        if (timer_pending(&(*lane)->linger)) wake_lane(*lane);
    return session->urgent_serial = session->last_serial;
}

/* The session's life */

static size_t most_rows_in_a_batch(const struct schema *schema) {
    size_t row_bytes = STORED_ROW_OVERHEAD;
    for (size_t i = 0; i < schema->column_count; i++)
        row_bytes += schema->columns[i].width ? schema->columns[i].width : sizeof(uint64_t);
    return BATCH_STORED_BYTES / row_bytes;
}

struct session *session_open_in(struct troop *troop, struct client_table *table,
                                outcome_fn *on_outcome, void *arg) {
    const struct schema *schema = table->definition.schema;
    struct session *session =
        NEW(struct session, .table = table, .env = table->client->env, .troop = troop,
            .on_outcome = on_outcome, .arg = arg, .buffer_bytes = DEFAULT_BUFFER_BYTES,
            .linger_ms = DEFAULT_LINGER_MS, .batch_rows = most_rows_in_a_batch(schema),
            .key_cells = xcalloc(schema->key_count, sizeof(struct cell)));
    if (troop) VEC_PUSH(&troop->sessions, session);
    update_routes(session);
    return session;
}

struct session *session_open(struct client_table *table, outcome_fn *on_outcome, void *arg) {
    return session_open_in(NULL, table, on_outcome, arg);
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

void session_flush(struct session *session, done_fn *done, void *arg) {
    waiters_add(&session->flushes, hurry(session), done, arg);
    wake_waiters(session);
}

static void leave_troop(struct troop *troop, const struct session *session) {
    size_t at = 0;
    while (troop->sessions.items[at] != session) at++;
    troop->sessions.items[at] = troop->sessions.items[--troop->sessions.count];
}

static void on_last_flush(void *arg, struct error *err) {
    struct session *session = arg;
    if (session->wake_posted || session->batches.count) { /* An outcome_fn added rows. */
        session_flush(session, on_last_flush, session);
        return;
    }
    env_post_done(session->env, session->closed, session->closed_arg, err);
    if (session->troop) leave_troop(session->troop, session);
    VEC_EACH (lane, &session->lanes) free(*lane);
    VEC_RELEASE(&session->lanes);
    VEC_RELEASE(&session->routes);
    description_unref(session->routed_by);
    buffer_release(&session->key);
    free(session->key_cells);
    free(session);
}

void session_close(struct session *session, done_fn *done, void *arg) {
    session->closed = done;
    session->closed_arg = arg;
    session_flush(session, on_last_flush, session);
}
