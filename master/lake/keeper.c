#include "master/lake/keeper.h"

#include "base/log.h"
#include "base/timestamp.h"
#include "master/lake/chores.h"
#include "master/lake/hold.h"
#include "master/lake/wish.h"

enum {
    REVIEW_MS = 1000,
    FIRST_RETRY_MS = 100,
    LAST_RETRY_MS = 30000,
    QUIET_INTERVALS = 10, /* Without a change, after which all that is left is compacted. */
};

/* What it goes by */

const struct table *keeper_table(const struct keeper *keeper) {
    if (keeper->is_dismissed) return NULL;
    const struct table *table =
        map_get(&keeper->master->group.catalog.tables, id_slice(&keeper->key.table));
    return table && settings_lake_format(table->traits.settings) == keeper->key.format ? table
                                                                                       : NULL;
}

const struct lake_record *keeper_record(const struct keeper *keeper) {
    if (keeper->is_dismissed) return NULL;
    return map_get(&keeper->master->group.catalog.lakes, lake_key_slice(&keeper->key));
}

struct lake_policy keeper_policy(const struct table *table, const struct schema *schema) {
    struct lake_policy policy = settings_lake(table->traits.settings).policy;
    struct clustering *clustering = &policy.clustering;
    error_free(settings_clustering(table->traits.settings, table->traits.schema, clustering));
    for (size_t i = 0; i < clustering->column_count; i++)
        if (!schema || schema_find_id(schema, clustering->column_ids[i]) < 0)
            clustering->column_count = 0;
    return policy;
}

uint64_t keeper_current(const struct keeper *keeper) {
    const struct lake_record *record = keeper_record(keeper);
    return keeper->state || !record ? keeper->current : record->current;
}

uint64_t keeper_wall_ms(const struct keeper *keeper) {
    return hybrid_clock_wall_us(keeper->master->server->clock) / 1000;
}

uint64_t keeper_lag_ms(const struct keeper *keeper, uint64_t timestamp) {
    uint64_t wall_ms = keeper_wall_ms(keeper), then_ms = timestamp_to_us(timestamp) / 1000;
    return wall_ms - MIN(then_ms, wall_ms);
}

const struct error *keeper_error(const struct keeper *keeper) {
    for (enum duty duty = 0; duty < DUTY_COUNT; duty++)
        if (keeper->troubles[duty].error) return keeper->troubles[duty].error;
    return NULL;
}

struct error *keeper_lost_table(void) {
    return error_new(ERR_NOT_FOUND, "the table has been dropped, or its lake.format changed");
}

static uint64_t now_ms(const struct keeper *keeper) {
    return env_now_ms(keeper->master->env);
}

/* Choosing a step */

static bool may_try(const struct keeper *keeper, enum duty duty) {
    return now_ms(keeper) >= keeper->troubles[duty].retry_ms;
}

static struct keeper *step(struct keeper *keeper, enum duty duty) {
    keeper->is_stepping = true;
    keeper->duty = duty;
    keeper->step_began_ms = now_ms(keeper);
    return keeper;
}

static bool has_lingered(const struct keeper *keeper) {
    return now_ms(keeper) >= keeper->forget_due_ms;
}

static bool may_get_strays(const struct keeper *keeper) {
    return keeper->needs_recovery || keeper->state->abandoned.count;
}

/* It needs no recovery, which half a lake table might not allow. It comes again once no task can be
 * left that was at work. */
static void purge(struct keeper *keeper) {
    if (keeper->purges == (may_get_strays(keeper) ? 2 : 1)) {
        chore_unregister(step(keeper, DUTY_LEDGER));
    } else if (keeper->purges == 0 || has_lingered(keeper)) {
        keeper->forget_due_ms = now_ms(keeper) + keeper->master->lakes.linger_ms;
        keeper->purges++;
        wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__PURGE);
        chore_purge(step(keeper, DUTY_LEDGER));
    }
}

static void retire(struct keeper *keeper) {
    if (keeper->is_halted || !may_get_strays(keeper))
        chore_unregister(step(keeper, DUTY_LEDGER));
    else if (has_lingered(keeper))
        chore_forget_abandoned(step(keeper, DUTY_LEDGER));
}

static void plan(struct keeper *keeper, const struct table *table, enum effort effort) {
    keeper->planned_revision = table->revision + 1;
    if (effort == EFFORT_COMPACT) keeper->quiet_since_ms = 0;
    chore_plan(step(keeper, DUTY_SERVICE), effort);
}

