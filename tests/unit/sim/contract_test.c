/* The promises of env.h, held against both implementations. Callbacks only take notes, since they
 * may run on other threads; the test judges the notes once they are finished. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/sim/sim.h"
#include "base/uv/env_uv.h"
#include "base/uv/process.h"
#include "tests/unit/sim/peer.h"
#include "tests/unit/test.h"

enum { LOOPS = 3, ROUNDS = 200 };

struct world {
    struct sim *sim; /* NULL for the real one. */
    struct env *env;
    char dir[64];
    struct arena arena;
    bool finished;
    sem_t finish;
    atomic_bool may_end;

    int notes[ROUNDS];
    size_t note_count;
    struct timer timers[4];
    uint64_t started_ms, ended_ms;
    struct address address;
    struct peer client, server;
    struct slice message;
    atomic_int open_ends;
};

struct step {
    struct world *world;
    int number;
};

static int start_sim(void **state) {
    struct world *world = *state = NEW(struct world, .sim = sim_new(1), .dir = "/test");
    world->env = sim_boot(sim_add_machine(world->sim, "host", LOOPS));
    assert_ok(files_make_dirs(world->env, world->dir));
    return 0;
}

static int start_uv(void **state) {
    struct world *world = *state = NEW(struct world, .dir = "/tmp/puku-env-XXXXXX");
    assert_non_null(mkdtemp(world->dir));
    assert_int_equal(sem_init(&world->finish, 0, 0), 0);
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = LOOPS}, &world->env));
    return 0;
}

static int stop(void **state) {
    struct world *world = *state;
    assert_ok(files_remove_dir(world->env, world->dir));
    if (world->sim)
        sim_free(world->sim);
    else
        env_uv_stop(world->env);
    buffer_release(&world->client.received);
    buffer_release(&world->server.received);
    arena_release(&world->arena);
    free(world);
    return 0;
}

static void finish(void *arg) {
    struct world *world = arg;
    world->ended_ms = env_now_ms(world->env);
    if (world->sim)
        world->finished = true;
    else
        sem_post(&world->finish);
}

static void run(struct world *world, task_fn *task) {
    env_post(world->env, task, world);
    if (world->sim)
        assert_true(sim_run_until(world->sim, &world->finished, 100000));
    else
        assert_int_equal(sem_wait(&world->finish), 0);
}

static struct step *step_new(struct world *world, int number) {
    struct step *step = ARENA_NEW(&world->arena, struct step, 1);
    *step = (struct step){.world = world, .number = number};
    return step;
}

static void note(void *arg) {
    struct step *step = arg;
    step->world->notes[step->world->note_count++] = step->number;
}

static void assert_notes_count_up(const struct world *world, size_t count) {
    assert_int_equal(world->note_count, count);
    for (size_t i = 0; i < count; i++) assert_int_equal(world->notes[i], i);
}

/* Loops, timers and jobs */

static void post_many(void *arg) {
    struct world *world = arg;
    struct env *other = env_loop(world->env, LOOPS + 1);
    for (int i = 0; i < ROUNDS; i++) env_post(other, note, step_new(world, i));
    env_post(other, finish, world);
}

static void test_posts_keep_their_order(void **state) {
    run(*state, post_many);
    assert_notes_count_up(*state, ROUNDS);
}

static void start_timers(void *arg) {
    struct world *world = arg;
    struct timer *timers = world->timers;
    world->started_ms = env_now_ms(world->env);
    env_timer_start(world->env, &timers[0], 1, note, step_new(world, -1));
    env_timer_start(world->env, &timers[1], 2, note, step_new(world, -2));
    env_timer_start(world->env, &timers[2], 5, note, step_new(world, 0));
    env_timer_start(world->env, &timers[0], 5, note, step_new(world, 1));
    env_timer_stop(world->env, &timers[1]);
    env_timer_stop(world->env, &timers[1]);
    env_timer_start(world->env, &timers[3], 20, finish, world);
}

static void test_timers_can_be_moved_and_stopped(void **state) {
    struct world *world = *state;
    run(world, start_timers);
    assert_notes_count_up(world, 2);
    assert_true(world->ended_ms >= world->started_ms + 20);
    assert_false(timer_pending(&world->timers[0]));
}

static struct error *noting_job(void *arg) {
    struct step *step = arg;
    note(step);
    return step->number % 2 ? error_new(ERR_IO, "odd") : NULL;
}

