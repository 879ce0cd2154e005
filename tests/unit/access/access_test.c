/* Who may do what, by a policy; and how long a tablet server goes by one. */
#include "base/random.h"
#include "base/sim/sim.h"
#include "rpc/grants.h"
#include "tests/unit/test.h"
#include "tserver/grants.h"

static const struct id ORDERS = {{1}}, UNKNOWN = {{2}};
static const struct caller ada = {CALLER_USER, .name = "ada"};

static struct rig {
    struct sim *sim;
    struct server server;
    struct heard_policy heard;
    struct arena arena;
} rig;

static int start(void **state UNUSED) {
    rig = (struct rig){.sim = sim_new(1)};
    rig.server.env = sim_boot(sim_add_machine(rig.sim, "server", 3));
    rig.server.access = access_new(rig.server.env);
    return 0;
}

static int stop(void **state UNUSED) {
    policy_unref(rig.heard.policy);
    access_free(rig.server.access);
    arena_release(&rig.arena);
    sim_free(rig.sim);
    return 0;
}

static Puku__Grant *grant_of(const char *user, enum right level, const char *tables) {
    Puku__Grant *grant = pb_new(&rig.arena, &puku__grant__descriptor);
    grant->user = (char *)user;
    grant->tables = (char *)tables;
    PB_SET(grant, level, (Puku__Grant__Level)level);
    return grant;
}

/* What a leading master answers to a server that has another policy. */
static Puku__HeartbeatReply reply_of(uint64_t index, Puku__Grant **grants, size_t count) {
    Puku__Policy__Table table = PUKU__POLICY__TABLE__INIT, *tables = &table;
    table.id = pb_id(&ORDERS);
    table.name = "orders";
    Puku__Policy pb = {PROTOBUF_C_MESSAGE_INIT(&puku__policy__descriptor), count, grants, 1,
                       &tables};
    struct buffer encoded CLEANUP(buffer_release) = {0};
    pb_encode(&pb, &encoded);
    struct policy *policy;
    assert_ok(policy_decode(buffer_slice(&encoded), &policy));
    Puku__HeartbeatReply reply = PUKU__HEARTBEAT_REPLY__INIT;
    PB_SET(&reply, policy, pb_bytes(arena_copy(&rig.arena, buffer_slice(&encoded))));
    PB_SET(&reply, policy_digest, policy_digest(policy));
    PB_SET(&reply, policy_index, index);
    policy_unref(policy);
    return reply;
}

static Puku__HeartbeatReply reply_granting(uint64_t index, enum right level) {
    return reply_of(index, (Puku__Grant *[]){grant_of("ada", level, "or*")}, 1);
}

/* Gives whether the server would send another heartbeat at once. */
static bool hear(Puku__HeartbeatReply reply) {
    bool should_tell;
    assert_ok(heard_policy_update(&rig.heard, &rig.server, &reply, env_now_ms(rig.server.env),
                                  &should_tell));
    return should_tell;
}

static Puku__HeartbeatReply unchanged(Puku__HeartbeatReply reply) {
    reply.has_policy = false;
    return reply;
}

static struct error *on_table(enum right level, struct id table) {
    return access_check_by_id(rig.server.access, env_loop(rig.server.env, 2), &ada, level, table);
}

static void test_kinds_of_caller(void **state UNUSED) {
    static const struct {
        struct caller caller;
        const char *by_right; /* In the order of enum right. n: needs a token; -: denied. */
    } cases[] = {
        {{CALLER_NOBODY, .name = "ada", .is_admin = true}, "nynnnnnnn"},
        {{CALLER_ANYONE, .name = ""}, "yyyyyyyyy"},
        {{CALLER_SERVER, .name = ""}, "yyyyyyyyy"},
        {{CALLER_USER, .name = "root", .is_admin = true}, "-yyyyyyyy"},
        {{CALLER_USER, .name = "puku"}, "-yy------"},
        {{CALLER_USER, .name = "watcher"}, "-yyy---y-"},
        {{CALLER_USER, .name = "ada"}, "-yyyyyy--"},
        {{CALLER_USER, .name = "boss"}, "-yyyyyyyy"},
    };
    hear(reply_of(1,
                  (Puku__Grant *[]){grant_of("watcher", RIGHT_MONITOR, "*"),
                                    grant_of("ada", RIGHT_ADMIN, "o*"),
                                    grant_of("boss", RIGHT_ADMIN, "*")},
                  3));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char got[RIGHT_ADMIN_ALL + 2] = "";
        for (enum right right = 0; right <= RIGHT_ADMIN_ALL; right++) {
            struct error *err = access_check(rig.server.access, &cases[i].caller, right,
                                             right_is_level(right) ? "orders" : NULL);
            got[right] = !err ? 'y' : '?';
            if (error_is(err, ERR_DENIED)) got[right] = '-';
            if (error_is(err, ERR_UNAUTHENTICATED)) got[right] = 'n';
            error_free(err);
        }
        assert_string_equal(got, cases[i].by_right);
    }
}

/* The words of up to three letters over a and b, by number. */
enum { WORDS = 15 };

static const char *word(size_t number, const char *ending) {
    char letters[4] = "";
    for (size_t i = 0, rest = number + 1; rest > 1; rest /= 2) letters[i++] = "ab"[rest % 2];
    return arena_format(&rig.arena, "%s%s", letters, ending);
}

