#include "lake/pins.h"

static int compare_ids(const struct id *a, const struct id *b) {
    return slice_compare(id_slice(a), id_slice(b));
}

/* The index of the first item that is not below the tablet. Each item begins with its own. */
static size_t seek(const void *items, size_t count, size_t item_size, struct id tablet) {
    size_t first = 0;
    while (first < count) {
        size_t middle = first + (count - first) / 2;
        if (compare_ids((const void *)((const char *)items + middle * item_size), &tablet) < 0)
            first = middle + 1;
        else
            count = middle;
    }
    return first;
}

#define INSERT(vec, index, item)                                                                   \
    do {                                                                                           \
        VEC_PUSH(vec, item);                                                                       \
        memmove((vec)->items + (index) + 1, (vec)->items + (index),                                \
                ((vec)->count - 1 - (index)) * VEC_ITEM_SIZE(vec));                                \
        (vec)->items[index] = (item);                                                              \
    } while (0)

#define SEEK(vec, tablet) seek((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), tablet)

struct berth berth_of(const struct lake_state *state, struct id tablet) {
    size_t at = SEEK(&state->berths, tablet);
    bool is_there = at < state->berths.count && id_equal(state->berths.items[at].tablet, tablet);
    return is_there ? state->berths.items[at] : (struct berth){.tablet = tablet};
}

const struct pin *pins_of(const struct lake_state *state, struct id tablet, size_t *count) {
    size_t first = SEEK(&state->pins, tablet), end = first;
    while (end < state->pins.count && id_equal(state->pins.items[end].tablet, tablet)) end++;
    *count = end - first;
    return *count ? state->pins.items + first : NULL;
}

/* Files that a pin does not cover are younger than it, so one that is missing shows in the count.
 */
const struct pin *pins_current(const struct lake_state *state, struct id tablet) {
    size_t pin_count, count;
    const struct pin *pins = pins_of(state, tablet, &pin_count);
    if (!pins) return NULL;
    const struct pin *newest = &pins[pin_count - 1];
    const struct file_group *groups = lake_state_groups_of(state, tablet, &count);
    for (size_t i = 0; i < count; i++)
        if (groups[i].amendment_count || groups[i].base.round > newest->round) return NULL;
    return count == newest->file_count ? newest : NULL;
}

bool pins_may_cover(const struct lake_state *state, struct id tablet) {
    size_t count;
    const struct file_group *groups = lake_state_groups_of(state, tablet, &count);
    for (size_t i = 0; i < count; i++)
        if (groups[i].amendment_count || groups[i].order) return false;
    return true;
}

static bool is_pinned(const struct lake_state *state, const struct held_file *file) {
    size_t count;
    const struct pin *pins = pins_of(state, file->tablet, &count);
    for (size_t i = 0; i < count; i++)
        if (file->written <= pins[i].round && pins[i].round < file->dropped.number) return true;
    return false;
}

bool pins_hold(struct lake_state *after, const struct file_group *group) {
    struct held_file file = {.tablet = group->tablet,
                             .group = group->id,
                             .written = group->base.round,
                             .dropped = after->last};
    if (!is_pinned(after, &file)) return false;
    file.path = arena_text(&after->arena, slice_of_text(group->base.path));
    VEC_PUSH(&after->held, file);
    return true;
}

/* Changes */

bool tier_change_is_empty(const struct tier_change *change) {
    return !change->berths.count && !change->ripe.count && !change->pinned.count &&
           !change->unpinned.count;
}

void tier_change_release(struct tier_change *change) {
    VEC_RELEASE(&change->berths);
    VEC_RELEASE(&change->ripe);
    VEC_RELEASE(&change->pinned);
    VEC_RELEASE(&change->unpinned);
}

static void set_berth(struct lake_state *state, struct berth berth) {
    size_t at = SEEK(&state->berths, berth.tablet);
    if (berth_of(state, berth.tablet).kind) VEC_ERASE(&state->berths, at, 1);
    if (berth.kind) INSERT(&state->berths, at, berth);
}

static void add_pin(struct lake_state *state, struct pin pin) {
    size_t count;
    const struct pin *pins = pins_of(state, pin.tablet, &count);
    if (!pins_may_cover(state, pin.tablet) ||
        (pins && pins[count - 1].generation >= pin.generation))
        return;
    pin.round = state->last.number;
    lake_state_groups_of(state, pin.tablet, &pin.file_count);
    size_t at = SEEK(&state->pins, pin.tablet) + count;
    INSERT(&state->pins, at, pin);
}

static void remove_pin(struct lake_state *state, struct pin pin) {
    size_t count;
    const struct pin *pins = pins_of(state, pin.tablet, &count);
    while (count && pins[count - 1].generation != pin.generation) count--;
    if (count) VEC_ERASE(&state->pins, (size_t)(pins - state->pins.items) + count - 1, 1);
}

/* An idle table is never cleaned again, so what no commit needs is doomed here. */
static void let_go(struct lake_state *state) {
    size_t kept = 0;
    VEC_EACH (file, &state->held) {
        if (is_pinned(state, file))
            state->held.items[kept++] = *file;
        else if (file->dropped.number <= state->commits.items[0].number)
            VEC_PUSH(&state->doomed, file->path);
        else
            lake_state_discard(state, file->path, file->dropped.number);
    }
    state->held.count = kept;
}

void tier_change_apply(const struct tier_change *change, struct lake_state *after) {
    VEC_EACH (berth, &change->berths) set_berth(after, *berth);
    VEC_EACH (pin, &change->pinned) add_pin(after, *pin);
    VEC_EACH (pin, &change->unpinned) remove_pin(after, *pin);
    let_go(after);
}
