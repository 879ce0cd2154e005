/* settings.h: a table's settings, which Kudu calls extra configs. Threads: any. */
#pragma once

#include "lake/planner.h"
#include "model/ordering.h"

#define SETTING_HISTORY_SECONDS "kudu.table.history_max_age_sec"
#define SETTING_TIER_AFTER "lake.tier-after"

struct setting {
    const char *key, *value;
};

/* Borrows its items. Zero is a table with every setting at its default. */
struct settings {
    const struct setting *items;
    size_t count;
};

/* An empty value removes the key. */
struct setting_change {
    struct slice key, value;
};

/* Replaces *settings with a list from arena that has the changes. Values are kept as Kudu echoes
 * them. An unknown key, a bad value or a key given twice is ERR_INVALID, and changes nothing.
 *
 * History has two keys. Setting either removes the other, unless both are given and agree. */
MUST_USE struct error *settings_change(struct settings *settings,
                                       const struct setting_change *changes, size_t count,
                                       struct arena *arena);
uint64_t settings_history_ms(struct settings settings);
/* Never less than the history. For catalog_max_hold_ms, which knows the default. */
uint64_t settings_consumer_max_hold_ms(struct settings settings, const char *by_default);

/* ERR_INVALID unless the schema has the columns that the merge settings name, fit to serve. */
MUST_USE struct error *settings_check_ordering(struct settings settings,
                                               const struct schema *schema);
struct ordering settings_ordering(struct settings settings, const struct schema *schema);
/* Makes the merge settings name their columns as another schema of the table does. One that it
 * lacks keeps its name. The new list comes from arena. */
void settings_follow_renames(struct settings *settings, const struct schema *from,
                             const struct schema *to, struct arena *arena);

enum calendar_step { EVERY_HOUR = 1, EVERY_DAY, EVERY_MONTH };

/* The range.* settings, which calendar/plan.h follows. */
struct calendar {
    enum calendar_step step; /* 0: no range is made. */
    uint32_t ahead;          /* Periods after the present one. */
    int64_t from_us;         /* INT64_MAX: none. */
    int64_t age_us;          /* 0: no range expires. */
};

struct calendar settings_calendar(struct settings settings);
bool settings_mention_ranges(struct settings settings); /* Any of the range.* keys is set. */

enum service_mode { SERVE_BACKGROUND = 1, SERVE_INLINE, SERVE_STANDALONE };

struct lake_settings {
    uint64_t interval_ms, max_hold_ms;
    enum service_mode services;
    bool tiers; /* Ranges go cold at the next age. */
    uint64_t tier_after_ms;
    struct lake_policy policy; /* Without its clustering. */
};

enum lake_format_kind settings_lake_format(struct settings settings); /* 0 unless it is exported. */
struct lake_settings settings_lake(struct settings settings);
/* A column that the schema lacks is ERR_INVALID, and gives no clustering. */
MUST_USE struct error *settings_clustering(struct settings settings, const struct schema *schema,
                                           struct clustering *out);
