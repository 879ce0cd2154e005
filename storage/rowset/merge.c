#include "storage/rowset/merge.h"

#include "storage/memory/btree.h"

struct input {
    struct rowset *rowset;
    struct walk *walk;
    struct dead_rows before, by_end; /* Of the period. */
    struct picks wanted;             /* Of the walk's span. */
    struct selection alive;
    const struct slice *keys;
    size_t next;
};

struct head {
    uint64_t head;
    struct slice key;
    struct input *input;
};

/* An input is in the heap, or is hungry for its next span, or has ended. */
struct merge {
    struct walk_spec spec;
    struct input *inputs;
    size_t input_count;
    VEC(struct head) heap;
    VEC(struct input *) hungry;
};

struct merge *merge_new(struct rowset *const *rowsets, size_t count, struct schema *schema,
                        struct period period) {
    struct merge *merge = NEW(struct merge, .spec = {.snapshot = TIMESTAMP_NEVER, .schema = schema},
                              .inputs = xcalloc(count, sizeof(struct input)), .input_count = count);
    for (size_t i = 0; i < count; i++) {
        merge->inputs[i].rowset = rowsets[i];
        merge->inputs[i].before.below = period.from;
        merge->inputs[i].by_end.below = period.below;
        if (!rowset_is_dead(rowsets[i], period.from)) VEC_PUSH(&merge->hungry, &merge->inputs[i]);
    }
    return merge;
}

static inline bool is_before(const struct head *a, const struct head *b) {
    return a->head != b->head ? a->head < b->head : slice_compare(a->key, b->key) < 0;
}

static inline struct head head_of(struct input *input) {
    if (!input->keys) return (struct head){0, slice_of_text(""), input};
    struct slice key = input->keys[input->wanted.rows[input->next]];
    return (struct head){key_head(key), key, input};
}

static void heap_push(struct merge *merge, struct head head) {
    VEC_PUSH(&merge->heap, head);
    struct head *heap = merge->heap.items;
    size_t slot = merge->heap.count - 1;
    for (; slot > 0 && is_before(&head, &heap[(slot - 1) / 2]); slot = (slot - 1) / 2)
        heap[slot] = heap[(slot - 1) / 2];
    heap[slot] = head;
}

static void heap_replace_top(struct merge *merge, struct head head) {
    struct head *heap = merge->heap.items;
    size_t slot = 0;
    for (size_t child; (child = 2 * slot + 1) < merge->heap.count; slot = child) {
        child += child + 1 < merge->heap.count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &head)) break;
        heap[slot] = heap[child];
    }
    heap[slot] = head;
}

/* Reads the next span of the last hungry input. */
static struct error *feed(struct merge *merge) {
    struct input *input = VEC_LAST(&merge->hungry);
    if (!input->walk) TRY(input->rowset->ops->walk(input->rowset, &merge->spec, &input->walk));
    struct walk *walk = input->walk;
    if (walk) TRY(walk->ops->next(walk));
    if (!walk || walk->span.count == 0) {
        merge->hungry.count--;
        return NULL;
    }
    walk_hide_dead(walk, &input->before, &walk->span.selection);
    selection_to_picks(&walk->span.selection, &input->wanted);
    if (input->wanted.count == 0) return NULL;
    input->alive = walk->span.selection;
    walk_hide_dead(walk, &input->by_end, &input->alive);

    input->next = 0;
    input->keys = NULL;
    merge->hungry.count--;
    bool is_alone = merge->hungry.count == 0 && merge->heap.count == 0;
    if (!is_alone) TRY(walk->ops->keys(walk, &input->keys));
    heap_push(merge, head_of(input));
    return NULL;
}

struct error *merge_next(struct merge *merge, struct merged *out) {
    out->rowset = NULL;
    if (merge->hungry.count > 0) return feed(merge);
    if (merge->heap.count == 0) return NULL;

    struct input *input = merge->heap.items[0].input;
    size_t place = input->wanted.rows[input->next++];
    *out =
        (struct merged){input->rowset, (size_t)(input - merge->inputs),
                        span_row(&input->walk->span, place), !selection_has(&input->alive, place)};
    if (input->next == input->wanted.count) {
        VEC_PUSH(&merge->hungry, input);
        heap_replace_top(merge, merge->heap.items[--merge->heap.count]);
    } else if (merge->heap.count > 1) {
        heap_replace_top(merge, head_of(input));
    }
    return NULL;
}

bool merge_done(const struct merge *merge) {
    return merge->hungry.count == 0 && merge->heap.count == 0;
}

void merge_free(struct merge *merge) {
    if (!merge) return;
    for (size_t i = 0; i < merge->input_count; i++) {
        walk_close(merge->inputs[i].walk);
        dead_rows_release(&merge->inputs[i].before);
        dead_rows_release(&merge->inputs[i].by_end);
    }
    free(merge->inputs);
    VEC_RELEASE(&merge->heap);
    VEC_RELEASE(&merge->hungry);
    free(merge);
}
