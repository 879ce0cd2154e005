#include "master/check/examine.h"
#include "master/pages/internal.h"

enum { NAP_MS = 2, RETRY_MS = 100 };

/* These two live in the arena of the replies. */

struct round_of_calls {
    struct master *master;
    struct question *questions;
    size_t count, unanswered;
    struct arena *arena;
    task_fn *done;
    void *arg;
};

struct pending_call {
    struct round_of_calls *round;
    struct question *question;
    uint64_t deadline_ms;
    struct timer retry;
};

static void release(void *arg) {
    struct round_of_calls *round = arg;
    if (--round->unanswered == 0) round->done(round->arg);
}

static void send_call(void *arg);

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct pending_call *call = arg;
    struct env *env = call->round->master->env;
    if (error_is(err, ERR_BUSY) && env_now_ms(env) + RETRY_MS < call->deadline_ms) {
        error_free(err);
        env_timer_start(env, &call->retry, RETRY_MS, send_call, call);
        return;
    }
    struct question *question = call->question;
    struct arena *arena = call->round->arena;
    question->answered_wall_us = env_wall_us(env);
    if (reply) {
        struct buffer bytes CLEANUP(buffer_release) = {0};
        pb_encode(reply->message, &bytes);
        err = pb_decode(question->method->reply, arena_copy(arena, buffer_slice(&bytes)), arena,
                        &question->reply);
    }
    question->err = err;
    if (err) question->reply = NULL;
    release(call->round);
}

static void send_call(void *arg) {
    struct pending_call *call = arg;
    struct master *master = call->round->master;
    struct question *question = call->question;
    uint64_t now_ms = env_now_ms(master->env);
    struct rpc_options options = {.timeout_ms = MAX(call->deadline_ms, now_ms + 1) - now_ms};
    question->asked_wall_us = env_wall_us(master->env);
    rpc_channel_call(master_channel(master, question->server), question->method, question->request,
                     options, on_reply, call);
}

static void start(void *arg) {
    struct round_of_calls *round = arg;
    struct pending_call *calls = ARENA_NEW(round->arena, struct pending_call, round->count);
    uint64_t now_ms = env_now_ms(round->master->env);
    round->unanswered = round->count + 1;
    for (size_t i = 0; i < round->count; i++) {
        struct question *question = &round->questions[i];
        calls[i] =
            (struct pending_call){round, question, .deadline_ms = now_ms + question->timeout_ms};
        send_call(&calls[i]);
    }
    release(round);
}

void master_ask(struct master *master, struct question *questions, size_t count,
                struct arena *arena, task_fn *done, void *arg) {
    struct round_of_calls *round = ARENA_NEW(arena, struct round_of_calls, 1);
    *round = (struct round_of_calls){master, questions, count, 0, arena, done, arg};
    env_post(master->env, start, round);
}

/* From a job */

static void set_flag(void *arg) {
    atomic_store((atomic_bool *)arg, true);
}

static void ask_and_wait(const void *arg, struct question *questions, size_t count,
                         struct arena *arena) {
    struct master *master = (struct master *)arg;
    atomic_bool is_done = false;
    for (size_t i = 0; i < count; i++)
        if (!questions[i].timeout_ms) questions[i].timeout_ms = EXAMINE_PATIENCE_MS;
    master_ask(master, questions, count, arena, set_flag, &is_done);
    while (!atomic_load(&is_done)) error_free(env_sleep_ms(master->env, NAP_MS, NULL));
}

struct asker master_asker(struct master *master) {
    return (struct asker){master->env, ask_and_wait, .arg = master,
                          .has_tls = master->server->gate.tls != NULL};
}
