#include "lake/rows/order.h"
#include "lake/rows/order/curve.h"
#include "tests/unit/lake_rows/rig.h"

enum { NUMBERS = 800 };

static row_list run(struct rig *rig, input_list *inputs, uint64_t *hash) {
    struct ordering *ordering = ordering_new(&rig->workshop, &rig->layout, inputs, SCRATCH_PREFIX);
    row_list rows = rig_drain(rig, ordering_rows(ordering));
    *hash = ordering_hash(ordering);
    assert_int_equal(rig_count_files(rig, SCRATCH_PREFIX), 0);
    ordering_free(ordering);
    inputs_release(inputs);
    return rows;
}

static struct row_input *sorted_input(struct rig *rig, const row_list *rows, bool has_bounds) {
    struct row_input *input = rig_input(rig, rows);
    input->is_sorted = true;
    if (has_bounds && rows->count) {
        input->first_key = rig_key(rig, rows->items[0].number);
        input->last_key = rig_key(rig, VEC_LAST(rows).number);
    }
    return input;
}

/* Gives the rows that should come of them, in key order. */
static row_list make_inputs(struct rig *rig, bool may_amend, bool may_shuffle, input_list *inputs) {
    int versions[NUMBERS] = {0};
    int count = (int)random_below(rig->random, 14);
    for (int version = 1; version <= count; version++) {
        int first = version > 1 ? (int)random_below(rig->random, NUMBERS) : 0;
        int end = first + (int)random_below(rig->random, NUMBERS + 1 - (uint64_t)first);
        bool amends = may_amend && version > 1;
        row_list picked = rig_pick(rig, first, end, 1 + random_below(rig->random, 5), version);
        row_list rows = {0};
        VEC_EACH (row, &picked) {
            if (!amends && versions[row->number]) continue;
            row->is_deleted = amends && random_one_in(rig->random, 4);
            versions[row->number] = row->is_deleted ? 0 : version;
            VEC_PUSH(&rows, *row);
        }
        bool is_shuffled = may_shuffle && random_one_in(rig->random, 2);
        if (is_shuffled) rig_shuffle(rig, &rows);
        VEC_PUSH(inputs, is_shuffled ? rig_input(rig, &rows)
                                     : sorted_input(rig, &rows, !random_one_in(rig->random, 4)));
        VEC_LAST(inputs)->amends = amends;
        VEC_RELEASE(&picked);
        VEC_RELEASE(&rows);
    }
    row_list latest = {0};
    for (int number = 0; number < NUMBERS; number++)
        if (versions[number]) VEC_PUSH(&latest, (struct row){number, versions[number], false});
    return latest;
}

static struct batch batch_of(struct rig *rig, const row_list *rows) {
    struct batch batch;
    row_layout_init_batch(&rig->layout, &batch);
    VEC_EACH (row, rows) rig_append(rig, *row, &batch);
    return batch;
}

static const struct vector *column_of(const struct rig *rig, const struct batch *batch, size_t i) {
    return &batch->columns[schema_find_id(rig->task.schema, rig->task.clustering.column_ids[i])];
}

static int compare_cells(const struct vector *vector, size_t left, size_t right) {
    struct cell a = vector_cell(vector, left), b = vector_cell(vector, right);
    if (a.state != CELL_VALUE || b.state != CELL_VALUE) return COMPARE(a.state, b.state);
    return value_compare(vector->physical, cell_value(a), cell_value(b));
}

static void check_sorted_by_columns(struct rig *rig, const row_list *rows) {
    struct batch batch CLEANUP(batch_release) = batch_of(rig, rows);
    for (size_t row = 1; row < rows->count; row++) {
        int order = 0;
        for (size_t i = 0; !order && i < rig->task.clustering.column_count; i++)
            order = compare_cells(column_of(rig, &batch, i), row - 1, row);
        if ((order ?: COMPARE(rows->items[row - 1].number, rows->items[row].number)) >= 0)
            FAIL("seed %d: row %zu is out of order", rig->seed, row);
    }
}

