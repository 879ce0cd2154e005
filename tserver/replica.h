/* replica.h: one tablet on this server: its rows (storage/) joined to its Raft group (raft/).
 *
 * A replica has a goal, and replica_advance takes the next step towards it whenever it can:
 *
 *     RUN      create or open the tablet, then open the group from the tablet's manifest
 *     INSTALL  close the group, commit the copy that has arrived, then RUN
 *     RENEW    close the group, take a step of recovery.h, then RUN
 *     FAIL     close the group, and keep the files for the operator
 *     DELETE   close the group, destroy the tablet, drop its log, and leave the shard
 *
 * 1. A goal only gives way to a later one in that list, but for those returns to RUN, and for
 *    an operator's recovery of one that has failed.
 * 2. The group is open only while the tablet is, and no step touches the tablet until the group has
 *    closed (so no apply is out) and no maintenance task is running.
 * 3. Calls are served only while the goal is RUN and the group is open.
 *
 * Owner: its shard. A call that waits keeps the id, and finds the replica again.
 * Threads: its loop. */
#pragma once

#include "storage/integrity.h"
#include "tserver/cold/replicas.h"
#include "tserver/entry.h"
#include "tserver/folders.h"
#include "tserver/heat.h"
#include "tserver/shard.h"

enum replica_goal { GOAL_RUN, GOAL_INSTALL, GOAL_RENEW, GOAL_FAIL, GOAL_DELETE };

typedef VEC(struct rpc_call *) call_list;

struct replica {
    struct id id;
    struct shard *shard;

    struct tablet *tablet;
    struct raft_group *group; /* NULL once it has begun to close. */
    struct layout checked;    /* write.c: the schema of the last write that was proposed. */
    struct heat heat;         /* meters.c */

    /* replica.c */
    enum replica_goal goal;
    bool closing; /* Its group is. */
    bool stepping;
    bool on_disk, in_log; /* What a deletion still has to remove. */
    bool leads;
    struct folder folder;
    struct replica_seed *seed;      /* Until the tablet has been created. */
    struct tablet *opened;          /* A job's result, on its way to the loop. */
    call_list creations, deletions; /* Answered when the goal is reached. */
    struct error *failure;
    bool keeps_files; /* Its deletion sets them aside. */

    uint64_t resigned_term; /* operator.c: the last in which it was told to step down, or 0. */

    struct catchup *catchup; /* catchup.c: while a copy is fetched or installed. */

    /* damage.c */
    struct error *damage;
    bool has_noted_damage;
    uint64_t relief_due_ms;

    /* recovery.c */
    uint64_t next_joined;
    struct salvage salvage;
    struct timer replay_timer;
    bool dropped_log;
    uint32_t told_version; /* The latest that a master has sent since the seal and the start. */

    struct apply *apply; /* apply.c: the run of entries that is out. */
    struct layout applied;

    struct party party;        /* transactions/ */
    struct list waiting_reads; /* changes/call.c */

    struct cold_affairs cold;

    /* upkeep.c */
    bool checkpoint_wanted, has_task;
    unsigned io_errors; /* Of its tasks, in a row. */
    uint64_t dirty_since_ms, upkeep_paused_until_ms, reported_index;
    struct list demands;
    struct rank in_flushes, in_compactions, in_warmings, in_unflushed;
    struct timer review;
};

/* What a new replica is made from. */
struct replica_seed {
    struct arena arena;
    struct tablet_spec spec;
    struct tablet_definition definition;
    struct raft_members members;
    uint64_t joined;
    bool campaign;
    bool cleared; /* Nothing of an earlier replica is left on this server. */
};

void replica_seed_free(struct replica_seed *seed);

/* These add a replica to its shard; replica_advance then starts it. The first takes seed. */
struct replica *replica_add_new(struct shard *shard, struct id id, struct replica_seed *seed);
struct replica *replica_add_found(struct shard *shard, struct folder folder);
void replica_advance(struct replica *replica);
void replica_pursue(struct replica *replica, enum replica_goal goal); /* And advances. */
void replica_renew(struct replica *replica, uint64_t joined);         /* Between steps. */

/* Each answers call once that is so. */
void replica_await_running(struct replica *replica, struct rpc_call *call);
void replica_delete(struct replica *replica, struct rpc_call *call);
void replica_fail(struct replica *replica, struct error *cause);

static inline bool replica_is_running(const struct replica *replica) {
    return replica->goal == GOAL_RUN && replica->group;
}

static inline bool replica_in_upkeep(const struct replica *replica) {
    return replica->has_task;
}

static inline bool replica_is_sealed(const struct replica *replica) {
    return replica->tablet && tablet_sealed(replica->tablet);
}

/* The running replica of that tablet. ERR_NOT_FOUND if there is none here or it is sealed,
 * ERR_NOT_LEADER if it is not running, or if it must lead and does not. */
MUST_USE struct error *replica_find(struct shard *shard, struct id id, bool must_lead,
                                    struct replica **out);
/* For the feed, and for what keeps a tablet in good health. */
MUST_USE struct error *replica_find_even_sealed(struct shard *shard, struct id id, bool must_lead,
                                                struct replica **out);
/* Whether the caller has the call's right on a running replica's table. */
MUST_USE struct error *replica_vet(struct replica *replica, struct rpc_call *call);
/* The replica that runs on that very tablet, or NULL. A scan or a copy may outlive its tablet, and
 * whatever has replaced that does not share its damage. */
struct replica *replica_holding(struct shard *shard, struct id id, const struct tablet *tablet);
/* Tells the masters how it is now. */
void replica_report(struct replica *replica, bool urgent);
