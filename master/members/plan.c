#include "master/members/plan.h"

enum { MAX_FLAWS = 15 };

const struct plan_member *plan_member_at(const struct plan_state *state, size_t site) {
    for (size_t i = 0; i < state->member_count; i++)
        if (state->members[i].site == site) return &state->members[i];
    return NULL;
}

bool plan_goal_has(const struct plan_goal *goal, size_t site) {
    for (size_t i = 0; i < goal->count; i++)
        if (goal->sites[i] == site) return true;
    return false;
}

bool plan_is_newcomer(const struct plan_state *state, size_t site) {
    const struct plan_member *member = plan_member_at(state, site);
    return !member || !member->voter ||
           (member->health == REPLICA_BROKEN && state->sites[site].open);
}

/* Those that are no sicker than this. */
static size_t count_voters(const struct plan_state *state, enum replica_health worst) {
    size_t count = 0;
    for (size_t i = 0; i < state->member_count; i++)
        count += state->members[i].voter && state->members[i].health <= worst;
    return count;
}

static size_t count_all_voters(const struct plan_state *state) {
    return count_voters(state, REPLICA_BROKEN);
}

/* Of two voters that are no use, the one to keep has the lower number. A stalled or damaged one on
 * a live server still votes, and a silent one may yet return. */
static size_t sickness_of(const struct plan_member *member) {
    static const size_t sickness[] = {
        [REPLICA_RUNNING] = 0, [REPLICA_PENDING] = 1, [REPLICA_STALLED] = 2, [REPLICA_BROKEN] = 3,
        [REPLICA_SILENT] = 4,  [REPLICA_LOST] = 5,    [REPLICA_WIPED] = 6,
    };
    return sickness[member->health];
}

/* One with an even number of voters has one more to lose than its quorum can spare. */
size_t plan_rank(const struct plan_state *state, size_t voters) {
    size_t sound = count_voters(state, REPLICA_PENDING);
    return 2 * (sound < voters ? sound : RAFT_MAX_MEMBERS) + count_all_voters(state) % 2;
}

/* Goals */

/* What a site has to offer, the best first. */
enum standing {
    RUNNING_VOTER,
    AWAITED_VOTER,
    LIVE_LEARNER,
    CHOSEN_SITE,
    FREE_SITE,
    SITE_TO_CLEAR, /* It can take a replica once it has deleted another. */
    BROKEN_VOTER,  /* The same, and that one must first be evicted. */
    FAILED_SITE,
    SILENT_LEARNER,
    LEAVING_VOTER,
    LOST_VOTER,
    UNFIT,
};

static enum standing standing_of_voter(const struct site *site, enum replica_health health) {
    if (health == REPLICA_BROKEN && site->open) return site->setbacks ? FAILED_SITE : BROKEN_VOTER;
    if (health >= REPLICA_LOST) return LOST_VOTER;
    if (site->leaving) return health == REPLICA_SILENT ? LOST_VOTER : LEAVING_VOTER;
    return health == REPLICA_RUNNING ? RUNNING_VOTER : AWAITED_VOTER;
}

static enum standing standing_of(const struct site *site, const struct plan_member *member) {
    if (member && member->voter) return standing_of_voter(site, member->health);
    if (member && member->health < REPLICA_LOST && !site->leaving)
        return member->health == REPLICA_SILENT ? SILENT_LEARNER : LIVE_LEARNER;
    if (!site->open) return UNFIT;
    if (site->chosen) return CHOSEN_SITE;
    if (site->setbacks) return FAILED_SITE;
    return member || site->has_leftover ? SITE_TO_CLEAR : FREE_SITE;
}

/* Reasons to pass a site over, the weightiest first. */
struct cost {
    size_t terms[6];
};

static bool is_cheaper(struct cost a, struct cost b) {
    for (size_t i = 0; i < COUNT_OF(a.terms); i++)
        if (a.terms[i] != b.terms[i]) return a.terms[i] < b.terms[i];
    return false;
}

