#include "tserver/replica.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/log.h"
#include "raft/forced.h"
#include "tserver/apply.h"
#include "tserver/catchup.h"
#include "tserver/changes.h"
#include "tserver/damage.h"
#include "tserver/disks.h"
#include "tserver/grants.h"
#include "tserver/heartbeat.h"
#include "tserver/lake.h"
#include "tserver/recovery.h"
#include "tserver/transactions.h"
#include "tserver/upkeep.h"
#include "tserver/write.h"

static struct server *server_of(const struct replica *replica) {
    return replica->shard->tserver->server;
}

void replica_seed_free(struct replica_seed *seed) {
    if (!seed) return;
    tablet_definition_release(&seed->definition);
    arena_release(&seed->arena);
    free(seed);
}

static struct replica *add_replica(struct shard *shard, struct folder folder) {
    struct replica *replica =
        NEW(struct replica, .id = folder.tablet, .shard = shard, .folder = folder);
    CHECK(!map_put(&shard->replicas, id_slice(&replica->id), replica));
    return replica;
}

struct replica *replica_add_new(struct shard *shard, struct id id, struct replica_seed *seed) {
    struct replica *replica =
        add_replica(shard, (struct folder){.tablet = id, .joined = seed->joined});
    replica->seed = seed;
    return replica;
}

struct replica *replica_add_found(struct shard *shard, struct folder folder) {
    struct replica *replica = add_replica(shard, folder);
    replica->on_disk = replica->in_log = true;
    shard->tserver->replica_counts[folder.dir]++;
    return replica;
}

static void replica_free(struct replica *replica) {
    tablet_unref(replica->tablet);
    layout_release(&replica->checked);
    layout_release(&replica->applied);
    replica_seed_free(replica->seed);
    error_free(replica->failure);
    error_free(replica->damage);
    free(replica);
}

struct error *replica_find_even_sealed(struct shard *shard, struct id id, bool must_lead,
                                       struct replica **out) {
    struct replica *replica = map_get(&shard->replicas, id_slice(&id));
    if (!replica || replica->goal == GOAL_DELETE)
        return error_new(ERR_NOT_FOUND, "tablet %s is not on this server", id_format(id).text);
    if (!replica_is_running(replica))
        return error_new(ERR_NOT_LEADER, "tablet %s is not running on this server: %s",
                         id_format(id).text,
                         replica->failure ? replica->failure->text : "it is starting");
    if (must_lead && raft_group_status(replica->group).role != RAFT_LEADER)
        return error_new(ERR_NOT_LEADER, "this server is not the leader of tablet %s",
                         id_format(id).text);
    *out = replica;
    return NULL;
}

struct error *replica_find(struct shard *shard, struct id id, bool must_lead,
                           struct replica **out) {
    const struct replica *replica = map_get(&shard->replicas, id_slice(&id));
    if (replica && replica_is_sealed(replica))
        return error_new(ERR_NOT_FOUND, "the range of tablet %s has been dropped",
                         id_format(id).text);
    return replica_find_even_sealed(shard, id, must_lead, out);
}

struct error *replica_vet(struct replica *replica, struct rpc_call *call) {
    return shard_vet(replica->shard, call, call->method->right,
                     tablet_spec(replica->tablet)->table_id);
}

struct replica *replica_holding(struct shard *shard, struct id id, const struct tablet *tablet) {
    struct replica *replica = map_get(&shard->replicas, id_slice(&id));
    return replica && replica_is_running(replica) && replica->tablet == tablet ? replica : NULL;
}

