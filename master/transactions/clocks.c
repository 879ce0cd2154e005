#include "master/transactions/clocks.h"

#include "rpc/inspect.h"

enum { PATIENCE_MS = 500 };

struct exchange {
    struct master *master;
    size_t left;
    task_fn *done;
    void *arg;
};

static void count_down(void *arg) {
    struct exchange *exchange = arg;
    if (--exchange->left) return;
    exchange->done(exchange->arg);
    free(exchange);
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct exchange *exchange = arg;
    if (!err)
        hybrid_clock_pass(exchange->master->server->clock,
                          ((const Puku__ProbeReply *)reply->message)->timestamp);
    error_free(err);
    count_down(exchange);
}

void clocks_exchange(struct master *master, task_fn *done, void *arg) {
    struct exchange *exchange = NEW(struct exchange, master, 1, done, arg);
    Puku__ProbeRequest request = PUKU__PROBE_REQUEST__INIT;
    PB_SET(&request, timestamp, master->group.catalog.docket.clock);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!tserver_is_live(server, env_now_ms(master->env))) continue;
        exchange->left++;
        rpc_channel_call(master_channel(master, &server->address), &RPC_PROBE, &request,
                         (struct rpc_options){.timeout_ms = PATIENCE_MS}, on_reply, exchange);
    }
    env_post(master->env, count_down, exchange);
}
