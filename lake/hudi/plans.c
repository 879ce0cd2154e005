#include "lake/hudi/plans.h"

#include "lake/avro/avro.h"
#include "lake/hudi/model.h"

#define CLEANING_POLICY "KEEP_LATEST_BY_HOURS"

/* clang-format off */
#define SLICE_FIELDS                                                                               \
    FIELD("fileId", TEXT) ","                                                                      \
    FIELD("partitionPath", TEXT) ","                                                               \
    FIELD("dataFilePath", TEXT) ","                                                                \
    FIELD("deltaFilePaths", ARRAY(TEXT))

#define INSTANT_INFO RECORD("HoodieInstantInfo", FIELD("commitTime", TEXT) "," FIELD("action", TEXT))

static const char compaction_schema[] = RECORD("HoodieCompactionPlan",
    FIELD("operations", ARRAY(RECORD("HoodieCompactionOperation",
        SLICE_FIELDS ","
        FIELD("baseInstantTime", TEXT) ","
        FIELD("metrics", MAP(DOUBLE))))) ","
    FIELD("version", INT));

static const char clustering_schema[] = RECORD("HoodieRequestedReplaceMetadata",
    FIELD("operationType", TEXT) ","
    FIELD("clusteringPlan", RECORD("HoodieClusteringPlan",
        FIELD("inputGroups", ARRAY(RECORD("HoodieClusteringGroup",
            FIELD("slices", ARRAY(RECORD("HoodieSliceInfo", SLICE_FIELDS))) ","
            FIELD("metrics", MAP(DOUBLE))))))));

static const char cleaning_plan_schema[] = RECORD("HoodieCleanerPlan",
    FIELD("earliestInstantToRetain", RECORD("HoodieActionInstant",
        FIELD("timestamp", TEXT) ","
        FIELD("action", TEXT) ","
        FIELD("state", TEXT))) ","
    FIELD("lastCompletedCommitTimestamp", TEXT) ","
    FIELD("policy", TEXT) ","
    FIELD("filePathsToBeDeletedPerPartition", MAP(ARRAY(RECORD("HoodieCleanFileInfo",
        FIELD("filePath", TEXT) ","
        FIELD("isBootstrapBaseFile", BOOLEAN))))) ","
    FIELD("version", INT));

static const char cleaning_report_schema[] = RECORD("HoodieCleanMetadata",
    FIELD("startCleanTime", TEXT) ","
    FIELD("timeTakenInMillis", LONG) ","
    FIELD("totalFilesDeleted", INT) ","
    FIELD("earliestCommitToRetain", TEXT) ","
    FIELD("lastCompletedCommitTimestamp", TEXT) ","
    FIELD("partitionMetadata", MAP(RECORD("HoodieCleanPartitionMetadata",
        FIELD("partitionPath", TEXT) ","
        FIELD("policy", TEXT) ","
        FIELD("deletePathPatterns", ARRAY(TEXT)) ","
        FIELD("successDeleteFiles", ARRAY(TEXT)) ","
        FIELD("failedDeleteFiles", ARRAY(TEXT)) ","
        FIELD("isPartitionDeleted", BOOLEAN)))) ","
    FIELD("version", INT));

static const char rollback_plan_schema[] = RECORD("HoodieRollbackPlan",
    FIELD("instantToRollback", INSTANT_INFO) ","
    FIELD("RollbackRequests", ARRAY(RECORD("HoodieRollbackRequest",
        FIELD("partitionPath", TEXT)))));

static const char rollback_report_schema[] = RECORD("HoodieRollbackMetadata",
    FIELD("startRollbackTime", TEXT) ","
    FIELD("timeTakenInMillis", LONG) ","
    FIELD("totalFilesDeleted", INT) ","
    FIELD("commitsRollback", ARRAY(TEXT)) ","
    FIELD("partitionMetadata", MAP(RECORD("HoodieRollbackPartitionMetadata",
        FIELD("partitionPath", TEXT) ","
        FIELD("successDeleteFiles", ARRAY(TEXT)) ","
        FIELD("failedDeleteFiles", ARRAY(TEXT))))) ","
    FIELD("instantsRollback", ARRAY(INSTANT_INFO)));
/* clang-format on */

/* Releases record. */
static void put_container(struct buffer *out, const char *schema, struct buffer *record) {
    avro_container_write(out, schema, NULL, 0, buffer_slice(record), 1);
    buffer_release(record);
}

static void put_instant(struct buffer *out, uint64_t wall_ms) {
    avro_put_text(out, hudi_instant_of(wall_ms).text);
}

static void put_path(struct buffer *out, const char *folder, const char *name) {
    struct buffer path CLEANUP(buffer_release) = {0};
    buffer_format(&path, "%s%s%s", folder, *folder ? "/" : "", name);
    avro_put_bytes(out, buffer_slice(&path));
}

/* Compaction and clustering */

static const struct file_group *group_of(const struct lake_state *state,
                                         const struct lake_plan *plan, size_t index) {
    const struct file_group *group =
        lake_state_find_group(state, plan->tablet, plan->groups[index]);
    CHECK(group);
    return group;
}

static void put_slice(struct buffer *out, const struct file_group *group, const char *folder) {
    avro_put_text(out, hudi_file_id_of(group->id).text);
    avro_put_text(out, "");
    put_path(out, folder, group->base.path);
    avro_put_count(out, group->amendment_count);
    for (size_t i = 0; i < group->amendment_count; i++)
        put_path(out, folder, group->amendments[i].path);
    avro_put_end(out);
}

