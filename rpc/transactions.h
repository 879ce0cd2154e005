/* transactions.h: the calls of proto/transactions.proto and proto/txn_manager.proto. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/transactions.pb-c.h"
#include "rpc/proto/txn_manager.pb-c.h"

#define KUDU_TXN_SERVICE "kudu.transactions.TxnManagerService"

/* From Kudu's clients to any master. */
extern const struct rpc_method RPC_KUDU_BEGIN_TXN, RPC_KUDU_KEEP_TXN_ALIVE, RPC_KUDU_GET_TXN_STATE,
    RPC_KUDU_COMMIT_TXN, RPC_KUDU_ABORT_TXN;
/* From Puku's clients to the leading master. */
extern const struct rpc_method RPC_BEGIN_TRANSACTION, RPC_OVERWRITE_TABLE,
    RPC_KEEP_TRANSACTION_ALIVE, RPC_GET_TRANSACTION, RPC_COMMIT_TRANSACTION, RPC_ABORT_TRANSACTION,
    RPC_LIST_TRANSACTIONS;
/* From other servers to the leading master. */
extern const struct rpc_method RPC_ENLIST, RPC_INQUIRE_TRANSACTIONS, RPC_RELAY_TRANSACTION_CALL;
/* From the leading master to a tablet's leader. */
extern const struct rpc_method RPC_PREPARE_TRANSACTION, RPC_RELEASE_TRANSACTION,
    RPC_FINISH_TRANSACTION;
