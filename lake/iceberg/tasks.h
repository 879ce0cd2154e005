/* tasks.h: the data and delete files that one tablet adds in a round; see struct lake_format.
 *
 * A data file's `details` are the extent of its tablet and then its metrics. A delete file's are
 * its metrics. Threads: calls block. */
#pragma once

#include "lake/task.h"

MUST_USE struct error *iceberg_export(struct workshop *workshop, struct row_source *rows);
MUST_USE struct error *iceberg_rewrite(struct workshop *workshop);
