/* config.h: a YAML file that gives a command's flags. Its keys are the flags' names, so it takes
 * every flag that the command has or will get.
 *
 *     memory: 32G                     --memory 32G
 *     masters: [db1, db2, db3]        --masters db1,db2,db3
 *     dir: [/disk1, /disk2]           --dir /disk1 --dir /disk2
 *     insecure: true                  --insecure
 */
#pragma once

#include "tools/command.h"

extern const struct flag config_flag;

struct config_line {
    const struct flag *flag;
    size_t line;
};

/* Where the flags that came from the file stand in it. Zero is no file. */
struct config {
    const char *path;
    struct config_line *lines;
    size_t count;
};

/* If args has config_flag, adds the file's flags to it, but for those that it has. Fills out with
 * memory of args. */
MUST_USE struct error *config_read(struct args *args, struct config *out);
/* Puts file and line before an error that names a flag which came from there. */
MUST_USE struct error *config_blame(const struct config *config, struct error *err);
