/* schemas.h: lets the tablets of a table share one copy of its schema, which is most of an idle
 * tablet's memory. Zero is an empty set. Threads: any. */
#pragma once

#include "base/mutex.h"
#include "model/schema.h"

struct schemas {
    struct mutex lock;
    struct map by_stored_form; /* Holds a reference to each. */
    size_t prune_at;           /* At that many, those that nobody else holds are let go. */
};

/* Takes a reference to a schema, and gives one to an equal schema. */
struct schema *schemas_share(struct schemas *schemas, struct schema *schema);
void schemas_release(struct schemas *schemas);
