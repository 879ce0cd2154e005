/* The server as seen by a peer that sends raw bytes. */
#include "tests/unit/rpc/rig.h"

/* Recorded between Kudu's C++ client, as "root", and a server without TLS. */
#define OFFER "68727063090000 00000019 0b18dfffffffffffffffff01 0c 080108020803 1001 3a020a00"
#define OFFER_REPLY "0000001e 0b08dfffffffffffffffff01 11 0801 1001 22071205504c41494e 3a020a00"
#define SASL "00000020 0b18dfffffffffffffffff01 13 1002 1a0600726f6f7400 22071205504c41494e"
#define SASL_REPLY "0000000f 0b08dfffffffffffffffff01 02 1000"
#define CONTEXT "00000015 0b18fdffffffffffffffff01 08 12061204726f6f74"
#define GREETING OFFER SASL CONTEXT

/* Call 5 of kudu.tserver.TabletServerService.Write. */
#define WRITE_HEADER                                                                               \
    "2d 1805 3229 0a20 6b7564752e747365727665722e5461626c65745365727665725365727669636512055772"   \
    "697465"
#define WRITE "00000038" WRITE_HEADER "09 0a0174 1a04 12026869"
#define WRITE_REPLY "00000008 04 0805 1800 02 6869"

static bool received_text(const struct raw *raw, const char *text) {
    return raw->received.size && memmem(raw->received.data, raw->received.size, text, strlen(text));
}

static void test_recorded_exchange_byte_by_byte(void **state) {
    struct rig *rig = *state;
    struct raw raw;
    raw_open(rig, &raw);
    raw_send(rig, &raw, from_hex(&rig->arena, OFFER));
    struct slice rest = from_hex(&rig->arena, SASL CONTEXT WRITE);
    for (size_t i = 0; i < rest.size; i++) raw_send(rig, &raw, slice_of(rest.data + i, 1));
    assert_hex(buffer_slice(&raw.received), OFFER_REPLY SASL_REPLY WRITE_REPLY);
    raw_close(rig, &raw);
}

static void test_bad_frames_get_an_error(void **state) {
    static const struct {
        const char *hex, *phrase;
        bool hangs_up;
    } cases[] = {
        {"474554202f", "version 9", true},
        {"68727063090000" WRITE, "before negotiation", true},
        {"68727063090000 7fffffff 0b18dfffffffffffffffff01 eeffffff07", "too big", true},
        {"68727063090000 0000040f 0b18dfffffffffffffffff01 8108", "the limit is 1024", true},
        {OFFER "00010010 0b18dfffffffffffffffff01 818004", "the limit is 65536", true},
        {OFFER "00000018 0b18dfffffffffffffffff01 0b 1002 22071205504c41494e", "a user", true},
        {OFFER "0000000f 0b18dfffffffffffffffff01 02 1002", "other than PLAIN", true},
        {GREETING "00000000", "do not add up", true},
        {GREETING "00000005 02 1805 09 00", "do not add up", true},
        {GREETING "00000004 02 ffff 00", "malformed RequestHeader", true},
        {GREETING CONTEXT, "negative", true},
        {GREETING "00000004 02 1805 00", "names no method", false},
        {GREETING "0000002f" WRITE_HEADER "00", "tablet_id is missing", false},
        {GREETING "00000032 30 1805 3229 0a20 6b7564752e747365727665722e5461626c657453657276657253"
                  "657276696365 12055772697465 800109 00",
         "sidecar 0 starts at 9", false},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct raw raw;
        raw_open(rig, &raw);
        raw_send(rig, &raw, from_hex(&rig->arena, cases[i].hex));
        if (!received_text(&raw, cases[i].phrase) || raw.closed != cases[i].hangs_up)
            FAIL("case %zu: no \"%s\", or closed=%d", i, cases[i].phrase, raw.closed);
        raw.received.size = 0;
        raw_send(rig, &raw, from_hex(&rig->arena, WRITE));
        assert_hex(buffer_slice(&raw.received), cases[i].hangs_up ? "" : WRITE_REPLY);
        raw_close(rig, &raw);
    }
}

static void test_garbage_harms_no_other_connection(void **state) {
    struct rig *rig = *state;
    struct random *random = sim_random(rig->sim);
    struct slice good = from_hex(&rig->arena, GREETING WRITE WRITE);
    for (size_t round = 0; round < 1000; round++) {
        size_t size = random_one_in(random, 3) ? 1 + random_below(random, good.size) : good.size;
        uint8_t *bytes AUTO_FREE = xmemdup(good.data, size);
        for (size_t n = random_below(random, 4); n > 0; n--)
            bytes[random_below(random, size)] = (uint8_t)random_next(random);
        struct raw raw;
        raw_open(rig, &raw);
        raw_send(rig, &raw, slice_of(bytes, size));
        assert_ok(rig_echo(rig, slice_of(bytes, size)));
        raw_close(rig, &raw);
    }
    assert_int_equal(rig->losses, 0);
}

