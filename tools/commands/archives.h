/* archives.h: what the commands that work on backups share. */
#pragma once

#include "tools/backup/archive.h"
#include "tools/backup/crew.h"
#include "tools/commands/remote.h"

extern const struct flag jobs_flag, backup_flag;

/* Zero is closed. */
struct archive_visit {
    struct archive archive;
    struct crew crew;
    struct output_options output;
};

/* Reads --jobs and --format. flag is the one that gave the location, or NULL for an operand. */
MUST_USE struct error *visit_open(struct archive_visit *visit, struct args *args,
                                  const struct flag *flag, const char *location);
void visit_close(struct archive_visit *visit);
/* From here on the first Ctrl-C or SIGTERM stops the crew, and a second ends the process. */
void visit_catch_signals(void);
/* Makes a failure of such a stop, and says what it means. Lets other outcomes through. */
MUST_USE struct error *unless_interrupted(struct error *err, const char *meaning);

/* The manifests, or the one that --backup names. To have none is ERR_NOT_FOUND. */
MUST_USE struct error *visit_list(const struct archive_visit *visit, struct args *args,
                                  struct backup_ids *out);

/* One record for each table of a backup. */
struct output *images_open(const struct archive_visit *visit);
MUST_USE struct error *images_print(struct output *output, const struct manifest *manifest);
