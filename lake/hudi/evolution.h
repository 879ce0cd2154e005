/* evolution.h: which changes of a schema Hudi's files can follow. Readers match columns by name,
 * and take one that a file lacks for NULL. Threads: any. */
#pragma once

#include "lake/format.h"
#include "lake/hudi/own.h"

bool hudi_can_follow(const struct lake_state *state, const struct schema *schema);
/* Adds the names that the commit gives up, and forgets those that no file has any more. */
void hudi_retire_names(struct hudi_own *own, const struct lake_commit *commit);
