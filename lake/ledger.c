#include "lake/ledger.h"

#include "lake/journal.h"
#include "lake/successor.h"

enum {
    ROUND_GAP_MS = 2,   /* Leaves a format an instant of its own between two rounds. */
    MAX_ABANDONED = 64, /* By then the oldest has been swept for as many times. */
};

#define TASK_MEMORY_BYTES (256 * MIB)

static const struct lake_format *format_of(const struct ledger *ledger) {
    return lake_format_of(ledger->state->format);
}

static void set_state(struct ledger *ledger, struct lake_state *state) {
    lake_state_unref(ledger->state);
    ledger->state = state;
}

struct error *ledger_open(struct ledger *ledger, struct env *env, struct id id,
                          enum lake_format_kind format, const char *location) {
    *ledger = (struct ledger){.env = env,
                              .state = lake_state_new(id, format, location),
                              .is_in_doubt = true,
                              .may_have_scratch = true};
    return objects_open(env, location, NULL, &ledger->objects);
}

void ledger_close(struct ledger *ledger) {
    objects_close(ledger->objects);
    lake_state_unref(ledger->state);
    *ledger = (struct ledger){0};
}

/* Deciding */

/* Takes over after. */
static struct error *decide(struct ledger *ledger, struct lake_state *after) {
    ledger->may_roll_back = false;
    struct error *err = journal_decide(ledger->objects, after);
    if (err)
        lake_state_unref(after);
    else
        set_state(ledger, after);
    return err;
}

static struct error *remove_doomed(struct ledger *ledger) {
    VEC_EACH (path, &ledger->state->doomed) TRY(objects_remove(ledger->objects, *path));
    return NULL;
}

/* All that follows from the last decision. No round begins until this has been done. */
static struct error *roll_forward(struct ledger *ledger) {
    const struct lake_state *state = ledger->state;
    if (state->commits.count) TRY(format_of(ledger)->publish(ledger->objects, state));
    return remove_doomed(ledger);
}

/* Recovering */

static struct error *sweep(struct ledger *ledger, const struct round *rounds, size_t count) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names paths;
    TRY(objects_tidy(ledger->objects));
    TRY(objects_list(ledger->objects, "", LIST_DEEP, &arena, &paths));
    for (size_t i = 0; i < paths.count; i++)
        for (const struct round *round = rounds; round < rounds + count; round++)
            if (round->kind != ROUND_PLAN && format_of(ledger)->is_of_round(paths.items[i], round))
                TRY(objects_remove(ledger->objects, paths.items[i]));
    return NULL;
}

static struct error *roll_back(struct ledger *ledger) {
    const struct lake_state *state = ledger->state;
    const struct lake_format *format = format_of(ledger);
    if (state->abandoned.count == 0) return objects_tidy(ledger->objects);
    TRY(sweep(ledger, state->abandoned.items, state->abandoned.count));
    VEC_EACH (round, &state->abandoned)
        if (round->kind != ROUND_PLAN && format->roll_back)
            TRY(format->roll_back(ledger->objects, state, round));
    return NULL;
}

static struct error *abandon(struct ledger *ledger, const struct round *round) {
    struct lake_state *after = successor_of(ledger->state, round);
    if (after->abandoned.count == MAX_ABANDONED) VEC_ERASE(&after->abandoned, 0, 1);
    VEC_PUSH(&after->abandoned, *round);
    successor_put_off_plan(after);
    return decide(ledger, after);
}

/* A folder that is not mounted looks like a new table's. */
static struct error *check_found(const struct ledger *ledger, const struct lake_state *found) {
    const struct lake_state *known = ledger->state;
    if (!id_equal(found->id, known->id) || found->format != known->format)
        return error_new(ERR_MISMATCH, "%s holds another lake table", known->location);
    if (found->last.number >= known->last.number && found->timestamp >= ledger->least_timestamp)
        return NULL;
    return error_new(ERR_NOT_FOUND,
                     "%s lacks commits that were made there; bring it back, or remove lake.format "
                     "and set it again for a new copy",
                     known->location);
}

static struct error *read_state(struct ledger *ledger, struct round *open) {
    const struct lake_state *known = ledger->state;
    struct lake_state *found;
    TRY(journal_read(ledger->objects, &found, open));
    if (!found) found = lake_state_new(known->id, known->format, known->location);
    struct error *err = check_found(ledger, found);
    if (err)
        lake_state_unref(found);
    else
        set_state(ledger, found);
    return err;
}

