/* Writing base files, and reading them back. */
#include "lake/rows/text.h"
#include "tests/unit/lake_rows/rig.h"

static struct error *mark_thirds(void *arg UNUSED, const struct file_group *group,
                                 uint8_t *bitmap) {
    for (size_t row = 0; row < group->base.rows; row += 3) bitmap_set(bitmap, row);
    return NULL;
}

static row_list read_back(struct rig *rig, const struct file_group *group, struct dead_rows dead) {
    struct row_input *input = base_input_new(&rig->workshop, &rig->layout, group, dead);
    row_list rows = rig_drain(rig, &input->source);
    input->free(input);
    return rows;
}

static void check_file(struct rig *rig, const struct file_group *group, row_list *all) {
    row_list rows = read_back(rig, group, (struct dead_rows){0}), spared = {0};
    int least = INT32_MAX, greatest = 0;
    for (size_t i = 0; i < rows.count; i++) {
        least = MIN(least, rows.items[i].number);
        greatest = MAX(greatest, rows.items[i].number);
        VEC_PUSH(all, rows.items[i]);
        if (i % 3) VEC_PUSH(&spared, rows.items[i]);
    }
    assert_slice_equal(group->first_key, rig_key(rig, least));
    assert_slice_equal(group->last_key, rig_key(rig, greatest));
    assert_int_equal(group->order, rig->style.order);
    assert_false(group->is_lossy);
    VEC_RELEASE(&rows);
    rows = read_back(rig, group, (struct dead_rows){mark_thirds, NULL});
    rig_assert_equal(rig, &rows, &spared);
    VEC_RELEASE(&rows);
    VEC_RELEASE(&spared);
}

static void test_files_end_at_their_size_and_hold_the_living_rows(void **state UNUSED) {
    for (int seed = 1; seed <= 12; seed++) {
        struct rig *rig = rig_new(seed, (enum key_shape)(seed % KEY_SHAPES));
        row_list rows = rig_pick(rig, 0, 3000, 1, 0), wanted = {0}, got = {0};
        rig->style.order = seed % 2;
        rig->task.file_bytes = 16 * KIB;
        if (rig->style.order) rig_shuffle(rig, &rows);
        struct batch batch CLEANUP(batch_release);
        row_layout_init_batch(&rig->layout, &batch);
        VEC(uint32_t) chosen = {0};
        VEC_EACH (row, &rows) {
            row->is_deleted = seed % 4 < 2 && random_one_in(rig->random, 10);
            rig_append(rig, *row, &batch);
            if (seed > 6 && random_one_in(rig->random, 5)) continue;
            VEC_PUSH(&chosen, (uint32_t)(row - rows.items));
            if (!row->is_deleted) VEC_PUSH(&wanted, *row);
        }
        struct base_writer *writer = base_writer_new(&rig->workshop, &rig->layout, &rig->style);
        assert_ok(base_writer_add(writer, &batch, seed > 6 ? chosen.items : NULL, chosen.count));
        assert_ok(base_writer_finish(writer));
        base_writer_free(writer);

        assert_true(rig->outcome.written.count > 2);
        VEC_EACH (group, &rig->outcome.written) {
            if (group != &VEC_LAST(&rig->outcome.written))
                assert_in_range(group->base.bytes, rig->task.file_bytes / 4,
                                2 * rig->task.file_bytes);
            check_file(rig, group, &got);
        }
        rig_assert_equal(rig, &got, &wanted);
        rig_write(rig, &wanted, rig->style.order); /* It checks that one file can be had too. */
        VEC_RELEASE(&chosen);
        VEC_RELEASE(&rows);
        VEC_RELEASE(&wanted);
        VEC_RELEASE(&got);
        rig_free(rig);
    }
}

