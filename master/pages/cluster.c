/* The routes about the cluster's health, its servers and its tablets. */
#include "master/pages/internal.h"

/* Health */

json_t *json_of_tally(const struct tally *tally) {
    json_t *out =
        JSON_OF({"tablets", json_of_count(tally->tablets)}, {"rows", json_of_count(tally->rows)},
                {"disk_bytes", json_of_count(tally->disk_bytes)});
    for (size_t i = 0; i < TABLET_STATE_COUNT; i++)
        JSON_ADD(out, {TABLET_STATES[i], json_of_count(tally->by_state[i])});
    return out;
}

static json_t *json_of_finding(const struct finding *finding) {
    return JSON_OF(
        {"level", json_of_text(level_name(finding->level))}, {"kind", json_of_text(finding->kind)},
        {"subject", json_of_text(finding->subject)}, {"tablets", json_of_count(finding->tablets)},
        {"problem", json_of_text(finding->problem)}, {"remedy", json_of_text(finding->remedy)},
        {"command", json_of_text(finding->command)});
}

static const char *master_state(const struct view *view, const struct view_master *master) {
    if (!master->contact.answers) return "down";
    if (!master->running) return "starting";
    if (master == view->source && !view->leaderless) return "leader";
    return master->learner ? "learner" : "follower";
}

struct error *answer_health(struct api_call *call) {
    const struct checkup *checkup = call->editions[SOURCE_CHECK];
    const struct view *view = &checkup->view;
    json_t *findings = json_array(), *masters = json_array();
    enum level worst = LEVEL_NOTE;
    size_t up = 0;
    VEC_EACH (finding, &checkup->findings.all) {
        json_push(findings, json_of_finding(*finding));
        worst = MIN(worst, (*finding)->level);
    }
    VEC_EACH (master, &view->masters)
        if (master->member)
            json_push(masters, JSON_OF({"address", json_of_text(master->address)},
                                       {"state", json_of_text(master_state(view, master))}));
    VEC_EACH (server, &view->servers) up += server_is_up(*server);
    JSON_ADD(call->out, {"level", json_of_text(worst == LEVEL_NOTE ? "ok" : level_name(worst))},
             {"findings", findings}, {"masters", masters},
             {"servers", json_of_count(view->servers.count)}, {"servers_up", json_of_count(up)},
             {"tables", json_of_count(map_count(&view->tables))},
             {"tally", json_of_tally(&checkup->tally)});
    return NULL;
}

/* Servers */

static const Puku__ActivityReply__Server *vitals_of(const struct doings *doings, struct id id) {
    for (size_t i = 0; i < doings->activity.n_servers; i++)
        if (slice_equal(pb_slice(doings->activity.servers[i]->id), id_slice(&id)))
            return doings->activity.servers[i];
    return NULL;
}

static json_t *json_of_server(const struct api_call *call, const struct view_server *server) {
    const struct checked_server *sums = checkup_server(call->editions[SOURCE_CHECK], server);
    return JSON_OF(
        {"id", json_of_id(server->id)}, {"address", json_of_text(server->address)},
        {"rack", json_of_text(server->rack)}, {"mode", json_of_text(mode_name(server->mode))},
        {"is_up", json_boolean(server_is_up(server))},
        {"silent_ms", json_of_count(server->silent_ms)},
        {"replicas", json_of_count(server->replicas)}, {"leaders", json_of_count(sums->leaders)},
        {"disk_bytes", json_of_count(sums->disk_bytes)},
        {"vitals", json_of_vitals(vitals_of(call->editions[SOURCE_ACTIVITY], server->id))});
}

struct error *answer_servers(struct api_call *call) {
    const struct checkup *checkup = call->editions[SOURCE_CHECK];
    const char *match = "";
    struct window window;
    TRY(api_text(call, "match", &match));
    TRY(api_window(call, &window));
    json_t *list = json_array();
    VEC_EACH (each, &checkup->view.servers) {
        const struct view_server *server = *each;
        bool matches = strcasestr(server->address, match) || strcasestr(server->rack, match) ||
                       strcmp(id_format(server->id).text, match) == 0;
        if (matches && window_admits(&window)) json_push(list, json_of_server(call, server));
    }
    api_put_window(call, &window, "servers", list);
    return NULL;
}

/* Tablets */

static const char *replica_state(const struct view_replica *replica) {
    if (!server_is_up(replica->server)) return "down";
    switch (replica->state) {
    case VIEW_FAILED: return "failed";
    case VIEW_MISSING: return "missing";
    case VIEW_STARTING: return replica->copy_bytes ? "copying" : "starting";
    case VIEW_RUNNING: break;
    }
    return replica->stalled ? "stalled" : replica->lagging ? "lagging" : "running";
}

