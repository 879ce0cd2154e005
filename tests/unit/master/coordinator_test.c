/* Real masters commit transactions on scripted tablets, which keep the rules of transactions.proto
 * and fail the test if the masters do not. */
#include "master/state.h"
#include "rpc/inspect.h"
#include "rpc/transactions.h"
#include "tests/unit/master/cluster.h"

enum { TABLETS = 4, MAX_ID = 512 };
enum mood { WILLING, MUTE, SLOW, CONFLICTING };
enum fate { UNTOUCHED, STAGED, COMMITTED, ABORTED };

static struct script {
    struct id id;
    enum mood mood;
    int64_t prepared_id;
    uint64_t prepared_attempt, prepared_at, fence, last_commit;
    size_t prepares;
    enum fate fates[MAX_ID];
    uint64_t commits[MAX_ID];
} scripts[TABLETS];

static struct id table_id;

/* The tablets */

static struct script *script_of(ProtobufCBinaryData id) {
    for (size_t i = 0; i < TABLETS; i++)
        if (slice_equal(id_slice(&scripts[i].id), pb_slice(id))) return &scripts[i];
    FAIL("no such tablet");
}

static Puku__PrepareReply__Verdict vote(struct script *script, const Puku__PrepareRequest *in) {
    if (in->attempt <= script->fence) return PUKU__PREPARE_REPLY__VERDICT__STALE;
    if (script->prepared_id && script->prepared_id != in->id)
        return PUKU__PREPARE_REPLY__VERDICT__OCCUPIED;
    if (script->mood == SLOW) return PUKU__PREPARE_REPLY__VERDICT__PENDING;
    if (script->mood == CONFLICTING) return PUKU__PREPARE_REPLY__VERDICT__CONFLICT;
    assert_in_range(script->fates[in->id], UNTOUCHED, STAGED);
    assert_true(in->timestamp > in->terms->start);
    if (!script->prepared_id) /* Its clock runs a second ahead. */
        script->prepared_at =
            MAX(in->timestamp + timestamp_from_us(1000000), script->last_commit + 1);
    script->prepared_id = in->id;
    script->prepared_attempt = MAX(script->prepared_attempt, in->attempt);
    script->fates[in->id] = STAGED;
    script->prepares++;
    return PUKU__PREPARE_REPLY__VERDICT__PREPARED;
}

static void release(struct script *script, const Puku__ReleaseRequest *in) {
    script->fence = MAX(script->fence, in->attempt);
    if (script->prepared_id == in->id && script->prepared_attempt <= in->attempt)
        script->prepared_id = 0;
}

static void finish(struct script *script, const Puku__FinishRequest *in) {
    enum fate fate = in->has_commit ? COMMITTED : ABORTED;
    script->fence = MAX(script->fence, in->attempt);
    if (script->fates[in->id] > STAGED) {
        assert_true(script->fates[in->id] == fate && script->commits[in->id] == in->commit);
        return;
    }
    if (in->has_commit) {
        assert_true(script->prepared_id == in->id && in->commit > script->prepared_at);
        script->last_commit = in->commit;
    }
    script->fates[in->id] = fate;
    script->commits[in->id] = in->commit;
    if (script->prepared_id == in->id) script->prepared_id = 0;
}

static void on_transaction(void *arg UNUSED, struct rpc_call *call) {
    const Puku__PrepareRequest *prepare = call->request;
    struct script *script = script_of(prepare->tablet_id); /* All three start with it. */
    if (script->mood == MUTE) {
        rpc_call_fail(call, error_new(ERR_UNAVAILABLE, "it has no quorum"));
        return;
    }
    Puku__PrepareReply reply = PUKU__PREPARE_REPLY__INIT;
    if (call->method == &RPC_PREPARE_TRANSACTION) reply.verdict = vote(script, prepare);
    if (call->method == &RPC_RELEASE_TRANSACTION) release(script, call->request);
    if (call->method == &RPC_FINISH_TRANSACTION) finish(script, call->request);
    PB_SET(&reply, timestamp, script->prepared_at);
    reply.why = "key 7 has changed";
    rpc_call_reply(call, call->method == &RPC_PREPARE_TRANSACTION ? &reply : NULL);
}

