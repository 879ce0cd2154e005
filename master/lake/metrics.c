#include "master/lake/metrics.h"

#include "master/lake/keeper.h"

/* Each says whether its value is known. */

static bool lag_seconds(const struct keeper *keeper, double *value) {
    uint64_t current = keeper_current(keeper);
    *value = (double)keeper_lag_ms(keeper, current) / 1000;
    return current != 0;
}

static bool is_failing(const struct keeper *keeper, double *value) {
    *value = keeper_error(keeper) != NULL;
    return true;
}

static bool pending_plans(const struct keeper *keeper, double *value) {
    if (keeper->state) *value = (double)keeper->state->plans.count;
    return keeper->state != NULL;
}

static bool cold_bytes(const struct keeper *keeper, double *value) {
    *value = (double)keeper->tiering.cold_bytes;
    return true;
}

static bool is_cold_unreachable(const struct keeper *keeper, double *value) {
    struct arena arena CLEANUP(arena_release) = {0};
    *value = tiering_outage(keeper, &arena) != NULL;
    return true;
}

static bool is_tiering_stuck(const struct keeper *keeper, double *value) {
    *value = keeper->tiering.stuck != NULL;
    return true;
}

static const struct gauge {
    const char *name, *help;
    bool (*read)(const struct keeper *keeper, double *value);
} gauges[] = {
    {"puku_lake_lag_seconds", "Since the lake was last known to equal the table.", lag_seconds},
    {"puku_lake_failing", "1 while exports or services fail; puku lake status says why.",
     is_failing},
    {"puku_lake_pending_plans", "Services that are planned and not yet run.", pending_plans},
    {"puku_lake_cold_bytes", "Of the lake's files that cold ranges are read from.", cold_bytes},
    {"puku_lake_cold_unreachable", "1 while the files of cold ranges cannot be reached.",
     is_cold_unreachable},
    {"puku_lake_tiering_stuck", "1 while a range cannot go cold, or hot.", is_tiering_stuck},
};

void lake_metrics_put(struct metrics *out, const struct lakes *lakes) {
    for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
        metrics_begin_gauge(out, gauge->name, gauge->help);
        MAP_EACH (entry, &lakes->keepers) {
            const struct table *table = keeper_table(entry->value);
            double value;
            if (table && gauge->read(entry->value, &value))
                metrics_sample(out, LABELS("table", table->traits.name), value);
        }
    }
}
