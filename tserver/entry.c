#include "tserver/entry.h"

#include <lz4.h>

#include "raft/types.h"
#include "rpc/convert.h"
#include "rpc/frame.h"

/* The other kinds that a write is stored as. */
enum { ENTRY_WRITE_LZ4 = 3, ENTRY_SHEET = 5, ENTRY_SHEET_LZ4 = 6 };
enum { HAS_ID = 1, HAS_WEIGHT = 2, HAS_TRANSACTION = 4, KNOWN_FLAGS = 7 };

enum { SMALLEST_TO_COMPRESS = 1024, LZ4_ACCELERATION = 4 };
enum { SAMPLES = 4, SHORTEST_SAMPLE = 128, LONGEST_SAMPLE = 1024, SAMPLE_HISTORY = 32 << 10 };

/* All but the bytes of its sheet. */
static void put_write(struct buffer *out, const struct entry *entry) {
    size_t rows_size = entry->sheet.size ? 0 : entry->ops.rows.size + entry->ops.indirect.size;
    buffer_reserve(out, entry->id.client.size + entry->schema.size + rows_size + 64);
    put_u8(out, (entry->has_id ? HAS_ID : 0) | HAS_WEIGHT |
                    (entry->terms.transaction ? HAS_TRANSACTION : 0));
    if (entry->has_id) {
        put_sized(out, entry->id.client);
        put_varint(out, (uint64_t)entry->id.sequence);
        put_varint(out, (uint64_t)entry->id.first_incomplete);
    }
    put_varint(out, entry->max_row_weight);
    if (entry->terms.transaction) put_varint(out, entry->terms.transaction);
    put_sized(out, entry->schema);
    if (entry->sheet.size) {
        put_varint(out, entry->ops_size);
        put_varint(out, entry->sheet.size);
    } else {
        put_sized(out, entry->ops.rows);
        put_sized(out, entry->ops.indirect);
    }
}

static void read_write(struct reader *in, bool has_sheet, struct entry *out) {
    uint8_t flags = read_u8(in);
    in->overrun |= flags > KNOWN_FLAGS;
    out->has_id = flags & HAS_ID;
    if (out->has_id) {
        out->id.client = read_sized(in);
        out->id.sequence = (int64_t)read_varint(in);
        out->id.first_incomplete = (int64_t)read_varint(in);
    }
    if (flags & HAS_WEIGHT) out->max_row_weight = read_varint(in);
    if (flags & HAS_TRANSACTION) out->terms.transaction = read_varint(in);
    out->schema = read_sized(in);
    if (has_sheet) {
        out->ops_size = read_varint(in);
        out->sheet = read_sized(in);
        in->overrun |= out->ops_size > frame_limit(&RPC_WRITE); /* No leader was sent more. */
    } else {
        out->ops.rows = read_sized(in);
        out->ops.indirect = read_sized(in);
        out->ops_size = out->ops.rows.size + out->ops.indirect.size;
    }
}

static void put_alter(struct buffer *out, const struct entry *entry) {
    put_varint(out, entry->version);
    put_sized(out, entry->table_name);
    put_varint(out, entry->history_us);
    put_sized(out, entry->schema);
    put_varint(out, entry->held_from);
    put_varint(out, entry->truncation);
    ordering_encode(entry->ordering, out);
}

static void read_alter(struct reader *in, struct entry *out) {
    out->version = (uint32_t)read_varint(in);
    out->table_name = read_sized(in);
    out->history_us = read_varint(in);
    out->schema = read_sized(in);
    if (in->rest.size == 0) return; /* Earlier versions wrote no more. */
    out->held_from = read_varint(in);
    out->truncation = (uint32_t)read_varint(in);
    out->ordering = ordering_decode(in);
}

static void put_stage_entry(struct buffer *out, const struct entry *entry) {
    put_varint(out, entry->terms.transaction);
    put_varint(out, entry->terms.start);
    put_u8(out, (uint8_t)entry->terms.mode);
    put_u8(out, entry->terms.overwrites);
    put_varint(out, entry->attempt);
    put_varint(out, entry->commit);
}

static void read_stage_entry(struct reader *in, struct entry *out) {
    out->terms.transaction = read_varint(in);
    out->terms.start = read_varint(in);
    uint8_t mode = read_u8(in);
    out->terms.mode = mode;
    out->terms.overwrites = read_u8(in);
    out->attempt = read_varint(in);
    out->commit = read_varint(in);
    in->overrun |= out->terms.transaction == 0 || mode > STAGE_BLIND;
}

/* A sheet is small already, and compressing it costs as much as making it. So a few samples are
 * tried first. Each may refer to what precedes it, or repeats that lie far apart would not show. */
