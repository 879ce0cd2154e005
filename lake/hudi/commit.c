#include "lake/hudi/commit.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/timestamp.h"
#include "lake/hudi/log.h"
#include "lake/hudi/names.h"

#define TABLE_KEY "puku.id"

static json_t *commit_new(struct id table, const struct schema *schema, const char *operation) {
    struct arena arena CLEANUP(arena_release) = {0};
    return json_pack("{s{} sb ss s{ss ss}}", "partitionToWriteStats", "compacted", false,
                     "operationType", operation, "extraMetadata", "schema",
                     hudi_columns_of(schema, &arena).table_schema, TABLE_KEY,
                     id_format(table).text);
}

static int append_text(const char *text, size_t size, void *out) {
    put_bytes(out, slice_of(text, size));
    return 0;
}

/* Takes over json. */
static void put_json(struct buffer *out, json_t *json) {
    CHECK(json_dump_callback(json, append_text, out, JSON_INDENT(1)) == 0);
    json_decref(json);
}

void hudi_opening_json(struct id table, const struct schema *schema, struct buffer *out) {
    put_json(out, commit_new(table, schema, "UPSERT"));
}

bool hudi_commit_is_of(struct slice json, struct id table) {
    json_t *commit = json_loadb((const char *)json.data, json.size, 0, NULL);
    const char *id =
        json_string_value(json_object_get(json_object_get(commit, "extraMetadata"), TABLE_KEY));
    bool is_of = id && strcmp(id, id_format(table).text) == 0;
    json_decref(commit);
    return is_of;
}

/* Write statistics, by which incremental queries find their files */

static void set_number(json_t *object, const char *key, uint64_t number) {
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

static void set_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_string(text));
}

static void describe_base(json_t *stat, const struct lake_commit *commit,
                          const struct file_group *group) {
    const struct file_group *old = lake_state_find_group(commit->before, group->tablet, group->id);
    set_text(stat, "prevCommit", old ? hudi_base_instant(old).text : "null");
    set_number(stat, "numWrites", group->base.rows);
    set_number(stat, "numInserts", old ? 0 : group->base.rows);
    set_number(stat, "numUpdateWrites", 0);
    set_number(stat, "numDeletes", 0);
}

static struct error *describe_log(json_t *stat, const struct file_change *change) {
    const struct file_group *group = change->group;
    struct hudi_log log;
    TRY(hudi_log_decode(change->file, &log));
    set_text(stat, "prevCommit", hudi_base_instant(group).text);
    set_number(stat, "numWrites", log.update_count);
    set_number(stat, "numInserts", 0);
    set_number(stat, "numUpdateWrites", log.update_count);
    set_number(stat, "numDeletes", log.delete_count);
    set_number(stat, "logVersion", (size_t)(change->file - group->amendments) + 1);
    set_number(stat, "logOffset", 0);
    set_text(stat, "baseFile", group->base.path);
    json_t *logs = json_array(); /* All of the round's: some readers take one entry for a group. */
    for (size_t i = 0; i < group->amendment_count; i++)
        if (group->amendments[i].round == change->file->round)
            json_array_append_new(logs, json_string(group->amendments[i].path));
    json_object_set_new(stat, "logFiles", logs);
    return NULL;
}

static struct error *add_stats(json_t *partitions, const struct lake_commit *commit) {
    if (commit->added_count == 0) return NULL;
    json_t *stats = json_array();
    json_object_set_new(partitions, "", stats);
    for (size_t i = 0; i < commit->added_count; i++) {
        const struct file_change *change = &commit->added[i];
        json_t *stat = json_object();
        json_array_append_new(stats, stat);
        set_text(stat, "fileId", hudi_file_id_of(change->group->id).text);
        set_text(stat, "path", change->file->path);
        set_text(stat, "partitionPath", "");
        set_number(stat, "totalWriteBytes", change->file->bytes);
        set_number(stat, "fileSizeInBytes", change->file->bytes);
        if (change->is_base)
            describe_base(stat, commit, change->group);
        else
            TRY(describe_log(stat, change));
    }
    return NULL;
}

