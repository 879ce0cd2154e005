/* threads_test.c: three hosts on real loops and real files, for ThreadSanitizer to watch. Whichever
 * replica leads keeps proposing and reading, and now and then hands the lead on. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/files.h"
#include "base/log.h"
#include "base/uv/env_uv.h"
#include "raft/host.h"
#include "tests/unit/test.h"

#define SERVERS 3
#define GROUPS 6
#define ENTRIES 1500
#define IN_FLIGHT 8

struct replica {
    struct server *server;
    size_t number;
    struct env *loop;
    struct raft_group *group;
    const struct raft_entry *run;
    size_t run_count, in_flight;
    uint64_t index, hash, read_timestamp;
    bool reading, finished;
    struct timer timer;
};

struct server {
    struct cluster *cluster;
    struct env *env;
    struct raft_host *host;
    struct budget budget;
    struct replica replicas[GROUPS];
};

struct cluster {
    struct server servers[SERVERS];
    struct raft_checkpoint first;
    atomic_size_t reads;
    sem_t finished;
    pthread_rwlock_t gate; /* Over stopping. */
    bool stopping;
};

/* Hands the packet over on the sender's thread, which is one more thread for the receiver. */
static void carry(void *arg, struct env *loop UNUSED, const struct raft_member *to,
                  const struct blob_slice *parts, size_t count) {
    struct cluster *cluster = arg;
    struct buffer joined CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < count; i++) put_bytes(&joined, parts[i].bytes);
    struct blob *packet = blob_copy(buffer_slice(&joined));
    pthread_rwlock_rdlock(&cluster->gate);
    struct raft_host *host = cluster->servers[to->server.bytes[0] - 1].host;
    if (!cluster->stopping) CHECK(!raft_host_receive(host, blob_whole(packet)));
    pthread_rwlock_unlock(&cluster->gate);
    blob_unref(packet);
}

static void read_done(void *arg, struct error *err) {
    struct replica *replica = arg;
    replica->reading = false;
    replica->server->cluster->reads += !err;
    error_free(err);
}

static void keep_busy(void *arg) {
    struct replica *replica = arg;
    struct raft_status status = raft_group_status(replica->group);
    if (!status.ready || replica->finished) return;
    struct blob *payload = blob_new(1000);
    memset(payload->data, (int)status.last_index, payload->size);
    struct error *err = NULL;
    while (!err && replica->in_flight < IN_FLIGHT) {
        err = raft_group_propose(replica->group, blob_whole(payload), replica);
        replica->in_flight += !err;
    }
    error_free(err);
    blob_unref(payload);
    if (replica->reading) return;
    replica->reading = true;
    replica->read_timestamp = RAFT_READ_NOW;
    raft_group_read(replica->group, &replica->read_timestamp, UINT64_MAX, read_done, replica);
}

static struct error *hash_run(void *arg) {
    struct replica *replica = arg;
    for (size_t i = 0; i < replica->run_count && replica->run[i].index <= ENTRIES; i++)
        replica->hash = checksum_seeded(replica->run[i].payload.bytes,
                                        replica->hash + replica->run[i].timestamp);
    return NULL;
}

static void run_done(void *arg, struct error *err UNUSED) {
    struct replica *replica = arg;
    uint64_t before = replica->index;
    for (size_t i = 0; i < replica->run_count; i++) replica->in_flight -= !!replica->run[i].tag;
    replica->index = replica->run[replica->run_count - 1].index;
    raft_group_applied(replica->group);
    keep_busy(replica);
    if (replica->index / 400 > before / 400) {
        struct id heir = {{(uint8_t)(1 + replica->index / 400 % SERVERS)}};
        error_free(raft_group_transfer(replica->group, heir));
        raft_group_checkpointed(replica->group, replica->index);
    }
    if (replica->index < ENTRIES || replica->finished) return;
    replica->finished = true;
    sem_post(&replica->server->cluster->finished);
}

