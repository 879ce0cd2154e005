/* url.h: percent-encoding, by which any text stays text within a URL. Threads: any. */
#pragma once

#include "base/arena.h"

/* Both keep letters, digits and "-._~", as AWS's signatures demand. The second keeps "/" too. */
const char *url_encode(struct arena *arena, const char *text);
const char *url_encode_path(struct arena *arena, const char *path);

enum url_plus { PLUS_IS_PLUS, PLUS_IS_SPACE /* As in a query. */ };

/* NULL if a "%" lacks its two hex digits, or the text would hold a NUL. */
const char *url_decode(struct arena *arena, struct slice text, enum url_plus plus);
/* The decoded value of the first such name in "a=1&b=2"; NULL if it is missing or ill-formed. */
const char *url_parameter(struct arena *arena, struct slice query, const char *name);