/* Only if exports have found it so: while they fail, nobody knows. */
static bool has_gone_quiet(const struct keeper *keeper, struct lake_settings settings) {
    return keeper->quiet_since_ms && !keeper->troubles[DUTY_EXPORT].error &&
           keeper->state->plans.count == 0 &&
           keeper->exported_ms >= keeper->quiet_since_ms + QUIET_INTERVALS * settings.interval_ms;
}

/* The steps of upkeep that take no time. */
static void tend(struct keeper *keeper, const struct table *table, struct lake_settings settings) {
    bool may_clean =
        settings.services != SERVE_STANDALONE &&
        cleaning_due_wall_ms(keeper->state, settings.policy.keep_ms) <= keeper_wall_ms(keeper);
    if (wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__COMPACT) || has_gone_quiet(keeper, settings))
        plan(keeper, table, EFFORT_COMPACT);
    else if (wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__CLUSTER))
        plan(keeper, table, EFFORT_CLUSTER);
    else if (keeper->planned_revision != table->revision + 1)
        plan(keeper, table, EFFORT_AS_DUE);
    else if (wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__CLEAN) || may_clean)
        chore_clean(step(keeper, DUTY_SERVICE));
    else if (keeper->state->abandoned.count && has_lingered(keeper))
        chore_forget_abandoned(step(keeper, DUTY_SERVICE));
}

static uint64_t export_due_ms(const struct keeper *keeper, struct lake_settings settings) {
    bool is_wanted = !keeper->exported_ms || keeper->troubles[DUTY_EXPORT].error ||
                     wishes_wait_for(keeper, PUKU__LAKE_REQUEST__WORK__SYNC) ||
                     wishes_wait_for(keeper, PUKU__LAKE_REQUEST__WORK__EXPORT_AFRESH);
    return is_wanted ? keeper->troubles[DUTY_EXPORT].retry_ms
                     : keeper->exported_ms + settings.interval_ms;
}

/* Where both an export and plans are due, they take turns, unless services run inline. */
static void work(struct keeper *keeper, const struct table *table) {
    struct lake_settings settings = settings_lake(table->traits.settings);
    if (may_try(keeper, DUTY_SERVICE)) tend(keeper, table, settings);
    if (keeper->is_stepping) return;
    bool may_export = export_due_ms(keeper, settings) <= now_ms(keeper);
    bool may_serve = keeper->state->plans.count && may_try(keeper, DUTY_SERVICE) &&
                     (settings.services != SERVE_STANDALONE || wishes_want_plans_run(keeper));
    if (may_serve &&
        (!may_export || keeper->has_just_exported || settings.services == SERVE_INLINE)) {
        keeper->has_just_exported = false;
        service_start(step(keeper, DUTY_SERVICE));
    } else if (may_export) {
        keeper->has_just_exported = true;
        wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__SYNC);
        bool afresh = wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__EXPORT_AFRESH);
        export_start(step(keeper, DUTY_EXPORT), afresh);
    }
}

static bool open_ledger(struct keeper *keeper, const struct lake_record *record) {
    struct env *env = keeper->master->env;
    ledger_close(&keeper->ledger);
    struct error *err =
        ledger_open(&keeper->ledger, env, record->id, record->key.format, record->location);
    if (err) env_post_done(env, keeper_step_done, step(keeper, DUTY_LEDGER), err);
    return !err;
}

static void choose_step(struct keeper *keeper) {
    const struct table *table = keeper_table(keeper);
    const struct lake_record *record = keeper_record(keeper);
    if (!record && (!table || keeper->ledger.state)) {
        /* Its lake table has been retired. If the format was set again meanwhile, a new one
         * follows. */
        keeper_dismiss(keeper);
        if (table) lakes_keeper(keeper->master, keeper->key);
        return;
    }
    if (!may_try(keeper, DUTY_LEDGER)) return;
    if (record && !keeper->ledger.objects && !open_ledger(keeper, record)) return;
    if (!record)
        chore_register(step(keeper, DUTY_LEDGER));
    else if (record->purges)
        purge(keeper);
    else if (keeper->needs_recovery && !keeper->is_halted)
        chore_recover(step(keeper, DUTY_LEDGER));
    else if (!table)
        retire(keeper);
    else if (!keeper->is_halted)
        work(keeper, table);
}

/* Life */

