#include "master/calendar/ranges.h"

#include <inttypes.h>

#include "model/range_settings.h"

enum { CROWDED_TABLETS = PARTITION_MAX_TABLETS / 10 * 9 };

/* Bounds */

static const struct column *column_of(const struct table *table) {
    return range_time_column(table->traits.schema, table->partitioning.range);
}

/* A day too far off to be counted in microseconds is as good as no bound. */
static int64_t time_of(const struct column *column, struct slice key, int64_t if_unbounded) {
    if (key.size != column->width) return if_unbounded;
    uint64_t bits = 0;
    for (size_t i = 0; i < key.size; i++) bits = bits << 8 | (key.data[i] ^ (i ? 0 : 0x80));
    if (column->type == TYPE_TIMESTAMP) return (int64_t)bits;
    int64_t day = (int32_t)bits, time_us;
    if (__builtin_mul_overflow(day, US_PER_DAY, &time_us)) return day < 0 ? INT64_MIN : INT64_MAX;
    return time_us;
}

static struct time_range period_of(const struct column *column, struct key_range bounds) {
    return (struct time_range){time_of(column, bounds.lower, INT64_MIN),
                               time_of(column, bounds.upper, INT64_MAX)};
}

struct time_range calendar_period(const struct table *table, struct key_range bounds) {
    return period_of(column_of(table), bounds);
}

static struct slice key_of(const struct column *column, int64_t time_us, struct arena *arena) {
    uint8_t *key = arena_alloc(arena, column->width);
    int64_t value = column->type == TYPE_DATE ? time_us / US_PER_DAY : time_us;
    key_store_integer(key, (uint64_t)value, column->width);
    return slice_of(key, column->width);
}

const char *calendar_time_text(int64_t time_us, struct arena *arena) {
    if (time_us == INT64_MIN || time_us == INT64_MAX) return "unbounded";
    struct buffer text CLEANUP(buffer_release) = {0};
    put_date_or_timestamp(&text, time_us);
    return arena_text(arena, buffer_slice(&text));
}

const char *calendar_range_text(const struct table *table, struct key_range bounds,
                                struct arena *arena) {
    struct time_range period = period_of(column_of(table), bounds);
    return arena_format(arena, "[%s, %s)", calendar_time_text(period.lower_us, arena),
                        calendar_time_text(period.upper_us, arena));
}

/* A table as a change leaves it */

struct outcome {
    struct time_ranges ranges;
    size_t tablets;
};

static int by_lower_bound(const void *a, const void *b) {
    const struct time_range *left = a, *right = b;
    return left->lower_us == right->lower_us ? COMPARE(left->upper_us, right->upper_us)
                                             : COMPARE(left->lower_us, right->lower_us);
}

static struct outcome outcome_of(const struct table *table, const struct table_change *change,
                                 struct arena *arena) {
    size_t kept = table->ranges.count, most = kept + change->added_count;
    struct time_range *periods = ARENA_NEW(arena, struct time_range, most);
    struct outcome outcome = {.ranges.items = periods};
    for (size_t i = 0, dropped = 0; i < most; i++) {
        if (dropped < change->dropped_count && change->dropped[dropped] == i) {
            dropped++;
            continue;
        }
        const struct range_record *range =
            i < kept ? table->ranges.items[i] : change->added[i - kept];
        periods[outcome.ranges.count++] = period_of(column_of(table), range->bounds);
        outcome.tablets += range->tablet_count;
    }
    if (change->added_count) qsort(periods, outcome.ranges.count, sizeof *periods, by_lower_bound);
    return outcome;
}

struct time_ranges calendar_ranges(const struct table *table, struct arena *arena) {
    return outcome_of(table, &(struct table_change){0}, arena).ranges;
}

/* Adding. New ranges have the table's hashes, which every client knows that has it open. */

/* Plans the change's ranges again with these, so that they meet every check that a user's do. */
static struct error *add_ranges(const struct table *table, const time_range_list *periods,
                                struct arena *arena, struct table_change *change) {
    size_t count = change->dropped_count + change->added_count + periods->count;
    struct range_step *steps = ARENA_NEW(arena, struct range_step, count), *step = steps;
    for (size_t i = 0; i < change->dropped_count; i++)
        *step++ = (struct range_step){.drops = true,
                                      .bounds = table->ranges.items[change->dropped[i]]->bounds};
    for (size_t i = 0; i < change->added_count; i++)
        *step++ = (struct range_step){.bounds = change->added[i]->bounds,
                                      .hashes = change->added[i]->partitioning.hashes,
                                      .label = change->added[i]->label};
    VEC_EACH (period, periods)
        *step++ = (struct range_step){.bounds = {key_of(column_of(table), period->lower_us, arena),
                                                 key_of(column_of(table), period->upper_us, arena)},
                                      .label = ""};
    return ranges_alter(table, steps, count, arena, change);
}