static int by_number(const void *a, const void *b) {
    return COMPARE(((const struct row *)a)->number, ((const struct row *)b)->number);
}

static void test_the_latest_rows_come_in_the_order_asked_for(void **state UNUSED) {
    static const size_t memories[] = {4 * KIB, 64 * KIB, 20 * MIB, 1 * GIB};
    size_t spills = 0;
    for (int seed = 1; seed <= 160; seed++) {
        struct rig *rig = rig_new(seed, (enum key_shape)(seed % KEY_SHAPES));
        struct clustering *clustering = &rig->task.clustering;
        rig->task.memory_bytes = memories[random_below(rig->random, COUNT_OF(memories))];
        rig->task.round.kind = seed % 2 ? ROUND_MERGE : ROUND_CLUSTER;
        clustering->curve = seed % 4 ? CURVE_SORT : seed % 8 ? CURVE_ZORDER : CURVE_HILBERT;
        clustering->column_count = 1 + random_below(rig->random, CLUSTERING_MAX_COLUMNS);
        for (size_t i = 0; i < clustering->column_count; i++)
            clustering->column_ids[i] = ID_BOOL + random_below(rig->random, ID_END - ID_BOOL);

        input_list inputs = {0};
        bool may_amend = !random_one_in(rig->random, 3),
             may_shuffle = random_one_in(rig->random, 3);
        row_list wanted = make_inputs(rig, may_amend, may_shuffle, &inputs);
        uint64_t hash;
        row_list got = run(rig, &inputs, &hash);
        assert_int_equal(hash, seed % 2 ? 0 : clustering_hash(clustering));
        if (hash && clustering->curve == CURVE_SORT) check_sorted_by_columns(rig, &got);
        if (hash && got.count) qsort(got.items, got.count, sizeof *got.items, by_number);
        rig_assert_equal(rig, &got, &wanted);
        if (rig->task.memory_bytes < MIB) assert_true(rig->most_open <= 2);
        spills += rig->workshop.begun.count;
        VEC_RELEASE(&got);
        VEC_RELEASE(&wanted);
        rig_free(rig);
    }
    assert_true(spills > 1000);
}

static void test_inputs_that_do_not_overlap_are_read_one_by_one(void **state UNUSED) {
    struct rig *rig = rig_new(1, KEY_PAIR);
    rig->task.round.kind = ROUND_MERGE;
    rig->task.memory_bytes = 4 * KIB;
    input_list inputs = {0};
    for (int i = 0; i < 50; i++) {
        int first = i * 7 % 50 * 60;
        row_list rows = rig_pick(rig, first, first + 60, 1, 0);
        VEC_PUSH(&inputs, sorted_input(rig, &rows, true));
        VEC_RELEASE(&rows);
    }
    row_list got = run(rig, &inputs, &(uint64_t){0}), wanted = rig_pick(rig, 0, 3000, 1, 0);
    rig_assert_equal(rig, &got, &wanted);
    assert_int_equal(rig->workshop.begun.count, 0);
    assert_int_equal(rig->most_open, 1);
    VEC_RELEASE(&got);
    VEC_RELEASE(&wanted);
    rig_free(rig);
}

