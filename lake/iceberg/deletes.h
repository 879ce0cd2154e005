/* deletes.h: position delete files. A data file has at most one, which names all its dead rows.
 * In memory they are a bitmap with a bit for each row of the data file. Threads: calls block. */
#pragma once

#include "lake/task.h"

/* Sets the bits of the group's dead rows. */
MUST_USE struct error *deletes_read(struct workshop *workshop, const struct file_group *group,
                                    uint8_t *bitmap);
/* Writes the delete file for the task's group of that index, in place of any that the task wrote
 * for it earlier. At least one bit is set. *out is in the outcome's arena. */
MUST_USE struct error *deletes_write(struct workshop *workshop, size_t index, const uint8_t *bitmap,
                                     struct lake_file *out);
