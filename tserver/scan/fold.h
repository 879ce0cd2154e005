/* fold.h: what makes a scan an aggregate. Its rows go through an aggregator on the worker that read
 * them, and each reply takes the partial rows of those since the last. So a reply is due when the
 * groups fill a batch, and there is no limit on their number. Threads: one at a time. */
#pragma once

#include "model/batch.h"
#include "rpc/aggregate.h"
#include "storage/scanner.h"

struct fold;

/* What the request asks of the rows of spec, from arena; it borrows the spec's schema. */
MUST_USE struct error *fold_request_read(const Puku__AggregateRequest *request,
                                         const struct scan_spec *spec, struct arena *arena,
                                         struct aggregation *out);

/* Copies aggregation, and borrows the rest. All that it holds is charged to memory. */
struct fold *fold_new(const struct aggregation *aggregation, struct scanner *scanner,
                      struct env *env, struct budget *memory);
/* Blocks. Folds rows for some milliseconds, or until the groups take target_bytes; or much less,
 * while memory is full. */
MUST_USE struct error *fold_step(struct fold *fold, size_t target_bytes, bool *more);
bool fold_is_full(const struct fold *fold, size_t target_bytes);
/* Makes out, and gives how many rows have been folded into it. */
uint64_t fold_take(struct fold *fold, struct batch *out);
void fold_free(struct fold *fold); /* Lets NULL through. */
