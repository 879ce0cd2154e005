/* Both files are sealed (base/files.h). Numbers are varints.
 *
 *     manifest:  spec | index | term | timestamp | horizon | next file number | note (sized) |
 *                retry records (sized) | count | rowsets | count | deaths files |
 *                version | last number | end of column ids |   (these three from format 2 on)
 *                held from | truncated | sealed | ordering | first tombstone |
 *                first change | last change | shapes (see shapes.h)   (these from format 3 on) |
 *                sections, each a tag and its bytes (sized)   (only if there are any: format 4)
 *     rowset:    number | size | first birth | last birth | weight | repeats keys (u8) |
 *                flags (u8) | transaction, if the flags say that it is staged
 *     deaths:    number | size
 *     spec:      table id | table name (sized) | history | partitioning | partition | schema
 *
 *     a deaths file, for each rowset:  its number | its deaths (sized; see deaths.h)
 */
#include "storage/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#include "storage/formats.h"
#include "storage/rowset/cold_rowset.h"

#define STAGED_NAME MANIFEST_NAME ".next"

/* A rowset's flags. The last three come with the section on stages. */
enum { IS_FULL = 1, HOLDS_TOMBSTONES = 2, IS_ATTACHED = 4, IS_STAGED = 8, HOLDS_EDITS = 16 };

/* A tablet that has no use for any section keeps to the format that older releases read. */
enum { FORMAT_WITHOUT_SECTIONS = 3 };
enum section { SECTION_COLD = 1, SECTION_STAGES = 2 };

struct file_name file_name(enum file_kind kind, uint64_t number) {
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%06" PRIu64 ".%s", number,
             kind == FILE_OF_ROWS ? "rows" : "deaths");
    return name;
}

char *file_path(const char *folder, enum file_kind kind, uint64_t number) {
    return xformat("%s/%s", folder, file_name(kind, number).text);
}

static void spec_encode(const struct tablet_spec *spec, const struct tablet_definition *definition,
                        struct buffer *out) {
    put_id(out, spec->table_id);
    put_sized(out, slice_of_text(definition->table_name));
    put_varint(out, definition->history_us);
    partitioning_encode(&spec->partitioning, out);
    partition_encode(&spec->partition, out);
    schema_encode(definition->schema, out);
}

static struct error *spec_check(const struct tablet_spec *spec, const struct schema *schema) {
    TRY(schema_check_table(schema));
    TRY(partitioning_check(&spec->partitioning, schema));
    if (spec->partition.bucket_count != spec->partitioning.hash_count)
        return error_new(ERR_INVALID, "a tablet has %zu buckets, but its table hashes %zu times",
                         spec->partition.bucket_count, spec->partitioning.hash_count);
    return NULL;
}

static struct error *spec_decode(struct reader *in, struct arena *arena, struct tablet_spec *spec,
                                 struct tablet_definition *definition) {
    spec->table_id = read_id(in);
    struct slice name = read_sized(in);
    definition->history_us = read_varint(in);
    spec->partitioning = partitioning_decode(in, arena);
    spec->partition = partition_decode(in, arena);
    if (in->overrun || name.size > SCHEMA_MAX_NAME)
        return error_new(ERR_CORRUPT, "a tablet's description is malformed");
    copy_bytes(definition->table_name, name.data, name.size);
    TRY(schema_decode(in, &definition->schema));
    return spec_check(spec, definition->schema);
}

uint64_t tombstones_lifetime(const struct tablet_definition *definition) {
    return timestamp_from_us(
        MIN(definition->ordering.tombstones_us, timestamp_to_us(TIMESTAMP_NEVER)));
}

uint64_t tombstones_since(const struct tablet_definition *definition, struct counters counters,
                          uint64_t timestamp) {
    uint64_t lifetime = tombstones_lifetime(definition); /* No entry is at 0. */
    return MAX(timestamp > lifetime ? timestamp - lifetime : 1, counters.first_tombstone);
}

void manifest_release(struct manifest *manifest) {
    tablet_definition_release(&manifest->definition);
    shapes_release(&manifest->shapes);
    buffer_release(&manifest->note);
    buffer_release(&manifest->retries);
    VEC_RELEASE(&manifest->rowsets);
    VEC_RELEASE(&manifest->deaths_files);
    buffer_release(&manifest->cold);
    buffer_release(&manifest->stages);
}

static void put_section(struct buffer *out, enum section tag, const struct buffer *bytes) {
    if (bytes->size == 0) return;
    put_varint(out, tag);
    put_sized(out, buffer_slice(bytes));
}

static void read_section(struct reader *in, struct manifest *out) {
    uint64_t tag = read_varint(in);
    struct slice bytes = read_sized(in);
    switch (tag) {
    case SECTION_COLD: put_bytes(&out->cold, bytes); break;
    case SECTION_STAGES: put_bytes(&out->stages, bytes); break;
    default: in->overrun = true;
    }
}

