#include "tserver/upkeep.h"

#include <math.h>

#include "base/courtesy.h"
#include "base/log.h"
#include "storage/cold.h"
#include "tserver/apply.h"
#include "tserver/damage.h"
#include "tserver/disks.h"
#include "tserver/pressure.h"

enum {
    TICK_MS = 1000,
    LONGEST_SLEEP_MS = 60000, /* Until a timestamp, since the wall clock may leap meanwhile. */
    PAUSE_AFTER_FAILURE_MS = 5000,
    LONGEST_PAUSE_MS = 100, /* Of a warming, which may have to hurry or to end meanwhile. */
    IO_ERRORS_FOR_DAMAGE = 3,
    DEMAND_PATIENCE_MS = 3000, /* How long a demand waits for entries that are not applied yet. */
};

/* Lives in the call's arena. */
struct demand {
    struct link link;
    struct rpc_call *call;
    enum maintenance_kind kind;
    uint64_t index, start_by_ms;
};

struct task {
    struct replica *replica;
    enum maintenance_kind kind;
    struct maintenance *maintenance;
    struct list demands;
    bool can_wait, done;
    uint64_t began_ms;
    struct timer pause;
};

static void assess(struct replica *replica);
static void schedule(struct shard *shard);

static void answer_demands(struct list *demands, const struct error *err) {
    for (struct demand *demand; (demand = LIST_POP(demands, struct demand, link));) {
        if (err)
            rpc_call_fail(demand->call, error_copy(err));
        else
            rpc_call_reply(demand->call, NULL);
    }
}

static struct error *stopped(const struct replica *replica) {
    return error_new(ERR_UNAVAILABLE, "the replica of tablet %s has stopped",
                     id_format(replica->id).text);
}

static bool demand_is_due(const struct demand *demand, const struct replica *replica) {
    return tablet_stats(replica->tablet).applied.index >= demand->index ||
           env_now_ms(replica->shard->env) >= demand->start_by_ms;
}

static bool is_demanded(const struct replica *replica, enum maintenance_kind kind) {
    LIST_EACH (demand, &replica->demands, struct demand, link)
        if (demand->kind == kind && demand_is_due(demand, replica)) return true;
    return false;
}

/* Running a task */

static struct replica **slot_for(struct shard *shard, enum maintenance_kind kind) {
    if (kind == MAINTENANCE_WARM) return &shard->warming;
    return kind == MAINTENANCE_FLUSH ? &shard->flushing : &shard->compacting;
}

static void take_stock(struct task *task, const struct error *err) {
    struct replica *replica = task->replica;
    struct tserver_counts *counts = &replica->shard->tserver->counts;
    if (!replica_is_running(replica)) return;
    raft_group_checkpointed(replica->group, tablet_stats(replica->tablet).durable.index);
    replica_report(replica, task->demands.count > 0);
    /* A file that could not be written or synced is thrown away, and the next try may do better. */
    replica->io_errors = error_is(err, ERR_IO) ? replica->io_errors + 1 : 0;
    bool is_damage = error_is(err, ERR_CORRUPT) || replica->io_errors >= IO_ERRORS_FOR_DAMAGE;
    if (err) counts->upkeep_failures++;
    if (task->kind == MAINTENANCE_WARM) cold_note_warming(replica, err);
    if (!err) {
        ++*(task->kind == MAINTENANCE_FLUSH ? &counts->flushes : &counts->compactions);
    } else if (is_damage && task->kind == MAINTENANCE_FLUSH) {
        replica_fail(replica, error_copy(err));
    } else if (is_damage) {
        damage_in_rows(replica, err);
    } else if (task->kind != MAINTENANCE_WARM) {
        bool is_news = disk_state(replica_disk(replica)) == DISK_SOUND;
        log_failure(is_news ? LOG_WARN : LOG_DEBUG, error_copy(err),
                    "could not %s tablet %s, and will try again",
                    task->kind == MAINTENANCE_FLUSH ? "flush" : "compact",
                    id_format(replica->id).text);
        replica->upkeep_paused_until_ms = env_now_ms(replica->shard->env) + PAUSE_AFTER_FAILURE_MS;
    }
}

