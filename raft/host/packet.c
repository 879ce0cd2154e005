#include "raft/host/packet.h"

#include "raft/host/clock.h"

#define VERSION 2
#define FLAG_HEARTBEAT 1
#define FLAG_WATCHING 2
/* Of a message. One that is clogged has the text of its trouble after its numbers. */
#define FLAG_OK 1
#define FLAG_CLOGGED 2
#define FLAG_FULL 4
/* Copying this much costs less than one more part to write. */
#define INLINE_BYTES 256
#define MIN_ENTRY_BYTES 11

static void add_entry(struct packet *packet, const struct raft_entry *entry) {
    struct buffer *text = &packet->text;
    put_varint(text, entry->term);
    put_u64le(text, entry->timestamp);
    put_u8(text, (uint8_t)entry->kind);
    put_varint(text, entry->payload.bytes.size);
    if (entry->payload.bytes.size <= INLINE_BYTES) {
        put_bytes(text, entry->payload.bytes);
        return;
    }
    blob_ref(entry->payload.blob);
    VEC_PUSH(&packet->inserts, (struct packet_insert){text->size, entry->payload});
    packet->size += entry->payload.bytes.size;
}

void packet_add(struct packet *packet, struct id group, const struct raft_message *message) {
    struct buffer *text = &packet->text;
    size_t before = text->size;
    put_id(text, group);
    put_u8(text, (uint8_t)message->kind);
    put_u8(text, (message->ok ? FLAG_OK : 0) | (message->clogged ? FLAG_CLOGGED : 0) |
                     (message->is_full ? FLAG_FULL : 0));
    put_varint(text, message->from_joined);
    put_varint(text, message->to_joined);
    put_varint(text, message->term);
    put_varint(text, message->index);
    put_varint(text, message->index_term);
    put_varint(text, message->commit);
    put_varint(text, message->floor);
    put_varint(text, message->count);
    if (message->clogged) put_sized(text, message->trouble);
    for (size_t i = 0; i < message->count; i++) add_entry(packet, &message->entries[i]);
    packet->size += text->size - before;
}

static void put_header(struct buffer *out, const struct packet_header *header) {
    put_u8(out, VERSION);
    put_id(out, header->to);
    put_id(out, header->from);
    put_address(out, &header->address);
    put_u64le(out, header->boot);
    put_u64le(out, header->clock);
    put_u64le(out, header->wall_us);
    put_u8(out, (header->heartbeat ? FLAG_HEARTBEAT : 0) | (header->watching ? FLAG_WATCHING : 0));
    if (!header->heartbeat) return;
    put_varint(out, header->resigned);
    put_u64le(out, header->heard_boot);
    put_varint(out, header->heard_resigned);
}

static void add_part(struct packet_parts *parts, struct blob *text, size_t start, size_t end) {
    if (start == end) return;
    parts->items[parts->count++] =
        (struct blob_slice){blob_ref(text), slice_of(text->data + start, end - start)};
}

struct packet_parts packet_finish(struct packet *packet, const struct packet_header *header) {
    /* The header is known last, so it is built behind the messages and moved in front here. */
    size_t body_size = packet->text.size;
    put_header(&packet->text, header);
    size_t header_size = packet->text.size - body_size;
    struct blob *text = blob_new(packet->text.size);
    copy_bytes(text->data, packet->text.data + body_size, header_size);
    copy_bytes(text->data + header_size, packet->text.data, body_size);

    struct packet_parts parts = {xcalloc(2 * packet->inserts.count + 1, sizeof *parts.items), 0};
    size_t start = 0;
    VEC_EACH (insert, &packet->inserts) {
        add_part(&parts, text, start, header_size + insert->offset);
        parts.items[parts.count++] = insert->payload;
        start = header_size + insert->offset;
    }
    add_part(&parts, text, start, text->size);
    blob_unref(text);
    packet->text.size = packet->inserts.count = packet->size = 0;
    return parts;
}

void packet_parts_release(struct packet_parts *parts) {
    for (size_t i = 0; i < parts->count; i++) blob_unref(parts->items[i].blob);
    free(parts->items);
}

void packet_release(struct packet *packet) {
    CHECK(packet->size == 0);
    buffer_release(&packet->text);
    VEC_RELEASE(&packet->inserts);
}

