#include "master/recovery.h"

#include "master/state.h"
#include "rpc/recovery.h"

void recovery_order(struct master *master, const struct tserver_entry *server,
                    const struct tablet_record *tablet, uint64_t joined) {
    struct order *order = order_new(master, &RPC_RECOVER_REPLICA, joined, server, tablet->id);
    if (!order) return;
    Puku__RecoverReplicaRequest request = PUKU__RECOVER_REPLICA_REQUEST__INIT;
    request.server_id = pb_id(&server->id);
    request.tablet_id = pb_id(&tablet->id);
    request.joined = joined;
    order_send(order, &request);
}

bool recovery_spares_replicas(const struct master *master, const struct tablet_record *tablet) {
    const struct roster *roster = &master->roster;
    /* An empty tablet may need the place of one, whose files are kept. */
    if (raft_is_forced(tablet->members_index) && !recovery_needs_survivor(tablet->members_index))
        return false;
    int leader = roster_leader(roster, tablet);
    return leader < 0 ||
           !tserver_is_live(roster_find(roster, tablet->replicas[leader].server),
                            env_now_ms(master->env)) ||
           roster_replica(roster, tablet, (size_t)leader)->state !=
               PUKU__REPLICA_REPORT__STATE__RUNNING;
}

/* Only a survivor of the very era that it belongs to is known to have taken its rows along. One
 * that has failed may have been passed over for that, in spite of a longer log. */
bool recovery_keeps_files(const struct tablet_record *tablet, const struct report *report) {
    uint64_t era = raft_era_start(tablet->members_index);
    return report->joined < era && (era != raft_next_era(report->joined, RAFT_FROM_SURVIVOR) ||
                                    report->state == PUKU__REPLICA_REPORT__STATE__FAILED);
}
