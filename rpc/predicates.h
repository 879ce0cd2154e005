/* predicates.h: a scan's predicates to and from Kudu's messages, as arrays of count. The rules of
 * convert.h hold here too. Threads: any. */
#pragma once

#include "rpc/convert.h"

Kudu__Predicate **predicates_to_pb(const struct predicate *predicates, size_t count,
                                   const struct schema *table, struct arena *arena);
MUST_USE struct error *predicates_from_pb(Kudu__Predicate *const *pb, size_t count,
                                          const struct schema *table, struct arena *arena,
                                          struct predicate **out);
