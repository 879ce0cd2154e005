#include <inttypes.h>

#include "master/ops/transactions.h"
#include "master/transactions/clocks.h"

enum { MAX_WAIT_MS = 10000 };

/* Describing */

static uint64_t ms_since(uint64_t timestamp, uint64_t now) {
    return timestamp_to_us(now - MIN(now, timestamp)) / 1000;
}

Puku__Transaction *transaction_to_pb(const struct master *master,
                                     const struct transaction_record *record, struct arena *arena) {
    const struct charter *charter = &record->charter;
    uint64_t now = hybrid_clock_now(master->server->clock);
    Puku__Transaction *pb = pb_new(arena, &puku__transaction__descriptor);
    pb->id = record->id;
    pb->state = (Puku__Transaction__State)record->state;
    pb->mode = charter->mode;
    pb->start = record->start;
    pb->timeout_ms = charter->timeout_ms;
    pb->owner = arena_text(arena, slice_of_text(charter->owner));
    if (charter->label[0]) pb->label = arena_text(arena, slice_of_text(charter->label));
    if (record->commit) PB_SET(pb, commit, record->commit);
    if (record->cause) PB_SET(pb, cause, record->cause);
    if (record->why) pb->why = arena_text(arena, slice_of_text(record->why));
    pb->tablets = record->tablet_count;
    pb->age_ms = ms_since(record->begun, now);
    pb->in_state_ms = ms_since(record->since, now);
    return pb;
}

char *transaction_describe_closed(const Puku__Transaction *transaction, const char *lead,
                                  struct arena *arena) {
    const ProtobufCEnumValue *state = protobuf_c_enum_descriptor_get_value(
        &puku__transaction__state__descriptor, (int)transaction->state);
    return arena_format(arena, "transaction ID %" PRId64 " is not open: %s%s%s%s", transaction->id,
                        lead, state ? state->name : "unknown", transaction->why ? "; " : "",
                        transaction->why ?: "");
}

struct error *transaction_find_owned(const struct master *master, int64_t id, const char *user,
                                     const struct transaction_record **record) {
    const struct docket *docket = &master->group.catalog.docket;
    *record = docket_find(docket, id);
    if (!*record)
        return error_new(ERR_NOT_FOUND, "transaction ID %" PRId64 " not found%s", id,
                         id > 0 && id <= docket->last_id ? ": its outcome is forgotten" : "");
    if (user && strcmp(user, (*record)->charter.owner) != 0)
        return error_new(ERR_DENIED, "not authorized: transaction %" PRId64 " is another user's",
                         id);
    return NULL;
}

/* An errand: check, propose if there is anything to change, wait if asked to, answer. */

struct errand *errand_new(struct request *request, enum errand_verb verb) {
    struct errand *errand = ARENA_NEW(request->arena, struct errand, 1);
    errand->request = request;
    errand->verb = verb;
    errand->charter = (struct charter){PUKU__TRANSACTION__MODE__SNAPSHOT,
                                       request->master->coordinator.default_timeout_ms,
                                       .owner = request->call->user, .label = ""};
    errand->latest_start = TIMESTAMP_NEVER;
    errand->is_admin = request_may(request, RIGHT_ADMIN_ALL, NULL);
    return errand;
}

static struct error *find(const struct errand *errand, const struct transaction_record **record) {
    return transaction_find_owned(errand->request->master, errand->id,
                                  errand->is_admin ? NULL : errand->charter.owner, record);
}

static void answer(void *arg) {
    struct errand *errand = arg;
    struct request *request = errand->request;
    const struct transaction_record *record;
    struct error *err = find(errand, &record);
    errand->done(errand, err ? NULL : transaction_to_pb(request->master, record, request->arena),
                 err);
}

static void await_outcome(struct errand *errand) {
    struct master *master = errand->request->master;
    uint64_t now_ms = env_now_ms(master->env), deadline_ms = errand->request->call->deadline_ms;
    uint64_t wait_ms = MIN(errand->wait_ms, (uint64_t)MAX_WAIT_MS);
    wait_ms = MIN(wait_ms, (deadline_ms - MIN(deadline_ms, now_ms)) / 4 * 3);
    if (!wait_ms) {
        answer(errand);
        return;
    }
    errand->watch =
        (struct outcome_watch){answer, errand, .wants_end = errand->verb == ERRAND_ABORT};
    coordinator_watch(master, errand->id, wait_ms, &errand->watch);
}

static const struct transaction_record *find_labelled(const struct errand *errand) {
    return docket_find_label(&errand->request->master->group.catalog.docket, errand->charter.owner,
                             errand->charter.label);
}

/* The clocks are exchanged twice: to put the start above all writes so far, and then later writes
 * above it. */
static bool must_tie_start(const struct errand *errand) {
    return errand->verb == ERRAND_BEGIN && errand->is_kudus;
}

static void on_applied(void *arg, struct error *err) {
    struct errand *errand = arg;
    if (err) {
        errand->done(errand, NULL, err);
        return;
    }
    if (errand->verb == ERRAND_BEGIN) {
        const struct transaction_record *labelled = find_labelled(errand);
        errand->id =
            labelled ? labelled->id : errand->request->master->group.catalog.docket.last_id;
    }
    if (must_tie_start(errand))
        clocks_exchange(errand->request->master, answer, errand);
    else
        await_outcome(errand);
}

static struct error *plan_begin(struct errand *errand, struct buffer *command) {
    struct master *master = errand->request->master;
    TRY(level_require(master->server, LEVEL_TRANSACTIONS, "transactions"));
    const struct transaction_record *labelled = find_labelled(errand);
    if (labelled) {
        errand->id = labelled->id;
        coordinator_keep_alive(master, errand->id);
        return NULL;
    }
    TRY(docket_check_room(&master->group.catalog.docket, errand->charter.owner));
    command_begin_transaction(&errand->charter, errand->latest_start, command);
    return NULL;
}

/* Leaves command empty if nothing is to change. */
static struct error *plan(struct errand *errand, struct buffer *command) {
    if (errand->verb == ERRAND_BEGIN) return plan_begin(errand, command);
    const struct transaction_record *record;
    TRY(find(errand, &record));
    switch (errand->verb) {
    case ERRAND_GET: return NULL;
    case ERRAND_KEEP_ALIVE:
        coordinator_keep_alive(errand->request->master, errand->id);
        return NULL;
    case ERRAND_COMMIT:
        if (record->state == DOCKET_OPEN) command_commit_transaction(errand->id, command);
        return NULL;
    case ERRAND_ABORT:
        if (docket_is_undecided(record->state))
            command_abort_transaction(errand->id, PUKU__TRANSACTION__CAUSE__REQUESTED,
                                      arena_format(errand->request->arena, "user \"%s\" aborted it",
                                                   errand->charter.owner),
                                      command);
        return NULL;
    default: return error_new(ERR_UNSUPPORTED, "verb %d is not known", errand->verb);
    }
}

static void carry_out(void *arg) {
    struct errand *errand = arg;
    struct buffer command CLEANUP(buffer_release) = {0};
    struct error *err = plan(errand, &command);
    if (!err && command.size)
        err = catalog_group_propose(&errand->request->master->group, buffer_slice(&command),
                                    on_applied, errand);
    if (err)
        errand->done(errand, NULL, err);
    else if (!command.size)
        await_outcome(errand);
}

void errand_run(struct errand *errand) {
    if (must_tie_start(errand))
        clocks_exchange(errand->request->master, carry_out, errand);
    else
        carry_out(errand);
}
