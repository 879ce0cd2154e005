#include "master/sealing.h"

#include "base/log.h"
#include "master/members/replicas.h"
#include "master/state.h"
#include "rpc/consumers.h"

enum { PATIENCE_MS = 10000 };
enum { LEAST_KEEP_MS = 5000 }; /* However short the history, a waiting reader gets the deletes. */

/* To seal one range. Its time starts again when servers come back. */
struct sealing_attempt {
    uint64_t since_ms;
    bool is_within_reach;
};

static void free_attempts(struct map *attempts) {
    MAP_EACH (entry, attempts) free(entry->value);
    map_release(attempts);
}

void sealing_begin_sweep(struct sealing *sealing) {
    free_attempts(&sealing->earlier);
    *sealing = (struct sealing){.earlier = sealing->attempts};
}

void sealing_release(struct sealing *sealing) {
    free_attempts(&sealing->earlier);
    free_attempts(&sealing->attempts);
}

/* Sealing */

void sealing_review_tablet(struct master *master, const struct tablet_record *tablet,
                           uint64_t now_ms) {
    int leader = roster_leader(&master->roster, tablet);
    if (leader < 0 || roster_is_current(&master->roster, tablet) || !tablet_is_founded(tablet))
        return;
    const struct tserver_entry *server =
        roster_find(&master->roster, tablet->replicas[leader].server);
    if (!can_take_orders(server, now_ms)) return;
    struct order *order = order_new(master, &RPC_SEAL_TABLET, 0, server, tablet->id);
    if (!order) return;
    Puku__TabletRequest request = PUKU__TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet->id);
    order_send(order, &request);
}

static bool is_sealed(const struct master *master, const struct range_record *range) {
    for (size_t i = 0; i < range->tablet_count; i++)
        if (!roster_is_current(&master->roster, &range->tablets[i])) return false;
    return true;
}

void sealing_note_ends(struct master *master, const struct table *table) {
    VEC_EACH (range, &table->dropped) {
        if ((*range)->ended || !is_sealed(master, *range)) continue;
        struct buffer *command = reconciler_room_for(master, FOUND_ENDED);
        if (command) command_end_range(*range, command);
    }
}

bool sealing_delays(const struct table *table, const struct range_record *range) {
    if (range->settled_version) return false;
    VEC_EACH (dropped, &table->dropped)
        if (!(*dropped)->ended && ranges_overlap(*dropped, range)) return true;
    return false;
}

/* Forgetting */

static bool may_wait(const struct master *master, const struct table *table,
                     const struct range_record *range, uint64_t now_ms) {
    VEC_EACH (live, &table->ranges)
        if (ranges_overlap(*live, range)) return false;
    for (size_t i = 0; i < range->tablet_count; i++) {
        struct leaving_tablet leaving = tablet_as_leaving(&range->tablets[i]);
        if (replicas_are_out_of_reach(master, &leaving, now_ms)) return true;
    }
    return false;
}

bool sealing_is_within_reach(const struct master *master, const struct range_record *range,
                             uint64_t now_ms) {
    for (const struct tablet_record *tablet = range->tablets;
         tablet < range->tablets + range->tablet_count; tablet++) {
        size_t heard = 0;
        for (size_t i = 0; i < tablet->replica_count; i++)
            heard +=
                !tablet->replicas[i].learner &&
                can_take_orders(roster_find(&master->roster, tablet->replicas[i].server), now_ms);
        if (heard <= tablet_voters(tablet) / 2) return false;
    }
    return true;
}

static bool is_hopeless(struct master *master, const struct table *table,
                        const struct range_record *range, uint64_t now_ms) {
    if (master_is_settling(master)) return false;
    struct sealing *sealing = &master->reconciler.sealing;
    struct slice key = id_slice(&range->tablets[0].id);
    struct sealing_attempt *attempt =
        map_remove(&sealing->earlier, key) ?: NEW(struct sealing_attempt, .since_ms = now_ms);
    map_put(&sealing->attempts, key, attempt);
    bool was_within_reach = attempt->is_within_reach;
    attempt->is_within_reach = sealing_is_within_reach(master, range, now_ms);
    if (attempt->is_within_reach && !was_within_reach) attempt->since_ms = now_ms;
    return now_ms - attempt->since_ms >= PATIENCE_MS && !is_sealed(master, range) &&
           !may_wait(master, table, range, now_ms);
}

/* Nobody is promised the changes below this. */
static uint64_t oldest_promised(const struct master *master, const struct table *table) {
    uint64_t now = hybrid_clock_now(master->server->clock);
    uint64_t history_ms = settings_history_ms(table->traits.settings);
    uint64_t history = timestamp_from_us(MAX(history_ms, (uint64_t)LEAST_KEEP_MS) * 1000);
    uint64_t needed =
        holds_needed(&table->holds, catalog_max_hold_ms(&master->group.catalog, table), now);
    return MIN(now - MIN(now, history), needed ?: TIMESTAMP_NEVER);
}

void sealing_review_table(struct master *master, const struct table *table, uint64_t now_ms) {
    if (table->dropped.count == 0) return;
    uint64_t oldest = oldest_promised(master, table);
    size_t tablets = 0; /* In this range and those dropped after it. */
    for (size_t i = table->dropped.count; i-- > 0;) {
        const struct range_record *range = table->dropped.items[i];
        tablets += range->tablet_count;
        bool goes = range->ended ? range->ended <= oldest || tablets > PARTITION_MAX_TABLETS
                                 : is_hopeless(master, table, range, now_ms);
        struct buffer *command = goes ? reconciler_room_for(master, FOUND_BYGONE) : NULL;
        if (!command) continue;
        if (!range->ended)
            log_warn("a dropped range of \"%s\" cannot be sealed, so it is deleted, and readers of "
                     "the table's changes will fail",
                     table->traits.name);
        command_forget_range(range, command);
    }
}
