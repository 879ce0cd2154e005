#include "server/pages/api.h"

#include "base/text.h"
#include "base/url.h"
#include "server/access.h"
#include "server/cluster.h"
#include "server/pages/doings.h"
#include "server/pages/site.h"

enum { DEFAULT_LIMIT = 100, MAX_LIMIT = 500, MAX_DIGITS = 9, REAL_DIGITS = 6 };

/* Parameters */

static bool has_parameter(struct slice query, const char *name) {
    while (query.size) {
        struct slice pair = slice_take_until(&query, '&');
        if (slice_is(slice_take_until(&pair, '='), name)) return true;
    }
    return false;
}

struct error *api_text(struct api_call *call, const char *name, const char **out) {
    if (!has_parameter(call->http->query, name)) return NULL;
    const char *text = url_parameter(&call->http->arena, call->http->query, name);
    if (!text) return error_new(ERR_INVALID, "the parameter %s is not percent-encoded text", name);
    *out = text;
    return NULL;
}

struct error *api_choice(struct api_call *call, const char *name, const char *const *choices,
                         size_t *out) {
    const char *text = NULL, *all = "";
    TRY(api_text(call, name, &text));
    if (!text) return NULL;
    for (size_t i = 0; choices[i]; i++) {
        *out = i;
        if (strcmp(text, choices[i]) == 0) return NULL;
        all = arena_format(&call->http->arena, "%s%s%s", all, i ? ", " : "", choices[i]);
    }
    return error_new(ERR_INVALID, "%s must be one of %s", name, all);
}

static struct error *take_count(struct api_call *call, const char *name, size_t *out) {
    const char *text = NULL;
    TRY(api_text(call, name, &text));
    if (!text) return NULL;
    size_t size = strlen(text);
    if (size == 0 || size > MAX_DIGITS || strspn(text, "0123456789") != size)
        return error_new(ERR_INVALID, "%s must be a number of at most %d digits", name, MAX_DIGITS);
    *out = strtoul(text, NULL, 10);
    return NULL;
}

struct error *api_window(struct api_call *call, struct window *out) {
    *out = (struct window){.limit = DEFAULT_LIMIT};
    TRY(take_count(call, "offset", &out->offset));
    TRY(take_count(call, "limit", &out->limit));
    if (out->limit > MAX_LIMIT)
        return error_new(ERR_INVALID, "limit is at most %d; ask for the rest by offset", MAX_LIMIT);
    return NULL;
}

bool window_admits(struct window *window) {
    size_t index = window->total++;
    return index >= window->offset && index - window->offset < window->limit;
}

void api_put_window(struct api_call *call, const struct window *window, const char *name,
                    json_t *list) {
    JSON_ADD(call->out, {"total", json_of_count(window->total)},
             {"offset", json_of_count(window->offset)}, {"limit", json_of_count(window->limit)},
             {name, list});
}

/* Rights */

bool api_may_see(const struct api_call *call, const char *table) {
    return access_allows(call->api->server->access, call->http->caller, RIGHT_MONITOR, table);
}

struct error *api_check_sight(const struct api_call *call, const char *table) {
    return access_check(call->api->server->access, call->http->caller, RIGHT_MONITOR, table);
}

/* A call */

static unsigned status_of(const struct error *err) {
    switch (err->code) {
    case ERR_INVALID: return 400;
    case ERR_DENIED: return 403;
    case ERR_NOT_FOUND: return 404;
    default: return 503;
    }
}

static struct error *answer(struct api_call *call) {
    uint64_t now_ms = env_now_ms(call->api->server->env), age_ms = 0;
    for (enum api_source source = 0; source < SOURCE_COUNT; source++) {
        const struct bulletin *bulletin = &call->api->sources[source];
        if (!(call->route->needs & 1U << source)) continue;
        if (!bulletin->edition)
            return error_new(ERR_UNAVAILABLE, "the servers could not be asked: %s",
                             bulletin->failure ? bulletin->failure->text : "it took too long");
        call->editions[source] = bulletin->edition;
        age_ms = MAX(age_ms, now_ms - bulletin->as_of_ms);
    }
    JSON_ADD(call->out, {"age_ms", json_of_count(age_ms)});
    return call->route->answer(call);
}

