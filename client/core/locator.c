#include "client/core/locator.h"

#include "client/core/errand.h"
#include "client/core/waiters.h"

enum { DOUBT_INTERVAL_MS = 200 };

/* The description is asked for after the tablets, so that it has the hashes of all their ranges. */
struct locator_fetch {
    enum { FETCH_SETTLE, FETCH_LOCATE, FETCH_DESCRIBE, FETCH_FINISH } next;
    bool describes;
    uint64_t alters;
    struct list waiters;
    struct arena arena;
    struct locations locations;
    struct description *description;
    struct call call;
};

static void fetch_start(struct locator *locator);

struct locator *locator_new(struct client *client, struct description *description) {
    struct locator *locator =
        NEW(struct locator, .client = client, .description = description_ref(description));
    locator->request = locations_request(description->id, &locator->arena);
    locator->by_table_id = table_request(slice_of_text(description->id), &locator->arena);
    list_push(&client->locators, &locator->in_client);
    return locator;
}

static void locator_free(struct locator *locator) {
    MAP_EACH (entry, &locator->by_id) route_release(&((struct remote_tablet *)entry->value)->route);
    map_release(&locator->by_id);
    VEC_RELEASE(&locator->tablets);
    description_unref(locator->description);
    arena_release(&locator->arena);
    free(locator);
}

void locator_close(struct locator *locator) {
    CHECK(locator->waiting.count == 0 && !(locator->fetch && locator->fetch->waiters.count));
    list_remove(&locator->client->locators, &locator->in_client);
    locator->closed = true;
    if (locator->fetch)
        call_cancel(&locator->fetch->call);
    else
        locator_free(locator);
}

/* Learning */

static void doubt(void *arg) {
    struct locator *locator = arg;
    if (!locator->fetch &&
        env_now_ms(locator->client->env) - locator->fetched_ms >= DOUBT_INTERVAL_MS)
        fetch_start(locator);
}

static struct remote_tablet *tablet_of(struct locator *locator,
                                       const struct tablet_location *location) {
    struct remote_tablet *tablet = map_get(&locator->by_id, id_slice(&location->id));
    if (tablet) return tablet;
    tablet = ARENA_NEW(&locator->arena, struct remote_tablet, 1);
    tablet->serial = map_count(&locator->by_id);
    tablet->id = id_format(location->id);
    tablet->partition = partition_copy(&location->partition, &locator->arena);
    tablet->start = partition_span(&tablet->partition, &locator->arena).lower;
    tablet->route = (struct route){.doubt = doubt, .doubt_arg = locator};
    map_put(&locator->by_id, id_slice(&location->id), tablet);
    return tablet;
}

static void learn_tablet(struct locator *locator, const struct tablet_location *location) {
    struct remote_tablet *tablet = tablet_of(locator, location);
    tablet->route.gone = false;
    route_set(&tablet->route, location->replicas, location->replica_count);
    /* Only news counts: a call may already have found a later leader than the master knows. */
    if (location->leader && !address_equal(location->leader, &tablet->reported_leader)) {
        tablet->reported_leader = *location->leader;
        route_prefer(&tablet->route, location->leader);
    }
    VEC_PUSH(&locator->tablets, tablet);
}

static void learn(struct locator *locator, struct locations locations,
                  struct description *description) {
    VEC_EACH (tablet, &locator->tablets) (*tablet)->route.gone = true;
    locator->tablets.count = 0;
    for (size_t i = 0; i < locations.count; i++) learn_tablet(locator, &locations.tablets[i]);
    if (!description) return;
    description_unref(locator->description);
    locator->description = description_ref(description);
}

/* Asking the master */

static struct error *read_locations(void *arg, const struct rpc_reply *reply) {
    struct locator *locator = arg;
    struct locator_fetch *fetch = locator->fetch;
    const struct partitioning *partitioning = &locator->description->definition.partitioning;
    bool may_have_customs = partitioning->hash_count && partitioning->range.count;
    TRY(locations_read(reply->message, &fetch->arena, &fetch->locations));
    for (size_t i = 0; i < fetch->locations.count; i++) {
        const struct tablet_location *location = &fetch->locations.tablets[i];
        if (location->partition.bucket_count != partitioning->hash_count)
            return error_new(ERR_CORRUPT, "a tablet's buckets do not fit its table");
        fetch->describes |= may_have_customs && !locator_find(locator, location->id);
    }
    return NULL;
}

/* Rows are routed by the columns of the table as it was opened, so its key must be the same. */
static struct error *read_description(void *arg, const struct rpc_reply *reply) {
    struct locator *locator = arg;
    TRY(description_read(reply->message, &locator->fetch->description));
    const struct client_table_definition *was = &locator->description->definition;
    const struct client_table_definition *is = &locator->fetch->description->definition;
    if (was->schema->key_count == is->schema->key_count) return NULL;
    return error_new(ERR_CORRUPT, "the master describes the table with another key");
}

