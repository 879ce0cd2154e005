#include "master/members/plan.h"

#include "master/placement.h"

const struct plan_member *plan_member_at(const struct plan_state *state, size_t site) {
    for (size_t i = 0; i < state->member_count; i++)
        if (state->members[i].site == site) return &state->members[i];
    return NULL;
}

static bool is_in_goal(const struct plan_goal *goal, size_t site) {
    for (size_t i = 0; i < goal->count; i++)
        if (goal->sites[i] == site) return true;
    return false;
}

/* Goals */

/* What a site has to offer, the best first. */
enum standing {
    RUNNING_VOTER,
    OTHER_VOTER,
    LIVE_LEARNER,
    FREE_SITE,
    SITE_TO_CLEAR, /* It can take a replica once it has deleted another. */
    SILENT_LEARNER,
    UNFIT,
};

static enum standing standing_of(const struct site *site, const struct plan_member *member) {
    if (!member && !site->live) return UNFIT;
    if (!member) return site->has_leftover ? SITE_TO_CLEAR : FREE_SITE;
    if (member->voter) return member->health == REPLICA_RUNNING ? RUNNING_VOTER : OTHER_VOTER;
    if (member->health == REPLICA_BROKEN) return SITE_TO_CLEAR;
    return member->health == REPLICA_SILENT ? SILENT_LEARNER : LIVE_LEARNER;
}

static struct placement_cost cost_of(const struct plan_state *state, const struct plan_goal *goal,
                                     size_t index) {
    const struct site *site = &state->sites[index];
    const struct plan_member *member = plan_member_at(state, index);
    size_t same_rack = 0;
    for (size_t i = 0; i < goal->count; i++)
        same_rack += strcmp(state->sites[goal->sites[i]].rack, site->rack) == 0;
    return (struct placement_cost){{is_in_goal(goal, index) ? UNFIT : standing_of(site, member),
                                    site->quiescing, same_rack, site->own_replicas,
                                    !(member && member->leads), site->replicas}};
}

struct plan_goal plan_for_count(const struct plan_state *state, size_t voters) {
    struct plan_goal goal = {0};
    while (goal.count < MIN(voters, RAFT_MAX_MEMBERS)) {
        struct placement_cost lowest = {{UNFIT}};
        for (size_t site = 0; site < state->site_count; site++) {
            struct placement_cost cost = cost_of(state, &goal, site);
            if (!placement_is_cheaper(cost, lowest)) continue;
            lowest = cost;
            goal.sites[goal.count] = site;
        }
        if (lowest.terms[0] == UNFIT) break;
        goal.count++;
    }
    return goal;
}

/* Steps. Each of these gives STEP_NONE if it has nothing to do. */

static struct step evict_learner(const struct plan_state *state, const struct plan_goal *goal) {
    for (size_t i = 0; i < state->member_count; i++) {
        const struct plan_member *member = &state->members[i];
        if (!member->voter && (member->health == REPLICA_BROKEN || !is_in_goal(goal, member->site)))
            return (struct step){STEP_EVICT, member->site};
    }
    return (struct step){0};
}

static struct step add_learner(const struct plan_state *state, const struct plan_goal *goal) {
    for (size_t i = 0; i < goal->count && state->member_count < RAFT_MAX_MEMBERS; i++) {
        const struct site *site = &state->sites[goal->sites[i]];
        if (!plan_member_at(state, goal->sites[i]) && site->live && !site->has_leftover &&
            site->learners < PLAN_MAX_LEARNERS)
            return (struct step){STEP_ADD, goal->sites[i]};
    }
    return (struct step){0};
}

static struct step promote_learner(const struct plan_state *state) {
    for (size_t i = 0; i < state->member_count; i++)
        if (!state->members[i].voter && state->members[i].health == REPLICA_RUNNING)
            return (struct step){STEP_PROMOTE, state->members[i].site};
    return (struct step){0};
}

static struct step hand_over(const struct plan_state *state, const struct plan_goal *goal) {
    for (size_t i = 0; i < goal->count; i++)
        if (plan_member_at(state, goal->sites[i])->health == REPLICA_RUNNING)
            return (struct step){STEP_HAND_OVER, goal->sites[i]};
    return (struct step){0};
}

/* The sickest goes first, since the smaller quorum must do without it anyway. */
static struct step evict_voter(const struct plan_state *state, const struct plan_goal *goal) {
    for (size_t i = 0; i < goal->count; i++) {
        const struct plan_member *member = plan_member_at(state, goal->sites[i]);
        if (!member || !member->voter) return (struct step){0};
    }
    const struct plan_member *next = NULL;
    for (size_t i = 0; i < state->member_count; i++) {
        const struct plan_member *member = &state->members[i];
        if (is_in_goal(goal, member->site)) continue;
        if (!next || next->leads || (!member->leads && member->health > next->health))
            next = member;
    }
    if (!next) return (struct step){0};
    return next->leads ? hand_over(state, goal) : (struct step){STEP_EVICT, next->site};
}

/* All learners are added before one is promoted. They then catch up side by side, and the tablet
 * spends little time with an even number of voters. */
struct step plan_next_step(const struct plan_state *state, const struct plan_goal *goal) {
    struct step step = evict_learner(state, goal);
    if (!step.kind) step = add_learner(state, goal);
    if (!step.kind) step = promote_learner(state);
    if (!step.kind) step = evict_voter(state, goal);
    return step;
}
