#include "master/lake/keeper.h"

#include "base/log.h"
#include "base/timestamp.h"
#include "master/lake/agenda.h"
#include "master/lake/hold.h"
#include "master/lake/wish.h"

enum { FIRST_RETRY_MS = 100, LAST_RETRY_MS = 30000 };

/* What it goes by */

const struct table *keeper_claimant(const struct keeper *keeper) {
    if (keeper->is_dismissed) return NULL;
    const struct table *table =
        map_get(&keeper->master->group.catalog.tables, id_slice(&keeper->key.table));
    return table && settings_lake_format(table->traits.settings) == keeper->key.format ? table
                                                                                       : NULL;
}

const struct table *keeper_table(const struct keeper *keeper) {
    const struct lake_record *record = keeper_record(keeper);
    return record && record->is_retired ? NULL : keeper_claimant(keeper);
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

bool keeper_has_lost_journal(const struct keeper *keeper) {
    const struct error *err = keeper->troubles[DUTY_LEDGER].error;
    return keeper->is_halted || error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_CORRUPT);
}

struct error *keeper_lost_table(void) {
    return error_new(ERR_NOT_FOUND, "the table has been dropped, or its lake.format changed");
}

static uint64_t now_ms(const struct keeper *keeper) {
    return env_now_ms(keeper->master->env);
}

/* Life */

static void keeper_free(struct keeper *keeper) {
    for (enum duty duty = 0; duty < DUTY_COUNT; duty++) trouble_clear(&keeper->troubles[duty]);
    env_timer_stop(keeper->master->env, &keeper->timer);
    lake_state_unref(keeper->state);
    ages_release(&keeper->ages);
    tiering_release(&keeper->tiering);
    ledger_close(&keeper->ledger);
    free(keeper);
}

static void review(void *arg) {
    struct keeper *keeper = arg;
    if (keeper->is_dismissed) {
        if (!keeper->is_stepping && !keeper->is_recording && !tiering_is_calling(&keeper->tiering))
            keeper_free(keeper);
        return;
    }
    tiering_review(keeper);
    wishes_answer(keeper);
    hold_review(keeper);
    env_timer_start(keeper->master->env, &keeper->timer, agenda_delay_ms(keeper), review, keeper);
    if (!keeper->is_stepping) agenda_begin_step(keeper);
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
    keeper->ledger.may_have_rival |= !old && state->last.number;
    keeper->needs_recovery = false;
    keeper->state = lake_state_ref(state);
    ages_note(&keeper->ages, state, now_ms(keeper), keeper_wall_ms(keeper));
    lake_state_unref(old);
}

static void note_failure(struct keeper *keeper, struct error *err) {
    struct trouble *trouble = &keeper->troubles[keeper->duty];
    const struct lake_record *record = keeper_record(keeper);
    bool is_news = !trouble->error || strcmp(trouble->error->text, err->text) != 0;
    if (is_news && record)
        log_warn("work on the lake's copy in %s failed, and will be tried again: %s",
                 record->location, err->text);
    error_free(trouble->error);
    trouble->error = err;
    uint64_t pause_ms = (uint64_t)FIRST_RETRY_MS << MIN(trouble->tries, 16);
    trouble->tries++;
    trouble->retry_ms = now_ms(keeper) + MIN(pause_ms, LAST_RETRY_MS);
    keeper->is_halted = err->code == ERR_MISMATCH;
    keeper->needs_recovery |= keeper->ledger.is_in_doubt;
    keeper->planned_revision = 0;
    if (keeper->duty == DUTY_PLAN) keeper->quiet_since_ms = now_ms(keeper) + 1;
    if (keeper->duty == DUTY_SERVICE) keeper->has_just_exported = false;
    keeper->purges = 0;
}

void keeper_step_done(void *arg, struct error *err) {
    struct keeper *keeper = arg;
    keeper->is_stepping = false;
    if (ledger_take_doubts(&keeper->ledger))
        doubts_add(&keeper->doubts, now_ms(keeper) + keeper->master->lakes.linger_ms);
    if (err) {
        note_failure(keeper, err);
    } else {
        trouble_clear(&keeper->troubles[keeper->duty]);
        if (keeper->duty == DUTY_EXPORT) keeper->exported_ms = keeper->step_began_ms + 1;
        take_state(keeper);
    }
    tiering_look_again(&keeper->tiering);
    wishes_end_step(keeper, err);
    keeper_wake(keeper);
}
