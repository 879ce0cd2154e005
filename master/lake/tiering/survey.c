/* Gathers the facts of each tablet and pin, and lists what their verdicts call for. */
#include "base/timestamp.h"
#include "master/calendar/ranges.h"
#include "master/lake/crew.h"
#include "master/lake/tiering/internal.h"
#include "master/lake/tiering/needs.h"
#include "master/lake/wish.h"

enum {
    CLOCK_MARGIN_MS = 50,
    SERVER_SHARES = 16,
    REPORT_WAIT_MS = 10000, /* For a move that has been made to show. */
    MOST_RIPE = 256,        /* In one round, so that the first go cold before all are rewritten. */
};

struct survey {
    struct keeper *keeper;
    struct tiering *tiering;
    const struct table *table;
    const struct lake_state *state; /* NULL until it has been read. */
    struct lake_settings settings;
    uint64_t now_ms, wall_ms, history_ms;
    struct wish *order; /* The first whose berths are not known to be stored, or NULL. */
    bool order_is_stored;
    uint64_t warming; /* In shares. */
    bool has_limit;   /* One of those that are to warm is throttled. */
    VEC(struct id) to_warm;
    bool is_busy;
};

/* Facts */

const struct report *live_report(const struct master *master, const struct tablet_record *tablet,
                                 size_t index) {
    const struct report *report = roster_replica(&master->roster, tablet, index);
    const struct tserver_entry *server =
        roster_find(&master->roster, tablet->replicas[index].server);
    bool runs =
        report && report->state == PUKU__REPLICA_REPORT__STATE__RUNNING && !report->copy_bytes;
    return runs && tserver_is_live(server, env_now_ms(master->env)) ? report : NULL;
}

static void read_reports(const struct survey *self, const struct tablet_record *tablet,
                         struct passage *passage, struct tablet_facts *facts) {
    const struct master *master = self->keeper->master;
    const struct report *best = roster_best_report(&master->roster, tablet, self->now_ms);
    if (!best) return;
    facts->is_reported = true;
    facts->state = best->cold.state;
    facts->generation = best->cold.generation;
    facts->in_use = best->cold.in_use;
    passage->cold_bytes = best->cold.bytes;
    passage->last_change = MAX(passage->last_change, best->cold.last_change);
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = live_report(master, tablet, i);
        facts->members_lag |= report && (report->cold.state != best->cold.state ||
                                         report->cold.in_use != best->cold.in_use);
    }
}

static void read_history(const struct survey *self, struct passage *passage,
                         struct tablet_facts *facts) {
    uint64_t last_change = passage->last_change, held_from = self->table->holds.from;
    uint64_t settled = MAX(last_change, passage->altered);
    uint64_t over_ms = timestamp_to_us(settled) / 1000 + self->history_ms + CLOCK_MARGIN_MS;
    passage->history_ms = over_ms - MIN(over_ms, self->wall_ms);
    facts->is_exported = passage->is_probed && last_change < self->keeper->current;
    facts->is_held = held_from && held_from <= settled;
    facts->is_fresh = passage->history_ms > 0;
}

static void read_files(const struct survey *self, struct id tablet, const struct passage *passage,
                       struct tablet_facts *facts) {
    size_t count;
    const struct pin *pins = pins_of(self->state, tablet, &count);
    facts->newest_pin = pins ? pins[count - 1].generation : 0;
    facts->pin_is_usable =
        pins_current(self->state, tablet) &&
        (facts->newest_pin != passage->spent || facts->newest_pin == facts->in_use);
    lake_state_groups_of(self->state, tablet, &count);
    facts->has_plans = passage->has_plans;
    facts->wants_plans = !pins_may_cover(self->state, tablet) ||
                         (count > 1 && passage->planned_change != passage->last_change + 1);
}

/* Berths */

static bool is_aged(const struct survey *self, const struct range_record *range) {
    if (!self->settings.tiers) return false;
    int64_t upper_us = calendar_period(self->table, range->bounds).upper_us;
    return upper_us <= ((int64_t)self->wall_ms - (int64_t)self->settings.tier_after_ms) * 1000;
}

/* A range that was on its way when it was left to the settings must not stay half cold. */
static bool is_partly_cold(const struct survey *self, const struct range_record *range) {
    for (size_t i = 0; i < range->tablet_count; i++) {
        const struct report *report =
            roster_best_report(&self->keeper->master->roster, &range->tablets[i], self->now_ms);
        if (report && state_is_cold(report->cold.state)) return true;
    }
    return false;
}

