/* Where tablets are: their servers by the catalog, their leaders and addresses by the roster. */
#include "base/vec.h"
#include "master/ops/request.h"

enum {
    POINT_LOOKUP_LIMIT = 10, /* What Kudu's clients ask for when they need one tablet. */
    OVERDUE_MS = 1500,       /* A tablet server reports each second. */
    REPLACED_MS = 3500,      /* By then its followers have elected another, if they miss it too. */
    HOLD_MS = 1000,          /* For a tablet that has no leader. */
    LEAST_TTL_SHARE = 8,
};

/* Builds the locations of one reply, which lists each server once. */
struct locator {
    const struct master *master;
    struct arena *arena;
    bool shared_servers, voters_only;
    VEC(Kudu__ServerLocation *) servers;
    struct map indexes; /* Into servers, by id. */
};

static void locator_release(struct locator *locator) {
    VEC_RELEASE(&locator->servers);
    map_release(&locator->indexes);
}

static Kudu__ServerLocation *describe_server(const struct locator *locator, struct id id) {
    const struct tserver_entry *heard = roster_find(&locator->master->roster, id);
    Kudu__ServerLocation *pb = pb_new(locator->arena, &kudu__server_location__descriptor);
    pb->id = pb_hex_id(id, locator->arena);
    pb->n_addresses = 1;
    pb->addresses = ARENA_NEW(locator->arena, Kudu__Address *, 1);
    pb->addresses[0] = address_to_pb(master_address_of(locator->master, id), locator->arena);
    if (heard && heard->rack[0]) pb->rack = heard->rack;
    return pb;
}

static uint32_t server_index(struct locator *locator, struct id id) {
    uint32_t *index = map_get(&locator->indexes, id_slice(&id));
    if (index) return *index;
    index = ARENA_NEW(locator->arena, uint32_t, 1);
    *index = (uint32_t)locator->servers.count;
    map_put(&locator->indexes, id_slice(&id), index);
    VEC_PUSH(&locator->servers, describe_server(locator, id));
    return *index;
}

static size_t list_servers(const struct locator *locator, Kudu__ServerLocation ***out) {
    size_t count = locator->servers.count;
    *out = ARENA_NEW(locator->arena, Kudu__ServerLocation *, count);
    copy_bytes(*out, locator->servers.items, count * sizeof(void *));
    return count;
}

static Kudu__TabletLocation *locate(struct locator *locator, const struct tablet_record *tablet) {
    struct arena *arena = locator->arena;
    Kudu__TabletLocation *pb = pb_new(arena, &kudu__tablet_location__descriptor);
    pb->tablet_id = pb_hex_id(tablet->id, arena);
    pb->partition = partition_to_pb(&tablet->partition, arena);
    *(locator->shared_servers ? &pb->n_replicas : &pb->n_inline_replicas) =
        locator->voters_only ? tablet_voters(tablet) : tablet->replica_count;
    pb->replicas = pb_new_list(arena, &kudu__tablet_location__replica__descriptor, pb->n_replicas);
    pb->inline_replicas = pb_new_list(arena, &kudu__tablet_location__inline_replica__descriptor,
                                      pb->n_inline_replicas);
    ProtobufCBinaryData label = pb_text(tablet->range->label);
    int leader = roster_last_leader(&locator->master->roster, tablet);
    for (size_t member = 0, i = 0; member < tablet->replica_count; member++) {
        struct id id = tablet->replicas[member].server;
        Kudu__Role role = (int)member == leader ? KUDU__ROLE__LEADER : KUDU__ROLE__FOLLOWER;
        if (tablet->replicas[member].learner) role = KUDU__ROLE__LEARNER;
        if (role == KUDU__ROLE__LEARNER && locator->voters_only) continue;
        if (locator->shared_servers) {
            pb->replicas[i]->server = server_index(locator, id);
            pb->replicas[i]->role = role;
            if (label.len) PB_SET(pb->replicas[i], label, label);
        } else {
            pb->inline_replicas[i]->server = describe_server(locator, id);
            pb->inline_replicas[i]->role = role;
            if (label.len) PB_SET(pb->inline_replicas[i], label, label);
        }
        i++;
    }
    return pb;
}

/* Until it is founded, another tablet may take its place. */
static struct error *check_started(const struct tablet_record *tablet) {
    if (tablet_is_founded(tablet)) return NULL;
    return error_new(ERR_UNAVAILABLE, "tablet %s of table \"%s\" is still being created",
                     id_format(tablet->id).text, tablet->table->traits.name);
}

