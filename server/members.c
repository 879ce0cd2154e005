#include "server/members.h"

Puku__Member **members_to_pb(const struct raft_members *members, struct arena *arena) {
    Puku__Member **pb = pb_new_list(arena, &puku__member__descriptor, members->count);
    for (size_t i = 0; i < members->count; i++) {
        const struct raft_member *member = &members->items[i];
        pb[i]->id = pb_bytes(arena_copy(arena, id_slice(&member->server)));
        pb[i]->address = arena_format(arena, "%s", address_format(&member->address).text);
        if (!member->voter) PB_SET(pb[i], learner, true);
    }
    return pb;
}

struct error *members_from_pb(Puku__Member *const *pb, size_t count, struct raft_members *out) {
    if (count > RAFT_MAX_MEMBERS)
        return error_new(ERR_INVALID, "a group of %zu members is over the limit of %d", count,
                         RAFT_MAX_MEMBERS);
    *out = (struct raft_members){.count = count};
    for (size_t i = 0; i < count; i++) {
        TRY(id_from_pb(pb[i]->id, &out->items[i].server));
        TRY(address_parse(slice_of_text(pb[i]->address), 0, &out->items[i].address));
        out->items[i].voter = !pb[i]->learner;
    }
    return raft_members_check(out);
}

Puku__Masters *masters_to_pb(const struct raft_members *masters, struct arena *arena) {
    Puku__Masters *pb = pb_new(arena, &puku__masters__descriptor);
    pb->index = masters->index;
    pb->n_members = masters->count;
    pb->members = members_to_pb(masters, arena);
    return pb;
}

struct error *masters_from_pb(const Puku__Masters *pb, struct raft_members *out) {
    TRY(members_from_pb(pb->members, pb->n_members, out));
    out->index = pb->index;
    return NULL;
}

const struct raft_member *members_at(const struct raft_members *members,
                                     const struct address *address) {
    for (size_t i = 0; i < members->count; i++)
        if (address_equal(&members->items[i].address, address)) return &members->items[i];
    return NULL;
}

char *members_format(const struct raft_members *members) {
    struct buffer list CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < members->count; i++)
        buffer_format(&list, "%s%s", i ? "," : "", address_format(&members->items[i].address).text);
    return xformat("%.*s", SLICE_ARGS(buffer_slice(&list)));
}
