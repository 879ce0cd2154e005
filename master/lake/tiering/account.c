/* What the verdicts on its tablets come to for a range, in an operator's words. */
#include "master/check/findings.h"
#include "master/lake/tiering/internal.h"
#include "master/lake/wish.h"
#include "master/range_text.h"

enum {
    SHORT_HISTORY_MS = 60000, /* A call waits for no longer one to expire... */
    SILENCE_MS = 15000,       /* ...nor longer for a tablet to be reported. */
    SWELLING = 2,             /* Local files are made for speed, and the lake's for size. */
};

/* Ranges */

bool request_names_range(const Puku__LakeRequest *request, const struct range_record *range) {
    for (size_t i = 0; i < request->n_range_keys; i++)
        if (key_range_contains(range->bounds, pb_slice(request->range_keys[i]))) return true;
    return request->n_range_keys == 0;
}

/* Tablets */

static bool is_lossy(const struct lake_state *state, struct id tablet) {
    size_t count;
    const struct file_group *groups = lake_state_groups_of(state, tablet, &count);
    for (size_t i = 0; i < count; i++)
        if (groups[i].is_lossy) return true;
    return false;
}

static const char *members_trouble(const struct master *master, const struct tablet_record *tablet,
                                   struct arena *arena) {
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = live_report(master, tablet, i);
        if (!report || (!report->cold.trouble[0] && !report->stalled)) continue;
        return arena_format(
            arena, "on %s: %s",
            address_format(master_address_of(master, tablet->replicas[i].server)).text,
            report->cold.trouble[0] ? report->cold.trouble : "its disk is full or hangs");
    }
    return NULL;
}

/* What keeps it from where it should be until somebody helps, or NULL. */
static const char *obstacle_of(const struct keeper *keeper, const struct tablet_record *tablet,
                               const struct passage *passage, struct arena *arena) {
    enum phase phase = passage->verdict.phase;
    if (passage->differs)
        return arena_format(arena, "its files in the lake differ from its rows: %s; %s",
                            passage->trouble.error->text,
                            is_lossy(keeper->state, tablet->id)
                                ? "text that is not UTF-8 cannot go cold, so correct or delete it"
                                : "puku lake sync --afresh writes them again");
    if (passage->trouble.tries >= STUCK_TRIES) return passage->trouble.error->text;
    bool follows = phase == PHASE_WARMING || phase == PHASE_SHEDDING;
    return follows ? members_trouble(keeper->master, tablet, arena) : NULL;
}

static const char *slowest_consumer(const struct table *table) {
    const struct consumer *slowest = NULL;
    MAP_EACH (entry, &table->holds.consumers) {
        const struct consumer *consumer = entry->value;
        if (consumer->timestamp >= table->holds.from &&
            (!slowest || consumer->timestamp < slowest->timestamp))
            slowest = consumer;
    }
    return slowest ? slowest->name : "";
}

static const char *wait_of(const struct keeper *keeper, const struct table *table,
                           const struct passage *passage, struct arena *arena) {
    struct lake_settings settings = settings_lake(table->traits.settings);
    switch (passage->verdict.phase) {
    case PHASE_UNREPORTED: return "no replica of a tablet is running";
    case PHASE_TO_WARM: return "it waits for its turn";
    case PHASE_WARMING: return "its rows are being copied from the lake";
    case PHASE_HOT:
        if (passage->verdict.berth == BERTH_HOT) return "it is kept hot by hand";
        return settings.tiers ? "it is not older than " SETTING_TIER_AFTER
                              : SETTING_TIER_AFTER " is not set";
    case PHASE_AWAITS_EXPORT:
        return keeper->state ? "its last change has yet to be exported"
                             : "the lake has yet to be read";
    case PHASE_AWAITS_CONSUMER:
        return arena_format(arena, "its history is held for consumer \"%s\"",
                            slowest_consumer(table));
    case PHASE_AWAITS_HISTORY:
        return arena_format(arena, "its last change stays in the table's history for another %s",
                            span_text(passage->history_ms).text);
    case PHASE_TO_PLAN:
    case PHASE_REWRITING:
        return settings.services == SERVE_STANDALONE
                   ? "lake.services is standalone, so its files wait for puku lake tier"
                   : "its files in the lake are being rewritten";
    case PHASE_TO_PIN:
    case PHASE_TO_COOL: return "its files in the lake are being compared with its rows";
    case PHASE_SHEDDING: return "its replicas are giving up their files";
    case PHASE_COLD: return NULL;
    }
    UNREACHABLE();
}

/* Sums */

struct account {
    Puku__LakeReply__Range__State state;
    uint64_t rows, local_bytes, cold_bytes;
    bool is_by_hand;
    const char *obstacle;
    const struct passage *last; /* Of the tablet that has the furthest to go. */
};

