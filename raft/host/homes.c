/* homes.c: which groups a server has, and what is done for those that are not open. Whoever writes
 * a group's part of the log first claims it for one loop. */
#include "base/log.h"
#include "raft/host/internal.h"

/* At this many times its target size, the log is no longer kept for anyone's convenience. */
#define MAX_OVERGROWTH 4
#define MIN_CARRY_TRIES 5

struct orphan {
    uint64_t log_size; /* When it was first found to pin the log. */
    uint64_t tick;     /* When it was last found to. */
    uint64_t tries;
};

/* Under the mutex. */
static bool try_claim(struct shard *shard, struct id group) {
    struct raft_host *host = shard->host;
    if (map_get(&host->homes, id_slice(&group))) return false;
    map_put(&host->homes, id_slice(&group), shard);
    free(map_remove(&host->orphans, id_slice(&group)));
    return true;
}

struct error *homes_claim(struct shard *shard, struct id group) {
    LOCK_SCOPE(&shard->host->mutex);
    if (try_claim(shard, group)) return NULL;
    return error_new(ERR_EXISTS, "group %s is open, or still closing", id_format(group).text);
}

void homes_unclaim(struct raft_host *host, struct id group) {
    LOCK_SCOPE(&host->mutex);
    map_remove(&host->homes, id_slice(&group));
}

/* One write for a group that is claimed but not open. */
struct errand {
    struct shard *shard;
    struct id group;
    done_fn *done; /* May be NULL. */
    void *arg;
    uint64_t member; /* For a creation, if it is known. */
};

static void errand_finish(void *arg, struct error *err) {
    struct errand *errand AUTO_FREE = arg;
    homes_unclaim(errand->shard->host, errand->group);
    err = error_wrap(err, "could not update group %s in the log", id_format(errand->group).text);
    if (errand->done)
        errand->done(errand->arg, err);
    else
        log_failure(LOG_WARN, err, "could not tidy the log, so it may grow");
}

static void write_creation(void *arg) {
    struct errand *errand = arg;
    struct wal *wal = errand->shard->host->wal;
    struct env *env = errand->shard->env;
    struct arena arena CLEANUP(arena_release) = {0};
    struct wal_state blank = {.replica = {errand->group, env_random(env)}}, state = blank;
    if (wal_state(wal, errand->group, &arena, &state) && state.member &&
        state.member < errand->member)
        state = blank;
    /* A group that is there has its state written again, which shows that it is durable. */
    if (state.damage)
        errand_finish(errand, error_new(ERR_CORRUPT, "it is there already, and damaged"));
    else
        wal_bind(wal, env, state.replica, MAX(state.member, errand->member), errand_finish, errand);
}

static void write_removal(void *arg) {
    struct errand *errand = arg;
    wal_remove(errand->shard->host->wal, errand->shard->env,
               (struct wal_replica){.group = errand->group}, errand_finish, errand);
}

static void start_errand(task_fn *write, struct errand errand) {
    struct error *err = homes_claim(errand.shard, errand.group);
    if (err)
        env_post_done(errand.shard->env, errand.done, errand.arg, err);
    else
        env_post(errand.shard->env, write, xmemdup(&errand, sizeof errand));
}

void raft_host_create(struct raft_host *host, struct env *loop, struct id group, done_fn *done,
                      void *arg) {
    start_errand(write_creation, (struct errand){host_shard(host, loop), group, done, arg, 0});
}

void raft_host_create_member(struct raft_host *host, struct env *loop, struct id group,
                             uint64_t joined, done_fn *done, void *arg) {
    start_errand(write_creation,
                 (struct errand){host_shard(host, loop), group, done, arg, member_mark(joined)});
}

void raft_host_remove(struct raft_host *host, struct env *loop, struct id group, done_fn *done,
                      void *arg) {
    start_errand(write_removal, (struct errand){host_shard(host, loop), group, done, arg, 0});
}

void homes_forget(struct shard *shard, struct id group, done_fn *done, void *arg) {
    env_post(shard->env, write_removal, NEW(struct errand, shard, group, done, arg, 0));
}

size_t raft_host_list(struct raft_host *host, struct arena *arena, struct raft_logged **out) {
    struct id *groups = NULL;
    size_t listed = wal_list(host->wal, arena, &groups), count = 0;
    *out = ARENA_NEW(arena, struct raft_logged, listed);
    for (size_t i = 0; i < listed; i++) {
        struct arena scratch CLEANUP(arena_release) = {0};
        struct wal_state state;
        if (!wal_state(host->wal, groups[i], &scratch, &state)) continue;
        (*out)[count++] = (struct raft_logged){.group = groups[i],
                                               .joined = state.member ? state.member - 1 : 0,
                                               .took_part = state.term > 0 || state.damage};
    }
    return count;
}

uint64_t raft_host_lineage(struct raft_host *host) {
    return wal_lineage(host->wal);
}

void raft_host_keep_only(struct raft_host *host, const struct id *groups, size_t count) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct map kept CLEANUP(map_release) = {0};
    for (size_t i = 0; i < count; i++) map_put(&kept, id_slice(&groups[i]), host);
    struct id *logged = NULL;
    size_t logged_count = wal_list(host->wal, &arena, &logged);
    LOCK_SCOPE(&host->mutex);
    for (size_t i = 0; i < logged_count; i++)
        if (!map_get(&kept, id_slice(&logged[i])) && try_claim(&host->shards[0], logged[i]))
            homes_forget(&host->shards[0], logged[i], NULL, NULL);
}

/* A group that is not open may be about to open, or may open after a restart, so its entries are
 * carried forward. They are given up only if that cannot be done and the log goes on growing. */
static void press_orphan(struct raft_host *host, struct id group, const struct wal_status *log) {
    struct shard *shard = &host->shards[0];
    struct orphan *orphan = map_get(&host->orphans, id_slice(&group));
    if (!orphan) {
        orphan = NEW(struct orphan, .log_size = log->size);
        map_put(&host->orphans, id_slice(&group), orphan);
    }
    orphan->tick = host->ticks;
    if (++orphan->tries <= MIN_CARRY_TRIES ||
        log->size < orphan->log_size + (MAX_OVERGROWTH - 1) * log->target_size) {
        wal_carry_forward(host->wal, shard->env, group);
    } else if (try_claim(shard, group)) {
        log_error("dropping the entries of group %s, which is not open and fills the log; "
                  "it must be rebuilt from its other replicas",
                  id_format(group).text);
        wal_forsake(host->wal, shard->env, group, errand_finish,
                    NEW(struct errand, .shard = shard, .group = group));
    }
}

void homes_press(struct raft_host *host) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct wal_pin *pins = NULL;
    size_t count = wal_pins(host->wal, &arena, &pins);
    struct wal_status log = wal_status(host->wal);
    bool overgrown = log.scarce || log.size / MAX_OVERGROWTH > log.target_size;
    LOCK_SCOPE(&host->mutex);
    for (size_t i = 0; i < count; i++) {
        struct shard *home = map_get(&host->homes, id_slice(&pins[i].group));
        if (home)
            shard_notify(home,
                         (struct notice){.kind = NOTICE_PINNED,
                                         .id = pins[i].group,
                                         .index = pins[i].index,
                                         .keep = overgrown || pins[i].rotten ? RAFT_KEEP_FOR_NONE
                                                                             : RAFT_KEEP_FOR_LIVE});
        else
            press_orphan(host, pins[i].group, &log);
    }
    MAP_EACH (entry, &host->orphans)
        if (((struct orphan *)entry->value)->tick != host->ticks)
            free(map_remove(&host->orphans, entry->key));
}
