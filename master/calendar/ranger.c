#include "master/calendar/ranger.h"

#include <inttypes.h>

#include "base/log.h"
#include "master/calendar/ranges.h"
#include "master/check/findings.h"
#include "master/ops/define.h"
#include "model/range_settings.h"

enum { PAUSE_MS = 100, RETRY_MS = 5000 };

/* A clock that is behind by less is waited for without a word. */
#define CLOCK_TOLERANCE_US (10 * US_PER_SECOND)
/* A range that is needed this soon does not wait for a full set of servers. */
#define URGENT_US (US_PER_HOUR / 2)

/* A chore under way. */
struct chore_run {
    struct master *master;
    struct range_chore chore;
    struct error *remainder; /* Why a part of it is left undone. */
    struct arena arena;
};

static struct slice chore_key(const struct range_chore *chore) {
    return slice_of(chore, sizeof *chore);
}

static int64_t now_us_of(const struct master *master) {
    return (int64_t)hybrid_clock_wall_us(master->server->clock);
}

/* Adding */

static bool lacks_soon(const struct table *table, int64_t now_us, struct arena *arena) {
    struct time_ranges ranges = calendar_ranges(table, arena);
    int64_t held_until_us = now_us;
    for (size_t i = 0; i < ranges.count && ranges.items[i].lower_us <= held_until_us; i++)
        held_until_us = MAX(held_until_us, ranges.items[i].upper_us);
    return held_until_us < now_us + URGENT_US;
}

static struct error *add_ranges(struct request *request, struct chore_run *attempt,
                                const struct table *table) {
    struct arena *arena = request->arena;
    int64_t now_us = now_us_of(request->master);
    struct table_change change = {.traits = table->traits};
    attempt->remainder = calendar_add_missing(table, now_us, arena, &change);
    if (change.added_count == 0) return NULL;
    request->is_urgent = lacks_soon(table, now_us, arena);
    struct error *err = commit_change(request, table, &change);
    if (error_is(err, ERR_INVALID)) {
        struct error *cause = err;
        err = error_new(ERR_INVALID, "%s; start more, or lower the table's replicas", cause->text);
        error_free(cause);
    }
    TRY(err);
    struct key_range all = {change.added[0]->bounds.lower,
                            change.added[change.added_count - 1]->bounds.upper};
    log_info("adding %zu range%s to table \"%s\", in %s", change.added_count,
             change.added_count == 1 ? "" : "s", table->traits.name,
             calendar_range_text(table, all, arena));
    return NULL;
}

/* Dropping */

struct slowest_clock {
    int64_t now_us;
    const struct tserver_entry *server; /* NULL: this master. */
};

static struct slowest_clock find_slowest_clock(const struct master *master, int64_t now_us) {
    int64_t own_us = (int64_t)env_wall_us(master->env);
    struct slowest_clock slowest = {.now_us = MIN(now_us, own_us)};
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!tserver_is_live(server, now_ms)) continue;
        uint64_t wall_us = server->wall_us + (now_ms - server->heard_ms) * 1000;
        if (wall_us < (uint64_t)slowest.now_us)
            slowest = (struct slowest_clock){(int64_t)wall_us, server};
    }
    return slowest;
}

static struct error *blame_clock(struct slowest_clock slowest, int64_t now_us) {
    char *whose AUTO_FREE =
        slowest.server ? xformat("tablet server %s", address_format(&slowest.server->address).text)
                       : xstrdup("the leading master");
    return error_new(ERR_INVALID,
                     "every clock must agree, and that of %s is %s behind; see to NTP there", whose,
                     span_text((uint64_t)(now_us - slowest.now_us) / 1000).text);
}

static const char *age_text(int64_t age_us, struct arena *arena) {
    return age_us % US_PER_DAY ? arena_format(arena, "%" PRId64 "h", age_us / US_PER_HOUR)
                               : arena_format(arena, "%" PRId64 "d", age_us / US_PER_DAY);
}

