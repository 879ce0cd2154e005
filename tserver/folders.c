#include "tserver/folders.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/log.h"
#include "raft/forced.h"
#include "server/disks.h"
#include "storage/manifest.h"

enum { ID_DIGITS = 32 };

static char *path_under(const struct identity *identity, const char *root, struct folder folder) {
    char *path AUTO_FREE = xformat("%s/%s/%s.%" PRIu64, identity->dirs[folder.dir], root,
                                   id_format(folder.tablet).text, folder.generation);
    return folder.joined ? xformat("%s.%" PRIu64, path, folder.joined) : xstrdup(path);
}

char *folder_path(const struct identity *identity, struct folder folder) {
    return path_under(identity, "tablets", folder);
}

char *folder_lost_path(const struct identity *identity, struct folder folder) {
    return path_under(identity, "lost", folder);
}

struct error *folder_set_aside(const struct identity *identity, struct folder folder) {
    char *path AUTO_FREE = folder_path(identity, folder);
    char *lost AUTO_FREE = folder_lost_path(identity, folder);
    log_warn("moving %s to %s, since it may hold rows that its tablet has lost", path, lost);
    return files_move(identity->env, path, lost);
}

struct error *folder_give_way(const struct identity *identity, struct folder folder,
                              uint64_t joined) {
    if (folder.joined < raft_era_start(joined)) return folder_set_aside(identity, folder);
    char *path AUTO_FREE = folder_path(identity, folder);
    return files_remove_dir(identity->env, path);
}

static bool parse_name(const char *name, struct folder *folder) {
    if (strlen(name) < ID_DIGITS + 2 || name[ID_DIGITS] != '.') return false;
    char *end;
    folder->generation = strtoull(name + ID_DIGITS + 1, &end, 10);
    if (*end == '.') folder->joined = strtoull(end + 1, &end, 10);
    return *end == '\0' && id_parse(slice_of(name, ID_DIGITS), &folder->tablet);
}

/* A data folder that has been full from its beginning has no root yet. */
static struct error *list_folders(const struct identity *identity, size_t dir, folder_list *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    const char *root = arena_format(&arena, "%s/tablets", identity->dirs[dir]);
    struct names names = {0};
    struct error *err = env_list_dir(identity->env, root, &arena, &names);
    if (err && err->code != ERR_NOT_FOUND) return err;
    error_free(err);
    for (size_t i = 0; i < names.count; i++) {
        struct folder folder = {.dir = dir};
        if (parse_name(names.items[i], &folder))
            VEC_PUSH(out, folder);
        else
            log_warn("ignoring %s/%s, which is not a replica's folder; move it elsewhere", root,
                     names.items[i]);
    }
    return NULL;
}

static int by_tablet_newest_first(const void *a, const void *b) {
    const struct folder *x = a, *y = b;
    int order = slice_compare(id_slice(&x->tablet), id_slice(&y->tablet));
    if (order == 0) order = COMPARE(y->joined, x->joined);
    return order ? order : COMPARE(y->generation, x->generation);
}

enum contents { HOLDS_NOTHING, HOLDS_FILES, HOLDS_MANIFEST };

/* One that cannot be listed may hold anything, so it is left to fail when it is opened. */
static enum contents examine(const struct identity *identity, struct folder folder) {
    struct arena arena CLEANUP(arena_release) = {0};
    char *path AUTO_FREE = folder_path(identity, folder);
    struct names names = {0};
    struct error *err = env_list_dir(identity->env, path, &arena, &names);
    enum contents contents = err ? HOLDS_MANIFEST : HOLDS_NOTHING;
    error_free(err);
    for (size_t i = 0; i < names.count && contents != HOLDS_MANIFEST; i++)
        if (strcmp(names.items[i], MANIFEST_NAME ".new") != 0)
            contents = strcmp(names.items[i], MANIFEST_NAME) == 0 ? HOLDS_MANIFEST : HOLDS_FILES;
    return contents;
}

static bool follows(struct folder next, struct folder folder) {
    return next.dir == folder.dir && next.joined == folder.joined &&
           next.generation == folder.generation + 1;
}

/* A tablet's last folder is kept even if its manifest is gone. It then fails to open, and says so:
 * its files may be all that is left of something. If it was being deleted, the master asks again.
 */
void folders_recover(const struct server *server, folder_list *out) {
    const struct identity *identity = server->identity;
    for (size_t dir = 0; dir < identity->dir_count; dir++) {
        char *root AUTO_FREE = xformat("%s/tablets", identity->dirs[dir]);
        struct disk *disk = disks_data(server->disks, dir);
        struct error *err = disk_make_subfolder(disk, root);
        if (!err) err = list_folders(identity, dir, out);
        if (err) disk_give_up(disk, err);
    }
    if (out->count == 0) return;
    qsort(out->items, out->count, sizeof(struct folder), by_tablet_newest_first);

    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        struct folder folder = out->items[i];
        bool superseded = kept > 0 && id_equal(out->items[kept - 1].tablet, folder.tablet);
        bool last = i + 1 == out->count || !id_equal(out->items[i + 1].tablet, folder.tablet) ||
                    out->items[i + 1].joined != folder.joined;
        enum contents contents = superseded ? HOLDS_NOTHING : examine(identity, folder);
        if (contents == HOLDS_FILES && !last && follows(folder, out->items[i + 1])) {
            out->items[i + 1].has_next = true;
            continue;
        }
        if (contents == HOLDS_MANIFEST || (contents == HOLDS_FILES && last)) {
            out->items[kept++] = folder;
            continue;
        }
        uint64_t joined = superseded ? out->items[kept - 1].joined : folder.joined;
        log_failure(LOG_WARN, folder_give_way(identity, folder, joined),
                    "unused files of tablet %s remain, and take space",
                    id_format(folder.tablet).text);
    }
    out->count = kept;
}

struct error *folders_clear(const struct server *server, struct id tablet, uint64_t joined) {
    const struct identity *identity = server->identity;
    folder_list found = {0};
    struct error *err = NULL;
    for (size_t dir = 0; dir < identity->dir_count && !err; dir++)
        if (disk_state(disks_data(server->disks, dir)) <= DISK_FULL)
            err = list_folders(identity, dir, &found);
    for (size_t i = 0; i < found.count && !err; i++)
        if (id_equal(found.items[i].tablet, tablet))
            err = folder_give_way(identity, found.items[i], joined);
    VEC_RELEASE(&found);
    return err;
}

/* Free space alone would send a whole new table to one folder, since its replicas start empty. */
struct error *folders_choose(const struct server *server, atomic_size_t *counts, size_t *dir) {
    const struct identity *identity = server->identity;
    uint64_t most = 0;
    size_t first = env_random(identity->env) % identity->dir_count; /* Spreads ties. */
    for (size_t i = 0; i < identity->dir_count; i++) {
        size_t candidate = (first + i) % identity->dir_count;
        if (disk_state(disks_data(server->disks, candidate)) != DISK_SOUND) continue;
        uint64_t free_bytes = 0;
        log_failure(LOG_WARN, env_free_space(identity->env, identity->dirs[candidate], &free_bytes),
                    "passing over %s for a new replica; check its disk", identity->dirs[candidate]);
        uint64_t room = free_bytes / (counts[candidate] + 1);
        if (room <= most) continue;
        most = room;
        *dir = candidate;
    }
    if (most) {
        counts[*dir]++;
        return NULL;
    }
    struct error *trouble = disk_trouble(disks_data(server->disks, first));
    return trouble ? error_wrap(trouble, "no data folder can take a replica")
                   : error_new(ERR_NO_SPACE, "no data folder has free space");
}
