#include "client/core/transaction.h"

#include <inttypes.h>

#include "base/mutex.h"
#include "client/core/errand.h"
#include "client/core/troop.h"
#include "rpc/transactions.h"

enum {
    BEATS_PER_TIMEOUT = 4,
    MAX_BEAT_INTERVAL_MS = 10000,
    WAIT_MS = 2000, /* For which a master holds back an answer that is not final. */
};

/* A call that keeps the transaction alive. It may outlast the handle. */
struct beat {
    struct client_transaction *transaction;
    Puku__TransactionRequest request;
    struct call call;
};

struct client_transaction {
    struct client *client;
    struct troop troop;
    char *why;            /* If aborted. */
    bool abort_is_own;    /* It was aborted on request, and not for some fault. */
    struct error *waiver; /* Why this handle has given the transaction up. */
    bool is_vouched_for;  /* Its writes were in order, and it went on to commit. */

    uint32_t beat_interval_ms;
    struct timer beat_timer;
    struct beat *beat;

    struct mutex mutex;
    struct client_transaction_status status; /* The loop needs the mutex only to change it. */
};

struct client_transaction_status client_transaction_status(struct client_transaction *transaction) {
    LOCK_SCOPE(&transaction->mutex);
    return transaction->status;
}

static bool is_decided(const struct client_transaction *transaction) {
    return transaction->status.outcome >= OUTCOME_COMMITTED;
}

/* NULL while the transaction is open. */
static struct error *check_open(const struct client_transaction *transaction) {
    int64_t id = transaction->status.id;
    switch (transaction->status.outcome) {
    case OUTCOME_OPEN: return NULL;
    case OUTCOME_IN_DOUBT:
        return error_new(ERR_INVALID, "the commit of transaction %" PRId64 " has begun", id);
    case OUTCOME_COMMITTED:
        return error_new(ERR_INVALID, "transaction %" PRId64 " has committed", id);
    case OUTCOME_ABORTED:
        return error_new(ERR_CANCELLED, "transaction %" PRId64 " was aborted: %s", id,
                         transaction->why);
    }
    UNREACHABLE();
}

/* Hearing from the master */

static void stop_beating(struct client_transaction *transaction) {
    env_timer_stop(transaction->client->env, &transaction->beat_timer);
    if (transaction->beat) call_abandon(&transaction->beat->call);
    transaction->beat = NULL;
}

static void leave_open_state(struct client_transaction *transaction,
                             struct client_transaction_status status) {
    mutex_lock(&transaction->mutex);
    transaction->status = status;
    mutex_unlock(&transaction->mutex);
    error_free(transaction->troop.refusal);
    transaction->troop.refusal = check_open(transaction);
}

/* Answers may overtake each other, so an outcome only moves on. */
static struct error *take_answer(struct client_transaction *transaction,
                                 const Puku__Transaction *answer) {
    struct client_transaction_status status = transaction->status;
    if (is_decided(transaction)) return NULL;
    switch (answer->state) {
    case PUKU__TRANSACTION__STATE__OPEN: return NULL;
    case PUKU__TRANSACTION__STATE__COMMITTING: status.outcome = OUTCOME_IN_DOUBT; break;
    case PUKU__TRANSACTION__STATE__FINISHING:
    case PUKU__TRANSACTION__STATE__COMMITTED:
        status.outcome = OUTCOME_COMMITTED;
        status.commit = answer->commit;
        client_observe(transaction->client, answer->commit);
        break;
    case PUKU__TRANSACTION__STATE__ABORTING:
    case PUKU__TRANSACTION__STATE__ABORTED:
        status.outcome = OUTCOME_ABORTED;
        status.may_retry = answer->cause == PUKU__TRANSACTION__CAUSE__CONFLICT ||
                           answer->cause == PUKU__TRANSACTION__CAUSE__UNREACHED;
        transaction->abort_is_own = answer->cause == PUKU__TRANSACTION__CAUSE__REQUESTED;
        transaction->why = xstrdup(answer->why ?: "no reason was given");
        break;
    default: return error_new(ERR_CORRUPT, "a transaction has the unknown state %d", answer->state);
    }
    leave_open_state(transaction, status);
    return NULL;
}

/* Keeping it alive */

static void send_beat(void *arg);

static void schedule_beat(struct client_transaction *transaction, uint64_t delay_ms) {
    if (transaction->status.outcome == OUTCOME_OPEN)
        env_timer_start(transaction->client->env, &transaction->beat_timer, delay_ms, send_beat,
                        transaction);
}

