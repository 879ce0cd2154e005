/* client.c: a client and its loop, and the calls that concern the whole cluster. */
#include <errno.h>
#include <pwd.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/uv/env_uv.h"
#include "client/api/handles.h"
#include "client/core/admin.h"
#include "client/core/call.h"

enum { DEFAULT_TIMEOUT_MS = 30000, DEFAULT_MASTER_PORT = 7051 };

const char *puku_version(void) {
    return PUKU_VERSION;
}

/* Waiting for the loop */

struct blocked_caller {
    start_fn *start;
    void *arg;
    struct error *err;
    sem_t finished;
};

static void unblock(void *arg, struct error *err) {
    struct blocked_caller *caller = arg;
    caller->err = err;
    CHECK(sem_post(&caller->finished) == 0);
}

static void start_for_caller(void *arg) {
    struct blocked_caller *caller = arg;
    caller->start(caller->arg, unblock, caller);
}

struct error *run_on_loop(const puku_client *client, start_fn *start, void *arg) {
    struct blocked_caller caller = {.start = start, .arg = arg};
    CHECK(sem_init(&caller.finished, 0, 0) == 0);
    env_post(client->env, start_for_caller, &caller);
    while (sem_wait(&caller.finished) != 0) CHECK(errno == EINTR);
    sem_destroy(&caller.finished);
    return caller.err;
}

void finish_on_loop(const puku_client *client, start_fn *start, void *arg) {
    CHECK(!run_on_loop(client, start, arg));
}

/* Connecting */

struct puku_options {
    uint32_t timeout_ms, connect_timeout_ms; /* 0: the default. */
    char *ca, *token, *token_file;           /* NULL: as the environment says. Empty: none. */
};

puku_options *puku_options_new(void) {
    return xcalloc(1, sizeof(puku_options));
}

void puku_options_set_timeout_ms(puku_options *options, uint32_t timeout_ms) {
    options->timeout_ms = timeout_ms;
}

void puku_options_set_connect_timeout_ms(puku_options *options, uint32_t timeout_ms) {
    options->connect_timeout_ms = timeout_ms;
}

static void set_text(char **option, const char *text) {
    free(*option);
    *option = text ? xstrdup(text) : NULL;
}

void puku_options_set_ca(puku_options *options, const char *path) {
    set_text(&options->ca, path);
}

void puku_options_set_token(puku_options *options, const char *jwt) {
    set_text(&options->token, jwt);
}

void puku_options_set_token_file(puku_options *options, const char *path) {
    set_text(&options->token_file, path);
}

void puku_options_free(puku_options *options) {
    if (!options) return;
    free(options->ca);
    free(options->token);
    free(options->token_file);
    free(options);
}

static const char *unless_empty(const char *text) {
    return text && *text ? text : NULL;
}

static struct error *open_login(struct env *env, const puku_options *options, struct login **out) {
    bool is_given = options->token || options->token_file;
    struct login_options login = {
        .ca_file = unless_empty(options->ca ?: env_variable(env, "PUKU_CA")),
        .jwt = is_given ? unless_empty(options->token) : env_variable(env, "PUKU_TOKEN"),
        .jwt_file =
            is_given ? unless_empty(options->token_file) : env_variable(env, "PUKU_TOKEN_FILE"),
    };
    if (login.jwt && login.jwt_file)
        return error_new(ERR_INVALID, is_given ? "give a token or a token file, but not both"
                                               : "set PUKU_TOKEN or PUKU_TOKEN_FILE, but not both");
    return login_open(env, &login, out);
}

struct opening {
    puku_client *client;
    const struct address *masters;
    size_t master_count;
    uint64_t timeout_ms;
    const char *user; /* NULL if the account has no name. */
    struct login *login;
};

/* As with Kudu's clients, this name owns new tables, and tells Kudu who its administrators are. */
static const char *account_name(struct arena *arena) {
    enum { ROOM = 16384 };
    struct passwd entry, *found = NULL;
    getpwuid_r(geteuid(), &entry, arena_alloc(arena, ROOM), ROOM, &found);
    return found ? found->pw_name : NULL;
}

static void start_open(void *arg, done_fn *done, void *waiter) {
    struct opening *opening = arg;
    puku_client *client = opening->client;
    client->core =
        client_new(client->env, opening->masters, opening->master_count, opening->timeout_ms);
    if (opening->user) client_set_user(client->core, opening->user);
    client_set_login(client->core, opening->login);
    done(waiter, NULL);
}

