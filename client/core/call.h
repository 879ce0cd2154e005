/* call.h: one request, repeated until it has an answer. All of the client's retrying is here.
 *
 *     what an attempt meets           a call with a route            a call to one server
 *     too busy                        same server, after a back-off  the same
 *     not the leader, not ready       next replica                   ends; backs off if not ready
 *     a failed connection, a timeout  next replica                   a few more tries
 *     a server that has gone silent   next replica                   waits, unless expendable
 *     any other error                 ends                           ends
 *
 * After each round of the replicas a call pauses, but only briefly, since the pause is what a
 * failover costs beyond the election. Threads: the client's loop. */
#pragma once

#include "client/core/client.h"
#include "client/core/route.h"
#include "rpc/channel.h"

struct client {
    struct env *env;
    uint64_t timeout_ms;
    char *user;          /* If one was set. */
    struct login *login; /* NULL without TLS. */
    struct rpc_pool pool;
    struct route masters;
    size_t given_masters; /* The first of them. The rest were learned; see masters.h. */
    bool trusts_masters;  /* To name each other by addresses that we can reach. */
    struct call *review;
    uint64_t review_due_ms, inquiry_due_ms;
    struct id cluster;  /* Zero until a leading master has told it. */
    size_t searching;   /* Calls that are looking for a leader. */
    uint64_t timestamp; /* The highest seen. Servers are told it, so that causes precede effects. */
    bool is_kudu;       /* As client_connect found. */
    struct list locators;
    done_fn *closed;
    void *closed_arg;
};

static inline void client_observe(struct client *client, uint64_t timestamp) {
    client->timestamp = MAX(client->timestamp, timestamp);
}

/* Takes what it needs from a reply whose error field is empty. An error that it returns is treated
 * like one from the server. */
typedef struct error *call_read_fn(void *arg, const struct rpc_reply *reply);

/* Assign the first part, which leaves the rest zero. All of it is borrowed until done. */
struct call {
    struct client *client;
    struct route *route;   /* If NULL, the call goes to server. */
    struct address server; /* Afterwards, whom the last attempt went to. */
    const struct rpc_method *method;
    const void *request; /* Encoded anew for each attempt. */
    const void *probe;   /* If set, a small and harmless request that looks for the leader. */
    struct rpc_request_id *id;
    uint64_t features;
    uint64_t deadline_ms; /* 0: the client's timeout from now. */
    bool patient;         /* An attempt may outlast the deadline. */
    bool expendable;      /* Another server could do the work, so a silent one is ERR_NETWORK. */
    call_read_fn *read;   /* May be NULL. */
    done_fn *done;
    void *arg;

    bool ambiguous;    /* An attempt that failed may have run all the same. */
    bool met_follower; /* A replica answered that it does not lead. */

    struct flight *flight;
    struct timer timer;  /* Watches the flight if there is one; else ends a pause. */
    struct error *cause; /* Why the attempts so far have failed. */
    uint64_t sent_ms, search_began_ms;
    unsigned misses, backoffs;
    bool probing, cancelled;
};

void call_start(struct call *call);
/* Makes no further attempt. One that is on its way still counts, and done runs in any case. */
void call_cancel(struct call *call);
/* The same, but ends it without waiting for that attempt, whose reply is then ignored. */
void call_abandon(struct call *call);
/* A call to the leading master, ready to start. */
struct call master_call(struct client *client, const struct rpc_method *method, const void *request,
                        call_read_fn *read, done_fn *done, void *arg);

/* Fills in the call of that index, but for client. Its functions get the arg of call_each, unless
 * this sets another. If it has a done, that takes its error, which then stops no other call. arena
 * lasts as long as the call. */
typedef void call_prepare_fn(void *arg, size_t index, struct arena *arena, struct call *call);

/* Makes count calls, a few at a time. Starts no more after an error,
 * and ends with the first once none is left under way. */
void call_each(struct client *client, size_t count, call_prepare_fn *prepare, done_fn *done,
               void *arg);
