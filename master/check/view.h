/* view.h: a cluster as a check has seen it: what a master knows, and what the servers
 * said when they were asked themselves. It is plain data, so all that is concluded from it can be
 * tested without a cluster. Zero is an empty view. Threads: one at a time. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/id.h"
#include "base/map.h"
#include "base/vec.h"
#include "raft/types.h"

/* What came of calling a server. Zero if it was not called. */
struct contact {
    bool answers;
    const char *trouble; /* Why it does not. */
    bool is_distrust;    /* It runs, but one end refused the other's certificate or token. */
    bool has_clock;
    int64_t clock_ms; /* How far its wall clock is ahead of this machine's. */
};

struct view_master {
    const char *address;
    struct id id; /* Zero if unknown. */
    bool member;  /* Else only the command line names it. */
    bool learner;
    struct contact contact;
    /* The rest is known if it answers. */
    struct id cluster, leader; /* Zero if it has none. */
    bool running;              /* Its replica of the catalog is open. */
    uint64_t members;          /* A hash of whom it takes for the masters. */
};

enum view_mode { VIEW_IN_SERVICE, VIEW_MAINTENANCE, VIEW_DECOMMISSIONED };
enum view_disk_state { VIEW_DISK_FULL, VIEW_DISK_HUNG, VIEW_DISK_FAILED };

struct view_disk {
    const char *path, *trouble;
    enum view_disk_state state;
    bool holds_log;
};

struct view_server {
    struct id id;
    const char *address, *rack;
    enum view_mode mode;
    bool live;     /* The master hears it. */
    bool replaced; /* Another server has its address now. */
    bool has_room;
    uint64_t silent_ms, grace_left_ms;
    size_t replicas, reported; /* By the catalog, and by its own word. */
    const char *awaited_by;    /* A table whose alter cannot finish until it is heard, or NULL. */
    struct view_disk *bad_disks;
    size_t bad_disk_count;
    struct contact contact;
};

enum view_replica_state { VIEW_RUNNING, VIEW_STARTING, VIEW_FAILED, VIEW_MISSING };

struct view_replica {
    struct view_server *server;
    enum view_replica_state state;
    bool learner, stalled;
    bool lagging; /* By its leader's word. */
    bool summed;  /* It has given checksum and summed_rows. */
    const char *failure;
    uint64_t rows, bytes, cold_bytes;
    uint64_t copied_bytes, copy_bytes;
    uint64_t checksum, summed_rows;
};

struct view_tablet {
    struct id id;
    const char *table;
    size_t replication;
    uint32_t version, awaited_version; /* The second is 0 unless an alter is under way. */
    struct view_replica replicas[RAFT_MAX_MEMBERS];
    size_t replica_count;
    struct view_server *leader; /* As the master last heard, or NULL. */
    bool confirmed;             /* That one has just confirmed a read... */
    const char *refusal;        /* ...or why it could not, if it was asked. */
    struct view_server *move_from, *move_to;
    const char *unsummed; /* Why its replicas could not be compared when that was tried. */
    size_t silences;      /* In how many of those tries a replica did not answer. */
    bool is_dropped;      /* Its range is, so only the change feed reads it. */
    bool in_doubt;        /* It is to be looked at again. */
};

struct view_consumer {
    const char *table, *name;
    uint64_t lag_ms, max_hold_ms;
};

struct view_commit {
    int64_t id;
    bool is_decided;
    uint64_t waited_ms;
    const char *waits_for;
};

struct view {
    struct arena arena;
    const char *masters_flag; /* If --masters was given, commands that are advised repeat it. */
    bool has_tls;
    VEC(struct view_master) masters;
    const struct view_master *source;  /* Whose catalog this is, if the masters were canvassed. */
    bool leaderless;                   /* No master could confirm that it leads. */
    VEC(struct view_server *) servers; /* By address. */
    VEC(struct view_tablet) tablets;   /* By id. */
    struct map servers_by_id, tables;  /* The second holds each name once. */
    struct map failing_exports;        /* The error's text, by table name. */
    struct map range_troubles, tier_troubles, cold_outages; /* Likewise. */
    VEC(struct view_consumer) late_consumers;
    VEC(struct view_commit) stuck_commits;
    uint32_t level;        /* The cluster's. */
    struct map max_levels; /* A uint32_t for each server that the master has heard, by id. */
};

void view_release(struct view *view);
/* These add one, in the view's arena, if there is none yet. */
struct view_server *view_server_of(struct view *view, struct id id);
const char *view_table_name(struct view *view, const char *name);

/* The tablet server that an operator means: by its address, or by the start of its id. */
MUST_USE struct error *view_find_server(const struct view *view, const char *name,
                                        struct view_server **out);
/* What to call it in a command: its address, unless another server has that now. */
const char *server_name(const struct view_server *server, struct arena *arena);
const char *mode_name(enum view_mode mode);
const char *disk_state_name(enum view_disk_state state);

static inline bool server_is_up(const struct view_server *server) {
    return server->live && !server->contact.trouble;
}

static inline bool server_takes_replicas(const struct view_server *server) {
    return server_is_up(server) && server->mode == VIEW_IN_SERVICE && server->has_room;
}

/* Whether it is a voter that could be part of a majority now. */
static inline bool replica_counts(const struct view_replica *replica) {
    return !replica->learner && replica->state == VIEW_RUNNING && !replica->lagging &&
           server_is_up(replica->server);
}

/* NULL if it has none there. */
const struct view_replica *tablet_replica_on(const struct view_tablet *tablet,
                                             const struct view_server *server);
size_t tablet_voter_count(const struct view_tablet *tablet);
size_t tablet_working_count(const struct view_tablet *tablet); /* Of the replicas that count. */
size_t tablet_majority(const struct view_tablet *tablet);
bool tablet_is_led(const struct view_tablet *tablet);
bool tablet_is_summed(const struct view_tablet *tablet);
/* Whether something is amiss that also shows for a moment in a sound cluster: at an election, a
 * hand-over, an alter or a replica's start. */
bool tablet_may_be_in_flux(const struct view_tablet *tablet);
/* A server that could take one more replica of it, or NULL. */
const struct view_server *tablet_spare_server(const struct view *view,
                                              const struct view_tablet *tablet);
/* Whether it has a majority that stopping that server would cost it. Other servers in maintenance
 * may be stopped at any time, so they are not relied on. */
bool tablet_depends_on(const struct view_tablet *tablet, const struct view_server *server);
/* In a word: ok, moving, degraded or unavailable. */
const char *tablet_state_name(const struct view_tablet *tablet);
