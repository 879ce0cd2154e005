/* catalog_group.h: this master's replica of the catalog: its Raft group and its checkpoint file.
 * Owner: it lasts as long as the process. Threads: the master's loop, but for loading. */
#pragma once

#include "master/catalog.h"
#include "master/founding.h"
#include "server/server.h"

#define CATALOG_GROUP_ID ((struct id){{0}})

/* Set the first five; the rest starts at zero. */
struct catalog_group {
    struct server *server;
    size_t checkpoint_entries;
    task_fn *changed;    /* The catalog, or this master's role, may have changed. */
    task_fn *transacted; /* In its place, if only the docket has. */
    void *arg;

    struct founding founding; /* Zero until formed. */
    uint64_t joined;          /* Which member the replica is. */
    struct error *vacancy;    /* Why the replica that it had is of no use: damage, or removal. */
    struct catalog catalog;
    struct raft_checkpoint applied;
    struct raft_group *raft; /* NULL unless it is open. */

    struct env *env;
    char *path;
    struct blob *saved; /* What the file holds. */
    uint64_t saved_index;
    bool busy; /* A new file is being fetched or written. */
    bool closing;
    bool failed; /* Not by damage: it stays closed until the process restarts. */
    bool led;    /* As last logged. */
    uint64_t ticket, ticket_due_ms;
};

/* Blocks. Reads the checkpoint if there is one, and offers it to other masters. Damage fails this
 * only if no other master is listed. */
MUST_USE struct error *catalog_group_load(struct catalog_group *group);
/* Starts to take part. A failure, now or later, is logged and leaves the group closed. */
void catalog_group_open(struct catalog_group *group);
/* Durably starts an empty replica for the member that joined at that index, in place of any that
 * it had, and opens the group. Uses the ticket up. */
void catalog_group_form(struct catalog_group *group, const struct founding *founding,
                        uint64_t joined, done_fn *done, void *arg);
/* Writes the file anew from memory, if the group is open and no new file is on its way. */
void catalog_group_save(struct catalog_group *group);
/* Blocks, on any thread. Reads a catalog's file against its checksum. */
MUST_USE struct error *catalog_file_check(struct env *env, const char *path);
/* What seats.h calls so; 0 unless it is ready to take a new replica. */
uint64_t catalog_group_ticket(struct catalog_group *group);
/* Takes committed members, from any source. If they show that it was removed, it closes. */
void catalog_group_learn_masters(struct catalog_group *group, const struct raft_members *members);

static inline bool catalog_group_is_new(const struct catalog_group *group) {
    return id_is_zero(group->founding.cluster_id) && !group->vacancy;
}

static inline bool catalog_group_is_formed(const struct catalog_group *group) {
    return !id_is_zero(group->founding.cluster_id) && !group->vacancy;
}

MUST_USE struct error *catalog_group_check_formed(const struct catalog_group *group);
bool catalog_group_leads(const struct catalog_group *group); /* And has applied earlier terms. */

/* As raft_group_read: on success the catalog holds every change acknowledged before the call. */
void catalog_group_read(struct catalog_group *group, uint64_t *timestamp, uint64_t deadline_ms,
                        done_fn *done, void *arg);
/* Copies command. Unless this fails, done gets the outcome of applying it, or ERR_NOT_LEADER if
 * that will not be known here. */
MUST_USE struct error *catalog_group_propose(struct catalog_group *group, struct slice command,
                                             done_fn *done, void *arg);
/* The same for raft_group_change_members. */
MUST_USE struct error *catalog_group_change_members(struct catalog_group *group,
                                                    const struct raft_members *members,
                                                    done_fn *done, void *arg);
