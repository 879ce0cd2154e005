/* arena.h: allocations that share one lifetime. Zero is an empty arena. What it hands out never
 * moves and is aligned to 16 bytes. Threads: one at a time. */
#pragma once

#include "base/alloc.h"
#include "base/slice.h"

struct arena {
    struct arena_block *blocks;
    uint8_t *next;
    size_t left;
    size_t footprint; /* Bytes taken from malloc. */
};

ALLOCATES void *arena_alloc(struct arena *arena, size_t size);
ALLOCATES void *arena_zeroed(struct arena *arena, size_t count, size_t size);
struct slice arena_copy(struct arena *arena, struct slice bytes);
ALLOCATES char *arena_text(struct arena *arena, struct slice bytes); /* Adds a final NUL. */
ALLOCATES PRINTF(2, 3) char *arena_format(struct arena *arena, const char *format, ...);
void arena_release(struct arena *arena); /* Frees everything; the arena stays usable. */

#define ARENA_NEW(arena, type, count) ((type *)arena_zeroed(arena, count, sizeof(type)))
