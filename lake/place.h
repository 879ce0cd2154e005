/* place.h: where a base file is, as a master tells it to the tablets that go cold on it.
 *
 *     version (u8) | the table's location (sized) | the path within it (sized)
 *
 * It is stored in their logs and manifests. Threads: any. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

struct lake_place {
    const char *location, *path;
};

void lake_place_encode(struct lake_place place, struct buffer *out);
/* Copies the text into arena. */
MUST_USE struct error *lake_place_decode(struct slice stored, struct arena *arena,
                                         struct lake_place *out);
