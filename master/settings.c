#include "master/settings.h"

#include <strings.h>

#include "model/schema.h"

enum { DEFAULT_HISTORY_MS = 15 * 60 * 1000, MAX_VALUE = 4096 };
#define DAY_MS (24ULL * 60 * 60 * 1000)
#define MAX_HISTORY_MS (36500 * DAY_MS)

/* A whole number and a unit, or several of them as in "1h30m". A number alone is seconds. */
static bool parse_duration(const char *text, uint64_t *total_ms) {
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", DAY_MS}};
    const char *rest = text;
    *total_ms = 0;
    do {
        size_t digits = strspn(rest, "0123456789");
        if (digits == 0 || digits > 10) return false;
        struct slice unit = {(const uint8_t *)rest + digits, strcspn(rest + digits, "0123456789")};
        uint64_t unit_ms = rest == text && unit.size == 0 ? 1000 : 0;
        for (size_t i = 0; i < COUNT_OF(units); i++)
            if (slice_equal(unit, slice_of_text(units[i].name))) unit_ms = units[i].ms;
        *total_ms += strtoull(rest, NULL, 10) * unit_ms;
        if (unit_ms == 0 || *total_ms > MAX_HISTORY_MS) return false;
        rest += digits + unit.size;
    } while (*rest);
    return true;
}

/* Each of these gives the form of a value that is kept, or NULL if the value is bad. */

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

/* Kudu's two scheduling hints are kept and echoed, so that its tables can be created as they are.
 */
enum key { HISTORY, HISTORY_SECONDS, PRIORITY, NO_COMPACTION, KEY_COUNT };

static const struct {
    const char *name;
    const char *(*accept)(const char *value, struct arena *arena);
    const char *expected;
} keys[KEY_COUNT] = {
    [HISTORY] = {"history", accept_duration,
                 "a duration such as 90s, 15m, 1h30m or 7d, up to 100 years"},
    [HISTORY_SECONDS] = {SETTING_HISTORY_SECONDS, accept_seconds,
                         "a number of seconds from 0 to 2147483647"},
    [PRIORITY] = {"kudu.table.maintenance_priority", accept_int32, "a 32-bit integer"},
    [NO_COMPACTION] = {"kudu.table.disable_compaction", accept_bool, "true or false"},
};

/* KEY_COUNT if there is none. */
static enum key find_key(struct slice name) {
    enum key key = 0;
    while (key < KEY_COUNT && !slice_equal(name, slice_of_text(keys[key].name))) key++;
    return key;
}

/* Sets the change's item of given: to the value to keep, or to "" for none. */
static struct error *take_change(struct setting_change change, struct arena *arena,
                                 const char **given) {
    TRY(name_check("setting name", change.key));
    enum key key = find_key(change.key);
    if (key == KEY_COUNT)
        return error_new(ERR_INVALID,
                         "setting \"%.*s\" is unknown; a table can have %s, %s, %s and %s",
                         SLICE_ARGS(change.key), keys[HISTORY].name, keys[HISTORY_SECONDS].name,
                         keys[PRIORITY].name, keys[NO_COMPACTION].name);
    const char *name = keys[key].name;
    if (given[key]) return error_new(ERR_INVALID, "setting %s is given twice", name);
    const char *value = arena_text(arena, change.value);
    if (change.value.size > MAX_VALUE || strlen(value) != change.value.size)
        return error_new(ERR_INVALID, "setting %s must be at most %d bytes without NUL", name,
                         MAX_VALUE);
    given[key] = value[0] ? keys[key].accept(value, arena) : "";
    if (given[key]) return NULL;
    return error_new(ERR_INVALID, "setting %s is \"%s\"; expected %s", name, value,
                     keys[key].expected);
}

static uint64_t duration_ms(const char *value) {
    uint64_t ms;
    return parse_duration(value, &ms) ? ms : DEFAULT_HISTORY_MS;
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

uint64_t settings_history_ms(struct settings settings) {
    const char *value = value_of(settings, HISTORY);
    if (!value) value = value_of(settings, HISTORY_SECONDS);
    return value ? duration_ms(value) : DEFAULT_HISTORY_MS;
}
