#include "tserver/folders.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/log.h"
#include "storage/manifest.h"

enum { ID_DIGITS = 32 };

char *folder_path(const struct identity *identity, struct folder folder) {
    char *path AUTO_FREE = xformat("%s/tablets/%s.%" PRIu64, identity->dirs[folder.dir],
                                   id_format(folder.tablet).text, folder.generation);
    return folder.joined ? xformat("%s.%" PRIu64, path, folder.joined) : xstrdup(path);
}

static bool parse_name(const char *name, struct folder *folder) {
    if (strlen(name) < ID_DIGITS + 2 || name[ID_DIGITS] != '.') return false;
    char *end;
    folder->generation = strtoull(name + ID_DIGITS + 1, &end, 10);
    if (*end == '.') folder->joined = strtoull(end + 1, &end, 10);
    return *end == '\0' && id_parse(slice_of(name, ID_DIGITS), &folder->tablet);
}

static struct error *list_folders(const struct identity *identity, size_t dir, folder_list *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    const char *root = arena_format(&arena, "%s/tablets", identity->dirs[dir]);
    struct names names;
    TRY(env_list_dir(identity->env, root, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct folder folder = {.dir = dir};
        if (parse_name(names.items[i], &folder))
            VEC_PUSH(out, folder);
        else
            log_warn("ignoring %s/%s, which is not a replica's folder", root, names.items[i]);
    }
    return NULL;
}

static int by_tablet_newest_first(const void *a, const void *b) {
    const struct folder *x = a, *y = b;
    int order = slice_compare(id_slice(&x->tablet), id_slice(&y->tablet));
    return order ? order : COMPARE(y->generation, x->generation);
}

enum contents { HOLDS_NOTHING, HOLDS_FILES, HOLDS_MANIFEST };

static struct error *examine(const struct identity *identity, struct folder folder,
                             enum contents *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    char *path AUTO_FREE = folder_path(identity, folder);
    struct names names;
    TRY(env_list_dir(identity->env, path, &arena, &names));
    *out = HOLDS_NOTHING;
    for (size_t i = 0; i < names.count && *out != HOLDS_MANIFEST; i++)
        if (strcmp(names.items[i], MANIFEST_NAME ".new") != 0)
            *out = strcmp(names.items[i], MANIFEST_NAME) == 0 ? HOLDS_MANIFEST : HOLDS_FILES;
    return NULL;
}

/* A tablet's last folder is kept even if its manifest is gone. It then fails to open, and says so:
 * its files may be all that is left of something. If it was being deleted, the master asks again.
 */
struct error *folders_recover(const struct identity *identity, folder_list *out) {
    for (size_t dir = 0; dir < identity->dir_count; dir++) {
        char *root AUTO_FREE = xformat("%s/tablets", identity->dirs[dir]);
        TRY(files_make_dirs(identity->env, root));
        TRY(list_folders(identity, dir, out));
    }
    if (out->count == 0) return NULL;
    qsort(out->items, out->count, sizeof(struct folder), by_tablet_newest_first);

    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        struct folder folder = out->items[i];
        bool superseded = kept > 0 && id_equal(out->items[kept - 1].tablet, folder.tablet);
        bool last = i + 1 == out->count || !id_equal(out->items[i + 1].tablet, folder.tablet);
        enum contents contents = HOLDS_NOTHING;
        if (!superseded) TRY(examine(identity, folder, &contents));
        if (contents == HOLDS_MANIFEST || (contents == HOLDS_FILES && last)) {
            out->items[kept++] = folder;
            continue;
        }
        char *path AUTO_FREE = folder_path(identity, folder);
        TRY(files_remove_dir(identity->env, path));
    }
    out->count = kept;
    return NULL;
}

struct error *folders_clear(const struct identity *identity, struct id tablet) {
    folder_list found = {0};
    struct error *err = NULL;
    for (size_t dir = 0; dir < identity->dir_count && !err; dir++)
        err = list_folders(identity, dir, &found);
    for (size_t i = 0; i < found.count && !err; i++) {
        if (!id_equal(found.items[i].tablet, tablet)) continue;
        char *path AUTO_FREE = folder_path(identity, found.items[i]);
        err = files_remove_dir(identity->env, path);
    }
    VEC_RELEASE(&found);
    return err;
}

static struct error *room_per_replica(const struct identity *identity, size_t dir, uint64_t *room) {
    folder_list present = {0};
    struct error *err = list_folders(identity, dir, &present);
    if (!err) err = env_free_space(identity->env, identity->dirs[dir], room);
    *room = err ? 0 : *room / (present.count + 1);
    VEC_RELEASE(&present);
    return err;
}

/* Free space alone would send a whole new table to one folder, since its replicas start empty. */
struct error *folders_choose(const struct identity *identity, size_t *dir) {
    uint64_t most = 0;
    size_t first = env_random(identity->env) % identity->dir_count; /* Spreads ties. */
    for (size_t i = 0; i < identity->dir_count; i++) {
        size_t candidate = (first + i) % identity->dir_count;
        uint64_t room;
        log_failure(LOG_WARN, room_per_replica(identity, candidate, &room),
                    "passing over a data folder");
        if (room <= most) continue;
        most = room;
        *dir = candidate;
    }
    return most ? NULL : error_new(ERR_NO_SPACE, "no data folder has free space");
}
