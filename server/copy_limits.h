/* copy_limits.h: what all the copies of one server share. Threads: any. */
#pragma once

#include <stdatomic.h>

#include "base/env.h"
#include "base/list.h"
#include "base/mutex.h"

enum { COPY_MAX_PIECE = 4 << 20, COPY_MAX_HASTE = 10 };

enum copy_direction { COPY_IN, COPY_OUT };

struct copy_limits {
    uint64_t rate;      /* Bytes a second, in each direction. */
    size_t piece_bytes; /* The most that one call carries. */
    atomic_size_t loans;
    atomic_uint_least64_t bytes[2]; /* By direction, since the start. */

    struct mutex mutex;
    uint64_t free_at_us[2];
    size_t free_turns;
    struct list waiting;
};

/* A zero rate or count takes its default. memory is what the pieces in flight may take. */
struct copy_limits *copy_limits_new(uint64_t rate, size_t at_once, size_t memory);
/* Books bytes, which count half for each step of haste. Gives how many ms to wait for them. */
uint64_t copy_limits_pace(struct copy_limits *limits, enum copy_direction direction,
                          uint64_t now_us, size_t bytes, unsigned haste);

/* Fetches take turns, first come first served. */
struct copy_turn {
    struct env *loop;
    task_fn *begin; /* Posted when the turn comes. */
    void *arg;
    struct link link;
    bool waits;
};

void copy_turn_await(struct copy_limits *limits, struct copy_turn *turn);
MUST_USE bool copy_turn_withdraw(struct copy_limits *limits, struct copy_turn *turn); /* In time? */
void copy_turn_end(struct copy_limits *limits);
