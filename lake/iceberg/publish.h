/* publish.h: the two files that readers start from: a version's metadata, and the hint that names
 * the newest version.
 *
 * 1. A version is only ever created if absent, so one that Puku did not write is a foreign commit.
 * 2. The last VERSIONS_KEPT stay, and older ones are removed oldest first. So version V is the
 *    newest if V + 1 is not there and V - 1 is, and only a late publisher needs to list them.
 * 3. The hint can only be overwritten. Whoever writes it looks again afterwards, and goes on until
 *    what it wrote was the newest. If it dies before that, the next round mends the hint.
 *
 * Threads: calls block. */
#pragma once

#include "lake/state.h"
#include "lake/store/objects.h"

MUST_USE struct error *iceberg_publish(struct objects *objects, const struct lake_state *state);
/* ERR_MISMATCH if anyone has committed after the state's version. */
MUST_USE struct error *iceberg_check_newest(struct objects *objects,
                                            const struct lake_state *state);
