/* packet.h: what one server sends another: the messages of many groups under one header.
 *
 *     packet     version (u8) | to (16 bytes) | from (16 bytes) | sender's address | boot (u64)
 *                | clock (u64) | wall clock (u64) | flags (u8) | [heartbeat] | message...
 *     heartbeat  resigned (varint) | heard boot (u64) | heard resigned (varint)
 *     message    group (16 bytes) | kind (u8) | ok (u8) | from joined, to joined (varints)
 *                | term, index, index term, commit, floor, entry count (varints) | entry...
 *     entry      term (varint) | timestamp (u64) | kind (u8) | payload (sized)
 *
 * Threads: one at a time. */
#pragma once

#include "base/vec.h"
#include "raft/core/message.h"

/* The weight of the entries in a message, unless it has but one; and the size at which a packet
 * is sent without waiting for more. */
#define PACKET_BYTES MIB
#define PACKET_MAX_ENTRIES (PACKET_BYTES / sizeof(struct raft_entry))

struct packet_header {
    struct id to, from;
    struct address address;
    uint64_t boot; /* Drawn anew at each start of the sender. */
    uint64_t clock, wall_us;
    bool heartbeat;

    /* Heartbeats only. Their messages are all the resignations that are not acknowledged yet. */
    bool watching;                       /* The sender wants heartbeats in return. */
    uint64_t resigned;                   /* The serial number of its latest resignation. */
    uint64_t heard_boot, heard_resigned; /* The same, as it last heard them from the addressee. */
};

/* A payload that belongs at an offset in a packet's text. */
struct packet_insert {
    size_t offset;
    struct blob_slice payload;
};

/* Messages on their way out. Large payloads are referenced, not copied. Zero is empty. */
struct packet {
    struct buffer text;
    VEC(struct packet_insert) inserts;
    size_t size;
};

struct packet_parts {
    struct blob_slice *items;
    size_t count;
};

struct raft_entries {
    struct raft_entry *items;
    size_t count, capacity;
};

void packet_add(struct packet *packet, struct id group, const struct raft_message *message);
/* Empties packet into parts, each of which holds a reference. */
struct packet_parts packet_finish(struct packet *packet, const struct packet_header *header);
void packet_parts_release(struct packet_parts *parts);
void packet_release(struct packet *packet); /* Of an empty one. */

MUST_USE struct error *packet_read_header(struct reader *in, struct packet_header *out);
/* Reads the next message, all but its peer, from bytes that lie in blob. Its entries replace the
 * contents of entries, and hold no references. */
MUST_USE struct error *packet_read_message(struct reader *in, struct blob *blob, struct id *group,
                                           struct raft_message *out, struct raft_entries *entries);
