/* Runs the very check of `puku cluster check`, and sums what it saw by table and by server. It is a
 * job, which reaches even this master by calls, and so touches nothing of the loop's. */
#include "master/check/diagnose.h"
#include "master/check/examine.h"
#include "master/pages/internal.h"
#include "server/members.h"

/* Each check has every tablet confirm a read, so a large cluster is checked less often. */
enum { FRESH_MS = 1500, TABLETS_PER_MS = 2 };

const char *const TABLET_STATES[] = {"ok", "moving", "degraded", "unavailable", NULL};

size_t tablet_state(const struct view_tablet *tablet) {
    const char *name = tablet_state_name(tablet);
    size_t state = 0;
    while (state + 1 < TABLET_STATE_COUNT && strcmp(TABLET_STATES[state], name) != 0) state++;
    return state;
}

uint64_t tablet_rows(const struct view_tablet *tablet) {
    uint64_t most = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        if (tablet->replicas[i].server == tablet->leader) return tablet->replicas[i].rows;
        most = MAX(most, tablet->replicas[i].rows);
    }
    return most;
}

const struct checked_table *checkup_table(const struct checkup *checkup, const char *name) {
    static const struct checked_table unseen;
    return map_get(&checkup->tables, slice_of_text(name)) ?: &unseen;
}

const struct checked_server *checkup_server(const struct checkup *checkup,
                                            const struct view_server *server) {
    return map_get(&checkup->servers, id_slice(&server->id));
}

void checkup_free(void *arg) {
    struct checkup *checkup = arg;
    MAP_EACH (entry, &checkup->tables)
        VEC_RELEASE(&((struct checked_table *)entry->value)->tablets);
    map_release(&checkup->tables);
    map_release(&checkup->servers);
    findings_release(&checkup->findings);
    view_release(&checkup->view);
    free(checkup);
}

/* Sums */

static struct checked_table *table_named(struct checkup *checkup, const char *name) {
    struct checked_table *table = map_get(&checkup->tables, slice_of_text(name));
    if (table) return table;
    table = ARENA_NEW(&checkup->view.arena, struct checked_table, 1);
    map_put(&checkup->tables, slice_of_text(name), table);
    return table;
}

static void tally_add(struct tally *tally, const struct view_tablet *tablet) {
    tally->tablets++;
    tally->by_state[tablet_state(tablet)]++;
    tally->rows += tablet_rows(tablet);
    for (size_t i = 0; i < tablet->replica_count; i++)
        tally->disk_bytes += tablet->replicas[i].bytes;
}

static void sum_up(struct checkup *checkup) {
    struct view *view = &checkup->view;
    struct checked_server *sums =
        ARENA_NEW(&view->arena, struct checked_server, view->servers.count);
    for (size_t i = 0; i < view->servers.count; i++) {
        sums[i].index = i;
        map_put(&checkup->servers, id_slice(&view->servers.items[i]->id), &sums[i]);
    }
    VEC_EACH (tablet, &view->tablets) {
        for (size_t i = 0; i < tablet->replica_count; i++) {
            const struct view_replica *replica = &tablet->replicas[i];
            struct checked_server *sum = &sums[checkup_server(checkup, replica->server)->index];
            sum->disk_bytes += replica->bytes;
            sum->leaders += replica->server == tablet->leader && server_is_up(tablet->leader);
        }
        if (tablet->is_dropped) continue;
        struct checked_table *table = table_named(checkup, tablet->table);
        VEC_PUSH(&table->tablets, tablet);
        tally_add(&table->tally, tablet);
        tally_add(&checkup->tally, tablet);
    }
}

/* The job */

/* Only the leading master knows how its exports fare. */
static struct error *ask_for_exports(struct checkup *checkup, struct asker asker) {
    struct address source;
    Puku__InspectRequest request = PUKU__INSPECT_REQUEST__INIT;
    Puku__InspectReply *reply;
    PB_SET(&request, wants_exports, true);
    TRY(address_parse(slice_of_text(checkup->view.source->address), 0, &source));
    TRY(asker_ask_one(asker, (struct question){&source, &RPC_INSPECT_LOCALLY, .request = &request},
                      &checkup->view.arena, &reply));
    for (size_t i = 0; i < reply->n_exports; i++)
        table_named(checkup, reply->exports[i]->table)->lake = reply->exports[i]->status;
    return NULL;
}

static struct error *check(void *arg) {
    struct checkup *checkup = arg;
    struct view *view = &checkup->view;
    struct examiner examiner = {master_asker(checkup->api->owner), view, EXAMINE_PATIENCE_MS};
    struct address masters[RAFT_MAX_MEMBERS];
    for (size_t i = 0; i < checkup->masters.count; i++)
        masters[i] = checkup->masters.items[i].address;
    char *list AUTO_FREE = members_format(&checkup->masters);
    view->masters_flag = arena_text(&view->arena, slice_of_text(list));
    TRY(examine_masters(&examiner, masters, checkup->masters.count));
    if (view->source) {
        TRY(examine_tablets(&examiner, (struct tablet_filter){0}));
        TRY(ask_for_exports(checkup, examiner.asker));
    }
    diagnose(view, &checkup->findings);
    sum_up(checkup);
    return NULL;
}

static void on_checked(void *arg, struct error *err) {
    struct checkup *checkup = arg;
    struct bulletin *bulletin = &checkup->api->sources[SOURCE_CHECK];
    uint64_t fresh_ms = FRESH_MS + checkup->view.tablets.count / TABLETS_PER_MS;
    if (err) checkup_free(checkup);
    bulletin_publish(bulletin, err ? NULL : checkup, fresh_ms, err);
}

void checkup_compose(void *arg) {
    struct api *api = arg;
    struct master *master = api->owner;
    env_work(master->env, LANE_BACKGROUND, check, on_checked,
             NEW(struct checkup, api, .masters = census_masters(master)));
}
