#include "storage/memory/btree.h"

#include "base/buffer.h"
#include "base/random.h"
#include "tests/unit/test.h"

enum { KEY_COUNT = 40000 };

enum order { RANDOM, ASCENDING, DESCENDING, TWO_RUNS };

static int by_bytes(const void *a, const void *b) {
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

/* Distinct sorted keys from a tiny alphabet, so that many share heads or are prefixes of others. */
static size_t make_keys(struct random *random, struct arena *arena, struct slice *keys) {
    for (size_t i = 0; i < KEY_COUNT; i++) {
        uint8_t bytes[20];
        size_t size = random_below(random, sizeof bytes + 1);
        for (size_t at = 0; at < size; at++) bytes[at] = (uint8_t)(random_below(random, 3) - 1);
        keys[i] = arena_copy(arena, slice_of(bytes, size));
    }
    qsort(keys, KEY_COUNT, sizeof *keys, by_bytes);
    size_t count = 1;
    for (size_t i = 1; i < KEY_COUNT; i++)
        if (!slice_equal(keys[i], keys[count - 1])) keys[count++] = keys[i];
    return count;
}

static size_t nth(enum order order, size_t i, size_t count, struct random *random) {
    switch (order) {
    case RANDOM: return random_below(random, count);
    case ASCENDING: return i;
    case DESCENDING: return count - 1 - i;
    case TWO_RUNS: return i / 2 + (i % 2) * (count / 2);
    }
    UNREACHABLE();
}

static void expect_next(struct btree_cursor *cursor, const struct slice *keys,
                        const uint32_t *values, size_t from, size_t count) {
    while (from < count && values[from] == BTREE_ABSENT) from++;
    struct slice key;
    uint32_t value;
    assert_int_equal(btree_next(cursor, &key, &value), from < count);
    if (from == count) return;
    assert_slice_equal(key, keys[from]);
    assert_int_equal(value, values[from]);
}

static void test_agrees_with_a_sorted_array(void **state UNUSED) {
    for (enum order order = RANDOM; order <= TWO_RUNS; order++) {
        struct random random = {order};
        struct arena arena CLEANUP(arena_release) = {0};
        struct slice *keys = ARENA_NEW(&arena, struct slice, KEY_COUNT);
        size_t count = make_keys(&random, &arena, keys);
        uint32_t *values = ARENA_NEW(&arena, uint32_t, count);
        memset(values, 0xff, count * sizeof *values);

        struct btree tree CLEANUP(btree_release) = {0};
        for (uint32_t i = 0; i < count; i++) {
            size_t index = nth(order, i, count, &random);
            assert_int_equal(btree_put(&tree, keys[index], i), values[index]);
            values[index] = i;
        }
        assert_true(tree.height >= 2);

        struct btree_cursor all = btree_seek(&tree, (struct slice){0});
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(btree_get(&tree, keys[i]), values[i]);
            struct btree_cursor from = btree_seek(&tree, keys[i]);
            expect_next(&from, keys, values, i, count);
            if (values[i] != BTREE_ABSENT) expect_next(&all, keys, values, i, count);
        }
        expect_next(&all, keys, values, count, count);
    }
}

/* Each batch is a stretch of the keys, thinned out, and may reach past all that came before. */
static void test_batches_agree_with_single_keys(void **state UNUSED) {
    struct random random = {7};
    struct arena arena CLEANUP(arena_release) = {0};
    struct slice *keys = ARENA_NEW(&arena, struct slice, KEY_COUNT);
    size_t count = make_keys(&random, &arena, keys);
    struct btree batched CLEANUP(btree_release) = {0}, single CLEANUP(btree_release) = {0};
    enum { BATCH = 200, ROUNDS = 300 };
    for (uint32_t round = 0; round < ROUNDS; round++) {
        struct slice batch[BATCH];
        size_t size = 0, gap = random_one_in(&random, 2) ? 1 : 40;
        for (size_t i = random_below(&random, count * round / ROUNDS + 1);
             i < count && size < BATCH; i += 1 + random_below(&random, gap))
            batch[size++] = keys[i];
        uint32_t found[BATCH], replaced[BATCH];
        btree_get_sorted(&batched, batch, size, found);
        btree_put_sorted(&batched, batch, size, round * BATCH, replaced);
        for (uint32_t i = 0; i < size; i++) {
            assert_int_equal(found[i], btree_put(&single, batch[i], round * BATCH + i));
            assert_int_equal(replaced[i], found[i]);
        }
    }
    assert_int_equal(batched.count, single.count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(btree_get(&batched, keys[i]), btree_get(&single, keys[i]));
}

static void test_an_empty_tree_has_nothing(void **state UNUSED) {
    struct btree tree = {0};
    assert_int_equal(btree_get(&tree, (struct slice){0}), BTREE_ABSENT);
    struct btree_cursor cursor = btree_seek(&tree, slice_of_text("a"));
    expect_next(&cursor, NULL, NULL, 0, 0);
}

static size_t footprint_after(bool ascending) {
    struct btree tree CLEANUP(btree_release) = {0};
    for (uint32_t i = 0; i < KEY_COUNT; i++) {
        uint32_t key = __builtin_bswap32(ascending ? i : KEY_COUNT - i);
        btree_put(&tree, slice_of(&key, sizeof key), i);
    }
    return btree_footprint(&tree);
}

static void test_keys_in_order_fill_their_nodes(void **state UNUSED) {
    assert_true(footprint_after(true) < footprint_after(false) * 2 / 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_agrees_with_a_sorted_array),
        cmocka_unit_test(test_batches_agree_with_single_keys),
        cmocka_unit_test(test_an_empty_tree_has_nothing),
        cmocka_unit_test(test_keys_in_order_fill_their_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
