#include "lake/iceberg/manifest.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "lake/avro/avro.h"
#include "lake/iceberg/metadata.h"
#include "lake/iceberg/metrics.h"
#include "lake/iceberg/names.h"

#define FIELD(name, id, type) "{\"name\":\"" name "\",\"field-id\":" #id ",\"type\":" type "}"
#define REQUIRED(name, id, type) FIELD(name, id, "\"" type "\"")
#define OPTIONAL(name, id, type) FIELD(name, id, "[\"null\"," type "],\"default\":null")
#define RECORD(name, fields) "{\"type\":\"record\",\"name\":\"" name "\",\"fields\":[" fields "]}"

/* clang-format off */
#define ENTRY_SCHEMA RECORD("manifest_entry",                                                      \
    REQUIRED("status", 0, "int") ","                                                               \
    OPTIONAL("snapshot_id", 1, "\"long\"") ","                                                     \
    OPTIONAL("sequence_number", 3, "\"long\"") ","                                                 \
    OPTIONAL("file_sequence_number", 4, "\"long\"") ","                                            \
    FIELD("data_file", 2, RECORD("r2",                                                             \
        REQUIRED("content", 134, "int") ","                                                        \
        REQUIRED("file_path", 100, "string") ","                                                   \
        REQUIRED("file_format", 101, "string") ","                                                 \
        FIELD("partition", 102, RECORD("r102", "%s")) ","                                          \
        REQUIRED("record_count", 103, "long") ","                                                  \
        REQUIRED("file_size_in_bytes", 104, "long") ","                                            \
        "%s,"                                                                                      \
        OPTIONAL("referenced_data_file", 143, "\"string\""))))

#define LIST_SCHEMA RECORD("manifest_file",                                                        \
    REQUIRED("manifest_path", 500, "string") ","                                                   \
    REQUIRED("manifest_length", 501, "long") ","                                                   \
    REQUIRED("partition_spec_id", 502, "int") ","                                                  \
    REQUIRED("content", 517, "int") ","                                                            \
    REQUIRED("sequence_number", 515, "long") ","                                                   \
    REQUIRED("min_sequence_number", 516, "long") ","                                               \
    REQUIRED("added_snapshot_id", 503, "long") ","                                                 \
    REQUIRED("added_files_count", 504, "int") ","                                                  \
    REQUIRED("existing_files_count", 505, "int") ","                                               \
    REQUIRED("deleted_files_count", 506, "int") ","                                                \
    REQUIRED("added_rows_count", 512, "long") ","                                                  \
    REQUIRED("existing_rows_count", 513, "long") ","                                               \
    REQUIRED("deleted_rows_count", 514, "long") ","                                                \
    OPTIONAL("partitions", 507, "{\"type\":\"array\",\"element-id\":508,\"items\":" RECORD("r508", \
        REQUIRED("contains_null", 509, "boolean") ","                                              \
        OPTIONAL("contains_nan", 518, "\"boolean\"") ","                                           \
        OPTIONAL("lower_bound", 510, "\"bytes\"") ","                                              \
        OPTIONAL("upper_bound", 511, "\"bytes\"")) "}"))
/* clang-format on */

/* Readers go by the id, and Avro would not take just any column's name. */
static const char *partition_field(const struct spec *spec, uint32_t spec_id, struct arena *arena) {
    if (spec->transform == TRANSFORM_NONE) return "";
    enum type type = spec_value_type(spec);
    return arena_format(arena,
                        "{\"name\":\"value\",\"field-id\":%d,\"default\":null,"
                        "\"type\":[\"null\",%s]}",
                        spec_field_id(spec_id),
                        type == TYPE_STRING  ? "\"string\""
                        : type == TYPE_DATE  ? "{\"type\":\"int\",\"logicalType\":\"date\"}"
                        : type == TYPE_INT64 ? "\"long\""
                                             : "\"int\"");
}

static void put_optional_long(struct buffer *out, int64_t value) {
    avro_put_present(out, true);
    avro_put_long(out, value);
}

