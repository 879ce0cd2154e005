#include "master/lake/chores.h"
#include "master/lake/tiering/internal.h"
#include "master/lake/wish.h"

/* From one survey to the next: a time, and a further one for each thousand tablets. */
static const struct pace {
    uint64_t least_ms, per_thousand_ms;
} watched = {50, 100}, busy = {250, 500}, resting = {2000, 5000}, unused = {60000, 5000};

struct passage *passage_of(struct tiering *tiering, struct id tablet) {
    struct passage *passage = map_get(&tiering->passages, id_slice(&tablet));
    if (passage) return passage;
    passage = xcalloc(1, sizeof *passage);
    map_put(&tiering->passages, id_slice(&tablet), passage);
    return passage;
}

void passage_free(struct passage *passage) {
    trouble_clear(&passage->trouble);
    free(passage);
}

void tiering_release(struct tiering *tiering) {
    MAP_EACH (entry, &tiering->passages) passage_free(entry->value);
    MAP_EACH (entry, &tiering->unneeded) free(entry->value);
    map_release(&tiering->passages);
    map_release(&tiering->unneeded);
    tier_change_release(&tiering->change);
    VEC_RELEASE(&tiering->queue);
    free(tiering->stuck);
    error_free(tiering->lookout.trouble);
}

static struct pace pace_of(const struct keeper *keeper, const struct table *table, bool is_busy) {
    if (wishes_want_tiers(keeper)) return watched;
    if (is_busy) return busy;
    bool is_used = settings_lake(table->traits.settings).tiers || !keeper->state ||
                   lake_state_has_tiers(keeper->state);
    return is_used ? resting : unused;
}

void tiering_review(struct keeper *keeper) {
    struct tiering *tiering = &keeper->tiering;
    const struct table *table = keeper_table(keeper);
    uint64_t now_ms = env_now_ms(keeper->master->env);
    if (!table) return;
    if (now_ms >= tiering->due_ms || tiering->revision != table->revision) {
        struct pace pace = pace_of(keeper, table, tiering_survey(keeper, table));
        tiering->revision = table->revision;
        tiering->due_ms =
            now_ms + pace.least_ms + table->tablets.count * pace.per_thousand_ms / 1000;
        tiering_sum_up(keeper, table);
    }
    moves_start(keeper);
    lookout_review(keeper);
}

void tiering_start(struct keeper *keeper) {
    struct tiering *tiering = &keeper->tiering;
    VEC_EACH (tablet, &tiering->change.ripe) {
        struct passage *passage = passage_of(tiering, *tablet);
        passage->planned_change = passage->last_change + 1;
    }
    chore_tier(keeper, tiering->change);
    tiering->change = (struct tier_change){0};
}

void tiering_note_change(struct keeper *keeper, struct id tablet, uint64_t last_change) {
    struct passage *passage = passage_of(&keeper->tiering, tablet);
    passage->is_probed = true;
    passage->last_change = MAX(passage->last_change, last_change);
}

void tiering_forgive(struct keeper *keeper) {
    MAP_EACH (entry, &keeper->tiering.passages) {
        struct passage *passage = entry->value;
        trouble_clear(&passage->trouble);
        passage->differs = false;
    }
    keeper->tiering.lookout.due_ms = 0;
}
