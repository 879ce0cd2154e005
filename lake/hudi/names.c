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

struct mark {
    char text[40];
};

/* All that a log's name says of its round. Hudi takes each part for a 32-bit integer. */
static struct mark mark_of(const struct round *round) {
    struct mark out;
    snprintf(out.text, sizeof out.text, "-%" PRIu64 "-%" PRIu64, round->number,
             round->wall_ms % 1000000000);
    return out;
}

const char *hudi_base_path(const struct lake_task *task, struct id group, struct arena *arena) {
    return arena_format(arena, "%s_%" PRIu32 "%s_%s" BASE_SUFFIX, hudi_file_id_of(group).text,
                        task->number, mark_of(&task->round).text,
                        hudi_instant_of(task->round.wall_ms).text);
}

const char *hudi_log_path(const struct lake_task *task, const struct file_group *group,
                          struct arena *arena) {
    return arena_format(arena, ".%s_%s.log.%zu_%" PRIu32 "%s", hudi_file_id_of(group->id).text,
                        hudi_base_instant(group).text, group->amendment_count + 1, task->number,
                        mark_of(&task->round).text);
}

const char *hudi_scratch_prefix(const struct lake_task *task, struct arena *arena) {
    return arena_format(arena, SCRATCH_PREFIX "%s-%" PRIu32 "-",
                        hudi_instant_of(task->round.wall_ms).text, task->number);
}

static bool ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), tail = strlen(suffix);
    return size >= tail && strcmp(text + size - tail, suffix) == 0;
}

bool hudi_is_scratch(const char *path) {
    return slice_starts_with(slice_of_text(path), SCRATCH_PREFIX);
}

bool hudi_is_of_round(const char *path, const struct round *round) {
    struct slice rest = slice_of_text(path);
    if (slice_skip(&rest, SCRATCH_PREFIX))
        return slice_starts_with(rest, hudi_instant_of(round->wall_ms).text);
    if (strchr(path, '/')) return false;
    if (path[0] == '.') return strstr(path, ".log.") && ends_with(path, mark_of(round).text);
    return ends_with(path, BASE_SUFFIX) && strstr(path, hudi_instant_of(round->wall_ms).text);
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
