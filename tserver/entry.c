#include "tserver/entry.h"

#include <lz4.h>

#include "raft/types.h"
#include "rpc/convert.h"

enum { ENTRY_WRITE_LZ4 = 3 };
enum { HAS_ID = 1, HAS_WEIGHT = 2, KNOWN_FLAGS = 3 };

enum { SMALLEST_TO_COMPRESS = 1024, LARGEST_HEADER = 11, LZ4_ACCELERATION = 4 };

static void put_write(struct buffer *out, const struct entry *entry) {
    buffer_reserve(out, entry->id.client.size + entry->schema.size + entry->ops.rows.size +
                            entry->ops.indirect.size + 64);
    put_u8(out, (entry->has_id ? HAS_ID : 0) | HAS_WEIGHT);
    if (entry->has_id) {
        put_sized(out, entry->id.client);
        put_varint(out, (uint64_t)entry->id.sequence);
        put_varint(out, (uint64_t)entry->id.first_incomplete);
    }
    put_varint(out, entry->max_row_weight);
    put_sized(out, entry->schema);
    put_sized(out, entry->ops.rows);
    put_sized(out, entry->ops.indirect);
}

static void read_write(struct reader *in, struct entry *out) {
    uint8_t flags = read_u8(in);
    in->overrun |= flags > KNOWN_FLAGS;
    out->has_id = flags & HAS_ID;
    if (out->has_id) {
        out->id.client = read_sized(in);
        out->id.sequence = (int64_t)read_varint(in);
        out->id.first_incomplete = (int64_t)read_varint(in);
    }
    if (flags & HAS_WEIGHT) out->max_row_weight = read_varint(in);
    out->schema = read_sized(in);
    out->ops.rows = read_sized(in);
    out->ops.indirect = read_sized(in);
}

static void put_alter(struct buffer *out, const struct entry *entry) {
    put_varint(out, entry->version);
    put_sized(out, entry->table_name);
    put_varint(out, entry->history_us);
    put_sized(out, entry->schema);
}

static void read_alter(struct reader *in, struct entry *out) {
    out->version = (uint32_t)read_varint(in);
    out->table_name = read_sized(in);
    out->history_us = read_varint(in);
    out->schema = read_sized(in);
}

struct blob *entry_pack(const struct entry *entry) {
    struct buffer body CLEANUP(buffer_release) = {0}, payload CLEANUP(buffer_release) = {0};
    if (entry->kind == ENTRY_WRITE) put_write(&body, entry);
    if (entry->kind == ENTRY_ALTER) put_alter(&body, entry);
    buffer_reserve(&payload, LARGEST_HEADER + body.size);
    put_u8(&payload, (uint8_t)entry->kind);
    put_varint(&payload, body.size);

    int size = (int)body.size, packed = 0; /* LZ4 gives 0 if the result would be no smaller. */
    if (entry->kind == ENTRY_WRITE && size >= SMALLEST_TO_COMPRESS)
        packed = LZ4_compress_fast((const char *)body.data, (char *)payload.data + payload.size,
                                   size, size - 1, LZ4_ACCELERATION);
    if (packed > 0) {
        payload.data[0] = ENTRY_WRITE_LZ4;
        payload.size += (size_t)packed;
    } else {
        put_bytes(&payload, buffer_slice(&body));
    }
    return blob_copy(buffer_slice(&payload));
}

static void decompress(struct reader *in, uint64_t size, struct buffer *scratch) {
    in->overrun |= size > RAFT_MAX_PAYLOAD;
    if (in->overrun) return;
    scratch->size = 0;
    int got = LZ4_decompress_safe((const char *)in->rest.data, (char *)buffer_extend(scratch, size),
                                  (int)in->rest.size, (int)size);
    *in = (struct reader){buffer_slice(scratch), .overrun = got != (int)size};
}

struct error *entry_unpack(struct slice payload, struct buffer *scratch, struct entry *out) {
    struct reader in = {.rest = payload};
    uint8_t kind = read_u8(&in);
    uint64_t size = read_varint(&in);
    if (kind < ENTRY_TICK || kind > ENTRY_ALTER)
        return error_new(ERR_UNSUPPORTED, "log entry has the unknown kind %u", kind);
    *out = (struct entry){.kind = kind == ENTRY_WRITE_LZ4 ? ENTRY_WRITE : kind};
    if (kind == ENTRY_WRITE_LZ4) decompress(&in, size, scratch);
    if (out->kind == ENTRY_WRITE) read_write(&in, out);
    if (out->kind == ENTRY_ALTER) read_alter(&in, out);
    return in.overrun || in.rest.size ? error_new(ERR_CORRUPT, "log entry is malformed") : NULL;
}

struct error *entry_definition(const struct entry *entry, struct tablet_definition *out) {
    TRY(tablet_definition_init(out, entry->table_name, entry->schema, entry->history_us));
    out->version = entry->version;
    return NULL;
}

struct error *layout_update(struct layout *layout, struct slice bytes) {
    if (layout->schema && slice_equal(buffer_slice(&layout->bytes), bytes)) return NULL;
    struct schema *schema;
    TRY(schema_from_wire(bytes, &schema));
    layout_release(layout);
    layout->schema = schema;
    put_bytes(&layout->bytes, bytes);
    return NULL;
}

void layout_release(struct layout *layout) {
    buffer_release(&layout->bytes);
    schema_unref(layout->schema);
    layout->schema = NULL;
}
