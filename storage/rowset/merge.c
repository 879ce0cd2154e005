/* A heap has a lane for each open rowset, placed by its next key, and one for the next rowset to be
 * opened, placed by its first key. A lane that has run out of versions stays on top until it is
 * fed, since its next key could be the lowest. (After a braid several may have run out, on one key,
 * which places them.) */
#include "storage/rowset/merge.h"

#include "storage/key_order.h"

/* Long keys are read in parts of a span, of about this size. */
enum { LANE_KEY_BYTES = 256 * KIB };

struct input {
    struct rowset *rowset; /* NULL once a pause has let go of it. */
    size_t index;
};

struct lane {
    struct slice key;
    size_t next;              /* Among the picks. */
    const struct slice *keys; /* By pick; NULL if no other lane has a key below its rowset's end. */
    struct input *input;
    struct walk *walk;
    size_t most_picks, key_bytes;
    struct dead_rows before, by_end; /* Of the period. */

    /* Of the walk's span. */
    struct selection unpicked, alive, matching;
    struct picks picks;
    uint64_t *births; /* Only with `since`. */
};

struct head {
    uint64_t head; /* Of the lane's key. */
    struct lane *lane;
};

struct merge {
    struct walk_spec spec;
    struct period period;
    VEC(struct input) inputs; /* By first key. */
    size_t next_input;
    VEC(struct head) heap;
    VEC(struct input *) ended; /* Since the last pause. */

    struct lane *giver; /* Of the last run, until that run's last key is saved. */
    struct buffer last_key;
    size_t sampled_runs, sampled_rows; /* Since a braid was last considered. */
    size_t braids_due;
};

/* The heap */

/* Keys are mostly a few words long, and differ before a call to memcmp would have begun. */
static inline bool key_is_below(struct slice a, struct slice b) {
    enum { INLINE_BYTES = 32 };
    size_t common = MIN(a.size, b.size);
    for (size_t at = 0; at + 8 <= MIN(common, INLINE_BYTES); at += 8) {
        uint64_t left = load_u64(a.data + at), right = load_u64(b.data + at);
        if (left != right) return __builtin_bswap64(left) < __builtin_bswap64(right);
    }
    if (common >= 8 || key_head(a) == key_head(b)) return slice_compare(a, b) < 0;
    return key_head(a) < key_head(b);
}

static inline bool is_before(const struct head *a, const struct head *b) {
    if (LIKELY(a->head != b->head)) return a->head < b->head;
    return key_is_below(a->lane->key, b->lane->key);
}

static void heap_push(struct merge *merge, struct head head) {
    VEC_PUSH(&merge->heap, head);
    struct head *heap = merge->heap.items;
    size_t slot = merge->heap.count - 1;
    for (; slot > 0 && is_before(&head, &heap[(slot - 1) / 2]); slot = (slot - 1) / 2)
        heap[slot] = heap[(slot - 1) / 2];
    heap[slot] = head;
}

/* Returns true if head stays on top. */
static inline bool heap_replace_top(struct merge *merge, struct head head) {
    struct head *heap = merge->heap.items;
    size_t slot = 0, count = merge->heap.count;
    for (size_t child; (child = 2 * slot + 1) < count; slot = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &head)) break;
        heap[slot] = heap[child];
    }
    heap[slot] = head;
    return slot == 0;
}

/* Places the top lane by its next key. Returns true if it stays on top. */
static inline bool sink(struct merge *merge, struct lane *top) {
    top->key = top->keys[top->next];
    return heap_replace_top(merge, (struct head){key_head(top->key), top});
}

/* The lane that would be on top without the one that is, or NULL. */
static const struct head *runner_up(const struct merge *merge) {
    const struct head *heap = merge->heap.items;
    if (merge->heap.count < 2) return NULL;
    return &heap[merge->heap.count > 2 && is_before(&heap[2], &heap[1]) ? 2 : 1];
}

/* Lanes */

static void queue_next_input(struct merge *merge) {
    if (merge->next_input == merge->inputs.count) return;
    struct lane *lane = xcalloc(1, sizeof *lane);
    lane->input = &merge->inputs.items[merge->next_input++];
    lane->key = lane->input->rowset->keys.lower;
    lane->before.below = merge->period.from;
    lane->by_end.below = merge->period.below;
    heap_push(merge, (struct head){key_head(lane->key), lane});
}

static void lane_free(struct lane *lane) {
    walk_close(lane->walk);
    dead_rows_release(&lane->before);
    dead_rows_release(&lane->by_end);
    free(lane->births);
    free(lane);
}

