#include "tests/simulation/operator.h"

#include "base/log.h"
#include "rpc/admin.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/wounds.h"

enum { MOST_MASTERS = 5, MOST_TSERVERS = 7, DUTIES_EVERY_MS = 200 };

static void end_errand(struct node *node) {
    if (node->errand == ERRAND_REMOVE) cluster_switch_off(node);
    node->errand = ERRAND_NONE;
    node->in_doubt = true; /* Until all the masters go by the new members. */
}

/* What it asks is drawn blindly, so a refusal is no failure. */
static void on_answer(void *arg, struct error *err) {
    struct admin *self = arg;
    CHECK(!err);
    err = self->question.err;
    *self->successes += !err;
    struct node *subject = self->subject;
    if (subject && (!err || (subject->errand == ERRAND_REMOVE && err->code == ERR_NOT_FOUND)))
        end_errand(subject);
    log_failure(LOG_INFO, err, "the operator is refused");
    arena_release(&self->arena);
    self->subject = NULL;
    self->asking = false;
}

static void ask(struct admin *self, const struct rpc_method *method, const void *request,
                uint64_t *successes) {
    self->asking = true;
    self->successes = successes;
    self->question = (struct question){
        .method = method, .request = request, .timeout_ms = 3 * self->run->silence_ms};
    client_ask(self->run->nodes[0].client, &self->question, 1, &self->arena, on_answer, self);
}

static char *name_of(struct admin *self, struct id server) {
    return (char *)arena_format(&self->arena, "%s", id_format(server).text);
}

static struct id draw_tserver(struct admin *self) {
    return audit_id(cluster_draw(self->run, TSERVER));
}

/* Moves */

static const struct tablet_record *draw_tablet(struct run *run, const struct catalog *catalog) {
    const struct tablet_record *drawn = NULL;
    size_t seen = 0;
    MAP_EACH (entry, &catalog->tablets)
        if (random_one_in(run->random, ++seen)) drawn = entry->value;
    return drawn;
}

static struct id draw_member(struct run *run, const struct tablet_record *tablet) {
    return tablet->replicas[random_below(run->random, tablet->replica_count)].server;
}

static void move_replica(struct admin *self, const struct catalog *catalog) {
    const struct tablet_record *tablet = draw_tablet(self->run, catalog);
    if (!tablet) return;
    struct id to = draw_tserver(self);
    for (size_t tries = 0; tries < 8 && tablet_index_of(tablet, to) >= 0; tries++)
        to = draw_tserver(self);
    Puku__MoveReplicaRequest *request =
        pb_new(&self->arena, &puku__move_replica_request__descriptor);
    request->tablet_id = pb_bytes(arena_copy(&self->arena, id_slice(&tablet->id)));
    request->from = name_of(self, draw_member(self->run, tablet));
    request->to = name_of(self, to);
    log_info("the operator moves tablet %s", id_format(tablet->id).text);
    ask(self, &RPC_MOVE_REPLICA, request, &self->run->coverage->replicas_moved_by_hand);
}

static void move_leader(struct admin *self, const struct catalog *catalog) {
    const struct tablet_record *tablet = draw_tablet(self->run, catalog);
    if (!tablet) return;
    Puku__MoveLeaderRequest *request = pb_new(&self->arena, &puku__move_leader_request__descriptor);
    request->tablet_id = pb_bytes(arena_copy(&self->arena, id_slice(&tablet->id)));
    request->to = name_of(self, draw_member(self->run, tablet));
    log_info("the operator moves the leader of tablet %s", id_format(tablet->id).text);
    ask(self, &RPC_MOVE_LEADER, request, &self->run->coverage->leaders_moved_by_hand);
}

static void rebalance(struct admin *self, const struct catalog *catalog UNUSED) {
    Puku__RebalanceRequest *request = pb_new(&self->arena, &puku__rebalance_request__descriptor);
    request->max_moves = (uint32_t)run_draw_scale(self->run, 1, 8);
    log_info("the operator rebalances");
    ask(self, &RPC_REBALANCE, request, &self->run->coverage->rebalances);
}

/* Tablet servers */

static void set_mode(struct admin *self, struct id server, Puku__ServerMode mode,
                     uint64_t *successes) {
    Puku__SetServerModeRequest *request =
        pb_new(&self->arena, &puku__set_server_mode_request__descriptor);
    request->server = name_of(self, server);
    request->mode = mode;
    log_info("the operator gives server %s mode %d", request->server, (int)mode);
    ask(self, &RPC_SET_SERVER_MODE, request, successes);
}

static void end_maintenance(struct admin *self, struct id server) {
    set_mode(self, server, PUKU__SERVER_MODE__IN_SERVICE, &self->run->coverage->maintenances_ended);
}

static void toggle_maintenance(struct admin *self, const struct catalog *catalog) {
    struct id server = draw_tserver(self);
    if (catalog_mode(catalog, server) == MODE_IN_SERVICE)
        set_mode(self, server, PUKU__SERVER_MODE__MAINTENANCE, &self->run->coverage->maintenances);
    else
        end_maintenance(self, server); /* Which also calls a decommission off. */
}

static void decommission(struct admin *self, const struct catalog *catalog UNUSED) {
    if (!cluster_can_grow(self->run)) return;
    set_mode(self, draw_tserver(self), PUKU__SERVER_MODE__DECOMMISSIONED,
             &self->run->coverage->decommissions);
}

