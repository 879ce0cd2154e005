/* quota.h: how many scanners are open on a server, and whose. One user may hold half of them, so
 * that a program which forgets to close its own shuts nobody else out.
 * Set the limit; the rest starts at zero. Threads: any. */
#pragma once

#include "base/map.h"
#include "base/mutex.h"

struct scanner_quota {
    size_t limit;
    struct mutex mutex;
    size_t open;
    struct map by_user; /* size_t, above 0. Owns them. */
};

MUST_USE struct error *scanner_quota_take(struct scanner_quota *quota,
                                          const char *user); /* Busy. */
void scanner_quota_return(struct scanner_quota *quota, const char *user);