static Puku__LakeReply__Range__State state_of(enum phase least, enum phase most, bool is_in_lake) {
    if (least == PHASE_COLD) return PUKU__LAKE_REPLY__RANGE__STATE__COLD;
    if (least == PHASE_TO_WARM || least == PHASE_WARMING)
        return PUKU__LAKE_REPLY__RANGE__STATE__WARMING;
    if (most <= PHASE_HOT) return PUKU__LAKE_REPLY__RANGE__STATE__HOT;
    return is_in_lake ? PUKU__LAKE_REPLY__RANGE__STATE__AMENDED
                      : PUKU__LAKE_REPLY__RANGE__STATE__COOLING;
}

static struct account account_of(struct keeper *keeper, const struct range_record *range,
                                 struct arena *arena) {
    const struct master *master = keeper->master;
    struct account sum = {.last = passage_of(&keeper->tiering, range->tablets[0].id)};
    enum phase most = PHASE_UNREPORTED;
    bool is_in_lake = true, is_untouched = true;
    for (size_t i = 0; i < range->tablet_count; i++) {
        const struct tablet_record *tablet = &range->tablets[i];
        const struct passage *passage = passage_of(&keeper->tiering, tablet->id);
        const struct report *report =
            roster_best_report(&master->roster, tablet, env_now_ms(master->env));
        if (passage->verdict.phase < sum.last->verdict.phase) sum.last = passage;
        most = MAX(most, passage->verdict.phase);
        sum.is_by_hand |= passage->verdict.berth >= BERTH_COLD;
        const char *obstacle = sum.obstacle ? NULL : obstacle_of(keeper, tablet, passage, arena);
        if (obstacle)
            sum.obstacle =
                arena_format(arena, "tablet %s: %s", id_format(tablet->id).text, obstacle);
        is_in_lake &=
            report && state_is_cold(report->cold.state) && passage->verdict.phase != PHASE_SHEDDING;
        is_untouched &= report && report->cold.state == PUKU__COLD_REPORT__STATE__COLD;
        if (!report) continue;
        sum.rows += report->rows;
        sum.local_bytes += report->bytes;
        sum.cold_bytes += report->cold.bytes;
    }
    /* Without the lake's state, the replicas' word must do. */
    sum.state = state_of(is_untouched && !keeper->state ? PHASE_COLD : sum.last->verdict.phase,
                         most, is_in_lake && sum.cold_bytes);
    return sum;
}

void tiering_sum_up(struct keeper *keeper, const struct table *table) {
    struct tiering *tiering = &keeper->tiering;
    struct arena arena CLEANUP(arena_release) = {0};
    free(tiering->stuck);
    tiering->stuck = NULL;
    tiering->cold_ranges = tiering->cold_bytes = 0;
    VEC_EACH (range, &table->ranges) {
        struct account sum = account_of(keeper, *range, &arena);
        tiering->cold_bytes += sum.cold_bytes;
        tiering->cold_ranges += sum.state == PUKU__LAKE_REPLY__RANGE__STATE__COLD ||
                                sum.state == PUKU__LAKE_REPLY__RANGE__STATE__AMENDED;
        if (sum.obstacle && !tiering->stuck)
            tiering->stuck =
                xformat("%s cannot go %s: %s", range_text_of(table, *range, &arena),
                        sum.last->verdict.phase > PHASE_HOT ? "cold" : "hot", sum.obstacle);
    }
}

void tiering_list_ranges(struct keeper *keeper, const Puku__LakeRequest *request,
                         struct arena *arena, Puku__LakeReply *out) {
    const struct table *table = keeper_table(keeper);
    if (!table) return;
    out->ranges = pb_new_list(arena, &puku__lake_reply__range__descriptor, table->ranges.count);
    VEC_EACH (range, &table->ranges) {
        if (!request_names_range(request, *range)) continue;
        Puku__LakeReply__Range *pb = out->ranges[out->n_ranges++];
        struct account sum = account_of(keeper, *range, arena);
        pb->bounds = range_text_of(table, *range, arena);
        pb->state = sum.state;
        pb->rows = sum.rows;
        pb->local_bytes = sum.local_bytes;
        pb->cold_bytes = sum.cold_bytes;
        pb->is_by_hand = sum.is_by_hand;
        pb->is_stuck = sum.obstacle || sum.last->verdict.phase == PHASE_UNREPORTED;
        if (sum.state != PUKU__LAKE_REPLY__RANGE__STATE__COLD)
            pb->reason = (char *)(sum.obstacle ?: wait_of(keeper, table, sum.last, arena));
    }
}

/* Waiting */

/* A change that came after the wish's export is not waited for, or writes could hold it for ever.
 */
