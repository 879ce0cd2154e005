/* hudi.c: a snapshot query of a merge-on-read table, with the two traps of Hudi's own readers:
 *
 * 1. Files are found by listing, so any that bears a committed instant is live.
 * 2. An instant that is older than every commit on the timeline counts as committed. */
#include "base/text.h"
#include "lake/avro/avro.h"
#include "tests/outsider/view.h"

#define TIMELINE ".hoodie/"

enum { INSTANT_SIZE = 17, FILE_ID_SIZE = 38, RECORD_KEY_ID = 2000000003 };
enum { DELETE_BLOCK = 1, PARQUET_BLOCK = 5, INSTANT_KEY = 0 };

static const char *name_of(const char *key) {
    return strrchr(key, '/') + 1;
}

static struct names list_folder(struct view *view, const char *folder) {
    struct names keys = view_list(view, folder);
    size_t count = 0, skip = strlen(view_key(view, folder));
    for (size_t i = 0; i < keys.count; i++)
        if (!strchr(keys.items[i] + skip, '/')) keys.items[count++] = keys.items[i];
    keys.count = count;
    return keys;
}

/* The timeline */

static bool is_commit(const char *path) {
    struct slice action = slice_of_text(path);
    if (!slice_skip(&action, TIMELINE) || slice_take_until(&action, '.').size != INSTANT_SIZE)
        return false;
    return slice_is(action, "commit") || slice_is(action, "deltacommit") ||
           slice_is(action, "replacecommit");
}

static struct error *read_commit(struct view *view, const char *key, struct map *replaced) {
    json_t *commit CLEANUP(json_release) = NULL;
    TRY(view_json(view, key, &commit));
    if (!view->timestamp)
        view->timestamp = view_timestamp_in(json_object_get(commit, "extraMetadata"));
    const json_t *ids = json_object_get(json_object_get(commit, "partitionToReplaceFileIds"), "");
    for (size_t i = 0; i < json_array_size(ids); i++)
        map_put(replaced, slice_of_text(json_string_value(json_array_get(ids, i))), view);
    return NULL;
}

static struct error *read_timeline(struct view *view, struct map *replaced) {
    struct names keys = list_folder(view, TIMELINE);
    for (size_t i = keys.count; i-- > 0;) {
        const char *name = name_of(keys.items[i]);
        if (!is_commit(name - strlen(TIMELINE))) continue;
        view->oldest = slice_of(name, INSTANT_SIZE);
        if (map_put(&view->completed, view->oldest, view))
            return error_new(ERR_CORRUPT, "two commits have the instant of %s", name);
        if (!view->timestamp || strstr(name, "replacecommit"))
            TRY(read_commit(view, keys.items[i], replaced));
    }
    return NULL;
}

static bool is_committed(const struct view *view, struct slice instant) {
    return map_get(&view->completed, instant) || slice_compare(instant, view->oldest) < 0;
}

/* Logs */

struct block {
    uint32_t type;
    struct slice instant, content;
};

static uint32_t read_u32be(struct reader *in) {
    return __builtin_bswap32(read_u32le(in));
}

static uint64_t read_u64be(struct reader *in) {
    return __builtin_bswap64(read_u64le(in));
}

static struct error *read_block(const char *key, struct reader *log, struct block *out) {
    bool has_magic = slice_is(read_bytes(log, 6), "#HUDI#");
    struct reader in = {.rest = read_bytes(log, read_u64be(log))};
    read_u32be(&in);
    *out = (struct block){.type = read_u32be(&in)};
    for (uint32_t left = read_u32be(&in); left && !in.overrun; left--) {
        uint32_t header = read_u32be(&in);
        struct slice value = read_bytes(&in, read_u32be(&in));
        if (header == INSTANT_KEY) out->instant = value;
    }
    out->content = read_bytes(&in, read_u64be(&in));
    if (has_magic && !in.overrun && (out->type == DELETE_BLOCK || out->type == PARQUET_BLOCK))
        return NULL;
    return error_new(ERR_CORRUPT, "%s has a malformed block", key);
}

/* File slices */

static struct slice instant_of_base(const char *key) {
    return slice_of(strrchr(key, '_') + 1, INSTANT_SIZE);
}

static struct error *add_file(struct view *view, const char *key, bool amends) {
    struct viewed_file file = {.key = key, .amends = amends};
    TRY(view_fetch(view, key, &file.bytes));
    VEC_PUSH(&view->files, file);
    return NULL;
}

static struct error *add_log_if_committed(struct view *view, const char *key) {
    struct reader log = {0};
    struct block first;
    CHECK(sim_s3_get(view->outsider->s3, key, &log.rest));
    TRY(read_block(key, &log, &first));
    return is_committed(view, first.instant) ? add_file(view, key, true) : NULL;
}

