/* Damage, errors, memory, and what things cost in bytes and reads. */
#include "tests/unit/parquet/sample.h"
#include "tests/unit/test.h"

#define FIELD(number, ...) ((struct parquet_field){number, "c", {__VA_ARGS__}})

/* Gives a checksum of all rows. */
static struct error *read_all(struct parquet_source source, const struct parquet_field *fields,
                              size_t field_count, size_t read_ahead, uint64_t *sum) {
    struct parquet_reader *reader = NULL;
    TRY(parquet_open(source, fields, field_count, read_ahead, &reader));
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, fields, field_count);
    struct error *err;
    for (*sum = 0; !(err = parquet_read(reader, SIZE_MAX, &batch)) && batch.row_count;) {
        assert_true(batch.row_count == 1 || batch_size(&batch) <= MIB + MIB / 8);
        *sum += batch_checksum(&batch);
    }
    parquet_close(reader);
    return err;
}

static struct parquet_source source_of(const struct buffer *file) {
    return parquet_source_of_bytes("f.parquet", buffer_slice(file));
}

static struct error *write_all(const struct parquet_field *fields, const struct batch *batch,
                               const struct parquet_options *options, struct parquet_sink sink) {
    struct parquet_writer *writer = parquet_writer_new(fields, batch->column_count, options, sink);
    struct parquet_summary summary;
    struct error *err = parquet_write(writer, batch, 0, batch->row_count);
    if (!err) err = parquet_finish(writer, &summary);
    parquet_writer_free(writer);
    return err;
}

static void test_every_damaged_byte_is_found(void **state UNUSED) {
    enum { FIELDS = 4, LEADING_MAGIC = 4 }; /* That is never read. */
    struct random random = {5};
    struct sample sample CLEANUP(sample_release);
    sample_init(&sample, &random, 80);
    struct buffer file CLEANUP(buffer_release) =
        sample_file(&sample, &random, FIELDS, &(struct parquet_options){.group_rows = 60});
    uint64_t sum;
    assert_ok(read_all(source_of(&file), sample.fields, FIELDS, 0, &sum));
    for (size_t at = LEADING_MAGIC; at < file.size; at++) {
        uint8_t flip = (uint8_t)(1 << random_below(&random, 8));
        file.data[at] ^= flip;
        assert_fails(read_all(source_of(&file), sample.fields, FIELDS, 0, &sum), ERR_CORRUPT,
                     "could not read f.parquet");
        file.data[at] ^= flip;
    }
    while (file.size--)
        assert_fails(read_all(source_of(&file), sample.fields, FIELDS, 0, &sum), ERR_CORRUPT, "");
}

static void test_fields_must_fit_the_file(void **state UNUSED) {
    struct parquet_field field =
        FIELD(1, .type = TYPE_DECIMAL64, .precision = 12, .nullable = true);
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, &field, 1);
    vector_append(&batch.columns[0], cell_null());
    batch.row_count = 1;
    struct buffer file CLEANUP(buffer_release) = {0};
    assert_ok(write_all(&field, &batch, NULL, parquet_sink_of_buffer(&file)));
    const struct {
        struct parquet_field field;
        const char *error;
    } cases[] = {
        {FIELD(1, .type = TYPE_INT64, .nullable = true), "field 1 is not of type INT64"},
        {FIELD(1, .type = TYPE_DECIMAL64, .precision = 12, .scale = 1), "type DECIMAL(12,1)"},
        {FIELD(1, .type = TYPE_DECIMAL64, .precision = 12), "not nullable has a NULL"},
        {FIELD(2, .type = TYPE_INT64), "lacks field 2"},
    };
    uint64_t sum;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(read_all(source_of(&file), &cases[i].field, 1, 0, &sum), ERR_MISMATCH,
                     cases[i].error);
}

static void test_a_decimal_is_never_cut_short(void **state UNUSED) {
    struct parquet_field field = FIELD(1, .type = TYPE_DECIMAL32, .precision = 2);
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, &field, 1);
    vector_append(&batch.columns[0], cell_of(slice_of(&(int32_t){-129}, sizeof(int32_t))));
    batch.row_count = 1;
    struct buffer file CLEANUP(buffer_release) = {0};
    assert_fails(write_all(&field, &batch, &(struct parquet_options){.fixed_decimals = true},
                           parquet_sink_of_buffer(&file)),
                 ERR_INVALID, "column \"c\" has a value with more digits than DECIMAL(2,0)");
}

static struct error *refuse_write(void *arg UNUSED, struct slice bytes UNUSED) {
    return error_new(ERR_NO_SPACE, "the lake is full");
}

/* A source that counts its reads, and fails from one of them on. */
struct counter {
    const struct buffer *file;
    size_t reads, bytes, good_reads;
};

static struct error *read_counted(const struct parquet_source *source, uint64_t offset, void *out,
                                  size_t size) {
    struct counter *counter = source->arg;
    if (counter->reads++ == counter->good_reads) return error_new(ERR_NETWORK, "the lake is down");
    counter->bytes += size;
    memcpy(out, counter->file->data + offset, size);
    return NULL;
}