static void end_lane(struct merge *merge, struct lane *top) {
    VEC_PUSH(&merge->ended, top->input);
    lane_free(top);
    if (--merge->heap.count > 0) heap_replace_top(merge, merge->heap.items[merge->heap.count]);
}

static struct error *open_lane(struct merge *merge, struct lane *top) {
    struct rowset *rowset = top->input->rowset;
    const struct schema *schema = merge->spec.schema;
    queue_next_input(merge); /* Its first key is not below this one's, so this one stays on top. */
    TRY(rowset->ops->walk(rowset, &merge->spec, &top->walk));
    if (!top->walk) {
        end_lane(merge, top);
        return NULL;
    }
    top->key_bytes = rowset_widest_row(rowset, schema, NULL, schema->key_count);
    top->most_picks = MIN(LANE_KEY_BYTES / top->key_bytes + 1, (size_t)BLOCK_ROWS);
    if (merge->spec.since) top->births = xcalloc(BLOCK_ROWS, sizeof *top->births);
    return NULL;
}

/* Removes from the span the versions that lived all through the period, and notes the others'
 * births. */
static struct error *keep_changed(const struct merge *merge, struct lane *lane) {
    struct walk *walk = lane->walk;
    struct picks picks;
    uint32_t rows[BLOCK_ROWS];
    uint64_t births[BLOCK_ROWS];
    selection_to_picks(&walk->span.selection, &picks);
    if (picks.count == 0) return NULL;
    for (size_t i = 0; i < picks.count; i++) rows[i] = span_row(&walk->span, picks.rows[i]);
    TRY(walk->rowset->ops->births(walk->rowset, rows, picks.count, births));
    for (size_t i = 0; i < picks.count; i++) {
        lane->births[picks.rows[i]] = births[i];
        if (births[i] < merge->period.from && selection_has(&lane->alive, picks.rows[i]))
            selection_remove(&walk->span.selection, picks.rows[i]);
    }
    return NULL;
}

/* Decides which versions of a new span the merge gives. */
static struct error *sift_span(const struct merge *merge, struct lane *lane) {
    struct walk *walk = lane->walk;
    struct selection *selection = &walk->span.selection;
    walk_hide_dead(walk, &lane->before, selection);
    lane->alive = *selection;
    if (merge->period.below > merge->period.from) walk_hide_dead(walk, &lane->by_end, &lane->alive);
    if (merge->spec.since) TRY(keep_changed(merge, lane));
    lane->unpicked = *selection;
    TRY(walk->ops->filter(walk));
    lane->matching = *selection;
    if (!merge->spec.since) lane->unpicked = *selection;
    return NULL;
}

static void pick(struct lane *lane, size_t most) {
    selection_to_picks(&lane->unpicked, &lane->picks);
    lane->next = 0;
    if (lane->picks.count <= most) {
        lane->unpicked = (struct selection){0};
        return;
    }
    lane->picks.count = most;
    for (size_t i = 0; i < most; i++) selection_remove(&lane->unpicked, lane->picks.rows[i]);
}

static bool needs_keys(const struct merge *merge, const struct lane *top) {
    const struct head *rival = runner_up(merge);
    struct slice end = top->input->rowset->keys.upper;
    return merge->spec.since ||
           (rival && (end.size == 0 || slice_compare(end, rival->lane->key) > 0));
}

static struct error *save_last_key(struct merge *merge) {
    struct lane *lane = merge->giver;
    const struct slice *key = lane->keys ? &lane->keys[lane->next - 1] : NULL;
    if (!key) {
        struct picks last;
        picks_set_range(&last, lane->picks.rows[lane->next - 1],
                        (size_t)lane->picks.rows[lane->next - 1] + 1);
        TRY(lane->walk->ops->keys(lane->walk, &last, &key));
    }
    merge->last_key.size = 0;
    put_bytes(&merge->last_key, *key);
    merge->giver = NULL;
    return NULL;
}

/* Takes one step towards giving the top lane versions again. */
static struct error *feed(struct merge *merge, struct lane *top) {
    struct walk *walk = top->walk;
    if (!walk) return open_lane(merge, top);
    if (merge->giver == top) TRY(save_last_key(merge));
    if (selection_is_empty(&top->unpicked)) {
        TRY(walk->ops->next(walk));
        if (walk->span.count == 0) {
            end_lane(merge, top);
            return NULL;
        }
        TRY(sift_span(merge, top));
    }
    bool has_keys = needs_keys(merge, top);
    top->keys = NULL;
    pick(top, has_keys ? top->most_picks : BLOCK_ROWS);
    if (!has_keys || top->picks.count == 0) return NULL;
    TRY(walk->ops->keys(walk, &top->picks, &top->keys));
    sink(merge, top);
    return NULL;
}

/* The merge */

