#include "storage/rowset/braid.h"

#include "base/arena.h"
#include "base/random.h"
#include "tests/unit/test.h"

/* Few letters make for equal keys and equal heads, and zeros look like a short key's filling. */
static struct slice sample_key(struct random *random, size_t shared, size_t longest,
                               struct arena *arena) {
    size_t size = shared + random_below(random, longest + 1);
    uint8_t *bytes = arena_alloc(arena, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = i < shared ? 'p' : random_one_in(random, 4) * (uint8_t)0xf0;
    return slice_of(bytes, size);
}

static int by_key(const void *a, const void *b) {
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static void test_every_key_comes_once_and_in_order(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random random = {seed};
        struct arena arena CLEANUP(arena_release) = {0};
        struct braid_list lists[BRAID_MAX_LISTS];
        size_t list_count = 1 + random_below(&random, seed % 2 ? 4 : BRAID_MAX_LISTS), total = 0;
        size_t shared = random_below(&random, 12), longest = random_below(&random, 24);
        for (size_t i = 0; i < list_count; i++) {
            size_t count = 1 + random_below(&random, random_one_in(&random, 3) ? 128 : 8);
            struct slice *keys = ARENA_NEW(&arena, struct slice, count);
            for (size_t k = 0; k < count; k++)
                keys[k] = sample_key(&random, shared, longest, &arena);
            qsort(keys, count, sizeof *keys, by_key);
            lists[i] = (struct braid_list){keys, count};
            total += count;
        }

        struct braid_entry entries[BRAID_MAX_KEYS];
        assert_int_equal(braid(lists, list_count, entries), total);
        size_t given[BRAID_MAX_LISTS] = {0};
        struct slice last = {0};
        for (const struct braid_entry *entry = entries; entry < entries + total; entry++) {
            assert_int_equal(entry->rank, given[entry->list]++);
            assert_true(entry->rank < lists[entry->list].count);
            struct slice key = lists[entry->list].keys[entry->rank];
            assert_true(slice_compare(last, key) <= 0);
            last = key;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_key_comes_once_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