static struct berth as_ordered(const Puku__LakeRequest *order, struct berth berth) {
    berth.bytes_per_second = order->bytes_per_second;
    if (order->to == PUKU__LAKE_REQUEST__PLACE__COLD)
        berth.kind = BERTH_COLD;
    else if (order->to == PUKU__LAKE_REQUEST__PLACE__HOT)
        berth.kind = BERTH_HOT;
    else
        berth =
            (struct berth){berth.tablet, .kind = berth_is_cold(berth) ? BERTH_AGED : BERTH_NONE};
    return berth;
}

static bool same_berth(struct berth a, struct berth b) {
    return a.kind == b.kind && a.bytes_per_second == b.bytes_per_second;
}

/* Tablets */

/* Of the room for warming on one server, which one large tablet fills. */
static uint64_t shares_of(const struct passage *passage) {
    return MIN(1 + passage->cold_bytes / MIB, SERVER_SHARES);
}

static void list_work(struct survey *self, struct berth berth, const struct tablet_facts *facts,
                      const struct passage *passage) {
    struct tier_change *change = &self->tiering->change;
    struct verdict verdict = passage->verdict;
    if (verdict.phase == PHASE_TO_PLAN && change->ripe.count < MOST_RIPE)
        VEC_PUSH(&change->ripe, berth.tablet);
    if (passage->is_moving || self->now_ms < passage->trouble.retry_ms) return;
    if (verdict.phase == PHASE_TO_PIN) {
        uint64_t least = MAX(facts->newest_pin, facts->generation) + 1;
        /* The time keeps it apart from the generations of an earlier copy. */
        VEC_PUSH(&change->pinned,
                 (struct pin){berth.tablet, .generation = MAX(least, self->wall_ms)});
    } else if (verdict.phase == PHASE_TO_WARM) {
        VEC_PUSH(&self->to_warm, berth.tablet);
        self->has_limit |= berth.bytes_per_second || self->settings.policy.bytes_per_second;
    } else if (verdict.move) {
        VEC_PUSH(&self->tiering->queue, berth.tablet);
    }
}

/* Until the reports show a move that has been made, they would only call for it again. */
static struct verdict verdict_in_transit(enum berth_kind berth) {
    bool is_bound = berth_is_cold((struct berth){.kind = berth});
    return (struct verdict){is_bound ? PHASE_SHEDDING : PHASE_WARMING, .berth = berth};
}

/* A failure is forgotten with the move that met it. */
static void forget_trouble(struct passage *passage, const struct tablet_facts *facts) {
    enum phase phase = passage->verdict.phase;
    bool rests = phase == PHASE_COLD || phase == PHASE_HOT || phase == PHASE_AWAITS_CONSUMER ||
                 phase == PHASE_AWAITS_HISTORY;
    bool offers_those_files = facts->pin_is_usable && phase > PHASE_HOT;
    if (passage->differs ? offers_those_files : !rests || passage->verdict.move) return;
    trouble_clear(&passage->trouble);
    passage->differs = false;
}

static void survey_tablet(struct survey *self, const struct tablet_record *tablet, bool is_old,
                          const Puku__LakeRequest *order) {
    struct passage *passage = passage_of(self->tiering, tablet->id);
    struct berth stored = self->state ? berth_of(self->state, tablet->id) : (struct berth){0};
    struct berth berth = order ? as_ordered(order, stored) : stored;
    struct tablet_facts facts = {.berth = berth.kind, .is_aged = is_old};
    passage->is_seen = true;
    read_reports(self, tablet, passage, &facts);
    if (self->state) {
        read_history(self, passage, &facts);
        read_files(self, tablet->id, passage, &facts);
    }
    passage->verdict = verdict_on(&facts);
    if (passage->moved > facts.generation && self->now_ms < passage->moved_ms + REPORT_WAIT_MS)
        passage->verdict = verdict_in_transit(passage->verdict.berth);
    forget_trouble(passage, &facts);
    if (!self->state) return;

    enum phase phase = passage->verdict.phase;
    if (phase == PHASE_WARMING || (phase == PHASE_TO_WARM && passage->is_moving))
        self->warming += shares_of(passage);
    self->is_busy |= passage->trouble.tries < STUCK_TRIES &&
                     (passage->verdict.move || phase == PHASE_WARMING || phase == PHASE_SHEDDING);
    self->tiering->wants_export |= phase == PHASE_AWAITS_EXPORT && !passage->is_probed;
    self->order_is_stored &= same_berth(berth, stored);
    berth.kind = passage->verdict.berth;
    if (same_berth(berth, stored))
        list_work(self, berth, &facts, passage);
    else
        VEC_PUSH(&self->tiering->change.berths, berth);
}

