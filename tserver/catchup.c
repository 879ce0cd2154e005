#include "tserver/catchup.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/log.h"
#include "storage/manifest.h"
#include "tserver/damage.h"
#include "tserver/disks.h"
#include "tserver/upkeep.h"

enum { REVIEW_MS = 1000 };

/* Receiving */

struct catchup {
    struct copy_order order;
    char *path;
    bool is_busy;     /* Fetching, or discarding. */
    bool lacked_room; /* The last fetch did. */
    bool is_installed;
    uint64_t commit_index; /* The replica's, when it was last found to need a copy. */
    struct timer timer;
};

static char *next_path(const struct replica *replica) {
    struct folder next = replica->folder;
    next.generation++;
    return folder_path(replica->shard->tserver->server->identity, next);
}

struct error *catchup_discard(const struct replica *replica) {
    char *path AUTO_FREE = next_path(replica);
    return files_remove_dir(replica->shard->env, path);
}

void catchup_end(struct replica *replica) {
    struct catchup *catchup AUTO_FREE = replica->catchup;
    if (!catchup) return;
    if (catchup->is_installed) damage_end(replica);
    env_timer_stop(replica->shard->env, &catchup->timer);
    buffer_release(&catchup->order.manifest);
    free(catchup->path);
    replica->catchup = NULL;
}

bool catchup_stop(struct replica *replica) {
    if (!replica->catchup) return true;
    env_timer_stop(replica->shard->env, &replica->catchup->timer);
    copy_cancel(&replica->catchup->order);
    return !replica->catchup->is_busy;
}

void catchup_report(const struct replica *replica, struct report *report) {
    if (!replica->catchup) return;
    report->copied_bytes = replica->catchup->order.copied_bytes;
    report->copy_bytes = replica->catchup->order.copy_bytes;
    /* To the masters that is a full disk, so after their grace they rebuild it elsewhere. */
    report->stalled = replica->catchup->lacked_room && report->copy_bytes == 0;
}

static struct error *discard(void *arg) {
    return catchup_discard(arg);
}

static void on_discarded(void *arg, struct error *err) {
    struct replica *replica = arg;
    log_failure(LOG_WARN, err, "part of a copy of tablet %s remains, and takes space",
                id_format(replica->id).text);
    catchup_end(replica);
    replica_report(replica, false);
    replica_advance(replica);
}

/* A replica learns of a commit only from an append that fits its log. */
static void review(void *arg) {
    struct replica *replica = arg;
    struct catchup *catchup = replica->catchup;
    if (!replica_is_running(replica)) return;
    env_timer_start(replica->shard->env, &catchup->timer, REVIEW_MS, review, replica);
    replica_report(replica, false);
    if (raft_group_status(replica->group).commit_index <= catchup->commit_index) return;
    copy_cancel(&catchup->order);
    if (catchup->is_busy) return;
    catchup->is_busy = true;
    env_work(replica->shard->env, LANE_BACKGROUND, discard, on_discarded, replica);
}

void catchup_adopt(struct replica *replica) {
    char *path = next_path(replica);
    struct copy_order order = {replica->id, path,
                               .spare_bytes = disk_reserve_bytes(replica_disk(replica))};
    replica->catchup = NEW(struct catchup, order, path,
                           .commit_index = raft_group_status(replica->group).commit_index);
    env_timer_start(replica->shard->env, &replica->catchup->timer, REVIEW_MS, review, replica);
}

static void on_fetched(void *arg, struct error *err) {
    struct replica *replica = arg;
    bool installs = !err && replica->goal == GOAL_RUN;
    replica->catchup->lacked_room = error_is(err, ERR_NO_SPACE);
    log_failure(error_is(err, ERR_CANCELLED) ? LOG_DEBUG : LOG_WARN, err,
                "tablet %s is still behind its leader, and will try another copy",
                id_format(replica->id).text);
    replica->catchup->is_busy = false;
    if (installs)
        replica_pursue(replica, GOAL_INSTALL);
    else
        replica_advance(replica);
}

void catchup_begin(void *arg, const struct raft_member *leader) {
    struct replica *replica = arg;
    struct raft_status status = raft_group_status(replica->group);
    if (!replica->catchup) {
        catchup_adopt(replica);
        replica_report(replica, false); /* The copy may bring other cold files. */
    }
    struct catchup *catchup = replica->catchup;
    catchup->commit_index = status.commit_index;
    catchup->order.from = leader->address;
    catchup->order.above_index = MAX(status.applied_index + 1, status.copy_index) - 1;
    if (catchup->is_busy || replica_disk_state(replica) != DISK_SOUND) return;
    catchup->is_busy = true;
    copy_fetch(replica->shard->tserver->server, &catchup->order, on_fetched, replica);
}

