/* patterns.h: tables that a user names as a shell names files: "orders,sales.*". */
#pragma once

#include "tools/command.h"

/* A comma divides patterns unless a backslash comes before it, which fnmatch then removes. */
struct words patterns_split(const char *text, struct arena *arena);

/* Sets chosen[i] if text matches names[i], or is that very name. Gives a pattern that matches
 * none, or NULL. */
const char *patterns_choose(const char *text, struct words names, struct arena *arena,
                            bool *chosen);
