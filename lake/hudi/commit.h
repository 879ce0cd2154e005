/* commit.h: the timeline's files that are text. Each call that has `out` appends one file.
 * Threads: any. */
#pragma once

#include "lake/format.h"

/* Whether a commit takes groups away, which only a replacecommit can. */
bool hudi_commit_replaces(const struct lake_commit *commit);
MUST_USE struct error *hudi_commit_json(const struct lake_commit *commit, struct buffer *out);

/* The empty commit with which a table opens. */
void hudi_opening_json(struct id table, const struct schema *schema, struct buffer *out);
bool hudi_commit_is_of(struct slice json, struct id table);

void hudi_properties(const char *table_name, const struct schema *schema, struct buffer *out);
