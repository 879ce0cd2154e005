/* run.c: the course of one seed: a storm, a calm, and the proof that nothing is lost or stuck. */
#include "tests/simulation/run.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "client/core/catalog.h"
#include "raft/log/wal.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/resizer.h"

enum {
    TICK_MS = 10,
    /* To find that a stream's other end has gone may take a client's longest timeout. */
    PATIENCE_MS = 120 * 1000,
};

struct course {
    struct run run;
    struct faults faults;
    struct resizer resizer;
    struct trial lasting; /* Lives through the whole run. */
    struct trial passing; /* One short life after another. */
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
    if (!run->calm) faults_tick(&course->faults);
    if (!run->calm && course->passing.step == TRIAL_OVER)
        trial_start(&course->passing, run, ++course->tables, run_draw_scale(run, 200, 8000));
    if (!run->calm) resizer_tick(&course->resizer, &course->lasting, &course->passing);
    trial_tick(&course->lasting);
    trial_tick(&course->passing);
    sim_run_for(run->sim, TICK_MS);
}

static void check_patience(const struct course *course, uint64_t since_ms, const char *awaited) {
    if (run_now_ms(&course->run) - since_ms > PATIENCE_MS)
        run_fail(&course->run, "with no fault left, still waiting for %s", awaited);
}

static void await_service(struct course *course) {
    uint64_t moment = course->lasting.history.moment, since_ms = run_now_ms(&course->run);
    while (!trial_has_served_since(&course->lasting, moment)) {
        tick(course);
        check_patience(course, since_ms, "every shard to serve a write and a snapshot");
    }
}

static void await_step(struct course *course, struct trial *trial, enum trial_step step) {
    for (uint64_t since_ms = run_now_ms(&course->run); trial->step < step; tick(course))
        check_patience(course, since_ms, trial->name);
}

static void await_three_replicas(struct course *course) {
    uint64_t since_ms = run_now_ms(&course->run);
    for (; !resizer_restore(&course->resizer, &course->lasting); tick(course))
        check_patience(course, since_ms, "every tablet to have three replicas again");
}

/* A replica that never caught up would not show while its peers make a quorum. */
static void do_without_each_tserver(struct course *course) {
    struct run *run = &course->run;
    for (size_t i = run->master_count; i < run->server_count && cluster_tservers(run) >= 3; i++) {
        log_info("%s is killed", run->nodes[i].address.host);
        cluster_crash(run, &run->nodes[i], SIM_KILL);
        await_service(course);
        cluster_boot(run, &run->nodes[i]);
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
    struct client *client = course->run.nodes[course->run.server_count].client;
    struct table_list tables = {0};
    client_list_tables(client, false, &arena, &tables, on_answer, course);
    if (!await_success(course)) return false;
    for (size_t i = 0; i < tables.count; i++) {
        client_drop_table(client, tables.items[i].name, on_answer, course);
        await_success(course);
    }
    for (size_t i = course->run.master_count; i < course->run.server_count; i++) {
        struct id *groups = NULL;
        if (wal_list(course->run.nodes[i].wal, &arena, &groups)) return false;
    }
    return tables.count == 0;
}

static void clean_up(struct course *course) {
    struct run *run = &course->run;
    for (uint64_t since_ms = run_now_ms(run); !cluster_is_empty(course); sim_run_for(run->sim, 500))
        check_patience(course, since_ms, "the replicas of dropped tables to go");
    for (size_t i = run->server_count; i < run->node_count; i++) {
        client_close(run->nodes[i].client, on_answer, course);
        if (!await_success(course)) run_fail(run, "a client could not close");
    }
    for (size_t i = 0; i < run->server_count; i++) cluster_crash(run, &run->nodes[i], SIM_KILL);
}

static void count_faults(const struct sim_counts *counts, struct coverage *coverage) {
    coverage->kills += counts->kills;
    coverage->power_cuts += counts->power_cuts;
    coverage->crashes_in_file_calls += counts->crashes_in_file_calls;
    coverage->disk_writes_lost += counts->writes_lost;
    coverage->disk_writes_torn += counts->writes_torn;
    coverage->file_names_lost += counts->names_lost;
    coverage->streams_reset += counts->streams_reset;
}

uint64_t run_seed(uint64_t seed, struct coverage *coverage) {
    struct course course = {.run = {seed, sim_new(seed), .coverage = coverage}};
    struct run *run = &course.run;
    run->random = sim_random(run->sim);
    course.resizer.run = run;
    probes_attach(run);
    cluster_start(run);
    faults_start(&course.faults, run);
    trial_start(&course.lasting, run, 0, UINT64_MAX);
    course.passing.step = TRIAL_OVER;

    for (uint64_t end_ms = run_draw_scale(run, 15000, 60000); run_now_ms(run) < end_ms;)
        tick(&course);
    count_faults(sim_counts(run->sim), coverage);
    faults_stop(&course.faults);
    await_service(&course);
    await_step(&course, &course.passing, TRIAL_OVER);
    await_three_replicas(&course);
    do_without_each_tserver(&course);

    course.lasting.work_ms = 0;
    await_step(&course, &course.lasting, TRIAL_LAST_SCAN);
    cluster_black_out(run);
    for (size_t i = 0; i < run->server_count; i++) cluster_boot(run, &run->nodes[i]);
    await_step(&course, &course.lasting, TRIAL_OVER);
    clean_up(&course);

    uint64_t trace = sim_trace(run->sim);
    probes_detach();
    sim_free(run->sim);
    return trace;
}
