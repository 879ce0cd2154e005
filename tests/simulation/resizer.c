#include "tests/simulation/resizer.h"

#include "base/log.h"
#include "rpc/transactions.h"
#include "tests/simulation/bank.h"
#include "tests/simulation/probes.h"

enum { CALL_TIMEOUT_MS = 2000 };

/* Old orders. The linker's --wrap shows them on their way out of the masters. */

WRAP(rpc_channel_call);
WRAP(raft_group_open);
WRAP(raft_host_remove);

struct old_order {
    const struct rpc_method *method;
    struct slice request;
};

/* What one server has held of a tablet. */
struct holding {
    uint64_t opened;     /* When the member that it opened last joined, plus one. */
    uint64_t next_fresh; /* Members that joined before this have been deleted. */
    size_t wipes;        /* The machine's, since each makes it another server. */
};

static struct {
    struct resizer *resizer; /* NULL while none are kept. */
    VEC(struct old_order) orders;
    struct map holdings; /* By tablet: one for each node. */
    struct arena arena;
} past;

static bool is_worth_repeating(const struct rpc_method *method) {
    return method == &RPC_CREATE_REPLICA || method == &RPC_MOVE_MEMBER ||
           method == &RPC_DELETE_REPLICA || method == &RPC_PREPARE_TRANSACTION ||
           method == &RPC_RELEASE_TRANSACTION || method == &RPC_FINISH_TRANSACTION;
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
    if (past.resizer && is_worth_repeating(method)) {
        struct buffer bytes CLEANUP(buffer_release) = {0};
        pb_encode(request, &bytes);
        VEC_PUSH(&past.orders,
                 (struct old_order){method, arena_copy(&past.arena, buffer_slice(&bytes))});
        count_order(method, request);
        if (method == &RPC_CREATE_REPLICA) watch_tablet(request);
    }
    __real_rpc_channel_call(channel, method, request, options, done, arg);
    snipers_see_call(method, request);
}

/* A member that was deleted must stay so. Made anew, it would seldom live to do visible harm. */

static struct holding *find_holding(const struct env *loop, struct id tablet) {
    struct holding *holdings = map_get(&past.holdings, id_slice(&tablet));
    if (!holdings) return NULL;
    struct run *run = past.resizer->run;
    const struct node *node = cluster_node_of(run, loop);
    struct holding *holding = &holdings[node - run->nodes];
    if (holding->wipes != node->wipes) *holding = (struct holding){.wipes = node->wipes};
    return holding;
}

struct error *__wrap_raft_group_open(struct raft_host *host, struct env *loop,
                                     const struct raft_group_options *options,
                                     struct raft_group **out) {
    TRY(__real_raft_group_open(host, loop, options, out));
    struct holding *holding = find_holding(loop, options->id);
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
    struct holding *holding = find_holding(loop, group);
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

static void call_all(struct resizer *resizer, enum role role, const struct rpc_method *method,
                     const void *request) {
    NODE_EACH (node, resizer->run, role) {
        resizer->calls++;
        __real_rpc_channel_call(rpc_pool_get(&resizer->pool, &node->address), method, request,
                                (struct rpc_options){.timeout_ms = CALL_TIMEOUT_MS}, on_answer,
                                resizer);
    }
}

static void repeat_an_order(struct resizer *resizer) {
    struct run *run = resizer->run;
    size_t count = past.orders.count; /* A commit's orders matter only while it is recent. */
    struct old_order order = past.orders.items[run->bank ? count - run_draw_scale(run, 1, count)
                                                         : random_below(run->random, count)];
    struct arena arena CLEANUP(arena_release) = {0};
    void *request = NULL;
    CHECK(!pb_decode(order.method->request, order.request, &arena, &request));
    call_all(resizer, TSERVER, order.method, request);
}

static Kudu__TableRef name_table(const struct trial *trial) {
    Kudu__TableRef ref = KUDU__TABLE_REF__INIT;
    PB_SET(&ref, name, pb_text(trial->name));
    return ref;
}

static void resize(struct resizer *resizer, const struct trial *trial, int32_t replicas) {
    log_info("%s is to have %d replicas", trial->name, replicas);
    Kudu__TableRef table = name_table(trial);
    Kudu__AlterTableRequest request = KUDU__ALTER_TABLE_REQUEST__INIT;
    request.table = &table;
    PB_SET(&request, replicas, replicas);
    call_all(resizer, MASTER, &RPC_ALTER_TABLE, &request);
}

/* The storm */

static void draw(struct resizer *resizer) {
    struct run *run = resizer->run;
    resizer->drawn = true;
    resizer->enabled = run->replicas > 1 && random_one_in(run->random, 2);
    resizer->resizes = !random_one_in(run->random, 3);
    if (!resizer->enabled) return;
    resizer->interval_ms = run_draw_scale(run, 300, 3000);
    resizer->pool = (struct rpc_pool){.env = run->nodes[0].env, .user = "operator"};
    past.resizer = resizer;
}

void resizer_tick(struct resizer *resizer, const struct trial *lasting,
                  const struct trial *passing) {
    struct run *run = resizer->run;
    if (!resizer->drawn) draw(resizer);
    if (!resizer->enabled) return;
    if (past.orders.count > 0 && random_one_in(run->random, 8)) repeat_an_order(resizer);
    if (!resizer->resizes || run_now_ms(run) < resizer->next_ms) return;
    resizer->next_ms = run_now_ms(run) + random_below(run->random, resizer->interval_ms);
    uint64_t choice = random_below(run->random, (MIN(cluster_count(run, TSERVER), 5) + 1) / 2);
    if (choice == 0 && run->wounding) choice = 1; /* The budget counts on three. */
    resize(resizer,
           passing->step != TRIAL_OVER && random_one_in(run->random, 3) ? passing : lasting,
           (int32_t)(1 + 2 * choice));
}

/* The calm */

static void on_closed(void *arg, struct error *err) {
    CHECK(!err);
    ((struct resizer *)arg)->calls--;
}

static void forget_the_past(void) {
    VEC_RELEASE(&past.orders);
    map_release(&past.holdings);
    arena_release(&past.arena);
    memset(&past, 0, sizeof past);
}

bool resizer_stop(struct resizer *resizer) {
    if (resizer->enabled && resizer->calls == 0) {
        resizer->enabled = false;
        resizer->calls++;
        rpc_pool_close(&resizer->pool, on_closed, resizer);
        forget_the_past();
    }
    return resizer->calls == 0;
}

void resizer_abandon(struct resizer *resizer) {
    if (resizer->enabled)
        sim_keep(resizer->pool.env, xmemdup(&resizer->pool, sizeof resizer->pool));
    forget_the_past();
}
