/* puku_transactions.h: the part of puku.h that makes writes to any tables appear together or not at
 * all. docs/transactions.md states what they are isolated from. Kudu gives PUKU_UNSUPPORTED.
 *
 * A transaction only writes, and nobody sees its rows before the commit, not even itself. It holds
 * no locks, and its rows wait on the servers, so it may be larger than any memory. Threads may
 * share one. */
#ifndef PUKU_TRANSACTIONS_H
#define PUKU_TRANSACTIONS_H

#ifndef PUKU_H
#error "include <puku.h>, which includes this"
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct puku_transaction puku_transaction;

typedef enum puku_mode {
    /* Its commit is PUKU_CONFLICT if anyone has changed, since its start, a row that it writes. */
    PUKU_SNAPSHOT = 1,
    /* It never conflicts: its writes act as if made at the commit. It takes PUKU_UPSERT and the
     * IGNORE forms, which need no answer about what is there. */
    PUKU_BLIND = 2
} puku_mode;

/* The client keeps a transaction alive for as long as it has a handle. If that ceases for
 * timeout_ms (100 ms to a day, or 0 for the masters' setting of 30 s), it is aborted.
 *
 * label is NULL, or 1 to 256 bytes of UTF-8. If the user has a transaction with that label, this
 * gives that one in whatever state it is, or PUKU_INVALID if it has the other mode. So a job that
 * is run again can tell whether it has committed. */
PUKU_CHECKED puku_error *puku_transaction_begin(puku_client *client, puku_mode mode,
                                                const char *label, uint32_t timeout_ms,
                                                puku_transaction **out);
/* Another handle of a transaction of the same user, usually in another process. It may be in any
 * state. One that was never begun, or ended too long ago, is PUKU_NOT_FOUND. */
PUKU_CHECKED puku_error *puku_transaction_join(puku_client *client, int64_t id,
                                               puku_transaction **out);
PUKU_CHECKED puku_error *puku_transaction_join_label(puku_client *client, const char *label,
                                                     puku_transaction **out);
/* Aborts an open transaction if this handle began it without a label. Any other is left to its
 * other handles, and to its timeout. */
PUKU_API void puku_transaction_close(puku_transaction *transaction);

PUKU_API int64_t puku_transaction_id(const puku_transaction *transaction);
PUKU_API puku_mode puku_transaction_mode(const puku_transaction *transaction);
/* The snapshot to give puku_scanner_read_at for whatever its writes depend on. */
PUKU_API puku_instant puku_transaction_start(const puku_transaction *transaction);
/* The instant of all its changes, which a snapshot above it holds; 0 until this handle has learned
 * that it has committed. */
PUKU_API puku_instant puku_transaction_instant(const puku_transaction *transaction);

typedef enum puku_state {
    PUKU_STATE_OPEN = 1,
    PUKU_STATE_COMMITTING = 2, /* It takes no more writes, and may still end either way. */
    PUKU_STATE_COMMITTED = 3,
    PUKU_STATE_ABORTED = 4
} puku_state;

/* Asks the master, unless the outcome is known. */
PUKU_CHECKED puku_error *puku_transaction_state(puku_transaction *transaction, puku_state *out);

/* As puku_session_open, for a table of the same client. A flush now means that the rows are part of
 * the transaction. Duplicate and missing keys are judged by the latest rows, with the transaction's
 * own laid over them. Such a failure leaves out that row, and the transaction goes on. */
PUKU_CHECKED puku_error *puku_transaction_session(puku_transaction *transaction, puku_table *table,
                                                  puku_session **out);

/* Each of these makes the commit replace rows with those that the transaction writes in their
 * place, which may be none. Call it before writing there: the writes then find no rows but their
 * own. Rows that come out the same are no change, to the feed or the lake. */
PUKU_CHECKED puku_error *puku_transaction_overwrite(puku_transaction *transaction,
                                                    puku_table *table);
/* Only the range partitions within these bounds, which are as for puku_spec_add_range, and must
 * hold some and cut through none. Calls add up. Writes to other ranges are ordinary ones. */
PUKU_CHECKED puku_error *
puku_transaction_overwrite_range(puku_transaction *transaction, puku_table *table,
                                 const puku_value *lower, size_t lower_count,
                                 const puku_value *upper, size_t upper_count, unsigned flags);
/* Makes a session refuse the rows that lie within none of the bounds given so, as PUKU_INVALID.
 * That keeps the wrong data from emptying a range. Call it before the session has any rows. */
PUKU_CHECKED puku_error *puku_session_confine(puku_session *session, const puku_value *lower,
                                              size_t lower_count, const puku_value *upper,
                                              size_t upper_count, unsigned flags);
/* Only each range partition that the transaction writes a row to. */
PUKU_CHECKED puku_error *puku_transaction_overwrite_written(puku_transaction *transaction,
                                                            puku_table *table);

/* Flushes this handle's sessions, commits, and waits. Those of other handles must have been flushed
 * by then. NULL means that the transaction is durable, and that every read from now on has it.
 *
 *   puku_error_outcome_unknown   It may have committed, or may yet. Call again to find out; to run
 *                                its work again might do that twice.
 *   else PUKU_CONFLICT           Nothing was written. Begin another, and read again.
 *   else PUKU_ABORTED            Nothing was written: it expired, or was aborted, or lost a table.
 *   else                         Nothing was written, since a write had failed as this says.
 *
 * That last happens if a row has failed and no flush or close of its session has reported it, or if
 * a whole batch has failed, as with a timeout, whether reported or not. */
PUKU_CHECKED puku_error *puku_transaction_commit(puku_transaction *transaction);
/* NULL means that it is aborted, now or before. If it has committed, that is PUKU_INVALID. */
PUKU_CHECKED puku_error *puku_transaction_abort(puku_transaction *transaction);

#ifdef __cplusplus
}
#endif

#endif