static struct error *drop_ranges(struct request *request, struct chore_run *attempt,
                                 const struct table *table) {
    const struct master *master = request->master;
    struct arena *arena = request->arena;
    struct calendar calendar = settings_calendar(table->traits.settings);
    struct time_ranges ranges = calendar_ranges(table, arena);
    int64_t now_us = now_us_of(master);
    struct slowest_clock slowest = find_slowest_clock(master, now_us);
    size_t expired = calendar_expired(calendar, ranges, slowest.now_us);
    if (expired < calendar_expired(calendar, ranges, now_us) &&
        now_us - slowest.now_us > CLOCK_TOLERANCE_US)
        attempt->remainder = blame_clock(slowest, now_us);

    struct table_change change = {.traits = table->traits,
                                  .dropped = ARENA_NEW(arena, size_t, expired)};
    for (size_t i = 0; i < expired; i++) {
        const struct range_record *range = table->ranges.items[i];
        if (sealing_is_within_reach(master, range, env_now_ms(master->env)))
            change.dropped[change.dropped_count++] = i;
        else if (!attempt->remainder)
            attempt->remainder = error_new(
                ERR_INVALID,
                "most servers of a tablet of %s are silent; start them, or drop that range by hand",
                calendar_range_text(table, range->bounds, arena));
    }
    /* Beforehand, since a master that is deposed does not learn the outcome. */
    for (size_t i = 0; i < change.dropped_count; i++)
        log_info("dropping range %s of table \"%s\" with its rows: " SETTING_RANGE_EXPIRY
                 " is %s, and no clock says earlier than %s",
                 calendar_range_text(table, table->ranges.items[change.dropped[i]]->bounds, arena),
                 table->traits.name, age_text(calendar.age_us, arena),
                 calendar_time_text(slowest.now_us, arena));
    return change.dropped_count ? commit_change(request, table, &change) : NULL;
}

/* Chores */

static const struct table *table_of(const struct chore_run *attempt) {
    return map_get(&attempt->master->group.catalog.tables, id_slice(&attempt->chore.table));
}

static struct error *do_chore(struct request *request) {
    struct chore_run *attempt = request->arg;
    const struct table *table = table_of(attempt);
    if (!table || table->traits.purge_wall_us) return NULL;
    return (attempt->chore.kind == RANGES_ADD ? add_ranges : drop_ranges)(request, attempt, table);
}

/* Takes trouble, which may be NULL. */
static void note_trouble(const struct chore_run *attempt, struct error *trouble) {
    struct map *troubles = &attempt->master->ranger.troubles;
    struct error *known = map_remove(troubles, chore_key(&attempt->chore));
    trouble = error_wrap(trouble, attempt->chore.kind == RANGES_ADD ? "ranges cannot be added"
                                                                    : "ranges cannot expire");
    if (trouble && !known && table_of(attempt))
        log_warn("table \"%s\": %s", table_of(attempt)->traits.name, trouble->text);
    if (trouble) map_put(troubles, chore_key(&attempt->chore), trouble);
    error_free(known);
}

static void end_pause(void *arg) {
    struct master *master = arg;
    master->ranger.busy = false;
    ranger_review(master);
}

static void on_chore_done(void *arg, struct error *err) {
    struct chore_run *attempt = arg;
    struct master *master = attempt->master;
    struct ranger *ranger = &master->ranger;
    if (!ranger->retry_ms) ranger->retry_ms = env_now_ms(master->env) + RETRY_MS;
    if (err) error_free(attempt->remainder);
    if (error_is(err, ERR_NOT_LEADER) || error_is(err, ERR_BUSY) || error_is(err, ERR_NOT_FOUND))
        log_failure(LOG_INFO, err, "a change of ranges may not have been made");
    else
        note_trouble(attempt, err ?: attempt->remainder);
    arena_release(&attempt->arena);
    free(attempt);
    env_timer_start(master->env, &ranger->pause, PAUSE_MS, end_pause, master);
}

