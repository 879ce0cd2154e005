/* archive.h: a place that holds backups. No name in it comes from a user.
 *
 *     backups/<id>                a manifest. To create it completes the backup, in one step
 *     data/<id>-<serial>.parquet  rows, which that backup wrote and later ones may need too
 *     running/<id>                the claim of a backup that has begun: see claims.h
 *
 * Other files are neither read nor removed. Threads: one at a time for each handle. */
#pragma once

#include "lake/store/objects.h"
#include "tools/backup/manifest.h"

/* Zero is closed. */
struct archive {
    struct env *env;
    const char *location;
    struct objects *objects;
};

/* Borrows all, and takes a location from objects_location. cancelled may be NULL. */
MUST_USE struct error *archive_open(struct archive *archive, struct env *env, const char *location,
                                    const atomic_bool *cancelled);
void archive_close(struct archive *archive);

struct archive_path {
    char text[80];
};

struct archive_path archive_manifest_path(uint64_t id);
struct archive_path archive_claim_path(uint64_t id);
struct archive_path archive_file_path(const struct stored_file *file);

/* Newest first. */
struct backup_ids {
    uint64_t *items;
    size_t count;
};

bool backup_ids_have(struct backup_ids ids, uint64_t id);
/* Tombstones are among the first. */
MUST_USE struct error *archive_list_manifests(const struct archive *archive, struct arena *arena,
                                              struct backup_ids *out);
MUST_USE struct error *archive_list_claims(const struct archive *archive, struct arena *arena,
                                           struct backup_ids *out);
/* The paths of all data files, sorted. */
MUST_USE struct error *archive_list_files(const struct archive *archive, struct arena *arena,
                                          struct names *out);
bool archive_paths_have(struct names sorted, const char *path);

/* Fails as backup_manifest_decode does, and names the file. Release out either way. */
MUST_USE struct error *archive_read(const struct archive *archive, uint64_t id,
                                    struct manifest *out);
/* ERR_EXISTS if the id has another manifest. After any other error it may be there or not. */
MUST_USE struct error *archive_commit(const struct archive *archive,
                                      const struct manifest *manifest);
