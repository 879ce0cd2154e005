/* transaction.c: adds blocking to the core's transaction, and codes that say what to do next. */
#include "client/api/transaction.h"

#include <inttypes.h>

#include "client/api/draft_range.h"
#include "client/api/session.h"

static struct client_transaction_status status_of(const puku_transaction *transaction) {
    return client_transaction_status(transaction->core);
}

/* Getting a handle, and letting it go */

struct opening {
    puku_transaction *transaction;
    struct client_transaction_options options;
    int64_t id;
};

static void start_begin(void *arg, done_fn *done, void *waiter) {
    struct opening *opening = arg;
    puku_transaction *transaction = opening->transaction;
    client_transaction_begin(transaction->client->core, &opening->options, &transaction->core, done,
                             waiter);
}

static void start_join(void *arg, done_fn *done, void *waiter) {
    struct opening *opening = arg;
    puku_transaction *transaction = opening->transaction;
    client_transaction_join(transaction->client->core, opening->id, opening->options.label,
                            &transaction->core, done, waiter);
}

static struct error *open_handle(puku_client *client, start_fn *start, struct opening opening,
                                 puku_transaction **out) {
    opening.transaction = NEW(puku_transaction, .refs = 1, .client = client_ref(client));
    struct error *err = run_on_loop(client, start, &opening);
    if (err)
        transaction_unref(opening.transaction);
    else
        *out = opening.transaction;
    return err;
}

static struct error *begin(puku_client *client, puku_mode mode, const char *label,
                           uint32_t timeout_ms, puku_transaction **out) {
    if (mode != PUKU_SNAPSHOT && mode != PUKU_BLIND)
        return error_new(ERR_INVALID, "unknown transaction mode %d", mode);
    puku_transaction *transaction;
    struct opening opening = {.options = {mode == PUKU_BLIND, label, timeout_ms}};
    TRY(open_handle(client, start_begin, opening, &transaction));
    transaction->is_private = !label;
    if (puku_transaction_mode(transaction) == mode) {
        *out = transaction;
        return NULL;
    }
    int64_t id = puku_transaction_id(transaction);
    transaction_unref(transaction);
    return error_new(ERR_INVALID, "the label is that of transaction %" PRId64 ", which is %s", id,
                     mode == PUKU_BLIND ? "not blind" : "blind");
}

puku_error *puku_transaction_begin(puku_client *client, puku_mode mode, const char *label,
                                   uint32_t timeout_ms, puku_transaction **out) {
    *out = NULL;
    return error_publish(begin(client, mode, label, timeout_ms, out));
}

puku_error *puku_transaction_join(puku_client *client, int64_t id, puku_transaction **out) {
    *out = NULL;
    return error_publish(open_handle(client, start_join, (struct opening){.id = id}, out));
}

puku_error *puku_transaction_join_label(puku_client *client, const char *label,
                                        puku_transaction **out) {
    *out = NULL;
    if (!label) return error_publish(error_new(ERR_INVALID, "the transaction's label is NULL"));
    struct opening opening = {.options = {.label = label}};
    return error_publish(open_handle(client, start_join, opening, out));
}

puku_transaction *transaction_ref(puku_transaction *transaction) {
    atomic_fetch_add(&transaction->refs, 1);
    return transaction;
}

static void start_close(void *core, done_fn *done, void *waiter) {
    client_transaction_close(core);
    done(waiter, NULL);
}

void transaction_unref(puku_transaction *transaction) {
    if (!transaction || atomic_fetch_sub(&transaction->refs, 1) > 1) return;
    if (transaction->core) finish_on_loop(transaction->client, start_close, transaction->core);
    puku_client_close(transaction->client);
    free(transaction);
}

void puku_transaction_close(puku_transaction *transaction) {
    if (!transaction) return;
    if (transaction->is_private && !transaction->was_aborted &&
        status_of(transaction).outcome == OUTCOME_OPEN)
        puku_error_free(puku_transaction_abort(transaction)); /* Or else it expires. */
    transaction_unref(transaction);
}

/* Describing */

int64_t puku_transaction_id(const puku_transaction *transaction) {
    return status_of(transaction).id;
}

puku_mode puku_transaction_mode(const puku_transaction *transaction) {
    return status_of(transaction).is_blind ? PUKU_BLIND : PUKU_SNAPSHOT;
}

puku_instant puku_transaction_start(const puku_transaction *transaction) {
    return status_of(transaction).start;
}

