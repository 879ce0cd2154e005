#include "client/core/scan_plan.h"

#include "base/timestamp.h"
#include "client/core/primary_key.h"

enum { MAX_ATTEMPTS = 8 }; /* Each but the last is spoilt by an alter of its own. */

/* Pruning */

/* Bounds on a key bound its first column, at both ends inclusively. That is all that is taken from
 * them: the rest of an upper bound may admit rows whose first column equals its own. */
static struct error *hint_from_bound(const struct schema *schema, struct slice key,
                                     enum comparison comparison, struct arena *arena,
                                     struct predicate *out) {
    struct cell *cells;
    TRY(primary_key_decode(schema, key, arena, &cells));
    return predicate_compare(schema, 0, comparison, cell_value(cells[0]), arena, out);
}

static struct error *gather_hints(struct scan_plan *plan) {
    const struct table_scan_spec *spec = plan->spec;
    const struct schema *schema = plan->table->definition.schema;
    struct predicate *hints = ARENA_NEW(&plan->arena, struct predicate, spec->predicate_count + 2);
    size_t count = spec->predicate_count;
    copy_bytes(hints, spec->predicates, count * sizeof *hints);
    if (spec->keys.lower.size)
        TRY(hint_from_bound(schema, spec->keys.lower, COMPARE_GE, &plan->arena, &hints[count++]));
    if (spec->keys.upper.size)
        TRY(hint_from_bound(schema, spec->keys.upper, COMPARE_LE, &plan->arena, &hints[count++]));
    plan->hints = hints;
    plan->hint_count = count;
    return NULL;
}

static bool may_match(const struct scan_plan *plan, const struct remote_tablet *tablet) {
    const struct client_table *table = plan->table;
    return partition_may_match(&table->locator->description->definition.partitioning,
                               table->definition.schema, &tablet->partition, plan->hints,
                               plan->hint_count);
}

void scan_plan_extend(struct scan_plan *plan) {
    const struct locator *locator = plan->table->locator;
    VEC_EACH (tablet, &locator->tablets)
        if ((*tablet)->serial >= plan->serials_seen && may_match(plan, *tablet))
            VEC_PUSH(&plan->tablets, *tablet);
    plan->serials_seen = map_count(&locator->by_id);
}

static struct error *choose_tablets(struct scan_plan *plan) {
    const struct table_scan_spec *spec = plan->spec;
    if (plan->table->locator->dropped) return error_new(ERR_NOT_FOUND, "it was dropped");
    plan->tablets.count = plan->serials_seen = 0;
    if (!spec->has_tablet) {
        scan_plan_extend(plan);
        return NULL;
    }
    struct remote_tablet *only = locator_find(plan->table->locator, spec->tablet);
    if (!only)
        return error_new(ERR_NOT_FOUND, "it has no tablet %s; its range may have been dropped",
                         id_format(spec->tablet).text);
    if (may_match(plan, only)) VEC_PUSH(&plan->tablets, only);
    return NULL;
}

static bool knows_enough(struct scan_plan *plan) {
    const struct client_table_definition *table = &plan->table->definition;
    const struct locator *locator = plan->table->locator;
    if (plan->afresh || locator_is_stale(locator)) return false;
    if (plan->spec->has_tablet) return locator_find(locator, plan->spec->tablet) != NULL;
    struct key_range range = {0};
    if (table->partitioning.range.count)
        range = predicates_column_range(table->schema, table->partitioning.range, plan->hints,
                                        plan->hint_count, &plan->arena);
    return locator_covers(locator, range);
}

/* Reading the leaders' clocks. Merely to ask the server that we take for a leader could miss the
 * writes of its successor, so the question is one that only a confirmed leader answers: a scan of
 * no rows, or on Kudu, whose followers scan too, a write of none. */

static struct error *note_clock(struct scan_plan *plan, bool told, uint64_t timestamp) {
    if (!told) return error_new(ERR_CORRUPT, "a tablet's leader did not tell its time");
    client_observe(plan->table->client, timestamp);
    return NULL;
}

static struct error *read_scan_clock(void *arg, const struct rpc_reply *reply) {
    const Kudu__ScanReply *message = reply->message;
    return note_clock(arg, message->has_propagated_timestamp, message->propagated_timestamp);
}

static void prepare_empty_scan(void *arg, size_t index, struct arena *arena, struct call *call) {
    struct remote_tablet *tablet = ((struct scan_plan *)arg)->tablets.items[index];
    Kudu__ScanRequest *request = pb_new(arena, &kudu__scan_request__descriptor);
    request->new_scan = pb_new(arena, &kudu__new_scan__descriptor);
    request->new_scan->tablet_id = pb_text(tablet->id.text);
    PB_SET(request->new_scan, limit, 0);
    *call = (struct call){
        .route = &tablet->route, .method = &RPC_SCAN, .request = request, .read = read_scan_clock};
}

