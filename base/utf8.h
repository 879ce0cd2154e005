/* utf8.h: telling text from other bytes. */
#pragma once

#include "base/slice.h"

/* Bytes in the well-formed character that text starts with, or 0 if it starts with none. */
size_t utf8_first_size(struct slice text);
bool utf8_is_valid(struct slice text);
