/*     manifest:  "PUKUBACK" | format (u32) | id | as_of | count, then each table | checksum (u64)
 *     table:     a GetTableSchemaReply (sized) | parent | count, then each range
 *                | count, then each tablet
 *     range:     lower (sized) | upper (sized)
 *     tablet:    id (16 bytes) | rows | count, then each file
 *     file:      backup | serial | kind (u8) | column_limit | rows | bytes | checksum (u64)
 *
 * Numbers without a width are varints. Every format is to keep the first two fields and the last,
 * so that a newer one is told from damage. */
#include "tools/backup/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/checksum.h"
#include "base/text.h"
#include "rpc/convert.h"

#define MAGIC "PUKUBACK"

enum { FORMAT = 1, LEAST_TABLE_BYTES = 32, LEAST_TABLET_BYTES = 18, LEAST_FILE_BYTES = 14 };

/* Ids */

struct backup_text backup_id_format(uint64_t id) {
    struct backup_text out;
    snprintf(out.text, sizeof out.text, "%06" PRIu32 "-%08" PRIx32, backup_number(id),
             (uint32_t)id);
    return out;
}

bool backup_id_parse(struct slice text, uint64_t *id) {
    struct backup_text copy = {{0}};
    char *end;
    if (text.size >= sizeof copy.text) return false;
    copy_bytes(copy.text, text.data, text.size);
    uint64_t number = strtoull(copy.text, &end, 10);
    if (*end != '-') return false;
    *id = number << 32 | (uint32_t)strtoull(end + 1, NULL, 16);
    return backup_number(*id) && slice_is(text, backup_id_format(*id).text);
}

/* Tables */

struct table_totals table_image_totals(const struct table_image *table, uint64_t backup) {
    struct table_totals totals = {0};
    for (size_t i = 0; i < table->tablet_count; i++) {
        totals.rows += table->tablets[i].rows;
        VEC_EACH (file, &table->tablets[i].files) {
            totals.bytes += file->bytes;
            totals.own_bytes += file->backup == backup ? file->bytes : 0;
            totals.own_rows += file->backup == backup ? file->rows : 0;
        }
    }
    return totals;
}

void table_image_release(struct table_image *table) {
    for (size_t i = 0; i < table->tablet_count; i++) VEC_RELEASE(&table->tablets[i].files);
    description_unref(table->description);
    arena_release(&table->arena);
    *table = (struct table_image){0};
}

void backup_manifest_release(struct manifest *manifest) {
    VEC_EACH (table, &manifest->tables) table_image_release(table);
    VEC_RELEASE(&manifest->tables);
}

/* Writing */

static void put_description(struct buffer *out, const struct description *description) {
    const struct client_table_definition *table = &description->definition;
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer bytes CLEANUP(buffer_release) = {0};
    Kudu__GetTableSchemaReply pb = KUDU__GET_TABLE_SCHEMA_REPLY__INIT;
    pb.schema = schema_to_pb(table->schema, true, &arena);
    pb.partitioning = partitioning_to_pb(&table->partitioning, table->schema, true, &arena);
    pb.settings = settings_to_pb(table->settings, table->setting_count, &arena);
    pb.n_settings = table->setting_count;
    PB_SET(&pb, table_id, pb_text(description->id));
    PB_SET(&pb, name, pb_text(table->name));
    PB_SET(&pb, owner, pb_text(table->owner));
    PB_SET(&pb, comment, pb_text(table->comment));
    PB_SET(&pb, replicas, table->replicas);
    pb_encode(&pb, &bytes);
    put_sized(out, buffer_slice(&bytes));
}

static void put_tablet(struct buffer *out, const struct tablet_image *tablet) {
    put_id(out, tablet->id);
    put_varint(out, tablet->rows);
    put_varint(out, tablet->files.count);
    VEC_EACH (file, &tablet->files) {
        put_varint(out, file->backup);
        put_varint(out, file->serial);
        put_u8(out, (uint8_t)file->kind);
        put_varint(out, file->column_limit);
        put_varint(out, file->rows);
        put_varint(out, file->bytes);
        put_u64le(out, file->checksum);
    }
}

void table_image_encode(const struct table_image *table, struct buffer *out) {
    put_description(out, table->description);
    put_varint(out, table->parent);
    put_varint(out, table->range_count);
    for (size_t i = 0; i < table->range_count; i++) {
        put_sized(out, table->ranges[i].lower);
        put_sized(out, table->ranges[i].upper);
    }
    put_varint(out, table->tablet_count);
    for (size_t i = 0; i < table->tablet_count; i++) put_tablet(out, &table->tablets[i]);
}