static void apply(void *arg, const struct raft_entry *entries, size_t count) {
    struct replica *replica = arg;
    replica->run = entries;
    replica->run_count = count;
    env_work(replica->loop, LANE_FOREGROUND, hash_run, run_done, replica);
}

static void abandoned(void *arg, void *tag UNUSED) {
    ((struct replica *)arg)->in_flight--;
}

/* A transfer that fails tells nobody, so the work is also taken up again on a timer. */
static void poll_replica(void *arg) {
    struct replica *replica = arg;
    keep_busy(replica);
    if (!replica->finished) env_timer_start(replica->loop, &replica->timer, 50, poll_replica, arg);
}

static struct id group_of(const struct replica *replica) {
    return (struct id){{1, (uint8_t)replica->number}};
}

static void open_replica(void *arg, struct error *err) {
    static const struct raft_machine machine = {
        .apply = apply, .abandoned = abandoned, .changed = keep_busy};
    struct replica *replica = arg;
    CHECK(!err);
    struct raft_group_options options = {group_of(replica), &replica->server->cluster->first,
                                         &machine, replica, 0};
    CHECK(!raft_group_open(replica->server->host, replica->loop, &options, &replica->group));
    poll_replica(replica);
}

static void create_replica(void *arg) {
    struct replica *replica = arg;
    raft_host_create(replica->server->host, replica->loop, group_of(replica), open_replica,
                     replica);
}

static void open_host(struct cluster *cluster, size_t number, const char *dir) {
    struct server *server = &cluster->servers[number];
    struct id id = {{(uint8_t)(number + 1)}};
    cluster->first.members.items[cluster->first.members.count++] =
        (struct raft_member){.server = id, .voter = true};
    server->cluster = cluster;
    server->budget.limit = 64 * MIB;
    struct raft_host_options options = {.server = id,
                                        .log_dir = dir,
                                        .budget = &server->budget,
                                        .transport = {carry, cluster},
                                        .segment_bytes = MIB};
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 2, .skip_fsync = true}, &server->env));
    assert_ok(raft_host_open(server->env, &options, &server->host));
}

static void test_replicas_agree_across_threads(void **state UNUSED) {
    /* Hosts last as long as the process. */
    static struct cluster cluster = {.gate = PTHREAD_RWLOCK_INITIALIZER};
    char dirs[SERVERS][32];
    log_set_level(LOG_WARN);
    assert_int_equal(sem_init(&cluster.finished, 0, 0), 0);
    for (size_t i = 0; i < SERVERS; i++) {
        snprintf(dirs[i], sizeof dirs[i], "/tmp/puku-raft-XXXXXX");
        assert_non_null(mkdtemp(dirs[i]));
        open_host(&cluster, i, dirs[i]);
    }
    for (size_t i = 0; i < SERVERS * GROUPS; i++) {
        struct server *server = &cluster.servers[i / GROUPS];
        struct replica *replica = &server->replicas[i % GROUPS];
        *replica =
            (struct replica){server, i % GROUPS, .loop = env_loop(server->env, i + i / GROUPS)};
        env_post(replica->loop, create_replica, replica);
    }
    for (size_t i = 0; i < SERVERS * GROUPS; i++) assert_int_equal(sem_wait(&cluster.finished), 0);

    assert_true(cluster.reads > 0);
    for (size_t i = GROUPS; i < SERVERS * GROUPS; i++)
        assert_int_equal(cluster.servers[i / GROUPS].replicas[i % GROUPS].hash,
                         cluster.servers[0].replicas[i % GROUPS].hash);
    pthread_rwlock_wrlock(&cluster.gate);
    cluster.stopping = true;
    pthread_rwlock_unlock(&cluster.gate);
    for (size_t i = 0; i < SERVERS; i++) env_uv_stop(cluster.servers[i].env);
    struct env *env = NULL;
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 1}, &env));
    for (size_t i = 0; i < SERVERS; i++) assert_ok(files_remove_dir(env, dirs[i]));
    env_uv_stop(env);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_replicas_agree_across_threads)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
