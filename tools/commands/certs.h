/* certs.h: the folder that puku certs keeps. */
#pragma once

#include "base/env.h"
#include "tools/command.h"

enum { CERTS_DEFAULT_DAYS = 365 };

/* Makes the CA unless dir has one, and a certificate for each server, which is a list of its names
 * with commas between. Prints a line for each, unless quiet. Blocks, and changes the umask for a
 * moment, so no other thread may be creating files. */
MUST_USE struct error *certs_make(struct env *env, const char *dir, struct words servers,
                                  unsigned days, bool quiet);
