#include "client/core/locator.h"

#include "client/core/waiters.h"

enum { DOUBT_INTERVAL_MS = 200 };

static void fetch(struct locator *locator);

struct locator *locator_new(struct client *client, const char *table_id, size_t hash_count) {
    struct locator *locator = NEW(struct locator, .client = client, .hash_count = hash_count);
    locator->request = locations_request(table_id, &locator->arena);
    return locator;
}

static void locator_free(struct locator *locator) {
    MAP_EACH (entry, &locator->by_span)
        route_release(&((struct remote_tablet *)entry->value)->route);
    map_release(&locator->by_span);
    VEC_RELEASE(&locator->tablets);
    arena_release(&locator->arena);
    free(locator);
}

static void doubt(void *arg) {
    struct locator *locator = arg;
    if (!locator->fetching &&
        env_now_ms(locator->client->env) - locator->fetched_ms >= DOUBT_INTERVAL_MS)
        fetch(locator);
}

static struct remote_tablet *tablet_of(struct locator *locator, const struct partition *partition) {
    struct buffer key CLEANUP(buffer_release) = {0};
    partition_encode(partition, &key);
    struct remote_tablet *tablet = map_get(&locator->by_span, buffer_slice(&key));
    if (tablet) return tablet;
    tablet = ARENA_NEW(&locator->arena, struct remote_tablet, 1);
    tablet->serial = map_count(&locator->by_span);
    tablet->partition = partition_copy(partition, &locator->arena);
    tablet->start = partition_span(&tablet->partition, &locator->arena).lower;
    tablet->route = (struct route){.doubt = doubt, .doubt_arg = locator};
    map_put(&locator->by_span, buffer_slice(&key), tablet);
    return tablet;
}

static void forget_tablets(struct locator *locator) {
    VEC_EACH (tablet, &locator->tablets) (*tablet)->route.gone = true;
    locator->tablets.count = 0;
}

static void learn_tablet(struct locator *locator, const struct tablet_location *location) {
    struct remote_tablet *tablet = tablet_of(locator, &location->partition);
    tablet->id = id_format(location->id);
    tablet->route.gone = false;
    route_set(&tablet->route, location->replicas, location->replica_count);
    /* Only news counts: a call may already have found a later leader than the master knows. */
    if (location->leader && !address_equal(location->leader, &tablet->reported_leader)) {
        tablet->reported_leader = *location->leader;
        route_prefer(&tablet->route, location->leader);
    }
    VEC_PUSH(&locator->tablets, tablet);
}

static struct error *read_locations(void *arg, const struct rpc_reply *reply) {
    struct locator *locator = arg;
    struct arena scratch CLEANUP(arena_release) = {0};
    struct locations locations;
    TRY(locations_read(reply->message, &scratch, &locations));
    for (size_t i = 0; i < locations.count; i++)
        if (locations.tablets[i].partition.bucket_count != locator->hash_count)
            return error_new(ERR_CORRUPT, "a tablet's buckets do not fit its table");
    forget_tablets(locator);
    for (size_t i = 0; i < locations.count; i++) learn_tablet(locator, &locations.tablets[i]);
    return NULL;
}

static void on_fetched(void *arg, struct error *err) {
    struct locator *locator = arg;
    if (locator->closed) {
        error_free(err);
        locator_free(locator);
        return;
    }
    struct env *env = locator->client->env;
    locator->fetching = false;
    locator->fetched_ms = env_now_ms(env);
    if (error_is(err, ERR_NOT_FOUND)) forget_tablets(locator);
    err = error_wrap(err, "could not locate the tablets");
    waiters_wake(&locator->served, env, UINT64_MAX, err);
    error_free(err);
    if (locator->waiting.count) fetch(locator);
}

static void fetch(struct locator *locator) {
    locator->fetching = true;
    locator->served = locator->waiting;
    locator->waiting = (struct list){0};
    locator->call = master_call(locator->client, &RPC_GET_TABLE_LOCATIONS, locator->request,
                                read_locations, on_fetched, locator);
    call_start(&locator->call);
}

void locator_refresh(struct locator *locator, done_fn *done, void *arg) {
    waiters_add(&locator->waiting, 0, done, arg);
    if (!locator->fetching) fetch(locator);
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

void locator_close(struct locator *locator) {
    CHECK(locator->served.count == 0 && locator->waiting.count == 0);
    locator->closed = true;
    if (locator->fetching)
        call_cancel(&locator->call);
    else
        locator_free(locator);
}
