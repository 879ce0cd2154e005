/* A tablet's leader in transactions, with the test for its master. */
#include "rpc/changes.h"
#include "rpc/consumers.h"
#include "rpc/convert.h"
#include "rpc/inspect.h"
#include "rpc/lake.h"
#include "rpc/lookup.h"
#include "rpc/status.h"
#include "rpc/transactions.h"
#include "server/cluster.h"
#include "tests/unit/tserver/rig.h"
#include "tserver/replica.h"

#define VERDICT(name) PUKU__PREPARE_REPLY__VERDICT__##name
#define STATE(name) PUKU__TRANSACTION__STATE__##name

static struct {
    struct budget budget;
    Puku__StageTerms terms;
    Puku__Transaction__State state; /* Of every transaction. */
    uint64_t commit;
    bool is_slow;
    struct rpc_call *held; /* The Enlist that it has been slow to answer. */
    size_t enlistments;
} master;

static void answer_enlist(struct rpc_call *call, bool is_open) {
    Puku__EnlistReply reply = PUKU__ENLIST_REPLY__INIT;
    reply.terms = is_open ? &master.terms : NULL;
    reply.refusal = is_open ? NULL : "it has ended";
    rpc_call_reply(call, &reply);
}

static void handle_enlist(void *arg UNUSED, struct rpc_call *call) {
    master.enlistments++;
    if (master.is_slow)
        master.held = call;
    else
        answer_enlist(call, master.state == STATE(OPEN));
}

static void handle_inquiry(void *arg UNUSED, struct rpc_call *call) {
    Puku__InquireTransactionsReply reply = PUKU__INQUIRE_TRANSACTIONS_REPLY__INIT;
    reply.n_fates = ((const Puku__InquireTransactionsRequest *)call->request)->n_ids;
    reply.fates = pb_new_list(&call->arena, &puku__inquire_transactions_reply__fate__descriptor,
                              reply.n_fates);
    for (size_t i = 0; i < reply.n_fates; i++) {
        reply.fates[i]->state = master.state;
        if (master.commit) PB_SET(reply.fates[i], commit, master.commit);
    }
    rpc_call_reply(call, &reply);
}

static uint64_t now(const struct rig *rig) {
    return hybrid_clock_now(rig->tserver->server->clock);
}

/* The first of its masters is not there. */
static void introduce_masters(struct rig *rig) {
    struct raft_members masters = {2, .index = 1};
    masters.items[0] = (struct raft_member){{{1}}, {"server", 1}, .voter = true};
    masters.items[1] = (struct raft_member){{{2}}, {"master", 7051}, .voter = true};
    assert_true(cluster_learn_masters(rig->tserver->server, &masters));
    rig->tserver->server->level = LEVEL_TRANSACTIONS;
}

static int set_up_with_master(void **state) {
    static const struct rpc_handler handlers[] = {{&RPC_ENLIST, handle_enlist},
                                                  {&RPC_INQUIRE_TRANSACTIONS, handle_inquiry}};
    set_up(state);
    struct rig *rig = *state;
    memset(&master, 0, sizeof master);
    master.budget.limit = MIB;
    master.state = STATE(OPEN);
    master.terms = (Puku__StageTerms)PUKU__STAGE_TERMS__INIT;
    master.terms.mode = PUKU__TRANSACTION__MODE__SNAPSHOT;
    master.terms.start = now(rig);
    struct env *env = sim_boot(sim_add_machine(rig->sim, "master", 1));
    struct rpc_server *server = rpc_server_new(env, &master.budget);
    sim_keep(env, server);
    rpc_server_add(server, handlers, COUNT_OF(handlers), 0, NULL);
    assert_ok(rpc_server_listen(server, &(struct address){"master", 7051}));
    rpc_server_serve(server);
    introduce_masters(rig);
    return 0;
}

/* Calls that overlap */

struct pending {
    struct rig *rig;
    bool is_answered;
    void *reply;
    struct error *err;
};

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct pending *pending = arg;
    struct arena *arena = &pending->rig->arena;
    pending->is_answered = true;
    pending->err = err;
    if (err) return;
    struct buffer bytes CLEANUP(buffer_release) = {0};
    pb_encode(reply->message, &bytes);
    assert_ok(pb_decode(((const ProtobufCMessage *)reply->message)->descriptor,
                        arena_copy(arena, buffer_slice(&bytes)), arena, &pending->reply));
}

