/* A channel and a server together. */
#include "tests/unit/rpc/rig.h"

static struct error *call(struct rig *rig, const struct rpc_method *method,
                          struct rpc_options options) {
    struct outcome outcome;
    rig_start(rig, method, NULL, options, &outcome);
    return rig_wait(&outcome);
}

static bool send_text(struct rig *rig, const char *text) {
    struct blob *blob = blob_copy(slice_of_text(text));
    struct blob_slice parts[] = {{NULL, slice_of_text("<")}, blob_whole(blob)};
    bool sent = rpc_channel_send(rig->channel, &RPC_RAFT, NULL, parts, COUNT_OF(parts));
    blob_unref(blob);
    return sent;
}

static void test_frames_of_many_sizes_round_trip(void **state) {
    static const size_t sizes[] = {0, 1, 127, 16384, 65500, 65536, 262144, 262145, 5000000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_ok(rig_echo(*state, rig_noise(*state, sizes[i])));
}

static void test_replies_find_their_calls(void **state) {
    struct rig *rig = *state;
    struct outcome outcomes[200];
    Kudu__WriteRequest request = KUDU__WRITE_REQUEST__INIT;
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        struct rpc_request_id id = {slice_of_text("client"), .sequence = (int64_t)i};
        rig_start(rig, &RPC_WRITE, &request, (struct rpc_options){.id = &id}, &outcomes[i]);
    }
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        assert_ok(rig_wait(&outcomes[i]));
        assert_int_equal(((const Kudu__WriteReply *)outcomes[i].reply.message)->timestamp, i);
    }
}

static void test_refusals_say_why(void **state) {
    struct rig *rig = *state;
    assert_fails(call(rig, &RPC_TSERVER_PING, (struct rpc_options){0}), ERR_UNSUPPORTED,
                 "TabletServerService.Ping is not supported");
    assert_fails(call(rig, &RPC_SCAN, (struct rpc_options){.features = 1 << 4}), ERR_UNSUPPORTED,
                 "Bloom filter predicates of the first kind are not supported");
    struct outcome outcome;
    struct rpc_call *held = rig_hold(rig, &outcome);
    assert_string_equal(held->user, "ada");
    rpc_call_fail(held, error_new(ERR_NO_SPACE, "the disk is full"));
    assert_fails(rig_wait(&outcome), ERR_NO_SPACE, "the disk is full");
}

static void test_full_budget_stops_only_ordinary_calls(void **state) {
    struct rig *rig = *state;
    rig->budget.limit = 4 * MIB;
    budget_charge(&rig->budget, 3 * MIB);
    assert_fails(rig_echo(rig, rig_noise(rig, 2 * MIB)), ERR_BUSY, "too busy");
    assert_fails(rig_echo(rig, rig_noise(rig, 5 * MIB)), ERR_INVALID, "over the limit");
    assert_ok(rig_echo(rig, rig_noise(rig, 100)));
    budget_charge(&rig->budget, MIB);
    assert_fails(rig_echo(rig, rig_noise(rig, 100)), ERR_BUSY, "too busy");
    assert_true(send_text(rig, "vote"));
    assert_ok(call(rig, &RPC_IDENTIFY, (struct rpc_options){0}));
    assert_slice_equal(buffer_slice(&rig->messages), slice_of_text("<vote"));
    budget_refund(&rig->budget, 4 * MIB);
    assert_ok(rig_echo(rig, rig_noise(rig, 2 * MIB)));
    assert_int_equal(rig->losses, 0);
}

static void test_timeout_leaves_the_channel_usable(void **state) {
    struct rig *rig = *state;
    assert_fails(call(rig, &RPC_SCAN, (struct rpc_options){.timeout_ms = 20000}), ERR_TIMEOUT,
                 "did not answer Scan");
    assert_int_not_equal(rig->held.items[0]->deadline_ms, UINT64_MAX);
    rpc_call_reply(rig->held.items[--rig->held.count], NULL);
    assert_ok(rig_echo(rig, rig_noise(rig, 10)));
    assert_int_equal(rig->losses, 0);
}

