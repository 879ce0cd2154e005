/* block.h: a scan's rows, between a batch and the sidecars of a reply. Threads: any. */
#pragma once

#include "model/batch.h"
#include "rpc/channel.h"
#include "rpc/server.h"

/* These attach sidecars to call, and return the field that names them, from the call's arena. */

/* Takes over the batch's buffers without a copy, and leaves it empty and usable. */
Kudu__ColumnBlock *column_block_attach(struct rpc_call *call, struct batch *batch);
Kudu__RowBlock *row_block_attach(struct rpc_call *call, const struct batch *batch);

/* Replaces the rows of batch, whose vectors say what columns to expect, with a copy of the reply's.
 * NULL is no rows. Checks every index, size and offset (ERR_CORRUPT), so that the result keeps the
 * rules of batch.h whatever was sent. */
MUST_USE struct error *column_block_read(const Kudu__ColumnBlock *pb, const struct rpc_reply *reply,
                                         struct batch *batch);
