#include "master/settings.h"

#include <strings.h>

#include "base/text.h"
#include "master/setting_values.h"
#include "model/range_settings.h"
#include "model/text/moment.h"

enum { MAX_VALUE = 4096, MAX_SOURCE = 64 * 1024, MIN_INTERVAL_MS = 100, MAX_AHEAD = 1000 };

/* Each of these gives the form of a value that is kept, or NULL if the value is bad. */

static const char *accept_text(const char *value, struct arena *arena UNUSED) {
    return value;
}

static const char *accept_duration(const char *value, struct arena *arena UNUSED) {
    uint64_t ms;
    return parse_duration(value, &ms) ? value : NULL;
}

static const char *accept_int32(const char *value, struct arena *arena) {
    char *end;
    long long number = strtoll(value, &end, 10);
    if (end == value || end[strspn(end, " \t\n")] || number < INT32_MIN || number > INT32_MAX)
        return NULL;
    return arena_format(arena, "%lld", number);
}

static const char *accept_seconds(const char *value, struct arena *arena) {
    const char *number = accept_int32(value, arena);
    return number && number[0] != '-' ? number : NULL;
}

/* Kudu takes the words and echoes the digits. Taking both lets a table's settings be copied. */
static const char *accept_bool(const char *value, struct arena *arena UNUSED) {
    if (strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0) return "1";
    return strcasecmp(value, "false") == 0 || strcmp(value, "0") == 0 ? "0" : NULL;
}

static const char *accept_interval(const char *value, struct arena *arena UNUSED) {
    uint64_t ms;
    return parse_duration(value, &ms) && ms >= MIN_INTERVAL_MS ? value : NULL;
}

static const char *accept_size(const char *value, struct arena *arena UNUSED) {
    uint64_t bytes;
    return parse_size(value, &bytes) && bytes >= KIB && bytes <= 64 * GIB ? value : NULL;
}

static const char *accept_percent(const char *value, struct arena *arena) {
    char *end;
    long percent = strtol(value, &end, 10);
    if (end == value || strcmp(end, "%") != 0 || percent < 1 || percent > 1000) return NULL;
    return arena_format(arena, "%ld%%", percent);
}

static const char *accept_clustering(const char *value, struct arena *arena) {
    return parse_clustering(value, arena, &(struct named_clustering){0}) ? value : NULL;
}

static const char *accept_column(const char *value, struct arena *arena UNUSED) {
    struct error *err = name_check("column name", slice_of_text(value));
    const char *kept = err ? NULL : value;
    error_free(err);
    return kept;
}

/* It destroys rows, so neither 30 nor 3m is taken for what its writer may not have meant. */
static const char *accept_age(const char *value, struct arena *arena UNUSED) {
    uint64_t ms;
    bool is_coarse = strpbrk(value, "hd") && !strpbrk(value, "ms");
    return is_coarse && parse_duration(value, &ms) && ms > 0 ? value : NULL;
}

/* Whoever writes 30 or 3m may mean days or months, and what goes cold does not come back by itself.
 */
static const char *accept_cold_age(const char *value, struct arena *arena) {
    return strpbrk(value, "shd") ? accept_duration(value, arena) : NULL;
}

static const char *accept_ahead(const char *value, struct arena *arena) {
    const char *number = accept_int32(value, arena);
    long count = number ? strtol(number, NULL, 10) : 0;
    return count >= 1 && count <= MAX_AHEAD ? number : NULL;
}

static const char *accept_moment(const char *value, struct arena *arena) {
    int64_t us;
    if (!parse_moment(value, &us)) return NULL;
    struct buffer text CLEANUP(buffer_release) = {0};
    put_date_or_timestamp(&text, us);
    return arena_text(arena, buffer_slice(&text));
}

static const char *const steps[] = {
    [EVERY_HOUR] = "hour", [EVERY_DAY] = "day", [EVERY_MONTH] = "month"};
static const char *const formats[] = {[LAKE_ICEBERG] = "iceberg", [LAKE_HUDI] = "hudi"};
static const char *const service_modes[] = {[SERVE_BACKGROUND] = "background",
                                            [SERVE_INLINE] = "inline",
                                            [SERVE_STANDALONE] = "standalone"};

/* 0, which no word has, if it is none of them. */
static size_t find_word(const char *value, const char *const *words, size_t count) {
    for (size_t i = 1; value && i < count; i++)
        if (strcasecmp(value, words[i]) == 0) return i;
    return 0;
}