static void task_finish(struct task *task, struct error *err) {
    struct replica *replica = task->replica;
    struct shard *shard = replica->shard;
    maintenance_free(task->maintenance);
    take_stock(task, err);
    answer_demands(&task->demands, err);
    error_free(err);
    if (*slot_for(shard, task->kind) == replica) *slot_for(shard, task->kind) = NULL;
    replica->has_task = false;
    free(task);

    assess(replica);
    replica_advance(replica);
    apply_wake_all(shard);
    schedule(shard);
}

static struct error *task_step(void *arg) {
    struct task *task = arg;
    TRY(maintenance_step(task->maintenance, &task->done));
    if (task->can_wait && !task->done) courtesy_pause();
    return NULL;
}

/* While nobody waits for it and it keeps up with the writes, it may leave them the CPU. */
static bool can_wait(const struct task *task) {
    const struct replica *replica = task->replica;
    struct tablet_stats stats = tablet_stats(replica->tablet);
    return task->demands.count == 0 && replica->demands.count == 0 && !replica->checkpoint_wanted &&
           !pressure_wants_flush(replica, stats.unflushed_bytes) &&
           stats.unflushed_weight / 3 < replica->shard->tserver->flush_bytes / 2;
}

/* Clients that try again and again would otherwise take the CPU from what they are waiting for. */
static enum lane lane_of(const struct task *task) {
    return pressure_refuses_writes(task->replica) ? LANE_FOREGROUND : LANE_BACKGROUND;
}

static uint64_t pause_ms_of(const struct task *task) {
    if (task->kind != MAINTENANCE_WARM || !task->can_wait) return 0;
    struct cold_status status = tablet_cold_status(task->replica->tablet);
    if (status.temperature != TABLET_WARMING) return 0;
    return cold_pause_ms(maintenance_written(task->maintenance), status.warming_rate,
                         env_now_ms(task->replica->shard->env) - task->began_ms);
}

static void task_resume(void *arg, struct error *err);

static void end_pause(void *arg) {
    task_resume(arg, NULL);
}

static void task_resume(void *arg, struct error *err) {
    struct task *task = arg;
    if (!err && !task->done && !replica_is_running(task->replica)) err = stopped(task->replica);
    if (err || task->done) {
        task_finish(task, err);
        return;
    }
    task->can_wait = can_wait(task);
    struct env *env = task->replica->shard->env;
    uint64_t pause_ms = MIN(pause_ms_of(task), LONGEST_PAUSE_MS);
    if (pause_ms)
        env_timer_start(env, &task->pause, pause_ms, end_pause, task);
    else
        env_work(env, lane_of(task), task_step, task_resume, task);
}

static void task_start(struct replica *replica, enum maintenance_kind kind) {
    struct task *task =
        NEW(struct task, replica, kind, .maintenance = maintenance_begin(replica->tablet, kind),
            .began_ms = env_now_ms(replica->shard->env));
    LIST_EACH (demand, &replica->demands, struct demand, link) {
        if (demand->kind != kind || !demand_is_due(demand, replica)) continue;
        list_remove(&replica->demands, &demand->link);
        list_push(&task->demands, &demand->link);
    }
    if (kind == MAINTENANCE_FLUSH || kind == MAINTENANCE_COMPACT_ALL) {
        replica->checkpoint_wanted = false;
        replica->dirty_since_ms = 0;
    }
    *slot_for(replica->shard, kind) = replica;
    replica->has_task = true;
    assess(replica);
    task_resume(task, NULL);
}

/* Choosing a task */

static bool is_available(const struct replica *replica) {
    return replica_is_running(replica) && !replica_in_upkeep(replica) &&
           disk_state(replica_disk(replica)) <= DISK_FULL &&
           env_now_ms(replica->shard->env) >= replica->upkeep_paused_until_ms;
}

/* 0 if no flush is due, pressure aside. Those that someone or the log waits for come first, or a
 * busy neighbour could put them off for ever. Among the rest, the one that frees the most memory
 * does. */
static double flush_urgency(const struct replica *replica, const struct maintenance_needs *needs) {
    const struct tserver *tserver = replica->shard->tserver;
    bool pins_log = replica->checkpoint_wanted && needs->flush_entries > 0;
    if (pins_log || needs->flush_mends || is_demanded(replica, MAINTENANCE_FLUSH)) return INFINITY;

    bool old = replica->dirty_since_ms &&
               env_now_ms(replica->shard->env) - replica->dirty_since_ms >= tserver->flush_age_ms;
    bool due = old || needs->flush_expires || needs->flush_follows_alters || needs->flush_sheds ||
               needs->flush_weight >= tserver->flush_bytes;
    return due ? 1 + (double)needs->flush_bytes : 0;
}

