/* formats.h: the newest formats of a tablet's sealed files, and a check of any of its files. A new
 * one needs a level; see server/level.h. */
#pragma once

#include "base/files.h"

extern const struct file_format manifest_format, deaths_format;

/* Blocks. ERR_UNSUPPORTED if the file, which starts with found, is a tablet's, sound, and of a
 * newer format. Other errors tell nothing of its format. */
MUST_USE struct error *storage_check_format(struct env *env, const char *path,
                                            const struct file_format *found);
