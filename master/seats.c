#include "master/seats.h"

#include "base/log.h"
#include "master/ops/request.h"

enum { ADMIT_TIMEOUT_MS = 5000 };

static bool is_self(const struct master *master, const struct raft_member *member) {
    return id_equal(member->server, master->server->id);
}

static bool is_running(const struct master *master, const struct raft_member *member) {
    const struct sighting *sighting = census_find(master, member->server);
    return is_self(master, member) || (sighting && sighting->running);
}

static bool is_in_step(const struct master *master, struct id server) {
    struct raft_status status = raft_group_status(master->group.raft);
    const struct raft_member *member = raft_members_find(status.members, server);
    return member && status.in_step[member - status.members->items];
}

/* Changes */

/* New members are in force at once, so a change that they are too few to commit would stop the
 * catalog, and could not even be undone. */
static struct error *check_quorum(const struct master *master, const struct raft_members *next) {
    size_t voters = raft_members_voters(next), running = 0, ready = 0;
    for (size_t i = 0; i < next->count; i++) {
        if (!next->items[i].voter || !is_running(master, &next->items[i])) continue;
        running++;
        ready += is_in_step(master, next->items[i].server);
    }
    if (running <= voters / 2)
        return error_new(ERR_INVALID,
                         "only %zu of the %zu masters that would vote %s up, which is no "
                         "majority; start or remove those that are down first",
                         running, voters, running == 1 ? "is" : "are");
    return ready > voters / 2 ? NULL : error_new(ERR_BUSY, "the masters have not caught up");
}

static struct raft_members without(const struct raft_members *members, struct id server) {
    struct raft_members rest = {0};
    for (size_t i = 0; i < members->count; i++)
        if (!id_equal(members->items[i].server, server))
            rest.items[rest.count++] = members->items[i];
    return rest;
}

static const struct raft_members *present(const struct master *master) {
    return raft_group_status(master->group.raft).members;
}

static void remember_admission(struct master *master) {
    struct seats *seats = &master->seats;
    struct admission *slot = seats->admissions;
    /* The new member has no slot yet, so one of them is free or out of date. */
    while (slot < seats->admissions + RAFT_MAX_MEMBERS - 1 &&
           raft_members_match(&master->group.applied.members, slot->server, slot->joined))
        slot++;
    *slot = seats->proposed;
}

static void on_changed(void *arg, struct error *err) {
    struct master *master = arg;
    master->seats.changing = false;
    if (!err && master->seats.proposed.ticket) remember_admission(master);
    master->seats.proposed = (struct admission){0};
    log_failure(LOG_DEBUG, err, "could not change the masters");
    census_hurry(master);
}

static struct error *change(struct master *master, const struct raft_members *next) {
    if (master->seats.changing)
        return error_new(ERR_BUSY, "another change of masters is under way");
    TRY(check_quorum(master, next));
    TRY(catalog_group_change_members(&master->group, next, on_changed, master));
    master->seats.changing = true;
    return NULL;
}

/* Adds a learner for a ticket, in place of a member if former names one. */
static struct error *enrol(struct master *master, const struct sighting *sighting,
                           struct id former) {
    TRY(levelling_check_newcomer(master, sighting->claim, &sighting->address));
    struct raft_members next = without(present(master), former);
    if (next.count == RAFT_MAX_MEMBERS)
        return error_new(ERR_INVALID, "a cluster has at most %d masters", RAFT_MAX_MEMBERS);
    next.items[next.count++] =
        (struct raft_member){sighting->server, sighting->address, .joined = RAFT_JOINS_ANEW};
    TRY(change(master, &next));
    master->seats.proposed =
        (struct admission){sighting->server, sighting->ticket, present(master)->index};
    log_info("%s the master at %s", id_is_zero(former) ? "adding" : "replacing",
             address_format(&sighting->address).text);
    return NULL;
}

static struct error *promote(struct master *master, size_t index) {
    struct raft_members next = *present(master);
    next.items[index].voter = true;
    TRY(change(master, &next));
    log_info("the master at %s has caught up, and votes",
             address_format(&next.items[index].address).text);
    return NULL;
}

