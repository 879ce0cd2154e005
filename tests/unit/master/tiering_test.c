#include <stdio.h>

#include "master/lake/tiering/needs.h"
#include "master/lake/tiering/verdict.h"
#include "tests/unit/test.h"

#define STATE(name) .state = PUKU__COLD_REPORT__STATE__##name
#define MOVE(name) PUKU__MOVE_TABLET_REQUEST__MOVE__##name
#define RIPE .is_aged = true, .is_exported = true
#define PINNED(generation) .newest_pin = (generation), .pin_is_usable = true
#define ON(number) .generation = (number), .in_use = (number)

static void test_verdicts(void **unused UNUSED) {
    static const struct {
        const char *name;
        struct tablet_facts facts;
        enum phase phase;
        enum berth_kind berth;
        Puku__MoveTabletRequest__Move move;
        uint64_t generation;
    } cases[] = {
        {"young", {STATE(HOT)}, PHASE_HOT, .berth = BERTH_NONE},
        {"old", {STATE(HOT), .is_aged = true}, PHASE_AWAITS_EXPORT, .berth = BERTH_AGED},
        {"sent", {BERTH_COLD, STATE(HOT)}, PHASE_AWAITS_EXPORT, .berth = BERTH_COLD},
        {"kept", {BERTH_HOT, RIPE, STATE(HOT)}, PHASE_HOT, .berth = BERTH_HOT},
        {"held", {RIPE, STATE(HOT), .is_held = true}, PHASE_AWAITS_CONSUMER, .berth = BERTH_AGED},
        {"fresh",
         {RIPE, STATE(HOT), .is_fresh = true, .wants_plans = true},
         PHASE_AWAITS_HISTORY,
         .berth = BERTH_AGED},
        {"unfit", {RIPE, STATE(HOT), .wants_plans = true}, PHASE_TO_PLAN, .berth = BERTH_AGED},
        {"planned", {RIPE, STATE(HOT), .has_plans = true}, PHASE_REWRITING, .berth = BERTH_AGED},
        {"fit", {RIPE, STATE(HOT)}, PHASE_TO_PIN, .berth = BERTH_AGED},
        {"pinned", {RIPE, STATE(HOT), PINNED(5)}, PHASE_TO_COOL, BERTH_AGED, MOVE(COOL), 5},
        {"its entry did nothing",
         {RIPE, STATE(HOT), PINNED(5), .generation = 5},
         PHASE_TO_PIN,
         .berth = BERTH_AGED},
        {"a follower lags",
         {RIPE, STATE(COLD), PINNED(5), ON(5), .members_lag = true},
         PHASE_SHEDDING,
         .berth = BERTH_AGED},
        {"the setting is gone", {STATE(COLD), PINNED(5), ON(5)}, PHASE_COLD, .berth = BERTH_AGED},
        {"its files are going",
         {RIPE, STATE(COOLING), PINNED(5), ON(5)},
         PHASE_SHEDDING,
         .berth = BERTH_AGED},
        {"a late write",
         {STATE(AMENDED), PINNED(5), ON(5)},
         PHASE_AWAITS_EXPORT,
         .berth = BERTH_AGED},
        {"exported afresh",
         {RIPE, STATE(COLD), .newest_pin = 5, ON(5)},
         PHASE_TO_PIN,
         .berth = BERTH_AGED},
        {"cold on another copy", {RIPE, STATE(COLD), ON(5)}, PHASE_TO_PIN, .berth = BERTH_AGED},
        {"a pin that came to nothing",
         {STATE(AMENDED), .newest_pin = 7, ON(5)},
         PHASE_AWAITS_EXPORT,
         BERTH_AGED,
         MOVE(FENCE),
         7},
        {"no longer old",
         {BERTH_AGED, STATE(HOT), PINNED(5)},
         PHASE_HOT,
         BERTH_NONE,
         MOVE(FENCE),
         5},
        {"recalled",
         {BERTH_HOT, STATE(COLD), PINNED(7), ON(5)},
         PHASE_TO_WARM,
         BERTH_HOT,
         MOVE(WARM),
         8},
        {"on its way back",
         {BERTH_HOT, STATE(WARMING), PINNED(5), .generation = 6},
         PHASE_WARMING,
         .berth = BERTH_HOT},
        {"a follower warms",
         {BERTH_HOT, STATE(HOT), .members_lag = true},
         PHASE_WARMING,
         .berth = BERTH_HOT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tablet_facts facts = cases[i].facts;
        struct verdict verdict = verdict_on(&facts);
        assert_true(verdict.phase == PHASE_UNREPORTED && !verdict.move &&
                    verdict.berth == facts.berth);
        facts.is_reported = true;
        verdict = verdict_on(&facts);
        if (verdict.phase != cases[i].phase || verdict.berth != cases[i].berth ||
            verdict.move != cases[i].move ||
            (verdict.move && verdict.generation != cases[i].generation))
            FAIL("%s: phase %d, berth %d, move %d", cases[i].name, verdict.phase, verdict.berth,
                 verdict.move);
    }
}

/* Three members and an outsider, of which the first leads. */
enum { MEMBERS = 3, OUTSIDER = MEMBERS, GENERATION = 5, NOW_MS = 100000 };

struct word {
    bool is_silent, has_none, follows, departed;
    uint64_t generation, needed, heard_ms;
};

static void hear(struct roster *roster, size_t server, const struct id *tablet, struct word word) {
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%zu", 7000 + server);
    struct id id = {{(uint8_t)server}};
    Puku__ColdReport cold = PUKU__COLD_REPORT__INIT;
    cold.generation = word.generation ?: GENERATION;
    cold.needed = &word.needed;
    cold.n_needed = word.needed != 0;
    Puku__ReplicaReport report = PUKU__REPLICA_REPORT__INIT, *reports = &report;
    report.tablet_id = pb_id(tablet);
    report.leads = server == 0 && !word.follows;
    report.cold = word.has_none ? NULL : &cold;
    Puku__DepartedUse use = PUKU__DEPARTED_USE__INIT, *uses = &use;
    use.tablet_id = pb_id(tablet);
    use.generation = GENERATION;
    Puku__HeartbeatRequest heartbeat = PUKU__HEARTBEAT_REQUEST__INIT;
    heartbeat.server_id = pb_id(&id);
    heartbeat.address = address;
    heartbeat.replicas = &reports;
    heartbeat.n_replicas = !word.is_silent;
    heartbeat.departed = &uses;
    heartbeat.n_departed = word.departed;
    struct tserver_entry *entry;
    assert_ok(roster_hear(roster, &heartbeat, word.heard_ms ?: NOW_MS, &entry, &(bool){0}));
}

static void test_when_a_pin_is_needed(void **unused UNUSED) {
    static const struct {
        const char *name;
        size_t server;
        struct word word;
        bool is_needed, is_needed_if_forgotten;
    } cases[] = {
        {"all have passed it",
         1,
         {.generation = GENERATION + 1, .needed = GENERATION + 1},
         false,
         false},
        {"one reads it", 1, {.needed = GENERATION}, true, true},
        {"one has yet to see it", 2, {.generation = GENERATION - 1}, true, false},
        {"one does not say", 2, {.has_none = true}, true, false},
        {"one is not reported", 2, {.is_silent = true}, true, false},
        {"a dead member read it", 2, {.needed = GENERATION, .heard_ms = 1}, true, false},
        {"none leads", 0, {.follows = true}, true, false},
        {"an evicted replica reads it", OUTSIDER, {.needed = GENERATION}, true, true},
        {"a scan outlives its replica",
         OUTSIDER,
         {.is_silent = true, .departed = true},
         true,
         true},
        {"a dead outsider read it", OUTSIDER, {.departed = true, .heard_ms = 1}, false, false},
    };
    struct tablet_record tablet = {.id = {{9}}, .replica_count = MEMBERS};
    for (size_t i = 0; i < MEMBERS; i++) tablet.replicas[i].server = (struct id){{(uint8_t)i}};
    const struct pin pin = {tablet.id, .generation = GENERATION};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct roster roster = {0};
        for (size_t server = 0; server <= OUTSIDER; server++)
            hear(&roster, server, &tablet.id,
                 server == cases[i].server ? cases[i].word : (struct word){0});
        if (pin_is_needed(&roster, &tablet, &pin, NOW_MS) != cases[i].is_needed ||
            pin_is_needed(&roster, NULL, &pin, NOW_MS) != cases[i].is_needed_if_forgotten)
            FAIL("%s", cases[i].name);
        assert_false(members_reported_since(&roster, &tablet, NOW_MS - 1));
        assert_int_equal(members_reported_since(&roster, &tablet, NOW_MS / 2),
                         cases[i].server == OUTSIDER || !cases[i].word.heard_ms);
        roster_release(&roster);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_verdicts),
        cmocka_unit_test(test_when_a_pin_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
