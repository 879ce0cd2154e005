/* segments.c: the log's files. "<number>-<salt>.wal" is a segment, and "<number>.spare" is one that
 * is retired and waits to be written over, or one that is not yet complete. */
#include <inttypes.h>

#include "base/log.h"
#include "raft/log/state.h"

#define SEGMENT_NAME "%010" PRIu32 "-%016" PRIx64 ".wal"
#define SPARE_SUFFIX ".spare"

enum { MAX_SPARES = 4 };

char *wal_segment_path(const struct wal *wal, const struct segment *segment) {
    return xformat("%s/" SEGMENT_NAME, wal->dir, segment->number, segment->salt);
}

char *wal_spare_path(const struct wal *wal, uint32_t number) {
    return xformat("%s/%010" PRIu32 SPARE_SUFFIX, wal->dir, number);
}

static bool parse_name(const char *name, struct segment *out) {
    char *rest = NULL;
    *out = (struct segment){.number = (uint32_t)strtoul(name, &rest, 10)};
    if (*rest != '-' || out->number == 0) return false;
    out->salt = strtoull(rest + 1, NULL, 16);
    char *expected AUTO_FREE = xformat(SEGMENT_NAME, out->number, out->salt);
    return strcmp(name, expected) == 0;
}

struct error *wal_find_segments(struct wal *wal) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names = {0};
    TRY(env_list_dir(wal->env, wal->dir, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i], *suffix = strrchr(name, '.');
        struct segment segment;
        if (parse_name(name, &segment)) {
            if (wal_segment(wal, segment.number))
                return error_new(ERR_CORRUPT, "two segments have the number %u", segment.number);
            VEC_PUSH(&wal->segments, segment);
        } else if (suffix && strcmp(suffix, SPARE_SUFFIX) == 0) {
            TRY(env_remove(wal->env, arena_format(&arena, "%s/%s", wal->dir, name)));
        }
    }
    return NULL;
}

struct segment *wal_segment(struct wal *wal, uint32_t number) {
    for (size_t i = wal->segments.count; i > 0 && wal->segments.items[i - 1].number >= number; i--)
        if (wal->segments.items[i - 1].number == number) return &wal->segments.items[i - 1];
    return NULL;
}

/* Trimming. It has a job of its own, because deleting a large file would stall the writer. */

static bool oldest_is_unneeded(const struct wal *wal) {
    const struct segment *oldest = wal->segments.items;
    return oldest->number < wal->needed_from && oldest->readers == 0;
}

static size_t spares_wanted(const struct wal *wal) {
    return wal_is_scarce(wal) ? 0 : MAX_SPARES;
}

bool wal_take_spare(struct wal *wal, uint32_t *number) {
    LOCK_SCOPE(&wal->mutex);
    if (wal->spares.count == 0) return false;
    *number = wal->spares.items[--wal->spares.count];
    return true;
}

static bool take_unneeded(struct wal *wal, struct segment *out, bool *reuse) {
    LOCK_SCOPE(&wal->mutex);
    wal->trimming = oldest_is_unneeded(wal);
    if (!wal->trimming) return false;
    *out = wal->segments.items[0];
    *reuse = wal->spares.count < spares_wanted(wal) && out->size <= 2 * wal->options.segment_size;
    VEC_ERASE(&wal->segments, 0, 1);
    wal->counts.segments_trimmed++;
    return true;
}

static struct error *retire(struct wal *wal, const struct segment *segment, bool reuse) {
    char *path AUTO_FREE = wal_segment_path(wal, segment);
    char *spare AUTO_FREE = wal_spare_path(wal, segment->number);
    if (!reuse) return env_remove(wal->env, path);
    /* Unsynced, the old name could come back after a crash, on bytes that look damaged. */
    TRY(env_rename(wal->env, path, spare));
    TRY(env_sync_dir(wal->env, wal->dir));
    LOCK_SCOPE(&wal->mutex);
    VEC_PUSH(&wal->spares, segment->number);
    return NULL;
}

/* A segment that could not be deleted is harmless, and the next start finds it again. */
static struct error *trim(void *arg) {
    struct wal *wal = arg;
    for (uint32_t spare; wal_is_scarce(wal) && wal_take_spare(wal, &spare);) {
        char *path AUTO_FREE = wal_spare_path(wal, spare);
        log_failure(LOG_WARN, env_remove(wal->env, path),
                    "could not trim the log, so it takes more space; check its disk");
    }
    struct segment segment;
    for (bool reuse; take_unneeded(wal, &segment, &reuse);)
        log_failure(LOG_WARN, retire(wal, &segment, reuse),
                    "could not trim the log, so it takes more space; check its disk");
    /* A file system need not give the space to others until the removals are durable. */
    if (wal_is_scarce(wal))
        log_failure(LOG_WARN, env_sync_dir(wal->env, wal->dir),
                    "could not trim the log, so it takes more space; check its disk");
    return NULL;
}

static void trimmed(void *arg UNUSED, struct error *err UNUSED) {
}

void wal_trim_soon(struct wal *wal, struct env *env) {
    mutex_lock(&wal->mutex);
    bool start =
        !wal->trimming && (oldest_is_unneeded(wal) || wal->spares.count > spares_wanted(wal));
    wal->trimming |= start;
    mutex_unlock(&wal->mutex);
    if (start) env_work(env, LANE_BACKGROUND, trim, trimmed, wal);
}

size_t wal_pins(struct wal *wal, struct arena *arena, struct wal_pin **pins) {
    LOCK_SCOPE(&wal->mutex);
    *pins = NULL;
    size_t first_kept = wal->segments.count - 1;
    uint64_t target_size = wal_is_scarce(wal) ? 0 : wal->options.target_size;
    for (uint64_t size = VEC_LAST(&wal->segments).size; first_kept > 0; first_kept--) {
        size += wal->segments.items[first_kept - 1].size;
        if (size > target_size) break;
    }
    while (first_kept + 1 < wal->segments.count &&
           wal->segments.items[first_kept].number <= wal->rotten)
        first_kept++;
    if (first_kept == 0) return 0;

    uint64_t limit = place_at(wal->segments.items[first_kept].number, 0);
    size_t count = 0;
    *pins = ARENA_NEW(arena, struct wal_pin, map_count(&wal->ledger.groups));
    MAP_EACH (entry, &wal->ledger.groups) {
        const struct ledger_group *group = entry->value;
        size_t old = ledger_count_before(group, limit);
        size_t rotten = MIN(old, ledger_count_before(group, place_at(wal->rotten + 1, 0)));
        if (old)
            (*pins)[count++] = (struct wal_pin){group->replica.group,
                                                group->base.index + (rotten ?: old), rotten > 0};
    }
    return count;
}
