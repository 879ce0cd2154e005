/* plan.h: how a tablet's members get from where they are to where they should be. Two pure
 * functions: one names a goal, the servers that should vote, and the other the next step to it.
 *
 *     outsider --add--> learner --promote--> voter --[hand over]--evict--> outsider
 *                          \--evict--> outsider
 *
 * No plan is kept. Both are asked afresh after each step, so a new master carries on where the last
 * one stopped, and the goal may change at any time.
 *
 * 1. A voter that runs is evicted only if as many running voters remain as the goal has servers.
 *    While any voter does not run, its going must also lower the quorum: four voters of which one
 *    is away can lose no other, and five can.
 * 2. Any other goes only once its successor has caught up, unless it is broken and there is no
 *    better place for that than its own server.
 * 3. The leader is never evicted: it hands over first. While it is broken, no voter is evicted.
 * 4. A learner is promoted only once its replica runs, and to an even number of voters only if the
 *    step back to an odd one is ready. Whether it has caught up is for the leader to say.
 * 5. An absent voter goes just before that promotion, not after it. Four voters of which one is
 *    gone need all the others, so the newcomer's death would stop the tablet for good. One
 *    that is only stalled, as on a full disk, is not absent.
 *
 * Threads: any. */
#pragma once

#include "raft/types.h"

/* A tablet server, as the plan for one tablet sees it. */
struct site {
    struct id server;
    const char *rack;
    bool open;                             /* It may be given a replica. */
    bool leaving;                          /* Its replica should go elsewhere. */
    bool resting;                          /* It should not lead, and must be told so. */
    bool quiescing;                        /* It hands over by itself. */
    size_t replicas, leaders;              /* Of all tables. */
    size_t table_replicas, range_replicas; /* Of the other tablets of this table, and range. */
    bool has_leftover; /* It still holds this tablet, as a member that was evicted. */
    bool chosen;       /* For this tablet's next replica, if it is open. */
    size_t setbacks;   /* How often a new replica of this tablet has lately failed there. */
};

/* From REPLICA_LOST on, it is to be replaced. */
enum replica_health {
    REPLICA_RUNNING,
    REPLICA_PENDING, /* It has yet to be made, opened, copied or recorded, or has just stalled. */
    REPLICA_SILENT,  /* Its server is not live. */
    REPLICA_LOST,    /* Its server has been silent for too long. */
    REPLICA_WIPED,   /* An empty server has taken its server's address. */
    REPLICA_STALLED, /* Its disk has been full or hung for too long. */
    REPLICA_BROKEN,  /* It has failed, or its server does not have it and cannot make it. */
};

struct plan_member {
    size_t site; /* An index into the sites, as all below. */
    bool voter, leads;
    enum replica_health health;
};

/* A tablet, and the cluster around it. */
struct plan_state {
    const struct site *sites;
    size_t site_count;
    struct plan_member members[RAFT_MAX_MEMBERS];
    size_t member_count;
};

struct plan_goal {
    size_t sites[RAFT_MAX_MEMBERS];
    size_t count;
};

enum step_kind { STEP_NONE, STEP_ADD, STEP_PROMOTE, STEP_HAND_OVER, STEP_EVICT };

struct step {
    enum step_kind kind;
    size_t site;
    /* NULL, or the voter of rule 5: the leader evicts that one instead, if it misses it too. */
    const struct plan_member *absentee;
};

/* The goal for a number of voters. A voter that is lost, broken or leaving stays in it only for
 * want of another server. With too few servers it falls short, to an odd count unless that would
 * cost a sound voter. Among equals it spreads over racks, then the range, table and cluster. */
struct plan_goal plan_for_count(const struct plan_state *state, size_t voters);
/* STEP_NONE if the goal is reached, or if there is nothing to do but wait. */
struct step plan_next_step(const struct plan_state *state, const struct plan_goal *goal);
/* Of two tablets that wait for a new replica, the one with the lower number goes first. */
size_t plan_rank(const struct plan_state *state, size_t voters);

/* NULL if the site has no member. */
const struct plan_member *plan_member_at(const struct plan_state *state, size_t site);
bool plan_goal_has(const struct plan_goal *goal, size_t site);
/* Whether a site of the goal has yet to be filled and promoted. */
bool plan_is_newcomer(const struct plan_state *state, size_t site);
