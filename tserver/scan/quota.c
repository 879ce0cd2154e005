#include "tserver/scan/quota.h"

#include "base/alloc.h"

struct error *scanner_quota_take(struct scanner_quota *quota, const char *user) {
    LOCK_SCOPE(&quota->mutex);
    size_t *held = map_get(&quota->by_user, slice_of_text(user));
    if (held && *held >= (quota->limit + 1) / 2)
        return error_new(ERR_BUSY,
                         "too busy: user \"%s\" has %zu scanners open on this server, which is "
                         "half of its --max-scanners; close some",
                         user, *held);
    if (quota->open >= quota->limit)
        return error_new(ERR_BUSY,
                         "too busy: %zu scanners are open on this server, its --max-scanners",
                         quota->open);
    if (!held) {
        held = xcalloc(1, sizeof *held);
        map_put(&quota->by_user, slice_of_text(user), held);
    }
    ++*held;
    quota->open++;
    return NULL;
}

void scanner_quota_return(struct scanner_quota *quota, const char *user) {
    LOCK_SCOPE(&quota->mutex);
    size_t *held = map_get(&quota->by_user, slice_of_text(user));
    CHECK(held);
    quota->open--;
    if (--*held == 0) free(map_remove(&quota->by_user, slice_of_text(user)));
}