struct error *packet_read_header(struct reader *in, struct packet_header *out) {
    uint8_t version = read_u8(in);
    if (!in->overrun && version != VERSION)
        return error_new(ERR_UNSUPPORTED, "it has version %u, and this server speaks %d", version,
                         VERSION);
    *out = (struct packet_header){.to = read_id(in)};
    out->from = read_id(in);
    read_address(in, &out->address);
    out->boot = read_u64le(in);
    out->clock = read_u64le(in);
    out->wall_us = read_u64le(in);
    uint8_t flags = read_u8(in);
    out->heartbeat = flags & FLAG_HEARTBEAT;
    out->watching = flags & FLAG_WATCHING;
    if (out->heartbeat) {
        out->resigned = read_varint(in);
        out->heard_boot = read_u64le(in);
        out->heard_resigned = read_varint(in);
    }
    if (in->overrun) return error_new(ERR_INVALID, "its header is cut short");
    if (id_is_zero(out->from) || id_equal(out->from, out->to))
        return error_new(ERR_INVALID, "it names no other server as its sender");
    if (out->clock > TIMESTAMP_LATEST) return error_new(ERR_INVALID, "its clock is out of range");
    return NULL;
}

static struct error *check_members(struct slice payload) {
    struct reader in = {.rest = payload};
    struct raft_members members;
    struct error *err = raft_members_decode(&in, &members);
    if (err) {
        err->code = ERR_INVALID;
        return err;
    }
    if (raft_members_voters(&members) == 0) return error_new(ERR_INVALID, "no member is a voter");
    return NULL;
}

static struct error *read_entries(struct reader *in, struct blob *blob,
                                  const struct raft_message *message, struct raft_entry *entries) {
    uint64_t lowest_term = MAX(message->index_term, 1);
    for (size_t i = 0; i < message->count; i++) {
        struct raft_entry *entry = &entries[i];
        *entry = (struct raft_entry){.index = message->index + 1 + i, .term = read_varint(in)};
        entry->timestamp = read_u64le(in);
        uint8_t kind = read_u8(in);
        entry->payload = (struct blob_slice){blob, read_sized(in)};
        if (in->overrun) return error_new(ERR_INVALID, "an entry is cut short");
        if (entry->term < lowest_term || entry->term > message->term || kind > RAFT_ENTRY_MEMBERS ||
            entry->timestamp == 0 || entry->timestamp > TIMESTAMP_LATEST ||
            entry->payload.bytes.size > RAFT_MAX_PAYLOAD)
            return error_new(ERR_INVALID, "an entry has a field out of range");
        if (i > 0 && entry->timestamp <= entries[i - 1].timestamp)
            return error_new(ERR_INVALID, "the timestamps of its entries do not rise");
        entry->kind = kind;
        if (kind == RAFT_ENTRY_MEMBERS) TRY(check_members(entry->payload.bytes));
        lowest_term = entry->term;
    }
    return NULL;
}

static bool in_range(const struct raft_message *message) {
    if ((message->term | message->index | message->commit) > RAFT_MAX_INDEX) return false;
    if (message->count > 0 && message->kind != RAFT_APPEND) return false;
    if (message->kind == RAFT_CONFIRM && message->timestamp > TIMESTAMP_LATEST) return false;
    return message->index_term <= message->term;
}

struct error *packet_read_message(struct reader *in, struct blob *blob, struct id *group,
                                  struct raft_message *out, struct raft_entries *entries) {
    *group = read_id(in);
    uint8_t kind = read_u8(in);
    uint8_t flags = read_u8(in);
    *out = (struct raft_message){.kind = kind,
                                 .ok = flags & FLAG_OK,
                                 .clogged = flags & FLAG_CLOGGED,
                                 .is_full = flags & FLAG_FULL};
    out->from_joined = read_varint(in);
    out->to_joined = read_varint(in);
    out->term = read_varint(in);
    out->index = read_varint(in);
    out->index_term = read_varint(in);
    out->commit = read_varint(in);
    out->floor = read_varint(in);
    out->count = read_count(in, MIN_ENTRY_BYTES);
    if (out->clogged) out->trouble = read_sized(in);
    if (in->overrun) return error_new(ERR_INVALID, "a message is cut short");
    if (kind > RAFT_LAST_MESSAGE_KIND || !in_range(out) || out->count > PACKET_MAX_ENTRIES)
        return error_new(ERR_INVALID, "a message has a field out of range");
    entries->count = 0;
    VEC_RESERVE(entries, out->count);
    entries->count = out->count;
    out->entries = entries->items;
    return read_entries(in, blob, out, entries->items);
}
