#include "master/balance/attempts.h"

#include "base/log.h"
#include "master/balance/standings.h"
#include "master/members/moves.h"
#include "master/state.h"

enum { CALMS_AFTER_FAILURE = 6 };

void attempt_begin(struct master *master, struct attempt attempt) {
    attempt.until_ms = env_now_ms(master->env) + master->balancer.calm_ms;
    free(map_put(&master->balancer.attempts, id_slice(&attempt.tablet),
                 xmemdup(&attempt, sizeof attempt)));
}

const struct attempt *attempt_on(const struct master *master, struct id tablet) {
    return map_get(&master->balancer.attempts, id_slice(&tablet));
}

enum outcome { PENDING, SUCCEEDED, FAILED, MOOT };

/* It is not over until the old replica is deleted, which the servers' own counts would show. */
static enum outcome outcome_of_move(const struct master *master, struct attempt *attempt,
                                    const struct tablet_record *tablet, uint64_t now_ms) {
    if (tablet_is_moving(tablet)) {
        attempt->until_ms = now_ms + master->balancer.calm_ms;
        return PENDING;
    }
    if (tablet_index_of(tablet, attempt->from) >= 0) return FAILED;
    bool lingers = roster_report(&master->roster, attempt->from, tablet->id);
    return lingers && now_ms < attempt->until_ms ? PENDING : SUCCEEDED;
}

static enum outcome outcome_of(struct master *master, struct attempt *attempt, uint64_t now_ms) {
    const struct tablet_record *tablet =
        map_get(&master->group.catalog.tablets, id_slice(&attempt->tablet));
    if (!tablet) return MOOT;
    if (attempt->subject == SUBJECT_REPLICAS)
        return outcome_of_move(master, attempt, tablet, now_ms);
    int leader = roster_leader(&master->roster, tablet);
    struct id leads = leader < 0 ? attempt->from : tablet->replicas[leader].server;
    if (id_equal(leads, attempt->to)) return SUCCEEDED;
    struct standing heir = standing_of(master, attempt->to);
    if (heir.unfit || (heir.in_doubt && !attempt->asked) || tablet_is_moving(tablet) ||
        (tablet_is_pinned(master, tablet) && !attempt->asked))
        return MOOT;
    if (now_ms >= attempt->until_ms) return FAILED;
    error_free(move_leader(master, tablet, attempt->to));
    return PENDING;
}

static void note_failure(struct master *master, const struct attempt *attempt) {
    struct balancer *balancer = &master->balancer;
    free(balancer->last_failure);
    balancer->last_failure = xformat(attempt->subject == SUBJECT_REPLICAS
                                         ? "the move of tablet %s to server %s was given up"
                                         : "tablet %s could not be handed over to server %s",
                                     id_format(attempt->tablet).text,
                                     address_format(master_address_of(master, attempt->to)).text);
    balancer->failures++;
    log_warn("balancing: %s; if that goes on, see `puku cluster check`", balancer->last_failure);
}

bool attempts_review(struct master *master, uint64_t now_ms) {
    struct balancer *balancer = &master->balancer;
    size_t count = map_count(&balancer->attempts);
    bool any_ended = false;
    MAP_EACH (entry, &balancer->attempts) {
        struct attempt *attempt = entry->value;
        enum outcome outcome = attempt->ended ? PENDING : outcome_of(master, attempt, now_ms);
        if (outcome != PENDING) {
            size_t calms = outcome == SUCCEEDED && attempt->subject == SUBJECT_LEADERS;
            if (outcome == FAILED) {
                note_failure(master, attempt);
                calms = CALMS_AFTER_FAILURE;
            }
            attempt->until_ms = now_ms + calms * balancer->calm_ms;
            attempt->ended = any_ended = true;
        }
        if (attempt->ended && now_ms >= attempt->until_ms)
            free(map_remove(&balancer->attempts, entry->key));
    }
    return any_ended || map_count(&balancer->attempts) < count;
}

void attempts_forget(struct master *master) {
    MAP_EACH (entry, &master->balancer.attempts) free(entry->value);
    map_release(&master->balancer.attempts);
}