static void test_stalled_peers_cost_little_and_are_closed(void **state) {
    struct rig *rig = *state;
    struct raw silent, stalled;
    raw_open(rig, &silent);
    raw_open(rig, &stalled);
    raw_send(rig, &stalled, from_hex(&rig->arena, GREETING "02000032" WRITE_HEADER "80808010 0a"));
    assert_in_range(budget_used(&rig->budget), 1, MIB); /* Of the 32 MiB announced. */
    assert_true(sim_run_until(rig->sim, &silent.closed, 11000));
    assert_true(sim_run_until(rig->sim, &stalled.closed, 31000));
    assert_true(received_text(&silent, "took over 10 s"));
    raw_close(rig, &silent);
    raw_close(rig, &stalled);
}

static void test_dripping_gains_nothing(void **state) {
    static const char *const beginnings[] = {GREETING "02000032" WRITE_HEADER "80808010",
                                             GREETING "00004000 8040"};
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(beginnings); i++) {
        struct raw raw;
        raw_open(rig, &raw);
        raw_send(rig, &raw, from_hex(&rig->arena, beginnings[i]));
        size_t seconds = 0;
        for (; seconds < 100 && !raw.closed; seconds++, sim_run_for(rig->sim, 950))
            raw_send(rig, &raw, slice_of_text("x"));
        assert_in_range(seconds, 30, 41);
        raw_close(rig, &raw);
    }
}

static void test_a_steady_caller_stays_and_an_idle_one_goes(void **state) {
    struct rig *rig = *state;
    struct raw raw;
    raw_open(rig, &raw);
    struct slice write = from_hex(&rig->arena, WRITE), head = {write.data, 20};
    raw_send(rig, &raw, from_hex(&rig->arena, GREETING));
    for (size_t i = 0; i < 30; i++) { /* Every tick finds a frame unfinished. */
        raw_send(rig, &raw, head);
        sim_run_for(rig->sim, 9000);
        raw_send(rig, &raw, slice_of(write.data + head.size, write.size - head.size));
    }
    assert_false(sim_run_until(rig->sim, &raw.closed, 89000));
    assert_true(sim_run_until(rig->sim, &raw.closed, 12000));
    raw_close(rig, &raw);
}

static void test_unread_replies_are_not_kept(void **state) {
    struct rig *rig = *state;
    struct outcome outcome;
    struct rpc_call *held = rig_hold(rig, &outcome);
    sim_pause(rig->client_machine, true);
    rpc_call_attach_blob(held, (struct blob_slice){.bytes = rig_noise(rig, 4 * MIB)});
    rpc_call_reply(held, NULL);
    sim_run_for(rig->sim, 29000);
    assert_true(budget_used(&rig->budget) >= 4 * MIB);
    sim_run_for(rig->sim, 12000);
    assert_int_equal(budget_used(&rig->budget), 0);
    sim_pause(rig->client_machine, false);
    assert_fails(rig_wait(&outcome), ERR_NETWORK, "lost");
}

static void test_silent_strangers_keep_nobody_out(void **state) {
    struct rig *rig = *state;
    enum { COUNT = RPC_MAX_NEGOTIATING + 100 };
    struct raw *strangers = ARENA_NEW(&rig->arena, struct raw, COUNT);
    for (size_t i = 0; i < COUNT; i++) raw_open(rig, &strangers[i]);
    sim_run_for(rig->sim, 1000);
    assert_ok(rig_echo(rig, slice_of_text("rows")));
    size_t open = 0;
    for (size_t i = 0; i < COUNT; i++) {
        open += !strangers[i].closed;
        assert_int_equal(strangers[i].closed, received_text(&strangers[i], "are negotiating"));
    }
    assert_in_range(open, RPC_MAX_NEGOTIATING - 100, RPC_MAX_NEGOTIATING);
    for (size_t i = 0; i < COUNT; i++) raw_close(rig, &strangers[i]);
}

static void test_a_seat_is_free_again_when_its_client_leaves(void **state) {
    struct rig *rig = *state;
    rpc_server_limit(rig->server, 1);
    struct raw seated;
    raw_open(rig, &seated);
    raw_send(rig, &seated, from_hex(&rig->arena, GREETING));
    assert_fails(rig_echo(rig, slice_of_text("rows")), ERR_NETWORK, "--max-connections of 1");
    raw_close(rig, &seated);
    assert_ok(rig_echo(rig, slice_of_text("rows")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_recorded_exchange_byte_by_byte),
        RIG_TEST(test_bad_frames_get_an_error),
        RIG_TEST(test_garbage_harms_no_other_connection),
        RIG_TEST(test_stalled_peers_cost_little_and_are_closed),
        RIG_TEST(test_dripping_gains_nothing),
        RIG_TEST(test_a_steady_caller_stays_and_an_idle_one_goes),
        RIG_TEST(test_unread_replies_are_not_kept),
        RIG_TEST(test_silent_strangers_keep_nobody_out),
        RIG_TEST(test_a_seat_is_free_again_when_its_client_leaves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
