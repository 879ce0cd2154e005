/* coordinator.h: on the leading master, takes each unfinished transaction of the docket to its end.
 *
 * Nothing here is replicated. It is thrown away when the master stops leading, and made again from
 * the docket when it starts. README.md argues why that is safe.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "base/histogram.h"
#include "master/transactions/docket.h"

struct master;
struct metrics;

enum { TRANSACTION_MIN_TIMEOUT_MS = 100, TRANSACTION_MAX_TIMEOUT_MS = 24 * 3600 * 1000 };

/* Set the first; the rest starts at zero. */
struct coordinator {
    uint32_t default_timeout_ms;

    uint64_t term;     /* In which this master leads; 0 if it does not. */
    uint64_t attempts; /* In that term. */
    uint64_t phases;   /* That drives have entered. A late reply is told by its number. */
    struct map drives; /* One for each unfinished transaction, by id. */

    /* See turns.c. */
    struct list queue;
    struct map tenures;
    struct timer recheck;
    bool is_granting;

    uint64_t commits, aborts[DOCKET_CAUSES]; /* That this process has seen through. */
    struct histogram commit_latency;
};

void coordinator_follow(
    struct master *master); /* The docket, or this master's role, has changed. */
void coordinator_keep_alive(struct master *master, int64_t id);

/* Embedded in its owner. Set the first three. */
struct outcome_watch {
    task_fn *wake;
    void *arg;
    bool wants_end; /* Otherwise ABORTING will do too. */

    struct link link;
    struct list *list;
    struct timer timer;
};

/* Wakes it once, never inside this call: when the transaction is COMMITTED or ABORTED, the time is
 * up, or this master stops leading. */
void coordinator_watch(struct master *master, int64_t id, uint64_t wait_ms,
                       struct outcome_watch *watch);

/* What holds up its commit or abort, as a phrase; NULL if nothing does. */
char *coordinator_explain(const struct master *master, int64_t id, struct arena *arena);
void coordinator_put_metrics(const struct master *master, struct metrics *out);
