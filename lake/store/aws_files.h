/* aws_files.h: the syntax of ~/.aws/credentials and ~/.aws/config.
 *
 *     [profile lake]            ; a section, with a comment
 *     region = eu-west-1
 *     s3 =
 *       addressing_style = path
 *
 * The last setting's name is "s3.addressing_style". No error quotes the file, which has secrets. */
#pragma once

#include "base/env.h"

/* A list, with the file's last line first. NULL is an empty one. */
struct aws_setting {
    const struct aws_setting *next;
    const char *section, *name, *value;
};

/* A missing file has no settings. */
MUST_USE struct error *aws_file_read(struct env *env, const char *path, struct arena *arena,
                                     const struct aws_setting **out);
/* NULL if it is missing or empty. The name is in lower case. */
const char *aws_file_get(const struct aws_setting *file, const char *section, const char *name);
bool aws_file_has(const struct aws_setting *file, const char *section);
