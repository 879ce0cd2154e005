/* cluster_move.c: puku cluster move-replica and move-leader. */
#include "master/check/diagnose.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"
#include "tools/commands/watch.h"

struct move {
    struct remote remote;
    struct view view; /* Of the one tablet. */
    struct id id;
    struct id_text tablet;
    struct view_server *from, *to;
};

static void move_release(struct move *move) {
    view_release(&move->view);
    remote_close(&move->remote);
}

static struct error *move_open(struct move *move, struct args *args) {
    TRY(check_tablet_name(args, args->operands[0]));
    move->view.masters_flag = args_text(args, &masters_flag);
    TRY(remote_connect(&move->remote, args));
    TRY(lookup_tablet(remote_asker(&move->remote), args->operands[0], &move->view));
    move->id = move->view.tablets.items[0].id;
    move->tablet = id_format(move->id);
    return NULL;
}

static bool has_arrived(const struct move *move) {
    const struct view_tablet *tablet = move->view.tablets.items;
    const struct view_replica *replica = tablet_replica_on(tablet, move->to);
    return replica && !replica->learner && !tablet_replica_on(tablet, move->from);
}

/* The masters' record of a move ends with the eviction. If the old replica is dead, that comes
 * before the promotion. */
static bool was_given_up(const struct move *move) {
    const struct view_tablet *tablet = move->view.tablets.items;
    if (tablet->move_from == move->from && tablet->move_to == move->to) return false;
    return tablet_replica_on(tablet, move->from) || !tablet_replica_on(tablet, move->to);
}

static const char *stage_of(const struct move *move) {
    const struct view_replica *replica = tablet_replica_on(move->view.tablets.items, move->to);
    if (!replica) return "waiting to start";
    return replica->learner ? "the new replica is catching up" : "removing the old replica";
}

static struct error *await_arrival(struct move *move) {
    for (struct watch watch = watch_start(&move->remote);; watch_pause(&watch)) {
        TRY(lookup_tablet(remote_asker(&move->remote), move->tablet.text, &move->view));
        if (has_arrived(move)) return NULL;
        bool given_up = was_given_up(move);
        if (!given_up && watch_note(&watch, &move->view, stage_of(move)) < move->remote.timeout_ms)
            continue;
        watch_explain(&move->view);
        return error_new(ERR_UNAVAILABLE,
                         given_up
                             ? "the masters gave the move up; the leading master's log says why"
                             : "the move makes no progress; the masters go on with it or give it "
                               "up, and running this again waits for that");
    }
}

/* The operator may have a reason, but nothing undoes the move for an hour. */
static void warn_of_racks(struct move *move) {
    struct findings findings CLEANUP(findings_release) = {0};
    struct view_tablet *tablet = move->view.tablets.items;
    tablet->move_from = tablet->move_to = NULL; /* The master may not have noted its end yet. */
    diagnose_tablets(&move->view, &findings);
    VEC_EACH (finding, &findings.all)
        if (strcmp((*finding)->kind, "majority-in-one-rack") == 0)
            print_note("most of its replicas are now in one rack; puku cluster rebalance spreads "
                       "them again");
}

static struct error *run_move_replica(struct args *args) {
    struct move move CLEANUP(move_release) = {0};
    TRY(move_open(&move, args));
    TRY(view_find_server(&move.view, args->operands[1], &move.from));
    TRY(view_find_server(&move.view, args->operands[2], &move.to));
    if (has_arrived(&move))
        return error_new(ERR_INVALID,
                         "tablet %s has no replica on %s, and one on %s: FROM and TO are swapped, "
                         "or it has been moved already",
                         move.tablet.text, move.from->address, move.to->address);
    struct id_text from = id_format(move.from->id), to = id_format(move.to->id);
    Puku__MoveReplicaRequest request = PUKU__MOVE_REPLICA_REQUEST__INIT;
    request.tablet_id = pb_id(&move.id);
    request.from = from.text;
    request.to = to.text;
    TRY(ask_master(&move.remote, &RPC_MOVE_REPLICA, &request, &args->arena, NULL));
    TRY(await_arrival(&move));
    print_line("moved the replica of tablet %s from %s to %s", move.tablet.text, move.from->address,
               move.to->address);
    warn_of_racks(&move);
    return NULL;
}

static struct error *run_move_leader(struct args *args) {
    struct move move CLEANUP(move_release) = {0};
    TRY(move_open(&move, args));
    TRY(view_find_server(&move.view, args->operands[1], &move.to));
    struct id_text to = id_format(move.to->id);
    Puku__MoveLeaderRequest request = PUKU__MOVE_LEADER_REQUEST__INIT;
    request.tablet_id = pb_id(&move.id);
    request.to = to.text;
    TRY(ask_master(&move.remote, &RPC_MOVE_LEADER, &request, &args->arena, NULL));
    print_line("%s leads tablet %s", move.to->address, move.tablet.text);
    return NULL;
}

#define NAMES                                                                                      \
    "TABLET is an id or the start of one; puku table tablets lists them. A server is named by\n"   \
    "its address, or the start of its id. Balancing then leaves the tablet alone for an hour."

const struct command cluster_move_replica_command = {
    .name = "cluster move-replica",
    .operands = {"TABLET", "FROM", "TO"},
    .summary = "Move one replica to another tablet server, and wait for that",
    .details = NAMES "\nThe masters do the work, and go on if this is interrupted.",
    .examples = "puku cluster move-replica 3f9a1c db1:7050 db4:7050",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_move_replica,
};

const struct command cluster_move_leader_command = {
    .name = "cluster move-leader",
    .operands = {"TABLET", "TO"},
    .summary = "Have another of a tablet's replicas lead it, and wait for that",
    .details = NAMES,
    .examples = "puku cluster move-leader 3f9a1c db2:7050",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_move_leader,
};
