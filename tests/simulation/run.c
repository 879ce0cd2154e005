/* run.c: the course of one seed: a storm, a calm, and the proof that nothing is lost or stuck. */
#include "tests/simulation/run.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "client/core/catalog.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/bank.h"
#include "tests/simulation/emptier.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/operator.h"
#include "tests/simulation/probes.h"
#include "tests/simulation/resizer.h"
#include "tests/simulation/warehouse.h"

enum {
    TICK_MS = 10,
    AUDIT_EVERY_MS = 200,
    QUIET_MS = 2000,
    /* To find that a stream's other end has gone may take a client's longest timeout. */
    PATIENCE_MS = 120 * 1000,
};

struct course {
    struct run run;
    struct faults faults;
    struct admin admin;
    struct resizer resizer;
    struct trial lasting; /* Lives through the whole run. */
    struct trial passing; /* One short life after another. */
    bool has_passing;
    struct emptier emptier;
    size_t tables;
    bool answered;
    struct error *answer;
};

void run_fail(const struct run *run, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fprintf(stderr, "seed %" PRIu64 " at %" PRIu64 " ms: ", run->seed, run_now_ms(run));
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(EXIT_FAILURE);
}

uint64_t run_draw_scale(struct run *run, uint64_t low, uint64_t high) {
    uint64_t doublings = 64 - (uint64_t)__builtin_clzll(high / low);
    uint64_t floor = low << random_below(run->random, doublings);
    return floor + random_below(run->random, MIN(floor, high - floor + 1));
}

static void tick(struct course *course) {
    struct run *run = &course->run;
    faults_tick(&course->faults);
    operator_tick(&course->admin);
    if (!run->calm && course->has_passing && course->passing.step == TRIAL_OVER)
        trial_start(&course->passing, run, ++course->tables, run_draw_scale(run, 100, 3000));
    if (!run->calm) resizer_tick(&course->resizer, &course->lasting, &course->passing);
    if (course->lasting.step != TRIAL_HELD) trial_tick(&course->lasting);
    trial_tick(&course->passing);
    emptier_tick(&course->emptier);
    warehouse_tick(run->warehouse);
    sim_run_for(run->sim, TICK_MS);
    bank_tick(run->bank); /* Before the faults', which would boot a client that it has shot. */
    struct error *err = audit_check_failures(run);
    if (err) run_fail(run, "%s", err->text);
}

static void check_patience(struct course *course, uint64_t since_ms, const char *awaited) {
    if (run_now_ms(&course->run) - since_ms <= PATIENCE_MS) return;
    audit_show_tablets(&course->run);
    run_fail(&course->run, "with no fault left, still waiting: %s", awaited);
}

static void await_service(struct course *course) {
    course->lasting.calm_moment = course->lasting.history.moment;
    for (uint64_t since_ms = run_now_ms(&course->run); !trial_has_recovered(&course->lasting);) {
        tick(course);
        check_patience(course, since_ms, "a shard has not served a write and a snapshot");
    }
}

static void await_step(struct course *course, struct trial *trial, enum trial_step step) {
    for (uint64_t since_ms = run_now_ms(&course->run); trial->step < step; tick(course))
        check_patience(course, since_ms, "a table is not done with");
}

static void await_emptier(struct course *course) {
    for (uint64_t since_ms = run_now_ms(&course->run); course->emptier.step != EMPTIER_OVER;
         tick(course))
        check_patience(course, since_ms, "the table that was emptied is not done with");
}

static void await_bank(struct course *course) {
    for (uint64_t since_ms = run_now_ms(&course->run); !bank_is_idle(course->run.bank);
         tick(course))
        check_patience(course, since_ms, "the bank has not closed");
}

static void await_operator(struct course *course) {
    for (uint64_t since_ms = run_now_ms(&course->run);
         !resizer_stop(&course->resizer) || !operator_is_done(&course->admin); tick(course))
        check_patience(course, since_ms, "the operator has no answer");
}

static void pass_time(struct course *course, uint64_t ms) {
    for (uint64_t end_ms = run_now_ms(&course->run) + ms; run_now_ms(&course->run) < end_ms;)
        tick(course);
}

/* Until the cluster has been settled, with no election, no new entry and no write to the lake,
 * for quiet_ms. */
static void await_rest(struct course *course, uint64_t quiet_ms) {
    struct run *run = &course->run;
    uint64_t since_ms = run_now_ms(run), stirred_ms = since_ms, activity = 0;
    for (;; pass_time(course, AUDIT_EVERY_MS)) {
        struct error *err = audit_check_settled(run);
        if (!err) err = audit_check_balance(run);
        if (!err) err = bank_check_rest(run->bank);
        if (!err) err = warehouse_check_rest(run->warehouse);
        check_patience(course, since_ms, err ? err->text : "the cluster is not quiet");
        uint64_t now =
            err ? 0 : audit_activity(run) + (run->warehouse ? run->warehouse->writes : 0);
        error_free(err);
        if (!now && run->warehouse) continue; /* The catalog may be in the midst of a note. */
        if (now != activity) stirred_ms = run_now_ms(run);
        activity = now;
        if (activity && run_now_ms(run) - stirred_ms >= quiet_ms) return;
    }
}

static void on_answer(void *arg, struct error *err) {
    struct course *course = arg;
    course->answered = true;
    course->answer = err;
}

