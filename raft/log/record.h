/* record.h: the log's bytes. A segment is a file header and then records, all little-endian:
 *
 *     file header   magic (8 bytes) | format version (u32) | checksum of those (u64)
 *
 *     record    0   checksum of the rest of this header (u64)
 *               8   checksum of the payload (u64)
 *              16   group (16 bytes)
 *              32   incarnation, previous, term, index, timestamp (u64 each)
 *              72   payload size (u32) | type (u8) | kind (u8) | tag (2 bytes)
 *              80   payload
 *
 * A header's checksum is seeded with its place and its segment's random salt. So neither what a
 * reused file held before, nor a header that a client planted in its rows, can pass for a record,
 * and after damage it is safe to search for the next one. The tag makes that search quick. */
#pragma once

#include "base/buffer.h"
#include "raft/log/wal.h"
#include "raft/types.h"

#define SEGMENT_MAGIC "PUKU.WAL"

enum { FILE_HEADER_SIZE = 20, RECORD_HEADER_SIZE = 80 };

enum record_type {
    RECORD_ENTRY = 1,
    /* All that is known of a group but its entries, so one form serves for votes, releases, resets
     * and copying forward. index is the last entry's, kind is the damage and timestamp the member.
     * The payload is: vote (16 bytes) | base index (u64) | base term (u64). */
    RECORD_STATE,
    RECORD_REMOVAL,
    RECORD_CLOCK, /* timestamp is the ceiling. */
    /* A copy of an entry. A run of them, from the group's first entry to its last, takes the
     * place of the originals; one that is cut short counts for nothing. */
    RECORD_CARRIED,
    /* Each of the rest also says that everything before it was synced. A mark tells whose records
     * lie between itself and the place in previous, unless that is 0: its group and incarnation are
     * the 192 bits of a Bloom filter. */
    RECORD_MARK,
    /* The states before it name every group. timestamp is the clock ceiling, and term the lineage
     * or 0. */
    RECORD_ROSTER,
    RECORD_SEAL, /* A later segment exists. */
};

/* Where a record starts: its segment's number above its offset. Later is greater; none is 0. */
static inline uint64_t place_at(uint32_t segment, uint32_t offset) {
    return (uint64_t)segment << 32 | offset;
}

static inline uint32_t place_segment(uint64_t place) {
    return (uint32_t)(place >> 32);
}

static inline uint32_t place_offset(uint64_t place) {
    return (uint32_t)place;
}

struct record {
    enum record_type type;
    uint8_t kind;
    struct wal_replica replica;
    uint64_t previous; /* The place of the replica's record before this one. */
    uint64_t term, index, timestamp;
    struct slice payload;

    uint64_t place;
    uint64_t payload_checksum;
    bool cut_short; /* The bytes that it was parsed from end before its payload does. */
};

static inline size_t record_size(const struct record *record) {
    return RECORD_HEADER_SIZE + record->payload.size;
}

void mark_add_group(struct record *mark, struct id group);
bool mark_may_hold(const struct record *mark, struct id group);

void record_put_file_header(struct buffer *out);
/* Damage is ERR_CORRUPT, and a later format ERR_UNSUPPORTED. */
MUST_USE struct error *record_check_file_header(struct slice file);

void record_put_header(struct buffer *out, const struct record *record, uint64_t salt);
/* Parses the header that bytes start with, if it was written for that place. */
MUST_USE bool record_parse(struct slice bytes, uint64_t place, uint64_t salt, struct record *out);
/* The same for the first sound header at or after place, given the bytes of its whole segment. */
MUST_USE bool record_find(struct slice file, uint64_t place, uint64_t salt, struct record *out);
bool record_payload_is_sound(const struct record *record);