/* The replica runs on from its own files, so no manifest may be left to say otherwise. */
static struct error *put_off(struct replica *replica, struct error *cause) {
    log_failure(LOG_WARN, cause, "the copy of tablet %s has to wait", id_format(replica->id).text);
    char *manifest AUTO_FREE = xformat("%s/" MANIFEST_NAME, replica->catchup->path);
    replica->folder.has_next = true;
    struct error *err = env_remove(replica->shard->env, manifest);
    if (!error_is(err, ERR_NOT_FOUND))
        return err ?: env_sync_dir(replica->shard->env, replica->catchup->path);
    error_free(err);
    return NULL;
}

/* A flush may have overtaken the copy, and the log may be trimmed up to that flush. Then the copy
 * is dropped, and the replica starts again from its own files. */
struct error *catchup_install(void *arg) {
    struct replica *replica = arg;
    struct tserver *tserver = replica->shard->tserver;
    const struct copy_order *order = &replica->catchup->order;
    if (order->index <= tablet_stats(replica->tablet).durable.index)
        return catchup_discard(replica);
    struct error *err =
        tablet_write_manifest(tserver->store, order->folder, buffer_slice(&order->manifest));
    if (error_is(err, ERR_NO_SPACE) || error_is(err, ERR_BUSY)) return put_off(replica, err);
    TRY(err);
    replica->folder.generation++;
    replica->catchup->is_installed = true;
    tserver->counts.copies++;
    log_info("tablet %s caught up by a copy at index %" PRIu64, id_format(replica->id).text,
             order->index);
    return tablet_destroy(replica->tablet);
}

/* Giving */

/* Lives in the loan's arena. It may outlast the replica. */
struct lent {
    struct shard *shard;
    struct id id;
    struct tablet *tablet; /* The image holds it. */
    struct tablet_image *image;
    struct checked_file *reader;
    size_t file; /* The reader's. */
};

static struct error *read_lent(void *arg, size_t file, uint64_t offset, size_t size,
                               struct slice *out) {
    struct lent *lent = arg;
    if (!lent->reader || lent->file != file) {
        checked_file_free(lent->reader);
        lent->reader = checked_file_new(lent->shard->tserver->store, lent->image->folder,
                                        &lent->image->files[file]);
        lent->file = file;
    }
    return checked_file_read(lent->reader, offset, size, out);
}

static void on_unreadable(void *arg, size_t file, const struct error *err) {
    struct lent *lent = arg;
    damage_in_file(replica_holding(lent->shard, lent->id, lent->tablet),
                   lent->image->files[file].name, err);
}

static void on_outdated(void *arg) {
    struct lent *lent = arg;
    struct replica *replica = replica_holding(lent->shard, lent->id, lent->tablet);
    if (!replica) return;
    replica->checkpoint_wanted = true;
    upkeep_consider(replica);
}

static void release_lent(void *arg) {
    struct lent *lent = arg;
    checked_file_free(lent->reader);
    tablet_image_release(lent->image);
}

struct error *catchup_pin_image(void *arg, struct id id, struct arena *arena,
                                struct copy_image *image) {
    struct replica *replica = NULL;
    struct error *err = replica_find_even_sealed(shard_of(arg, id), id, false, &replica);
    if (!replica) return err;
    if (replica->damage) return error_new(ERR_CORRUPT, "%s", replica->damage->text);
    struct tablet_image *pinned = tablet_image_pin(replica->tablet);
    struct lent *lent = ARENA_NEW(arena, struct lent, 1);
    *lent = (struct lent){replica->shard, id, replica->tablet, .image = pinned};
    struct copy_file *files = ARENA_NEW(arena, struct copy_file, pinned->file_count);
    for (size_t i = 0; i < pinned->file_count; i++)
        files[i] = (struct copy_file){pinned->files[i].name, pinned->files[i].size};
    *image = (struct copy_image){.index = pinned->position.index,
                                 .manifest = pinned->manifest,
                                 .folder = pinned->folder,
                                 .files = files,
                                 .file_count = pinned->file_count,
                                 .read = read_lent,
                                 .unreadable = on_unreadable,
                                 .outdated = on_outdated,
                                 .release = release_lent,
                                 .arg = lent};
    return NULL;
}