void manifest_encode(const struct manifest *manifest, const struct tablet_spec *spec,
                     struct buffer *out) {
    spec_encode(spec, &manifest->definition, out);
    put_varint(out, manifest->position.index);
    put_varint(out, manifest->position.term);
    put_varint(out, manifest->position.timestamp);
    put_varint(out, manifest->horizon);
    put_varint(out, manifest->next_number);
    put_sized(out, buffer_slice(&manifest->note));
    put_sized(out, buffer_slice(&manifest->retries));
    put_varint(out, manifest->rowsets.count);
    VEC_EACH (rowset, &manifest->rowsets) {
        put_varint(out, rowset->number);
        put_varint(out, rowset->size);
        put_varint(out, rowset->first_birth);
        put_varint(out, rowset->last_birth);
        put_varint(out, rowset->weight);
        put_u8(out, rowset->repeats_keys);
        put_u8(out,
               (rowset->is_full ? IS_FULL : 0) | (rowset->holds_tombstones ? HOLDS_TOMBSTONES : 0) |
                   (rowset->is_attached ? IS_ATTACHED : 0) | (rowset->transaction ? IS_STAGED : 0) |
                   (rowset->holds_edits ? HOLDS_EDITS : 0));
        if (rowset->transaction) put_varint(out, rowset->transaction);
    }
    put_varint(out, manifest->deaths_files.count);
    VEC_EACH (file, &manifest->deaths_files) {
        put_varint(out, file->number);
        put_varint(out, file->size);
    }
    put_varint(out, manifest->definition.version);
    put_varint(out, (uint64_t)manifest->counters.last_number);
    put_varint(out, manifest->counters.column_id_end);
    put_varint(out, manifest->definition.held_from);
    put_varint(out, manifest->counters.truncated);
    put_varint(out, manifest->counters.sealed);
    ordering_encode(manifest->definition.ordering, out);
    put_varint(out, manifest->counters.first_tombstone);
    put_varint(out, manifest->counters.first_change);
    put_varint(out, manifest->counters.last_change);
    shapes_encode(&manifest->shapes, out);
    put_section(out, SECTION_COLD, &manifest->cold);
    put_section(out, SECTION_STAGES, &manifest->stages);
}

static void manifest_decode(struct reader *in, struct manifest *out) {
    out->position.index = read_varint(in);
    out->position.term = read_varint(in);
    out->position.timestamp = read_varint(in);
    out->horizon = read_varint(in);
    out->next_number = read_varint(in);
    put_bytes(&out->note, read_sized(in));
    put_bytes(&out->retries, read_sized(in));
    for (size_t count = read_count(in, 6); count > 0; count--) {
        struct rowset_info rowset = {.number = read_varint(in)};
        rowset.size = read_varint(in);
        rowset.first_birth = read_varint(in);
        rowset.last_birth = read_varint(in);
        rowset.weight = read_varint(in);
        rowset.repeats_keys = read_u8(in);
        uint8_t flags = read_u8(in);
        rowset.is_full = flags & IS_FULL;
        rowset.holds_tombstones = flags & HOLDS_TOMBSTONES;
        rowset.is_attached = flags & IS_ATTACHED;
        rowset.transaction = flags & IS_STAGED ? read_varint(in) : 0;
        rowset.holds_edits = rowset.transaction && flags & HOLDS_EDITS;
        VEC_PUSH(&out->rowsets, rowset);
    }
    for (size_t count = read_count(in, 2); count > 0; count--) {
        struct deaths_file file = {.number = read_varint(in)};
        file.size = read_varint(in);
        VEC_PUSH(&out->deaths_files, file);
    }
    if (in->rest.size == 0) return; /* Format 1 ends here. */
    out->definition.version = (uint32_t)read_varint(in);
    out->counters.last_number = (int64_t)read_varint(in);
    out->counters.column_id_end = read_varint(in);
    if (in->rest.size == 0) return; /* And format 2 here. */
    out->definition.held_from = read_varint(in);
    out->counters.truncated = read_varint(in);
    out->counters.sealed = read_varint(in);
    out->definition.ordering = ordering_decode(in);
    out->counters.first_tombstone = read_varint(in);
}

/* Before format 3, a tablet kept neither when its rows changed nor its earlier shapes. */
static struct error *history_decode(struct reader *in, struct manifest *out) {
    if (in->rest.size == 0) {
        out->counters.first_change = out->position.index > 0;
        out->counters.last_change = out->position.timestamp;
        out->shapes.version = out->definition.version;
        return NULL;
    }
    out->counters.first_change = read_varint(in);
    out->counters.last_change = read_varint(in);
    return shapes_decode(in, &out->shapes);
}

static struct error *decode_until_sections(struct reader *in, struct arena *arena,
                                           struct tablet_spec *spec, struct manifest *out) {
    TRY(spec_decode(in, arena, spec, &out->definition));
    manifest_decode(in, out);
    return history_decode(in, out);
}

