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

static void ask_for_check(const void *arg, struct question *questions, size_t count,
                          struct arena *arena) {
    ask_all(arg, questions, count, arena);
}

struct asker remote_asker(const struct remote *remote) {
    return (struct asker){remote->client->env, ask_for_check, remote,
                          puku_client_is_kudu(remote->client),
                          .has_tls = client_has_tls(remote->client->core)};
}

struct error *ask_server(const struct remote *remote, const struct address *server,
                         const struct rpc_method *method, const void *request, struct arena *arena,
                         void *reply) {
    struct question question = {.server = server, .method = method, .request = request};
    return asker_ask_one(remote_asker(remote), question, arena, reply);
}

struct error *ask_master_within(const struct remote *remote, uint64_t timeout_ms,
                                const struct rpc_method *method, const void *request,
                                struct arena *arena, void *reply) {
    struct question question = {.method = method, .request = request, .timeout_ms = timeout_ms};
    return asker_ask_one(remote_asker(remote), question, arena, reply);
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

struct error *check_tablet_name(struct args *args, const char *name) {
    size_t size = strlen(name);
    if (size > 0 && size < sizeof(struct id_text) && strspn(name, "0123456789abcdefABCDEF") == size)
        return NULL;
    return usage_error(
        args, "%s is not a tablet's id, or the start of one; puku table tablets lists them",
        excerpt(slice_of_text(name)).text);
}
