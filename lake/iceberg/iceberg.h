/* iceberg.h: lake tables in Apache Iceberg's format 2. docs/iceberg.md shows their files.
 * Threads: any. */
#pragma once

#include "lake/format.h"

extern const struct lake_format iceberg_format;

/* The table's metadata as of the state's last commit, as JSON, and the full path of the file that
 * holds it once it is published. ERR_NOT_FOUND before the first commit. It does no I/O. */
MUST_USE struct error *iceberg_metadata(const struct lake_state *state, struct arena *arena,
                                        const char **path, struct slice *json);