/* Commits */

static bool ends_group(const struct lake_commit *commit, const struct file_change *dropped) {
    return dropped->is_base &&
           !lake_state_find_group(commit->after, dropped->group->tablet, dropped->group->id);
}

bool hudi_commit_replaces(const struct lake_commit *commit) {
    for (size_t i = 0; i < commit->dropped_count; i++)
        if (ends_group(commit, &commit->dropped[i])) return true;
    return hudi_action_of(commit->after->last.kind) == HUDI_REPLACECOMMIT;
}

static json_t *replaced_ids(const struct lake_commit *commit) {
    json_t *ids = json_array();
    for (const struct file_change *each = commit->dropped;
         each < commit->dropped + commit->dropped_count; each++)
        if (ends_group(commit, each))
            json_array_append_new(ids, json_string(hudi_file_id_of(each->group->id).text));
    return json_pack("{so}", "", ids);
}

static const char *operation_of(enum round_kind kind, bool replaces) {
    if (kind == ROUND_EXPORT) return replaces ? "INSERT_OVERWRITE" : "UPSERT";
    return kind == ROUND_COMPACT ? "COMPACT" : "CLUSTER";
}

struct error *hudi_commit_json(const struct lake_commit *commit, struct buffer *out) {
    const struct lake_state *after = commit->after;
    bool replaces = hudi_commit_replaces(commit);
    json_t *json = commit_new(after->id, after->schema, operation_of(after->last.kind, replaces));
    json_object_set_new(json, "compacted", json_boolean(after->last.kind == ROUND_COMPACT));
    set_text(json_object_get(json, "extraMetadata"), "puku.timestamp",
             timestamp_format(after->last.timestamp).text);
    if (replaces) json_object_set_new(json, "partitionToReplaceFileIds", replaced_ids(commit));
    struct error *err = add_stats(json_object_get(json, "partitionToWriteStats"), commit);
    put_json(out, json);
    return err;
}

/* Properties */

static uint32_t crc32_of(const char *text) {
    uint32_t crc = UINT32_MAX;
    for (; *text; text++) {
        crc ^= (uint8_t)*text;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

/* Mended names need no escaping. */
void hudi_properties(const char *table_name, const struct schema *schema, struct buffer *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    const char *name = hudi_mend_name(table_name, &arena);
    const char **columns = hudi_column_names(schema, &arena);
    buffer_format(out,
                  "hoodie.table.name=%s\n"
                  "hoodie.table.checksum=%" PRIu32 "\n"
                  "hoodie.table.type=MERGE_ON_READ\n"
                  "hoodie.table.version=6\n"
                  "hoodie.table.base.file.format=PARQUET\n"
                  "hoodie.table.timeline.timezone=UTC\n"
                  "hoodie.table.keygenerator.class="
                  "org.apache.hudi.keygen.NonpartitionedKeyGenerator\n"
                  "hoodie.timeline.layout.version=1\n"
                  "hoodie.populate.meta.fields=true\n"
                  "hoodie.archivelog.folder=archived\n"
                  "hoodie.datasource.write.drop.partition.columns=false\n"
                  "hoodie.datasource.write.hive_style_partitioning=true\n"
                  "hoodie.compaction.payload.class="
                  "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload\n"
                  "hoodie.table.precombine.field=%s\n"
                  "hoodie.table.recordkey.fields=",
                  name, crc32_of(arena_format(&arena, ".%s", name)),
                  hudi_meta_field(HUDI_COMMIT_MS).name);
    for (size_t i = 0; i < schema->key_count; i++)
        buffer_format(out, "%s%c", columns[i], i + 1 < schema->key_count ? ',' : '\n');
}
