#include "tserver/contacts.h"

#include "base/log.h"
#include "server/formats.h"
#include "server/members.h"

enum { JOIN_PATIENCE_MS = 10000 };

static struct id own_cluster(const struct contacts *contacts) {
    return identity_cluster(contacts->server->identity);
}

static struct contact *contact_at(struct contacts *contacts, const struct address *address) {
    VEC_EACH (contact, &contacts->all)
        if (address_equal(&(*contact)->address, address)) return *contact;
    VEC_PUSH(&contacts->all, NEW(struct contact, .address = *address));
    return VEC_LAST(&contacts->all);
}

static bool take_masters(struct contacts *contacts, const struct raft_members *masters) {
    if (!cluster_learn_masters(contacts->server, masters)) return false;
    for (size_t i = 0; i < masters->count; i++) contact_at(contacts, &masters->items[i].address);
    return true;
}

/* The disk:  cluster id | members */

static char *file_path(const struct contacts *contacts) {
    return xformat("%s/masters", contacts->server->identity->log_dir);
}

static struct error *load_masters(struct contacts *contacts) {
    char *path AUTO_FREE = file_path(contacts);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    TRY(files_read_sealed(contacts->env, path, &masters_format, &bytes));
    struct reader in = {.rest = buffer_slice(&bytes)};
    struct id cluster = read_id(&in);
    struct raft_members masters;
    TRY(raft_members_decode(&in, &masters));
    if (id_equal(cluster, own_cluster(contacts))) take_masters(contacts, &masters);
    return NULL;
}

void contacts_load(struct contacts *contacts) {
    for (size_t i = 0; i < contacts->server->master_count; i++)
        contact_at(contacts, &contacts->server->masters[i])->listed = true;
    struct error *err = load_masters(contacts);
    log_failure(error_is(err, ERR_NOT_FOUND) ? LOG_DEBUG : LOG_WARN, err,
                "could not read which masters this server last knew; going by --masters alone");
}

static struct error *write_cluster(void *arg) {
    struct contacts *contacts = arg;
    return identity_join(contacts->server->identity, contacts->cluster);
}

static void on_cluster_written(void *arg, struct error *err) {
    struct contacts *contacts = arg;
    contacts->saving = false;
    if (!err) {
        log_info("joined cluster %s", id_format(contacts->cluster).text);
        contacts->joined(contacts->arg);
    }
    log_failure(
        LOG_WARN, err,
        "could not record the cluster's id, so this server cannot join yet; check the log's disk");
}

static struct error *write_masters(void *arg) {
    struct contacts *contacts = arg;
    char *path AUTO_FREE = file_path(contacts);
    return files_write_sealed(contacts->env, path, &masters_format,
                              buffer_slice(&contacts->stored));
}

static void save_masters(struct contacts *contacts);

/* After a failure, the next reply has it tried again. */
static void on_masters_written(void *arg, struct error *err) {
    struct contacts *contacts = arg;
    contacts->saving = false;
    contacts->unsaved |= err != NULL;
    if (!err) save_masters(contacts);
    log_failure(LOG_DEBUG, err, "could not record the masters");
}

static void save_masters(struct contacts *contacts) {
    if (contacts->saving || !contacts->unsaved) return;
    struct raft_members masters = cluster_masters(contacts->server);
    contacts->stored.size = 0;
    put_id(&contacts->stored, own_cluster(contacts));
    raft_members_encode(&masters, &contacts->stored);
    contacts->saving = true;
    contacts->unsaved = false;
    env_work(contacts->env, LANE_BACKGROUND, write_masters, on_masters_written, contacts);
}

void contacts_learn(struct contacts *contacts, const struct raft_members *masters) {
    if (take_masters(contacts, masters)) {
        char *list AUTO_FREE = members_format(masters);
        log_info("the masters are %s", list);
        contacts->unsaved = true;
    }
    save_masters(contacts);
}