static struct pending *send_call(struct rig *rig, const struct rpc_method *method,
                                 const void *request) {
    struct pending *pending = ARENA_NEW(&rig->arena, struct pending, 1);
    *pending = (struct pending){.rig = rig};
    rpc_channel_call(rig->channel, method, request, (struct rpc_options){0}, on_reply, pending);
    return pending;
}

static struct error *await(struct pending *pending) {
    assert_true(sim_run_until(pending->rig->sim, &pending->is_answered, 20000));
    return pending->err;
}

static void *reply_of(struct pending *pending) {
    assert_ok(await(pending));
    return pending->reply;
}

/* With 0, an ordinary write. Each changes the row. */
static struct pending *send_write(struct rig *rig, int64_t transaction, int64_t key) {
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    uint64_t value = now(rig);
    row_writer_add(&writer, rig->schema, OP_UPSERT,
                   (struct cell[]){cell_of(slice_of(&key, 8)), cell_of(slice_of(&value, 8))});
    struct buffer schema CLEANUP(buffer_release) = {0};
    schema_to_wire(rig->schema, &schema);
    Kudu__WriteRequest request = KUDU__WRITE_REQUEST__INIT;
    request.tablet_id = pb_hex_id(tablet, &rig->arena);
    PB_SET(&request, schema, pb_bytes(buffer_slice(&schema)));
    request.ops = row_ops_to_pb(row_writer_ops(&writer), &rig->arena);
    if (transaction) PB_SET(&request, transaction_id, transaction);
    return send_call(rig, &RPC_WRITE, &request);
}

static uint64_t written_at(struct pending *write) {
    const Kudu__WriteReply *reply = reply_of(write);
    assert_ok(tablet_error_from_pb(reply->error));
    return reply->timestamp;
}

/* Neither of Kudu's clients retries after these. */
static void assert_not_open(struct pending *write) {
    const Kudu__TabletError *error = ((Kudu__WriteReply *)reply_of(write))->error;
    assert_non_null(error);
    assert_int_equal(error->code, KUDU__TABLET_ERROR__CODE__TXN_ILLEGAL_STATE);
    assert_int_equal(error->status->code, KUDU__STATUS__CODE__INVALID_ARGUMENT);
}

static struct pending *send_prepare(struct rig *rig, int64_t transaction, uint64_t attempt) {
    Puku__PrepareRequest request = PUKU__PREPARE_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet);
    request.id = transaction;
    request.attempt = attempt;
    request.terms = &master.terms;
    return send_call(rig, &RPC_PREPARE_TRANSACTION, &request);
}

static const Puku__PrepareReply *prepare(struct rig *rig, int64_t transaction, uint64_t attempt) {
    return reply_of(send_prepare(rig, transaction, attempt));
}

static uint64_t write_and_prepare(struct rig *rig) {
    written_at(send_write(rig, 1, 7));
    const Puku__PrepareReply *vote = prepare(rig, 1, 1);
    assert_int_equal(vote->verdict, VERDICT(PREPARED));
    return vote->timestamp;
}

static void release(struct rig *rig, int64_t transaction, uint64_t attempt) {
    Puku__ReleaseRequest request = PUKU__RELEASE_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet);
    request.id = transaction;
    request.attempt = attempt;
    assert_ok(call(rig, &RPC_RELEASE_TRANSACTION, &request, NULL));
}

static struct error *finish(struct rig *rig, int64_t transaction, uint64_t attempt,
                            uint64_t commit) {
    Puku__FinishRequest request = PUKU__FINISH_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet);
    request.id = transaction;
    request.attempt = attempt;
    if (commit) PB_SET(&request, commit, commit);
    return call(rig, &RPC_FINISH_TRANSACTION, &request, NULL);
}

static struct replica *replica_of(struct rig *rig) {
    struct replica *replica = NULL;
    assert_ok(replica_find_even_sealed(shard_of(rig->tserver, tablet), tablet, true, &replica));
    return replica;
}

static struct tablet *stored(struct rig *rig) {
    return replica_of(rig)->tablet;
}

