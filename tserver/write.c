#include "tserver/write.h"

#include <inttypes.h>

#include "model/sheet.h"
#include "rpc/convert.h"
#include "rpc/status.h"
#include "tserver/alter.h"
#include "tserver/damage.h"
#include "tserver/grants.h"
#include "tserver/meters.h"
#include "tserver/pressure.h"
#include "tserver/transactions.h"

enum {
    MAX_CLIENT_ID = 256,
    MAX_COMMIT_WAIT_MS = 10000, /* A wall clock that is further behind is wrong, and not heeded. */
    PACK_INLINE_BYTES = 16 * 1024, /* Below this, packing costs less than going to a worker. */
};

/* Lives in the call's arena. */
struct write {
    struct rpc_call *call;
    struct tserver *tserver;
    struct id tablet;
    struct entry entry;
    struct schema *layout; /* A reference, while the entry is packed. */
    struct blob *payload;
    uint64_t rows;
};

static Kudu__TabletError__Code blame(const struct error *err) {
    if (err->code == ERR_NOT_FOUND) return KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND;
    return err->code == ERR_CANCELLED ? KUDU__TABLET_ERROR__CODE__TXN_ILLEGAL_STATE
                                      : KUDU__TABLET_ERROR__CODE__UNKNOWN;
}

static void refuse(struct rpc_call *call, struct error *err) {
    if (err->code == ERR_BUSY || err->code == ERR_UNAVAILABLE || err->code == ERR_EXPIRED) {
        rpc_call_fail(call, err);
        return;
    }
    rpc_call_count_refusal(call, err);
    Kudu__WriteReply reply = KUDU__WRITE_REPLY__INIT;
    reply.error = tablet_error_to_pb(blame(err), err, &call->arena);
    error_free(err);
    rpc_call_reply(call, &reply);
}

/* From the request to the log */

/* A client chooses its own id. Under another's, it could read the outcomes of that one's writes, or
 * have them taken for repeats. So each user's ids are set apart. */
static struct slice client_key(struct rpc_call *call) {
    struct slice client = call->id->client;
    if (call->caller->kind != CALLER_USER) return client;
    size_t name_size = strlen(call->caller->name) + 1;
    uint8_t *key = ARENA_NEW(&call->arena, uint8_t, name_size + client.size);
    copy_bytes(key, call->caller->name, name_size);
    copy_bytes(key + name_size, client.data, client.size);
    return slice_of(key, name_size + client.size);
}

static struct error *read_request(struct write *write) {
    const Kudu__WriteRequest *request = write->call->request;
    const struct rpc_request_id *id = write->call->id;
    if (!id_parse(pb_slice(request->tablet_id), &write->tablet))
        return error_new(ERR_NOT_FOUND, "a tablet's id is 32 hex digits");
    if (request->has_transaction_id && request->transaction_id <= 0)
        return error_new(ERR_CANCELLED, "there is no transaction %" PRId64,
                         request->transaction_id);
    if (id && id->client.size > MAX_CLIENT_ID)
        return error_new(ERR_INVALID, "a client's id may have at most %d bytes", MAX_CLIENT_ID);

    write->entry = (struct entry){.kind = ENTRY_WRITE,
                                  .has_id = id != NULL,
                                  .schema = pb_slice(request->schema),
                                  .ops = row_ops_from_pb(request->ops),
                                  .terms.transaction = (uint64_t)request->transaction_id};
    if (id)
        write->entry.id =
            (struct request_id){client_key(write->call), id->sequence, id->first_incomplete};
    return NULL;
}

/* An entry that is too heavy would exhaust the memory of every replica, and again at every restart.
 * An alter may yet come before it, and it may repeat a write from before one. So the table's schema
 * plays no part here: the entry says how heavy a row may be, and apply compares. */
