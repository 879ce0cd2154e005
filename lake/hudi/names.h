/* names.h: what a Hudi table's files are called. Readers learn most of a table from these alone.
 *
 *     FILEID_TASK-ROUND-MS_INSTANT.parquet        a base file
 *     .FILEID_BASEINSTANT.log.N_TASK-ROUND-MS     the Nth log of that base file
 *     .hoodie/INSTANT.ACTION[.STATE]              the timeline
 *     .hoodie/.temp/INSTANT-TASK-N                what a task sorts through
 *
 * FILEID is a group's id as a UUID, then "-0". INSTANT is a wall time, as yyyyMMddHHmmssSSS in UTC.
 * MS is the last nine digits of the round's, so that a number alone claims no file.
 * Threads: any. */
#pragma once

#include "lake/task.h"

#define HUDI_TIMELINE ".hoodie"

enum { HUDI_INSTANT_SIZE = 17 };

struct hudi_instant {
    char text[HUDI_INSTANT_SIZE + 1];
};

struct hudi_file_id {
    char text[39];
};

struct hudi_instant hudi_instant_of(uint64_t wall_ms);
struct hudi_instant hudi_base_instant(const struct file_group *group);
struct hudi_file_id hudi_file_id_of(struct id group);

const char *hudi_base_path(const struct lake_task *task, struct id group, struct arena *arena);
/* Of the log that would follow those that the group has. */
const char *hudi_log_path(const struct lake_task *task, const struct file_group *group,
                          struct arena *arena);
const char *hudi_scratch_prefix(const struct lake_task *task, struct arena *arena);
bool hudi_is_scratch(const char *path);
bool hudi_is_of_round(const char *path, const struct round *round);

/* The numbers are those of an instant's files, in the order in which they are made. */
enum hudi_stage { HUDI_REQUESTED, HUDI_INFLIGHT, HUDI_COMPLETED };

enum hudi_action {
    HUDI_DELTACOMMIT,
    HUDI_COMPACTION, /* Once completed, it is called a commit. */
    HUDI_REPLACECOMMIT,
    HUDI_CLEAN,
    HUDI_ROLLBACK,
};

/* The one under which a round is begun. */
enum hudi_action hudi_action_of(enum round_kind kind);
const char *hudi_action_name(enum hudi_action action, enum hudi_stage stage);

struct hudi_timeline_path {
    char text[64];
};

struct hudi_timeline_path hudi_timeline_path_of(uint64_t wall_ms, enum hudi_action action,
                                                enum hudi_stage stage);
