#include "tools/commands/volunteer.h"

#include <pthread.h>

#include "base/curl/curl_http.h"
#include "base/uv/env_uv.h"
#include "lake/journal.h"
#include "lake/task.h"
#include "rpc/lake.h"
#include "tools/commands/ask.h"

enum { POLL_MS = 10, POLLS_PER_CALL = 50, CALL_TIMEOUT_MS = 3000 };

struct volunteering {
    const struct remote *remote;
    const char *table_name, *location;
    struct env *env;
    uint64_t id;
    pthread_t caller, runner;
    atomic_bool is_stopping;
    size_t succeeded;

    /* The latest task. All that follows ticket is the runner's until has_ended is set. */
    bool has_task;
    uint64_t ticket;
    struct buffer task, outcome;
    struct error *failure;
    atomic_bool has_ended;
};

static struct error *run_task(struct volunteering *self) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    struct lake_task task;
    struct error *err = lake_task_decode(buffer_slice(&self->task), &arena, &task);
    if (!err && (task.round.kind == ROUND_EXPORT || strcmp(task.location, self->location) != 0))
        err = error_new(ERR_INVALID, "the master gave a task that is no service of %s",
                        self->location);
    if (!err) err = lake_task_run(self->env, &task, NULL, &self->is_stopping, &outcome);
    if (!err) task_outcome_encode(&outcome, &self->outcome);
    schema_unref(task.schema);
    return err;
}

static void *run(void *arg) {
    struct volunteering *self = arg;
    self->failure = run_task(self);
    self->succeeded += !self->failure;
    self->has_ended = true;
    return NULL;
}

static void drop_task(struct volunteering *self) {
    if (!self->has_task) return;
    CHECK(pthread_join(self->runner, NULL) == 0);
    buffer_release(&self->task);
    buffer_release(&self->outcome);
    error_free(self->failure);
    self->has_task = false;
    self->has_ended = false;
}

/* A call that fails is made again soon. If none gets through, the tablet servers take over. */
static void call(struct volunteering *self, bool leaves) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__VolunteerRequest request = PUKU__VOLUNTEER_REQUEST__INIT;
    request.table_name = (char *)self->table_name;
    request.volunteer = self->id;
    PB_SET(&request, leaves, leaves);
    bool reports = self->has_ended;
    if (reports) {
        PB_SET(&request, ticket, self->ticket);
        PB_SET(&request, outcome, pb_bytes(buffer_slice(&self->outcome)));
        request.failure = self->failure ? self->failure->text : NULL;
    }
    Puku__VolunteerReply *reply = NULL;
    error_free(
        ask_master_within(self->remote, CALL_TIMEOUT_MS, &RPC_VOLUNTEER, &request, &arena, &reply));
    if (reply && reports) drop_task(self);
    if (!reply || !reply->has_ticket || self->has_task) return;
    self->has_task = true;
    self->ticket = reply->ticket;
    put_bytes(&self->task, pb_slice(reply->task));
    CHECK(pthread_create(&self->runner, NULL, run, self) == 0);
}

static void *keep_calling(void *arg) {
    struct volunteering *self = arg;
    for (size_t polls = 0; !self->is_stopping; polls++) {
        if (!self->has_task || self->has_ended || polls % POLLS_PER_CALL == 0) call(self, false);
        sleep_ms(POLL_MS);
    }
    return NULL;
}

static struct error *check_reach(struct env *env, const char *location) {
    struct objects *objects;
    TRY(objects_open(env, location, NULL, &objects));
    struct error *err = journal_check_present(objects, 0);
    objects_close(objects);
    return error_wrap(err, "%s", location);
}

struct error *volunteering_start(const struct remote *remote, const char *table_name,
                                 const char *location, struct volunteering **out) {
    struct env *env;
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1, .http = curl_http}, &env));
    struct error *err = check_reach(env, location);
    if (err) {
        env_uv_stop(env);
        return err;
    }
    struct volunteering *self = *out =
        NEW(struct volunteering, remote, table_name, location, env, .id = env_random(env) | 1);
    call(self, false); /* Before the command asks for any work. */
    CHECK(pthread_create(&self->caller, NULL, keep_calling, self) == 0);
    return NULL;
}

size_t volunteering_stop(struct volunteering *self) {
    if (!self) return 0;
    self->is_stopping = true;
    CHECK(pthread_join(self->caller, NULL) == 0);
    call(self, true);
    drop_task(self);
    env_uv_stop(self->env);
    size_t succeeded = self->succeeded;
    free(self);
    return succeeded;
}