static bool covers(const char *pattern, const char *name) {
    for (; *pattern && *pattern == *name; name++) pattern++;
    return *pattern == '*' || (!*pattern && !*name);
}

static bool model_allows(Puku__Grant **grants, size_t count, enum right level, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(grants[i]->user, "bob") != 0 && (enum right)grants[i]->level >= level &&
            covers(grants[i]->tables, name))
            return true;
    return false;
}

static void test_patterns_against_a_model(void **state UNUSED) {
    static const char *const users[] = {"ada", "bob", "*"};
    size_t outcomes[2] = {0};
    for (uint64_t seed = 1; seed <= 200; seed++) {
        struct random random = {seed};
        Puku__Grant *grants[2 * WORDS];
        size_t count = 0;
        for (size_t i = 1; i < COUNT_OF(grants); i++)
            if (random_one_in(&random, 5))
                grants[count++] = grant_of(users[random_below(&random, 3)],
                                           RIGHT_MONITOR + random_below(&random, 4),
                                           word(i / 2, i % 2 ? "*" : ""));
        hear(reply_of(seed, grants, count));
        enum right level = RIGHT_MONITOR + random_below(&random, 4);
        for (size_t i = 0; i < WORDS; i++) {
            bool is_allowed = access_allows(rig.server.access, &ada, level, word(i, ""));
            assert_int_equal(is_allowed, model_allows(grants, count, level, word(i, "")));
            outcomes[is_allowed]++;
            /* To be allowed a pattern is to be allowed every name, also one that no grant spells.
             */
            assert_int_equal(access_allows(rig.server.access, &ada, level, word(i, "*")),
                             model_allows(grants, count, level, word(i, "z")));
        }
    }
    assert_true(outcomes[0] > 500 && outcomes[1] > 500);
}

static void test_what_a_grant_may_say(void **state UNUSED) {
    assert_fails(grant_check(grant_of("ada", RIGHT_READ, "*.eu")), ERR_INVALID, "only come last");
    assert_fails(grant_check(grant_of("ada", RIGHT_READ, "a**")), ERR_INVALID, "only come last");
    assert_fails(grant_check(grant_of("ad*", RIGHT_READ, "a")), ERR_INVALID, "is no user");
    assert_fails(grant_check(grant_of("", RIGHT_READ, "a")), ERR_INVALID, "is empty");
    assert_fails(grant_check(grant_of("ada", RIGHT_READ, "")), ERR_INVALID, "is empty");
    assert_fails(grant_check(grant_of("ada", RIGHT_ADMIN_ALL, "a")), ERR_INVALID, "not known");
}

static void test_nothing_is_allowed_without_a_lease(void **state UNUSED) {
    assert_fails(on_table(RIGHT_READ, ORDERS), ERR_UNAVAILABLE, "has yet to hear");
    assert_false(hear((Puku__HeartbeatReply)PUKU__HEARTBEAT_REPLY__INIT)); /* A follower's. */
    assert_fails(on_table(RIGHT_READ, ORDERS), ERR_UNAVAILABLE, "has yet to hear");

    assert_true(hear(reply_granting(5, RIGHT_READ)));
    sim_run_for(rig.sim, ACCESS_LEASE_MS - 1000);
    assert_ok(on_table(RIGHT_READ, ORDERS));
    assert_false(hear(unchanged(reply_granting(6, RIGHT_READ))));
    sim_run_for(rig.sim, ACCESS_LEASE_MS - 1000);
    assert_ok(on_table(RIGHT_READ, ORDERS));
    sim_run_for(rig.sim, 2000);
    assert_fails(on_table(RIGHT_READ, ORDERS), ERR_UNAVAILABLE, "not heard");
}

static void test_a_deposed_master_brings_no_grant_back(void **state UNUSED) {
    hear(reply_granting(9, RIGHT_READ));
    assert_false(hear(reply_granting(8, RIGHT_WRITE)));
    assert_fails(on_table(RIGHT_WRITE, ORDERS), ERR_DENIED, "no write grant on \"orders\"");

    /* Nor does a word for another policy renew this one. */
    sim_run_for(rig.sim, ACCESS_LEASE_MS + 1000);
    assert_true(hear(unchanged(reply_granting(10, RIGHT_WRITE))));
    assert_fails(on_table(RIGHT_READ, ORDERS), ERR_UNAVAILABLE, "not heard");
    hear(reply_granting(3, RIGHT_WRITE)); /* The masters were restored from an old copy. */
    assert_ok(on_table(RIGHT_WRITE, ORDERS));
}

static void test_an_id_gives_no_name_away(void **state UNUSED) {
    hear(reply_of(1, NULL, 0));
    assert_fails(on_table(RIGHT_READ, ORDERS), ERR_DENIED, "no read grant on table 01000000");
    assert_fails(on_table(RIGHT_READ, UNKNOWN), ERR_UNAVAILABLE, "have not told");
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_kinds_of_caller),
        TEST(test_patterns_against_a_model),
        TEST(test_what_a_grant_may_say),
        TEST(test_nothing_is_allowed_without_a_lease),
        TEST(test_a_deposed_master_brings_no_grant_back),
        TEST(test_an_id_gives_no_name_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