static void test_reads_are_few_and_errors_pass_through(void **state UNUSED) {
    struct random random = {2};
    struct sample sample CLEANUP(sample_release);
    sample_init(&sample, &random, 12000);
    assert_fails(
        write_all(sample.fields, &sample.rows, NULL, (struct parquet_sink){refuse_write, 0}),
        ERR_NO_SPACE, "the lake is full");
    struct buffer file CLEANUP(buffer_release) =
        sample_file(&sample, &random, SAMPLE_FIELDS, &(struct parquet_options){.group_rows = 4000});
    assert_true(file.size > 128 * KIB);

    struct counter counter = {&file, .good_reads = SIZE_MAX};
    struct parquet_source source = {read_counted, &counter, "f.parquet", 0, file.size};
    uint64_t sum;
    assert_ok(read_all(source, sample.fields, SAMPLE_FIELDS, 0, &sum));
    assert_int_equal(counter.reads, 1 + 3); /* The footer, and each row group. */
    counter = (struct counter){&file, .good_reads = SIZE_MAX};
    assert_ok(read_all(source, sample.fields, SAMPLE_FIELDS, 1, &sum));
    assert_true(counter.bytes < file.size + 64 * KIB); /* Only the tail is read twice. */
    for (size_t good = 0; good < 4; good++) {
        counter = (struct counter){&file, .good_reads = good};
        assert_fails(read_all(source, sample.fields, SAMPLE_FIELDS, good % 2, &sum), ERR_NETWORK,
                     "the lake is down");
    }
}

static void test_constants_take_next_to_nothing(void **state UNUSED) {
    enum { ROWS = 200000 };
    struct parquet_field field = FIELD(1, .type = TYPE_STRING, .nullable = true);
    struct cell usual = cell_of(slice_of_text("7c9e6679-7425-40de-944b-e07fc1f90ae7-0_1-0-0"));
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, &field, 1);
    batch.row_count = ROWS;
    struct buffer file CLEANUP(buffer_release) = {0};
    vector_append(&batch.columns[0], usual);
    assert_ok(write_all(&field, &batch, NULL, parquet_sink_of_buffer(&file)));
    assert_in_range(file.size, 0, ROWS / 200);

    for (size_t row = 1; row < ROWS; row++)
        vector_append(&batch.columns[0], row % 5000 ? usual : cell_of(slice_of_text("other")));
    file.size = 0;
    assert_ok(write_all(&field, &batch, NULL, parquet_sink_of_buffer(&file)));
    assert_in_range(file.size, 0, ROWS / 25);
}

/* Writes random strings, which the writer can neither shrink nor drop. So what it has been given
 * and has not passed on is in its memory. */
static void check_memory(size_t field_count, size_t cell_size, size_t rows) {
    const size_t memory = 2 * MIB;
    struct parquet_field *fields AUTO_FREE = xcalloc(field_count, sizeof *fields);
    for (size_t i = 0; i < field_count; i++) fields[i] = FIELD((int32_t)i + 1, .type = TYPE_BINARY);
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, fields, field_count);
    struct random random = {1};
    uint64_t *words AUTO_FREE = xmalloc(cell_size);
    for (size_t cell = 0; cell < rows * field_count; cell++) {
        for (size_t i = 0; i < cell_size / sizeof *words; i++) words[i] = random_next(&random);
        vector_append(&batch.columns[cell % field_count], cell_of(slice_of(words, cell_size)));
    }
    batch.row_count = rows;

    struct buffer file CLEANUP(buffer_release) = {0};
    struct parquet_writer *writer =
        parquet_writer_new(fields, field_count, &(struct parquet_options){.memory_bytes = memory},
                           parquet_sink_of_buffer(&file));
    assert_ok(parquet_write(writer, &batch, 0, rows));
    uint64_t estimate = parquet_writer_bytes(writer), sum;
    struct parquet_summary summary;
    assert_ok(parquet_finish(writer, &summary));
    assert_in_range(estimate, summary.bytes * 3 / 4, summary.bytes);
    assert_in_range(summary.group_count, batch_size(&batch) / memory + 1, 12);
    for (size_t i = 1; i < summary.group_count; i++)
        assert_in_range(summary.group_offsets[i] - summary.group_offsets[i - 1], 0, memory);
    parquet_writer_free(writer);
    assert_ok(read_all(source_of(&file), fields, field_count, 0, &sum));
    assert_int_equal(sum, batch_checksum(&batch));
}

static void test_row_groups_end_within_the_memory(void **state UNUSED) {
    check_memory(SCHEMA_MAX_COLUMNS, 24, 160);
    check_memory(2, SCHEMA_MAX_CELL, 40);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_damaged_byte_is_found),
        cmocka_unit_test(test_fields_must_fit_the_file),
        cmocka_unit_test(test_a_decimal_is_never_cut_short),
        cmocka_unit_test(test_reads_are_few_and_errors_pass_through),
        cmocka_unit_test(test_constants_take_next_to_nothing),
        cmocka_unit_test(test_row_groups_end_within_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
