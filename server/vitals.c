#include "server/vitals.h"

#include "server/tour.h"

struct route {
    struct server *server;
    struct vitals vitals;
    bool asks_readiness;
};

/* Lives in the call's arena. */
struct checkup {
    const struct route *route;
    struct http_call *call;
    const char *finding;
};

static void check_loop(void *arg, struct env *loop) {
    struct checkup *checkup = arg;
    const struct vitals *vitals = &checkup->route->vitals;
    if (!checkup->finding && vitals->ailment) checkup->finding = vitals->ailment(vitals->arg, loop);
    if (!checkup->finding && vitals->unreadiness && checkup->route->asks_readiness)
        checkup->finding = vitals->unreadiness(vitals->arg, loop);
}

static void answer(void *arg) {
    struct checkup *checkup = arg;
    const char *text = arena_format(&checkup->call->arena, "%s\n", checkup->finding ?: "ok");
    http_call_reply(checkup->call, checkup->finding ? 503 : 200, "text/plain; charset=utf-8",
                    slice_of_text(text));
}

/* A log that is full or slow may recover, and a restart would not help it. */
static const char *check_server(const struct route *route) {
    struct error *trouble = raft_host_log_trouble(route->server->raft);
    bool has_failed = error_is(trouble, ERR_IO);
    error_free(trouble);
    if (has_failed) return "its log has failed: check the disk, and restart it";
    return route->asks_readiness && route->server->is_stopping ? "it is stopping" : NULL;
}

static void handle(void *arg, struct http_call *call) {
    const struct route *route = arg;
    struct checkup *checkup = ARENA_NEW(&call->arena, struct checkup, 1);
    *checkup = (struct checkup){route, call, check_server(route)};
    tour_loops(env_loop(route->server->env, 0), check_loop, answer, checkup);
}

void vitals_add(struct server *server, struct vitals vitals) {
    http_server_add(server->http, "/healthz", RIGHT_OPEN, handle,
                    NEW(struct route, server, vitals, false));
    http_server_add(server->http, "/readyz", RIGHT_OPEN, handle,
                    NEW(struct route, server, vitals, true));
}
