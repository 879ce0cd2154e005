/* Whose turn it is to prepare. A transaction takes all its tablets at once or none, so no two wait
 * for each other, and holds each until that has answered its Release or Finish.
 *
 * Those that share a tablet go in the order of their commits: one that must wait claims its tablets
 * against all behind it. But it claims none while one of them is out of reach or has long been
 * held, or that one tablet would stop the commits on all the others. */
#include "master/transactions/drive.h"

enum { LONG_TENURE_MS = 2000, RECHECK_MS = 50 };

/* Of a tablet that may be prepared. Only what a new leader inherits can have several holders. */
struct tenure {
    size_t holders;
    uint64_t since_ms;
    bool is_failing;
};

static struct tenure *tenure_of(const struct drive *drive, const struct leg *leg) {
    return map_get(&drive->master->coordinator.tenures, id_slice(&leg->participant.tablet));
}

void turns_hold(struct drive *drive, struct leg *leg) {
    CHECK(!leg->has_tenure);
    struct tenure *tenure =
        tenure_of(drive, leg) ?: NEW(struct tenure, .since_ms = env_now_ms(drive->master->env));
    map_put(&drive->master->coordinator.tenures, id_slice(&leg->participant.tablet), tenure);
    tenure->holders++;
    leg->has_tenure = true;
}

void turns_let_go(struct drive *drive, struct leg *leg) {
    if (!leg->has_tenure) return;
    leg->has_tenure = false;
    if (--tenure_of(drive, leg)->holders) return;
    free(map_remove(&drive->master->coordinator.tenures, id_slice(&leg->participant.tablet)));
    turns_review(drive->master);
}

void turns_note_failure(struct drive *drive, const struct leg *leg) {
    if (leg->has_tenure) tenure_of(drive, leg)->is_failing = true;
}

/* From best to worst. */
enum prospect { IS_FREE, IS_TAKEN, IS_FAR_OFF };

static enum prospect prospect_of(struct drive *drive, const struct leg *leg,
                                 const struct map *claimed) {
    const struct master *master = drive->master;
    struct id id = leg->participant.tablet;
    const struct tablet_record *tablet = catalog_live_tablet(&master->group.catalog, id);
    if (!tablet || !round_find_leader(master, tablet)) {
        drive_note_trouble(drive, id, "it has no leader");
        return IS_FAR_OFF;
    }
    const struct tenure *tenure = tenure_of(drive, leg);
    if (tenure && env_now_ms(master->env) - tenure->since_ms >= LONG_TENURE_MS) {
        if (tenure->is_failing) drive_note_trouble(drive, id, "it does not answer");
        return IS_FAR_OFF;
    }
    /* One that is being made will take a while to prepare, and has had no write. */
    if (!leg->participant.is_written && !roster_version(&master->roster, tablet)) {
        drive_note_trouble(drive, id, "it is being made");
        return IS_FAR_OFF;
    }
    return tenure || map_get(claimed, id_slice(&id)) ? IS_TAKEN : IS_FREE;
}

static void consider(struct drive *drive, struct map *claimed) {
    enum prospect worst = IS_FREE;
    VEC_EACH (leg, &drive->legs) {
        if (leg->participant.is_left_out) continue;
        enum prospect prospect = prospect_of(drive, leg, claimed);
        if (prospect == IS_FAR_OFF) return;
        worst = MAX(worst, prospect);
    }
    if (worst == IS_FREE) {
        drive_prepare(drive);
        return;
    }
    VEC_EACH (leg, &drive->legs) map_put(claimed, id_slice(&leg->participant.tablet), drive);
}

static void recheck(void *master) {
    turns_review(master);
}

/* The timer is for what time and heartbeats change. A tablet that is let go calls at once. */
static void grant(void *arg) {
    struct master *master = arg;
    struct coordinator *coordinator = &master->coordinator;
    struct map claimed CLEANUP(map_release) = {0};
    LIST_EACH (drive, &coordinator->queue, struct drive, turn) consider(drive, &claimed);
    coordinator->is_granting = false;
    if (coordinator->queue.count)
        env_timer_start(master->env, &coordinator->recheck, RECHECK_MS, recheck, master);
}

void turns_review(struct master *master) {
    struct coordinator *coordinator = &master->coordinator;
    if (coordinator->is_granting || !coordinator->queue.count) return;
    coordinator->is_granting = true;
    env_post(master->env, grant, master);
}
