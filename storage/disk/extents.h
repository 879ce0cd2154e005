/* extents.h: a file as a run of pieces, each with the checksum that it was written with.
 * Threads: any. It blocks. */
#pragma once

#include "base/vec.h"
#include "storage/disk/page.h"

typedef VEC(struct extent) extent_list;

/* Appends a DiskRowSet's, which cover it from end to end. The footer and the indexes that name them
 * are read from the file itself, whatever the cache holds of it. */
MUST_USE struct error *rowset_extents(struct disk_cache *cache, const char *path, extent_list *out);
