/* archive.h: moves expired commits from the timeline to `.hoodie/archived`.
 *
 * Readers find files by listing. They take one that is older than the whole timeline for committed,
 * and know of a group's end only from the replacecommit that names it. So:
 *
 * 1. Only commits that have expired are archived, and the cleaning that expired them has removed
 *    the groups that they replaced. One that ended a group with a pinned file stays.
 * 2. A commit stays on the timeline before each round whose files may still turn up.
 * 3. Files go oldest first, and the completed one of an instant last, so what a crash leaves is a
 *    timeline too.
 * 4. Nothing is archived while an earlier master may still publish. If it put an archived commit
 *    back, the files of those after that one would no longer count as committed.
 *
 * Threads: one at a time. */
#pragma once

#include "lake/hudi/timeline.h"

/* Blocks. The state's last round has been published. */
MUST_USE struct error *hudi_archive(const struct hudi_timeline *timeline, struct objects *objects,
                                    const struct lake_state *state, const struct round *round);
