/* crew.h: fetching one column of several row groups at once. A write or a lookup may touch every
 * group of a file, and to wait for one request after another would take longer than its client
 * does. Threads: any job. */
#pragma once

#include "tserver/cold/rowset/file.h"

typedef VEC(size_t) group_numbers;

/* Blocks. Has those chunks cached, as far as the cache will surely keep them, with the help of
 * other workers. It is only a head start: what it has not fetched is for the caller to read. The
 * company is the file's key, or has no columns. */
MUST_USE struct error *crew_fetch(struct lake_rowset *file, const struct outline *outline,
                                  size_t field, struct company company,
                                  const group_numbers *groups);
