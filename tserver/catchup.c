#include "tserver/catchup.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/log.h"

struct catchup {
    struct copy_order order;
    char *path;
    bool fetching;
};

void catchup_end(struct replica *replica) {
    struct catchup *catchup AUTO_FREE = replica->catchup;
    if (!catchup) return;
    buffer_release(&catchup->order.manifest);
    free(catchup->path);
    replica->catchup = NULL;
}

bool catchup_stop(struct replica *replica) {
    return !replica->catchup || !replica->catchup->fetching;
}

/* A flush may have overtaken the copy, and the log may be trimmed up to that flush. Then the copy
 * is dropped, and the replica starts again from its own files. */
struct error *catchup_install(void *arg) {
    struct replica *replica = arg;
    struct tserver *tserver = replica->shard->tserver;
    if (replica->catchup->order.index <= tablet_stats(replica->tablet).durable.index)
        return files_remove_dir(replica->shard->env, replica->catchup->path);
    TRY(tablet_write_manifest(tserver->store, replica->catchup->path,
                              buffer_slice(&replica->catchup->order.manifest)));
    replica->folder.generation++;
    tserver->counts.copies++;
    log_info("tablet %s caught up by a copy at index %" PRIu64, id_format(replica->id).text,
             replica->catchup->order.index);
    return tablet_destroy(replica->tablet);
}

static void on_fetched(void *arg, struct error *err) {
    struct replica *replica = arg;
    bool installs = !err && replica->goal == GOAL_RUN;
    log_failure(LOG_WARN, err, "tablet %s is still behind its leader", id_format(replica->id).text);
    replica->catchup->fetching = false;
    if (installs) {
        replica_pursue(replica, GOAL_INSTALL);
        return;
    }
    catchup_end(replica);
    replica_advance(replica);
}

void catchup_begin(void *arg, const struct raft_member *leader) {
    struct replica *replica = arg;
    struct server *server = replica->shard->tserver->server;
    if (replica->catchup) return;
    struct folder next = replica->folder;
    next.generation++;
    char *path = folder_path(server->identity, next);
    struct copy_order order = {.group = replica->id,
                               .from = leader->address,
                               .above_index = raft_group_status(replica->group).applied_index,
                               .folder = path};
    replica->catchup = NEW(struct catchup, order, path, .fetching = true);
    copy_fetch(server, &replica->catchup->order, on_fetched, replica);
}

static void release_image(void *arg) {
    tablet_image_release(arg);
}

struct error *replica_pin_image(void *arg, struct id id, struct arena *arena,
                                struct copy_image *image) {
    struct replica *replica = NULL;
    struct error *err = replica_find(shard_of(arg, id), id, false, &replica);
    if (!replica) return err;
    struct tablet_image *pinned = tablet_image_pin(replica->tablet);
    struct copy_file *files = ARENA_NEW(arena, struct copy_file, pinned->file_count);
    for (size_t i = 0; i < pinned->file_count; i++)
        files[i] = (struct copy_file){pinned->files[i].name, pinned->files[i].size};
    *image = (struct copy_image){.index = pinned->position.index,
                                 .manifest = pinned->manifest,
                                 .folder = pinned->folder,
                                 .files = files,
                                 .file_count = pinned->file_count,
                                 .release = release_image,
                                 .arg = pinned};
    return NULL;
}