static struct error *read_beat(void *arg, const struct rpc_reply *reply) {
    return take_answer(((struct beat *)arg)->transaction, reply->message);
}

/* The handle may be gone once the call is cancelled. If the transaction expires for a beat that
 * failed, the next write or the commit will tell. */
static void on_beat(void *arg, struct error *err) {
    struct beat *beat = arg;
    if (!beat->call.cancelled) {
        beat->transaction->beat = NULL;
        schedule_beat(beat->transaction, beat->transaction->beat_interval_ms);
    }
    error_free(err);
    free(beat);
}

static void send_beat(void *arg) {
    struct client_transaction *transaction = arg;
    struct beat *beat =
        NEW(struct beat, .transaction = transaction, .request = PUKU__TRANSACTION_REQUEST__INIT);
    PB_SET(&beat->request, id, transaction->status.id);
    beat->call = master_call(transaction->client, &RPC_KEEP_TRANSACTION_ALIVE, &beat->request,
                             read_beat, on_beat, beat);
    transaction->beat = beat;
    call_start(&beat->call);
}

/* Getting a handle */

struct opening {
    struct errand errand;
    struct client_transaction **out;
};

static struct error *read_opened(void *arg, const struct rpc_reply *reply) {
    struct opening *opening = arg;
    const Puku__Transaction *answer = reply->message;
    struct client_transaction *transaction = NEW(
        struct client_transaction, .client = opening->errand.client,
        .troop = {.transaction = answer->id},
        .status = {answer->id, answer->mode == PUKU__TRANSACTION__MODE__BLIND, answer->start},
        .beat_interval_ms = MIN(answer->timeout_ms / BEATS_PER_TIMEOUT + 1, MAX_BEAT_INTERVAL_MS));
    struct error *err = take_answer(transaction, answer);
    if (err) {
        client_transaction_close(transaction);
        return err;
    }
    client_observe(transaction->client, answer->start);
    /* One that was found by its label may have been idle for all of its age. */
    uint64_t interval_ms = transaction->beat_interval_ms;
    schedule_beat(transaction, interval_ms - MIN(answer->age_ms, interval_ms));
    *opening->out = transaction;
    return NULL;
}

static struct errand *new_opening(struct client *client, const char *context,
                                  struct client_transaction **out, done_fn *done, void *arg) {
    struct errand errand = {.client = client, .context = context, .done = done, .arg = arg};
    return &NEW(struct opening, errand, out)->errand;
}

static void ask_to_open(struct errand *errand, const struct rpc_method *method,
                        const void *request) {
    if (errand->client->is_kudu)
        env_post_done(errand->client->env, errand_finish, errand,
                      error_new(ERR_UNSUPPORTED, "libpuku has no transactions on Kudu"));
    else
        errand_ask(errand, method, request, read_opened, errand_finish);
}

void client_transaction_begin(struct client *client,
                              const struct client_transaction_options *options,
                              struct client_transaction **out, done_fn *done, void *arg) {
    struct errand *errand = new_opening(client, "could not begin a transaction", out, done, arg);
    Puku__BeginTransactionRequest *request =
        pb_new(&errand->arena, &puku__begin_transaction_request__descriptor);
    if (options->is_blind) PB_SET(request, mode, PUKU__TRANSACTION__MODE__BLIND);
    if (options->label) request->label = arena_text(&errand->arena, slice_of_text(options->label));
    if (options->timeout_ms) PB_SET(request, timeout_ms, options->timeout_ms);
    if (client->timestamp) PB_SET(request, seen, client->timestamp);
    ask_to_open(errand, &RPC_BEGIN_TRANSACTION, request);
}

void client_transaction_join(struct client *client, int64_t id, const char *label,
                             struct client_transaction **out, done_fn *done, void *arg) {
    struct errand *errand = new_opening(client, "could not join the transaction", out, done, arg);
    Puku__TransactionRequest *request =
        pb_new(&errand->arena, &puku__transaction_request__descriptor);
    if (label)
        request->label = arena_text(&errand->arena, slice_of_text(label));
    else
        PB_SET(request, id, id);
    ask_to_open(errand, &RPC_KEEP_TRANSACTION_ALIVE, request);
}

void client_transaction_close(struct client_transaction *transaction) {
    struct troop *troop = &transaction->troop;
    CHECK(troop->sessions.count == 0);
    stop_beating(transaction);
    VEC_RELEASE(&troop->sessions);
    error_free(troop->refusal);
    error_free(troop->last_failure);
    error_free(troop->lost_batch);
    error_free(transaction->waiver);
    free(transaction->why);
    free(transaction);
}