static json_t *json_of_replica(const struct view_tablet *tablet,
                               const struct view_replica *replica) {
    const char *role = replica->server == tablet->leader ? "leader"
                       : replica->learner                ? "learner"
                                                         : "follower";
    return JSON_OF({"server", json_of_text(replica->server->address)},
                   {"server_id", json_of_id(replica->server->id)}, {"role", json_of_text(role)},
                   {"state", json_of_text(replica_state(replica))},
                   {"disk_bytes", json_of_count(replica->bytes)},
                   {"cold_bytes", json_of_count(replica->cold_bytes)});
}

/* Null if the tablet has been dropped since the check. */
static json_t *json_of_partition(const struct master *master, struct id tablet) {
    const struct tablet_record *record = catalog_live_tablet(&master->group.catalog, tablet);
    if (!record) return json_null();
    json_t *buckets = json_array();
    for (size_t i = 0; i < record->partition.bucket_count; i++)
        json_push(buckets, json_of_count(record->partition.buckets[i]));
    return JSON_OF({"buckets", buckets},
                   {"range", json_of_range(record->table, record->partition.range)});
}

struct tablet_listing {
    const struct master *master;
    bool has_server;
    struct id server;
    size_t least_state;
    struct window window;
    json_t *list;
};

static bool is_on_server(const struct view_tablet *tablet, struct id server) {
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (id_equal(tablet->replicas[i].server->id, server)) return true;
    return false;
}

static void offer(struct tablet_listing *listing, const struct view_tablet *tablet) {
    if (!tablet || tablet->is_dropped ||
        (listing->has_server && !is_on_server(tablet, listing->server)) ||
        (listing->least_state && tablet_state(tablet) < listing->least_state) ||
        !window_admits(&listing->window))
        return;
    json_t *replicas = json_array();
    for (size_t i = 0; i < tablet->replica_count; i++)
        json_push(replicas, json_of_replica(tablet, &tablet->replicas[i]));
    json_push(listing->list,
              JSON_OF({"id", json_of_id(tablet->id)}, {"table", json_of_text(tablet->table)},
                      {"partition", json_of_partition(listing->master, tablet->id)},
                      {"state", json_of_text(tablet_state_name(tablet))},
                      {"rows", json_of_count(tablet_rows(tablet))}, {"replicas", replicas}));
}

static int compare_with_tablet(const void *id, const void *tablet) {
    return slice_compare(id_slice(id), id_slice(&((const struct view_tablet *)tablet)->id));
}

static const struct view_tablet *find_tablet(const struct view *view, struct id id) {
    if (view->tablets.count == 0) return NULL;
    return bsearch(&id, view->tablets.items, view->tablets.count, sizeof(struct view_tablet),
                   compare_with_tablet);
}

struct error *answer_tablets(struct api_call *call) {
    const struct view *view = &((const struct checkup *)call->editions[SOURCE_CHECK])->view;
    struct tablet_listing listing = {.master = call->api->owner};
    const char *name = NULL, *server = NULL;
    const struct table *table = NULL;
    TRY(api_text(call, "table", &name));
    TRY(api_text(call, "server", &server));
    TRY(api_choice(call, "state", TABLET_STATES, &listing.least_state));
    TRY(api_window(call, &listing.window));
    TRY(name ? find_visible_table(call, name, &table) : api_check_sight(call, "*"));
    listing.has_server = server != NULL;
    if (server && !id_parse(slice_of_text(server), &listing.server))
        return error_new(ERR_INVALID, "server must be a tablet server's id, of 32 hex digits");
    listing.list = json_array();
    if (table) {
        VEC_EACH (record, &table->tablets) offer(&listing, find_tablet(view, (*record)->id));
    } else {
        VEC_EACH (tablet, &view->tablets) offer(&listing, tablet);
    }
    api_put_window(call, &listing.window, "tablets", listing.list);
    return NULL;
}

/* Moves */

static json_t *json_of_move(const struct view_tablet *tablet, const struct view_server *to) {
    const struct view_replica *copy = tablet_replica_on(tablet, to);
    const char *from = to == tablet->move_to ? tablet->move_from->address : NULL;
    return JSON_OF({"tablet", json_of_id(tablet->id)}, {"table", json_of_text(tablet->table)},
                   {"from", json_of_text(from)}, {"to", json_of_text(to->address)},
                   {"copied_bytes", json_of_count(copy ? copy->copied_bytes : 0)},
                   {"copy_bytes", json_of_count(copy ? copy->copy_bytes : 0)});
}

struct error *answer_moves(struct api_call *call) {
    const struct checkup *checkup = call->editions[SOURCE_CHECK];
    struct window window;
    TRY(api_window(call, &window));
    json_t *list = json_array();
    VEC_EACH (tablet, &checkup->view.tablets) {
        if (tablet->move_to && window_admits(&window))
            json_push(list, json_of_move(tablet, tablet->move_to));
        for (size_t i = 0; i < tablet->replica_count; i++) {
            const struct view_replica *replica = &tablet->replicas[i];
            if (replica->server != tablet->move_to && (replica->learner || replica->copy_bytes) &&
                window_admits(&window))
                json_push(list, json_of_move(tablet, replica->server));
        }
    }
    api_put_window(call, &window, "moves", list);
    return NULL;
}
