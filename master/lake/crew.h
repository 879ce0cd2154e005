/* crew.h: one call for each of many tablets, a few at a time. A call that is refused is made again,
 * wherever it should go by then, until nothing has moved for a while. After a failure no more are
 * made, and the crew ends once those that are out have been answered.
 * Owner: its operation, which embeds it. Threads: the master's loop. */
#pragma once

#include "master/lake/keeper.h"

struct errand {
    struct link link;
    struct crew *crew;
    size_t index;
    struct id tablet;
    size_t tries;
};

struct crew_ops {
    const struct rpc_method *method;
    bool needs_leader;   /* Otherwise it is a task that any server, or a volunteer, can run. */
    bool is_harmless;    /* It may be made again whatever became of it. */
    size_t per_server;   /* Calls that are out at once, on average. */
    uint64_t timeout_ms; /* 0 for a task, whose limit follows its tablet's size. */
    /* The request of the errand with that index, from arena. */
    const void *(*request)(void *arg, size_t index, const struct tablet_record *tablet,
                           struct arena *arena);
    /* A refusal is ERR_BUSY if it is for want of room, and otherwise ERR_UNAVAILABLE. */
    struct error *(*take)(void *arg, size_t index, const void *reply);
};

struct crew {
    struct keeper *keeper;
    const struct crew_ops *ops;
    done_fn *done;
    void *arg;

    struct errand *errands;
    struct list ready, refused;
    size_t out;
    bool has_volunteer;
    struct error *failure, *refusal;
    uint64_t moved_ms;
    struct timer timer;
};

/* Copies the ids, of which there may be none. */
void crew_start(struct crew *crew, struct keeper *keeper, const struct crew_ops *ops,
                const struct id *tablets, size_t count, done_fn *done, void *arg);
size_t crew_live_servers(const struct master *master); /* At least 1. */
/* NULL unless the tablet has a leader that can take orders. */
const struct tserver_entry *crew_leading_server(const struct master *master,
                                                const struct tablet_record *tablet);

/* For crews that run tasks. */

/* Completes the task with the tablet's range. */
const void *crew_task_request(struct lake_task task, const struct tablet_record *tablet,
                              struct arena *arena);
/* Adds to what outcome holds. */
MUST_USE struct error *crew_take_outcome(const void *reply, struct task_outcome *outcome);