/* On a full disk, the last space is for flushes, unless a compaction is sure to fit. */
static double compaction_urgency(const struct replica *replica,
                                 const struct maintenance_needs *needs) {
    if (is_demanded(replica, MAINTENANCE_COMPACT_ALL)) return INFINITY;
    if (replica->damage) return 0;
    const struct disk *disk = replica_disk(replica);
    if (disk_state(disk) == DISK_FULL &&
        tablet_stats(replica->tablet).disk_bytes > disk_free_bytes(disk) / 2)
        return 0;
    return needs->compaction_score;
}

/* Without needs, this takes it out of the rankings. */
static void rank(struct replica *replica, const struct maintenance_needs *needs) {
    struct shard *shard = replica->shard;
    ranking_set(&shard->flushes, &replica->in_flushes, needs ? flush_urgency(replica, needs) : 0);
    ranking_set(&shard->compactions, &replica->in_compactions,
                needs ? compaction_urgency(replica, needs) : 0);
    ranking_set(&shard->warmings, &replica->in_warmings,
                needs && needs->warms && cold_may_warm(replica));
    ranking_set(&shard->unflushed, &replica->in_unflushed, needs ? (double)needs->flush_bytes : 0);
}

static struct maintenance_needs needs_of(struct replica *replica) {
    replica->shard->tserver->counts.assessments++;
    return maintenance_needs(replica->tablet);
}

/* Whatever has happened may also have something to report, or to expire. */
static void assess(struct replica *replica) {
    if (is_available(replica)) {
        struct maintenance_needs needs = needs_of(replica);
        rank(replica, &needs);
    } else {
        rank(replica, NULL);
    }
    upkeep_start(replica);
}

static struct replica *next_to_flush(struct shard *shard) {
    struct rank *due = ranking_first(&shard->flushes), *largest = ranking_first(&shard->unflushed);
    if (largest && !(due && isinf(due->score))) {
        struct replica *replica = CONTAINER_OF(largest, struct replica, in_unflushed);
        if (pressure_wants_flush(replica, (size_t)largest->score)) return replica;
    }
    return due ? CONTAINER_OF(due, struct replica, in_flushes) : NULL;
}

static struct replica *next_to_compact(struct shard *shard) {
    struct rank *due = ranking_first(&shard->compactions);
    return due ? CONTAINER_OF(due, struct replica, in_compactions) : NULL;
}

static struct replica *next_to_warm(struct shard *shard) {
    struct rank *due = ranking_first(&shard->warmings);
    return due ? CONTAINER_OF(due, struct replica, in_warmings) : NULL;
}

/* A rank may be up to a tick old, so the first must stay first when it is assessed again. */
static struct replica *confirm(struct shard *shard, struct replica *(*next)(struct shard *)) {
    struct replica *assessed = NULL;
    for (struct replica *first; (first = next(shard)) != assessed; assessed = first)
        if (first) assess(first);
    return assessed;
}

static void schedule(struct shard *shard) {
    struct replica *chosen = shard->flushing ? NULL : confirm(shard, next_to_flush);
    if (chosen) task_start(chosen, MAINTENANCE_FLUSH);
    chosen = shard->compacting ? NULL : confirm(shard, next_to_compact);
    if (chosen)
        task_start(chosen, is_demanded(chosen, MAINTENANCE_COMPACT_ALL) ? MAINTENANCE_COMPACT_ALL
                                                                        : MAINTENANCE_COMPACT);
    chosen = shard->warming ? NULL : confirm(shard, next_to_warm);
    if (chosen) task_start(chosen, MAINTENANCE_WARM);
}

void upkeep_consider(struct replica *replica) {
    assess(replica);
    schedule(replica->shard);
}

static void vacate_if_stuck(struct replica **slot) {
    if (*slot && disk_state(replica_disk(*slot)) >= DISK_HUNG) *slot = NULL;
}

