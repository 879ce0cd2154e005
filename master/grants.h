/* grants.h: the grants in the catalog. They are to names, so they outlast a table, and stay behind
 * when it is renamed. Zero is none. Threads: one at a time. */
#pragma once

#include "base/map.h"
#include "base/reader.h"
#include "rpc/grants.h"

enum { GRANTS_MAX = 10000 };

struct grants {
    struct map all; /* Puku__Grant, by user and pattern. Owns them. */
};

/* The grant has passed grant_check. One without a level revokes. */
void grant_encode(const Puku__Grant *grant, struct buffer *out);
/* Reads one and makes it so. ERR_NOT_FOUND if there is nothing to revoke. */
MUST_USE struct error *grants_apply(struct grants *grants, struct reader *in);
MUST_USE struct error *grants_check_room(const struct grants *grants, const Puku__Grant *grant);
void grants_release(struct grants *grants);
