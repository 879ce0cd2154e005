/* transactions.h: what Puku's and Kudu's calls about one transaction have in common.
 * Threads: the master's loop. */
#pragma once

#include "master/ops/request.h"
#include "rpc/transactions.h"

enum errand_verb {
    ERRAND_BEGIN = PUKU__RELAY_TRANSACTION_CALL_REQUEST__VERB__BEGIN,
    ERRAND_KEEP_ALIVE = PUKU__RELAY_TRANSACTION_CALL_REQUEST__VERB__KEEP_ALIVE,
    ERRAND_GET = PUKU__RELAY_TRANSACTION_CALL_REQUEST__VERB__GET,
    ERRAND_COMMIT = PUKU__RELAY_TRANSACTION_CALL_REQUEST__VERB__COMMIT,
    ERRAND_ABORT = PUKU__RELAY_TRANSACTION_CALL_REQUEST__VERB__ABORT,
};

/* Lives in its request's arena. Set all but the last. */
struct errand {
    struct request *request;
    enum errand_verb verb;
    int64_t id;
    struct charter charter; /* Of a BEGIN. Otherwise only the owner counts: it is who asks. */
    uint64_t latest_start;
    bool is_admin;
    bool is_kudus; /* It came by Kudu's protocol, which does not tell the start. */
    uint64_t wait_ms;
    /* Runs once, perhaps inside errand_run, and owns err. Without that, it gets the transaction. */
    void (*done)(struct errand *errand, const Puku__Transaction *transaction, struct error *err);

    struct outcome_watch watch;
};

/* For the request's caller, with a charter of defaults. */
struct errand *errand_new(struct request *request, enum errand_verb verb);
/* On the leader, after it has confirmed the catalog. */
void errand_run(struct errand *errand);

/* ERR_DENIED unless it is the user's. NULL is any user. */
MUST_USE struct error *transaction_find_owned(const struct master *master, int64_t id,
                                              const char *user,
                                              const struct transaction_record **record);
/* Borrows nothing. */
Puku__Transaction *transaction_to_pb(const struct master *master,
                                     const struct transaction_record *record, struct arena *arena);
/* "transaction ID 7 is not open: ABORTED", and why. These are Kudu's words, which have "state: "
 * before the state when they answer a call of its TxnManagerService. */
char *transaction_describe_closed(const Puku__Transaction *transaction, const char *lead,
                                  struct arena *arena);
