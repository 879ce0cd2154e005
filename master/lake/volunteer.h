/* volunteer.h: a command that runs a table's services in its own process. The master never dials
 * it, so it asks for each task, and keeps asking to show that it lives.
 * Owner: a keeper, which outlasts any call. Threads: the master's loop. */
#pragma once

#include "rpc/channel.h"
#include "rpc/lake.h"

/* Set env; the rest starts at zero. */
struct volunteer {
    struct env *env;
    uint64_t id, heard_ms; /* Both 0 until there has been one. */

    /* The call that is out, unless done is NULL. */
    rpc_reply_fn *done;
    void *arg;
    uint64_t ticket;
    struct buffer task;
    bool is_taken;
    struct timer timer;
};

bool volunteer_is_present(const struct volunteer *volunteer);
/* As rpc_channel_call, for RPC_RUN_LAKE_TASK. One at a time. */
void volunteer_call(struct volunteer *volunteer, const Puku__RunLakeTaskRequest *request,
                    rpc_reply_fn *done, void *arg);
/* While one is present, others get no task. */
void volunteer_hear(struct volunteer *volunteer, const Puku__VolunteerRequest *request,
                    struct arena *arena, Puku__VolunteerReply *reply);