static struct error *add_slice(struct view *view, const char *base, struct names keys) {
    TRY(add_file(view, base, false));
    const char *prefix =
        view_key(view, arena_format(&view->arena, ".%.*s_%.*s.log.", FILE_ID_SIZE, name_of(base),
                                    SLICE_ARGS(instant_of_base(base))));
    size_t skip = strlen(prefix);
    for (uint64_t version = 1, last = 1; version <= last; version++) {
        for (size_t i = 0; i < keys.count; i++) {
            if (strncmp(keys.items[i], prefix, skip) != 0) continue;
            uint64_t number = strtoull(keys.items[i] + skip, NULL, 10);
            last = MAX(last, number);
            if (number == version) TRY(add_log_if_committed(view, keys.items[i]));
        }
    }
    return NULL;
}

static struct error *open_newest(struct view *view) {
    struct map replaced CLEANUP(map_release) = {0}, latest CLEANUP(map_release) = {0};
    TRY(read_timeline(view, &replaced));
    struct names keys = list_folder(view, "");
    for (size_t i = 0; i < keys.count; i++) {
        const char *key = keys.items[i];
        if (!strstr(key, ".parquet") || !is_committed(view, instant_of_base(key))) continue;
        struct slice id = slice_of(name_of(key), FILE_ID_SIZE);
        const char *other = map_get(&latest, id);
        if (!map_get(&replaced, id) &&
            (!other || slice_compare(instant_of_base(key), instant_of_base(other)) > 0))
            map_put(&latest, id, (void *)key);
    }
    MAP_EACH (group, &latest) TRY(add_slice(view, group->value, keys));
    return NULL;
}

/* Rows. A slice's records are kept by their record keys, and the later one wins. */

static struct error *merge_parquet(struct view *view, const struct viewed_file *file,
                                   struct slice bytes, struct map *records, struct sighting *out) {
    size_t count = view->outsider->field_count, first = out->rows.count;
    struct parquet_field *fields = ARENA_NEW(&view->arena, struct parquet_field, count + 1);
    copy_bytes(fields, view->outsider->fields, count * sizeof *fields);
    fields[count] = (struct parquet_field){
        RECORD_KEY_ID, "_hoodie_record_key", {.type = TYPE_STRING, .nullable = true}};
    TRY(view_parquet(file->key, bytes, fields, count + 1, out));
    for (size_t i = first; i < out->rows.count; i++) {
        const struct cell *row = out->rows.items[i];
        if (map_put(records, cell_value(row[count]), (void *)row) && !file->amends)
            return error_new(ERR_MISMATCH, "%s has a record key twice", file->key);
    }
    out->rows.count = first;
    return NULL;
}

static struct error *merge_deletes(const char *key, struct slice content, struct map *records) {
    struct reader in = {.rest = content};
    read_bytes(&in, 2 * sizeof(uint32_t));
    for (size_t left = 0; avro_read_more(&in, &left);) {
        if (avro_read_present(&in)) map_remove(records, avro_read_bytes(&in));
        if (avro_read_present(&in)) avro_read_bytes(&in);
        if (avro_read_long(&in)) avro_read_long(&in);
    }
    return in.overrun ? error_new(ERR_CORRUPT, "%s has malformed deletes", key) : NULL;
}

static struct error *merge_file(struct view *view, const struct viewed_file *file,
                                struct map *records, struct sighting *out) {
    if (!file->amends) return merge_parquet(view, file, file->bytes, records, out);
    for (struct reader log = {.rest = file->bytes}; log.rest.size;) {
        struct block block;
        TRY(read_block(file->key, &log, &block));
        TRY(block.type == DELETE_BLOCK ? merge_deletes(file->key, block.content, records)
                                       : merge_parquet(view, file, block.content, records, out));
    }
    return NULL;
}

static struct error *read_rows(struct view *view, struct sighting *out) {
    for (size_t next = 0; next < view->files.count;) {
        struct map records CLEANUP(map_release) = {0};
        do TRY(merge_file(view, &view->files.items[next++], &records, out));
        while (next < view->files.count && view->files.items[next].amends);
        MAP_EACH (record, &records) VEC_PUSH(&out->rows, record->value);
    }
    return NULL;
}

/* Accounting */

static bool has_been_completed(struct view *view, const char *key) {
    struct slice rest = slice_of_text(name_of(key));
    struct slice instant = slice_take_until(&rest, '.'), action = slice_take_until(&rest, '.');
    if (slice_is(action, "compaction")) action = slice_of_text("commit");
    const char *path =
        arena_format(&view->arena, TIMELINE "%.*s.%.*s", SLICE_ARGS(instant), SLICE_ARGS(action));
    return sim_s3_get(view->outsider->s3, view_key(view, path), &(struct slice){0});
}

static struct error *account(struct view *view) {
    struct names timeline = list_folder(view, TIMELINE);
    struct names archives = view_list(view, TIMELINE "archived/");
    view_need(view, view_key(view, ".hoodie_partition_metadata"));
    for (size_t i = 0; i < archives.count; i++) view_need(view, archives.items[i]);
    for (size_t i = 0; i < timeline.count; i++) {
        if (!has_been_completed(view, timeline.items[i]))
            return error_new(ERR_MISMATCH, "%s is pending", timeline.items[i]);
        view_need(view, timeline.items[i]);
    }
    return NULL;
}

const struct view_format hudi_view = {is_commit, open_newest, read_rows, account};