void replica_report(struct replica *replica, bool urgent) {
    struct report report = {.tablet = replica->id,
                            .joined = replica->folder.joined,
                            .state = PUKU__REPLICA_REPORT__STATE__STARTING};
    struct buffer members CLEANUP(buffer_release) = {0}, cold CLEANUP(buffer_release) = {0};
    if (replica_is_running(replica) && !recovery_is_unsealed(replica)) {
        struct raft_status status = raft_group_status(replica->group);
        struct tablet_stats stats = tablet_stats(replica->tablet);
        report.state = PUKU__REPLICA_REPORT__STATE__RUNNING;
        report.term = status.term;
        report.leads = status.role == RAFT_LEADER;
        if (report.leads && status.term > replica->resigned_term) replica->resigned_term = 0;
        report.resigned = replica->resigned_term && !report.leads;
        if (report.leads && status.committed->index)
            raft_members_encode(status.committed, &members);
        report.members = buffer_slice(&members);

        report.version = recovery_awaits_definition(replica) ? 0 : stats.version;
        report.sealed = replica_is_sealed(replica);
        report.rows = stats.live_rows;
        report.bytes = stats.disk_bytes + stats.unflushed_bytes; /* Planners size joins by it. */
        replica->reported_index = stats.applied.index;
        catchup_report(replica, &report);
        urgent |= cold_report(replica, &cold);
        report.cold = buffer_slice(&cold);
    }
    const struct error *trouble = replica->failure ?: replica->damage;
    if (trouble) {
        report.state = PUKU__REPLICA_REPORT__STATE__FAILED;
        report.failure = trouble->text;
    }
    /* One that was never stored is not reported, so that the master goes on trying to create it. */
    if (!replica->on_disk) return;
    report.stalled = !trouble && (report.stalled || replica_disk_state(replica) != DISK_SOUND);
    heartbeats_update(replica->shard->tserver->heartbeats, &report, urgent);
}

/* Answers the calls in a list: with a copy of err, or with success. */
static void answer_all(call_list *calls, const struct error *err) {
    VEC_EACH (call, calls) {
        if (err)
            rpc_call_fail(*call, error_copy(err));
        else
            rpc_call_reply(*call, NULL);
    }
    VEC_RELEASE(calls);
}

static void set_goal(struct replica *replica, enum replica_goal goal) {
    replica->goal = MAX(replica->goal, goal);
    upkeep_stop(replica);
    if (goal == GOAL_DELETE) lake_cancel_exports(replica->shard->tserver, replica->id);
}

static void record_failure(struct replica *replica, struct error *cause) {
    log_error("the replica of tablet %s has failed: %s. The masters rebuild it if they can; see "
              "`puku cluster check`",
              id_format(replica->id).text, cause->text);
    error_free(replica->failure);
    replica->failure = cause;
    set_goal(replica, GOAL_FAIL);
    replica_report(replica, true);
}

void replica_fail(struct replica *replica, struct error *cause) {
    record_failure(replica, cause);
    replica_advance(replica);
}

void replica_pursue(struct replica *replica, enum replica_goal goal) {
    set_goal(replica, goal);
    replica_advance(replica);
}

void replica_renew(struct replica *replica, uint64_t joined) {
    error_free(replica->failure);
    replica->failure = NULL;
    replica->next_joined = joined;
    replica->goal = GOAL_RUN;
    replica_pursue(replica, GOAL_RENEW);
}

/* Steps. One runs at a time, and may use the replica's fields on a worker meanwhile. */

static void on_step_done(void *arg, struct error *err) {
    struct replica *replica = arg;
    replica->stepping = false;
    if (err) record_failure(replica, err);
    replica_advance(replica);
}

static void start_job(struct replica *replica, job_fn *job, done_fn *done) {
    replica->stepping = true;
    env_work(replica->shard->env, LANE_FOREGROUND, job, done, replica);
}

/* After a crash, an earlier replica's folder would otherwise open with this one's empty log. */
static struct error *clear_ground(void *arg) {
    struct replica *replica = arg;
    TRY(folders_clear(server_of(replica), replica->id, replica->folder.joined));
    replica->seed->cleared = true;
    return NULL;
}

static struct error *load_tablet(void *arg) {
    struct replica *replica = arg;
    struct store *store = replica->shard->tserver->store;
    atomic_size_t *counts = replica->shard->tserver->replica_counts;
    const struct identity *identity = server_of(replica)->identity;
    if (replica->seed) TRY(folders_choose(server_of(replica), counts, &replica->folder.dir));
    char *path AUTO_FREE = folder_path(identity, replica->folder);
    if (!replica->seed) return tablet_open(store, path, &replica->opened);

    struct buffer note CLEANUP(buffer_release) = {0};
    raft_members_encode(&replica->seed->members, &note);
    struct error *err = tablet_create(store, path, &replica->seed->spec, &replica->seed->definition,
                                      buffer_slice(&note), &replica->opened);
    if (!err) return NULL;
    error_free(files_remove_dir(identity->env, path)); /* The next try may go elsewhere. */
    counts[replica->folder.dir]--;
    return err;
}

static void on_tablet_loaded(void *arg, struct error *err) {
    struct replica *replica = arg;
    replica->tablet = replica->opened;
    replica->opened = NULL;
    replica->on_disk |= !err;
    on_step_done(replica, err);
}

