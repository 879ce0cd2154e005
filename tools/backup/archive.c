#include "tools/backup/archive.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define MANIFESTS "backups"
#define CLAIMS "running"
#define FILES "data"

struct error *archive_open(struct archive *archive, struct env *env, const char *location,
                           const atomic_bool *cancelled) {
    *archive = (struct archive){env, location, NULL};
    return objects_open(env, location, cancelled, &archive->objects);
}

void archive_close(struct archive *archive) {
    objects_close(archive->objects);
    archive->objects = NULL;
}

/* Names */

static struct archive_path path_in(const char *folder, uint64_t id) {
    struct archive_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, backup_id_format(id).text);
    return path;
}

struct archive_path archive_manifest_path(uint64_t id) {
    return path_in(MANIFESTS, id);
}

struct archive_path archive_claim_path(uint64_t id) {
    return path_in(CLAIMS, id);
}

struct archive_path archive_file_path(const struct stored_file *file) {
    struct archive_path path;
    snprintf(path.text, sizeof path.text, FILES "/%s-%" PRIu64 ".parquet",
             backup_id_format(file->backup).text, file->serial);
    return path;
}

static bool is_file_path(const char *path) {
    const char *name = path + strlen(FILES "/"), *dash = strrchr(name, '-');
    struct stored_file file = {.serial = dash ? strtoull(dash + 1, NULL, 10) : 0};
    return dash && backup_id_parse(slice_of(name, (size_t)(dash - name)), &file.backup) &&
           strcmp(path, archive_file_path(&file).text) == 0;
}

/* Listing */

static int newest_first(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

bool backup_ids_have(struct backup_ids ids, uint64_t id) {
    return ids.count && bsearch(&id, ids.items, ids.count, sizeof id, newest_first);
}

static struct error *list_ids(const struct archive *archive, const char *folder,
                              struct arena *arena, struct backup_ids *out) {
    struct names paths;
    TRY(objects_list(archive->objects, folder, LIST_SHALLOW, arena, &paths));
    *out = (struct backup_ids){ARENA_NEW(arena, uint64_t, paths.count), 0};
    for (size_t i = 0; i < paths.count; i++)
        out->count += backup_id_parse(slice_of_text(paths.items[i] + strlen(folder) + 1),
                                      &out->items[out->count]);
    if (out->count) qsort(out->items, out->count, sizeof *out->items, newest_first);
    return NULL;
}

struct error *archive_list_manifests(const struct archive *archive, struct arena *arena,
                                     struct backup_ids *out) {
    return list_ids(archive, MANIFESTS, arena, out);
}

struct error *archive_list_claims(const struct archive *archive, struct arena *arena,
                                  struct backup_ids *out) {
    return list_ids(archive, CLAIMS, arena, out);
}

struct error *archive_list_files(const struct archive *archive, struct arena *arena,
                                 struct names *out) {
    TRY(objects_list(archive->objects, FILES, LIST_SHALLOW, arena, out));
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++)
        if (is_file_path(out->items[i])) out->items[kept++] = out->items[i];
    out->count = kept;
    return NULL;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool archive_paths_have(struct names sorted, const char *path) {
    return sorted.count && bsearch(&path, sorted.items, sorted.count, sizeof path, compare_paths);
}

/* Manifests */

struct error *archive_read(const struct archive *archive, uint64_t id, struct manifest *out) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct archive_path path = archive_manifest_path(id);
    *out = (struct manifest){0};
    TRY(objects_get(archive->objects, path.text, MANIFEST_MAX_BYTES, &bytes));
    struct error *err = backup_manifest_decode(buffer_slice(&bytes), out);
    if (!err && out->id != id)
        err = error_new(ERR_CORRUPT, "it is that of backup %s", backup_id_format(out->id).text);
    return error_wrap(err, "%s/%s %s", archive->location, path.text,
                      error_is(err, ERR_CORRUPT) ? "is damaged" : "cannot be read");
}

struct error *archive_commit(const struct archive *archive, const struct manifest *manifest) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    backup_manifest_encode(manifest, &bytes);
    if (bytes.size > MANIFEST_MAX_BYTES)
        return error_new(ERR_INVALID, "the backup would need too many files; take one with --full");
    return objects_create(archive->objects, archive_manifest_path(manifest->id).text,
                          buffer_slice(&bytes));
}
