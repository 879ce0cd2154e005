/* rig.h: a simulated server with a few methods, and a client machine to reach it from. */
#pragma once

#include "base/sim/sim.h"
#include "base/vec.h"
#include "rpc/channel.h"
#include "rpc/server.h"
#include "tests/unit/rpc/hex.h"

/* The server answers Write, from its other loop, with the rows as sidecar 0 and the request's
 * sequence as the timestamp. It holds each Scan, answers Identify and ScannerKeepAlive, and records
 * Raft messages. */
struct rig {
    struct sim *sim;
    struct sim_machine *server_machine, *client_machine;
    struct env *server_env, *env;
    struct budget budget;
    struct gate gate;
    struct address address;
    struct rpc_server *server;
    struct rpc_channel *channel;
    VEC(struct rpc_call *) held;
    struct buffer messages;
    size_t losses;
    struct arena arena;
};

int rig_setup(void **state);
int rig_teardown(void **state); /* Fails if the server has not refunded all of its budget. */

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* What a call came to. */
struct outcome {
    bool done;
    struct error *err;
    struct rpc_reply reply; /* Its message is decoded again, into the rig's arena. */
    struct rig *rig;
};

void rig_start(struct rig *rig, const struct rpc_method *method, const void *request,
               struct rpc_options options, struct outcome *outcome);
MUST_USE struct error *rig_wait(struct outcome *outcome);
struct slice rig_noise(struct rig *rig, size_t size);
/* Writes rows, and checks that the same come back. */
MUST_USE struct error *rig_echo(struct rig *rig, struct slice rows);
struct rpc_call *rig_hold(struct rig *rig, struct outcome *outcome); /* Starts a Scan. */

/* A connection that sends whatever it is told to. */
struct raw {
    struct stream *stream;
    struct buffer received;
    bool closed;
};

void raw_open(struct rig *rig, struct raw *raw);
void raw_send(struct rig *rig, struct raw *raw, struct slice bytes); /* Waits for any answer. */
void raw_close(struct rig *rig, struct raw *raw);
