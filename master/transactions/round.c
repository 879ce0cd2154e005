/* One call to each of a transaction's tablets, repeated until it is answered. */
#include "master/transactions/drive.h"
#include "master/transactions/records.h"
#include "rpc/transactions.h"

enum {
    SILENCE_MS = 2000, /* Of one tablet, for which the others stay prepared. */
    MAX_SILENCE_MS = 6000,
    CALL_TIMEOUT_MS = 30000,
    /* After this an abort is left to the tablet, which asks about its stages when it is back. */
    ABORT_PATIENCE_MS = 30000,
    LEAST_PAUSE_MS = 5,
    MAX_PAUSE_MS = 500,
};

struct call {
    struct master *master;
    int64_t id;
    uint64_t phase_number;
    size_t leg;
};

/* It grows, so that a tablet that is only slow gets through. */
static uint64_t silence_ms(const struct drive *drive) {
    return MIN((uint64_t)SILENCE_MS * (1 + drive->failures), (uint64_t)MAX_SILENCE_MS);
}

const struct address *round_find_leader(const struct master *master,
                                        const struct tablet_record *tablet) {
    int leader = roster_leader(&master->roster, tablet);
    if (leader < 0) return NULL;
    const struct tserver_entry *server =
        roster_find(&master->roster, tablet->replicas[leader].server);
    return can_take_orders(server, env_now_ms(master->env)) ? &server->address : NULL;
}

/* What comes of a call. Each of these may end the round. */

static void call_due_legs(void *arg);

static void settle(struct drive *drive, struct leg *leg) {
    leg->is_due = false;
    if (drive->phase != PHASE_PREPARING) turns_let_go(drive, leg);
    if (--drive->due_count == 0) drive_end_round(drive);
}

static void call_later(struct drive *drive, struct leg *leg, uint64_t retry_ms) {
    struct env *env = drive->master->env;
    leg->retry_ms = retry_ms;
    if (!timer_pending(&drive->timer) || drive->timer.due_ms > retry_ms)
        env_timer_start(env, &drive->timer, retry_ms - MIN(retry_ms, env_now_ms(env)),
                        call_due_legs, drive);
}

static void fail(struct drive *drive, struct leg *leg, const char *why) {
    uint64_t now_ms = env_now_ms(drive->master->env), silent_ms = now_ms - leg->heard_ms;
    drive_note_trouble(drive, leg->participant.tablet, "%s", why);
    turns_note_failure(drive, leg);
    bool aborts = drive->phase == PHASE_FINISHING && !drive_record(drive)->commit;
    if (drive->phase == PHASE_PREPARING && silent_ms >= silence_ms(drive)) {
        drive_give_up_attempt(drive);
    } else if (aborts && silent_ms >= ABORT_PATIENCE_MS) {
        settle(drive, leg);
    } else {
        call_later(drive, leg,
                   now_ms + MIN(LEAST_PAUSE_MS + silent_ms / 16, (uint64_t)MAX_PAUSE_MS));
    }
}

static void take_verdict(struct drive *drive, struct leg *leg, const Puku__PrepareReply *reply) {
    struct master *master = drive->master;
    switch (reply->verdict) {
    case PUKU__PREPARE_REPLY__VERDICT__PREPARED:
        hybrid_clock_pass(master->server->clock, reply->timestamp);
        drive->prepared = MAX(drive->prepared, reply->timestamp);
        settle(drive, leg);
        break;
    case PUKU__PREPARE_REPLY__VERDICT__CONFLICT:
        drive_refuse(drive, PUKU__TRANSACTION__CAUSE__CONFLICT,
                     reply->why ?: "another has changed its rows");
        break;
    case PUKU__PREPARE_REPLY__VERDICT__REFUSED:
        /* A tablet is sealed only after the docket has had word of its drop. */
        drive_refuse(drive, PUKU__TRANSACTION__CAUSE__REFUSED,
                     reply->why ?: "a tablet cannot take its rows");
        break;
    case PUKU__PREPARE_REPLY__VERDICT__PENDING:
        leg->heard_ms = env_now_ms(master->env);
        call_later(drive, leg, leg->heard_ms + LEAST_PAUSE_MS);
        break;
    case PUKU__PREPARE_REPLY__VERDICT__OCCUPIED:
        fail(drive, leg, "it is prepared for another transaction");
        break;
    default:
        drive_note_trouble(drive, leg->participant.tablet, "it has seen a later attempt");
        drive_give_up_attempt(drive);
    }
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct call *call AUTO_FREE = arg;
    struct drive *drive = map_get(&call->master->coordinator.drives, record_key(&call->id));
    if (drive && drive->phase_number == call->phase_number) {
        struct leg *leg = &drive->legs.items[call->leg];
        if (err)
            fail(drive, leg, err->text);
        else if (drive->phase == PHASE_PREPARING)
            take_verdict(drive, leg, reply->message);
        else
            settle(drive, leg);
    }
    error_free(err);
}