struct session *client_transaction_session(struct client_transaction *transaction,
                                           struct client_table *table, outcome_fn *on_outcome,
                                           void *arg) {
    return session_open_in(&transaction->troop, table, on_outcome, arg);
}

/* What the operations have in common */

struct operation {
    struct errand errand;
    struct client_transaction *transaction;
    size_t flushing;
    task_fn *flushed;
    uint64_t excused;
    struct id table_id;
    Puku__OverwriteTableRequest *overwrite;
};

static struct operation *new_operation(struct client_transaction *transaction, done_fn *done,
                                       void *arg) {
    return NEW(struct operation, .transaction = transaction,
               .errand = {.client = transaction->client, .done = done, .arg = arg});
}

static void end_soon(struct operation *operation, struct error *err) {
    env_post_done(operation->errand.client->env, errand_finish, operation, err);
}

static struct error *read_answer(void *arg, const struct rpc_reply *reply) {
    return take_answer(((struct operation *)arg)->transaction, reply->message);
}

static void ask(struct operation *operation, const struct rpc_method *method, uint32_t wait_ms,
                call_read_fn *read, done_fn *next) {
    struct errand *errand = &operation->errand;
    Puku__TransactionRequest *request =
        pb_new(&errand->arena, &puku__transaction_request__descriptor);
    PB_SET(request, id, operation->transaction->status.id);
    if (wait_ms) PB_SET(request, wait_ms, wait_ms);
    errand_ask(errand, method, request, read, next);
}

static void on_session_flushed(void *arg, struct error *err) {
    struct operation *operation = arg;
    CHECK(!err);
    if (--operation->flushing == 0) operation->flushed(operation);
}

static void flush_sessions(struct operation *operation, task_fn *flushed) {
    struct troop *troop = &operation->transaction->troop;
    operation->flushed = flushed;
    operation->flushing = troop->sessions.count + 1;
    VEC_EACH (session, &troop->sessions) session_flush(*session, on_session_flushed, operation);
    env_post_done(operation->errand.client->env, on_session_flushed, operation, NULL);
}

void client_transaction_refresh(struct client_transaction *transaction, done_fn *done, void *arg) {
    struct operation *operation = new_operation(transaction, done, arg);
    if (is_decided(transaction))
        end_soon(operation, NULL);
    else
        ask(operation, &RPC_GET_TRANSACTION, 0, read_answer, errand_finish);
}

/* Overwriting */

static void on_overwrite_answered(void *arg, struct error *err) {
    struct operation *operation = arg;
    struct client_transaction *transaction = operation->transaction;
    /* A commit would then either add to the table or replace it, and nobody could say which. */
    if (err && operation->errand.call.ambiguous && !transaction->waiver)
        transaction->waiver = error_wrap(error_copy(err), "an overwrite got no answer");
    errand_finish(operation, err ?: check_open(transaction));
}

static void ask_to_overwrite(void *arg) {
    struct operation *operation = arg;
    errand_ask(&operation->errand, &RPC_OVERWRITE_TABLE, operation->overwrite, read_answer,
               on_overwrite_answered);
}

/* Rows that were queued before go first, so that it is no race whether they count as written. */
void client_transaction_overwrite(struct client_transaction *transaction,
                                  struct client_table *table, const struct overwrite_scope *scope,
                                  done_fn *done, void *arg) {
    struct operation *operation = new_operation(transaction, done, arg);
    struct arena *arena = &operation->errand.arena;
    operation->errand.context =
        arena_format(arena, "could not overwrite table \"%s\"", table->definition.name);
    if (!id_parse(slice_of_text(table->id), &operation->table_id)) {
        end_soon(operation, error_new(ERR_CORRUPT, "the master gave the table a malformed id"));
        return;
    }
    Puku__OverwriteTableRequest *request = operation->overwrite =
        pb_new(arena, &puku__overwrite_table_request__descriptor);
    request->id = transaction->status.id;
    request->table_id = pb_id(&operation->table_id);
    if (scope->written_ranges) PB_SET(request, written_ranges, true);
    request->n_spans = scope->span_count;
    request->spans = ARENA_NEW(arena, Puku__OverwriteTableRequest__Span *, scope->span_count);
    for (size_t i = 0; i < scope->span_count; i++) {
        request->spans[i] = pb_new(arena, &puku__overwrite_table_request__span__descriptor);
        request->spans[i]->start = pb_bytes(scope->spans[i].lower);
        request->spans[i]->end = pb_bytes(scope->spans[i].upper);
    }
    flush_sessions(operation, ask_to_overwrite);
}

