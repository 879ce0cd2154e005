#include "rpc/grants.h"

#include "model/schema.h"
#include "rpc/admin.h"

const struct rpc_method RPC_SET_GRANT = {PUKU_ADMIN_SERVICE, "SetGrant", &puku__grant__descriptor,
                                         &puku__set_grant_reply__descriptor, .right = RIGHT_ADMIN};
const struct rpc_method RPC_LIST_GRANTS = {
    PUKU_ADMIN_SERVICE, "ListGrants", &kudu__empty__descriptor,
    &puku__list_grants_reply__descriptor, .right = RIGHT_USER};

static const char *const level_names[] = {
    [RIGHT_MONITOR] = "monitor",
    [RIGHT_READ] = "read",
    [RIGHT_WRITE] = "write",
    [RIGHT_ADMIN] = "admin",
};

struct error *grant_check(const Puku__Grant *grant) {
    TRY(name_check("the user's name", slice_of_text(grant->user)));
    TRY(name_check("the pattern of tables", slice_of_text(grant->tables)));
    const char *star = strchr(grant->tables, '*');
    if (star && star[1])
        return error_new(ERR_INVALID, "\"%s\" is no pattern of tables: a * may only come last",
                         grant->tables);
    if (strchr(grant->user, '*') && strcmp(grant->user, GRANT_EVERYONE) != 0)
        return error_new(ERR_INVALID, "\"%s\" is no user: name one, or give * alone for all",
                         grant->user);
    if (grant->has_level && !right_is_level((enum right)grant->level))
        return error_new(ERR_INVALID, "a grant of level %d is not known", (int)grant->level);
    return NULL;
}

const char *grant_level_name(enum right level) {
    CHECK(right_is_level(level));
    return level_names[level];
}

bool grant_level_parse(const char *name, enum right *level) {
    for (*level = RIGHT_MONITOR; *level <= RIGHT_ADMIN; ++*level)
        if (strcmp(name, level_names[*level]) == 0) return true;
    return false;
}
