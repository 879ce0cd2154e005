/* backup.h: takes one backup. README.md argues how. */
#pragma once

#include "tools/backup/archive.h"
#include "tools/backup/crew.h"
#include "tools/commands/remote.h"

/* Borrows all. */
struct backup_request {
    const struct remote *remote;
    const struct archive *archive;
    struct crew crew;
    struct names table_ids;
    bool full;
    bool keeps_hold; /* On the changes that the next backup will want. */
};

/* Gives the manifest, which is to be released either way. */
MUST_USE struct error *backup_take(const struct backup_request *request, struct manifest *out);