/* With 0, of the latest rows. */
static Kudu__NewScan *new_scan(struct rig *rig, uint64_t snapshot) {
    Kudu__NewScan *scan = pb_new(&rig->arena, &kudu__new_scan__descriptor);
    scan->tablet_id = pb_hex_id(tablet, &rig->arena);
    if (snapshot) PB_SET(scan, read_mode, KUDU__NEW_SCAN__READ_MODE__SNAPSHOT);
    if (snapshot) PB_SET(scan, snapshot_timestamp, snapshot);
    return scan;
}

static struct pending *send_scan(struct rig *rig, uint64_t snapshot) {
    Kudu__ScanRequest request = KUDU__SCAN_REQUEST__INIT;
    request.new_scan = new_scan(rig, snapshot);
    return send_call(rig, &RPC_SCAN, &request);
}

static int64_t rows_of(struct pending *scan) {
    const Kudu__ScanReply *reply = reply_of(scan);
    assert_ok(tablet_error_from_pb(reply->error));
    return reply->rows ? reply->rows->row_count : 0;
}

static struct pending *send_feed_call(struct rig *rig, uint64_t from, bool in_snapshot) {
    Puku__ReadChangesRequest request = PUKU__READ_CHANGES_REQUEST__INIT;
    request.tablet_id = pb_hex_id(tablet, &rig->arena);
    request.from = pb_new(&rig->arena, &puku__change_position__descriptor);
    request.from->timestamp = from;
    if (in_snapshot) PB_SET(request.from, in_snapshot, true);
    return send_call(rig, &RPC_READ_CHANGES, &request);
}

/* The tests */

static void test_every_reader_waits_for_a_prepared_transaction(void **state) {
    struct rig *rig = *state;
    uint64_t prepared = write_and_prepare(rig), commit = prepared + 1;
    assert_ok(finish(rig, 2, 0, 0)); /* So the last entry is above the commit. */
    assert_int_equal(rows_of(send_scan(rig, commit)), 0);

    Kudu__ChecksumRequest checksum = KUDU__CHECKSUM_REQUEST__INIT;
    checksum.new_scan = new_scan(rig, commit + 1);
    Puku__LookupRequest lookup = PUKU__LOOKUP_REQUEST__INIT;
    lookup.tablet_id = pb_hex_id(tablet, &rig->arena);
    lookup.keys = (ProtobufCBinaryData[]){pb_bytes(slice_of("\x80\0\0\0\0\0\0\7", 8))};
    lookup.n_keys = 1;
    Puku__ConfirmReadRequest confirm = PUKU__CONFIRM_READ_REQUEST__INIT;
    Puku__ProbeChangesRequest probe = PUKU__PROBE_CHANGES_REQUEST__INIT;
    confirm.tablet_id = probe.tablet_id = pb_id(&tablet);
    PB_SET(&probe, since, prepared);
    struct pending *reads[] = {
        send_scan(rig, 0),
        send_scan(rig, commit + 1),
        send_call(rig, &RPC_CHECKSUM, &checksum),
        send_call(rig, &RPC_LOOKUP, &lookup),
        send_call(rig, &RPC_CONFIRM_READ, &confirm),
        send_call(rig, &RPC_PROBE_CHANGES, &probe),
        send_feed_call(rig, prepared, false),
        send_feed_call(rig, commit + 1, true),
    };
    sim_run_for(rig->sim, 500);
    for (size_t i = 0; i < COUNT_OF(reads); i++)
        if (reads[i]->is_answered) FAIL("read %zu has not waited", i);

    assert_ok(finish(rig, 1, 1, commit));
    assert_int_equal(rows_of(reads[0]), 1);
    assert_int_equal(rows_of(reads[1]), 1);
    assert_int_equal(((Kudu__ChecksumReply *)reply_of(reads[2]))->rows, 1);
    assert_int_equal(((Puku__LookupReply *)reply_of(reads[3]))->found.data[0], 1);
    assert_int_equal(((Puku__ConfirmReadReply *)reply_of(reads[4]))->index,
                     tablet_stats(stored(rig)).applied.index);
    assert_true(((Puku__ProbeChangesReply *)reply_of(reads[5]))->changed);
    assert_non_null(((Puku__ReadChangesReply *)reply_of(reads[6]))->events);
    assert_non_null(((Puku__ReadChangesReply *)reply_of(reads[7]))->events);
    assert_int_equal(rows_of(send_scan(rig, commit)), 0);
}

