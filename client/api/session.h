/* session.h: the steps of applying a row, for those who have its cells. Threads: any. */
#pragma once

#include "client/api/handles.h"
#include "model/row_ops.h"

MUST_USE struct error *op_import(puku_op op, enum op_type *out);
/* Checks all that needs no server, and unsets the cells that the operation does not send. */
MUST_USE struct error *cells_check(const puku_table *table, enum op_type type, struct cell *row);

/* transaction may be NULL. */
puku_session *session_open_blocking(puku_table *table, puku_transaction *transaction);
const puku_table *session_table(const puku_session *session);
/* Checks a row and copies it. Blocks while the session's buffer is full. */
MUST_USE struct error *session_apply_cells(puku_session *session, enum op_type type,
                                           struct cell *row, uint64_t tag);
