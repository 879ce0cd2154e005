/* gathered.h: filtering and reading a span by way of its rowset's gather, for walks whose cells do
 * not lie ready for the kernels. Threads: the walk's. */
#pragma once

#include "storage/rowset/rowset.h"

/* As in struct walk_ops. cells is scratch, which may be zero. */
MUST_USE struct error *gathered_filter(struct walk *walk, struct vector *cells);
MUST_USE struct error *gathered_read(struct walk *walk, const struct picks *picks,
                                     struct vector *out);

/* How many of the first rows, up to most, follow each other. */
size_t count_consecutive(const uint32_t *rows, size_t most);