static void test_call_outlives_its_connection(void **state) {
    struct rig *rig = *state;
    struct outcome outcome;
    struct rpc_call *held = rig_hold(rig, &outcome);
    sim_reset_streams(rig->client_machine);
    assert_fails(rig_wait(&outcome), ERR_NETWORK, "lost server:7050");
    assert_ok(rig_echo(rig, rig_noise(rig, 10)));
    assert_int_equal(rig->losses, 1);
    assert_string_equal(held->user, "ada");
    rpc_call_reply(held, NULL);
}

static void test_silent_peer_is_given_up(void **state) {
    struct rig *rig = *state;
    assert_true(send_text(rig, "a"));
    sim_run_for(rig->sim, 300000); /* Long enough for a client's connection to be closed as idle. */
    assert_int_equal(rig->losses, 0);

    sim_cut_link(rig->server_machine, rig->client_machine);
    assert_true(send_text(rig, "b"));
    sim_run_for(rig->sim, 6500);
    assert_int_equal(rig->losses, 1);
    sim_heal(rig->sim);
    assert_true(send_text(rig, "c"));
    sim_run_for(rig->sim, 500);
    assert_slice_equal(buffer_slice(&rig->messages), slice_of_text("<a<b<c"));
}

static void test_messages_wait_in_a_bounded_queue(void **state) {
    struct rig *rig = *state;
    sim_isolate(rig->server_machine);
    struct blob *blob = blob_new(MIB);
    struct blob_slice part = blob_whole(blob);
    size_t accepted = 0;
    while (accepted < 100 && rpc_channel_send(rig->channel, &RPC_RAFT, NULL, &part, 1)) accepted++;
    assert_int_equal(accepted, 64);
    sim_run_for(rig->sim, 7000);
    assert_int_equal(atomic_load(&blob->refs), 1);
    blob_unref(blob);
    sim_heal(rig->sim);
}

static void set_flag(void *arg, struct error *err) {
    assert_ok(err);
    *(bool *)arg = true;
}

static void test_closing_a_pool_cancels_its_calls(void **state) {
    struct rig *rig = *state;
    struct rpc_channel *own = rig->channel;
    struct rpc_pool pool = {.env = rig->env, .user = "ada"};
    struct outcome running, late;
    rig->channel = rpc_pool_get(&pool, &(struct address){"server", 1});
    assert_fails(rig_echo(rig, rig_noise(rig, 1)), ERR_NETWORK, "could not reach server:1");
    rig->channel = rpc_pool_get(&pool, &rig->address);
    assert_ptr_equal(rig->channel, rpc_pool_get(&pool, &rig->address));
    struct rpc_call *held = rig_hold(rig, &running);

    bool closed = false;
    rpc_pool_close(&pool, set_flag, &closed);
    rig->channel = rpc_pool_get(&pool, &rig->address);
    rig_start(rig, &RPC_SCAN, NULL, (struct rpc_options){0}, &late);
    assert_true(sim_run_until(rig->sim, &closed, 1000));
    assert_fails(running.err, ERR_CANCELLED, "closed");
    assert_fails(late.err, ERR_CANCELLED, "closed");
    rpc_call_reply(held, NULL);
    rig->channel = own;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_frames_of_many_sizes_round_trip),
        RIG_TEST(test_replies_find_their_calls),
        RIG_TEST(test_refusals_say_why),
        RIG_TEST(test_full_budget_stops_only_ordinary_calls),
        RIG_TEST(test_timeout_leaves_the_channel_usable),
        RIG_TEST(test_call_outlives_its_connection),
        RIG_TEST(test_silent_peer_is_given_up),
        RIG_TEST(test_messages_wait_in_a_bounded_queue),
        RIG_TEST(test_closing_a_pool_cancels_its_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
