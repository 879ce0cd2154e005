/* stream.h: rows that the library has put together itself, as an Arrow stream. Threads: any. */
#pragma once

#include "client/api/handles.h"
#include "client/core/reply_batch.h"

/* Takes over batch, which may be NULL, and the contents of arena, where columns may live unless
 * they are the table's. puku_stream_instant gives instant. */
void stream_of_batch(puku_table *table, struct scan_columns columns, struct arena *arena,
                     struct reply_batch *batch, puku_instant instant, struct ArrowArrayStream *out);
