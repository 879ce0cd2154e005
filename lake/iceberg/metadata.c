#include "lake/iceberg/metadata.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/timestamp.h"
#include "lake/iceberg/names.h"
#include "lake/parquet/field.h"

/* Another writer would carry it over unchanged, and so not have the round that we expect. */
#define ROUND_PROPERTY "puku.round"

/* Consumes json. */
static struct slice dump(json_t *json, struct arena *arena) {
    char *text AUTO_FREE = json_dumps(json, JSON_COMPACT);
    CHECK(text);
    json_decref(json);
    return arena_copy(arena, slice_of_text(text));
}

static json_t *decimal_text(uint64_t value) {
    return json_sprintf("%" PRIu64, value);
}

static json_t *type_json(const struct column *column) {
    switch (column->type) {
    case TYPE_BOOL: return json_string("boolean");
    case TYPE_INT8:
    case TYPE_INT16:
    case TYPE_INT32: return json_string("int");
    case TYPE_INT64: return json_string("long");
    case TYPE_FLOAT: return json_string("float");
    case TYPE_DOUBLE: return json_string("double");
    case TYPE_STRING:
    case TYPE_VARCHAR: return json_string("string");
    case TYPE_BINARY: return json_string("binary");
    case TYPE_DATE: return json_string("date");
    case TYPE_TIMESTAMP: return json_string("timestamptz");
    case TYPE_DECIMAL32:
    case TYPE_DECIMAL64:
    case TYPE_DECIMAL128: return json_sprintf("decimal(%d, %d)", column->precision, column->scale);
    }
    UNREACHABLE();
}

struct slice schema_json(const struct schema *schema, uint32_t id, struct arena *arena) {
    json_t *fields = json_array(), *key = json_array();
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        int32_t field_id = parquet_field_of(column).id;
        json_t *field = json_pack("{si ss sb so}", "id", field_id, "name", column->name, "required",
                                  !column->nullable, "type", type_json(column));
        CHECK(field);
        if (*column->comment) json_object_set_new(field, "doc", json_string(column->comment));
        json_array_append_new(fields, field);
        if (i < schema->key_count) json_array_append_new(key, json_integer(field_id));
    }
    return dump(json_pack("{ss si so so}", "type", "struct", "schema-id", (int)id,
                          "identifier-field-ids", key, "fields", fields),
                arena);
}

static json_t *spec_fields(const struct spec *spec, uint32_t id, const struct schema *schema,
                           struct arena *arena) {
    static const char *const transforms[] = {
        [TRANSFORM_IDENTITY] = "identity", [TRANSFORM_TRUNCATE] = "truncate",
        [TRANSFORM_HOUR] = "hour",         [TRANSFORM_DAY] = "day",
        [TRANSFORM_MONTH] = "month",       [TRANSFORM_YEAR] = "year"};
    if (spec->transform == TRANSFORM_NONE) return json_array();
    int index = schema_find_id(schema, spec->column_id);
    CHECK(index >= 0); /* A key column is never dropped. */
    const struct column *column = &schema->columns[index];

    const char *name = column->name, *transform = transforms[spec->transform];
    if (spec->transform != TRANSFORM_IDENTITY) name = arena_format(arena, "%s_%s", name, transform);
    if (spec->transform == TRANSFORM_TRUNCATE) {
        name = arena_format(arena, "%s_%" PRId64, name, spec->width);
        transform = arena_format(arena, "%s[%" PRId64 "]", transform, spec->width);
    }
    /* Iceberg refuses a table with a field that is named like some other column. */
    while (name != column->name && schema_find(schema, slice_of_text(name)) >= 0)
        name = arena_format(arena, "%s_", name);
    return json_pack("[{ss ss si si}]", "name", name, "transform", transform, "source-id",
                     parquet_field_of(column).id, "field-id", spec_field_id(id));
}

struct slice spec_fields_json(const struct spec *spec, uint32_t id, const struct schema *schema,
                              struct arena *arena) {
    return dump(spec_fields(spec, id, schema, arena), arena);
}

static json_t *summary_json(const struct snapshot *snapshot) {
    static const char *const operations[] = {
        [OPERATION_APPEND] = "append",
        [OPERATION_OVERWRITE] = "overwrite",
        [OPERATION_DELETE] = "delete",
        [OPERATION_REPLACE] = "replace",
    };
    const struct tally *added = snapshot->added, *removed = snapshot->removed;
    const struct tally *total = snapshot->total;
    const struct {
        const char *key;
        uint64_t value;
        bool always;
    } figures[] = {
        {"added-data-files", added[CONTENT_DATA].files, false},
        {"added-records", added[CONTENT_DATA].rows, false},
        {"added-delete-files", added[CONTENT_DELETES].files, false},
        {"added-position-delete-files", added[CONTENT_DELETES].files, false},
        {"added-position-deletes", added[CONTENT_DELETES].rows, false},
        {"added-files-size", added[CONTENT_DATA].bytes + added[CONTENT_DELETES].bytes, false},
        {"deleted-data-files", removed[CONTENT_DATA].files, false},
        {"deleted-records", removed[CONTENT_DATA].rows, false},
        {"removed-delete-files", removed[CONTENT_DELETES].files, false},
        {"removed-position-delete-files", removed[CONTENT_DELETES].files, false},
        {"removed-position-deletes", removed[CONTENT_DELETES].rows, false},
        {"removed-files-size", removed[CONTENT_DATA].bytes + removed[CONTENT_DELETES].bytes, false},
        {"total-data-files", total[CONTENT_DATA].files, true},
        {"total-records", total[CONTENT_DATA].rows, true},
        {"total-delete-files", total[CONTENT_DELETES].files, true},
        {"total-position-deletes", total[CONTENT_DELETES].rows, true},
        {"total-equality-deletes", 0, true},
        {"total-files-size", total[CONTENT_DATA].bytes + total[CONTENT_DELETES].bytes, true},
    };
    json_t *summary = json_pack("{ss ss}", "operation", operations[snapshot->operation],
                                "puku.timestamp", timestamp_format(snapshot->round.timestamp).text);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (figures[i].value || figures[i].always)
            json_object_set_new(summary, figures[i].key, decimal_text(figures[i].value));
    return summary;
}

