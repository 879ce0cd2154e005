#include "lake/state.h"

const char *round_kind_name(enum round_kind kind) {
    switch (kind) {
    case ROUND_EXPORT: return "export";
    case ROUND_COMPACT: return "compaction";
    case ROUND_MERGE: return "merge";
    case ROUND_CLUSTER: return "clustering";
    case ROUND_CLEAN: return "cleaning";
    case ROUND_PLAN: return "planning";
    }
    UNREACHABLE();
}

static const char *text_copy(const char *text, struct arena *arena) {
    return text ? arena_text(arena, slice_of_text(text)) : NULL;
}

static struct lake_file file_copy(struct lake_file file, struct arena *arena) {
    file.path = text_copy(file.path, arena);
    file.own = arena_copy(arena, file.own);
    file.details = arena_copy(arena, file.details);
    return file;
}

struct file_group file_group_copy(const struct file_group *group, struct arena *arena) {
    struct file_group copy = *group;
    copy.base = file_copy(group->base, arena);
    copy.amendments = ARENA_NEW(arena, struct lake_file, group->amendment_count);
    for (size_t i = 0; i < group->amendment_count; i++)
        copy.amendments[i] = file_copy(group->amendments[i], arena);
    copy.first_key = arena_copy(arena, group->first_key);
    copy.last_key = arena_copy(arena, group->last_key);
    return copy;
}

uint64_t file_group_bytes(const struct file_group *group) {
    uint64_t bytes = group->base.bytes;
    for (size_t i = 0; i < group->amendment_count; i++) bytes += group->amendments[i].bytes;
    return bytes;
}

struct lake_plan lake_plan_copy(const struct lake_plan *plan, struct arena *arena) {
    struct lake_plan copy = *plan;
    copy.groups = ARENA_NEW(arena, struct id, plan->group_count);
    copy_bytes(copy.groups, plan->groups, plan->group_count * sizeof(struct id));
    return copy;
}

struct lake_state *lake_state_new(struct id id, enum lake_format_kind format,
                                  const char *location) {
    struct lake_state *state = NEW(struct lake_state, .id = id, .format = format, .refs = 1);
    state->location = text_copy(location, &state->arena);
    return state;
}

struct lake_state *lake_state_copy(const struct lake_state *state) {
    struct lake_state *copy = lake_state_new(state->id, state->format, state->location);
    struct arena *arena = &copy->arena;
    copy->last = state->last;
    copy->timestamp = state->timestamp;
    copy->table_name = text_copy(state->table_name, arena);
    copy->schema = state->schema ? schema_ref(state->schema) : NULL;
    VEC_EACH (group, &state->groups) VEC_PUSH(&copy->groups, file_group_copy(group, arena));
    VEC_EACH (round, &state->commits) VEC_PUSH(&copy->commits, *round);
    VEC_EACH (file, &state->garbage) lake_state_discard(copy, file->path, file->round);
    VEC_EACH (plan, &state->plans) VEC_PUSH(&copy->plans, lake_plan_copy(plan, arena));
    VEC_EACH (path, &state->doomed) VEC_PUSH(&copy->doomed, text_copy(*path, arena));
    VEC_EACH (round, &state->abandoned) VEC_PUSH(&copy->abandoned, *round);
    VEC_EACH (berth, &state->berths) VEC_PUSH(&copy->berths, *berth);
    VEC_EACH (pin, &state->pins) VEC_PUSH(&copy->pins, *pin);
    VEC_EACH (file, &state->held) {
        VEC_PUSH(&copy->held, *file);
        VEC_LAST(&copy->held).path = text_copy(file->path, arena);
    }
    copy->own = arena_copy(arena, state->own);
    return copy;
}

struct lake_state *lake_state_ref(struct lake_state *state) {
    atomic_fetch_add(&state->refs, 1);
    return state;
}

void lake_state_unref(struct lake_state *state) {
    if (!state || atomic_fetch_sub(&state->refs, 1) > 1) return;
    schema_unref(state->schema);
    VEC_RELEASE(&state->groups);
    VEC_RELEASE(&state->commits);
    VEC_RELEASE(&state->garbage);
    VEC_RELEASE(&state->plans);
    VEC_RELEASE(&state->doomed);
    VEC_RELEASE(&state->abandoned);
    VEC_RELEASE(&state->berths);
    VEC_RELEASE(&state->pins);
    VEC_RELEASE(&state->held);
    arena_release(&state->arena);
    free(state);
}

const struct file_group *lake_state_groups_of(const struct lake_state *state, struct id tablet,
                                              size_t *count) {
    const struct file_group *groups = state->groups.items;
    size_t first = 0, end = state->groups.count;
    while (first < end) {
        size_t middle = first + (end - first) / 2;
        if (slice_compare(id_slice(&groups[middle].tablet), id_slice(&tablet)) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < state->groups.count && id_equal(groups[end].tablet, tablet)) end++;
    *count = end - first;
    return *count ? groups + first : NULL;
}

const struct file_group *lake_state_find_group(const struct lake_state *state, struct id tablet,
                                               struct id group) {
    size_t count;
    const struct file_group *groups = lake_state_groups_of(state, tablet, &count);
    for (size_t i = 0; i < count; i++)
        if (id_equal(groups[i].id, group)) return &groups[i];
    return NULL;
}

void lake_state_discard(struct lake_state *state, const char *path, uint64_t round) {
    VEC_PUSH(&state->garbage, (struct garbage){text_copy(path, &state->arena), round});
}
