/* blockers.h: what is known beforehand to keep a table from the target. */
#pragma once

#include "tools/migrate/migration.h"

/* ERR_UNSUPPORTED, with each reason and its remedy. target is NULL if it has yet to be created. */
MUST_USE struct error *blockers_check(const struct migration *migration, const struct side *source,
                                      const puku_table *target);
