/* text.h: Puku's strings are any bytes, and the lake's must be UTF-8. Threads: any. */
#pragma once

#include "model/batch.h"

/* Both take a batch that begins with the schema's columns. */

bool batch_needs_mending(const struct schema *schema, const struct batch *batch);
/* Replaces each byte of a STRING or VARCHAR that is no part of a character by U+FFFD, and then sets
 * *is_lossy. That could make two keys one, so in a key it is ERR_INVALID. */
MUST_USE struct error *batch_mend_text(const struct schema *schema, struct batch *batch,
                                       bool *is_lossy);
