#include "base/vec.h"

#include "base/error.h"

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    size_t doubled = MAX(*capacity * 2, 4), size;
    *capacity = MAX(needed, doubled);
    CHECK(!__builtin_mul_overflow(*capacity, item_size, &size));
    return xrealloc(items, size);
}