static void test_a_compaction_keeps_the_order_of_its_group(void **state UNUSED) {
    static const struct {
        bool is_amended, is_current;
        enum { AS_GIVEN, CLUSTERED, BY_KEY } order;
    } cases[] = {{false, false, AS_GIVEN}, {true, true, CLUSTERED}, {true, false, BY_KEY}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_new(1, KEY_INTEGER);
        rig->task.clustering = (struct clustering){CURVE_SORT, {ID_DOUBLE}, 1};
        row_list by_key = rig_pick(rig, 0, 200, 1, 0), given = rig_pick(rig, 0, 200, 1, 0);
        rig_shuffle(rig, &given);
        struct file_group group = rig_write(
            rig, &given, cases[i].is_current ? clustering_hash(&rig->task.clustering) : 7);
        rig->task.round.kind = ROUND_COMPACT;
        rig->task.groups = &group;
        rig->task.group_count = 1;
        input_list inputs = {0};
        VEC_PUSH(&inputs,
                 base_input_new(&rig->workshop, &rig->layout, &group, (struct dead_rows){0}));
        if (cases[i].is_amended) VEC_PUSH(&inputs, sorted_input(rig, &by_key, false));
        VEC_LAST(&inputs)->amends = cases[i].is_amended;

        uint64_t hash;
        row_list got = run(rig, &inputs, &hash);
        assert_int_equal(hash, cases[i].order == BY_KEY ? 0 : group.order);
        assert_int_equal(got.count, given.count);
        if (cases[i].order == CLUSTERED)
            check_sorted_by_columns(rig, &got);
        else
            rig_assert_equal(rig, &got, cases[i].order == BY_KEY ? &by_key : &given);
        VEC_RELEASE(&got);
        VEC_RELEASE(&given);
        VEC_RELEASE(&by_key);
        rig_free(rig);
    }
}

static struct error *drain(struct rig *rig, struct row_source *source, const char *path_to_rot) {
    struct batch batch CLEANUP(batch_release);
    row_layout_init_batch(&rig->layout, &batch);
    for (bool more = true; more; batch_clear(&batch)) {
        TRY(source->next(source, &batch, &more));
        for (uint64_t bit = 0; path_to_rot && sim_flip_bit(rig->machine, path_to_rot, bit);)
            bit += 1000;
        path_to_rot = NULL;
    }
    return NULL;
}

static void test_damage_is_an_error(void **state UNUSED) {
    for (int is_rotten = 0; is_rotten < 2; is_rotten++) {
        struct rig *rig = rig_new(1, KEY_INTEGER);
        rig->task.round.kind = ROUND_MERGE;
        rig->task.memory_bytes = 256 * KIB;
        row_list rows = rig_pick(rig, 0, 2000, 1, 0);
        rig_shuffle(rig, &rows);
        input_list inputs CLEANUP(inputs_release) = {0};
        VEC_PUSH(&inputs, rig_input(rig, &rows));
        inputs.items[0]->is_sorted = !is_rotten;
        struct ordering *ordering =
            ordering_new(&rig->workshop, &rig->layout, &inputs, SCRATCH_PREFIX);
        assert_fails(drain(rig, ordering_rows(ordering), "/lake/" SCRATCH_PREFIX "0"), ERR_CORRUPT,
                     is_rotten ? "scratch/0 is not as it was written" : "should be in key order");
        ordering_free(ordering);
        VEC_RELEASE(&rows);
        rig_free(rig);
    }
}

/* Curves */

enum { CLUSTERED_ROWS = 4096, GROUP_ROWS = 64, DIMENSIONS = 3 };

/* The share of all rows that are within the bounds of a row group, on average. */
static double mean_width(const struct vector *vector) {
    size_t within = 0, tried = 0;
    for (size_t first = 0; first < CLUSTERED_ROWS; first += GROUP_ROWS) {
        size_t least = first, greatest = first;
        for (size_t row = first; row < first + GROUP_ROWS; row++) {
            if (compare_cells(vector, row, least) < 0) least = row;
            if (compare_cells(vector, row, greatest) > 0) greatest = row;
        }
        for (size_t row = 0; row < CLUSTERED_ROWS; row += 17, tried++)
            within +=
                compare_cells(vector, least, row) <= 0 && compare_cells(vector, row, greatest) <= 0;
    }
    return (double)within / (double)tried;
}