static int by_first_key(const void *left, const void *right) {
    const struct input *a = left, *b = right;
    return slice_compare(a->rowset->keys.lower, b->rowset->keys.lower)
               ?: COMPARE(a->index, b->index);
}

static struct merge *start(struct rowset *const *rowsets, size_t count, struct walk_spec spec,
                           struct period period) {
    struct merge *merge = NEW(struct merge, .spec = spec, .period = period);
    for (size_t i = 0; i < count; i++)
        if (!rowset_is_dead(rowsets[i], period.from))
            VEC_PUSH(&merge->inputs, (struct input){rowset_ref(rowsets[i]), i});
    if (merge->inputs.count > 1)
        qsort(merge->inputs.items, merge->inputs.count, sizeof(struct input), by_first_key);
    queue_next_input(merge);
    return merge;
}

struct merge *merge_new(struct rowset *const *rowsets, size_t count, struct schema *schema,
                        struct period period) {
    struct walk_spec all = {.snapshot = TIMESTAMP_NEVER, .ordered = true, .schema = schema};
    return start(rowsets, count, all, period);
}

struct merge *merge_new_scan(struct rowset *const *rowsets, size_t count,
                             const struct walk_spec *spec) {
    CHECK(spec->ordered);
    return start(rowsets, count, *spec,
                 (struct period){spec->since ?: spec->snapshot, spec->snapshot});
}

struct error *merge_next(struct merge *merge, struct merged *out) {
    out->rowset = NULL;
    if (merge_done(merge)) return NULL;
    struct lane *top = merge->heap.items[0].lane;
    if (top->next == top->picks.count) return feed(merge, top);

    size_t place = top->picks.rows[top->next++];
    out->rowset = top->input->rowset;
    out->input = top->input->index;
    out->row = span_row(&top->walk->span, place);
    out->died = !selection_has(&top->alive, place);
    if (top->births) {
        out->matches = selection_has(&top->matching, place);
        out->birth = top->births[place];
        out->key = top->key;
    }
    if (top->keys && top->next < top->picks.count) sink(merge, top);
    return NULL;
}

/* The first of the lane's picks, from its next up to end, whose key is above the bound. Runs are
 * mostly short, and then a binary search costs more in wrong guesses than it saves. */
static size_t first_above(const struct lane *lane, size_t end, struct slice bound) {
    enum { STRIDE = 32 };
    size_t at = lane->next;
    while (at + STRIDE <= end && !key_is_below(bound, lane->keys[at + STRIDE - 1])) at += STRIDE;
    while (at < end && !key_is_below(bound, lane->keys[at])) at++;
    return at;
}

/* Moves the top lane past a run that ends by end. A run of one costs only the heap's step. */
static inline void pass_run(struct merge *merge, struct lane *top, size_t end) {
    const size_t count = top->picks.count;
    if (!top->keys) {
        top->next = end;
    } else if (++top->next < count && sink(merge, top) && top->next < end) {
        const struct head *rival = runner_up(merge);
        top->next++;
        top->next = rival ? first_above(top, end, rival->lane->key) : end;
        if (top->next < count) sink(merge, top);
    }
}

struct error *merge_next_run(struct merge *merge, size_t most, struct run *out) {
    out->count = 0;
    if (merge_done(merge)) return NULL;
    struct lane *top = merge->heap.items[0].lane;
    size_t first = top->next;
    if (first == top->picks.count) return feed(merge, top);
    pass_run(merge, top, first + MIN(most, top->picks.count - first));
    merge->giver = top;
    merge->sampled_runs++;
    merge->sampled_rows += top->next - first;
    *out = (struct run){top->next - first, top->walk, top->input->index, top->picks.rows + first,
                        &top->alive};
    return NULL;
}

/* Braids */

/* Runs are slow to come by, so one sample of them serves for several braids. */
static bool runs_are_short(struct merge *merge) {
    enum { SAMPLE_RUNS = 8, SHORT_RUN = 8, BRAIDS_PER_SAMPLE = 4 };
    if (merge->sampled_runs >= SAMPLE_RUNS) {
        merge->braids_due =
            merge->sampled_rows < merge->sampled_runs * SHORT_RUN ? BRAIDS_PER_SAMPLE : 0;
        merge->sampled_runs = merge->sampled_rows = 0;
    }
    return merge->braids_due > 0;
}

/* The key up to which all versions are at hand, if no lane gives more than its quota. */
static struct slice braid_bound(const struct merge *merge, size_t quota) {
    struct slice bound = {0};
    VEC_EACH (head, &merge->heap) {
        const struct lane *lane = head->lane;
        size_t end = MIN(lane->next + quota, lane->picks.count);
        struct slice known = end > lane->next ? lane->keys[end - 1] : lane->key;
        if (head == merge->heap.items || key_is_below(known, bound)) bound = known;
    }
    return bound;
}

