/* objects.h: the files under one location, in a folder, in S3 or in HDFS. A file appears whole or
 * not at all, and is durable once the call that made it has returned. After a failed write it may
 * or may not be there.
 *
 * Paths are relative, with "/" between their parts, and folders are made as they are needed. A
 * missing file is ERR_NOT_FOUND and a full store ERR_NO_SPACE. Calls that fail in a way that may
 * pass are repeated a few times first.
 *
 * Threads: one at a time for each handle, which is cheap. Calls that return errors block. */
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/env.h"

struct objects;

/* The location that a user's text stands for, spelled as readers take it and without a final "/":
 * an absolute path, s3://bucket/prefix or webhdfs://host:port/path. Does not block. */
MUST_USE struct error *objects_location(const char *text, struct arena *arena, const char **out);

/* Copies location, and does not block. Once *cancelled is set, calls fail with ERR_CANCELLED; it
 * may be NULL. A handle may be kept: it takes up renewed credentials by itself. */
MUST_USE struct error *objects_open(struct env *env, const char *location,
                                    const atomic_bool *cancelled, struct objects **out);
void objects_close(struct objects *objects); /* Lets NULL through. */
/* Makes reads and writes pause, so that together they move no more than this. 0 is no limit. */
void objects_throttle(struct objects *objects, uint64_t bytes_per_second);
/* Makes a call to a remote store give up after about this long without progress, and not 30 s. */
void objects_limit_patience(struct objects *objects, unsigned seconds);
/* Whether a write since the last such call got no sure answer. It may take effect late, even if
 * a repeat of it has worked. */
bool objects_take_doubts(struct objects *objects);

/* Replaces out's contents. A file of more than limit bytes is ERR_CORRUPT. */
MUST_USE struct error *objects_get(struct objects *objects, const char *path, size_t limit,
                                   struct buffer *out);
/* Reads exactly size bytes; a file that ends early is ERR_CORRUPT. */
MUST_USE struct error *objects_read(struct objects *objects, const char *path, uint64_t offset,
                                    void *out, size_t size);
MUST_USE struct error *objects_exists(struct objects *objects, const char *path, bool *exists);
/* Replaces any file at path. */
MUST_USE struct error *objects_put(struct objects *objects, const char *path, struct slice bytes);
/* Of any who race for a path, one wins, and the others get ERR_EXISTS. A file that has these very
 * bytes counts as won, so the call may be repeated. */
MUST_USE struct error *objects_create(struct objects *objects, const char *path,
                                      struct slice bytes);
MUST_USE struct error *objects_remove(struct objects *objects, const char *path); /* If there. */

/* The sorted paths of the files in a folder, which may be "" or missing. */
enum listing { LIST_SHALLOW, LIST_DEEP };
MUST_USE struct error *objects_list(struct objects *objects, const char *folder, enum listing depth,
                                    struct arena *arena, struct names *out);
/* Removes what unfinished writes to this same location have left, which no listing shows. One that
 * is under way fails. */
MUST_USE struct error *objects_tidy(struct objects *objects);
/* Removes everything under the location, and its folder. */
MUST_USE struct error *objects_purge(struct objects *objects);

/* A file that is written in pieces, of which it holds up to 5 MiB. A handle may have several open.
 */
struct upload;

MUST_USE struct error *upload_begin(struct objects *objects, const char *path, struct upload **out);
MUST_USE struct error *upload_append(struct upload *upload, struct slice bytes);
/* Both free the upload. The first replaces any file at its path. The second lets NULL through. */
MUST_USE struct error *upload_finish(struct upload *upload);
void upload_abandon(struct upload *upload);