static uint64_t read_optional_long(struct reader *in) {
    return avro_read_present(in) ? (uint64_t)avro_read_long(in) : 0;
}

static void put_entry(struct buffer *out, const struct lake_state *state, const struct spec *spec,
                      enum content content, const struct manifest_entry *entry) {
    uint64_t changed = entry->status == ENTRY_DELETED ? state->last.number : entry->round;
    avro_put_long(out, entry->status);
    put_optional_long(out, snapshot_id_of(state->id, changed));
    put_optional_long(out, (int64_t)entry->round);
    put_optional_long(out, (int64_t)entry->round);
    avro_put_long(out, content);
    avro_put_bytes(out, entry->path);
    avro_put_text(out, "PARQUET");
    if (spec->transform != TRANSFORM_NONE) {
        avro_put_present(out, true);
        if (spec_value_type(spec) == TYPE_STRING)
            avro_put_bytes(out, entry->partition.text);
        else
            avro_put_long(out, entry->partition.number);
    }
    avro_put_long(out, (int64_t)entry->rows);
    avro_put_long(out, (int64_t)entry->bytes);
    put_bytes(out, entry->metrics);
    avro_put_present(out, entry->target.size);
    if (entry->target.size) avro_put_bytes(out, entry->target);
}

static struct manifest_entry read_entry(struct reader *in, const struct spec *spec) {
    struct manifest_entry entry = {.status = (enum entry_status)avro_read_long(in)};
    read_optional_long(in);
    entry.round = read_optional_long(in);
    read_optional_long(in);
    avro_read_long(in);
    entry.path = avro_read_bytes(in);
    avro_read_bytes(in);
    if (spec->transform != TRANSFORM_NONE && avro_read_present(in)) {
        if (spec_value_type(spec) == TYPE_STRING)
            entry.partition.text = avro_read_bytes(in);
        else
            entry.partition.number = avro_read_long(in);
    }
    entry.rows = (uint64_t)avro_read_long(in);
    entry.bytes = (uint64_t)avro_read_long(in);
    entry.metrics = metrics_read(in);
    if (avro_read_present(in)) entry.target = avro_read_bytes(in);
    return entry;
}

static struct avro_property number_property(const char *key, int64_t value, struct arena *arena) {
    return (struct avro_property){key, slice_of_text(arena_format(arena, "%" PRId64, value))};
}

static void count_entry(struct manifest *manifest, const struct manifest_entry *entry,
                        size_t size) {
    struct tally *tally = &manifest->entries[entry->status];
    *tally = (struct tally){tally->files + 1, tally->rows + entry->rows, tally->bytes + size};
    if (entry->status != ENTRY_DELETED)
        manifest->oldest_round = MIN(manifest->oldest_round, entry->round);
    if (partition_value_compare(entry->partition, manifest->lowest) < 0)
        manifest->lowest = entry->partition;
    if (partition_value_compare(entry->partition, manifest->highest) > 0)
        manifest->highest = entry->partition;
}

void manifest_to_avro(const struct lake_state *state, const struct iceberg_table *table,
                      const entry_list *entries, struct manifest *manifest, struct buffer *out) {
    CHECK(entries->count && !out->size);
    const struct spec *spec = &table->specs.items[manifest->spec_id];
    manifest->oldest_round = state->last.number;
    manifest->lowest = manifest->highest = entries->items[0].partition;
    struct buffer records CLEANUP(buffer_release) = {0};
    VEC_EACH (entry, entries) {
        size_t start = records.size;
        put_entry(&records, state, spec, manifest->content, entry);
        count_entry(manifest, entry, records.size - start);
    }

    struct arena arena CLEANUP(arena_release) = {0};
    const struct table_schema *schema = &VEC_LAST(&table->schemas);
    const struct avro_property properties[] = {
        {"schema", schema->json},
        number_property("schema-id", schema->id, &arena),
        {"partition-spec", spec_fields_json(spec, manifest->spec_id, state->schema, &arena)},
        number_property("partition-spec-id", manifest->spec_id, &arena),
        number_property("format-version", 2, &arena),
        {"content", slice_of_text(manifest->content == CONTENT_DATA ? "data" : "deletes")},
    };
    const char *avro_schema =
        arena_format(&arena, ENTRY_SCHEMA, partition_field(spec, manifest->spec_id, &arena),
                     METRICS_AVRO_FIELDS);
    avro_container_write(out, avro_schema, properties, COUNT_OF(properties), buffer_slice(&records),
                         entries->count);
    manifest->bytes = out->size;
    manifest->checksum = checksum(buffer_slice(out));
}

