/* folders.h: where replicas are kept: <data folder>/tablets/<tablet id>.<generation>, followed by
 * .<joined> unless the replica is one of its tablet's founders.
 *
 * A replica lies wholly in one data folder, so that a bad disk harms only its own. A copy from a
 * peer arrives as the next generation beside the one in use, and the highest generation with a
 * manifest is the replica. Threads: any. All but folder_path block. */
#pragma once

#include "base/vec.h"
#include "server/server.h"

struct folder {
    struct id tablet;
    size_t dir; /* An index into the identity's data folders. */
    uint64_t generation;
    uint64_t joined; /* Which member the replica is; see struct raft_member. */
    bool has_next;   /* It was found beside part of a copy. */
};

typedef VEC(struct folder) folder_list;

char *folder_path(const struct identity *identity, struct folder folder); /* The caller frees it. */

/* Finds every replica. Removes what an interrupted creation left behind, and the files of earlier
 * members. Part of a copy stays. A data folder that cannot be listed is given up. */
void folders_recover(const struct server *server, folder_list *out);
/* Removes whatever earlier replicas of a tablet left behind, if their deletion failed. Passes
 * over disks that hang or have failed. */
MUST_USE struct error *folders_clear(const struct server *server, struct id tablet);
/* Picks a data folder for a new replica: the sound one with the most free space for each replica.
 */
MUST_USE struct error *folders_choose(const struct server *server, size_t *dir);