static struct error *refuse_shortfall(enum shortfall shortfall, struct outcome outcome) {
    if (shortfall == SHORT_OF_NOTHING) return NULL;
    bool is_past = shortfall == SHORT_OF_PAST;
    return error_new(ERR_INVALID,
                     "the ranges %s would take the table from %zu tablets to over the limit of %d; "
                     "%s, give " SETTING_RANGE_EVERY
                     " a longer step, or drop old ranges, as " SETTING_RANGE_EXPIRY " does",
                     is_past ? "before the present" : "for the present and ahead", outcome.tablets,
                     PARTITION_MAX_TABLETS,
                     is_past ? "set a later " SETTING_RANGE_FROM : "lower " SETTING_RANGE_AHEAD);
}

struct error *calendar_add_missing(const struct table *table, int64_t now_us, struct arena *arena,
                                   struct table_change *change) {
    struct outcome outcome = outcome_of(table, change, arena);
    size_t room = (PARTITION_MAX_TABLETS - outcome.tablets) / range_size(&table->partitioning);
    time_range_list missing = {0};
    enum shortfall shortfall = calendar_missing(settings_calendar(change->traits.settings),
                                                outcome.ranges, now_us, room, &missing);
    struct error *err = missing.count ? add_ranges(table, &missing, arena, change) : NULL;
    VEC_RELEASE(&missing);
    return err ?: refuse_shortfall(shortfall, outcome);
}

/* Checking */

struct error *calendar_require_column(const struct table *table, const char *key) {
    struct key_columns range = table->partitioning.range;
    if (column_of(table)) return NULL;
    const struct column *first = &table->traits.schema->columns[range.count ? range.indexes[0] : 0];
    char *has AUTO_FREE = range.count == 1
                              ? xformat("\"%s\", of type %s", first->name, type_name(first->type))
                              : xformat("%s", range.count ? "several" : "none");
    return error_new(ERR_INVALID,
                     "setting %s needs one range column of type DATE or TIMESTAMP, and the table "
                     "has %s; create a table with such a key column and PARTITION BY RANGE on it",
                     key, has);
}

static struct error *check_column(const struct table *table, struct calendar calendar) {
    const char *key = calendar.step ? SETTING_RANGE_EVERY : SETTING_RANGE_EXPIRY;
    TRY(calendar_require_column(table, key));
    const struct column *column = column_of(table);
    if (column->type != TYPE_DATE || calendar.step != EVERY_HOUR) return NULL;
    return error_new(ERR_INVALID,
                     "setting %s is hour, but range column \"%s\" is a DATE; use day or month", key,
                     column->name);
}

static struct error *check_end_is_bounded(struct time_ranges ranges, struct arena *arena) {
    if (ranges.count == 0 || ranges.items[ranges.count - 1].upper_us != INT64_MAX) return NULL;
    return error_new(ERR_INVALID,
                     "setting " SETTING_RANGE_EVERY " has no place for new ranges beside [%s, "
                     "unbounded); give that an upper bound, or if the table has it already, copy "
                     "its rows elsewhere and drop it, since a range cannot be split",
                     calendar_time_text(ranges.items[ranges.count - 1].lower_us, arena));
}

static struct error *check_steady_size(const struct table *table, struct calendar calendar) {
    uint64_t ranges = calendar_most_ranges(calendar);
    size_t each = range_size(&table->partitioning);
    if (ranges * each <= PARTITION_MAX_TABLETS) return NULL;
    return error_new(ERR_INVALID,
                     "settings " SETTING_RANGE_EVERY " and " SETTING_RANGE_EXPIRY
                     " would keep %" PRIu64 " ranges of %zu tablet%s, and a table may have at most "
                     "%d tablets; choose a longer step or a shorter age",
                     ranges, each, each == 1 ? "" : "s", PARTITION_MAX_TABLETS);
}

/* Only an alter that asks for more is held to the limit, so one that makes room always passes. */
struct error *calendar_amend(const struct table *table, const struct traits *before, int64_t now_us,
                             struct arena *arena, struct table_change *change) {
    struct calendar was = settings_calendar(before ? before->settings : (struct settings){0});
    struct calendar is = settings_calendar(change->traits.settings);
    if (!is.step && !is.age_us) return NULL;
    TRY(check_column(table, is));
    if (!is.step) return NULL;
    TRY(check_end_is_bounded(outcome_of(table, change, arena).ranges, arena));
    if (is.age_us) TRY(check_steady_size(table, is));
    bool asks_more = is.step != was.step || is.ahead > was.ahead || is.from_us < was.from_us;
    return asks_more ? calendar_add_missing(table, now_us, arena, change) : NULL;
}

struct error *calendar_check_outlook(const struct table *table) {
    if (table->tablets.count < CROWDED_TABLETS) return NULL;
    struct calendar calendar = settings_calendar(table->traits.settings);
    if (!calendar.step || calendar.age_us) return NULL;
    return error_new(ERR_INVALID,
                     "ranges will soon not be added: it has %zu tablets, and the limit is %d; "
                     "give " SETTING_RANGE_EVERY
                     " a longer step, or drop old ranges, as " SETTING_RANGE_EXPIRY " does",
                     table->tablets.count, PARTITION_MAX_TABLETS);
}
