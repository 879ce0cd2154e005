#include "lake/iceberg/table.h"

#include "base/checksum.h"

enum { LAYOUT_VERSION = 1 };

static void put_tallies(struct buffer *out, const struct tally *tallies, size_t count) {
    for (size_t i = 0; i < count; i++) {
        put_varint(out, tallies[i].files);
        put_varint(out, tallies[i].rows);
        put_varint(out, tallies[i].bytes);
    }
}

static void read_tallies(struct reader *in, struct tally *tallies, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tallies[i].files = read_varint(in);
        tallies[i].rows = read_varint(in);
        tallies[i].bytes = read_varint(in);
    }
}

static uint32_t read_below(struct reader *in, uint64_t bound) {
    uint64_t value = read_varint(in);
    in->overrun |= value >= bound;
    return in->overrun ? 0 : (uint32_t)value;
}

static void put_snapshot(struct buffer *out, const struct snapshot *snapshot) {
    round_encode(&snapshot->round, out);
    put_varint(out, snapshot->parent);
    put_varint(out, snapshot->schema_id);
    put_varint(out, snapshot->operation);
    put_tallies(out, snapshot->added, CONTENT_COUNT);
    put_tallies(out, snapshot->removed, CONTENT_COUNT);
    put_tallies(out, snapshot->total, CONTENT_COUNT);
}

static struct snapshot read_snapshot(struct reader *in) {
    struct snapshot snapshot = {.round = round_decode(in)};
    snapshot.parent = read_varint(in);
    snapshot.schema_id = read_below(in, INT32_MAX);
    snapshot.operation = read_below(in, OPERATION_REPLACE + 1);
    read_tallies(in, snapshot.added, CONTENT_COUNT);
    read_tallies(in, snapshot.removed, CONTENT_COUNT);
    read_tallies(in, snapshot.total, CONTENT_COUNT);
    return snapshot;
}

static void put_manifest(struct buffer *out, const struct manifest *manifest) {
    put_varint(out, manifest->content);
    put_varint(out, manifest->spec_id);
    round_encode(&manifest->round, out);
    put_varint(out, manifest->index);
    put_varint(out, manifest->bytes);
    put_u64le(out, manifest->checksum);
    put_varint(out, manifest->first_serial);
    put_varint(out, manifest->last_serial);
    put_varint(out, manifest->oldest_round);
    put_tallies(out, manifest->entries, ENTRY_STATUS_COUNT);
    partition_value_encode(manifest->lowest, out);
    partition_value_encode(manifest->highest, out);
}

static struct manifest read_manifest(struct reader *in, size_t spec_count) {
    struct manifest manifest = {.content = read_below(in, CONTENT_COUNT)};
    manifest.spec_id = read_below(in, spec_count);
    manifest.round = round_decode(in);
    manifest.index = read_varint(in);
    manifest.bytes = read_varint(in);
    manifest.checksum = read_u64le(in);
    manifest.first_serial = read_varint(in);
    manifest.last_serial = read_varint(in);
    manifest.oldest_round = read_varint(in);
    read_tallies(in, manifest.entries, ENTRY_STATUS_COUNT);
    manifest.lowest = partition_value_decode(in);
    manifest.highest = partition_value_decode(in);
    return manifest;
}

void iceberg_table_encode(const struct iceberg_table *table, struct buffer *out) {
    put_u8(out, LAYOUT_VERSION);
    put_varint(out, table->version);
    put_varint(out, table->round);
    put_varint(out, table->next_serial);
    put_varint(out, table->last_field_id);
    put_varint(out, table->versions_ms.count);
    VEC_EACH (wall_ms, &table->versions_ms) put_varint(out, *wall_ms);
    put_varint(out, table->schemas.count);
    VEC_EACH (schema, &table->schemas) {
        put_varint(out, schema->id);
        put_sized(out, schema->json);
    }
    put_varint(out, table->specs.count);
    VEC_EACH (spec, &table->specs) spec_encode(spec, out);
    put_varint(out, table->default_spec_id);
    put_varint(out, table->snapshots.count);
    VEC_EACH (snapshot, &table->snapshots) put_snapshot(out, snapshot);
    put_varint(out, table->manifests.count);
    VEC_EACH (manifest, &table->manifests) put_manifest(out, manifest);
}

struct error *iceberg_table_decode(const struct lake_state *state, struct iceberg_table *out) {
    *out = (struct iceberg_table){0};
    if (!state->own.size) {
        VEC_PUSH(&out->specs, (struct spec){0});
        return NULL;
    }
    struct reader in = {.rest = state->own};
    if (read_u8(&in) != LAYOUT_VERSION)
        return error_new(ERR_UNSUPPORTED, "the Iceberg table was written by a later Puku");
    out->version = read_varint(&in);
    out->round = read_varint(&in);
    out->next_serial = read_varint(&in);
    out->last_field_id = read_below(&in, INT32_MAX);
    for (size_t n = read_count(&in, 1); n > 0; n--) VEC_PUSH(&out->versions_ms, read_varint(&in));
    for (size_t n = read_count(&in, 2); n > 0; n--) {
        uint32_t id = read_below(&in, INT32_MAX);
        VEC_PUSH(&out->schemas, (struct table_schema){id, read_sized(&in)});
    }
    for (size_t n = read_below(&in, MAX_SPECS + 1); n > 0; n--)
        VEC_PUSH(&out->specs, spec_decode(&in));
    out->default_spec_id = read_below(&in, out->specs.count);
    for (size_t n = read_count(&in, 20); n > 0; n--) VEC_PUSH(&out->snapshots, read_snapshot(&in));
    for (size_t n = read_count(&in, 20); n > 0; n--)
        VEC_PUSH(&out->manifests, read_manifest(&in, out->specs.count));

    if (in.overrun || in.rest.size || !state->schema || !out->schemas.count ||
        !out->snapshots.count || !out->versions_ms.count || out->versions_ms.count > out->version)
        return error_new(ERR_CORRUPT, "the record of the Iceberg table is malformed");
    return NULL;
}

void iceberg_table_release(struct iceberg_table *table) {
    VEC_RELEASE(&table->versions_ms);
    VEC_RELEASE(&table->schemas);
    VEC_RELEASE(&table->specs);
    VEC_RELEASE(&table->snapshots);
    VEC_RELEASE(&table->manifests);
}

int64_t snapshot_id_of(struct id table, uint64_t round) {
    return (int64_t)(checksum_seeded(id_slice(&table), round) >> 1 | 1);
}

struct slice filing_encode(const struct filing *filing, struct arena *arena) {
    struct buffer out CLEANUP(buffer_release) = {0};
    put_varint(&out, filing->serial);
    put_varint(&out, filing->spec_id);
    partition_value_encode(filing->value, &out);
    return arena_copy(arena, buffer_slice(&out));
}

struct error *filing_decode(const struct iceberg_table *table, const struct lake_file *file,
                            struct filing *out) {
    struct reader in = {.rest = file->own};
    out->serial = read_varint(&in);
    out->spec_id = read_below(&in, table->specs.count);
    out->value = partition_value_decode(&in);
    return in.overrun ? error_new(ERR_CORRUPT, "the record of %s is malformed", file->path) : NULL;
}
