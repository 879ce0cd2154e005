/* hex.h: byte vectors written as text. */
#pragma once

#include "base/arena.h"
#include "tests/unit/test.h"

struct slice from_hex(struct arena *arena, const char *text); /* Skips spaces. */
void assert_hex(struct slice got, const char *expected);
