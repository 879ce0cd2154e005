/* types.c: members and checkpoints, and their bytes on disks and wires:
 *
 *     members     count (u8) | [index (varint)] | member...
 *     member      server (16 bytes) | voter (u8) | address | [joined (varint)]
 *     address     host (sized) | port (u16)
 *     checkpoint  index (varint) | term (varint) | members
 *
 * The parts in brackets are there if the count's top bit is set, and are otherwise 0. */
#include "raft/types.h"

#define HAS_INDEXES 0x80

const char *raft_role_name(enum raft_role role) {
    switch (role) {
    case RAFT_FOLLOWER: return "follower";
    case RAFT_PRE_CANDIDATE: return "pre-candidate";
    case RAFT_CANDIDATE: return "candidate";
    case RAFT_LEADER: return "leader";
    }
    UNREACHABLE();
}

void put_address(struct buffer *out, const struct address *address) {
    put_sized(out, slice_of_text(address->host));
    put_u16le(out, address->port);
}

void read_address(struct reader *in, struct address *out) {
    struct slice host = read_sized(in);
    *out = (struct address){.port = read_u16le(in)};
    in->overrun |= host.size >= sizeof out->host;
    if (!in->overrun) copy_bytes(out->host, host.data, host.size);
}

const struct raft_member *raft_members_find(const struct raft_members *members, struct id server) {
    for (size_t i = 0; i < members->count; i++)
        if (id_equal(members->items[i].server, server)) return &members->items[i];
    return NULL;
}

const struct raft_member *raft_members_match(const struct raft_members *members, struct id server,
                                             uint64_t joined) {
    const struct raft_member *member = raft_members_find(members, server);
    return member && member->joined == joined ? member : NULL;
}

bool raft_members_is_voter(const struct raft_members *members, struct id server) {
    const struct raft_member *member = raft_members_find(members, server);
    return member && member->voter;
}

size_t raft_members_voters(const struct raft_members *members) {
    size_t voters = 0;
    for (size_t i = 0; i < members->count; i++) voters += members->items[i].voter;
    return voters;
}

struct error *raft_members_check(const struct raft_members *members) {
    if (members->count > RAFT_MAX_MEMBERS)
        return error_new(ERR_INVALID, "%zu members, but a group has at most %d", members->count,
                         RAFT_MAX_MEMBERS);
    for (size_t i = 0; i < members->count; i++) {
        struct id server = members->items[i].server;
        if (id_is_zero(server)) return error_new(ERR_INVALID, "a member has no server id");
        if (raft_members_find(members, server) != &members->items[i])
            return error_new(ERR_INVALID, "server %s is a member twice", id_format(server).text);
    }
    return NULL;
}

void raft_members_encode(const struct raft_members *members, struct buffer *out) {
    put_u8(out, (uint8_t)(members->count | (members->index ? HAS_INDEXES : 0)));
    if (members->index) put_varint(out, members->index);
    for (size_t i = 0; i < members->count; i++) {
        put_id(out, members->items[i].server);
        put_u8(out, members->items[i].voter);
        put_address(out, &members->items[i].address);
        if (members->index) put_varint(out, members->items[i].joined);
    }
}

struct error *raft_members_decode(struct reader *in, struct raft_members *out) {
    uint8_t head = read_u8(in);
    *out = (struct raft_members){.count = head & ~HAS_INDEXES};
    if (head & HAS_INDEXES) out->index = read_varint(in);
    for (size_t i = 0; i < MIN(out->count, RAFT_MAX_MEMBERS); i++) {
        out->items[i].server = read_id(in);
        out->items[i].voter = read_u8(in);
        read_address(in, &out->items[i].address);
        if (head & HAS_INDEXES) out->items[i].joined = read_varint(in);
    }
    struct error *err =
        in->overrun ? error_new(ERR_CORRUPT, "it is cut short") : raft_members_check(out);
    if (!err) return NULL;
    out->count = 0;
    err->code = ERR_CORRUPT;
    return error_wrap(err, "could not decode a list of members");
}

void raft_checkpoint_advance(struct raft_checkpoint *checkpoint, const struct raft_entry *entry) {
    CHECK(entry->index > checkpoint->index);
    checkpoint->index = entry->index;
    checkpoint->term = entry->term;
    if (entry->kind != RAFT_ENTRY_MEMBERS) return;
    struct reader in = {.rest = entry->payload.bytes};
    CHECK(!raft_members_decode(&in, &checkpoint->members)); /* Checked on its way into the log. */
}

void raft_checkpoint_encode(const struct raft_checkpoint *checkpoint, struct buffer *out) {
    put_varint(out, checkpoint->index);
    put_varint(out, checkpoint->term);
    raft_members_encode(&checkpoint->members, out);
}

struct error *raft_checkpoint_decode(struct reader *in, struct raft_checkpoint *out) {
    out->index = read_varint(in);
    out->term = read_varint(in);
    return raft_members_decode(in, &out->members);
}