/* A key in two parts is ordered by its buckets first, so the range counts only if all are there. */
static struct slice key_of(const struct table *table, ProtobufCBinaryData whole,
                           const Kudu__GetTableLocationsRequest__Key *parts, struct arena *arena) {
    if (!parts) return pb_slice(whole);
    struct buffer key CLEANUP(buffer_release) = {0};
    put_bytes(&key, pb_slice(parts->buckets));
    if (key.size >= table->partitioning.hash_count * sizeof(uint32_t))
        put_bytes(&key, pb_slice(parts->range));
    return arena_copy(arena, buffer_slice(&key));
}

/* The tablets that a GetTableLocations call asks for. */
struct page {
    struct tablet_record *const *tablets;
    size_t count;
    const struct tablet_record *wanted; /* The one that the client is about to use, or NULL. */
};

static struct error *find_page(const struct request *request, struct page *page) {
    const Kudu__GetTableLocationsRequest *in = request->in;
    const struct table *table;
    TRY(request_find_table(request, in->table, &table));
    if (in->limit == 0) return error_new(ERR_INVALID, "no locations were asked for");
    struct slice from = key_of(table, in->start, in->start_parts, request->arena);
    struct slice to = key_of(table, in->end, in->end_parts, request->arena);
    if (to.size && slice_compare(from, to) > 0)
        return error_new(ERR_INVALID, "the start key lies after the end key");
    size_t first = table_find_tablet(table, from), end = table->tablets.count;
    if (to.size && end) {
        end = table_find_tablet(table, to);
        end += slice_compare(table->tablets.items[end]->span.lower, to) <= 0;
    }
    *page = (struct page){.count = MIN(end - first, in->limit)};
    if (page->count == 0) return NULL;
    page->tablets = &table->tablets.items[first];
    struct key_range span = page->tablets[0]->span;
    if (in->limit <= POINT_LOOKUP_LIMIT && slice_compare(span.lower, from) <= 0 &&
        (!span.upper.size || slice_compare(from, span.upper) < 0))
        page->wanted = page->tablets[0];
    return NULL;
}

/* For how long the tablet's leader has been unheard. 0 if no news is to be expected of that: no
 * other replica could lead, or none has in all the time that it takes to give a server up. */
static uint64_t leader_silence_ms(const struct master *master, const struct tablet_record *tablet) {
    int leader = roster_leader(&master->roster, tablet);
    if (leader < 0 || tablet_voters(tablet) == 1) return 0;
    uint64_t now_ms = env_now_ms(master->env);
    const struct tserver_entry *server =
        roster_find(&master->roster, tablet->replicas[leader].server);
    return tserver_is_live(server, now_ms) ? now_ms - server->heard_ms : 0;
}

/* How much longer it is worth waiting for news of the tablet's leader. 0 for NULL. */
static uint64_t patience_ms(const struct master *master, const struct tablet_record *tablet) {
    if (!tablet) return 0;
    if (roster_leader(&master->roster, tablet) < 0) return HOLD_MS;
    uint64_t silence_ms = leader_silence_ms(master, tablet);
    return silence_ms >= OVERDUE_MS && silence_ms < REPLACED_MS ? REPLACED_MS - silence_ms : 0;
}

/* Counted from when the leaders were last heard, so that whenever a client asked, it asks again by
 * the time that one of them has been replaced. */
static uint32_t page_ttl_ms(struct master *master, struct page page) {
    uint32_t ttl_ms = lookups_count(&master->lookups, env_now_ms(master->env));
    uint64_t silence_ms = 0;
    for (size_t i = 0; i < page.count; i++) {
        uint64_t own_ms = leader_silence_ms(master, page.tablets[i]);
        silence_ms = MAX(silence_ms, own_ms);
    }
    return ttl_ms - (uint32_t)MIN(silence_ms, ttl_ms - ttl_ms / LEAST_TTL_SHARE);
}

/* Clients take a gap in the list for a gap in the table, so it is whole or else an error. */
static struct error *answer_page(struct request *request, struct page page) {
    const Kudu__GetTableLocationsRequest *in = request->in;
    struct locator locator CLEANUP(locator_release) = {.master = request->master,
                                                       .arena = request->arena,
                                                       .shared_servers = in->shared_servers,
                                                       .voters_only = in->voters_only};
    Kudu__GetTableLocationsReply *out = request->out;
    out->n_tablets = page.count;
    out->tablets = ARENA_NEW(request->arena, Kudu__TabletLocation *, out->n_tablets);
    request->code = KUDU__MASTER_ERROR__CODE__TABLET_NOT_RUNNING;
    for (size_t i = 0; i < page.count; i++) {
        TRY(check_started(page.tablets[i]));
        out->tablets[i] = locate(&locator, page.tablets[i]);
    }
    /* Java retries after this error, but fails a buffered write whose tablet has no leader. */
    if (page.wanted && roster_last_leader(&request->master->roster, page.wanted) < 0)
        return error_new(ERR_UNAVAILABLE, "tablet %s of table \"%s\" has no leader",
                         id_format(page.wanted->id).text, page.wanted->table->traits.name);
    out->n_servers = list_servers(&locator, &out->servers);
    PB_SET(out, ttl_ms, page_ttl_ms(request->master, page));
    return NULL;
}

