/* Whatever is written is read back, from any row on, under statistics that are true. */
#include "base/utf8.h"
#include "tests/unit/parquet/sample.h"
#include "tests/unit/test.h"

/* Of count rows from first on. */
static void check_statistics(const struct parquet_statistics *statistics,
                             const struct column *column, const struct vector *vector, size_t first,
                             size_t count, bool is_of_file) {
    uint64_t nulls = 0, nans = 0;
    struct cell least = {0}, greatest = {0};
    enum physical physical = vector->physical;
    for (size_t row = first; row < first + count; row++) {
        struct cell cell = vector_cell(vector, row);
        struct slice value = cell_value(cell);
        if (cell.state == CELL_NULL) {
            nulls++;
        } else if (value_is_nan(physical, value)) {
            nans++;
        } else {
            if (!least.state || value_compare(physical, value, cell_value(least)) < 0) least = cell;
            if (!greatest.state || value_compare(physical, value, cell_value(greatest)) > 0)
                greatest = cell;
        }
    }
    assert_int_equal(statistics->nulls, nulls);
    assert_int_equal(statistics->nans, nans);
    struct cell bounds[] = {statistics->lower, statistics->upper}, truths[] = {least, greatest};
    for (size_t i = 0; i < 2; i++) {
        struct slice bound = cell_value(bounds[i]);
        if (!least.state || (nans && !is_of_file))
            assert_int_equal(bounds[i].state, CELL_UNSET);
        else if (greatest.size <= PARQUET_BOUND_BYTES)
            assert_int_equal(bounds[i].state, CELL_VALUE);
        if (!bounds[i].state) continue;
        int outside = truths[i].size <= PARQUET_BOUND_BYTES ? 0 : i ? 1 : -1;
        int order = value_compare(physical, bound, cell_value(truths[i]));
        assert_int_equal(COMPARE(order, 0), outside);
        assert_true(bound.size <= PARQUET_BOUND_BYTES);
        if (column->type == TYPE_STRING) assert_true(utf8_is_valid(bound));
        if ((physical == PHYS_F32 || physical == PHYS_F64) && value_to_real(bound) == 0)
            assert_int_equal(bound.data[bound.size - 1], i ? 0 : 0x80);
    }
}

/* Some of a sample's fields in any order, and perhaps one that it lacks. */
struct choice {
    struct parquet_field fields[SAMPLE_FIELDS + 1];
    const struct vector *vectors[SAMPLE_FIELDS + 1];
    size_t count;
    struct vector nulls;
};

static void choose(struct choice *choice, const struct sample *sample, struct random *random) {
    *choice = (struct choice){0};
    vector_init(&choice->nulls, PHYS_BYTES, true);
    vector_append_repeated(&choice->nulls, cell_null(), sample->rows.row_count);
    size_t start = random_below(random, SAMPLE_FIELDS + 1),
           sparseness = 1 + random_below(random, 9);
    for (size_t step = 0; step <= SAMPLE_FIELDS; step++) {
        size_t i = (start + 7 * step) % (SAMPLE_FIELDS + 1);
        if (sparseness > 5 && !random_one_in(random, sparseness)) continue;
        struct parquet_field lacking = {.id = 99,
                                        .column = {.type = TYPE_BINARY, .nullable = true}};
        choice->fields[choice->count] = i < SAMPLE_FIELDS ? sample->fields[i] : lacking;
        choice->fields[choice->count].column.nullable |= random_one_in(random, 4);
        choice->vectors[choice->count++] =
            i < SAMPLE_FIELDS ? &sample->rows.columns[i] : &choice->nulls;
    }
}

/* Byte for byte, so that the spare bits and the values under NULLs are checked too. */
static void check_vector(const struct vector *got, const struct vector *all, size_t first,
                         size_t count) {
    struct vector wanted CLEANUP(vector_release);
    vector_init(&wanted, got->physical, got->nullable);
    for (size_t row = first; row < first + count; row++)
        vector_append(&wanted, vector_cell(all, row));
    assert_int_equal(got->count, count);
    assert_slice_equal(buffer_slice(&got->values), buffer_slice(&wanted.values));
    assert_slice_equal(buffer_slice(&got->bytes), buffer_slice(&wanted.bytes));
    assert_slice_equal(buffer_slice(&got->valid), buffer_slice(&wanted.valid));
}

