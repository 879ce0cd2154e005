/* plan.h: how a tablet's members get from where they are to where they should be. Two pure
 * functions: one names a goal, the servers that should vote, and the other the next step to it.
 *
 *     outsider --add--> learner --promote--> voter --[hand over]--evict--> outsider
 *                          \--evict--> outsider
 *
 * No plan is kept. Both are asked afresh after each step, so a new master carries on where the last
 * one stopped, and the goal may change at any time.
 *
 * 1. No voter is evicted until every server of the goal votes.
 * 2. The leader is never evicted: it hands over first, and is the last to go.
 * 3. A learner is promoted only once its replica runs. Whether it has caught up is for the leader
 *    to say, which refuses until then.
 *
 * Threads: any. */
#pragma once

#include "raft/types.h"

/* A tablet server, as a plan sees it. */
struct site {
    struct id server;
    const char *rack;
    bool live, quiescing;
    size_t learners;               /* Being filled there, for any tablet. */
    size_t replicas, own_replicas; /* Of all tables, and of this tablet's. */
    bool has_leftover;             /* It still holds this tablet, as a member that was evicted. */
};

enum replica_health {
    REPLICA_RUNNING,
    REPLICA_PENDING, /* It has yet to be made, to open, or to be recorded in the catalog. */
    REPLICA_SILENT,  /* Its server is not live. */
    REPLICA_LOST,    /* It has been silent or stalled for too long. */
    REPLICA_BROKEN,  /* It has failed, or its server no longer has it. */
};

struct plan_member {
    size_t site; /* An index into the sites, as all below. */
    bool voter, leads;
    enum replica_health health;
};

/* A tablet that has a leader, and the cluster around it. */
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
};

enum { PLAN_MAX_LEARNERS = 8 }; /* On one server at a time, since each may need a copy. */

/* The goal for a number of voters. It replaces no voter, however sick, and falls short if there are
 * too few servers. Among equals it spreads the tablet over racks, and the table over servers. */
struct plan_goal plan_for_count(const struct plan_state *state, size_t voters);
/* STEP_NONE if the goal is reached, or if there is nothing to do but wait. */
struct step plan_next_step(const struct plan_state *state, const struct plan_goal *goal);

/* NULL if the site has no member. */
const struct plan_member *plan_member_at(const struct plan_state *state, size_t site);
