#include "master/check/examine.h"
#include "master/pages/internal.h"

enum { NAP_MS = 2 };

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
};

static void release(void *arg) {
    struct round_of_calls *round = arg;
    if (--round->unanswered == 0) round->done(round->arg);
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    const struct pending_call *call = arg;
    struct question *question = call->question;
    struct arena *arena = call->round->arena;
    question->answered_wall_us = env_wall_us(call->round->master->env);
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

static void start(void *arg) {
    struct round_of_calls *round = arg;
    struct pending_call *calls = ARENA_NEW(round->arena, struct pending_call, round->count);
    round->unanswered = round->count + 1;
    for (size_t i = 0; i < round->count; i++) {
        struct question *question = &round->questions[i];
        calls[i] = (struct pending_call){round, question};
        question->asked_wall_us = env_wall_us(round->master->env);
        rpc_channel_call(
            master_channel(round->master, question->server), question->method, question->request,
            (struct rpc_options){.timeout_ms = question->timeout_ms}, on_reply, &calls[i]);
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
    return (struct asker){master->env, ask_and_wait, .arg = master};
}
