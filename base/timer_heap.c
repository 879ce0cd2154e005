#include "base/timer_heap.h"

static bool fires_before(const struct timer *a, const struct timer *b) {
    return a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a->sequence < b->sequence;
}

static void place(struct timer_heap *heap, size_t index, struct timer *timer) {
    heap->timers.items[index] = timer;
    timer->slot = index + 1;
}

/* Moves the hole at index up or down until timer fits in it. */
static void settle(struct timer_heap *heap, size_t index, struct timer *timer) {
    struct timer **timers = heap->timers.items;
    while (index > 0 && fires_before(timer, timers[(index - 1) / 2])) {
        place(heap, index, timers[(index - 1) / 2]);
        index = (index - 1) / 2;
    }
    for (size_t child; (child = 2 * index + 1) < heap->timers.count; index = child) {
        child += child + 1 < heap->timers.count && fires_before(timers[child + 1], timers[child]);
        if (!fires_before(timers[child], timer)) break;
        place(heap, index, timers[child]);
    }
    place(heap, index, timer);
}

void timer_heap_add(struct timer_heap *heap, struct timer *timer) {
    timer_heap_remove(heap, timer);
    timer->sequence = heap->started++;
    VEC_PUSH(&heap->timers, timer);
    settle(heap, heap->timers.count - 1, timer);
}

void timer_heap_remove(struct timer_heap *heap, struct timer *timer) {
    if (!timer_pending(timer)) return;
    size_t index = timer->slot - 1;
    CHECK(index < heap->timers.count && heap->timers.items[index] == timer);
    struct timer *last = heap->timers.items[--heap->timers.count];
    if (last != timer) settle(heap, index, last);
    timer->slot = 0;
}

struct timer *timer_heap_first(const struct timer_heap *heap) {
    return heap->timers.count ? heap->timers.items[0] : NULL;
}

void timer_heap_release(struct timer_heap *heap) {
    VEC_RELEASE(&heap->timers);
}
