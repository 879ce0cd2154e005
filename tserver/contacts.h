/* contacts.h: the addresses that a tablet server reports to, and the cluster that it joins.
 *
 * 1. It reports to each present master once, though its list may know one by another name. It goes
 *    back to that list whenever a master is not reached.
 * 2. It stores the masters, in the sealed file "masters" beside the log, and starts from those too.
 * 3. A new server joins the cluster that most of its list answer for or are named by. It takes one
 *    that has fewer only after a wait in which no other has answered. So a master that founded a
 *    cluster of its own by mistake wins no servers while the right ones are up.
 * 4. A server that has joined is refused if no master of its own answers, and most are another
 *    cluster's: most of its list at first, and most of the present masters once it has heard one.
 *
 * Owner: the heartbeats. Threads: the first loop, but for contacts_load. */
#pragma once

#include "base/vec.h"
#include "server/cluster.h"

struct contact {
    struct address address;
    bool listed;
    struct id master, cluster; /* Who answered there last. The cluster is zero after a failure. */
};

/* Set the first four; the rest starts at zero. */
struct contacts {
    struct server *server;
    struct env *env;
    task_fn *joined; /* Runs once the folders name their cluster. */
    void *arg;

    VEC(struct contact *) all; /* The listed ones first. None is ever freed. */
    bool has_heard_own;
    uint64_t wary_since_ms; /* When a cluster with too few in the list first answered, or 0. */
    bool has_warned;

    bool unsaved, saving;
    struct id cluster; /* These two are what is being saved. */
    struct buffer stored;
};

/* Blocks. */
void contacts_load(struct contacts *contacts);
/* The error says why the reply is of no use. May add contacts. */
MUST_USE struct error *contacts_hear(struct contacts *contacts, struct contact *from,
                                     const Puku__HeartbeatReply *reply);
void contacts_miss(struct contact *contact); /* A heartbeat has failed. */
/* Takes masters of this server's cluster, if they are news. May add contacts. */
void contacts_learn(struct contacts *contacts, const struct raft_members *masters);
bool contacts_is_wanted(const struct contacts *contacts, const struct contact *contact);