void upkeep_heed_disks(struct shard *shard) {
    vacate_if_stuck(&shard->flushing);
    vacate_if_stuck(&shard->compacting);
    vacate_if_stuck(&shard->warming);
    MAP_EACH (entry, &shard->replicas) {
        struct replica *replica = entry->value;
        replica->upkeep_paused_until_ms = 0;
        assess(replica);
    }
    apply_wake_all(shard);
    schedule(shard);
}

void upkeep_demand(struct replica *replica, enum maintenance_kind kind, struct rpc_call *call) {
    struct demand *demand = ARENA_NEW(&call->arena, struct demand, 1);
    *demand = (struct demand){.call = call,
                              .kind = kind,
                              .index = raft_group_status(replica->group).last_index,
                              .start_by_ms = env_now_ms(replica->shard->env) + DEMAND_PATIENCE_MS};
    list_push(&replica->demands, &demand->link);
    upkeep_consider(replica);
}

/* What comes with time */

/* History expires by the timestamps of entries, so an idle tablet's leader appends one. */
static void let_history_expire(struct replica *replica, uint64_t expiry_timestamp) {
    if (!replica->leads || expiry_timestamp == TIMESTAMP_NEVER) return;
    struct raft_status status = raft_group_status(replica->group);
    if (status.applied_index < status.last_index ||
        hybrid_clock_now(replica->shard->tserver->server->clock) < expiry_timestamp)
        return;
    struct blob *tick = entry_pack(&(struct entry){.kind = ENTRY_TICK});
    error_free(raft_group_propose(replica->group, blob_whole(tick), NULL)); /* Or next time. */
    blob_unref(tick);
}

static void review(void *arg);

/* Reviews fall on whole ticks, so that a loop wakes once for all, and their entries share syncs. */
static void review_after(struct replica *replica, uint64_t wait_ms) {
    struct env *env = replica->shard->env;
    uint64_t now_ms = env_now_ms(env), due_ms = ((now_ms + wait_ms) / TICK_MS + 1) * TICK_MS;
    if (!timer_pending(&replica->review) || replica->review.due_ms > due_ms + TICK_MS / 2)
        env_timer_start(env, &replica->review, due_ms - now_ms, review, replica);
}

/* Lets go of what only speeds up writes. A leader wakes when an entry is due. */
static void fall_asleep(struct replica *replica, uint64_t expiry_timestamp) {
    layout_release(&replica->checked);
    layout_release(&replica->applied);
    if (!replica->leads || expiry_timestamp == TIMESTAMP_NEVER) return;
    uint64_t now = hybrid_clock_now(replica->shard->tserver->server->clock);
    uint64_t wait_ms = timestamp_to_us(expiry_timestamp - MIN(now, expiry_timestamp)) / 1000;
    review_after(replica, MIN(wait_ms, LONGEST_SLEEP_MS));
}

/* Whether it waits for something that does not end in upkeep_consider. */
static bool is_restless(const struct replica *replica, const struct maintenance_needs *needs) {
    return needs->flush_bytes > 0 || needs->compaction_score > 0 || needs->has_leftovers ||
           needs->warms || needs->flush_sheds || replica->apply || replica->demands.count > 0 ||
           !is_available(replica);
}

static void review(void *arg) {
    struct replica *replica = arg;
    struct maintenance_needs needs = needs_of(replica);
    if (needs.flush_bytes == 0)
        replica->dirty_since_ms = 0;
    else if (!replica->dirty_since_ms)
        replica->dirty_since_ms = env_now_ms(replica->shard->env);
    if (tablet_stats(replica->tablet).applied.index != replica->reported_index)
        replica_report(replica, false);
    let_history_expire(replica, needs.expiry_timestamp);
    apply_wake(replica);
    rank(replica, is_available(replica) ? &needs : NULL);
    if (is_restless(replica, &needs))
        review_after(replica, 0);
    else
        fall_asleep(replica, needs.expiry_timestamp);
    schedule(replica->shard);
}

void upkeep_start(struct replica *replica) {
    if (replica_is_running(replica)) review_after(replica, 0);
}

void upkeep_stop(struct replica *replica) {
    struct error *err = stopped(replica);
    answer_demands(&replica->demands, err);
    error_free(err);
    rank(replica, NULL);
    env_timer_stop(replica->shard->env, &replica->review);
}
