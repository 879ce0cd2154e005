#include "lake/hudi/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"

#define BASE_SUFFIX ".parquet"
#define SCRATCH_PREFIX HUDI_TIMELINE "/.temp/"

struct hudi_instant hudi_instant_of(uint64_t wall_ms) {
    struct hudi_instant out = {{0}};
    struct tm utc;
    gmtime_r(&(time_t){(time_t)(wall_ms / 1000)}, &utc);
    size_t size = strftime(out.text, sizeof out.text - 3, "%Y%m%d%H%M%S", &utc);
    snprintf(out.text + size, 4, "%03u", (unsigned)(wall_ms % 1000));
    return out;
}

struct hudi_instant hudi_base_instant(const struct file_group *group) {
    struct hudi_instant out = {{0}};
    size_t size = strlen(group->base.path), tail = HUDI_INSTANT_SIZE + strlen(BASE_SUFFIX);
    if (size >= tail) memcpy(out.text, group->base.path + size - tail, HUDI_INSTANT_SIZE);
    return out;
}

struct hudi_file_id hudi_file_id_of(struct id group) {
    struct hudi_file_id out;
    struct id_text hex = id_format(group);
    snprintf(out.text, sizeof out.text, "%.8s-%.4s-%.4s-%.4s-%.12s-0", hex.text, hex.text + 8,
             hex.text + 12, hex.text + 16, hex.text + 20);
    return out;
}

const char *hudi_base_path(const struct lake_task *task, struct id group, struct arena *arena) {
    return arena_format(arena, "%s_%" PRIu32 "-%" PRIu64 "-0_%s" BASE_SUFFIX,
                        hudi_file_id_of(group).text, task->number, task->round.number,
                        hudi_instant_of(task->round.wall_ms).text);
}

const char *hudi_log_path(const struct lake_task *task, const struct file_group *group,
                          struct arena *arena) {
    return arena_format(arena, ".%s_%s.log.%zu_%" PRIu32 "-%" PRIu64 "-0",
                        hudi_file_id_of(group->id).text, hudi_base_instant(group).text,
                        group->amendment_count + 1, task->number, task->round.number);
}

const char *hudi_scratch_prefix(const struct lake_task *task, struct arena *arena) {
    return arena_format(arena, SCRATCH_PREFIX "%s-%" PRIu32 "-",
                        hudi_instant_of(task->round.wall_ms).text, task->number);
}

PRINTF(2, 3) static bool ends_with(const char *path, const char *format, ...) {
    struct buffer suffix CLEANUP(buffer_release) = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&suffix, format, args);
    va_end(args);
    size_t size = strlen(path);
    return size >= suffix.size && memcmp(path + size - suffix.size, suffix.data, suffix.size) == 0;
}

bool hudi_is_of_round(const char *path, const struct round *round) {
    struct slice rest = slice_of_text(path);
    if (slice_skip(&rest, SCRATCH_PREFIX))
        return slice_starts_with(rest, hudi_instant_of(round->wall_ms).text);
    if (strchr(path, '/')) return false;
    if (path[0] == '.')
        return strstr(path, ".log.") && ends_with(path, "-%" PRIu64 "-0", round->number);
    return ends_with(path, "_%s" BASE_SUFFIX, hudi_instant_of(round->wall_ms).text);
}

enum hudi_action hudi_action_of(enum round_kind kind) {
    switch (kind) {
    case ROUND_EXPORT: return HUDI_DELTACOMMIT;
    case ROUND_COMPACT: return HUDI_COMPACTION;
    case ROUND_MERGE:
    case ROUND_CLUSTER: return HUDI_REPLACECOMMIT;
    case ROUND_CLEAN: return HUDI_CLEAN;
    case ROUND_PLAN: break;
    }
    UNREACHABLE();
}

const char *hudi_action_name(enum hudi_action action, enum hudi_stage stage) {
    static const char *const names[] = {
        [HUDI_DELTACOMMIT] = "deltacommit",     [HUDI_COMPACTION] = "compaction",
        [HUDI_REPLACECOMMIT] = "replacecommit", [HUDI_CLEAN] = "clean",
        [HUDI_ROLLBACK] = "rollback",
    };
    return action == HUDI_COMPACTION && stage == HUDI_COMPLETED ? "commit" : names[action];
}

struct hudi_timeline_path hudi_timeline_path_of(uint64_t wall_ms, enum hudi_action action,
                                                enum hudi_stage stage) {
    static const char *const suffixes[] = {
        [HUDI_REQUESTED] = ".requested", [HUDI_INFLIGHT] = ".inflight", [HUDI_COMPLETED] = ""};
    struct hudi_timeline_path out;
    snprintf(out.text, sizeof out.text, HUDI_TIMELINE "/%s.%s%s", hudi_instant_of(wall_ms).text,
             hudi_action_name(action, stage), suffixes[stage]);
    return out;
}