static const char *accept_step(const char *value, struct arena *arena UNUSED) {
    return steps[find_word(value, steps, COUNT_OF(steps))];
}

static const char *accept_format(const char *value, struct arena *arena UNUSED) {
    return formats[find_word(value, formats, COUNT_OF(formats))];
}

static const char *accept_service_mode(const char *value, struct arena *arena UNUSED) {
    return service_modes[find_word(value, service_modes, COUNT_OF(service_modes))];
}

/* Kudu's two scheduling hints are kept and echoed, so that its tables can be created as they are.
 */
enum key {
    HISTORY,
    HISTORY_SECONDS,
    CONSUMER_MAX_HOLD,
    PRIORITY,
    NO_COMPACTION,
    ORDER_BY,
    DELETE_FLAG,
    TOMBSTONES,
    INGEST_SOURCE,
    RANGE_EVERY,
    RANGE_AHEAD,
    RANGE_FROM,
    RANGE_EXPIRY,
    FORMAT,
    INTERVAL,
    SERVICES,
    KEEP,
    MAX_HOLD,
    FILE_SIZE,
    COMPACT_RATIO,
    IO_LIMIT,
    CLUSTER_BY,
    TIER_AFTER,
    KEY_COUNT
};

#define DURATION "a duration such as 90s, 15m, 1h30m or 7d, up to 100 years"
#define SIZE "a size such as 512K or 128M, from 1K to 64G"

static const struct {
    const char *name;
    const char *(*accept)(const char *value, struct arena *arena);
    const char *expected, *by_default;
} keys[KEY_COUNT] = {
    [HISTORY] = {"history", accept_duration, DURATION, "15m"},
    [HISTORY_SECONDS] = {SETTING_HISTORY_SECONDS, accept_seconds,
                         "a number of seconds from 0 to 2147483647"},
    [CONSUMER_MAX_HOLD] = {"consumer.max-hold", accept_duration, DURATION},
    [PRIORITY] = {"kudu.table.maintenance_priority", accept_int32, "a 32-bit integer"},
    [NO_COMPACTION] = {"kudu.table.disable_compaction", accept_bool, "true or false"},
    [ORDER_BY] = {SETTING_ORDER_BY, accept_column, "the name of a column"},
    [DELETE_FLAG] = {SETTING_DELETE_FLAG, accept_column, "the name of a column"},
    [TOMBSTONES] = {"merge.tombstones", accept_duration, DURATION, "7d"},
    [INGEST_SOURCE] = {"ingest.source", accept_text, "what puku ingest notes there"},
    [RANGE_EVERY] = {SETTING_RANGE_EVERY, accept_step, "hour, day or month"},
    [RANGE_AHEAD] = {SETTING_RANGE_AHEAD, accept_ahead, "a number of ranges from 1 to 1000", "3"},
    [RANGE_FROM] = {SETTING_RANGE_FROM, accept_moment,
                    "a date or a time, such as 2024-01-31 or 2024-01-31T13:00:00Z"},
    [RANGE_EXPIRY] = {SETTING_RANGE_EXPIRY, accept_age,
                      "hours or days, such as 36h or 90d, from 1h to 100 years"},
    [FORMAT] = {"lake.format", accept_format, "iceberg or hudi"},
    [INTERVAL] = {"lake.interval", accept_interval, "a duration such as 10s or 1h, from 100ms",
                  "1m"},
    [SERVICES] = {"lake.services", accept_service_mode, "background, inline or standalone",
                  "background"},
    [KEEP] = {"lake.keep", accept_duration, DURATION, "1h"},
    [MAX_HOLD] = {"lake.max-hold", accept_duration, DURATION, "1d"},
    [FILE_SIZE] = {"lake.file-size", accept_size, SIZE, "128M"},
    [COMPACT_RATIO] = {"lake.compact-ratio", accept_percent, "a share from 1% to 1000%", "20%"},
    [IO_LIMIT] = {"lake.io-limit", accept_size, SIZE},
    [CLUSTER_BY] = {"lake.cluster-by", accept_clustering,
                    "up to 8 distinct columns, as in a,b or zorder(a,b) or hilbert(a,b)"},
    [TIER_AFTER] =
        {SETTING_TIER_AFTER, accept_cold_age,
         "a duration in days, hours or seconds, such as 30d, 36h or 0s, up to 100 years"},
};

/* KEY_COUNT if there is none. */
static enum key find_key(struct slice name) {
    enum key key = 0;
    while (key < KEY_COUNT && !slice_equal(name, slice_of_text(keys[key].name))) key++;
    return key;
}