/* The tablet is to be opened again, perhaps from other files. */
static void on_files_replaced(void *arg, struct error *err) {
    struct replica *replica = arg;
    catchup_end(replica);
    cold_let_go(replica);
    tablet_unref(replica->tablet);
    replica->tablet = NULL;
    if (replica->goal < GOAL_FAIL) replica->goal = GOAL_RUN;
    on_step_done(replica, err);
}

static void on_renamed(void *arg, struct error *err) {
    struct replica *replica = arg;
    if (!err) replica->folder.joined = replica->next_joined;
    replica->salvage = (struct salvage){0};
    replica->dropped_log = false;
    damage_end(replica); /* If the operator knew of any, the salvage deals with it. */
    on_files_replaced(replica, err);
}

static struct error *destroy_tablet(void *arg) {
    struct replica *replica = arg;
    const struct identity *identity = server_of(replica)->identity;
    char *path AUTO_FREE = folder_path(identity, replica->folder);
    TRY(catchup_discard(replica));
    if (replica->keeps_files) return folder_set_aside(identity, replica->folder);
    return replica->tablet ? tablet_destroy(replica->tablet)
                           : files_remove_dir(replica->shard->env, path);
}

static void on_tablet_destroyed(void *arg, struct error *err) {
    struct replica *replica = arg;
    log_failure(LOG_WARN, err, "files of the deleted tablet %s remain, and take space",
                id_format(replica->id).text);
    replica->on_disk = false;
    replica->shard->tserver->replica_counts[replica->folder.dir]--;
    on_step_done(replica, NULL);
}

static void on_still(void *arg) {
    on_step_done(arg, NULL);
}

static void on_closed(void *arg, struct error *err) {
    struct replica *replica = arg;
    error_free(err);
    replica->closing = false;
    replica_advance(replica);
}

static void close_group(struct replica *replica) {
    struct raft_group *group = replica->group;
    replica->group = NULL;
    replica->stepping = replica->closing = true;
    env_timer_stop(replica->shard->env, &replica->replay_timer);
    raft_group_close(group, on_closed, replica);
    raft_group_when_still(group, on_still);
    apply_wake(replica);
    changes_let_go(replica);
    transactions_review(replica);
}

static void create_group(struct replica *replica) {
    replica->in_log = replica->stepping = true;
    raft_host_create_member(server_of(replica)->raft, replica->shard->env, replica->id,
                            replica->folder.joined, on_step_done, replica);
}

static void remove_group(struct replica *replica) {
    replica->in_log = false;
    replica->stepping = true;
    raft_host_remove(server_of(replica)->raft, replica->shard->env, replica->id, on_step_done,
                     replica);
}

static void leave_shard(struct replica *replica) {
    struct error *gone = replica->failure ? error_copy(replica->failure)
                                          : error_new(ERR_CANCELLED, "the replica was deleted");
    answer_all(&replica->creations, gone);
    answer_all(&replica->deletions, NULL);
    error_free(gone);
    cold_let_go(replica);
    heartbeats_remove(replica->shard->tserver->heartbeats, replica->id);
    map_remove(&replica->shard->replicas, id_slice(&replica->id));
    replica_free(replica);
}

/* What the group tells its machine */

static void on_changed(void *arg) {
    struct replica *replica = arg;
    struct raft_status status = raft_group_status(replica->group);
    if (status.role == RAFT_LEADER && !replica->leads) {
        struct tablet_definition definition CLEANUP(tablet_definition_release) =
            tablet_definition(replica->tablet);
        log_info("leading tablet %s of \"%s\" in term %" PRIu64, id_format(replica->id).text,
                 definition.table_name, status.term);
    }
    bool urgent = replica->leads || status.role == RAFT_LEADER; /* Masters go by leaders. */
    if (replica->leads && status.role != RAFT_LEADER) changes_let_go(replica);
    replica->leads = status.role == RAFT_LEADER;
    replica_report(replica, urgent);
    transactions_review(replica);
    if (replica->leads) upkeep_start(replica);
}

static void on_checkpoint_wanted(void *arg) {
    struct replica *replica = arg;
    replica->checkpoint_wanted = true;
    upkeep_consider(replica);
}

static void on_group_failed(void *arg, struct error *err) {
    replica_fail(arg, err);
}

