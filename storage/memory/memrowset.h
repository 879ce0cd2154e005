/* memrowset.h: the MemRowSet, which holds new versions whole, in column chunks that only grow.
 * Threads: as in versions.h. */
#pragma once

#include "model/sheet.h"
#include "storage/memory/versions.h"

struct rowset *memrowset_new(struct schema *schema, struct budget *budget);

/* Copies rows, each of which has a field for every column. There is at least one; keys ascend. */
void memrowset_append(struct rowset *rowset, const struct slice *keys,
                      const struct field *const *rows, size_t count, uint64_t birth);
/* The same for some rows of a sheet, given one of its columns for each of the schema's. */
void memrowset_append_columns(struct rowset *rowset, const struct slice *keys,
                              const struct sheet_column *columns, const uint32_t *rows,
                              size_t count, uint64_t birth);
/* Fills in a field for every column. Their bytes last as long as the rowset. */
void memrowset_row(struct rowset *rowset, uint32_t row, struct field *out);
