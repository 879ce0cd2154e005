/* server.h: answers calls on one port. A server lives as long as its process.
 *
 * Frames and unsent replies count against a budget. When it is full, ordinary calls are told "too
 * busy" and fellow servers' internal ones still pass. A malformed frame gets an error and at worst
 * costs its own connection. A method or feature flag that no service lists is refused as not
 * supported. Connections are limited in number, and in time by patience.h.
 *
 * Threads: set a server up from one thread. A handler runs on its connection's loop, which may be
 * any, and a connection's calls start in the order sent. A call may then move to any thread. */
#pragma once

#include "base/blob.h"
#include "base/budget.h"
#include "base/env.h"
#include "rpc/caller.h"
#include "rpc/method.h"

/* All of this is good until the call is answered. Take a reference to keep the frame for longer. */
struct rpc_call {
    const struct rpc_method *method;
    const void *request; /* Of the method's type. Its bytes fields point into frame. */
    struct blob *frame;
    const struct blob_slice *sidecars;
    size_t sidecar_count;
    const struct rpc_request_id *id; /* NULL if the caller gave none. */
    const struct caller *caller;
    const char *user; /* The caller's name. */
    /* If the method's right is a level: set by whoever has checked that against the table. A reply
     * to a user is withheld without it, unless it is an error. */
    bool is_vetted;
    uint64_t arrived_us;  /* By env_now_us: when all of it had. 0 if it is one-way. */
    uint64_t deadline_ms; /* By env_now_ms; UINT64_MAX if there is none. */
    struct env *env;      /* The connection's loop. */
    struct arena arena;   /* Free for the handler to use, and to build the reply in. */
};

/* Must see to it that the call is answered, once. A one-way call ends when its handler returns. */
typedef void rpc_handler_fn(void *arg, struct rpc_call *call);

struct rpc_handler {
    const struct rpc_method *method;
    rpc_handler_fn *handle;
};

enum {
    RPC_DEFAULT_CONNECTIONS = 10000, /* Of clients. Fellow servers are not counted. */
    /* Connections that have not ended negotiation. One more displaces the oldest, so that silent
     * ones cannot keep out those who would be done in a moment. */
    RPC_MAX_NEGOTIATING = 1024,
};

struct rpc_server;

/* Borrows budget. */
struct rpc_server *rpc_server_new(struct env *env, struct budget *budget);
/* Borrows gate. Without this, which must precede listening, anyone is let in. */
void rpc_server_guard(struct rpc_server *server, const struct gate *gate);
void rpc_server_limit(struct rpc_server *server, size_t max_connections); /* Likewise. */
/* Copies the table. features is the set of flags that calls to these methods may require. */
void rpc_server_add(struct rpc_server *server, const struct rpc_handler *handlers, size_t count,
                    uint64_t features, void *arg);
/* Takes the port; 0 is replaced by the one chosen. Calls are told "unavailable" at first. */
MUST_USE struct error *rpc_server_listen(struct rpc_server *server, struct address *address);
/* Lets calls through. Nothing may be added afterwards. */
void rpc_server_serve(struct rpc_server *server);
/* From now on, ordinary calls are told "unavailable". Any thread may use these two. */
void rpc_server_drain(struct rpc_server *server);
/* Whether every call has been answered, and every answer sent. */
bool rpc_server_is_drained(const struct rpc_server *server);
/* For a server that never listened, or whose env has stopped. */
void rpc_server_free(struct rpc_server *server);

/* Since the start, but for the first. */
struct rpc_server_stats {
    uint64_t connections, accepted, turned_away, failed_authentications;
    uint64_t refusals[ERR_LAST + 1]; /* Calls that failed, by enum error_code. */
};

struct rpc_server_stats rpc_server_stats(const struct rpc_server *server); /* Any thread. */
/* For a failure that will go in the reply's error field. rpc_call_fail counts its own. */
void rpc_call_count_refusal(struct rpc_call *call, const struct error *err);

/* Makes bytes the reply's next sidecar, without a copy, and returns its index. Leaves it empty. */
int32_t rpc_call_attach(struct rpc_call *call, struct buffer *bytes);
/* The same for part of a blob, to which it takes a reference of its own. */
int32_t rpc_call_attach_blob(struct rpc_call *call, struct blob_slice bytes);

/* Closes the connection of a one-way call that was meant for another server, as nothing else can
 * tell its sender so. */
void rpc_call_hang_up(struct rpc_call *call);

/* These two end the call, and are safe after its connection has gone. */

/* Encodes reply, of the method's type, before it returns. NULL is an empty message. */
void rpc_call_reply(struct rpc_call *call, const void *reply);
/* Answers with an error of the RPC layer, and consumes err. Puku's callers get the same code and
 * text. Kudu's retry after ERR_BUSY and ERR_UNAVAILABLE, and take ERR_EXPIRED for a stale request;
 * other failures of Kudu's calls belong in the reply's error field (rpc/status.h), and ERR_DENIED
 * is put there by this. */
void rpc_call_fail(struct rpc_call *call, struct error *err);
