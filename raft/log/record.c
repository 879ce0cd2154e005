#include "raft/log/record.h"

#include "base/checksum.h"
#include "base/reader.h"

#define TAG "\xc7\x9a"

enum { FORMAT_VERSION = 1, MAGIC_SIZE = 8, TAG_SIZE = 2, CHECKSUM_SIZE = 8 };

enum { FILTER_BYTES = sizeof(struct id) + sizeof(uint64_t) };

/* Gives whether the bit was set already. */
static bool set_filter_bit(struct wal_replica *filter, uint32_t hash) {
    size_t bit = hash % (8 * FILTER_BYTES), in_id = 8 * sizeof filter->group;
    struct wal_replica before = *filter;
    if (bit < in_id)
        filter->group.bytes[bit / 8] |= 1U << bit % 8;
    else
        filter->incarnation |= (uint64_t)1 << (bit - in_id);
    return id_equal(before.group, filter->group) && before.incarnation == filter->incarnation;
}

static bool add_to_filter(struct wal_replica *filter, struct id group) {
    uint64_t hash = checksum(id_slice(&group));
    bool first_was_set = set_filter_bit(filter, (uint32_t)hash);
    return set_filter_bit(filter, (uint32_t)(hash >> 32)) && first_was_set;
}

void mark_add_group(struct record *mark, struct id group) {
    add_to_filter(&mark->replica, group);
}

bool mark_may_hold(const struct record *mark, struct id group) {
    struct wal_replica filter = mark->replica;
    return add_to_filter(&filter, group);
}

void record_put_file_header(struct buffer *out) {
    size_t start = out->size;
    put_bytes(out, slice_of(SEGMENT_MAGIC, MAGIC_SIZE));
    put_u32le(out, FORMAT_VERSION);
    put_u64le(out, checksum(slice_of(out->data + start, out->size - start)));
}

struct error *record_check_file_header(struct slice file) {
    struct reader in = {.rest = file};
    struct slice magic = read_bytes(&in, MAGIC_SIZE);
    uint32_t version = read_u32le(&in);
    uint64_t sum = read_u64le(&in);
    if (in.overrun || !slice_equal(magic, slice_of(SEGMENT_MAGIC, MAGIC_SIZE)) ||
        sum != checksum(slice_of(file.data, FILE_HEADER_SIZE - CHECKSUM_SIZE)))
        return error_new(ERR_CORRUPT, "its header is damaged");
    if (version != FORMAT_VERSION)
        return error_new(ERR_UNSUPPORTED, "it has format version %u, and this program reads %d",
                         version, FORMAT_VERSION);
    return NULL;
}

static uint64_t header_checksum(const uint8_t *header, uint64_t place, uint64_t salt) {
    return checksum_seeded(slice_of(header + CHECKSUM_SIZE, RECORD_HEADER_SIZE - CHECKSUM_SIZE),
                           salt ^ place);
}

void record_put_header(struct buffer *out, const struct record *record, uint64_t salt) {
    uint8_t *header = buffer_reserve(out, RECORD_HEADER_SIZE);
    put_zeros(out, CHECKSUM_SIZE);
    put_u64le(out, checksum(record->payload));
    put_id(out, record->replica.group);
    put_u64le(out, record->replica.incarnation);
    put_u64le(out, record->previous);
    put_u64le(out, record->term);
    put_u64le(out, record->index);
    put_u64le(out, record->timestamp);
    put_u32le(out, (uint32_t)record->payload.size);
    put_u8(out, record->type);
    put_u8(out, record->kind);
    put_bytes(out, slice_of(TAG, TAG_SIZE));
    store_u64(header, header_checksum(header, record->place, salt));
}

bool record_parse(struct slice bytes, uint64_t place, uint64_t salt, struct record *out) {
    if (bytes.size < RECORD_HEADER_SIZE) return false;
    struct reader in = {.rest = bytes};
    if (read_u64le(&in) != header_checksum(bytes.data, place, salt)) return false;
    out->place = place;
    out->payload_checksum = read_u64le(&in);
    out->replica.group = read_id(&in);
    out->replica.incarnation = read_u64le(&in);
    out->previous = read_u64le(&in);
    out->term = read_u64le(&in);
    out->index = read_u64le(&in);
    out->timestamp = read_u64le(&in);
    size_t size = read_u32le(&in);
    out->type = read_u8(&in);
    out->kind = read_u8(&in);
    read_bytes(&in, TAG_SIZE);
    out->cut_short = size > in.rest.size;
    out->payload = read_bytes(&in, MIN(size, in.rest.size));
    return out->type >= RECORD_ENTRY && out->type <= RECORD_SEAL && out->index <= RAFT_MAX_INDEX;
}

bool record_find(struct slice file, uint64_t place, uint64_t salt, struct record *out) {
    const size_t tag_offset = RECORD_HEADER_SIZE - TAG_SIZE;
    for (size_t at = place_offset(place); at + RECORD_HEADER_SIZE <= file.size; at++) {
        const uint8_t *from = file.data + at + tag_offset;
        const uint8_t *tag = memchr(from, TAG[0], file.size - at - tag_offset - 1);
        if (!tag) break;
        at += (size_t)(tag - from);
        if (memcmp(tag, TAG, TAG_SIZE) == 0 &&
            record_parse(slice_of(file.data + at, file.size - at),
                         place_at(place_segment(place), (uint32_t)at), salt, out))
            return true;
    }
    return false;
}

bool record_payload_is_sound(const struct record *record) {
    return !record->cut_short && checksum(record->payload) == record->payload_checksum;
}
