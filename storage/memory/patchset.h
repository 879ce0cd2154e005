/* patchset.h: new versions that differ from a flushed row in only some cells. Each is a patch: the
 * cells that were set, and the place of a whole version, its origin, which has the others. Readers
 * see whole rows. The patchset keeps its origins' files open until it is flushed.
 *
 * An origin is always in a file, local or cold, never another patch, and has the patch's key. So
 * patches in key order read each origin in row order, once through.
 *
 * Threads: as in versions.h. */
#pragma once

#include "storage/memory/versions.h"

struct patch {
    struct rowset *origin;
    uint32_t origin_row;
    struct fields fields; /* With the key's. */
};

struct rowset *patchset_new(struct schema *schema, struct budget *budget);

/* Copies patches. There is at least one, and keys ascend. */
void patchset_append(struct rowset *rowset, const struct slice *keys, const struct patch *patches,
                     size_t count, uint64_t birth);
const struct patch *patchset_row(struct rowset *rowset, uint32_t row);