static void make_table(struct cluster *cluster) {
    cluster->on_transaction = on_transaction;
    cluster_create(cluster, "t", TABLETS);
    const struct catalog *catalog = &cluster->masters[cluster_leader(cluster)]->group.catalog;
    const struct table *table = map_get(&catalog->tables_by_name, slice_of_text("t"));
    table_id = table->id;
    for (size_t i = 0; i < TABLETS; i++)
        scripts[i] = (struct script){.id = table->tablets.items[i]->id};
}

static int set_up(void **state) {
    cluster_set_up(state);
    make_table(*state);
    return 0;
}

/* The client */

static Puku__EnlistReply *enlist(struct cluster *cluster, int64_t id, size_t tablet) {
    Puku__EnlistRequest request = PUKU__ENLIST_REQUEST__INIT;
    request.id = id;
    request.tablet_id = pb_id(&scripts[tablet].id);
    Puku__EnlistReply *reply;
    assert_ok(cluster_call(cluster, &RPC_ENLIST, &request, &reply));
    return reply;
}

/* It writes to each tablet whose bit is set. */
static int64_t begin(struct cluster *cluster, unsigned tablets, uint32_t timeout_ms) {
    Puku__BeginTransactionRequest request = PUKU__BEGIN_TRANSACTION_REQUEST__INIT;
    if (timeout_ms) PB_SET(&request, timeout_ms, timeout_ms);
    Puku__Transaction *reply;
    assert_ok(cluster_call(cluster, &RPC_BEGIN_TRANSACTION, &request, &reply));
    assert_in_range(reply->id, 1, MAX_ID - 1);
    for (size_t i = 0; i < TABLETS; i++)
        if (tablets >> i & 1)
            assert_int_equal(enlist(cluster, reply->id, i)->terms->start, reply->start);
    return reply->id;
}

static Puku__Transaction *ask(struct cluster *cluster, const struct rpc_method *method, int64_t id,
                              uint32_t wait_ms) {
    Puku__TransactionRequest request = PUKU__TRANSACTION_REQUEST__INIT;
    PB_SET(&request, id, id);
    PB_SET(&request, wait_ms, wait_ms);
    Puku__Transaction *reply;
    assert_ok(cluster_call(cluster, method, &request, &reply));
    return reply;
}

static enum docket_state commit(struct cluster *cluster, int64_t id, uint32_t wait_ms) {
    return (enum docket_state)ask(cluster, &RPC_COMMIT_TRANSACTION, id, wait_ms)->state;
}

static enum docket_state state_of(struct cluster *cluster, int64_t id) {
    return (enum docket_state)ask(cluster, &RPC_GET_TRANSACTION, id, 0)->state;
}

static void assert_aborted(struct cluster *cluster, int64_t id, Puku__Transaction__Cause cause,
                           const char *phrase) {
    const Puku__Transaction *reply = ask(cluster, &RPC_ABORT_TRANSACTION, id, 1000);
    assert_int_equal(reply->state, DOCKET_ABORTED);
    assert_int_equal(reply->cause, cause);
    assert_non_null(strstr(reply->why, phrase));
}

/* Tests */

static void test_a_commit_waits_for_no_timer(void **state) {
    struct cluster *cluster = *state;
    int64_t ids[] = {begin(cluster, 0x3, 0), begin(cluster, 0x6, 0), begin(cluster, 0x6, 0)};
    *sim_delays(cluster->sim) = (struct sim_delays){1, 1, 1, 1};
    uint64_t started_us = sim_now_us(cluster->sim);
    commit(cluster, ids[0], 0);
    commit(cluster, ids[1], 0);
    assert_int_equal(commit(cluster, ids[2], 3000), DOCKET_COMMITTED);
    assert_in_range(sim_now_us(cluster->sim) - started_us, 0, 4000);
    assert_int_equal(scripts[1].prepares, 3);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(ask(cluster, &RPC_GET_TRANSACTION, ids[i], 0)->commit,
                         scripts[1].commits[ids[i]]);
    assert_non_null(strstr(enlist(cluster, ids[0], 0)->refusal, "not open: COMMITTED"));
    assert_non_null(strstr(enlist(cluster, 99, 0)->refusal, "not found"));
}