static void start_chore(struct master *master) {
    struct ranger *ranger = &master->ranger;
    struct chore_run *attempt = NEW(struct chore_run, master, .chore = VEC_LAST(&ranger->chores));
    ranger->chores.count--;
    ranger->busy = true;
    request_change_unasked(master, &attempt->arena, do_chore, on_chore_done, attempt);
}

/* Surveys */

static void forget_troubles(struct map *troubles) {
    MAP_EACH (entry, troubles) error_free(entry->value);
    map_release(troubles);
    *troubles = (struct map){0};
}

static void survey_table(struct ranger *ranger, const struct table *table) {
    struct calendar calendar = settings_calendar(table->traits.settings);
    if (table->traits.purge_wall_us || (!calendar.step && !calendar.age_us)) return;
    struct arena arena CLEANUP(arena_release) = {0};
    struct time_ranges ranges = calendar_ranges(table, &arena);
    int64_t now_us = ranger->surveyed_us;
    if (calendar_missing(calendar, ranges, now_us, 0, &(time_range_list){0}) != SHORT_OF_NOTHING)
        VEC_PUSH(&ranger->chores, (struct range_chore){table->id, RANGES_ADD});
    if (calendar_expired(calendar, ranges, now_us))
        VEC_PUSH(&ranger->chores, (struct range_chore){table->id, RANGES_DROP});
    int64_t due_us = calendar_due_us(calendar, ranges, now_us);
    if (due_us > now_us) ranger->due_us = MIN(ranger->due_us, due_us);
}

static void survey(struct master *master, int64_t now_us) {
    struct ranger *ranger = &master->ranger;
    ranger->surveys++;
    ranger->upheavals = master->group.catalog.upheavals;
    ranger->surveyed_us = now_us;
    ranger->due_us = INT64_MAX;
    ranger->retry_ms = 0;
    MAP_EACH (entry, &master->group.catalog.tables) survey_table(ranger, entry->value);

    struct map earlier = ranger->troubles;
    ranger->troubles = (struct map){0};
    VEC_EACH (chore, &ranger->chores) {
        struct error *trouble = map_remove(&earlier, chore_key(chore));
        if (trouble) map_put(&ranger->troubles, chore_key(chore), trouble);
    }
    forget_troubles(&earlier);
}

static bool survey_holds(const struct master *master, int64_t now_us) {
    const struct ranger *ranger = &master->ranger;
    return ranger->upheavals == master->group.catalog.upheavals && now_us < ranger->due_us &&
           now_us > ranger->surveyed_us - CLOCK_TOLERANCE_US &&
           (!ranger->retry_ms || env_now_ms(master->env) < ranger->retry_ms);
}

void ranger_review(struct master *master) {
    struct ranger *ranger = &master->ranger;
    if (!catalog_group_leads(&master->group)) {
        ranger->chores.count = 0;
        ranger->due_us = 0;
        forget_troubles(&ranger->troubles);
        return;
    }
    if (ranger->busy || master_is_settling(master)) return;
    int64_t now_us = now_us_of(master);
    if (ranger->chores.count == 0 && !survey_holds(master, now_us)) survey(master, now_us);
    if (ranger->chores.count) start_chore(master);
}

const char *ranger_trouble(const struct master *master, const struct table *table,
                           struct arena *arena) {
    if (table->traits.purge_wall_us) return NULL;
    const char *text = NULL;
    for (uint32_t kind = 0; kind < RANGE_CHORE_KINDS; kind++) {
        const struct error *trouble =
            map_get(&master->ranger.troubles, chore_key(&(struct range_chore){table->id, kind}));
        if (trouble)
            text = arena_format(arena, "%s%s%s", text ?: "", text ? ". Also, " : "", trouble->text);
    }
    struct error *outlook = text ? NULL : calendar_check_outlook(table);
    if (outlook) text = arena_text(arena, slice_of_text(outlook->text));
    error_free(outlook);
    return text;
}
