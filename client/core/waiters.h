/* waiters.h: a list of callers who wait for the same thing. Threads: one loop. */
#pragma once

#include "base/env.h"
#include "base/list.h"

struct waiter {
    struct link link;
    uint64_t mark; /* The owner's to use. */
    done_fn *done;
    void *arg;
};

static inline void waiters_add(struct list *waiters, uint64_t mark, done_fn *done, void *arg) {
    struct waiter *waiter = NEW(struct waiter, .mark = mark, .done = done, .arg = arg);
    list_push(waiters, &waiter->link);
}

/* Posts a copy of err to the waiters, from the first on, whose marks are below limit. */
static inline void waiters_wake(struct list *waiters, struct env *env, uint64_t limit,
                                const struct error *err) {
    while (waiters->first && LIST_PEEK(waiters, struct waiter, link)->mark < limit) {
        struct waiter *waiter = LIST_POP(waiters, struct waiter, link);
        env_post_done(env, waiter->done, waiter->arg, error_copy(err));
        free(waiter);
    }
}