static bool seems_to_halve(struct slice bytes) {
    size_t part = bytes.size / SAMPLES, packed = 0;
    size_t size = MIN(MAX(part / 16, (size_t)SHORTEST_SAMPLE), (size_t)LONGEST_SAMPLE);
    LZ4_stream_t stream;
    LZ4_initStream(&stream, sizeof stream);
    char out[LZ4_COMPRESSBOUND(LONGEST_SAMPLE)];
    size_t half = SAMPLES * size / 2;
    for (size_t i = 0; i < SAMPLES && packed <= half; i++) {
        size_t offset = i * part + part / 2, history = MIN(offset, (size_t)SAMPLE_HISTORY);
        const char *sample = (const char *)bytes.data + offset;
        LZ4_loadDict(&stream, sample - history, (int)history);
        packed +=
            (size_t)LZ4_compress_fast_continue(&stream, sample, out, (int)size, sizeof out, 1);
    }
    return packed <= half;
}

/* Its body is in two parts. */
static struct blob *payload_of(uint8_t kind, size_t unpacked_size, struct slice first,
                               struct slice second) {
    struct buffer header CLEANUP(buffer_release) = {0};
    put_u8(&header, kind);
    put_varint(&header, unpacked_size);
    struct blob *payload = blob_new(header.size + first.size + second.size);
    copy_bytes(payload->data, header.data, header.size);
    copy_bytes(payload->data + header.size, first.data, first.size);
    copy_bytes(payload->data + header.size + first.size, second.data, second.size);
    return payload;
}

/* NULL if that would not make the body smaller. */
static struct blob *compressed_payload_of(uint8_t kind, struct slice body) {
    char *packed AUTO_FREE = xmalloc(body.size);
    int size = LZ4_compress_fast((const char *)body.data, packed, (int)body.size,
                                 (int)body.size - 1, LZ4_ACCELERATION);
    return size ? payload_of(kind, body.size, slice_of(packed, (size_t)size), (struct slice){0})
                : NULL;
}

struct blob *entry_pack(const struct entry *entry) {
    struct buffer body CLEANUP(buffer_release) = {0};
    if (entry->kind == ENTRY_WRITE) put_write(&body, entry);
    if (entry->kind == ENTRY_ALTER) put_alter(&body, entry);
    if (entry->kind == ENTRY_MOVE) put_bytes(&body, entry->order);
    if (entry_is_of_stage(entry->kind)) put_stage_entry(&body, entry);
    struct slice sheet = entry->sheet;
    uint8_t kind = sheet.size ? ENTRY_SHEET : (uint8_t)entry->kind;
    size_t size = body.size + sheet.size;
    bool may_shrink = entry->kind == ENTRY_WRITE && size >= SMALLEST_TO_COMPRESS &&
                      (sheet.size < SMALLEST_TO_COMPRESS || seems_to_halve(sheet));
    if (!may_shrink) return payload_of(kind, size, buffer_slice(&body), sheet);
    put_bytes(&body, sheet);
    return compressed_payload_of(sheet.size ? ENTRY_SHEET_LZ4 : ENTRY_WRITE_LZ4,
                                 buffer_slice(&body))
               ?: payload_of(kind, size, buffer_slice(&body), (struct slice){0});
}

uint64_t entry_body_size(struct slice payload) {
    struct reader in = {.rest = payload};
    read_u8(&in);
    return read_varint(&in);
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
    if (kind != ENTRY_MOVE && (kind < ENTRY_TICK || kind > ENTRY_FINISH))
        return error_new(ERR_UNSUPPORTED, "log entry has the unknown kind %u", kind);
    bool has_sheet = kind == ENTRY_SHEET || kind == ENTRY_SHEET_LZ4;
    *out = (struct entry){.kind = has_sheet || kind == ENTRY_WRITE_LZ4 ? ENTRY_WRITE : kind};
    if (kind == ENTRY_WRITE_LZ4 || kind == ENTRY_SHEET_LZ4) decompress(&in, size, scratch);
    if (out->kind == ENTRY_WRITE) read_write(&in, has_sheet, out);
    if (out->kind == ENTRY_ALTER) read_alter(&in, out);
    if (out->kind == ENTRY_MOVE) out->order = read_bytes(&in, in.rest.size);
    if (entry_is_of_stage(out->kind)) read_stage_entry(&in, out);
    return in.overrun || in.rest.size ? error_new(ERR_CORRUPT, "log entry is malformed") : NULL;
}

struct error *entry_definition(const struct entry *entry, struct tablet_definition *out) {
    TRY(tablet_definition_init(out, entry->table_name, entry->schema, entry->history_us));
    out->version = entry->version;
    out->held_from = entry->held_from;
    out->truncation = entry->truncation;
    out->ordering = entry->ordering;
    return ordering_check(out->ordering, out->schema);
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
