/* timer_heap.h: pending timers by deadline, for the implementations of env. Timers that are due
 * together fire in the order in which they were started. Zero is an empty heap. */
#pragma once

#include "base/env.h"
#include "base/vec.h"

struct timer_heap {
    VEC(struct timer *) timers;
    uint64_t started;
};

void timer_heap_add(struct timer_heap *heap, struct timer *timer);    /* Restarts a pending one. */
void timer_heap_remove(struct timer_heap *heap, struct timer *timer); /* If it is pending. */
struct timer *timer_heap_first(const struct timer_heap *heap);        /* NULL if empty. */
void timer_heap_release(struct timer_heap *heap);