/* Warming goes on after its call has been answered, so it is bounded here. */
static void admit_warming(struct survey *self) {
    size_t room = self->has_limit ? 1 : SERVER_SHARES * crew_live_servers(self->keeper->master);
    for (size_t i = 0; i < self->to_warm.count && self->warming < room; i++) {
        VEC_PUSH(&self->tiering->queue, self->to_warm.items[i]);
        self->warming += shares_of(passage_of(self->tiering, self->to_warm.items[i]));
    }
    VEC_RELEASE(&self->to_warm);
}

static void survey_tablets(struct survey *self) {
    struct map *passages = &self->tiering->passages;
    if (self->state)
        VEC_EACH (plan, &self->state->plans)
            passage_of(self->tiering, plan->tablet)->has_plans = true;
    const Puku__LakeRequest *order = self->order ? self->order->request->in : NULL;
    VEC_EACH (each, &self->table->ranges) {
        const struct range_record *range = *each;
        bool is_old = is_aged(self, range) || is_partly_cold(self, range);
        bool is_named = order && request_names_range(order, range);
        for (size_t i = 0; i < range->tablet_count; i++)
            survey_tablet(self, &range->tablets[i], is_old, is_named ? order : NULL);
    }
    admit_warming(self);
    MAP_EACH (entry, passages) {
        struct passage *passage = entry->value;
        bool stays = passage->is_seen;
        passage->is_seen = passage->has_plans = false;
        if (!stays) passage_free(map_remove(passages, entry->key));
    }
}

/* What is left of dropped ranges, and pins that have served */

static void survey_berths(struct survey *self) {
    VEC_EACH (berth, &self->state->berths)
        if (!map_get(&self->tiering->passages, id_slice(&berth->tablet)))
            VEC_PUSH(&self->tiering->change.berths, (struct berth){.tablet = berth->tablet});
}

/* Nobody can tell what a server that is cut off still reads, so lake.keep is waited for too. */
static void survey_pins(struct survey *self) {
    const struct master *master = self->keeper->master;
    struct map earlier = self->tiering->unneeded, *unneeded = &self->tiering->unneeded;
    *unneeded = (struct map){0};
    VEC_EACH (pin, &self->state->pins) {
        const struct tablet_record *tablet =
            map_get(&master->group.catalog.tablets, id_slice(&pin->tablet));
        if (master_is_settling(master) || pin_is_needed(&master->roster, tablet, pin, self->now_ms))
            continue;
        struct slice key = slice_of(pin, offsetof(struct pin, round));
        uint64_t *since_ms = map_remove(&earlier, key) ?: xmemdup(&self->now_ms, sizeof *since_ms);
        map_put(unneeded, key, since_ms);
        if (self->now_ms - *since_ms >= self->settings.policy.keep_ms &&
            members_reported_since(&master->roster, tablet, *since_ms))
            VEC_PUSH(&self->tiering->change.unpinned, *pin);
    }
    MAP_EACH (entry, &earlier) free(entry->value);
    map_release(&earlier);
}

bool tiering_survey(struct keeper *keeper, const struct table *table) {
    struct survey self = {
        .keeper = keeper,
        .tiering = &keeper->tiering,
        .table = table,
        .state = keeper->state,
        .settings = settings_lake(table->traits.settings),
        .now_ms = env_now_ms(keeper->master->env),
        .wall_ms = keeper_wall_ms(keeper),
        .history_ms = settings_history_ms(table->traits.settings),
        .order = wishes_first_order(keeper),
        .order_is_stored = true,
    };
    tier_change_release(&self.tiering->change);
    self.tiering->queue.count = self.tiering->queue_start = 0;
    self.tiering->wants_export = false;
    survey_tablets(&self);
    if (!self.state) return false;
    survey_berths(&self);
    survey_pins(&self);
    if (self.order && self.order_is_stored) wish_note_stored(self.order);
    return self.is_busy;
}