/* A client that is sent to a leader that has gone sleeps ever longer between its tries, or waits
 * out its whole timeout. So a lookup waits a little for an election. Lives in the call's arena. */
struct held_lookup {
    struct link link;
    struct request *request;
    struct id tablet;
    struct timer timer;
};

static void end_hold(void *arg) {
    struct held_lookup *held = arg;
    struct request *request = held->request;
    list_remove(&request->master->lookups.held, &held->link);
    env_timer_stop(request->master->env, &held->timer);
    struct page page = {0};
    request_release(request, find_page(request, &page) ?: answer_page(request, page));
}

void held_lookups_review(struct master *master) {
    LIST_EACH (held, &master->lookups.held, struct held_lookup, link)
        if (!patience_ms(master, catalog_live_tablet(&master->group.catalog, held->tablet)))
            end_hold(held);
}

struct error *op_get_table_locations(struct request *request) {
    struct master *master = request->master;
    struct page page = {0};
    TRY(find_page(request, &page));
    /* Java also fails to list tablets, with no retry, if the first has no leader to show. */
    const struct tablet_record *awaited = page.wanted;
    if (page.count && roster_last_leader(&master->roster, page.tablets[0]) < 0)
        awaited = page.tablets[0];
    uint64_t hold_ms = patience_ms(master, awaited);
    if (!awaited || !hold_ms) return answer_page(request, page);

    struct held_lookup *held = ARENA_NEW(request->arena, struct held_lookup, 1);
    *held = (struct held_lookup){.request = request_hold(request), .tablet = awaited->id};
    list_push(&master->lookups.held, &held->link);
    env_timer_start(master->env, &held->timer, hold_ms, end_hold, held);
    return NULL;
}

static struct error *locate_by_id(struct request *request, struct locator *locator,
                                  struct slice text) {
    Kudu__GetTabletLocationsReply *out = request->out;
    const struct catalog *catalog = &locator->master->group.catalog;
    struct id id;
    const struct tablet_record *tablet =
        id_parse(text, &id) ? catalog_live_tablet(catalog, id) : NULL;
    if (!tablet) return error_new(ERR_NOT_FOUND, "the tablet does not exist");
    TRY(request_vet_table(request, tablet->table));
    TRY(check_started(tablet));
    out->tablets[out->n_tablets++] = locate(locator, tablet);
    return NULL;
}

struct error *op_get_tablet_locations(struct request *request) {
    const Kudu__GetTabletLocationsRequest *in = request->in;
    if (in->n_tablet_ids > PARTITION_MAX_TABLETS)
        return error_new(ERR_INVALID, "ask for at most %d tablets at once", PARTITION_MAX_TABLETS);
    struct arena *arena = request->arena;
    struct locator locator CLEANUP(locator_release) = {.master = request->master,
                                                       .arena = arena,
                                                       .shared_servers = in->shared_servers,
                                                       .voters_only = in->voters_only};
    Kudu__GetTabletLocationsReply *out = request->out;
    out->tablets = ARENA_NEW(arena, Kudu__TabletLocation *, in->n_tablet_ids);
    out->failures = ARENA_NEW(arena, Kudu__GetTabletLocationsReply__Failure *, in->n_tablet_ids);
    request->call->is_vetted = true; /* Tablet by tablet. */
    for (size_t i = 0; i < in->n_tablet_ids; i++) {
        struct error *err = locate_by_id(request, &locator, pb_slice(in->tablet_ids[i]));
        if (!err) continue;
        Kudu__GetTabletLocationsReply__Failure *failure =
            pb_new(arena, &kudu__get_tablet_locations_reply__failure__descriptor);
        failure->tablet_id = in->tablet_ids[i];
        failure->status = status_to_pb(err, arena);
        out->failures[out->n_failures++] = failure;
        error_free(err);
    }
    out->n_servers = list_servers(&locator, &out->servers);
    return NULL;
}
