#include "tserver/damage.h"

#include "base/log.h"
#include "storage/integrity.h"
#include "tserver/upkeep.h"

enum { HAND_OVER_MS = 10000 }; /* After this long, no sound voter seems to be left. */

static void record(struct replica *replica, const struct error *err) {
    if (replica->damage) return;
    log_error("the replica of tablet %s is damaged: %s. The masters rebuild it if they can; see "
              "`puku cluster check`",
              id_format(replica->id).text, err->text);
    replica->damage = error_copy(err);
    replica->relief_due_ms = env_now_ms(replica->shard->env) + HAND_OVER_MS;
}

static struct error *write_note(void *arg) {
    struct replica *replica = arg;
    log_failure(LOG_WARN, tablet_note_damage(replica->tablet),
                "a restart may forget the damage to tablet %s, until it is read again",
                id_format(replica->id).text);
    return NULL;
}

static struct error *recheck(void *arg) {
    return tablet_recheck_step(((struct replica *)arg)->tablet);
}

static void on_step_done(void *arg, struct error *err) {
    struct replica *replica = arg;
    replica->stepping = false;
    if (err && !error_is_damage(err)) {
        replica_fail(replica, err);
        return;
    }
    if (err) record(replica, err);
    error_free(err);
    replica_advance(replica);
}

bool damage_start_step(struct replica *replica) {
    if (tablet_is_suspect(replica->tablet)) {
        env_work(replica->shard->env, LANE_BACKGROUND, recheck, on_step_done, replica);
    } else if (replica->damage && !replica->has_noted_damage) {
        replica->has_noted_damage = true;
        env_work(replica->shard->env, LANE_FOREGROUND, write_note, on_step_done, replica);
    } else {
        return false;
    }
    replica->stepping = true;
    return true;
}

void damage_in_rows(struct replica *replica, const struct error *err) {
    if (!replica || !replica_is_running(replica) || replica->damage || !error_is_damage(err))
        return;
    record(replica, err);
    raft_group_quiesce(replica->group);
    replica_report(replica, true);
    if (!replica->stepping) damage_start_step(replica);
}

void damage_in_file(struct replica *replica, const char *name, const struct error *err) {
    if (!replica || !error_is_damage(err)) return;
    if (tablet_suffer_damage(replica->tablet, name)) {
        damage_in_rows(replica, err);
        return;
    }
    log_warn("tablet %s can do without a file: %s. No row is lost, but check the disk",
             id_format(replica->id).text, err->text);
    upkeep_consider(replica);
}

void damage_end(struct replica *replica) {
    error_free(replica->damage);
    replica->damage = NULL;
    replica->has_noted_damage = false;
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
