#include "master/setting_values.h"

#include <strings.h>

#include "base/text.h"
#include "model/text/moment.h"

#define DAY_MS (24ULL * 60 * 60 * 1000)
#define MAX_DURATION_MS (36500 * DAY_MS)
#define DIGITS "0123456789"

bool parse_duration(const char *text, uint64_t *total_ms) {
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", DAY_MS}};
    const char *rest = text;
    *total_ms = 0;
    do {
        size_t digits = strspn(rest, DIGITS);
        if (digits == 0 || digits > 10) return false;
        struct slice unit = {(const uint8_t *)rest + digits, strcspn(rest + digits, DIGITS)};
        uint64_t unit_ms = rest == text && unit.size == 0 ? 1000 : 0;
        for (size_t i = 0; i < COUNT_OF(units); i++)
            if (slice_equal(unit, slice_of_text(units[i].name))) unit_ms = units[i].ms;
        *total_ms += strtoull(rest, NULL, 10) * unit_ms;
        if (unit_ms == 0 || *total_ms > MAX_DURATION_MS) return false;
        rest += digits + unit.size;
    } while (*rest);
    return true;
}

bool parse_size(const char *text, uint64_t *bytes) {
    static const char letters[] = "KMG";
    size_t digits = strspn(text, DIGITS);
    if (digits == 0 || digits > 10) return false; /* So that no unit overflows. */
    *bytes = strtoull(text, NULL, 10);
    const char *unit = text + digits;
    for (size_t i = 0; letters[i]; i++) {
        if (strncasecmp(unit, &letters[i], 1) != 0) continue;
        *bytes <<= 10 * (i + 1);
        return !unit[1] || strcasecmp(unit + 1, "B") == 0 || strcasecmp(unit + 1, "iB") == 0;
    }
    return !unit[0];
}

bool parse_moment(const char *text, int64_t *us) {
    struct moment moment;
    return moment_read(slice_of_text(text), &(struct habit){0}, &moment) == READ_OK &&
           moment_to_us(&moment, us) && *us >= DATE_FIRST_DAY * US_PER_DAY &&
           *us < (DATE_LAST_DAY + 1) * US_PER_DAY;
}

/* Leaves *rest at the comma that follows, or empty. NULL if there is no name. */
static const char *take_name(struct slice *rest, struct arena *arena) {
    struct buffer name CLEANUP(buffer_release) = {0};
    *rest = slice_trim(*rest);
    bool is_quoted = slice_skip(rest, "`"), is_closed = !is_quoted;
    while (rest->size && (is_quoted || rest->data[0] != ',')) {
        uint8_t byte = rest->data[0];
        *rest = slice_of(rest->data + 1, rest->size - 1);
        is_closed |= byte == '`' && !slice_skip(rest, "`");
        if (is_quoted && is_closed) break;
        put_u8(&name, byte);
    }
    *rest = slice_trim(*rest);
    struct slice taken = is_quoted ? buffer_slice(&name) : slice_trim(buffer_slice(&name));
    return is_closed && taken.size ? arena_text(arena, taken) : NULL;
}

static enum curve take_curve(struct slice *rest) {
    static const char *const openings[] = {
        [CURVE_SORT] = "sort(", [CURVE_ZORDER] = "zorder(", [CURVE_HILBERT] = "hilbert("};
    for (enum curve curve = 0; curve < COUNT_OF(openings); curve++) {
        size_t size = strlen(openings[curve]);
        if (rest->size <= size || rest->data[rest->size - 1] != ')' ||
            strncasecmp((const char *)rest->data, openings[curve], size) != 0)
            continue;
        *rest = slice_of(rest->data + size, rest->size - size - 1);
        return curve;
    }
    return CURVE_SORT;
}

bool parse_clustering(const char *text, struct arena *arena, struct named_clustering *out) {
    struct slice rest = slice_trim(slice_of_text(text));
    *out = (struct named_clustering){.curve = take_curve(&rest)};
    do {
        const char *name = take_name(&rest, arena);
        if (!name || out->column_count == CLUSTERING_MAX_COLUMNS) return false;
        for (size_t i = 0; i < out->column_count; i++)
            if (strcmp(out->columns[i], name) == 0) return false;
        out->columns[out->column_count++] = name;
    } while (slice_skip(&rest, ","));
    return rest.size == 0;
}