static void put_metrics(struct buffer *out, const struct lake_state *state,
                        const struct lake_plan *plan) {
    double logs = 0, base_bytes = 0, bytes = 0, mib = MIB;
    for (size_t i = 0; i < plan->group_count; i++) {
        const struct file_group *group = group_of(state, plan, i);
        logs += (double)group->amendment_count;
        base_bytes += (double)group->base.bytes;
        bytes += (double)file_group_bytes(group);
    }
    const struct {
        const char *name;
        double value;
    } metrics[] = {
        {"TOTAL_LOG_FILES", logs},
        {"TOTAL_LOG_FILES_SIZE", bytes - base_bytes},
        {"TOTAL_IO_READ_MB", bytes / mib},
        {"TOTAL_IO_WRITE_MB", base_bytes / mib},
        {"TOTAL_IO_MB", (bytes + base_bytes) / mib},
    };
    avro_put_count(out, COUNT_OF(metrics));
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        avro_put_text(out, metrics[i].name);
        put_bytes(out, slice_of(&metrics[i].value, sizeof(double)));
    }
    avro_put_end(out);
}

static void put_operation(struct buffer *out, const struct lake_state *state,
                          const struct lake_plan *plan) {
    if (plan->kind == ROUND_COMPACT) {
        put_slice(out, group_of(state, plan, 0), "");
        avro_put_text(out, hudi_base_instant(group_of(state, plan, 0)).text);
    } else {
        avro_put_count(out, plan->group_count);
        for (size_t i = 0; i < plan->group_count; i++)
            put_slice(out, group_of(state, plan, i), state->location);
        avro_put_end(out);
    }
    put_metrics(out, state, plan);
}

static void put_operations(struct buffer *out, const struct lake_state *state, enum round_kind kind,
                           size_t plan_count) {
    VEC_EACH (plan, &state->plans) {
        if (plan->kind != kind || plan_count == 0) continue;
        plan_count--;
        avro_put_count(out, 1);
        put_operation(out, state, plan);
    }
    avro_put_end(out);
}

void hudi_service_plan(const struct lake_state *state, enum round_kind kind, size_t plan_count,
                       struct buffer *out) {
    struct buffer record = {0};
    if (kind == ROUND_COMPACT) {
        put_operations(&record, state, kind, plan_count);
        avro_put_long(&record, 2); /* The version whose paths are bare names. */
        put_container(out, compaction_schema, &record);
    } else if (kind == ROUND_MERGE || kind == ROUND_CLUSTER) {
        avro_put_text(&record, "CLUSTER");
        put_operations(&record, state, kind, plan_count);
        put_container(out, clustering_schema, &record);
    }
}

/* Cleaning */

void hudi_cleaning_plan(const struct lake_state *state, struct buffer *out) {
    const struct round *oldest = &state->commits.items[0];
    struct buffer record = {0};
    put_instant(&record, oldest->wall_ms);
    avro_put_text(&record, hudi_action_name(hudi_action_of(oldest->kind), HUDI_COMPLETED));
    avro_put_text(&record, "COMPLETED");
    put_instant(&record, VEC_LAST(&state->commits).wall_ms);
    avro_put_text(&record, CLEANING_POLICY);
    avro_put_count(&record, 1);
    avro_put_text(&record, "");
    avro_put_count(&record, state->doomed.count);
    VEC_EACH (path, &state->doomed) {
        put_path(&record, state->location, *path);
        put_u8(&record, false);
    }
    avro_put_end(&record);
    avro_put_end(&record);
    avro_put_long(&record, 2); /* The version whose paths are whole. */
    put_container(out, cleaning_plan_schema, &record);
}

static void put_doomed(struct buffer *out, const struct lake_state *state) {
    avro_put_count(out, state->doomed.count);
    VEC_EACH (path, &state->doomed) avro_put_text(out, *path);
    avro_put_end(out);
}

void hudi_cleaning_report(const struct lake_state *state, struct buffer *out) {
    struct buffer record = {0};
    put_instant(&record, state->last.wall_ms);
    avro_put_long(&record, 0);
    avro_put_long(&record, (int64_t)state->doomed.count);
    put_instant(&record, state->commits.items[0].wall_ms);
    put_instant(&record, VEC_LAST(&state->commits).wall_ms);
    avro_put_count(&record, 1);
    avro_put_text(&record, "");
    avro_put_text(&record, "");
    avro_put_text(&record, CLEANING_POLICY);
    put_doomed(&record, state);
    put_doomed(&record, state);
    avro_put_end(&record);
    put_u8(&record, false);
    avro_put_end(&record);
    avro_put_long(&record, 2); /* The version whose paths are bare names. */
    put_container(out, cleaning_report_schema, &record);
}

/* Rollback. The round's files are gone by then, so these name none. */

static void put_instant_info(struct buffer *out, const struct round *round) {
    put_instant(out, round->wall_ms);
    avro_put_text(out, hudi_action_name(hudi_action_of(round->kind), HUDI_INFLIGHT));
}

void hudi_rollback_plan(const struct round *abandoned, struct buffer *out) {
    struct buffer record = {0};
    put_instant_info(&record, abandoned);
    avro_put_end(&record);
    put_container(out, rollback_plan_schema, &record);
}

void hudi_rollback_report(const struct round *abandoned, uint64_t wall_ms, struct buffer *out) {
    struct buffer record = {0};
    put_instant(&record, wall_ms);
    avro_put_long(&record, 0);
    avro_put_long(&record, 0);
    avro_put_count(&record, 1);
    put_instant(&record, abandoned->wall_ms);
    avro_put_end(&record);
    avro_put_end(&record);
    avro_put_count(&record, 1);
    put_instant_info(&record, abandoned);
    avro_put_end(&record);
    put_container(out, rollback_report_schema, &record);
}
