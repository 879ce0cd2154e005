#include "master/lake/agenda.h"

#include "master/lake/chores.h"
#include "master/lake/wish.h"

enum {
    REVIEW_MS = 1000,
    QUIET_INTERVALS = 10, /* Without a change, after which all that is left is compacted. */
};

static uint64_t now_ms(const struct keeper *keeper) {
    return env_now_ms(keeper->master->env);
}

static bool may_try(const struct keeper *keeper, enum duty duty) {
    return now_ms(keeper) >= keeper->troubles[duty].retry_ms;
}

static struct keeper *step(struct keeper *keeper, enum duty duty) {
    keeper->is_stepping = true;
    keeper->duty = duty;
    keeper->step_began_ms = now_ms(keeper);
    return keeper;
}

static bool may_get_strays(const struct keeper *keeper) {
    return keeper->needs_recovery || keeper->doubts.due_ms;
}

static bool settle_if_due(struct keeper *keeper, enum duty duty) {
    if (!doubts_are_due(&keeper->doubts, now_ms(keeper))) return false;
    chore_settle(step(keeper, duty), doubts_have_lingered(&keeper->doubts, now_ms(keeper)));
    return true;
}

/* It needs no recovery, which half a lake table might not allow. It comes again once no task can be
 * left that was at work. */
static void purge(struct keeper *keeper) {
    if (keeper->purges == (may_get_strays(keeper) ? 2 : 1)) {
        chore_unregister(step(keeper, DUTY_LEDGER));
    } else if (keeper->purges == 0 || doubts_have_lingered(&keeper->doubts, now_ms(keeper))) {
        if (keeper->needs_recovery)
            doubts_add(&keeper->doubts, now_ms(keeper) + keeper->master->lakes.linger_ms);
        keeper->purges++;
        wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__PURGE);
        chore_purge(step(keeper, DUTY_LEDGER));
    }
}

/* No sweep waits for stray tasks if that would hold up a new copy. */
static void retire(struct keeper *keeper) {
    bool hurries = keeper_claimant(keeper);
    if (hurries && keeper->state->abandoned.count)
        chore_settle(step(keeper, DUTY_LEDGER), true);
    else if (hurries || !may_get_strays(keeper))
        chore_unregister(step(keeper, DUTY_LEDGER));
    else
        settle_if_due(keeper, DUTY_LEDGER);
}

/* Whether trying again would not help to leave it in order. */
static bool is_beyond_repair(const struct keeper *keeper) {
    return keeper_has_lost_journal(keeper) ||
           (keeper->troubles[DUTY_LEDGER].error && keeper_claimant(keeper));
}

static void plan(struct keeper *keeper, const struct table *table, enum effort effort) {
    keeper->planned_revision = table->revision + 1;
    if (effort == EFFORT_COMPACT) keeper->quiet_since_ms = 0;
    chore_plan(step(keeper, DUTY_PLAN), effort);
}

/* Only if exports have found it so: while they fail, nobody knows. */
static bool has_gone_quiet(const struct keeper *keeper, struct lake_settings settings) {
    return keeper->quiet_since_ms && !keeper->troubles[DUTY_EXPORT].error &&
           keeper->state->plans.count == 0 &&
           keeper->exported_ms >= keeper->quiet_since_ms + QUIET_INTERVALS * settings.interval_ms;
}

static bool is_planned(const struct keeper *keeper, const struct table *table) {
    return keeper->planned_revision == table->revision + 1;
}

static void plan_if_due(struct keeper *keeper, const struct table *table,
                        struct lake_settings settings) {
    if (wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__COMPACT) || has_gone_quiet(keeper, settings))
        plan(keeper, table, EFFORT_COMPACT);
    else if (wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__CLUSTER))
        plan(keeper, table, EFFORT_CLUSTER);
    else if (!is_planned(keeper, table))
        plan(keeper, table, EFFORT_AS_DUE);
}

static void clean_if_due(struct keeper *keeper, struct lake_settings settings) {
    uint64_t keep_ms = settings.policy.keep_ms; /* A little more, so that one round takes many. */
    bool is_due = settings.services != SERVE_STANDALONE &&
                  ages_horizon(&keeper->ages, keep_ms + keep_ms / 4, now_ms(keeper));
    if (wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__CLEAN) || is_due)
        chore_clean(step(keeper, DUTY_CLEAN));
    else if (!settle_if_due(keeper, DUTY_CLEAN))
        trouble_clear(&keeper->troubles[DUTY_CLEAN]);
}

