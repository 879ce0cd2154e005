/* level.h: the levels that a cluster can run at. Each allows new forms of what servers store and
 * send each other: a file's format, a kind of log entry, a call. levels.h says how one is reached.
 *
 * To add such a form, name a level for it here, teach the readers, and put one line before whatever
 * starts to write it:
 *
 *     TRY(level_require(server, LEVEL_GRANTS, "grants"));
 *
 * or, if the older form will do meanwhile, go by server_level. Ask when an entry is proposed, never
 * when it is applied: replicas learn of a level at different times. */
#pragma once

#include "base/error.h"

enum cluster_level {
    LEVEL_FIRST = 1, /* Of the servers that name none, too. */
    LEVEL_GRANTS,    /* Format 6 of the catalog, which holds the level, grants and owners. */
    LEVEL_RANGES,    /* The range.* settings, which an older master would neither obey nor keep. */
    /* Format 4 of the manifest and 7 of the catalog, and the entries of both features. */
    LEVEL_TRANSACTIONS,
    LEVEL_COLD_RANGES = LEVEL_TRANSACTIONS,
    LEVEL_END,

    /* What this release can run at. */
    LEVEL_OLDEST = LEVEL_FIRST,
    LEVEL_NEWEST = LEVEL_END - 1,
};

/* The levels that a server can run at. A zero field is this release's. */
struct level_range {
    uint32_t oldest, newest;
};

static inline struct level_range level_range_filled(struct level_range range) {
    return (struct level_range){range.oldest ?: LEVEL_OLDEST, range.newest ?: LEVEL_NEWEST};
}

struct server;

/* The cluster's, as far as this server has heard; after a start that may be too low. Any thread. */
uint32_t server_level(const struct server *server);
/* Fails unless the cluster is at that level. ERR_UNAVAILABLE if it may be about to get there. */
MUST_USE struct error *level_require(const struct server *server, enum cluster_level level,
                                     const char *feature);
