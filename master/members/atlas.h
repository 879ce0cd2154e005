/* atlas.h: the tablet servers as sites, with what each holds or is about to. It is taken once in a
 * sweep and then kept up to date, so that planning for one tablet costs no more than a look at each
 * server. It points into the catalog, and must be released at any upheaval there.
 * Zero is one that has not been taken. Threads: the master's loop. */
#pragma once

#include "master/members/plan.h"
#include "master/table.h"

struct master;

struct server_set {
    struct id items[RAFT_MAX_MEMBERS];
    size_t count;
};

/* The copies that a server is busy with. */
struct traffic {
    size_t receiving, sending;
};

struct atlas {
    struct master *master;
    /* The servers that count as a tablet's: those of its goal, if it has one. */
    struct server_set (*holders)(const struct master *master, const struct tablet_record *tablet);

    struct site *sites;
    struct traffic *traffic; /* Of each site. */
    size_t site_count;
    struct map by_server;
    struct map tallies; /* For a table or a range: its replicas at each site. */
    struct arena arena;
};

/* Set master and holders first. The traffic is left at zero. */
void atlas_take(struct atlas *atlas, uint64_t now_ms);
void atlas_release(struct atlas *atlas);
/* SIZE_MAX for a server that was not known when it was taken. */
size_t atlas_find(const struct atlas *atlas, struct id server);

/* Takes a tablet's holders out of the counts, and fills in the sites for planning it. */
void atlas_lift(struct atlas *atlas, const struct tablet_record *tablet);
void atlas_put_back(struct atlas *atlas, const struct tablet_record *tablet); /* Its new ones. */

struct server_set servers_of(const struct tablet_record *tablet); /* Its members. */
size_t server_set_count(const struct server_set *set, struct id server);
