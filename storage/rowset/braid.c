#include "storage/rowset/braid.h"

#include "base/error.h"

struct braiding {
    const struct braid_list *lists;
    uint32_t by_count[BRAID_MAX_LISTS]; /* The lists, shortest first. */
    size_t starts[BRAID_MAX_LISTS + 1]; /* In that order: the keys in the lists before each. */
    size_t shared;                      /* The bytes that all keys begin with. */
};

/* Eight bytes from an offset, filled up with zeros, as a number. */
static inline uint64_t head_at(struct slice key, size_t offset) {
    size_t rest = key.size - MIN(offset, key.size); /* A damaged file may be out of order. */
    if (rest >= 8) return __builtin_bswap64(load_u64(key.data + offset));
    if (key.size >= 8 && rest > 0)
        return __builtin_bswap64(load_u64(key.data + key.size - 8)) << (64 - 8 * rest);
    uint64_t head = 0;
    for (size_t i = 0; i < rest; i++) head |= (uint64_t)key.data[offset + i] << (56 - 8 * i);
    return head;
}

/* Keys are mostly all of one size, and then the same load and shift give each one's head. */
static void list_entries(struct braid_list list, uint32_t number, size_t offset,
                         struct braid_entry *out) {
    size_t size = list.keys[0].size;
    uint32_t rank = 0;
    if (size >= 8 && size > offset) {
        size_t at = MIN(offset, size - 8), shift = 8 * (offset - at);
        for (; rank < list.count && list.keys[rank].size == size; rank++) {
            uint64_t head = __builtin_bswap64(load_u64(list.keys[rank].data + at)) << shift;
            out[rank] = (struct braid_entry){head, number, rank};
        }
    }
    for (; rank < list.count; rank++)
        out[rank] = (struct braid_entry){head_at(list.keys[rank], offset), number, rank};
}

static size_t shared_size(struct slice a, struct slice b, size_t most) {
    size_t size = 0, end = MIN(MIN(a.size, b.size), most);
    while (size < end && a.data[size] == b.data[size]) size++;
    return size;
}

static inline bool is_below(const struct braid_list *lists, const struct braid_entry *a,
                            const struct braid_entry *b) {
    if (LIKELY(a->head != b->head)) return a->head < b->head;
    return slice_compare(lists[a->list].keys[a->rank], lists[b->list].keys[b->rank]) < 0;
}

/* Each step must wait for the one before. So both ends are worked on at once, for as long as
 * neither list can run out. */
static void merge_two(const struct braid_list *lists, const struct braid_entry *a,
                      const struct braid_entry *b, const struct braid_entry *b_end,
                      struct braid_entry *out) {
    const struct braid_entry *a_end = b;
    struct braid_entry *out_end = out + (b_end - a);
    for (ptrdiff_t steps; (steps = MIN(a_end - a, b_end - b) / 2) > 0;) {
        for (; steps > 0; steps--) {
            ptrdiff_t b_is_first = is_below(lists, b, a);
            *out++ = a[(b - a) & -b_is_first];
            b += b_is_first;
            a += 1 - b_is_first;
            ptrdiff_t a_is_last = is_below(lists, b_end - 1, a_end - 1);
            *--out_end = b_end[((a_end - b_end) & -a_is_last) - 1];
            a_end -= a_is_last;
            b_end -= 1 - a_is_last;
        }
    }
    while (a < a_end && b < b_end) *out++ = is_below(lists, b, a) ? *b++ : *a++;
    while (a < a_end) *out++ = *a++;
    while (b < b_end) *out++ = *b++;
}

/* Orders the lists from first up to end into their part of out. They are halved by keys, so those
 * of a long list pass through few merges. */
/* NOLINTNEXTLINE(misc-no-recursion): it is at most BRAID_MAX_LISTS deep. */
static void order_lists(const struct braiding *self, size_t first, size_t end,
                        struct braid_entry *out, struct braid_entry *spare) {
    const size_t *starts = self->starts;
    if (end - first == 1) {
        uint32_t number = self->by_count[first];
        list_entries(self->lists[number], number, self->shared, out + starts[first]);
        return;
    }
    size_t middle = first + 1;
    while (middle + 1 < end && starts[middle] + starts[middle + 1] < starts[first] + starts[end])
        middle++;
    order_lists(self, first, middle, spare, out);
    order_lists(self, middle, end, spare, out);
    merge_two(self->lists, spare + starts[first], spare + starts[middle], spare + starts[end],
              out + starts[first]);
}

size_t braid(const struct braid_list *lists, size_t list_count,
             struct braid_entry out[BRAID_MAX_KEYS]) {
    CHECK(list_count > 0 && list_count <= BRAID_MAX_LISTS);
    struct braiding self = {.lists = lists, .shared = SIZE_MAX};
    for (uint32_t i = 0; i < list_count; i++) {
        size_t at = i;
        for (; at > 0 && lists[self.by_count[at - 1]].count > lists[i].count; at--)
            self.by_count[at] = self.by_count[at - 1];
        self.by_count[at] = i;
    }
    for (size_t i = 0; i < list_count; i++) {
        self.starts[i + 1] = self.starts[i] + lists[self.by_count[i]].count;
        self.shared = shared_size(lists[0].keys[0], lists[i].keys[0], self.shared);
        self.shared = shared_size(lists[0].keys[0], lists[i].keys[lists[i].count - 1], self.shared);
    }
    CHECK(self.starts[list_count] <= BRAID_MAX_KEYS);
    struct braid_entry spare[BRAID_MAX_KEYS];
    order_lists(&self, 0, list_count, out, spare);
    return self.starts[list_count];
}
