/* master.h: a master. One, three or five of them keep the catalog of tables in a Raft group, place
 * replicas on tablet servers, and tell clients where tablets are. It runs until its process ends.
 */
#pragma once

#include "server/server.h"

/* What the leading master evens out unasked. */
enum balance_mode { BALANCE_ALL, BALANCE_LEADERS, BALANCE_OFF };

/* For withheld_features. Kudu has no flag for this one: its service is just not there. */
#define MASTER_WITHHOLDS_TXN_MANAGER ((uint64_t)1 << 63)

/* A zero field takes its default. */
struct master_options {
    /* For a new cluster, masters lists all of them, this one included; with none, this master is
     * the only one. Later the list only helps to find the others: see census.h. */
    struct server_options server;

    size_t max_columns;         /* Of a table; at most and by default SCHEMA_MAX_COLUMNS. */
    int32_t default_replicas;   /* 3: of a table that is created without a count. */
    uint64_t locations_ttl_ms;  /* 2,000: how long clients may cache where tablets are. */
    uint64_t withheld_features; /* MASTER_FEATURE_ flags to refuse, as an older Kudu would. */

    uint64_t grace_ms; /* 5 minutes: how long a silent server or a stalled replica is waited for. */
    uint64_t patience_ms; /* 1 minute: how long a new replica may make no progress. */
    uint64_t pin_ms;      /* 1 hour: how long a tablet that was moved by hand is not balanced. */

    enum balance_mode balance;
    uint64_t calm_ms; /* 10,000: how long the balancer waits after a server has come or gone. */

    uint64_t scrub_interval_ms; /* 1 hour: how often its catalog file and log are checked. */

    uint64_t transaction_timeout_ms; /* 30,000: of a transaction that asks for none. */

    const char *lake; /* As objects_location spells it. NULL: there is no lake. */

    /* The simulator shrinks these, to make rare events common. */
    size_t checkpoint_entries; /* 256: the catalog is saved after this many log entries. */
    uint64_t lake_linger_ms;   /* 5 minutes: between the two sweeps for an abandoned round. */
};

struct master;

/* Blocks, on any thread, until the port is served; the masters find each other after that. Copies
 * options. After a failure the process should exit. */
MUST_USE struct error *master_start(struct env *env, const struct master_options *options,
                                    struct master **out);
/* Makes it ready to exit, as server/stop.h describes. */
void master_stop(struct master *master, task_fn *done, void *arg);
const struct server *master_server(const struct master *master); /* For its id and address. */
