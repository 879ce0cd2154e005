/* base64url.h: the encoding of RFC 4648 that is safe in URLs, without padding. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

void put_base64url(struct buffer *out, struct slice bytes);
/* Accepts only what put_base64url could have written, so no two texts give the same bytes. */
bool base64url_decode(struct slice text, struct arena *arena, struct slice *out);
