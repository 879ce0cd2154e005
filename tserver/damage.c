#include "tserver/damage.h"

#include "base/log.h"
#include "storage/integrity.h"
#include "tserver/upkeep.h"

enum { HAND_OVER_MS = 10000 }; /* After this long, no sound voter seems to be left. */

void damage_in_rows(struct replica *replica, const struct error *err) {
    if (!replica || !replica_is_running(replica) || replica->damage || !error_is_damage(err))
        return;
    log_error("the replica of tablet %s is damaged: %s", id_format(replica->id).text, err->text);
    replica->damage = error_copy(err);
    replica->relief_due_ms = env_now_ms(replica->shard->env) + HAND_OVER_MS;
    raft_group_quiesce(replica->group);
    replica_report(replica, true);
}

void damage_in_file(struct replica *replica, const char *name, const struct error *err) {
    if (!replica || !error_is_damage(err)) return;
    if (tablet_suffer_damage(replica->tablet, name)) {
        damage_in_rows(replica, err);
        return;
    }
    log_warn("tablet %s can do without a file: %s", id_format(replica->id).text, err->text);
    upkeep_consider(replica);
}

void damage_end(struct replica *replica) {
    error_free(replica->damage);
    replica->damage = NULL;
}

bool damage_can_be_passed_by(const struct replica *replica) {
    if (!replica || !replica->damage) return true;
    struct raft_status status = raft_group_status(replica->group);
    return status.role != RAFT_LEADER || (raft_members_voters(status.members) > 1 &&
                                          env_now_ms(replica->shard->env) < replica->relief_due_ms);
}

struct error *damage_admit_write(const struct replica *replica) {
    if (!replica->damage) return NULL;
    if (damage_can_be_passed_by(replica))
        return error_new(ERR_NOT_LEADER, "this replica of tablet %s is damaged, and is giving way",
                         id_format(replica->id).text);
    return error_new(ERR_CORRUPT,
                     "tablet %s takes no writes, since no sound replica can lead it (see "
                     "`puku cluster check`): %s",
                     id_format(replica->id).text, replica->damage->text);
}
