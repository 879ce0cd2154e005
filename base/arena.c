#include "base/arena.h"

#include "base/buffer.h"
#include "base/error.h"

enum { ALIGNMENT = 16, FIRST_BLOCK = 512, LARGEST_BLOCK = 256 * 1024 };

struct arena_block {
    struct arena_block *next;
    _Alignas(ALIGNMENT) uint8_t bytes[];
};

static uint8_t *add_block(struct arena *arena, size_t size) {
    struct arena_block *block = xmalloc(sizeof *block + size);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->footprint += sizeof *block + size;
    return block->bytes;
}

void *arena_alloc(struct arena *arena, size_t size) {
    CHECK(size <= SIZE_MAX / 2);
    size = DIV_CEIL(MAX(size, 1), ALIGNMENT) * ALIGNMENT;
    if (size > arena->left) {
        /* Blocks double, so a small arena stays small. A big request gets a block to itself, and
         * the current block's free end is kept for the next small one. The largest, with its
         * header, just fills one of the allocator's sizes. */
        size_t block_size =
            MIN(MAX(arena->footprint, FIRST_BLOCK), LARGEST_BLOCK - sizeof(struct arena_block));
        if (size > block_size / 2) return add_block(arena, size);
        arena->next = add_block(arena, block_size);
        arena->left = block_size;
    }
    uint8_t *start = arena->next;
    arena->next += size;
    arena->left -= size;
    return start;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size) {
    size_t total;
    CHECK(!__builtin_mul_overflow(count, size, &total));
    return memset(arena_alloc(arena, total), 0, total);
}

struct slice arena_copy(struct arena *arena, struct slice bytes) {
    uint8_t *copy = arena_alloc(arena, bytes.size);
    copy_bytes(copy, bytes.data, bytes.size);
    return slice_of(copy, bytes.size);
}

char *arena_text(struct arena *arena, struct slice bytes) {
    char *text = arena_alloc(arena, bytes.size + 1);
    copy_bytes(text, bytes.data, bytes.size);
    text[bytes.size] = '\0';
    return text;
}

char *arena_format(struct arena *arena, const char *format, ...) {
    struct buffer text CLEANUP(buffer_release) = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&text, format, args);
    va_end(args);
    return arena_text(arena, buffer_slice(&text));
}

void arena_release(struct arena *arena) {
    struct arena_block *block = arena->blocks;
    *arena = (struct arena){0}; /* First, since the arena may live in one of its own blocks. */
    while (block) {
        struct arena_block *next = block->next;
        free(block);
        block = next;
    }
}