static struct error *recover(struct ledger *ledger) {
    ledger->is_in_doubt = true;
    /* Only its own master can commit a round, so this one need not wait for the decision, for which
     * a full lake may have no room until these files are gone. */
    if (ledger->may_roll_back) TRY(sweep(ledger, &ledger->round, 1));
    struct round open;
    TRY(read_state(ledger, &open));
    if (open.number)
        TRY(abandon(ledger, &open));
    else
        TRY(roll_forward(ledger));
    ledger->may_roll_back = false;
    TRY(roll_back(ledger));
    ledger->is_in_doubt = false;
    return NULL;
}

struct error *ledger_recover(struct ledger *ledger) {
    ledger->has_doubts = true;
    return recover(ledger);
}

bool ledger_take_doubts(struct ledger *ledger) {
    bool had_doubts =
        (ledger->objects && objects_take_doubts(ledger->objects)) || ledger->has_doubts;
    ledger->has_doubts = false;
    return had_doubts;
}

/* Rounds */

struct error *ledger_begin(struct ledger *ledger, enum round_kind kind, uint64_t wall_ms,
                           uint64_t timestamp, const char *table_name, const struct schema *schema,
                           size_t plan_count) {
    const struct lake_state *state = ledger->state;
    ledger->round = (struct round){
        state->last.number + 1, MAX(wall_ms, state->last.wall_ms + ROUND_GAP_MS), kind, timestamp};
    ledger->is_in_doubt = true;
    ledger->has_doubts |= ledger->may_have_rival;
    TRY(journal_begin(ledger->objects, &ledger->round, env_random(ledger->env)));
    if (kind == ROUND_PLAN) return NULL;
    ledger->may_roll_back = true;
    ledger->may_have_scratch |= kind != ROUND_EXPORT && kind != ROUND_CLEAN;
    return format_of(ledger)->begin(ledger->objects, state, &ledger->round, table_name, schema,
                                    plan_count, ledger->may_have_rival);
}

struct error *ledger_begin_service(struct ledger *ledger, enum round_kind kind, uint64_t wall_ms,
                                   size_t plan_count) {
    const struct lake_state *state = ledger->state;
    return ledger_begin(ledger, kind, wall_ms, state->timestamp, state->table_name, state->schema,
                        plan_count);
}

struct lake_task ledger_task(const struct ledger *ledger, const struct lake_policy *policy,
                             struct id tablet, uint32_t number) {
    const struct lake_state *state = ledger->state;
    struct lake_task task = {
        .location = state->location,
        .table_name = state->table_name,
        .format = state->format,
        .round = ledger->round,
        .number = number,
        .tablet = tablet,
        .schema = state->schema,
        .file_bytes = policy->file_bytes,
        .memory_bytes = TASK_MEMORY_BYTES,
    };
    task.groups = lake_state_groups_of(state, tablet, &task.group_count);
    if (task.round.kind == ROUND_EXPORT) return task;
    task.clustering = policy->clustering;
    struct berth berth = berth_of(state, tablet);
    uint64_t own_limit = berth_is_cold(berth) ? berth.bytes_per_second : 0;
    task.bytes_per_second = own_limit ?: policy->bytes_per_second;
    return task;
}

struct lake_task ledger_plan_task(const struct ledger *ledger, const struct lake_policy *policy,
                                  const struct lake_plan *plan, uint32_t number,
                                  struct arena *arena) {
    struct lake_task task = ledger_task(ledger, policy, plan->tablet, number);
    struct file_group *groups = ARENA_NEW(arena, struct file_group, plan->group_count);
    for (size_t i = 0; i < plan->group_count; i++)
        groups[i] = *lake_state_find_group(ledger->state, plan->tablet, plan->groups[i]);
    task.groups = groups;
    task.group_count = plan->group_count;
    return task;
}

