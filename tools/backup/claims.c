/*     claim:  when it was renewed, in microseconds (u64) | pid space (u64) | pid (u32) */
#include "tools/backup/claims.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/timestamp.h"

enum { MAX_CLAIM_BYTES = 4 * KIB };

#define SILENCE_US (UINT64_C(15) * CLAIM_RENEWAL_MS * 1000)

/* The same for two processes only if they mean the same by a pid. 0 if it cannot be told. */
static uint64_t pid_space(void) {
    char boot[64];
    struct stat space;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file) return 0;
    size_t size = fread(boot, 1, sizeof boot, file);
    fclose(file);
    if (size == 0 || stat("/proc/self/ns/pid", &space) != 0) return 0;
    return checksum_seeded(slice_of(boot, size), space.st_ino);
}

struct error *claim_renew(const struct archive *archive, uint64_t id) {
    struct buffer claim CLEANUP(buffer_release) = {0};
    put_u64le(&claim, env_wall_us(archive->env));
    put_u64le(&claim, pid_space());
    put_u32le(&claim, (uint32_t)getpid());
    return objects_put(archive->objects, archive_claim_path(id).text, buffer_slice(&claim));
}

struct error *claim_begin(const struct archive *archive, uint64_t *id) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct backup_ids claims, manifests;
    TRY(archive_list_claims(archive, &arena, &claims));
    TRY(archive_list_manifests(archive, &arena, &manifests));
    uint64_t newest =
        MAX(claims.count ? claims.items[0] : 0, manifests.count ? manifests.items[0] : 0);
    if (backup_number(newest) == UINT32_MAX)
        return error_new(ERR_INVALID, "%s has a backup with the highest number; use another place",
                         archive->location);
    *id = (uint64_t)(backup_number(newest) + 1) << 32 | (uint32_t)env_random(archive->env);
    return claim_renew(archive, *id);
}

struct error *claim_end(const struct archive *archive, uint64_t id) {
    return objects_remove(archive->objects, archive_claim_path(id).text);
}

static bool is_alive(struct slice claim, uint64_t now_us) {
    struct reader in = {.rest = claim};
    uint64_t renewed_us = read_u64le(&in);
    uint64_t space = read_u64le(&in);
    pid_t pid = (pid_t)read_u32le(&in);
    if (in.overrun || pid <= 0) return false;
    if (space && space == pid_space() && kill(pid, 0) != 0 && errno == ESRCH) return false;
    return now_us - MIN(now_us, renewed_us) < SILENCE_US;
}

struct error *claims_survey(const struct archive *archive, struct arena *arena,
                            struct census *out) {
    struct buffer claim CLEANUP(buffer_release) = {0};
    struct backup_ids all;
    TRY(archive_list_claims(archive, arena, &all));
    *out = (struct census){{ARENA_NEW(arena, uint64_t, all.count), 0},
                           {ARENA_NEW(arena, uint64_t, all.count), 0}};
    for (size_t i = 0; i < all.count; i++) {
        struct error *err = objects_get(archive->objects, archive_claim_path(all.items[i]).text,
                                        MAX_CLAIM_BYTES, &claim);
        if (err && err->code != ERR_NOT_FOUND && err->code != ERR_CORRUPT) return err;
        bool alive = !err && is_alive(buffer_slice(&claim), env_wall_us(archive->env));
        struct backup_ids *ids = alive ? &out->running : &out->dead;
        if (!error_is(err, ERR_NOT_FOUND)) ids->items[ids->count++] = all.items[i];
        error_free(err);
    }
    return NULL;
}

struct error *claims_bury(const struct archive *archive, struct backup_ids ids) {
    for (size_t i = 0; i < ids.count; i++) {
        struct manifest tombstone = {.id = ids.items[i],
                                     .as_of = timestamp_from_us(env_wall_us(archive->env))};
        struct error *err = archive_commit(archive, &tombstone);
        if (err && err->code != ERR_EXISTS) return err;
        error_free(err);
    }
    return NULL;
}
