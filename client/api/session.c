/* session.c: adds blocking, and a bounded memory of what failed, to the core's session. */
#include "client/api/session.h"

#include "base/mutex.h"
#include "client/api/batch_rows.h"
#include "client/api/draft_range.h"
#include "client/api/row.h"
#include "client/api/transaction.h"
#include "model/offering.h"
#include "model/ordering.h"

enum { DEFAULT_MAX_ERRORS = 1000 };

/* The rows that failed since the last flush. */
struct failures {
    uint64_t count;
    struct error *first;
};

struct puku_session {
    puku_table *table;
    puku_transaction *transaction; /* Or NULL. */
    struct session *core;
    VEC(struct key_range) confines; /* Unless there are none, one must hold each row. */
    struct arena confines_arena;

    struct mutex mutex;
    struct list errors;
    size_t max_errors;
    struct failures unflushed;
};

static puku_error *publish_failure(const puku_session *session, const struct error *err) {
    puku_error *error = error_publish_copy(err);
    if (session->transaction && error_is(err, ERR_CANCELLED)) error->code = PUKU_ABORTED;
    return error;
}

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    if (LIKELY(!outcome->error)) return;
    puku_session *session = arg;
    LOCK_SCOPE(&session->mutex);
    if (session->unflushed.count++ == 0) session->unflushed.first = error_copy(outcome->error);
    if (session->errors.count >= session->max_errors) return;
    puku_error *error = publish_failure(session, outcome->error);
    error->tag = outcome->tag;
    error->outcome_unknown = outcome->unknown;
    list_push(&session->errors, &error->link);
}

static void start_open(void *arg, done_fn *done, void *waiter) {
    puku_session *session = arg;
    struct client_table *table = session->table->core;
    session->core = session->transaction ? client_transaction_session(session->transaction->core,
                                                                      table, on_outcome, session)
                                         : session_open(table, on_outcome, session);
    done(waiter, NULL);
}

puku_session *session_open_blocking(puku_table *table, puku_transaction *transaction) {
    puku_session *session = NEW(puku_session, .table = table_ref(table),
                                .transaction = transaction ? transaction_ref(transaction) : NULL,
                                .max_errors = DEFAULT_MAX_ERRORS);
    finish_on_loop(table->client, start_open, session);
    return session;
}

puku_error *puku_session_open(puku_table *table, puku_session **out) {
    *out = session_open_blocking(table, NULL);
    return NULL;
}

const puku_table *session_table(const puku_session *session) {
    return session->table;
}

void puku_session_set_buffer_bytes(puku_session *session, size_t bytes) {
    session_set_buffer_bytes(session->core, bytes);
}

void puku_session_set_linger_ms(puku_session *session, uint32_t linger_ms) {
    session_set_linger_ms(session->core, linger_ms);
}

void puku_session_set_max_errors(puku_session *session, size_t count) {
    LOCK_SCOPE(&session->mutex);
    session->max_errors = count;
}

puku_error *puku_session_confine(puku_session *session, const puku_value *lower, size_t lower_count,
                                 const puku_value *upper, size_t upper_count, unsigned flags) {
    struct draft draft CLEANUP(draft_release) = {0};
    struct draft_range range = draft_range(&draft, lower, lower_count, upper, upper_count, flags);
    struct key_range keys;
    struct error *err = error_copy(draft.mistake);
    if (!err)
        err = draft_range_keys(&range, &session->table->core->definition, &session->confines_arena,
                               &keys);
    if (!err) VEC_PUSH(&session->confines, keys);
    return error_publish(err);
}

/* Applying */

static struct error *check_confines(const puku_session *session, const struct cell *row) {
    const puku_table *table = session->table;
    struct key_columns columns = table->core->definition.partitioning.range;
    for (size_t i = 0; i < columns.count; i++)
        if (row[columns.indexes[i]].state != CELL_VALUE) return NULL; /* The tablet numbers it. */
    struct buffer key CLEANUP(buffer_release) = {0};
    key_encode_columns(table->schema, columns, row, &key);
    VEC_EACH (range, &session->confines)
        if (key_range_contains(*range, buffer_slice(&key))) return NULL;
    return error_new(ERR_INVALID, "the row is outside the ranges that were given");
}

static void start_wait_for_room(void *core, done_fn *done, void *waiter) {
    session_wait_for_room(core, done, waiter);
}

static void start_find_tablets(void *core, done_fn *done, void *waiter) {
    session_find_tablets(core, done, waiter);
}

static struct error *refuse_homeless(const puku_table *table) {
    char *text AUTO_FREE =
        xformat("no range of table \"%s\" holds the row's key", puku_table_name(table));
    return client_table_lacks_range(table->core, text);
}

