#include "rpc/transactions.h"

#define METHOD(constant, service, name, request, reply, internal, right)                           \
    const struct rpc_method constant = {                                                           \
        service, name, &request##__descriptor, &reply##__descriptor, internal, right}

METHOD(RPC_KUDU_BEGIN_TXN, KUDU_TXN_SERVICE, "BeginTransaction", kudu__empty, kudu__begin_txn_reply,
       false, RIGHT_USER);
METHOD(RPC_KUDU_KEEP_TXN_ALIVE, KUDU_TXN_SERVICE, "KeepTransactionAlive", kudu__txn_request,
       kudu__txn_reply, false, RIGHT_USER);
METHOD(RPC_KUDU_GET_TXN_STATE, KUDU_TXN_SERVICE, "GetTransactionState", kudu__txn_request,
       kudu__txn_reply, false, RIGHT_USER);
METHOD(RPC_KUDU_COMMIT_TXN, KUDU_TXN_SERVICE, "CommitTransaction", kudu__txn_request,
       kudu__txn_reply, false, RIGHT_USER);
METHOD(RPC_KUDU_ABORT_TXN, KUDU_TXN_SERVICE, "AbortTransaction", kudu__txn_request, kudu__txn_reply,
       false, RIGHT_USER);

METHOD(RPC_BEGIN_TRANSACTION, PUKU_MASTER_SERVICE, "BeginTransaction",
       puku__begin_transaction_request, puku__transaction, false, RIGHT_USER);
METHOD(RPC_OVERWRITE_TABLE, PUKU_MASTER_SERVICE, "OverwriteTable", puku__overwrite_table_request,
       puku__transaction, false, RIGHT_WRITE);
METHOD(RPC_KEEP_TRANSACTION_ALIVE, PUKU_MASTER_SERVICE, "KeepTransactionAlive",
       puku__transaction_request, puku__transaction, false, RIGHT_USER);
METHOD(RPC_GET_TRANSACTION, PUKU_MASTER_SERVICE, "GetTransaction", puku__transaction_request,
       puku__transaction, false, RIGHT_USER);
METHOD(RPC_COMMIT_TRANSACTION, PUKU_MASTER_SERVICE, "CommitTransaction", puku__transaction_request,
       puku__transaction, false, RIGHT_USER);
METHOD(RPC_ABORT_TRANSACTION, PUKU_MASTER_SERVICE, "AbortTransaction", puku__transaction_request,
       puku__transaction, false, RIGHT_USER);
METHOD(RPC_LIST_TRANSACTIONS, PUKU_MASTER_SERVICE, "ListTransactions",
       puku__list_transactions_request, puku__list_transactions_reply, false, RIGHT_USER);

METHOD(RPC_ENLIST, PUKU_MASTER_SERVICE, "Enlist", puku__enlist_request, puku__enlist_reply, false,
       RIGHT_FELLOW);
METHOD(RPC_INQUIRE_TRANSACTIONS, PUKU_MASTER_SERVICE, "InquireTransactions",
       puku__inquire_transactions_request, puku__inquire_transactions_reply, true, RIGHT_FELLOW);
METHOD(RPC_RELAY_TRANSACTION_CALL, PUKU_MASTER_SERVICE, "RelayTransactionCall",
       puku__relay_transaction_call_request, puku__transaction, false, RIGHT_FELLOW);

/* What ends a transaction frees memory, and the writes that wait for it may hold all there is. */
METHOD(RPC_PREPARE_TRANSACTION, PUKU_TABLET_SERVICE, "PrepareTransaction", puku__prepare_request,
       puku__prepare_reply, true, RIGHT_FELLOW);
METHOD(RPC_RELEASE_TRANSACTION, PUKU_TABLET_SERVICE, "ReleaseTransaction", puku__release_request,
       kudu__empty, true, RIGHT_FELLOW);
METHOD(RPC_FINISH_TRANSACTION, PUKU_TABLET_SERVICE, "FinishTransaction", puku__finish_request,
       kudu__empty, true, RIGHT_FELLOW);