struct error *client_open(const char *masters, const puku_options *options, puku_client **out) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct opening opening = {.timeout_ms = options->timeout_ms ?: DEFAULT_TIMEOUT_MS,
                              .user = account_name(&arena)};
    struct address *addresses AUTO_FREE = NULL;
    TRY(address_parse_list(masters, DEFAULT_MASTER_PORT, &addresses, &opening.master_count));
    struct env *env;
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1}, &env));
    struct error *err = open_login(env, options, &opening.login);
    if (err) {
        env_uv_stop(env);
        return err;
    }
    opening.masters = addresses;
    *out = opening.client = NEW(puku_client, .refs = 1, .env = env, .process = getpid());
    finish_on_loop(opening.client, start_open, &opening);
    return NULL;
}

struct connecting {
    struct client *core;
    uint64_t timeout_ms;
};

static void start_connect(void *arg, done_fn *done, void *waiter) {
    const struct connecting *connecting = arg;
    client_connect(connecting->core, connecting->timeout_ms, done, waiter);
}

static struct error *connect_to(const char *masters, const puku_options *given, puku_client **out) {
    puku_options options = given ? *given : (puku_options){0};
    if (!options.timeout_ms) options.timeout_ms = DEFAULT_TIMEOUT_MS;
    if (!options.connect_timeout_ms) options.connect_timeout_ms = options.timeout_ms;
    puku_client *client;
    TRY(client_open(masters, &options, &client));
    struct error *err = run_on_loop(client, start_connect,
                                    &(struct connecting){client->core, options.connect_timeout_ms});
    if (err)
        puku_client_close(client);
    else
        *out = client;
    return err;
}

puku_error *puku_connect(const char *masters, const puku_options *options, puku_client **out) {
    *out = NULL;
    if (!masters) return error_publish(error_new(ERR_INVALID, "no masters were given"));
    return error_publish(error_wrap(connect_to(masters, options, out),
                                    "could not connect to the masters at \"%s\"", masters));
}

puku_client *client_ref(puku_client *client) {
    atomic_fetch_add(&client->refs, 1);
    return client;
}

static void start_close(void *core, done_fn *done, void *waiter) {
    client_close(core, done, waiter);
}

void puku_client_close(puku_client *client) {
    if (!client || atomic_fetch_sub(&client->refs, 1) > 1) return;
    finish_on_loop(client, start_close, client->core);
    env_uv_stop(client->env);
    free(client);
}

const char *puku_client_user(const puku_client *client) {
    return client->core->pool.user;
}

bool puku_client_is_kudu(const puku_client *client) {
    return client->core->is_kudu;
}

struct observing {
    struct client *core;
    uint64_t timestamp;
};

static void start_observe(void *arg, done_fn *done, void *waiter) {
    struct observing *observing = arg;
    client_observe(observing->core, observing->timestamp);
    observing->timestamp = observing->core->timestamp;
    done(waiter, NULL);
}

puku_instant puku_client_instant(puku_client *client) {
    struct observing observing = {client->core, 0};
    finish_on_loop(client, start_observe, &observing);
    return observing.timestamp;
}

void puku_client_observe(puku_client *client, puku_instant instant) {
    finish_on_loop(client, start_observe, &(struct observing){client->core, instant});
}

/* Servers */

struct puku_server {
    struct client_server core;
};

struct puku_servers {
    struct client *core; /* While it is being filled. */
    struct arena arena;
    struct client_servers servers;
};

static void start_list_servers(void *arg, done_fn *done, void *waiter) {
    puku_servers *servers = arg;
    client_list_servers(servers->core, &servers->arena, &servers->servers, done, waiter);
}

puku_error *puku_client_list_servers(puku_client *client, puku_servers **out) {
    puku_servers *servers = NEW(puku_servers, .core = client->core);
    struct error *err = run_on_loop(client, start_list_servers, servers);
    *out = err ? NULL : servers;
    if (err) puku_servers_free(servers);
    return error_publish(err);
}

size_t puku_servers_count(const puku_servers *servers) {
    return servers->servers.count;
}

const puku_server *puku_servers_get(const puku_servers *servers, size_t index) {
    if (index >= servers->servers.count) return NULL;
    return CONTAINER_OF(&servers->servers.items[index], puku_server, core);
}

void puku_servers_free(puku_servers *servers) {
    if (!servers) return;
    arena_release(&servers->arena);
    free(servers);
}

const char *puku_server_id(const puku_server *server) {
    return server->core.id;
}

const char *puku_server_address(const puku_server *server) {
    return server->core.address;
}

puku_role puku_server_role(const puku_server *server) {
    return server->core.is_master ? PUKU_MASTER : PUKU_TABLET_SERVER;
}

bool puku_server_is_live(const puku_server *server) {
    return server->core.live;
}

size_t puku_server_replicas(const puku_server *server) {
    return server->core.replicas;
}

size_t puku_server_leaders(const puku_server *server) {
    return server->core.leaders;
}
