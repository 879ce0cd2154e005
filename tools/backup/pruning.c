/* A backup that is under way needs files that no manifest may name: its own, and those of a parent
 * that has just been pruned. So a sweep lists, in this order,
 *
 *     the files, the manifests, the claims, the manifests again
 *
 * and goes on only if no claim is alive and the two lists agree. A backup that wrote a listed file,
 * or read a manifest that the first list lacks, had its claim by then. If that is not found alive,
 * the backup has a tombstone, has failed, or has completed and so is in the second list. */
#include "tools/backup/pruning.h"

#include "base/text.h"
#include "base/timestamp.h"

#define TOMBSTONE_US (UINT64_C(7) * 24 * 3600 * 1000000)

/* Counts the backup for each of its tables, and says whether it is among the newest of one. */
static bool count_backup(const struct manifest *manifest, uint64_t newest, struct map *counts,
                         struct arena *arena) {
    bool kept = false;
    VEC_EACH (table, &manifest->tables) {
        struct slice name = slice_of_text(table_image_name(table));
        uint64_t *count = map_get(counts, name) ?: ARENA_NEW(arena, uint64_t, 1);
        map_put(counts, name, count);
        kept |= ++*count <= newest;
    }
    return kept;
}

struct error *prune_plan(const struct archive *archive, struct retention retention,
                         struct arena *arena, struct backup_ids *backups,
                         struct backup_ids *tombstones) {
    struct map counts CLEANUP(map_release) = {0};
    struct backup_ids all;
    TRY(archive_list_manifests(archive, arena, &all));
    *backups = (struct backup_ids){ARENA_NEW(arena, uint64_t, all.count), 0};
    *tombstones = (struct backup_ids){ARENA_NEW(arena, uint64_t, all.count), 0};
    for (size_t i = 0; i < all.count; i++) {
        struct manifest manifest CLEANUP(backup_manifest_release);
        TRY(archive_read(archive, all.items[i], &manifest));
        uint64_t as_of_us = timestamp_to_us(manifest.as_of);
        if (manifest.tables.count == 0) {
            if (as_of_us + TOMBSTONE_US < env_wall_us(archive->env))
                tombstones->items[tombstones->count++] = manifest.id;
        } else if (!count_backup(&manifest, retention.newest, &counts, arena) &&
                   as_of_us < retention.from_us) {
            backups->items[backups->count++] = manifest.id;
        }
    }
    return NULL;
}

static struct error *spare_files_of(const struct archive *archive, uint64_t id,
                                    struct map *needless) {
    struct manifest manifest CLEANUP(backup_manifest_release);
    TRY(archive_read(archive, id, &manifest));
    VEC_EACH (table, &manifest.tables)
        for (size_t i = 0; i < table->tablet_count; i++)
            VEC_EACH (file, &table->tablets[i].files)
                map_remove(needless, slice_of_text(archive_file_path(file).text));
    return NULL;
}

static struct error *remove_needless(const struct archive *archive, struct names files,
                                     struct backup_ids manifests, size_t *removed) {
    struct map needless CLEANUP(map_release) = {0};
    for (size_t i = 0; i < files.count; i++)
        map_put(&needless, slice_of_text(files.items[i]), (void *)files.items[i]);
    for (size_t i = 0; i < manifests.count; i++)
        TRY(spare_files_of(archive, manifests.items[i], &needless));
    MAP_EACH (entry, &needless) {
        TRY(objects_remove(archive->objects, entry->value));
        ++*removed;
    }
    return NULL;
}

static bool are_same(struct backup_ids a, struct backup_ids b) {
    return slice_equal(slice_of(a.items, a.count * sizeof *a.items),
                       slice_of(b.items, b.count * sizeof *b.items));
}

static struct error *bury_the_dead(const struct archive *archive, struct arena *arena,
                                   struct census *census) {
    TRY(claims_survey(archive, arena, census));
    return claims_bury(archive, census->dead);
}

struct error *archive_sweep(const struct archive *archive, struct sweeping *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct census census;
    struct names files;
    struct backup_ids manifests, again;
    *out = (struct sweeping){0};
    TRY(bury_the_dead(archive, &arena, &census)); /* So that their tombstones are in both lists. */
    TRY(archive_list_files(archive, &arena, &files));
    TRY(archive_list_manifests(archive, &arena, &manifests));
    TRY(bury_the_dead(archive, &arena, &census));
    TRY(archive_list_manifests(archive, &arena, &again));
    out->deferred = census.running.count || !are_same(manifests, again);
    if (out->deferred) return NULL;

    /* In S3 a backup leaves no drafts, and uploads under the same prefix would be another's. */
    if (!slice_starts_with(slice_of_text(archive->location), "s3:"))
        TRY(objects_tidy(archive->objects));
    TRY(remove_needless(archive, files, manifests, &out->files));
    for (size_t i = 0; i < census.dead.count; i++) TRY(claim_end(archive, census.dead.items[i]));
    return NULL;
}