/* Takes over after. */
static struct error *conclude(struct ledger *ledger, struct lake_state *after,
                              const struct file_changes *changes) {
    struct lake_commit commit = {
        .env = ledger->env,
        .objects = ledger->objects,
        .before = ledger->state,
        .after = after,
        .added = changes->added.items,
        .added_count = changes->added.count,
        .dropped = changes->dropped.items,
        .dropped_count = changes->dropped.count,
    };
    struct error *err = format_of(ledger)->prepare(&commit);
    if (err) {
        lake_state_unref(after);
        return err;
    }
    successor_shed_details(after);
    TRY(decide(ledger, after));
    TRY(roll_forward(ledger));
    ledger->is_in_doubt = false;
    return NULL;
}

struct error *ledger_commit(struct ledger *ledger, const struct harvest *harvest,
                            const struct lake_policy *policy) {
    struct lake_state *after = successor_of(ledger->state, &ledger->round);
    ledger->has_doubts |= harvest->outcome->has_doubts;
    after->timestamp = ledger->round.timestamp;
    after->table_name = arena_text(&after->arena, slice_of_text(harvest->table_name));
    schema_unref(after->schema);
    after->schema = schema_ref(harvest->schema);
    struct file_changes changes CLEANUP(file_changes_release) = {0};
    successor_take_outcome(after, ledger->state, harvest->outcome, &changes);
    successor_drop_plans(after, harvest->plan_count);
    plans_revise(after, policy, EFFORT_AS_DUE);
    return conclude(ledger, after, &changes);
}

/* Takes over after, which differs from the state in nothing that readers see. */
static struct error *note(struct ledger *ledger, struct lake_state *after, uint64_t wall_ms) {
    struct error *err = ledger_begin_service(ledger, ROUND_PLAN, wall_ms, 0);
    if (err) {
        lake_state_unref(after);
        return err;
    }
    after->last = ledger->round;
    TRY(decide(ledger, after));
    TRY(remove_doomed(ledger));
    ledger->is_in_doubt = false;
    return NULL;
}

struct error *ledger_plan(struct ledger *ledger, const struct lake_policy *policy,
                          enum effort effort, uint64_t wall_ms) {
    struct lake_state *after = successor_of(ledger->state, &ledger->state->last);
    if (plans_revise(after, policy, effort)) return note(ledger, after, wall_ms);
    lake_state_unref(after);
    return NULL;
}

struct error *ledger_tier(struct ledger *ledger, const struct lake_policy *policy,
                          const struct tier_change *change, uint64_t wall_ms) {
    if (tier_change_is_empty(change)) return NULL;
    struct lake_state *after = successor_of(ledger->state, &ledger->state->last);
    tier_change_apply(change, after);
    plans_for_pins(after, policy, change->ripe.items, change->ripe.count);
    return note(ledger, after, wall_ms);
}

static struct error *remove_scratch(struct ledger *ledger) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names paths;
    TRY(objects_list(ledger->objects, "", LIST_DEEP, &arena, &paths));
    for (size_t i = 0; i < paths.count; i++)
        if (format_of(ledger)->is_scratch(paths.items[i]))
            TRY(objects_remove(ledger->objects, paths.items[i]));
    return NULL;
}

struct error *ledger_settle(struct ledger *ledger, bool is_final, uint64_t wall_ms) {
    TRY(recover(ledger));
    if (ledger->may_have_scratch) TRY(remove_scratch(ledger));
    if (format_of(ledger)->settle) TRY(format_of(ledger)->settle(ledger->objects));
    ledger->may_have_rival = false;
    ledger->may_have_scratch &= !is_final;
    if (!is_final || ledger->state->abandoned.count == 0) return NULL;
    struct lake_state *after = successor_of(ledger->state, &ledger->state->last);
    after->abandoned.count = 0;
    return note(ledger, after, wall_ms);
}

/* The latest never is. */
static size_t commits_expired(const struct lake_state *state, uint64_t horizon_ms) {
    size_t count = 0;
    while (count + 1 < state->commits.count &&
           state->commits.items[count + 1].wall_ms <= horizon_ms)
        count++;
    return count;
}

struct error *ledger_clean(struct ledger *ledger, uint64_t horizon_ms, uint64_t wall_ms) {
    size_t expired = commits_expired(ledger->state, horizon_ms);
    if (expired == 0) return NULL;
    TRY(ledger_begin_service(ledger, ROUND_CLEAN, wall_ms, 0));
    struct lake_state *after = successor_of(ledger->state, &ledger->round);
    successor_expire(after, expired);
    return conclude(ledger, after, &(struct file_changes){0});
}