static struct error *read_write_clock(void *arg, const struct rpc_reply *reply) {
    const Kudu__WriteReply *message = reply->message;
    return note_clock(arg, message->has_timestamp, message->timestamp);
}

static void prepare_empty_write(void *arg, size_t index, struct arena *arena, struct call *call) {
    struct scan_plan *plan = arg;
    struct remote_tablet *tablet = plan->tablets.items[index];
    struct slice schema = buffer_slice(&plan->table->locator->description->wire_schema);
    Kudu__WriteRequest *request = pb_new(arena, &kudu__write_request__descriptor);
    request->tablet_id = pb_text(tablet->id.text);
    PB_SET(request, schema, pb_bytes(arena_copy(arena, schema)));
    *call = (struct call){.route = &tablet->route,
                          .method = &RPC_WRITE,
                          .request = request,
                          .read = read_write_clock};
}

/* The steps */

static void plan_resume(void *arg, struct error *err);

static void locate(struct scan_plan *plan) {
    if (knows_enough(plan))
        env_post_done(plan->table->client->env, plan_resume, plan, NULL);
    else
        locator_refresh(plan->table->locator, plan_resume, plan);
}

static void read_clocks(struct scan_plan *plan) {
    struct client *client = plan->table->client;
    struct error *err = choose_tablets(plan);
    if (!err && plan->spec->settles_for_latest && (plan->tablets.count <= 1 || client->is_kudu)) {
        plan->spec->mode = TABLE_SCAN_LATEST; /* There is no commit to see a part of. */
        plan->next = PLAN_FINISH;
    }
    if (err || plan->next == PLAN_FINISH)
        env_post_done(client->env, plan_resume, plan, err);
    else
        call_each(client, plan->tablets.count,
                  client->is_kudu ? prepare_empty_write : prepare_empty_scan, plan_resume, plan);
}

/* Without a tablet to ask, no write can be missed, and any recent time will do. */
static uint64_t time_after_clocks(const struct scan_plan *plan) {
    const struct client *client = plan->table->client;
    uint64_t wall = plan->tablets.count ? 0 : timestamp_from_us(env_wall_us(client->env));
    return MAX(client->timestamp + 1, wall);
}

static bool was_altered_meanwhile(const struct scan_plan *plan, const struct error *err) {
    return plan->next == PLAN_LOCATE_AGAIN && plan->attempts < MAX_ATTEMPTS &&
           (error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_MISMATCH));
}

static void plan_resume(void *arg, struct error *err) {
    struct scan_plan *plan = arg;
    if (was_altered_meanwhile(plan, err)) {
        error_free(err);
        plan->next = PLAN_READ_CLOCKS;
        plan->attempts++;
        locator_redescribe(plan->table->locator, plan_resume, plan);
        return;
    }
    bool needs_clocks = plan->spec->mode == TABLE_SCAN_SNAPSHOT_NOW;
    if (err || (plan->next == PLAN_READ_CLOCKS && !needs_clocks)) plan->next = PLAN_FINISH;
    switch (plan->next++) {
    case PLAN_LOCATE: locate(plan); break;
    case PLAN_READ_CLOCKS: read_clocks(plan); break;
    case PLAN_LOCATE_AGAIN: /* A range added just now may hold writes below the time. */
        plan->spec->snapshot = time_after_clocks(plan);
        locate(plan);
        break;
    case PLAN_FINISH: plan->done(plan->arg, err ? err : choose_tablets(plan)); break;
    }
}

void scan_plan_make(struct scan_plan *plan, done_fn *done, void *arg) {
    struct env *env = plan->table->client->env;
    plan->done = done;
    plan->arg = arg;
    if (key_range_is_empty(plan->spec->keys))
        env_post_done(env, done, arg, NULL);
    else
        env_post_done(env, plan_resume, plan, gather_hints(plan));
}

void scan_plan_release(struct scan_plan *plan) {
    VEC_RELEASE(&plan->tablets);
    arena_release(&plan->arena);
}

/* Now */

struct now {
    struct table_scan_spec spec;
    struct scan_plan plan;
    uint64_t *out;
    done_fn *done;
    void *arg;
};

static void on_now(void *arg, struct error *err) {
    struct now *now = arg;
    if (!err) *now->out = now->spec.snapshot;
    err = error_wrap(err, "could not learn the time of table \"%s\"",
                     now->plan.table->definition.name);
    scan_plan_release(&now->plan);
    now->done(now->arg, err);
    free(now);
}

void client_table_now(struct client_table *table, uint64_t *out, done_fn *done, void *arg) {
    struct now *now = NEW(struct now, .spec = {.mode = TABLE_SCAN_SNAPSHOT_NOW}, .out = out,
                          .done = done, .arg = arg);
    now->plan = (struct scan_plan){.table = table, .spec = &now->spec, .afresh = true};
    scan_plan_make(&now->plan, on_now, now);
}