static void job_done(void *arg, struct error *err) {
    struct step *step = arg;
    bool as_returned = error_is(err, ERR_IO) == step->number % 2;
    if (!as_returned) step->world->notes[step->number] = -1;
    error_free(err);
    if (step->number == ROUNDS - 1) finish(step->world);
}

static void start_log_jobs(void *arg) {
    struct world *world = arg;
    for (int i = 0; i < ROUNDS; i++)
        env_work(world->env, LANE_LOG, noting_job, job_done, step_new(world, i));
}

static void test_log_jobs_keep_their_order_and_results(void **state) {
    run(*state, start_log_jobs);
    assert_notes_count_up(*state, ROUNDS);
}

/* Streams */

static void end_closed(void *arg) {
    struct world *world = arg;
    if (atomic_fetch_sub(&world->open_ends, 1) == 1) finish(world);
}

static void listen_and_send(void *arg) {
    struct world *world = arg;
    world->client.on_closed = world->server.on_closed = end_closed;
    world->client.arg = world->server.arg = world;
    world->open_ends = 2;
    world->address = (struct address){"127.0.0.1", 0};
    CHECK(!env_listen(world->env, &world->address, peer_accept, &world->server));
    peer_connect(&world->client, world->env, &world->address);
    peer_send(&world->client, world->message);
}

static void make_message(struct world *world, size_t size) {
    struct random random = {size};
    uint8_t *bytes = arena_alloc(&world->arena, size);
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)random_next(&random);
    world->message = slice_of(bytes, size);
}

static void test_a_stream_carries_bytes_and_then_its_close(void **state) {
    struct world *world = *state;
    make_message(world, 3 * MIB);
    world->server.echoes = true;
    world->client.close_after = world->message.size;
    run(world, listen_and_send);
    assert_slice_equal(buffer_slice(&world->client.received), world->message);
    assert_int_equal(world->client.close_code, 0);
    assert_int_equal(world->server.close_code, ERR_NETWORK);
    assert_int_equal(world->client.writes_pending_at_close, 0);
    assert_int_equal(world->server.writes_pending_at_close, 0);
}

static void resume(void *arg) {
    struct world *world = arg;
    world->notes[0] = (int)world->client.received.size;
    stream_pause(world->client.stream, false);
}

static void send_while_paused(void *arg) {
    struct world *world = arg;
    listen_and_send(world);
    stream_pause(world->client.stream, true);
    env_timer_start(world->env, &world->timers[0], 50, resume, world);
}

static void test_a_paused_stream_holds_its_bytes(void **state) {
    struct world *world = *state;
    make_message(world, 100);
    world->server.echoes = true;
    world->client.close_after = world->message.size;
    run(world, send_while_paused);
    assert_int_equal(world->notes[0], 0);
    assert_slice_equal(buffer_slice(&world->client.received), world->message);
}

static void close_at_once(void *arg) {
    struct world *world = arg;
    world->client = (struct peer){.on_closed = finish, .arg = world};
    world->address = (struct address){"127.0.0.1", 0};
    CHECK(!env_listen(world->env, &world->address, peer_accept, &world->server));
    struct error *err = env_listen(world->env, &world->address, peer_accept, &world->server);
    world->notes[0] = err != NULL;
    error_free(err);
    peer_connect(&world->client, world->env, &world->address);
    peer_send(&world->client, slice_of_text("before"));
    stream_close(world->client.stream);
    stream_close(world->client.stream);
    peer_send(&world->client, slice_of_text("after"));
    world->notes[1] = world->client.closed || world->client.writes_failed;
}

static void test_a_close_fails_writes_later_and_a_port_is_taken_once(void **state) {
    struct world *world = *state;
    run(world, close_at_once);
    assert_true(world->notes[0]);
    assert_false(world->notes[1]);
    assert_int_equal(world->client.writes_failed, 2);
    assert_int_equal(world->client.writes_pending_at_close, 0);
}

/* Files */

static const char *path_of(struct world *world, const char *name) {
    return arena_format(&world->arena, "%s/%s", world->dir, name);
}

static void put_file(struct world *world, const char *name, const char *text) {
    struct file *file = NULL;
    assert_ok(env_open(world->env, path_of(world, name), FILE_CREATE, &file));
    assert_ok(file_write(file, 0, slice_of_text(text)));
    assert_ok(file_sync(file));
    file_close(file);
}

static void assert_holds(struct file *file, const char *bytes, size_t size) {
    char got[16];
    uint64_t actual = 0;
    assert_ok(file_size(file, &actual));
    assert_int_equal(actual, size);
    assert_ok(file_read(file, 0, got, size));
    assert_memory_equal(got, bytes, size);
    assert_fails(file_read(file, 1, got, size), ERR_CORRUPT, "");
}

