/* cluster.h: which cluster a server is in, and who its masters are.
 *
 * The masters are the members of the catalog's group. The list in a server's options only says
 * where to look for them first, and which cluster the operator means: a server whose folders name
 * one cluster, while most of that list answer for another, is refused. One stray master in a list
 * is no reason to stop, or a single mistake could take every server down.
 *
 * Owner: the server. Threads: any, unless said. */
#pragma once

#include "server/server.h"

struct cluster_view *cluster_view_new(const struct server_options *options);

/* The newest list that this server has learned; empty at first. */
struct raft_members cluster_masters(const struct server *server);
/* Takes committed members, and says whether they were news. */
bool cluster_learn_masters(struct server *server, const struct raft_members *masters);

/* Counts the masters of other clusters in a list. Zero is an empty count. */
struct strangers {
    size_t listed, count;
    struct address address; /* Of the last of them... */
    struct id cluster;      /* ...and its cluster. */
};

/* theirs is zero for an address at which no master of any cluster has answered. */
void strangers_count(struct strangers *strangers, struct id ours, const struct address *address,
                     struct id theirs);
MUST_USE struct error *strangers_error(const struct strangers *strangers, const char *dir,
                                       struct id ours);

/* Tells the process, once, that this server cannot be in its cluster. Call it on a loop. */
void cluster_refuse(struct server *server, struct error *why);
/* The same, if they are most of their list. */
void cluster_heed_strangers(struct server *server, const struct strangers *strangers);