static void test_an_overwrite_reaches_tablets_that_were_not_written(void **state) {
    struct cluster *cluster = *state;
    Puku__OverwriteTableRequest request = PUKU__OVERWRITE_TABLE_REQUEST__INIT;
    request.table_id = pb_id(&table_id);
    request.id = begin(cluster, 0x1, 0);
    assert_fails(cluster_call(cluster, &RPC_OVERWRITE_TABLE, &request, NULL), ERR_INVALID, "first");
    request.id = begin(cluster, 0, 0);
    assert_ok(cluster_call(cluster, &RPC_OVERWRITE_TABLE, &request, NULL));
    assert_true(enlist(cluster, request.id, 0)->terms->overwrites);
    assert_int_equal(commit(cluster, request.id, 3000), DOCKET_COMMITTED);
    for (size_t i = 0; i < TABLETS; i++) assert_int_equal(scripts[i].fates[request.id], COMMITTED);
}

static void test_a_conflict_frees_every_tablet(void **state) {
    struct cluster *cluster = *state;
    scripts[2].mood = CONFLICTING;
    int64_t id = begin(cluster, 0xf, 0);
    assert_int_equal(commit(cluster, id, 3000), DOCKET_ABORTING);
    assert_aborted(cluster, id, PUKU__TRANSACTION__CAUSE__CONFLICT, "key 7");
    for (size_t i = 0; i < TABLETS; i++)
        assert_true(scripts[i].fates[id] == ABORTED && !scripts[i].prepared_id);
}

static void test_a_mute_tablet_holds_up_the_others_once(void **state) {
    struct cluster *cluster = *state;
    int64_t first = begin(cluster, 0x3, 0), second = begin(cluster, 0x6, 0);
    int64_t patient = begin(cluster, 0x2, 600000), bystander = begin(cluster, 0x5, 0);
    scripts[1].mood = MUTE;
    commit(cluster, first, 0);
    commit(cluster, second, 0);
    commit(cluster, patient, 0);
    assert_int_equal(commit(cluster, bystander, 3000), DOCKET_COMMITTED);
    sim_run_for(cluster->sim, 60000);
    assert_true(scripts[0].prepares == 2 && scripts[2].prepares == 1);

    Puku__ListTransactionsReply *list;
    assert_ok(cluster_call(cluster, &RPC_LIST_TRANSACTIONS, NULL, &list));
    assert_true(list->n_transactions == 3 && strstr(list->transactions[0]->waits_for, "no quorum"));
    assert_string_equal(list->transactions[0]->tables[0], "t");
    Puku__InspectReply *check;
    assert_ok(cluster_call(cluster, &RPC_INSPECT,
                           &(Puku__InspectRequest)PUKU__INSPECT_REQUEST__INIT, &check));
    assert_int_equal(check->n_stuck_commits, 3);

    sim_run_for(cluster->sim, 100000);
    assert_aborted(cluster, first, PUKU__TRANSACTION__CAUSE__UNREACHED, "no quorum");
    assert_aborted(cluster, second, PUKU__TRANSACTION__CAUSE__UNREACHED, "does not answer");
    scripts[1].mood = WILLING;
    assert_int_equal(commit(cluster, patient, 3000), DOCKET_COMMITTED);
}

static void test_a_slow_tablet_is_not_a_dead_one(void **state) {
    struct cluster *cluster = *state;
    scripts[1].mood = SLOW;
    int64_t id = begin(cluster, 0x3, 1000), apart = begin(cluster, 0x4, 0);
    assert_int_equal(commit(cluster, id, 100), DOCKET_COMMITTING);
    assert_int_equal(commit(cluster, apart, 100), DOCKET_COMMITTED);
    sim_run_for(cluster->sim, 10000);
    scripts[1].mood = WILLING;
    assert_int_equal(commit(cluster, id, 100), DOCKET_COMMITTED);
    assert_int_equal(scripts[0].prepares, 1);
}

static void test_a_wide_commit_is_not_overtaken(void **state) {
    struct cluster *cluster = *state;
    int64_t ids[] = {begin(cluster, 0x1, 0), begin(cluster, 0x3, 0), begin(cluster, 0x2, 0)};
    scripts[0].mood = SLOW;
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(commit(cluster, ids[i], 100), DOCKET_COMMITTING);
    scripts[0].mood = WILLING;
    assert_int_equal(commit(cluster, ids[2], 1000), DOCKET_COMMITTED);
    assert_in_range(scripts[1].commits[ids[1]], 1, scripts[1].commits[ids[2]]);
}

