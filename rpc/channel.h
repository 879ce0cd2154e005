/* channel.h: calls from one loop to one address.
 *
 * A channel connects when it has something to send, and again after a failure. It never repeats a
 * call. While it awaits anything from a silent peer it probes, and gives the connection up within
 * seconds if that goes unanswered. An idle channel has no timer.
 *
 * Threads: every call and callback runs on the channel's loop. */
#pragma once

#include "base/blob.h"
#include "base/env.h"
#include "base/map.h"
#include "rpc/caller.h"
#include "rpc/method.h"

struct rpc_channel;

/* Good until the callback returns. Take a reference to frame to keep its bytes for longer. */
struct rpc_reply {
    const void *message; /* Of the method's type. Its bytes fields point into frame. */
    struct blob *frame;
    const struct blob_slice *sidecars;
    size_t sidecar_count;
};

/* Runs once, never inside the starting call, and owns err. reply is NULL if err is not. Besides
 * what the server says, err may be ERR_NETWORK, ERR_TIMEOUT, ERR_CANCELLED by a close, ERR_BUSY for
 * a full queue, ERR_UNAUTHENTICATED if either end refused the other, or ERR_INVALID for a request
 * too big for a frame. */
typedef void rpc_reply_fn(void *arg, const struct rpc_reply *reply, struct error *err);

struct rpc_options {
    uint64_t timeout_ms; /* 0: none. */
    const struct rpc_request_id *id;
    uint64_t features; /* The set of flags that the server must know. */
};

/* Copies address and user. */
struct rpc_channel *rpc_channel_new(struct env *env, const struct address *address,
                                    const char *user);
/* Borrows credentials, which may be NULL, for the connections that it makes from now on. */
void rpc_channel_secure(struct rpc_channel *channel, const struct credentials *credentials);
/* lost runs, and owns the cause, each time a connection fails or cannot be made. Messages sent
 * before then may be lost. It never runs after rpc_channel_close. */
void rpc_channel_watch(struct rpc_channel *channel, done_fn *lost, void *arg);
/* Encodes request before it returns; NULL is an empty message. */
void rpc_channel_call(struct rpc_channel *channel, const struct rpc_method *method,
                      const void *request, struct rpc_options options, rpc_reply_fn *done,
                      void *arg);
/* Sends a one-way message, whose parts arrive end to end as sidecar 0. Takes its own references to
 * their blobs, and copies a part that has none. Messages arrive in order or not at all. Returns
 * false, having sent nothing, if too much is waiting already. */
bool rpc_channel_send(struct rpc_channel *channel, const struct rpc_method *method,
                      const void *request, const struct blob_slice *parts, size_t count);
/* Whether the peer has left a probe unanswered for a second, which one that is only slow does not.
 * A caller with somewhere else to go need not wait for the connection to be given up. */
bool rpc_channel_is_silent(const struct rpc_channel *channel);
/* Whether it was made at least that long ago, and no call is pending. */
bool rpc_channel_has_aged(const struct rpc_channel *channel, uint64_t age_ms);
/* Cancels the pending calls, frees channel, then runs done unless that is NULL. May be used from
 * any of the channel's callbacks. Calls made from the cancelled ones' callbacks are cancelled. */
void rpc_channel_close(struct rpc_channel *channel, done_fn *done, void *arg);

/* One loop's channels, by address. Set the first four; user and credentials are borrowed. */
struct rpc_pool {
    struct env *env;
    const char *user;
    const struct credentials *credentials; /* NULL: no TLS. */
    /* Unless 0, a channel that has aged so is replaced when next asked for. Otherwise a name that
     * once led to the wrong server would do so for as long as that one runs. */
    uint64_t renew_ms;
    struct map channels;
    size_t closing;
    done_fn *closed;
    void *closed_arg;
};

/* The pool owns the channel, and one that renews may close it in any later call of this. */
struct rpc_channel *rpc_pool_get(struct rpc_pool *pool, const struct address *address);
/* Closes every channel, and any that is asked for before done runs. pool must last until then. */
void rpc_pool_close(struct rpc_pool *pool, done_fn *done, void *arg);