static void test_files_grow_shrink_and_outlive_their_names(void **state) {
    struct world *world = *state;
    struct file *file = NULL;
    const char *path = path_of(world, "a");
    assert_fails(env_open(world->env, path, FILE_WRITE, &file), ERR_NOT_FOUND, path);
    put_file(world, "a", "longer text");
    put_file(world, "a", "abc");
    assert_ok(env_open(world->env, path, FILE_WRITE, &file));
    assert_ok(file_write(file, 5, slice_of_text("z")));
    assert_holds(file, "abc\0\0z", 6);
    assert_ok(file_reserve(file, MIB));
    assert_fails(file_reserve(file, (uint64_t)1 << 60), ERR_NO_SPACE, path);
    assert_holds(file, "abc\0\0z", 6);
    assert_ok(file_truncate(file, 2));
    assert_ok(file_truncate(file, 3));
    assert_ok(env_remove(world->env, path));
    assert_holds(file, "ab\0", 3);
    file_close(file);
    assert_fails(env_remove(world->env, path), ERR_NOT_FOUND, path);
}

static void test_folders_list_rename_and_lock(void **state) {
    struct world *world = *state;
    struct env *env = world->env;
    put_file(world, "c", "new");
    put_file(world, "b", "old");
    put_file(world, "a", "other");
    assert_ok(env_rename(env, path_of(world, "c"), path_of(world, "b")));
    assert_ok(env_make_dir(env, path_of(world, "d")));
    assert_fails(env_make_dir(env, path_of(world, "d")), ERR_EXISTS, "");
    assert_fails(env_make_dir(env, path_of(world, "e/f")), ERR_NOT_FOUND, "");
    assert_ok(env_sync_dir(env, world->dir));

    struct names names = {0};
    assert_ok(env_list_dir(env, world->dir, &world->arena, &names));
    assert_int_equal(names.count, 3);
    assert_string_equal(names.items[0], "a");
    assert_string_equal(names.items[1], "b");
    assert_string_equal(names.items[2], "d");
    struct file *file = NULL;
    assert_ok(env_open(env, path_of(world, "b"), FILE_READ, &file));
    assert_holds(file, "new", 3);
    file_close(file);

    uint64_t space = 0;
    assert_ok(env_free_space(env, world->dir, &space));
    assert_true(space > 0);
    assert_ok(env_lock_dir(env, world->dir));
    assert_fails(env_lock_dir(env, world->dir), ERR_BUSY, "");
}

static void test_a_folder_is_synced_with_no_descriptor_left(void **state) {
    struct world *world = *state;
    const char *log = path_of(world, "log");
    assert_ok(env_lock_dir(world->env, world->dir));
    assert_ok(env_make_dir(world->env, log));
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max}), 0);
    struct file *file = NULL;
    struct error *opened = env_open(world->env, path_of(world, "a"), FILE_CREATE, &file);
    struct error *synced = env_sync_dir(world->env, log);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_fails(opened, ERR_BUSY, "too many open files");
    assert_ok(synced);
    assert_ok(env_remove(world->env, log));
}

/* Threads */

static struct pool *foreground(const struct world *world) {
    return &loop_of(world->env)->process->pools[LANE_FOREGROUND];
}

static size_t thread_count(struct pool *pool) {
    LOCK_SCOPE(&pool->lock);
    return pool->workers.count;
}

static uint64_t round_count(struct pool *pool) {
    LOCK_SCOPE(&pool->lock);
    return pool->rounds;
}

