#include "master/transactions/drive.h"

#include <inttypes.h>

#include "base/log.h"

enum {
    ATTEMPT_BITS = 40,   /* Below the term, in an attempt's number. */
    TAKEOVER_MS = 5000,  /* At least this long is left to clients to find a new leader. */
    OVERSLEPT_MS = 1000, /* A timer as late as this shows that the master was paused. */
    REPROPOSE_MS = 100,
    LEAST_PATIENCE_MS = 120000, /* With tablets that cannot be prepared. */
    CALM_MS = 35000, /* Without trouble, which ends a spell of it. No call takes as long. */
    MAX_REST_MS = 4000,
};

static uint64_t now_of(const struct drive *drive) {
    return env_now_ms(drive->master->env);
}

static void enter(struct drive *drive, enum phase phase) {
    struct coordinator *coordinator = &drive->master->coordinator;
    if (drive->phase == PHASE_QUEUED) list_remove(&coordinator->queue, &drive->turn);
    if (phase == PHASE_QUEUED) list_push(&coordinator->queue, &drive->turn);
    if (phase == PHASE_QUEUED || drive->phase == PHASE_QUEUED) turns_review(drive->master);
    env_timer_stop(drive->master->env, &drive->timer);
    drive->phase = phase;
    drive->phase_number = ++coordinator->phases;
}

static void start_timer(struct drive *drive, uint64_t delay_ms, task_fn *fire) {
    env_timer_start(drive->master->env, &drive->timer, delay_ms, fire, drive);
}

static uint64_t next_attempt(struct coordinator *coordinator) {
    return coordinator->term << ATTEMPT_BITS | ++coordinator->attempts;
}

/* Proposing. The docket tells what came of it; or this master stops leading, and the drive goes. */

static void on_applied(void *arg UNUSED, struct error *err) {
    error_free(err);
}

/* Only in the drive's own term: in any between, another master may have released its tablets. */
static bool propose(struct drive *drive, struct buffer *command) {
    struct catalog_group *group = &drive->master->group;
    bool is_current =
        group->raft && raft_group_status(group->raft).term == drive->master->coordinator.term;
    struct error *err = is_current
                            ? catalog_group_propose(group, buffer_slice(command), on_applied, NULL)
                            : error_new(ERR_NOT_LEADER, "this master no longer leads");
    bool is_proposed = !err;
    log_failure(LOG_DEBUG, err, "could not move transaction %" PRId64 " on", drive->id);
    buffer_release(command);
    return is_proposed;
}

static bool propose_abort(struct drive *drive, Puku__Transaction__Cause cause, const char *why) {
    struct buffer command = {0};
    command_abort_transaction(drive->id, cause, why, &command);
    return propose(drive, &command);
}

/* While it is open */

static void expire(void *arg) {
    struct drive *drive = arg;
    if (now_of(drive) - drive->timer.due_ms >= OVERSLEPT_MS) {
        start_timer(drive, TAKEOVER_MS, expire);
        return;
    }
    char *why AUTO_FREE = xformat("nothing kept it alive for %" PRIu32 " ms",
                                  drive_record(drive)->charter.timeout_ms);
    if (!propose_abort(drive, PUKU__TRANSACTION__CAUSE__EXPIRED, why))
        start_timer(drive, REPROPOSE_MS, expire);
}

void drive_keep_alive(struct drive *drive) {
    if (drive->phase == PHASE_OPEN)
        start_timer(drive, drive_record(drive)->charter.timeout_ms, expire);
}

/* Attempts */

static void take_participants(struct drive *drive) {
    const struct transaction_record *record = drive_record(drive);
    size_t index = 0;
    MAP_EACH (entry, &record->participants) {
        if (index == drive->legs.count) VEC_PUSH(&drive->legs, (struct leg){.is_due = false});
        drive->legs.items[index++].participant = *(const struct participant *)entry->value;
    }
    drive->revision = record->revision;
}

static void enqueue(void *arg) {
    take_participants(arg);
    enter(arg, PHASE_QUEUED);
}

void drive_prepare(struct drive *drive) {
    enter(drive, PHASE_PREPARING);
    drive->attempt = next_attempt(&drive->master->coordinator);
    drive->prepared = 0;
    VEC_EACH (leg, &drive->legs)
        if (!leg->participant.is_left_out) turns_hold(drive, leg);
    round_start(drive);
}

void drive_give_up_attempt(struct drive *drive) {
    drive->failures++;
    enter(drive, PHASE_RELEASING);
    round_start(drive);
}

/* The first failure is most often a change of leaders. After that, the tablets get time of their
 * own between attempts. */
