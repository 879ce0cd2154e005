/* mover.h: the part of the reconciler's round that changes tablets' members: it heals them, follows
 * replica counts and modes, and carries out moves. It shows each tablet that needs work to the
 * planner (plan.h), and sends the step that comes back to the tablet's leader (steps.h).
 *
 * What it remembers only orders and paces that work, so a new master needs none of it.
 *
 * 1. A tablet that needs a new replica queues for it, the least replicated of all tables first and
 *    moves last. It starts once its leader and its new servers are busy with few enough copies.
 * 2. A new replica that fails, or makes no progress for a while, is evicted. The tablet then waits,
 *    twice as long each time, and tries the servers where that has happened least.
 * 3. A tablet whose founders cannot make a majority is replaced by another; see tablet_is_founded.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/vec.h"
#include "master/members/atlas.h"

/* How many copies a server may receive at a time, and how many send. Moves get half. */
enum { MOVER_MAX_COPIES = 8 };

/* Zero is ready for use. */
struct mover {
    struct map jobs;    /* struct job, by tablet id. Owns them. */
    size_t healing;     /* Of them, those that are no moves, and lack no server or majority. */
    VEC(struct id) due; /* To be planned in this round. */
    VEC(struct applicant) queue;
    bool queue_grew, slot_freed;
    struct atlas atlas;
};

/* Begins a round in which every tablet is to be reviewed. */
void mover_sweep(struct master *master);
void mover_review(struct master *master, const struct tablet_record *tablet, uint64_t now_ms);
/* Takes the round's steps. */
void mover_act(struct master *master, uint64_t now_ms);
/* A digest, which changes while any healing gets on. */
uint64_t mover_healing_progress(struct master *master);
void mover_release(struct mover *mover);
