/* seats.h: the leading master keeps the catalog group's members in order, one change at a time.
 *
 *     what the census shows                              what the leader does
 *     a member answers with a ticket                     it leaves, and joins anew as a learner
 *     a stranger with a ticket has a silent one's place  the same, under the stranger's id
 *     the learner for a ticket is committed              it is admitted, and makes its replica
 *     a learner is in step                               it is promoted
 *     members answer at new addresses                    those are recorded
 *
 * A master without a sound replica cannot know which members it has been. So it draws a random
 * ticket, and makes a replica only for a member that was added for that ticket, which it then
 * discards. That keeps the rule of raft/README.md. Only the leader that added a member knows its
 * ticket; the next one, not knowing, adds it anew.
 *
 * Threads: the master's loop. */
#pragma once

#include "master/census.h"

struct admission {
    struct id server;
    uint64_t ticket, joined;
};

/* Zero is ready for use. */
struct seats {
    struct admission admissions[RAFT_MAX_MEMBERS]; /* Committed. */
    struct admission proposed;
    bool changing; /* A change is on its way through the log. */
};

void seats_review(struct master *master); /* After each round of the census. */
bool seats_are_changing(const struct master *master);

/* These two go by the last round, on the leader. ERR_BUSY and ERR_NOT_LEADER mean: ask again. */

/* Succeeds once the master that answered is a voter. */
MUST_USE struct error *seats_add(struct master *master, const struct sighting *sighting);
/* Unless this fails, done runs as for catalog_group_propose. */
MUST_USE struct error *seats_remove(struct master *master, struct id server, done_fn *done,
                                    void *arg);