static void rest(struct drive *drive) {
    enter(drive, PHASE_RESTING);
    unsigned failures = MIN(drive->failures, 16U);
    start_timer(drive, failures <= 1 ? 0 : MIN(25 << failures, MAX_REST_MS), enqueue);
}

const char *drive_trouble(const struct drive *drive) {
    return now_of(drive) - drive->trouble_ms < CALM_MS ? drive->trouble : NULL;
}

void drive_note_trouble(struct drive *drive, struct id tablet, const char *format, ...) {
    struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_format(&text, "tablet %s: ", id_format(tablet).text);
    buffer_vformat(&text, format, args);
    va_end(args);
    uint64_t now_ms = now_of(drive);
    if (!drive_trouble(drive)) drive->spell_ms = now_ms;
    free(drive->trouble);
    drive->trouble = (char *)text.data;
    drive->trouble_ms = now_ms;

    if (drive->phase >= PHASE_FINISHING) return;
    uint64_t patience_ms =
        MAX(drive_record(drive)->charter.timeout_ms, (uint32_t)LEAST_PATIENCE_MS);
    if (now_ms - drive->spell_ms < patience_ms) return;
    char *why AUTO_FREE = xformat("it waited %" PRIu64 " s for %s",
                                  (now_ms - drive->spell_ms) / 1000, drive->trouble);
    if (propose_abort(drive, PUKU__TRANSACTION__CAUSE__UNREACHED, why)) drive->spell_ms = now_ms;
}

/* Deciding. Once a commit is proposed, only the docket may end this phase. */

void drive_refuse(struct drive *drive, Puku__Transaction__Cause cause, const char *why) {
    enter(drive, PHASE_DECIDING);
    if (!propose_abort(drive, cause, why)) drive_give_up_attempt(drive);
}

static void decide(struct drive *drive) {
    enter(drive, PHASE_DECIDING);
    struct buffer command = {0};
    command_decide_transaction(drive->id, drive->revision, drive->prepared, &command);
    if (!propose(drive, &command)) drive_give_up_attempt(drive);
}

static void end(void *arg) {
    struct drive *drive = arg;
    enter(drive, PHASE_ENDING);
    struct buffer command = {0};
    command_end_transaction(drive->id, &command);
    if (!propose(drive, &command)) start_timer(drive, REPROPOSE_MS, end);
}

void drive_end_round(struct drive *drive) {
    if (drive->phase == PHASE_PREPARING)
        decide(drive);
    else if (drive->phase == PHASE_RELEASING)
        rest(drive);
    else
        end(drive);
}

/* Following the docket */

static void follow_committing(struct drive *drive, const struct transaction_record *record) {
    if (drive->phase == PHASE_OPEN) {
        drive->asked_us = env_now_us(drive->master->env);
        enqueue(drive);
    }
    if (drive->revision == record->revision) return;
    /* A decision that is in the log is of the old revision, and so will do nothing. */
    if (drive->phase == PHASE_PREPARING || drive->phase == PHASE_DECIDING)
        drive_give_up_attempt(drive);
    else if (drive->phase == PHASE_QUEUED)
        enqueue(drive);
}

void drive_follow(struct drive *drive, const struct transaction_record *record) {
    if (record->state == DOCKET_COMMITTING) follow_committing(drive, record);
    if (docket_is_undecided(record->state) || drive->phase >= PHASE_FINISHING) return;
    free(drive->trouble);
    drive->trouble = NULL;
    take_participants(drive);
    enter(drive, PHASE_FINISHING);
    round_start(drive);
}

/* Any of its tablets may be prepared for it, under an attempt of an earlier term. */
static void inherit(struct drive *drive, const struct transaction_record *record) {
    drive->attempt = next_attempt(&drive->master->coordinator);
    take_participants(drive);
    VEC_EACH (leg, &drive->legs) turns_hold(drive, leg);
    if (record->state == DOCKET_COMMITTING) drive_give_up_attempt(drive);
}

struct drive *drive_new(struct master *master, const struct transaction_record *record,
                        bool is_inherited) {
    struct drive *drive = NEW(struct drive, master, record->id, .phase = PHASE_OPEN);
    uint32_t least_ms = is_inherited ? TAKEOVER_MS : 0;
    if (record->state == DOCKET_OPEN)
        start_timer(drive, MAX(record->charter.timeout_ms, least_ms), expire);
    else if (is_inherited)
        inherit(drive, record);
    return drive;
}

void drive_free(struct drive *drive) {
    enter(drive, PHASE_ENDING);
    VEC_EACH (leg, &drive->legs) turns_let_go(drive, leg);
    VEC_RELEASE(&drive->legs);
    free(drive->trouble);
    free(drive);
}
