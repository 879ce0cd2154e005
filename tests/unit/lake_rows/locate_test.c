#include "lake/rows/locate.h"
#include "tests/unit/lake_rows/rig.h"

enum { NUMBERS = 1200, GROUPS = 5, ABSENT = -1 };

/* Looks changes up in the task's groups. positions has, by group and number, where each key is.
 * Gives the number of chunks. */
static size_t look_up(struct rig *rig, const row_list *changes, const int *positions,
                      size_t numbers) {
    rig->task.since = 1;
    struct row_input *input = rig_input(rig, changes);
    struct finder *finder = finder_new(&rig->workshop);
    struct chunk chunk CLEANUP(chunk_release);
    chunk_init(&chunk, &rig->task, &input->source);
    match_list matches = {0};
    size_t chunks = 0, first = 0;
    for (; chunk.has_next; chunks++, first += chunk.rows.row_count) {
        assert_ok(chunk_next(&chunk));
        assert_true(batch_size(&chunk.rows) < rig->task.memory_bytes / 4 + 8 * KIB);
        for (size_t group = 0; group < rig->task.group_count; group++) {
            assert_ok(finder_find(finder, &chunk, group, &matches));
            size_t next = 0;
            for (size_t row = 0; row < chunk.rows.row_count; row++) {
                int number = changes->items[first + row].number, found = ABSENT;
                if (next < matches.count && matches.items[next].row == row)
                    found = (int)matches.items[next++].position;
                if (found != positions[group * numbers + (size_t)number])
                    FAIL("seed %d: found %d at %d of group %zu", rig->seed, number, found, group);
            }
            assert_int_equal(next, matches.count);
        }
    }
    assert_int_equal(first, changes->count);
    VEC_RELEASE(&matches);
    finder_free(finder);
    input->free(input);
    return chunks;
}

static void test_every_occurrence_of_a_key_is_found(void **state UNUSED) {
    for (int seed = 1; seed <= 45; seed++) {
        struct rig *rig = rig_new(seed, (enum key_shape)(seed % KEY_SHAPES));
        struct file_group groups[GROUPS];
        int positions[GROUPS * NUMBERS];
        for (size_t i = 0; i < COUNT_OF(positions); i++) positions[i] = ABSENT;
        for (size_t i = 0; i < GROUPS; i++) {
            int first = i ? (int)random_below(rig->random, NUMBERS) : 0;
            int end = first + (int)random_below(rig->random, NUMBERS + 1 - (uint64_t)first);
            row_list rows = rig_pick(rig, first, i == 1 ? first : end, 1 + seed % 4, 0);
            bool is_clustered = random_one_in(rig->random, 3);
            if (is_clustered) rig_shuffle(rig, &rows);
            for (size_t at = 0; at < rows.count; at++)
                positions[i * NUMBERS + (size_t)rows.items[at].number] = (int)at;
            rig->style.options.group_rows = 20 + random_below(rig->random, 150);
            groups[i] = rig_write(rig, &rows, is_clustered);
            VEC_RELEASE(&rows);
        }
        rig->task.groups = groups;
        rig->task.group_count = GROUPS;
        for (unsigned one_in = 1; one_in < 100; one_in *= 7) {
            row_list changes = rig_pick(rig, 0, NUMBERS, one_in, 1);
            rig->task.memory_bytes = (size_t)1 << (8 + 4 * random_below(rig->random, 5));
            look_up(rig, &changes, positions, NUMBERS);
            VEC_RELEASE(&changes);
        }
        rig_free(rig);
    }
}

static size_t count_reads(struct rig *rig, int first, int end, const int *positions,
                          size_t *chunks) {
    row_list changes = rig_pick(rig, first, end, 1, 1);
    rig->reads = 0;
    *chunks = look_up(rig, &changes, positions, 0);
    VEC_RELEASE(&changes);
    return rig->reads;
}

static void test_a_sorted_file_is_read_once_and_only_where_keys_can_be(void **state UNUSED) {
    enum { ROWS = 8000, ROW_GROUPS = 40 };
    struct rig *rig = rig_new(1, KEY_PAIR);
    int *positions AUTO_FREE = xcalloc(2 * (size_t)ROWS, sizeof *positions);
    for (int i = 0; i < 2 * ROWS; i++) positions[i] = i < ROWS ? i : ABSENT;
    row_list rows = rig_pick(rig, 0, ROWS, 1, 0);
    rig->style.options.group_rows = ROWS / ROW_GROUPS;
    struct file_group group = rig_write(rig, &rows, 0);
    rig->task.groups = &group;
    rig->task.group_count = 1;

    size_t chunks, at_once = count_reads(rig, 0, ROWS, positions, &chunks);
    assert_int_equal(chunks, 1);
    assert_true(count_reads(rig, 5000, 5001, positions, &chunks) <= at_once / 8);
    assert_int_equal(count_reads(rig, ROWS, 2 * ROWS, positions, &chunks), 0);
    rig->task.memory_bytes = 16 * KIB;
    size_t piecemeal = count_reads(rig, 0, ROWS, positions, &chunks);
    assert_true(chunks > 3 * (size_t)ROW_GROUPS);
    assert_in_range(piecemeal, at_once, 2 * at_once); /* It has less room to read ahead. */
    VEC_RELEASE(&rows);
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_occurrence_of_a_key_is_found),
        cmocka_unit_test(test_a_sorted_file_is_read_once_and_only_where_keys_can_be),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