/* How many of the lane's next picks, up to the quota, are not above the bound. */
static size_t count_up_to(const struct lane *lane, size_t quota, struct slice bound) {
    size_t low = lane->next, high = MIN(lane->next + quota, lane->picks.count);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (key_is_below(bound, lane->keys[middle]))
            high = middle;
        else
            low = middle + 1;
    }
    return low - lane->next;
}

/* Moves the lanes past their runs, which are cut to those of the entries that are given. */
static void pass_braid(struct merge *merge, struct lane *const *lanes, size_t run_count,
                       size_t most, struct braided *out) {
    for (; out->count > most; out->count--) out->runs[out->entries[out->count - 1].list].count--;
    out->run_count = run_count;
    for (size_t i = 0; i < run_count; i++) {
        struct lane *lane = lanes[i];
        lane->next += out->runs[i].count;
        lane->key = lane->keys[MIN(lane->next, lane->picks.count - 1)];
    }
    size_t lane_count = merge->heap.count;
    merge->heap.count = 0;
    for (size_t i = 0; i < lane_count; i++) { /* The heap is rebuilt in place. */
        struct lane *lane = merge->heap.items[i].lane;
        heap_push(merge, (struct head){key_head(lane->key), lane});
    }
}

bool merge_next_braid(struct merge *merge, size_t most, struct braided *out) {
    enum { LEAST_QUOTA = 16 };
    size_t lane_count = merge->heap.count;
    if (lane_count < 2 || lane_count > BRAID_MAX_LISTS || most < lane_count * LEAST_QUOTA)
        return false;
    const struct lane *top = merge->heap.items[0].lane;
    if (!top->keys || top->next == top->picks.count || !runs_are_short(merge)) return false;
    merge->braids_due--;

    /* Lanes may offer more than is wanted. Otherwise each braid would take only a part of
     * the remaining room, if one lane has most of the versions. */
    size_t quota = MIN(MIN(4 * most, (size_t)BRAID_MAX_KEYS) / lane_count, most);
    struct slice bound = braid_bound(merge, quota);
    struct braid_list lists[BRAID_MAX_LISTS];
    struct lane *lanes[BRAID_MAX_LISTS];
    size_t run_count = 0;
    VEC_EACH (head, &merge->heap) {
        struct lane *lane = head->lane;
        size_t first = lane->next, count = count_up_to(lane, quota, bound);
        if (count == 0) continue;
        lanes[run_count] = lane;
        lists[run_count] = (struct braid_list){lane->keys + first, count};
        out->runs[run_count++] = (struct run){.count = count,
                                              .walk = lane->walk,
                                              .input = lane->input->index,
                                              .places = lane->picks.rows + first,
                                              .alive = &lane->alive};
    }
    if (run_count == 0) return false; /* A damaged file is out of order. */
    out->count = braid(lists, run_count, out->entries);
    pass_braid(merge, lanes, run_count, most, out);

    const struct braid_entry *last = &out->entries[out->count - 1];
    merge->giver = NULL;
    merge->last_key.size = 0;
    put_bytes(&merge->last_key, lists[last->list].keys[last->rank]);
    return true;
}

struct error *merge_last_key(struct merge *merge, struct slice *out) {
    if (merge->giver) TRY(save_last_key(merge));
    *out = buffer_slice(&merge->last_key);
    return NULL;
}

bool merge_done(const struct merge *merge) {
    return merge->heap.count == 0;
}

size_t merge_pause(struct merge *merge) {
    VEC_EACH (input, &merge->ended) {
        rowset_unref((*input)->rowset);
        (*input)->rowset = NULL;
    }
    merge->ended.count = 0;
    size_t bytes = sizeof *merge + merge->inputs.capacity * sizeof(struct input);
    VEC_EACH (head, &merge->heap) {
        struct lane *lane = head->lane;
        if (lane->walk) walk_pause(lane->walk);
        bytes += sizeof *lane + lane->most_picks * (lane->key_bytes + sizeof(struct slice));
        if (lane->births) bytes += BLOCK_ROWS * sizeof *lane->births;
    }
    return bytes;
}

void merge_free(struct merge *merge) {
    if (!merge) return;
    VEC_EACH (head, &merge->heap) lane_free(head->lane);
    VEC_EACH (input, &merge->inputs) rowset_unref(input->rowset);
    VEC_RELEASE(&merge->inputs);
    VEC_RELEASE(&merge->heap);
    VEC_RELEASE(&merge->ended);
    buffer_release(&merge->last_key);
    free(merge);
}