static struct error *refuse_key(struct slice name) {
    struct buffer known CLEANUP(buffer_release) = {0};
    for (enum key key = 0; key < KEY_COUNT; key++)
        buffer_format(&known, "%s%s",
                      key == 0              ? ""
                      : key + 1 < KEY_COUNT ? ", "
                                            : " and ",
                      keys[key].name);
    return error_new(ERR_INVALID, "setting \"%.*s\" is unknown; a table can have %s",
                     SLICE_ARGS(name), known.data);
}

/* Sets the change's item of given: to the value to keep, or to "" for none. */
static struct error *take_change(struct setting_change change, struct arena *arena,
                                 const char **given) {
    TRY(name_check("setting name", change.key));
    enum key key = find_key(change.key);
    if (key == KEY_COUNT) return refuse_key(change.key);
    const char *name = keys[key].name;
    if (given[key]) return error_new(ERR_INVALID, "setting %s is given twice", name);
    const char *value = arena_text(arena, change.value);
    size_t most = key == INGEST_SOURCE ? MAX_SOURCE : MAX_VALUE;
    if (change.value.size > most || strlen(value) != change.value.size)
        return error_new(ERR_INVALID, "setting %s must be at most %zu bytes without NUL", name,
                         most);
    bool takes_none = key == FORMAT || key == IO_LIMIT || key == RANGE_EVERY ||
                      key == RANGE_EXPIRY || key == TIER_AFTER;
    bool is_none = takes_none && strcasecmp(value, "none") == 0;
    given[key] = value[0] && !is_none ? keys[key].accept(value, arena) : "";
    if (given[key]) return NULL;
    return error_new(ERR_INVALID, "setting %s is \"%s\"; expected %s", name, value,
                     keys[key].expected);
}

/* These two are for values that have been accepted. NULL is 0. */

static uint64_t duration_ms(const char *value) {
    uint64_t ms;
    return value && parse_duration(value, &ms) ? ms : 0;
}

static uint64_t size_bytes(const char *value) {
    uint64_t bytes;
    return value && parse_size(value, &bytes) ? bytes : 0;
}

static bool is_set(const char *value) {
    return value && value[0];
}

static struct error *settle_history(const char **given) {
    const char *duration = given[HISTORY], *seconds = given[HISTORY_SECONDS];
    if (is_set(duration) && is_set(seconds) && duration_ms(duration) != duration_ms(seconds))
        return error_new(ERR_INVALID, "settings %s and %s disagree; give only one",
                         keys[HISTORY].name, keys[HISTORY_SECONDS].name);
    if (is_set(duration) && !seconds) given[HISTORY_SECONDS] = "";
    if (is_set(seconds) && !duration) given[HISTORY] = "";
    return NULL;
}

static const char *value_of(struct settings settings, enum key key) {
    for (size_t i = 0; i < settings.count; i++)
        if (strcmp(settings.items[i].key, keys[key].name) == 0) return settings.items[i].value;
    return NULL;
}

struct error *settings_change(struct settings *settings, const struct setting_change *changes,
                              size_t count, struct arena *arena) {
    const char *given[KEY_COUNT] = {0};
    for (size_t i = 0; i < count; i++) TRY(take_change(changes[i], arena, given));
    TRY(settle_history(given));

    struct setting *items = ARENA_NEW(arena, struct setting, KEY_COUNT);
    size_t kept = 0;
    for (enum key key = 0; key < KEY_COUNT; key++) {
        const char *value = given[key] ? given[key] : value_of(*settings, key);
        if (is_set(value)) items[kept++] = (struct setting){keys[key].name, value};
    }
    *settings = (struct settings){items, kept};
    return NULL;
}

static const char *in_effect(struct settings settings, enum key key) {
    return value_of(settings, key) ?: keys[key].by_default;
}

uint64_t settings_history_ms(struct settings settings) {
    return duration_ms(value_of(settings, HISTORY_SECONDS) ?: in_effect(settings, HISTORY));
}

uint64_t settings_consumer_max_hold_ms(struct settings settings, const char *by_default) {
    uint64_t set_ms = duration_ms(value_of(settings, CONSUMER_MAX_HOLD) ?: by_default);
    uint64_t history_ms = settings_history_ms(settings);
    return MAX(set_ms, history_ms);
}

