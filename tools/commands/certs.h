/* certs.h: the folder that puku certs keeps. */
#pragma once

#include "base/env.h"
#include "tools/command.h"

enum { CERTS_DEFAULT_DAYS = 365 };

/* Makes the CA unless dir has one, and a certificate for each server, which is a list of its names
 * with commas between. Blocks. Unless the folder lies within one that the caller has locked, locks
 * it and prints what it makes. */
MUST_USE struct error *certs_make(struct env *env, const char *dir, struct words servers,
                                  unsigned days, bool is_inner);
