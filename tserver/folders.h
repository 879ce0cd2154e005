/* folders.h: where replicas are kept: <data folder>/tablets/<tablet id>.<generation>, followed by
 * .<joined> unless the replica is one of its tablet's founders.
 *
 * A replica lies wholly in one data folder, so that a bad disk harms only its own. A copy from a
 * peer arrives as the next generation beside the one in use, and the highest generation with a
 * manifest is the replica. What may hold rows that a last resort gave up goes to <data
 * folder>/lost, where nothing reads or deletes it. Threads: any. All but the paths block. */
#pragma once

#include <stdatomic.h>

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

/* The caller frees these. */
char *folder_path(const struct identity *identity, struct folder folder);
char *folder_lost_path(const struct identity *identity, struct folder folder);

MUST_USE struct error *folder_set_aside(const struct identity *identity, struct folder folder);
/* Rids the server of a folder that the member `joined` has no use for. That of an earlier era
 * (raft/forced.h) may be the last copy of some rows, and is only set aside. */
MUST_USE struct error *folder_give_way(const struct identity *identity, struct folder folder,
                                       uint64_t joined);

/* Finds every replica. What an interrupted creation left behind gives way, and so do the files of
 * earlier members. Part of a copy stays. A data folder that cannot be listed is given up. */
void folders_recover(const struct server *server, folder_list *out);
/* Has whatever earlier replicas of a tablet left behind give way to a new member. Passes over disks
 * that hang or have failed. */
MUST_USE struct error *folders_clear(const struct server *server, struct id tablet,
                                     uint64_t joined);
/* Picks a data folder for a new replica, and counts it there: the sound one with the most free
 * space for each of its replicas. counts has their number, by data folder. */
MUST_USE struct error *folders_choose(const struct server *server, atomic_size_t *counts,
                                      size_t *dir);
