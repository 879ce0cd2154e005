/* claims.h: which backups are under way. A backup writes its claim before it reads a manifest,
 * renews it each minute, and removes it when it has nothing left to clean up.
 *
 * A claim is dead if its process is known to be gone, or if it has not been renewed for a quarter
 * of an hour. That may be wrong, and nothing rests on it: whoever thinks so first creates a
 * tombstone under the name of the backup's manifest, and only one of the two can be created.
 * Threads: as for the archive. */
#pragma once

#include "tools/backup/archive.h"

enum { CLAIM_RENEWAL_MS = 60 * 1000 };

/* Picks an id above all that the archive has, and claims it. */
MUST_USE struct error *claim_begin(const struct archive *archive, uint64_t *id);
MUST_USE struct error *claim_renew(const struct archive *archive, uint64_t id);
MUST_USE struct error *claim_end(const struct archive *archive, uint64_t id);

struct census {
    struct backup_ids running, dead;
};

/* Changes nothing. */
MUST_USE struct error *claims_survey(const struct archive *archive, struct arena *arena,
                                     struct census *out);
/* Afterwards each of those backups is complete already, or never will be. */
MUST_USE struct error *claims_bury(const struct archive *archive, struct backup_ids ids);
