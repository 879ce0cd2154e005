/* arrow.h: replies as Arrow record batches. Each struct and each of its children owns what it
 * points to, so a consumer may move them apart and release them on any thread. */
#pragma once

#include "client/core/reply_batch.h"
#include "client/include/puku.h"

/* Both describe those columns of schema. */
void arrow_export_schema(const struct schema *schema, const size_t *columns, size_t count,
                         struct ArrowSchema *out);
/* Shares the batch's frame wherever its bytes are already laid out and aligned as Arrow wants. */
void arrow_export_batch(const struct schema *schema, const size_t *columns,
                        const struct reply_batch *batch, struct ArrowArray *out);