static struct error *pack(void *arg) {
    struct write *write = arg;
    struct entry entry = write->entry;
    struct buffer sheet CLEANUP(buffer_release) = {0};
    struct row_tally tally;
    if (sheet_pack(write->layout, entry.ops, &sheet, &tally)) {
        entry.sheet = buffer_slice(&sheet);
        entry.ops_size = entry.ops.rows.size + entry.ops.indirect.size;
    } else {
        TRY(row_ops_tally(write->layout, entry.ops, &tally));
    }
    uint64_t weight = tally.count * row_weight(write->layout) + tally.string_bytes;
    uint64_t limit = write->tserver->max_write_bytes;
    if (weight > limit)
        return error_new(ERR_INVALID,
                         "the rows of this request would take %" PRIu64
                         " MiB, and the limit is %" PRIu64
                         ": send smaller batches, or raise the server's --memory",
                         weight / MIB + 1, limit / MIB);
    entry.max_row_weight = (limit - tally.string_bytes) / MAX(tally.count, (uint64_t)1);
    write->payload = entry_pack(&entry);
    write->rows = tally.count;
    return NULL;
}

static void propose(void *arg, struct error *err);

/* The replica is looked up afresh, since it may have gone while the entry was packed or waited. */
static struct error *propose_or_wait(struct write *write) {
    struct replica *replica;
    TRY(replica_find(shard_of(write->tserver, write->tablet), write->tablet, true, &replica));
    uint64_t transaction = write->entry.terms.transaction;
    bool is_stranger = transaction && !transactions_admit(replica, transaction, write->call);
    if (is_stranger || transactions_hold(replica)) {
        struct waiter waiter = {write->call, write->payload->size, propose, write};
        return is_stranger ? transactions_enlist(replica, transaction, waiter)
                           : transactions_park(replica, waiter);
    }
    TRY(raft_group_propose(replica->group, blob_whole(write->payload), write->call));
    meters_propose_write(replica, write->call, write->rows);
    blob_unref(write->payload);
    return NULL;
}

static void propose(void *arg, struct error *err) {
    struct write *write = arg;
    if (!err) err = propose_or_wait(write);
    if (!err) return;
    blob_unref(write->payload);
    refuse(write->call, err);
}

static void on_packed(void *arg, struct error *err) {
    schema_unref(((struct write *)arg)->layout);
    propose(arg, err);
}

static struct error *begin(struct write *write) {
    struct shard *shard = shard_of(write->tserver, write->tablet);
    struct replica *replica;
    TRY(replica_find(shard, write->tablet, true, &replica));
    struct row_ops ops = write->entry.ops;
    /* Readers send a write without rows to learn the time. */
    TRY(shard_vet(shard, write->call, ops.rows.size ? RIGHT_WRITE : RIGHT_READ,
                  tablet_spec(replica->tablet)->table_id));
    const Kudu__WriteRequest *request = write->call->request;
    server_heed_client_clock(write->tserver->server, request->propagated_timestamp);
    TRY(alter_check_defined(replica));
    TRY(error_wrap(layout_update(&replica->checked, write->entry.schema), "bad schema"));
    if (ops.rows.size == 0) {
        struct write_result nothing = {.timestamp =
                                           hybrid_clock_now(write->tserver->server->clock)};
        write_answer(write->call, NULL, &nothing);
        return NULL;
    }
    TRY(damage_admit_write(replica));
    TRY(cold_check_stall(replica));
    TRY(raft_group_check_room(replica->group));
    TRY(pressure_admit_write(replica));
    write->layout = schema_ref(replica->checked.schema);
    if (ops.rows.size + ops.indirect.size < PACK_INLINE_BYTES)
        on_packed(write, pack(write));
    else
        env_work(shard->env, LANE_FOREGROUND, pack, on_packed, write);
    return NULL;
}

static void begin_on_shard(void *arg, struct rpc_call *call) {
    struct error *err = begin(arg);
    if (err) refuse(call, err);
}

void write_handle(void *arg, struct rpc_call *call) {
    struct write *write = ARENA_NEW(&call->arena, struct write, 1);
    *write = (struct write){.call = call, .tserver = arg};
    struct error *err = read_request(write);
    if (err)
        refuse(call, err);
    else
        server_dispatch(write->tserver->server, write->tablet, call, begin_on_shard, write);
}