static void add_tserver(struct admin *self, const struct catalog *catalog UNUSED) {
    struct run *run = self->run;
    if (cluster_count(run, TSERVER) >= MOST_TSERVERS || !cluster_can_grow(run)) return;
    run->coverage->tservers_added++;
    cluster_add(run, TSERVER);
}

/* Masters */

static bool may_change_masters(struct run *run) {
    return run->was_whole && !wounds_are_open(run, MASTER) && cluster_can_grow(run);
}

static void add_master(struct admin *self, const struct catalog *catalog UNUSED) {
    if (may_change_masters(self->run) && cluster_count(self->run, MASTER) < MOST_MASTERS)
        cluster_add(self->run, MASTER)->errand = ERRAND_ADD;
}

static void remove_master(struct admin *self, const struct catalog *catalog UNUSED) {
    struct node *node = cluster_draw(self->run, MASTER);
    if (may_change_masters(self->run) && audit_clients_know_another(node))
        node->errand = ERRAND_REMOVE;
}

static void run_errand(struct admin *self, struct node *node) {
    struct coverage *coverage = self->run->coverage;
    bool adds = node->errand == ERRAND_ADD;
    Puku__MasterRequest *request = pb_new(&self->arena, &puku__master_request__descriptor);
    request->master = (char *)arena_format(&self->arena, "%s", address_format(&node->address).text);
    log_info("the operator %s %s", adds ? "adds" : "removes", node->name);
    self->subject = node;
    ask(self, adds ? &RPC_ADD_MASTER : &RPC_REMOVE_MASTER, request,
        adds ? &coverage->masters_added : &coverage->masters_removed);
}

/* Duties */

static struct node *find_errand(struct run *run) {
    for (struct node *node = run->nodes; node < run->nodes + run->node_count; node++)
        if (node->errand != ERRAND_NONE) return node;
    return NULL;
}

static bool find_maintenance(const struct catalog *catalog, struct id *server) {
    MAP_EACH (entry, &catalog->modes) {
        memcpy(server, entry->key.data, sizeof *server);
        if (catalog_mode(catalog, *server) == MODE_MAINTENANCE) return true;
    }
    return false;
}

static bool lacks_tservers(struct run *run, const struct catalog *catalog) {
    size_t wanted = (size_t)run->replicas, present = 0;
    MAP_EACH (entry, &catalog->tables)
        wanted = MAX(wanted, ((const struct table *)entry->value)->traits.replication);
    NODE_EACH (node, run, TSERVER)
        present += catalog_mode(catalog, audit_id(node)) != MODE_DECOMMISSIONED;
    return present < wanted;
}

static void switch_off_empty_servers(struct run *run, const struct catalog *catalog) {
    NODE_EACH (node, run, TSERVER) {
        struct id server = audit_id(node);
        if (catalog_mode(catalog, server) != MODE_DECOMMISSIONED ||
            catalog_has_member(catalog, server) || cluster_count(run, TSERVER) == 1)
            continue;
        run->coverage->tservers_emptied++;
        cluster_switch_off(node);
    }
}

static bool must_rebalance(struct run *run) {
    if (run->master_options.balance == BALANCE_ALL) return false;
    struct error *err = audit_check_balance(run);
    error_free(err);
    return err;
}

/* Says whether there was one. */
static bool do_duty(struct admin *self, const struct catalog *catalog) {
    struct run *run = self->run;
    struct node *subject = find_errand(run);
    struct id server;
    if (subject)
        run_errand(self, subject);
    else if (lacks_tservers(run, catalog) && run->node_count < MAX_NODES)
        cluster_add(run, TSERVER);
    else if (run->calm && find_maintenance(catalog, &server))
        end_maintenance(self, server);
    else if (run->calm && must_rebalance(run))
        rebalance(self, catalog);
    else
        return false;
    return true;
}

/* The schedule */

static void (*const acts[])(struct admin *, const struct catalog *) = {
    move_replica, move_leader, rebalance,  toggle_maintenance,
    decommission, add_tserver, add_master, remove_master,
};

void operator_start(struct admin *self, struct run *run) {
    *self = (struct admin){.run = run};
    if (random_one_in(run->random, 2)) self->enabled = random_next(run->random);
    self->interval_ms = run_draw_scale(run, run->silence_ms / 2, 4 * run->silence_ms);
}

void operator_tick(struct admin *self) {
    struct run *run = self->run;
    if (self->asking || run_now_ms(run) < self->next_ms) return;
    self->next_ms = run_now_ms(run) +
                    (run->calm ? DUTIES_EVERY_MS : random_below(run->random, self->interval_ms));
    const struct catalog *catalog = audit_catalog(run);
    if (!catalog) return;
    if ((run->calm || random_one_in(run->random, 2)) && do_duty(self, catalog)) return;
    if (run->calm) return;
    if (random_one_in(run->random, 2)) switch_off_empty_servers(run, catalog);
    size_t act = random_below(run->random, COUNT_OF(acts));
    if (self->enabled >> act & 1) acts[act](self, catalog);
}

bool operator_is_done(struct admin *self) {
    return !self->asking && !find_errand(self->run);
}
