/* tasks.h: a Hudi table's data files, as tasks write them. A key is in at most one base file, and
 * all its changes go to that file's logs, since readers merge only within a group.
 * Threads: one at a time. Both calls block. */
#pragma once

#include "lake/task.h"

MUST_USE struct error *hudi_export(struct workshop *workshop, struct row_source *rows);
MUST_USE struct error *hudi_rewrite(struct workshop *workshop);
