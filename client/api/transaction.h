/* transaction.h: what a session needs of the transaction that it writes in. Threads: any. */
#pragma once

#include "client/api/handles.h"
#include "client/core/transaction.h"

struct puku_transaction {
    atomic_size_t refs;
    puku_client *client;
    struct client_transaction *core;
    bool is_private;          /* Begun here without a label, so it ends with this handle. */
    atomic_bool was_aborted;  /* Or at least that was tried. */
    _Atomic uint64_t excused; /* Failed rows that a flush has reported. */
};

puku_transaction *transaction_ref(puku_transaction *transaction);
void transaction_unref(puku_transaction *transaction); /* Lets NULL through. */
