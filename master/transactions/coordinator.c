#include "master/transactions/coordinator.h"

#include <inttypes.h>

#include "base/log.h"
#include "master/transactions/drive.h"
#include "master/transactions/records.h"

static struct drive *find_drive(const struct master *master, int64_t id) {
    return map_get(&master->coordinator.drives, record_key(&id));
}

/* Watches */

static void on_watch_over(void *arg) {
    struct outcome_watch *watch = arg;
    list_remove(watch->list, &watch->link);
    watch->wake(watch->arg);
}

static bool is_satisfied(const struct outcome_watch *watch,
                         const struct transaction_record *record) {
    return !record || docket_has_ended(record->state) ||
           (record->state == DOCKET_ABORTING && !watch->wants_end);
}

/* Without a record, all of them. */
static void wake_watches(struct drive *drive, const struct transaction_record *record) {
    struct env *env = drive->master->env;
    LIST_EACH (watch, &drive->watches, struct outcome_watch, link) {
        if (!is_satisfied(watch, record)) continue;
        list_remove(&drive->watches, &watch->link);
        env_timer_stop(env, &watch->timer);
        env_post(env, watch->wake, watch->arg);
    }
}

void coordinator_watch(struct master *master, int64_t id, uint64_t wait_ms,
                       struct outcome_watch *watch) {
    coordinator_follow(master);
    struct drive *drive = find_drive(master, id);
    if (!drive || is_satisfied(watch, drive_record(drive))) {
        env_post(master->env, watch->wake, watch->arg);
        return;
    }
    watch->list = &drive->watches;
    list_push(watch->list, &watch->link);
    env_timer_start(master->env, &watch->timer, wait_ms, on_watch_over, watch);
}

/* Following the docket */

static void dismiss(struct drive *drive) {
    map_remove(&drive->master->coordinator.drives, record_key(&drive->id));
    wake_watches(drive, NULL);
    drive_free(drive);
}

static void count_outcome(struct master *master, const struct transaction_record *record,
                          const struct drive *drive) {
    struct coordinator *coordinator = &master->coordinator;
    if (record->state == DOCKET_COMMITTED) {
        coordinator->commits++;
        if (drive->asked_us)
            histogram_add(&coordinator->commit_latency, env_now_us(master->env) - drive->asked_us);
        return;
    }
    coordinator->aborts[record->cause]++;
    /* These two are routine, and the reason for a conflict may quote a key. */
    if (record->cause != PUKU__TRANSACTION__CAUSE__REQUESTED &&
        record->cause != PUKU__TRANSACTION__CAUSE__CONFLICT && record->tablet_count)
        log_warn("transaction %" PRId64 " was aborted: %s", record->id, record->why);
}

static void follow_one(struct master *master, int64_t id, bool is_inherited) {
    const struct transaction_record *record = docket_find(&master->group.catalog.docket, id);
    struct drive *drive = find_drive(master, id);
    if (!record || docket_has_ended(record->state)) {
        if (record && drive) count_outcome(master, record, drive);
        if (drive) dismiss(drive);
        return;
    }
    if (!drive) {
        drive = drive_new(master, record, is_inherited);
        map_put(&master->coordinator.drives, record_key(&id), drive);
    }
    drive_follow(drive, record);
    wake_watches(drive, record);
}

static void change_term(struct master *master, uint64_t term) {
    struct coordinator *coordinator = &master->coordinator;
    MAP_EACH (entry, &coordinator->drives) dismiss(entry->value);
    coordinator->term = term;
    coordinator->attempts = 0;
    if (!term) return;
    LIST_EACH (record, &master->group.catalog.docket.unfinished, struct transaction_record, link)
        follow_one(master, record->id, true);
}

void coordinator_follow(struct master *master) {
    struct catalog_group *group = &master->group;
    uint64_t term = catalog_group_leads(group) ? raft_group_status(group->raft).term : 0;
    if (term != master->coordinator.term) change_term(master, term);
    if (term)
        VEC_EACH (id, &group->catalog.docket.news) follow_one(master, *id, false);
    group->catalog.docket.news.count = 0;
}

void coordinator_keep_alive(struct master *master, int64_t id) {
    coordinator_follow(master);
    struct drive *drive = find_drive(master, id);
    if (drive) drive_keep_alive(drive);
}

char *coordinator_explain(const struct master *master, int64_t id, struct arena *arena) {
    const struct drive *drive = find_drive(master, id);
    if (!drive || drive->phase == PHASE_OPEN) return NULL;
    if (drive->phase == PHASE_DECIDING || drive->phase == PHASE_ENDING)
        return arena_format(arena, "the masters' log");
    if (drive_trouble(drive)) return arena_format(arena, "%s", drive->trouble);
    VEC_EACH (leg, &drive->legs)
        if (leg->is_due)
            return arena_format(arena, "tablet %s: it is at work",
                                id_format(leg->participant.tablet).text);
    return arena_format(arena, "its turn, behind other commits to its tablets");
}
