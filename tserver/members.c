#include "tserver/members.h"

#include <inttypes.h>

#include "base/log.h"

static bool is_in_step(const struct raft_status *status, struct id server) {
    const struct raft_member *member = raft_members_find(status->members, server);
    return member && status->in_step[member - status->members->items];
}

static struct error *check_in_step(const struct raft_status *status, struct id server) {
    if (is_in_step(status, server)) return NULL;
    return error_new(ERR_BUSY, "server %s has not caught up", id_format(server).text);
}

/* New members are in force at once, so the leader could not even undo a change that they are too
 * few to commit. */
static struct error *check_quorum(const struct raft_status *status,
                                  const struct raft_members *next) {
    size_t ready = 0, voters = raft_members_voters(next);
    for (size_t i = 0; i < next->count; i++)
        ready += next->items[i].voter && is_in_step(status, next->items[i].server);
    if (ready > voters / 2) return NULL;
    return error_new(ERR_BUSY, "only %zu of the %zu voters would be up and caught up", ready,
                     voters);
}

static struct error *add(struct raft_members *next, struct id server, const char *address) {
    if (next->count == RAFT_MAX_MEMBERS)
        return error_new(ERR_INVALID, "it has %d members already", RAFT_MAX_MEMBERS);
    struct raft_member *learner = &next->items[next->count++];
    *learner = (struct raft_member){.server = server};
    return address_parse(slice_of_text(address), 0, &learner->address);
}

/* Turns next from the present members into those after the step. */
static struct error *take_step(Puku__MoveMemberRequest__Step step, struct id server,
                               const char *address, struct raft_members *next, const char **doing) {
    if (step == PUKU__MOVE_MEMBER_REQUEST__STEP__ADD) {
        *doing = "adds a learner on";
        return add(next, server, address);
    }
    const struct raft_member *member = raft_members_find(next, server);
    if (!member) return error_new(ERR_INVALID, "server %s is no member", id_format(server).text);
    size_t index = (size_t)(member - next->items);
    if (step == PUKU__MOVE_MEMBER_REQUEST__STEP__PROMOTE) {
        *doing = "promotes";
        next->items[index].voter = true;
        return NULL;
    }
    if (step != PUKU__MOVE_MEMBER_REQUEST__STEP__EVICT)
        return error_new(ERR_UNSUPPORTED, "step %d is not known", (int)step);
    *doing = "evicts";
    for (next->count--; index < next->count; index++) next->items[index] = next->items[index + 1];
    return NULL;
}

struct error *members_move(struct replica *leader, const Puku__MoveMemberRequest *request) {
    struct id server;
    TRY(id_from_pb(request->member_id, &server));
    struct raft_status status = raft_group_status(leader->group);
    if (status.members->index != request->members_index)
        return error_new(ERR_BUSY, "its members are those of entry %" PRIu64 ", not of %" PRIu64,
                         status.members->index, request->members_index);
    Puku__MoveMemberRequest__Step step = request->step;
    if (step == PUKU__MOVE_MEMBER_REQUEST__STEP__HAND_OVER) {
        TRY(check_in_step(&status, server));
        return raft_group_transfer(leader->group, server);
    }
    if (step == PUKU__MOVE_MEMBER_REQUEST__STEP__PROMOTE &&
        raft_members_find(status.members, server))
        TRY(check_in_step(&status, server));
    if (request->has_absentee_id) {
        struct id absentee;
        TRY(id_from_pb(request->absentee_id, &absentee));
        if (!is_in_step(&status, absentee)) {
            step = PUKU__MOVE_MEMBER_REQUEST__STEP__EVICT;
            server = absentee;
        }
    }

    struct raft_members next = *status.members;
    const char *doing = NULL;
    TRY(take_step(step, server, request->address, &next, &doing));
    TRY(check_quorum(&status, &next));
    TRY(raft_group_change_members(leader->group, &next, NULL));
    log_info("tablet %s %s server %s", id_format(leader->id).text, doing, id_format(server).text);
    return NULL;
}
