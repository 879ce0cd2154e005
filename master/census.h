/* census.h: how masters find each other. Each greets the others in rounds, every second and faster
 * while something is unsettled: those that it knows as members, and those of its list until it has
 * reached them all. A greeting and its answer say who the sender is, where, and in what state.
 *
 * 1. A master that answers at a new address is found there, by Raft too. So all may move at once.
 * 2. The newest committed members spread. A master that is not among them has been removed, which
 *    Raft itself does not tell it.
 * 3. A master is refused if most of the others in its list are of another cluster, unless it has
 *    met servers of its own. So is one that founded a cluster, with no table so far, where the
 *    leader of another expects a member.
 *
 * What else follows from a round is for founding.h and seats.h.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "base/vec.h"
#include "master/founding.h"
#include "server/levels.h"

/* What a greeting says, or what came of asking for one. */
struct sighting {
    struct address dialled;
    bool listed;
    struct error *trouble; /* If set, nothing below is. */

    struct id server, cluster;
    struct address address;   /* As advertised. */
    struct founding founding; /* Zero unless it holds a catalog. */
    struct raft_members members;
    bool running, leads;
    uint64_t pledge, ticket;
    struct claim claim;
    uint32_t level, aim; /* As in levels.h. */
};

typedef VEC(struct sighting) sighting_list;

struct census_waiter {
    done_fn *done;
    void *arg;
};

typedef VEC(struct census_waiter) census_waiter_list;

/* Zero is ready for census_start. */
struct census {
    sighting_list seen; /* By the last round that ended. */

    sighting_list pending; /* By the round under way. */
    size_t unanswered;
    census_waiter_list waiting, next_waiting;
    VEC(struct address) invited; /* Also to be greeted in the next round. */
    struct timer timer;
    bool hurried;   /* The next round follows at once. */
    bool confirmed; /* Another master of its cluster has answered. */
    bool leads;
    size_t rounds;
};

void census_start(struct master *master);
void census_hurry(struct master *master);
void census_follow_role(struct master *master); /* Hurries if this master has begun to lead. */
/* done runs after a round that begins after this call, and that also greets extra unless NULL. */
void census_refresh(struct master *master, const struct address *extra, done_fn *done, void *arg);

/* These look in the last round, and give NULL if nobody answered so. */
const struct sighting *census_find(const struct master *master, struct id server);
const struct sighting *census_at(const struct master *master, const struct address *dialled);

/* The masters, each at its freshest address. Until they are known, those listed, without ids. */
struct raft_members census_masters(const struct master *master);