#define AWAIT(condition)                                                                           \
    for (int polls = 0; !(condition); usleep(10000))                                               \
        if (++polls > 6000) FAIL("never came true: %s", #condition)

static void count_job(void *arg, struct error *err) {
    error_free(err);
    sem_post(&((struct world *)arg)->finish);
}

/* That waits in the kernel for a writer. */
static struct error *open_pipe(void *arg) {
    struct world *world = arg;
    char *path AUTO_FREE = xformat("%s/pipe", world->dir);
    struct file *file = NULL;
    TRY(env_open(world->env, path, FILE_READ, &file));
    file_close(file);
    return NULL;
}

static void test_stuck_workers_are_made_up_for_while_they_are_stuck(void **state) {
    struct world *world = *state;
    struct pool *pool = foreground(world);
    size_t jobs = pool->thread_limit + 2;
    assert_int_equal(mkfifo(path_of(world, "pipe"), 0600), 0);
    for (size_t i = 0; i < jobs; i++)
        env_work(world->env, LANE_FOREGROUND, open_pipe, count_job, world);
    AWAIT(thread_count(pool) == jobs);
    struct file *writer = NULL;
    assert_ok(env_open(world->env, path_of(world, "pipe"), FILE_WRITE, &writer));
    for (size_t i = 0; i < jobs; i++) sem_wait(&world->finish);
    file_close(writer);
    AWAIT(thread_count(pool) == pool->thread_limit);
}

static struct error *linger(void *arg) {
    struct world *world = arg;
    while (!atomic_load(&world->may_end)) usleep(10000);
    return NULL;
}

static void test_a_job_that_is_only_long_earns_no_thread(void **state) {
    struct world *world = *state;
    struct pool *pool = foreground(world);
    size_t jobs = pool->thread_limit + 2;
    for (size_t i = 0; i < jobs; i++)
        env_work(world->env, LANE_FOREGROUND, linger, count_job, world);
    AWAIT(round_count(pool) >= 3 || thread_count(pool) > pool->thread_limit);
    size_t threads = thread_count(pool);
    atomic_store(&world->may_end, true);
    for (size_t i = 0; i < jobs; i++) sem_wait(&world->finish);
    assert_int_equal(threads, pool->thread_limit);
}

static struct error *linger_aside(void *arg) {
    struct world *world = arg;
    return env_work_aside(world->env, linger, world);
}

static struct error *end_lingering(void *arg) {
    struct world *world = arg;
    atomic_store(&world->may_end, true);
    return NULL;
}

static void test_workers_that_stand_aside_hold_up_no_job(void **state) {
    struct world *world = *state;
    size_t jobs = foreground(world)->thread_limit + 2;
    for (size_t i = 0; i < jobs; i++)
        env_work(world->env, LANE_FOREGROUND, linger_aside, count_job, world);
    env_work(world->env, LANE_FOREGROUND, end_lingering, count_job, world);
    AWAIT(atomic_load(&world->may_end));
    for (size_t i = 0; i <= jobs; i++) sem_wait(&world->finish);
}

static struct error *note_niceness(void *arg) {
    struct world *world = arg;
    world->notes[world->note_count++] = getpriority(PRIO_PROCESS, (id_t)gettid());
    return NULL;
}

static struct error *borrow_a_worker(void *arg) {
    struct world *world = arg;
    TRY(env_work_within(world->env, LANE_BACKGROUND, note_niceness, world));
    return note_niceness(world);
}

/* Also if the borrower is the first to need one. */
static void test_a_borrowed_worker_has_its_own_lanes_priority(void **state) {
    struct world *world = *state;
    env_work(world->env, LANE_LAKE, borrow_a_worker, count_job, world);
    sem_wait(&world->finish);
    assert_int_equal(world->note_count, 2);
    int own = getpriority(PRIO_PROCESS, (id_t)gettid());
    struct pool *pools = loop_of(world->env)->process->pools;
    assert_int_equal(world->notes[0], MIN(own + pools[LANE_BACKGROUND].niceness, PRIO_MAX - 1));
    assert_int_equal(world->notes[1], MIN(own + pools[LANE_LAKE].niceness, PRIO_MAX - 1));
}

#define REAL(test) cmocka_unit_test_setup_teardown(test, start_uv, stop)
#define BOTH(test)                                                                                 \
    {#test " (sim)", test, start_sim, stop, NULL}, {                                               \
#test " (uv)", test, start_uv, stop, NULL                                                  \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        BOTH(test_posts_keep_their_order),
        BOTH(test_timers_can_be_moved_and_stopped),
        BOTH(test_log_jobs_keep_their_order_and_results),
        BOTH(test_a_stream_carries_bytes_and_then_its_close),
        BOTH(test_a_paused_stream_holds_its_bytes),
        BOTH(test_a_close_fails_writes_later_and_a_port_is_taken_once),
        BOTH(test_files_grow_shrink_and_outlive_their_names),
        BOTH(test_folders_list_rename_and_lock),
        REAL(test_a_folder_is_synced_with_no_descriptor_left),
        REAL(test_stuck_workers_are_made_up_for_while_they_are_stuck),
        REAL(test_a_job_that_is_only_long_earns_no_thread),
        REAL(test_workers_that_stand_aside_hold_up_no_job),
        REAL(test_a_borrowed_worker_has_its_own_lanes_priority),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