static void test_no_rows_make_no_file_unless_one_is_asked_for(void **state UNUSED) {
    struct rig *rig = rig_new(1, KEY_INTEGER);
    struct base_writer *writer = base_writer_new(&rig->workshop, &rig->layout, &rig->style);
    assert_ok(base_writer_finish(writer));
    base_writer_free(writer);
    assert_int_equal(rig_count_files(rig, "data/"), 0);
    struct file_group group = rig_write(rig, &(row_list){0}, 0);
    assert_int_equal(read_back(rig, &group, (struct dead_rows){mark_thirds, NULL}).count, 0);

    struct parquet_reader *reader;
    group.base.rows = 1;
    assert_fails(base_file_open(rig->workshop.objects, &group, rig->style.fields, 1, 0, &reader),
                 ERR_CORRUPT, "has 0 rows, but was written with 1");
    rig_free(rig);
}

static void set_strings(struct vector *vector, const char *const cells[2]) {
    vector_clear(vector);
    for (size_t i = 0; i < 2; i++)
        vector_append(vector, cells[i] ? cell_of(slice_of_text(cells[i])) : cell_null());
}

#define MARK "\xef\xbf\xbd"

static void test_text_is_mended_but_not_in_a_key(void **state UNUSED) {
    static const struct {
        const char *given[2], *mended[2];
    } cases[] = {
        {{"plain text, over eight bytes", NULL}, {0}},
        {{"caf\xc3\xa9", "\xf0\x9f\x8c\x8a"}, {0}},
        {{NULL, "12345678\xff"}, {NULL, "12345678" MARK}},
        {{"half \xc3", "\xa9 half"}, {"half " MARK, MARK " half"}},
        {{"\xed\xa0\x80\xc3\xa9", ""}, {MARK MARK MARK "\xc3\xa9", ""}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_new(1, KEY_PAIR);
        bool is_bad = cases[i].mended[1] != NULL, is_lossy = false;
        struct batch batch CLEANUP(batch_release);
        row_layout_init_batch(&rig->layout, &batch);
        for (int number = 0; number < 2; number++)
            rig_append(rig, (struct row){.number = number}, &batch);
        struct vector *strings = &batch.columns[schema_find_id(rig->task.schema, ID_STRING)];
        set_strings(strings, cases[i].given);
        struct base_writer *writer = base_writer_new(&rig->workshop, &rig->layout, &rig->style);
        assert_ok(base_writer_add(writer, &batch, NULL, 2));
        assert_ok(base_writer_finish(writer));
        struct file_group group = rig->outcome.written.items[0];
        assert_int_equal(group.is_lossy, is_bad);

        struct row_input *input =
            base_input_new(&rig->workshop, &rig->layout, &group, (struct dead_rows){0});
        batch_clear(&batch);
        assert_ok(input->source.next(&input->source, &batch, &(bool){false}));
        input->free(input);
        for (size_t row = 0; row < 2; row++) {
            const char *text = (is_bad ? cases[i].mended : cases[i].given)[row];
            assert_true(cell_equal(vector_cell(strings, row),
                                   text ? cell_of(slice_of_text(text)) : cell_null()));
        }
        rig->task.round.kind = ROUND_MERGE;
        rig->task.groups = &group;
        rig->task.group_count = 1;
        assert_int_equal(rig_write(rig, &(row_list){0}, 0).is_lossy, is_bad);

        set_strings(&batch.columns[1], (const char *[]){"fine", "\"b\xe4r"});
        assert_fails(batch_mend_text(rig->task.schema, &batch, &is_lossy), ERR_INVALID,
                     "column \"b\" has other bytes in the row (-3, \"\\x22b\\xe4r\")");
        assert_fails(base_writer_add(writer, &batch, NULL, 2), ERR_INVALID, "key column \"b\"");
        base_writer_free(writer);
        rig_free(rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_end_at_their_size_and_hold_the_living_rows),
        cmocka_unit_test(test_no_rows_make_no_file_unless_one_is_asked_for),
        cmocka_unit_test(test_text_is_mended_but_not_in_a_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
