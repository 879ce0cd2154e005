/* heat.h: how hard something is being worked just now, and which clients do it.
 *
 * Heat is a sum in which what happened five seconds ago counts 1/e. It is aged when it is touched,
 * so what is idle needs no timer. Threads: one at a time. */
#pragma once

#include "base/map.h"
#include "rpc/activity.h"
#include "rpc/caller.h"

enum deed_kind { DEED_WRITE, DEED_SCAN, DEED_KINDS };

/* One call. */
struct deed {
    enum deed_kind kind;
    uint64_t rows, bytes;
    uint64_t at_us; /* By env_now_us. It may be somewhat before that of the last. */
};

/* Zero is cold. */
struct heat {
    uint64_t tick;
    struct warmth {
        double rows, bytes, calls;
    } of[DEED_KINDS];
};

void heat_add(struct heat *heat, const struct deed *deed);
bool heat_is_cold(const struct heat *heat, uint64_t now_us); /* Nothing came for a minute. */
void heat_read(const struct heat *heat, uint64_t now_us, Puku__Rates *sum); /* Adds to sum. */

enum { MAX_HOT_CLIENTS = 512 };

/* A user at a host, over all its connections. */
struct hot_client {
    struct heat heat;
    struct ip host;
    char user[];
};

/* Zero is empty. When it is full, it forgets the colder half. */
struct hot_clients {
    struct map all;
    struct hot_client *last;
};

void hot_clients_add(struct hot_clients *clients, const struct caller *caller,
                     const struct deed *deed);
void hot_clients_release(struct hot_clients *clients);
