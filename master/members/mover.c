#include "master/members/mover.h"

#include "base/checksum.h"
#include "master/state.h"

/* Sites */

static struct site *site_of(const struct mover *mover, struct id server) {
    return map_get(&mover->by_server, id_slice(&server));
}

static void add_site(struct mover *mover, struct id server) {
    if (site_of(mover, server)) return;
    const struct tserver_entry *heard = roster_find(&mover->master->roster, server);
    struct site *site = &mover->sites[mover->site_count++];
    *site = (struct site){server, heard ? heard->rack : "",
                          .live = can_take_orders(heard, mover->now_ms),
                          .quiescing = heard && heard->quiescing};
    map_put(&mover->by_server, id_slice(&server), site);
}

static void survey(struct mover *mover) {
    const struct catalog *catalog = &mover->master->group.catalog;
    const struct map *heard = &mover->master->roster.servers;
    mover->sites = xcalloc(map_count(&catalog->servers) + map_count(heard), sizeof(struct site));
    MAP_EACH (entry, &catalog->servers)
        add_site(mover, ((const struct server_record *)entry->value)->id);
    MAP_EACH (entry, heard) add_site(mover, ((const struct tserver_entry *)entry->value)->id);
    MAP_EACH (entry, &catalog->tablets) {
        const struct tablet_record *tablet = entry->value;
        for (size_t i = 0; i < tablet->replica_count; i++) {
            struct site *site = site_of(mover, tablet->replicas[i].server);
            site->replicas++;
            site->learners += tablet->replicas[i].learner;
        }
    }
}

void mover_release(struct mover *mover) {
    map_release(&mover->by_server);
    free(mover->sites);
}

/* One that has too many is counted by its goal instead, once that is known. Otherwise every server
 * would look full, and all of a table's tablets might shrink onto the same one. */
static bool counts_as_it_is(const struct tablet_record *tablet) {
    return tablet->replica_count <= tablet->table->traits.replication;
}

static void count_own_replicas(struct mover *mover, const struct table *table) {
    for (size_t i = 0; i < mover->site_count; i++) mover->sites[i].own_replicas = 0;
    VEC_EACH (tablet, &table->tablets)
        for (size_t i = 0; i < (*tablet)->replica_count; i++)
            site_of(mover, (*tablet)->replicas[i].server)->own_replicas += counts_as_it_is(*tablet);
}

/* Tablets */

static enum replica_health health_of(const struct mover *mover, const struct tablet_record *tablet,
                                     size_t index) {
    const struct replica_record *replica = &tablet->replicas[index];
    const struct report *report = roster_replica(&mover->master->roster, tablet, index);
    if (!site_of(mover, replica->server)->live) return REPLICA_SILENT;
    if (!replica->existed) return REPLICA_PENDING;
    if (!report || report->state == PUKU__REPLICA_REPORT__STATE__FAILED) return REPLICA_BROKEN;
    return report->state == PUKU__REPLICA_REPORT__STATE__RUNNING ? REPLICA_RUNNING
                                                                 : REPLICA_PENDING;
}

static struct plan_state describe(struct mover *mover, const struct tablet_record *tablet,
                                  size_t leader) {
    struct plan_state state = {mover->sites, mover->site_count,
                               .member_count = tablet->replica_count};
    for (size_t i = 0; i < tablet->replica_count; i++) {
        size_t site = (size_t)(site_of(mover, tablet->replicas[i].server) - mover->sites);
        state.members[i] = (struct plan_member){site, !tablet->replicas[i].learner, i == leader,
                                                health_of(mover, tablet, i)};
    }
    for (size_t i = 0; i < mover->site_count; i++)
        mover->sites[i].has_leftover =
            !plan_member_at(&state, i) &&
            roster_report(&mover->master->roster, mover->sites[i].server, tablet->id);
    return state;
}

static void send_step(struct mover *mover, const struct tablet_record *tablet, size_t leader,
                      struct step step) {
    static const Puku__MoveMemberRequest__Step steps[] = {
        [STEP_ADD] = PUKU__MOVE_MEMBER_REQUEST__STEP__ADD,
        [STEP_PROMOTE] = PUKU__MOVE_MEMBER_REQUEST__STEP__PROMOTE,
        [STEP_HAND_OVER] = PUKU__MOVE_MEMBER_REQUEST__STEP__HAND_OVER,
        [STEP_EVICT] = PUKU__MOVE_MEMBER_REQUEST__STEP__EVICT,
    };
    struct master *master = mover->master;
    const struct id *server = &mover->sites[step.site].server;
    uint64_t number =
        checksum_seeded(id_slice(server), tablet->members_index * COUNT_OF(steps) + step.kind);
    struct order *order =
        order_new(master, &RPC_MOVE_MEMBER, number,
                  roster_find(&master->roster, tablet->replicas[leader].server), tablet->id);
    if (!order) return;
    struct address_text address = address_format(master_address_of(master, *server));
    Puku__MoveMemberRequest request = PUKU__MOVE_MEMBER_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet->id);
    request.members_index = tablet->members_index;
    request.step = steps[step.kind];
    request.member_id = pb_id(server);
    request.address = address.text;
    order_send(order, &request);
}

/* The index of its leader, if that can take a step: the catalog has caught up with it, and it with
 * the catalog. Otherwise -1. */
static int ready_leader(const struct mover *mover, const struct tablet_record *tablet) {
    const struct roster *roster = &mover->master->roster;
    int leader = roster_leader(roster, tablet);
    if (leader < 0 || !site_of(mover, tablet->replicas[leader].server)->live) return -1;
    const struct report *report = roster_replica(roster, tablet, (size_t)leader);
    bool level = report->members_index == tablet->members_index &&
                 report->version >= tablet->table->traits.version;
    return level ? leader : -1;
}

static void move(struct mover *mover, const struct tablet_record *tablet) {
    int leader = roster_leader(&mover->master->roster, tablet);
    struct plan_state state = describe(mover, tablet, (size_t)leader);
    struct plan_goal goal = plan_for_count(&state, tablet->table->traits.replication);
    for (size_t i = 0; i < goal.count; i++)
        mover->sites[goal.sites[i]].own_replicas +=
            !counts_as_it_is(tablet) || !plan_member_at(&state, goal.sites[i]);

    if (ready_leader(mover, tablet) < 0) return;
    struct step step = plan_next_step(&state, &goal);
    if (step.kind == STEP_ADD) mover->sites[step.site].learners++;
    if (step.kind != STEP_NONE) send_step(mover, tablet, (size_t)leader, step);
}

void mover_review(struct mover *mover, const struct table *table) {
    if (master_is_settling(mover->master)) return; /* Live servers may still look silent. */
    bool counted = false;
    VEC_EACH (each, &table->tablets) {
        const struct tablet_record *tablet = *each;
        size_t wanted = table->traits.replication;
        if (tablet->replica_count == wanted && tablet_voters(tablet) == wanted) continue;
        if (!mover->sites) survey(mover);
        if (!counted) count_own_replicas(mover, table);
        counted = true;
        move(mover, tablet);
    }
}
