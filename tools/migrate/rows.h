/* rows.h: the rows of one tablet, on both sides. The two sides must be mirrored (mirror.h), so that
 * an index names the same partition on each. Writes are queued on a session of the target. */
#pragma once

#include "tools/migrate/migration.h"

/* Counts the rows that changed in a window, and queues them unless session is NULL. If the source
 * no longer has that history, this is ERR_EXPIRED. */
MUST_USE struct error *rows_apply_changes(const struct side *source, size_t tablet,
                                          puku_instant from, puku_instant until,
                                          puku_session *session, uint64_t *count);

/* Adds up to a sum of all of a table's rows that does not depend on their order. */
MUST_USE struct error *rows_digest(const struct side *side, uint64_t *digest);

struct tally {
    uint64_t rows;                      /* Of the source. */
    uint64_t missing, different, extra; /* In the target. */
    uint64_t digest;                    /* Of the target's, as rows_digest sums them. */
};

static inline uint64_t tally_differences(const struct tally *tally) {
    return tally->missing + tally->different + tally->extra;
}

/* Walks both sides in key order: the source at an instant, and the target as it is. With a session,
 * it queues what makes them equal, so the same walk copies, resumes, repairs and verifies. */
struct comparison_walk;

/* Borrows all but from_key, which is empty or a key from comparison_step, and is compared again. */
MUST_USE struct error *comparison_open(const struct side *source, const struct side *target,
                                       size_t tablet, puku_instant instant, struct slice from_key,
                                       puku_session *session, struct comparison_walk **out);
/* Goes through one batch of the source. While there is more, last_key gets the key reached. */
MUST_USE struct error *comparison_step(struct comparison_walk *walk, struct tally *tally,
                                       struct buffer *last_key, bool *more);
void comparison_close(struct comparison_walk **walk); /* For CLEANUP. Lets NULL through. */
