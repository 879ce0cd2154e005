#include "lake/iceberg/names.h"

#include <inttypes.h>
#include <stdio.h>

#define ROUND "%08" PRIu64 "-%" PRIu64 "-"
#define ROUND_ARGS(round) (round)->number, (round)->wall_ms
#define TASK "data/" ROUND "%05" PRIu32 "-"

const char *data_path(const struct lake_task *task, size_t index, struct arena *arena) {
    return arena_format(arena, TASK "%zu.parquet", ROUND_ARGS(&task->round), task->number, index);
}

const char *deletes_path(const struct lake_task *task, size_t index, struct arena *arena) {
    return arena_format(arena, TASK "%zu-deletes.parquet", ROUND_ARGS(&task->round), task->number,
                        index);
}

const char *scratch_prefix(const struct lake_task *task, struct arena *arena) {
    return arena_format(arena, TASK "scratch-", ROUND_ARGS(&task->round), task->number);
}

const char *manifest_path(const struct round *round, size_t index, struct arena *arena) {
    return arena_format(arena, "metadata/" ROUND "manifest-%zu.avro", ROUND_ARGS(round), index);
}

const char *manifest_list_path(const struct round *round, struct arena *arena) {
    return arena_format(arena, "metadata/" ROUND "snapshot.avro", ROUND_ARGS(round));
}

const char *version_path(uint64_t version, struct arena *arena) {
    return arena_format(arena, "metadata/v%" PRIu64 ".metadata.json", version);
}

uint64_t version_of_path(const char *path) {
    static const char prefix[] = "metadata/v";
    if (strncmp(path, prefix, strlen(prefix)) != 0) return 0;
    uint64_t version = strtoull(path + strlen(prefix), NULL, 10);
    struct arena arena CLEANUP(arena_release) = {0};
    return strcmp(path, version_path(version, &arena)) == 0 ? version : 0;
}

bool path_is_of_round(const char *path, const struct round *round) {
    static const char *const folders[] = {"data", "metadata"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char prefix[64];
        snprintf(prefix, sizeof prefix, "%s/" ROUND, folders[i], ROUND_ARGS(round));
        if (strncmp(path, prefix, strlen(prefix)) == 0) return true;
    }
    return false;
}

const char *full_path(const char *location, const char *path, struct arena *arena) {
    return arena_format(arena, "%s/%s", location, path);
}
