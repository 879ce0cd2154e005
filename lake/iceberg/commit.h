/* commit.h: turns what a round added and dropped into the table's next version. It writes the
 * manifests and their list, which no reader finds until that version is published.
 * Threads: calls block. */
#pragma once

#include "lake/format.h"

MUST_USE struct error *iceberg_prepare(struct lake_commit *commit);