static void keeper_free(struct keeper *keeper) {
    for (enum duty duty = 0; duty < DUTY_COUNT; duty++) error_free(keeper->troubles[duty].error);
    env_timer_stop(keeper->master->env, &keeper->timer);
    lake_state_unref(keeper->state);
    ledger_close(&keeper->ledger);
    free(keeper);
}

static uint64_t next_review_ms(const struct keeper *keeper) {
    uint64_t now = now_ms(keeper), next = now + REVIEW_MS;
    const struct table *table = keeper_table(keeper);
    const uint64_t due[] = {
        table ? export_due_ms(keeper, settings_lake(table->traits.settings)) : 0,
        keeper->troubles[DUTY_LEDGER].retry_ms,
        keeper->troubles[DUTY_SERVICE].retry_ms,
    };
    for (size_t i = 0; i < COUNT_OF(due); i++)
        if (due[i] > now) next = MIN(next, due[i]);
    return next - now;
}

static void review(void *arg) {
    struct keeper *keeper = arg;
    if (keeper->is_dismissed) {
        if (!keeper->is_stepping && !keeper->is_recording) keeper_free(keeper);
        return;
    }
    wishes_answer(keeper);
    hold_review(keeper);
    env_timer_start(keeper->master->env, &keeper->timer, next_review_ms(keeper), review, keeper);
    if (!keeper->is_stepping) choose_step(keeper);
}

void keeper_wake(struct keeper *keeper) {
    env_timer_start(keeper->master->env, &keeper->timer, 0, review, keeper);
}

struct keeper *keeper_new(struct master *master, struct lake_key key) {
    struct keeper *keeper =
        NEW(struct keeper, master, key, .needs_recovery = true, .volunteer.env = master->env);
    keeper->quiet_since_ms = now_ms(keeper) + 1;
    keeper_wake(keeper);
    return keeper;
}

void keeper_dismiss(struct keeper *keeper) {
    map_remove(&keeper->master->lakes.keepers, lake_key_slice(&keeper->key));
    keeper->is_dismissed = true;
    wishes_refuse(keeper, error_new(ERR_NOT_LEADER, "this master keeps the lake table no longer"));
    keeper_wake(keeper);
}

/* The end of a step */

static void take_state(struct keeper *keeper) {
    struct lake_state *old = keeper->state, *state = keeper->ledger.state;
    if (!state || keeper->ledger.is_in_doubt || state == old) return;
    const struct lake_record *record = keeper_record(keeper);
    if (!old || old->timestamp != state->timestamp) {
        bool is_recorded = record && state->timestamp && record->exported == state->timestamp;
        keeper->current = is_recorded ? record->current : state->timestamp;
        keeper->quiet_since_ms = now_ms(keeper) + 1;
    }
    if (keeper->needs_recovery)
        keeper->forget_due_ms = now_ms(keeper) + keeper->master->lakes.linger_ms;
    keeper->needs_recovery = false;
    keeper->state = lake_state_ref(state);
    lake_state_unref(old);
}

static void note_failure(struct keeper *keeper, struct error *err) {
    struct trouble *trouble = &keeper->troubles[keeper->duty];
    const struct lake_record *record = keeper_record(keeper);
    bool is_news = !trouble->error || strcmp(trouble->error->text, err->text) != 0;
    if (is_news && record) log_warn("%s: %s", record->location, err->text);
    error_free(trouble->error);
    trouble->error = err;
    uint64_t pause_ms = (uint64_t)FIRST_RETRY_MS << MIN(trouble->tries, 16);
    trouble->tries++;
    trouble->retry_ms = now_ms(keeper) + MIN(pause_ms, LAST_RETRY_MS);
    keeper->is_halted = err->code == ERR_MISMATCH;
    keeper->needs_recovery |= keeper->ledger.is_in_doubt;
    keeper->planned_revision = 0;
    keeper->purges = 0;
}

void keeper_step_done(void *arg, struct error *err) {
    struct keeper *keeper = arg;
    keeper->is_stepping = false;
    if (err) {
        note_failure(keeper, err);
    } else {
        error_free(keeper->troubles[keeper->duty].error);
        keeper->troubles[keeper->duty] = (struct trouble){0};
        if (keeper->duty == DUTY_EXPORT) keeper->exported_ms = keeper->step_began_ms + 1;
        take_state(keeper);
    }
    wishes_end_step(keeper, err);
    keeper_wake(keeper);
}
