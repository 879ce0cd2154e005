#include "tools/commands/ask.h"

#include <time.h>

#include "client/api/handles.h"

struct asking {
    struct client *core;
    struct question *questions;
    size_t count;
    struct arena *arena;
};

static void start_asking(void *arg, done_fn *done, void *waiter) {
    const struct asking *asking = arg;
    client_ask(asking->core, asking->questions, asking->count, asking->arena, done, waiter);
}

void ask_all(const struct remote *remote, struct question *questions, size_t count,
             struct arena *arena) {
    finish_on_loop(remote->client, start_asking,
                   &(struct asking){remote->client->core, questions, count, arena});
}

static struct error *ask_one(const struct remote *remote, struct question question,
                             struct arena *arena, void *reply) {
    if (puku_client_is_kudu(remote->client))
        return error_new(ERR_UNSUPPORTED, "these masters are Apache Kudu's; use its kudu command");
    ask_all(remote, &question, 1, arena);
    if (reply) memcpy(reply, &question.reply, sizeof question.reply);
    /* To a command, that code means that its output was closed, which is success. */
    if (error_is(question.err, ERR_CANCELLED)) question.err->code = ERR_UNAVAILABLE;
    return question.err;
}

struct error *ask_server(const struct remote *remote, const struct address *server,
                         const struct rpc_method *method, const void *request, struct arena *arena,
                         void *reply) {
    struct question question = {.server = server, .method = method, .request = request};
    return ask_one(remote, question, arena, reply);
}

struct error *ask_master_within(const struct remote *remote, uint64_t timeout_ms,
                                const struct rpc_method *method, const void *request,
                                struct arena *arena, void *reply) {
    struct question question = {.method = method, .request = request, .timeout_ms = timeout_ms};
    return ask_one(remote, question, arena, reply);
}

struct error *ask_master(const struct remote *remote, const struct rpc_method *method,
                         const void *request, struct arena *arena, void *reply) {
    return ask_server(remote, NULL, method, request, arena, reply);
}

uint64_t remote_now_ms(const struct remote *remote) {
    return env_now_ms(remote->client->env);
}

void sleep_ms(uint64_t duration_ms) {
    nanosleep(
        &(struct timespec){(time_t)(duration_ms / 1000), (long)(duration_ms % 1000) * 1000000},
        NULL);
}
