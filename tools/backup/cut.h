/* cut.h: one timestamp for some tables, and what each of them is defined as at that timestamp.
 *
 * The masters keep no history of definitions. So each table is looked at before the timestamp is
 * picked, and again after its tablets have read at it, when any further alter must come later. If
 * the two looks differ, the cut is spoilt, and can be tried again. */
#pragma once

#include "tools/backup/crew.h"
#include "tools/backup/manifest.h"
#include "tools/commands/remote.h"

/* Zero is empty. */
struct look {
    puku_table *table;        /* NULL if it has been dropped. */
    struct table_image image; /* Its tablets have no files yet. */
};

void look_release(struct look *look); /* Leaves it zero. */

struct cut {
    /* A whole microsecond, above every write that was acknowledged before the cut began. */
    uint64_t as_of;
    struct error *spoilt; /* Unless NULL, why the cut is of no use. The caller owns it. */
};

/* Fills a look for each id, which must be zero; release them either way. */
MUST_USE struct error *cut_take(const struct remote *remote, const struct crew *crew,
                                const char *const *ids, size_t count, uint64_t not_before,
                                struct look *looks, struct cut *out);

/* Whether a read failed since its table was altered or dropped, or its timestamp has expired. */
static inline bool error_spoils_cut(const struct error *err) {
    return error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_MISMATCH) ||
           error_is(err, ERR_EXPIRED);
}