/* A copy brings only the bytes, so they have to tell. */
static struct error *write_in_least_format(struct env *env, const char *path,
                                           struct slice encoded) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct manifest manifest CLEANUP(manifest_release) = {0};
    struct tablet_spec spec;
    struct reader in = {.rest = encoded};
    error_free(decode_until_sections(&in, &arena, &spec, &manifest)); /* Reading will say so. */
    struct file_format format = manifest_format;
    if (in.rest.size == 0) format.version = FORMAT_WITHOUT_SECTIONS;
    return files_write_sealed(env, path, &format, encoded);
}

struct error *manifest_write(struct env *env, const char *folder, struct slice encoded) {
    char *path AUTO_FREE = xformat("%s/" MANIFEST_NAME, folder);
    return write_in_least_format(env, path, encoded);
}

struct error *manifest_stage(struct env *env, const char *folder, struct slice encoded) {
    char *staged AUTO_FREE = xformat("%s/" STAGED_NAME, folder);
    return write_in_least_format(env, staged, encoded);
}

struct error *manifest_publish(struct env *env, const char *folder) {
    char *staged AUTO_FREE = xformat("%s/" STAGED_NAME, folder);
    char *path AUTO_FREE = xformat("%s/" MANIFEST_NAME, folder);
    TRY(env_rename(env, staged, path));
    return env_sync_dir(env, folder);
}

struct error *manifest_read(struct env *env, const char *folder, struct arena *arena,
                            struct tablet_spec *spec, struct manifest *out) {
    char *path AUTO_FREE = xformat("%s/" MANIFEST_NAME, folder);
    struct buffer encoded CLEANUP(buffer_release) = {0};
    TRY(files_read_sealed(env, path, &manifest_format, &encoded));
    struct reader in = {.rest = buffer_slice(&encoded)};
    TRY(error_wrap(decode_until_sections(&in, arena, spec, out), "%s is malformed", path));
    while (in.rest.size > 0 && !in.overrun) read_section(&in, out);
    if (in.overrun) return error_new(ERR_CORRUPT, "%s is malformed", path);
    return ordering_check(out->definition.ordering, out->definition.schema);
}

size_t manifest_files(const struct manifest *manifest, struct arena *arena,
                      struct tablet_file **out) {
    size_t count = manifest->rowsets.count + manifest->deaths_files.count;
    struct tablet_file *next = *out = ARENA_NEW(arena, struct tablet_file, count);
    VEC_EACH (rowset, &manifest->rowsets) {
        next->name = arena_format(arena, "%s", file_name(FILE_OF_ROWS, rowset->number).text);
        next->holds_rows = true;
        next->number = rowset->number;
        next++->size = rowset->size;
    }
    VEC_EACH (file, &manifest->deaths_files) {
        next->name = arena_format(arena, "%s", file_name(FILE_OF_DEATHS, file->number).text);
        next->number = file->number;
        next++->size = file->size;
    }
    return count;
}

uint64_t manifest_bytes(const struct manifest *manifest) {
    uint64_t bytes = 0;
    VEC_EACH (rowset, &manifest->rowsets) bytes += rowset->size;
    VEC_EACH (file, &manifest->deaths_files) bytes += file->size;
    return bytes;
}

uint64_t rowset_number(struct rowset *rowset) {
    const struct file_rowset *file = as_file_rowset(rowset);
    return file ? file->info.number : as_cold_rowset(rowset)->number;
}

size_t deaths_file_add(struct buffer *contents, struct rowset *rowset, struct period period) {
    struct buffer encoded CLEANUP(buffer_release) = {0};
    deaths_encode(&rowset->deaths, period, &encoded);
    if (encoded.size == 0) return 0;
    put_varint(contents, rowset_number(rowset));
    put_sized(contents, buffer_slice(&encoded));
    return encoded.size;
}

struct error *deaths_file_write(struct env *env, const char *folder, struct slice contents,
                                struct deaths_file *file) {
    char *path AUTO_FREE = file_path(folder, FILE_OF_DEATHS, file->number);
    struct error *err = files_write_sealed(env, path, &deaths_format, contents);
    if (err) { /* No later write would replace this draft, as one does the manifest's. */
        char *draft AUTO_FREE = xformat("%s.new", path);
        error_free(env_remove(env, draft));
        return err;
    }
    struct file *written;
    TRY(env_open(env, path, FILE_READ, &written));
    err = file_size(written, &file->size);
    file_close(written);
    return err;
}

struct error *deaths_file_read(struct env *env, const char *folder, uint64_t number,
                               const struct map *rowsets) {
    char *path AUTO_FREE = file_path(folder, FILE_OF_DEATHS, number);
    struct buffer contents CLEANUP(buffer_release) = {0};
    TRY(files_read_sealed(env, path, &deaths_format, &contents));
    for (struct reader in = {.rest = buffer_slice(&contents)}; in.rest.size > 0;) {
        uint64_t named = read_varint(&in);
        struct rowset *rowset = map_get(rowsets, slice_of(&named, sizeof named));
        struct slice encoded = read_sized(&in);
        if (in.overrun || (rowset && !deaths_decode(&rowset->deaths, encoded, rowset->rows)))
            return error_new(ERR_CORRUPT, "%s is malformed", path);
        if (rowset) rowset->deaths_bytes += encoded.size;
    }
    return NULL;
}