static json_t *id_json(const struct lake_state *state, uint64_t round) {
    return round ? json_integer(snapshot_id_of(state->id, round)) : NULL;
}

static json_t *snapshot_json(const struct lake_state *state, const struct snapshot *snapshot,
                             struct arena *arena) {
    const struct round *round = &snapshot->round;
    const char *list = full_path(state->location, manifest_list_path(round, arena), arena);
    return json_pack("{so so* sI sI si ss so}", "snapshot-id", id_json(state, round->number),
                     "parent-snapshot-id", id_json(state, snapshot->parent), "sequence-number",
                     (json_int_t)round->number, "timestamp-ms", (json_int_t)round->wall_ms,
                     "schema-id", (int)snapshot->schema_id, "manifest-list", list, "summary",
                     summary_json(snapshot));
}

static void set(json_t *object, const char *key, json_t *value) {
    CHECK(json_object_set_new(object, key, value) == 0);
}

static void append(json_t *array, json_t *value) {
    CHECK(json_array_append_new(array, value) == 0);
}

static void set_shape(json_t *root, const struct lake_state *state,
                      const struct iceberg_table *table, struct arena *arena) {
    json_t *schemas = json_array(), *specs = json_array();
    VEC_EACH (schema, &table->schemas)
        append(schemas, json_loadb((const char *)schema->json.data, schema->json.size, 0, NULL));
    for (uint32_t id = 0; id < table->specs.count; id++)
        append(specs, json_pack("{si so}", "spec-id", (int)id, "fields",
                                spec_fields(&table->specs.items[id], id, state->schema, arena)));
    set(root, "last-column-id", json_integer(table->last_field_id));
    set(root, "current-schema-id", json_integer(VEC_LAST(&table->schemas).id));
    set(root, "schemas", schemas);
    set(root, "last-partition-id", json_integer(spec_field_id((uint32_t)table->specs.count - 1)));
    set(root, "default-spec-id", json_integer(table->default_spec_id));
    set(root, "partition-specs", specs);
    set(root, "default-sort-order-id", json_integer(0));
    set(root, "sort-orders", json_pack("[{si s[]}]", "order-id", 0, "fields"));
}

static void set_history(json_t *root, const struct lake_state *state,
                        const struct iceberg_table *table, struct arena *arena) {
    json_t *snapshots = json_array(), *snapshot_log = json_array(), *metadata_log = json_array();
    VEC_EACH (snapshot, &table->snapshots) {
        append(snapshots, snapshot_json(state, snapshot, arena));
        append(snapshot_log,
               json_pack("{so sI}", "snapshot-id", id_json(state, snapshot->round.number),
                         "timestamp-ms", (json_int_t)snapshot->round.wall_ms));
    }
    for (size_t i = 0; i + 1 < table->versions_ms.count; i++) {
        const char *path = version_path(table->version + 1 - table->versions_ms.count + i, arena);
        append(metadata_log,
               json_pack("{ss sI}", "metadata-file", full_path(state->location, path, arena),
                         "timestamp-ms", (json_int_t)table->versions_ms.items[i]));
    }
    uint64_t current = VEC_LAST(&table->snapshots).round.number;
    set(root, "last-sequence-number", json_integer((json_int_t)current));
    set(root, "current-snapshot-id", id_json(state, current));
    set(root, "refs",
        json_pack("{s{so ss}}", "main", "snapshot-id", id_json(state, current), "type", "branch"));
    set(root, "snapshots", snapshots);
    set(root, "snapshot-log", snapshot_log);
    set(root, "metadata-log", metadata_log);
}

struct slice metadata_json(const struct lake_state *state, const struct iceberg_table *table,
                           struct arena *arena) {
    struct id_text id = id_format(state->id);
    json_t *root = json_object();
    set(root, "format-version", json_integer(2));
    set(root, "table-uuid",
        json_sprintf("%.8s-%.4s-%.4s-%.4s-%s", id.text, id.text + 8, id.text + 12, id.text + 16,
                     id.text + 20));
    set(root, "location", json_string(state->location));
    set(root, "last-updated-ms", json_integer((json_int_t)VEC_LAST(&table->versions_ms)));
    /* The last makes other engines refuse to expire snapshots and to remove "orphans". */
    set(root, "properties",
        json_pack("{so ss ss}", ROUND_PROPERTY, decimal_text(table->round), "puku.table",
                  state->table_name, "gc.enabled", "false"));
    set_shape(root, state, table, arena);
    set_history(root, state, table, arena);
    return dump(root, arena);
}

bool metadata_is_of(struct slice json, const struct iceberg_table *table) {
    json_t *root = json_loadb((const char *)json.data, json.size, 0, NULL);
    json_t *round = decimal_text(table->round);
    bool same =
        json_equal(json_object_get(json_object_get(root, "properties"), ROUND_PROPERTY), round);
    json_decref(round);
    json_decref(root);
    return same;
}
