/* access.h: may this caller do this?
 *
 * Fellow servers may do everything, and so may anyone on a server without TLS. Users are judged by
 * a policy that comes from the catalog, and that is good for a lease from when it was last known to
 * be the latest. Without one, only an admin's token passes; the others get ERR_UNAVAILABLE, and
 * try again. Any other refusal is ERR_DENIED, or ERR_UNAUTHENTICATED for nobody.
 *
 * Owner: its server. Threads: any. */
#pragma once

#include "base/env.h"
#include "rpc/caller.h"
#include "server/policy.h"

enum { ACCESS_LEASE_MS = 300000 };

struct access;

struct access *access_new(struct env *env);
void access_free(struct access *access);

/* table is a name, or a pattern all of which is meant. It is NULL unless the right is a level. */
MUST_USE struct error *access_check(struct access *access, const struct caller *caller,
                                    enum right right, const char *table);
/* The same as a yes or no, for what a listing shows. */
bool access_allows(struct access *access, const struct caller *caller, enum right right,
                   const char *table);
/* For a caller that has given no name, and is told none. A table that is too new for the policy is
 * ERR_UNAVAILABLE. Each loop has a lock of its own for this, so they never wait for each other. */
MUST_USE struct error *access_check_by_id(struct access *access, const struct env *loop,
                                          const struct caller *caller, enum right level,
                                          struct id table);
/* access_check without a table, as a gate's check_right. */
MUST_USE struct error *access_check_right(void *access, const struct caller *caller,
                                          enum right right);

/* Takes a reference to policy, which was the latest at as_of_ms, by env_now_ms. */
void access_adopt(struct access *access, struct policy *policy, uint64_t as_of_ms);
