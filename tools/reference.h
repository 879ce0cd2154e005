/* reference.h: the manual page and bash's completion, written from the table of commands. */
#pragma once

#include <stdio.h>

#include "tools/command.h"

void print_manual(FILE *to, const struct command *const *commands, size_t count); /* In roff. */
void print_completion(FILE *to, const struct command *const *commands, size_t count);
