/* heartbeat.h: tells every master, each second, that this server lives and what has changed among
 * its replicas. Followers hear it too, so that a master that takes over knows the cluster already.
 * The replies tell it who the masters are (contacts.h), the time of day, and where the peers that
 * it has lost are now. Owner: it lasts as long as the process. Threads: any; the work is done on
 * the first loop. */
#pragma once

#include "server/server.h"

struct report {
    struct id tablet;
    uint64_t joined;
    Puku__ReplicaReport__State state;
    uint64_t term;
    bool leads;
    struct slice members; /* See ReplicaReport. */
    struct slice cold;    /* An encoded ColdReport, or nothing. */

    uint32_t version; /* Of its definition. */
    uint64_t rows, bytes;
    uint64_t copied_bytes, copy_bytes;
    bool stalled, resigned, sealed;
    const char *failure; /* May be NULL. */
};

struct heartbeats;

/* Part of start-up: it blocks, and adds a call to the server's. */
struct heartbeats *heartbeats_new(struct server *server, const char *rack);
uint64_t heartbeats_boot_id(const struct heartbeats *heartbeats); /* See server/boot.h. */
/* Call it after the first update of each replica that exists: a master believes a full report. */
void heartbeats_start(struct heartbeats *heartbeats);
/* Copies report. An urgent change goes out at once, another with the next beat. */
void heartbeats_update(struct heartbeats *heartbeats, const struct report *report, bool urgent);
void heartbeats_remove(struct heartbeats *heartbeats, struct id tablet);
/* Adds a DepartedUse to every heartbeat, or with a change of -1 takes one back. */
void heartbeats_count_departed(struct heartbeats *heartbeats, struct id tablet, uint64_t generation,
                               int change);