static bool await_success(struct course *course) {
    if (!sim_run_until(course->run.sim, &course->answered, PATIENCE_MS))
        run_fail(&course->run, "a client's call never ended");
    course->answered = false;
    bool succeeded = !course->answer;
    log_failure(LOG_INFO, course->answer, "a call failed");
    return succeeded;
}

/* Also drops any table that a request made after it was long held up in the network. */
static bool cluster_is_empty(struct course *course) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct client *client = course->run.nodes[0].client;
    struct table_list tables = {0};
    client_list_tables(client, false, &arena, &tables, on_answer, course);
    if (!await_success(course)) return false;
    for (size_t i = 0; i < tables.count; i++) {
        client_drop_table(client, tables.items[i].name, on_answer, course);
        await_success(course);
    }
    return tables.count == 0;
}

static void clean_up(struct course *course) {
    struct run *run = &course->run;
    for (uint64_t since_ms = run_now_ms(run); !cluster_is_empty(course);)
        check_patience(course, since_ms, "tables cannot be dropped");
    await_rest(course, 0);
    await_operator(course);
    NODE_EACH (node, run, CLIENT) {
        client_close(node->client, on_answer, course);
        if (!await_success(course)) run_fail(run, "a client could not close");
    }
}

static void count_faults(const struct sim_counts *counts, struct coverage *coverage) {
    coverage->kills += counts->kills;
    coverage->power_cuts += counts->power_cuts;
    coverage->crashes_in_file_calls += counts->crashes_in_file_calls;
    coverage->disk_writes_lost += counts->writes_lost;
    coverage->disk_writes_torn += counts->writes_torn;
    coverage->file_names_lost += counts->names_lost;
    coverage->hung_file_calls += counts->hung_calls;
    coverage->streams_reset += counts->streams_reset;
}

/* Most are short, which makes rare beginnings and ends common. A few go on, to wear things out. */
static uint64_t draw_storm_ms(struct run *run) {
    uint64_t ms = run_draw_scale(run, 3 * run->silence_ms, 11 * run->silence_ms);
    if (seed_has_tiers(run->seed)) return ms + 9000; /* To go cold takes seconds. */
    if (run->bank) ms += 2 * run->silence_ms;        /* It opens late. */
    return random_one_in(run->random, 24) ? 6 * ms : ms;
}

static void storm(struct course *course) {
    struct run *run = &course->run;
    faults_start(&course->faults, run);
    operator_start(&course->admin, run);
    trial_start(&course->lasting, run, 0, UINT64_MAX);
    if (seed_has_bank(run->seed)) bank_start(run, &course->lasting);
    course->passing.step = TRIAL_OVER;
    course->has_passing = random_one_in(run->random, 2) && !seed_has_tiers(run->seed) && !run->bank;
    if (!run->bank && random_one_in(run->random, run->warehouse ? 4 : 8))
        emptier_start(&course->emptier, run);
    pass_time(course, draw_storm_ms(run));
    while (run_now_ms(run) < course->faults.hold_until_ms) tick(course);
    count_faults(sim_counts(run->sim), run->coverage);
    faults_stop(&course->faults);
}

static void calm(struct course *course) {
    course->passing.work_ms = 0;
    await_service(course);
    course->lasting.work_ms = 0;
    await_operator(course);
    await_step(course, &course->passing, TRIAL_OVER);
    await_step(course, &course->lasting, TRIAL_HELD);
    await_emptier(course);
    await_bank(course);
    await_rest(course, QUIET_MS);
    log_info("the cluster is at rest");
}

static void end(struct course *course) {
    cluster_black_out(&course->run);
    course->lasting.step = TRIAL_LAST_SCAN;
    bank_audit(course->run.bank);
    await_step(course, &course->lasting, TRIAL_OVER);
    await_bank(course);
    clean_up(course);
}

/* Whatever survived gets some time to show itself wrong. */
static void cut_short(struct course *course) {
    struct run *run = &course->run;
    pass_time(course, run_draw_scale(run, run->silence_ms, 15 * run->silence_ms));
    run->coverage->histories_cut_short++;
    NODE_EACH (node, run, ANYONE) sim_crash(node->machine, SIM_KILL);
    VEC_EACH (trial, &run->trials) trial_cut_short(*trial);
    resizer_abandon(&course->resizer);
    arena_release(&course->admin.arena);
}

uint64_t run_seed(uint64_t seed, struct coverage *coverage) {
    struct course course = {.run = {seed, sim_new(seed), .coverage = coverage}};
    struct run *run = &course.run;
    run->random = sim_random(run->sim);
    VEC_PUSH(&run->trials, &course.lasting);
    VEC_PUSH(&run->trials, &course.passing);
    course.resizer.run = run;
    probes_attach(run);
    invariants_attach(run);
    cluster_start(run);
    warehouse_draw(run);
    storm(&course);
    if (run->overdrawn) {
        cut_short(&course);
    } else {
        calm(&course);
        end(&course);
    }

    uint64_t trace = sim_trace(run->sim);
    emptier_release(&course.emptier);
    bank_release(run->bank);
    cluster_release(run);
    warehouse_close(run->warehouse);
    invariants_detach();
    probes_detach();
    VEC_RELEASE(&run->trials);
    sim_free(run->sim);
    return trace;
}