static void check_read(struct parquet_reader *reader, const struct choice *choice, size_t max_rows,
                       struct batch *batch) {
    uint64_t first = parquet_position(reader);
    assert_ok(parquet_read(reader, max_rows, batch));
    assert_in_range(batch->row_count, first < parquet_row_count(reader), max_rows);
    assert_int_equal(parquet_position(reader), first + batch->row_count);
    for (size_t i = 0; i < choice->count; i++)
        check_vector(&batch->columns[i], choice->vectors[i], first, batch->row_count);
}

static void check_file(struct parquet_source source, const struct sample *sample,
                       struct random *random) {
    struct choice choice;
    choose(&choice, sample, random);
    struct parquet_reader *reader = NULL;
    assert_ok(parquet_open(source, choice.fields, choice.count,
                           (size_t)1 << random_below(random, 22), &reader));
    size_t rows = sample->rows.row_count, group_count;
    assert_int_equal(parquet_row_count(reader), rows);
    const struct parquet_group *groups = parquet_groups(reader, &group_count);
    for (size_t g = 0; g < group_count; g++)
        for (size_t i = 0; i < choice.count; i++)
            check_statistics(&groups[g].fields[i], &choice.fields[i].column, choice.vectors[i],
                             groups[g].first_row, groups[g].row_count, false);

    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, choice.fields, choice.count);
    do check_read(reader, &choice, 1 + random_below(random, 1 + rows / 3), &batch);
    while (batch.row_count);
    for (int i = 0; i < 12; i++) {
        uint64_t near = parquet_position(reader) + random_below(random, 40) - 20;
        parquet_seek(reader, i % 2 && near <= rows ? near : random_below(random, rows + 1));
        check_read(reader, &choice, 1 + random_below(random, 20), &batch);
    }
    parquet_close(reader);
    vector_release(&choice.nulls);
}

static void round_trip(uint64_t seed, size_t rows, struct parquet_options options) {
    struct random random = {seed};
    struct sample sample CLEANUP(sample_release);
    sample_init(&sample, &random, rows);
    options.fixed_decimals = random_one_in(&random, 2);
    options.delta_encodings = seed % 2;
    struct buffer file CLEANUP(buffer_release) = {0};
    size_t start = random_below(&random, 100);
    put_zeros(&file, start);
    struct parquet_writer *writer =
        parquet_writer_new(sample.fields, SAMPLE_FIELDS, &options, parquet_sink_of_buffer(&file));
    assert_ok(sample_feed(&sample, &random, writer));
    assert_int_equal(parquet_writer_rows(writer), rows);
    struct parquet_summary summary;
    assert_ok(parquet_finish(writer, &summary));
    assert_int_equal(summary.rows, rows);
    assert_int_equal(summary.bytes, file.size - start);
    for (size_t i = 0; i < SAMPLE_FIELDS; i++)
        check_statistics(&summary.fields[i], &sample.fields[i].column, &sample.rows.columns[i], 0,
                         rows, true);

    put_zeros(&file, random_below(&random, 100));
    struct parquet_source source = parquet_source_of_bytes("file", buffer_slice(&file));
    source.start = start;
    source.size = summary.bytes;
    parquet_writer_free(writer);
    check_file(source, &sample, &random);
}

static void test_small_pages_and_groups(void **state UNUSED) {
    for (uint64_t seed = 1; seed <= 120; seed++) {
        struct random random = {~seed};
        size_t rows = seed <= 10 ? seed - 1 : random_below(&random, (size_t)4 << seed % 10);
        round_trip(
            seed, rows,
            (struct parquet_options){.memory_bytes = 64 * KIB << random_below(&random, 5),
                                     .group_rows = seed % 3 ? 0 : 1 + rows / (seed % 7 + 1)});
    }
}

static void test_pages_of_the_usual_size(void **state UNUSED) {
    round_trip(1, 70000, (struct parquet_options){0});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_pages_and_groups),
        cmocka_unit_test(test_pages_of_the_usual_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