void backup_manifest_encode(const struct manifest *manifest, struct buffer *out) {
    out->size = 0;
    put_bytes(out, slice_of_text(MAGIC));
    put_u32le(out, FORMAT);
    put_varint(out, manifest->id);
    put_varint(out, manifest->as_of);
    put_varint(out, manifest->tables.count);
    VEC_EACH (table, &manifest->tables) table_image_encode(table, out);
    put_u64le(out, checksum(buffer_slice(out)));
}

/* Reading */

static struct error *read_description(struct reader *in, struct description **out) {
    struct arena scratch CLEANUP(arena_release) = {0};
    void *pb;
    TRY(pb_decode(&kudu__get_table_schema_reply__descriptor, read_sized(in), &scratch, &pb));
    TRY(description_read(pb, out));
    return name_check("table name", slice_of_text((*out)->definition.name));
}

static void read_tablet(struct reader *in, uint64_t as_of, struct tablet_image *tablet) {
    tablet->id = read_id(in);
    tablet->as_of = as_of;
    tablet->rows = read_varint(in);
    for (size_t left = read_count(in, LEAST_FILE_BYTES); left > 0 && !in->overrun; left--) {
        struct stored_file file = {.backup = read_varint(in)};
        file.serial = read_varint(in);
        file.kind = read_u8(in);
        file.column_limit = (uint32_t)read_varint(in);
        file.rows = read_varint(in);
        file.bytes = read_varint(in);
        file.checksum = read_u64le(in);
        in->overrun |= file.kind < FILE_OF_ROWS || file.kind > FILE_OF_DELETES ||
                       file.bytes > STORED_FILE_MAX_BYTES;
        VEC_PUSH(&tablet->files, file);
    }
}

static size_t read_partition_count(struct reader *in, size_t item_size) {
    size_t count = read_count(in, item_size);
    in->overrun |= count > PARTITION_MAX_TABLETS;
    return in->overrun ? 0 : count;
}

static struct error *read_table(struct reader *in, uint64_t as_of, struct table_image *table) {
    TRY(read_description(in, &table->description));
    table->parent = read_varint(in);
    table->range_count = read_partition_count(in, 2);
    table->ranges = ARENA_NEW(&table->arena, struct key_range, table->range_count);
    for (size_t i = 0; i < table->range_count; i++) {
        table->ranges[i].lower = arena_copy(&table->arena, read_sized(in));
        table->ranges[i].upper = arena_copy(&table->arena, read_sized(in));
    }
    table->tablet_count = read_partition_count(in, LEAST_TABLET_BYTES);
    table->tablets = ARENA_NEW(&table->arena, struct tablet_image, table->tablet_count);
    for (size_t i = 0; i < table->tablet_count; i++) read_tablet(in, as_of, &table->tablets[i]);
    return NULL;
}

static struct error *read_body(struct reader *in, struct manifest *out) {
    out->id = read_varint(in);
    out->as_of = read_varint(in);
    for (size_t left = read_count(in, LEAST_TABLE_BYTES); left > 0 && !in->overrun; left--) {
        VEC_PUSH(&out->tables, (struct table_image){0});
        TRY(read_table(in, out->as_of, &VEC_LAST(&out->tables)));
    }
    if (!in->overrun && in->rest.size == 0 && out->as_of) return NULL;
    return error_new(ERR_CORRUPT, "it is malformed");
}

struct error *backup_manifest_decode(struct slice bytes, struct manifest *out) {
    *out = (struct manifest){0};
    if (bytes.size < strlen(MAGIC) + 12 || !slice_starts_with(bytes, MAGIC))
        return error_new(ERR_CORRUPT, "it does not begin as a backup's manifest does");
    struct reader in = {.rest = slice_of(bytes.data, bytes.size - 8)};
    if (checksum(in.rest) != load_u64(bytes.data + in.rest.size))
        return error_new(ERR_CORRUPT, "its checksum is wrong");
    read_bytes(&in, strlen(MAGIC));
    uint32_t format = read_u32le(&in);
    if (format != FORMAT)
        return error_new(ERR_UNSUPPORTED,
                         "it has format %" PRIu32
                         ", and this puku reads only format %d; use a newer one",
                         format, FORMAT);
    struct error *err = read_body(&in, out);
    if (err) err->code = ERR_CORRUPT;
    return err;
}
