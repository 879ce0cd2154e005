/* convert.h: Kudu's messages to and from the model.
 *
 * The _from_pb functions trust nothing. What is wrong is ERR_INVALID, and what Puku lacks is
 * ERR_UNSUPPORTED. Results come from arena, and may point into the input. Threads: any. */
#pragma once

#include "base/address.h"
#include "model/partition.h"
#include "rpc/method.h"

/* Schemas. Only a master's replies carry column ids. A column that has none gets its index. */

Kudu__Schema *schema_to_pb(const struct schema *schema, bool with_ids, struct arena *arena);
MUST_USE struct error *schema_from_pb(const Kudu__Schema *pb, struct schema **out);
/* The same for the encoded form that a write request holds. */
void schema_to_wire(const struct schema *schema, struct buffer *out);
MUST_USE struct error *schema_from_wire(struct slice bytes, struct schema **out);

/* A projection is a list of indexes into a table's schema. A column that the table lacks, or has
 * with another type, is ERR_MISMATCH; one named twice is ERR_INVALID. */
Kudu__Column **projection_to_pb(const struct schema *table, const size_t *columns, size_t count,
                                struct arena *arena);
MUST_USE struct error *projection_from_pb(Kudu__Column *const *pb, size_t count,
                                          const struct schema *table, struct arena *arena,
                                          size_t **columns);

Kudu__RowOps *row_ops_to_pb(struct row_ops ops, struct arena *arena);
struct row_ops row_ops_from_pb(const Kudu__RowOps *pb); /* NULL is no rows. */

/* Partitions. A master's replies refer to columns by id, and requests by name. */

Kudu__Partitioning *partitioning_to_pb(const struct partitioning *partitioning,
                                       const struct schema *schema, bool by_id,
                                       struct arena *arena);
/* NULL is a range over the primary key. The result has passed partitioning_check. */
MUST_USE struct error *partitioning_from_pb(const Kudu__Partitioning *pb,
                                            const struct schema *schema, struct arena *arena,
                                            struct partitioning *out);
Kudu__Partition *partition_to_pb(const struct partition *partition, struct arena *arena);
MUST_USE struct error *partition_from_pb(const Kudu__Partition *pb, struct arena *arena,
                                         struct partition *out);

/* Predicates, as arrays of count. */

Kudu__Predicate **predicates_to_pb(const struct predicate *predicates, size_t count,
                                   const struct schema *table, struct arena *arena);
MUST_USE struct error *predicates_from_pb(Kudu__Predicate *const *pb, size_t count,
                                          const struct schema *table, struct arena *arena,
                                          struct predicate **out);

Kudu__Address *address_to_pb(const struct address *address, struct arena *arena);
MUST_USE struct error *address_from_pb(const Kudu__Address *pb, struct address *out);
