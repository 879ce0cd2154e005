/* bulletin.h: something that is costly to find out, such as what all servers say. It is found out
 * only while someone looks, and once for all who do.
 *
 * 1. One edition is in the making at a time, and none while the last is fresh.
 * 2. A reader waits for the next edition only in its first second, and then takes the last. So a
 *    frozen server makes the news old, and does not stop it.
 * 3. An edition that nobody has read for half a minute is thrown away.
 *
 * Owner: it lasts as long as the process. Threads: its loop. */
#pragma once

#include "base/env.h"
#include "base/vec.h"

struct bulletin_reader {
    task_fn *read;
    void *arg;
};

/* Set the first four; the rest starts at zero. */
struct bulletin {
    struct env *env;
    task_fn *compose; /* Must lead to bulletin_publish, but not before it has returned. */
    void *arg;
    task_fn *discard; /* Frees an edition. */

    void *edition;         /* Good until the loop's next task. NULL if there is none... */
    struct error *failure; /* ...and then this says why, once a reader is called. */
    uint64_t as_of_ms;     /* When it was published. */
    uint64_t fresh_until_ms;

    bool is_composing;
    VEC(struct bulletin_reader) readers;
    struct timer patience, neglect;
};

/* Starts on the next edition, if one is due. */
void bulletin_prepare(struct bulletin *bulletin);
/* The same, and runs read(arg) when there is something to read: at once, if there is. */
void bulletin_read(struct bulletin *bulletin, task_fn *read, void *arg);
/* Takes either over. After a failure the last edition stays, and ages. */
void bulletin_publish(struct bulletin *bulletin, void *edition, uint64_t fresh_ms,
                      struct error *failure);