/* From the result to the reply */

void write_abandon(void *arg UNUSED, void *tag) {
    rpc_call_fail(tag,
                  error_new(ERR_UNAVAILABLE,
                            "the leader changed, and the write may or may not have been applied"));
}

static void add_row_errors(Kudu__WriteReply *reply, const struct schema *table,
                           const struct write_result *result, struct arena *arena) {
    reply->n_row_errors = result->error_count;
    reply->row_errors =
        pb_new_list(arena, &kudu__write_reply__row_error__descriptor, result->error_count);
    Kudu__Status *status = NULL; /* Shared by a run of rows that failed alike. */
    for (size_t i = 0; i < result->error_count; i++) {
        const struct row_error *error = &result->errors[i];
        if (i == 0 || error->fault != error[-1].fault || error->column != error[-1].column) {
            struct error *explained = row_error_explain(table, *error);
            status = status_to_pb(explained, arena);
            error_free(explained);
        }
        reply->row_errors[i]->row = (int32_t)error->row;
        reply->row_errors[i]->status = status;
    }
}

static void add_counts(Kudu__WriteReply *reply, const struct write_result *result,
                       struct arena *arena) {
    const uint32_t *done = result->succeeded, *ignored = result->ignored;
    reply->counts = pb_new(arena, &kudu__write_reply__counts__descriptor);
    PB_SET(reply->counts, inserts, done[OP_INSERT] + done[OP_INSERT_IGNORE]);
    PB_SET(reply->counts, upserts, done[OP_UPSERT] + done[OP_UPSERT_IGNORE]);
    PB_SET(reply->counts, updates, done[OP_UPDATE] + done[OP_UPDATE_IGNORE]);
    PB_SET(reply->counts, deletes, done[OP_DELETE] + done[OP_DELETE_IGNORE]);
    PB_SET(reply->counts, inserts_ignored, ignored[OP_INSERT_IGNORE]);
    PB_SET(reply->counts, upserts_ignored, ignored[OP_UPSERT_IGNORE]);
    PB_SET(reply->counts, updates_ignored, ignored[OP_UPDATE_IGNORE]);
    PB_SET(reply->counts, deletes_ignored, ignored[OP_DELETE_IGNORE]);
}

/* Lives in the call's arena. */
struct answer {
    struct rpc_call *call;
    Kudu__WriteReply reply;
    struct timer wait;
};

static void send_answer(void *arg) {
    struct answer *answer = arg;
    rpc_call_reply(answer->call, &answer->reply);
}

/* COMMIT_WAIT: the reply waits until this server's wall clock has passed the write's timestamp. */
static void wait_out_timestamp(void *arg) {
    struct answer *answer = arg;
    struct env *env = answer->call->env;
    uint64_t written_us = timestamp_to_us(answer->reply.timestamp), now_us = env_wall_us(env);
    uint64_t wait_ms = written_us < now_us ? 0 : (written_us - now_us) / 1000 + 2;
    env_timer_start(env, &answer->wait, wait_ms > MAX_COMMIT_WAIT_MS ? 0 : wait_ms, send_answer,
                    answer);
}

void write_answer(struct rpc_call *call, const struct schema *table,
                  const struct write_result *result) {
    if (result->refusal) {
        refuse(call, error_copy(result->refusal));
        return;
    }
    struct answer *answer = ARENA_NEW(&call->arena, struct answer, 1);
    *answer = (struct answer){.call = call, .reply = KUDU__WRITE_REPLY__INIT};
    PB_SET(&answer->reply, timestamp, result->timestamp);
    add_row_errors(&answer->reply, table, result, &call->arena);
    add_counts(&answer->reply, result, &call->arena);
    const Kudu__WriteRequest *request = call->request;
    if (request->consistency == KUDU__WRITE_REQUEST__CONSISTENCY__COMMIT_WAIT)
        env_post(call->env, wait_out_timestamp, answer);
    else
        send_answer(answer);
}
