#include "master/lake/volunteer.h"

enum { SILENCE_MS = 5000, WATCH_MS = 500 };

bool volunteer_is_present(const struct volunteer *volunteer) {
    return volunteer->id && env_now_ms(volunteer->env) - volunteer->heard_ms < SILENCE_MS;
}

static void end_call(struct volunteer *volunteer, const Puku__RunLakeTaskReply *reply,
                     struct error *err) {
    rpc_reply_fn *done = volunteer->done;
    volunteer->done = NULL;
    env_timer_stop(volunteer->env, &volunteer->timer);
    buffer_release(&volunteer->task);
    done(volunteer->arg, err ? NULL : &(struct rpc_reply){.message = reply}, err);
}

static void watch(void *arg) {
    struct volunteer *volunteer = arg;
    Puku__RunLakeTaskReply reply = PUKU__RUN_LAKE_TASK_REPLY__INIT;
    reply.refusal = "the command that was to run it has gone";
    if (volunteer_is_present(volunteer))
        env_timer_start(volunteer->env, &volunteer->timer, WATCH_MS, watch, volunteer);
    else if (volunteer->is_taken)
        end_call(volunteer, NULL, error_new(ERR_NETWORK, "the command that ran it has gone"));
    else
        end_call(volunteer, &reply, NULL);
}

void volunteer_call(struct volunteer *volunteer, const Puku__RunLakeTaskRequest *request,
                    rpc_reply_fn *done, void *arg) {
    CHECK(!volunteer->done);
    volunteer->done = done;
    volunteer->arg = arg;
    volunteer->ticket = env_random(volunteer->env);
    volunteer->is_taken = false;
    put_bytes(&volunteer->task, pb_slice(request->task));
    env_timer_start(volunteer->env, &volunteer->timer, WATCH_MS, watch, volunteer);
}

void volunteer_hear(struct volunteer *volunteer, const Puku__VolunteerRequest *request,
                    struct arena *arena, Puku__VolunteerReply *reply) {
    bool is_another = request->volunteer != volunteer->id;
    if (is_another && (volunteer->done || volunteer_is_present(volunteer))) return;
    volunteer->id = request->leaves ? 0 : request->volunteer;
    volunteer->heard_ms = env_now_ms(volunteer->env);
    if (volunteer->done && request->has_ticket && request->ticket == volunteer->ticket) {
        Puku__RunLakeTaskReply result = PUKU__RUN_LAKE_TASK_REPLY__INIT;
        PB_SET(&result, outcome, request->outcome);
        end_call(volunteer, &result,
                 request->failure ? error_new(ERR_IO, "%s", request->failure) : NULL);
    }
    if (!volunteer->done || request->leaves) return;
    volunteer->is_taken = true;
    PB_SET(reply, ticket, volunteer->ticket);
    PB_SET(reply, task, pb_bytes(arena_copy(arena, buffer_slice(&volunteer->task))));
}
