/* SetGrant and ListGrants. Whoever is admin of all that a pattern covers may grant and revoke it.
 */
#include "base/log.h"
#include "master/ops/request.h"

enum { SPREAD_MS = 3000, POLL_MS = 2 };

/* Lives in the request's arena, and holds the request. */
struct spreading {
    struct request *request;
    struct timer timer;
    uint64_t index; /* A policy from here on has the change. */
    uint64_t give_up_ms;
};

/* A server that this master does not hear may still serve clients, until its lease ends. */
static bool is_unreached(const struct spreading *self, const struct tserver_entry *server,
                         uint64_t now_ms) {
    return !server->replaced && server->policy_index < self->index &&
           now_ms - server->heard_ms < ACCESS_LEASE_MS;
}

static void answer(struct spreading *self, uint64_t now_ms) {
    struct request *request = self->request;
    const struct map *servers = &request->master->roster.servers;
    Puku__SetGrantReply *out = request->out;
    out->unreached = ARENA_NEW(request->arena, char *, map_count(servers));
    MAP_EACH (entry, servers) {
        const struct tserver_entry *server = entry->value;
        if (is_unreached(self, server, now_ms))
            out->unreached[out->n_unreached++] =
                arena_format(request->arena, "%s", address_format(&server->address).text);
    }
    request_release(request, NULL);
}

static void answer_once_spread(void *arg) {
    struct spreading *self = arg;
    struct master *master = self->request->master;
    uint64_t now_ms = env_now_ms(master->env);
    bool is_awaited = false;
    MAP_EACH (entry, &master->roster.servers)
        is_awaited |=
            is_unreached(self, entry->value, now_ms) && tserver_is_live(entry->value, now_ms);
    if (is_awaited && now_ms < self->give_up_ms)
        env_timer_start(master->env, &self->timer, POLL_MS, answer_once_spread, self);
    else
        answer(self, now_ms);
}

static void begin_spreading(void *arg) {
    struct spreading *self = arg;
    struct master *master = self->request->master;
    warden_review(master);
    self->index = master->warden.changed_index;
    uint64_t now_ms = env_now_ms(master->env), deadline_ms = self->request->call->deadline_ms;
    self->give_up_ms = now_ms + MIN(SPREAD_MS, (MAX(deadline_ms, now_ms) - now_ms) / 2);
    answer_once_spread(self);
}

static void on_committed(void *arg, struct error *err) {
    struct spreading *self = arg;
    struct request *request = self->request;
    if (err) {
        request_release(request, err);
        return;
    }
    const Puku__Grant *grant = request->in;
    const char *by = request->call->user;
    if (grant->has_level)
        log_info("user \"%s\" granted %s on \"%s\" to \"%s\"", by,
                 grant_level_name((enum right)grant->level), grant->tables, grant->user);
    else
        log_info("user \"%s\" revoked the grant on \"%s\" from \"%s\"", by, grant->tables,
                 grant->user);
    /* Later, since the entry is still being applied. */
    env_post(request->master->env, begin_spreading, self);
}

struct error *op_set_grant(struct request *request) {
    struct master *master = request->master;
    const Puku__Grant *grant = request->in;
    TRY(grant_check(grant));
    TRY(request_vet(request, RIGHT_ADMIN, slice_of_text(grant->tables)));
    TRY(level_require(master->server, LEVEL_GRANTS, "grants"));
    TRY(grants_check_room(&master->group.catalog.grants, grant));
    struct spreading *self = ARENA_NEW(request->arena, struct spreading, 1);
    self->request = request;
    struct buffer command CLEANUP(buffer_release) = {0};
    command_set_grant(grant, &command);
    TRY(catalog_group_propose(&master->group, buffer_slice(&command), on_committed, self));
    request_hold(request);
    return NULL;
}

static int by_user_and_pattern(const void *a, const void *b) {
    const Puku__Grant *const *x = a, *const *y = b;
    return strcmp((*x)->user, (*y)->user) ?: strcmp((*x)->tables, (*y)->tables);
}

struct error *op_list_grants(struct request *request) {
    const struct map *grants = &request->master->group.catalog.grants.all;
    const struct caller *caller = request->call->caller;
    Puku__ListGrantsReply *out = request->out;
    out->grants = ARENA_NEW(request->arena, Puku__Grant *, map_count(grants));
    MAP_EACH (entry, grants) {
        Puku__Grant *grant = entry->value;
        if (strcmp(grant->user, caller->name) == 0 || strcmp(grant->user, GRANT_EVERYONE) == 0 ||
            request_may(request, RIGHT_ADMIN, grant->tables))
            out->grants[out->n_grants++] = grant;
    }
    if (out->n_grants) qsort(out->grants, out->n_grants, sizeof(void *), by_user_and_pattern);
    return NULL;
}
