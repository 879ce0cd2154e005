#include "client/core/question.h"

#include "client/core/errand.h"

struct interview {
    struct errand errand;
    struct question *questions;
};

static struct error *keep_reply(void *arg, const struct rpc_reply *reply) {
    struct question *question = arg;
    struct buffer bytes CLEANUP(buffer_release) = {0};
    pb_encode(reply->message, &bytes);
    return pb_decode(question->method->reply, arena_copy(question->arena, buffer_slice(&bytes)),
                     question->arena, &question->reply);
}

static void keep_error(void *arg, struct error *err) {
    struct question *question = arg;
    question->answered_wall_us = env_wall_us(question->env);
    question->err = err;
    if (err) question->reply = NULL;
}

static void prepare(void *arg, size_t index, struct arena *arena UNUSED, struct call *call) {
    struct interview *interview = arg;
    struct client *client = interview->errand.client;
    struct question *question = &interview->questions[index];
    *call =
        master_call(client, question->method, question->request, keep_reply, keep_error, question);
    question->env = client->env;
    question->asked_wall_us = env_wall_us(client->env);
    if (question->timeout_ms) call->deadline_ms = env_now_ms(client->env) + question->timeout_ms;
    if (question->server) {
        call->route = NULL;
        call->server = *question->server;
    }
}

void client_ask(struct client *client, struct question *questions, size_t count,
                struct arena *arena, done_fn *done, void *arg) {
    for (size_t i = 0; i < count; i++) questions[i].arena = arena;
    struct errand errand = {.client = client, .done = done, .arg = arg};
    call_each(client, count, prepare, errand_finish,
              NEW(struct interview, .errand = errand, .questions = questions));
}