static void test_only_an_abandoned_transaction_expires(void **state) {
    struct cluster *cluster = *state;
    int64_t kept = begin(cluster, 0x1, 1000), written = begin(cluster, 0x1, 1000);
    int64_t watched = begin(cluster, 0x1, 1000);
    for (size_t i = 0; i < 5; i++) {
        sim_run_for(cluster->sim, 600);
        ask(cluster, &RPC_KEEP_TRANSACTION_ALIVE, kept, 0);
        assert_non_null(enlist(cluster, written, 0)->terms);
        state_of(cluster, watched);
    }
    assert_aborted(cluster, watched, PUKU__TRANSACTION__CAUSE__EXPIRED, "1000 ms");
    assert_int_equal(scripts[0].fates[watched], ABORTED);

    for (size_t i = 0; i < MASTERS; i++) sim_crash(cluster->machines[i], SIM_POWER_CUT);
    sim_run_for(cluster->sim, 10000);
    cluster_boot_all(cluster);
    assert_int_equal(commit(cluster, kept, 3000), DOCKET_COMMITTED);
    sim_run_for(cluster->sim, 5000);
    assert_aborted(cluster, written, PUKU__TRANSACTION__CAUSE__EXPIRED, "alive");
}

static void test_bad_requests(void **state) {
    struct cluster *cluster = *state;
    Puku__BeginTransactionRequest bad[3];
    for (size_t i = 0; i < COUNT_OF(bad); i++) puku__begin_transaction_request__init(&bad[i]);
    PB_SET(&bad[0], mode, 9);
    PB_SET(&bad[1], timeout_ms, 99);
    bad[2].label = "\xff";
    assert_fails(cluster_call(cluster, &RPC_BEGIN_TRANSACTION, &bad[0], NULL), ERR_INVALID,
                 "mode 9");
    assert_fails(cluster_call(cluster, &RPC_BEGIN_TRANSACTION, &bad[1], NULL), ERR_INVALID,
                 "99 ms");
    assert_fails(cluster_call(cluster, &RPC_BEGIN_TRANSACTION, &bad[2], NULL), ERR_INVALID,
                 "UTF-8");
    assert_fails(cluster_call(cluster, &RPC_COMMIT_TRANSACTION, NULL, NULL), ERR_INVALID, "named");

    Puku__EnlistRequest request = PUKU__ENLIST_REQUEST__INIT;
    request.id = begin(cluster, 0, 0);
    request.tablet_id = pb_id(&table_id);
    assert_fails(cluster_call(cluster, &RPC_ENLIST, &request, NULL), ERR_UNAVAILABLE, "dropped");
    request.user = "mallory";
    assert_fails(cluster_call(cluster, &RPC_ENLIST, &request, NULL), ERR_DENIED, "another user's");
    Puku__InquireTransactionsRequest inquiry = PUKU__INQUIRE_TRANSACTIONS_REQUEST__INIT;
    PB_SET(&inquiry, cluster_id, pb_id(&table_id));
    assert_fails(cluster_call(cluster, &RPC_INQUIRE_TRANSACTIONS, &inquiry, NULL), ERR_INVALID,
                 "another cluster");
}

static void test_any_master_serves_kudus_clients(void **state) {
    struct cluster *cluster = *state;
    for (size_t i = 0; i < MASTERS; i++) {
        Kudu__BeginTxnReply *begun;
        Kudu__TxnReply *reply;
        assert_ok(cluster_ask(cluster, i, &RPC_KUDU_BEGIN_TXN, NULL, &begun));
        assert_true(!begun->error && begun->timeout_ms == 30000);
        assert_string_equal(ask(cluster, &RPC_GET_TRANSACTION, begun->id, 0)->owner, "ada");
        enlist(cluster, begun->id, 0);
        Kudu__TxnRequest request = KUDU__TXN_REQUEST__INIT;
        PB_SET(&request, id, begun->id);
        assert_ok(cluster_ask(cluster, i, &RPC_KUDU_COMMIT_TXN, &request, &reply));
        sim_run_for(cluster->sim, 200);
        assert_ok(cluster_ask(cluster, i, &RPC_KUDU_GET_TXN_STATE, &request, &reply));
        assert_true(reply->state == DOCKET_COMMITTED &&
                    reply->commit_timestamp == scripts[0].last_commit);
        assert_ok(cluster_ask(cluster, i, &RPC_KUDU_ABORT_TXN, &request, &reply));
        assert_int_equal(reply->error->status->code, KUDU__STATUS__CODE__ILLEGAL_STATE);
        request.id += 100;
        assert_ok(cluster_ask(cluster, i, &RPC_KUDU_KEEP_TXN_ALIVE, &request, &reply));
        assert_int_equal(reply->error->status->code, KUDU__STATUS__CODE__INVALID_ARGUMENT);
    }
}

