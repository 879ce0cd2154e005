/* AddMaster and RemoveMaster, which go by a fresh round of the census, and AdmitMaster. */
#include "base/log.h"
#include "master/ops/request.h"
#include "rpc/admin.h"
#include "server/members.h"

enum {
    START_PATIENCE_MS = 2000, /* For a master that was started just before the command. */
    RETRY_MS = 100,
    DEFAULT_PORT = 7051,
};

/* Lives in the request's arena. */
struct change {
    struct request *request;
    struct id server; /* Zero if the master is named by its address. */
    struct address address;
    uint64_t patient_until_ms;
    struct timer retry;
};

static struct error *change_new(struct request *request, bool by_id, struct change **out) {
    struct slice name = slice_of_text(((const Puku__MasterRequest *)request->in)->master);
    struct change *change = *out = ARENA_NEW(request->arena, struct change, 1);
    *change = (struct change){request, .patient_until_ms =
                                           env_now_ms(request->master->env) + START_PATIENCE_MS};
    if (by_id && id_parse(name, &change->server)) return NULL;
    change->server = (struct id){0};
    return address_parse(name, DEFAULT_PORT, &change->address);
}

static void change_finish(void *arg, struct error *err) {
    struct request *request = ((struct change *)arg)->request;
    const struct raft_members *members = &request->master->group.applied.members;
    Puku__MasterReply *out = request->out;
    out->masters = ARENA_NEW(request->arena, char *, members->count);
    for (size_t i = 0; i < members->count; i++)
        if (members->items[i].voter)
            out->masters[out->n_masters++] =
                arena_format(request->arena, "%s", address_format(&members->items[i].address).text);
    request_release(request, err);
}

static struct error *check_leading(const struct master *master) {
    if (catalog_group_leads(&master->group)) return NULL;
    return error_new(ERR_NOT_LEADER, "this master is no longer the leader");
}

/* Adding */

static struct error *add(struct master *master, const struct address *address) {
    TRY(check_leading(master));
    if (address_equal(address, &master->server->address)) return NULL;
    char *masters AUTO_FREE = members_format(&master->group.applied.members);
    const struct sighting *sighting = census_at(master, address);
    const struct raft_member *member = members_at(&master->group.applied.members, address);
    if (!sighting && member && !member->voter)
        return error_new(ERR_BUSY,
                         "the master at %s stopped answering before it had caught up; start it "
                         "again, or remove it",
                         address_format(address).text);
    if (!sighting)
        return error_new(
            ERR_NOT_FOUND,
            "no master answers at %s; start one there on an empty folder, with --masters %s",
            address_format(address).text, masters);
    struct id cluster = master->group.founding.cluster_id;
    if (!id_is_zero(sighting->cluster) && !id_equal(sighting->cluster, cluster))
        return error_new(ERR_INVALID,
                         "the master at %s belongs to cluster %s, and this is cluster %s; start it "
                         "on an empty folder, with --masters %s",
                         address_format(address).text, id_format(sighting->cluster).text,
                         id_format(cluster).text, masters);
    return seats_add(master, sighting);
}

static void greet_newcomer(void *arg);

static void on_greeted(void *arg, struct error *err) {
    struct change *change = arg;
    struct master *master = change->request->master;
    if (!err) err = add(master, &change->address);
    if (error_is(err, ERR_NOT_FOUND) && env_now_ms(master->env) < change->patient_until_ms) {
        error_free(err);
        env_timer_start(master->env, &change->retry, RETRY_MS, greet_newcomer, change);
    } else {
        change_finish(change, err);
    }
}

static void greet_newcomer(void *arg) {
    struct change *change = arg;
    census_refresh(change->request->master, &change->address, on_greeted, change);
}

struct error *op_add_master(struct request *request) {
    struct change *change;
    TRY(change_new(request, false, &change));
    request_hold(request);
    greet_newcomer(change);
    return NULL;
}

/* Removing */

/* The address may be the member's own, or another name for it. */
static struct error *find_member(const struct change *change, struct raft_member *out) {
    const struct master *master = change->request->master;
    struct raft_members masters = census_masters(master);
    const struct raft_member *member = raft_members_find(&masters, change->server);
    if (id_is_zero(change->server)) {
        const struct sighting *sighting = census_at(master, &change->address);
        member = sighting ? raft_members_find(&masters, sighting->server) : NULL;
        if (!member && address_equal(&change->address, &master->server->address))
            member = raft_members_find(&masters, master->server->id);
        if (!member) member = members_at(&masters, &change->address);
    }
    if (member) {
        *out = *member;
        return NULL;
    }
    char *list AUTO_FREE = members_format(&masters);
    return error_new(ERR_NOT_FOUND, "%s is not a master of this cluster; its masters are %s",
                     ((const Puku__MasterRequest *)change->request->in)->master, list);
}

static struct error *start_removal(struct change *change) {
    struct master *master = change->request->master;
    struct raft_member member = {0};
    TRY(check_leading(master));
    TRY(find_member(change, &member));
    struct address_text address = address_format(&member.address);
    TRY(error_wrap(seats_remove(master, member.server, change_finish, change),
                   "could not remove master %s", address.text));
    log_info("removing the master at %s", address.text);
    return NULL;
}

static void on_counted(void *arg, struct error *err) {
    if (!err) err = start_removal(arg);
    if (err) change_finish(arg, err);
}

struct error *op_remove_master(struct request *request) {
    struct change *change;
    TRY(change_new(request, true, &change));
    request_hold(request);
    census_refresh(request->master, id_is_zero(change->server) ? &change->address : NULL,
                   on_counted, change);
    return NULL;
}

/* Being admitted */

static void on_admitted(void *arg, struct error *err) {
    struct request *request = arg;
    struct master *master = request->master;
    if (!err) {
        master->formed_ms = env_now_ms(master->env);
        log_info("joined cluster %s, and is catching up",
                 id_format(master->group.founding.cluster_id).text);
    }
    request_release(request, err);
}

struct error *op_admit_master(struct request *request) {
    struct master *master = request->master;
    const Puku__AdmitMasterRequest *in = request->in;
    struct founding founding;
    TRY(founding_decode(&(struct reader){.rest = pb_slice(in->founding)}, &founding));
    if (!in->ticket || in->ticket != catalog_group_ticket(&master->group) ||
        founding_awaits(master, &founding))
        return error_new(ERR_BUSY, "that ticket is not this master's, or has been used");
    struct id cluster = identity_cluster(master->server->identity);
    if (!in->joined || id_is_zero(founding.cluster_id) ||
        !(id_is_zero(cluster) || id_equal(cluster, founding.cluster_id)))
        return error_new(ERR_INVALID, "this master cannot be that member of that cluster");
    catalog_group_form(&master->group, &founding, in->joined, on_admitted, request_hold(request));
    return NULL;
}