/* Calling */

static void send_to(struct drive *drive, struct leg *leg, const struct address *leader,
                    const struct rpc_method *method, const void *request, uint64_t timeout_ms) {
    leg->retry_ms = UINT64_MAX;
    rpc_channel_call(master_channel(drive->master, leader), method, request,
                     (struct rpc_options){.timeout_ms = timeout_ms}, on_reply,
                     NEW(struct call, drive->master, drive->id, drive->phase_number,
                         (size_t)(leg - drive->legs.items)));
}

static void send_prepare(struct drive *drive, struct leg *leg, const struct address *leader) {
    const struct transaction_record *record = drive_record(drive);
    Puku__StageTerms terms = PUKU__STAGE_TERMS__INIT;
    terms.start = record->start;
    terms.mode = record->charter.mode;
    terms.overwrites = leg->participant.overwrites;
    Puku__PrepareRequest request = PUKU__PREPARE_REQUEST__INIT;
    request.tablet_id = pb_id(&leg->participant.tablet);
    request.id = drive->id;
    request.attempt = drive->attempt;
    request.terms = &terms;
    hybrid_clock_pass(drive->master->server->clock, record->start);
    request.timestamp = hybrid_clock_now(drive->master->server->clock);
    send_to(drive, leg, leader, &RPC_PREPARE_TRANSACTION, &request, silence_ms(drive));
}

static void send_release(struct drive *drive, struct leg *leg, const struct address *leader) {
    Puku__ReleaseRequest request = PUKU__RELEASE_REQUEST__INIT;
    request.tablet_id = pb_id(&leg->participant.tablet);
    request.id = drive->id;
    request.attempt = drive->attempt;
    send_to(drive, leg, leader, &RPC_RELEASE_TRANSACTION, &request, CALL_TIMEOUT_MS);
}

static void send_finish(struct drive *drive, struct leg *leg, const struct address *leader) {
    uint64_t commit = drive_record(drive)->commit;
    Puku__FinishRequest request = PUKU__FINISH_REQUEST__INIT;
    request.tablet_id = pb_id(&leg->participant.tablet);
    request.id = drive->id;
    request.attempt = drive->attempt;
    if (commit && !leg->participant.is_left_out) PB_SET(&request, commit, commit);
    send_to(drive, leg, leader, &RPC_FINISH_TRANSACTION, &request, CALL_TIMEOUT_MS);
}

static void call_leg(struct drive *drive, struct leg *leg) {
    const struct tablet_record *tablet =
        map_get(&drive->master->group.catalog.tablets, id_slice(&leg->participant.tablet));
    const struct address *leader = tablet ? round_find_leader(drive->master, tablet) : NULL;
    if (!tablet && drive->phase != PHASE_PREPARING)
        settle(drive, leg);
    else if (!leader)
        fail(drive, leg, "it has no leader");
    else if (drive->phase == PHASE_PREPARING)
        send_prepare(drive, leg, leader);
    else if (drive->phase == PHASE_RELEASING)
        send_release(drive, leg, leader);
    else
        send_finish(drive, leg, leader);
}

static void call_due_legs(void *arg) {
    struct drive *drive = arg;
    uint64_t now_ms = env_now_ms(drive->master->env), phase_number = drive->phase_number;
    for (size_t i = 0; i < drive->legs.count && drive->phase_number == phase_number; i++) {
        struct leg *leg = &drive->legs.items[i];
        if (!leg->is_due || leg->retry_ms == UINT64_MAX) continue;
        if (leg->retry_ms <= now_ms)
            call_leg(drive, leg);
        else
            call_later(drive, leg, leg->retry_ms);
    }
}

/* Only a tablet that it holds can have been asked to prepare, but any may have a stage. */
void round_start(struct drive *drive) {
    uint64_t now_ms = env_now_ms(drive->master->env);
    drive->due_count = 0;
    VEC_EACH (leg, &drive->legs) {
        leg->is_due = leg->has_tenure || drive->phase == PHASE_FINISHING;
        leg->retry_ms = leg->heard_ms = now_ms;
        drive->due_count += leg->is_due;
    }
    if (drive->due_count)
        call_due_legs(drive);
    else
        drive_end_round(drive);
}