static struct error *queue_row(puku_session *session, enum op_type type, const struct cell *row,
                               uint64_t tag) {
    bool searched = false;
    for (;;) {
        switch (session_add(session->core, type, row, tag)) {
        case SESSION_ADDED: return NULL;
        case SESSION_FULL:
            finish_on_loop(session->table->client, start_wait_for_room, session->core);
            break;
        case SESSION_NO_TABLET:
            if (searched) return refuse_homeless(session->table);
            TRY(run_on_loop(session->table->client, start_find_tablets, session->core));
            searched = true;
            break;
        }
    }
}

/* The tablet will number an insert; in all else, the row is checked as an upsert's would be. */
static struct error *check_unnumbered(const struct schema *schema, struct cell *row) {
    static const int64_t any = 1;
    struct cell *number = &row[schema->key_count - 1];
    if (number->state != CELL_UNSET)
        return error_new(ERR_INVALID, "an insert must leave \"%s\" unset; an upsert can set it",
                         AUTO_INCREMENTING_NAME);
    *number = cell_of(slice_of(&any, sizeof any));
    struct row_error fault = row_check(schema, OP_UPSERT, row);
    *number = (struct cell){0};
    return fault.fault == ROW_OK ? NULL : row_error_explain(schema, fault);
}

/* Unsets all but the key and the order column, which may be 0. */
static struct error *check_delete(const struct schema *schema, uint32_t order_column,
                                  struct cell *row) {
    row_keep_key_and_order(schema, order_column, row);
    struct row_error fault = ordering_check_delete(schema, order_column, row);
    return LIKELY(fault.fault == ROW_OK) ? NULL : row_error_explain(schema, fault);
}

/* Says whether a delete has cells for the tablet to choose from, as model/offering.h has it. Unsets
 * those that no order column could hold. */
static bool prepare_offer(const puku_table *table, struct cell *row) {
    const struct schema *schema = table->schema;
    bool has_order = table->order_column && row[table->order_column].state != CELL_UNSET;
    if (has_order || puku_client_is_kudu(table->client)) return false;
    bool any = false;
    for (size_t i = schema->key_count; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        if (column->type == TYPE_BOOL || row[i].size > SCHEMA_MAX_CELL ||
            (row[i].state == CELL_NULL && !column->nullable))
            row[i] = (struct cell){0};
        any |= row[i].state != CELL_UNSET;
    }
    return any;
}

/* Leaves in *op the type to send. */
static struct error *check_cells(const puku_table *table, enum op_type *op, struct cell *row) {
    const struct schema *schema = table->schema;
    enum op_type type = *op;
    if (type == OP_DELETE || type == OP_DELETE_IGNORE) {
        if (!prepare_offer(table, row)) return check_delete(schema, table->order_column, row);
        *op |= OP_OFFERING;
        type = OP_UPDATE; /* Which also has a key and some cells. */
    }
    if (UNLIKELY(schema_is_auto_incrementing(schema)) && op_plain(type) == OP_INSERT)
        return check_unnumbered(schema, row);
    struct row_error fault = row_check(schema, type, row);
    return LIKELY(fault.fault == ROW_OK) ? NULL : row_error_explain(schema, fault);
}

struct error *cells_check(const puku_table *table, enum op_type type, struct cell *row) {
    return check_cells(table, &type, row);
}

struct error *session_apply_cells(puku_session *session, enum op_type type, struct cell *row,
                                  uint64_t tag) {
    TRY(check_cells(session->table, &type, row));
    if (UNLIKELY(session->confines.count)) TRY(check_confines(session, row));
    return queue_row(session, type, row, tag);
}

struct error *op_import(puku_op op, enum op_type *out) {
    static const enum op_type types[] = {
        [PUKU_INSERT] = OP_INSERT, [PUKU_INSERT_IGNORE] = OP_INSERT_IGNORE,
        [PUKU_UPSERT] = OP_UPSERT, [PUKU_UPSERT_IGNORE] = OP_UPSERT_IGNORE,
        [PUKU_UPDATE] = OP_UPDATE, [PUKU_UPDATE_IGNORE] = OP_UPDATE_IGNORE,
        [PUKU_DELETE] = OP_DELETE, [PUKU_DELETE_IGNORE] = OP_DELETE_IGNORE,
    };
    *out = types[op < COUNT_OF(types) ? op : 0];
    return *out ? NULL : error_new(ERR_INVALID, "unknown operation %d", op);
}

static struct error *apply(puku_session *session, puku_op op, puku_row *row, uint64_t tag) {
    enum op_type type;
    TRY(op_import(op, &type));
    if (row->table != session->table)
        return error_new(ERR_INVALID, "the row and the session come from different table handles");
    return session_apply_cells(session, type, row->cells, tag);
}