/* Or a write after the Begin could lie below the start, and be lost without a conflict. */
static void test_a_start_that_is_not_told_parts_all_servers_clocks(void **state) {
    struct cluster *cluster = *state;
    struct fake_tserver *ahead = &cluster->tservers[0], *lagging = &cluster->tservers[1];
    sim_pause(cluster->tservers[2].machine, true);
    for (size_t i = 0; i < MASTERS; i++) {
        uint64_t written = ahead->clock = timestamp_from_us(env_wall_us(ahead->env) + 5000000);
        Kudu__BeginTxnReply *begun;
        assert_ok(cluster_ask(cluster, i, &RPC_KUDU_BEGIN_TXN, NULL, &begun));
        uint64_t then = lagging->clock;
        assert_in_range(ask(cluster, &RPC_GET_TRANSACTION, begun->id, 0)->start, written + 1, then);
    }
}

/* Within a few milliseconds of the commits, the leader dies, freezes or loses its peers. */
static void strike(struct cluster *cluster, struct random *random) {
    size_t leader = cluster_leader(cluster);
    struct sim_machine *machine = cluster->machines[leader];
    sim_run_for(cluster->sim, random_below(random, 12));
    uint64_t how = random_below(random, 3);
    if (how == 0) sim_crash(machine, SIM_POWER_CUT);
    if (how == 1) sim_pause(machine, true);
    for (size_t i = 0; how == 2 && i < MASTERS; i++)
        if (i != leader) sim_cut_link(machine, cluster->machines[i]);
    sim_run_for(cluster->sim, 2000 + random_below(random, 1000));
    for (size_t i = 0; i < TABLETS; i++) scripts[i].mood = WILLING;
    sim_heal(cluster->sim);
    if (how == 0) cluster_boot(cluster, leader, "/data");
    if (how == 1) sim_pause(machine, false);
    sim_run_for(cluster->sim, 8000);
}

static void test_a_new_leader_ends_what_the_last_began(void **state) {
    struct cluster *cluster = *state;
    struct random *random = sim_random(cluster->sim);
    for (size_t round = 0; round < 40; round++) {
        int64_t ids[3];
        unsigned tablets[COUNT_OF(ids)];
        for (size_t i = 0; i < COUNT_OF(ids); i++)
            ids[i] = begin(cluster, tablets[i] = 1 + (unsigned)random_below(random, 15), 0);
        scripts[random_below(random, TABLETS)].mood = (enum mood)random_below(random, 4);
        for (size_t i = 0; i < COUNT_OF(ids); i++) commit(cluster, ids[i], 0);
        strike(cluster, random);
        for (size_t i = 0; i < COUNT_OF(ids); i++) {
            const Puku__Transaction *outcome = ask(cluster, &RPC_GET_TRANSACTION, ids[i], 0);
            assert_true(docket_has_ended((enum docket_state)outcome->state));
            assert_true(outcome->has_commit ||
                        outcome->cause == PUKU__TRANSACTION__CAUSE__CONFLICT);
            for (size_t j = 0; j < TABLETS; j++) {
                enum fate fate = outcome->has_commit ? COMMITTED : ABORTED;
                assert_int_equal(scripts[j].fates[ids[i]], tablets[i] >> j & 1 ? fate : UNTOUCHED);
                if (tablets[i] >> j & 1)
                    assert_int_equal(scripts[j].commits[ids[i]], outcome->commit);
                assert_false(scripts[j].prepared_id);
            }
        }
    }
}

#define WITH_TABLE(test) cmocka_unit_test_setup_teardown(test, set_up, cluster_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_TABLE(test_a_commit_waits_for_no_timer),
        WITH_TABLE(test_an_overwrite_reaches_tablets_that_were_not_written),
        WITH_TABLE(test_a_conflict_frees_every_tablet),
        WITH_TABLE(test_a_mute_tablet_holds_up_the_others_once),
        WITH_TABLE(test_a_slow_tablet_is_not_a_dead_one),
        WITH_TABLE(test_a_wide_commit_is_not_overtaken),
        WITH_TABLE(test_only_an_abandoned_transaction_expires),
        WITH_TABLE(test_bad_requests),
        WITH_TABLE(test_any_master_serves_kudus_clients),
        WITH_TABLE(test_a_start_that_is_not_told_parts_all_servers_clocks),
        WITH_TABLE(test_a_new_leader_ends_what_the_last_began),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
