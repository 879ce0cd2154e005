#include "master/members/moves.h"

#include "master/members/steps.h"
#include "master/state.h"

uint64_t pin_end_wall_us(const struct master *master) {
    return hybrid_clock_wall_us(master->server->clock) + master->health.pin_ms * 1000;
}

/* Kudu's LeaderStepDown goes straight to a tablet server, so the catalog knows nothing of it. */
static bool has_lately_resigned(const struct master *master, const struct tablet_record *tablet) {
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = roster_replica(&master->roster, tablet, i);
        if (report && report->resigned &&
            env_now_ms(master->env) - report->resigned_ms < master->health.pin_ms)
            return true;
    }
    return false;
}

/* One that ends later than a new one would was made by a clock that was wrong. */
bool tablet_is_pinned(const struct master *master, const struct tablet_record *tablet) {
    if (has_lately_resigned(master, tablet)) return true;
    return tablet->pinned_wall_us &&
           tablet->pinned_wall_us > hybrid_clock_wall_us(master->server->clock) &&
           tablet->pinned_wall_us <= pin_end_wall_us(master) + master->health.pin_ms * 1000;
}

static struct error *refuse(const struct master *master, struct id server, const char *reason) {
    return error_new(ERR_INVALID, "server %s %s",
                     address_format(master_address_of(master, server)).text, reason);
}

static struct error *check_in_service(const struct master *master, struct id server,
                                      uint64_t now_ms) {
    enum server_mode mode = catalog_mode(&master->group.catalog, server);
    if (mode == MODE_MAINTENANCE) return refuse(master, server, "is in maintenance");
    if (mode == MODE_DECOMMISSIONED) return refuse(master, server, "is decommissioned");
    if (can_take_orders(roster_find(&master->roster, server), now_ms)) return NULL;
    struct error *err = refuse(master, server, "is not live");
    if (master_is_settling(master)) err->code = ERR_UNAVAILABLE;
    return err;
}

static struct error *check_voter(const struct master *master, const struct tablet_record *tablet,
                                 struct id server) {
    int index = tablet_index_of(tablet, server);
    if (index < 0) return refuse(master, server, "has no replica of it");
    if (!tablet->replicas[index].learner) return NULL;
    return refuse(master, server, "has only a learner, which is still catching up");
}

/* The replica that leaves may be as sick as it likes. */
static struct error *check_rest(const struct master *master, const struct tablet_record *tablet,
                                struct id from, uint64_t now_ms) {
    size_t wanted = tablet->table->traits.replication;
    if (tablet->replica_count != wanted || tablet_voters(tablet) != wanted)
        return error_new(ERR_INVALID, "its members are changing; wait for that");
    for (size_t i = 0; i < tablet->replica_count; i++) {
        struct id server = tablet->replicas[i].server;
        enum replica_health health = replica_health(master, tablet, i, now_ms);
        if (health == REPLICA_RUNNING || id_equal(server, from)) continue;
        struct error *err = refuse(master, server, "has a replica of it that is not running");
        if (health == REPLICA_PENDING) err->code = ERR_UNAVAILABLE;
        return err;
    }
    return NULL;
}

struct start {
    struct master *master;
    struct id tablet;
    done_fn *done;
    void *arg;
};

static void on_started(void *arg, struct error *err) {
    struct start *start AUTO_FREE = arg;
    reconciler_watch(start->master, start->tablet);
    reconciler_wake(start->master);
    start->done(start->arg, err);
}

struct error *move_replica(struct master *master, const struct tablet_record *tablet,
                           struct move move, bool by_hand, done_fn *done, void *arg) {
    uint64_t now_ms = env_now_ms(master->env);
    if (tablet_is_moving(tablet))
        return refuse(master, tablet->move.from, "is moving its replica away; wait for that");
    TRY(check_voter(master, tablet, move.from));
    if (tablet_index_of(tablet, move.to) >= 0)
        return refuse(master, move.to, "has a replica of it already");
    TRY(check_in_service(master, move.to, now_ms));
    if (!server_is_open(master, move.to, now_ms))
        return refuse(master, move.to, "has no room: its disks are full or have failed");
    TRY(check_rest(master, tablet, move.from, now_ms));

    struct buffer command CLEANUP(buffer_release) = {0};
    command_start_move(tablet->id, move.from,
                       &(struct server_record){move.to, *master_address_of(master, move.to)},
                       by_hand ? pin_end_wall_us(master) : 0, &command);
    struct start *start = NEW(struct start, master, tablet->id, done, arg);
    struct error *err =
        catalog_group_propose(&master->group, buffer_slice(&command), on_started, start);
    if (err) free(start);
    return err;
}

struct error *move_leader(struct master *master, const struct tablet_record *tablet, struct id to) {
    uint64_t now_ms = env_now_ms(master->env);
    TRY(check_voter(master, tablet, to));
    TRY(check_in_service(master, to, now_ms));
    int heir = tablet_index_of(tablet, to);
    if (roster_leader(&master->roster, tablet) == heir) return NULL;
    if (roster_find(&master->roster, to)->quiescing) return refuse(master, to, "is quiescing");
    enum replica_health health = replica_health(master, tablet, (size_t)heir, now_ms);
    if (health > REPLICA_PENDING) return refuse(master, to, "has a replica that cannot run");
    if (health == REPLICA_PENDING)
        return error_new(ERR_UNAVAILABLE, "the replica that is to lead is not running yet");
    if (!step_order(master, tablet, STEP_HAND_OVER, to, NULL))
        return error_new(ERR_UNAVAILABLE, "it has no leader that could hand over");
    return NULL;
}
