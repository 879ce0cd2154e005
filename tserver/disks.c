#include "tserver/disks.h"

#include "base/log.h"
#include "tserver/upkeep.h"

static struct disk *log_disk(const struct replica *replica) {
    return disks_log(replica->shard->tserver->server->disks);
}

enum disk_state replica_disk_state(const struct replica *replica) {
    return MAX(disk_state(replica_disk(replica)), disk_state(log_disk(replica)));
}

void disks_heed(struct replica *replica) {
    struct error *trouble = disk_trouble(replica_disk(replica));
    raft_group_set_trouble(replica->group, trouble);
    error_free(trouble);
}

static void heed_change(struct replica *replica) {
    if (!replica->on_disk || replica->goal >= GOAL_FAIL) return;
    if (replica_disk_state(replica) == DISK_FAILED) {
        bool is_own = disk_state(replica_disk(replica)) == DISK_FAILED;
        replica_fail(replica, disk_trouble(is_own ? replica_disk(replica) : log_disk(replica)));
    } else {
        if (replica_is_running(replica)) disks_heed(replica);
        replica_report(replica, true);
    }
}

static void heed_changes(void *arg) {
    struct shard *shard = arg;
    MAP_EACH (entry, &shard->replicas) heed_change(entry->value);
    upkeep_heed_disks(shard);
}

void disks_changed(void *tserver) {
    const struct tserver *self = tserver;
    for (size_t i = 0; i < self->server->env->loop_count; i++)
        env_post(self->shards[i].env, heed_changes, &self->shards[i]);
}

/* Start-up */

static bool some_folder_is_away(const struct server *server) {
    bool away = server->identity->missing != NULL;
    for (size_t dir = 0; dir < server->identity->dir_count; dir++)
        away |= disk_state(disks_data(server->disks, dir)) == DISK_FAILED;
    return away;
}

static struct error *explain_absence(const struct server *server) {
    if (server->identity->missing)
        return error_new(ERR_IO, "its files are gone: the data folder %s is empty or was not given",
                         server->identity->missing);
    for (size_t dir = 0; dir < server->identity->dir_count; dir++) {
        struct disk *disk = disks_data(server->disks, dir);
        if (disk_state(disk) == DISK_FAILED)
            return error_wrap(disk_trouble(disk), "its files are out of reach");
    }
    return error_new(ERR_IO, "its files are in none of this server's data folders");
}

/* It goes by a folder that is not there, so deleting it removes only its log. */
static void add_absent(struct tserver *tserver, const struct raft_logged *logged) {
    struct folder folder = {.tablet = logged->group, .joined = logged->joined};
    replica_fail(replica_add_found(shard_of(tserver, folder.tablet), folder),
                 explain_absence(tserver->server));
}

void disks_add_replicas(struct tserver *tserver, const folder_list *folders) {
    struct server *server = tserver->server;
    struct arena arena CLEANUP(arena_release) = {0};
    struct map logs CLEANUP(map_release) = {0};
    struct raft_logged *logged = NULL;
    size_t logged_count = raft_host_list(server->raft, &arena, &logged), kept_count = 0;
    for (size_t i = 0; i < logged_count; i++)
        map_put(&logs, id_slice(&logged[i].group), &logged[i]);
    struct id *kept = ARENA_NEW(&arena, struct id, folders->count + logged_count);

    VEC_EACH (folder, folders) {
        const struct raft_logged *log = map_get(&logs, id_slice(&folder->tablet));
        if (log && log->joined > folder->joined) { /* It was evicted while its disk was away. */
            log_failure(LOG_WARN, folder_give_way(server->identity, *folder, log->joined),
                        "the files of an evicted replica of tablet %s remain, and take space",
                        id_format(folder->tablet).text);
            continue;
        }
        map_remove(&logs, id_slice(&folder->tablet));
        kept[kept_count++] = folder->tablet;
        replica_report(replica_add_found(shard_of(tserver, folder->tablet), *folder), false);
    }
    MAP_EACH (entry, &logs) {
        const struct raft_logged *log = entry->value;
        if (!log->took_part && !some_folder_is_away(server)) continue;
        kept[kept_count++] = log->group;
        add_absent(tserver, log);
    }
    raft_host_keep_only(server->raft, kept, kept_count);
}