/* A job, since this takes longer than building did. It shares nothing with the loop. */
static struct error *send_json(void *arg) {
    struct http_call *http = ((struct api_call *)arg)->http;
    json_t *out = ((struct api_call *)arg)->out;
    char *text AUTO_FREE = json_dumps(out, JSON_COMPACT | JSON_REAL_PRECISION(REAL_DIGITS));
    CHECK(text);
    json_decref(out);
    http_call_reply(http, 200, "application/json", slice_of_text(text));
    return NULL;
}

static void on_sent(void *arg UNUSED, struct error *err) {
    CHECK(!err);
}

static void resume(void *arg) {
    struct api_call *call = arg;
    while (call->awaited < SOURCE_COUNT) {
        enum api_source source = call->awaited++;
        if (!(call->route->needs & 1U << source)) continue;
        bulletin_read(&call->api->sources[source], resume, call);
        return;
    }
    call->out = json_object();
    struct error *err AUTO_FREE = answer(call);
    if (!err) {
        env_work(call->api->server->env, LANE_FOREGROUND, send_json, on_sent, call);
        return;
    }
    json_decref(call->out);
    site_refuse(call->http, status_of(err), err->text);
}

/* arg is a call but for its request. */
static void handle(void *arg, struct http_call *http) {
    if (!site_admits(http, 0)) return;
    http_call_add_header(http, "Cache-Control", "no-store");
    struct api_call *call = ARENA_NEW(&http->arena, struct api_call, 1);
    *call = *(const struct api_call *)arg;
    call->http = http;
    for (enum api_source source = 0; source < SOURCE_COUNT; source++)
        if (call->route->needs & 1U << source) bulletin_prepare(&call->api->sources[source]);
    resume(call);
}

void api_add(struct api *api, const struct api_route *routes, size_t count) {
    for (const struct api_route *route = routes; route < routes + count; route++)
        http_server_add(api->server->http, route->path, route->right, handle,
                        NEW(struct api_call, .api = api, .route = route));
}

/* The routes of every server */

static struct error *answer_self(struct api_call *call) {
    struct server *server = call->api->server;
    const struct caller *caller = call->http->caller;
    struct raft_members members = cluster_masters(server);
    json_t *masters = json_array();
    for (size_t i = 0; i < members.count; i++)
        json_push(masters, json_of_text(address_format(&members.items[i].address).text));
    bool sees_all = access_allows(server->access, caller, RIGHT_MONITOR_ALL, NULL);
    JSON_ADD(call->out,
             {"role", json_of_text(server->identity->role == SERVER_MASTER ? "master" : "tserver")},
             {"id", json_of_id(server->id)},
             {"address", json_of_text(address_format(&server->address).text)},
             {"version", json_of_text(PUKU_VERSION)}, {"masters", masters},
             {"user", json_of_text(caller->kind == CALLER_USER ? caller->name : NULL)},
             {"sees_all", json_boolean(sees_all)});
    return NULL;
}

void api_add_common(struct api *api) {
    static const struct api_route routes[] = {
        {"/api/self", RIGHT_USER, 0, answer_self},
        {"/api/charts", RIGHT_MONITOR_ALL, NEEDS_ACTIVITY, doings_answer_charts},
        {"/api/hottest", RIGHT_MONITOR_ALL, NEEDS_ACTIVITY, doings_answer_hottest},
        {"/api/scans", RIGHT_MONITOR_ALL, NEEDS_ACTIVITY, doings_answer_scans},
    };
    site_add(api->server->http);
    api_add(api, routes, COUNT_OF(routes));
}
