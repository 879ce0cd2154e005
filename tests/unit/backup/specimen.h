/* specimen.h: a small backup, made without a cluster. */
#pragma once

#include "tools/backup/row_file.h"

/* One table of one tablet, (k INT32 key, v STRING), that has the keys from 0 to rows. Its files are
 * stored, and the manifest is not. */
struct manifest specimen_backup(const struct archive *archive, uint64_t id, int32_t rows,
                                size_t file_bytes);
