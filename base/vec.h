/* vec.h: a typed array that grows. Zero is empty, and growth moves the items.
 *
 *     VEC(struct peer) peers = {0};
 *     VEC_PUSH(&peers, peer);
 *     VEC_EACH (each, &peers) greet(each);
 *     VEC_RELEASE(&peers);
 */
#pragma once

#include <string.h>

#include "base/alloc.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

ALLOCATES void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

#define VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

#define VEC_RESERVE(vec, extra)                                                                    \
    ((vec)->count + (extra) > (vec)->capacity                                                      \
         ? (void)((vec)->items = vec_grow((vec)->items, &(vec)->capacity, (vec)->count + (extra),  \
                                          VEC_ITEM_SIZE(vec)))                                     \
         : (void)0)

#define VEC_PUSH(vec, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_ = (__VA_ARGS__);                                         \
        VEC_RESERVE(vec, 1);                                                                       \
        (vec)->items[(vec)->count++] = pushed_;                                                    \
    } while (0)

/* Removes n items from index on, keeping the order of the rest. */
#define VEC_ERASE(vec, index, n)                                                                   \
    do {                                                                                           \
        size_t at_ = (index), gone_ = (n);                                                         \
        (vec)->count -= gone_;                                                                     \
        if ((vec)->count > at_)                                                                    \
            memmove((vec)->items + at_, (vec)->items + at_ + gone_,                                \
                    ((vec)->count - at_) * VEC_ITEM_SIZE(vec));                                    \
    } while (0)

#define VEC_LAST(vec) ((vec)->items[(vec)->count - 1])

/* item points at each element in turn. */
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__(*(vec)->items) *item = (vec)->items;                                           \
         item && item < (vec)->items + (vec)->count; item++)

#define VEC_RELEASE(vec)                                                                           \
    (free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))