static bool will_move_soon(const struct keeper *keeper, const struct passage *passage,
                           const struct wish *wish) {
    switch (passage->verdict.phase) {
    case PHASE_UNREPORTED: return env_now_ms(keeper->master->env) - wish->came_ms < SILENCE_MS;
    case PHASE_HOT: return passage->verdict.move != 0;
    case PHASE_AWAITS_EXPORT: return !passage->is_probed;
    case PHASE_AWAITS_HISTORY:
        return passage->history_ms <= SHORT_HISTORY_MS && passage->last_change < wish->exported;
    case PHASE_AWAITS_CONSUMER:
    case PHASE_COLD: return false;
    default: return true;
    }
}

bool tiering_is_under_way(struct keeper *keeper, const struct wish *wish) {
    const struct table *table = keeper_table(keeper);
    struct arena arena CLEANUP(arena_release) = {0};
    bool is_warming_stuck = false, awaits_turn = false;
    VEC_EACH (range, &table->ranges) {
        bool is_named = request_names_range(wish->request->in, *range);
        for (size_t i = 0; i < (*range)->tablet_count; i++) {
            const struct tablet_record *tablet = &(*range)->tablets[i];
            const struct passage *passage = passage_of(&keeper->tiering, tablet->id);
            if (obstacle_of(keeper, tablet, passage, &arena))
                is_warming_stuck |= passage->verdict.phase == PHASE_WARMING;
            else if (is_named && passage->verdict.phase == PHASE_TO_WARM)
                awaits_turn = true;
            else if (is_named && will_move_soon(keeper, passage, wish))
                return true;
        }
    }
    return awaits_turn && !is_warming_stuck;
}

/* Checks */

static uint64_t free_bytes_of(const struct tserver_entry *server) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < server->disk_count; i++)
        if (!server->disks[i].holds_log &&
            server->disks[i].state == PUKU__DISK_REPORT__STATE__SOUND)
            bytes += server->disks[i].free_bytes;
    return bytes;
}

struct error *tiering_check_room(const struct master *master, const struct table *table,
                                 const Puku__LakeRequest *request) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct map needs CLEANUP(map_release) = {0};
    VEC_EACH (tablet, &table->tablets) {
        if (!request_names_range(request, (*tablet)->range)) continue;
        for (size_t i = 0; i < (*tablet)->replica_count; i++) {
            const struct report *report = live_report(master, *tablet, i);
            struct slice server = id_slice(&(*tablet)->replicas[i].server);
            if (!report) continue;
            uint64_t *bytes = map_get(&needs, server) ?: ARENA_NEW(&arena, uint64_t, 1);
            *bytes += SWELLING * report->cold.bytes;
            map_put(&needs, server, bytes);
        }
    }
    MAP_EACH (entry, &needs) {
        const struct tserver_entry *server = map_get(&master->roster.servers, entry->key);
        uint64_t bytes = *(const uint64_t *)entry->value;
        if (bytes <= free_bytes_of(server)) continue;
        return error_new(ERR_INVALID,
                         "tablet server %s would need about %s for those rows, and has %s free; "
                         "name fewer ranges, or add space",
                         address_format(&server->address).text, size_text(bytes).text,
                         size_text(free_bytes_of(server)).text);
    }
    return NULL;
}

/* A pin that the tablet has not passed may yet make it cold. */
static bool may_be_cold(const struct master *master, const struct lake_state *state,
                        const struct tablet_record *tablet) {
    const struct report *report =
        roster_best_report(&master->roster, tablet, env_now_ms(master->env));
    size_t count = 0;
    const struct pin *pins = state ? pins_of(state, tablet->id, &count) : NULL;
    if (!report) return pins != NULL;
    return report->cold.state != PUKU__COLD_REPORT__STATE__HOT ||
           (pins && pins[count - 1].generation > report->cold.generation);
}

struct error *tiering_check_all_hot(const struct master *master, const struct table *table) {
    struct lake_key key = {table->id, settings_lake_format(table->traits.settings)};
    const struct keeper *keeper = map_get(&master->lakes.keepers, lake_key_slice(&key));
    /* No range could come back, and a new copy is the only remedy. */
    if (keeper && keeper_has_lost_journal(keeper)) return NULL;
    bool is_pinning = keeper && keeper->is_stepping && keeper->duty == DUTY_TIER;
    if (is_pinning || (master_is_settling(master) && !(keeper && keeper->state)))
        return error_new(ERR_BUSY, "it is not yet known whether ranges are cold; try again");
    struct arena arena CLEANUP(arena_release) = {0};
    VEC_EACH (tablet, &table->tablets)
        if (may_be_cold(master, keeper ? keeper->state : NULL, *tablet))
            return error_new(ERR_INVALID,
                             "setting lake.format must stay while range %s is read from the lake; "
                             "first run puku lake tier %s --all --to hot, or drop the cold ranges",
                             range_text_of(table, (*tablet)->range, &arena), table->traits.name);
    return NULL;
}
