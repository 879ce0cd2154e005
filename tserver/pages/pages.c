#include "tserver/pages/pages.h"

#include "server/pages/doings.h"
#include "tserver/activity.h"

struct pages {
    struct api api;
    struct doings *next;
};

static void on_gathered(void *arg) {
    struct pages *pages = arg;
    bulletin_publish(&pages->api.sources[SOURCE_ACTIVITY], pages->next, DOINGS_FRESH_MS, NULL);
}

static void gather(void *arg) {
    struct pages *pages = arg;
    struct doings *next = pages->next = doings_new();
    activity_gather(pages->api.owner, pages->api.sources[SOURCE_ACTIVITY].env, &next->request,
                    &next->arena, &next->activity, on_gathered, pages);
}

static struct error *answer_vitals(struct api_call *call) {
    const struct doings *doings = call->editions[SOURCE_ACTIVITY];
    JSON_ADD(call->out, {"vitals", json_of_vitals(doings->activity.servers[0])});
    return NULL;
}

static json_t *json_of_holding(const Puku__ActivityReply__Table *table) {
    return JSON_OF(
        {"table", json_of_text(table->name)}, {"replicas", json_of_count(table->replicas)},
        {"leaders", json_of_count(table->leaders)}, {"rows", json_of_count(table->rows)},
        {"disk_bytes", json_of_count(table->disk_bytes)},
        {"compression", json_of_compression(table)}, {"rates", json_of_rates(table->rates)});
}

static struct error *answer_holdings(struct api_call *call) {
    const struct doings *doings = call->editions[SOURCE_ACTIVITY];
    const char *match = "";
    struct window window;
    TRY(api_text(call, "match", &match));
    TRY(api_window(call, &window));
    json_t *list = json_array();
    for (size_t i = 0; i < doings->activity.n_tables; i++) {
        const Puku__ActivityReply__Table *table = doings->activity.tables[i];
        if (strcasestr(table->name, match) && api_may_see(call, table->name) &&
            window_admits(&window))
            json_push(list, json_of_holding(table));
    }
    api_put_window(call, &window, "holdings", list);
    return NULL;
}

void tserver_pages_add(struct tserver *tserver) {
    static const struct api_route routes[] = {
        {"/api/vitals", RIGHT_MONITOR_ALL, NEEDS_ACTIVITY, answer_vitals},
        {"/api/holdings", RIGHT_USER, NEEDS_ACTIVITY, answer_holdings},
    };
    struct pages *pages = NEW(struct pages, .api = {tserver->server, .owner = tserver});
    pages->api.sources[SOURCE_ACTIVITY] =
        (struct bulletin){env_loop(tserver->server->env, 0), gather, pages, .discard = doings_free};
    api_add_common(&pages->api);
    api_add(&pages->api, routes, COUNT_OF(routes));
}
