#include "master/lake/hold.h"

#include "base/log.h"
#include "base/timestamp.h"
#include "master/lake/keeper.h"

enum { MARGIN_MS = 30000 }; /* For a longer hold to reach the tablets in time. */

uint64_t hold_at_rest_ms(struct lake_settings settings) {
    return MIN(settings.interval_ms * 3 / 2 + 2 * (uint64_t)MARGIN_MS, settings.max_hold_ms);
}

uint64_t hold_for_lag_ms(struct lake_settings settings, uint64_t lag_ms) {
    uint64_t hold_ms = hold_at_rest_ms(settings);
    if (lag_ms >= settings.max_hold_ms) return hold_ms;
    while (hold_ms < lag_ms + MAX(lag_ms / 4, MARGIN_MS)) hold_ms *= 2;
    return MIN(hold_ms, settings.max_hold_ms);
}

/* An export afresh needs no earlier history, but its own snapshot until its last task has begun. */
static uint64_t wanted_ms(const struct keeper *keeper, struct lake_settings settings) {
    uint64_t hold_ms = hold_at_rest_ms(settings);
    const uint64_t needed[] = {keeper_current(keeper), keeper->exporting};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        if (!needed[i]) continue;
        uint64_t for_this_ms = hold_for_lag_ms(settings, keeper_lag_ms(keeper, needed[i]));
        hold_ms = MAX(hold_ms, for_this_ms);
    }
    return hold_ms;
}

static void on_recorded(void *arg, struct error *err) {
    struct keeper *keeper = arg;
    keeper->is_recording = false;
    log_failure(LOG_DEBUG, err, "could not record how far an export has got");
    if (keeper->is_dismissed) keeper_wake(keeper);
}

void hold_review(struct keeper *keeper) {
    const struct table *table = keeper_table(keeper);
    const struct lake_record *old = keeper_record(keeper);
    if (!table || !old || keeper->is_recording) return;
    struct lake_record *record AUTO_FREE = lake_record_copy(old);
    record->hold_ms = wanted_ms(keeper, settings_lake(table->traits.settings));
    if (keeper->state) {
        record->exported = keeper->state->timestamp;
        record->current = keeper->current;
    }
    /* The next master goes on from the record, so that must stay well within the history. */
    uint64_t history_ms = catalog_history_ms(&keeper->master->group.catalog, table);
    bool is_stale =
        timestamp_to_us(record->current) > timestamp_to_us(old->current) + history_ms * 1000 / 4;
    if (record->hold_ms == old->hold_ms && !is_stale) return;

    struct buffer command CLEANUP(buffer_release) = {0};
    command_keep_lake(record, &command);
    keeper->is_recording = true;
    struct error *err =
        catalog_group_propose(&keeper->master->group, buffer_slice(&command), on_recorded, keeper);
    if (err) on_recorded(keeper, err);
}
