/* request.h: one call to a master, and the operations that serve it. Threads: the master's loop. */
#pragma once

#include "master/state.h"
#include "rpc/convert.h"
#include "rpc/status.h"

struct request {
    struct master *master;
    struct rpc_call *call; /* NULL for the master's own. */
    struct arena *arena;   /* The call's. */
    const void *in;
    void *out;                    /* The reply, empty at first. */
    Kudu__MasterError__Code code; /* For a failure, if the error's own code says too little. */
    bool is_urgent; /* New tablets may start with only most of their replicas, if they must. */
    done_fn *done;  /* Of the master's own. */
    void *arg;

    const struct operation *operation;
    struct link turn; /* In the master's list of changes, if it is queued. */
    bool queued;
    uint64_t read_timestamp;
    size_t holds;
    struct error *err;
};

/* Fills request->out. The answer goes when it returns, unless it has taken a hold. */
typedef struct error *operation_fn(struct request *request);

/* Gives a change that no client has asked for its turn among theirs. The request lives in arena,
 * which done may release. */
void request_change_unasked(struct master *master, struct arena *arena, operation_fn *change,
                            done_fn *done, void *arg);

/* Keeps a request open until a matching request_release, a done_fn whose arg it is. A reply that is
 * held must not point into the catalog or the roster. */
struct request *request_hold(struct request *request);
void request_release(void *arg, struct error *err);
/* Holds the request until command has been applied, and answers with its outcome. */
MUST_USE struct error *request_commit(struct request *request, struct slice command);

/* Whether the caller has that level on the tables of a name, which need not exist. */
MUST_USE struct error *request_vet(const struct request *request, enum right level,
                                   struct slice name);
bool request_may(const struct request *request, enum right level, const char *name);
/* Checks the call's own right on a table that was named by an id. */
MUST_USE struct error *request_vet_table(const struct request *request, const struct table *table);
/* Checks the call's right too. A name is refused whether a table has it or not. */
MUST_USE struct error *request_find_table(const struct request *request, const Kudu__TableRef *ref,
                                          const struct table **table);

MUST_USE struct error *request_find_tablet(const struct request *request, ProtobufCBinaryData id,
                                           const struct tablet_record **tablet);
/* A tablet server that the roster or the catalog knows, by its id in hex or its address. */
MUST_USE struct error *request_find_server(const struct request *request, const char *name,
                                           struct id *server);

operation_fn op_create_table;                                                    /* create.c */
operation_fn op_alter_table;                                                     /* alter.c */
operation_fn op_is_table_done;                                                   /* progress.c */
operation_fn op_delete_table, op_recall_table;                                   /* delete.c */
operation_fn op_list_tables, op_get_schema, op_get_statistics;                   /* tables.c */
operation_fn op_get_table_locations, op_get_tablet_locations;                    /* locations.c */
operation_fn op_connect, op_get_registration, op_list_masters, op_list_tservers; /* servers.c */
operation_fn op_cluster_status, op_get_consensus_state;
operation_fn op_inspect;                                          /* inspect.c */
operation_fn op_rebalance;                                        /* rebalance.c */
operation_fn op_heartbeat;                                        /* heartbeat.c */
operation_fn op_add_master, op_remove_master, op_admit_master;    /* masters.c */
operation_fn op_greet;                                            /* master/census.c */
operation_fn op_set_server_mode, op_move_replica, op_move_leader; /* admin.c */
operation_fn op_lake, op_volunteer;                               /* lake.c */
operation_fn op_list_feed_tablets;                                /* feed.c */
operation_fn op_commit_consumer, op_get_consumer;                 /* consumers.c */
operation_fn op_drop_consumer, op_list_consumers;
operation_fn op_set_grant, op_list_grants; /* grants.c */
operation_fn op_recover_tablet;            /* recover.c */
operation_fn op_txn_manager;               /* txn_manager.c */
/* transactions.c */
operation_fn op_begin_transaction, op_overwrite_table, op_transaction, op_list_transactions;
operation_fn op_enlist, op_inquire_transactions, op_relayed_transaction_call;

/* Adds the master's services to an RPC server. */
void operations_add(struct master *master, struct rpc_server *rpc, uint64_t withheld_features);
/* Answers the GetTableLocations calls whose tablet has a leader again. */
void held_lookups_review(struct master *master);
/* Answers the IsCreateTableDone and IsAlterTableDone calls that need wait no longer. */
void waiters_review(struct master *master);