static void test_writes_and_seals_wait_for_it_but_not_for_long(void **state) {
    struct rig *rig = *state;
    uint64_t commit = write_and_prepare(rig) + timestamp_from_us(60000000);
    assert_fails(await(send_write(rig, 0, 8)), ERR_BUSY, "waiting for a transaction");
    assert_fails(alter(rig, 2, 2, 1), ERR_BUSY, "waiting for a transaction");
    assert_fails(await(send_scan(rig, 0)), ERR_BUSY, "a transaction to finish its commit");

    Puku__TabletRequest request = PUKU__TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet);
    struct pending *write = send_write(rig, 0, 8);
    sim_run_for(rig->sim, 100);
    struct pending *seal = send_call(rig, &RPC_SEAL_TABLET, &request);
    sim_run_for(rig->sim, 100);
    assert_false(write->is_answered || seal->is_answered);
    assert_ok(finish(rig, 1, 1, commit));
    assert_true(written_at(write) > commit);
    assert_ok(await(seal));
    assert_int_equal(prepare(rig, 2, 2)->verdict, VERDICT(REFUSED));
    assert_ok(finish(rig, 2, 2, 0));
}

static void test_a_late_enlistment_opens_no_stage(void **state) {
    struct rig *rig = *state;
    master.is_slow = true;
    struct pending *write = send_write(rig, 1, 7);
    sim_run_for(rig->sim, 100);
    assert_ok(finish(rig, 1, 1, prepare(rig, 1, 1)->timestamp + 1));
    answer_enlist(master.held, true);
    assert_not_open(write);
    sim_run_for(rig->sim, 100);
    assert_false(tablet_has_stages(stored(rig)));

    master.is_slow = false;
    master.state = STATE(COMMITTED);
    assert_not_open(send_write(rig, 1, 7));
    assert_not_open(send_write(rig, -1, 7));
}

static void test_writes_enlist_once_and_then_keep_the_transaction_alive(void **state) {
    struct rig *rig = *state;
    struct pending *writes[] = {send_write(rig, 1, 1), send_write(rig, 1, 2)};
    for (size_t i = 0; i < COUNT_OF(writes); i++) written_at(writes[i]);
    written_at(send_write(rig, 1, 3));
    assert_int_equal(master.enlistments, 1);
    sim_run_for(rig->sim, 5000);
    written_at(send_write(rig, 1, 4));
    sim_run_for(rig->sim, 100);
    assert_int_equal(master.enlistments, 2);
    assert_int_equal(rows_of(send_scan(rig, 0)), 0);
    assert_int_equal(shard_of(rig->tserver, tablet)->parties.stages, 1);
}

static void test_each_prepare_gets_its_verdict(void **state) {
    struct rig *rig = *state;
    written_at(send_write(rig, 2, 7));
    uint64_t prepared = write_and_prepare(rig);
    assert_int_equal(prepare(rig, 1, 1)->timestamp, prepared);
    assert_int_equal(prepare(rig, 2, 2)->occupant, 1);
    release(rig, 1, 1);
    assert_int_equal(prepare(rig, 1, 1)->verdict, VERDICT(STALE));
    assert_not_open(send_write(rig, 1, 8));
    assert_ok(finish(rig, 1, 3, prepare(rig, 1, 3)->timestamp + 1));
    assert_int_equal(prepare(rig, 1, 3)->verdict, VERDICT(STALE));
    assert_int_equal(prepare(rig, 2, 4)->verdict, VERDICT(CONFLICT));
}

static void test_only_a_prepare_that_is_at_work_is_pending(void **state) {
    struct rig *rig = *state;
    struct sim_disk *disk = sim_disk_at(rig->machine, "/data");
    sim_set_disk_state(disk, SIM_DISK_SYNCS_HANG);
    assert_fails(await(send_prepare(rig, 1, 1)), ERR_UNAVAILABLE, "slow to reach a majority");
    sim_set_disk_state(disk, SIM_DISK_SOUND);
    assert_int_equal(prepare(rig, 1, 1)->verdict, VERDICT(PREPARED));
    assert_ok(finish(rig, 1, 1, 0));

    Puku__TabletRequest flush = PUKU__TABLET_REQUEST__INIT;
    flush.tablet_id = pb_id(&tablet);
    written_at(send_write(rig, 2, 5));
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    assert_ok(call(rig, &RPC_FLUSH, &flush, NULL));
    sim_delays(rig->sim)->job_us = 20000;
    struct pending *slow = send_prepare(rig, 2, 2);
    while (!replica_of(rig)->apply && !slow->is_answered) sim_run_for(rig->sim, 1);
    sim_set_disk_state(disk, SIM_DISK_HUNG); /* For less than it takes to be found out. */
    assert_int_equal(((Puku__PrepareReply *)reply_of(slow))->verdict, VERDICT(PENDING));
    sim_set_disk_state(disk, SIM_DISK_SOUND);
    assert_int_equal(prepare(rig, 2, 2)->verdict, VERDICT(CONFLICT));
}