static struct cost cost_of(const struct plan_state *state, const struct plan_goal *goal,
                           size_t index, enum standing standing) {
    const struct site *site = &state->sites[index];
    const struct plan_member *member = plan_member_at(state, index);
    size_t flaws = standing == FAILED_SITE  ? MIN(site->setbacks, MAX_FLAWS)
                   : standing == LOST_VOTER ? sickness_of(member)
                                            : 0;
    bool leads = member && member->leads;
    /* If all would decline to lead, the one that does so now had better stay. */
    size_t reluctance = site->quiescing || site->resting ? 2 - leads : 0;
    size_t fitness = 3 * ((size_t)standing * (MAX_FLAWS + 1) + flaws) + reluctance;
    size_t same_rack = 0;
    for (size_t i = 0; i < goal->count; i++)
        same_rack += strcmp(state->sites[goal->sites[i]].rack, site->rack) == 0;
    return (struct cost){
        {fitness, same_rack, site->range_replicas, site->table_replicas, !leads, site->replicas}};
}

/* Adds the best site that is left, and gives its standing. UNFIT adds none. */
static enum standing extend(const struct plan_state *state, struct plan_goal *goal) {
    enum standing best = UNFIT;
    struct cost lowest = {{SIZE_MAX}};
    for (size_t site = 0; site < state->site_count; site++) {
        enum standing standing = standing_of(&state->sites[site], plan_member_at(state, site));
        if (standing == UNFIT || standing > best || plan_goal_has(goal, site)) continue;
        struct cost cost = cost_of(state, goal, site, standing);
        if (!is_cheaper(cost, lowest)) continue;
        best = standing;
        lowest = cost;
        goal->sites[goal->count] = site;
    }
    goal->count += best != UNFIT;
    return best;
}

struct plan_goal plan_for_count(const struct plan_state *state, size_t voters) {
    struct plan_goal goal = {0};
    while (goal.count < MIN(voters, RAFT_MAX_MEMBERS) && extend(state, &goal) != UNFIT) {
    }
    bool falls_short_evenly = goal.count < voters && goal.count % 2 == 0;
    if (falls_short_evenly && goal.count > count_voters(state, REPLICA_SILENT)) goal.count--;
    return goal;
}

/* Steps. Each of these gives STEP_NONE if it has nothing to do. */

static struct step evict_learner(const struct plan_state *state, const struct plan_goal *goal) {
    for (size_t i = 0; i < state->member_count; i++) {
        const struct plan_member *member = &state->members[i];
        if (!member->voter &&
            (member->health >= REPLICA_LOST || !plan_goal_has(goal, member->site)))
            return (struct step){STEP_EVICT, .site = member->site};
    }
    return (struct step){0};
}

static struct step add_learner(const struct plan_state *state, const struct plan_goal *goal) {
    for (size_t i = 0; i < goal->count && state->member_count < RAFT_MAX_MEMBERS; i++) {
        const struct site *site = &state->sites[goal->sites[i]];
        if (!plan_member_at(state, goal->sites[i]) && site->open && !site->has_leftover)
            return (struct step){STEP_ADD, .site = goal->sites[i]};
    }
    return (struct step){0};
}

/* To the running voter of the goal that leads least. */
static struct step hand_over(const struct plan_state *state, const struct plan_goal *goal) {
    struct step step = {0};
    for (size_t i = 0; i < goal->count; i++) {
        const struct site *site = &state->sites[goal->sites[i]];
        const struct plan_member *member = plan_member_at(state, goal->sites[i]);
        if (!member || !member->voter || member->leads || member->health != REPLICA_RUNNING ||
            site->resting || site->quiescing)
            continue;
        if (!step.kind || site->leaders < state->sites[step.site].leaders)
            step = (struct step){STEP_HAND_OVER, .site = goal->sites[i]};
    }
    return step;
}

