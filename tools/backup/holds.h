/* holds.h: the history that a table keeps for its backups. Each backup makes a named consumer,
 * "backup <id> to <location>", before it picks its timestamp. That holds the snapshot while it is
 * copied, and afterwards the changes that the next backup will want, which then drops it.
 * Threads: any. */
#pragma once

#include "tools/backup/archive.h"
#include "tools/commands/remote.h"

/* Returns once every tablet keeps its history from *from on. */
MUST_USE struct error *hold_take(const struct remote *remote, const puku_table *table,
                                 const char *location, uint64_t backup, uint64_t *from);
MUST_USE struct error *hold_drop(puku_table *table, const char *location, uint64_t backup);

/* Drops the holds of those backups but the one that is spared, and of any backups, wherever they
 * went, those that have run out and the oldest of too many. */
MUST_USE struct error *holds_sweep(const struct remote *remote, puku_table *table,
                                   struct backup_ids ended, uint64_t spared);