static void test_a_leader_asks_about_the_stages_that_nobody_ends(void **state) {
    struct rig *rig = *state;
    written_at(send_write(rig, 2, 8));
    uint64_t prepared = write_and_prepare(rig);
    master.state = STATE(COMMITTING);
    sim_crash(rig->machine, SIM_KILL);
    boot(rig);
    introduce_masters(rig);
    sim_run_for(rig->sim, 15000);
    assert_int_equal(tablet_prepared(stored(rig)), prepared);

    master.state = STATE(COMMITTED);
    master.commit = prepared + 1;
    sim_run_for(rig->sim, 15000);
    assert_false(tablet_has_stages(stored(rig)));
    assert_int_equal(tablet_stats(stored(rig)).live_rows, 1); /* The other was never prepared. */

    master.state = STATE(OPEN);
    master.commit = 0;
    written_at(send_write(rig, 3, 9));
    master.state = STATE(ABORTED);
    sim_run_for(rig->sim, 15000);
    assert_false(tablet_has_stages(stored(rig)));
    assert_int_equal(tablet_stats(stored(rig)).live_rows, 1);
}

static void test_a_write_after_the_masters_probe_is_a_conflict(void **state) {
    struct rig *rig = *state;
    Puku__ProbeRequest probe = PUKU__PROBE_REQUEST__INIT;
    PB_SET(&probe, timestamp, master.terms.start = now(rig) + timestamp_from_us(900000));
    const Puku__ProbeReply *reply = reply_of(send_call(rig, &RPC_PROBE, &probe));
    written_at(send_write(rig, 0, 7));
    written_at(send_write(rig, 1, 7));
    assert_int_equal(prepare(rig, 1, 1)->verdict, VERDICT(CONFLICT));
    assert_true(reply->timestamp >= master.terms.start);
}

static void test_a_commit_below_the_start_is_no_conflict_however_late_it_comes(void **state) {
    struct rig *rig = *state;
    uint64_t commit = write_and_prepare(rig) + 1;
    master.terms.start = commit + 1;
    struct pending *write = send_write(rig, 2, 7);
    sim_run_for(rig->sim, 100);
    assert_ok(finish(rig, 1, 1, commit));
    written_at(write);
    assert_int_equal(prepare(rig, 2, 2)->verdict, VERDICT(PREPARED));
}

static void test_bad_orders_reach_no_log(void **state) {
    struct rig *rig = *state;
    uint64_t index = tablet_stats(stored(rig)).applied.index;
    assert_fails(await(send_prepare(rig, 0, 1)), ERR_INVALID, "transactions count from 1");
    assert_fails(await(send_prepare(rig, 1, 0)), ERR_INVALID, "attempts count from 1");
    assert_fails(finish(rig, 1, 1, UINT64_MAX), ERR_INVALID, "no clock");
    rig->tserver->server->level = LEVEL_RANGES;
    assert_fails(await(send_prepare(rig, 1, 1)), ERR_UNAVAILABLE, "needs 4 for transactions");
    assert_int_equal(tablet_stats(stored(rig)).applied.index, index);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up_with_master, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_every_reader_waits_for_a_prepared_transaction),
        TEST(test_writes_and_seals_wait_for_it_but_not_for_long),
        TEST(test_a_late_enlistment_opens_no_stage),
        TEST(test_writes_enlist_once_and_then_keep_the_transaction_alive),
        TEST(test_each_prepare_gets_its_verdict),
        TEST(test_only_a_prepare_that_is_at_work_is_pending),
        TEST(test_a_leader_asks_about_the_stages_that_nobody_ends),
        TEST(test_a_write_after_the_masters_probe_is_a_conflict),
        TEST(test_a_commit_below_the_start_is_no_conflict_however_late_it_comes),
        TEST(test_bad_orders_reach_no_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
