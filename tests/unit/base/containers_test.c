#include "base/arena.h"
#include "base/budget.h"
#include "base/map.h"
#include "base/random.h"
#include "base/timer_heap.h"
#include "tests/unit/test.h"

static void test_map_agrees_with_an_array(void **state UNUSED) {
    enum { KEYS = 500 };
    static char marks[2];
    char *model[KEYS] = {0};
    struct map map = {0};
    struct random random = {1};
    size_t count = 0;
    for (int step = 0; step < 20000; step++) {
        uint64_t n = random_below(&random, KEYS);
        struct slice key = slice_of(&n, n ? sizeof n : 0);
        char *value = random_one_in(&random, 3) ? NULL : &marks[step % 2];
        assert_ptr_equal(map_get(&map, key), model[n]);
        assert_ptr_equal(value ? map_put(&map, key, value) : map_remove(&map, key), model[n]);
        count = count + (value != NULL) - (model[n] != NULL);
        model[n] = value;
        assert_int_equal(map_count(&map), count);
    }
    map_release(&map);
}

static void test_map_iterates_in_order_of_insertion(void **state UNUSED) {
    struct map map = {0};
    for (uint32_t n = 0; n < 100; n++) map_put(&map, slice_of(&n, sizeof n), &map);
    uint32_t expected = 0;
    MAP_EACH (entry, &map) {
        assert_int_equal(load_u32(entry->key.data), expected++);
        map_remove(&map, entry->key);
    }
    assert_int_equal(expected, 100);
    map_release(&map);
}

static void test_timers_come_out_by_deadline_then_by_start(void **state UNUSED) {
    struct timer timers[200] = {0};
    struct timer_heap heap = {0};
    struct random random = {2};
    for (int step = 0; step < 5000; step++) {
        struct timer *timer = &timers[random_below(&random, COUNT_OF(timers))];
        timer_heap_remove(&heap, timer);
        timer->due_ms = random_below(&random, 20);
        if (!random_one_in(&random, 4)) timer_heap_add(&heap, timer);
    }
    size_t pending = 0;
    for (size_t i = 0; i < COUNT_OF(timers); i++) pending += timer_pending(&timers[i]);
    assert_in_range(pending, 100, 200);
    for (struct timer *last = NULL, *next; (next = timer_heap_first(&heap));
         last = next, pending--) {
        if (last && last->due_ms == next->due_ms) assert_true(last->sequence < next->sequence);
        if (last) assert_true(last->due_ms <= next->due_ms);
        timer_heap_remove(&heap, next);
    }
    assert_int_equal(pending, 0);
    timer_heap_release(&heap);
}

static void test_arena_keeps_allocations_apart_and_wastes_little(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct random random = {3};
    struct slice given[1000];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        size_t size = random_below(&random, random_one_in(&random, 50) ? 300000 : 200);
        given[i] = slice_of(memset(arena_alloc(&arena, size), (uint8_t)i, size), size);
        assert_int_equal((uintptr_t)given[i].data % 16, 0);
        total += size;
    }
    for (size_t i = 0; i < COUNT_OF(given); i++)
        for (size_t at = 0; at < given[i].size; at++)
            assert_int_equal(given[i].data[at], (uint8_t)i);
    assert_in_range(arena.footprint, total, 2 * total);
}

static void test_a_budget_heeds_its_parent(void **state UNUSED) {
    struct budget parent = {.limit = 100}, child = {.parent = &parent, .limit = 80};
    assert_false(budget_try(&child, 81));
    assert_false(budget_try(&child, SIZE_MAX));
    budget_charge(&parent, 50);
    assert_false(budget_try(&child, 51));
    assert_true(budget_try(&child, 50));
    assert_int_equal(budget_used(&parent), 100);
    budget_refund(&child, 50);
    assert_int_equal(budget_used(&parent), 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_map_agrees_with_an_array),
        cmocka_unit_test(test_map_iterates_in_order_of_insertion),
        cmocka_unit_test(test_timers_come_out_by_deadline_then_by_start),
        cmocka_unit_test(test_arena_keeps_allocations_apart_and_wastes_little),
        cmocka_unit_test(test_a_budget_heeds_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
