#include "lake/place.h"

#include "base/reader.h"

enum { VERSION = 1 };

void lake_place_encode(struct lake_place place, struct buffer *out) {
    put_u8(out, VERSION);
    put_sized(out, slice_of_text(place.location));
    put_sized(out, slice_of_text(place.path));
}

static const char *read_text(struct reader *in, struct arena *arena) {
    struct slice text = read_sized(in);
    in->overrun |= text.size == 0 || memchr(text.data, 0, text.size);
    return arena_text(arena, text);
}

struct error *lake_place_decode(struct slice stored, struct arena *arena, struct lake_place *out) {
    struct reader in = {.rest = stored};
    unsigned version = read_u8(&in);
    if (version > VERSION)
        return error_new(ERR_UNSUPPORTED, "the place of a lake file is in the newer format %u",
                         version);
    out->location = read_text(&in, arena);
    out->path = read_text(&in, arena);
    if (version == VERSION && !in.overrun && in.rest.size == 0) return NULL;
    return error_new(ERR_CORRUPT, "the place of a lake file is malformed");
}
