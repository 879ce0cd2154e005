#include "lake/hudi/archive.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/text.h"
#include "lake/avro/avro.h"
#include "lake/hudi/block.h"
#include "lake/hudi/model.h"

enum { MOST_COMMITS = 500 }; /* In one archive. */

/* clang-format off */
#define COMMIT_FIELDS(stat)                                                                        \
    FIELD("operationType", TEXT) ","                                                               \
    FIELD("extraMetadata", MAP(TEXT)) ","                                                          \
    FIELD("partitionToWriteStats", MAP(ARRAY(stat)))

static const char entry_schema[] = RECORD("HoodieArchivedMetaEntry",
    FIELD("commitTime", TEXT) ","
    FIELD("actionType", TEXT) ","
    FIELD("actionState", TEXT) ","
    FIELD("hoodieCommitMetadata", OPTIONAL(RECORD("HoodieCommitMetadata",
        COMMIT_FIELDS(RECORD("HoodieWriteStat",
            FIELD("fileId", TEXT) ","
            FIELD("path", TEXT) ","
            FIELD("partitionPath", TEXT) ","
            FIELD("prevCommit", TEXT) ","
            FIELD("numWrites", LONG) ","
            FIELD("numInserts", LONG) ","
            FIELD("numUpdateWrites", LONG) ","
            FIELD("numDeletes", LONG) ","
            FIELD("totalWriteBytes", LONG) ","
            FIELD("fileSizeInBytes", LONG)))))) ","
    FIELD("hoodieReplaceCommitMetadata", OPTIONAL(RECORD("HoodieReplaceCommitMetadata",
        COMMIT_FIELDS("\"HoodieWriteStat\"") ","
        FIELD("partitionToReplaceFileIds", MAP(ARRAY(TEXT)))))));
/* clang-format on */

/* From a commit's JSON to its entry. What is missing is left empty. */

typedef void put_fn(struct buffer *out, json_t *value);

static void put_text(struct buffer *out, json_t *value) {
    avro_put_text(out, json_string_value(value) ?: "");
}

static void put_array(struct buffer *out, json_t *array, put_fn *put_item) {
    avro_put_count(out, json_array_size(array));
    for (size_t i = 0; i < json_array_size(array); i++) put_item(out, json_array_get(array, i));
    avro_put_end(out);
}

static void put_map(struct buffer *out, json_t *object, put_fn *put_value) {
    avro_put_count(out, json_object_size(object));
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        avro_put_text(out, json_object_iter_key(at));
        put_value(out, json_object_iter_value(at));
    }
    avro_put_end(out);
}

static void put_stat(struct buffer *out, json_t *stat) {
    static const char *const texts[] = {"fileId", "path", "partitionPath", "prevCommit"};
    static const char *const numbers[] = {"numWrites",  "numInserts",      "numUpdateWrites",
                                          "numDeletes", "totalWriteBytes", "fileSizeInBytes"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) put_text(out, json_object_get(stat, texts[i]));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        avro_put_long(out, json_integer_value(json_object_get(stat, numbers[i])));
}

static void put_stats(struct buffer *out, json_t *stats) {
    put_array(out, stats, put_stat);
}

static void put_texts(struct buffer *out, json_t *texts) {
    put_array(out, texts, put_text);
}

static void put_entry(struct buffer *out, const struct hudi_timeline_file *file, json_t *commit) {
    bool replaces = slice_is(file->action, hudi_action_name(HUDI_REPLACECOMMIT, HUDI_COMPLETED));
    avro_put_text(out, file->instant.text);
    avro_put_bytes(out, file->action);
    avro_put_text(out, "COMPLETED");
    if (replaces) avro_put_present(out, false);
    avro_put_present(out, true);
    put_text(out, json_object_get(commit, "operationType"));
    put_map(out, json_object_get(commit, "extraMetadata"), put_text);
    put_map(out, json_object_get(commit, "partitionToWriteStats"), put_stats);
    if (replaces)
        put_map(out, json_object_get(commit, "partitionToReplaceFileIds"), put_texts);
    else
        avro_put_present(out, false);
}

static struct error *add_entry(struct buffer *out, struct objects *objects,
                               const struct hudi_timeline_file *file) {
    struct buffer json CLEANUP(buffer_release) = {0};
    TRY(objects_get(objects, file->path, HUDI_MAX_COMMIT_BYTES, &json));
    json_t *commit = json_loadb((const char *)json.data, json.size, 0, NULL);
    put_u32be(out, 0);
    size_t start = out->size;
    put_entry(out, file, commit);
    store_u32be(out->data + start - sizeof(uint32_t), (uint32_t)(out->size - start));
    json_decref(commit);
    return NULL;
}

/* Archiving */

/* The timeline's first files, up to those of a commit that stays. */
struct due {
    size_t file_count, commit_count;
};

/* Until then no commit has expired, and the one that opens the table stays too. */
static bool was_cleaned(const struct hudi_timeline *timeline) {
    VEC_EACH (file, &timeline->files)
        if (slice_is(file->action, hudi_action_name(HUDI_CLEAN, HUDI_COMPLETED))) return true;
    return false;
}

static struct due find_due(const struct hudi_timeline *timeline, const struct lake_state *state) {
    uint64_t keep_wall_ms = state->commits.items[0].wall_ms;
    VEC_EACH (round, &state->abandoned) keep_wall_ms = MIN(keep_wall_ms, round->wall_ms);
    VEC_EACH (file, &state->held)
        if (!lake_state_find_group(state, file->tablet, file->group))
            keep_wall_ms = MIN(keep_wall_ms, file->dropped.wall_ms);
    struct hudi_instant keep = hudi_instant_of(keep_wall_ms);
    const struct hudi_timeline_file *files = timeline->files.items;
    struct due due = {0};
    for (size_t i = 0, first = 0, commits = 0; i < timeline->files.count; i++) {
        if (strcmp(files[i].instant.text, keep.text) > 0 || commits > MOST_COMMITS) break;
        if (strcmp(files[i].instant.text, files[first].instant.text) != 0) first = i;
        if (hudi_is_commit(&files[i])) due = (struct due){first, commits++};
    }
    return due;
}

static struct error *write_archive(const struct hudi_timeline *timeline, struct due due,
                                   struct objects *objects, const struct round *round) {
    struct buffer out CLEANUP(buffer_release) = {0}, path CLEANUP(buffer_release) = {0};
    struct hudi_block block = hudi_block_begin(&out, HUDI_AVRO_BLOCK, round->wall_ms, entry_schema);
    put_u32be(&out, HUDI_CONTENT_VERSION);
    put_u32be(&out, (uint32_t)due.commit_count);
    for (size_t i = 0; i < due.file_count; i++)
        if (hudi_is_commit(&timeline->files.items[i]))
            TRY(add_entry(&out, objects, &timeline->files.items[i]));
    hudi_block_end(&out, block);
    buffer_format(&path, HUDI_TIMELINE "/archived/.commits_.archive.%" PRIu64 "_1-0-1",
                  round->number);
    return objects_put(objects, (const char *)path.data, buffer_slice(&out));
}

struct error *hudi_archive(const struct hudi_timeline *timeline, struct objects *objects,
                           const struct lake_state *state, const struct round *round) {
    if (state->commits.count == 0 || !was_cleaned(timeline)) return NULL;
    struct due due = find_due(timeline, state);
    if (due.commit_count) TRY(write_archive(timeline, due, objects, round));
    for (size_t i = 0; i < due.file_count; i++)
        TRY(objects_remove(objects, timeline->files.items[i].path));
    return NULL;
}
