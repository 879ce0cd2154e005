/* balancer.h: on the leading master, keeps replicas and leaders even.
 *
 * It works in passes (pass.h), one at a time: unasked whenever something has changed, and for each
 * call of an operator's. It keeps no plan between them, so there is nothing to hand to the next
 * master, or to clear up after a command that was interrupted.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/map.h"
#include "master/master.h"

struct pass;

struct balancer {
    enum balance_mode mode;
    uint64_t calm_ms;

    struct map standings; /* standings.c */
    struct map attempts;  /* attempts.c, and the next two */
    uint64_t failures;
    char *last_failure;

    struct list passes; /* The first is running. */
    struct timer timer;
    uint64_t due_ms;         /* When to look again unasked; UINT64_MAX if only after a change. */
    uint64_t quiet_until_ms; /* But not before this. */
};

struct balancer balancer_with(const struct master_options *options);
/* Something has changed in the catalog or the roster, or this master's role has. */
void balancer_wake(struct master *master);
/* Runs a pass for an operator, after those that came before. Borrows it until its done has run. */
void balancer_ask(struct master *master, struct pass *pass);
