#include "tserver/ranking.h"

static bool is_above(const struct rank *a, const struct rank *b) {
    return a->score != b->score ? a->score > b->score : a->arrival < b->arrival;
}

static void place(struct ranking *ranking, size_t index, struct rank *rank) {
    ranking->heap.items[index] = rank;
    rank->slot = index + 1;
}

/* Moves the hole at index up or down until rank fits in it. */
static void settle(struct ranking *ranking, size_t index, struct rank *rank) {
    struct rank **heap = ranking->heap.items;
    for (; index > 0 && is_above(rank, heap[(index - 1) / 2]); index = (index - 1) / 2)
        place(ranking, index, heap[(index - 1) / 2]);
    for (size_t child; (child = 2 * index + 1) < ranking->heap.count; index = child) {
        child += child + 1 < ranking->heap.count && is_above(heap[child + 1], heap[child]);
        if (!is_above(heap[child], rank)) break;
        place(ranking, index, heap[child]);
    }
    place(ranking, index, rank);
}

void ranking_set(struct ranking *ranking, struct rank *rank, double score) {
    if (score == rank->score) return;
    rank->score = score;
    if (!rank->slot) {
        rank->arrival = ranking->arrivals++;
        VEC_PUSH(&ranking->heap, rank);
        settle(ranking, ranking->heap.count - 1, rank);
    } else if (score > 0) {
        settle(ranking, rank->slot - 1, rank);
    } else {
        struct rank *last = ranking->heap.items[--ranking->heap.count];
        if (last != rank) settle(ranking, rank->slot - 1, last);
        rank->slot = 0;
    }
}
