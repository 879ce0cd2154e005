#include "master/founding.h"

#include "base/checksum.h"
#include "base/log.h"
#include "master/state.h"

enum { FIRST_NOTICE_MS = 1000, NOTICE_MS = 10000 };

void founding_encode(const struct founding *founding, struct buffer *out) {
    put_id(out, founding->cluster_id);
    raft_members_encode(&founding->members, out);
}

struct error *founding_decode(struct reader *in, struct founding *out) {
    out->cluster_id = read_id(in);
    return raft_members_decode(in, &out->members);
}

bool founding_is_near(const struct master *master) {
    return catalog_group_is_new(&master->group) && id_is_zero(master->search.met);
}

bool founding_awaits(const struct master *master, const struct founding *founding) {
    return catalog_group_is_new(&master->group) &&
           (!id_is_zero(master->search.found.cluster_id) ||
            raft_members_find(&founding->members, master->server->id));
}

/* The masters of the list, if all have answered and it is a list that a cluster can start with. */
static struct error *gather(const struct master *master, struct raft_members *members) {
    const struct server *server = master->server;
    struct raft_member self = {server->id, server->address, .voter = true};
    *members = (struct raft_members){0};
    if (server->master_count == 0) members->items[members->count++] = self;
    VEC_EACH (sighting, &master->census.seen) TRY(error_copy(sighting->trouble));
    for (size_t i = 0; i < server->master_count; i++) {
        const struct sighting *other = census_at(master, &server->masters[i]);
        members->items[members->count++] =
            other ? (struct raft_member){other->server, other->address, .voter = true} : self;
    }
    TRY(error_wrap(raft_members_check(members), "the list of masters is wrong"));
    if (raft_members_find(members, server->id)) return NULL;
    return error_new(ERR_INVALID, "no address in the list of masters leads to this one, %s",
                     address_format(&server->address).text);
}

static uint64_t digest(const struct raft_members *members) {
    uint64_t sum = 0;
    for (size_t i = 0; i < members->count; i++)
        sum += checksum(id_slice(&members->items[i].server));
    return sum | 1;
}

static struct error *check_may_found(const struct master *master,
                                     const struct raft_members *members) {
    struct address_text own = address_format(&master->server->address);
    for (size_t i = 0; i < members->count; i++) {
        if (id_equal(members->items[i].server, master->server->id)) continue;
        struct address_text other = address_format(&members->items[i].address);
        if (strcmp(other.text, own.text) == 0)
            return error_new(ERR_INVALID, "two masters advertise %s", other.text);
        if (census_find(master, members->items[i].server)->pledge != master->search.pledge)
            return error_new(ERR_UNAVAILABLE,
                             "%s has not reached the same masters; all need the same --masters",
                             other.text);
    }
    for (size_t i = 0; i < members->count; i++) {
        struct address_text other = address_format(&members->items[i].address);
        if (strcmp(other.text, own.text) < 0)
            return error_new(ERR_UNAVAILABLE, "%s is to found it", other.text);
    }
    return NULL;
}

/* Sets search->found, or says what it waits for. */
static struct error *find_founding(struct master *master) {
    struct search *search = &master->search;
    search->pledge = 0;
    search->met = (struct id){0};
    VEC_EACH (sighting, &master->census.seen) {
        if (!id_is_zero(sighting->cluster)) search->met = sighting->cluster;
        if (!raft_members_find(&sighting->founding.members, master->server->id)) continue;
        search->found = sighting->founding;
        return NULL;
    }
    if (!id_is_zero(search->met))
        return error_new(ERR_UNAVAILABLE,
                         "cluster %s was formed without this folder. If it had a master at this "
                         "address, this one takes its place; else run puku cluster add-master %s",
                         id_format(search->met).text,
                         address_format(&master->server->address).text);
    struct raft_members members;
    TRY(gather(master, &members));
    search->pledge = digest(&members);
    TRY(check_may_found(master, &members));
    search->found = (struct founding){id_random(master->env), members};
    return NULL;
}

static void explain_wait(struct master *master, struct error *why) {
    struct search *search = &master->search;
    uint64_t now_ms = env_now_ms(master->env);
    if (!search->notice_ms) search->notice_ms = now_ms + FIRST_NOTICE_MS;
    bool due = now_ms >= search->notice_ms;
    if (due) search->notice_ms = now_ms + NOTICE_MS;
    log_failure(due ? LOG_INFO : LOG_DEBUG, why, "waiting to %s the cluster",
                id_is_zero(search->met) ? "form" : "join");
}

static void on_formed(void *arg, struct error *err) {
    struct master *master = arg;
    const struct founding *founding = &master->search.found;
    if (err) {
        explain_wait(master, err);
        return;
    }
    master->formed_ms = env_now_ms(master->env);
    log_info("formed cluster %s with %zu master%s", id_format(founding->cluster_id).text,
             founding->members.count, founding->members.count == 1 ? "" : "s");
}

void founding_review(struct master *master) {
    struct search *search = &master->search;
    if (!catalog_group_is_new(&master->group) || master->group.busy) return;
    struct error *err = id_is_zero(search->found.cluster_id) ? find_founding(master) : NULL;
    if (err) {
        explain_wait(master, err);
        return;
    }
    search->pledge = 0;
    catalog_group_form(&master->group, &search->found, 0, on_formed, master);
}
