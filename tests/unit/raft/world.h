/* world.h: simulated servers that replicate a toy machine, and the checks that run as they do.
 *
 * The machine's state is a hash of its entries. Each group has one true history, the entries in
 * the order in which any replica first applied them, and the world fails the test as soon as
 *  1. a replica applies anything else, or timestamps do not rise;
 *  2. a term has two leaders;
 *  3. a tag comes back twice, or with another entry;
 *  4. a read at "now" misses an entry that was applied anywhere before it began;
 *  5. a read at T misses an entry below T, even one that commits later;
 *  6. a read of the latest state misses an entry that was acknowledged or read before it began. */
#pragma once

#include "base/sim/sim.h"
#include "base/vec.h"
#include "raft/host.h"
#include "tests/unit/test.h"

#define MAX_SERVERS 5
#define MAX_GROUPS 16

#define REQUIRE(world, ok)                                                                         \
    do {                                                                                           \
        if (!(ok))                                                                                 \
            FAIL("seed %llu, at %llu ms: %s", (unsigned long long)(world)->options.seed,           \
                 (unsigned long long)sim_now_us((world)->sim) / 1000, #ok);                        \
    } while (0)

struct world_options {
    uint64_t seed;
    size_t servers, loops, groups, replicas;
    size_t memory, segment_bytes, log_bytes; /* 0: plenty, and the defaults. */
    struct raft_timing timing;
};

struct state {
    struct raft_checkpoint at;
    uint64_t hash;
};

struct replica {
    struct process *process;
    size_t number; /* Of its group. */
    struct env *loop;
    struct raft_group *group; /* NULL unless open. */
    struct raft_group *closing;
    bool refused;
    bool is_stalled; /* It applies nothing until replica_go_on. */
    struct timer copy_timer;
    struct state state, copy;
    const struct raft_entry *run;
    size_t run_count;
    unsigned life; /* How often it was removed. */
};

/* One life of a server. */
struct process {
    struct server *server;
    struct env *env;
    struct raft_host *host;
    struct budget budget;
    struct replica replicas[MAX_GROUPS];
    size_t waiting; /* Proposals and reads. */
    bool disk_failed;
    bool failed; /* A group has. */
};

struct server {
    struct world *world;
    struct sim_machine *machine;
    struct raft_member member;
    struct process *process; /* The latest; see server_is_up. */
    bool refusing;           /* It was killed, so dialling it fails at once. */
    bool paused;
    bool cut[MAX_SERVERS]; /* Nothing that it sends reaches these. */
    unsigned failing_writes;
    bool damaged; /* Its log is, so groups may be refused. */

    /* The machines' durable storage. */
    bool holds[MAX_GROUPS], created[MAX_GROUPS];
    uint64_t joined[MAX_GROUPS];
    struct state saved[MAX_GROUPS];
};

struct fact {
    uint64_t term, timestamp, hash;
};

struct history {
    VEC(struct fact) facts;       /* Entry i is items[i - 1]. */
    VEC(struct server *) leaders; /* By term. */
    struct raft_members members;
    uint64_t sealed; /* The highest timestamp of a read that succeeded. */
    uint64_t told;   /* The highest index that was acknowledged, or that a read saw. */
};

struct tally {
    uint64_t acknowledged, abandoned, reads, failed_reads, elections, member_changes, returns;
    uint64_t checkpoints_wanted, copies, failures;
    uint64_t votes, refusals, messages, packets, heartbeats, payload_parts, syncs;
};

struct world {
    struct world_options options;
    struct sim *sim;
    struct server servers[MAX_SERVERS];
    struct history histories[MAX_GROUPS];
    unsigned mishaps;    /* One packet in this many is lost, repeated or late; 0 for none. */
    unsigned ambushes;   /* So many servers lose power just as a promise of theirs arrives. */
    struct blob *packet; /* The last one sent that carried entries. */
    bool no_copies;      /* Replicas that need one wait. */
    bool forbids_replay; /* The machines do. */
    bool unchecked;      /* Forged packets are about, so nothing is delivered or judged. */
    enum error_code last_read_error;
    uint64_t proposed;
    struct tally tally;
};

struct world *world_new(struct world_options options); /* With every server started. */
void world_free(struct world *world);
uint64_t world_below(struct world *world, uint64_t bound);
struct id world_group_id(size_t group);
/* The ready leader with the highest term among the servers that run, or NULL. */
struct replica *world_leader(struct world *world, size_t group);
/* Runs until each group has a ready leader, and says how many milliseconds that took. */
uint64_t world_await_leaders(struct world *world);
/* Runs until each group's members have applied all of its leader's log. */
void world_await_level(struct world *world);

void server_start(struct server *server);
void server_crash(struct server *server, enum sim_crash how);
void server_pause(struct server *server, bool paused);
void server_break_connections(struct server *server);
bool server_is_up(const struct server *server);
uint64_t server_log_bytes(struct server *server);
/* Gives a server a replica that starts from state. */
void server_adopt(struct server *server, size_t group, const struct state *state);

/* network.c */
void network_send(void *arg, struct env *loop, const struct raft_member *to,
                  const struct blob_slice *parts, size_t count);
void network_report_loss(struct server *to, struct server *lost);

/* replica.c. Requests need an open group. */
void replica_open(struct replica *replica);
void replica_reopen(struct replica *replica);
void replica_remove(struct replica *replica);
void replica_checkpoint(struct replica *replica);
void replica_go_on(struct replica *replica);
/* These give the code of the refusal, or 0. */
enum error_code replica_propose(struct replica *replica, size_t size);
enum error_code replica_change_members(struct replica *replica, const struct raft_members *members);
void replica_read(struct replica *replica, uint64_t timestamp, uint64_t wait_ms);
void replica_read_latest(struct replica *replica, uint64_t wait_ms);