static void fetch_free(struct locator_fetch *fetch) {
    description_unref(fetch->description);
    arena_release(&fetch->arena);
    free(fetch);
}

static void fetch_finish(struct locator *locator, struct error *err) {
    struct locator_fetch *fetch = locator->fetch;
    struct env *env = locator->client->env;
    locator->fetch = NULL;
    locator->fetched_ms = env_now_ms(env);
    if (!err || err->code == ERR_NOT_FOUND) {
        locator->dropped = err != NULL;
        locator->alters_fetched = fetch->alters;
        learn(locator, err ? (struct locations){0} : fetch->locations, fetch->description);
    }
    err = error_wrap(err, "could not locate the tablets");
    waiters_wake(&fetch->waiters, env, UINT64_MAX, err);
    error_free(err);
    fetch_free(fetch);
    if (locator->waiting.count) fetch_start(locator);
}

static void fetch_resume(void *arg, struct error *err);

static void ask(struct locator *locator, const struct rpc_method *method, const void *request,
                call_read_fn *read) {
    struct call *call = &locator->fetch->call;
    *call = master_call(locator->client, method, request, read, fetch_resume, locator);
    call_start(call);
}

static void fetch_resume(void *arg, struct error *err) {
    struct locator *locator = arg;
    struct locator_fetch *fetch = locator->fetch;
    if (locator->closed) {
        error_free(err);
        fetch_free(fetch);
        locator_free(locator);
        return;
    }
    if (err || (fetch->next == FETCH_DESCRIBE && !fetch->describes)) fetch->next = FETCH_FINISH;
    switch (fetch->next++) {
    case FETCH_SETTLE:
        ask(locator, &RPC_IS_ALTER_TABLE_DONE, locator->by_table_id, read_alter_progress);
        break;
    case FETCH_LOCATE:
        ask(locator, &RPC_GET_TABLE_LOCATIONS, locator->request, read_locations);
        break;
    case FETCH_DESCRIBE:
        ask(locator, &RPC_GET_TABLE_SCHEMA, locator->by_table_id, read_description);
        break;
    case FETCH_FINISH: fetch_finish(locator, err); break;
    }
}

static void fetch_start(struct locator *locator) {
    locator->fetch =
        NEW(struct locator_fetch, .next = locator->wants_description ? FETCH_SETTLE : FETCH_LOCATE,
            .describes = locator->wants_description || locator_is_stale(locator),
            .alters = locator->alters, .waiters = locator->waiting);
    locator->waiting = (struct list){0};
    locator->wants_description = false;
    fetch_resume(locator, NULL);
}

void locator_refresh(struct locator *locator, done_fn *done, void *arg) {
    waiters_add(&locator->waiting, 0, done, arg);
    if (!locator->fetch) fetch_start(locator);
}

void locator_redescribe(struct locator *locator, done_fn *done, void *arg) {
    locator->wants_description = true;
    locator_refresh(locator, done, arg);
}

void locators_expire(struct client *client, const char *table_id) {
    LIST_EACH (locator, &client->locators, struct locator, in_client)
        if (strcmp(locator->description->id, table_id) == 0) locator->alters++;
}

bool locator_is_stale(const struct locator *locator) {
    return locator->alters != locator->alters_fetched;
}

/* Looking up */

struct remote_tablet *locator_find(const struct locator *locator, struct id id) {
    struct remote_tablet *tablet = map_get(&locator->by_id, id_slice(&id));
    return tablet && !tablet->route.gone ? tablet : NULL;
}

struct remote_tablet *locator_route(const struct locator *locator, struct slice partition_key) {
    size_t low = 0, high = locator->tablets.count; /* Finds the first that starts after the key. */
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slice_compare(locator->tablets.items[middle]->start, partition_key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    struct remote_tablet *tablet = low ? locator->tablets.items[low - 1] : NULL;
    return tablet && partition_contains(&tablet->partition, partition_key) ? tablet : NULL;
}

static bool in_first_buckets(const struct partition *partition) {
    for (size_t i = 0; i < partition->bucket_count; i++)
        if (partition->buckets[i] != 0) return false;
    return true;
}

/* The tablets of the first buckets come first, and show each range once, in order. */
bool locator_covers(const struct locator *locator, struct key_range range) {
    struct slice covered_to = range.lower;
    for (size_t i = 0; i < locator->tablets.count; i++) {
        const struct partition *partition = &locator->tablets.items[i]->partition;
        struct key_range known = partition->range;
        if (!in_first_buckets(partition) || slice_compare(known.lower, covered_to) > 0) break;
        if (known.upper.size == 0) return true;
        if (range.upper.size && slice_compare(range.upper, known.upper) <= 0) return true;
        if (slice_compare(known.upper, covered_to) > 0) covered_to = known.upper;
    }
    return false;
}
