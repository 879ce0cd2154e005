#include "client/core/client.h"

#include "client/core/errand.h"
#include "client/core/masters.h"

struct client *client_new(struct env *env, const struct address *masters, size_t master_count,
                          uint64_t timeout_ms) {
    struct client *client = NEW(struct client, .env = env, .timeout_ms = timeout_ms,
                                .pool = {.env = env, .user = "puku"}, .given_masters = master_count,
                                .review_due_ms = env_now_ms(env) + MASTERS_REVIEW_MS);
    client->masters = (struct route){.doubt = masters_inquire, .doubt_arg = client};
    route_set(&client->masters, masters, master_count);
    return client;
}

void client_set_user(struct client *client, const char *name) {
    free(client->user);
    client->pool.user = client->user = xstrdup(name);
}

void client_set_login(struct client *client, struct login *login) {
    client->login = login;
    client->pool.credentials = login ? login_credentials(login) : NULL;
}

bool client_has_tls(const struct client *client) {
    return client->login != NULL;
}

static struct error *read_role(void *arg, const struct rpc_reply *reply) {
    struct errand *errand = arg;
    struct client *client = errand->client;
    TRY(masters_learn(&errand->call, reply));
    char *user AUTO_FREE = client->login ? login_user(client->login) : NULL;
    if (user) client_set_user(client, user);
    return NULL;
}

static void on_identified(void *arg, struct error *err) {
    struct errand *errand = arg;
    errand->client->is_kudu = error_is(err, ERR_UNSUPPORTED);
    if (errand->client->is_kudu) error_free(err);
    errand_finish(errand, errand->client->is_kudu ? NULL : err);
}

static void on_connected(void *arg, struct error *err) {
    struct errand *errand = arg;
    if (error_is(err, ERR_UNSUPPORTED)) {
        error_free(err);
        err = error_new(ERR_INVALID, "%s is not a master; it may be a tablet server",
                        address_format(&errand->call.server).text);
    } else if (error_is(err, ERR_TIMEOUT) && errand->call.met_follower) {
        err->code = ERR_UNAVAILABLE; /* There is a cluster, unlike when nothing answers. */
    }
    if (err)
        errand_finish(errand, err);
    else
        errand_ask(errand, &RPC_IDENTIFY, NULL, NULL, on_identified);
}

void client_connect(struct client *client, uint64_t timeout_ms, done_fn *done, void *arg) {
    struct errand *errand = NEW(struct errand, .client = client, .done = done, .arg = arg);
    errand->call =
        master_call(client, &RPC_CONNECT_TO_MASTER, NULL, read_role, on_connected, errand);
    errand->call.features = MASTER_FEATURE_CONNECT;
    errand->call.deadline_ms = env_now_ms(client->env) + timeout_ms;
    call_start(&errand->call);
}

static void on_pool_closed(void *arg, struct error *err) {
    struct client *client = arg;
    env_post_done(client->env, client->closed, client->closed_arg, err);
    route_release(&client->masters);
    login_free(client->login);
    free(client->user);
    free(client);
}

void client_close(struct client *client, done_fn *done, void *arg) {
    client->closed = done;
    client->closed_arg = arg;
    masters_stop_review(client);
    rpc_pool_close(&client->pool, on_pool_closed, client);
}
