/* pruning.h: removing old backups, and the files that no backup needs. Any number may do so at
 * once, also while backups are taken. Threads: as for the archive. */
#pragma once

#include "tools/backup/claims.h"

/* A backup stays if either rule keeps it. */
struct retention {
    uint64_t newest;  /* It is among so many of the newest that have one of its tables' names. */
    uint64_t from_us; /* It is of this time or a later one. */
};

/* The complete backups that retention does not keep, and the tombstones that are a week old. */
MUST_USE struct error *prune_plan(const struct archive *archive, struct retention retention,
                                  struct arena *arena, struct backup_ids *backups,
                                  struct backup_ids *tombstones);

struct sweeping {
    bool deferred; /* A backup is under way, so no file was removed. */
    size_t files;
};

/* Gives up the backups whose claims are dead, and removes each file that no manifest names. */
MUST_USE struct error *archive_sweep(const struct archive *archive, struct sweeping *out);