puku_error *puku_session_apply(puku_session *session, puku_op op, puku_row *row, uint64_t tag) {
    puku_error *error = row->mistake;
    row->mistake = NULL;
    if (LIKELY(!error)) {
        struct error *err = apply(session, op, row, tag);
        if (UNLIKELY(err)) error = error_publish(err);
    }
    puku_row_clear(row);
    return error;
}

/* Applying batches. These leave in *done how many rows they queued. */

static struct error *apply_batch_row(puku_session *session, enum op_type type,
                                     struct batch_rows *rows, size_t index, uint64_t first_tag) {
    batch_rows_read(rows, index);
    return session_apply_cells(session, type, rows->row, first_tag + index);
}

static struct error *apply_batch(puku_session *session, puku_op op, struct batch_rows *rows,
                                 uint64_t first_tag, size_t *done) {
    enum op_type type;
    TRY(op_import(op, &type));
    for (; *done < rows->count; ++*done)
        TRY(apply_batch_row(session, type, rows, *done, first_tag));
    return NULL;
}

/* A row that was deleted and inserted again shows as one change, even if it now has another
 * immutable value. No upsert could write that. Of a deleted row only the key has meaning, so its
 * delete carries no order value. */
static struct error *apply_changes(puku_session *session, struct batch_rows *rows,
                                   uint64_t first_tag, size_t *done) {
    bool replaces = schema_has_immutable(session->table->schema);
    for (; *done < rows->count; ++*done) {
        bool deleted = batch_rows_flag(rows, *done);
        if (deleted || replaces) {
            batch_rows_read(rows, *done);
            TRY(check_delete(session->table->schema, 0, rows->row));
            TRY(queue_row(session, OP_DELETE_IGNORE, rows->row, first_tag + *done));
        }
        if (!deleted) TRY(apply_batch_row(session, OP_UPSERT, rows, *done, first_tag));
    }
    return NULL;
}

static puku_error *publish_with_tag(struct error *err, uint64_t tag) {
    puku_error *error = error_publish(err);
    if (error) error->tag = tag;
    return error;
}

puku_error *puku_session_apply_batch(puku_session *session, puku_op op,
                                     const struct ArrowSchema *schema,
                                     const struct ArrowArray *batch, uint64_t first_tag) {
    struct batch_rows rows CLEANUP(batch_rows_release);
    size_t done = 0;
    struct error *err = batch_rows_open(&rows, session->table->schema, schema, batch, false);
    if (!err) err = apply_batch(session, op, &rows, first_tag, &done);
    return publish_with_tag(err, first_tag + done);
}

puku_error *puku_session_apply_changes(puku_session *session, const struct ArrowSchema *schema,
                                       const struct ArrowArray *batch, uint64_t first_tag) {
    struct batch_rows rows CLEANUP(batch_rows_release);
    size_t done = 0;
    struct error *err = batch_rows_open(&rows, session->table->schema, schema, batch, true);
    if (!err) err = apply_changes(session, &rows, first_tag, &done);
    return publish_with_tag(err, first_tag + done);
}

/* Outcomes */

static struct failures take_failures(puku_session *session) {
    LOCK_SCOPE(&session->mutex);
    struct failures failures = session->unflushed;
    session->unflushed = (struct failures){0};
    return failures;
}

static puku_error *summarize_failures(puku_session *session) {
    struct failures failures = take_failures(session);
    if (session->transaction) session->transaction->excused += failures.count;
    struct error *err = failures.count == 1
                            ? error_wrap(failures.first, "1 row failed")
                            : error_wrap(failures.first, "%llu rows failed, the first because",
                                         (unsigned long long)failures.count);
    puku_error *summary = publish_failure(session, err);
    error_free(err);
    return summary;
}

static void start_flush(void *core, done_fn *done, void *waiter) {
    session_flush(core, done, waiter);
}

puku_error *puku_session_flush(puku_session *session) {
    finish_on_loop(session->table->client, start_flush, session->core);
    return summarize_failures(session);
}

puku_error *puku_session_next_error(puku_session *session) {
    LOCK_SCOPE(&session->mutex);
    return LIST_POP(&session->errors, puku_error, link);
}

uint64_t puku_session_rows_written(const puku_session *session) {
    return session_counts(session->core).written;
}

uint64_t puku_session_rows_failed(const puku_session *session) {
    return session_counts(session->core).failed;
}

static void start_close(void *core, done_fn *done, void *waiter) {
    session_close(core, done, waiter);
}

puku_error *puku_session_close(puku_session *session) {
    if (!session) return NULL;
    finish_on_loop(session->table->client, start_close, session->core);
    puku_error *summary = summarize_failures(session);
    LIST_EACH (error, &session->errors, puku_error, link) puku_error_free(error);
    transaction_unref(session->transaction);
    puku_table_close(session->table);
    VEC_RELEASE(&session->confines);
    arena_release(&session->confines_arena);
    free(session);
    return summary;
}
