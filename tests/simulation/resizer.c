#include "tests/simulation/resizer.h"

#include "base/log.h"
#include "raft/log/wal.h"

enum { USUAL_REPLICAS = 3, CALL_TIMEOUT_MS = 2000, RESTORE_EVERY_MS = 500, LEVEL_CHECKS = 4 };

/* Old orders. The linker's --wrap shows them on their way out of the masters. */

__typeof__(rpc_channel_call) __real_rpc_channel_call, __wrap_rpc_channel_call;
__typeof__(raft_group_open) __real_raft_group_open, __wrap_raft_group_open;
__typeof__(raft_host_remove) __real_raft_host_remove, __wrap_raft_host_remove;

struct old_order {
    const struct rpc_method *method;
    struct slice request;
};

/* What one server has held of a tablet. */
struct holding {
    uint64_t opened;     /* When the member that it opened last joined, plus one. */
    uint64_t next_fresh; /* Members that joined before this have been deleted. */
};

static struct {
    struct resizer *resizer; /* NULL while none are kept. */
    const char *lasting;
    VEC(struct old_order) orders;
    struct map holdings; /* By the lasting table's tablets: one for each node. */
    struct arena arena;
} past;

/* A replica that is made for a dropped table would start a history of its own. */
static bool is_worth_repeating(const struct rpc_method *method, const void *request) {
    if (method == &RPC_CREATE_REPLICA)
        return strcmp(((const Puku__CreateReplicaRequest *)request)->table_name, past.lasting) == 0;
    return method == &RPC_MOVE_MEMBER || method == &RPC_DELETE_REPLICA;
}

static void count_order(const struct rpc_method *method, const void *request) {
    struct coverage *coverage = past.resizer->run->coverage;
    if (method == &RPC_DELETE_REPLICA)
        coverage->evicted_replicas_deleted +=
            !!((const Puku__DeleteReplicaRequest *)request)->eviction;
    if (method != &RPC_MOVE_MEMBER) return;
    Puku__MoveMemberRequest__Step step = ((const Puku__MoveMemberRequest *)request)->step;
    coverage->promotions_ordered += step == PUKU__MOVE_MEMBER_REQUEST__STEP__PROMOTE;
    coverage->hand_overs_ordered += step == PUKU__MOVE_MEMBER_REQUEST__STEP__HAND_OVER;
}

static void watch_tablet(const Puku__CreateReplicaRequest *request) {
    if (map_get(&past.holdings, pb_slice(request->tablet_id))) return;
    struct holding *holdings = ARENA_NEW(&past.arena, struct holding, MAX_NODES);
    memset(holdings, 0, MAX_NODES * sizeof *holdings);
    map_put(&past.holdings, pb_slice(request->tablet_id), holdings);
}

void __wrap_rpc_channel_call(struct rpc_channel *channel, const struct rpc_method *method,
                             const void *request, struct rpc_options options, rpc_reply_fn *done,
                             void *arg) {
    if (past.resizer && is_worth_repeating(method, request)) {
        struct buffer bytes CLEANUP(buffer_release) = {0};
        pb_encode(request, &bytes);
        VEC_PUSH(&past.orders,
                 (struct old_order){method, arena_copy(&past.arena, buffer_slice(&bytes))});
        count_order(method, request);
        if (method == &RPC_CREATE_REPLICA) watch_tablet(request);
    }
    __real_rpc_channel_call(channel, method, request, options, done, arg);
}

/* A member that was deleted must stay so. Made anew, it would seldom live to do visible harm. */

static struct holding *find_holding(const struct raft_host *host, struct id tablet) {
    struct holding *holdings = map_get(&past.holdings, id_slice(&tablet));
    for (size_t i = 0; holdings && i < past.resizer->run->server_count; i++) {
        const struct tserver *tserver = past.resizer->run->nodes[i].tserver;
        if (tserver && tserver_server(tserver)->raft == host) return &holdings[i];
    }
    return NULL;
}

struct error *__wrap_raft_group_open(struct raft_host *host, struct env *loop,
                                     const struct raft_group_options *options,
                                     struct raft_group **out) {
    TRY(__real_raft_group_open(host, loop, options, out));
    struct holding *holding = find_holding(host, options->id);
    if (!holding) return NULL;
    if (options->joined < holding->next_fresh)
        run_fail(past.resizer->run, "a deleted member of tablet %s is back",
                 id_format(options->id).text);
    holding->opened = options->joined + 1;
    return NULL;
}

/* On a failing disk, a replica may outlive its deletion whole. */
void __wrap_raft_host_remove(struct raft_host *host, struct env *loop, struct id group,
                             done_fn *done, void *arg) {
    struct holding *holding = find_holding(host, group);
    if (holding && !past.resizer->run->disks_failed) holding->next_fresh = holding->opened;
    __real_raft_host_remove(host, loop, group, done, arg);
}

/* Calls. They go to every server of a kind, and the one that they concern acts. */

static void on_answer(void *arg, const struct rpc_reply *reply UNUSED, struct error *err) {
    struct resizer *resizer = arg;
    resizer->calls--;
    if (err && strstr(err->text, "has obeyed entry")) resizer->run->coverage->orders_fenced_off++;
    error_free(err);
}

static void call_all(struct resizer *resizer, enum node_role role, const struct rpc_method *method,
                     const void *request, rpc_reply_fn *done) {
    const struct run *run = resizer->run;
    for (const struct node *node = run->nodes; node < run->nodes + run->server_count; node++) {
        if (node->role != role) continue;
        resizer->calls++;
        __real_rpc_channel_call(rpc_pool_get(&resizer->pool, &node->address), method, request,
                                (struct rpc_options){.timeout_ms = CALL_TIMEOUT_MS}, done, resizer);
    }
}