static bool can_spare(const struct plan_state *state, const struct plan_goal *goal,
                      const struct plan_member *voter) {
    size_t all = count_all_voters(state), running = count_voters(state, REPLICA_RUNNING);
    if (voter->health != REPLICA_RUNNING) return all > goal->count;
    bool keeps_quorum_size = all % 2 == 1;
    return running > goal->count && (running == all || !keeps_quorum_size);
}

/* The sickest goes first, since the smaller quorum must do without it anyway. */
static struct step evict_voter(const struct plan_state *state, const struct plan_goal *goal) {
    const struct plan_member *next = NULL;
    for (size_t i = 0; i < state->member_count; i++) {
        const struct plan_member *member = &state->members[i];
        if (!member->voter || plan_goal_has(goal, member->site) || !can_spare(state, goal, member))
            continue;
        if (!next || next->leads || (!member->leads && sickness_of(member) > sickness_of(next)))
            next = member;
    }
    if (!next) return (struct step){0};
    return next->leads ? hand_over(state, goal) : (struct step){STEP_EVICT, .site = next->site};
}

static struct step find_ready_learner(const struct plan_state *state) {
    for (size_t i = 0; i < state->member_count; i++)
        if (!state->members[i].voter && state->members[i].health == REPLICA_RUNNING)
            return (struct step){STEP_PROMOTE, .site = state->members[i].site};
    return (struct step){0};
}

static const struct plan_member *find_absentee(const struct plan_state *state,
                                               const struct plan_goal *goal) {
    const struct plan_member *absentee = NULL;
    for (size_t i = 0; i < state->member_count; i++) {
        const struct plan_member *member = &state->members[i];
        if (!member->voter || member->health < REPLICA_SILENT ||
            member->health == REPLICA_STALLED || plan_goal_has(goal, member->site))
            continue;
        if (!absentee || sickness_of(member) > sickness_of(absentee)) absentee = member;
    }
    return absentee;
}

static struct step promote_learner(const struct plan_state *state, const struct plan_goal *goal) {
    struct step step = find_ready_learner(state);
    if (!step.kind || count_all_voters(state) % 2 == 0) return step;
    step.absentee = find_absentee(state, goal);
    struct plan_state after = *state;
    after.members[plan_member_at(state, step.site) - state->members].voter = true;
    return find_ready_learner(&after).kind || evict_voter(&after, goal).kind ? step
                                                                             : (struct step){0};
}

/* Makes way for a new replica on the same server. A broken one may still vote, so they go one at a
 * time, as far as the learners that are there can take their places. */
static struct step evict_in_place(const struct plan_state *state, const struct plan_goal *goal) {
    struct step step = {0};
    size_t vacancies = 0;
    for (size_t i = 0; i < goal->count; i++) {
        const struct plan_member *member = plan_member_at(state, goal->sites[i]);
        if (!member || (!member->voter && member->health != REPLICA_RUNNING))
            vacancies++;
        else if (!step.kind && member->voter && plan_is_newcomer(state, member->site))
            step = (struct step){STEP_EVICT, .site = member->site};
    }
    return vacancies ? (struct step){0} : step;
}

static const struct plan_member *leader_of(const struct plan_state *state) {
    const struct plan_member *member = state->members;
    while (!member->leads) CHECK(++member < state->members + state->member_count);
    return member;
}

/* All learners are added before one is promoted, so that they catch up side by side. A broken
 * leader has nothing that they could copy. */
struct step plan_next_step(const struct plan_state *state, const struct plan_goal *goal) {
    const struct plan_member *leader = leader_of(state);
    if (leader->health == REPLICA_BROKEN) return hand_over(state, goal);
    struct step step = evict_learner(state, goal);
    if (!step.kind) step = evict_voter(state, goal);
    if (!step.kind) step = add_learner(state, goal);
    if (!step.kind) step = promote_learner(state, goal);
    if (!step.kind) step = evict_in_place(state, goal);
    if (!step.kind && state->sites[leader->site].resting) step = hand_over(state, goal);
    return step;
}
