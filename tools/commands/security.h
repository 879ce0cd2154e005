/* security.h: the flags by which puku master and puku tserver are secured. */
#pragma once

#include "server/server.h"
#include "tools/command.h"

extern const struct flag insecure_flag;

#define SECURITY_FLAGS &insecure_flag

/* Blocks. Fills options->security, with memory of args. The addresses must be there already. */
MUST_USE struct error *security_flags_read(struct args *args, struct env *env,
                                           struct server_options *options);
