/* lake.h: what `puku table drop` needs of the lake's commands. */
#pragma once

#include "tools/commands/remote.h"

/* Drops the table that the first operand names, and waits until its lake copy is gone. */
MUST_USE struct error *lake_drop_and_purge(const struct remote *remote, struct args *args);
