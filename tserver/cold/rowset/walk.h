/* walk.h: the `walk` operation of a lake's rowset. The file is in key order, so one serves ordered
 * and unordered scans. */
#pragma once

#include "storage/rowset/rowset.h"

MUST_USE struct error *lake_rowset_walk(struct rowset *rowset, const struct walk_spec *spec,
                                        struct walk **out);
