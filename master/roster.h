/* roster.h: what tablet servers have told this master. It is not replicated: every master hears
 * every heartbeat, and one that restarts has it all back within a second or two.
 * Zero is an empty roster. Threads: one at a time. */
#pragma once

#include "base/address.h"
#include "master/table.h"
#include "rpc/method.h"
#include "server/levels.h"

enum { ROSTER_SILENCE_MS = 5000 }; /* A server unheard for this long is not live. */

/* As a ColdReport. A replica that sends none is hot. */
struct cold_report {
    Puku__ColdReport__State state;
    uint64_t generation, in_use, bytes, last_change;
    const uint64_t *needed;
    size_t needed_count;
    const char *trouble; /* Or "". */
};

struct departed_use {
    struct id tablet;
    uint64_t generation;
};

struct report {
    struct id tablet;
    Puku__ReplicaReport__State state;
    bool leads, sealed;
    uint32_t version; /* Of its table's definition. */
    uint64_t joined, term, rows, bytes;
    uint64_t led_term; /* The latest in which it was heard to lead, or 0. */
    /* From a leader: the committed members, in their stored form. Empty and 0 for the founders. */
    struct slice members;
    uint64_t members_index;
    const char *failure;               /* "" unless it has failed. */
    uint64_t copied_bytes, copy_bytes; /* Both 0 unless it is fetching a copy. */
    bool stalled;                      /* Its disk is full or hangs. */
    uint64_t stalled_ms;               /* Since when, if it does. */
    bool resigned;                     /* An operator told it to step down... */
    uint64_t resigned_ms;              /* ...and when that was first heard. */
    struct cold_report cold;
};

struct disk_report {
    const char *path, *trouble;
    Puku__DiskReport__State state;
    bool holds_log;
    uint64_t free_bytes;
};

struct tserver_entry {
    struct id id;
    uint64_t boot_id, serial; /* Of the last heartbeat. */
    struct address address;
    char *rack;
    uint64_t heard_ms;
    uint64_t wall_us;      /* By its own clock, then. */
    uint64_t policy_index; /* The catalog's, as of which it knows the grants. */
    bool replaced;         /* Another server has been heard at its address since. */
    bool born_here;        /* It held nothing when first heard, and has kept its address since. */
    bool quiescing;
    struct claim claim;
    bool lags_level;    /* It is not pledged to the catalog's; see levelling.h. */
    bool complete;      /* It has sent a full report since it booted. */
    struct map reports; /* struct report, by tablet id. */
    VEC(struct departed_use) departed;
    struct disk_report *disks;
    size_t disk_count;
    struct arena disks_arena;
};

/* An entry lasts as long as the roster; a report until the next heartbeat. */
struct roster {
    struct map servers; /* struct tserver_entry, by id. */
    /* What has been heard since the reconciler last cleared these. */
    struct map news; /* A set of the tablets whose reports told of more than sizes. */
    bool upheaval;   /* Something that may concern all of a server's replicas. */
};

void roster_release(struct roster *roster);

/* Takes a heartbeat in, or refuses it whole. *news says whether it told of more than sizes. */
MUST_USE struct error *roster_hear(struct roster *roster, const Puku__HeartbeatRequest *heartbeat,
                                   uint64_t now_ms, struct tserver_entry **server, bool *news);

/* These give NULL if there is none. */
struct tserver_entry *roster_find(const struct roster *roster, struct id server);
const struct report *roster_report(const struct roster *roster, struct id server, struct id tablet);
/* That of one of the tablet's members, and not of a former one on the same server. */
const struct report *roster_replica(const struct roster *roster, const struct tablet_record *tablet,
                                    size_t index);

/* The most recent of a running voter: a live server's if there is one, of the latest term, and then
 * the leader's. */
const struct report *roster_best_report(const struct roster *roster,
                                        const struct tablet_record *tablet, uint64_t now_ms);

/* The index of the replica with the latest claim to lead, or -1. Another's higher term does not
 * unseat it: that one may be cut off or evicted, so that the leader never hears of the term. */
int roster_leader(const struct roster *roster, const struct tablet_record *tablet);
/* What clients are told: the leader, else the replica that led last. As in Kudu, a hand-over then
 * never shows a tablet without one. */
int roster_last_leader(const struct roster *roster, const struct tablet_record *tablet);
/* The version of its table's definition that the tablet's leader reports; 0 without a leader. */
uint32_t roster_version(const struct roster *roster, const struct tablet_record *tablet);
/* Whether its leader reports the current version, or if its range is dropped, the seal. */
bool roster_is_current(const struct roster *roster, const struct tablet_record *tablet);

/* Whether its log and one of its data folders are sound, so that it can take a new replica. */
bool tserver_has_room(const struct tserver_entry *server);

bool tserver_has_lost_log(const struct tserver_entry *server); /* No replica there can run. */

static inline bool tserver_is_live(const struct tserver_entry *server, uint64_t now_ms) {
    return server && !server->replaced && now_ms - server->heard_ms < ROSTER_SILENCE_MS;
}
