#include "lake/planner.h"

enum {
    MAX_AMENDMENTS = 32,
    MERGE_WIDTH = 8,
    MAX_PLAN_GROUPS = 256,
    MERGE_FILES = 2, /* A plan reads about this many full files at most. */
    CLUSTER_FILES = 4,
};

typedef VEC(const struct file_group *) group_refs;

struct planning {
    struct lake_state *state;
    const struct lake_policy *policy;
    enum effort effort;
    uint64_t order;   /* Of the tablet in hand. */
    struct map taken; /* The ids of the groups that are in plans. */
    struct map held;  /* Those of the groups that have a held file. */
    uint64_t spared;  /* Unless it is 0, no merge takes those, or any up to this round. */
};

static uint64_t order_of(const struct planning *self, struct id tablet) {
    if (berth_is_cold(berth_of(self->state, tablet))) return 0;
    return clustering_hash(&self->policy->clustering);
}

static enum round_kind reordering(const struct planning *self) {
    return self->order ? ROUND_CLUSTER : ROUND_MERGE;
}

static bool is_taken(const struct planning *self, const struct file_group *group) {
    return map_get(&self->taken, id_slice(&group->id)) != NULL;
}

static bool is_small(const struct planning *self, const struct file_group *group) {
    return group->base.bytes < self->policy->file_bytes / 2;
}

static bool is_spared(const struct planning *self, const struct file_group *group) {
    return self->spared &&
           (group->base.round <= self->spared || map_get(&self->held, id_slice(&group->id)));
}

static void take_groups_of(struct planning *self, const struct lake_plan *plan) {
    for (size_t i = 0; i < plan->group_count; i++)
        map_put(&self->taken, id_slice(&plan->groups[i]), self);
}

static void add_plan(struct planning *self, enum round_kind kind,
                     const struct file_group *const *groups, size_t count) {
    struct lake_plan plan = {kind, groups[0]->tablet,
                             ARENA_NEW(&self->state->arena, struct id, count), count};
    for (size_t i = 0; i < count; i++) plan.groups[i] = groups[i]->id;
    take_groups_of(self, &plan);
    VEC_PUSH(&self->state->plans, plan);
}

/* How many of the groups, from the first, one plan can take. */
static size_t fitting(const struct file_group *const *groups, size_t count, uint64_t limit) {
    size_t taken = 0;
    for (uint64_t bytes = 0; taken < MIN(count, MAX_PLAN_GROUPS) && bytes < limit; taken++)
        bytes += file_group_bytes(groups[taken]);
    return taken;
}

static void plan_order(struct planning *self, const struct file_group *groups, size_t count) {
    group_refs due = {0};
    for (const struct file_group *group = groups; group < groups + count; group++)
        if (group->order != self->order && !is_taken(self, group) &&
            (self->effort != EFFORT_AS_DUE || !is_small(self, group)))
            VEC_PUSH(&due, group);
    uint64_t limit = CLUSTER_FILES * self->policy->file_bytes;
    for (size_t first = 0, taken; first < due.count; first += taken) {
        taken = fitting(due.items + first, due.count - first, limit);
        add_plan(self, reordering(self), due.items + first, taken);
    }
    VEC_RELEASE(&due);
}

static int compare_sizes(const void *left, const void *right) {
    const struct file_group *a = *(const struct file_group *const *)left;
    const struct file_group *b = *(const struct file_group *const *)right;
    return COMPARE(a->base.bytes, b->base.bytes)
               ?: slice_compare(id_slice(&a->id), id_slice(&b->id));
}

/* How many of the groups, which ascend in size, belong with the first. */
static size_t tier_of(const struct file_group *const *groups, size_t count) {
    size_t size = 1;
    for (uint64_t below = groups[0]->base.bytes; size < count; below += groups[size++]->base.bytes)
        if (groups[size]->base.bytes > MAX(below, 2 * groups[0]->base.bytes)) break;
    return size;
}

