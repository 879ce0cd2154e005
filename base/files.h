/* files.h: whole files and folders, durably. All of these block. */
#pragma once

#include "base/buffer.h"
#include "base/env.h"

char *files_parent(const char *path); /* Does not block. The caller frees it. */

/* Creates a folder and its missing parents, and syncs their names. It may exist already. */
MUST_USE struct error *files_make_dirs(struct env *env, const char *path);
/* Removes a folder and the files in it. It may be gone already. */
MUST_USE struct error *files_remove_dir(struct env *env, const char *path);
/* Renames a file or a folder within a disk, making to's parents if need be. An earlier try may have
 * done that, so it is no error if from is gone. */
MUST_USE struct error *files_move(struct env *env, const char *from, const char *to);

/* Replaces out's contents. A file of more than limit bytes is ERR_CORRUPT. */
MUST_USE struct error *files_read(struct env *env, const char *path, size_t limit,
                                  struct buffer *out);

/* After a crash, path holds the old bytes or the new ones. Uses "<path>.new" on the way. */
MUST_USE struct error *files_replace(struct env *env, const char *path, enum file_mode mode,
                                     struct slice bytes);

/* A sealed file is small, read whole and replaced whole:
 *
 *     magic (8 bytes) | format version (u32) | payload | checksum of all before it (u64)
 */
struct file_format {
    char magic[9];
    uint32_t version;
};

/* These two do not block. The first appends to an empty buffer. The second checks as
 * files_read_sealed does, and points payload into bytes. */
void files_seal(const struct file_format *format, struct slice payload, struct buffer *out);
MUST_USE struct error *files_unseal(const char *path, const struct file_format *format,
                                    struct slice bytes, struct slice *payload);
/* What a file starts with, unchecked. Files of other kinds start in the same way. */
MUST_USE struct error *files_peek_format(struct env *env, const char *path,
                                         struct file_format *out);
/* Reads the file as files_read_sealed does, if what was found there is a later version of known. */
MUST_USE struct error *files_check_format(struct env *env, const char *path,
                                          const struct file_format *found,
                                          const struct file_format *known);
/* As files_replace. */
MUST_USE struct error *files_write_sealed(struct env *env, const char *path,
                                          const struct file_format *format, struct slice payload);
/* Replaces payload's contents. Damage is ERR_CORRUPT, a newer version ERR_UNSUPPORTED. */
MUST_USE struct error *files_read_sealed(struct env *env, const char *path,
                                         const struct file_format *format, struct buffer *payload);
