/* internal.h: the insides of rpc/server.h.
 *
 * A connection belongs to one loop. Other threads touch only its outbox, under the mutex.
 *
 * 1. Every frame that will reach the outbox was first counted in `owed`, on the loop.
 * 2. A connection is freed once its stream has closed and nothing is owed, so an answer always has
 *    an outbox to go to.
 * 3. A flush is posted exactly when the outbox stops being empty. All answers that gather before
 *    it runs leave in one write.
 * 4. Negotiation's frames pass the outbox by, since the stream may turn to TLS between two. */
#pragma once

#include "base/mutex.h"
#include "rpc/negotiation.h"
#include "rpc/patience.h"
#include "rpc/server.h"
#include "rpc/serving/seats.h"

enum { MAX_OWED = 16384, MAX_UNSENT = 64 * MIB }; /* By one connection. */

struct route {
    struct rpc_handler handler;
    uint64_t features;
    void *arg;
};

struct rpc_server {
    struct env *env;
    struct budget *budget;
    const struct gate *gate;
    VEC(struct route) routes;
    atomic_bool serving, draining;
    atomic_size_t unfinished; /* The sum of all connections' owed and unsent. */
    struct seats seats;
    _Atomic uint64_t accepted, closed, turned_away, failed_authentications, refusals[ERR_LAST + 1];
    struct list negotiating[]; /* For each loop, oldest first. */
};

struct connection {
    struct rpc_server *server;
    struct env *env;
    struct stream *stream; /* NULL once closed. */
    struct frame_reader reader;
    struct negotiation negotiation;
    struct call *arriving;
    const struct route *last_route;
    struct timer timer;
    struct patience patience;
    struct link in_negotiating;
    bool is_listed, has_seat, paused, hanging_up;
    bool from_peer; /* It has carried one-way messages. */
    size_t owed, unsent;

    struct mutex mutex;
    struct list outbox;
};

struct call {
    struct rpc_call public;
    struct connection *connection;
    const Kudu__RequestHeader *header;
    const struct route *route;
    struct rpc_request_id id;
    size_t charged;
    bool is_exempt; /* From being told "too busy". */
    /* Set if the call will not run. Its body is then dropped as it arrives. */
    struct error *refusal;
    Kudu__RpcError refusal_details;
    struct frame *reply;
    VEC(uint32_t) sidecar_offsets; /* From the first sidecar, until the message's size is known. */
    _Alignas(16) uint8_t room[];
};

/* admission.c */

/* Finds the route, and gives the reason if the call is not to run. */
MUST_USE struct error *connection_admit(struct connection *connection, struct call *call,
                                        size_t body_size);

/* answers.c */

struct call *served_call_new(struct connection *connection);
void served_call_free(struct call *call);
/* Consumes err. details may hold a code already. */
struct frame *served_error_frame(int32_t call_id, Kudu__RpcError details, struct error *err);
void connection_owe_answer(struct connection *connection);
void connection_send_now(struct connection *connection, struct frame *frame);
/* The only one of these that any thread may use. The frame is charged at once, since a loop
 * may make thousands before it flushes any. */
void connection_deliver(struct connection *connection, struct frame *frame);
void connection_pause_if_backed_up(struct connection *connection);
void connection_free_if_finished(struct connection *connection);

/* server.c */

/* Closes the connection once all that it owes has been sent, and at the latest after within_ms. */
void connection_close_soon(struct connection *connection, uint64_t within_ms);
