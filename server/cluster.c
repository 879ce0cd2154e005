#include "server/cluster.h"

#include "base/log.h"

enum { CHECK_TIMEOUT_MS = 1000 };

struct cluster_view {
    done_fn *refused;
    void *refused_arg;
    atomic_bool is_refused;

    struct mutex lock; /* Guards masters. */
    struct raft_members masters;
};

struct cluster_view *cluster_view_new(const struct server_options *options) {
    return NEW(struct cluster_view, .refused = options->refused,
               .refused_arg = options->refused_arg);
}

struct raft_members cluster_masters(const struct server *server) {
    LOCK_SCOPE(&server->cluster->lock);
    return server->cluster->masters;
}

bool cluster_learn_masters(struct server *server, const struct raft_members *masters) {
    struct cluster_view *view = server->cluster;
    LOCK_SCOPE(&view->lock);
    bool news = masters->count && (!view->masters.count || masters->index > view->masters.index);
    if (news) view->masters = *masters;
    return news;
}

/* Other clusters */

void strangers_count(struct strangers *strangers, struct id ours, const struct address *address,
                     struct id theirs) {
    strangers->listed++;
    if (id_is_zero(theirs) || id_equal(theirs, ours)) return;
    strangers->count++;
    strangers->address = *address;
    strangers->cluster = theirs;
}

static struct error *wrong_cluster(const char *dir, struct id ours,
                                   const struct strangers *strangers) {
    return error_new(ERR_INVALID,
                     "%s belongs to cluster %s, but the master at %s to cluster %s; give its own "
                     "cluster's masters in --masters, or use an empty folder",
                     dir, id_format(ours).text, address_format(&strangers->address).text,
                     id_format(strangers->cluster).text);
}

void cluster_refuse(struct server *server, const struct strangers *strangers) {
    struct cluster_view *view = server->cluster;
    if (atomic_exchange(&view->is_refused, true)) return;
    struct error *err =
        wrong_cluster(server->identity->dirs[0], identity_cluster(server->identity), strangers);
    if (view->refused)
        view->refused(view->refused_arg, err);
    else
        log_failure(LOG_ERROR, err, "this server is in the wrong cluster");
}

/* The check before the start */

struct check {
    const struct server_options *options;
    struct id ours;
    struct rpc_pool pool;
    struct arena arena;
    size_t asked;
    struct strangers strangers; /* Among those that have answered or failed. */
    bool decided;
    struct error *verdict;
    done_fn *done;
    void *arg;
};

struct question {
    struct check *check;
    const struct address *address;
};

static void check_finish(void *arg, struct error *err) {
    struct check *check AUTO_FREE = arg;
    error_free(err);
    arena_release(&check->arena);
    check->done(check->arg, check->verdict);
}

/* Does not wait for answers that can no longer tip the balance. */
static void decide(struct check *check) {
    const struct strangers *strangers = &check->strangers;
    size_t open = check->asked - strangers->listed, half = check->asked / 2;
    if (check->decided || (strangers->count <= half && strangers->count + open > half)) return;
    check->decided = true;
    if (strangers->count > half)
        check->verdict = wrong_cluster(check->options->dirs[0], check->ours, strangers);
    rpc_pool_close(&check->pool, check_finish, check);
}

static void on_identified(void *arg, const struct rpc_reply *reply, struct error *err) {
    const struct question *question = arg;
    const Puku__IdentifyReply *answer = reply ? reply->message : NULL;
    struct id theirs = {0};
    if (answer && answer->role == PUKU__SERVER_ROLE__MASTER && answer->has_cluster_id)
        err = id_from_pb(answer->cluster_id, &theirs);
    error_free(err);
    strangers_count(&question->check->strangers, question->check->ours, question->address, theirs);
    decide(question->check);
}

static bool is_own_address(const struct server_options *options, const struct address *address) {
    struct address own = options->advertise.host[0] ? options->advertise : options->listen;
    if (!own.port) own.port = options->listen.port;
    return address_equal(address, &own);
}

static void ask_listed(void *arg) {
    struct check *check = arg;
    const struct server_options *options = check->options;
    for (size_t i = 0; i < options->master_count && !id_is_zero(check->ours); i++) {
        if (is_own_address(options, &options->masters[i])) continue;
        struct question *question = ARENA_NEW(&check->arena, struct question, 1);
        *question = (struct question){check, &options->masters[i]};
        check->asked++;
        rpc_channel_call(rpc_pool_get(&check->pool, question->address), &RPC_IDENTIFY, NULL,
                         (struct rpc_options){.timeout_ms = CHECK_TIMEOUT_MS}, on_identified,
                         question);
    }
    decide(check);
}

void cluster_check_folder(struct env *env, const struct server_options *options, done_fn *done,
                          void *arg) {
    struct id ours = identity_peek_cluster(env, options->log_dir ?: options->dirs[0]);
    env_post(env, ask_listed,
             NEW(struct check, options, ours, .pool = {.env = env, .user = SERVER_USER},
                 .done = done, .arg = arg));
}
