#include "lake/successor.h"

#include "lake/pins.h"

void file_changes_release(struct file_changes *changes) {
    VEC_RELEASE(&changes->added);
    VEC_RELEASE(&changes->dropped);
}

struct lake_state *successor_of(const struct lake_state *state, const struct round *round) {
    struct lake_state *after = lake_state_copy(state);
    after->last = *round;
    after->doomed.count = 0;
    return after;
}

static int compare_groups(const void *left, const void *right) {
    const struct file_group *a = left, *b = right;
    int order = slice_compare(id_slice(&a->tablet), id_slice(&b->tablet));
    if (!order) order = COMPARE(a->base.round, b->base.round);
    if (!order) order = slice_compare(a->first_key, b->first_key);
    return order ?: slice_compare(id_slice(&a->id), id_slice(&b->id));
}

static void replace_groups(struct lake_state *after, const struct task_outcome *outcome) {
    struct map gone CLEANUP(map_release) = {0};
    VEC_EACH (id, &outcome->removed) map_put(&gone, id_slice(id), after);
    VEC_EACH (group, &outcome->written) map_put(&gone, id_slice(&group->id), after);
    group_list *groups = &after->groups;
    size_t kept = 0;
    VEC_EACH (group, groups)
        if (!map_get(&gone, id_slice(&group->id))) groups->items[kept++] = *group;
    groups->count = kept;
    VEC_EACH (group, &outcome->written) VEC_PUSH(groups, file_group_copy(group, &after->arena));
    if (groups->count) qsort(groups->items, groups->count, sizeof *groups->items, compare_groups);
}

/* The base file is number 0. */
static struct file_change file_of(const struct file_group *group, size_t number) {
    return (struct file_change){group, number ? &group->amendments[number - 1] : &group->base,
                                number == 0};
}

void successor_take_outcome(struct lake_state *after, const struct lake_state *before,
                            const struct task_outcome *outcome, struct file_changes *changes) {
    replace_groups(after, outcome);
    struct map paths CLEANUP(map_release) = {0};
    VEC_EACH (group, &after->groups) {
        for (size_t i = 0; i <= group->amendment_count; i++) {
            struct file_change each = file_of(group, i);
            if (each.file->round == after->last.number) VEC_PUSH(&changes->added, each);
            map_put(&paths, slice_of_text(each.file->path), after);
        }
    }
    VEC_EACH (group, &before->groups) {
        for (size_t i = 0; i <= group->amendment_count; i++) {
            struct file_change each = file_of(group, i);
            if (map_get(&paths, slice_of_text(each.file->path))) continue;
            VEC_PUSH(&changes->dropped, each);
            if (!each.is_base || !pins_hold(after, group))
                lake_state_discard(after, each.file->path, after->last.number);
        }
    }
    VEC_PUSH(&after->commits, after->last);
}

void successor_drop_plans(struct lake_state *after, size_t count) {
    size_t kept = 0;
    VEC_EACH (plan, &after->plans) {
        if (count && plan->kind == after->last.kind)
            count--;
        else
            after->plans.items[kept++] = *plan;
    }
    after->plans.count = kept;
}

void successor_put_off_plan(struct lake_state *after) {
    plan_list *plans = &after->plans;
    if (plans->count == 0 || plans->items[0].kind != after->last.kind) return;
    VEC_PUSH(plans, plans->items[0]);
    VEC_ERASE(plans, 0, 1);
}

void successor_expire(struct lake_state *after, size_t commit_count) {
    VEC_ERASE(&after->commits, 0, commit_count);
    size_t kept = 0;
    VEC_EACH (file, &after->garbage) {
        if (file->round <= after->commits.items[0].number)
            VEC_PUSH(&after->doomed, file->path);
        else
            after->garbage.items[kept++] = *file;
    }
    after->garbage.count = kept;
}

void successor_shed_details(struct lake_state *after) {
    VEC_EACH (group, &after->groups) {
        group->base.details = (struct slice){0};
        for (size_t i = 0; i < group->amendment_count; i++)
            group->amendments[i].details = (struct slice){0};
    }
}