static struct error *check_merge_column(struct settings settings, enum key key,
                                        const struct schema *schema) {
    const char *name = value_of(settings, key);
    if (!name || ordering_find_column(schema, name)) return NULL;
    bool is_key = schema_find(schema, slice_of_text(name)) >= 0;
    return error_new(ERR_INVALID, "setting %s names column \"%s\", which %s", keys[key].name, name,
                     is_key ? "cannot change: it is in the primary key"
                            : "the table would not have");
}

struct error *settings_check_ordering(struct settings settings, const struct schema *schema) {
    TRY(check_merge_column(settings, ORDER_BY, schema));
    TRY(check_merge_column(settings, DELETE_FLAG, schema));
    return ordering_check(settings_ordering(settings, schema), schema);
}

struct ordering settings_ordering(struct settings settings, const struct schema *schema) {
    struct ordering ordering = {ordering_find_column(schema, value_of(settings, ORDER_BY)),
                                .delete_flag =
                                    ordering_find_column(schema, value_of(settings, DELETE_FLAG))};
    if (ordering.column)
        ordering.tombstones_us = duration_ms(in_effect(settings, TOMBSTONES)) * 1000;
    return ordering;
}

void settings_follow_renames(struct settings *settings, const struct schema *from,
                             const struct schema *to, struct arena *arena) {
    struct setting *items = ARENA_NEW(arena, struct setting, settings->count + 1);
    for (size_t i = 0; i < settings->count; i++) {
        items[i] = settings->items[i];
        enum key key = find_key(slice_of_text(items[i].key));
        uint32_t was =
            key == ORDER_BY || key == DELETE_FLAG ? ordering_find_column(from, items[i].value) : 0;
        int index = was ? schema_find_id(to, from->columns[was].id) : -1;
        if (index >= 0) items[i].value = arena_text(arena, slice_of_text(to->columns[index].name));
    }
    settings->items = items;
}

struct calendar settings_calendar(struct settings settings) {
    struct calendar calendar = {
        .step = find_word(value_of(settings, RANGE_EVERY), steps, COUNT_OF(steps)),
        .ahead = (uint32_t)strtoul(in_effect(settings, RANGE_AHEAD), NULL, 10),
        .age_us = (int64_t)duration_ms(value_of(settings, RANGE_EXPIRY)) * 1000,
    };
    const char *from = value_of(settings, RANGE_FROM);
    if (!from || !parse_moment(from, &calendar.from_us)) calendar.from_us = INT64_MAX;
    return calendar;
}

bool settings_mention_ranges(struct settings settings) {
    for (size_t i = 0; i < settings.count; i++)
        if (slice_starts_with(slice_of_text(settings.items[i].key), SETTING_RANGE_PREFIX))
            return true;
    return false;
}

enum lake_format_kind settings_lake_format(struct settings settings) {
    return find_word(value_of(settings, FORMAT), formats, COUNT_OF(formats));
}

struct lake_settings settings_lake(struct settings settings) {
    return (struct lake_settings){
        .interval_ms = duration_ms(in_effect(settings, INTERVAL)),
        .max_hold_ms = duration_ms(in_effect(settings, MAX_HOLD)),
        .services =
            find_word(in_effect(settings, SERVICES), service_modes, COUNT_OF(service_modes)),
        .tiers = value_of(settings, TIER_AFTER) != NULL,
        .tier_after_ms = duration_ms(value_of(settings, TIER_AFTER)),
        .policy =
            {
                .file_bytes = size_bytes(in_effect(settings, FILE_SIZE)),
                .keep_ms = duration_ms(in_effect(settings, KEEP)),
                .compact_percent = (uint32_t)strtoul(in_effect(settings, COMPACT_RATIO), NULL, 10),
                .bytes_per_second = size_bytes(value_of(settings, IO_LIMIT)),
            },
    };
}

struct error *settings_clustering(struct settings settings, const struct schema *schema,
                                  struct clustering *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct named_clustering named;
    const char *value = value_of(settings, CLUSTER_BY);
    *out = (struct clustering){0};
    if (!value || !parse_clustering(value, &arena, &named)) return NULL;
    for (size_t i = 0; i < named.column_count; i++) {
        int index = schema_find(schema, slice_of_text(named.columns[i]));
        if (index < 0)
            return error_new(ERR_INVALID,
                             "setting %s names column \"%s\", which the table would not have",
                             keys[CLUSTER_BY].name, named.columns[i]);
        out->column_ids[i] = schema->columns[index].id;
    }
    out->curve = named.curve;
    out->column_count = named.column_count;
    return NULL;
}
