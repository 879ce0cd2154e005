/* ownership.h: whether the target's table holds the work of others. After a cutover it has the only
 * copy of new rows and alters, and a stray run must not undo them.
 *
 * Each check is ERR_EXISTS if it finds such work. If the migration overwrites, it has all tablets
 * compared again instead. The target must be open. */
#pragma once

#include "tools/migrate/move.h"

/* All that can be checked before a round. Sets move->unproven if that leaves the rows in doubt. */
MUST_USE struct error *ownership_check(struct move *move);
MUST_USE struct error *ownership_check_unaltered(struct move *move);
MUST_USE struct error *
ownership_check_not_dropped(const struct move *move); /* Never overwritten. */
/* For an unproven move whose doubt cannot be cleared. */
MUST_USE struct error *ownership_doubt(struct move *move);
