/* The Lookup call. It is confirmed as a scan of the latest rows is, and keeps no state. */
#include "storage/lookup.h"

#include "base/nowait.h"
#include "model/widening.h"
#include "rpc/lookup.h"
#include "rpc/status.h"
#include "storage/cold.h"
#include "tserver/alter.h"
#include "tserver/damage.h"
#include "tserver/meters.h"
#include "tserver/scan/internal.h"

enum {
    MAX_REPLY_BYTES = 8 << 20,
    MAX_CELLS_ON_LOOP = 256, /* Some tens of microseconds of work. */
};

/* Lives in the call's arena. */
struct lookup {
    enum { LOOKUP_CONFIRM, LOOKUP_READ, LOOKUP_ANSWER } next;
    struct rpc_call *call;
    struct shard *shard;
    struct id id;
    struct tablet *tablet; /* These two are references, from the confirmation on. */
    struct schema *schema;
    struct lookup_spec spec;
    const struct column *given_as; /* As in struct scan_spec. */

    struct batch rows;
    uint8_t found[LOOKUP_MAX_KEYS / 8];
    size_t answered;
    size_t charged;
    struct turn turn;
};

static void lookup_resume(void *arg, struct error *err);

static struct budget *calls_budget(const struct lookup *lookup) {
    return &lookup->shard->tserver->server->calls;
}

static struct error *read_request(struct lookup *lookup) {
    const Puku__LookupRequest *request = lookup->call->request;
    if (!id_parse(pb_slice(request->tablet_id), &lookup->id))
        return error_new(ERR_NOT_FOUND, "a tablet's id is 32 hex digits");
    if (request->n_keys == 0 || request->n_keys > LOOKUP_MAX_KEYS)
        return error_new(ERR_INVALID, "a lookup takes 1 to %d keys, not %zu", LOOKUP_MAX_KEYS,
                         request->n_keys);
    struct slice *keys = ARENA_NEW(&lookup->call->arena, struct slice, request->n_keys);
    for (size_t i = 0; i < request->n_keys; i++) {
        keys[i] = pb_slice(request->keys[i]);
        if (i > 0 && slice_compare(keys[i - 1], keys[i]) >= 0)
            return error_new(ERR_INVALID, "key %zu of a lookup is not above the one before", i);
    }
    lookup->spec = (struct lookup_spec){.keys = keys, .key_count = request->n_keys};
    return NULL;
}

static struct error *confirm(struct lookup *lookup) {
    struct replica *replica;
    TRY(replica_find(lookup->shard, lookup->id, true, &replica));
    TRY(replica_vet(replica, lookup->call));
    const Puku__LookupRequest *request = lookup->call->request;
    server_heed_client_clock(lookup->shard->tserver->server, request->propagated_timestamp);
    TRY(scan_admit(lookup->shard));
    TRY(cold_check_stall(replica));
    raft_group_read(replica->group, NULL, scan_confirm_deadline_ms(lookup->shard, lookup->call),
                    lookup_resume, lookup);
    return NULL;
}

/* The rows are charged until they are a reply, which is charged until it is sent. So a client that
 * reads no replies is soon told "too busy". */
static struct error *read_rows(struct lookup *lookup, size_t max_bytes) {
    struct lookup_spec *spec = &lookup->spec;
    struct budget *calls = calls_budget(lookup);
    spec->max_bytes = MIN(calls->limit / 8, max_bytes);
    TRY(scan_reserve(lookup->shard, spec->max_bytes));
    batch_clear(&lookup->rows);
    memset(lookup->found, 0, sizeof lookup->found);
    struct error *err =
        tablet_lookup(lookup->tablet, spec, &lookup->rows, lookup->found, &lookup->answered);
    size_t held = spec->max_bytes + lookup->charged;
    lookup->charged = err ? 0 : batch_size(&lookup->rows);
    budget_charge(calls, lookup->charged);
    budget_refund(calls, held);
    return err;
}

static struct error *read_on_loop(void *arg) {
    return read_rows(arg, NOWAIT_MAX_BYTES);
}

static struct error *read_on_worker(void *arg) {
    struct lookup *lookup = arg;
    size_t most = lookup->turn.is_held ? turn_bytes(lookup->shard) : SIZE_MAX;
    return read_rows(lookup, MIN(most, (size_t)MAX_REPLY_BYTES));
}

/* Only now are names looked up, since only now has the replica surely applied each finished alter.
 */
static struct error *prepare(struct lookup *lookup) {
    const Puku__LookupRequest *request = lookup->call->request;
    struct lookup_spec *spec = &lookup->spec;
    struct replica *replica;
    TRY(replica_find(lookup->shard, lookup->id, false, &replica));
    TRY(alter_check_defined(replica));
    lookup->tablet = tablet_ref(replica->tablet);
    spec->schema = lookup->schema = tablet_schema(replica->tablet);
    size_t *columns;
    TRY(scan_projection_read(request->projection, request->n_projection, spec->schema,
                             &lookup->call->arena, &columns));
    spec->columns = columns;
    spec->column_count = request->n_projection;
    lookup->given_as = scan_projection_outdated(request->projection, columns, spec->column_count,
                                                spec->schema, &lookup->call->arena);
    batch_init(&lookup->rows, spec->schema, columns, spec->column_count);
    return NULL;
}

