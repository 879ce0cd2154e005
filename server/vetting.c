#include "server/vetting.h"

#include "rpc/convert.h"
#include "server/cluster.h"
#include "server/formats.h"
#include "server/levels.h"
#include "server/members.h"

enum { TIMEOUT_MS = 1000 };

struct vetting {
    const struct server_options *options;
    const char *dir; /* The one with the log. */
    struct id server, cluster;
    struct credentials credentials;
    struct rpc_pool pool;
    struct arena arena;

    size_t listed;              /* Masters that were asked. */
    struct strangers strangers; /* Among those that have answered or failed. */
    bool met_own;               /* One of them is of the folders' cluster. */
    size_t searches;            /* Open questions about a twin. */
    bool decided;
    struct error *verdict;
    done_fn *done;
    void *arg;
};

struct question {
    struct vetting *vetting;
    struct address address;
};

static void ask(struct vetting *vetting, const struct address *address,
                const struct rpc_method *method, rpc_reply_fn *on_reply) {
    struct question *question = ARENA_NEW(&vetting->arena, struct question, 1);
    *question = (struct question){vetting, *address};
    rpc_channel_call(rpc_pool_get(&vetting->pool, address), method, NULL,
                     (struct rpc_options){.timeout_ms = TIMEOUT_MS}, on_reply, question);
}

static bool is_own_address(const struct server_options *options, const struct address *address) {
    struct address own = options->advertise.host[0] ? options->advertise : options->listen;
    if (!own.port) own.port = options->listen.port;
    return address_equal(address, &own);
}

/* The verdict */

static void finish(void *arg, struct error *err) {
    struct vetting *vetting AUTO_FREE = arg;
    error_free(err);
    arena_release(&vetting->arena);
    vetting->done(vetting->arg, vetting->verdict);
}

/* Does not wait for a master that can no longer tip the balance, if another knows the cluster. */
static void decide(struct vetting *vetting) {
    if (vetting->decided) return;
    const struct strangers *strangers = &vetting->strangers;
    size_t open = vetting->listed - strangers->listed, half = vetting->listed / 2;
    if (!vetting->verdict && strangers->count > half)
        vetting->verdict = strangers_error(strangers, vetting->options->dirs[0], vetting->cluster);
    bool in_doubt =
        strangers->count + open > half || (open && !vetting->met_own) || vetting->searches;
    if (in_doubt && !vetting->verdict) return;
    vetting->decided = true;
    rpc_pool_close(&vetting->pool, finish, vetting);
}

/* Twins */

static void heed_id(const struct question *question, const Puku__IdentifyReply *answer) {
    struct vetting *vetting = question->vetting;
    if (vetting->verdict || !slice_equal(pb_slice(answer->server_id), id_slice(&vetting->server)))
        return;
    vetting->verdict = error_new(ERR_BUSY,
                                 "%s is in use by another server, or is a copy of its folder: "
                                 "server %s runs at %s. A new server needs an empty folder",
                                 vetting->dir, id_format(vetting->server).text,
                                 address_format(&question->address).text);
}

static void on_suspect_identified(void *arg, const struct rpc_reply *reply, struct error *err) {
    const struct question *question = arg;
    error_free(err);
    if (reply) heed_id(question, reply->message);
    question->vetting->searches--;
    decide(question->vetting);
}

static void suspect(struct vetting *vetting, const struct address *address) {
    if (is_own_address(vetting->options, address)) return;
    vetting->searches++;
    ask(vetting, address, &RPC_IDENTIFY, on_suspect_identified);
}

static struct error *search_tservers(struct vetting *vetting,
                                     const Kudu__ListTabletServersReply *list) {
    for (size_t i = 0; i < list->n_servers; i++) {
        const Kudu__ListTabletServersReply__Server *server = list->servers[i];
        struct id id;
        if (!id_parse(pb_slice(server->instance->id), &id) || !id_equal(id, vetting->server) ||
            !server->registration || !server->registration->n_addresses)
            continue;
        struct address address;
        TRY(address_from_pb(server->registration->addresses[0], &address));
        suspect(vetting, &address);
    }
    return NULL;
}

static void on_tservers_listed(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct vetting *vetting = ((const struct question *)arg)->vetting;
    error_free(reply ? search_tservers(vetting, reply->message) : err);
    vetting->searches--;
    decide(vetting);
}

/* The list */

static struct error *hear_master(const struct question *question, const Puku__IdentifyReply *answer,
                                 struct id *cluster) {
    struct vetting *vetting = question->vetting;
    heed_id(question, answer);
    if (answer->role != PUKU__SERVER_ROLE__MASTER || !answer->has_cluster_id) return NULL;
    TRY(id_from_pb(answer->cluster_id, cluster));
    if (!id_equal(*cluster, vetting->cluster)) return NULL;
    vetting->met_own = true;
    struct level_range own = level_range_filled(vetting->options->levels);
    if (!vetting->verdict && answer->levels && answer->levels->cluster > own.newest)
        vetting->verdict = level_range_check(own, answer->levels->cluster, "this server");
    struct raft_members masters = {0};
    if (answer->masters) TRY(masters_from_pb(answer->masters, &masters));
    const struct raft_member *member = raft_members_find(&masters, vetting->server);
    if (member) {
        suspect(vetting, &member->address);
    } else {
        vetting->searches++;
        ask(vetting, &question->address, &RPC_LIST_TABLET_SERVERS, on_tservers_listed);
    }
    return NULL;
}

static void on_listed_identified(void *arg, const struct rpc_reply *reply, struct error *err) {
    const struct question *question = arg;
    struct vetting *vetting = question->vetting;
    struct id theirs = {0};
    error_free(reply ? hear_master(question, reply->message, &theirs) : err);
    strangers_count(&vetting->strangers, vetting->cluster, &question->address, theirs);
    decide(vetting);
}

static void ask_listed(void *arg) {
    struct vetting *vetting = arg;
    const struct server_options *options = vetting->options;
    for (size_t i = 0; i < options->master_count && !id_is_zero(vetting->cluster); i++) {
        if (is_own_address(options, &options->masters[i])) continue;
        vetting->listed++;
        ask(vetting, &options->masters[i], &RPC_IDENTIFY, on_listed_identified);
    }
    decide(vetting);
}

void vetting_run(struct env *env, const struct server_options *options, done_fn *done, void *arg) {
    const char *dir = options->log_dir ?: identity_find_log(env, options->dirs, options->dir_count);
    struct vetting *vetting =
        NEW(struct vetting, options, dir, .pool = {.env = env, .user = SERVER_USER}, .done = done,
            .arg = arg);
    vetting->credentials = (struct credentials){options->security.tls, .is_of_server = true};
    vetting->pool.credentials = &vetting->credentials;
    vetting->verdict = formats_check(env, options);
    if (!vetting->verdict) identity_peek(env, vetting->dir, &vetting->server, &vetting->cluster);
    env_post(env, ask_listed, vetting);
}
