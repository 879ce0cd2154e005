#include "master/pages/pages.h"

#include "master/pages/internal.h"

enum { NEEDS_BOTH = NEEDS_CHECK | NEEDS_ACTIVITY };

void master_pages_add(struct master *master) {
    static const struct api_route routes[] = {
        {"/api/health", RIGHT_MONITOR_ALL, NEEDS_CHECK, answer_health},
        {"/api/servers", RIGHT_MONITOR_ALL, NEEDS_BOTH, answer_servers},
        {"/api/moves", RIGHT_MONITOR_ALL, NEEDS_CHECK, answer_moves},
        {"/api/map", RIGHT_MONITOR_ALL, NEEDS_CHECK, answer_map},
        {"/api/tables", RIGHT_USER, NEEDS_BOTH, answer_tables},
        {"/api/table", RIGHT_USER, NEEDS_BOTH, answer_table},
        {"/api/tablets", RIGHT_USER, NEEDS_CHECK, answer_tablets},
    };
    CHECK(master->env == env_loop(master->env, 0)); /* Where handlers of HTTP run. */
    struct api *api = NEW(struct api, master->server, .owner = master);
    api->sources[SOURCE_ACTIVITY] =
        (struct bulletin){master->env, poll_compose, api, .discard = doings_free};
    api->sources[SOURCE_CHECK] =
        (struct bulletin){master->env, checkup_compose, api, .discard = checkup_free};
    api_add_common(api);
    api_add(api, routes, COUNT_OF(routes));
}
