/* formats.h: the newest formats of the sealed files that servers write themselves, and a look at
 * all of a server's files before any is opened. A new format needs a level; see level.h.
 *
 * The folders' level (identity.h) is what keeps an older release out. This look is for a file that
 * came there some other way: it would else be taken for damage, and be rebuilt or written over. */
#pragma once

#include "base/files.h"
#include "server/server.h"

extern const struct file_format cluster_format, catalog_format, masters_format, scrub_format,
    copy_source_format;

/* Blocks, and changes nothing. ERR_UNSUPPORTED if a file is of a newer format than this release
 * reads, and has its checksum. What is damaged or cannot be read is left for recovery to find. */
MUST_USE struct error *formats_check(struct env *env, const struct server_options *options);
