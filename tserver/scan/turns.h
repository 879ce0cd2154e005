/* turns.h: calls that read cold tablets take turns. One that waits for a lake holds a thread and
 * the memory of its reply, perhaps for long, so only a few may. The others queue, and hold neither.
 * Together they take at most a quarter of the budget of calls, and hot tablets have the rest.
 * Threads: the shard's loop. */
#pragma once

#include "base/env.h"
#include "base/list.h"

struct shard;

/* A shard's. Zero at first. */
struct turns {
    size_t held;
    struct list waiting;
    struct timer watch;
    uint64_t succeeded_ms;
    struct error *failure; /* The lake's latest, unless a turn has ended well since. */
};

/* Embedded in its call. Zero is one that is not held. */
struct turn {
    struct link link;
    struct shard *shard;
    done_fn *begin;
    void *arg;
    uint64_t asked_ms;
    bool is_held;
};

/* Posts begin once the turn is held; or with ERR_UNAVAILABLE, if for longer than a read's patience
 * no other has ended well. */
void turn_await(struct shard *shard, struct turn *turn, done_fn *begin, void *arg);
void turn_end(struct turn *turn, const struct error *outcome); /* If it is held. */
size_t turn_bytes(const struct shard *shard); /* The most that its holder may charge. Any thread. */