static struct error *narrow_rows(struct lookup *lookup) {
    for (size_t i = 0; i < lookup->rows.column_count; i++) {
        const struct column *column = &lookup->given_as[i];
        struct vector *vector = &lookup->rows.columns[i], wide CLEANUP(vector_release) = *vector;
        vector_init(vector, column->physical, column->nullable);
        TRY(vector_append_narrowed(vector, &wide, column));
    }
    return NULL;
}

static void reply_with_rows(struct lookup *lookup) {
    struct rpc_call *call = lookup->call;
    struct sidecars sidecars CLEANUP(sidecars_release) = {0};
    Puku__LookupReply reply = PUKU__LOOKUP_REPLY__INIT;
    PB_SET(&reply, answered, (uint32_t)lookup->answered);
    PB_SET(&reply, found, pb_bytes(slice_of(lookup->found, bitmap_size(lookup->answered))));
    PB_SET(&reply, timestamp, hybrid_clock_now(lookup->shard->tserver->server->clock));
    meters_end_scan(lookup->shard, lookup->id, call, lookup->rows.row_count, lookup->charged,
                    env_now_us(lookup->shard->env));
    reply.rows = column_block_pack(&lookup->rows, &call->arena, &sidecars);
    batch_release(&lookup->rows);
    sidecars_attach(&sidecars, call);
    rpc_call_reply(call, &reply);
}

/* Consumes err. */
static void refuse(struct lookup *lookup, struct error *err) {
    struct rpc_call *call = lookup->call;
    bool is_damage = lookup->tablet && error_is_damage(err);
    if (lookup->tablet) lake_failure_make_final(err);
    Kudu__TabletError__Code code = scan_blame(err, KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC);
    if (is_damage) {
        struct replica *replica = replica_holding(lookup->shard, lookup->id, lookup->tablet);
        damage_in_rows(replica, err);
        if (damage_can_be_passed_by(replica)) code = KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND;
    }
    batch_release(&lookup->rows);
    if (err->code == ERR_BUSY) {
        rpc_call_fail(call, err);
        return;
    }
    rpc_call_count_refusal(call, err);
    Puku__LookupReply reply = PUKU__LOOKUP_REPLY__INIT;
    reply.error = tablet_error_to_pb(code, err, &call->arena);
    error_free(err);
    rpc_call_reply(call, &reply);
}

static void lookup_finish(struct lookup *lookup, struct error *err) {
    struct tablet *tablet = lookup->tablet; /* The answer frees lookup. */
    turn_end(&lookup->turn, err);
    if (!err && lookup->given_as) err = narrow_rows(lookup);
    schema_unref(lookup->schema);
    if (lookup->charged) budget_refund(calls_budget(lookup), lookup->charged);
    if (err)
        refuse(lookup, err);
    else
        reply_with_rows(lookup);
    tablet_unref(tablet);
}

static void hand_over(void *arg, struct error *err) {
    struct lookup *lookup = arg;
    if (err)
        lookup_finish(lookup, err);
    else
        env_work(lookup->shard->env, LANE_FOREGROUND, read_on_worker, lookup_resume, lookup);
}

/* False if a worker has taken it on. */
static bool read_or_hand_over(struct lookup *lookup, struct error **err) {
    size_t cells = lookup->spec.key_count * (lookup->spec.column_count + 1);
    if (cells <= MAX_CELLS_ON_LOOP && nowait_run(read_on_loop, lookup, err) &&
        (*err || lookup->answered == lookup->spec.key_count))
        return true;
    if (tablet_has_cold_files(lookup->tablet))
        turn_await(lookup->shard, &lookup->turn, hand_over, lookup);
    else
        hand_over(lookup, NULL);
    return false;
}

static void lookup_resume(void *arg, struct error *err) {
    struct lookup *lookup = arg;
    if (err) lookup->next = LOOKUP_ANSWER;
    switch (lookup->next++) {
    case LOOKUP_CONFIRM:
        err = confirm(lookup);
        if (err) lookup_finish(lookup, err);
        break;
    case LOOKUP_READ:
        err = prepare(lookup);
        if (err || read_or_hand_over(lookup, &err)) lookup_finish(lookup, err);
        break;
    case LOOKUP_ANSWER: lookup_finish(lookup, err); break;
    }
}

static void begin_on_shard(void *arg, struct rpc_call *call UNUSED) {
    lookup_resume(arg, NULL);
}

void lookup_handle(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    struct lookup *lookup = ARENA_NEW(&call->arena, struct lookup, 1);
    lookup->call = call;
    struct error *err = read_request(lookup);
    if (err) {
        refuse(lookup, err);
        return;
    }
    lookup->shard = shard_of(tserver, lookup->id);
    server_dispatch(tserver->server, lookup->id, call, begin_on_shard, lookup);
}