/* Aborting */

static void ask_to_abort(struct operation *operation, done_fn *next) {
    struct client_transaction *transaction = operation->transaction;
    stop_beating(transaction);
    if (!transaction->waiver)
        transaction->waiver = error_new(ERR_CANCELLED, "its abort was asked for");
    if (!transaction->troop.refusal) transaction->troop.refusal = error_copy(transaction->waiver);
    if (is_decided(transaction))
        env_post_done(transaction->client->env, next, operation, NULL);
    else
        ask(operation, &RPC_ABORT_TRANSACTION, 0, read_answer, next);
}

static void on_abort_answered(void *arg, struct error *err) {
    struct operation *operation = arg;
    struct client_transaction *transaction = operation->transaction;
    if (!err && transaction->status.outcome != OUTCOME_ABORTED)
        err = check_open(transaction) ?: error_new(ERR_CORRUPT, "the master left it open");
    errand_finish(operation, err);
}

void client_transaction_abort(struct client_transaction *transaction, done_fn *done, void *arg) {
    struct operation *operation = new_operation(transaction, done, arg);
    operation->errand.context = "could not abort the transaction";
    ask_to_abort(operation, on_abort_answered);
}

/* Committing */

/* A commit that is decided waits on for the tablets, so that no read after it has to. */
static struct error *read_commit(void *arg, const struct rpc_reply *reply) {
    const Puku__Transaction *answer = reply->message;
    TRY(read_answer(arg, reply));
    bool goes_on = !is_decided(((struct operation *)arg)->transaction) ||
                   answer->state == PUKU__TRANSACTION__STATE__FINISHING;
    return goes_on ? error_new(ERR_BUSY, "the master is still waiting for its tablets") : NULL;
}

static void on_commit_answered(void *arg, struct error *err) {
    struct operation *operation = arg;
    struct client_transaction *transaction = operation->transaction;
    if (is_decided(transaction)) {
        error_free(err);
        err = transaction->status.outcome == OUTCOME_ABORTED ? check_open(transaction) : NULL;
    } else {
        err = error_wrap(err, "it is not known whether transaction %" PRId64 " commits",
                         transaction->status.id);
    }
    errand_finish(operation, err);
}

/* Writes fail too when a transaction has expired, and then that is the reason to give. */
static void on_commit_waived(void *arg, struct error *err) {
    struct operation *operation = arg;
    struct client_transaction *transaction = operation->transaction;
    enum transaction_outcome outcome = transaction->status.outcome;
    error_free(err);
    if (outcome == OUTCOME_ABORTED &&
        (!transaction->abort_is_own || transaction->waiver->code == ERR_CANCELLED))
        err = check_open(transaction);
    else
        err = error_wrap(error_copy(transaction->waiver), "transaction %" PRId64 " %s",
                         transaction->status.id,
                         outcome == OUTCOME_COMMITTED ? "was committed by another client, although"
                                                      : "was not committed");
    errand_finish(operation, err);
}

static struct error *check_writes(const struct troop *troop, uint64_t excused) {
    if (troop->lost_batch) return error_copy(troop->lost_batch);
    if (troop->failed_rows <= excused) return NULL;
    uint64_t count = troop->failed_rows - excused;
    if (count == 1) return error_wrap(error_copy(troop->last_failure), "1 row failed");
    return error_wrap(error_copy(troop->last_failure), "%" PRIu64 " rows failed, the last because",
                      count);
}

static void ask_to_commit(void *arg) {
    struct operation *operation = arg;
    struct client_transaction *transaction = operation->transaction;
    struct client_transaction_status status = transaction->status;
    if (!transaction->is_vouched_for && !transaction->waiver)
        transaction->waiver = check_writes(&transaction->troop, operation->excused);
    if (!transaction->is_vouched_for && transaction->waiver) {
        ask_to_abort(operation, on_commit_waived);
        return;
    }
    transaction->is_vouched_for = true;
    if (is_decided(transaction)) {
        on_commit_answered(operation, NULL);
        return;
    }
    status.outcome = OUTCOME_IN_DOUBT;
    leave_open_state(transaction, status);
    ask(operation, &RPC_COMMIT_TRANSACTION, WAIT_MS, read_commit, on_commit_answered);
}

void client_transaction_commit(struct client_transaction *transaction, uint64_t excused,
                               done_fn *done, void *arg) {
    struct operation *operation = new_operation(transaction, done, arg);
    operation->excused = excused;
    flush_sessions(operation, ask_to_commit);
}