/* A sort serves its first column alone. 64 perfect cubes would each span a quarter of each. */
static void test_curves_narrow_the_bounds_of_every_column(void **state UNUSED) {
    double widths[CURVE_HILBERT + 1][DIMENSIONS];
    for (enum curve curve = CURVE_SORT; curve <= CURVE_HILBERT; curve++) {
        struct rig *rig = rig_new(1, KEY_INTEGER);
        rig->task.round.kind = ROUND_CLUSTER;
        rig->task.memory_bytes = 16 * MIB; /* Enough to sample one row in six. */
        rig->task.clustering =
            (struct clustering){curve, {ID_DECIMAL, ID_STRING, ID_FLOAT}, DIMENSIONS};
        row_list rows = rig_pick(rig, 0, CLUSTERED_ROWS, 1, 0);
        input_list inputs = {0};
        VEC_PUSH(&inputs, rig_input(rig, &rows));
        row_list got = run(rig, &inputs, &(uint64_t){0});
        struct batch batch CLEANUP(batch_release) = batch_of(rig, &got);
        for (size_t i = 0; i < DIMENSIONS; i++)
            widths[curve][i] = mean_width(column_of(rig, &batch, i));
        VEC_RELEASE(&rows);
        VEC_RELEASE(&got);
        rig_free(rig);
    }
    for (size_t i = 0; i < DIMENSIONS; i++) {
        double sort = widths[CURVE_SORT][i], z = widths[CURVE_ZORDER][i];
        double hilbert = widths[CURVE_HILBERT][i];
        if ((i == 0 ? sort > 0.1 : sort < 0.9) || z > 0.65 || hilbert > 0.45)
            FAIL("column %zu: sort %.2f, Z-order %.2f, Hilbert %.2f", i, sort, z, hilbert);
    }
}

struct stop {
    unsigned __int128 place;
    uint16_t point[CLUSTERING_MAX_COLUMNS];
};

static int by_place(const void *a, const void *b) {
    return COMPARE(((const struct stop *)a)->place, ((const struct stop *)b)->place);
}

/* In cubes of the grid, wherever they are and at whatever scale. */
static void test_each_step_of_the_hilbert_curve_goes_to_a_neighbour(void **state UNUSED) {
    struct random random = {1};
    struct buffer bytes CLEANUP(buffer_release) = {0};
    for (size_t round = 0; round < 42; round++) {
        size_t count = 2 + round % (CLUSTERING_MAX_COLUMNS - 1), bits = 10 / count;
        size_t total = (size_t)1 << (bits * count), mask = ((size_t)1 << bits) - 1;
        size_t scale = round % 2 ? random_below(&random, 17 - bits) : 0;
        uint16_t corner[CLUSTERING_MAX_COLUMNS];
        for (size_t i = 0; i < count; i++)
            corner[i] = (uint16_t)(random_next(&random) << bits << scale);
        struct stop *stops AUTO_FREE = xcalloc(total, sizeof *stops);
        for (size_t n = 0; n < total; n++, bytes.size = 0) {
            for (size_t i = 0; i < count; i++)
                stops[n].point[i] = (uint16_t)(corner[i] | (n >> (bits * i) & mask) << scale);
            curve_place(CURVE_HILBERT, stops[n].point, count, &bytes);
            for (size_t i = 0; i < bytes.size; i++)
                stops[n].place = stops[n].place << 8 | bytes.data[i];
            stops[n].place >>= scale * count;
        }
        qsort(stops, total, sizeof *stops, by_place);
        for (size_t n = 1; n < total; n++) {
            int distance = 0;
            for (size_t i = 0; i < count; i++)
                distance += abs(stops[n].point[i] - stops[n - 1].point[i]);
            if (distance != 1 << scale || stops[n].place != stops[n - 1].place + 1)
                FAIL("%zu dimensions: step %zu has length %d", count, n, distance);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_latest_rows_come_in_the_order_asked_for),
        cmocka_unit_test(test_inputs_that_do_not_overlap_are_read_one_by_one),
        cmocka_unit_test(test_a_compaction_keeps_the_order_of_its_group),
        cmocka_unit_test(test_damage_is_an_error),
        cmocka_unit_test(test_curves_narrow_the_bounds_of_every_column),
        cmocka_unit_test(test_each_step_of_the_hilbert_curve_goes_to_a_neighbour),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