static void repeat_an_order(struct resizer *resizer) {
    struct old_order order =
        past.orders.items[random_below(resizer->run->random, past.orders.count)];
    struct arena arena CLEANUP(arena_release) = {0};
    void *request = NULL;
    CHECK(!pb_decode(order.method->request, order.request, &arena, &request));
    call_all(resizer, NODE_TSERVER, order.method, request, on_answer);
}

static Kudu__TableRef name_table(const struct trial *trial) {
    Kudu__TableRef ref = KUDU__TABLE_REF__INIT;
    PB_SET(&ref, name, pb_text(trial->name));
    return ref;
}

static void resize(struct resizer *resizer, const struct trial *trial, int32_t replicas,
                   rpc_reply_fn *done) {
    log_info("%s is to have %d replicas", trial->name, replicas);
    Kudu__TableRef table = name_table(trial);
    Kudu__AlterTableRequest request = KUDU__ALTER_TABLE_REQUEST__INIT;
    request.table = &table;
    PB_SET(&request, replicas, replicas);
    call_all(resizer, NODE_MASTER, &RPC_ALTER_TABLE, &request, done);
}

/* The storm */

static void draw(struct resizer *resizer, const struct trial *lasting) {
    struct run *run = resizer->run;
    resizer->drawn = true;
    resizer->enabled = cluster_tservers(run) >= USUAL_REPLICAS && random_one_in(run->random, 2);
    if (!resizer->enabled) return;
    resizer->interval_ms = run_draw_scale(run, 500, 12000);
    resizer->pool = (struct rpc_pool){.env = run->nodes[run->server_count].env, .user = "operator"};
    past.resizer = resizer;
    past.lasting = lasting->name;
}

void resizer_tick(struct resizer *resizer, const struct trial *lasting,
                  const struct trial *passing) {
    struct run *run = resizer->run;
    if (!resizer->drawn) draw(resizer, lasting);
    if (!resizer->enabled) return;
    if (past.orders.count > 0 && random_one_in(run->random, 8)) repeat_an_order(resizer);
    if (run_now_ms(run) < resizer->next_ms) return;
    resizer->next_ms = run_now_ms(run) + random_below(run->random, resizer->interval_ms);
    uint64_t choices = (cluster_tservers(run) + 1) / 2;
    resize(resizer, random_one_in(run->random, 4) ? passing : lasting,
           (int32_t)(1 + 2 * random_below(run->random, choices)), on_answer);
}

/* The calm */

static size_t count_holders(const struct run *run, ProtobufCBinaryData tablet_id) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct id tablet;
    CHECK(id_parse(pb_slice(tablet_id), &tablet));
    size_t holders = 0;
    for (size_t i = run->master_count; i < run->server_count; i++) {
        struct wal_state state;
        holders += wal_state(run->nodes[i].wal, tablet, &arena, &state);
    }
    return holders;
}

static bool is_level(const struct run *run, const Kudu__TabletLocation *tablet) {
    for (size_t i = 0; i < tablet->n_inline_replicas; i++)
        if (tablet->inline_replicas[i]->role == KUDU__ROLE__LEARNER) return false;
    return tablet->n_inline_replicas == USUAL_REPLICAS &&
           count_holders(run, tablet->tablet_id) == USUAL_REPLICAS;
}

static void on_locations(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct resizer *resizer = arg;
    const Kudu__GetTableLocationsReply *locations = reply ? reply->message : NULL;
    if (locations && !locations->error) {
        resizer->level = true;
        for (size_t i = 0; i < locations->n_tablets; i++)
            resizer->level &= is_level(resizer->run, locations->tablets[i]);
    }
    on_answer(resizer, reply, err);
}

static void ask_for_locations(struct resizer *resizer, const struct trial *lasting) {
    Kudu__TableRef table = name_table(lasting);
    Kudu__GetTableLocationsRequest request = KUDU__GET_TABLE_LOCATIONS_REQUEST__INIT;
    request.table = &table;
    PB_SET(&request, limit, PARTITION_MAX_TABLETS);
    PB_SET(&request, voters_only, false);
    call_all(resizer, NODE_MASTER, &RPC_GET_TABLE_LOCATIONS, &request, on_locations);
}

static void on_restored(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct resizer *resizer = arg;
    resizer->told |= reply && !((const Kudu__AlterTableReply *)reply->message)->error;
    on_answer(resizer, reply, err);
}

static void on_closed(void *arg, struct error *err) {
    CHECK(!err);
    ((struct resizer *)arg)->calls--;
}

static void stop(struct resizer *resizer) {
    resizer->enabled = false;
    resizer->calls++;
    rpc_pool_close(&resizer->pool, on_closed, resizer);
    VEC_RELEASE(&past.orders);
    map_release(&past.holdings);
    arena_release(&past.arena);
    memset(&past, 0, sizeof past);
}

/* A step away from three may still be on its way, so the table must stay level for a while. */
bool resizer_restore(struct resizer *resizer, const struct trial *lasting) {
    uint64_t now_ms = run_now_ms(resizer->run);
    if (resizer->calls > 0) return false;
    if (!resizer->enabled) return true;
    if (now_ms < resizer->next_ms) return false;
    resizer->next_ms = now_ms + RESTORE_EVERY_MS;
    resizer->level_checks = resizer->level ? resizer->level_checks + 1 : 0;
    resizer->level = false;
    if (!resizer->told)
        resize(resizer, lasting, USUAL_REPLICAS, on_restored);
    else if (resizer->level_checks < LEVEL_CHECKS)
        ask_for_locations(resizer, lasting);
    else
        stop(resizer);
    return false;
}
