/* block.h: a scan's rows, from a batch to the sidecars of a reply. Threads: any. */
#pragma once

#include "base/vec.h"
#include "model/batch.h"
#include "rpc/server.h"

struct sidecar {
    struct blob_slice shared;
    size_t capacity;
};

/* All the sidecars of a reply. They are shared with each call that they are attached to, not
 * copied. Zero is none. */
struct sidecars {
    VEC(struct sidecar) parts;
    size_t footprint;
};

void sidecars_attach(const struct sidecars *sidecars, struct rpc_call *call);
void sidecars_release(struct sidecars *sidecars);

/* These add to sidecars, and return the field that names them, from arena. */

/* Takes over the batch's buffers without a copy, and leaves it empty and usable. */
Kudu__ColumnBlock *column_block_pack(struct batch *batch, struct arena *arena,
                                     struct sidecars *sidecars);
/* Gives the memory back to that batch, which is empty, as far as no call still holds it. The
 * sidecars can then only be released. */
void column_block_reclaim(const Kudu__ColumnBlock *pb, struct sidecars *sidecars,
                          struct batch *batch);
/* padding is as for batch_to_rows. */
Kudu__RowBlock *row_block_pack(const struct batch *batch, const uint8_t *padding,
                               struct arena *arena, struct sidecars *sidecars);
