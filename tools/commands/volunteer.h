/* volunteer.h: runs the tasks of a table's lake services in this process, beside a command that
 * waits for them. See master/lake/volunteer.h. */
#pragma once

#include "tools/commands/remote.h"

struct volunteering;

/* Borrows its arguments until it is stopped. Fails if the lake table cannot be read from here. */
MUST_USE struct error *volunteering_start(const struct remote *remote, const char *table_name,
                                          const char *location, struct volunteering **out);
/* Cancels any task, frees all, and gives how many have succeeded. Lets NULL through. */
size_t volunteering_stop(struct volunteering *self);