puku_instant puku_transaction_instant(const puku_transaction *transaction) {
    return status_of(transaction).commit;
}

static void start_refresh(void *core, done_fn *done, void *waiter) {
    client_transaction_refresh(core, done, waiter);
}

puku_error *puku_transaction_state(puku_transaction *transaction, puku_state *out) {
    static const puku_state states[] = {
        [OUTCOME_OPEN] = PUKU_STATE_OPEN,
        [OUTCOME_IN_DOUBT] = PUKU_STATE_COMMITTING,
        [OUTCOME_COMMITTED] = PUKU_STATE_COMMITTED,
        [OUTCOME_ABORTED] = PUKU_STATE_ABORTED,
    };
    struct error *err = run_on_loop(transaction->client, start_refresh, transaction->core);
    *out = err ? 0 : states[status_of(transaction).outcome];
    return error_publish(err);
}

static puku_error *publish(const puku_transaction *transaction, struct error *err) {
    bool tells_of_abort = error_is(err, ERR_CANCELLED);
    puku_error *error = error_publish(err);
    if (tells_of_abort)
        error->code = status_of(transaction).may_retry ? PUKU_CONFLICT : PUKU_ABORTED;
    return error;
}

/* Writing */

static struct error *check_table(const puku_transaction *transaction, const puku_table *table) {
    if (table->client == transaction->client) return NULL;
    return error_new(ERR_INVALID, "table \"%s\" and the transaction are of different clients",
                     puku_table_name(table));
}

puku_error *puku_transaction_session(puku_transaction *transaction, puku_table *table,
                                     puku_session **out) {
    struct error *err = check_table(transaction, table);
    *out = err ? NULL : session_open_blocking(table, transaction);
    return error_publish(err);
}

struct overwriting {
    struct client_transaction *core;
    struct client_table *table;
    struct overwrite_scope scope;
};

static void start_overwrite(void *arg, done_fn *done, void *waiter) {
    struct overwriting *overwriting = arg;
    client_transaction_overwrite(overwriting->core, overwriting->table, &overwriting->scope, done,
                                 waiter);
}

static struct error *overwrite(puku_transaction *transaction, puku_table *table,
                               struct overwrite_scope scope) {
    TRY(check_table(transaction, table));
    return run_on_loop(transaction->client, start_overwrite,
                       &(struct overwriting){transaction->core, table->core, scope});
}

puku_error *puku_transaction_overwrite(puku_transaction *transaction, puku_table *table) {
    return publish(transaction, overwrite(transaction, table, (struct overwrite_scope){0}));
}

puku_error *puku_transaction_overwrite_range(puku_transaction *transaction, puku_table *table,
                                             const puku_value *lower, size_t lower_count,
                                             const puku_value *upper, size_t upper_count,
                                             unsigned flags) {
    struct draft draft CLEANUP(draft_release) = {0};
    struct draft_range range = draft_range(&draft, lower, lower_count, upper, upper_count, flags);
    struct key_range span;
    struct error *err = error_copy(draft.mistake);
    if (!err) err = draft_range_keys(&range, &table->core->definition, &draft.arena, &span);
    if (!err)
        err = overwrite(transaction, table,
                        (struct overwrite_scope){.spans = &span, .span_count = 1});
    return publish(transaction, err);
}

puku_error *puku_transaction_overwrite_written(puku_transaction *transaction, puku_table *table) {
    struct overwrite_scope scope = {.written_ranges = true};
    return publish(transaction, overwrite(transaction, table, scope));
}

/* Ending */

static void start_commit(void *arg, done_fn *done, void *waiter) {
    puku_transaction *transaction = arg;
    client_transaction_commit(transaction->core, transaction->excused, done, waiter);
}

puku_error *puku_transaction_commit(puku_transaction *transaction) {
    struct error *err = run_on_loop(transaction->client, start_commit, transaction);
    enum transaction_outcome outcome = status_of(transaction).outcome;
    puku_error *error = publish(transaction, err);
    /* Also if another thread or client has seen it through meanwhile: never "nothing was written".
     */
    if (error) error->outcome_unknown = outcome == OUTCOME_IN_DOUBT || outcome == OUTCOME_COMMITTED;
    return error;
}

static void start_abort(void *core, done_fn *done, void *waiter) {
    client_transaction_abort(core, done, waiter);
}

puku_error *puku_transaction_abort(puku_transaction *transaction) {
    transaction->was_aborted = true;
    return error_publish(run_on_loop(transaction->client, start_abort, transaction->core));
}