/* Not twice in a row while an export is due, however many tablets are on their way. */
static void tier_if_due(struct keeper *keeper, bool may_export) {
    if (tier_change_is_empty(&keeper->tiering.change))
        trouble_clear(&keeper->troubles[DUTY_TIER]);
    else if (may_try(keeper, DUTY_TIER) && !(may_export && keeper->duty == DUTY_TIER))
        tiering_start(step(keeper, DUTY_TIER));
}

static uint64_t export_due_ms(const struct keeper *keeper, struct lake_settings settings) {
    bool is_wanted = !keeper->exported_ms || keeper->troubles[DUTY_EXPORT].error ||
                     keeper->tiering.wants_export ||
                     wishes_wait_for(keeper, PUKU__LAKE_REQUEST__WORK__SYNC) ||
                     wishes_wait_for(keeper, PUKU__LAKE_REQUEST__WORK__TIER) ||
                     wishes_wait_for(keeper, PUKU__LAKE_REQUEST__WORK__EXPORT_AFRESH);
    return is_wanted ? keeper->troubles[DUTY_EXPORT].retry_ms
                     : keeper->exported_ms + settings.interval_ms;
}

/* Where both an export and plans are due, they take turns, unless services run inline and work. */
static void work(struct keeper *keeper, const struct table *table) {
    struct lake_settings settings = settings_lake(table->traits.settings);
    bool may_export = export_due_ms(keeper, settings) <= now_ms(keeper);
    tier_if_due(keeper, may_export);
    if (!keeper->is_stepping && may_try(keeper, DUTY_PLAN)) plan_if_due(keeper, table, settings);
    if (!keeper->is_stepping && may_try(keeper, DUTY_CLEAN)) clean_if_due(keeper, settings);
    if (keeper->is_stepping) return;
    if (keeper->state->plans.count == 0) trouble_clear(&keeper->troubles[DUTY_SERVICE]);
    bool may_serve = keeper->state->plans.count && is_planned(keeper, table) &&
                     may_try(keeper, DUTY_SERVICE) &&
                     (settings.services != SERVE_STANDALONE || wishes_want_plans_run(keeper));
    bool goes_first = settings.services == SERVE_INLINE && !keeper->troubles[DUTY_SERVICE].error;
    if (may_serve && (!may_export || keeper->has_just_exported || goes_first)) {
        keeper->has_just_exported = false;
        service_start(step(keeper, DUTY_SERVICE));
    } else if (may_export) {
        keeper->has_just_exported = true;
        wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__SYNC);
        wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__TIER);
        bool afresh = wishes_begin(keeper, PUKU__LAKE_REQUEST__WORK__EXPORT_AFRESH);
        export_start(step(keeper, DUTY_EXPORT), afresh);
    }
}

static bool open_ledger(struct keeper *keeper, const struct lake_record *record) {
    struct env *env = keeper->master->env;
    ledger_close(&keeper->ledger);
    struct error *err =
        ledger_open(&keeper->ledger, env, record->id, record->key.format, record->location);
    keeper->ledger.least_timestamp = record->exported;
    if (err) env_post_done(env, keeper_step_done, step(keeper, DUTY_LEDGER), err);
    return !err;
}

void agenda_begin_step(struct keeper *keeper) {
    const struct table *table = keeper_table(keeper);
    const struct lake_record *record = keeper_record(keeper);
    if (!record && (!table || keeper->ledger.state)) {
        /* Its lake table has been retired. If the format was set again meanwhile, a new one
         * follows. */
        keeper_dismiss(keeper);
        if (table) lakes_keeper(keeper->master, keeper->key);
        return;
    }
    if (!table && !record->purges && is_beyond_repair(keeper)) {
        trouble_clear(&keeper->troubles[DUTY_LEDGER]);
        keeper->is_halted = false;
        chore_unregister(step(keeper, DUTY_LEDGER));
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

uint64_t agenda_delay_ms(const struct keeper *keeper) {
    uint64_t now = now_ms(keeper), next = now + REVIEW_MS;
    const struct table *table = keeper_table(keeper);
    uint64_t export_ms = table ? export_due_ms(keeper, settings_lake(table->traits.settings)) : 0;
    if (export_ms > now) next = MIN(next, export_ms);
    if (keeper->tiering.due_ms > now) next = MIN(next, keeper->tiering.due_ms);
    for (enum duty duty = 0; duty < DUTY_COUNT; duty++)
        if (!may_try(keeper, duty)) next = MIN(next, keeper->troubles[duty].retry_ms);
    return next - now;
}
