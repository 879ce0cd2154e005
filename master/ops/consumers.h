/* consumers.h: what the calls about the change feed share. Threads: the master's loop. */
#pragma once

#include "master/ops/request.h"
#include "rpc/consumers.h"

/* By its 16 raw bytes. */
MUST_USE struct error *request_find_table_by_id(const struct request *request,
                                                ProtobufCBinaryData id, const struct table **table);
/* Without its position. It borrows from the catalog. */
Puku__Consumer *consumer_to_pb(const struct request *request, const struct table *table,
                               const struct consumer *consumer, uint64_t now);
