/* watch.h: sees every file call that a process makes under one folder, whoever makes it. So a disk
 * that fails, fills or hangs is noticed without any caller's help, and one that has been given up
 * is not touched again. A path belongs to the longest folder that it starts with, as spelled.
 *
 * Owner: a watch lasts as long as its process. Threads: any. */
#pragma once

#include "base/env.h"
#include "base/list.h"

struct watch;

/* Sees the files that are opened from now on. For start-up. */
struct watch *watch_new(struct env *env, const char *folder);

struct watch_news {
    bool met_error, met_no_space; /* Since the last tick. */
    /* For how many ticks the oldest call has been out. Unlike a time, this accuses no disk of a
     * pause of the process. */
    uint64_t waiting_ticks;
};

struct watch_news watch_tick(struct watch *watch);
/* From now on every call fails with a copy of cause, which the watch takes. Call it once. */
void watch_bar(struct watch *watch, struct error *cause);

/* For env.c, around each call. Both let a NULL watch through. */

struct watched_call {
    struct watch *watch;
    struct link link;
    uint64_t tick;
    bool only_asks; /* For space that nobody needs yet, so a refusal is no news. */
};

struct watch *watch_find(struct env *env, const char *path); /* Or NULL. */
MUST_USE struct error *watch_begin(struct watched_call *call);
MUST_USE struct error *watch_end(struct watched_call *call, struct error *err); /* Gives err. */
