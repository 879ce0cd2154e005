/* transaction.h: one client's part in a transaction, which the leading master decides.
 *
 * A handle keeps its transaction alive for as long as that is open. Several clients may each have
 * one. A commit vouches only for the sessions of its own handle:
 *
 * 1. It waits for their rows, so none is left out for being late.
 * 2. It aborts instead if more of them failed than its caller knows of.
 * 3. It also does if a whole batch failed, since nobody can tell whether the tablet has that.
 *
 * Threads: the client's loop, but calls marked "any thread" may be made from anywhere. */
#pragma once

#include "client/core/session.h"

struct client_transaction;

enum transaction_outcome {
    OUTCOME_OPEN,
    OUTCOME_IN_DOUBT, /* A commit was asked for, and no answer has told how it ends. */
    OUTCOME_COMMITTED,
    OUTCOME_ABORTED,
};

/* What the client has last heard. The last two outcomes are final. */
struct client_transaction_status {
    int64_t id;
    bool is_blind;
    uint64_t start; /* Read here: a change that such a snapshot lacks is a conflict. */
    enum transaction_outcome outcome;
    uint64_t commit; /* If committed. */
    bool may_retry;  /* If aborted: for a conflict, or for a tablet that was out of reach. */
};

struct client_transaction_options {
    bool is_blind;
    const char *label;   /* May be NULL. If it is taken, that transaction is joined as it is. */
    uint32_t timeout_ms; /* 0: the masters' setting. */
};

void client_transaction_begin(struct client *client,
                              const struct client_transaction_options *options,
                              struct client_transaction **out, done_fn *done, void *arg);
/* Another handle of a transaction in any state: by its label, or if that is NULL by its id. One
 * that the masters do not know is ERR_NOT_FOUND. */
void client_transaction_join(struct client *client, int64_t id, const char *label,
                             struct client_transaction **out, done_fn *done, void *arg);
/* Aborts nothing: an open transaction expires unless another handle keeps it alive. Its sessions
 * must be closed, and its operations have ended. */
void client_transaction_close(struct client_transaction *transaction);

/* Any thread. */
struct client_transaction_status client_transaction_status(struct client_transaction *transaction);
/* Brings the status up to date. */
void client_transaction_refresh(struct client_transaction *transaction, done_fn *done, void *arg);

/* As session_open. Close it with session_close, before or after the commit. */
struct session *client_transaction_session(struct client_transaction *transaction,
                                           struct client_table *table, outcome_fn *on_outcome,
                                           void *arg);

/* Zero is the whole table. */
struct overwrite_scope {
    const struct key_range *spans; /* Of encoded range keys. Each covers the ranges within it. */
    size_t span_count;
    bool written_ranges; /* Instead: each range that the transaction writes to. */
};

/* At the commit, the rows in scope become those that the transaction writes there from now on. If
 * it has been aborted, that is ERR_CANCELLED. */
void client_transaction_overwrite(struct client_transaction *transaction,
                                  struct client_table *table, const struct overwrite_scope *scope,
                                  done_fn *done, void *arg);

/* Ends without an error if the transaction is committed. After an error the status tells:
 *
 *     OUTCOME_IN_DOUBT  It may have committed, or may yet. Call again to find out.
 *     OUTCOME_ABORTED   ERR_CANCELLED with the masters' reason, or the failure of rule 2 or 3.
 *     OUTCOME_OPEN      The same failure, but the abort did not get through. It will expire.
 *
 * excused is how many failed rows the caller has seen, and is content to commit without. */
void client_transaction_commit(struct client_transaction *transaction, uint64_t excused,
                               done_fn *done, void *arg);
/* Ends without an error if it is aborted, for whatever reason, and with ERR_INVALID if it has
 * committed. In any case the handle no longer keeps it alive, or starts its commit. */
void client_transaction_abort(struct client_transaction *transaction, done_fn *done, void *arg);
