#include "server/access.h"

#include "base/mutex.h"
#include "rpc/grants.h"

enum { CACHE_LINE = 64 };

/* One for each loop. They all hold the same, but for the moment in which they are replaced. */
struct lease {
    struct mutex mutex;
    struct policy *policy; /* NULL at first. */
    uint64_t until_ms;
    uint8_t apart[CACHE_LINE];
};

struct access {
    struct env *env;
    struct lease leases[];
};

struct access *access_new(struct env *env) {
    struct access *access = xcalloc(1, sizeof *access + env->loop_count * sizeof(struct lease));
    access->env = env;
    return access;
}

void access_free(struct access *access) {
    for (size_t i = 0; i < access->env->loop_count; i++) policy_unref(access->leases[i].policy);
    free(access);
}

void access_adopt(struct access *access, struct policy *policy, uint64_t as_of_ms) {
    for (size_t i = 0; i < access->env->loop_count; i++) {
        struct lease *lease = &access->leases[i];
        mutex_lock(&lease->mutex);
        struct policy *old = lease->policy;
        lease->policy = policy_ref(policy);
        lease->until_ms = as_of_ms + ACCESS_LEASE_MS;
        mutex_unlock(&lease->mutex);
        policy_unref(old);
    }
}

/* What needs no policy */

static bool passes_anyway(const struct caller *caller, enum right right) {
    if (right == RIGHT_OPEN || caller->kind == CALLER_ANYONE || caller->kind == CALLER_SERVER)
        return true;
    return caller->kind == CALLER_USER && right != RIGHT_FELLOW &&
           (right == RIGHT_USER || caller->is_admin);
}

static struct error *check_can_be_granted(const struct caller *caller, enum right right) {
    if (caller->kind != CALLER_USER)
        return error_new(ERR_UNAUTHENTICATED, "not authorized: this needs a token");
    if (right == RIGHT_FELLOW)
        return error_new(ERR_DENIED, "not authorized: only the cluster's servers may do this");
    return NULL;
}

/* What does */

static struct error *check_lease(const struct access *access, const struct lease *lease) {
    if (lease->policy && env_now_ms(access->env) < lease->until_ms) return NULL;
    return error_new(ERR_UNAVAILABLE,
                     "this server does not know the grants: it %s from a leading master",
                     lease->policy ? "has for minutes not heard" : "has yet to hear");
}

struct error *access_check(struct access *access, const struct caller *caller, enum right right,
                           const char *table) {
    CHECK(right_is_level(right) == (table != NULL));
    if (passes_anyway(caller, right)) return NULL;
    TRY(check_can_be_granted(caller, right));
    if (!table) {
        table = GRANT_ALL_TABLES;
        right = right == RIGHT_MONITOR_ALL ? RIGHT_MONITOR : RIGHT_ADMIN;
    }
    struct lease *lease = &access->leases[0];
    LOCK_SCOPE(&lease->mutex);
    TRY(check_lease(access, lease));
    if (policy_allows(lease->policy, caller->name, right, table)) return NULL;
    return error_new(ERR_DENIED, "not authorized: user \"%s\" has no %s grant on \"%s\"",
                     caller->name, grant_level_name(right), table);
}

bool access_allows(struct access *access, const struct caller *caller, enum right right,
                   const char *table) {
    struct error *err = access_check(access, caller, right, table);
    bool is_allowed = !err;
    error_free(err);
    return is_allowed;
}

struct error *access_check_right(void *access, const struct caller *caller, enum right right) {
    return access_check(access, caller, right, NULL);
}

struct error *access_check_by_id(struct access *access, const struct env *loop,
                                 const struct caller *caller, enum right level, struct id table) {
    CHECK(right_is_level(level));
    if (passes_anyway(caller, level)) return NULL;
    TRY(check_can_be_granted(caller, level));
    struct lease *lease = &access->leases[loop->loop_index];
    LOCK_SCOPE(&lease->mutex);
    TRY(check_lease(access, lease));
    const char *name = policy_table_name(lease->policy, table);
    if (policy_allows(lease->policy, caller->name, level, name ?: GRANT_ALL_TABLES)) return NULL;
    if (!name)
        return error_new(ERR_UNAVAILABLE, "the masters have not told this server of table %s",
                         id_format(table).text);
    if (policy_allows(lease->policy, caller->name, RIGHT_MONITOR, name))
        return error_new(ERR_DENIED, "not authorized: user \"%s\" has no %s grant on \"%s\"",
                         caller->name, grant_level_name(level), name);
    return error_new(ERR_DENIED, "not authorized: user \"%s\" has no %s grant on table %s",
                     caller->name, grant_level_name(level), id_format(table).text);
}