/* Whom to report to */

/* The first contact at which a master of this server's cluster answers, or NULL. */
static const struct contact *way_to(const struct contacts *contacts, struct id master) {
    struct id cluster = own_cluster(contacts);
    if (id_is_zero(cluster) || id_is_zero(master)) return NULL;
    VEC_EACH (contact, &contacts->all)
        if (id_equal((*contact)->master, master) && id_equal((*contact)->cluster, cluster))
            return *contact;
    return NULL;
}

bool contacts_is_wanted(const struct contacts *contacts, const struct contact *contact) {
    const struct contact *way = way_to(contacts, contact->master);
    if (way == contact) return true;
    struct raft_members masters = cluster_masters(contacts->server);
    bool all_reached = masters.count > 0;
    for (size_t i = 0; i < masters.count; i++) {
        if (way_to(contacts, masters.items[i].server)) continue;
        all_reached = false;
        if (address_equal(&masters.items[i].address, &contact->address)) return true;
    }
    return contact->listed && !all_reached && !way;
}

/* Which cluster */

static void consider_joining(struct contacts *contacts, const struct contact *offer,
                             const struct raft_members *named) {
    size_t listed = 0, backing = 0, rivals = 0;
    VEC_EACH (each, &contacts->all) {
        const struct contact *contact = *each;
        listed++;
        if (id_equal(contact->cluster, offer->cluster))
            backing++;
        else if (!id_is_zero(contact->cluster))
            rivals++;
        else
            backing += members_at(named, &contact->address) != NULL;
    }
    uint64_t now_ms = env_now_ms(contacts->env);
    if (rivals || !contacts->wary_since_ms) contacts->wary_since_ms = now_ms;
    if (backing > listed / 2 || now_ms - contacts->wary_since_ms >= JOIN_PATIENCE_MS) {
        contacts->saving = true;
        contacts->cluster = offer->cluster;
        env_work(contacts->env, LANE_BACKGROUND, write_cluster, on_cluster_written, contacts);
    } else if (rivals && !contacts->has_warned) {
        contacts->has_warned = true;
        log_warn("the masters in --masters are of different clusters; this server joins none "
                 "unless most of them agree, so correct the list");
    }
}

static void consider_refusal(struct contacts *contacts) {
    struct id cluster = own_cluster(contacts);
    struct raft_members masters = cluster_masters(contacts->server);
    struct strangers strangers = {0};
    VEC_EACH (each, &contacts->all) {
        const struct contact *contact = *each;
        if (id_equal(contact->cluster, cluster)) return;
        bool counts = contacts->has_heard_own ? members_at(&masters, &contact->address) != NULL
                                              : contact->listed;
        if (counts) strangers_count(&strangers, cluster, &contact->address, contact->cluster);
    }
    cluster_heed_strangers(contacts->server, &strangers);
}

void contacts_miss(struct contact *contact) {
    contact->cluster = (struct id){0};
}

struct error *contacts_hear(struct contacts *contacts, struct contact *from,
                            const Puku__HeartbeatReply *reply) {
    contacts_miss(from);
    struct raft_members masters = {0};
    if (reply->masters) TRY(masters_from_pb(reply->masters, &masters));
    if (reply->has_server_id) TRY(id_from_pb(reply->server_id, &from->master));
    TRY(id_from_pb(reply->cluster_id, &from->cluster));

    struct id cluster = own_cluster(contacts);
    if (id_is_zero(cluster)) {
        if (!contacts->saving) consider_joining(contacts, from, &masters);
        return NULL;
    }
    if (!id_equal(from->cluster, cluster)) {
        consider_refusal(contacts);
        return error_new(ERR_INVALID, "it belongs to cluster %s, but this server to %s",
                         id_format(from->cluster).text, id_format(cluster).text);
    }
    contacts->has_heard_own = true;
    contacts_learn(contacts, &masters);
    return NULL;
}