static void plan_merges(struct planning *self, const struct file_group *groups, size_t count) {
    group_refs small = {0};
    for (const struct file_group *group = groups; group < groups + count; group++)
        if (is_small(self, group) && !is_taken(self, group) && !is_spared(self, group))
            VEC_PUSH(&small, group);
    if (small.count > 1) qsort(small.items, small.count, VEC_ITEM_SIZE(&small), compare_sizes);
    bool is_thorough = self->effort == EFFORT_COMPACT;
    for (size_t first = 0; first < small.count;) {
        const struct file_group **rest = small.items + first;
        size_t tier = is_thorough ? small.count - first : tier_of(rest, small.count - first);
        if (tier < (is_thorough ? 2 : MERGE_WIDTH)) {
            first++;
            continue;
        }
        size_t taken = MAX(fitting(rest, tier, MERGE_FILES * self->policy->file_bytes), 2);
        add_plan(self, reordering(self), rest, taken);
        first += taken;
    }
    VEC_RELEASE(&small);
}

static bool needs_compaction(const struct planning *self, const struct file_group *group) {
    if (group->amendment_count == 0) return false;
    uint64_t rows = 0;
    for (size_t i = 0; i < group->amendment_count; i++) rows += group->amendments[i].rows;
    return self->effort == EFFORT_COMPACT || group->amendment_count >= MAX_AMENDMENTS ||
           rows * 100 >= group->base.rows * self->policy->compact_percent;
}

static void plan_tablet(struct planning *self, struct id tablet, bool is_ripe) {
    bool is_bound = berth_is_cold(berth_of(self->state, tablet));
    if (is_bound && pins_current(self->state, tablet)) return;
    size_t count;
    const struct pin *pins = pins_of(self->state, tablet, &count);
    self->spared = is_bound && pins && !is_ripe ? pins[count - 1].round : 0;
    const struct file_group *groups = lake_state_groups_of(self->state, tablet, &count);
    if (count == 0) return;
    self->order = order_of(self, tablet);
    plan_merges(self, groups, count);
    if (self->order || is_ripe) plan_order(self, groups, count);
    for (const struct file_group *group = groups; group < groups + count; group++)
        if (!is_taken(self, group) && needs_compaction(self, group))
            add_plan(self, ROUND_COMPACT, &group, 1);
}

static bool still_applies(const struct planning *self, const struct lake_plan *plan) {
    bool is_clustered = order_of(self, plan->tablet) != 0;
    if (plan->kind != ROUND_COMPACT && (plan->kind == ROUND_CLUSTER) != is_clustered) return false;
    for (size_t i = 0; i < plan->group_count; i++)
        if (!lake_state_find_group(self->state, plan->tablet, plan->groups[i])) return false;
    return true;
}

static bool drop_stale_plans(struct planning *self) {
    plan_list *plans = &self->state->plans;
    size_t kept = 0, count = plans->count;
    VEC_EACH (plan, plans) {
        if (!still_applies(self, plan)) continue;
        take_groups_of(self, plan);
        plans->items[kept++] = *plan;
    }
    plans->count = kept;
    return kept < count;
}

static void plan_all(struct planning *self) {
    const group_list *groups = &self->state->groups;
    VEC_EACH (file, &self->state->held) map_put(&self->held, id_slice(&file->group), self);
    for (size_t i = 0; i < groups->count; i++)
        if (i == 0 || !id_equal(groups->items[i].tablet, groups->items[i - 1].tablet))
            plan_tablet(self, groups->items[i].tablet, false);
    map_release(&self->held);
}

bool plans_revise(struct lake_state *state, const struct lake_policy *policy, enum effort effort) {
    struct planning self = {state, policy, .effort = effort};
    bool has_dropped = drop_stale_plans(&self);
    size_t kept = state->plans.count;
    plan_all(&self);
    map_release(&self.taken);
    return has_dropped || state->plans.count > kept;
}

void plans_for_pins(struct lake_state *state, const struct lake_policy *policy,
                    const struct id *tablets, size_t count) {
    struct planning self = {state, policy, .effort = EFFORT_COMPACT};
    drop_stale_plans(&self);
    for (size_t i = 0; i < count; i++) plan_tablet(&self, tablets[i], true);
    self.effort = EFFORT_AS_DUE;
    plan_all(&self);
    map_release(&self.taken);
}
