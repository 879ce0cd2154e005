/* policy.h: the grants and the tables' names at one moment, arranged for look-ups.
 * Threads: any, since it never changes. */
#pragma once

#include "base/id.h"
#include "rpc/right.h"

struct policy;

/* Copies encoded, a puku.Policy. The caller has the one reference. */
MUST_USE struct error *policy_decode(struct slice encoded, struct policy **out);
struct policy *policy_ref(struct policy *policy);
void policy_unref(struct policy *policy); /* Lets NULL through. */

/* Both are good for as long as the policy. */
struct slice policy_encoded(const struct policy *policy);
const char *policy_table_name(const struct policy *policy, struct id table); /* NULL if unknown. */

uint64_t policy_digest(const struct policy *policy); /* Never 0. */
/* Whether a grant to the user, or to everyone, gives at least that level on the name. */
bool policy_allows(const struct policy *policy, const char *user, enum right level,
                   const char *table);