static struct error *record_addresses(struct master *master) {
    struct raft_members next = *present(master);
    bool moved = false;
    for (struct raft_member *member = next.items; member < next.items + next.count; member++) {
        const struct sighting *sighting = census_find(master, member->server);
        const struct address *address = sighting ? &sighting->address : &member->address;
        if (is_self(master, member)) address = &master->server->address;
        if (address_equal(address, &member->address)) continue;
        member->address = *address;
        moved = true;
    }
    return moved ? change(master, &next) : NULL;
}

/* Admission */

static void on_admitted(void *arg, const struct rpc_reply *reply UNUSED, struct error *err) {
    if (!err) census_hurry(arg);
    log_failure(
        error_is(err, ERR_BUSY) ? LOG_DEBUG : LOG_WARN, err,
        "could not admit a new master; `puku cluster check` says whether it has joined since");
}

static void admit(struct master *master, const struct sighting *sighting, uint64_t joined) {
    struct buffer founding CLEANUP(buffer_release) = {0};
    founding_encode(&master->group.founding, &founding);
    Puku__AdmitMasterRequest request = PUKU__ADMIT_MASTER_REQUEST__INIT;
    request.ticket = sighting->ticket;
    request.joined = joined;
    request.founding = pb_bytes(buffer_slice(&founding));
    rpc_channel_call(master_channel(master, &sighting->dialled), &RPC_ADMIT_MASTER, &request,
                     (struct rpc_options){.timeout_ms = ADMIT_TIMEOUT_MS}, on_admitted, master);
}

static bool was_added_for(const struct seats *seats, const struct raft_member *member,
                          uint64_t ticket) {
    for (size_t i = 0; i < RAFT_MAX_MEMBERS; i++) {
        const struct admission *admission = &seats->admissions[i];
        if (admission->ticket == ticket && admission->joined == member->joined) return true;
    }
    return false;
}

/* The leader's review */

static struct error *review_member(struct master *master, size_t index) {
    struct raft_member member = present(master)->items[index];
    if (is_self(master, &member)) return NULL;
    const struct sighting *own = census_find(master, member.server);
    if (!own) {
        const struct sighting *stranger = census_at(master, &member.address);
        bool takes_its_place = stranger && stranger->ticket && !is_in_step(master, member.server) &&
                               !raft_members_find(present(master), stranger->server);
        return takes_its_place ? enrol(master, stranger, member.server) : NULL;
    }
    if (!own->ticket)
        return !member.voter && own->running && is_in_step(master, member.server)
                   ? promote(master, index)
                   : NULL;
    if (!was_added_for(&master->seats, &member, own->ticket))
        return enrol(master, own, member.server);
    admit(master, own, member.joined);
    return NULL;
}

void seats_review(struct master *master) {
    if (!catalog_group_leads(&master->group)) return;
    for (size_t i = 0; !master->seats.changing && i < present(master)->count; i++)
        log_failure(LOG_DEBUG, review_member(master, i), "could not change the masters yet");
    log_failure(LOG_DEBUG, record_addresses(master), "could not record the masters' addresses yet");
}

/* A learner that does not answer may stay for long, and is no reason for haste. */
bool seats_are_changing(const struct master *master) {
    if (!catalog_group_leads(&master->group)) return false;
    const struct raft_members *members = present(master);
    for (size_t i = 0; i < members->count; i++)
        if (!members->items[i].voter && is_running(master, &members->items[i])) return true;
    return false;
}

/* The operator's changes */

struct error *seats_add(struct master *master, const struct sighting *sighting) {
    const struct raft_member *member = raft_members_find(present(master), sighting->server);
    const struct raft_member *applied =
        raft_members_find(&master->group.applied.members, sighting->server);
    if (member && member->voter && applied && applied->voter && sighting->running) return NULL;
    if (!member && sighting->ticket) TRY(enrol(master, sighting, (struct id){0}));
    return error_new(ERR_BUSY, "the master at %s has not caught up yet",
                     address_format(&sighting->address).text);
}

struct error *seats_remove(struct master *master, struct id server, done_fn *done, void *arg) {
    struct raft_members next = without(present(master), server);
    if (raft_members_voters(&next) == 0)
        return error_new(ERR_INVALID, "it is the only one; add another first");
    TRY(check_quorum(master, &next));
    if (!id_equal(server, master->server->id))
        return catalog_group_change_members(&master->group, &next, done, arg);
    error_free(raft_group_transfer(master->group.raft, (struct id){0})); /* Or at the next try. */
    return error_new(ERR_BUSY, "it leads, and is handing over");
}