struct error *manifest_from_avro(const struct iceberg_table *table, const struct manifest *manifest,
                                 struct slice file, entry_list *out) {
    if (checksum(file) != manifest->checksum)
        return error_new(ERR_CORRUPT, "it is not as it was written");
    struct avro_container container;
    TRY(avro_container_open(file, &container));
    while (avro_container_next(&container)) {
        struct manifest_entry entry =
            read_entry(&container.record, &table->specs.items[manifest->spec_id]);
        if (entry.status == ENTRY_DELETED) continue;
        entry.status = ENTRY_EXISTING;
        VEC_PUSH(out, entry);
    }
    return avro_container_check(&container);
}

static void put_partition_bound(struct buffer *out, const struct spec *spec,
                                struct partition_value value) {
    size_t width = physical_width(type_physical(spec_value_type(spec)));
    avro_put_present(out, true);
    avro_put_bytes(out, width ? slice_of(&value.number, width) : value.text);
}

static void put_partition_summary(struct buffer *out, const struct spec *spec,
                                  const struct manifest *manifest) {
    avro_put_present(out, true);
    if (spec->transform != TRANSFORM_NONE) {
        avro_put_count(out, 1);
        put_u8(out, false); /* A key column is never NULL... */
        avro_put_present(out, true);
        put_u8(out, false); /* ...nor NaN. */
        put_partition_bound(out, spec, manifest->lowest);
        put_partition_bound(out, spec, manifest->highest);
    }
    avro_put_end(out);
}

void manifest_list_write(const struct lake_state *state, const struct iceberg_table *table,
                         struct buffer *out) {
    static const enum entry_status statuses[] = {ENTRY_ADDED, ENTRY_EXISTING, ENTRY_DELETED};
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer records CLEANUP(buffer_release) = {0};
    VEC_EACH (manifest, &table->manifests) {
        const char *path = manifest_path(&manifest->round, manifest->index, &arena);
        avro_put_text(&records, full_path(state->location, path, &arena));
        avro_put_long(&records, (int64_t)manifest->bytes);
        avro_put_long(&records, manifest->spec_id);
        avro_put_long(&records, manifest->content);
        avro_put_long(&records, (int64_t)manifest->round.number);
        avro_put_long(&records, (int64_t)manifest->oldest_round);
        avro_put_long(&records, snapshot_id_of(state->id, manifest->round.number));
        for (size_t i = 0; i < COUNT_OF(statuses); i++)
            avro_put_long(&records, (int64_t)manifest->entries[statuses[i]].files);
        for (size_t i = 0; i < COUNT_OF(statuses); i++)
            avro_put_long(&records, (int64_t)manifest->entries[statuses[i]].rows);
        put_partition_summary(&records, &table->specs.items[manifest->spec_id], manifest);
    }

    const struct snapshot *snapshot = &VEC_LAST(&table->snapshots);
    const struct avro_property properties[] = {
        number_property("format-version", 2, &arena),
        number_property("sequence-number", (int64_t)snapshot->round.number, &arena),
        number_property("snapshot-id", snapshot_id_of(state->id, snapshot->round.number), &arena),
    };
    avro_container_write(out, LIST_SCHEMA, properties, COUNT_OF(properties), buffer_slice(&records),
                         table->manifests.count);
}
