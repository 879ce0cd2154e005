/* Kudu's TxnManagerService. In Kudu every master serves it, so its Java client stays with one that
 * has ceased to lead. Such a master passes the call on. */
#include "master/ops/transactions.h"

enum { TIMEOUT_MS = 3000 };

/* Answering */

static Kudu__TxnError *txn_error(Kudu__Status__Code code, const char *text, struct arena *arena) {
    Kudu__TxnError *pb = pb_new(arena, &kudu__txn_error__descriptor);
    pb->code = KUDU__TXN_ERROR__CODE__UNKNOWN;
    pb->status = pb_new(arena, &kudu__status__descriptor);
    pb->status->code = code;
    pb->status->message = arena_text(arena, slice_of_text(text));
    return pb;
}

static Kudu__Status__Code status_of(const struct error *err) {
    switch (err->code) {
    case ERR_INVALID:
    case ERR_NOT_FOUND: return KUDU__STATUS__CODE__INVALID_ARGUMENT;
    case ERR_UNSUPPORTED: return KUDU__STATUS__CODE__NOT_SUPPORTED;
    case ERR_DENIED: return KUDU__STATUS__CODE__NOT_AUTHORIZED;
    default: return KUDU__STATUS__CODE__SERVICE_UNAVAILABLE;
    }
}

/* What the call could not do, if the state shows that it failed; or NULL. */
static const char *find_failure(enum errand_verb verb, const Puku__Transaction *transaction) {
    switch (verb) {
    case ERRAND_COMMIT: return transaction->has_cause ? "commit" : NULL;
    case ERRAND_ABORT: return transaction->has_commit ? "abort" : NULL;
    case ERRAND_KEEP_ALIVE:
        return transaction->has_cause || transaction->has_commit ? "keep it alive" : NULL;
    default: return NULL;
    }
}

static void fill_reply(const struct errand *errand, const Puku__Transaction *transaction,
                       Kudu__TxnReply *out) {
    struct arena *arena = errand->request->arena;
    const char *failure = find_failure(errand->verb, transaction);
    if (failure)
        out->error =
            txn_error(KUDU__STATUS__CODE__ILLEGAL_STATE,
                      arena_format(arena, "could not %s: %s", failure,
                                   transaction_describe_closed(transaction, "state: ", arena)),
                      arena);
    if (errand->verb != ERRAND_GET) return;
    PB_SET(out, state, (int32_t)transaction->state);
    if (transaction->has_commit && transaction->tablets)
        PB_SET(out, commit_timestamp, transaction->commit);
}

static void answer(struct errand *errand, const Puku__Transaction *transaction, struct error *err) {
    struct request *request = errand->request;
    Kudu__TxnError *error = err ? txn_error(status_of(err), err->text, request->arena) : NULL;
    if (errand->verb == ERRAND_BEGIN) {
        Kudu__BeginTxnReply *out = request->out;
        out->error = error;
        if (!err) PB_SET(out, id, transaction->id);
        if (!err) PB_SET(out, timeout_ms, transaction->timeout_ms);
    } else {
        ((Kudu__TxnReply *)request->out)->error = error;
        if (!err) fill_reply(errand, transaction, request->out);
    }
    if (err) rpc_call_count_refusal(request->call, err);
    error_free(err);
    request_release(request, NULL);
}

/* Asking the leader */

static void on_confirmed(void *errand, struct error *err) {
    if (err)
        answer(errand, NULL, err);
    else
        errand_run(errand);
}

static void on_relayed(void *errand, const struct rpc_reply *reply, struct error *err) {
    answer(errand, err ? NULL : reply->message, err);
}

static struct error *relay(struct errand *errand) {
    struct master *master = errand->request->master;
    struct id leader =
        master->group.raft ? raft_group_status(master->group.raft).leader : (struct id){{0}};
    struct raft_members masters = census_masters(master);
    for (size_t i = 0; i < masters.count && !id_is_zero(leader); i++) {
        if (!id_equal(masters.items[i].server, leader)) continue;
        Puku__RelayTransactionCallRequest call = PUKU__RELAY_TRANSACTION_CALL_REQUEST__INIT;
        call.verb = (Puku__RelayTransactionCallRequest__Verb)errand->verb;
        call.id = errand->id;
        call.user = (char *)errand->charter.owner;
        call.is_admin = errand->is_admin;
        rpc_channel_call(master_channel(master, &masters.items[i].address),
                         &RPC_RELAY_TRANSACTION_CALL, &call,
                         (struct rpc_options){.timeout_ms = TIMEOUT_MS}, on_relayed, errand);
        return NULL;
    }
    return error_new(ERR_UNAVAILABLE, "no master is known to lead");
}

static enum errand_verb verb_of(const struct rpc_method *method) {
    if (method == &RPC_KUDU_BEGIN_TXN) return ERRAND_BEGIN;
    if (method == &RPC_KUDU_COMMIT_TXN) return ERRAND_COMMIT;
    if (method == &RPC_KUDU_ABORT_TXN) return ERRAND_ABORT;
    return method == &RPC_KUDU_GET_TXN_STATE ? ERRAND_GET : ERRAND_KEEP_ALIVE;
}

struct error *op_txn_manager(struct request *request) {
    struct master *master = request->master;
    if (master->withholds_txn_manager) /* In Kudu's words. */
        return error_new(ERR_UNSUPPORTED, "Not found: service %s not registered on Master",
                         KUDU_TXN_SERVICE);
    struct errand *errand = errand_new(request_hold(request), verb_of(request->call->method));
    errand->done = answer;
    errand->is_kudus = true;
    if (errand->verb != ERRAND_BEGIN) errand->id = ((const Kudu__TxnRequest *)request->in)->id;
    if (master->group.raft && raft_group_status(master->group.raft).role == RAFT_LEADER) {
        catalog_group_read(&master->group, NULL, env_now_ms(master->env) + TIMEOUT_MS, on_confirmed,
                           errand);
        return NULL;
    }
    struct error *err = relay(errand);
    if (err) answer(errand, NULL, err);
    return NULL;
}
