/* founding.h: how masters with empty folders become a cluster, in any order of starting. Such a
 * master looks at each round of the census (census.h), in which it greets all of its list.
 *
 * 1. If one has a founding that names this master, this master adopts it.
 * 2. If one belongs to a cluster in any other way, this master waits to be admitted (seats.h). A
 *    folder that is wiped gets a new id, so a master that has forgotten its votes is a stranger.
 * 3. If all answer and none belongs to a cluster, this master pledges itself to the set of their
 *    ids. While any listed master is merely down, there can be no second cluster.
 * 4. Once all have pledged themselves to the same set, the one with the lowest address founds.
 *
 * Masters whose lists differ therefore never found. Nor can a founder that is wiped found twice: a
 * master pledges itself to the founder's new id only in a round that began after the old one was
 * gone, and adopts only between rounds, so by then it has the first founding or never will.
 *
 * A master that lists nobody else founds at once. tserver/contacts.h keeps tablet servers from
 * following one that was started so by mistake.
 *
 * Threads: the master's loop. */
#pragma once

#include "raft/types.h"

struct master;

struct founding {
    struct id cluster_id;
    struct raft_members members; /* The catalog group's first. */
};

void founding_encode(const struct founding *founding, struct buffer *out);
MUST_USE struct error *founding_decode(struct reader *in, struct founding *out);

/* A master's search for its cluster. Zero is ready for use. */
struct search {
    uint64_t pledge; /* A digest of the set, or 0. */
    /* Being saved; kept after a failure, as it may be on disk all the same. */
    struct founding found;
    struct id met;      /* The cluster that the last round met without being part of it. */
    uint64_t notice_ms; /* When next to log what it waits for. */
};

void founding_review(struct master *master); /* After each round. */
/* Whether it is of no cluster and has met none, so that one may be about to form. */
bool founding_is_near(const struct master *master);
/* Whether it is yet to adopt this founding, or is saving one. */
bool founding_awaits(const struct master *master, const struct founding *founding);
