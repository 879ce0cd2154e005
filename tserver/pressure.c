#include "tserver/pressure.h"

#include "tserver/disks.h"

static bool is_over(const struct tserver *tserver, size_t quarters) {
    return budget_used(&tserver->memory) > tserver->memory.limit / 4 * quarters;
}

/* A quarter of the memory, divided among the loops. */
static size_t shard_share(const struct shard *shard) {
    return shard->tserver->memory.limit / 4 / shard->env->loop_count;
}

/* Small flushes make small files and free little, so a tablet is spared unless it is above the
 * average that a shard can afford, or there is no choice. */
bool pressure_wants_flush(const struct replica *replica, size_t unflushed_bytes) {
    const struct shard *shard = replica->shard;
    if (is_over(shard->tserver, 4)) return unflushed_bytes > 0;
    return is_over(shard->tserver, 2) &&
           unflushed_bytes > shard_share(shard) / map_count(&shard->replicas);
}

static bool is_held_back(const struct replica *replica) {
    const struct shard *shard = replica->shard;
    return (shard->compacting == replica || shard->warming == replica) &&
           is_over(shard->tserver, 3) &&
           tablet_stats(replica->tablet).unflushed_bytes > shard_share(shard);
}

/* A leader that is held back refuses writes instead, since its scans wait for its applies. So
 * does one whose disk is full, where a flush may be long in coming. */
bool pressure_stalls_apply(const struct replica *replica) {
    const struct shard *shard = replica->shard;
    enum disk_state disk = disk_state(replica_disk(replica));
    if (disk == DISK_HUNG) return true;
    if (disk == DISK_FULL && replica->leads) return false;
    if (!is_over(shard->tserver, 4)) return !replica->leads && is_held_back(replica);
    return shard->flushing || replica_in_upkeep(replica) ||
           env_now_ms(shard->env) < replica->upkeep_paused_until_ms;
}

static struct error *too_busy(struct tserver *tserver) {
    tserver->counts.busy_refusals++;
    return error_new(ERR_BUSY, "the server's memory is full: try again, or raise its --memory");
}

bool pressure_refuses_writes(const struct replica *replica) {
    return is_over(replica->shard->tserver, 4) || is_held_back(replica);
}

struct error *pressure_admit_write(const struct replica *replica) {
    return pressure_refuses_writes(replica) ? too_busy(replica->shard->tserver) : NULL;
}

struct error *pressure_admit_scan(struct tserver *tserver) {
    return is_over(tserver, 5) ? too_busy(tserver) : NULL;
}
