/* block.h: a scan's rows, from a batch to the sidecars of a reply. Threads: any. */
#pragma once

#include "model/batch.h"
#include "rpc/server.h"

/* These attach sidecars to call, and return the field that names them, from the call's arena. */

/* Takes over the batch's buffers without a copy, and leaves it empty and usable. */
Kudu__ColumnBlock *column_block_attach(struct rpc_call *call, struct batch *batch);
Kudu__RowBlock *row_block_attach(struct rpc_call *call, const struct batch *batch);
