/* iceberg.c: hint -> metadata -> manifest list -> manifests -> data files and position deletes.
 *
 * The hint can only be overwritten, so a late writer may set it back for a while. Like Iceberg's
 * own library, this reader looks for newer versions; but at rest the hint must name the newest. */
#include <inttypes.h>

#include "base/text.h"
#include "lake/avro/avro.h"
#include "lake/iceberg/metrics.h"
#include "tests/outsider/view.h"

#define HINT "metadata/version-hint.text"
#define VERSION_PREFIX "metadata/v"

enum { VERSIONS_KEPT = 16, STATUS_DELETED = 2, FILE_PATH_ID = 2147483546, POS_ID = 2147483545 };

static bool is_commit(const char *path) {
    return slice_starts_with(slice_of_text(path), VERSION_PREFIX) && strstr(path, ".json");
}

static const char *version_key(struct view *view, uint64_t version) {
    return view_key(
        view, arena_format(&view->arena, VERSION_PREFIX "%" PRIu64 ".metadata.json", version));
}

static bool has_version(struct view *view, uint64_t version) {
    return sim_s3_get(view->outsider->s3, version_key(view, version), &(struct slice){0});
}

static uint64_t hinted_version(struct view *view) {
    struct slice text;
    if (!sim_s3_get(view->outsider->s3, view_key(view, HINT), &text)) return 0;
    return strtoull(arena_text(&view->arena, text), NULL, 10);
}

static uint64_t newest_version(struct view *view) {
    uint64_t newest = hinted_version(view);
    struct names keys = view_list(view, VERSION_PREFIX);
    size_t skip = strlen(view_key(view, VERSION_PREFIX));
    for (size_t i = 0; i < keys.count; i++) {
        uint64_t version = strtoull(keys.items[i] + skip, NULL, 10);
        newest = MAX(newest, version);
    }
    return newest;
}

static struct error *fetch_uri(struct view *view, struct slice uri, struct viewed_file *out) {
    struct slice path = uri;
    if (!slice_skip(&path, view->outsider->location) || !slice_skip(&path, "/"))
        return error_new(ERR_CORRUPT, "%.*s is outside the table", SLICE_ARGS(uri));
    out->key = view_key(view, arena_text(&view->arena, path));
    return view_fetch(view, out->key, &out->bytes);
}

static struct error *check_size(const struct viewed_file *file, int64_t bytes) {
    if (file->bytes.size == (size_t)bytes) return NULL;
    return error_new(ERR_CORRUPT, "%s is not of the size that is listed", file->key);
}

static int64_t read_optional_long(struct reader *in) {
    return avro_read_present(in) ? avro_read_long(in) : 0;
}

static void skip_optional_bytes(struct reader *in) {
    if (avro_read_present(in)) avro_read_bytes(in);
}

/* Partitions are by an integer, if by anything. */
static struct error *open_manifest(struct view *view, struct slice bytes, int64_t spec) {
    struct avro_container entries;
    TRY(avro_container_open(bytes, &entries));
    bool is_partitioned = !slice_is(avro_container_property(&entries, "partition-spec"), "[]");
    while (avro_container_next(&entries)) {
        struct reader *in = &entries.record;
        int64_t status = avro_read_long(in);
        read_optional_long(in);
        struct viewed_file file = {.spec = spec, .sequence = read_optional_long(in)};
        read_optional_long(in);
        file.amends = avro_read_long(in);
        struct slice uri = avro_read_bytes(in);
        avro_read_bytes(in);
        if (is_partitioned) file.partition = read_optional_long(in);
        file.rows = avro_read_long(in);
        int64_t size = avro_read_long(in);
        metrics_read(in);
        skip_optional_bytes(in);
        if (status == STATUS_DELETED) continue;
        TRY(fetch_uri(view, uri, &file));
        TRY(check_size(&file, size));
        VEC_PUSH(&view->files, file);
    }
    return avro_container_check(&entries);
}

static void skip_partition_summaries(struct reader *in) {
    if (!avro_read_present(in)) return;
    for (size_t left = 0; avro_read_more(in, &left);) {
        read_u8(in);
        if (avro_read_present(in)) read_u8(in);
        skip_optional_bytes(in);
        skip_optional_bytes(in);
    }
}