static struct error *open_group(struct replica *replica) {
    static const struct raft_machine machine = {
        .apply = apply_entries,
        .abandoned = write_abandon,
        .changed = on_changed,
        .checkpoint_wanted = on_checkpoint_wanted,
        .copy_needed = catchup_begin,
        .failed = on_group_failed,
        .safe_time = transactions_safe_time,
        .forbids_replay = cold_forbids_replay,
    };
    struct position durable = tablet_stats(replica->tablet).durable;
    struct raft_checkpoint checkpoint = {.index = durable.index, .term = durable.term};
    struct buffer note CLEANUP(buffer_release) = {0};
    tablet_note(replica->tablet, &note);
    TRY(raft_members_decode(&(struct reader){.rest = buffer_slice(&note)}, &checkpoint.members));
    TRY(raft_group_open(server_of(replica)->raft, replica->shard->env,
                        &(struct raft_group_options){replica->id, &checkpoint, &machine, replica,
                                                     replica->folder.joined},
                        &replica->group));

    disks_heed(replica);
    if (replica->damage) raft_group_quiesce(replica->group);
    if (raft_is_forced(replica->folder.joined))
        hybrid_clock_pass(server_of(replica)->clock, durable.timestamp);
    if (recovery_is_unsealed(replica)) recovery_replay(replica);
    if (replica->folder.has_next) catchup_adopt(replica);
    replica->folder.has_next = false;
    if (replica->seed && replica->seed->campaign) raft_group_campaign(replica->group);
    replica_seed_free(replica->seed);
    replica->seed = NULL;
    replica_report(replica, true);
    upkeep_start(replica);
    return NULL;
}

static void advance_to_run(struct replica *replica) {
    if (replica->seed && replica->seed->joined && !replica->seed->cleared) {
        start_job(replica, clear_ground, on_step_done);
        return;
    }
    if (!replica->in_log) {
        create_group(replica);
        return;
    }
    if (recovery_may_salvage(replica) && !replica->salvage.done) {
        start_job(replica, recovery_salvage, on_step_done);
        return;
    }
    if (!replica->tablet) {
        replica_report(replica, false);
        start_job(replica, load_tablet, on_tablet_loaded);
        return;
    }
    if (damage_start_step(replica)) return;
    struct error *err = replica->group ? NULL : open_group(replica);
    if (error_is(err, ERR_CORRUPT) && recovery_may_salvage(replica) &&
        recovery_is_unsealed(replica) && !replica->dropped_log) {
        log_failure(LOG_ERROR, err,
                    "giving up the entries since the last flush of tablet %s, to recover it as the "
                    "operator has asked",
                    id_format(replica->id).text);
        replica->dropped_log = true;
        remove_group(replica);
    } else if (err) {
        replica_fail(replica, err);
    } else {
        answer_all(&replica->creations, NULL);
    }
}

void replica_advance(struct replica *replica) {
    /* A deletion removes the files without waiting for the log, so that a full log can move on. */
    bool frees_space = replica->goal == GOAL_DELETE && replica->on_disk;
    if (replica->stepping || (replica->closing && !frees_space)) return;
    if (replica->goal == GOAL_RUN) {
        advance_to_run(replica);
        return;
    }
    if (replica->group) {
        close_group(replica);
        return;
    }
    if (replica_in_upkeep(replica) || !catchup_stop(replica)) return;
    if (replica->goal == GOAL_INSTALL) {
        start_job(replica, catchup_install, on_files_replaced);
        return;
    }
    if (replica->goal == GOAL_RENEW) {
        if (replica->next_joined > replica->folder.joined)
            start_job(replica, recovery_rename, on_renamed);
        else
            start_job(replica, recovery_seal, on_files_replaced);
        return;
    }
    catchup_end(replica);

    /* The files go before the log: a tablet that opened without its log could vote twice. */
    if (replica->goal == GOAL_FAIL && replica->on_disk)
        answer_all(&replica->creations, replica->failure);
    else if (replica->on_disk)
        start_job(replica, destroy_tablet, on_tablet_destroyed);
    else if (replica->in_log)
        remove_group(replica);
    else
        leave_shard(replica);
}

void replica_await_running(struct replica *replica, struct rpc_call *call) {
    VEC_PUSH(&replica->creations, call);
    replica_advance(replica);
}

void replica_delete(struct replica *replica, struct rpc_call *call) {
    VEC_PUSH(&replica->deletions, call);
    replica_pursue(replica, GOAL_DELETE);
}
