/* Rebalance: one pass of the balancer for an operator, and what it found. */
#include "master/balance/pass.h"
#include "master/ops/request.h"
#include "rpc/admin.h"

enum { MAX_LISTED = 50000, MAX_TABLES = 1000 };

struct rebalance {
    struct pass pass;
    struct request *request;
};

static char *copy_text(struct request *request, const char *text) {
    return text ? arena_text(request->arena, slice_of_text(text)) : NULL;
}

static char *address_of(struct rebalance *call, uint32_t server) {
    if (server == NOWHERE) return NULL;
    return copy_text(call->request, call->pass.survey.servers[server].address);
}

static void add_move(struct rebalance *call, enum subject subject, struct board_move move,
                     size_t room) {
    struct request *request = call->request;
    Puku__RebalanceReply *out = request->out;
    const struct survey *survey = &call->pass.survey;
    const struct surveyed_tablet *tablet = &survey->tablets.items[move.tablet];
    bool leader = subject == SUBJECT_LEADERS;
    /* The leadership of a tablet's only replica goes with it. */
    if (!tablet->chosen || (leader && survey->board.tablets[move.tablet].replication == 1)) return;
    ++*(leader ? &out->hand_overs : &out->replica_moves);
    if (out->n_moves == room) return;
    Puku__RebalanceReply__Move *pb = out->moves[out->n_moves++];
    pb->of_leader = leader;
    pb->table = copy_text(request, tablet->table);
    pb->tablet_id = pb_bytes(arena_copy(request->arena, id_slice(&tablet->id)));
    pb->from = address_of(call, leader && move.from == NOWHERE ? tablet->leader : move.from);
    pb->to = address_of(call, move.to);
}

static void add_moves(struct rebalance *call, bool listed) {
    const struct pass *pass = &call->pass;
    Puku__RebalanceReply *out = call->request->out;
    size_t count = pass->survey.under_way.count + pass->moves[SUBJECT_REPLICAS].count +
                   pass->moves[SUBJECT_LEADERS].count;
    size_t room = listed ? MIN(count, MAX_LISTED) : 0;
    out->moves = pb_new_list(call->request->arena, &puku__rebalance_reply__move__descriptor, room);
    VEC_EACH (each, &pass->survey.under_way) add_move(call, each->subject, each->move, room);
    for (enum subject subject = SUBJECT_REPLICAS; subject <= SUBJECT_LEADERS; subject++)
        for (size_t i = 0; i < pass->moves[subject].count; i++)
            add_move(call, subject, pass->moves[subject].items[i], room);
    out->under_way = pass->survey.under_way_counts[SUBJECT_REPLICAS] +
                     pass->survey.under_way_counts[SUBJECT_LEADERS] + pass->started;
}

static void add_skews(struct rebalance *call) {
    Puku__RebalanceReply *out = call->request->out;
    out->n_skews = call->pass.skews.count;
    out->skews =
        pb_new_list(call->request->arena, &puku__rebalance_reply__skew__descriptor, out->n_skews);
    for (size_t i = 0; i < out->n_skews; i++) {
        const struct skew *skew = &call->pass.skews.items[i];
        Puku__RebalanceReply__Skew *pb = out->skews[i];
        pb->table = copy_text(call->request, skew->table);
        pb->replicas = skew->widths[BEFORE][SUBJECT_REPLICAS];
        pb->leaders = skew->widths[BEFORE][SUBJECT_LEADERS];
        pb->planned_replicas = skew->widths[AFTER][SUBJECT_REPLICAS];
        pb->planned_leaders = skew->widths[AFTER][SUBJECT_LEADERS];
        pb->racks_uneven = skew->racks_uneven;
    }
}

static void add_remarks(struct rebalance *call) {
    struct request *request = call->request;
    Puku__RebalanceReply *out = request->out;
    const struct survey *survey = &call->pass.survey;
    out->obstacles = ARENA_NEW(request->arena, char *, PASS_MAX_OBSTACLES);
    for (size_t i = 0; i < call->pass.obstacle_count; i++)
        out->obstacles[out->n_obstacles++] = copy_text(request, call->pass.obstacles[i]);
    out->notes = ARENA_NEW(request->arena, char *, survey->board.server_count);
    for (size_t i = 0; i < survey->board.server_count; i++)
        if (survey->board.servers[i].leads_nothing && !survey->servers[i].missed)
            out->notes[out->n_notes++] =
                arena_format(request->arena, "server %s %s, so it is to lead nothing",
                             survey->servers[i].address, survey->servers[i].leads_late);
    out->healing = survey->healing;
    PB_SET(out, healing_progress, mover_healing_progress(request->master));
    out->failures = request->master->balancer.failures;
    out->last_failure = copy_text(request, request->master->balancer.last_failure);
}

static void on_done(struct pass *pass, struct error *err) {
    struct rebalance *call = CONTAINER_OF(pass, struct rebalance, pass);
    if (!err) {
        add_moves(call, ((const Puku__RebalanceRequest *)call->request->in)->lists_moves);
        add_skews(call);
        add_remarks(call);
    }
    pass_release(pass);
    request_release(call->request, err);
}

struct error *op_rebalance(struct request *request) {
    const Puku__RebalanceRequest *in = request->in;
    if (in->n_tables > MAX_TABLES)
        return error_new(ERR_INVALID, "%zu tables are named; the limit is %d", in->n_tables,
                         MAX_TABLES);
    struct id *tables = ARENA_NEW(request->arena, struct id, in->n_tables);
    for (size_t i = 0; i < in->n_tables; i++) {
        Kudu__TableRef ref = KUDU__TABLE_REF__INIT;
        PB_SET(&ref, name, in->tables[i]);
        const struct table *table;
        TRY(request_find_table(request, &ref, &table));
        tables[i] = table->id;
    }
    if (master_is_settling(request->master))
        return error_new(ERR_UNAVAILABLE, "the master may not have heard all servers yet");

    struct rebalance *call = ARENA_NEW(request->arena, struct rebalance, 1);
    call->request = request_hold(request);
    call->pass = (struct pass){.dry_run = in->max_moves == 0,
                               .max_moves = in->max_moves,
                               .max_moves_each = MOVER_MAX_COPIES / 2,
                               .deadline_ms = request->call->deadline_ms,
                               .done = on_done,
                               .survey = {.chosen = tables, .chosen_count = in->n_tables}};
    balancer_ask(request->master, &call->pass);
    return NULL;
}