static struct error *open_snapshot(struct view *view, const json_t *snapshot) {
    const char *uri = json_string_value(json_object_get(snapshot, "manifest-list"));
    struct viewed_file list = {0}, manifest = {0};
    struct avro_container manifests;
    view->timestamp = view_timestamp_in(json_object_get(snapshot, "summary"));
    TRY(fetch_uri(view, slice_of_text(uri ?: ""), &list));
    TRY(avro_container_open(list.bytes, &manifests));
    while (avro_container_next(&manifests)) {
        struct reader *in = &manifests.record;
        TRY(fetch_uri(view, avro_read_bytes(in), &manifest));
        int64_t numbers[12]; /* Its size, its spec, and then what only serves for planning. */
        for (size_t i = 0; i < COUNT_OF(numbers); i++) numbers[i] = avro_read_long(in);
        skip_partition_summaries(in);
        TRY(check_size(&manifest, numbers[0]));
        TRY(open_manifest(view, manifest.bytes, numbers[1]));
    }
    return avro_container_check(&manifests);
}

static struct error *open_newest(struct view *view) {
    uint64_t version = newest_version(view);
    if (!version) return NULL;
    json_t *metadata CLEANUP(json_release) = NULL;
    TRY(view_json(view, version_key(view, version), &metadata));
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);
        if (json_equal(json_object_get(snapshot, "snapshot-id"),
                       json_object_get(metadata, "current-snapshot-id")))
            return open_snapshot(view, snapshot);
    }
    return error_new(ERR_CORRUPT, "version %" PRIu64 " has no current snapshot", version);
}

/* Rows */

static bool applies_to(const struct viewed_file *deletes, const struct viewed_file *data,
                       struct slice uri) {
    return deletes->sequence >= data->sequence && deletes->spec == data->spec &&
           deletes->partition == data->partition && slice_skip(&uri, "s3://") &&
           slice_take_until(&uri, '/').size && slice_is(uri, data->key);
}

/* dead has a flag for each row of each of the view's files. */
static struct error *mark_dead(const struct view *view, const struct viewed_file *deletes,
                               bool **dead) {
    static const struct parquet_field fields[] = {
        {FILE_PATH_ID, "file_path", {.type = TYPE_STRING}}, {POS_ID, "pos", {.type = TYPE_INT64}}};
    struct sighting positions CLEANUP(sighting_release) = {0};
    TRY(view_parquet(deletes->key, deletes->bytes, fields, COUNT_OF(fields), &positions));
    VEC_EACH (row, &positions.rows) {
        uint64_t position = load_u64((*row)[1].data);
        VEC_EACH (data, &view->files)
            if (applies_to(deletes, data, cell_value((*row)[0])) && position < (uint64_t)data->rows)
                dead[data - view->files.items][position] = true;
    }
    return NULL;
}

static struct error *read_data(const struct outsider *outsider, const struct viewed_file *data,
                               const bool *dead, struct sighting *out) {
    size_t first = out->rows.count;
    TRY(view_parquet(data->key, data->bytes, outsider->fields, outsider->field_count, out));
    if (out->rows.count - first != (size_t)data->rows)
        return error_new(ERR_CORRUPT, "%s has not the rows that are listed", data->key);
    out->rows.count = first;
    for (size_t i = 0; i < (size_t)data->rows; i++)
        if (!dead[i]) out->rows.items[out->rows.count++] = out->rows.items[first + i];
    return NULL;
}

static struct error *read_rows(struct view *view, struct sighting *out) {
    const struct viewed_file *files = view->files.items;
    size_t count = view->files.count;
    bool **dead = ARENA_NEW(&view->arena, bool *, count);
    for (size_t i = 0; i < count; i++)
        dead[i] = ARENA_NEW(&view->arena, bool, (size_t)files[i].rows);
    for (size_t i = 0; i < count; i++)
        if (files[i].amends) TRY(mark_dead(view, &files[i], dead));
    for (size_t i = 0; i < count; i++)
        if (!files[i].amends) TRY(read_data(view->outsider, &files[i], dead[i], out));
    return NULL;
}

/* Every snapshot that is listed must have all its files. */
static struct error *account(struct view *view) {
    uint64_t newest = newest_version(view);
    if (!newest) return NULL;
    if (hinted_version(view) != newest)
        return error_new(ERR_MISMATCH, "the hint does not name version %" PRIu64, newest);
    view_need(view, view_key(view, HINT));
    for (uint64_t age = 0; age < VERSIONS_KEPT && has_version(view, newest - age); age++)
        view_need(view, version_key(view, newest - age));
    json_t *metadata CLEANUP(json_release) = NULL;
    TRY(view_json(view, version_key(view, newest), &metadata));
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        struct view past CLEANUP(lake_view_release) = {.outsider = view->outsider};
        TRY(open_snapshot(&past, json_array_get(snapshots, i)));
    }
    return NULL;
}

const struct view_format iceberg_view = {is_commit, open_newest, read_rows, account};
